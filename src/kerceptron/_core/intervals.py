"""What prediction intervals rest on: a scale for each row's error, and the errors in such scales.

The scale's logarithm is a sum of splines, of each input and of the prediction, plus a term for each
category and a level that follows the latest errors. It descends the Laplace likelihood, whose
gradient is |error|/scale − 1.
A poor scale costs only width, since the quantiles of the scaled errors give the coverage.

Where the noise is steady, following it only makes the scale jitter. So the level counts, and the
splines hurry, only as far as the latest errors have foretold the next: that is the unrest.
"""

import math

import numpy as np

from kerceptron._core.counting import packs
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.simd import (
    Pack,
    fma,
    load,
    magnitude,
    maximum,
    minimum,
    store,
    total,
)
from kerceptron._core.slots import mixed
from kerceptron._core.structs import Matrix64, Saved, Struct, Vector64
from kerceptron._core.views import bits_of, length

KNOTS = 5  # of an input, one standard deviation apart
OUTPUT_KNOTS = 8  # a pack of them
_LAST_KNOT = (KNOTS - 1) / 2
_LARGEST_GRADIENT = 4.0
_LOWEST_LOG, _HIGHEST_LOG = -14.0, 5.0
_UNREST_RATE, _CALM_STEP_FACTOR = 0.04, 0.15
# The columns of `Intervals.levels`.
SLOW, QUICK, UNREST = range(3)


class Intervals(Struct):
    by_input: Saved[Matrix64]  # (targets · KNOTS, inputs)
    by_output: Saved[Matrix64]  # (targets, OUTPUT_KNOTS)
    by_category: Saved[Vector64]  # hashed, a power of two of them
    levels: Saved[Matrix64]  # (targets, 3)
    errors: Saved[Matrix64]  # a ring, (rows, targets)
    recorded: Saved[int]  # how many rows have entered it
    served: Saved[int]  # how many of the latest of them were served
    numbers: int
    output_knots: Vector64  # in units of their spacing
    output_spacing: float
    input_rate: float
    output_rate: float
    category_rate: float
    slow_rate: float
    quick_rate: float
    quick_fade: float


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
    tag = bits_of(cell - np.floor(cell)) if cell == cell else 1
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
    intervals: Intervals, z: Vector64, target: int, output: float, error: float, scale: float
) -> float:
    """`scale` is `error_scale` of the same row, and `error` is in the same units.

    Returns the gradient, for the terms of its categories.
    """
    gradient = min(abs(error) / scale - 1.0, _LARGEST_GRADIENT)
    if scale <= math.exp(_LOWEST_LOG) if gradient < 0 else scale >= math.exp(_HIGHEST_LOG):
        return 0.0
    levels, by_output = intervals.levels[target], intervals.by_output[target]
    levels[UNREST] = min(max(levels[UNREST] + _UNREST_RATE * gradient * levels[QUICK], 0.0), 1.0)
    levels[QUICK] = intervals.quick_fade * levels[QUICK] + intervals.quick_rate * gradient
    damped = gradient * max(levels[UNREST], _CALM_STEP_FACTOR)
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
def next_errors(intervals: Intervals, is_served: bool) -> Vector64:
    """The place for a row's scaled errors. The ring's length is a power of two."""
    intervals.recorded += 1
    intervals.served = intervals.served + 1 if is_served else 0
    return intervals.errors[(intervals.recorded - 1) & (length(intervals.errors) - 1)]
