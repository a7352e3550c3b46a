"""`explain`: its time beside `predict` and LightGBM's."""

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
from bench.timing import figure
from kerceptron import MLKClassifier, MLKRegressor

TABLES = ("california", "adult", "letter")
ROWS, SINGLE_ROWS = 1000, 50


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
    header = ["Table", "Columns", "Outputs", "`predict`", "`explain`", "Ratio", "LightGBM"]
    header += ["`predict`, one row", "`explain`, one row", "LightGBM, one row"]
    publish("explain", table(header, [times(data, name) for name in TABLES]))
