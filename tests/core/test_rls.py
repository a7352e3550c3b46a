"""Recursive least squares against scikit-learn's ridge regressions and a plain KRLS-T."""

import numpy as np
import pytest
import reference
from networks import (
    GAUSSIAN,
    IDENTITY,
    KERNELS,
    MAPS,
    assert_close,
    layer,
    oracle,
    plain,
    rows,
    started,
)
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from kerceptron import Network, kernels
from kerceptron.updates import RLS

WEIGHTS = np.resize([1, 0.3, 0, 4], 80)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("name", MAPS)
def test_an_explicit_layer_is_ridge_regression(name, weights, dtype):
    phi, (X, Y) = MAPS[name], rows(80)
    net = Network([layer(2, phi, update=RLS(0.3))], dtype=dtype)
    net.learn(X, Y, sample_weight=weights)
    ridge = Ridge(alpha=0.3, fit_intercept=False).fit(phi(X), Y, weights)
    assert_close(net.parameters(0).matrix, ridge.coef_.T, 1e-9 if dtype == "float64" else 1e-4)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("name", KERNELS)
def test_a_dual_layer_within_its_budget_is_kernel_ridge_regression(name, weights, bias, dtype):
    (X, Y), new = rows(80), rows(20, seed=1)[0]
    X[40:50] = X[:10]
    spec = layer(2, KERNELS[name], update=RLS(0.3), budget=80, bias=bias)
    net = Network([spec], dtype=dtype)
    net.learn(X, Y, sample_weight=weights)
    K, K_new = (reference.gram(plain(KERNELS[name]), points, X) + bias for points in (X, new))
    ridge = KernelRidge(alpha=0.3, kernel="precomputed").fit(K, Y, weights)
    assert_close(net.predict(new), ridge.predict(K_new), 1e-9 if dtype == "float64" else 1e-3)


def test_without_a_budget_it_is_kernel_ridge_regression_through_growth():
    X, Y = rows(300)
    net = Network([layer(2, GAUSSIAN, update=RLS(0.01))])
    net.learn(X, Y)
    ridge = KernelRidge(alpha=0.01, kernel="rbf", gamma=GAUSSIAN.gamma).fit(X, Y)
    assert_close(net.parameters(0).coefficients, ridge.dual_coef_, 1e-7)


def krls_tracker(kernel, X, y, noise, forgetting, size):
    """KRLS-T: a Gaussian posterior N(mean, covariance) of the function's values at the points."""
    Z, mean, covariance, outputs = X[:0], np.zeros(0), np.zeros((0, 0)), []
    for x, target in zip(X, y, strict=True):
        k = kernel(Z, x)
        q = np.linalg.solve(reference.gram(kernel, Z, Z), k)
        h, output = covariance @ q, q @ mean
        variance = kernel(x[None], x)[0] - k @ q + q @ h
        outputs.append(output)

        Z, p = np.vstack([Z, x]), np.append(h, variance)
        mean = np.append(mean, output) + p * (target - output) / (noise + variance)
        covariance = np.block([[covariance, h[:, None]], [p]]) - np.outer(p, p) / (noise + variance)

        K = reference.gram(kernel, Z, Z)
        mean = np.sqrt(forgetting) * mean
        covariance = forgetting * covariance + (1 - forgetting) * K
        if len(Z) > size:
            Q = np.linalg.inv(K)
            kept = np.arange(len(Z)) != np.argmin(np.abs(Q @ mean / Q.diagonal()))
            Z, mean, covariance = Z[kept], mean[kept], covariance[np.ix_(kept, kept)]
    return np.array(outputs)


