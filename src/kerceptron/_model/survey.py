"""Measuring the scales and the keys: of a whole table, or now and then of a stream's ring."""

from typing import Any

import numpy as np

from kerceptron._columns.table import Table
from kerceptron._core.codes import NUMBERS
from kerceptron._description import Array
from kerceptron._model import intervals, measuring
from kerceptron._model.batch import Batch
from kerceptron._model.fingerprints import copies
from kerceptron._model.ids import key_columns
from kerceptron._model.keys import Keys
from kerceptron._model.measuring import FAR, Scales
from kerceptron._model.parts import Parts
from kerceptron._model.ring import SURVEYED_ROWS
from kerceptron._model.scaler import CENTRE, LOWER_BOUND, SPREAD, UPPER_BOUND

_FEWEST_SAMPLED, _SAMPLED_CELLS = 2048, 1 << 21
_LONGEST_GAP, _STEADY_GAP = 8192, 32768  # rows between two surveys
_STEADY, _STEADY_ROWS = 0.25, 4096  # of the spread: past so many rows, a smaller move is left out
_FEW_ROWS, _PRESENT_ROWS = 128, 64
_SAMPLE_CELLS = 1 << 17
_RECENCY = 4.0  # the latest rows weigh so many times their share
_HEAVIEST = 100.0  # times the weights that are among the greatest thousandth
_COLLAPSED = 1e-4  # of the spread
_NEGLIGIBLE = 1e-3  # of the mean weight
_LEAST_REACH = 6.0  # of the targets' bounds, in spreads
_OTHER_UNIT, _OTHER_LEVEL = 4.0, 3.0  # times the spread


def extremes_of(table: Table, rows: Array) -> Array:
    """The least and the greatest of each column, or NaN."""
    extremes = np.full((2, table.shape[1]), np.nan)
    for part in table.split(rows):
        cells = table.take(part)
        extremes[0] = np.fmin(extremes[0], np.fmin.reduce(cells))
        extremes[1] = np.fmax(extremes[1], np.fmax.reduce(cells))
    return extremes


def weigh_classes(parts: Parts, sums: Array, counts: Array) -> None:
    parts.scaler.weigh(parts.targets, parts.class_weight, sums, counts)
    if not parts.scaler.weight_factors @ sums:
        raise ValueError("every row's weight is zero, so there is nothing to learn from")


def choose_keys(parts: Parts, cells: Array, Y: Array) -> None:
    """From a sample of the rows. The targets have been measured."""
    scaler, schema, targets = parts.scaler, parts.schema, parts.targets
    found = measuring.moments_of(cells)

    def hashes() -> Array:
        return parts.prints.hashes(Table(cells), None, np.arange(len(cells)))

    chosen = key_columns(schema, lambda j: cells[:, j], scaler.targets(Y), hashes, found)
    if chosen != parts.keys.columns.tolist():
        keys = Keys(schema, chosen, targets, parts.keys.most)
        parts.arrange(schema, targets, keys, parts.ring.given_rate)
        parts.scaler.take_over(scaler)
    parts.follow_target_units()


