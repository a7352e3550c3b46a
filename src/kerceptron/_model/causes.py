"""Whether an input explains why the latest rows differ from the earlier ones.

It does if it jumped when they began to, as at a first sale, or if the earlier rows that are like
them in that input do not differ from them, as on another night.
"""

from typing import NamedTuple

import numpy as np

from kerceptron._core.codes import NUMBERS
from kerceptron._description import Array
from kerceptron._model.measuring import sample_of
from kerceptron._model.parts import Parts
from kerceptron._model.ring import SURVEYED_ROWS
from kerceptron._model.stream_rows import outputs_of, targets_of

EXPLAINED = 0.5  # a difference is, if less than this share of it is left
NEAR_ROWS = 512
_CHANCE = 3.0  # standard errors
_WEAK, _SLIGHT = 0.1, 0.15  # correlations
_COMPARED_ROWS = 4096


def _standardised(columns: Array) -> Array:
    columns = columns - columns.mean(axis=0, dtype=float)
    return columns / np.maximum(np.sqrt(np.mean(columns**2, axis=0)), 1e-150)


def _correlations(left: Array, right: Array) -> Array:
    return np.einsum("ij,ik", _standardised(left), _standardised(right)) / len(left)


def _values(parts: Parts, slots: Array) -> Array:
    values = parts.ring.values(slots)[:, : parts.scaler.first_statistic]
    return np.where(np.isnan(values), 0.0, values)


def _signs(parts: Parts, old: Array, new: Array) -> Array:
    """For each of both: the target that has moved most, the errors' size, and an error's lean.

    That is how it goes with an input, which shows another law where the targets are much the same.
    All are answered as if they came now, since the network also fits a change by the time.
    """
    slots, own = np.append(old, new), slice(len(old), None)
    Y, outputs = targets_of(parts, slots), outputs_of(parts, slots, as_now=True)
    if parts.targets.kind == NUMBERS:
        outputs = parts.scaler.targets(parts.scaler.predictions(outputs))
    errors, values = Y - outputs, _values(parts, slots)
    moved = np.abs(Y[own].mean(axis=0) - Y.mean(axis=0)).argmax()
    worst = errors[:, [errors[own].var(axis=0).argmax()]]
    closest = values[:, np.argsort(np.abs(_correlations(values[own], worst[own])[:, 0]))[-1:]]
    closest = closest.clip(closest[own].min(axis=0), closest[own].max(axis=0))
    leans = (closest - closest[own].mean(axis=0)) * (worst - worst[own].mean())
    return _standardised(np.column_stack([Y[:, moved], np.linalg.norm(errors, axis=1), leans]))


def jumped_columns(parts: Parts, new: int) -> Array:
    """Those that jumped with so many `new` rows, and leave little of their difference.

    What they leave is a semipartial correlation. A column that climbs or wanders, as a time does,
    would seem to explain any step, so half of its range must come between two rows.
    """
    doubtful = min(new, NEAR_ROWS)  # these may already be of the new kind
    slots = parts.ring.latest(SURVEYED_ROWS + doubtful + new)
    cells, first = _values(parts, slots)[:, : parts.schema.count], len(slots) - new
    jumps = np.abs(np.diff(cells, axis=0)).max(axis=0) >= np.ptp(cells, axis=0) / 2
    old, own = np.arange(first - doubtful), first + np.arange(min(new, 2 * SURVEYED_ROWS))
    signs, chosen = _signs(parts, slots[old], slots[own]), np.append(old, own)
    cells, is_new = cells[chosen], chosen[:, None] >= first
    plain, shared = _correlations(is_new, signs), _correlations(cells, is_new)
    left = (plain - shared * _correlations(cells, signs)) / np.sqrt(1 + 1e-9 - shared**2)
    most = EXPLAINED * np.abs(plain)  # for each sign, or a sale's end would hide another change
    most = np.maximum(most, min(most.max(), _SLIGHT))
    return np.flatnonzero(jumps & np.all(np.abs(left) < most, axis=1))


class Comparison(NamedTuple):
    """Of new rows with old ones. Each has an entry for each of their values."""

    left: Array  # of their difference, among the old rows in the new ones' range; NaN for too few
    is_idle: Array  # whether it has varied over that range before, and to no effect


def compare(parts: Parts, old: Array, new: Array) -> Comparison:
    if not len(old):
        width = parts.scaler.first_statistic
        return Comparison(np.full(width, np.nan), np.zeros(width, bool))
    old, new = old[sample_of(len(old), _COMPARED_ROWS)], new[sample_of(len(new), SURVEYED_ROWS)]
    was, now, signs = _values(parts, old), _values(parts, new), _signs(parts, old, new)
    gaps = signs[: len(old)] - signs[len(old) :].mean(axis=0)
    is_like = (now.min(axis=0) <= was) & (was <= now.max(axis=0))
    plain, counts = np.abs(gaps.mean(axis=0)).max(), is_like.sum(axis=0)
    left = np.abs(np.einsum("ij,ik", is_like, gaps)).max(axis=1)
    left /= np.where(np.sqrt(counts) * plain > _CHANCE, counts * plain, np.nan)
    # So weak a tie could not explain the difference, unless the value has moved by many spreads.
    moves = np.abs(now.mean(axis=0) - was.mean(axis=0))
    has_varied = _WEAK * moves < EXPLAINED * plain * was.std(axis=0)
    ties = _correlations(was, gaps[:, :1])[:, 0]  # to the targets: the errors follow any change
    return Comparison(left, has_varied & ~np.isnan(left) & (np.abs(ties) < _WEAK))
