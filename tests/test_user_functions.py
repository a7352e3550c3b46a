"""A user's own kernels, maps and schedules, when they are wrong."""

import numpy as np
import pytest
from networks import (
    GAUSSIAN,
    cauchy,
    exponential,
    layer,
    rows,
    sum_and_product,
    sum_and_product_jacobian,
)

from kerceptron import DivergenceError, Network, features, kernels

WRONG = {
    "derivative is not the derivative": kernels.Radial(cauchy, lambda r: -1 / (1 + r / 2) ** 2),
    "k_y is not the derivative": kernels.Custom(exponential, lambda z, x: 0.1 * x),
    r"k_y must return an array of shape \(3,\)": kernels.Custom(exponential, lambda z, x: x[:2]),
    "jacobian is not the derivative": features.Custom(sum_and_product, lambda x: np.eye(2, 3), 2),
    "n_features is 5": features.Custom(sum_and_product, sum_and_product_jacobian, 5),
    "Numba cannot compile": kernels.Radial(lambda r: object(), cauchy),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_function_is_refused_on_first_use(message):
    with pytest.raises(ValueError, match=message):
        Network([layer(2, WRONG[message])]).learn(*rows(3))


def fails_from_row_ten(t):
    if t == 13:
        raise RuntimeError("no factor")
    return (-1.0, np.nan, 6.0)[t - 10] if t >= 10 else 1.0


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_schedule_that_gives_an_invalid_factor_stops_before_that_row():
    net, (X, Y) = Network([layer(2, GAUSSIAN, regularization=1)]), rows(10)
    net.learn(X, Y)
    for t in range(10, 14):
        net.set_layer(0, schedule=fails_from_row_ten)
        before = net.parameters(0)
        with pytest.raises(ValueError, match=f"schedule of layer 0.*t = {t}"):
            net.learn(X, Y)
        assert net.parameters(0) == before
        net.set_layer(0, schedule=None)
        net.learn_one(X[0], Y[0])


def near_only(squared):
    if squared > 1e4:
        raise RuntimeError("too far")
    return 1 / (1 + squared / 2)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_kernel_that_raises_stops_before_that_row():
    kernel = kernels.Radial(near_only, lambda r: -0.5 / (1 + r / 2) ** 2)
    net, (X, Y) = Network([layer(2, kernel)]), rows(10)
    X[6] = 1e3
    with pytest.raises(DivergenceError, match="row 6"):
        net.learn(X, Y)
    assert net.support_sizes == (6,)
    assert np.isfinite(net.predict(X[:6])).all()
