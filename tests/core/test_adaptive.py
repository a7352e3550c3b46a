"""The rules behind the estimators, against docs/maths.md written out in NumPy."""

import numpy as np
import pytest
from networks import assert_close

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

GAMMA = 0.4


def table(rows):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    return X, np.column_stack([np.sin(2 * X[:, 0]), X[:, 1] * X[:, 2]])


class FadingSize:
    """The root mean square of the gradients' norms so far, fading by 0.998 a step."""

    total = count = 0.0

    def __call__(self, gradient):
        self.total = 0.998 * self.total + np.sum(gradient**2)
        self.count = 0.998 * self.count + 1
        return np.sqrt(self.total / self.count + 1e-12)


@pytest.mark.parametrize("spreads", [False, True])
@pytest.mark.parametrize("rate", [0.3, 5.0])
def test_a_linear_layer_under_moving_points(spreads, rate):
    (X, Y), rng = table(150), np.random.default_rng(1)
    W, Z, A, bias = np.eye(3), rng.normal(size=(9, 3)), rng.normal(size=(9, 2)), np.zeros(2)
    first = ExplicitLayer(
        3, features.Identity(), learning_rate=0.02, update="adaptive", init=Weights(W)
    )
    last = DualLayer(
        2,
        kernels.Gaussian(GAMMA),
        learning_rate=rate,
        bias=True,
        update="adaptive",
        budget=Budget(9, policy="spread") if spreads else None,
        support_rate=0.05,
        init=Expansion(Z, A),
    )
    found, wanted, sizes = Network([first, last]).learn(X, Y), [], (FadingSize(), FadingSize())

    for x, d in zip(X, Y, strict=True):
        h = x @ W
        k = np.exp(-GAMMA * np.sum((Z - h) ** 2, axis=1))
        wanted.append(k @ A + bias)
        delta = 2 * (wanted[-1] - d)
        by_points = -2 * GAMMA * (k * (A @ delta))[:, None] * (Z - h)
        by_weights = np.outer(x, -by_points.sum(axis=0))
        W = W - 0.02 * by_weights / sizes[0](by_weights)
        Z = Z - 0.05 * by_points / sizes[1](by_points)
        # With the bias's 1%, a rate of 1/2.02 would take the output to the target.
        term = -delta * min(rate / (1 if spreads else 1 + 0.2 * k @ k), 1 / 2.02)
        bias = bias + 0.01 * term
        if spreads:
            A = A + np.outer(k, term) / (1 + k @ k)
        else:
            Z, A = np.vstack([Z, h]), np.vstack([A, term])
    assert_close(found, wanted, 1e-9)


def test_an_explicit_layers_steps_do_not_depend_on_the_scale_of_its_errors():
    (X, Y), layer = table(200), ExplicitLayer(2, features.Identity(), update="adaptive")
    plain, heavy = (Network([layer]).learn(X, Y, sample_weight=weight) for weight in (1, 1000))
    assert_close(heavy, plain, 1e-6)


@pytest.mark.parametrize(("certainty", "points"), [(0.99, 1), (0.98, 2)])
def test_a_row_whose_probabilities_are_nearly_right_takes_no_step(certainty, points):
    init = Expansion(np.zeros((1, 1)), np.log([[certainty, 1 - certainty]]))
    layer = DualLayer(2, kernels.Gaussian(1), activation="softmax", update="adaptive", init=init)
    net = Network([layer], loss="cross_entropy")
    net.learn_one([0], [1, 0])
    assert net.support_sizes == (points,)


def test_the_adaptive_schedule_settles_and_grows_younger_after_a_jump():
    y = np.random.default_rng(0).normal(0, 0.1, 6000) + 3 * (np.arange(6000) >= 5000)
    schedule = schedules.Adaptive(scale=20, memory=3000)
    layer = ExplicitLayer(1, features.Identity(), learning_rate=0.05, schedule=schedule)
    found = Network([layer]).learn(np.ones((len(y), 1)), y)[:, 0]

    weight = age = recent = usual = variance = 0.0
    wanted, ages = [], []
    for row, target in enumerate(y, 1):
        wanted.append(weight)
        delta = 2 * (weight - target)
        weight -= 0.05 * delta / np.sqrt(1 + age / 20)
        recent += max(1 / row, 0.01) * (abs(delta) - recent)
        usual += max(1 / row, 0.001) * (abs(delta) - usual)
        variance += max(1 / row, 0.001) * ((abs(delta) - usual) ** 2 - variance)
        age = min(age + 1, 3000) * (0.98 if recent > usual + 0.4 * np.sqrt(variance) else 1)
        ages.append(age)
    assert_close(found, wanted, 1e-9)
    assert (ages[4999], min(ages[5000:]) < 300) == (3000, True)
