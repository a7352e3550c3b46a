"""`explain`: it adds up, credits the right columns, and needs neither rows nor a changed model."""

import copy
import itertools
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import kerceptron
from kerceptron import DualLayer, ExplicitLayer, MLKClassifier, MLKRegressor, features, kernels
from kerceptron import river as for_river
from tests.problems import KINDS, assert_same_model, inputs, problem, quick

FIXTURES = Path(__file__).parents[1] / "fixtures"


def before_link(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def checked(model, X):
    shares, expected = model.explain(X), before_link(model, X)
    assert shares.shape == (len(expected), model.n_features_in_ + 1, *expected.shape[1:])
    assert_allclose(shares.sum(axis=1), expected, atol=1e-9)
    return shares


def rms(values):
    return np.sqrt(np.mean(np.square(values), axis=0))


def shapley(function, X, background):
    """By all subsets of the columns, whose others come from each background row in turn."""
    count = X.shape[1]
    values = np.zeros(X.shape)
    for subset in map(np.array, itertools.product([False, True], repeat=count)):
        mixed = np.where(subset, X[:, None], background).reshape(-1, count)
        worth, size = function(mixed).reshape(len(X), -1).mean(axis=1), subset.sum()
        for j in range(count):
            weight = 1 / (count * math.comb(count - 1, size - subset[j]))
            values[:, j] += worth * (weight if subset[j] else -weight)
    return values


@pytest.mark.parametrize(
    ("truth", "tolerance"),
    [
        (lambda X: np.sin(2 * X[:, 0]) + X[:, 1] ** 2, 0.1),
        (lambda X: X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3], 0.2),
        (lambda X: X[:, 0] * np.sign(X[:, 1]) + X[:, 2], 0.25),
    ],
    ids=["sum", "products", "switch"],
)
def test_the_shares_are_near_the_shapley_values(truth, tolerance):
    X = inputs(2000)
    model = quick(MLKRegressor, budget=64, max_iter=8).fit(X, truth(X))
    shares, exact = checked(model, X), shapley(model.predict, X[:40], X)
    assert rms((shares[:40, :-1] - exact).ravel()) < tolerance * rms(exact.ravel())
    assert_allclose(shares[:, -1], model.predict(X).mean(), atol=1e-5)
    assert_allclose(shares[:, :-1].mean(axis=0), 0, atol=1e-5)


def test_a_dominant_category_takes_no_credit_for_other_columns():
    X = inputs(2000, 3)
    X[:, 1] = X[:, 1] > 0
    terms = np.column_stack([X[:, 0] ** 2, 8 * X[:, 1], np.sin(2 * X[:, 2])])
    model = quick(MLKRegressor, budget=128, max_iter=20).fit(X, terms.sum(axis=1))
    assert rms(checked(model, X)[:, :-1] - (terms - terms.mean(axis=0))).max() < 0.12


def by_jacobian(model, X):
    """Both walks from the one typical row of a small table, by the midpoint rule."""
    net, points = model.network_, model.scale(X)
    start, shares = points.mean(axis=0), np.zeros(points.shape)
    for point, own in zip(points, shares, strict=True):
        first, second, *others = np.argsort(-np.abs(point - start))
        for order in ([[first], [second], others], [others, [second], [first]]):
            here = start.copy()
            for moved in order:
                step = np.where(np.isin(range(len(start)), moved), point - start, 0)
                line = here + (np.arange(100)[:, None] + 0.5) / 100 * step
                own += net.jacobian(line).mean(axis=0)[0] * step / 2
                here += step
    return (shares - shares.mean(axis=0)) * model._model.scaler.target_units()[1]


PLAIN_LAYOUTS = [
    {"hidden_layers": ()},
    {"hidden_layers": (), "kernel": kernels.Matern()},
    {"hidden_layers": (), "kernel": kernels.Polynomial(2, 0.2)},
    {"hidden_layers": [DualLayer(4, kernels.Gaussian(0.05), activation="tanh")]},
    {"hidden_layers": [ExplicitLayer(20, features.Identity(), activation="tanh")]},
    {"update": "rls", "max_iter": "auto"},
]


