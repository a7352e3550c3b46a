"""Experience replay: a ring of the latest rows, for rehearsal and for surveys.

The rows are raw, and are scaled anew at each draw. A young stream has few, and so rehearses each
more often, with shorter steps.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from kerceptron._columns.table import Table
from kerceptron._core.codes import LABELS
from kerceptron._core.layout import Net
from kerceptron._core.linalg import fetch_row
from kerceptron._core.slots import mixed
from kerceptron._description import Array, integer, number
from kerceptron._jit.counting import each
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.structs import IntegerMatrix, Integers, Matrix64, Struct, Vector64
from kerceptron._jit.views import length
from kerceptron._model.batch import Batch
from kerceptron._model.scaler import Scaler

MOST_ROWS, SURVEYED_ROWS = 1 << 15, 1 << 10
MOST_CELLS = 1 << 20
MOST_ENTRIES = 1 << 18
MOST_RATE = 1000
_ARRAYS = ("rows", "sizes", "keys", "values")
_FIRST_ROWS, _GROWTH = 256, 4
# By default a row brings this many rehearsals over the rows so far, within the two rates.
_YOUTH, _YOUNG_RATE, _USUAL_RATE = 100_000.0, 8.0, 0.5


class Ring(Struct):
    """Other values make another ring."""

    rate: float  # rows rehearsed for each new one, at present
    youth: float  # the rate is this over the rows so far, within the next two
    lowest_rate: float
    highest_rate: float
    owed: float  # rehearsals that are due
    draws: int  # made so far; the next one depends on nothing else
    rows: Matrix64  # each one's values, its weight, its targets, `outputs` and `foreseen`
    numbers: int  # how many values
    most_rows: int  # up to which it grows
    oldest: int  # the slot of the oldest row
    count: int
    live: int  # only so many of the latest rows hold: the others are from before a change

    # Sparse entries have a ring of their own, in which a row is never split.
    spans: IntegerMatrix  # each row's start and stop
    sparse_keys: Integers
    sparse_values: Vector64
    entries: int  # of all rows together
    most_entries: int  # a row may have a quarter of them, and the ring has that much to spare
    next_entry: int

    # Of the row that was drawn last.
    targets: Vector64
    outputs: Vector64  # only numbers have them, and NaN is unknown, as for a row of `fit`
    foreseen: Vector64  # likewise, but 0: how much of its error the levels foresaw

    def __init__(
        self, scaler: Scaler, sparse_width: int, rate: float | None, fewest_rows: int = 2
    ) -> None:
        """A `rate` of None follows the stream's age. With 0 it keeps only what a survey needs."""
        super().__init__()
        self.given_rate, self.numbers, self.sparse_width = rate, scaler.numbers, sparse_width
        self.youth = _YOUTH
        self.lowest_rate, self.highest_rate = (
            (_USUAL_RATE, _YOUNG_RATE) if rate is None else (rate, rate)
        )
        self._columns = scaler.columns
        self._first_statistic = scaler.first_statistic
        self.targets = np.zeros(1 if scaler.target_kind == LABELS else scaler.units)
        self.outputs, self.foreseen = np.zeros((2, scaler.target_scales.shape[1]))
        width = self.numbers + 1 + len(self.targets)
        rows = min(MOST_ROWS, MOST_CELLS // width, SURVEYED_ROWS if rate == 0 else MOST_ROWS)
        self.most_rows = max(rows, fewest_rows, 2)
        self.rows = np.zeros((0, width + 2 * len(self.outputs)))
        self._output_columns = np.arange(width, width + len(self.outputs))
        self.most_entries = MOST_ENTRIES if sparse_width else 0
        self._allocate(0)
        # The system gives memory to these zeros only as they are written.
        self.sparse_keys = np.zeros(self.most_entries * 5 // 4, np.int64)
        self.sparse_values = np.zeros(len(self.sparse_keys))

    def _allocate(self, rows: int) -> None:
        size = min(max(_GROWTH * rows, _FIRST_ROWS), self.most_rows)
        self.rows = np.zeros((size, self.rows.shape[1]))
        self.spans = np.zeros((size if self.most_entries else 0, 2), np.int64)

    def grow(self) -> None:
        slots, rows, spans = self.latest(self.count), self.rows, self.spans
        self._allocate(self.count)
        self.rows[: self.count], self.oldest = rows.take(slots, axis=0), 0
        self.spans[: self.count] = spans[slots] if self.most_entries else 0

    def forget_outputs(self) -> None:
        self.rows[:, self._output_columns] = np.nan

    def latest(self, count: int) -> Array:
        """The slots of so many rows, from the oldest of them on."""
        slots = np.arange(self.oldest + max(self.count - count, 0), self.oldest + self.count)
        slots[max(len(slots) - (self.oldest + self.count - len(self.rows)), 0) :] -= len(self.rows)
        return slots

    def values(self, slots: Array) -> Array:
        return self.rows.take(slots, axis=0)[:, : self.numbers]

    def weights(self, slots: Array) -> Array:
        return self.rows[:, self.numbers][slots]

    def Y(self, slots: Array) -> Array:
        if len(self.targets) == 1:  # NumPy gathers from one axis twice as fast
            return self.rows[:, self.numbers + 1][slots][:, None]
        return self.rows[slots, self.numbers + 1 :][:, : len(self.targets)].copy()

    def _entries(self, slots: Array) -> tuple[Array, Array, Array]:
        """Each row's number of sparse entries, and all their keys and values."""
        starts, stops = (
            self.spans[slots].T if self.most_entries else np.zeros((2, len(slots)), np.int64)
        )
        sizes = stops - starts
        entries = np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        return sizes, self.sparse_keys[entries], self.sparse_values[entries]

    def batch(self, slots: Array) -> Batch:
        values, matrix = self.values(slots), None
        if self.sparse_width:
            sizes, keys, amounts = self._entries(slots)
            shape = len(slots), self.sparse_width
            matrix = sparse.csr_array((amounts, keys, np.append(0, np.cumsum(sizes))), shape)
        table, statistics = (
            Table(values[:, : self._columns], matrix),
            values[:, self._first_statistic :],
        )
        return Batch(table, self.Y(slots), self.weights(slots), statistics=statistics)

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """Only a checkpoint holds rows."""
        slots = self.latest(self.count if checkpoint else 0)
        sizes, keys, values = self._entries(slots)
        state = {
            "rate": self.given_rate,
            "owed": self.owed,
            "draws": self.draws,
            "rows": self.rows.take(slots, axis=0),
        }
        live = min(self.live, len(slots))
        return state | {"live": live, "sizes": sizes, "keys": keys, "values": values}

    def restore(self, state: Mapping[str, Any]) -> None:
        """The state may come from a file."""
        self._check(*(state[name] for name in _ARRAYS))
        self.take(state)

    def take(self, state: Mapping[str, Any]) -> None:
        """As many of the latest rows as there is room for."""
        rows, sizes, keys, values = (state[name] for name in _ARRAYS)
        fitting = int(np.count_nonzero(np.cumsum(sizes[::-1]) <= self.most_entries))
        self.count = count = min(fitting, self.most_rows)
        self._allocate(count // 2)
        self.live = min(integer("the live rows", state["live"], 0), count)
        self.rows[:count] = rows[len(rows) - count :]
        sizes = sizes[len(rows) - count :]
        if self.most_entries:
            self.spans[:count] = np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)])
        self.entries = self.next_entry = entries = int(sizes.sum())
        self.sparse_keys[:entries] = keys[len(keys) - entries :]
        self.sparse_values[:entries] = values[len(keys) - entries :]
        self.owed = number("the rehearsals owed", state["owed"], highest=MOST_RATE + 1)
        self.draws = integer("the rehearsals drawn", state["draws"], 0)

    def _check(self, rows: Array, sizes: Array, keys: Array, values: Array) -> None:
        is_whole = (
            rows.shape == (len(sizes), self.rows.shape[1])
            and not np.isinf(rows).any()
            and not np.isnan(np.delete(rows, self._output_columns, axis=1)[:, self.numbers :]).any()
            and (rows[:, self.numbers] >= 0).all()
            and ((sizes >= 0) & (4 * sizes <= self.most_entries)).all()
            and keys.shape == values.shape == (sizes.sum(),)
            and ((keys >= 0) & (keys < self.sparse_width)).all()
            and np.isfinite(values).all()
        )
        if not is_whole:
            raise ValueError("the kept rows do not fit the columns and targets")

    def fill(self, batch: Batch, scaler: Scaler, chosen: Array) -> None:
        """Take the first of these rows of a table, as many as fit."""
        chosen, nothing = chosen[: self.most_rows], np.zeros(0, np.int64)
        state = {"sizes": np.zeros(len(chosen), np.int64), "keys": nothing, "values": nothing}
        if self.sparse_width:
            sizes = np.diff(batch.table.sparse.indptr)
            chosen = chosen[4 * sizes[chosen] <= MOST_ENTRIES]
            chosen = chosen[np.cumsum(sizes[chosen]) <= MOST_ENTRIES]
            rows = batch.table.take_sparse(chosen)
            assert rows is not None
            state = {"sizes": np.diff(rows.indptr), "keys": rows.indices, "values": rows.values}
        weights = np.ones(len(chosen)) if batch.weights is None else batch.weights[chosen]
        outputs = np.tile(np.repeat([np.nan, 0], len(self.outputs)), (len(chosen), 1))
        kept = np.column_stack(
            [scaler.values(*batch.cells(chosen)), weights, batch.Y[chosen], outputs]
        )
        self.take({**state, "rows": kept, "live": len(kept), "owed": 0.0, "draws": 0})


