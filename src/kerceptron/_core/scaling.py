"""From an estimator's raw row to the network's inputs, targets and weight.

Nothing here changes what the scaler has learned: `statistics.py` does, once the network has
accepted the row. All of it is float64, so that a large offset costs a column none of its digits.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from kerceptron._core.jit import array_type, compiled, entry_point
from kerceptron._core.simd import (
    filled,
    fma,
    greatest,
    if_less,
    lanes,
    load,
    magnitude,
    maximum,
    minimum,
    sqrt,
    store,
    total,
)
from kerceptron._core.structs import Integers, Matrix64, Struct, Vector, Vector64, finder
from kerceptron._core.views import length

Array = NDArray[Any]

# The rows of `Scaler.statistics`, which docs/file-format.md explains. Its columns are the raw
# columns, the calendar's, and then the targets.
MEAN, VARIANCE, COUNT, SUSPICION, FIRST_VALUE, GAP, ENVELOPE = range(7)
LAST_VALUE, REPEATS = range(7, 9)
RUN_MEAN, RUN_VARIANCE, RUN_COUNT, RUN_PEAK = range(9, 13)
FORMER_MEAN, FORMER_VARIANCE, FORMER_COUNT, RETURNS = range(13, 17)
STATISTICS = 17
# The entries of `Scaler.totals`; a count for each class follows them.
WEIGHT_SUM, WEIGHTED_ROWS, USUAL_WEIGHT, LIGHT_ROWS, CLASS_COUNTS = range(5)
# What a row of Y holds: numbers to scale, a unit's index, or zeros and ones.
NUMBERS, LABELS, INDICATORS = range(3)

FAR = 10.0  # standard deviations
_WILD = 100.0  # up to here, a value that is further out makes its row count less
SQUASH = 5.0
CATEGORY_VALUE = 2.0  # the gap between the two values of a scaled binary column
LARGEST = 1e150  # its square is still a float64
HEAVIEST = 1000.0  # times the mean weight so far
DAY, DAYS_A_YEAR = 86_400.0, 365.2425
EPOCH_WEEKDAY = 3.0  # 1 January 1970 was a Thursday, and Monday is 0
CALENDAR = 3  # a time column also gives its time of day, weekday and time of year


class Scaler(Struct):
    columns: int  # of a raw row
    numbers: int  # those and the calendar's
    width: int  # of the network's input
    additive: int
    one_hot_sizes: Integers  # of each column; 0 for a numeric one
    category_columns: Integers
    time_columns: Integers
    target_kind: int
    statistics: Matrix64
    inverse_spreads: Vector64  # 0 for a constant column, and NaN for one without a value yet
    most_repeats: Vector64  # a value repeated this often stops counting, or its spread would vanish
    totals: Vector64
    class_weights: Vector64
    balanced: int
    reach: float  # inputs are cut off at this many standard deviations
    memory: float  # the largest count of a column
    freezes: int  # whether a column's statistics stand still once its count is there
    early_weight: float  # if so, of the rows until then, and of a target that is cut off

    # The row at hand.
    values: Vector64  # raw, laid out as `statistics`
    standardised: Vector64  # 0 for what is missing, and for a category
    squared_norm: float  # of that, before it was cut off
    extreme: float  # its greatest magnitude
    unseen: int  # categories without an input, in the one-hot layout
    given_weight: float  # within `HEAVIEST`
    class_weight: float  # that, times its class's
    balanced_weight: float
    scratch: Vector64
    inputs: Vector


find_scaler = finder(Scaler)


@compiled
def _add_calendar(scaler: Scaler) -> None:
    values = scaler.values
    for k in range(length(scaler.time_columns)):
        seconds = values[scaler.time_columns[k]]
        time_of_day = seconds % DAY
        days = (seconds - time_of_day) / DAY
        first = scaler.columns + CALENDAR * k
        values[first] = time_of_day
        values[first + 1] = (days + EPOCH_WEEKDAY) % 7.0
        values[first + 2] = days % DAYS_A_YEAR


@compiled
def _write_one_hot(scaler: Scaler, inputs: Vector) -> None:
    """A number is squashed to z/(1 + z²/5)^¼, which grows like a root."""
    squashed = scaler.scratch
    for j in range(0, scaler.columns, lanes(squashed)):
        z = load(scaler.standardised, j)
        store(squashed, j, z / sqrt(sqrt(fma(z, z * (1 / SQUASH), 1.0))))
    position = scaler.unseen = 0
    for j in range(scaler.columns):
        size = scaler.one_hot_sizes[j]
        inputs[position] = squashed[j]
        for code in range(size):
            inputs[position + code] = CATEGORY_VALUE if code == np.floor(scaler.values[j]) else 0.0
        scaler.unseen += size > 0 and scaler.values[j] < 0
        position += max(size, 1)


@compiled
def scale_inputs(scaler: Scaler, inputs: Vector) -> None:
    """From the cells in `scaler.values` to the network's `inputs`."""
    values, with_gaps = scaler.values, scaler.scratch
    _add_calendar(scaler)
    squares = extremes = filled(values, 0.0)
    for j in range(0, scaler.numbers, lanes(values)):
        z = (load(values, j) - load(scaler.statistics[MEAN], j)) * load(scaler.inverse_spreads, j)
        store(with_gaps, j, minimum(scaler.reach, maximum(-scaler.reach, z)))
        z = if_less(-math.inf, minimum(_WILD, maximum(-_WILD, z)), z, 0.0)  # NaN fails comparisons
        store(scaler.standardised, j, minimum(scaler.reach, maximum(-scaler.reach, z)))
        size = minimum(_WILD, magnitude(z))
        squares = fma(size, size, squares)
        extremes = maximum(extremes, size)
    scaler.squared_norm = total(squares)
    scaler.extreme = greatest(extremes)
    if not scaler.additive:
        _write_one_hot(scaler, inputs)
        return
    for j in range(scaler.numbers):
        inputs[j] = with_gaps[j]
    for k in range(length(scaler.category_columns)):
        inputs[scaler.category_columns[k]] = np.floor(values[scaler.category_columns[k]])