@pytest.mark.parametrize("options", PLAIN_LAYOUTS, ids=repr)
def test_without_the_additive_layer_they_are_the_integral_of_the_jacobian(options):
    X = inputs(60, 6)
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2:]).sum(axis=1)
    model = quick(MLKRegressor, **options).fit(X, y)
    assert rms(checked(model, X)[:, :-1] - by_jacobian(model, X)).max() < 0.005


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": kernels.Matern()},
        {"features": features.RandomFourier(64, 0.05)},
        {"hidden_layers": ()},
        {"hidden_layers": [ExplicitLayer(8, features.Additive(), activation="tanh")]},
    ],
    ids=repr,
)
def test_each_column_gets_its_own_term(options):
    X = inputs(3000)
    frame = pd.DataFrame({"side": np.where(X[:, 0] > 0, "left", "right"), "constant": 1.0})
    frame = frame.assign(line=100 * X[:, 1], noise=X[:, 2])
    terms = np.column_stack([np.sign(X[:, 0]), 0 * X[:, :1], X[:, 1], 0 * X[:, :1]])
    model = quick(MLKRegressor, budget=64, max_iter=8, **options).fit(frame, 7 + terms.sum(axis=1))
    shares = checked(model, frame)
    assert rms(shares[:, :-1] - terms).max() < 0.2
    assert not shares[:, 1].any()


def test_calendar_gaps_and_the_statistics_of_keys_count_as_their_columns():
    rng = np.random.default_rng(0)
    hours, shops, items = rng.integers([24 * 60, 40, 40], size=(4000, 3)).T
    is_missing = rng.random(4000) < 0.3
    frame = pd.DataFrame(
        {
            "when": pd.Timestamp("2020-01-01") + pd.to_timedelta(hours, "h"),
            "noise": rng.normal(size=4000),
            "shop": pd.Categorical(shops),
            "gappy": np.where(is_missing, np.nan, rng.normal(size=4000)),
            "item": pd.Categorical(items),
        }
    )
    terms = np.column_stack(
        [np.sin(hours * np.pi / 12), 0 * hours, np.cos(shops), 2 * is_missing, items % 4]
    )
    model = quick(MLKRegressor, max_iter=8).fit(frame, terms.sum(axis=1))
    assert model._model.keys.count == 3
    assert rms(checked(model, frame)[:, :-1] - (terms - terms.mean(axis=0))).max() < 0.25


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_words_count_as_their_column(method):
    rng = np.random.default_rng(0)
    words = np.array([f"{a}{b}ing" for a in "bcdfghjk" for b in "aeiou"])
    chosen, worth = rng.integers(40, size=(3000, 6)), rng.normal(0, 0.5, 40)
    frame = pd.DataFrame({"x": rng.normal(size=3000), "text": list(map(" ".join, words[chosen]))})
    terms = np.column_stack([frame["x"], worth[chosen].sum(axis=1)])
    model = getattr(quick(MLKRegressor, max_iter=8), method)(frame[500:], terms[500:].sum(axis=1))
    assert model._model.schema.word_columns == (1,)
    shares = checked(model, frame[:500])
    assert (rms(shares[:, :-1] - (terms - terms.mean(axis=0))[:500]) < [0.2, 0.6]).all()
    assert np.ptp(shares[:, -1]) < 1e-4
    assert_array_equal(pickle.loads(pickle.dumps(model)).explain(frame[:500]), shares)


def test_outputs_are_shaped_and_ordered_as_the_predictions():
    X = inputs(1500)
    labels = np.array(["z", "a", "m"])[X[:, :3].argmax(axis=1)]
    model = quick(MLKClassifier).partial_fit(X, labels, classes=["a", "b", "m", "z"])
    shares = checked(model, X)
    assert not shares[:, :-1, 1].any()  # "b" has not appeared
    for column, index in enumerate([3, 0, 2]):
        assert np.corrcoef(shares[:, column, index], X[:, column])[0, 1] > 0.8
    for kind, Y in [(MLKRegressor, X[:, :2] * [1, 50]), (MLKClassifier, 1 * (X[:, :2] > 0))]:
        sizes = rms(checked(quick(kind).fit(X, Y), X)[:, :-1])
        assert sizes.argmax(axis=0).tolist() == [0, 1]
    checked(quick(MLKRegressor).fit(X, X[:, :1]), X)
    checked(quick(MLKClassifier).partial_fit(X[:1], ["only"]), X)


