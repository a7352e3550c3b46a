"""Whole training runs against Tables 1 and 2, and the other claims of the paper."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import (
    ACTIVATIONS,
    GAUSSIAN,
    IDENTITY,
    INPUTS,
    KERNELS,
    LOSSES_AND_ACTIVATIONS,
    MAPS,
    PARTS,
    assert_close,
    layer,
    oracle,
    rows,
    sawtooth,
    started,
)
from sklearn.svm import LinearSVC

from kerceptron import (
    Budget,
    DualLayer,
    Expansion,
    ExplicitLayer,
    Network,
    Weights,
    features,
    kernels,
    schedules,
)


def assert_trains_like_the_paper(
    layers, count=60, loss="squared", dtype="float64", inputs=INPUTS, weights=None
):
    net = started(layers, inputs, loss=loss, dtype=dtype)
    paper, tolerance = oracle(net, loss, inputs), {"float64": 1e-9, "float32": 1e-4}[dtype]
    X, Y = rows(count, layers[-1].units, loss, inputs)
    assert_close(net.learn(X, Y, sample_weight=weights), paper.learn(X, Y, weights), tolerance)
    X, Y = rows(9, layers[-1].units, loss, inputs, seed=1)
    assert_close(net.predict(X), paper.predict(X), tolerance)
    assert_close(net.objective(X, Y), paper.objective(X, Y), tolerance)
    for index, outputs in enumerate(net.activations(X)):
        assert_close(outputs, [paper.forward(x)[0][index + 1] for x in X], tolerance)
    return net, paper


@pytest.mark.parametrize("name", PARTS)
def test_every_kernel_and_map_at_every_depth(name, dtype):
    options = {"learning_rate": 0.03, "regularization": 0.02, "bias": True}
    hidden = layer(INPUTS, PARTS[name], activation="tanh", **options)
    assert_trains_like_the_paper([hidden, hidden, layer(2, PARTS[name], **options)], dtype=dtype)


@pytest.mark.parametrize("part", [GAUSSIAN, IDENTITY], ids=["dual", "explicit"])
@pytest.mark.parametrize(("loss", "activation"), LOSSES_AND_ACTIVATIONS, ids=str)
def test_every_loss_with_sample_weights(loss, activation, part, dtype):
    layers = [
        layer(5, GAUSSIAN, activation="tanh", regularization=0.01),
        layer(3, part, activation=activation, bias=True, regularization=0.01),
    ]
    weights = np.resize([1, 0.5, 0, 2.5], 60)
    assert_trains_like_the_paper(layers, loss=loss, dtype=dtype, weights=weights)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_hidden_activation_in_a_mixed_network(activation, dtype):
    options = {"activation": activation, "bias": True, "learning_rate": 0.03}
    layers = [layer(19, GAUSSIAN, **options), layer(4, IDENTITY, **options), layer(2, GAUSSIAN)]
    assert_trains_like_the_paper(layers, dtype=dtype)


@pytest.mark.parametrize(
    "schedule",
    [
        schedules.InverseScaling(0.7, 10),
        schedules.InverseScaling(1, 2, final=0.2),
        schedules.Exponential(15),
        schedules.Linear(40, 0.25),
        schedules.Linear(40),
        sawtooth,
    ],
    ids=lambda schedule: getattr(schedule, "__name__", repr(schedule)),
)
def test_schedules_and_rates_per_unit(schedule):
    options = {"learning_rate": [0.2, 0, 0.05], "regularization": [0, 0.3, 0.8], "bias": True}
    layers = [layer(3, part, schedule=schedule, **options) for part in (IDENTITY, GAUSSIAN)]
    assert_trains_like_the_paper(layers)


def test_a_long_run_through_growth_and_many_folds_of_the_decay(dtype):
    layers = [
        layer(3, GAUSSIAN, activation="tanh", regularization=[0.01, 0.5, 4.9]),
        layer(3, MAPS["fourier_even"], regularization=0.3, bias=True),
        layer(2, GAUSSIAN, regularization=0.2),
    ]
    net, _ = assert_trains_like_the_paper(layers, count=700, dtype=dtype)
    assert net.support_sizes[1:] == (0, 705)


@pytest.mark.parametrize("frozen", range(3))
def test_a_frozen_layer_passes_its_error_on_and_never_changes(frozen):
    rates = [0.1 * (index != frozen) for index in range(3)]
    layers = [layer(3, GAUSSIAN, learning_rate=rate, regularization=0.1) for rate in rates]
    net, _ = assert_trains_like_the_paper(layers)
    assert net.parameters(frozen) == net.layers[frozen].init


def test_parameters_are_the_papers_ancestors_and_coefficients():
    net, paper = assert_trains_like_the_paper([layer(2, GAUSSIAN, regularization=0.1, bias=True)])
    assert_close(net.parameters(0).support, paper.layers[0].support)
    assert_close(net.parameters(0).coefficients, paper.layers[0].weights)
    assert_close(net.parameters(0).bias, paper.layers[0].bias)


@pytest.mark.parametrize("kernel", ["gaussian", "polynomial", "own_radial", "own_kernel"])
@pytest.mark.parametrize("regularization", [0, 0.4, [0.05, 0.9]], ids=str)
@pytest.mark.parametrize(
    "budget",
    [
        Budget(11, policy="smallest"),
        Budget(11, policy="oldest"),
        Budget(policy="smallest", tolerance=0.03),
        Budget(16, policy="smallest", tolerance=0.02),
        Budget(16, policy="oldest", tolerance=0.02),
    ],
    ids=repr,
)
def test_pruning_by_size_and_tolerance(budget, regularization, kernel):
    layers = [layer(2, KERNELS[kernel], regularization=regularization, budget=budget)]
    net, paper = assert_trains_like_the_paper(layers, count=150)
    assert net.support_sizes == (len(paper.layers[0].support),)


@st.composite
def any_layer(draw):
    """Widths fall on either side of a pack's 8 or 16 lanes, and of the change of block at 64."""
    units = draw(st.sampled_from([1, 2, 7, 8, 9, 16, 17, 33, 65]))
    parts = [kernels.Gaussian(0.05), kernels.Matern(4, 2.5), kernels.Polynomial(2, 0.01), IDENTITY]
    part = draw(
        st.sampled_from(parts) | st.builds(features.RandomFourier, st.integers(1, 70), st.just(1.0))
    )
    options = {
        "activation": draw(st.sampled_from(["tanh", "sigmoid", "softmax"])),
        "learning_rate": draw(st.sampled_from([0, 0.001, 0.004])),
        "regularization": draw(st.sampled_from([0, 0.5, 5])),
        "bias": draw(st.booleans()),
    }
    if isinstance(part, kernels.Kernel):
        budgets = st.builds(Budget, st.integers(5, 18), policy=st.just("oldest"))
        options["budget"] = draw(st.none() | budgets)
    return layer(units, part, **options)


