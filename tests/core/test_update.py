"""Momentum and mini-batches, against scikit-learn's MLP and their formula."""

import numpy as np
import pytest
from networks import IDENTITY, MAPS, assert_close, layer, oracle, rows, started
from sklearn.neural_network import MLPClassifier, MLPRegressor

from kerceptron import ExplicitLayer, Network, Weights, schedules
from kerceptron.updates import Momentum


@pytest.mark.parametrize("beta", [0, 0.8])
@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize("activation", ["sigmoid", "relu", "tanh"])
@pytest.mark.parametrize("output", ["identity", "sigmoid", "softmax"])
def test_it_trains_step_for_step_like_scikit_learns_mlp(output, activation, batch_size, beta):
    (X, Y), rate = rows(12 * batch_size, 3), 0.04
    options = {
        "hidden_layer_sizes": (17, 6),
        "activation": activation.replace("sigmoid", "logistic"),
        "solver": "sgd",
        "alpha": 0,
        "batch_size": batch_size,
        "momentum": beta,
        "nesterovs_momentum": False,
        "shuffle": False,
        "random_state": 0,
    }
    if output == "identity":
        peer, labels, first = MLPRegressor(learning_rate_init=2 * rate, **options), Y, {}
    else:
        count = 3 if output == "softmax" else 2
        peer, labels = (
            MLPClassifier(learning_rate_init=rate, **options),
            Y[:, :count].argmax(axis=1),
        )
        Y, first = np.eye(count)[labels][:, output == "sigmoid" :], {"classes": range(count)}

    # The peer has weights only after a first step. Its optimiser then starts again, at rest.
    peer.partial_fit(X[:batch_size], labels[:batch_size], **first)
    del peer._optimizer
    common = {"learning_rate": rate, "bias": True, "update": Momentum(beta) if beta else "sgd"}
    layers = [
        ExplicitLayer(len(b), IDENTITY, activation=g, init=Weights(w, b), **common)
        for w, b, g in zip(peer.coefs_, peer.intercepts_, [activation] * 2 + [output], strict=True)
    ]
    loss = "squared" if output == "identity" else "cross_entropy"
    net = Network(layers, loss=loss, batch_size=batch_size)
    for batch in np.split(np.arange(len(X)), 12):
        net.learn(X[batch], Y[batch])
        peer.partial_fit(X[batch], labels[batch])
        for index in range(3):
            assert_close(net.parameters(index).matrix, peer.coefs_[index], 1e-12)
            assert_close(net.parameters(index).bias, peer.intercepts_[index], 1e-12)


@pytest.mark.parametrize("batch_size", [1, 5])
@pytest.mark.parametrize("beta", [0, 0.7])
def test_momentum_with_decay_a_schedule_and_sample_weights(beta, batch_size, dtype):
    options = {
        "update": Momentum(beta),
        "regularization": [0.01, 0.2, 2],
        "schedule": schedules.InverseScaling(0.3, 50),
        "bias": True,
    }
    layers = [
        layer(3, IDENTITY, activation="tanh", **options),
        layer(3, MAPS["fourier_odd"], **options),
    ]
    net, (X, Y) = started(layers, batch_size=batch_size, dtype=dtype), rows(300, 3)
    paper, weights, wanted = oracle(net), np.resize([1, 0, 2], 300), []
    velocities = [np.zeros((len(each.weights) + 1, 3)) for each in paper.layers]
    for t in range(300):
        values, deltas = paper.deltas(X[t], Y[t], weights[t])
        wanted.append(values[-1])
        for each, velocity, x, delta in zip(paper.layers, velocities, values, deltas, strict=False):
            rate = each.rate * each.schedule(t)
            velocity -= np.outer(np.append(each.phi(x), 1), rate * delta) / batch_size
            if (t + 1) % batch_size == 0:
                each.weights = (1 - 2 * rate * each.regularization) * each.weights + velocity[:-1]
                each.bias = each.bias + velocity[-1]
                velocity *= beta
    tolerance = 1e-9 if dtype == "float64" else 1e-3  # momentum magnifies rounding
    assert_close(net.learn(X, Y, sample_weight=weights), wanted, tolerance)


def test_a_partial_batch_waits_for_the_next_call():
    net, (X, Y) = started([layer(2, IDENTITY)], batch_size=8), rows(8)
    start = net.parameters(0)
    net.learn(X[:7], Y[:7])
    assert net.parameters(0) == start
    net.learn_one(X[7], Y[7])
    assert_close(net.parameters(0).matrix, start.matrix - 0.2 * X.T @ (X @ start.matrix - Y) / 8)


def test_a_unit_frozen_on_the_way_does_not_coast_on_its_momentum():
    net, (X, Y) = started([layer(2, IDENTITY, update=Momentum(0.9), learning_rate=0.01)]), rows(20)
    net.learn(X, Y)
    net.set_layer(0, learning_rate=[0, 0.01])
    before = net.parameters(0).matrix
    net.learn(X, Y)
    assert (net.parameters(0).matrix == before).all(axis=0).tolist() == [True, False]
