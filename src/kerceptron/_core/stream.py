"""An estimator's one loop over raw rows: answer, scale, learn, keep watch, and rehearse.

Nothing learns from a row until the network has, so a row that it refuses changes nothing. The loop
stops whenever Python has work to do between two rows, and is then called again.
"""

import math
from typing import Any

from numba import types
from numpy.typing import NDArray

from kerceptron._core import codes
from kerceptron._core.answering import (
    add_scales,
    answer_rows,
    complete,
    find_outputs,
    identify,
    point_at_entries,
    present,
)
from kerceptron._core.counting import each
from kerceptron._core.denormals import flush_denormals_for, restore_denormals
from kerceptron._core.drift import THRESHOLD, noise_ageing, watch_error
from kerceptron._core.jit import array_type, compiled, entry_point, inlined
from kerceptron._core.keys import add_row
from kerceptron._core.layout import Net, find_net
from kerceptron._core.levels import follow
from kerceptron._core.loops import call_step, forget_sparse, select_sparse
from kerceptron._core.novelty import move_landmark, sample_strangeness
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
from kerceptron._core.slots import has_room, mixed
from kerceptron._core.stream_state import (
    ANSWER,
    CALIBRATE,
    LEARN,
    LEARN_SCALES,
    LEVELS,
    NOTE,
    OUTPUT,
    PLACE_LANDMARKS,
    SERVED,
    STRANGENESS,
    Stream,
    find_stream,
)
from kerceptron._core.structs import Vector64
from kerceptron._core.views import bits_of, length, prefetch, view_of
from kerceptron._core.watching import count_oddities, judge, keep_errors, learn_noise

Array = NDArray[Any]
_NEGLIGIBLE = 1e-3  # the errors of lighter rows are no sign of change


@compiled
def _with_targets(stream: Stream, r: int, key: int) -> int:
    """The fingerprint of a row together with its targets."""
    raw = stream.rows.targets[r]
    for i in each(length(raw)):
        key = mixed(key ^ bits_of(raw[i]))
    return key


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
def _learn(stream: Stream, net: Net, r: int, like: Array) -> int:
    scaler, rows, repeats = stream.scaler, stream.rows, stream.repeats
    raw, last = rows.targets[r], net.layers[net.depth - 1]
    given = rows.weights[r] if length(rows.weights) else 1.0
    weight = scale_weight(scaler, given, raw)
    if weight > 0 and not stream.weighted:  # the first weight is the unit of all
        weight = 1.0
    if weight > 0 and not has_room(stream.keys.slots, stream.keys.count):
        return codes.NEEDS_KEYS
    key = identify(stream, r) if stream.is_watched else 0
    whole_key = _with_targets(stream, r, key)
    # Keys must know of a repeat now, to leave its label out. Other rows need not wait for memory.
    checks = repeats.is_on != 0 and weight > 0
    prefetch(repeats.words, filter_word(repeats, whole_key))
    left_out = weight if checks and stream.keys.count and has_come(repeats, whole_key) else 0.0

    point_at_entries(stream, net)
    select_sparse(net, r)
    present(stream, net, r, 0, left_out)
    is_wild, points = scale_targets(scaler, raw, net.target, last.units), last.count
    trust = input_trust(scaler, stream.scaled)
    net.doubt, net.is_repeat = 1.0 - trust, left_out > 0
    status = call_step(
        net.step_address,
        like,
        stream.net,
        like,
        0.0 if is_wild else weight * trust * scaler.steepness,
    )
    net.doubt, net.is_repeat = 0.0, 0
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
def _rehearse(stream: Stream, net: Net, like: Array) -> int:
    """Make the rehearsals that are due. One that the network refuses is left out."""
    scaler, replay, scaled = stream.scaler, stream.replay, stream.scaled
    while replay.owed >= 1 and replay.live:
        weight = scale_weight(scaler, draw_row(replay, net, scaled.values), replay.targets)
        if not scale_targets(scaler, replay.targets, net.target, net.layers[net.depth - 1].units):
            scale_inputs(scaler, scaled, 0, net.layers[0].passes.x[0])
            weight *= input_trust(scaler, scaled) * scaler.steepness
            net.rehearses = 1
            status = call_step(net.step_address, like, stream.net, like, weight)
            net.rehearses = 0
            if status == codes.NEEDS_ROOM:
                return status
        end_draw(replay)
    return codes.DONE


