"""Recent levels of the errors and of the targets, for all rows and by key, and their gains.

An answer is the network's output plus Σ gain·level. The gains are at least 0, sum to at most 1, and
are fitted by ridge to the errors of answers that were really given. So they suit the real delay
of the labels, and are 0 until something has been served.
"""

from kerceptron._core.counting import each, packs
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.keys import (
    LAST_ERROR,
    OUTPUTS,
    PER_OUTPUT,
    RECENT_ERROR,
    RECENT_TARGET,
    ROWS,
    SUM,
    WEIGHT,
    Keys,
    known,
)
from kerceptron._core.linalg import dot, rescale
from kerceptron._core.simd import fma, load, store
from kerceptron._core.structs import Integers, Matrix64, Saved, Struct, Vector64
from kerceptron._core.views import length

RATES = (1.0, 0.05, 0.003)  # of the levels of all rows
LEAST_SHARE = 0.1  # of a probability, that the levels must leave
_KEY_ERROR_RATE, _KEY_TARGET_RATE = 0.003, 0.5
_RIDGE, _MEMORY = 10.0, 5e4  # rows
_ENOUGH_EPISODES = 20.0  # until then, the gains must sum to less
_ROWS_A_SOLUTION, _MOVES = 16, 2


class Levels(Struct):
    count: int  # two for each rate, two for each key, and the last key's recent target
    rates: Vector64
    recent: Saved[Matrix64]  # by unit: its errors at each rate, then its targets less their mean

    gains: Saved[Vector64]
    total_gain: Saved[float]
    products: Saved[Matrix64]  # fading sums, of the levels with each other
    agreements: Saved[Vector64]  # of the levels with the errors
    energy: Saved[float]  # of the errors' squares
    evidence: Saved[float]  # of the weights
    episodes: Saved[float]  # how many delays the evidence spans, since errors within one are alike
    pending: Saved[int]  # rows since the last solution
    spare: Vector64


@compiled
def find_levels(
    levels: Levels, keys: Keys, slots: Integers, unit: int, output: float, out: Vector64, at: int
) -> float:
    """Write a unit's levels from `out[at]` on. Returns what they add to its `output`."""
    rates, recent = length(levels.rates), levels.recent[unit]
    for h in each(rates):
        out[at + h] = recent[h]
        out[at + rates + h] = keys.priors[unit] + recent[rates + h] - output
    first = OUTPUTS + PER_OUTPUT * (unit - keys.has_labels)
    for k in each(keys.count):
        place = at + 2 * (rates + k)
        if unit - keys.has_labels < keys.outputs and known(keys, slots, k):
            record = keys.records[slots[k]]
            out[place] = record[first + LAST_ERROR]
            out[place + 1] = record[first + RECENT_ERROR]
            recent_target = record[first + SUM] / record[WEIGHT] + record[first + RECENT_TARGET]
            out[place + 2] = recent_target - output  # only the last key's stays
        else:
            out[place] = out[place + 1] = out[place + 2] = 0.0
    added = 0.0
    for f in each(levels.count if levels.total_gain > 0 else 0):
        added += levels.gains[f] * out[at + f]
    return added


@compiled
def follow(
    levels: Levels,
    keys: Keys,
    slots: Integers,
    unit: int,
    target: float,
    error: float,
    trust: float,
) -> None:
    """Take in the network's error on a new row, whose keys have counted it."""
    rates, recent = length(levels.rates), levels.recent[unit]
    for h in each(rates):
        recent[h] += trust * levels.rates[h] * (error - recent[h])
        excess = target - keys.priors[unit]
        recent[rates + h] += trust * levels.rates[h] * (excess - recent[rates + h])
    first = OUTPUTS + PER_OUTPUT * (unit - keys.has_labels)
    for k in each(keys.count if unit - keys.has_labels < keys.outputs else 0):
        if slots[k] >= 0:
            record = keys.records[slots[k]]
            record[first + LAST_ERROR] += trust * (error - record[first + LAST_ERROR])
            share = trust * max(_KEY_ERROR_RATE, 1.0 / (record[ROWS] + 2.0))
            record[first + RECENT_ERROR] += share * (error - record[first + RECENT_ERROR])
            share = trust * _KEY_TARGET_RATE
            excess = target - record[first + SUM] / record[WEIGHT]
            record[first + RECENT_TARGET] += share * (excess - record[first + RECENT_TARGET])


@compiled
def add_evidence(
    levels: Levels, served: Vector64, at: int, error: float, unit: float, weight: float
) -> None:
    """An answer had the levels from `served[at]` on, and the network's output then this `error`.

    Both are measured in `unit`s.
    """
    found = levels.spare
    for f in each(levels.count):
        found[f] = served[at + f] / unit
    for f in each(levels.count):
        row, factor = levels.products[f], weight * found[f]
        for j in packs(found, levels.count):
            store(row, j, fma(load(found, j), factor, load(row, j)))
        levels.agreements[f] += factor * error / unit
    levels.energy += weight * (error / unit) ** 2


@inlined
def _move_gain(levels: Levels, ridge: float) -> None:
    """Move gain from the level that gains least by it to the one that gains most, as in SMO.

    What the gains lack to their most is a further level, at `count`, that is always 0.
    """
    gains, products, count = levels.gains, levels.products, levels.count
    gains[count] = 0.0
    most = min(levels.episodes / _ENOUGH_EPISODES, 1.0) ** 2
    taker = giver = count
    best, worst = 0.0, 0.0 if levels.total_gain < most else 1e300
    for f in each(count):
        slope = levels.agreements[f] - dot(products[f], gains, count) - ridge * gains[f]
        if slope > best:
            taker, best = f, slope
        if slope < worst and gains[f] > 0:
            giver, worst = f, slope
    gains[count] = max(most - levels.total_gain, 0.0)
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
def end_evidence(levels: Levels, weight: float, delay: int) -> None:
    """After the last unit of a served row. Now and then the gains follow the evidence."""
    levels.evidence += weight
    levels.episodes += 1.0 / (1.0 + delay)
    levels.pending += 1
    if levels.pending < _ROWS_A_SOLUTION:
        return
    levels.pending = 0
    for _ in each(_MOVES):
        _move_gain(levels, _RIDGE * levels.energy / levels.evidence)
    kept = 1.0 - _ROWS_A_SOLUTION / _MEMORY
    for f in each(levels.count):
        rescale(levels.products[f], kept, levels.count)
    rescale(levels.agreements, kept, levels.count)
    levels.energy *= kept
    levels.evidence *= kept
