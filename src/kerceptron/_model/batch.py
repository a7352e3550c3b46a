"""The checked rows of one call."""

from typing import Any, NamedTuple

import numpy as np

from kerceptron._checks.arrays import sample_weights
from kerceptron._description import Array
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.reading import read
from kerceptron._inputs.sources import Source
from kerceptron._inputs.survey import Declaration, first_columns
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Indicators, Labels, Numbers, Targets, as_targets
from kerceptron._inputs.values import FLOAT64
from kerceptron.losses import _described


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


class Task(NamedTuple):
    """What a first call needs to know of its estimator."""

    name: str
    classifies: bool
    weighs_classes: bool
    is_additive: bool  # whether the network takes codes of categories, and not one-hot inputs
    loss: Any

    def first_targets(self, y: Array, whole_table: bool) -> Targets:
        if not self.classifies:
            return Numbers(1 if y.ndim == 1 else y.shape[1], flat=y.ndim == 1)
        if y.ndim == 1 or y.shape[1] == 1:
            return Labels.empty().with_all_units(y) if whole_table else Labels.empty()
        if self.weighs_classes:
            raise ValueError("class_weight needs one column of labels; use sample_weight instead")
        return Indicators(y.shape[1], flat=False)


def first_batch(
    task: Task,
    source: Source,
    y: Any,
    sample_weight: Any,
    whole_table: bool,
    declaration: Declaration | None = None,
) -> tuple[Columns, Targets, Batch]:
    if source.shape[0] == 0:
        raise ValueError(f"X has 0 sample(s) (shape={source.shape}), but a first call needs one")
    columns = first_columns(source, task.is_additive, whole_table, declaration)
    table = read(columns, source, task.name, None if whole_table else 0)
    y = as_targets(y, table.shape[0])
    targets = task.first_targets(y, whole_table)
    batch = checked_batch(table, y, sample_weight, targets)
    _described(task.loss)._targets.check("y", batch.Y)
    return table.changes.pop(0, columns), targets, batch


def checked_batch(table: Table, y: Array, sample_weight: Any, targets: Targets) -> Batch:
    weights = None if sample_weight is None else sample_weights(sample_weight, len(y))
    if isinstance(targets, Labels):
        units, new_labels = targets.encode(y)
        return Batch(table, units, weights, new_labels, y.dtype)
    return Batch(table, targets.encode(y), weights)
