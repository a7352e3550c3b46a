"""An estimator's loop that learns raw rows: answer, scale, learn, keep watch, and rehearse.

Nothing learns from a row until the network has, so a row that it refuses changes nothing. The loop
stops whenever Python has work to do between two rows, and is then called again.
"""

import math

from numba import types

from kerceptron._core import codes
from kerceptron._core.answering import (
    answer_rows,
    complete,
    find_outputs,
    identify,
    point_at_entries,
    present,
    with_targets,
)
from kerceptron._core.counting import each
from kerceptron._core.denormals import flush_denormals_for, restore_denormals
from kerceptron._core.drift import THRESHOLD, error_share, noise_ageing, watch_error
from kerceptron._core.jit import compiled, entry_point, inlined
from kerceptron._core.keys import add_row
from kerceptron._core.layout import Net, find_net
from kerceptron._core.levels import follow
from kerceptron._core.loops import call_step, forget_sparse, select_sparse
from kerceptron._core.novelty import sample_strangeness
from kerceptron._core.replay import draw_row, end_draw, store_row
from kerceptron._core.report import REPEATED
from kerceptron._core.scaling import (
    FLOOR,
    LABELS,
    LARGEST,
    NUMBERS,
    SPREAD,
    input_trust,
    scale_inputs,
    scale_targets,
    scale_weight,
    target_of,
)
from kerceptron._core.served import filter_word, has_come, note_row
from kerceptron._core.slots import has_room
from kerceptron._core.stream_state import (
    ANSWER,
    LEVELS,
    OUTPUT,
    SERVED,
    Stream,
    find_call,
    find_stream,
)
from kerceptron._core.structs import Vector64
from kerceptron._core.views import length, prefetch
from kerceptron._core.watching import count_oddities, judge

_NEGLIGIBLE = 1e-3  # the errors of lighter rows are no sign of change
_SMALL_ERROR, _SETTLING_ROWS = 2.0, 40_000  # times the usual error; rows since the last change
_NOISY = 0.15  # of the mean target's error. Below it, even small errors are mostly signal


@inlined
def _take_in(stream: Stream, net: Net, r: int, weight: float) -> None:
    """The keys and the levels learn from a new row."""
    scaler, keys, raw = stream.scaler, stream.keys, stream.rows.targets[r]
    units, stride = length(keys.priors), LEVELS + stream.levels.count
    add_row(keys, stream.names, stream.slots[0], raw, weight, units)
    for i in range(keys.has_labels, units if stream.is_watched else 0):
        target = target_of(scaler, raw, i)
        error = target - stream.answer[i * stride + OUTPUT] if stream.weighted else 0.0
        follow(stream.levels, keys, stream.slots[0], i, target, error, min(weight, 1.0))


@inlined
def _watch_errors(stream: Stream, raw: Vector64, is_wild: bool) -> None:
    """Those of the network's outputs and of the mean targets, in spreads or in probability."""
    scaler, stride, errors, deviations = stream.scaler, LEVELS + stream.levels.count, 0.0, 0.0
    for i in each(length(stream.keys.priors)):
        unit = scaler.target_scales[SPREAD, i] if scaler.target_kind == NUMBERS else 1.0
        if unit > 0:
            errors += ((stream.answer[i * stride + OUTPUT] - target_of(scaler, raw, i)) / unit) ** 2
            deviations += ((stream.keys.priors[i] - target_of(scaler, raw, i)) / unit) ** 2
    watch_error(stream.drift, math.sqrt(errors), math.sqrt(deviations), is_wild)


