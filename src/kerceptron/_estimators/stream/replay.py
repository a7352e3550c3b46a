"""The ring of the latest rows: how large it is, and how it is read, filled and saved."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from kerceptron._core import replay, scaling
from kerceptron._description import Array, integer, number
from kerceptron._estimators.batch import Batch
from kerceptron._inputs.scaler import Scaler
from kerceptron._inputs.table import Table

MOST_ROWS, SURVEYED_ROWS = 1 << 15, 1 << 10
MOST_CELLS = 1 << 20
MOST_ENTRIES = 1 << 18
MOST_RATE = 1000


class Replay(replay.Replay):
    """Its shape never changes: other values make another ring."""

    def __init__(
        self, scaler: Scaler, sparse_width: int, rate: float, fewest_rows: int = 2
    ) -> None:
        """Without rehearsal it keeps only what a survey needs."""
        super().__init__()
        self.rate, self.numbers, self.sparse_width = rate, scaler.numbers, sparse_width
        self._columns = scaler.columns
        self._first_statistic = scaler.columns + scaling.CALENDAR * len(scaler.time_columns)
        self.targets = np.zeros(1 if scaler.target_kind == scaling.LABELS else scaler.units)
        width = self.numbers + 1 + len(self.targets)
        rows = min(MOST_ROWS, MOST_CELLS // width, MOST_ROWS if rate else SURVEYED_ROWS)
        # The system gives memory to these zeros only as they are written.
        self.ring = np.zeros((max(rows, fewest_rows, 2), width))
        self.most_entries = MOST_ENTRIES if sparse_width else 0
        self.spans = np.zeros((len(self.ring), 2), np.int64)
        self.sparse_keys = np.zeros(self.most_entries * 5 // 4, np.int64)
        self.sparse_values = np.zeros(len(self.sparse_keys))

    def latest(self, count: int) -> Array:
        """The slots of so many rows, from the oldest of them on."""
        slots = np.arange(self.oldest + max(self.count - count, 0), self.oldest + self.count)
        slots[max(len(slots) - (self.oldest + self.count - len(self.ring)), 0) :] -= len(self.ring)
        return slots

    def values(self, slots: Array) -> Array:
        return self.ring.take(slots, axis=0)[:, : self.numbers]

    def weights(self, slots: Array) -> Array:
        return self.ring[:, self.numbers][slots]

    def Y(self, slots: Array) -> Array:
        if len(self.targets) == 1:  # NumPy gathers from one axis twice as fast
            return self.ring[:, -1][slots][:, None]
        return self.ring[slots, self.numbers + 1 :]

    def _entries(self, slots: Array) -> tuple[Array, Array, Array]:
        """Each row's number of sparse entries, and all their keys and values."""
        starts, stops = self.spans[slots].T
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
            "rate": self.rate,
            "owed": self.owed,
            "draws": self.draws,
            "rows": self.ring[slots],
        }
        live = min(self.live, len(slots))
        return state | {"live": live, "sizes": sizes, "keys": keys, "values": values}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take as many of the latest rows as there is room for. The state may come from a file."""
        rows, sizes, keys, values = (state[name] for name in ("rows", "sizes", "keys", "values"))
        self._check(rows, sizes, keys, values)
        fitting = int(np.count_nonzero(np.cumsum(sizes[::-1]) <= self.most_entries))
        self.count = count = min(fitting, len(self.ring))
        self.live = min(integer("the live rows", state["live"], 0), count)
        self.ring[:count] = rows[len(rows) - count :]
        sizes = sizes[len(rows) - count :]
        self.spans[:count] = np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)])
        self.entries = self.next_entry = entries = int(sizes.sum())
        self.sparse_keys[:entries] = keys[len(keys) - entries :]
        self.sparse_values[:entries] = values[len(keys) - entries :]
        self.owed = number("the rehearsals owed", state["owed"], highest=MOST_RATE + 1)
        self.draws = integer("the rehearsals drawn", state["draws"], 0)

    def _check(self, rows: Array, sizes: Array, keys: Array, values: Array) -> None:
        is_whole = (
            rows.shape == (len(sizes), self.ring.shape[1])
            and not np.isinf(rows).any()
            and not np.isnan(rows[:, self.numbers :]).any()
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
        chosen, nothing = chosen[: len(self.ring)], np.zeros(0, np.int64)
        state = {"sizes": np.zeros(len(chosen), np.int64), "keys": nothing, "values": nothing}
        if self.sparse_width:
            sizes = np.diff(batch.table.sparse.indptr)
            chosen = chosen[4 * sizes[chosen] <= MOST_ENTRIES]
            chosen = chosen[np.cumsum(sizes[chosen]) <= MOST_ENTRIES]
            rows = batch.table.take_sparse(chosen)
            assert rows is not None
            state = {"sizes": np.diff(rows.indptr), "keys": rows.indices, "values": rows.values}
        weights = np.ones(len(chosen)) if batch.weights is None else batch.weights[chosen]
        kept = np.column_stack([scaler.values(*batch.cells(chosen)), weights, batch.Y[chosen]])
        self.restore({**state, "rows": kept, "live": len(kept), "owed": 0.0, "draws": 0})

    def keep_only(self, held: Mapping[int, Array]) -> None:
        """Forget the codes that are not held, by column: other categories may get those."""
        slots = self.latest(self.count)
        for column, codes in held.items():
            kept = np.floor(self.ring[slots, column])
            is_lost = (kept >= 0) & ~np.isin(kept, codes)
            self.ring[slots[is_lost], column] -= kept[is_lost] + 1
