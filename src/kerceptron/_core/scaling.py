"""From an estimator's raw row to the network's inputs, targets and weight.

The scales stand still here: `_inputs/measuring.py` finds them, between two rows. All of it is
float64, so that a large offset costs a column none of its digits.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from kerceptron._core import codes
from kerceptron._core.counting import each, packs
from kerceptron._core.jit import ONLY_FLOAT64, array_type, compiled, entry_point, inlined
from kerceptron._core.simd import (
    filled,
    fma,
    greatest,
    if_less,
    load,
    magnitude,
    maximum,
    minimum,
    sqrt,
    store,
    total,
)
from kerceptron._core.structs import Integers, Matrix64, Saved, Struct, Vector, Vector64, finder
from kerceptron._core.views import length, view_of

Array = NDArray[Any]

# The rows of `Scaler.target_scales`. A target outside its bounds is wild, and is not learned.
CENTRE, SPREAD, LOWER_BOUND, UPPER_BOUND, FLOOR = range(5)
# What a row of Y holds: numbers to scale, a unit's index, or zeros and ones.
NUMBERS, LABELS, INDICATORS = range(3)

FAR = 10.0  # spreads
_WILD = 30.0  # up to here, an input that is further out makes its row count less
SQUASH = 5.0
CATEGORY_VALUE = 2.0  # the gap between the two values of a scaled binary column
LARGEST = 1e150  # its square is still a float64
HEAVIEST = 1000.0  # times the usual weight
DAY, DAYS_A_YEAR = 86_400.0, 365.2425
EPOCH_WEEKDAY = 3.0  # 1 January 1970 was a Thursday, and Monday is 0
CALENDAR = 3  # a time column also gives its time of day, weekday and time of year


class Scaler(Struct):
    """A row's *values* are its cells, then the calendar of its times, then its keys' statistics."""

    columns: int  # cells
    numbers: int  # values
    additive: int
    one_hot_sizes: Integers  # of each column; 0 for a numeric one
    category_columns: Integers
    time_columns: Integers
    target_kind: int
    loss: int  # for numbers, in their raw units
    loss_parameter: float
    steepness: float  # a factor on the network's errors
    reaches: Saved[Vector64]  # each input is cut off at this many spreads
    centres: Saved[Vector64]
    inverse_spreads: Saved[Vector64]  # 0 for a constant value, and NaN for one yet to come
    is_complete: Saved[Vector64]  # 1 for a value that has never been missing
    counts: Saved[Vector64]  # the rows behind each value's scale
    target_scales: Saved[Matrix64]
    heaviest: Saved[float]  # a weight is cut off here, as it is given
    weight_factors: Saved[Vector64]  # for each class, or one for all rows


class Scaled(Struct):
    """The rows at hand: one when learning, and a block when predicting."""

    values: Vector64
    standardised: Matrix64  # 0 for what is missing, and for a category
    first_gaps: Vector64  # how many values are missing that never were
    squared_norm: float  # of the last row's standardised values
    extreme: float  # their greatest magnitude
    unseen: int  # its categories without an input, in the one-hot layout
    spare: Vector64
    inputs: Vector


find_scaler = finder(Scaler)
find_scaled = finder(Scaled)


@compiled
def take_cells(scaler: Scaler, values: Vector64, cells: Vector64) -> None:
    """Start a row's values with its cells and their calendar."""
    for j in range(scaler.columns):
        values[j] = cells[j]
    for k in each(length(scaler.time_columns)):
        seconds = values[scaler.time_columns[k]]
        days = np.floor(seconds / DAY)
        first = scaler.columns + CALENDAR * k
        values[first] = seconds - DAY * days
        values[first + 1] = days + EPOCH_WEEKDAY - 7.0 * np.floor((days + EPOCH_WEEKDAY) / 7.0)
        values[first + 2] = days - DAYS_A_YEAR * np.floor(days / DAYS_A_YEAR)


@compiled
def _write_one_hot(scaler: Scaler, row: Scaled, standardised: Vector64, inputs: Vector) -> None:
    """A number is squashed to z/(1 + z²/5)^¼, which grows like a root."""
    for j in packs(standardised, scaler.columns):
        z = load(standardised, j)
        store(row.spare, j, z / sqrt(sqrt(fma(z, z * (1 / SQUASH), 1.0))))
    position = row.unseen = 0
    for j in each(scaler.columns):
        size = scaler.one_hot_sizes[j]
        inputs[position] = row.spare[j]
        for code in each(size):
            inputs[position + code] = CATEGORY_VALUE if code == np.floor(row.values[j]) else 0.0
        row.unseen += size > 0 and row.values[j] < 0
        position += max(size, 1)


