"""What a stream does between two rows: it surveys its latest ones."""

from typing import Any

import numpy as np

from kerceptron._core.additive import TAILS
from kerceptron._core.codes import NUMBERS
from kerceptron._description import Array
from kerceptron._model import ids, measuring
from kerceptron._model.offsets import solve_keys
from kerceptron._model.parts import Parts
from kerceptron._model.ring import SURVEYED_ROWS
from kerceptron._model.survey import FEW_ROWS, TRUSTED_ROWS, Rows, survey, trust
from kerceptron.losses import _described

_LONGEST_GAP, _STEADY_GAP = 8192, 32768  # rows between two surveys
_PRESENT_ROWS = _FEWEST_FOR_IDS = 64
_YOUNG_WITH_TIMES = 64  # rows, up to which the gaps of a dated stream double
_SAMPLE_CELLS = 1 << 17
_HEAVIEST = 100.0  # times the weights that are among the greatest thousandth
_NEGLIGIBLE = 1e-3  # of the mean weight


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


def _reweigh(parts: Parts, slots: Array) -> Array:
    """As `weigh`, but only as far as the rows are trusted."""
    scaler, share = parts.scaler, trust(parts)
    factors, heaviest = scaler.weight_factors.copy(), scaler.heaviest
    weights = weigh(parts, slots)
    scaler.weight_factors[:] = factors ** (1 - share) * scaler.weight_factors**share
    scaler.heaviest = heaviest ** (1 - share) * scaler.heaviest**share
    return weights


def outputs_of(parts: Parts, slots: Array, as_now: bool = False) -> Array:
    """If `as_now`, each has the time of the last one, and its keys' present statistics."""
    batch, rows, network = parts.ring.batch(slots), np.arange(len(slots)), parts.network
    (cells, statistics), entries = batch.cells(rows), batch.table.take_sparse(rows)
    if as_now:
        statistics = parts.keys.known_of(batch.table)
        cells[:, parts.scaler.time_columns] = cells[-1, parts.scaler.time_columns]
    return network.hidden(parts.scaler.inputs(cells, statistics), entries, len(network.layers))


def targets_of(parts: Parts, slots: Array) -> Array:
    """As they are watched, and in the network's units."""
    return parts.scaler.targets(parts.scaler.watched(parts.ring.Y(slots)))


def targets_and_errors(parts: Parts, slots: Array, as_now: bool = False) -> tuple[Array, Array]:
    """Both as `targets_of` gives the first."""
    scaler, Y, outputs = parts.scaler, targets_of(parts, slots), outputs_of(parts, slots, as_now)
    if parts.targets.kind == NUMBERS:
        outputs = scaler.targets(scaler.predictions(outputs))
    return Y, Y - outputs


def start_afresh(parts: Parts) -> None:
    """Forget all that the targets have taught, and learn the live rows as a young stream does."""
    parts.network.forget_outputs()
    parts.rearrange(forgets_targets=True)


def _follow_trends(parts: Parts, slots: Array) -> None:
    """Hand a trend in time to the linear path, which alone carries it on beyond the last row.

    Its weights move by the square of the share of the variance that the trend explains.
    """
    scaler = parts.scaler
    slots = slots[measuring.sample_of(len(slots), SURVEYED_ROWS)]
    for j in () if scaler.own_loss._has_log_link else scaler.time_columns.tolist():
        z = (parts.ring.rows[slots, j] - scaler.centres[j]) * scaler.inverse_spreads[j]
        is_known = np.abs(z) < scaler.reaches[j]
        z, Y = z[is_known], targets_of(parts, slots[is_known])
        Y = Y - Y[:1]  # or rounding would give constant targets a slope, and no variance
        spans = [(z, Y), *zip(np.array_split(z, 2), np.array_split(Y, 2), strict=True)]
        if len(z) >= FEW_ROWS // 4 and all(np.ptp(x) for x, _ in spans):
            each = [measuring.dot(x - x.mean(), y) / (len(x) * x.var()) for x, y in spans]
            # The gentlest of them counts, since a step shows in only one half.
            slopes = np.clip(0, np.min(each, axis=0), np.max(each, axis=0))
            explained = slopes**2 * z.var() / (Y.var(axis=0, dtype=np.float64) + 1e-30)
            state = parts.network.first_layer_views()
            path = slice(parts.network.layers[0].units, None)
            for row in (j, TAILS * scaler.width + j):
                weights = state["coefficients"][row, path]
                weights += explained**2 * (slopes / state["scale"][path] - weights)


