"""The table of keys: which columns have them, and how it is sized, filled, evicted and saved."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from kerceptron._core import keys as core
from kerceptron._core import moments, scaling
from kerceptron._core.additive import LEAST_USES
from kerceptron._core.slots import index_keys
from kerceptron._core.structs import padded_zeros, restored
from kerceptron._description import Array, integer, number
from kerceptron._inputs.column import Kind
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.measuring import dot
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Targets
from kerceptron._inputs.values import FLOAT64
from kerceptron._network.additive import allocate_slots

MOST_COLUMNS = 12
MOST_OUTPUTS = 8
_MOST_TREND = 0.25  # the correlation of the order of ids with their mean targets
_MOST_CANDIDATES = 16  # columns of whole numbers that are tried as ids
# The values that make keys of a column of categories, and of one of whole numbers.
_FEWEST_ON_A_STREAM, _FEWEST_IN_A_TABLE = (0, 17), (32, 100)


class Keys(core.Keys):
    """Its columns and outputs never change: others make another table."""

    def __init__(
        self, columns: Columns, chosen: Sequence[int], targets: Targets, most: int
    ) -> None:
        super().__init__()
        self.columns = np.array(chosen, np.int64)
        self.is_category = np.isin(self.columns, columns.category_columns).astype(np.int64)
        self.factors = np.random.default_rng(0).integers(1 << 21, 1 << 22, MOST_COLUMNS) | 1
        self.count = len(chosen) + (len(chosen) > 1)
        self.has_words = np.isin([*chosen, -1], columns.word_columns).astype(np.int64)[: self.count]
        self.has_labels = int(targets.kind == scaling.LABELS)
        self.outputs = min(max(targets.units - self.has_labels, 1), MOST_OUTPUTS)
        # The core reads the prior of a second label, even before one has come.
        self.priors = np.zeros(targets.units + 2)[: targets.units]
        self.counts, self.memory = np.zeros((self.count, 2)), 1e5
        self.most = most
        self._width = core.OUTPUTS + core.PER_OUTPUT * self.outputs
        self.hold(np.zeros(0, np.int64), np.zeros((0, self._width)))

    @property
    def names(self) -> Sequence[Hashable]:
        """Of each of a row's keys."""
        sorts = self.is_category + self.has_words[: len(self.columns)]
        own = tuple(zip(self.columns.tolist(), sorts.tolist(), strict=True))
        return [*own, own][: self.count]

    @property
    def statistics(self) -> list[Hashable]:
        """The names of the values that they give."""
        return [("key", name, part) for name in self.names for part in [*range(self.outputs), None]]

    def entries(self) -> tuple[Array, Array]:
        """The keys and their records, as views."""
        used = self.slots.used
        return self.slots.keys[:used], self.records[:used, : self._width]

    def hold(self, keys: Array, records: Array) -> None:
        """Start afresh with these, and with room for more."""
        allocate_slots(self.slots, len(keys), self.count, self.most, grows=True)
        stride = len(padded_zeros(FLOAT64, self._width))
        self.records = padded_zeros(FLOAT64, (self.slots.capacity + 1) * stride).reshape(-1, stride)
        self.slots.keys[: len(keys)] = keys
        self.records[: len(keys), : records.shape[1]] = records
        if len(keys) and not index_keys[FLOAT64](self.slots.address, 0.0):
            raise ValueError("a key stands twice")

    def make_room(self) -> None:
        """At the limit the least used go, and among equals the oldest."""
        keys, records = self.entries()
        if self.slots.capacity == self.most:
            rows = records[:, core.ROWS]
            kept = np.sort(np.argsort(rows, kind="stable")[self.slots.evicted_at_once :])
            keys, records, rows = keys[kept], records[kept], rows[kept]
            # Or a key that was once common would stay for good.
            records[:, core.ROWS] = np.maximum(rows // 2, np.minimum(rows, LEAST_USES))
        self.hold(keys, records)

    def take_priors(self, Y: Array, weights: Array) -> None:
        """Each unit's mean target."""
        self.prior_weight = float(weights.sum())
        if self.has_labels:
            sums = np.bincount(Y[:, 0].astype(np.int64), weights, len(self.priors))
        else:
            sums = dot(weights, Y)
        self.priors[:] = sums / (self.prior_weight or 1.0)

    def tally(self, table: Table, Y: Array, weights: Array, order: Array) -> Array:
        """Count the rows in this order. Returns each one's statistics from before its turn."""
        statistics = np.empty((table.shape[0], len(self.statistics)))
        spare = np.zeros((2, self.count + 1), np.int64)
        for rows in table.split(order):
            cells = table.take(rows) if self.count else np.zeros((len(rows), 0))
            while len(rows):
                out = np.empty((len(rows), statistics.shape[1]))
                done = core.tally_rows[FLOAT64](
                    self.address, cells, Y[rows], weights[rows], spare, out
                )
                statistics[rows[:done]] = out[:done]
                rows, cells = rows[done:], cells[done:]
                if len(rows):
                    self.make_room()
        return statistics

    def describe(self, table: Table) -> Array:
        """The statistics of new rows."""
        rows = table.shape[0]
        return self.tally(table, np.zeros((rows, 1)), np.zeros(rows), np.arange(rows))

    def take_over(self, old: "Keys") -> None:
        """Where an earlier table had the same key, its longer history replaces this one's."""
        places = {name: place for place, name in enumerate(self.names)}
        moved = np.array([places.get(name, -1) for name in old.names], np.int64)
        (keys, records), (old_keys, old_records) = self.entries(), old.entries()
        values, old_places = np.divmod(old_keys, core.PLACES)
        is_own, is_kept = ~np.isin(keys % core.PLACES, moved), moved[old_places] >= 0
        old_records = np.pad(old_records[is_kept], [(0, 0), (0, self._width - old._width)])
        keys = np.append((values * core.PLACES + moved[old_places])[is_kept], keys[is_own])
        self.hold(keys[: self.most], np.vstack([old_records, records[is_own]])[: self.most])
        self.priors[:] = np.pad(old.priors, (0, len(self.priors) - len(old.priors)))
        self.prior_weight = old.prior_weight
        self.counts[moved[moved >= 0]] = old.counts[moved >= 0]

    def _counts(self) -> Array:
        """Whether each entry has rows enough to count."""
        keys, records = self.entries()
        repeats = self.counts[:, core.NEW_ROWS] + 8 < core.MOST_NEW * self.counts[:, core.ALL_ROWS]
        repeats &= self.has_words == 0
        return records[:, core.ROWS] >= np.where(repeats, 1, LEAST_USES)[keys % core.PLACES]

    def counting(self, k: int) -> tuple[Array, Array]:
        """The values of a row's key `k` that count, and their records."""
        keys, records = self.entries()
        is_kept = (keys % core.PLACES == k) & self._counts()
        return keys[is_kept] // core.PLACES, records[is_kept]

    def held_codes(self, counting_only: bool) -> dict[int, Array]:
        """The codes of its categories, by their column."""
        codes, places = np.divmod(
            self.entries()[0][self._counts() | (not counting_only)], core.PLACES
        )
        columns = np.flatnonzero(self.is_category)
        return {int(self.columns[k]): codes[(places == k) & (codes >= 0)] for k in columns}

    def keep_only(self, held: Mapping[int, Array]) -> None:
        """Forget the categories whose codes are not held, by column."""
        keys, records = self.entries()
        codes, places = np.divmod(keys, core.PLACES)
        is_lost = np.zeros(len(keys), bool)
        for k in np.flatnonzero(self.is_category):
            is_lost |= (places == k) & (codes >= 0) & ~np.isin(codes, held[self.columns[k]])
        self.hold(keys[~is_lost], records[~is_lost])

    def change_unit(self, factors: Array, offsets: Array) -> None:
        """Each target is now `factors` times what it was, plus `offsets`."""
        records = self.entries()[1]
        for i in range(self.outputs):
            own = records[:, core.OUTPUTS + core.PER_OUTPUT * i :][:, : core.PER_OUTPUT]
            own *= factors[i]
            own[:, core.SUM] += offsets[i] * records[:, core.WEIGHT]
        self.priors[:] = factors * self.priors + offsets

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """Only a checkpoint holds the keys that have too few rows to count."""
        keys, records = self.entries()
        kept = self._counts() | checkpoint
        return {
            "columns": self.columns.tolist(),
            "most": self.most,
            "keys": keys[kept],
            "records": records[kept],
            "counts": self.counts.copy(),
            "priors": self.priors.copy(),
            "prior_weight": self.prior_weight,
        }

    @classmethod
    def from_state(cls, columns: Columns, targets: Targets, state: Mapping[str, Any]) -> "Keys":
        """The state may come from a file."""
        chosen = [integer("a column of keys", j, 0, columns.count - 1) for j in state["columns"]]
        integer("the columns of keys", len(chosen), 0, MOST_COLUMNS)
        table = cls(columns, chosen, targets, integer("max_categories", state["most"]))
        like = np.empty((len(state["keys"]), table._width))
        table.hold(state["keys"], restored("the keys' records", state["records"], like))
        table.priors[:] = restored("the priors", state["priors"], table.priors)
        table.counts[:] = restored("the keys' counts", state["counts"], table.counts)
        table.prior_weight = number("the priors' weight", state["prior_weight"])
        return table


def _are_ids(values: Array, targets: Array) -> bool:
    """Whether neighbouring values differ in their mean targets by more than their rows do."""
    is_present = ~np.isnan(values)
    _, groups, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)
    repeats, targets = len(groups) - len(counts), targets[is_present]
    if repeats < 1:
        return False
    means = np.column_stack([np.bincount(groups, y) / counts for y in targets.T])
    within = np.sum((targets - means[groups]) ** 2) / repeats
    steps = np.sum(np.diff(means, axis=0) ** 2, axis=1) / (1 / counts[1:] + 1 / counts[:-1])
    chance = math.sqrt(3 / len(steps) + 2 / repeats)
    if len(counts) >= _FEWEST_IN_A_TABLE[1]:  # a measure has an order, or a usual value
        places = np.arange(len(counts))
        trends = np.abs(dot(places - places.mean(), means)) / (len(places) * places.std())
        if (trends > (_MOST_TREND + 2 / math.sqrt(len(places))) * means.std(axis=0) + 1e-9).any():
            return False
        others = np.roll(places, len(counts) // 3)
        far = np.sum((means - means[others]) ** 2, axis=1) / (1 / counts + 1 / counts[others])
        if steps.mean() < far.mean() / 2 or counts.max() > len(groups) / 4:
            return False
    return bool(steps.mean() > (1.3 + 4 * chance) * within)


def key_columns(
    columns: Columns,
    cells: Callable[[int], Array],
    targets: Array,
    found: Array,
    earlier: Sequence[int] | None = None,
) -> list[int]:
    """A stream's `earlier` ones, the most varied categories, and whole numbers that act as ids.

    `cells` gives a column of some rows, `targets` are theirs, scaled, and `found` has the
    columns' moments.
    """
    if not columns.is_additive:
        return []
    by_variety = np.argsort(-found[: columns.count, moments.DISTINCT], kind="stable").tolist()
    # In many passes over a table, a few values do better with their own weights alone.
    fewest_categories, fewest_ids = _FEWEST_IN_A_TABLE if earlier is None else _FEWEST_ON_A_STREAM
    distinct, earlier = found[:, moments.DISTINCT], earlier or []
    categories = [j for j in by_variety if j in columns.vocabularies]
    categories = [j for j in categories if distinct[j] >= fewest_categories]
    is_whole = (found[:, moments.FRACTIONS] == 0) & (distinct >= fewest_ids)
    whole = [j for j in by_variety if columns.kinds[j] is Kind.NUMBER and is_whole[j]]
    candidates = [j for j in whole[:_MOST_CANDIDATES] if j not in earlier]
    ranks = rankdata(targets[:, : MOST_OUTPUTS + 1], axis=0) if candidates else targets
    ids = [j for j in candidates if _are_ids(cells(j), ranks)]
    return list(dict.fromkeys([*earlier, *categories, *ids]))[:MOST_COLUMNS]
