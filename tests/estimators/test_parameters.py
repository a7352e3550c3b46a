"""Every constructor parameter, alone and together, and `set_params` on a running model."""

from dataclasses import replace

import numpy as np
import pytest
from problems import KINDS, assert_same_model, inputs, outputs, problem, quick, skill
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge

from kerceptron import (
    Budget,
    DualLayer,
    ExplicitLayer,
    MLKClassifier,
    MLKRegressor,
    features,
    kernels,
    load,
    updates,
)

both = pytest.mark.parametrize("kind", KINDS)
methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])
FOURIER = features.RandomFourier(128, 0.5)
TANH = ExplicitLayer(8, features.Identity(), activation="tanh", bias=True, learning_rate=0.03)
OPTIONS = {
    "gaussian": {"kernel": kernels.Gaussian(0.5)},
    "matern": {"kernel": kernels.Matern(1.5, 2.5)},
    "polynomial": {"kernel": kernels.Polynomial(3, 0.25, 1.0)},
    "gamma": {"gamma": 0.3},
    "fourier": {"features": FOURIER},
    "monomials": {"features": features.Monomials(3, 0.25, 1.0)},
    "nystroem": {"features": features.Nystroem(kernels.Gaussian(0.3), inputs(60, seed=5))},
    "radial basis": {"features": features.RadialBasis(inputs(60, seed=5), 1.2)},
    "no hidden layer": {"hidden_layers": ()},
    "tanh layer": {"hidden_layers": [TANH]},
    "dual layer": {"hidden_layers": [DualLayer(4, kernels.Gaussian(0.25))]},
    "tanh and fourier": {"hidden_layers": [TANH], "features": FOURIER},
    "perceptron": {"hidden_layers": [TANH, TANH], "features": features.Identity()},
    "sgd": {"update": "sgd"},
    "normalized": {"update": "normalized"},
    "momentum": {"update": updates.Momentum(0.5), "features": FOURIER},
    "no budget": {"budget": None},
    "tolerance": {"budget": Budget(tolerance=0.05)},
    **{policy: {"budget": Budget(96, policy=policy)} for policy in ("merge", "project", "spread")},
    **{policy: {"budget": Budget(500, policy=policy)} for policy in ("oldest", "smallest")},
    "alpha": {"alpha": 1e-5},
    "learning rate": {"learning_rate": 0.3},
    "forgetting": {"forgetting": 0.99},
    "no forgetting": {"forgetting": 1},
    "in order": {"shuffle": False},
}
LEAST_SQUARES = {
    "rls": {"update": "rls"},
    "rls, forgetting": {"update": "rls", "forgetting": 0.9999, "alpha": 0.1},
    "rls, own": {"update": updates.RLS(0.1, 0.9999), "hidden_layers": ()},
    "rls, fourier": {"update": "rls", "features": FOURIER},
    "rls, polynomial": {"update": "rls", "kernel": kernels.Polynomial(3, 0.25, 1.0)},
    "rls, tanh layer": {"update": "rls", "hidden_layers": [replace(TANH, learning_rate=0.01)]},
}
CASES = [
    pytest.param(kind, options, id=f"{kind.__name__}-{name}")
    for kind, table in zip(KINDS, [OPTIONS, OPTIONS | LEAST_SQUARES], strict=True)
    for name, options in table.items()
]


@methods
@pytest.mark.parametrize(("kind", "options"), CASES)
def test_each_choice_learns_and_is_saved(kind, options, method, tmp_path):
    passes = "auto" if options in LEAST_SQUARES.values() else 3
    model = clone(quick(kind, **{"budget": 96, "max_iter": passes, **options}))
    getattr(model, method)(*problem(kind, 2500))
    X, y = problem(kind, 300, seed=1)
    assert skill(kind, model.predict(X), y) > 0.4
    model.save(tmp_path / "model", checkpoint=True)
    loaded = load(tmp_path / "model")
    assert loaded.get_params(deep=False) == model.get_params(deep=False)
    assert_same_model(loaded, model, X, y)


