"""Robust centres and spreads, by one rule for a table and for the latest rows of a stream."""

from typing import Any, NamedTuple

import numpy as np

from kerceptron._core import moments
from kerceptron._core.scaling import FAR, LARGEST
from kerceptron._description import Array
from kerceptron._inputs.values import FLOAT64

_GOLDEN = (5**0.5 - 1) / 2
# Outlying targets are slips while they are at most two, or this share. Each further one triples
# how far out they may lie, so large amounts that recur are learned whole.
_STRAY_SHARE = 2e-4
_BURST_GAP = 64  # on a stream, outliers within so many rows of each other count as one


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
    return ((steps + steps * _GOLDEN % 1) * (count / size)).astype(np.int64)


def moments_of(rows: Array) -> Array:
    """For each column, what `_core/moments.py` finds."""
    columns = np.array(rows.T, FLOAT64, order="C")
    columns.sort(axis=1)
    found = np.empty((len(columns), moments.MOMENTS))
    moments.measure_sorted[FLOAT64](columns, np.empty(len(rows)), found)
    return found


def input_scales(found: Array) -> Scales:
    """A column of two values is spread over ±1 at most, or a rare one would outweigh all others."""
    spreads = np.maximum(found[:, moments.DEVIATION], found[:, moments.TWO_VALUES_GAP] / 2)
    return Scales(found[:, moments.MEAN], np.where(found[:, moments.PRESENT], spreads, np.nan))


def target_scales(Y: Array, weights: Array, in_order: bool, trusted: Array | None = None) -> Array:
    """The rows are each target's centre, spread, lower bound and upper bound.

    `trusted` has a lower and an upper value for each, between which none is an outlier.
    """
    scales = np.empty((4, Y.shape[1]))
    for i, (y, found) in enumerate(zip(Y.T, moments_of(Y), strict=True)):
        lower, upper = found[moments.LOWER_FENCE], found[moments.UPPER_FENCE]
        outliers = np.flatnonzero((y < lower) | (y > upper))
        own = weights
        if len(outliers):
            bursts = 1 + np.count_nonzero(np.diff(outliers) > _BURST_GAP * in_order)
            growth = 3.0 ** np.clip(bursts - max(2, _STRAY_SHARE * len(y)), 0, 100)
            reach = (growth - 1) * (upper - lower) / 2
            low, high = lower - reach, upper + reach
            if trusted is not None:
                low, high = min(low, trusted[0, i]), max(high, trusted[1, i])
            is_kept = (low <= y) & (y <= high)
            y, own = y[is_kept], weights[is_kept]
        centre, spread = found[moments.MEAN], 0.0
        offsets, shares = y - centre, own / own.sum()
        if found[moments.DISTINCT] > 1:
            shift = dot(shares, offsets)
            centre, spread = centre + shift, np.sqrt(dot(shares, (offsets - shift) ** 2))
        reach = max(FAR * spread, 3 * np.abs(offsets).max(), 1e-14 * abs(centre))
        scales[:, i] = centre, spread, max(centre - reach, -LARGEST), min(centre + reach, LARGEST)
    return scales


def weight_factors(sums: Array, counts: Array, class_weights: Array, is_balanced: bool) -> Array:
    """From each class's total weight and its rows, a factor that brings the mean weight to 1."""
    factors = class_weights
    if is_balanced:  # a class that has not come counts as one row
        factors = 1 / np.where(sums > 0, sums, sums.sum() / counts.sum())
    total = factors @ sums
    return factors * (counts @ (factors > 0) / total) if total else factors