@compiled
def input_trust(scaler: Scaler) -> float:
    """A factor on the row's weight. A linear path's gradient grows with the square of its input."""
    usual = FAR * FAR + 4.0 * scaler.numbers
    return usual / scaler.squared_norm if scaler.additive and scaler.squared_norm > usual else 1.0


@compiled
def outlier_limit(scaler: Scaler, column: int) -> float:
    """The deviations beyond which a value is an outlier. Large targets that recur raise it."""
    if column < scaler.numbers:
        return FAR
    return min(max(FAR, 3.0 * scaler.statistics[ENVELOPE, column]), 1e9)


@compiled
def scale_targets(scaler: Scaler, raw: Vector64, targets: Vector) -> tuple[float, bool]:
    """Fill the network's `targets`. Returns a factor on the weight, and whether one was cut off."""
    statistics = scaler.statistics
    if scaler.target_kind == LABELS:
        for unit in range(length(scaler.class_weights)):
            targets[unit] = unit == raw[0]
        return 1.0, False
    count = length(scaler.totals) - CLASS_COUNTS
    if scaler.target_kind == INDICATORS:
        for i in range(count):
            targets[i] = raw[i]
        return 1.0, False
    trust, is_cut, any_varies = 1.0, False, False
    for i in range(count):
        column = scaler.numbers + i
        deviation = raw[i] - statistics[MEAN, column]
        variance = statistics[VARIANCE, column]
        z = 0.0
        if variance > 0:
            z = deviation / math.sqrt(variance)
        elif deviation != 0 and statistics[COUNT, column] > 0:
            z = math.copysign(1.0, deviation)  # what it will be, as the second of two values
        any_varies |= variance > 0 or z != 0
        limit = outlier_limit(scaler, column)
        targets[i] = min(max(z, -limit), limit)
        is_cut |= abs(z) > limit
        if scaler.freezes:
            if abs(z) > limit or statistics[COUNT, column] < scaler.memory:
                trust = scaler.early_weight
        elif abs(z) > limit and statistics[SUSPICION, column] > 0:
            trust = 0.0  # a burst teaches only as much as its first row
    return trust if any_varies or scaler.freezes else 0.0, is_cut


@compiled
def scale_weight(scaler: Scaler, weight: float, unit: int) -> float:
    """Weigh a row by its class, then divide by the mean weight, its own included."""
    totals = scaler.totals
    usual = totals[USUAL_WEIGHT]
    weight = min(weight, HEAVIEST * usual, LARGEST) if usual > 0 else min(weight, LARGEST)
    scaler.given_weight = weight
    if scaler.target_kind == LABELS:
        weight *= scaler.class_weights[unit]
    scaler.class_weight = weight
    if weight == 0:
        return 0.0
    rows = totals[WEIGHTED_ROWS] + 1.0
    if scaler.balanced:
        weight *= rows / (totals[CLASS_COUNTS + unit] + weight)
    scaler.balanced_weight = weight
    return weight * rows / (totals[WEIGHT_SUM] + weight)


def _arguments(real: Any) -> tuple[Any, ...]:
    return types.int64, array_type(types.float64, 2, readonly=True), array_type(real, 2)


@entry_point(_arguments)
def scale_rows(address: int, X: Array, inputs: Array) -> None:
    """Scale each row of X by the statistics as they stand."""
    scaler = find_scaler(address, inputs)
    values, scaled = scaler.values, scaler.inputs
    for r in range(X.shape[0]):
        for j in range(X.shape[1]):
            values[j] = X[r, j]
        scale_inputs(scaler, scaled)
        for j in range(inputs.shape[1]):
            inputs[r, j] = scaled[j]


def _moment_arguments(real: Any) -> tuple[Any, ...]:
    vector = array_type(real, 1)
    return array_type(real, 2, readonly=True), vector, vector, array_type(real, 2)


@entry_point(_moment_arguments)
def add_moments(X: Array, centre: Array, radius: Array, sums: Array) -> None:
    """Count, sum, sum of squares, least and greatest of each column's deviations from `centre`.

    Deviations beyond `radius` are left out, and so are missing values.
    """
    for r in range(X.shape[0]):
        for j in range(X.shape[1]):
            inside = abs(X[r, j] - centre[j]) <= radius[j]
            deviation = X[r, j] - centre[j] if inside else 0.0
            sums[0, j] += 1.0 if inside else 0.0
            sums[1, j] += deviation
            sums[2, j] += deviation * deviation
            sums[3, j] = deviation if deviation < sums[3, j] else sums[3, j]
            sums[4, j] = deviation if deviation > sums[4, j] else sums[4, j]


@entry_point(lambda real: (array_type(real, 2, readonly=True), real))
def first_beyond(X: Array, bound: float) -> int:
    """The first row with a magnitude above `bound`, or −1. A missing value is not."""
    for r in range(X.shape[0]):
        beyond = False
        for j in range(X.shape[1]):
            beyond |= abs(X[r, j]) > bound
        if beyond:
            return r
    return -1