@settings(max_examples=60)
@given(st.lists(any_layer(), min_size=1, max_size=4), st.integers(1, 70))
def test_any_architecture(layers, inputs):
    assert_trains_like_the_paper(layers, count=16, inputs=inputs)


@pytest.mark.parametrize("shape", [(2, 0.3, 1.0), (3, 0.2, 0.5), (2, 0.5, 0.0)], ids=str)
def test_monomials_and_the_polynomial_kernel_stay_equal_three_layers_deep(shape):
    rng, phi, kernel = (
        np.random.default_rng(0),
        features.Monomials(*shape),
        kernels.Polynomial(*shape),
    )
    options = {"activation": "tanh", "learning_rate": 0.02, "regularization": 0.01, "bias": True}
    explicit, dual = [], []
    for inputs, units in [(3, 4), (4, 5), (5, 2)]:
        Z, A = rng.standard_normal((6, inputs)), rng.normal(0, 0.3, (6, units))
        explicit.append(ExplicitLayer(units, phi, init=Weights(phi(Z).T @ A), **options))
        dual.append(DualLayer(units, kernel, init=Expansion(Z, A), **options))
    explicit, dual, (X, Y) = Network(explicit), Network(dual), rows(300)
    assert_close(explicit.learn(X, Y), dual.learn(X, Y))
    assert_close(explicit.objective(X, Y), dual.objective(X, Y))
    for index in range(3):
        learned = dual.parameters(index)
        assert len(learned.support) == 306
        weights = phi(learned.support).T @ learned.coefficients
        assert_close(explicit.parameters(index).matrix, weights)


def test_hinge_loss_approaches_the_linear_svm_of_equation_3():
    rng, C, T = np.random.default_rng(0), 0.1, 200
    X = rng.standard_normal((T, 4))
    y = np.sign(X @ [1, -2, 0.5, 0] + rng.standard_normal(T))
    svm = LinearSVC(C=C, loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6).fit(X, y)
    penalty = 1 / (2 * C * T)
    options = {"regularization": penalty, "schedule": schedules.InverseScaling(1, 2 * C * T * 5)}
    net = Network([ExplicitLayer(1, IDENTITY, learning_rate=0.1, **options)], loss="hinge")
    order = np.concatenate([rng.permutation(T) for _ in range(1000)])
    net.learn(X[order], y[order])
    w = svm.coef_[0]
    best = np.maximum(0, 1 - y * (X @ w)).mean() + penalty * w @ w
    assert_close(net.parameters(0).matrix[:, 0], w, 2e-3)
    assert best - 1e-8 <= net.objective(X, y) <= best * 1.0001
