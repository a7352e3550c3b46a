import pickle
import warnings
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn.datasets import make_blobs
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, recall_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import kerceptron
from kerceptron import ExplicitLayer, RBFClassifier, RBFRegressor, features
from kerceptron._estimators.rbf import solve as rbf_solve
from kerceptron._estimators.rbf import training as rbf_training

SOLVERS = ["lstsq", "lms"]
RADIAL = {
    "gaussian": lambda r2, s2: np.exp(-r2 / (2 * s2)),
    "squared_distance": lambda r2, s2: r2 / s2,
    "inverse_squared_distance": lambda r2, s2: s2 / (r2 + s2),
}
XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def surface(rows, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 2))
    return X, np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, noise, rows)


def bands(rows, seed=0):
    X, y = surface(rows, seed)
    return X, np.array(["low", "mid", "top"])[np.digitize(y, [-0.3, 0.3])]


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def hidden(model, X):
    squared = ((model.scale(X)[:, None] - model.scale(model.centers_)) ** 2).sum(axis=2)
    return RADIAL[model.function](squared, model.widths_**2)


def expected_failures(estimator):
    reason = "a weight is not a repeated row to the scaler or to k-means"
    return {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}


@parametrize_with_checks(
    [RBFRegressor(), RBFClassifier()], expected_failed_checks=expected_failures
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_model_is_one_explicit_layer(solver):
    X, y = surface(200)
    model = RBFRegressor(n_centers=9, solver=solver, random_state=0).fit(X, y)
    (layer,) = model.network_.layers
    assert isinstance(layer, ExplicitLayer)
    assert isinstance(layer.features, features.RadialBasis)
    assert layer.bias
    assert (model.n_centers_, model.centers_.shape, model.widths_.shape) == (9, (9, 2), (9,))
    assert model.elbow_ is None
    assert hasattr(model, "loss_curve_") == (solver == "lms")


@pytest.mark.parametrize("alpha", [1e-7, 0.3])
@pytest.mark.parametrize("function", RADIAL)
def test_least_squares_is_weighted_ridge_regression(function, alpha, monkeypatch):
    monkeypatch.setattr(rbf_training, "_SLICE_CELLS", 1000)
    X, y = surface(300)
    Y, weights = np.column_stack([y, 1e6 * X[:, 0] ** 2]), np.arange(300) % 3
    model = RBFRegressor(n_centers=12, widths=0.6, function=function, alpha=alpha, random_state=0)
    model.fit(X, Y, weights)
    ridge = Ridge(alpha, solver="svd").fit(hidden(model, X), Y, weights / 1.5)
    new = surface(50, 1)[0]
    expected = np.maximum(ridge.predict(hidden(model, new)), [-np.inf, 0])  # never negative
    np.testing.assert_allclose(model.predict(new), expected, 1e-6, 1e-7)


def test_the_cross_validation_score_and_the_leverages_follow_from_the_hat_matrix():
    rng = np.random.default_rng(0)
    part = rbf_solve.Slice(rng.normal(3, 1, (40, 6)), rng.normal(size=(40, 2)), np.ones(40))
    hat = Ridge(2.0).fit(part.features, np.eye(40)).predict(part.features)
    residual = ((part.targets - hat @ part.targets) ** 2).sum()
    expected = residual / (1 - (1 + 1.4 * (np.trace(hat) - 1)) / 40) ** 2
    for reduce in (rbf_solve.by_normal_equations, rbf_solve.by_factoring):
        spectrum = reduce([part])
        assert spectrum.cross_validate(2.0, 40)[0] == pytest.approx(expected)
        np.testing.assert_allclose(spectrum.leverages(part, 2.0), hat.diagonal())


@pytest.mark.parametrize("noise", [0.01, 0.5])
def test_automatic_alpha_is_near_the_best(noise):
    train, test = surface(200, noise=noise), surface(1000, 1, noise=0)
    errors = [
        rmse(RBFRegressor(n_centers=80, widths=0.7, alpha=a, random_state=0).fit(*train), *test)
        for a in ["auto", *np.logspace(-8, 2, 11)]
    ]
    assert errors[0] < 1.25 * min(errors)


def test_automatic_widths_beat_a_blind_one():
    train, test = surface(600), surface(500, 1, noise=0)
    chosen, blind = (RBFRegressor(n_centers=40, widths=w, random_state=0) for w in ("auto", 0.15))
    assert rmse(chosen.fit(*train), *test) < 0.04 < rmse(blind.fit(*train), *test)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("function", ["gaussian", "inverse_squared_distance"])
@pytest.mark.parametrize("columns", [1, 2, 30])
@pytest.mark.parametrize("how", ["centers", "n_centers", "count", "rows"])
def test_perfect_interpolation(how, columns, function):
    rng = np.random.default_rng(columns)
    X, y = rng.normal(size=(200, columns)), rng.normal(size=200)
    ways = {"count": {"n_centers": 200}, "rows": {"centers": X}}
    model = RBFRegressor(alpha=0, function=function, **ways.get(how, {how: "all"})).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)
    np.testing.assert_allclose(model.centers_, X, atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_interpolation_keeps_far_outliers_and_close_pairs_apart():
    X, y = surface(300)
    X[:2], X[2], y[3] = [[1e5, 0], [2e5, 0]], X[4] + 1e-9, 1e6
    model = RBFRegressor(centers="all", alpha=0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("given", [False, True])
def test_repeated_points_get_their_mean(given):
    X, y = surface(30)
    twice = np.vstack([X, X])
    model = RBFRegressor(centers=twice if given else "all", alpha=0).fit(twice, np.r_[y, y + 1])
    assert model.n_centers_ == (60 if given else 30)
    np.testing.assert_allclose(model.predict(X), y + 0.5, atol=1e-10)


@pytest.mark.parametrize("options", [{"widths": 30.0}, {"function": "squared_distance"}])
def test_an_ill_conditioned_system_warns(options):
    X, y = surface(80)
    with pytest.warns(LinAlgWarning, match="ill-conditioned.*alpha"):
        model = RBFRegressor(centers="all", alpha=0, **options).fit(X, y)
    assert rmse(model, X, y) <= 2 * y.std()
    with warnings.catch_warnings(action="error"):
        model.set_params(alpha="auto").fit(X, y)


def test_more_centres_than_rows():
    with pytest.warns(UserWarning, match="only 4 distinct rows"):
        model = RBFClassifier(n_centers=10**9).fit(*XOR)
    assert model.n_centers_ == 4
    assert model.score(*XOR) == 1


@pytest.mark.parametrize("options", [{"centers": "all"}, {"n_centers": 6000}])
def test_too_many_centres_are_refused(options):
    with pytest.raises(ValueError, match=r"at most 5,000.*n_centers=256"):
        RBFRegressor(**options).fit(*surface(100_000))


@pytest.mark.parametrize("solver", SOLVERS)
def test_xor_with_defaults(solver):
    probabilities = RBFClassifier(solver=solver).fit(*XOR).predict_proba(XOR[0])
    np.testing.assert_allclose(probabilities[:, 1], XOR[1], atol=0.05)


@pytest.mark.parametrize(("clusters", "columns"), [(3, 2), (5, 4), (9, 10)])
def test_the_elbow_counts_separate_clusters(clusters, columns):
    X, y = make_blobs(600, columns, centers=clusters, cluster_std=0.7, random_state=1)
    model = RBFClassifier(n_centers="elbow", random_state=0).fit(X, y)
    counts, inertias = model.elbow_.T
    assert model.n_centers_ == clusters < counts[-1]
    assert inertias[0] == pytest.approx(600 * model.scale(X).var(axis=0).sum())
    assert model.score(X, y) > 0.99


def test_a_curve_without_an_elbow_gets_many_centres():
    X = np.random.default_rng(0).normal(size=(800, 60))
    model = RBFClassifier(n_centers="elbow", random_state=0).fit(X[:600], X[:600, 0] > 0)
    assert model.n_centers_ == model.elbow_[-1, 0] == 150
    assert model.score(X[600:], X[600:, 0] > 0) > 0.8


def test_rare_flags_do_not_take_the_centres():
    X, y = surface(20_000)
    flags = np.arange(20_000)[:, None] // 10 == np.arange(30)
    X = np.column_stack([X, flags])
    assert RBFRegressor(n_centers=30, random_state=0).fit(X, y).score(X, y) > 0.85


def test_given_centres_are_raw_and_widths_are_scaled():
    X, y = surface(200)
    centers, widths = X[:5].copy(), [0.5, 1, 1.5, 2, 2.5]
    plain = RBFRegressor(centers=centers, widths=widths).fit(X, y)
    shifted = RBFRegressor(centers=1e3 * centers + 1e9, widths=widths).fit(1e3 * X + 1e9, y)
    centers[:] = 0
    np.testing.assert_allclose(plain.centers_, X[:5])
    np.testing.assert_array_equal(plain.widths_, widths)
    np.testing.assert_allclose(shifted.predict(1e3 * X + 1e9), plain.predict(X), atol=1e-6)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_centers": 0}, "n_centers must be a whole number"),
        ({"centers": "every"}, "'kmeans', 'all'"),
        ({"centers": np.zeros((2, 3))}, "centers must be rows like"),
        ({"centers": [[0, np.inf]]}, "centers must be rows like"),
        ({"centers": np.zeros((0, 2))}, "no rows"),
        ({"centers": np.eye(2), "n_centers": 3}, "n_centers is 3, but centers has 2"),
        ({"centers": "all", "n_centers": 3}, "not both"),
        ({"centers": np.eye(2), "widths": [1, 2, 3]}, "widths has 3 values"),
        ({"widths": [1, 2]}, "needs n_centers"),
        ({"widths": 0}, "widths must be"),
        ({"n_centers": 2, "widths": [1, -1]}, "widths must be"),
        ({"alpha": -1}, "alpha must be"),
        ({"function": "cubic"}, "'gaussian'"),
        ({"solver": "adam"}, "'lstsq', 'lms'"),
    ],
)
def test_bad_parameters_leave_the_model_unfitted(options, message, method):
    model = RBFRegressor(**options)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(*surface(20))
    assert not hasattr(model, "network_")