@pytest.mark.parametrize("method", ["fit", "predict_then_fit"])
def test_under_a_log_link_the_shares_are_those_of_the_logarithm(method):
    X = inputs(4000, 3)
    terms = X * [0.5, -0.3, 0]
    counts = np.random.default_rng(0).poisson(50 * np.exp(terms.sum(axis=1)))
    model = quick(MLKRegressor, loss="poisson")
    getattr(model, method)(X, counts)
    shares = model.explain(X)
    assert_allclose(shares.sum(axis=1), np.log(model.predict(X)))
    assert rms(shares[:, :-1] - terms).max() < 0.1
    assert rms(shares[:, -1] - np.log(50)) < 0.1


def test_the_floor_shortens_the_shares_that_pull_below_it():
    X = inputs(1000, 2)
    model = quick(MLKRegressor).fit(X, np.maximum(5 + 2 * X[:, 0] + X[:, 1], 0))
    usual, floored = checked(model, [[0, 1], [-9, 1]])
    assert floored.sum() == pytest.approx(0)
    assert floored[-1] == pytest.approx(usual[-1], abs=1e-4)
    assert floored[0] < -5 < 0.5 < floored[1]


def wandering(kind, by_shop, rows=6000):
    """A level that only the latest rows tell, for each shop or for all."""
    rng = np.random.default_rng(0)
    shops, X = rng.integers(20, size=rows), rng.normal(size=(rows, 2))
    walks = np.sin(np.arange(rows)[:, None] / rng.uniform(40, 80, 20) + np.arange(20))
    y = 3 * walks[np.arange(rows), shops * by_shop] + X[:, 0]
    frame = pd.DataFrame({"x": X[:, 0], "noise": X[:, 1], "shop": shops.astype(str)})
    model = quick(kind, delay=0, random_state=1)
    model.predict_then_fit(frame.astype({"shop": "category"}), y if kind is MLKRegressor else y > 0)
    assert model._model.levels.total_gain > 0.3
    return model, frame.astype({"shop": "category"})[-500:]


@pytest.mark.parametrize("kind", KINDS)
def test_a_keys_levels_belong_to_its_column(kind):
    model, frame = wandering(kind, by_shop=True)
    gains = model._model.levels.gains.copy()
    shares = checked(model, frame)
    assert_array_equal(model._model.levels.gains, gains)
    other = frame.assign(shop=np.roll(frame["shop"], 1))
    change = before_link(model, other) - before_link(model, frame)
    assert rms(model.explain(other)[:, 2] - shares[:, 2] - change) < 0.25 * rms(change)
    assert shares[:, -1].std() < (1e-5 if kind is MLKRegressor else 0.1)


def test_the_level_of_all_rows_belongs_to_the_base():
    model, frame = wandering(MLKRegressor, by_shop=False)
    shares = checked(model, frame)
    assert np.ptp(shares[:, -1]) < 1e-5
    moved = model.predict(frame.assign(x=frame["x"] + 1)) - model.predict(frame)
    found = model.explain(frame.assign(x=frame["x"] + 1))[:, 0] - shares[:, 0]
    assert found.mean() == pytest.approx(moved.mean(), abs=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_explaining_changes_nothing_and_is_not_serving(kind):
    X, y = problem(kind, 900)
    model, twin = quick(kind), quick(kind)
    for start in range(0, 900, 30):
        rows = slice(start, start + 30)
        for each in (model, twin):
            each.partial_fit(X[rows], y[rows])
        model.explain(X[start:])
    assert model.stream_report_["served_rows"] == 0
    assert pickle.dumps(model) == pickle.dumps(twin)
    assert_same_model(model, twin, X, y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_saved_model_explains_alike_and_goes_on(kind, checkpoint, tmp_path):
    X, y = problem(kind)
    model = quick(kind).fit(X, y)
    model.save(tmp_path / "model", checkpoint=checkpoint)
    loaded = kerceptron.load(tmp_path / "model")
    assert bool(loaded._model.ring.count) == checkpoint
    for each in (loaded, copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded))):
        assert_array_equal(each.explain(X), model.explain(X))
        assert_array_equal(each.feature_importances_, model.feature_importances_)
    base = loaded.partial_fit(X[:3], y[:3]).explain(X)[0, -1]
    assert base == pytest.approx(model.explain(X)[0, -1], abs=0.1 * before_link(model, X).std())
    base = checked(loaded.partial_fit(X[y > 0], y[y > 0]), X)[0, -1]
    learned = np.vstack([X[: 600 * checkpoint], X[:3], X[y > 0]])
    assert base == pytest.approx(before_link(loaded, learned).mean(), abs=1e-3)


