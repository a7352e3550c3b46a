"""*Levels*: recent means of the errors and of the targets, for all rows and by key, with gains.

An answer is the network's output plus Σ gain·level. The gains are at least 0, and sum to at most 1.
They are a ridge regression of each new row's error on the levels *as they stood a delay ago*, which
is what a service with late labels would have had. So every level has a second copy, which is
refreshed when it is first touched in a new period of twice the delay.

A key keeps its last three rows. A row with the tag of one of them goes without that key's levels.
"""

import numpy as np

from kerceptron._core.linalg import dot, rescale
from kerceptron._description import FLOAT64, Array
from kerceptron._jit.counting import each, packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import fma, load, store
from kerceptron._jit.structs import Integers, Matrix64, Saved, Struct, Vector64, padded_zeros
from kerceptron._jit.views import length
from kerceptron._model.fingerprints import TAGS
from kerceptron._model.keys import BLOCK, FOLDS, Keys, in_units, known

LONG_DELAY = 2048  # rows, for a model that was told none
RATES = (1.0, 0.05, 0.003)  # of the levels of all rows
COMMON = 2 * len(RATES)  # those of the errors, and then of the targets. Each key's two follow
LEAST_SHARE = 0.1  # of a probability, that the levels must leave
RECENT = 3
FADE = 0.5  # the weight of one of a key's rows, over that of its next
# In a record's first block: the tags of its rows, plus 1, from the newest on. Then the copy's.
ROW_TAGS, COPY_TAGS, PERIOD = FOLDS, FOLDS + RECENT, FOLDS + 2 * RECENT
# In an output's block: those rows' errors and targets, and then the copy's two levels.
ERRORS, TARGETS, COPY = FOLDS, FOLDS + RECENT, FOLDS + 2 * RECENT
_RIDGE, _LEAST_MEMORY, _MEMORY = 10.0, 500, 5e4  # rows
# All rows of a period meet the same copies, so a long period tells little about them.
_CAUTION, _CAUTIOUS_DELAY = 3.0, 500
_ROWS_A_SOLUTION, _MOVES = 16, 2


class Levels(Struct):
    count: int
    rates: Vector64
    recent: Saved[Matrix64]  # by unit: its errors at each rate, then its targets less their mean
    copy: Saved[Matrix64]
    period: int  # in rows
    periods: Saved[int]  # how many have begun

    gains: Saved[Vector64]
    total_gain: Saved[float]
    products: Saved[Matrix64]  # fading sums, of the levels with each other
    agreements: Saved[Vector64]  # of the levels with the errors
    energy: Saved[float]  # of the errors' squares
    evidence: Saved[float]  # of the weights
    pending: Saved[int]  # rows since the last solution
    caution: float  # a penalty on how far the common levels stray from their copies

    def __init__(self, units: int, keys: int, delay: int | None) -> None:
        super().__init__()
        self.rates, self.count = np.array(RATES), COMMON + 2 * keys
        self.recent, self.copy = np.zeros((2, units, COMMON))
        for name in ("gains", "agreements"):
            setattr(self, name, padded_zeros(FLOAT64, self.count + 1))
        self.products = padded_zeros(FLOAT64, self.count + 1, self.count + 1)
        # A copy's age runs from 0 to the period, and so is the delay on average.
        self.delay = LONG_DELAY if delay is None else delay
        self.period = 2 * self.delay + 1
        self.caution = _CAUTION * self.delay / (self.delay + _CAUTIOUS_DELAY)

    def rescale(self, factor: float) -> None:
        """The evidence is in spreads, and an error is now this many times as many of those."""
        self.products *= factor**2
        self.agreements *= factor**2
        self.energy *= factor**2

    def take_over(self, old: "Levels", keeps_gains: bool) -> None:
        more = [(0, len(self.recent) - len(old.recent)), (0, 0)]
        common = {name: np.pad(getattr(old, name), more) for name in ("recent", "copy")}
        self.restore((old if keeps_gains else self).state() | common | {"periods": old.periods})


