"""The networks and rows that the studies share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import tables
from bench.timing import Contender
from kerceptron import (
    Budget,
    DualLayer,
    Expansion,
    ExplicitLayer,
    MLKClassifier,
    MLKRegressor,
    Network,
    Weights,
    features,
    kernels,
)

RATE = 0.1
MOVING_RATES = (0.25, 0.15, 0.03)  # of the terms, the points and the linear layer
COMPARED_ROWS = 600  # long enough to replace a budget of 256 twice


class Steps(NamedTuple):
    """Rows to learn, and the start of a network of Gaussian dual layers with full budgets.

    Hidden layers have tanh, the loss is squared, and each row replaces the oldest point.
    """

    X: np.ndarray
    Y: np.ndarray
    points: tuple[np.ndarray, ...]  # for each layer, (budget, inputs)
    coefficients: tuple[np.ndarray, ...]  # for each layer, (budget, units)
    gamma: float


def mlk(**options: Any) -> Callable[[str, int], Any]:
    """A maker of estimators, by numeric table and seed."""

    def make(name: str, seed: int) -> Any:
        kind = MLKClassifier if name in tables.CLASSIFICATION else MLKRegressor
        return kind(random_state=seed, **options)

    return make


def law(X: np.ndarray) -> np.ndarray:
    """The target of the generated streams, without its noise."""
    return np.sin(2 * X[:, 0]) + np.tanh(X[:, 1] * X[:, 2]) + np.abs(X[:, 3]) / 2


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def reference_steps(data: Path | None, dtype: str, rows: int, budget: int = 256) -> Steps:
    """16 → 16 → 1 on letter, with target 1 for A to M. The table repeats if it is too short."""
    X, letters = tables.read_or_generate(data, "letter")
    X, Y = standardised(X).astype(dtype), (letters <= "M").astype(dtype)[:, None]
    rng, order = np.random.default_rng(0), np.arange(rows) % len(X)
    points = X[-budget:], np.tanh(rng.standard_normal((budget, 16), dtype))
    coefficients = tuple(
        rng.standard_normal((budget, units), dtype) / budget**0.5 for units in (16, 1)
    )
    return Steps(X[order], Y[order], points, coefficients, 1 / 16)


def one_layer_steps(inputs: int, units: int, budget: int, dtype: str, rows: int) -> Steps:
    """Normal inputs, and targets that are a smooth function of them."""
    rng = np.random.default_rng(0)
    X, points = (rng.standard_normal((count, inputs), dtype) for count in (rows, budget))
    Y = np.tanh(X @ rng.standard_normal((inputs, units), dtype) / inputs**0.5)
    coefficients = rng.standard_normal((budget, units), dtype) / budget**0.5
    return Steps(X, Y, (points,), (coefficients,), 1 / inputs)


def network(steps: Steps, policy: str = "oldest", regularization: float = 0.0) -> Network:
    layers = [
        DualLayer(
            coefficients.shape[1],
            kernels.Gaussian(steps.gamma),
            activation="identity" if points is steps.points[-1] else "tanh",
            learning_rate=RATE,
            regularization=regularization,
            budget=Budget(len(points), policy=policy),
            init=Expansion(points, coefficients),
        )
        for points, coefficients in zip(steps.points, steps.coefficients, strict=True)
    ]
    return Network(layers, dtype=steps.X.dtype)


def learning(steps: Steps, policy: str = "oldest") -> Contender:
    return lambda: functools.partial(network(steps, policy).learn, steps.X, steps.Y)


def moving_network(steps: Steps) -> Network:
    """A linear layer under one Gaussian unit whose points move. Unlike `network`, it learns."""
    points, (rate, support_rate, linear_rate) = steps.points[0], MOVING_RATES
    count, inputs = points.shape
    linear = ExplicitLayer(
        inputs,
        features.Identity(),
        learning_rate=linear_rate,
        update="adaptive",
        init=Weights(np.eye(inputs)),
    )
    gaussian = DualLayer(
        1,
        kernels.Gaussian(steps.gamma),
        learning_rate=rate,
        update="adaptive",
        support_rate=support_rate,
        budget=Budget(count, policy="spread"),
        init=Expansion(points, np.zeros((count, 1))),
    )
    return Network([linear, gaussian], dtype=steps.X.dtype)


def moving_learning(steps: Steps) -> Contender:
    return lambda: functools.partial(moving_network(steps).learn, steps.X, steps.Y)
