"""`explain`: its time beside `predict` and LightGBM's, and its gap from exact Shapley values."""

import itertools
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from bench import datasets
from bench.report import publish, table
from bench.timing import figure, publish_timings
from kerceptron import MLKClassifier, MLKRegressor

TABLES = ("california", "cpu_act", "adult", "spambase", "letter")
ROWS, SINGLE_ROWS, BACKGROUND_ROWS = 1000, 50, 2000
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


def microseconds(call: Callable[..., Any], parts: list[Any], repeats: int = 3) -> float:
    """A row's least process time."""
    best = math.inf
    for _ in range(repeats):
        start = time.process_time()
        for part in parts:
            call(part)
        best = min(best, time.process_time() - start)
    return 1e6 * best / sum(map(len, parts))


def times(data: Path | None, name: str) -> list[str]:
    """Both take an array of numbers, so that reading it costs next to nothing."""
    dataset = datasets.load(data, name)
    X = np.ascontiguousarray(dataset.X, np.float64)
    ours = (MLKClassifier if dataset.classifies else MLKRegressor)(random_state=0)
    peer = lightgbm.LGBMClassifier if dataset.classifies else lightgbm.LGBMRegressor
    ours.fit(X, dataset.y)
    booster = peer(n_jobs=1, verbose=-1).fit(X, dataset.y).booster_
    theirs = partial(booster.predict, pred_contrib=True, num_threads=1)
    batch, singles = [X[:ROWS]], list(X[:SINGLE_ROWS, None])
    predicting, explaining = (microseconds(x, batch, 20) for x in (ours.predict, ours.explain))
    found = [predicting, explaining, explaining / predicting, microseconds(theirs, [X[:50]])]
    found += [microseconds(call, singles) for call in (ours.predict, ours.explain, theirs)]
    outputs = np.size(ours.explain(X[:1])[0, 0])
    return [name, str(X.shape[1]), str(outputs), *map(figure, found)]


def run(data: Path | None) -> None:
    header = ["Target", "Independent columns", "Correlated columns"]
    rows = [[name, against_shapley(name, 0), against_shapley(name, 0.7)] for name in TRUTHS]
    publish("shapley", table(header, rows))
    header = ["Table", "Columns", "Outputs", "`predict`", "`explain`", "Ratio", "LightGBM"]
    header += ["`predict`, one row", "`explain`, one row", "LightGBM, one row"]
    publish_timings("explain", header, [times(data, name) for name in TABLES])