def change_units(keys: Keys, origins: Array, units: Array) -> None:
    """Of the keys' records, with the levels in them."""
    factors, offsets = keys.change_units(origins, units)
    own = keys.blocks()[:, 1:, FOLDS:]
    is_target = np.isin(np.arange(FOLDS, BLOCK), [*range(TARGETS, COPY), COPY + 1])
    own[...] = np.clip(factors * own + offsets * is_target, -1e12, 1e12)


@inlined
def _recent_means(keys: Keys, slot: int, output: int) -> tuple[float, float]:
    """A key's error and target, in its units."""
    record, at = keys.records[slot], BLOCK * (1 + output)
    errors = targets = total = 0.0
    weight = 1.0
    for row in range(RECENT):
        if record[ROW_TAGS + row] != 0:
            errors += weight * record[at + ERRORS + row]
            targets += weight * record[at + TARGETS + row]
            total += weight
        weight *= FADE
    return errors / max(total, 1e-30), targets / max(total, 1e-30)


@inlined
def _are_others(keys: Keys, slot: int, first: int, tag: int) -> bool:
    """Whether a key has rows, and none with this tag. Their tags begin at `first`."""
    record = keys.records[slot]
    are_others = record[first] != 0
    for row in range(RECENT):
        are_others &= record[first + row] != tag + 1
    return are_others


@compiled
def find_levels(
    levels: Levels,
    keys: Keys,
    slots: Integers,
    tag: int,
    unit: int,
    output: float,
    is_late: bool,
    found: Vector64,
) -> float:
    """What the levels, or their copies, add to a unit's `output`. They are written to `found`."""
    rates, i = length(levels.rates), unit - keys.has_labels
    common = levels.copy[unit] if is_late else levels.recent[unit]
    for h in each(rates):
        found[h] = common[h]
        found[rates + h] = keys.priors[unit] + common[rates + h] - output
    for k in each(keys.count):
        found[COMMON + 2 * k] = found[COMMON + 2 * k + 1] = 0.0
        is_known = i < keys.outputs and known(keys, slots, k)
        if is_known and _are_others(keys, slots[k], COPY_TAGS if is_late else ROW_TAGS, tag):
            if is_late:
                record, at = keys.records[slots[k]], BLOCK * (1 + i) + COPY
                error, target = 1.0 * record[at], 1.0 * record[at + 1]
            else:
                error, target = _recent_means(keys, slots[k], i)
            found[COMMON + 2 * k] = keys.units[i] * error
            found[COMMON + 2 * k + 1] = keys.origins[i] + keys.units[i] * target - output
    added = 0.0
    for f in each(levels.count if levels.total_gain > 0 else 0):
        added += levels.gains[f] * found[f]
    return added


@inlined
def foreseen_error(levels: Levels, unit: int) -> float:
    """What the common levels of a delay ago add to an output, whatever that is."""
    added = 0.0
    for h in each(length(levels.rates)):
        added += levels.gains[h] * levels.copy[unit, h]
    return added


@compiled
def refresh_copies(levels: Levels, keys: Keys, slots: Integers, position: int) -> None:
    """Before a row at this position in the stream is learned."""
    begins = levels.periods != position // levels.period + 1
    levels.periods = position // levels.period + 1
    for unit in each(length(levels.recent) if begins else 0):
        for f in range(COMMON):
            levels.copy[unit, f] = levels.recent[unit, f]
    for k in each(keys.count):
        record = keys.records[max(slots[k], 0)]
        if slots[k] >= 0 and record[PERIOD] != levels.periods % TAGS:
            record[PERIOD] = levels.periods % TAGS
            for row in range(RECENT):
                record[COPY_TAGS + row] = record[ROW_TAGS + row]
            for i in each(keys.outputs):
                at = BLOCK * (1 + i) + COPY
                record[at], record[at + 1] = _recent_means(keys, slots[k], i)


