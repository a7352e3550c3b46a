"""Target encoding: what is known of each *key*, which is a category, an id, or their tuple.

A key gives the network its mean target, shrunk towards that of all rows, and 1/√(1 + its rows).
A row's tag puts it in one of eight folds, and it gets the statistics of the other seven. So no row
sees its own label, however often it comes. Where a key's rows are all alike, they share one fold,
and the key's own weights in the network carry what they teach.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numba import types

from kerceptron._columns.schema import Schema
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Targets
from kerceptron._core.codes import LABELS
from kerceptron._core.layout import Slots
from kerceptron._core.slots import (
    REPEATED,
    VALUES,
    count_use,
    find,
    has_room,
    is_varied,
    join,
    repeats,
)
from kerceptron._description import FLOAT64, Array, integer
from kerceptron._jit.counting import each
from kerceptron._jit.jit import ONLY_FLOAT64, array_type, compiled, entry_point, inlined
from kerceptron._jit.structs import (
    IntegerMatrix,
    Integers,
    Matrix32,
    Saved,
    Struct,
    Vector64,
    finder,
    padded_zeros,
    restored,
)
from kerceptron._jit.views import length, view_of
from kerceptron._model.batch import ManyRows, find_call, rows_of
from kerceptron._model.fingerprints import (
    TAGS,
    VALUE_TAGS,
    Fingerprints,
    cells_hash,
    mark_of,
    row_hash,
    row_tag,
    value_tag,
)
from kerceptron._model.measuring import dot, sample_of
from kerceptron._network.additive import allocate_slots, index, remove_keys

MOST_COLUMNS, MOST_OUTPUTS = 12, 8
SHRINK = 2.0  # the weight, in rows, of the mean of all targets in that of a key
FOLDS = 8
# A record is a block with the folds' weights, and one for each output with the folds' sums of
# targets. The second half of each block belongs to levels.py.
BLOCK = 16
# A key is its value times `PLACES`, plus its place among the row's keys.
PLACES = 64
LARGEST_ID = 2.0**53
NO_VALUE = -(2**54)  # "missing" is a value like any other
PER_KEY = ("keys", "uses", "marks", "records")
_FARTHEST = 1e12  # units, so that a float32 holds the sums
_SAMPLE = 4096
_KNOWN = 16  # rows, from which on a key is in little doubt
MEAN_ERROR = 0.8  # of a normal variable, in deviations
ROWS_A_NEW_KEY = 16  # one in so many is learned as if its keys were new


class Keys(Struct):
    """A hash table of records. Its columns never change: others make another table."""

    slots: Slots
    records: Matrix32
    count: int  # a row's keys: those of the columns, and then their tuple if they are several
    columns: Integers
    places: Integers  # of each of the model's columns among those, or −1
    is_category: Integers  # or else it holds whole numbers
    has_words: Integers  # for each of a row's keys; if so, it needs three rows, as its words do
    factors: Integers  # a tuple is the sum of its members' tags, times these
    has_labels: int  # if so, unit 0 is left out, since the others imply it
    outputs: int  # how many units have statistics
    memory: float  # the largest weight of a mean, at which its earlier rows begin to fade
    census: Saved[IntegerMatrix]  # for each of a row's keys: see `_core/slots.py`
    spreads: Saved[Vector64]  # likewise: how far the means of its values lie apart, in `units`
    priors: Saved[Vector64]  # each unit's mean target
    prior_weight: Saved[float]
    origins: Saved[Vector64]  # for each output: a record holds (target − origin) / unit
    units: Saved[Vector64]

    def __init__(self, schema: Schema, chosen: Sequence[int], targets: Targets, most: int) -> None:
        super().__init__()
        self.columns = np.array(chosen, np.int64)
        self.places = np.full(schema.count, -1)
        self.places[self.columns] = np.arange(len(chosen))
        self.is_category = np.isin(self.columns, schema.category_columns).astype(np.int64)
        self.ids = self.columns[self.is_category == 0].tolist()  # those with weights of their own
        self.factors = np.random.default_rng(0).integers(1 << 21, 1 << 22, MOST_COLUMNS) | 1
        self.count = len(chosen) + (len(chosen) > 1)
        self.has_words = np.isin([*chosen, -1], schema.word_columns).astype(np.int64)[: self.count]
        self.has_labels = int(targets.kind == LABELS)
        self.outputs = min(max(targets.units - self.has_labels, 1), MOST_OUTPUTS) if chosen else 1
        self.widen(targets.units)
        self.census, self.spreads = np.zeros((self.count, 2), np.int64), np.zeros(self.count)
        self.origins, self.units = np.zeros(self.outputs), np.ones(self.outputs)
        self.memory, self.most, self.prints = 1e5, most, Fingerprints(schema)
        self.hold({name: np.zeros((0, 0) if name == "records" else 0) for name in PER_KEY})

    @property
    def names(self) -> Sequence[Hashable]:
        """Of each of a row's keys."""
        sorts = self.is_category + self.has_words[: len(self.columns)]
        own = tuple(zip(self.columns.tolist(), sorts.tolist(), strict=True))
        return [*own, own][: self.count]

    @property
    def statistics(self) -> list[tuple[Any, ...]]:
        """The names of the values that they give. Those of their counts end in None."""
        return [("key", name, part) for name in self.names for part in [*range(self.outputs), None]]

    # The table.

    def entries(self, chosen: slice | Array = slice(None)) -> dict[str, Array]:
        """The arrays of `PER_KEY`. For a slice they are views."""
        arrays = (*(getattr(self.slots, name) for name in PER_KEY[:-1]), self.records)
        return {x: each[: self.slots.used][chosen] for x, each in zip(PER_KEY, arrays, strict=True)}

    def blocks(self) -> Array:
        """A view of the records, by key and block."""
        return self.records[: self.slots.used].reshape(-1, 1 + self.outputs, BLOCK)

    def hold(self, entries: Mapping[str, Array]) -> None:
        """Start afresh with these, and with room for more. Their records may lack outputs."""
        slots, width = self.slots, BLOCK * (1 + self.outputs)
        allocate_slots(slots, len(entries["keys"]), self.count, self.most, np.float32, grows=True)
        self.records = padded_zeros(np.float32, (slots.capacity + 1) * width).reshape(-1, width)
        for name, view in self.entries().items():
            view[..., : entries[name].shape[-1]] = entries[name]
        index(slots)

    def make_room(self) -> None:
        if self.slots.capacity < self.most:
            self.hold(self.entries())
        else:
            remove_keys(self.slots, self.records, self.slots.evicted_at_once)

    def take_over(self, old: "Keys") -> None:
        """Where an earlier table had the same key, its longer history replaces this one's."""
        places = {name: place for place, name in enumerate(self.names)}
        moved = np.array([places.get(name, -1) for name in old.names], np.int64)
        own = self.entries(~np.isin(self.entries()["keys"] % PLACES, moved))
        kept = old.entries(moved[old.entries()["keys"] % PLACES] >= 0)
        values, old_places = np.divmod(kept["keys"], PLACES)
        kept["keys"] = values * PLACES + moved[old_places]
        more = BLOCK * max(self.outputs - old.outputs, 0)
        kept["records"] = np.pad(kept["records"], [(0, 0), (0, more)])[:, : self.records.shape[1]]
        self.hold({name: np.concatenate([kept[name], own[name]])[: self.most] for name in PER_KEY})
        self.priors[:] = np.pad(old.priors, (0, len(self.priors) - len(old.priors)))
        self.prior_weight = old.prior_weight
        self.census[moved[moved >= 0]] = old.census[moved >= 0]
        self.spreads[moved[moved >= 0]] = old.spreads[moved >= 0]

    def counting(self) -> Array:
        """For each entry, as `known` decides it."""
        entries, any_row_counts = self.entries(), repeats(*self.census.T) & (self.has_words == 0)
        return any_row_counts[entries["keys"] % PLACES] | is_varied(entries["marks"])

    def held_codes(self, counting_only: bool) -> dict[int, Array]:
        """The codes of its categories, by their column."""
        keys = self.entries()["keys"]
        codes, places = np.divmod(keys[self.counting()] if counting_only else keys, PLACES)
        columns = np.flatnonzero(self.is_category)
        return {int(self.columns[k]): codes[(places == k) & (codes >= 0)] for k in columns}

    # The statistics.

    def widen(self, units: int) -> None:
        """The loops read the prior of a second label, even before one has come."""
        known = vars(self).get("priors", ())
        self.priors = np.zeros(units + 2)[:units]
        self.priors[: len(known)] = known

    def take_priors(self, Y: Array, weights: Array) -> None:
        """Each unit's mean target."""
        self.prior_weight = float(weights.sum())
        if self.has_labels:
            sums = np.bincount(Y[:, 0].astype(np.int64), weights, len(self.priors))
        else:
            sums = dot(weights, Y)
        self.priors[:] = sums / (self.prior_weight or 1.0)

    def change_units(self, origins: Array, units: Array) -> tuple[Array, Array]:
        """Returns the factors and the offsets that took each output's targets to the new ones."""
        origins, units = origins[: self.outputs], units[: self.outputs]
        inverses, blocks = 1 / np.where(units > 0, units, np.inf), self.blocks()
        changes = self.units * inverses, (self.origins - origins) * inverses
        factors, offsets = np.clip(changes, -_FARTHEST, _FARTHEST)[..., None]
        sums = factors * blocks[:, 1:, :FOLDS] + offsets * blocks[:, :1, :FOLDS]
        blocks[:, 1:, :FOLDS] = np.clip(sums, -(_FARTHEST**2), _FARTHEST**2)
        self.origins[:], self.units[:] = origins, units
        return factors, offsets

    def measure_spreads(self) -> None:
        """From a sample of the keys, each by its weight. In squares, a few large ones rule."""
        some = sample_of(self.slots.used, _SAMPLE)
        totals = self.blocks()[some, :, :FOLDS].sum(axis=2, dtype=np.float64)
        weights, places = totals[:, :1], self.slots.keys[some] % PLACES
        priors = (self.priors[: self.outputs] - self.origins) / np.where(self.units, self.units, 1)
        effects = (totals[:, 1:] - weights * priors) / (weights + SHRINK)
        sizes = np.abs(effects).mean(axis=1) / MEAN_ERROR
        sums, masses = (np.bincount(places, weights[:, 0] * x, self.count) for x in (sizes, 1))
        self.spreads[:] = sums / np.maximum(masses, 1e-30) * repeats(*self.census.T)

    def tally(self, table: Table, Y: Array, tamed: Array, weights: Array, order: Array) -> Array:
        """Count the rows in this order. Returns each one's statistics from before its turn.

        The means take the `tamed` targets. The priors stand still.
        """
        statistics = np.zeros((table.shape[0], len(self.statistics)))
        spare = np.zeros((2, self.count + 1), np.int64)
        for rows in table.split(order) if self.count else ():
            while len(rows):
                out, inputs = np.empty((len(rows), statistics.shape[1])), rows_of(table, rows, None)
                call = ManyRows(inputs, out, Y[rows], weights[rows], tamed[rows])
                done = _tally[FLOAT64](self.address, 0.0, self.prints.address, call.address, spare)
                statistics[rows[:done]], rows = out[:done], rows[done:]
                if len(rows):
                    self.make_room()
        return statistics

    def known_of(self, table: Table) -> Array:
        """The statistics that these rows would be answered with."""
        nothing = np.zeros((table.shape[0], 1))
        return self.tally(table, nothing, nothing, nothing[:, 0], np.arange(len(nothing)))

    def emptied(self, schema: Schema, targets: Targets) -> "Keys":
        """With the same columns, units and priors, and no row counted."""
        state = self.state() | self.entries(slice(0)) | {"census": 0 * self.census}
        return self.from_state(schema, targets, state)

    def describe(self, table: Table) -> Array:
        """The statistics for the rows of a table that has been counted.

        A few get those of new keys, or the network would not learn what to answer for such.
        """
        statistics = self.known_of(table)
        as_new = sample_of(len(statistics), len(statistics) // ROWS_A_NEW_KEY)
        statistics[as_new] = self.of_new_keys()
        return statistics

    def of_new_keys(self) -> Array:
        """The statistics of a row none of whose keys has come before."""
        priors = np.pad(self.priors[self.has_labels :], (0, 1))[: self.outputs]
        return np.tile([*priors, 1.0], self.count)

    # Saving.

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """Only a checkpoint holds the keys that have too few rows to count."""
        own = {"columns": self.columns.tolist(), "ids": self.ids, "most": self.most}
        return own | super().state() | self.entries(self.counting() | checkpoint)

    @classmethod
    def from_state(cls, schema: Schema, targets: Targets, state: Mapping[str, Any]) -> "Keys":
        """The state may come from a file."""
        chosen = [integer("a column of keys", j, 0, schema.count - 1) for j in state["columns"]]
        integer("the columns of keys", len(chosen), 0, MOST_COLUMNS)
        table = cls(schema, chosen, targets, integer("max_categories", state["most"]))
        table.ids = [j for j in table.ids if j in state["ids"]]
        table.restore(state)
        count = len(state["keys"])
        for name, view in table.entries().items():
            restored(f"the keys' {name}", state[name], np.broadcast_to(0, (count, *view.shape[1:])))
        if (state["keys"] % PLACES >= table.count).any() or (state["uses"] < 0).any():
            raise ValueError("the keys do not fit their columns")
        table.hold(state)
        return table


_find, _find_prints = finder(Keys), finder(Fingerprints)


@inlined
def known(keys: Keys, slots: Integers, k: int) -> bool:
    """Whether a row's key `k` counts. Where values do not repeat, it needs three different rows."""
    if slots[k] < 0:
        return False
    is_enough = repeats(keys.census[k, VALUES], keys.census[k, REPEATED]) and not keys.has_words[k]
    return is_enough or is_varied(keys.slots.marks[slots[k]])


@compiled
def look_up(keys: Keys, cells: Vector64, names: Integers, slots: Integers) -> None:
    """Name the row's keys, and find their slots, which are −1 for new ones."""
    columns, combined, all_found = length(keys.columns), 0, True
    for k in each(columns):
        cell = cells[keys.columns[k]]
        value, tag = NO_VALUE, 0
        if not math.isnan(cell):
            value = int(np.floor(min(max(cell, -LARGEST_ID), LARGEST_ID)))
            tag = value_tag(cell) if keys.is_category[k] else value
        combined += ((tag & (VALUE_TAGS - 1)) + (value != NO_VALUE)) * keys.factors[k]
        names[k] = value * PLACES + k
        slots[k] = find(keys.slots, names[k])
        all_found &= known(keys, slots, k)
    if keys.count > columns:
        names[columns] = combined * PLACES + columns
        slots[columns] = find(keys.slots, names[columns]) if all_found else -1


@inlined
def _fold(tag: int) -> int:
    return tag // (TAGS // FOLDS)


@inlined
def _of_other_folds(keys: Keys, slot: int, block: int, fold: int) -> float:
    """With a fold of −1, of all."""
    record, summed = keys.records[slot], 0.0
    for other in range(FOLDS):
        summed += record[BLOCK * block + other] if other != fold else 0.0
    return summed


@inlined
def in_units(keys: Keys, output: int, amount: float) -> float:
    unit = keys.units[output]
    return min(max(amount / unit, -_FARTHEST), _FARTHEST) if unit > 0 else 0.0


@compiled
def describe(keys: Keys, slots: Integers, tag: int, out: Vector64, at: int) -> None:
    """Write a row's statistics from `out[at]` on."""
    for k in each(keys.count):
        is_known = known(keys, slots, k)
        weight = _of_other_folds(keys, slots[k], 0, _fold(tag)) if is_known else 0.0
        for i in each(keys.outputs):
            summed = _of_other_folds(keys, slots[k], 1 + i, _fold(tag)) if is_known else 0.0
            summed = keys.units[i] * summed + keys.origins[i] * weight
            out[at + i] = (summed + SHRINK * keys.priors[i + keys.has_labels]) / (weight + SHRINK)
        out[at + keys.outputs] = 1.0 / math.sqrt(1.0 + weight)
        at += keys.outputs + 1


@compiled
def doubt(keys: Keys, slots: Integers) -> float:
    """The variance, in squared units, of what the row's least known key may still add.

    It soon fades altogether, or it would swamp the errors of a key that is far smaller than most.
    """
    largest = 0.0
    for k in each(length(keys.columns)):
        rows = keys.slots.uses[slots[k]] if known(keys, slots, k) else 0
        largest = max(largest, keys.spreads[k] ** 2 / ((1.0 + rows) * (1.0 + (rows / _KNOWN) ** 4)))
    return largest


@inlined
def add_to_priors(keys: Keys, targets: Vector64, weight: float) -> None:
    """`targets` are by unit."""
    keys.prior_weight = min(keys.prior_weight + weight, keys.memory)
    for i in each(length(keys.priors)):
        keys.priors[i] += min(weight / keys.prior_weight, 1.0) * (targets[i] - keys.priors[i])


@compiled
def add_row(
    keys: Keys, names: Integers, slots: Integers, tag: int, mark: int, raw: Vector64, weight: float
) -> None:
    """Count the row that was looked up last. Its new keys join, as far as there is room.

    `raw` has its label, or its targets.
    """
    for k in each(keys.count):
        if slots[k] < 0:
            slots[k] = find(keys.slots, names[k])  # a tuple may not have been looked for
        if slots[k] < 0:
            slots[k] = join(keys.slots, names[k])
        if slots[k] < 0:
            continue
        count_use(keys.slots, slots[k], mark, keys.census[k], False)
        record, total = keys.records[slots[k]], _of_other_folds(keys, slots[k], 0, -1)
        for block in each(1 + keys.outputs if total > keys.memory else 0):
            for fold in range(FOLDS):
                record[BLOCK * block + fold] *= keys.memory / total
        record[_fold(tag)] += weight
        for i in each(keys.outputs):
            target = 1.0 * (raw[0] == i + 1) if keys.has_labels else raw[i]
            amount = in_units(keys, i, target - keys.origins[i])
            record[BLOCK * (1 + i) + _fold(tag)] += weight * amount


@entry_point(
    lambda real: (types.int64, real, types.int64, types.int64, array_type(types.int64, 2)),
    dtypes=ONLY_FLOAT64,
)
def _tally(address: int, like: float, prints_address: int, call_address: int, spare: Array) -> int:
    """The call has the tamed targets as `served`. Returns the rows done before room was needed."""
    keys, rows = _find(address, like), find_call(call_address, like)
    prints, names, slots = _find_prints(prints_address, like), view_of(spare)[0], view_of(spare)[1]
    for r in range(length(rows.cells)):
        weight, tag = rows.weights[r], row_tag(prints, rows.cells[r])
        if weight > 0 and not has_room(keys.slots, keys.count):
            return r
        look_up(keys, rows.cells[r], names, slots)
        describe(keys, slots, tag, rows.out[r], 0)
        if weight > 0:
            mark = mark_of(row_hash(rows, r, cells_hash(prints, rows, r, tag)))
            add_row(keys, names, slots, tag, mark, rows.served[r], weight)
    return length(rows.cells)
