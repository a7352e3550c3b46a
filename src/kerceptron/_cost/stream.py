"""The rows of a comparison: generated or given, checked and scaled."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kerceptron._checks import check_fits, matrix, refuse_cells
from kerceptron._columns.values import is_missing
from kerceptron._description import Array

TASKS = ("auto", "regression", "classification")
_MOST_NUMBERED_CLASSES = 26
_MOST_CLASSES = 1000


class Stream(NamedTuple):
    X: Array
    Y: Array
    classifies: bool

    def error(self, outputs: Array) -> float:
        """Over the first rows: the share of wrong labels, or the RMSE of the scaled targets."""
        Y = self.Y[: len(outputs)]
        if self.classifies:
            return float(np.mean(outputs.argmax(axis=1) != Y.argmax(axis=1)))
        return float(np.sqrt(np.mean(np.square(outputs - Y, dtype=np.float64))))

    def baseline(self, rows: int) -> float:
        """The error of the best constant over the first rows."""
        mean = self.Y[:rows].mean(axis=0)
        return self.error(np.broadcast_to(mean, (rows, len(mean))))


def _standardised(columns: Array) -> Array:
    """Mean 0 and variance 1. A missing value and a constant column become 0."""
    known = np.ma.masked_invalid(columns.astype(np.float64))
    known = known / np.abs(known).max(axis=0)  # so that no square overflows
    return np.ma.filled((known - known.mean(axis=0)) / known.std(axis=0), 0.0)


def _scaled_inputs(X: Array) -> Array:
    """Long tails drawn in, and a mean ‖x‖² near 1, so that one kernel suits every width."""
    return 2 * np.arcsinh(_standardised(X) / 2) / np.sqrt(X.shape[1])


def generate(rows: int, inputs: int, task: str, seed: int) -> tuple[Array, Array]:
    """Normal inputs, and a noisy target that is curved along three random directions."""
    check_fits(64 * rows * inputs, f"{rows:,} rows of {inputs:,} inputs", "Ask for fewer.")
    rng = np.random.default_rng(seed)
    X, directions = rng.standard_normal((rows, inputs)), rng.standard_normal((inputs, 3))
    u, v, w = (X @ (directions / np.linalg.norm(directions, axis=0))).T
    y = np.sin(1.5 * u) + v * w / 2 + 0.1 * rng.standard_normal(rows)
    return X, y > np.median(y) if task == "classification" else y


def _holds_labels(y: Array) -> bool:
    if y.dtype.kind not in "iuf":
        return True
    is_whole = y.shape[1] == 1 and bool(np.all(y == np.round(y)))
    return is_whole and len(np.unique(y)) <= _MOST_NUMBERED_CLASSES


def checked_table(X: Any, y: ArrayLike, task: str) -> tuple[Array, Array, bool]:
    """The inputs and the targets as matrices, and whether the targets are labels."""
    if hasattr(X, "iloc"):  # a nullable column holds pandas.NA, which NumPy cannot convert
        X = X.to_numpy(object, na_value=np.nan)
    X, y = matrix("X", X), np.asarray(y)
    refuse_cells("X", X, lambda part: ~np.isinf(part), "a value must be finite, or NaN if missing")
    if y.ndim not in (1, 2) or len(y) != len(X) or len(X) < 2 or y.size == 0:
        raise ValueError(
            f"X and y need the same two or more rows, but their shapes are {X.shape} and {y.shape}"
        )
    y = y.reshape(len(y), -1)
    rule = "every target must be given, and finite"
    if y.dtype.kind == "O":
        if len(missing := np.argwhere(np.vectorize(is_missing)(y))):
            raise ValueError(f"y is missing at row {missing[0, 0]}: {rule}")
        y = np.array(y.tolist())
    if y.dtype.kind == "f":
        refuse_cells("y", y, np.isfinite, rule)
    classifies = _holds_labels(y) if task == "auto" else task == "classification"
    if classifies and y.shape[1] > 1:
        raise ValueError(f"labels must be one column, but y has {y.shape[1]}")
    return X, y if classifies else matrix("y", y), classifies


def _one_hot(labels: Array) -> Array:
    classes, numbers = np.unique(labels[:, 0], return_inverse=True)
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise ValueError(
            f"classification needs 2 to {_MOST_CLASSES:,} classes, but y has {len(classes):,} in "
            "the rows compared. If it is a quantity, pass task='regression'."
        )
    return np.eye(len(classes))[numbers]


def scaled_stream(X: Array, y: Array, classifies: bool, dtype: np.dtype[Any]) -> Stream:
    Y = _one_hot(y) if classifies else _standardised(y)
    X, Y = (np.ascontiguousarray(array, dtype) for array in (_scaled_inputs(X), Y))
    return Stream(X, Y, classifies)