@inlined
def set_rate(ring: Ring, rows: int) -> float:
    """For a stream of so many rows. Returns the factor on the steps that suits that rate."""
    ring.rate = min(max(ring.youth / (rows + 1), ring.lowest_rate), ring.highest_rate)
    return math.sqrt((1.0 + _USUAL_RATE) / (1.0 + max(ring.rate, _USUAL_RATE)))


@inlined
def must_grow(ring: Ring) -> bool:
    return ring.count == length(ring.rows) < ring.most_rows


@inlined
def _slot(ring: Ring, age_order: int) -> int:
    slot = ring.oldest + age_order
    return slot - length(ring.rows) if slot >= length(ring.rows) else slot


@inlined
def _drop_oldest(ring: Ring) -> None:
    if ring.most_entries:
        ring.entries -= ring.spans[ring.oldest, 1] - ring.spans[ring.oldest, 0]
    ring.oldest = _slot(ring, 1)
    ring.count -= 1


@inlined
def _store_entries(ring: Ring, net: Net) -> None:
    start, size = net.sparse_start, net.sparse_stop - net.sparse_start
    while ring.entries + size > ring.most_entries:
        _drop_oldest(ring)
    first = ring.next_entry if ring.next_entry + size <= length(ring.sparse_keys) else 0
    for k in range(size):
        ring.sparse_keys[first + k] = net.sparse_keys[start + k]
        ring.sparse_values[first + k] = net.sparse_values[start + k]
    ring.entries += size
    ring.next_entry = first + size
    span = ring.spans[_slot(ring, ring.count)]
    span[0] = first
    span[1] = ring.next_entry