def test_lms_descends_to_the_ridge_solution():
    X, y = surface(500)
    options = {"n_centers": 16, "widths": 0.4, "alpha": 5.0, "random_state": 0}
    solved, learned = (RBFRegressor(solver=s, **options).fit(X, y) for s in SOLVERS)
    np.testing.assert_allclose(learned.predict(X), solved.predict(X), atol=0.01)
    assert learned.loss_curve_[-1] == pytest.approx(rmse(learned, X, y) ** 2 / y.var(), rel=0.02)
    assert learned.loss_curve_[0] > learned.loss_curve_[-1]


def test_partial_fit_after_least_squares_is_the_solution_for_all_rows():
    X, y = surface(900)
    model = RBFRegressor(n_centers=20, random_state=0).fit(X[:100], y[:100])
    centers = model.centers_
    model.partial_fit(X[100:], y[100:] + 3)
    ridge = Ridge(model.alpha_, solver="svd").fit(hidden(model, X), y + 3 * (np.arange(900) >= 100))
    np.testing.assert_array_equal(model.centers_, centers)
    np.testing.assert_allclose(model.predict(X), ridge.predict(hidden(model, X)), atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_gradient_steps_keep_a_solution_and_follow_a_change(solver, monkeypatch):
    monkeypatch.setattr(rbf_training, "_MOST_RECURSIVE", 10)
    model = RBFRegressor(n_centers=40, solver=solver, random_state=0).fit(*surface(1000))
    (X, y), test = surface(3000, 1), surface(1000, 2)
    before = rmse(model, *test)
    assert rmse(model.partial_fit(X, y), *test) < 1.05 * before < 0.15
    assert rmse(model.partial_fit(X, y + 1), test[0], test[1] + 1) < 0.2


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_stream_does_not_depend_on_its_cuts(solver):
    (X, y), test = bands(1200), bands(500, 1)
    weights, results = np.arange(1200) % 4, []
    for step in (1, 7, 1200):
        model = RBFClassifier(n_centers=30, solver=solver, class_weight="balanced", random_state=0)
        for at in range(0, 1200, step):
            part = slice(at, at + step)
            model.partial_fit(X[part], y[part], sample_weight=weights[part])
        results.append(model.predict_proba(test[0]))
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])
    assert (model.n_centers_, model.n_samples_seen_) == (30, 1200)
    assert model.score(*test) > 0.7


