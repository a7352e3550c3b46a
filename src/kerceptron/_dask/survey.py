"""The first look at every partition: its columns, its labels and their weights."""

import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from scipy import sparse

from kerceptron._columns.cells import Cells, NumericCells
from kerceptron._columns.errors import naming
from kerceptron._columns.kinds import Column, Kind, Statistics, decide, decided
from kerceptron._columns.schema import Schema
from kerceptron._columns.sources import as_source
from kerceptron._columns.sparse_part import large_counts
from kerceptron._columns.survey import sparse_columns, values_of, whole_column
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Labels, Targets, as_targets
from kerceptron._columns.values import is_gap
from kerceptron._dask.partitions import SAME_PARTITIONS, in_partition, shared
from kerceptron._description import Array
from kerceptron._model.batch import Batch, Task, checked_batch
from kerceptron.losses import _described

_CHARACTERS_AN_ENTRY = 3  # a word and a pair for every six
_FEW_VALUES = 4096  # so many distinct values are sent along, even if they look like amounts


class _Part(NamedTuple):
    """One column of one partition. It has either its values, or their statistics."""

    statistics: Statistics
    values: list[Any] | None
    categories: list[Any] | None  # those that its type lists
    repeats: bool = True
    entries: int = 0  # about how many its words would give


class PartitionColumns(NamedTuple):
    """A partition's columns. Only those of a sparse matrix need no look at the others."""

    width: int
    names: list[str] | None
    labels: tuple[str, ...] | None
    parts: list[_Part] | None
    large: Counter[int]  # a sparse matrix's values that need scaling, by column


def _part(cells: Cells) -> _Part:
    found = cells.statistics()
    if isinstance(cells, NumericCells):
        if cells.array.dtype.kind == "f":  # beside another partition's words, fractions matter
            has_fraction = np.any(np.abs(np.modf(cells.array)[0]) > 0)
            found += Statistics(fractions=int(has_fraction))
        return _Part(found, [] if decide(found) is Kind.UNDECIDED else None, None)
    if decide(found).has_codes or len(cells.factors[0]) <= _FEW_VALUES:
        distinct, places = cells.factors
        sizes = np.fromiter(map(operator.length_hint, distinct), np.int64, len(distinct))
        entries = int(sizes[places].sum()) // _CHARACTERS_AN_ENTRY * (decide(found) is Kind.WORDS)
        return _Part(
            Statistics(cells.declared), distinct, cells.categories, cells.repeats(), entries
        )
    return _Part(found, None, None)


def of_partition(X: Any) -> PartitionColumns:
    source = as_source(X)
    count = source.shape[1]
    if sparse.issparse(source.matrix):
        return PartitionColumns(
            count, None, None, None, large_counts(source.matrix.indices, source.matrix.data)
        )
    parts = []
    for j, name in enumerate(source.names or range(count)):
        with naming(name):
            parts.append(_part(source.cells(j)))
    return PartitionColumns(
        count, source.names, None if source.names else source.labels, parts, Counter()
    )


def _values(X: Any, position: int) -> list[Any]:
    return list(values_of(as_source(X).cells(position)))


def _column(
    name: Any, position: int, parts: Mapping[int, _Part], blocks: Sequence[Any], is_additive: bool
) -> Column:
    values = dict.fromkeys(value for part in parts.values() for value in part.values or ())
    found = sum((part.statistics for part in parts.values()), Statistics())
    found += Cells.of(list(values), found.declared).statistics()
    lists = [part.categories for part in parts.values() if part.categories]
    # Partitions that found their categories apart have no order in common.
    has_order = bool(lists) and len(lists) == len(parts) and lists.count(lists[0]) == len(lists)
    column = decided(Column(name), found, lists[0] if has_order else None, is_additive)
    if column.kind.has_codes:
        unread = [number for number, part in parts.items() if part.values is None]
        late = dask.compute(*(dask.delayed(_values)(blocks[number], position) for number in unread))
        for more in (*late, *lists):
            values.update(dict.fromkeys(more))

    def repeats() -> bool:
        each = [x for part in parts.values() for x in part.values or () if not is_gap(x)]
        return len(set(each)) < len(each) or any(part.repeats for part in parts.values())

    return whole_column(column, found, values_of(Cells.of(list(values))), repeats, is_additive)


def of_all(
    surveyed: Mapping[int, PartitionColumns], blocks: Sequence[Any], is_additive: bool
) -> Schema:
    """`surveyed` are by the partition's number, and `blocks` are the delayed partitions of X."""
    first = next(iter(surveyed.values()))
    for number, each in surveyed.items():
        if each[:3] != first[:3] or (each.parts is None) != (first.parts is None):
            raise ValueError(f"partition {number} has other columns than those before it")
    if first.parts is None:
        large = sum((each.large for each in surveyed.values()), Counter[int]())
        return sparse_columns(first.width, is_additive, large)
    dense = []
    for j, name in enumerate(first.names or range(first.width)):
        parts = {number: each.parts[j] for number, each in surveyed.items() if each.parts}
        dense.append(_column(name, j, parts, blocks, is_additive))
    return Schema(tuple(dense), is_additive, first.names is not None, labels=first.labels)


class _Summary(NamedTuple):
    rows: int
    entries: int
    columns: PartitionColumns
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


def _summarise(task: Task, number: int, X: Any, y: Any, weights: Any) -> _Summary | None:
    for name, values in (("y", y), ("sample_weight", weights)):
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
        found = of_partition(X)
    classes, weights = classes_and_weights(batch, targets)
    totals = np.bincount(classes, weights), np.bincount(classes, weights > 0)
    entries = X.nnz if sparse.issparse(X) else sum(part.entries for part in found.parts or ())
    return _Summary(len(classes), entries, found, targets, *totals)


def _targets(found: Sequence[Targets]) -> Targets:
    if not isinstance(found[0], Labels):
        return found[0]
    labels = Labels.empty()
    for each in found:
        assert isinstance(each, Labels)
        labels = labels.with_classes(each.listed, each.classes.dtype)
    return labels.with_all_units(labels.classes)


def survey(task: Task, partitions: Sequence[tuple[Any, Any, Any]]) -> Survey:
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
    entries = sum(summary.entries for summary in summaries.values())
    surveyed = {number: summary.columns for number, summary in summaries.items()}
    found = of_all(surveyed, [each[0] for each in partitions], task.is_additive)
    return Survey(rows, entries, found, targets, weight_sums, counts)
