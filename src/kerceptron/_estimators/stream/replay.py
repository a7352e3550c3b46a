"""The replay buffer's arrays: how large they are, and how they are filled, saved and restored."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._core import replay, scaling
from kerceptron._description import Array, integer, number
from kerceptron._estimators.stream.loop import target_columns
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Targets

MOST_ROWS = 1 << 15
MOST_CELLS = 1 << 20
MOST_ENTRIES = 1 << 18
MOST_RATE = 1000


class Replay:
    """Its shape never changes: other columns make another buffer."""

    def __init__(self, columns: Columns, targets: Targets, rate: float) -> None:
        core = self.core = replay.Replay()
        self.address = core.address
        core.rate, core.targets = rate, target_columns(targets)
        self._first_cell = core.targets + 1
        width = self._first_cell + columns.count
        # The system gives memory to these zeros only as they are written.
        core.ring = np.zeros((max(min(MOST_ROWS, MOST_CELLS // width), 2), width))
        core.most_entries = MOST_ENTRIES if columns.sparse_width else 0
        core.spans = np.zeros((len(core.ring), 2), np.int64)
        core.sparse_keys = np.zeros(core.most_entries * 5 // 4, np.int64)
        core.sparse_values = np.zeros(len(core.sparse_keys))

    def _slots(self) -> Array:
        """Those in use, from the oldest on."""
        return (self.core.oldest + np.arange(self.core.count)) % len(self.core.ring)

    def cells(self) -> Array:
        return self.core.ring[self._slots(), self._first_cell :]

    def state(self) -> dict[str, Any]:
        core, slots = self.core, self._slots()
        starts, stops = core.spans[slots].T
        sizes = stops - starts
        entries = np.repeat(stops - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        state: dict[str, Any] = {"rate": core.rate, "owed": core.owed, "draws": core.draws}
        state["rows"] = core.ring[slots]
        if core.most_entries:
            state["sizes"] = sizes
            state.update(keys=core.sparse_keys[entries], values=core.sparse_values[entries])
        return state

    def restore(self, state: Mapping[str, Any]) -> "Replay":
        """Take as many of the latest rows as there is room for. They may lack the last columns."""
        core, rows = self.core, state["rows"]
        sizes = state.get("sizes", np.zeros(len(rows), np.int64))
        fitting = int(np.count_nonzero(np.cumsum(sizes[::-1]) <= core.most_entries))
        core.count = count = min(fitting, len(core.ring))
        core.ring[:count, : rows.shape[1]] = rows[len(rows) - count :]
        core.ring[:count, rows.shape[1] :] = np.nan
        sizes = sizes[len(rows) - count :]
        core.spans[:count] = np.column_stack([np.cumsum(sizes) - sizes, np.cumsum(sizes)])
        core.entries = core.next_entry = entries = int(sizes.sum())
        if entries:
            core.sparse_keys[:entries] = state["keys"][-entries:]
            core.sparse_values[:entries] = state["values"][-entries:]
        core.owed, core.draws = state["owed"], state["draws"]
        return self

    @classmethod
    def from_state(cls, columns: Columns, targets: Targets, state: Mapping[str, Any]) -> "Replay":
        """The state may come from a file."""
        buffer = cls(
            columns, targets, number("the replay's rate", state["rate"], highest=MOST_RATE)
        )
        number("the rehearsals owed", state["owed"], highest=MOST_RATE + 1)
        integer("the rehearsals drawn", state["draws"], 0)
        rows, first_cell = state["rows"], buffer._first_cell
        is_whole = (
            rows.shape[1:] == buffer.core.ring.shape[1:]
            and not (np.abs(rows) > scaling.LARGEST).any()
            and not np.isnan(rows[:, :first_cell]).any()
            and (rows[:, first_cell - 1] >= 0).all()
        )
        if is_whole and columns.sparse_width:
            sizes, keys, values = state["sizes"], state["keys"], state["values"]
            is_whole = (
                sizes.shape == (len(rows),)
                and ((sizes >= 0) & (4 * sizes <= MOST_ENTRIES)).all()
                and keys.shape == values.shape == (sizes.sum(),)
                and ((keys >= 0) & (keys < columns.sparse_width)).all()
                and np.isfinite(values).all()
            )
        if not is_whole:
            raise ValueError("the replay buffer does not fit the columns and targets")
        return buffer.restore(state)

    def fill(self, table: Table, Y: Array, weights: Array, rng: np.random.Generator) -> None:
        """Take a draw of a table's rows, in random order, since the first will leave first."""
        candidates = np.flatnonzero(weights)
        count = min(len(candidates), len(self.core.ring))
        chosen = rng.choice(candidates, count, replace=False)
        state: dict[str, Any] = {"owed": 0.0, "draws": 0}
        if table.sparse is not None:
            sizes = np.diff(table.sparse.indptr)
            chosen = chosen[4 * sizes[chosen] <= MOST_ENTRIES]
            chosen = chosen[np.cumsum(sizes[chosen]) <= MOST_ENTRIES]
        if entries := table.take_sparse(chosen):
            starts, keys, values = entries
            state.update(sizes=np.diff(starts), keys=keys, values=values)
        state["rows"] = np.column_stack([Y[chosen], weights[chosen], table.take(chosen)])
        self.restore(state)

    def keep_only(self, held: Mapping[int, Array]) -> None:
        """Forget the categories whose codes are not held, by column: others may get those."""
        core, slots = self.core, self._slots()
        for column, codes in held.items():
            cells = core.ring[:, self._first_cell + column]
            kept = np.floor(cells[slots])
            cells[slots[(kept >= 0) & ~np.isin(kept, codes)]] = -1
