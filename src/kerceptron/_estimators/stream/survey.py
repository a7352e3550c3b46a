"""Measuring a stream again, on the rows of its ring: often at first, and then now and then."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerceptron._core import intervals, moments, scaling
from kerceptron._core.scaling import CENTRE, LOWER_BOUND, SPREAD, UPPER_BOUND
from kerceptron._description import Array
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.stream import growth
from kerceptron._estimators.stream.keys import key_columns
from kerceptron._estimators.stream.replay import SURVEYED_ROWS
from kerceptron._inputs import measuring
from kerceptron._inputs.measuring import Scales
from kerceptron._system.locks import uninterrupted

# Starts a young stream afresh from the rows of its ring, and sets its next `restart_at`.
Restart = Callable[[FittedState], None]

_LONGEST_GAP, _STEADY_GAP = 8192, 32768  # rows between two surveys
_STEADY, _STEADY_ROWS = 0.25, 4096  # of the spread: past so many rows, a smaller move is left out
_FEW_ROWS = 128
_SAMPLE_CELLS = 1 << 17
_RECENCY = 4.0  # the latest rows weigh so many times their share
_HEAVIEST = 100.0  # times the weights that are among the greatest thousandth
_COLLAPSED = 1e-4  # of the spread
_NEGLIGIBLE = 1e-3  # of the mean weight
_OTHER_UNIT, _OTHER_LEVEL = 4.0, 3.0  # times the spread


def weigh(fitted: FittedState, slots: Array | None = None) -> Array:
    """Find the weights' unit from the live rows. Returns their weights, with a mean of 1."""
    ring, scaler = fitted.replay, fitted.scaler
    slots = ring.latest(ring.live) if slots is None else slots
    weights, size = ring.weights(slots), len(scaler.weight_factors)
    if not len(slots):  # the model is new, or was saved without its rows
        fitted.next_survey = fitted.weighted + 1
    elif weights.min() < weights.max():  # one wild weight must not silence all others
        place = len(weights) - 2 - len(weights) // 1000
        scaler.heaviest = _HEAVIEST * np.partition(weights, place)[place]
        weights = np.minimum(weights, scaler.heaviest)
    else:
        scaler.heaviest = _HEAVIEST * weights[0]
    classes: Any = 0
    sums, counts = weights.sum(keepdims=True), np.array([len(weights)])
    if size > 1:
        classes = scaler.classes(ring.Y(slots))
        sums, counts = np.bincount(classes, weights, size), np.bincount(classes, minlength=size)
    scaler.weigh(fitted.targets, fitted.class_weight, sums, counts)
    weights = weights * scaler.weight_factors[classes]
    if weights.any() and not fitted.options.freezes:
        # A few heavy rows are worth only a few rows, and must take shorter steps.
        scaler.weight_factors /= np.sqrt(measuring.dot(weights, weights) / np.sum(weights > 0))
    return weights


def weighty_rows(fitted: FittedState, count: int) -> tuple[Array, Array]:
    """The slots and the weights of those of the latest rows whose weight is not negligible."""
    slots = fitted.replay.latest(count)
    weights = weigh(fitted, slots)
    if weights.min(initial=1) > _NEGLIGIBLE:
        return slots, weights
    return slots[weights > _NEGLIGIBLE], weights[weights > _NEGLIGIBLE]


