"""Robust centres and spreads, by one rule for a table and for the latest rows of a stream.

An outlier lies ten widths beyond the central 90% of a column's *distinct* values. So a sentinel is
one however often it comes, and the amounts in a column of zeros are not.
"""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from kerceptron._columns.values import LARGEST
from kerceptron._description import FLOAT64, Array
from kerceptron._jit.jit import ONLY_FLOAT64, array_type, compiled, entry_point
from kerceptron._jit.structs import Vector64
from kerceptron._jit.views import length, view_of

FAR = 10.0  # spreads
# The columns of what `moments_of` finds.
MEAN, DEVIATION, PRESENT, DISTINCT, LOWER_FENCE, UPPER_FENCE, TWO_VALUES_GAP, FRACTIONS = range(8)
_MOMENTS = 8
_WIDTHS, _TAIL = 10.0, 0.05
ROUNDING = 1e-14  # values this close, for their size, are one
_GOLDEN = (5**0.5 - 1) / 2
# Outlying targets may be slips while they fall in at most two blocks, or this share of the rows.
# Each further block triples how far out they may lie, up to ten times as far as those that recur.
_STRAY_SHARE = 5e-5
_BLOCK = 64  # rows of a stream; in a table each row is a block
_LATEST = 1024  # rows
MARGIN = 2.0  # the bounds lie so many times as far out as any target that counts
_LOPSIDED = 30.0  # the widest gap of two quantiles, over that from the centre to the nearer
_FARTHEST = 1e6  # spreads: a robust loss needs a bound only to stay within float32


class Scales(NamedTuple):
    """Of each column. Its spread is 0 if it is constant, and NaN if it has no value."""

    centres: Array
    spreads: Array


def dot(weights: Array, values: Array) -> Any:
    """`weights @ values` without BLAS, whose threads would change the bits, and then spin idly."""
    return np.einsum("i,i...", weights, values)


def sample_of(count: int, size: int) -> Array:
    """Up to `size` positions below `count`, spread evenly but in step with no period."""
    if count <= size:
        return np.arange(count)
    steps = np.arange(size)
    return ((steps + steps * _GOLDEN % 1) * (count / max(size, 1))).astype(np.int64)


@compiled
def _distinct(ordered: Vector64, distinct: Vector64, found: Vector64) -> int:
    """List the distinct values, and count those that are present. Returns how many are distinct."""
    count = present = fractions = 0
    last = -math.inf
    while present < length(ordered) and not math.isnan(ordered[present]):
        value = distinct[count] = ordered[present]
        count += value - last > ROUNDING * abs(value)
        fractions += value != math.floor(value)
        last = value
        present += 1
    found[PRESENT], found[DISTINCT], found[FRACTIONS] = present, count, fractions
    return count


