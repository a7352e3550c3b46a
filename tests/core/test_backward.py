"""Every gradient against finite differences of the network's own outputs and objective."""

import dataclasses

import numpy as np
import pytest
from networks import (
    ACTIVATIONS,
    GAUSSIAN,
    IDENTITY,
    KERNELS,
    LOSSES_AND_ACTIVATIONS,
    PARTS,
    assert_close,
    central_differences,
    layer,
    rows,
    started,
)

from kerceptron import DualLayer, Expansion, Network, Weights


def objective_with(net, index, X, Y, loss="squared", **changes):
    layers = list(net.layers)
    init = dataclasses.replace(layers[index].init, **changes)
    layers[index] = dataclasses.replace(layers[index], init=init)
    return Network(layers, loss=loss).objective(X, Y)


def assert_jacobian_matches(layers, dtype):
    X, exact = rows(5)[0], started(layers)
    numeric = [central_differences(exact.predict_one, x) for x in X]
    assert np.abs(numeric).max() > 1e-3
    tolerance = {"float64": 1e-8, "float32": 1e-5}[dtype]
    assert_close(started(layers, dtype=dtype).jacobian(X), numeric, tolerance)


@pytest.mark.parametrize("name", PARTS)
def test_jacobian_of_every_kernel_and_map(name, dtype):
    assert_jacobian_matches([layer(3, PARTS[name]), layer(2, PARTS[name], bias=True)], dtype)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_jacobian_of_every_activation(activation, dtype):
    hidden = layer(18, GAUSSIAN, activation=activation)
    assert_jacobian_matches([hidden, layer(3, IDENTITY, activation=activation)], dtype)


@pytest.mark.parametrize("name", KERNELS)
def test_jacobian_at_a_support_point(name):
    net = started([layer(2, KERNELS[name])])
    z = net.parameters(0).support[0]
    assert_close(net.jacobian([z])[0], central_differences(net.predict_one, z), 1e-7)


@pytest.mark.parametrize(("loss", "activation"), LOSSES_AND_ACTIVATIONS, ids=str)
def test_a_step_goes_down_the_gradient_of_equation_11(loss, activation):
    options = {"bias": True, "regularization": [0.1, 0.2, 0.3], "learning_rate": 0.05}
    layers = [layer(3, IDENTITY, activation=g, **options) for g in ("tanh", activation)]
    net, (X, Y) = started(layers, loss=loss), rows(1, 3, loss)
    net.learn(X, Y)
    for index, spec in enumerate(net.layers):
        for name in ("matrix", "bias"):
            start = getattr(spec.init, name)
            gradient = central_differences(
                lambda p, i=index, name=name: objective_with(net, i, X, Y, loss, **{name: p}), start
            )
            assert_close((start - getattr(net.parameters(index), name)) / 0.05, gradient, 1e-8)


@pytest.mark.parametrize("name", [name for name in KERNELS if name != "own_kernel"])
def test_support_points_move_down_their_gradient(name):
    options = {"support_rate": 0.3, "activation": "tanh"}
    net = started([layer(3, KERNELS[name], **options), layer(2, KERNELS[name], **options)])
    X, Y = rows(1)
    net.learn(X, Y)
    for index, spec in enumerate(net.layers):
        start = spec.init.support
        gradient = central_differences(
            lambda Z, i=index: objective_with(net, i, X, Y, support=Z), start
        )
        assert np.abs(gradient).max() > 1e-3
        assert_close((start - net.parameters(index).support[:5]) / 0.3, gradient, 1e-8)


def part_of_step(spec, end, share):
    """The layer after a small share of the step from its `init` to `end`."""
    start = spec.init

    def towards(a, b):
        return a + share * (b - a)

    bias = towards(start.bias, end.bias)
    if not isinstance(spec, DualLayer):
        return dataclasses.replace(spec, init=Weights(towards(start.matrix, end.matrix), bias))
    support = towards(np.vstack([start.support, end.support[-1]]), end.support)
    coefficients = towards(np.pad(start.coefficients, [(0, 1), (0, 0)]), end.coefficients)
    return dataclasses.replace(spec, init=Expansion(support, coefficients, bias))


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize(
    ("name", "support_rate"),
    [(name, 0) for name in PARTS] + [("gaussian", 30), ("matern15", 30), ("polynomial", 30)],
)
def test_a_large_normalized_step_changes_the_linearised_output_by_the_error(
    name, support_rate, depth
):
    options = {"update": "normalized", "learning_rate": 50, "bias": True}
    options |= {"support_rate": support_rate} if support_rate else {}
    hidden = layer(3, PARTS[name], activation="tanh", **options)
    net, (X, Y) = started([hidden] * (depth - 1) + [layer(1, PARTS[name], **options)]), rows(1, 1)
    error = Y - net.learn(X, Y)

    def output_after(share):
        ends = [(spec, net.parameters(index)) for index, spec in enumerate(net.layers)]
        return Network([part_of_step(*end, share) for end in ends]).predict(X)

    assert_close((output_after(1e-6) - output_after(-1e-6)) / 2e-6, error, 1e-7)


def test_a_normalized_step_stays_within_the_error_with_rates_per_unit():
    net = Network([layer(2, GAUSSIAN, update="normalized", learning_rate=[1e4, 1e-3])])
    x, target = np.zeros(3), np.array([0.01, 1])
    net.learn_one(x, target)
    assert np.all(net.predict_one(x) <= target * (1 + 1e-12))


def test_a_small_normalized_step_is_the_papers():
    X, Y = rows(50)
    plain, normalized = (
        started([layer(2, GAUSSIAN, update=update, learning_rate=0.01)] * 2)
        for update in ("sgd", "normalized")
    )
    np.testing.assert_array_equal(plain.learn(X, Y), normalized.learn(X, Y))


@pytest.mark.parametrize("name", ["identity", "polynomial", "monomials"])
def test_normalized_steps_learn_where_plain_steps_diverge(name):
    X = 10 * rows(400)[0]
    y = X @ [1, -2, 0.5]
    with pytest.raises(ArithmeticError):
        Network([layer(1, PARTS[name], learning_rate=5)]).learn(X, y)
    before = Network([layer(1, PARTS[name], learning_rate=5, update="normalized")]).learn(X, y)
    assert np.median(np.abs(before[-50:, 0] - y[-50:])) < 0.5 * np.median(np.abs(y))
