"""From the errors that the intervals keep to a band around each answer."""

import math
from typing import NamedTuple

import numpy as np

from kerceptron._description import Array
from kerceptron._model.intervals import KEPT_ERRORS, UNKNOWN, Intervals

FEWEST_ROWS = 20
MORE_ROWS = "Let it learn more rows with partial_fit or predict_then_fit, or call fit again."
_RANKS = np.arange(float(KEPT_ERRORS))
_BLOCKS = 16
_WIDENING = 6.0  # a band grows by this over the number of independent errors


class Calibration(NamedTuple):
    """Each has a number for each target."""

    lower: Array  # quantiles of the latest errors, in scales
    upper: Array
    atoms: Array
    reaches: Array  # the band of an answer that is so near to the atom holds it

    def bands(self, answers: Array, scales: Array) -> Array:
        """`(rows, targets, 2)`."""
        lower, upper = answers + scales * self.lower, answers + scales * self.upper
        is_near = np.abs(answers - self.atoms) <= self.reaches
        # A bound that is further than the band's width from it does not miss it by chance.
        is_near &= (2 * lower - upper <= self.atoms) & (self.atoms <= 2 * upper - lower)
        np.minimum(lower, self.atoms, out=lower, where=is_near)
        np.maximum(upper, self.atoms, out=upper, where=is_near)
        return np.stack([lower, upper], axis=2)


def reach_of_atom(distances: Array, tail: float) -> float:
    """The greatest distance at which the atom is likelier than `tail`, by isotonic regression.

    A bound that just misses it would lose all its rows at once. One more of them is counted beyond
    the farthest answer, so that a few rows cannot rule it out there.
    """
    if not np.signbit(distances).any():
        return -math.inf
    distances = distances[distances != UNKNOWN]
    distances = np.append(distances[np.argsort(np.abs(distances))], -math.inf)
    surplus = np.cumsum(np.signbit(distances) - tail)
    return float(abs(distances[surplus.argmax()])) if surplus.max() > 0 else -math.inf


def widening(is_high: Array) -> float:
    """Quantiles of few independent errors are too narrow, and a stream's may be alike for long.

    `is_high` tells which are above their median, in the order of time. The variance of its mean,
    estimated from the means of blocks, is a quarter over the number of independent errors.
    """
    size = len(is_high) // _BLOCKS
    if not size:
        return 1.0
    counts = is_high[-size * _BLOCKS :].reshape(_BLOCKS, size).sum(axis=1)
    deviations = (counts - counts.sum() / _BLOCKS) / size
    variance = float(deviations @ deviations) / (_BLOCKS * (_BLOCKS - 1))
    return 1 + _WIDENING * max(4 * variance - 1 / len(is_high), 0)


def _bounds(errors: Array, drawn: int, coverage: float) -> tuple[float, float]:
    """The last errors were `drawn` from a stream."""
    count, ordered = len(errors), np.sort(errors)
    # At rank p·(n + 1), a new error falls below with probability p.
    ranks = [(1 + side) / 2 * (count + 1) - 1 for side in (-coverage, 0, coverage)]
    lower, median, upper = np.interp(ranks, _RANKS[:count], ordered).tolist()
    factor = widening(errors[max(count - drawn, 0) :] > median)
    return min(factor * lower, 0), max(factor * upper, 0)


def calibration(intervals: Intervals, coverage: float) -> Calibration:
    needed = max(FEWEST_ROWS, math.ceil(1 / (1 - coverage) - 1e-9))
    if needed > KEPT_ERRORS:
        raise ValueError(
            f"coverage must be at most {1 - 1 / KEPT_ERRORS:.4f}, since the model keeps "
            f"its last {KEPT_ERRORS:,} errors"
        )
    count = min(intervals.recorded, KEPT_ERRORS)
    if count < needed:
        raise ValueError(
            f"a coverage of {coverage:g} needs the errors of {needed} rows that were predicted "
            f"before they were learned, and the model has {count}. {MORE_ROWS}"
        )
    oldest = intervals.recorded % count
    in_order = np.concatenate([intervals.errors[oldest:count], intervals.errors[:oldest]])
    lower, upper = np.array([_bounds(each, intervals.drawn, coverage) for each in in_order.T]).T
    reaches = [reach_of_atom(each, (1 - coverage) / 2) for each in intervals.distances[:count].T]
    return Calibration(lower, upper, intervals.atoms.copy(), np.array(reaches))