def test_a_stream_settles_and_saves_none_of_its_first_rows():
    X, y = surface(3000)
    model = RBFRegressor(n_centers=40, random_state=0).partial_fit(X[:1], y[:1])
    np.testing.assert_allclose(model.predict(X[:5]), y[0])
    assert X[500].tobytes() not in pickle.dumps(model.partial_fit(X[1:1023], y[1:1023]))
    centers = model.partial_fit(X[1023:1024], y[1023:1024]).centers_
    model.partial_fit(X[1024:], y[1024:])
    np.testing.assert_array_equal(model.centers_, centers)
    assert rmse(model, *surface(500, 1, noise=0)) < 0.03


def test_a_target_that_was_constant_can_still_be_learned():
    X, y = surface(3000)
    model = RBFRegressor(n_centers=40, widths=0.5, alpha=0.01, random_state=0)
    model.fit(X[:50], np.zeros(50)).partial_fit(X, y)
    assert rmse(model, X, y) < 0.15


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_new_label_is_learned(solver):
    (X, y), test = bands(6000), bands(500, 1)
    old = np.flatnonzero(y[:500] != "low")
    model = RBFClassifier(n_centers=40, solver=solver, random_state=0).fit(X[old], y[old])
    model.partial_fit(X, y, classes=["absent", "low", "mid", "top"])
    assert model.classes_.tolist() == ["absent", "low", "mid", "top"]
    assert recall_score(test[1], model.predict(test[0]), labels=["low"], average="macro") > 0.7
    assert model.predict_proba(test[0])[:, 0].max() < 1e-50


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_set_params_is_followed_or_refused(start):
    X, y = bands(1500)
    model = getattr(RBFClassifier(n_centers=20, random_state=0), start)(X[:100], y[:100])
    with pytest.raises(ValueError, match="alpha, n_centers cannot change"):
        model.set_params(n_centers=5, alpha=1.0).partial_fit(X, y)
    assert model.n_samples_seen_ == 100
    model.set_params(n_centers=20, alpha="auto", class_weight={"top": 1000}).partial_fit(X, y)
    assert np.mean(model.predict(X) == "top") > np.mean(y == "top") + 0.1


