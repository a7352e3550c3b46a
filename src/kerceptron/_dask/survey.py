"""The first look at every partition: its columns, its labels and their weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import numpy as np

from kerceptron._columns.schema import Schema
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Labels, Targets, as_targets
from kerceptron._dask.partitions import SAME_PARTITIONS, in_partition, shared
from kerceptron._dask.union import Digest, Union, digest
from kerceptron._description import Array
from kerceptron._model.batch import Batch, Task, checked_batch
from kerceptron.losses import _described


class _Summary(NamedTuple):
    rows: int
    digest: Digest
    targets: Targets
    weight_sums: Array  # by this partition's own classes
    counts: Array


class Survey(NamedTuple):
    """Targets that are not labels count as one class."""

    rows: int
    entries: int  # of sparse rows
    schema: Schema
    targets: Targets
    weight_sums: Array  # (classes,)
    counts: Array  # (partitions, classes): the rows that have a weight


def classes_and_weights(batch: Batch, targets: Targets) -> tuple[Array, Array]:
    """The number of each row's class, and its weight."""
    rows = len(batch.Y)
    classes = batch.Y[:, 0] if isinstance(targets, Labels) else np.zeros(rows)
    return classes.astype(np.int64), np.ones(rows) if batch.weights is None else batch.weights


def _summarise(
    task: Task, number: int, X: Any, y: Any, weights: Any, groups: Any
) -> _Summary | None:
    for name, values in (("y", y), ("sample_weight", weights), ("groups", groups)):
        if values is not None and values.shape[0] != X.shape[0]:
            raise ValueError(
                f"partition {number} has {X.shape[0]:,} rows in X, but {values.shape[0]:,} in "
                f"{name}. {SAME_PARTITIONS}"
            )
    if X.shape[0] == 0:
        return None
    with in_partition(number):
        y = as_targets(y, X.shape[0])
        targets = task.first_targets(y, whole_table=True)
        batch = checked_batch(Table(np.zeros((len(y), 0))), y, weights, targets)
        _described(task.loss)._targets.check("y", batch.Y)
        found = digest(X)
    classes, weights = classes_and_weights(batch, targets)
    totals = np.bincount(classes, weights), np.bincount(classes, weights > 0)
    return _Summary(len(classes), found, targets, *totals)


def _targets(found: Sequence[Targets]) -> Targets:
    if not isinstance(found[0], Labels):
        return found[0]
    labels = Labels.empty()
    for each in found:
        assert isinstance(each, Labels)
        labels = labels.with_classes(each.listed, each.classes.dtype)
    return labels.with_all_units(labels.classes)


def survey(task: Task, partitions: Sequence[tuple[Any, ...]]) -> Survey:
    """Read every row once."""
    common = shared(task)
    tasks = [dask.delayed(_summarise)(common, k, *each) for k, each in enumerate(partitions)]
    summaries = {k: each for k, each in enumerate(dask.compute(*tasks)) if each is not None}
    if not summaries:
        raise ValueError("X has no rows, so there is nothing to learn from")
    targets = _targets([summary.targets for summary in summaries.values()])
    size = targets.units if isinstance(targets, Labels) else 1
    weight_sums, counts = np.zeros(size), np.zeros((len(partitions), size), np.int64)
    for number, summary in summaries.items():
        places = [0]
        if isinstance(targets, Labels) and isinstance(summary.targets, Labels):
            places = [targets.vocabulary.find(label) for label in summary.targets.listed]
        weight_sums[places] += summary.weight_sums
        counts[number, places] = summary.counts
    rows = sum(summary.rows for summary in summaries.values())
    entries = sum(summary.digest.entries for summary in summaries.values())
    surveyed = {number: summary.digest for number, summary in summaries.items()}
    found = task.first_schema(Union(surveyed, [each[0] for each in partitions]), whole_table=True)
    return Survey(rows, entries, found, targets, weight_sums, counts)
