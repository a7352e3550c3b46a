"""The paper's networks as a newcomer writes them, and their two forms."""

import io
import pickle
import sys
from functools import partial

import numpy as np
import pytest
from networks import output_of, start_python
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, make_friedman1
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

from kerceptron import (
    Budget,
    DualLayer,
    ExplicitLayer,
    MLKRegressor,
    Network,
    RBFRegressor,
    Weights,
    compare_cost,
    features,
    kernels,
)
from kerceptron._jit import jit

LAYERS = {
    "gaussian": lambda units, **more: DualLayer(units, kernels.Gaussian(), budget=256, **more),
    "matern": lambda units, **more: DualLayer(units, kernels.Matern(), budget=256, **more),
    "polynomial": lambda units, **more: DualLayer(units, kernels.Polynomial(2), budget=64, **more),
    "perceptron": lambda units, **more: ExplicitLayer(
        units, features.Identity(), bias=True, **more
    ),
    "fourier": lambda units, **more: ExplicitLayer(units, features.RandomFourier(256), **more),
}


def friedman(rows=3000):
    X, y = make_friedman1(rows, random_state=0)
    return scale(X), scale(y)


def error_after_training(layers, X, y):
    net = Network(layers, seed=0)
    for _ in range(3):
        net.learn(X[500:], y[500:])
    return np.sqrt(np.mean((net.predict(X[:500])[:, 0] - y[:500]) ** 2))


@pytest.mark.parametrize(
    ("depth", "activation"), [(1, ""), (2, "relu"), (3, "tanh"), (3, "sigmoid")]
)
@pytest.mark.parametrize("name", LAYERS)
def test_a_default_network_learns_numbers(name, depth, activation):
    hidden = [LAYERS[name](16, activation=activation) for _ in range(depth - 1)]
    assert error_after_training([*hidden, LAYERS[name](1)], *friedman()) < 0.65


@pytest.mark.parametrize("units", [8, 32])
def test_twelve_sigmoid_layers_learn(units):
    hidden = [LAYERS["perceptron"](units, activation="sigmoid")] * 11
    assert error_after_training([*hidden, LAYERS["perceptron"](1)], *friedman()) < 0.65


@pytest.mark.parametrize("activation", ["sigmoid", "relu", "tanh"])
@pytest.mark.parametrize("units", [3, 12])
@pytest.mark.parametrize("name", [*LAYERS, "unbiased"])
def test_sixteen_layers_learn_however_narrow(name, units, activation):
    layer = LAYERS.get(name, partial(ExplicitLayer, features=features.Identity()))
    X = np.random.default_rng(0).normal(size=(2000, 8))
    layers = [*[layer(units, activation=activation)] * 15, layer(1)]
    assert error_after_training(layers, X, scale(X[:, 0] + np.sin(X[:, 1]))) < 0.8


@pytest.mark.parametrize("name", LAYERS)
def test_an_inner_layer_starts_by_passing_its_inputs_on(name):
    X = np.random.default_rng(0).normal(size=(200, 4)) / 2
    first = ExplicitLayer(4, features.Identity(), activation="tanh", init=Weights(np.eye(4)))
    last = ExplicitLayer(4, features.Identity(), init=Weights(np.eye(4)))
    net = Network([first, LAYERS[name](4), last], seed=0)
    assert np.std(net.predict(X) - np.tanh(X)) < np.std(X) / 5


@pytest.mark.parametrize("last", LAYERS)
@pytest.mark.parametrize("first", ["gaussian", "perceptron"])
def test_a_default_network_learns_many_columns_with_long_tails(first, last):
    X, y = load_digits(return_X_y=True)  # standardised, its rare pixels reach 42
    order = np.random.default_rng(0).permutation(len(y))
    X, y = scale(X)[order], y[order]
    layers = [LAYERS[first](32, activation="tanh"), LAYERS[last](10, activation="softmax")]
    net = Network(layers, loss="cross_entropy", seed=0)
    for _ in range(8):
        net.learn(X[300:], np.eye(10)[y[300:]])
    assert np.mean(net.predict(X[:300]).argmax(axis=1) == y[:300]) > 0.85


@pytest.mark.parametrize("depth", [2, 5])
@pytest.mark.parametrize("activation", ["relu", "identity"])
@pytest.mark.parametrize("is_dual", [False, True])
def test_unbounded_cubic_layers_learn_long_tails(is_dual, activation, depth):
    X = scale(np.random.default_rng(0).standard_t(3, (3000, 6)))
    y = scale(np.tanh(X[:, 0]) + np.tanh(X[:, 1] * X[:, 2]) + X[:, 3] / 2)

    def cubic(units, **more):
        if is_dual:
            return DualLayer(units, kernels.Polynomial(), budget=128, **more)
        return ExplicitLayer(units, features.Monomials(), **more)

    layers = [*[cubic(6, activation=activation)] * (depth - 1), cubic(1)]
    assert error_after_training(layers, X, y) < 0.65


def test_pruning_the_smallest_terms_learns_with_a_decay_on_the_last_layer():
    options = {"kernel": kernels.Gaussian(), "budget": Budget(256, policy="smallest")}
    layers = [
        DualLayer(16, activation="tanh", **options),
        DualLayer(1, regularization=0.003, **options),
    ]
    assert error_after_training(layers, *friedman()) < 0.6