def test_the_base_is_the_weighted_average():
    X = inputs(1000)
    weights = np.where(X[:, 0] > 0, 5.0, 1.0)
    model = quick(MLKRegressor).fit(X, X[:, 0], weights)
    expected = np.average(model.predict(X), weights=weights)
    assert model.explain(X[:1])[0, -1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/mlk_*.npz")), ids=lambda x: str(x)[-22:])
def test_a_file_without_a_reference_is_explained(path):
    model = kerceptron.load(path)
    checked(model, np.full((1, model.n_features_in_), np.nan))
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_a_sparse_column_is_measured_against_its_absence():
    X = sparse.random_array((3000, 120), density=0.05, format="csr", rng=0)
    X = sparse.hstack([X, 1000 * inputs(3000, 1)], format="csr")  # the last becomes dense
    slopes = np.append(np.linspace(-2, 2, 120), 0.001)
    model = quick(MLKRegressor, max_iter=10).fit(X, X @ slopes)
    shares = checked(model, X)[:, :-1]
    assert not shares[X.toarray() == 0].any()
    assert rms(shares - X.toarray() * slopes).max() < 0.1
    assert np.corrcoef(model.feature_importances_, shares.var(axis=0))[0, 1] > 0.95


def test_a_result_too_large_for_the_memory_is_refused():
    X = sparse.csr_array(([1.0, 1.0], ([0, 1], [5, 7])), (2, 2**39))
    with pytest.raises(MemoryError, match="fewer rows"):
        quick(MLKRegressor).partial_fit(X, [0, 1]).explain(X)


def test_a_stream_of_dicts_is_explained_from_its_first_row_and_as_keys_join():
    X = inputs(800)
    rows = [{"a": a, "town": "xy"[int(b > 0)]} for a, b, _, _ in X.tolist()]
    for row, late in zip(rows[300:], X[300:, 2].tolist(), strict=True):
        row["late"] = late
    model = for_river.MLKRegressor(budget=32, seed=0)
    with pytest.raises(NotFittedError):
        model.explain(rows[:1])
    for row in rows:
        model.learn_one(row, row["a"] + 3 * row.get("late", 0))
        shares = model.explain([row])
        assert shares.sum() == pytest.approx(model.predict_one(row))
    sizes = dict(zip(model.feature_names_in_, rms(model.explain(rows[300:])), strict=False))
    assert sizes["late"] > 2 * sizes["a"] > 4 * sizes["town"]


def test_the_hashed_keys_of_dicts_go_to_the_base():
    rng = np.random.default_rng(0)
    rows = [{f"word{k}": 1 for k in rng.integers(3000, size=20)} for _ in range(300)]
    model = for_river.MLKRegressor(budget=16, seed=0)
    for row in rows:
        model.learn_one(row, sum(map(len, row)))
    assert model._model._model.schema.sparse_width
    checked(model._model, rows[-20:])


def test_how_rows_are_cut_changes_nothing_and_bad_ones_are_refused():
    X, y = problem(MLKClassifier)
    model = quick(MLKClassifier).fit(X, y)
    assert_array_equal(np.vstack([model.explain(x[None]) for x in X[:50]]), model.explain(X)[:50])
    assert model.explain(X[:0]).shape == (0, 5)
    assert np.isfinite(checked(model, [[1e100, -1e30, np.nan, 0]])).all()
    with pytest.raises(ValueError, match="3 features"):
        model.explain(X[:, :3])
