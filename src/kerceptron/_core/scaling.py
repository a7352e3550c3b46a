"""The estimators' pass over a slice of raw rows: running statistics, scaling and row weights.

All of it is float64, so that a large offset costs a column none of its digits.
"""

import math
from typing import Any

from numba import types
from numpy.typing import NDArray

from kerceptron._core.jit import array_type, compiled, entry_point
from kerceptron._core.simd import fma, if_less, lanes, load, maximum, minimum, sqrt, store
from kerceptron._core.structs import Integers, Matrix64, Struct, Vector64, finder

Array = NDArray[Any]

# The rows of `Scaler.statistics`. Its columns are the inputs, then the targets.
MEAN, VARIANCE, COUNT, WAS_FAR, FIRST_VALUE, GAP, ENVELOPE = range(7)
STATISTICS = 7
# The entries of `Scaler.totals`; a count for each class follows them.
WEIGHT_SUM, WEIGHTED_ROWS, CLASS_COUNTS = range(3)
# What a row of Y holds: numbers to scale, a unit's index, or zeros and ones.
NUMBERS, LABELS, INDICATORS = range(3)

FAR = 10.0  # standard deviations
SQUASH = 5.0
CATEGORY_VALUE = 2.0  # the gap between the two values of a scaled binary column
_RECENCY = 5.0  # row n weighs about 5/n, so that the first rows fade quickly


class Scaler(Struct):
    columns: int
    categories: Integers  # of each input column; 0 for a numeric one
    target_kind: int
    statistics: Matrix64
    totals: Vector64
    class_weights: Vector64
    balanced: int
    reach: float  # inputs are cut off at this many standard deviations
    memory: float  # the largest count of a column
    freezes: int  # whether a column's statistics stand still once its count is there
    doubt: float  # if so, the weight of the rows until then, and of a target that is cut off
    standardised: Vector64


find_scaler = finder(Scaler)


@compiled
def _limit(scaler: Scaler, column: int) -> float:
    """The deviations beyond which a value is an outlier. A target that reaches it triples it."""
    if column < scaler.columns:
        return FAR
    return max(FAR, 3.0 * scaler.statistics[ENVELOPE, column])


@compiled
def _observe(scaler: Scaler, column: int, value: float) -> None:
    """Add a value to its column's statistics. An outlier counts as if it were at the limit."""
    statistics = scaler.statistics
    count, variance = statistics[COUNT, column], statistics[VARIANCE, column]
    if count == 0:
        statistics[MEAN, column] = statistics[FIRST_VALUE, column] = value
        statistics[COUNT, column] = 1.0
        return
    deviation = value - statistics[MEAN, column]
    if (variance == 0 and deviation == 0) or (scaler.freezes and count >= scaler.memory):
        return
    first, old_gap = statistics[FIRST_VALUE, column], statistics[GAP, column]
    near = first if abs(value - first) < abs(value - first - old_gap) else first + old_gap
    if 1e-9 * abs(old_gap) < abs(value - near) < 1e-3 * abs(old_gap):
        # A third value so close to one of the first two shows that the other was an outlier.
        statistics[MEAN, column] = statistics[FIRST_VALUE, column] = first = near
        deviation, variance = value - near, 0.0
    gap = value - first
    if variance == 0:  # a constant column starts to vary
        weight, count, statistics[GAP, column] = 0.5, 2.0, gap
    else:
        if gap != 0 and gap != statistics[GAP, column]:
            statistics[GAP, column] = 0.0  # it has more than two values
        limit = _limit(scaler, column) * math.sqrt(variance)
        far = abs(deviation) > limit and statistics[GAP, column] == 0
        if far:
            deviation = math.copysign(limit, deviation)
            if statistics[WAS_FAR, column]:  # twice running is a new level, not an outlier
                count = max(count / 2, 2.0)
        statistics[WAS_FAR, column] = far
        count = min(count + 1.0, scaler.memory)
        weight = 1.0 / count if scaler.freezes else _RECENCY / (count + 2 * _RECENCY - 2)
    statistics[COUNT, column] = count
    statistics[MEAN, column] += weight * deviation
    variance = (1 - weight) * (variance + weight * deviation * deviation)
    statistics[VARIANCE, column] = max(variance, 1e-300)


