"""The 13 numeric tables of the data folder, and the protocol that scores them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from bench import MissingDataError, report

CLASSIFICATION = ("magic04", "letter", "phoneme", "spambase", "satimage", "shuttle", "adult")
REGRESSION = ("kin8nm", "california", "cpu_act", "abalone", "sarcos", "concrete")
TABLES = CLASSIFICATION + REGRESSION
SEEDS = (0, 1, 2)
# The columns and the labels of the tables for which a study of speed can generate rows.
STAND_INS = {"letter": (16, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), "magic04": (10, "gh")}
STAND_IN_ROWS = 20_000


class Split(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def locate(folder: Path | None, file: str) -> Path:
    if folder is None or not (folder / file).is_file():
        raise MissingDataError(f"needs {file}")
    return folder / file


def inputs_and_targets(frame: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The target is 1-D unless the table has several."""
    targets = [column for column in frame if column.startswith("target")]
    y = frame[targets].to_numpy()
    return frame.drop(columns=targets), y[:, 0] if len(targets) == 1 else y


def read(folder: Path | None, name: str) -> tuple[np.ndarray, np.ndarray]:
    X, y = inputs_and_targets(pd.read_csv(locate(folder, f"{name}.csv.gz")))
    return np.ascontiguousarray(X.to_numpy(np.float64)), y


def read_or_generate(folder: Path | None, name: str) -> tuple[np.ndarray, np.ndarray]:
    """For studies of speed, which depends on a table's shape far more than on its values."""
    try:
        return read(folder, name)
    except MissingDataError:
        report.stand_ins.add(name)
    columns, labels = STAND_INS[name]
    X, y = make_classification(
        STAND_IN_ROWS, columns, n_informative=columns - 2, n_classes=len(labels), random_state=0
    )
    return X, np.array(list(labels))[y]


def train_and_test(rows: int, seed: int) -> list[np.ndarray]:
    """The first four fifths of a permutation, and the rest."""
    return np.split(np.random.default_rng(seed).permutation(rows), [rows * 4 // 5])


def splits(folder: Path | None, name: str, seeds: tuple[int, ...] = SEEDS) -> Iterator[Split]:
    X, y = read(folder, name)
    for seed in seeds:
        train, test = train_and_test(len(X), seed)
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


def mean_error(make: Callable[[str, int], Any], folder: Path | None, name: str) -> float:
    """Over the splits. `make` gives an unfitted model, by table and seed."""
    errors = []
    for seed, split in zip(SEEDS, splits(folder, name), strict=True):
        model = make(name, seed).fit(split.X_train, split.y_train)
        errors.append(error(name, split, model.predict(split.X_test)))
    return float(np.mean(errors))


def error_text(name: str, value: float) -> str:
    return f"{value:.2f}" if name in CLASSIFICATION else f"{value:.3f}"
