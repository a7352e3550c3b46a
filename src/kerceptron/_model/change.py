"""What a stream does when its errors show a lasting change.

It stops rehearsing the rows from before, and starts afresh if it has become worse than a constant.
But if some input tells the new rows from the earlier ones, as on a night or in a sale, the network
can learn both, and all rows stay.
"""

import numpy as np

from kerceptron._description import Array
from kerceptron._model import measuring, stream_rows, survey
from kerceptron._model.drift import BLOCK
from kerceptron._model.parts import Parts
from kerceptron._model.ring import SURVEYED_ROWS

_APART = 3.0  # spreads
_BETTER = 0.7  # of the squared error


def _errors(parts: Parts, slots: Array) -> tuple[float, float]:
    """The squared errors on some kept rows: of the network, and of their own mean."""
    scaler, Y = parts.scaler, parts.ring.Y(slots)
    outputs = scaler.predictions(stream_rows.outputs_of(parts, slots))
    Y = scaler.tamed(Y) if len(scaler.target_scales.T) else scaler.targets(Y)
    return float(np.mean((outputs - Y) ** 2)), float(Y.var(axis=0).mean())


def _have_moved(parts: Parts, new: Array, before: Array) -> bool:
    """Whether some column has jumped between these rows. A steady climb, as of a time, is none."""
    if not len(before):
        return False
    was, now = (parts.ring.values(slots)[:, : parts.schema.count] for slots in (before, new))
    old, own, first, second = (
        measuring.input_scales(measuring.moments_of(rows))
        for rows in (was, now, *np.array_split(now, 2))
    )
    usual = own.spreads + 2 * np.abs(second.centres - first.centres)
    has_spread = own.spreads > _APART**2 * parts.scaler.scales.spreads[: parts.schema.count]
    return bool(((np.abs(own.centres - old.centres) > _APART * usual) | has_spread).any())


def _follows_other_units(parts: Parts, new: Array) -> bool:
    """Whether the network is better on the new rows when it gets them in their own scales."""
    scaler = parts.scaler
    kept, old, error = scaler.state(), scaler.scales, _errors(parts, new)[0]
    own = scaler.measured(parts.ring.values(new))[0]
    is_other = np.fromiter(map(survey.is_far, *old, *own), bool) & (own.spreads > 0)
    scaler.scales = measuring.Scales(*np.where(is_other, own, old))
    is_better = _errors(parts, new)[0] < _BETTER * error
    scaler.restore(kept)
    return is_better


def follow_change(parts: Parts) -> None:
    ring, rows = parts.ring, min(parts.drift.alarm, parts.ring.live)
    parts.drift.calm_down()
    parts.next_survey = parts.weighted
    if parts.options.freezes or rows < 2 * BLOCK:
        return
    # The first rows of the rise may still be from before the change.
    new = ring.latest(rows // 2)[-SURVEYED_ROWS:]
    before = ring.latest(rows + BLOCK)[:-rows]
    is_kept = _have_moved(parts, ring.latest(rows - BLOCK)[:SURVEYED_ROWS], before)
    if is_kept and not _follows_other_units(parts, new):
        return
    ring.live = rows // 2
    parts.unsettled = parts.weighted - ring.live
    parts.drift.notice(parts.learned)
    stream_rows.survey_stream(parts)
    ours, constant = _errors(parts, new)
    if ours > constant:
        stream_rows.start_afresh(parts)