@both
@methods
def test_the_parameters_reach_the_layers(kind, method):
    options = {"gamma": 0.7, "alpha": 1e-4, "learning_rate": 0.25, "budget": 9}
    hidden = [DualLayer(3, kernels.Gaussian(0.2)), DualLayer(3, kernels.Gaussian(0.2), budget=5)]
    net = getattr(quick(kind, hidden_layers=hidden, **options), method)(*problem(kind)).network_
    last = net.layers[-1]
    assert (last.kernel.gamma, last.regularization, last.learning_rate) == (0.7, 1e-4, 0.25)
    assert net.support_sizes == (9, 5, 9)


@both
@pytest.mark.parametrize("alpha", [1e-4, 1e-2, 1.0])
def test_the_usual_range_of_alpha_is_accepted(kind, alpha):
    X, y = problem(kind)
    plain, penalised = (outputs(quick(kind, alpha=each).fit(X, y), X) for each in (0, alpha))
    assert 0 < penalised.std(axis=0).max() < plain.std(axis=0).max()


def test_least_squares_is_kernel_ridge_regression_in_scaled_units():
    X, y = problem(MLKRegressor, 150)
    model = MLKRegressor(update="rls", alpha=0.1, gamma=0.3).fit(X, y)
    ridge = KernelRidge(alpha=0.1, kernel="precomputed")
    bias = float(model.network_.layers[-1].bias)
    gram = kernels.Gaussian(0.3)(model.scale(X), model.scale(X)) + bias
    expected = y.mean() + ridge.fit(gram, y - y.mean()).predict(gram)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-5)


def test_least_squares_is_far_more_exact_on_a_smooth_series():
    series = np.sin(np.arange(3005) / 5) * np.cos(np.arange(3005) / 17)
    X, y = np.lib.stride_tricks.sliding_window_view(series[:-1], 5), series[5:]
    default, exact = (
        np.std((quick(MLKRegressor, budget=64, update=rule).predict_then_fit(X, y) - y)[1000:])
        for rule in ("auto", "rls")
    )
    assert exact < default / 2


@both
def test_the_seed_fixes_the_model_and_the_global_generator_is_left_alone(kind):
    X, y = problem(kind)
    before = np.random.get_state()[1:3]
    seeds = [0, np.random.RandomState(0), 1]
    first, same, other = (outputs(quick(kind, random_state=s).fit(X, y), X) for s in seeds)
    np.testing.assert_array_equal(first, same)
    assert not np.array_equal(first, other)
    np.testing.assert_equal(np.random.get_state()[1:3], before)


def test_fit_shuffles_a_table_that_is_sorted_by_class():
    X, y = problem(MLKClassifier, 2000)
    X, y = X[np.argsort(y)], np.sort(y)
    shuffled, in_order = (
        quick(MLKClassifier, max_iter=1, shuffle=each).fit(X, y).score(X, y)
        for each in (True, False)
    )
    assert shuffled > max(0.8, in_order + 0.05)


@both
def test_a_prediction_depends_on_its_row_alone_whatever_n_jobs(kind):
    model, X = quick(kind).fit(*problem(kind)), inputs(20_000)
    expected = outputs(model, X)
    np.testing.assert_array_equal(outputs(model.set_params(n_jobs=2), X), expected)
    np.testing.assert_array_equal(outputs(model, X[77:78]), expected[77:78])


@both
@pytest.mark.parametrize("method", ["fit", "partial_fit", "predict_then_fit"])
def test_verbose_shows_a_bar_and_changes_nothing(kind, method, capsys):
    X, y = problem(kind)
    silent, loud = quick(kind), quick(kind, verbose=1)
    getattr(silent, method)(X, y)
    assert tuple(capsys.readouterr()) == ("", "")
    getattr(loud, method)(X, y)
    assert "100%" in capsys.readouterr().err
    assert_same_model(silent, loud, X, y)