def measure_table(parts: Parts, batch: Batch, in_order: bool) -> Batch:
    """Returns the batch with the keys' statistics, and with weights whose mean is 1."""
    table, Y, scaler = batch.table, batch.Y, parts.scaler
    weights, classes = (
        np.ones(len(Y)) if batch.weights is None else batch.weights,
        scaler.classes(Y),
    )
    size = len(scaler.weight_factors)
    weigh_classes(
        parts, np.bincount(classes, weights, size), np.bincount(classes, weights > 0, size)
    )
    weights = weights * scaler.weight_factors[classes]
    rows = np.flatnonzero(weights > 1e-6)
    scaler.measure_targets(Y[rows], weights[rows], in_order)

    size = max(_SAMPLED_CELLS // max(table.shape[1], 1), _FEWEST_SAMPLED)
    sample = rows[measuring.sample_of(len(rows), size)]
    cells = table.take(sample)
    choose_keys(parts, cells, Y[sample])
    scaler, keys, tamed = parts.scaler, parts.keys, parts.scaler.tamed(Y)
    keys.take_priors(tamed, weights)
    keys.tally(table, Y, tamed, weights, np.arange(len(Y)))
    statistics = keys.describe(table)  # all rows of a table come before those that it will answer
    # Equal rows of a weighted table may be one case's counts.
    is_weighted = np.ptp(batch.weights if batch.weights is not None else 0) > 0
    every = np.arange(len(Y))
    hashes = np.where(weights > 0, parts.prints.hashes(table, None, every), every)
    groups = copies(hashes, Y[:, : 0 if is_weighted else None])
    extremes = extremes_of(table, rows) if len(sample) < len(rows) else None
    scaler.measure_inputs(scaler.values(cells, statistics[sample]), extremes)
    scaler.counts *= len(rows) / len(sample)
    return batch._replace(weights=weights, statistics=statistics, groups=groups)


def weigh(parts: Parts, slots: Array | None = None) -> Array:
    """Find the weights' unit from the live rows. Returns their weights, with a mean of 1."""
    ring, scaler = parts.ring, parts.scaler
    slots = ring.latest(ring.live) if slots is None else slots
    weights, size = ring.weights(slots), len(scaler.weight_factors)
    if not len(slots):  # the model is new, or was saved without its rows
        parts.next_survey = parts.weighted + 1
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
    scaler.weigh(parts.targets, parts.class_weight, sums, counts)
    weights = weights * scaler.weight_factors[classes]
    if weights.any() and not parts.options.freezes:
        # A few heavy rows are worth only a few rows, and must take shorter steps.
        scaler.weight_factors /= np.sqrt(measuring.dot(weights, weights) / np.sum(weights > 0))
    return weights


def weighty_rows(parts: Parts, count: int) -> tuple[Array, Array]:
    """The slots and the weights of those of the latest rows whose weight is not negligible."""
    slots = parts.ring.latest(count)
    weights = weigh(parts, slots)
    if weights.min(initial=1) > _NEGLIGIBLE:
        return slots, weights
    return slots[weights > _NEGLIGIBLE], weights[weights > _NEGLIGIBLE]


def sample(parts: Parts, slots: Array) -> Array:
    """The values of a sample of these rows."""
    size = np.clip(_SAMPLE_CELLS // max(parts.scaler.numbers, 1), 128, SURVEYED_ROWS)
    return parts.ring.values(slots[measuring.sample_of(len(slots), size)])


def outputs_of(parts: Parts, slots: Array) -> Array:
    batch, rows, network = parts.ring.batch(slots), np.arange(len(slots)), parts.network
    inputs, entries = parts.scaler.inputs(*batch.cells(rows)), batch.table.take_sparse(rows)
    return network.hidden(inputs, entries, len(network.layers))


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


def rescale_targets(parts: Parts, centres: Array, spreads: Array) -> bool:
    """Change the targets' units, and the network to match, so that it predicts the same.

    If that would be wild in the new units, it starts from 0 instead. Returns whether it does.
    """
    scaler = parts.scaler
    old_spreads = scaler.target_scales[SPREAD].copy()
    origins, units = (each.copy() for each in scaler.target_units())
    scaler.target_scales[CENTRE], scaler.target_scales[SPREAD] = centres, spreads
    new_origins, new_units = scaler.target_units()
    inverses = 1 / np.where(new_units > 0, new_units, np.inf)
    factors, offsets = units * inverses, (origins - new_origins) * inverses
    is_lost = np.fmax(factors, np.abs(offsets)) > FAR
    parts.network.map_outputs(np.where(is_lost, 0, factors), np.where(is_lost, 0, offsets))
    parts.network.replace_loss(scaler.network_loss())
    has_both = (old_spreads > 0) & (spreads > 0)
    shrinking = np.where(has_both, old_spreads, 1) / np.where(has_both, spreads, 1)
    parts.levels.rescale(min(shrinking.min(), 1.0))
    shrinking = np.clip(shrinking, 0.1, 10)
    parts.intervals.levels[:, intervals.SLOW] += np.log(shrinking)
    parts.drift.rescale(shrinking.mean())
    parts.follow_target_units()
    return bool(is_lost.any())


def note_constants(parts: Parts, Y: Array) -> None:
    """The report's baseline, where that is not the mean."""
    if len(parts.report.constants):
        parts.report.constants[:] = parts.scaler.own_loss._best_constant(Y)


def start_afresh(parts: Parts) -> None:
    """Forget all that the targets have taught, and learn the live rows as a young stream does."""
    parts.network.forget_outputs()
    parts.rearrange(forgets_targets=True)


def measure_targets(parts: Parts, slots: Array, weights: Array) -> bool:
    """The units change only by a wide margin, and by `rescale_targets`, whose result it gives."""
    scaler, Y = parts.scaler, parts.ring.Y(slots)
    scales, found = scaler.target_scales, scaler.measured_targets(Y, weights, True)
    old = Scales(*scales[:LOWER_BOUND])
    centres, spreads = blended(old, Scales(*found[:LOWER_BOUND]), 1.0)
    has_moved = np.abs(centres - old.centres) > spreads
    has_moved |= (spreads > 1.5 * old.spreads) | (1.5 * spreads < old.spreads)
    if scaler.own_loss._has_log_link:  # a mean of 0 would stop all learning
        has_moved = (has_moved | (centres > 3 * old.centres)) & (centres > 0)
    # A plain save has no rows, and the first few after it cannot say that the targets shrank.
    if 2 * parts.ring.count < min(parts.weighted, SURVEYED_ROWS):
        has_moved &= (spreads >= old.spreads) | (spreads < _COLLAPSED * old.spreads)
        found[LOWER_BOUND] = np.minimum(found[LOWER_BOUND], scales[LOWER_BOUND])
        found[UPPER_BOUND] = np.maximum(found[UPPER_BOUND], scales[UPPER_BOUND])
    if not parts.surveyed:
        has_moved, spreads = np.ones(len(spreads), bool), found[SPREAD]
    elif parts.options.freezes:
        has_moved &= old.spreads == 0
    is_lost = has_moved.any() and rescale_targets(
        parts, *np.where(has_moved, [centres, spreads], old)
    )
    reach = _LEAST_REACH * scales[SPREAD]
    scales[LOWER_BOUND] = np.minimum(found[LOWER_BOUND], centres - reach)
    scales[UPPER_BOUND] = np.maximum(found[UPPER_BOUND], centres + reach)
    note_constants(parts, Y)
    return is_lost


def measure_inputs(parts: Parts, slots: Array, fresh: int) -> Array:
    """Move the scales towards the rows', by the share of them that is `fresh`. Returns moments."""
    scaler, values = parts.scaler, sample(parts, slots)
    old, (new, found) = scaler.scales, scaler.measured(values)
    present = found[:, measuring.PRESENT] / len(values)
    is_complete = (
        (present == 1)
        & (new.spreads >= 0)
        & ((scaler.counts == 0) | (scaler.is_complete[: scaler.numbers] > 0))
    )
    scaler.is_complete[: scaler.numbers] = is_complete
    if len(slots) >= 2 * _FEW_ROWS:
        scaler.counts[is_far(old, new)] = 0
    elif len(slots) >= _FEW_ROWS:
        scaler.counts[(new.spreads > 0) & (new.spreads < _COLLAPSED * old.spreads)] = 0
    scaler.counts[:] = np.minimum(scaler.counts + fresh * present, parts.options.memory)
    shares = np.minimum(_RECENCY * fresh * present / np.maximum(scaler.counts, 1e-9), 1.0)
    # Following the sample's noise would only shake the network.
    moves = np.abs(new.centres - old.centres) + np.abs(new.spreads - old.spreads)
    is_steady = (moves <= _STEADY * old.spreads) & (scaler.counts >= _STEADY_ROWS)
    scaler.scales = blended(old, new, shares * ~(is_steady | parts.options.freezes))
    return found


def _follow_trends(parts: Parts, slots: Array) -> None:
    """Hand a trend in time to the linear path, which alone carries it on beyond the last row.

    Its weights move by the square of the share of the variance that the trend explains.
    """
    scaler = parts.scaler
    slots = slots[measuring.sample_of(len(slots), SURVEYED_ROWS)]
    for j in () if scaler.own_loss._has_log_link else scaler.time_columns.tolist():
        z = (parts.ring.rows[slots, j] - scaler.centres[j]) * scaler.inverse_spreads[j]
        is_known = np.abs(z) < scaler.reaches[j]
        z, Y = z[is_known], scaler.targets(scaler.tamed(parts.ring.Y(slots[is_known])))
        halves = list(zip(np.array_split(z, 2), np.array_split(Y, 2), strict=True))
        if len(z) >= _FEW_ROWS // 4 and all(x.var() for x, _ in halves):
            each = [measuring.dot(x - x.mean(), y) / (len(x) * x.var()) for x, y in halves]
            slopes = np.median([*each, 0 * each[0]], axis=0)  # a step shows in only one half
            explained = slopes**2 * z.var() / (Y.var(axis=0, dtype=np.float64) + 1e-30)
            parts.network.draw_slopes(j, slopes, explained**2)


def _find_ids(parts: Parts, slots: Array, found: Array) -> None:
    ring, earlier = parts.ring, parts.keys.columns.tolist()

    def hashes() -> Array:
        return parts.prints.hashes(Table(ring.rows[:, : parts.schema.count]), None, slots)

    targets = parts.scaler.targets(ring.Y(slots))
    chosen = key_columns(
        parts.schema, lambda j: ring.rows[slots, j], targets, hashes, found, earlier
    )
    if chosen != earlier:
        parts.rearrange(key_columns=chosen)


def schedule(parts: Parts, longest: int = _LONGEST_GAP) -> None:
    """The gaps double at first, and then are a quarter of the rows since the last change."""
    rows = parts.weighted - parts.unsettled
    gap = max(rows, 1) if rows < SURVEYED_ROWS else min(rows // 4, longest)
    if parts.restart_at:
        gap = min(gap, max(parts.restart_at - parts.ring.count, 1))
    parts.surveyed, parts.next_survey = parts.weighted, parts.weighted + gap


def survey(parts: Parts) -> None:
    ring, memory = parts.ring, max(int(parts.options.memory), SURVEYED_ROWS)
    slots, weights = weighty_rows(parts, min(ring.live, memory))
    fresh = min(parts.weighted - parts.surveyed, len(slots))
    now, before = (rows - parts.unsettled for rows in (parts.weighted, parts.surveyed))
    has_doubled = now.bit_length() > max(before, 0).bit_length()
    if not len(slots):
        schedule(parts)
        return
    is_numbers = parts.targets.kind == NUMBERS
    is_lost = is_numbers and measure_targets(parts, slots, weights)
    scales, latest = parts.scaler.scales, slots[-_PRESENT_ROWS:]
    has_trend = is_numbers and len(parts.scaler.time_columns) > 0
    outputs = outputs_of(parts, latest) if has_trend else None
    found = measure_inputs(parts, slots, fresh)
    if is_numbers:
        parts.keys.measure_spreads()
    if outputs is not None:  # a time's scale moves at every survey, and the answers must not
        _follow_trends(parts, slots)
        parts.network.shift_outputs(np.mean(outputs - outputs_of(parts, latest), axis=0))
    is_steady = np.allclose(scales, parts.scaler.scales, 1e-9, 0, equal_nan=True)
    schedule(parts, _STEADY_GAP if is_steady and memory >= _STEADY_GAP else _LONGEST_GAP)
    if is_lost:
        start_afresh(parts)
    elif has_doubled and len(slots) >= 64:
        _find_ids(parts, slots, found)