@compiled
def _limited_target(scaler: Scaler, column: int, target: float, counts: bool) -> float:
    """Cut off a lone outlier. Large targets that keep coming soon pass whole."""
    envelope, limit = scaler.statistics[ENVELOPE, column], min(_limit(scaler, column), 1e9)
    target = min(max(target, -limit), limit)
    if counts:
        scaler.statistics[ENVELOPE, column] = max(abs(target), 0.9995 * envelope, 1.0)
    return target


@compiled
def _scale_inputs(scaler: Scaler) -> None:
    """Standardise and squash `scaler.standardised`: z/(1 + z²/5)^¼, which grows like a root.

    A column of two values is spread over ±1 at most, or a rare one would outweigh all others.
    """
    values, statistics = scaler.standardised, scaler.statistics
    for j in range(0, scaler.columns, lanes(values)):
        gap = load(statistics[GAP], j)
        spread = sqrt(maximum(load(statistics[VARIANCE], j), gap * gap * 0.25))
        z = if_less(0.0, spread, (load(values, j) - load(statistics[MEAN], j)) / spread, 0.0)
        z = if_less(-math.inf, z, minimum(scaler.reach, maximum(-scaler.reach, z)), 0.0)
        store(values, j, z / sqrt(sqrt(fma(z, z * (1 / SQUASH), 1.0))))


@compiled
def _row_weight(scaler: Scaler, weight: float, unit: int) -> float:
    """Weigh a row by its class, then divide by the mean weight so far."""
    totals = scaler.totals
    if scaler.target_kind == LABELS:
        weight *= scaler.class_weights[unit]
        totals[CLASS_COUNTS + unit] += weight
        if scaler.balanced and weight > 0:
            weight *= (totals[WEIGHTED_ROWS] + 1.0) / totals[CLASS_COUNTS + unit]
    if weight == 0:
        return 0.0
    totals[WEIGHT_SUM] += weight
    totals[WEIGHTED_ROWS] += 1.0
    return weight * totals[WEIGHTED_ROWS] / totals[WEIGHT_SUM]


def _arguments(real: Any) -> tuple[Any, ...]:
    raw, scaled = array_type(types.float64, 2, readonly=True), array_type(real, 2)
    weights, units = array_type(types.float64, 1), array_type(types.float64, 3)
    return types.int64, raw, raw, weights, scaled, scaled, units


@entry_point(_arguments)
def scale_rows(
    address: int, X: Array, Y: Array, weights: Array, inputs: Array, targets: Array, units: Array
) -> None:
    """Scale each row of X by the statistics of the rows before it. `inputs` starts as zeros.

    With targets Y, also learn the statistics, fill `targets`, and turn `weights` into the
    network's. `units[r]` gets the mean and the spread that undo the scaling of row r's output.
    """
    scaler = find_scaler(address, inputs)
    statistics, values, columns = scaler.statistics, scaler.standardised, scaler.columns
    for r in range(X.shape[0]):
        for j in range(columns):
            values[j] = X[r, j]
        _scale_inputs(scaler)
        position = 0
        for j in range(columns):
            if scaler.categories[j] == 0:
                inputs[r, position] = values[j]
            elif X[r, j] >= 0:
                inputs[r, position + int(X[r, j])] = CATEGORY_VALUE
            position += max(scaler.categories[j], 1)
        if Y.shape[0] == 0:
            continue

        unit = int(Y[r, 0]) if scaler.target_kind == LABELS else 0
        weights[r] = weight = _row_weight(scaler, weights[r], unit)
        for j in range(columns):
            if weight > 0 and scaler.categories[j] == 0 and not math.isnan(X[r, j]):
                _observe(scaler, j, X[r, j])
        if scaler.target_kind == LABELS:
            targets[r, unit] = 1.0
            continue
        for i in range(Y.shape[1]):
            target, j = Y[r, i], columns + i
            if scaler.target_kind == NUMBERS:
                units[r, 0, i] = statistics[MEAN, j]
                units[r, 1, i] = math.sqrt(statistics[VARIANCE, j])
                if weight > 0:
                    _observe(scaler, j, target)
                spread = math.sqrt(statistics[VARIANCE, j])
                target = (target - statistics[MEAN, j]) / spread if spread > 0 else 0.0
                whole, target = target, _limited_target(scaler, j, target, weight > 0)
                if scaler.freezes and (statistics[COUNT, j] < scaler.memory or target != whole):
                    weights[r] = weight * scaler.doubt
            targets[r, i] = target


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
