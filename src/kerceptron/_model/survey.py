"""The one survey, which measures the targets, chooses the keys and measures the inputs.

A stream is surveyed now and then, and its scales move towards those of its latest rows. A table, in
memory or in Dask, is surveyed once, and a model that has no scales yet takes the rows' own.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types

from kerceptron._columns.values import LARGEST
from kerceptron._core.codes import NUMBERS
from kerceptron._description import FLOAT64, Array
from kerceptron._jit.jit import ONLY_FLOAT64, array_type, entry_point, inlined
from kerceptron._model import ids, intervals
from kerceptron._model.measuring import FAR, PRESENT, ROUNDING
from kerceptron._model.parts import Parts
from kerceptron._model.scaler import CENTRE, FLOOR, LOWER_BOUND, SPREAD, UPPER_BOUND, find_scaler

FEW_ROWS, TRUSTED_ROWS = 128, 512
_STEADY, _STEADY_ROWS = 0.25, 4096  # of the spread: past so many rows, a smaller move is left out
_RECENCY = 4.0  # the latest rows weigh so many times their share
_COLLAPSED = 1e-4  # of the spread
_LEAST_REACH = 6.0  # of the targets' bounds, in spreads
_OTHER_UNIT, _OTHER_LEVEL = 4.0, 3.0  # times the spread


class Rows(NamedTuple):
    """What a survey is shown."""

    Y: Array
    weights: Array
    in_order: bool
    fresh: int  # how many rows have come since the last survey
    values: Callable[[], Array]  # of a sample. It is asked once the keys are chosen
    candidates: ids.Candidates | None = None  # among which keys are sought
    extremes: Array | None = None  # the least and the greatest cells, also beyond the sample


class Outcome(NamedTuple):
    is_lost: bool  # whether the network had to start from 0
    is_steady: bool  # whether the inputs' scales stand as they did


def survey(parts: Parts, rows: Rows) -> Outcome:
    is_lost = parts.targets.kind == NUMBERS and _measure_targets(parts, rows)
    if rows.candidates and parts.options.is_additive and not is_lost:
        earlier = parts.keys.columns.tolist() if parts.weighted else None
        chosen = ids.key_columns(parts.schema, parts.scaler, rows.candidates, earlier)
        if chosen != parts.keys.columns.tolist():
            parts.rearrange(key_columns=chosen)
    return Outcome(is_lost, _measure_inputs(parts, rows))


@inlined
def is_far(old_centre: float, old_spread: float, centre: float, spread: float) -> bool:
    """Whether a column has another unit or another level."""
    wider = spread if spread > old_spread or old_spread != old_spread else old_spread
    has_shrunk = 0 < _OTHER_UNIT * spread < old_spread
    has_moved = abs(centre - old_centre) > _OTHER_LEVEL * wider
    return has_moved or has_shrunk or spread > _OTHER_UNIT * old_spread


@inlined
def _blended(
    old_centre: float, old_spread: float, centre: float, spread: float, share: float
) -> tuple[float, float]:
    """A column that stands still keeps its spread, or takes its jump for one if it had none."""
    if math.isnan(spread):
        return old_centre, old_spread
    if old_spread > 0:
        ratio = spread / old_spread if spread > 0 else 1.0
        return share * centre + (1 - share) * old_centre, old_spread * ratio**share
    jump = abs(centre - old_centre)
    has_jumped = spread == 0 and old_spread == 0 and jump > ROUNDING * abs(old_centre)
    return centre, jump / 2 if has_jumped else spread


def _rescale_targets(parts: Parts, centres: Array, spreads: Array) -> bool:
    """Change the targets' units, and the network to match, so that it predicts the same.

    If that would be wild in the new units, it starts from 0 instead. Returns whether it does.
    """
    scaler = parts.scaler
    old_spreads = scaler.target_scales[SPREAD].copy()
    origins, units = (each.copy() for each in scaler.target_units())
    scaler.target_scales[CENTRE], scaler.target_scales[SPREAD] = centres, spreads
    loss = scaler.network_loss()
    parts.follow_target_units()
    if not hasattr(parts, "network"):  # a table's comes after its survey
        return False
    new_origins, new_units = scaler.target_units()
    inverses = 1 / np.where(new_units > 0, new_units, np.inf)
    factors, offsets = units * inverses, (origins - new_origins) * inverses
    is_lost = np.fmax(factors, np.abs(offsets)) > FAR
    parts.network.map_outputs(np.where(is_lost, 0, factors), np.where(is_lost, 0, offsets))
    parts.network.replace_loss(loss)
    if is_lost.any():  # its earlier outputs are as wild
        parts.ring.forget_outputs()
    has_both = (old_spreads > 0) & (spreads > 0)
    shrinking = np.where(has_both, old_spreads, 1) / np.where(has_both, spreads, 1)
    parts.levels.rescale(min(shrinking.min(), 1.0))
    shrinking = np.clip(shrinking, 0.1, 10)
    parts.intervals.levels[:, intervals.SLOW] += np.log(shrinking)
    if np.any((old_spreads == 0) & (spreads > 0)):  # the errors kept so far say nothing
        parts.intervals.drawn = 0
    parts.drift.rescale(shrinking.mean())
    return bool(is_lost.any())


def trust(parts: Parts) -> float:
    """How far a survey counts. A plain save has no rows, and the first few after it say little."""
    ring, wanted = parts.ring, min(parts.weighted / 2, TRUSTED_ROWS)
    return 1.0 if ring.oldest or ring.count >= wanted else ring.count / wanted


def _within_reach(values: Array, centres: Array, reaches: Array) -> Array:
    """Among a few rows a wild value cannot be told from the others, so the old scales bound it."""
    reaches = np.where(reaches > 0, reaches, np.inf)
    return np.clip(values, centres - reaches, centres + reaches)


def _pooled(old: list[float], found: list[float], share: float) -> tuple[float, float]:
    """Of a share of new rows, with those that a plain save left behind. The spread spans both."""
    rest, move = 1 - share, found[0] - old[0]
    variance = share * found[1] ** 2 + rest * old[1] ** 2 + share * rest * move**2
    return found[0] - rest * move, math.sqrt(variance)


def _target_units(parts: Parts, old: list[float], found: list[float]) -> list[float]:
    """A target's centre and spread, which change only by a wide margin."""
    if not parts.surveyed:
        return found
    centre, spread = _blended(*old, *_pooled(old, found, trust(parts)), 1.0)  # type: ignore[call-arg]
    spread = spread and max(spread, ROUNDING * abs(centre))  # it may be an earlier level's
    has_moved = abs(centre - old[0]) > spread or spread > 1.5 * old[1] or 1.5 * spread < old[1]
    if parts.scaler.own_loss._has_log_link:  # a mean of 0 would stop all learning
        has_moved = (has_moved or centre > 3 * old[0]) and centre > 0
    return [centre, spread] if has_moved and not (parts.options.freezes and old[1]) else old