@inlined
def _learn_rows(stream: Stream, net: Net, like: Array) -> int:
    rows, progress = stream.rows, stream.progress
    while True:
        net.ageing = noise_ageing(stream.drift) if stream.scaler.target_kind == NUMBERS else 0.0
        status = _rehearse(stream, net, like)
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
                answer_rows(stream, net, progress.answered, 1, ANSWER, like)
            progress.answered += 1
        if r == progress.stop:
            return codes.DONE
        status = codes.NEEDS_UNIT if is_new else _learn(stream, net, r, like)
        if status != codes.DONE:
            return status
        progress.done += 1


@inlined
def _hand_over(stream: Stream, net: Net, r: int, task: int, like: Array) -> None:
    """What `fit` does with row `r` of its table, whose earlier answer may be in `rows.served`."""
    rows = stream.rows
    if task == NOTE:
        note_row(stream.repeats, _with_targets(stream, r, identify(stream, r)))
        return
    answer_rows(stream, net, r, 1, STRANGENESS if task == PLACE_LANDMARKS else ANSWER, like)
    if task == PLACE_LANDMARKS:
        move_landmark(stream.novelty, stream.scaled)
        return
    for i in each(length(stream.keys.priors)):
        stream.answers[i] = rows.served[r, i] if length(rows.served) else rows.out[r, i]
    if task == LEARN_SCALES:
        learn_noise(stream, net, rows.targets[r], 1.0)
    elif task == CALIBRATE:
        add_scales(stream, net, 0, rows.cells[r], stream.answer)
        keep_errors(stream, rows.targets[r], stream.answer, False)


def _arguments(real: Any) -> tuple[Any, ...]:
    matrix, vector = (array_type(types.float64, ndim, readonly=True) for ndim in (2, 1))
    integers, whole = array_type(types.int64, 1, readonly=True), types.int64
    given = matrix, integers, integers, vector, matrix, vector, matrix
    return whole, array_type(real, 2), whole, whole, *given, array_type(types.float64, 2)


@entry_point(_arguments)
def run_rows(
    address: int,
    like: Array,
    net_address: int,
    task: int,
    cells: Array,
    sparse_starts: Array,
    sparse_keys: Array,
    sparse_values: Array,
    targets: Array,
    weights: Array,
    served: Array,
    out: Array,
) -> int:
    """Returns a status code. `address` is that of a `Stream`, and the arrays are its `Rows`."""
    stream, net = find_stream(address, like), find_net(net_address, like)
    stream.net = net_address
    rows = stream.rows
    rows.cells, rows.sparse_starts = view_of(cells), view_of(sparse_starts)
    rows.sparse_keys, rows.sparse_values = view_of(sparse_keys), view_of(sparse_values)
    rows.targets, rows.weights = view_of(targets), view_of(weights)
    rows.served, rows.out = view_of(served), view_of(out)
    state, status = flush_denormals_for(net), codes.DONE
    if task == LEARN:
        status = net.status = _learn_rows(stream, net, like)
    elif task > LEARN:
        for r in range(cells.shape[0]):
            _hand_over(stream, net, r, task, like)
    else:
        block = (
            1 if task == STRANGENESS else min(length(net.layers[0].passes.x), length(stream.slots))
        )
        for start in range(0, cells.shape[0], block):
            answer_rows(stream, net, start, min(block, cells.shape[0] - start), task, like)
    forget_sparse(net)
    net.ageing = 0.0
    restore_denormals(state)
    return status