@compiled
def scale_inputs(scaler: Scaler, row: Scaled, r: int, inputs: Vector) -> None:
    """From `row.values` to the network's `inputs`, for row `r` of a block."""
    values, with_gaps, standardised = row.values, row.spare, row.standardised[r]
    squares = extremes = first_gaps = filled(values, 0.0)
    for j in packs(values, scaler.numbers):
        z = (load(values, j) - load(scaler.centres, j)) * load(scaler.inverse_spreads, j)
        reach = load(scaler.reaches, j)
        store(with_gaps, j, minimum(reach, maximum(0.0 - reach, z)))
        cut = minimum(_WILD, maximum(-_WILD, z))
        first_gaps += if_less(-math.inf, cut, 0.0, load(scaler.is_complete, j))  # NaN fails
        z = if_less(-math.inf, cut, z, 0.0)
        store(standardised, j, minimum(reach, maximum(0.0 - reach, z)))
        size = minimum(_WILD, magnitude(z))
        squares = fma(size, size, squares)
        extremes = maximum(extremes, size)
    row.squared_norm = total(squares)
    row.extreme = greatest(extremes)
    row.first_gaps[r] = total(first_gaps)
    if not scaler.additive:
        _write_one_hot(scaler, row, standardised, inputs)
        return
    for j in range(scaler.numbers):
        inputs[j] = with_gaps[j]
    for k in each(length(scaler.category_columns)):
        j = scaler.category_columns[k]
        inputs[j] = -1.0 if abs(values[j]) >= 1 << 24 or values[j] < 0 else np.floor(values[j])


@inlined
def input_trust(scaler: Scaler, row: Scaled) -> float:
    """A factor on the row's weight. A linear path's gradient grows with the square of its input."""
    usual = FAR * FAR + 4.0 * scaler.numbers
    return usual / row.squared_norm if scaler.additive and row.squared_norm > usual else 1.0


@inlined
def target_of(scaler: Scaler, raw: Vector64, unit: int) -> float:
    """What a unit should have answered, in raw units."""
    return 1.0 * (unit == raw[0]) if scaler.target_kind == LABELS else raw[unit]


@compiled
def scale_targets(scaler: Scaler, raw: Vector64, targets: Vector, units: int) -> bool:
    """Fill the network's `targets`. Returns whether one is wild."""
    scales, is_wild = scaler.target_scales, False
    for i in each(units):
        target = target_of(scaler, raw, i)
        if scaler.target_kind == NUMBERS:
            is_wild |= not scales[LOWER_BOUND, i] <= target <= scales[UPPER_BOUND, i]
            if scaler.loss == codes.TWEEDIE:  # the log link takes the targets over their mean
                has_unit = scales[CENTRE, i] > 0 and not is_wild
                target = target / scales[CENTRE, i] if has_unit else 1.0
            else:
                has_unit = scales[SPREAD, i] > 0 and not is_wild
                target = (target - scales[CENTRE, i]) / scales[SPREAD, i] if has_unit else 0.0
        targets[i] = target
    return is_wild


@inlined
def scale_weight(scaler: Scaler, weight: float, raw_targets: Vector64) -> float:
    unit = int(raw_targets[0]) if scaler.target_kind == LABELS else 0
    return min(min(weight, scaler.heaviest) * scaler.weight_factors[unit], HEAVIEST)


def _arguments(real: Any) -> tuple[Any, ...]:
    given = array_type(types.float64, 2, readonly=True)
    return types.int64, types.int64, given, given, array_type(types.float64, 2), array_type(real, 2)


@entry_point(_arguments)
def scale_rows(
    address: int, row_address: int, X: Array, statistics: Array, values: Array, inputs: Array
) -> None:
    """Write the `values` of rows of cells and statistics, or their `inputs`: whichever has rows."""
    scaler, row = find_scaler(address, inputs), find_scaled(row_address, inputs)
    cells, first_statistic = view_of(X), scaler.numbers - statistics.shape[1]
    for r in range(X.shape[0]):
        take_cells(scaler, row.values, cells[r])
        for j in range(statistics.shape[1]):
            row.values[first_statistic + j] = statistics[r, j]
        if values.shape[0]:
            for j in range(values.shape[1]):
                values[r, j] = row.values[j]
        else:
            scale_inputs(scaler, row, 0, row.inputs)
            for j in range(inputs.shape[1]):
                inputs[r, j] = row.inputs[j]


@entry_point(lambda real: (array_type(real, 2, readonly=True), real), dtypes=ONLY_FLOAT64)
def first_beyond(X: Array, bound: float) -> int:
    """The first row with a magnitude above `bound`, or −1. A missing value is not."""
    for r in range(X.shape[0]):
        beyond = False
        for j in range(X.shape[1]):
            beyond |= abs(X[r, j]) > bound
        if beyond:
            return r
    return -1