def test_auto_is_the_stated_rule_and_stays_in_the_description():
    X, y = friedman(200)
    given = DualLayer(1, kernels.Gaussian(1 / 10), learning_rate=0.1, update="normalized")
    automatic = Network([DualLayer(1, kernels.Gaussian())])
    assert_allclose(automatic.learn(X, y), Network([given]).learn(X, y), atol=1e-12)
    assert pickle.loads(pickle.dumps(automatic)).layers == (DualLayer(1, kernels.Gaussian()),)


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize(
    "kernel", [kernels.Linear(), kernels.Polynomial(2), kernels.Polynomial(3, 0.2, 0)]
)
def test_a_deep_network_and_its_exact_twin_go_on_alike(kernel, residual):
    X, y = friedman(400)
    options = {"regularization": 0.01, "bias": True}
    hidden = [
        DualLayer(4, kernel, activation="tanh", **options),
        DualLayer(4, kernel, activation="tanh", residual=residual, **options),
    ]
    dual = Network([*hidden, DualLayer(1, kernel, **options)], seed=0)
    dual.learn(X[:100], y[:100])
    twin = dual.to_explicit()
    assert twin.support_sizes == (0, 0, 0)
    assert_allclose(twin.learn(X[100:], y[100:]), dual.learn(X[100:], y[100:]), atol=1e-8)


@pytest.mark.parametrize("kernel", [kernels.Gaussian(), kernels.Matern()])
def test_any_other_kernel_has_a_twin_that_predicts_the_same(kernel):
    X, y = friedman(600)
    layers = [DualLayer(6, kernel, activation="tanh", budget=40), DualLayer(1, kernel, budget=40)]
    dual = Network(layers, seed=0)
    dual.learn(X, y)
    assert_allclose(dual.to_explicit().predict(X), dual.predict(X), atol=1e-4)


def test_a_map_that_is_too_large_is_refused_with_its_size():
    dual = Network([DualLayer(1, kernels.Polynomial(8))])
    dual.learn(np.ones((1, 200)), [1.0])
    with pytest.raises(MemoryError, match=r"75,824,205,888,366 features"):
        dual.to_explicit()


def test_deep_forms_with_an_exact_map_learn_the_same_at_their_own_costs():
    options = {"rows": 256, "budgets": (), "repeats": 1, "inputs": 3, "hidden": (4, 2)}
    last = {x["form"]: x for x in compare_cost(kernel=kernels.Polynomial(2), **options).rows}
    assert last["Monomials"]["error"] == pytest.approx(last["dual"]["error"], abs=1e-9)
    assert (last["Monomials"]["size"], last["dual"]["size"]) == (10 + 15 + 6, 256 + 2 * (32 + 255))


@pytest.mark.parametrize("hidden", [8, (4,) * 12])
def test_every_deep_gaussian_form_learns(hidden):
    options = {"rows": 3000, "budgets": 128, "n_features": 256, "repeats": 1, "hidden": hidden}
    last = {x["form"]: x for x in compare_cost(kernel=kernels.Gaussian(), **options).rows}
    assert len(last) == 4
    assert all(row["error"] < 0.8 * row["baseline"] for row in last.values())


def test_a_search_reaches_into_descriptions():
    X, y = friedman(200)
    model = MLKRegressor(kernel=kernels.Gaussian(1.0), max_iter=5, budget=16, random_state=0)
    search = GridSearchCV(model, {"kernel__gamma": [0.05, 50.0]}, cv=2, error_score="raise")
    assert search.fit(X, y).best_estimator_.kernel.gamma == search.best_params_["kernel__gamma"]
    assert model.kernel.gamma == 1
    with pytest.raises(ValueError, match="has no 'degree'"):
        model.set_params(kernel__degree=2)


def test_the_number_of_centres_follows_the_target():
    X = np.random.default_rng(0).normal(size=(1500, 2))
    counts = [
        RBFRegressor(random_state=0).fit(X, np.sin(waves * X).prod(axis=1) + noise).n_centers_
        for waves in (0.3, 3)
        for noise in [np.random.default_rng(1).normal(0, 0.2, 1500)]
    ]
    assert counts[0] <= 16 and counts[1] >= 64


def test_a_network_alone_loads_little():
    program = """
import sys
from kerceptron import DualLayer, Network, kernels
net = Network([DualLayer(1, kernels.Gaussian())])
net.learn([[0.0]], [1.0]), net.predict([[0.0]])
ours = [module for name, module in sys.modules.items() if name.startswith("kerceptron")]
print(sum(len(open(module.__file__, encoding="utf-8").readlines()) for module in ours))
print(*{module.__name__.split(".")[1] for module in ours if "." in module.__name__})
"""
    lines, *parts = output_of(start_python("-c", program)).split()
    assert int(lines) <= 9000
    assert "_core" in parts and not {"_columns", "_model", "_estimators"} & {*parts}


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_is_told_of_compiling_and_only_once(is_terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    screen.isatty = lambda: is_terminal
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    jit.announce.cache_clear()
    jit.announce(), jit.announce()
    assert screen.getvalue().count("happens once") == is_terminal
