"""Partitions as checked numbers, ready to learn from, and which of them are held in memory."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np
from dask.sizeof import sizeof

from kerceptron._dask.partitions import in_partition, shared
from kerceptron._dask.placement import evened
from kerceptron._dask.survey import Survey, classes_and_weights
from kerceptron._description import Array
from kerceptron._inputs.reading import read
from kerceptron._inputs.targets import as_targets
from kerceptron._model.batch import Batch, checked_batch

CELLS_HELD = 1 << 27  # a gibibyte of float64


class Shard:
    """One partition. `order` lists the rows that have a weight, shuffled if the model shuffles."""

    def __init__(self, batch: Batch, classes: Array, weights: Array, order: Array) -> None:
        self.table, self.Y = batch.table, batch.Y
        self.classes, self.weights, self.order = classes, weights, order
        self.statistics: Array | None = None  # of the keys

    def replaced(self, **changes: Array) -> "Shard":
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def take(self, rows: Array) -> Batch:
        table = self.table.select(rows)
        statistics = None if self.statistics is None else self.statistics.take(rows, axis=0)
        return Batch(
            table, self.Y.take(rows, axis=0), self.weights.take(rows), statistics=statistics
        )

    def __sizeof__(self) -> int:  # by which a worker decides what to spill, and what not to move
        return sum(map(sizeof, [self.table.values, self.table.sparse, *vars(self).values()]))


def _load(
    found: Survey, factors: Array, number: int, seed: int | None, X: Any, y: Any, weights: Any
) -> Shard:
    with in_partition(number):
        table = read(found.columns, X, "the model")
    batch = checked_batch(table, as_targets(y, table.shape[0]), weights, found.targets)
    classes, weights = classes_and_weights(batch, found.targets)
    if not np.array_equal(np.bincount(classes, weights > 0, len(factors)), found.counts[number]):
        raise ValueError(
            f"partition {number} gave other rows when it was computed again: seed whatever is "
            "random in it, or persist it"
        )
    order = np.flatnonzero((weights > 0) & (factors > 0)[classes])
    if seed is not None:
        np.random.default_rng([seed, number]).shuffle(order)
    return Shard(batch, classes, weights * factors[classes], order)


class Shards:
    """The partitions that have a row to learn, numbered from 0.

    `factors` multiply the weights of each class. Without a seed, nothing is shuffled.
    """

    def __init__(
        self,
        partitions: Sequence[tuple[Any, Any, Any]],
        found: Survey,
        factors: Array,
        seed: int | None,
    ) -> None:
        counts = found.counts * (factors > 0)
        numbers, common = np.flatnonzero(counts.any(axis=1)).tolist(), shared(found)
        self.counts = counts[numbers]
        self.sizes = self.counts.sum(axis=1)
        self._cells = int(self.sizes.sum()) * (found.columns.count + 4) + 2 * found.entries
        self._lazy = [
            dask.delayed(_load)(common, factors, k, seed, *partitions[k]) for k in numbers
        ]
        self._held: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self._lazy)

    def __getitem__(self, index: int) -> Any:
        """A delayed `Shard`. Unless it is held, using it computes its partition."""
        return self._held.get(index, self._lazy[index])

    def group_count(self, least_size: int) -> int:
        """Into how many groups the shards must be cut, so that one at a time can be held."""
        return max(1, min(math.ceil(self._cells / CELLS_HELD), len(self) // least_size))

    def change(self, changed: Callable[[int, Any], Any]) -> None:
        """Put `changed(number, delayed shard)` in the place of each."""
        self._lazy = [changed(k, shard) for k, shard in enumerate(self._lazy)]
        held = dask.persist(*(changed(k, shard) for k, shard in self._held.items()))
        self._held = dict(zip(self._held, held, strict=True))

    def hold(self, group: Sequence[int]) -> None:
        """Persist these shards in place of those before. A cluster computes a lost one again."""
        if self._held.keys() != set(group):
            self._held = {}
            held = dict(zip(group, dask.persist(*(self[k] for k in group)), strict=True))
            self._held = evened(held, self.sizes)
