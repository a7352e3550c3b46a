"""Whether the latest rows are only another season, or the run of another key.

No comparison can show yet that the calendar or the key explains them, and without the old rows none
ever will. So it is enough that only the level has moved, and no further than it does in those.
"""

import numpy as np

from kerceptron._description import Array
from kerceptron._model.measuring import sample_of
from kerceptron._model.parts import Parts
from kerceptron._model.ring import SURVEYED_ROWS
from kerceptron._model.scaler import PERIOD_SECONDS
from kerceptron._model.stream_rows import targets_and_errors

_SOME_SEASONS = 0.2  # of a period. Rows that span less are gone long before it is over
_RUN, _RARE = 64, 0.2  # new rows for each key; the share of the old rows that have those keys
_LEVELS, _SWING = 32, 4.0  # of the old rows' targets, in their order; times their deviation
_SCATTER = 1.5  # times the errors' variance


def _is_a_new_run(old: Array, new: Array) -> bool:
    """From a column of keys."""
    own = np.unique(new)
    return _RUN * len(own) <= len(new) and bool(np.isin(old, own).mean() < _RARE)


def _is_a_new_season(old: Array, new: Array) -> bool:
    """From a column of times: it has run on, and the old ones lack a part of a period."""
    first, last = np.fmin.reduce(old), np.fmax.reduce(old)
    covered = (last - first) / PERIOD_SECONDS
    return bool(np.fmin.reduce(new) >= last and np.any((covered > _SOME_SEASONS) & (covered < 1)))


def _has_only_swung(parts: Parts, old: Array, new: Array) -> bool:
    (old_Y, Y), errors = zip(*(targets_and_errors(parts, x) for x in (old, new)), strict=True)
    levels = [each.mean(axis=0) for each in np.array_split(old_Y, min(_LEVELS, len(old)))]
    move = np.linalg.norm(Y.mean(axis=0) - np.mean(levels, axis=0))
    before, after = (np.mean(np.diff(each, axis=0) ** 2) for each in errors)  # without their level
    is_as_noisy = before / _SCATTER < after < before * _SCATTER
    return bool(is_as_noisy and move <= _SWING * np.linalg.norm(np.std(levels, axis=0)))


def is_a_season(parts: Parts, new: int, doubtful: int) -> bool:
    """Of the `new` rows, beside the live ones before the `doubtful`."""
    ring, old = parts.ring, parts.ring.latest(parts.ring.live)[: -new - doubtful]
    spans = old[sample_of(len(old), SURVEYED_ROWS)], ring.latest(min(new, SURVEYED_ROWS))
    then, now = (ring.values(slots).T for slots in spans)
    is_novel = any(_is_a_new_run(then[j], now[j]) for j in parts.keys.columns)
    is_novel |= any(_is_a_new_season(then[j], now[j]) for j in parts.scaler.time_columns)
    return is_novel and len(old) > 1 and _has_only_swung(parts, *spans)