@methods
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 2.5}, "budget"),
        ({"gamma": "scale"}, "gamma.*auto"),
        ({"gamma": 0}, "gamma"),
        ({"alpha": -1}, "alpha"),
        ({"forgetting": 0}, "forgetting"),
        ({"forgetting": 1.5}, "forgetting"),
        ({"max_iter": 0}, "max_iter"),
        ({"shuffle": "no"}, "shuffle"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"kernel": "rbf"}, "kernel"),
        ({"features": "fourier"}, "features"),
        ({"hidden_layers": (16,)}, "hidden_layers"),
        ({"kernel": kernels.Linear(), "features": FOURIER}, "only one"),
        ({"kernel": kernels.Linear(), "gamma": 1.0}, "only one"),
        ({"update": "rls"}, "MLKRegressor"),
        ({"update": updates.Momentum()}, "explicit"),
        ({"class_weight": "even"}, "balanced"),
        ({"class_weight": {0: -1}}, "class_weight"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_refused_by_name(options, message, method):
    model = quick(MLKClassifier, **options)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(*problem(MLKClassifier, 20))
    assert not hasattr(model, "network_")


@both
@methods
def test_set_params_takes_effect_at_the_next_partial_fit(kind, method):
    X, y = problem(kind)
    model = getattr(quick(kind), method)(X, y)
    before = outputs(model, X)
    model.set_params(budget=20, alpha=1e-4, learning_rate=0.125, forgetting=0.99)
    np.testing.assert_array_equal(outputs(model, X), before)
    net = model.partial_fit(X[:1], y[:1]).network_
    last = net.layers[-1]
    assert (net.support_sizes[-1], last.regularization) == (20, 1e-4)
    assert (last.learning_rate, last.schedule.memory) == pytest.approx((0.125, 100))
    assert skill(kind, model.predict(X), y) > 0.3
    assert model.set_params(budget=50).partial_fit(X, y).network_.support_sizes[-1] == 50


@both
@pytest.mark.parametrize(
    "change",
    [
        {"gamma": 0.1},
        {"kernel": kernels.Linear()},
        {"features": FOURIER},
        {"hidden_layers": ()},
        {"update": "sgd"},
        {"budget": 0},
        {"alpha": 10.0, "learning_rate": 10.0, "budget": 4},
    ],
    ids=str,
)
def test_a_change_that_cannot_take_effect_raises_and_changes_nothing(kind, change):
    X, y = problem(kind)
    model, untouched = (quick(kind).partial_fit(X, y) for _ in range(2))
    model.set_params(**change)
    for _ in range(2):
        with pytest.raises(ValueError, match="|".join(change)):
            model.partial_fit(X, y)
    assert_same_model(model.set_params(**untouched.get_params()), untouched, X, y)


@both
@pytest.mark.parametrize("policy", ["project", "oldest", "spread"])
def test_a_new_budget_policy_is_followed_as_the_constructor_would(kind, policy):
    X, y = problem(kind)
    budget = Budget(24, policy=policy)
    model = quick(kind).partial_fit(X, y).set_params(budget=budget).partial_fit(X, y)
    assert model.network_.layers[-1].budget == budget
    assert model.network_.support_sizes[-1] == 24


@pytest.mark.parametrize("change", [{"forgetting": 0.99}, {"alpha": 1.0}], ids=str)
def test_least_squares_follows_a_budget_but_no_other_change(change):
    X, y = problem(MLKRegressor)
    model = quick(MLKRegressor, update="rls").partial_fit(X, y)
    assert model.set_params(budget=10).partial_fit(X, y).network_.support_sizes[-1] == 10
    with pytest.raises(ValueError, match="|".join(change)):
        model.set_params(**change).partial_fit(X, y)


def test_balancing_classes_that_are_even_changes_little_in_mid_stream():
    X, y = problem(MLKClassifier, 21_000)
    errors = []
    for weight in (None, "balanced"):
        model = MLKClassifier(random_state=0).partial_fit(X[:20_000], y[:20_000])
        model.set_params(class_weight=weight)
        errors.append(np.mean(model.predict_then_fit(X[20_000:], y[20_000:]) != y[20_000:]))
    assert errors[1] < errors[0] + 0.01