@compiled
def store_row(
    ring: Ring,
    net: Net,
    values: Vector64,
    weight: float,
    targets: Vector64,
    outputs: Vector64,
    foreseen: Vector64,
) -> None:
    """Keep the row that the network saw last, in the place of the oldest."""
    if 4 * (net.sparse_stop - net.sparse_start) > ring.most_entries:
        return
    if ring.count == length(ring.rows):
        _drop_oldest(ring)
    if ring.most_entries:
        _store_entries(ring, net)
    kept, numbers = ring.rows[_slot(ring, ring.count)], ring.numbers
    for j in range(numbers):
        kept[j] = values[j]
    kept[numbers] = weight
    for i in each(length(targets)):
        kept[numbers + 1 + i] = targets[i]
    for i in each(length(ring.outputs)):
        at = numbers + 1 + length(targets) + i
        kept[at], kept[at + length(foreseen)] = outputs[i], foreseen[i]
    ring.count += 1
    ring.live = min(ring.live + 1, ring.count)
    ring.owed += ring.rate


@inlined
def _drawn_age(ring: Ring, new_rows: int) -> int:
    """How many rows follow the next draw, once so many more rows have come.

    Half of the draws fall on the latest quarter, since a stream's next rows are most like it.
    """
    uniform = (mixed(ring.draws + 1) >> 31) / 2.0**32
    live = min(ring.live + new_rows, length(ring.rows))
    return int(uniform * uniform * live)


@compiled
def draw_row(ring: Ring, net: Net, values: Vector64) -> float:
    """Put the next draw in `values`, `ring.targets` and the net's entries. Returns its weight."""
    slot = _slot(ring, ring.count - 1 - _drawn_age(ring, 0))
    kept, numbers = ring.rows[slot], ring.numbers
    if ring.most_entries:
        net.sparse_keys, net.sparse_values = ring.sparse_keys, ring.sparse_values
        net.sparse_start, net.sparse_stop = ring.spans[slot, 0], ring.spans[slot, 1]
    for j in range(numbers):
        values[j] = kept[j]
    for i in each(length(ring.targets)):
        ring.targets[i] = kept[numbers + 1 + i]
    for i in each(length(ring.outputs)):
        at = numbers + 1 + length(ring.targets) + i
        ring.outputs[i], ring.foreseen[i] = kept[at], kept[at + length(ring.outputs)]
    return kept[numbers]


@compiled
def end_draw(ring: Ring) -> None:
    """The ring outgrows the caches, so the next draw is fetched."""
    ring.draws += 1
    ring.owed -= 1.0
    new_rows = int(ring.owed < 1) + int(ring.owed + ring.rate < 1)
    slot = _slot(ring, ring.count + new_rows - 1 - _drawn_age(ring, new_rows))
    fetch_row(ring.rows[min(slot, length(ring.rows) - 1)])
