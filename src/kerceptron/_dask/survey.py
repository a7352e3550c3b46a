"""The first look at every partition: its labels, their weights, and all columns as one source."""

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from scipy import sparse

from kerceptron._columns.cells import Cells, Factors, NumericCells
from kerceptron._columns.errors import naming
from kerceptron._columns.kinds import Kind, Statistics, decide
from kerceptron._columns.schema import Schema
from kerceptron._columns.sources import Source, as_source
from kerceptron._columns.sparse_part import large_places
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
    zone: str
    values: list[Any] | None = None
    categories: list[Any] | None = None  # those that its type lists
    repeats: bool = True
    entries: int = 0  # about how many its words would give


def _part(cells: Cells) -> _Part:
    found = cells.statistics()
    if isinstance(cells, NumericCells):
        if cells.array.dtype.kind == "f":  # beside another partition's words, fractions matter
            has_fraction = np.any(np.abs(np.modf(cells.array)[0]) > 0)
            found += Statistics(fractions=int(has_fraction))
        return _Part(found, cells.zone, [] if decide(found) is Kind.UNDECIDED else None)
    distinct, places = cells.factors
    if not decide(found).has_codes and len(distinct) > _FEW_VALUES:
        return _Part(found, cells.zone)
    sizes = np.fromiter(map(operator.length_hint, distinct), np.int64, len(distinct))
    entries = int(sizes[places].sum()) // _CHARACTERS_AN_ENTRY * (decide(found) is Kind.WORDS)
    own = cells.zone, distinct, cells.categories, cells.repeats(), entries
    return _Part(Statistics(cells.declared), *own)


class Digest(NamedTuple):
    """Of one partition. A sparse one has no parts, but the entries that need scaling."""

    width: int
    keys: list[Any] | None
    parts: list[_Part]
    large: Any
    entries: int


def digest(X: Any) -> Digest:
    source, parts = as_source(X), []
    width, matrix = source.shape[1], source.matrix
    if sparse.issparse(matrix):
        kept = large_places(matrix.data)
        large = sparse.csr_array(
            (matrix.data[kept], matrix.indices[kept], [0, len(kept)]), (1, width)
        )
        return Digest(width, None, [], large, matrix.nnz)
    for j, name in enumerate(source.names or range(width)):
        with naming(name):
            parts.append(_part(source.cells(j)))
    return Digest(width, source.keys, parts, None, sum(part.entries for part in parts))


def _distinct(X: Any, position: int) -> list[Any]:
    return as_source(X).cells(position).factors[0]


class _AllCells(Cells):
    """Each distinct value once. Those that were not sent along are fetched if they are needed."""

    def __init__(self, parts: Mapping[int, _Part], blocks: Sequence[Any], position: int) -> None:
        self._parts = list(parts.values())
        self._sent = [value for part in self._parts for value in part.values or ()]
        unsent = [blocks[number] for number, part in parts.items() if part.values is None]
        self._unsent = [dask.delayed(_distinct)(block, position) for block in unsent]
        self._lists = lists = [part.categories for part in self._parts if part.categories]
        # Partitions that found their categories apart have no order in common.
        has_order = bool(lists) and lists.count(lists[0]) == len(parts)
        self._categories = (lambda: lists[0]) if has_order else None

    @functools.cached_property
    def factors(self) -> Factors:
        values = itertools.chain(self._sent, *dask.compute(*self._unsent), *self._lists)
        return Cells.of(list(dict.fromkeys(values))).factors

    @property
    def zone(self) -> str:
        return next((part.zone for part in self._parts if part.zone), "")

    def statistics(self) -> Statistics:
        found = sum((part.statistics for part in self._parts), Statistics())
        return found + Cells.of(self._sent, found.declared).statistics()

    def repeats(self) -> bool:
        values = list(itertools.filterfalse(is_gap, self._sent))
        return len(set(values)) < len(values) or any(part.repeats for part in self._parts)


class Union(Source):
    def __init__(self, digests: Mapping[int, Digest], blocks: Sequence[Any]) -> None:
        """`digests` are by the partition's number, and `blocks` are the delayed partitions of X."""
        self._cells, self._digests, self._blocks = {}, digests, blocks
        first = next(iter(digests.values()))
        for number, each in digests.items():
            if each[:2] != first[:2] or len(each.parts) != len(first.parts):
                raise ValueError(f"partition {number} has other columns than those before it")
        self.keys, self.shape = first.keys, (len(digests), first.width)
        if not first.parts:
            self.matrix = sparse.vstack([each.large for each in digests.values()], "csr")

    def _column(self, position: int) -> Cells:
        parts = {number: each.parts[position] for number, each in self._digests.items()}
        return _AllCells(parts, self._blocks, position)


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