def test_rows_of_a_class_without_weight_may_come_first():
    X, y = bands(300)
    y = np.where(np.arange(300) < 5, "ignored", y)
    model = RBFClassifier(class_weight={"ignored": 0}, random_state=0).partial_fit(X, y)
    assert "ignored" in model.classes_
    assert "ignored" not in model.predict(X)
    assert model.score(X, y) > 0.7


def test_a_weighted_class_may_come_late():
    X, y = np.zeros((1500, 1)), np.where((np.arange(1500) % 10 == 9), "rare", "common")
    model = RBFClassifier(class_weight={"rare": 20}, random_state=0).partial_fit(X, y)
    assert model.predict(X[:1]) == ["rare"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("slope", [1, 4])
def test_probabilities_are_near_the_true_ones(slope, solver):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    truth = 1 / (1 + np.exp(-slope * X[:, 0] * X[:, 1]))
    y = rng.random(6000) < truth
    model = RBFClassifier(n_centers=40, solver=solver, random_state=0).fit(X[:3000], y[:3000])
    ours = log_loss(y[3000:], model.predict_proba(X[3000:]))
    assert ours < log_loss(y[3000:], truth[3000:]) + 0.02


def test_an_overfitted_model_is_not_overconfident():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 10)), rng.integers(2, size=600)
    model = RBFClassifier(n_centers=70, alpha=0, random_state=0).fit(X[:100], y[:100])
    assert log_loss(y[100:], model.predict_proba(X[100:])) < 0.8


def test_labels_that_can_co_occur():
    X = surface(400)[0]
    model = RBFClassifier(random_state=0).fit(X, (X > 0).astype(int))
    assert np.mean((model.predict_proba(X) > 0.5) == (X > 0)) > 0.95


def test_raw_columns_and_centres_from_a_frame(tmp_path):
    X, y = surface(400)
    kind = np.where(np.arange(400) % 2, "up", "down")
    frame = pd.DataFrame({"time": 1.7e9 + X[:, 0], "tiny": 1e-9 * X[:, 1], "kind": kind})
    y = 1e6 * np.where(kind == "up", y, -y)
    frame.loc[390:, "tiny"] = np.nan
    model = RBFRegressor(centers=frame[:100]).fit(frame, y)
    assert model.score(frame, y) > 0.85
    model.save(tmp_path / "model")
    loaded = kerceptron.load(tmp_path / "model")
    for each in (model, loaded):
        each.partial_fit(frame, y)
    unseen = frame.assign(kind="sideways")
    np.testing.assert_array_equal(loaded.predict(unseen), model.predict(unseen))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_sparse_rows_give_the_same_model(method):
    X, y = surface(100)
    dense, other = (
        getattr(RBFRegressor(random_state=0), method)(rows, y) for rows in (X, sparse.csr_array(X))
    )
    np.testing.assert_array_equal(dense.predict(X), other.predict(X))


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("kind", "data"), [(RBFRegressor, surface), (RBFClassifier, bands)])
def test_a_saved_model_goes_on_bit_for_bit(kind, data, solver, start, tmp_path):
    X, y = data(1100)
    model = getattr(kind(n_centers=15, solver=solver), start)(X[:600], y[:600])
    model.save(tmp_path / "model", checkpoint=True)
    copies = [kerceptron.load(tmp_path / "model"), deepcopy(model)]
    method = "decision_function" if kind is RBFClassifier else "predict"
    expected = getattr(model.partial_fit(X[600:], y[600:]), method)(X)
    for copy in copies:
        np.testing.assert_array_equal(
            getattr(copy.partial_fit(X[600:], y[600:]), method)(X), expected
        )
        np.testing.assert_array_equal(copy.centers_, model.centers_)
        assert copy.alpha_ == model.alpha_


def test_a_long_stream_without_noise_stays_exact():
    X = np.random.default_rng(0).normal(size=(100_000, 3))
    model = RBFRegressor(n_centers=30, random_state=0).partial_fit(X, np.sin(X[:, 0]))
    assert model.alpha_ < 1e-9
    assert model.score(X, np.sin(X[:, 0])) > 0.999
