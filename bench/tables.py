"""The real tables, read from a folder of `NAME.csv.gz` files, and the protocol that scores them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

CLASSIFICATION = ("magic04", "letter", "phoneme", "spambase", "satimage", "shuttle", "adult")
REGRESSION = ("kin8nm", "california", "cpu_act", "abalone", "sarcos", "concrete")
TABLES = CLASSIFICATION + REGRESSION
SEEDS = (0, 1, 2)


class Split(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def read(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The raw columns, and the target: 1-D unless the table has several."""
    frame = pd.read_csv(folder / f"{name}.csv.gz")
    targets = [column for column in frame if column.startswith("target")]
    y = frame[targets].to_numpy()
    X = np.ascontiguousarray(frame.drop(columns=targets).to_numpy(np.float64))
    return X, y[:, 0] if len(targets) == 1 else y


def splits(folder: Path, name: str, seeds: tuple[int, ...] = SEEDS) -> Iterator[Split]:
    """For each seed, a permutation whose first four fifths train."""
    X, y = read(folder, name)
    for seed in seeds:
        train, test = np.split(np.random.default_rng(seed).permutation(len(X)), [len(X) * 4 // 5])
        yield Split(X[train], y[train], X[test], y[test])


def error(name: str, split: Split, predicted: np.ndarray) -> float:
    """Per cent wrong, or the RMSE in units of each training target's standard deviation."""
    if name in CLASSIFICATION:
        return float(100 * np.mean(predicted != split.y_test))
    return float(np.sqrt(np.mean(((predicted - split.y_test) / split.y_train.std(axis=0)) ** 2)))


def ratio(name: str, ours: float, theirs: float) -> float:
    """Half a point is added to error rates, so that a few rows of an easy table do not decide."""
    offset = 0.5 if name in CLASSIFICATION else 0.0
    return (ours + offset) / (theirs + offset)


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))