def sample(fitted: FittedState, slots: Array) -> Array:
    """The values of a sample of these rows."""
    size = np.clip(_SAMPLE_CELLS // max(fitted.scaler.numbers, 1), 128, SURVEYED_ROWS)
    return fitted.replay.values(slots[measuring.sample_of(len(slots), size)])


def is_far(old: Scales, new: Scales) -> Array:
    """Whether each column has another unit or another level."""
    has_moved = np.abs(new.centres - old.centres) > _OTHER_LEVEL * np.fmax(old.spreads, new.spreads)
    has_shrunk = (new.spreads > 0) & (_OTHER_UNIT * new.spreads < old.spreads)
    return has_moved | has_shrunk | (new.spreads > _OTHER_UNIT * old.spreads)


def blended(old: Scales, new: Scales, shares: Array | float) -> Scales:
    """A column that stands still keeps its spread, or takes its jump for one if it had none."""
    jumps = np.abs(new.centres - old.centres)
    jumps *= (old.spreads == 0) & (jumps > 1e-14 * np.abs(old.centres))
    spreads = np.where(new.spreads > 0, new.spreads, np.fmax(old.spreads, jumps / 2))
    shares = np.where(old.spreads > 0, shares, 1.0)
    spreads = spreads**shares * old.spreads ** (1 - shares)
    centres = shares * new.centres + (1 - shares) * old.centres
    has_none = np.isnan(new.spreads)
    return Scales(
        np.where(has_none, old.centres, centres), np.where(has_none, old.spreads, spreads)
    )


def rescale_targets(fitted: FittedState, centres: Array, spreads: Array) -> bool:
    """Change the targets' units, and the network to match, so that it predicts the same.

    If that would be wild in the new units, it starts from 0 instead. Returns whether it does.
    """
    scaler = fitted.scaler
    old_spreads = scaler.target_scales[SPREAD].copy()
    origins, units = (each.copy() for each in scaler.target_units())
    scaler.target_scales[CENTRE], scaler.target_scales[SPREAD] = centres, spreads
    new_origins, new_units = scaler.target_units()
    inverses = 1 / np.where(new_units > 0, new_units, np.inf)
    factors, offsets = units * inverses, (origins - new_origins) * inverses
    is_lost = np.fmax(factors, np.abs(offsets)) > scaling.FAR
    fitted.network.map_outputs(np.where(is_lost, 0, factors), np.where(is_lost, 0, offsets))
    fitted.network.replace_loss(scaler.network_loss())
    has_both = (old_spreads > 0) & (spreads > 0)
    shrinking = np.clip(
        np.where(has_both, old_spreads, 1) / np.where(has_both, spreads, 1), 0.1, 10
    )
    fitted.intervals.levels[:, intervals.SLOW] += np.log(shrinking)
    fitted.drift.usual_error *= shrinking.mean()
    fitted.drift.usual_deviation *= shrinking.mean()
    return bool(is_lost.any())


def note_constants(fitted: FittedState, Y: Array) -> None:
    """The report's baseline, where that is not the mean."""
    if len(fitted.report.constants):
        fitted.report.constants[:] = fitted.scaler.own_loss._best_constant(Y)


def measure_targets(fitted: FittedState, slots: Array, weights: Array) -> bool:
    """The units change only by a wide margin, and by `rescale_targets`, whose result it gives."""
    scales, is_frozen = fitted.scaler.target_scales, fitted.options.freezes
    Y, old = fitted.replay.Y(slots), Scales(*scales[:LOWER_BOUND])
    found = measuring.target_scales(Y, weights, True, fitted.drift.trusted)
    centres, spreads = blended(old, Scales(*found[:LOWER_BOUND]), 1.0)
    has_moved = np.abs(centres - old.centres) > spreads
    has_moved |= (spreads > 1.5 * old.spreads) | (1.5 * spreads < old.spreads)
    if fitted.scaler.own_loss._has_log_link:  # a mean of 0 would stop all learning
        has_moved = (has_moved | (centres > 3 * old.centres)) & (centres > 0)
    if 2 * len(slots) < min(fitted.weighted, SURVEYED_ROWS):  # too few to say that it shrank
        has_moved &= (spreads >= old.spreads) | (spreads < _COLLAPSED * old.spreads)
        found[LOWER_BOUND] = np.minimum(found[LOWER_BOUND], scales[LOWER_BOUND])
        found[UPPER_BOUND] = np.maximum(found[UPPER_BOUND], scales[UPPER_BOUND])
    if not fitted.surveyed:
        has_moved, spreads = np.ones(len(spreads), bool), found[SPREAD]
    elif is_frozen:
        has_moved &= old.spreads == 0
    is_lost = has_moved.any() and rescale_targets(
        fitted, *np.where(has_moved, [centres, spreads], old)
    )
    reach = scaling.FAR * scales[SPREAD]
    scales[LOWER_BOUND] = np.minimum(found[LOWER_BOUND], centres - reach)
    scales[UPPER_BOUND] = np.maximum(found[UPPER_BOUND], centres + reach)
    note_constants(fitted, Y)
    return is_lost


def _have_collapsed(fitted: FittedState, slots: Array) -> bool:
    """Whether these rows vary, but on a far smaller scale. Their errors need not show that."""
    ring, scaler = fitted.replay, fitted.scaler
    cells = ring.values(slots)[:, : scaler.columns] * scaler.inverse_spreads[: scaler.columns]
    cells[:, scaler.time_columns] = 0
    spreads = scaler.target_scales[SPREAD]
    targets = ring.Y(slots)[:, : len(spreads)] / np.where(spreads > 0, spreads, np.inf)
    ranges = np.ptp(np.hstack([cells, targets]), axis=0)
    return bool(((ranges > 1e-14) & (ranges < _COLLAPSED)).any())


def measure_inputs(fitted: FittedState, slots: Array, fresh: int) -> Array:
    """Move the scales towards the rows', by the share of them that is `fresh`. Returns moments."""
    scaler, values = fitted.scaler, sample(fitted, slots)
    old, (new, found) = scaler.scales, scaler.measured(values)
    present = found[:, moments.PRESENT] / len(values)
    is_complete = (
        (present == 1)
        & (new.spreads >= 0)
        & ((scaler.counts == 0) | (scaler.is_complete[: scaler.numbers] > 0))
    )
    scaler.is_complete[: scaler.numbers] = is_complete
    if len(slots) >= SURVEYED_ROWS // 2:
        scaler.counts[is_far(old, new)] = 0
    elif len(slots) >= _FEW_ROWS:
        scaler.counts[(new.spreads > 0) & (new.spreads < _COLLAPSED * old.spreads)] = 0
    scaler.counts[:] = np.minimum(scaler.counts + fresh * present, fitted.options.memory)
    shares = np.minimum(_RECENCY * fresh * present / np.maximum(scaler.counts, 1e-9), 1.0)
    # Following the sample's noise would only shake the network.
    moves = np.abs(new.centres - old.centres) + np.abs(new.spreads - old.spreads)
    is_steady = (moves <= _STEADY * old.spreads) & (scaler.counts >= _STEADY_ROWS)
    scaler.scales = blended(old, new, shares * ~(is_steady | fitted.options.freezes))
    return found


def notice_variety(fitted: FittedState, found: Array, Y: Array) -> None:
    """Rows that are this varied do not come again by chance, but only as in epochs."""
    found = np.vstack([found[: fitted.columns.count], measuring.moments_of(Y)])
    distinct, present = np.maximum(found[:, moments.DISTINCT], 1), found[:, moments.PRESENT]
    is_continuous = (present >= 64) & (distinct >= 0.95 * present)
    is_varied = np.log2(distinct).sum() > 30 or is_continuous.any() or fitted.columns.sparse_width
    fitted.repeats.is_on |= int(bool(is_varied and fitted.is_watched))


def _find_ids(fitted: FittedState, slots: Array, found: Array) -> None:
    ring, earlier = fitted.replay, fitted.keys.columns.tolist()
    targets = fitted.scaler.targets(ring.Y(slots))
    chosen = key_columns(fitted.columns, lambda j: ring.ring[slots, j], targets, found, earlier)
    if chosen != earlier:
        growth.rearrange(fitted, key_columns=chosen)


def schedule(fitted: FittedState, longest: int = _LONGEST_GAP) -> None:
    """The gaps double at first, and then are a quarter of the rows since the last change."""
    rows = fitted.weighted - fitted.unsettled
    gap = max(rows, 1) if rows < SURVEYED_ROWS else min(rows // 4, longest)
    if fitted.restart_at:
        gap = min(gap, max(fitted.restart_at - fitted.replay.count, 1))
    fitted.surveyed, fitted.next_survey = fitted.weighted, fitted.weighted + gap


def survey(fitted: FittedState, restart: Restart) -> None:
    ring = fitted.replay
    if 0 < fitted.restart_at <= ring.count:
        restart(fitted)
        return
    with uninterrupted():
        if ring.live >= 2 * _FEW_ROWS and _have_collapsed(fitted, ring.latest(_FEW_ROWS)):
            ring.live, fitted.unsettled = _FEW_ROWS, fitted.weighted - _FEW_ROWS
        memory = max(int(fitted.options.memory), SURVEYED_ROWS)
        slots, weights = weighty_rows(fitted, min(ring.live, memory))
        fresh = min(fitted.weighted - fitted.surveyed, len(slots))
        has_doubled = fitted.weighted.bit_length() > fitted.surveyed.bit_length()
        if not len(slots):
            schedule(fitted)
            return
        is_numbers = fitted.targets.kind == scaling.NUMBERS
        is_lost = is_numbers and measure_targets(fitted, slots, weights)
        before = fitted.scaler.scales
        found = measure_inputs(fitted, slots, fresh)
        if not fitted.repeats.is_on:
            notice_variety(fitted, found, ring.Y(slots[-SURVEYED_ROWS:]))
        is_steady = np.allclose(before, fitted.scaler.scales, 1e-9, 0, equal_nan=True)
        schedule(fitted, _STEADY_GAP if is_steady and memory >= _STEADY_GAP else _LONGEST_GAP)
        if is_lost:
            growth.rearrange(fitted, forgets_targets=True)
        elif has_doubled and len(slots) >= 64:
            _find_ids(fitted, slots, found)
