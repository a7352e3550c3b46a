"""Whether an input explains why the latest rows differ from earlier ones.

One comparison tells: of each new row with the earlier rows that are like it in that input.
"""

from typing import NamedTuple

import numpy as np

from kerceptron._description import Array
from kerceptron._model.measuring import sample_of
from kerceptron._model.parts import Parts
from kerceptron._model.ring import SURVEYED_ROWS
from kerceptron._model.stream_rows import targets_and_errors

_EXPLAINED = 0.4  # a difference is, if less than this share of it is left
_CHANCE = 2.5  # or if what is left is within so many standard errors
_IDLE = 0.1  # deviations of the target, by which an input that matters moves it
_PRIOR_ROWS = 8
_NEAR_ROWS, _OLD_ROWS, _OLD_CELLS = 512, 8192, 1 << 17
_ASIDE, _EARLIER, _NEAR, _DOUBTFUL, _NEW = range(5)  # the spans of the kept rows, in their order


class _Rows(NamedTuple):
    values: Array
    signs: Array


def _standardised(columns: Array) -> Array:
    columns = columns - columns.mean(axis=0, dtype=float)
    return columns / np.maximum(np.sqrt(np.mean(columns**2, axis=0)), 1e-150)


def _values(parts: Parts, slots: Array) -> Array:
    """A gap counts as 0, as it means in a column such as a discount."""
    values = parts.ring.values(slots)[:, : parts.scaler.first_statistic]
    return np.where(np.isnan(values), 0.0, values)


def _jumps(parts: Parts, slots: Array) -> Array:
    """Whether half of a cell's range comes between two of the rows, unlike that of a walk.

    A date may do so too, but it never comes back, so its earlier rows would be of no use.
    """
    values = _values(parts, slots)
    jumps = np.abs(np.diff(values, axis=0)).max(axis=0) >= np.ptp(values, axis=0) / 2
    jumps[parts.schema.count :] = jumps[parts.scaler.time_columns] = False
    return jumps


def _signs(parts: Parts, slots: Array, values: Array, new: slice) -> Array:
    """For each row: the target that has moved most, the errors' size, and an error's lean.

    That is how it goes with an input, which shows another law where the targets are much the same.
    All are answered as if they came now, since the network also fits a change by the time.
    """
    Y, errors = targets_and_errors(parts, slots, as_now=True)
    moved = np.abs(Y[new].mean(axis=0) - Y.mean(axis=0)).argmax()
    worst = errors[:, [errors[new].var(axis=0).argmax()]]
    ties = np.einsum("ik,ij->j", worst[new], _standardised(values[new]))
    closest = values[:, np.argsort(np.abs(ties))[-1:]]
    closest = closest.clip(closest[new].min(axis=0), closest[new].max(axis=0))
    leans = (closest - closest[new].mean(axis=0)) * (worst - worst[new].mean())
    return _standardised(np.column_stack([Y[:, moved], np.linalg.norm(errors, axis=1), leans]))


def _difference(old: _Rows, new: _Rows) -> tuple[Array, Array]:
    """By sign, with how much of it may be chance."""
    variances = sum(rows.signs.var(axis=0) / len(rows.signs) for rows in (old, new))
    return new.signs.mean(axis=0) - old.signs.mean(axis=0), _CHANCE * np.sqrt(variances)


def _compare(old: _Rows, new: _Rows, may_be_novel: Array) -> tuple[Array, Array]:
    """By input: whether it explains the difference in every sign, and whether it moves the target.

    Rows are alike in the same half of the new ones' range. With no old rows there, the whole
    difference is left; or none of it, for an input that `may_be_novel`.
    """
    usual, low, high = old.signs.mean(axis=0), new.values.min(axis=0), new.values.max(axis=0)
    middle, left = (low + high) / 2, np.zeros((len(low), len(usual)))
    is_within = (low <= old.values) & (old.values <= high)
    for is_in_half in (np.less_equal, np.greater):
        alike, own = is_within & is_in_half(old.values, middle), is_in_half(new.values, middle)
        counts = own.sum(axis=0)[:, None]
        means = np.einsum("ij,ik", own, new.signs) / np.maximum(counts, 1)
        priors = _PRIOR_ROWS * np.where(may_be_novel[:, None], means, usual)
        expected = np.einsum("ij,ik", alike, old.signs) + priors
        expected /= alike.sum(axis=0)[:, None] + _PRIOR_ROWS
        left += (means - expected) * counts / len(own)
    whole, chance = _difference(old, new)
    sizes = np.maximum(np.abs(whole), np.abs(whole).max() / 2)  # one sign follows another a little
    most = np.maximum(_EXPLAINED * sizes, chance)
    return np.all(np.abs(left) <= most, axis=1), np.abs(left - whole)[:, 0] > _IDLE


class Causes:
    """Of the difference between the `new` rows and the live ones before the `doubtful`."""

    def __init__(self, parts: Parts, new: int, doubtful: int) -> None:
        slots, first_live = parts.ring.latest(parts.ring.count), parts.ring.count - parts.ring.live
        first_new = len(slots) - new
        first_near = max(first_new - doubtful - _NEAR_ROWS, first_live)
        spans = np.split(slots, [first_live, first_near, first_new - doubtful, first_new])
        size = min(max(_OLD_CELLS // max(parts.scaler.numbers, 1), _NEAR_ROWS), _OLD_ROWS)
        sizes = size, size, _NEAR_ROWS, _NEAR_ROWS, SURVEYED_ROWS
        samples = [x[sample_of(len(x), most)] for x, most in zip(spans, sizes, strict=True)]
        self._starts, chosen = np.cumsum([0, *map(len, samples)]), np.concatenate(samples)
        self._values = _values(parts, chosen)
        self._signs = _signs(parts, chosen, self._values, slice(self._starts[_NEW], None))
        onset = slots[max(first_near - SURVEYED_ROWS, 0) : first_new + SURVEYED_ROWS]
        self.jumps = _jumps(parts, onset)

    def _rows(self, first: int, last: int) -> _Rows:
        """Of these spans."""
        rows = slice(self._starts[first], self._starts[last + 1])
        return _Rows(self._values[rows], self._signs[rows])

    def are_inputs(self) -> bool:
        """As on another night or at a first sale, which may be over before the new rows."""
        return self._explain(self._rows(_NEW, _NEW)) or self._explain(self._rows(_DOUBTFUL, _NEW))

    def _explain(self, new: _Rows) -> bool:
        """A larger sale than the last shows only against the rows just before it.

        So would a flag that switched by chance, which is why it must have mattered before.
        """
        old = self._rows(_EARLIER, _NEAR)
        whole, chance = _difference(old, new)
        if not np.any(np.abs(whole) > chance):
            return False
        explains, matters = _compare(old, new, self.jumps)
        if explains.any():
            return True
        has_begun = _compare(self._rows(_NEAR, _NEAR), new, self.jumps)[0] & self.jumps
        return bool(np.any(has_begun & matters))

    def lie_aside(self) -> bool:
        """Whether the rows that were set aside explain the new ones, and fit the live ones too."""
        if not self._starts[_EARLIER]:
            return False
        old, new = self._rows(_ASIDE, _NEAR), self._rows(_NEW, _NEW)
        explains = _compare(old, new, np.zeros_like(self.jumps))[0]
        return bool(np.any(explains & self._fit_the_live_rows()))

    def _fit_the_live_rows(self) -> Array:
        aside, near = self._rows(_ASIDE, _ASIDE), self._rows(_NEAR, _NEAR)
        return _compare(aside, near, np.ones_like(self.jumps))[0]