@compiled
def _measure(ordered: Vector64, distinct: Vector64, found: Vector64) -> None:
    count = _distinct(ordered, distinct, found)
    lower, upper = -math.inf, math.inf
    if count >= 3:
        tail = max(int(_TAIL * count), 1)
        low, high = distinct[tail], distinct[count - 1 - tail]
        if count == 3:  # the closer two are the usual ones
            low, high = (
                (distinct[0], low) if low - distinct[0] < distinct[2] - low else (low, distinct[2])
            )
        lower, upper = low - _WIDTHS * (high - low), high + _WIDTHS * (high - low)
    origin = distinct[count // 2] if count else 0.0
    kept = offsets = squares = 0.0
    for k in range(int(found[PRESENT]) if count > 1 else 0):
        if lower <= ordered[k] <= upper:
            kept += 1.0
            offsets += ordered[k] - origin
            squares += (ordered[k] - origin) ** 2
    shift = offsets / max(kept, 1.0)
    found[MEAN] = origin + shift
    found[DEVIATION] = math.sqrt(max(squares / max(kept, 1.0) - shift * shift, 0.0))
    found[LOWER_FENCE], found[UPPER_FENCE] = lower, upper
    found[TWO_VALUES_GAP] = distinct[1] - distinct[0] if count == 2 else 0.0


@entry_point(
    lambda real: (array_type(real, 2), array_type(real, 1), array_type(real, 2)),
    dtypes=ONLY_FLOAT64,
)
def measure_sorted(columns: Array, spare: Array, found: Array) -> None:
    """Each row of `columns` ascends, with NaN last. `spare` has room for one of them."""
    for j in range(columns.shape[0]):
        _measure(view_of(columns)[j], view_of(spare), view_of(found)[j])


def moments_of(rows: Array) -> Array:
    """A row for each column. Its mean and deviation leave the outliers out."""
    columns = np.array(rows.T, FLOAT64, order="C")
    columns.sort(axis=1)
    found = np.empty((len(columns), _MOMENTS))
    measure_sorted[FLOAT64](columns, np.empty(len(rows)), found)
    return found


def input_scales(found: Array) -> Scales:
    """A column of two values is spread over ±1 at most, or a rare one would outweigh all others."""
    spreads = np.maximum(found[:, DEVIATION], found[:, TWO_VALUES_GAP] / 2)
    return Scales(found[:, MEAN].copy(), np.where(found[:, PRESENT], spreads, np.nan))


def _vouched(excess: Array, blocks: Array, width: float, rows: int) -> float:
    """How far beyond the fences a target may lie, given how far the outliers do, and when."""
    largest = np.sort(np.maximum.reduceat(excess, np.flatnonzero(np.diff(blocks, prepend=-1))))
    recurring = len(largest) - max(2, int(_STRAY_SHARE * rows))
    if recurring <= 0:
        return 0.0
    return min((3.0 ** min(recurring, 100) - 1) * width / 2, _WIDTHS * largest[recurring - 1])


def target_scales(Y: Array, weights: Array, in_order: bool) -> Array:
    """The rows are each target's centre, spread, lower bound and upper bound."""
    scales = np.empty((4, Y.shape[1]))
    whole = moments_of(Y)
    latest = moments_of(Y[len(Y) // 2 :][-_LATEST:]) if in_order else whole  # a burst may be over
    for i, (y, found, recent) in enumerate(zip(Y.T, whole, latest, strict=True)):
        lower = max(found[LOWER_FENCE], recent[LOWER_FENCE])
        upper = min(found[UPPER_FENCE], recent[UPPER_FENCE])
        outliers = np.flatnonzero((y < lower) | (y > upper))
        own = weights
        if len(outliers):
            excess = np.maximum(lower - y[outliers], y[outliers] - upper)
            reach = _vouched(
                excess, outliers // _BLOCK if in_order else outliers, upper - lower, len(y)
            )
            is_kept = (lower - reach <= y) & (y <= upper + reach)
            y, own = y[is_kept], weights[is_kept]
        centre, spread = found[MEAN] if own is weights else y.mean(), 0.0
        offsets, shares = y - centre, own / own.sum()
        if found[DISTINCT] > 1:
            shift = dot(shares, offsets)
            centre, spread = centre + shift, np.sqrt(dot(shares, (offsets - shift) ** 2))
        reach = max(MARGIN * np.abs(offsets).max(), ROUNDING * abs(centre))
        scales[:, i] = centre, spread, max(centre - reach, -LARGEST), min(centre + reach, LARGEST)
    return scales


def around_quantile(scales: Array, Y: Array, level: float) -> Array:
    """`target_scales` for a robust loss: no target beyond the quantiles beside its own counts."""
    levels = level / 2, level, (1 + level) / 2
    low, centres, high = np.quantile(Y, levels, axis=0)
    normal_width = NormalDist().inv_cdf(levels[2]) - NormalDist().inv_cdf(levels[0])
    nearer = np.minimum(centres - low, high - centres)  # junk on one side leaves the other
    widths = np.minimum(high - low, np.where(nearer > 0, _LOPSIDED * nearer, np.inf))
    spreads = np.where(high > low, widths / normal_width, scales[1])
    bounds = np.clip(scales[2:], centres - _FARTHEST * spreads, centres + _FARTHEST * spreads)
    return np.array([centres, spreads, *bounds])


def weight_factors(sums: Array, counts: Array, class_weights: Array, is_balanced: bool) -> Array:
    """From each class's total weight and its rows, a factor that brings the mean weight to 1."""
    factors = class_weights
    if is_balanced:  # a class that has not come counts as one row
        factors = 1 / np.where(sums > 0, sums, sums.sum() / counts.sum())
    total = factors @ sums
    return factors * (counts @ (factors > 0) / total) if total else factors
