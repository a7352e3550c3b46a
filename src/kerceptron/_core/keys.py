"""What is known of each key: a category, an id, or the tuple of all those in a row.

A key gives the network its mean target, shrunk towards that of all rows, and 1/√(1 + its rows).
Both are from before the row, as CatBoost's ordered statistics are, so no row sees its own label.
A row keeps its statistics for rehearsal, and one that comes again has its own label left out.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from kerceptron._core.additive import LEAST_USES
from kerceptron._core.counting import each
from kerceptron._core.jit import ONLY_FLOAT64, array_type, compiled, entry_point, inlined
from kerceptron._core.layout import Slots
from kerceptron._core.slots import find, has_room, join
from kerceptron._core.structs import Integers, Matrix64, Struct, Vector64, finder
from kerceptron._core.views import length, view_of

Array = NDArray[Any]

# A key's record starts with these.
ROWS, WEIGHT, OUTPUTS = range(3)
# For each output there follow the sum of the targets, and what levels.py keeps.
SUM, LAST_ERROR, RECENT_ERROR, RECENT_TARGET, PER_OUTPUT = range(5)

ALL_ROWS, NEW_ROWS = range(2)
SHRINK = 2.0  # the weight, in rows, of the mean of all targets in that of a key
# Where more rows than this share bring a new value, as e-mail addresses do, a key counts only once
# it has come three times. So a saved model needs none of the others.
MOST_NEW = 0.8

# A key is its value times `PLACES`, plus its place among the row's keys.
PLACES = 64
LARGEST_ID = 2.0**53
NO_VALUE = -(2**54)  # "missing" is a value like any other
TAGS = 1 << 28  # the fraction of a category's cell counts in these


class Keys(Struct):
    slots: Slots
    records: Matrix64
    count: int  # a row's keys: those of the columns, and then their tuple if they are several
    columns: Integers
    is_category: Integers  # or else it holds whole numbers
    has_words: Integers  # for each of a row's keys; if so, it needs three rows, as its words do
    factors: Integers  # a tuple is the sum of its members' tags, times these
    has_labels: int  # if so, unit 0 is left out, since the others imply it
    outputs: int  # how many units have statistics
    priors: Vector64  # each unit's mean target
    prior_weight: float
    memory: float  # the largest weight of a mean, at which its earlier rows begin to fade
    counts: Matrix64  # for each of a row's keys, how many rows have come, and how many were new


find_keys = finder(Keys)


@inlined
def _least_rows(keys: Keys, k: int) -> int:
    repeats = keys.counts[k, NEW_ROWS] + 8 < MOST_NEW * keys.counts[k, ALL_ROWS]
    return 1 if repeats and not keys.has_words[k] else LEAST_USES


@inlined
def known(keys: Keys, slots: Integers, k: int) -> bool:
    """Whether a row's key `k` counts."""
    return slots[k] >= 0 and keys.records[slots[k], ROWS] >= _least_rows(keys, k)


@compiled
def look_up(keys: Keys, cells: Vector64, names: Integers, slots: Integers) -> None:
    """Name the row's keys, and find their slots, which are −1 for new ones."""
    columns, combined, all_found = length(keys.columns), 0, True
    for k in each(columns):
        cell = cells[keys.columns[k]]
        value, tag = NO_VALUE, 0
        if not math.isnan(cell):
            whole = np.floor(min(max(cell, -LARGEST_ID), LARGEST_ID))
            value = int(whole)
            tag = int((cell - whole) * TAGS) if keys.is_category[k] else value
        combined += ((tag & (TAGS - 1)) + (value != NO_VALUE)) * keys.factors[k]
        names[k] = value * PLACES + k
        slots[k] = find(keys.slots, names[k])
        all_found &= known(keys, slots, k)
    if keys.count > columns:
        names[columns] = combined * PLACES + columns
        slots[columns] = find(keys.slots, names[columns]) if all_found else -1


@inlined
def _target(keys: Keys, raw: Vector64, output: int) -> float:
    return 1.0 * (raw[0] == output + 1) if keys.has_labels else raw[output]


@compiled
def describe(
    keys: Keys, slots: Integers, out: Vector64, at: int, raw: Vector64, left_out: float
) -> None:
    """Write the statistics from `out[at]` on, less a weight of `left_out` of the targets `raw`."""
    for k in each(keys.count):
        is_known = known(keys, slots, k)
        record = keys.records[max(slots[k], 0)]
        own = 0.0
        if is_known and left_out > 0:
            is_known = record[ROWS] - 1.0 >= _least_rows(keys, k)
            own = min(left_out, record[WEIGHT])
        weight = record[WEIGHT] - own if is_known else 0.0
        for i in each(keys.outputs):
            prior = keys.priors[i + keys.has_labels]
            summed = record[OUTPUTS + PER_OUTPUT * i + SUM] if is_known else 0.0
            if is_known and own > 0:
                summed -= own * _target(keys, raw, i)
            out[at + i] = (summed + SHRINK * prior) / (weight + SHRINK)
        out[at + keys.outputs] = 1.0 / math.sqrt(1.0 + weight)
        at += keys.outputs + 1


@compiled
def add_row(
    keys: Keys, names: Integers, slots: Integers, raw: Vector64, weight: float, units: int
) -> None:
    """Count the row that was looked up last. Its new keys join, as far as there is room.

    The priors of so many `units` follow it.
    """
    keys.prior_weight = min(keys.prior_weight + weight * (units > 0), keys.memory)
    for i in each(units):
        target = 1.0 * (raw[0] == i) if keys.has_labels else raw[i]
        keys.priors[i] += min(weight / keys.prior_weight, 1.0) * (target - keys.priors[i])
    for k in each(keys.count):
        if slots[k] < 0:
            slots[k] = find(keys.slots, names[k])  # a tuple may not have been looked for
        keys.counts[k, ALL_ROWS] += 1.0
        if slots[k] < 0:
            keys.counts[k, NEW_ROWS] += 1.0
            slots[k] = join(keys.slots, names[k])
        if slots[k] >= 0:
            record = keys.records[slots[k]]
            kept = keys.memory / record[WEIGHT] if record[WEIGHT] > keys.memory else 1.0
            record[ROWS] += 1.0
            record[WEIGHT] = kept * record[WEIGHT] + weight
            for i in each(keys.outputs):
                at = OUTPUTS + PER_OUTPUT * i + SUM
                record[at] = kept * record[at] + weight * _target(keys, raw, i)


def _arguments(real: Any) -> tuple[Any, ...]:
    given = array_type(real, 2, readonly=True)
    weights, spare = array_type(real, 1, readonly=True), array_type(types.int64, 2)
    return types.int64, given, given, weights, spare, array_type(real, 2)


@entry_point(_arguments, dtypes=ONLY_FLOAT64)
def tally_rows(address: int, X: Array, Y: Array, weights: Array, spare: Array, out: Array) -> int:
    """Write each row's statistics, and then count it if it has a weight. The priors stand still.

    Returns how many rows were done before the table needed room.
    """
    keys, names, slots = find_keys(address, out), view_of(spare)[0], view_of(spare)[1]
    for r in range(X.shape[0]):
        if weights[r] > 0 and not has_room(keys.slots, keys.count):
            return r
        look_up(keys, view_of(X)[r], names, slots)
        describe(keys, slots, view_of(out)[r], 0, view_of(Y)[r], 0.0)
        if weights[r] > 0:
            add_row(keys, names, slots, view_of(Y)[r], weights[r], 0)
    return X.shape[0]