@compiled
def _learn(stream: Stream, net: Net, r: int) -> int:
    scaler, rows, repeats = stream.scaler, stream.rows, stream.repeats
    raw, last = rows.targets[r], net.layers[net.depth - 1]
    given = rows.weights[r] if length(rows.weights) else 1.0
    weight = scale_weight(scaler, given, raw)
    if weight > 0 and not stream.weighted:  # the first weight is the unit of all
        weight = 1.0
    if weight > 0 and not has_room(stream.keys.slots, stream.keys.count):
        return codes.NEEDS_KEYS
    key = identify(stream, r) if stream.is_watched else 0
    whole_key = with_targets(stream, r, key)
    # Keys must know of a repeat now, to leave its label out. Other rows need not wait for memory.
    checks = repeats.is_on != 0 and weight > 0
    prefetch(repeats.words, filter_word(repeats, whole_key))
    left_out = weight if checks and stream.keys.count and has_come(repeats, whole_key) else 0.0

    point_at_entries(stream, net)
    select_sparse(net, r)
    present(stream, net, r, 0, left_out)
    is_wild, points = scale_targets(scaler, raw, net.target, last.units), last.count
    trust = input_trust(scaler, stream.scaled)
    net.wildness, net.is_repeat = 1.0 - trust, left_out > 0
    status = call_step(net.step_address, net, 0.0 if is_wild else weight * trust * scaler.steepness)
    net.wildness, net.is_repeat = 0.0, 0
    if status != codes.DONE:
        return status

    is_repeat = checks and has_come(repeats, whole_key)
    is_answered = stream.progress.answered == r and length(rows.out) > 0
    find_outputs(stream, net, 0, stream.answer)
    if is_answered and stream.weighted:
        complete(stream, net, 0, stream.answer, True)
        for i in each(last.units):
            rows.out[r, i] = stream.answer[i * (LEVELS + stream.levels.count) + SERVED]
    stream.progress.answered += is_answered
    if stream.is_watched and stream.weighted:
        judge(stream, net, r, key, 0.0 if is_repeat else weight, is_answered, is_wild)
    if stream.is_watched and weight > 0:
        stream.report.counts[REPEATED] += is_repeat
        count_oddities(stream, net, is_wild)
        sample_strangeness(stream.novelty, net, points, scaler, stream.scaled)
        note_row(repeats, whole_key)
    if weight > 0:
        for i in each(last.units if scaler.target_kind == NUMBERS else 0):
            scaler.target_scales[FLOOR, i] = min(
                scaler.target_scales[FLOOR, i], -LARGEST * (raw[i] < 0)
            )
        if not (is_wild or is_repeat):
            _take_in(stream, net, r, weight)
        if weight > _NEGLIGIBLE:
            _watch_errors(stream, raw, is_wild)
    if given > 0:
        stream.weighted += 1
        store_row(stream.replay, net, stream.scaled.values, raw, min(given, LARGEST))
    stream.learned += 1
    return codes.DONE


@compiled
def _rehearse(stream: Stream, net: Net) -> int:
    """Make the rehearsals that are due. One that the network refuses is left out."""
    scaler, replay, scaled = stream.scaler, stream.replay, stream.scaled
    while replay.owed >= 1 and replay.live:
        weight = scale_weight(scaler, draw_row(replay, net, scaled.values), replay.targets)
        if not scale_targets(scaler, replay.targets, net.target, net.layers[net.depth - 1].units):
            scale_inputs(scaler, scaled, 0, net.layers[0].passes.x[0])
            weight *= input_trust(scaler, scaled) * scaler.steepness
            net.rehearses = 1
            status = call_step(net.step_address, net, weight)
            net.rehearses = 0
            if status == codes.NEEDS_ROOM:
                return status
        end_draw(replay)
    return codes.DONE


@inlined
def _small_error(stream: Stream, net: Net) -> float:
    """Rows with less take a step only in proportion, which saves a settled stream a fifth."""
    scaler, drift = stream.scaler, stream.drift
    if scaler.loss != codes.SQUARED or net.layers[net.depth - 1].update.rule != codes.ADAPTIVE:
        return 0.0
    usual = drift.usual_error * (2.0 if scaler.target_kind == NUMBERS else 1.0)  # as a gradient
    noise = min(error_share(drift) / _NOISY, 1.0)
    return _SMALL_ERROR * usual * noise * min(drift.age / _SETTLING_ROWS, 1.0)


@inlined
def _learn_rows(stream: Stream, net: Net) -> int:
    rows, progress = stream.rows, stream.progress
    while True:
        net.ageing = noise_ageing(stream.drift) if stream.scaler.target_kind == NUMBERS else 0.0
        net.small_error = _small_error(stream, net)
        status = _rehearse(stream, net)
        if status != codes.DONE:
            return status
        if stream.drift.evidence >= THRESHOLD + stream.drift.postponed:
            return codes.ALARM
        if stream.weighted >= stream.next_survey:
            return codes.SURVEY
        r = progress.done
        has_labels = stream.scaler.target_kind == LABELS and r < progress.stop
        is_new = has_labels and not 0 <= rows.targets[r, 0] < length(stream.keys.priors)
        # A new unit would give its label away, so that row is answered first.
        ahead = min(r + progress.delay + 1, length(rows.out)) if progress.delay or is_new else 0
        while progress.answered < ahead:
            if stream.weighted:
                answer_rows(stream, net, progress.answered, 1, ANSWER)
            progress.answered += 1
        if r == progress.stop:
            return codes.DONE
        status = codes.NEEDS_UNIT if is_new else _learn(stream, net, r)
        if status != codes.DONE:
            return status
        progress.done += 1


@entry_point(lambda real: (types.int64, real, types.int64, types.int64))
def learn_stream(address: int, like: float, net_address: int, call_address: int) -> int:
    """The addresses are those of a `Stream`, a `Net` and a `Call`. Returns a status code."""
    stream, net = find_stream(address, like), find_net(net_address, like)
    stream.rows, state = find_call(call_address, like), flush_denormals_for(net)
    status = net.status = _learn_rows(stream, net)
    forget_sparse(net)
    net.ageing = net.small_error = 0.0
    restore_denormals(state)
    return status