def _measure_targets(parts: Parts, rows: Rows) -> bool:
    """Returns what `_rescale_targets` does."""
    scaler, scales = parts.scaler, parts.scaler.target_scales
    Y, may_shrink = rows.Y, trust(parts) == 1
    if not may_shrink:
        widths = scales[UPPER_BOUND] - scales[LOWER_BOUND]
        Y = _within_reach(Y, scales[CENTRE], widths * (scales[SPREAD] > 0))
    found = scaler.measured_targets(Y, rows.weights, rows.in_order)
    old, new = (each[:LOWER_BOUND].T.tolist() for each in (scales, found))
    units = [_target_units(parts, *pair) for pair in zip(old, new, strict=True)]
    is_lost = (units != old or not parts.surveyed) and _rescale_targets(parts, *np.array(units).T)
    reach = _LEAST_REACH * scales[SPREAD]
    lower = np.minimum(found[LOWER_BOUND], found[CENTRE] - reach)
    upper = np.maximum(found[UPPER_BOUND], found[CENTRE] + reach)
    scales[LOWER_BOUND] = lower if may_shrink else np.minimum(lower, scales[LOWER_BOUND])
    scales[UPPER_BOUND] = upper if may_shrink else np.maximum(upper, scales[UPPER_BOUND])
    if not parts.weighted:  # a stream looks at each row's sign by itself
        scales[FLOOR] = np.where(rows.Y.min(axis=0) < 0, -LARGEST, 0)
    if len(parts.report.constants) and may_shrink:  # its baseline, where that is not the mean
        parts.report.constants[:] = scaler.own_loss._best_constant(rows.Y)
    return is_lost


def _measure_inputs(parts: Parts, rows: Rows) -> bool:
    values, scaler, options = rows.values(), parts.scaler, parts.options
    if trust(parts) < 1:
        values = _within_reach(values, scaler.scales.centres, FAR * scaler.scales.spreads)
    scales, found = scaler.measured(values, rows.extremes)
    sizes = len(rows.Y), rows.fresh, options.memory, options.freezes
    return follow_scales[FLOAT64](
        scaler.address, 0.0, *scales, found[:, PRESENT] / len(values), *sizes
    )


def _arguments(real: types.Type) -> tuple[types.Type, ...]:
    return (
        types.int64,
        real,
        *[array_type(real, 1)] * 3,
        types.int64,
        types.int64,
        real,
        types.boolean,
    )


@entry_point(_arguments, dtypes=ONLY_FLOAT64)
def follow_scales(
    address: int,
    like: float,
    centres: Array,
    spreads: Array,
    present: Array,
    rows: int,
    fresh: int,
    memory: float,
    freezes: bool,
) -> bool:
    """Move the scales towards these, by the share of the rows that is `fresh`, and `present`."""
    scaler, is_steady = find_scaler(address, like), True
    for j in range(scaler.numbers):
        inverse, count = scaler.inverse_spreads[j], scaler.counts[j]
        old_centre, old_spread = scaler.centres[j], 1 / inverse if inverse else 0.0
        was_complete = count == 0 or scaler.is_complete[j] > 0
        scaler.is_complete[j] = present[j] == 1 and spreads[j] >= 0 and was_complete
        if rows >= 2 * FEW_ROWS and is_far(old_centre, old_spread, centres[j], spreads[j]):
            count = 0.0
        if rows >= FEW_ROWS and 0 < spreads[j] < _COLLAPSED * old_spread:
            count = 0.0
        count = scaler.counts[j] = min(count + fresh * present[j], memory)
        # Following the sample's noise would only shake the network.
        move = abs(centres[j] - old_centre) + abs(spreads[j] - old_spread)
        if old_spread > 0 and (freezes or (move <= _STEADY * old_spread and count >= _STEADY_ROWS)):
            continue
        share = min(_RECENCY * fresh * present[j] / max(count, 1e-9), 1.0)
        centre, spread = _blended(old_centre, old_spread, centres[j], spreads[j], share)
        is_steady &= not (centre != old_centre or abs(spread - old_spread) > 1e-9 * spread)
        scaler.centres[j] = centre
        scaler.inverse_spreads[j] = 0.0 if spread < 1 / LARGEST else 1 / spread
    return is_steady