@compiled
def follow(
    levels: Levels,
    keys: Keys,
    slots: Integers,
    tag: int,
    targets: Vector64,
    outputs: Vector64,
    weight: float,
) -> None:
    """Take in a new row, whose keys have counted it. Its targets and outputs are by unit."""
    rates, trust = length(levels.rates), min(weight, 1.0)
    for unit in range(keys.has_labels, length(keys.priors)):
        recent, excess = levels.recent[unit], targets[unit] - keys.priors[unit]
        for h in each(rates):
            recent[h] += trust * levels.rates[h] * (targets[unit] - outputs[unit] - recent[h])
            recent[rates + h] += trust * levels.rates[h] * (excess - recent[rates + h])
    for k in each(keys.count):
        if slots[k] < 0:
            continue
        record = keys.records[slots[k]]
        if record[ROW_TAGS] == 0:  # a new key had no levels when this period began
            record[PERIOD] = levels.periods % TAGS
        for row in range(RECENT - 1, 0, -1):
            record[ROW_TAGS + row] = record[ROW_TAGS + row - 1]
        record[ROW_TAGS] = tag + 1
        for i in each(min(keys.outputs, length(keys.priors) - keys.has_labels)):
            at, output = BLOCK * (1 + i), outputs[i + keys.has_labels]
            for row in range(RECENT - 1, 0, -1):
                record[at + ERRORS + row] = record[at + ERRORS + row - 1]
                record[at + TARGETS + row] = record[at + TARGETS + row - 1]
            error = trust * (targets[i + keys.has_labels] - output)
            record[at + ERRORS] = in_units(keys, i, error)
            record[at + TARGETS] = in_units(keys, i, output + error - keys.origins[i])


@compiled
def add_evidence(
    levels: Levels, unit: int, found: Vector64, error: float, spread: float, weight: float
) -> None:
    """An output with the levels in `found` had this `error`. Both are measured in `spread`s."""
    rescale(found, 1.0 / spread, levels.count)
    for f in each(levels.count):
        row, factor = levels.products[f], weight * found[f]
        for j in packs(found, levels.count):
            store(row, j, fma(load(found, j), factor, load(row, j)))
        levels.agreements[f] += factor * error / spread
    for f in range(COMMON):
        strayed = (levels.recent[unit, f] - levels.copy[unit, f]) / spread
        levels.products[f, f] += levels.caution * weight * strayed * strayed
    levels.energy += weight * (error / spread) ** 2


@inlined
def _move_gain(levels: Levels, ridge: float) -> None:
    """Move gain from the level that gains least by it to the one that gains most, as in SMO.

    What the gains lack to 1 is a further level, at `count`, that is always 0.
    """
    gains, products, count = levels.gains, levels.products, levels.count
    gains[count] = 0.0
    taker = giver = count
    best, worst = 0.0, 0.0 if levels.total_gain < 1 else 1e300
    for f in each(count):
        slope = levels.agreements[f] - dot(products[f], gains, count)
        slope -= ridge * gains[f]
        if slope > best:
            taker, best = f, slope
        if slope < worst and gains[f] > 0:
            giver, worst = f, slope
    gains[count] = max(1.0 - levels.total_gain, 0.0)
    curvature = products[taker, taker] + products[giver, giver] - 2.0 * products[taker, giver]
    curvature += ridge * ((taker < count) + (giver < count))
    if best > worst and curvature > 0:
        moved = min((best - worst) / curvature, gains[giver])
        gains[taker] += moved
        gains[giver] -= moved
    gains[count] = 0.0
    levels.total_gain = 0.0
    for f in each(count):
        levels.total_gain += gains[f]


@compiled
def end_evidence(levels: Levels, weight: float, position: int) -> None:
    """After the last unit of a row. Now and then the gains follow the evidence."""
    levels.evidence += weight
    levels.pending += 1
    if levels.pending < _ROWS_A_SOLUTION:
        return
    levels.pending = 0
    for _ in each(_MOVES):
        _move_gain(levels, _RIDGE * levels.energy / levels.evidence)
    memory = min(_LEAST_MEMORY + position / 4, _MEMORY)  # a young network soon changes
    kept = 1.0 - _ROWS_A_SOLUTION / memory
    for f in each(levels.count):
        rescale(levels.products[f], kept, levels.count)
    rescale(levels.agreements, kept, levels.count)
    levels.energy *= kept
    levels.evidence *= kept
