"""The checked rows of one call."""

from typing import Any, NamedTuple

import numpy as np

from kerceptron._checks.arrays import sample_weights
from kerceptron._description import Array
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Labels, Targets
from kerceptron._inputs.values import FLOAT64


class Batch(NamedTuple):
    table: Table
    Y: Array
    weights: Array | None = None
    new_labels: dict[int, Any] = {}  # by the row where each first appears  # noqa: RUF012
    label_dtype: np.dtype[Any] = FLOAT64
    statistics: Array | None = None  # of the keys, where they were found beforehand
    groups: Array | None = None  # rows with one number here must not vouch for each other

    def cells(self, rows: slice | Array) -> tuple[Array, Array | None]:
        """What the scaler takes."""
        return self.table.take(rows), None if self.statistics is None else self.statistics[rows]


def checked_batch(table: Table, y: Array, sample_weight: Any, targets: Targets) -> Batch:
    weights = None if sample_weight is None else sample_weights(sample_weight, len(y))
    if isinstance(targets, Labels):
        units, new_labels = targets.encode(y)
        return Batch(table, units, weights, new_labels, y.dtype)
    return Batch(table, targets.encode(y), weights)
