"""What a stream does about a lasting change.

It stops rehearsing the rows from before, and starts afresh if it has become worse than a constant.
But if an input or a season explains the change, the network can learn both kinds of rows, and all
stay. Those that were set aside return if they show that, as yesterday's do after a first night.
"""

import numpy as np

from kerceptron._core.codes import NUMBERS
from kerceptron._description import Array
from kerceptron._model import measuring
from kerceptron._model.causes import Causes
from kerceptron._model.drift import BLOCK
from kerceptron._model.parts import Parts
from kerceptron._model.ring import SURVEYED_ROWS
from kerceptron._model.seasons import is_a_season
from kerceptron._model.stream_rows import outputs_of, start_afresh, survey_stream, targets_of
from kerceptron._model.survey import is_far
from kerceptron.losses import _described

_BETTER = 0.7  # of the squared error
_STEP = 0.5  # of the targets' variance
_STRETCH, _QUIETER = 16, 3.0  # blocks; times the targets' mean deviation within them
_LASTING_ROWS = 8192  # fewer quiet ones may well be the first night or weekend
_MARGIN = 4 * BLOCK  # rows, by which noise may misplace a fall


def _errors(parts: Parts, slots: Array) -> tuple[float, float]:
    """On some kept rows: of the network, and of a constant. A robust loss has its own."""
    scaler, Y = parts.scaler, parts.ring.Y(slots)
    outputs = scaler.predictions(outputs_of(parts, slots))
    loss = scaler.own_loss if scaler.is_robust else _described("squared")
    if parts.targets.kind == NUMBERS:
        best = loss._best_constant(Y := scaler.watched(Y))
    else:  # the shares of all rows, since their own would be perfect on a run of one class
        Y, best = scaler.targets(Y), parts.keys.priors
    ours, constant = (loss._values(x, Y, "identity") for x in (outputs, best))
    return float(ours.mean()), float(constant.mean())


def _have_other_units(parts: Parts, new: Array, jumps: Array) -> bool:
    """Whether the network is better on the new rows with their own scales for what has jumped."""
    scaler, old = parts.scaler, parts.scaler.scales
    own, found = scaler.measured(parts.ring.values(new))
    is_other = np.fromiter(map(is_far, *old, *own), bool) & (found[:, measuring.DISTINCT] > 2)
    is_other &= np.pad(jumps, (0, len(is_other) - len(jumps)))
    if not is_other.any():
        return False
    kept, error = scaler.state(), _errors(parts, new)[0]
    scaler.scales = measuring.Scales(*np.where(is_other, own, old))
    is_better = _errors(parts, new)[0] < _BETTER * error
    scaler.restore(kept)
    return is_better


def _rows_since_a_step(parts: Parts, count: int) -> int:
    """Of so many latest rows. The evidence may have begun to rise earlier, by chance."""
    Y = targets_of(parts, parts.ring.latest(count))
    Y, before = Y - Y.mean(axis=0), np.arange(1, count - BLOCK + 1)
    explained = (
        np.sum(Y.cumsum(axis=0)[: len(before)] ** 2, axis=1) * count / (before * (count - before))
    )
    is_step = explained.max(initial=0) > _STEP * np.sum(Y**2)
    return count - int(before[explained.argmax()]) if is_step else count


def _likeliest_step(sizes: Array) -> int:
    """How many of them follow it, if each side is exponential and a stretch long."""
    after = np.arange(_STRETCH, len(sizes) - _STRETCH + 1)
    sums = np.cumsum(sizes[::-1])[after - 1]
    sides = (after, sums), (len(sizes) - after, np.maximum(sizes.sum() - sums, 0))
    return int(after[np.argmin(sum(n * np.log(total / n + 1e-30) for n, total in sides))])


def _rows_since_a_fall(parts: Parts) -> int:
    """So many latest targets vary far less than those of any stretch before them; or 0."""
    ring, count = parts.ring, parts.ring.count // BLOCK
    Y = targets_of(parts, ring.latest(count * BLOCK)).reshape(count, BLOCK, -1)
    sizes = np.abs(Y - Y.mean(axis=1, keepdims=True)).mean(axis=(1, 2), dtype=float)
    quiet = _likeliest_step(sizes[count - ring.live // BLOCK :])
    least = np.convolve(sizes[:-quiet], np.ones(_STRETCH), "valid").min() / _STRETCH
    since = max(sizes[-quiet:].mean(), sizes[-_MARGIN // BLOCK :].mean())  # it may be over
    return quiet * BLOCK if _QUIETER * since < least else 0


def _needed_rows(parts: Parts, new: int, doubtful: int) -> int:
    """How many to rehearse, if the `new` ones seem to differ from those before the `doubtful`."""
    ring = parts.ring
    if ring.live <= new + doubtful:  # there is nothing to compare them with
        return new
    causes = Causes(parts, new, doubtful)
    if _have_other_units(parts, ring.latest(min(new, SURVEYED_ROWS)), causes.jumps):
        return new
    if causes.lie_aside():
        return ring.count
    if causes.are_inputs():
        return ring.live
    return ring.live if is_a_season(parts, new, doubtful) and not _is_beaten(parts, new) else new


def _is_beaten(parts: Parts, live: int) -> bool:
    """Whether a constant is better than the network on the latest of so many rows."""
    ours, constant = _errors(parts, parts.ring.latest(min(live, SURVEYED_ROWS)))
    return ours > constant


def _has_stale_keys(parts: Parts) -> bool:
    """The rows that it has just learned cannot show that, since their own keys have been mended."""
    return bool(parts.keys.count or parts.schema.entry_width) and parts.drift.lead < 0


def _follow(parts: Parts, new: int, doubtful: int) -> None:
    ring, before = parts.ring, parts.ring.live
    ring.live = _needed_rows(parts, new, doubtful)
    if ring.live > before:
        parts.next_survey = parts.weighted
    elif ring.live < before:
        parts.unsettled = parts.weighted - new
        parts.drift.calm_down()
        parts.drift.notice(parts.learned)
        survey_stream(parts)
        if _has_stale_keys(parts) or _is_beaten(parts, new):
            start_afresh(parts)


def follow_alarm(parts: Parts) -> None:
    rows = min(parts.drift.alarm, parts.ring.live)
    parts.drift.calm_down()
    parts.next_survey = parts.weighted
    if parts.options.freezes or rows < 2 * BLOCK:
        return
    # The first rows of the rise may still be from before the change.
    new = _rows_since_a_step(parts, rows // 2)
    _follow(parts, new, rows - new)


def follow_fall(parts: Parts) -> None:
    """Its errors are small and may raise no alarm, yet the old rows' noise drowns the new ones."""
    has_rows = parts.ring.live >= _LASTING_ROWS + _STRETCH * BLOCK
    if parts.targets.kind != NUMBERS or parts.options.freezes or not has_rows:
        return
    rows = _rows_since_a_fall(parts)
    if rows >= _LASTING_ROWS and _is_beaten(parts, rows):
        _follow(parts, rows - _MARGIN, 2 * _MARGIN)
