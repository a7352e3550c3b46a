"""`explain`: its gap from exact Shapley values."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.report import publish, table
from kerceptron import MLKRegressor

BACKGROUND_ROWS = 2000
TRUTHS: dict[str, Callable[..., Any]] = {
    "sin 2a + b² + c": lambda a, b, c: np.sin(2 * a) + b**2 + c,
    "ab + c": lambda a, b, c: a * b + c,
    "abc": lambda a, b, c: a * b * c,
    "max(a, b, c)": lambda a, b, c: np.maximum(a, np.maximum(b, c)),
    "a·sign b + c": lambda a, b, c: a * np.sign(b) + c,
    "a²b + c": lambda a, b, c: a**2 * b + c,
    "ab + cd + ef": lambda a, b, c, d, e, f: a * b + c * d + e * f,
    "tanh(a + b + c + d + e + f)": lambda a, b, c, d, e, f: np.tanh(a + b + c + d + e + f),
}


def shapley(predict: Callable[..., Any], X: np.ndarray, background: np.ndarray) -> np.ndarray:
    """By all subsets of the columns, whose others come from each background row in turn."""
    count, values = X.shape[1], np.zeros(X.shape)
    for subset in map(np.array, itertools.product([False, True], repeat=count)):
        mixed = np.where(subset, X[:, None], background).reshape(-1, count)
        worth = predict(mixed).reshape(len(X), -1).mean(axis=1)
        for j, is_in in enumerate(subset):
            weight = 1 / (count * math.comb(count - 1, subset.sum() - is_in))
            values[:, j] += worth * (weight if is_in else -weight)
    return values


def against_shapley(name: str, correlation: float) -> str:
    count = TRUTHS[name].__code__.co_argcount
    covariance = np.where(np.eye(count), 1, correlation)
    X = np.random.default_rng(0).multivariate_normal(np.zeros(count), covariance, BACKGROUND_ROWS)
    model = MLKRegressor(random_state=0).fit(X, TRUTHS[name](*X.T))
    ours, exact = model.explain(X[:50])[:, :-1], shapley(model.predict, X[:50], X)
    return f"{np.linalg.norm(ours - exact) / np.linalg.norm(exact):.0%}"


def run(data: Path | None) -> None:
    header = ["Target", "Independent columns", "Correlated columns"]
    rows = [[name, against_shapley(name, 0), against_shapley(name, 0.7)] for name in TRUTHS]
    publish("shapley", table(header, rows))