@pytest.mark.parametrize("forgetting", [1, 0.999, 0.9])
@pytest.mark.parametrize("size", [1, 7, 16])
@pytest.mark.parametrize("name", ["gaussian", "matern15"])
def test_on_a_budget_it_is_the_krls_tracker(name, size, forgetting):
    X, Y = rows(200, 1)
    net = Network([layer(1, KERNELS[name], update=RLS(0.05, forgetting), budget=size)])
    wanted = krls_tracker(plain(KERNELS[name]), X, Y[:, 0], 0.05, forgetting, size)
    assert_close(net.learn(X, Y)[:, 0], wanted, 1e-5)


def test_forgetting_in_an_explicit_layer_is_a_kalman_filter_that_returns_to_its_prior():
    (X, Y), w, P, wanted = rows(200), np.zeros((4, 2)), np.eye(4), []
    for x, y in zip(np.column_stack([X, np.ones(200)]), Y, strict=True):
        wanted.append(x @ w)
        gain = P @ x / (x @ P @ x + 0.2)
        w = np.sqrt(0.95) * (w + np.outer(gain, y - x @ w))
        P = 0.95 * (P - np.outer(gain, x @ P)) + 0.05 * np.eye(4)
    net = Network([layer(2, IDENTITY, update=RLS(0.2, 0.95), bias=True)])
    assert_close(net.learn(X, Y), wanted)


LAST_LAYERS = {
    "explicit": layer(1, IDENTITY, update=RLS(0.01, 0.999), bias=True),
    "dual": layer(1, kernels.Gaussian(0.02), update=RLS(0.01, 0.999), budget=12, bias=True),
}


@pytest.mark.parametrize("name", LAST_LAYERS)
def test_forgetting_does_not_wind_up_over_a_million_rows_of_one_input(name, dtype):
    rng, net = np.random.default_rng(0), Network([LAST_LAYERS[name]], dtype=dtype)
    X = rows(1000)[0]
    y = X @ [0.3, -0.2, 0.1]
    first = (net.learn(X, y)[:, 0] - y) ** 2
    still = net.learn(np.tile(X[0], (10**6, 1)), y[0] + rng.normal(0, 0.01, 10**6))
    assert np.abs(still[100:] - y[0]).max() < 0.05
    again = (net.learn(X, y)[:, 0] - y) ** 2
    assert again.max() < 2 * first.max() + 1  # no burst when the inputs move again
    assert again[-500:].mean() < 0.02 * y.var()


@pytest.mark.parametrize("name", LAST_LAYERS)
def test_forgetting_follows_an_abrupt_change(name):
    X, net = rows(3000)[0], Network([LAST_LAYERS[name]])
    y = X @ [0.3, -0.2, 0.1]
    net.learn(X, y)
    assert np.mean((net.learn(X, -y)[:, 0] + y)[-500:] ** 2) < 0.05 * y.var()


@pytest.mark.parametrize("part", [GAUSSIAN, MAPS["fourier_even"]], ids=["dual", "explicit"])
def test_the_error_reaches_the_hidden_layers_from_the_weights_before_the_row(part):
    hidden = layer(3, GAUSSIAN, activation="tanh", bias=True)
    net, (X, Y) = started([hidden, layer(2, part, update=RLS(0.1), bias=True)]), rows(30)
    for x, y in zip(X, Y, strict=True):
        paper = oracle(net)
        assert_close(net.learn_one(x, y), paper.learn([x], [y])[0])
        assert_close(net.parameters(0).coefficients, paper.layers[0].weights)


@pytest.mark.parametrize("part", [GAUSSIAN, IDENTITY], ids=["dual", "explicit"])
def test_init_is_the_mean_of_the_prior(part):
    (X, Y), net = rows(40), started([layer(2, part, update=RLS(0.3))])
    start, from_zero = net.predict(X), Network([layer(2, part, update=RLS(0.3))])
    assert_close(net.learn(X, Y), start + from_zero.learn(X, Y - start), 1e-6)


def test_a_rate_of_zero_freezes_it():
    net = started([layer(2, GAUSSIAN, update=RLS(0.3, 0.9), learning_rate=0)])
    net.learn(*rows(20))
    assert net.parameters(0) == net.layers[0].init
