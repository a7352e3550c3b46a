"""Whether an input explains why the latest rows differ from the earlier ones.

It does if it jumped when they began to, as at a first sale, or if the earlier rows that are like
them in that input have like targets, as on another night.
"""

import numpy as np

from kerceptron._core.codes import NUMBERS
from kerceptron._description import Array
from kerceptron._model.measuring import sample_of
from kerceptron._model.parts import Parts
from kerceptron._model.ring import SURVEYED_ROWS
from kerceptron._model.stream_rows import outputs_of, targets_of

_LEFT = 0.5  # of a difference that counts as explained, at most
_CHANCE = 3.0  # standard errors
_DOUBTFUL_ROWS = 512  # just before the new ones, which may already be of their kind
_COMPARED_ROWS = 4096


def _standardised(columns: Array) -> Array:
    columns = columns - columns.mean(axis=0, dtype=float)
    return columns / (np.sqrt(np.mean(columns**2, axis=0)) + 1e-300)


def _correlations(left: Array, right: Array) -> Array:
    return np.einsum("ij,ik", _standardised(left), _standardised(right)) / len(left)


def _signs(parts: Parts, slots: Array) -> tuple[Array, Array]:
    """The rows' targets beside the sizes of their errors, and the errors of the worst unit.

    All are answered as if they came now, since the network also fits a change by the time.
    """
    Y, outputs = targets_of(parts, slots), outputs_of(parts, slots, as_now=True)
    if parts.targets.kind == NUMBERS:
        outputs = parts.scaler.targets(parts.scaler.predictions(outputs))
    errors = Y - outputs
    signs = np.column_stack([Y, np.linalg.norm(errors, axis=1)])
    return _standardised(signs), errors[:, [errors.var(axis=0).argmax()]]


def jumped_columns(parts: Parts, new: int) -> Array:
    """Those that jumped with so many `new` rows, and leave little of their difference.

    What they leave is a semipartial correlation. A column that climbs or wanders, as a time does,
    would seem to explain any step, so half of its range must come between two rows.
    """
    doubtful = min(new, _DOUBTFUL_ROWS)
    slots = parts.ring.latest(SURVEYED_ROWS + doubtful + new)
    cells = np.nan_to_num(parts.ring.values(slots)[:, : parts.schema.count])
    jumps = np.abs(np.diff(cells, axis=0)).max(axis=0) >= np.ptp(cells, axis=0) / 2
    first = len(slots) - new
    chosen = np.r_[: first - doubtful, first : first + min(new, 2 * SURVEYED_ROWS)]
    cells, signs, is_new = cells[chosen], _signs(parts, slots[chosen])[0], chosen[:, None] >= first
    plain, shared = _correlations(is_new, signs), _correlations(cells, is_new)
    left = (plain - shared * _correlations(cells, signs)) / np.sqrt(1 + 1e-9 - shared**2)
    return np.flatnonzero(jumps & (np.abs(left).max(axis=1) < _LEFT * np.abs(plain).max()))


def _like_rows(values: Array, signs: Array, count: int) -> Array:
    """Of the first `count` rows: those in the others' range of a value that explains them."""
    (was, now), gaps = np.split(values, [count]), signs[:count] - signs[count:].mean(axis=0)
    plain = np.abs(gaps.mean(axis=0)).max()
    is_like = (now.min(axis=0) <= was) & (was <= now.max(axis=0))
    is_like = is_like[:, np.sqrt(is_like.sum(axis=0)) * plain > _CHANCE]  # fewer would not tell
    left = np.abs(np.einsum("ij,ik", is_like, gaps)).max(axis=1) / is_like.sum(axis=0)
    is_explained = left.min(initial=plain) < _LEFT * plain
    return np.flatnonzero(is_like[:, left.argmin()]) if is_explained else np.arange(0)


def has_recurred(parts: Parts, old: Array, new: Array) -> bool:
    """Whether some of the `old` rows are of the `new` ones' kind, and follow the same law."""
    old, new = old[sample_of(len(old), _COMPARED_ROWS)], new[sample_of(len(new), SURVEYED_ROWS)]
    slots, count = np.append(old, new), len(old)
    values = np.nan_to_num(parts.ring.values(slots)[:, : parts.scaler.first_statistic])
    signs, errors = _signs(parts, slots)
    like = _like_rows(values, signs, count)
    if not len(like):
        return False
    # Under another law the targets may be much the same, but the errors go with an input.
    before, after = (
        _standardised(values[rows]) * _standardised(errors[rows])
        for rows in (like, slice(count, None))
    )
    turns = np.minimum(np.abs(after.mean(axis=0)), np.abs(after.mean(axis=0) - before.mean(axis=0)))
    variances = before.var(axis=0) / len(before) + after.var(axis=0) / len(after)
    return bool(np.all(turns <= _CHANCE * np.sqrt(variances)))
