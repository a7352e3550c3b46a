"""Partitions as checked numbers, ready to learn from, and which of them are held in memory."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask
import numpy as np
from dask.sizeof import sizeof
from distributed import futures_of, wait

from kerceptron._columns.targets import as_targets
from kerceptron._dask.partitions import in_partition, shared
from kerceptron._dask.survey import Survey, classes_and_weights
from kerceptron._description import Array
from kerceptron._model.batch import Batch, checked_batch

CELLS_HELD = 1 << 27  # a gibibyte of float64


# Evening out the shards that a cluster's workers hold. A round lasts as long as its busiest worker.
# Dask leaves a shard wherever it was read, since a move costs more than the one task that it weighs
# it against, though many more rounds will follow.


def moves(homes: Mapping[int, str], sizes: Array, threads: Mapping[str, int]) -> dict[int, str]:
    """New homes for the shards whose worker is busier than another would be with them."""
    rows, moved = dict.fromkeys(threads, 0), {}
    for shard, home in homes.items():
        rows[home] += sizes[shard]
    for shard, home in sorted(homes.items(), key=lambda item: -sizes[item[0]]):
        load, best = min(((rows[w] + sizes[shard]) / threads[w], w) for w in threads)
        if load < 0.9 * rows[home] / threads[home]:  # a small gain does not pay for the move
            rows[home], rows[best] = rows[home] - sizes[shard], rows[best] + sizes[shard]
            moved[shard] = best
    return moved


def evened(held: dict[int, Any], sizes: Array) -> dict[int, Any]:
    """The same persisted shards, some of them now on other workers."""
    futures = {shard: future for shard, each in held.items() for future in futures_of(each)}
    if not futures:  # a local scheduler
        return held
    client = next(iter(futures.values())).client
    wait(list(futures.values()))
    holders, threads = client.who_has(list(futures.values())), client.nthreads()
    # A shard that has failed, or whose worker has just died, has no home.
    homes = {k: w for k, future in futures.items() for w in holders[future.key] if w in threads}
    moved = {}
    for shard, worker in moves(homes, sizes, threads).items():
        with dask.annotate(workers=[worker], allow_other_workers=True):
            moved[shard] = dask.delayed(copy.copy)(held[shard])
    return held | dict(zip(moved, dask.persist(*moved.values()), strict=True))


class Shard:
    """One partition. `order` lists the rows that have a weight, shuffled if the model shuffles."""

    def __init__(self, batch: Batch, classes: Array, weights: Array, order: Array) -> None:
        self.table, self.Y, self.groups = batch.table, batch.Y, batch.groups
        self.classes, self.weights, self.order = classes, weights, order
        self.statistics: Array | None = None  # of the keys

    def replaced(self, **changes: Array) -> "Shard":
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def take(self, rows: Array) -> Batch:
        table = self.table.select(rows)
        statistics = None if self.statistics is None else self.statistics.take(rows, axis=0)
        batch = Batch(table, self.Y.take(rows, axis=0), self.weights.take(rows))
        groups = None if self.groups is None else self.groups.take(rows)
        return batch._replace(statistics=statistics, groups=groups)

    def __sizeof__(self) -> int:  # by which a worker decides what to spill, and what not to move
        return sum(map(sizeof, [self.table.values, self.table.sparse, *vars(self).values()]))


def _load(found: Survey, factors: Array, number: int, seed: int | None, *given: Any) -> Shard:
    X, y, weights, groups = given
    with in_partition(number):
        table = found.schema.read(X, "the model")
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
    batch = batch._replace(groups=None if groups is None else np.asarray(groups).ravel())
    return Shard(batch, classes, weights * factors[classes], order)


class Shards:
    """The partitions that have a row to learn, numbered from 0.

    `factors` multiply the weights of each class. Without a seed, nothing is shuffled.
    """

    def __init__(
        self,
        partitions: Sequence[tuple[Any, ...]],
        found: Survey,
        factors: Array,
        seed: int | None,
    ) -> None:
        counts = found.counts * (factors > 0)
        numbers, common = np.flatnonzero(counts.any(axis=1)).tolist(), shared(found)
        self.counts = counts[numbers]
        self.sizes = self.counts.sum(axis=1)
        self._cells = int(self.sizes.sum()) * (found.schema.count + 4) + 2 * found.entries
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