def _solve_level(parts: Parts, slots: Array) -> None:
    """Give the outputs their best offsets, to which a robust loss's steps would only creep."""
    scaler, slots = parts.scaler, slots[-_LONGEST_GAP:]
    ends = np.minimum(parts.ring.weights(slots), scaler.heaviest).cumsum()
    places = (np.arange(len(slots)) + 0.5) * (ends[-1] / len(slots))
    slots = slots[np.searchsorted(ends, places)]  # each as often as its weight says
    misses = scaler.targets(parts.ring.Y(slots)) - outputs_of(parts, slots)
    if scaler.categorical:
        inputs = scaler.inputs(*parts.ring.batch(slots).cells(np.arange(len(slots))))
        codes = {j: inputs[:, j] for j in scaler.categorical}
        solve_keys(parts.network, codes, misses, scaler.own_loss._level)
    offsets = trust(parts) * _described(parts.network.design.loss)._best_constant(misses)
    parts.network.shift_outputs(offsets)
    parts.drift.shift(offsets)


def schedule(parts: Parts, longest: int = _LONGEST_GAP) -> None:
    """The gaps double at first, and then are a quarter of the rows since the last change."""
    rows = parts.weighted - parts.unsettled
    # A time would double its range too, and leave a trend no room to go on.
    young = _YOUNG_WITH_TIMES if len(parts.scaler.time_columns) else SURVEYED_ROWS
    gap = max(rows, 1) if rows < young else min(rows // 4, longest)
    if trust(parts) < 1:
        gap = min(gap, TRUSTED_ROWS)
    if parts.restart_at:
        gap = min(gap, max(parts.restart_at - parts.ring.count, 1))
    parts.surveyed, parts.next_survey = parts.weighted, parts.weighted + gap


def survey_stream(parts: Parts) -> None:
    ring, memory = parts.ring, max(int(parts.options.memory), SURVEYED_ROWS)
    slots = ring.latest(min(ring.live, memory))
    weights = _reweigh(parts, slots)
    if weights.min(initial=1) <= _NEGLIGIBLE:
        slots, weights = slots[weights > _NEGLIGIBLE], weights[weights > _NEGLIGIBLE]
    if not len(slots):
        schedule(parts)
        return
    Y, candidates = ring.Y(slots), None
    now, before = (rows - parts.unsettled for rows in (parts.weighted, parts.surveyed))
    if now.bit_length() > max(before, 0).bit_length() and len(slots) >= _FEWEST_FOR_IDS:
        candidates = ids.Candidates(ring.rows[:, : parts.schema.count], slots, Y, parts.prints)
    is_numbers, present = parts.targets.kind == NUMBERS, []
    has_trend = is_numbers and len(parts.scaler.time_columns) > 0

    def values() -> Array:
        nonlocal slots
        if parts.ring is not ring:  # there are new keys
            slots = parts.ring.latest(min(len(slots), parts.ring.live))
        if has_trend:
            present.append(outputs_of(parts, slots[-_PRESENT_ROWS:]))
        size = min(max(_SAMPLE_CELLS // max(parts.scaler.numbers, 1), FEW_ROWS), SURVEYED_ROWS)
        return parts.ring.values(slots[measuring.sample_of(len(slots), size)])

    fresh = min(parts.weighted - parts.surveyed, len(slots))
    is_lost, is_steady = survey(parts, Rows(Y, weights, True, fresh, values, candidates))
    if is_numbers and parts.keys.count:
        parts.keys.measure_spreads()
    if has_trend:  # a time's scale moves at every survey, and the answers must not
        _follow_trends(parts, slots)
        moves = present[0] - outputs_of(parts, slots[-_PRESENT_ROWS:])
        parts.network.shift_outputs(moves.mean(axis=0))
    if parts.scaler.is_robust:
        _solve_level(parts, slots)
    schedule(parts, _STEADY_GAP if is_steady and memory >= _STEADY_GAP else _LONGEST_GAP)
    if is_lost:
        start_afresh(parts)
