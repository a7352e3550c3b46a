"""Conformal prediction intervals: a scale for each row's error, and the errors in such scales.

The scale's logarithm is a sum of splines, of each input and of the prediction, plus a term for each
category and a level that follows the latest errors. It descends the Laplace likelihood, whose
gradient is |error|/scale − 1.
A poor scale costs only width, since the quantiles of the scaled errors give the coverage.

Where the noise is steady, following it only makes the scale jitter. So the level counts, and the
splines hurry, only as far as the latest errors have foretold the next: that is the unrest.

That scale is of the error just before learning. A late answer's is larger by a factor, whose
logarithm is the *lateness*. It tilts with the scale, since a surprise may add to all rows alike or
multiply them. The errors kept are those of late answers, in the scales that came with them. Within
a delay they are much alike, so only a sample is kept, which spans many delays.

A row that comes again, as in a second epoch, has too small an error. A Bloom filter keeps it out.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._columns.values import LARGEST
from kerceptron._core.slots import mixed
from kerceptron._description import FLOAT64, Array, integer
from kerceptron._jit.counting import each, packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import Pack, fma, load, magnitude, maximum, minimum, store, total
from kerceptron._jit.structs import Integers, Matrix64, Saved, Struct, Vector64, padded_zeros
from kerceptron._jit.views import bits_of, length, prefetch
from kerceptron._model.fingerprints import VALUE_TAGS, value_tag

KEPT_ERRORS = 2048
_CATEGORY_TERMS = 1024
FILTER_WORDS, FILTER_ROWS = 1 << 15, 1 << 15  # each of two filters has half the words
_FULL = 2 * FILTER_ROWS  # hashes
_FIRST_WORDS = 1 << 11
_MOST_CONFLICTS = 0.1
_FILTER_BITS = 4
KNOTS = 5  # of an input, one standard deviation apart
OUTPUT_KNOTS = 8  # a pack of them
_LAST_KNOT = (KNOTS - 1) / 2
_LARGEST_GRADIENT = 4.0
_LOWEST_LOG, _HIGHEST_LOG = -14.0, 5.0
_UNREST_RATE, _CALM_STEP_FACTOR = 0.04, 0.15
# The columns of `Intervals.levels`.
SLOW, QUICK, UNREST, _LATENESS, _TILT, _USUAL_LOG, _CANDIDATE, _VOTES, _LEVELS = range(9)
_ELECTED = 64  # votes
UNKNOWN = LARGEST  # a distance from an earlier atom
_DELAYS_KEPT = 32
_STAND_IN_STRIDE, _WIDEST_EXCESS = 8, 3.0
_LATENESS_DELAYS, _HIGHEST_LATENESS_RATE = 12, 0.005  # its memory
_TILT_PACE = 3.0  # since the scales' logarithms differ by much less than 1
_YOUNG_ROWS = 200
_QUICK_ROWS = 14  # the quick level's memory


class Intervals(Struct):
    by_input: Saved[Matrix64]  # (targets · KNOTS, inputs)
    by_output: Saved[Matrix64]  # (targets, OUTPUT_KNOTS)
    by_category: Saved[Vector64]  # hashed, a power of two of them
    levels: Saved[Matrix64]  # a row for each target
    errors: Saved[Matrix64]  # a ring, (rows, targets)
    atoms: Saved[Vector64]  # by target: 0, or the value that most rows have had of late
    distances: Saved[Matrix64]  # from it to the ring's answers, negative where it was the target
    recorded: Saved[int]  # how many rows have entered it
    drawn: Saved[int]  # those of a stream, since one of its targets last began to vary
    filter: Integers  # two Bloom filters, in alternate words
    filtered: int  # hashes
    filter_room: int  # for so many, before it must grow
    new_rows: Saved[int]
    conflicts: Saved[int]  # those of them whose cells had come with other targets
    numbers: int
    output_knots: Vector64  # in units of their spacing
    output_spacing: float
    input_rate: float
    output_rate: float
    category_rate: float
    slow_rate: float
    quick_rate: float
    quick_fade: float
    most_unrest: float
    delay: float
    least_error: float  # or the errors of exactly 0 would draw the scales apart without end

    def __init__(self, numbers: int, targets: int, delay: int) -> None:
        super().__init__()
        self.numbers = numbers
        self.by_input = padded_zeros(FLOAT64, numbers, targets * KNOTS)
        self.by_output = padded_zeros(FLOAT64, OUTPUT_KNOTS, targets)
        self.by_category = np.zeros(_CATEGORY_TERMS)
        self.levels = np.zeros((targets, _LEVELS))
        self.errors, self.distances = np.zeros((2, KEPT_ERRORS, targets))
        self.atoms = np.zeros(targets)
        self.filter = np.zeros(_FIRST_WORDS if targets else 0, np.int64)
        self.filter_room = _FIRST_WORDS // 2
        self.output_knots, self.output_spacing = np.arange(-3.0, 5.0), 0.7
        self.set_rates(1.0)
        self.set_delay(delay)

    def grow(self) -> None:
        """A word's place is the last bits of a hash, so each copy of the filter has all entries."""
        self.filter = np.tile(self.filter, FILTER_WORDS // max(len(self.filter), 1))
        self.filter_room = np.iinfo(np.int64).max

    def set_delay(self, delay: int) -> None:
        """A late answer cannot follow the latest errors."""
        self.delay, self.most_unrest = delay, _QUICK_ROWS / (_QUICK_ROWS + delay)

    def set_rates(self, factor: float, *, in_order: bool = True) -> None:
        """Only rows `in_order` have a level to follow."""
        self.input_rate = factor * 0.03 / max(self.numbers, 8)
        self.output_rate = self.category_rate = factor * 0.02
        self.slow_rate = factor * 0.01
        self.quick_rate, self.quick_fade = 0.08 * in_order, 0.93

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """Only a checkpoint tells which rows have come."""
        places = np.flatnonzero(self.filter[: FILTER_WORDS * checkpoint])
        own = {
            "places": places,
            "words": self.filter[places],
            "filtered": self.filtered * checkpoint,
        }
        state = super().state()
        if not checkpoint:  # a candidate may be one row's target
            state["levels"][:, _CANDIDATE] = self.atoms
        return state | own

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.filtered = integer("the rows filtered", state["filtered"], 0)
        if state["places"].max(initial=0) >= _FIRST_WORDS:
            self.grow()
        self.filter[state["places"]] = state["words"]

    def take_over(self, old: "Intervals", origins: Array) -> None:
        """`origins` is each value's old position, or −1."""
        kept = np.flatnonzero(origins >= 0)
        self.by_input[:, kept] = old.by_input[:, origins[kept]]
        self.restore(old.state() | {"by_input": self.by_input})

    def held_errors(self) -> dict[str, Any]:
        """A part of the state, which may later replace that of another."""
        state = self.state(checkpoint=False)
        return {name: state[name] for name in ("errors", "atoms", "distances", "recorded")}

    def take_errors(self, held: dict[str, Any]) -> None:
        self.restore(self.state() | held)


@inlined
def _hat(offset: Pack) -> Pack:
    return maximum(1.0 - magnitude(offset), 0.0)


@inlined
def _output_hats(intervals: Intervals, output: float) -> Pack:
    knots = intervals.output_knots
    position = min(max(output / intervals.output_spacing, knots[0]), knots[OUTPUT_KNOTS - 1])
    return _hat(load(knots, 0) - position)


@inlined
def _input_position(z: Vector64, j: int) -> Pack:
    return minimum(maximum(load(z, j), -_LAST_KNOT), _LAST_KNOT) + _LAST_KNOT


@inlined
def category_place(intervals: Intervals, column: int, cell: float) -> int:
    tag = bits_of(value_tag(cell) / VALUE_TAGS) if cell == cell else 1
    return mixed(mixed(tag) + column) & (length(intervals.by_category) - 1)


@compiled
def error_scale(
    intervals: Intervals, z: Vector64, target: int, output: float, categories: float
) -> float:
    """The mean absolute error to expect of a row with the standardised values `z`.

    It is in the network's units. `categories` is the sum of their terms.
    """
    terms = _output_hats(intervals, output) * load(intervals.by_output[target], 0)
    for j in packs(z, intervals.numbers):
        position = _input_position(z, j)
        for knot in range(KNOTS):
            weights = intervals.by_input[target * KNOTS + knot]
            terms = fma(_hat(position - knot), load(weights, j), terms)
    levels = intervals.levels[target]
    logarithm = total(terms) + categories + levels[SLOW] + levels[UNREST] * levels[QUICK]
    return math.exp(min(max(logarithm, _LOWEST_LOG), _HIGHEST_LOG))


@compiled
def learn_scale(
    intervals: Intervals,
    z: Vector64,
    target: int,
    output: float,
    error: float,
    scale: float,
    share: float,
) -> float:
    """`scale` is the row's, of whose square `error_scale` gave that share. `error` is in its units.

    Returns the gradient, for the terms of its categories.
    """
    gradient = share * min(max(abs(error), intervals.least_error) / scale - 1.0, _LARGEST_GRADIENT)
    if scale <= math.exp(_LOWEST_LOG) if gradient < 0 else scale >= math.exp(_HIGHEST_LOG):
        return 0.0
    levels, by_output = intervals.levels[target], intervals.by_output[target]
    unrest = levels[UNREST] + _UNREST_RATE * gradient * levels[QUICK]
    levels[UNREST] = min(max(unrest, 0.0), intervals.most_unrest)
    levels[QUICK] = intervals.quick_fade * levels[QUICK] + intervals.quick_rate * gradient
    youth = _YOUNG_ROWS / (_YOUNG_ROWS + intervals.recorded)
    damped = gradient * max(levels[UNREST], youth, _CALM_STEP_FACTOR)
    levels[SLOW] += intervals.slow_rate * damped
    step = intervals.output_rate * damped
    store(by_output, 0, fma(_output_hats(intervals, output), step, load(by_output, 0)))
    step = intervals.input_rate * damped
    for j in packs(z, intervals.numbers):
        position = _input_position(z, j)
        for knot in range(KNOTS):
            weights = intervals.by_input[target * KNOTS + knot]
            store(weights, j, fma(_hat(position - knot), step, load(weights, j)))
    return gradient


@inlined
def _excess(levels: Vector64, scale: float) -> float:
    """Of this scale's logarithm over the usual one."""
    return min(max(math.log(scale) - levels[_USUAL_LOG], -_WIDEST_EXCESS), _WIDEST_EXCESS)


@inlined
def late_scale(intervals: Intervals, target: int, scale: float) -> float:
    """`scale` is in spreads. A late answer is no better, though it seems so while errors fall."""
    levels = intervals.levels[target]
    return scale * math.exp(max(levels[_LATENESS] + levels[_TILT] * _excess(levels, scale), 0.0))


@inlined
def _stride(intervals: Intervals) -> float:
    """It doubles each time that the ring has filled."""
    rounds = min(intervals.drawn // KEPT_ERRORS, 32)
    return max(min(1 << rounds, _DELAYS_KEPT * intervals.delay / KEPT_ERRORS), 1.0)


@inlined
def is_drawn(intervals: Intervals, position: int, is_late: bool) -> bool:
    """Whether to keep the error of the row at this position in the stream.

    Once the ring is full, an error just before learning seldom stands in for a late one.
    """
    factor = 1 if is_late or intervals.drawn < KEPT_ERRORS else _STAND_IN_STRIDE
    return (mixed(position + 1) >> 31) * _stride(intervals) * factor < 2.0**32


@inlined
def vote(intervals: Intervals, target: int, y: float) -> None:
    """Boyer and Moore's majority vote, with a short memory. Without a majority, a 0 wins."""
    levels, atom = intervals.levels[target], intervals.atoms[target]
    if levels[_VOTES] <= 0:
        levels[_CANDIDATE], atom = y, 0.0 if y == 0 else atom
    levels[_VOTES] = min(levels[_VOTES] + (1.0 if y == levels[_CANDIDATE] else -1.0), _ELECTED)
    atom = levels[_CANDIDATE] if levels[_VOTES] == _ELECTED else atom
    if atom != intervals.atoms[target]:
        intervals.atoms[target] = atom
        for place in each(length(intervals.distances)):
            intervals.distances[place, target] = UNKNOWN


@inlined
def keep_error(intervals: Intervals, target: int, y: float, answer: float, scale: float) -> None:
    """A row's targets come in their order. The ring's length is a power of two."""
    intervals.recorded += target == 0
    place = (intervals.recorded - 1) & (length(intervals.errors) - 1)
    intervals.errors[place, target] = min(max((y - answer) / scale, -LARGEST), LARGEST)
    atom = intervals.atoms[target]
    intervals.distances[place, target] = math.copysign(answer - atom, -1.0 if y == atom else 1.0)


@inlined
def learn_lateness(
    intervals: Intervals, target: int, late: float, now: float, scale: float, delay: int
) -> None:
    """A drawn row's two errors, each in its own scale, should be equally large.

    `scale` is the one from which the late answer's band was made.
    """
    levels = intervals.levels[target]
    rate = min(_stride(intervals) / (_LATENESS_DELAYS * max(delay, 1)), _HIGHEST_LATENESS_RATE)
    step = rate * (min(abs(late), _LARGEST_GRADIENT) - min(abs(now), _LARGEST_GRADIENT))
    share = 1.0 / min(intervals.drawn + 1, KEPT_ERRORS)
    levels[_USUAL_LOG] += share * (math.log(scale) - levels[_USUAL_LOG])
    levels[_LATENESS] = min(max(levels[_LATENESS] + step, 0.0), -_LOWEST_LOG)
    tilt = levels[_TILT] + _TILT_PACE * step * _excess(levels, scale)
    levels[_TILT] = min(max(tilt, -1.0), 1.0)


@inlined
def _first_word(intervals: Intervals, hashed: int) -> int:
    return (hashed >> 36) & (length(intervals.filter) - 2)


@inlined
def fetch_words(intervals: Intervals, of_cells: int, hashed: int) -> None:
    """Ask for them before the network's step, so that they are there after it."""
    if length(intervals.filter):
        prefetch(intervals.filter, _first_word(intervals, of_cells))
        prefetch(intervals.filter, _first_word(intervals, hashed))


@inlined
def _has_come(intervals: Intervals, hashed: int) -> bool:
    """Enter a hash in the filter that is filling. When that is full, the other is wiped."""
    words, bits = intervals.filter, 0
    first, filling = _first_word(intervals, hashed), intervals.filtered // _FULL % 2
    for k in range(_FILTER_BITS):
        bits |= 1 << ((hashed >> 6 * k) & 63)
    has_come = words[first] & bits == bits or words[first + 1] & bits == bits
    if intervals.filtered % _FULL == 0 and intervals.filtered > _FULL:
        for k in each(length(words) >> 1):
            words[2 * k + filling] = 0
    words[first + filling] |= bits
    intervals.filtered += 1
    return has_come


@compiled
def is_copy(intervals: Intervals, of_cells: int, hashed: int) -> bool:
    """Whether it has come before, in a stream whose equal cells seldom differ in their targets."""
    cells_have_come, has_come = _has_come(intervals, of_cells), _has_come(intervals, hashed)
    intervals.new_rows += not has_come
    intervals.conflicts += cells_have_come and not has_come
    return has_come and intervals.conflicts < _MOST_CONFLICTS * intervals.new_rows
