"""The loop that learns raw rows: answer, scale, learn, keep watch, and rehearse.

Nothing learns from a row until the network has, so a row that it refuses changes nothing. The loop
stops whenever Python has work to do between two rows, and is then called again.
"""

import math

from numba import types

from kerceptron._columns.values import LARGEST
from kerceptron._core import codes
from kerceptron._core.codes import LABELS, NUMBERS
from kerceptron._core.layout import Net, find_net
from kerceptron._core.loops import call_forward, call_step, forget_sparse, select_sparse
from kerceptron._core.schedule import AGE
from kerceptron._core.slots import EVERY_MARK, has_room
from kerceptron._jit.counting import each
from kerceptron._jit.denormals import flush_denormals_for, restore_denormals
from kerceptron._jit.jit import compiled, entry_point, inlined
from kerceptron._jit.structs import Vector64
from kerceptron._jit.views import length
from kerceptron._model.answering import (
    ANSWER,
    answer_rows,
    find_answers,
    find_outputs,
    point_at_entries,
    present,
)
from kerceptron._model.batch import find_call
from kerceptron._model.drift import centre_errors, error_share, watch_errors
from kerceptron._model.fingerprints import cells_hash, mark_of, row_hash, row_tag
from kerceptron._model.intervals import fetch_words, is_copy
from kerceptron._model.keys import ROWS_A_NEW_KEY, add_row, add_to_priors, describe, look_up
from kerceptron._model.lateness import calibrate, earn_gains
from kerceptron._model.levels import follow, foreseen_error, refresh_copies
from kerceptron._model.measuring import FAR
from kerceptron._model.novelty import sample_strangeness
from kerceptron._model.parts import Workspace, find_workspace
from kerceptron._model.report import DELAYS, LATE, LIMITED, MISSING, UNSEEN, score_row
from kerceptron._model.ring import draw_row, end_draw, must_grow, set_rate, store_row
from kerceptron._model.scaler import (
    CENTRE,
    FLOOR,
    believed_target,
    bounded_target,
    is_wild,
    scale_inputs,
    scale_targets,
    scale_weight,
    tame_target,
    unit_of,
    widest_target,
)

# Why the loop stopped, beside the network's own reasons.
NEEDS_PAST, NEEDS_UNIT, NEEDS_ROOM, SURVEY, ALARM = range(-5, 0)
_NEGLIGIBLE = 0.01  # the errors of lighter rows say nothing of the noise
_SMALL_ERROR, _SETTLING_ROWS = 2.0, 40_000  # times the usual error; rows since the last change
_NOISY = 0.15  # of the mean target's error. Below it, even small errors are mostly signal
_NOISE_AGEING = 12.0  # pure noise makes a regressor settle as if it were this much older again
_NOISE_CAUTION = 1.2  # it raises the power of the pace by this much
_KEY_REHEARSAL = 0.3  # of a step. With whole ones, a key would learn its few labels by heart
_SOONEST_SURVEY = 256  # rows after the last, for a target beyond its bounds


@inlined
def _report(work: Workspace, net: Net, r: int, is_cut: bool) -> None:
    """Score what was served for the row, or else what would have been just now."""
    rows, report, progress, units = work.rows, work.report, work.progress, length(work.keys.priors)
    is_told = length(rows.served) > 0 and not math.isnan(rows.served[r, 0])
    is_tested = length(rows.out) > 0 and not math.isnan(rows.out[r, 0])
    if is_tested:
        report.counts[LATE] += min(progress.position + r, progress.delay) > 0
        report.counts[DELAYS] += min(progress.position + r, progress.delay)
    if is_told or is_tested:
        answers = rows.served[r] if is_told else rows.out[r]
    else:
        find_answers(work, units, 0)
        answers = work.answers
    if work.weighted:
        score_row(
            report, work.scaler, answers, work.keys.priors, rows.targets[r], is_told or is_tested
        )
    missing = 0
    for j in range(work.scaler.columns):
        missing += math.isnan(work.scaled.values[j])
    report.counts[MISSING] += missing
    report.counts[UNSEEN] += net.unseen_keys + work.scaled.unseen
    report.counts[LIMITED] += is_cut or work.scaled.extreme >= FAR


@inlined
def _limit_overshoot(work: Workspace, net: Net) -> None:
    """Where a far input throws an output beyond all targets, its error counts as one spread."""
    net.widest_output = widest_target(work.scaler) if work.scaled.extreme >= FAR else 0.0


@inlined
def _is_thrown(work: Workspace, net: Net, unit: int) -> bool:
    offset = work.outputs[unit] - work.scaler.target_scales[CENTRE, unit]
    return 0 < net.widest_output * unit_of(work.scaler, unit) < abs(offset)


@compiled
def _take_in(work: Workspace, net: Net, r: int, of_cells: int, hashed: int, weight: float) -> None:
    """All but the network learn from a new row, whose outputs are from just before it did."""
    scaler, keys, raw = work.scaler, work.keys, work.rows.targets[r]
    units, is_numbers = length(keys.priors), scaler.target_kind == NUMBERS
    for i in each(units):
        work.tamed[i] = tame_target(scaler, believed_target(scaler, raw, work.outputs, i), i)
        work.outputs[i] = work.outputs[i] if work.weighted else work.tamed[i]
        watched, unit = tame_target(scaler, bounded_target(scaler, raw, i), i), unit_of(scaler, i)
        if is_numbers and _is_thrown(work, net, i):
            work.outputs[i] = min(max(work.outputs[i], work.tamed[i] - unit), work.tamed[i] + unit)
        work.errors[i] = (watched - work.outputs[i]) / unit if unit > 0 else 0.0
        work.deviations[i] = (watched - keys.priors[i]) / unit if unit > 0 else 0.0
        if is_numbers and raw[i] < 0:
            scaler.target_scales[FLOOR, i] = -LARGEST
    if scaler.is_robust:
        centre_errors(work.drift, work.errors, units, weight)
    watch_errors(work.drift, work.errors, work.deviations, units, weight, work.weighted)
    if work.is_watched and work.weighted:
        earn_gains(work, weight)
        if is_numbers and not is_copy(work.intervals, of_cells, hashed) and weight > _NEGLIGIBLE:
            calibrate(work, net, r)
    add_to_priors(keys, work.tamed, weight)
    given = raw if keys.has_labels else work.tamed
    add_row(keys, work.names, work.slots[0], work.tags[0], net.mark, given, weight)
    if work.is_watched:
        follow(work.levels, keys, work.slots[0], work.tags[0], work.tamed, work.outputs, weight)


@inlined
def _take_off(work: Workspace, net: Net, foreseen: Vector64) -> None:
    """Where labels come at once, what the levels foresee is no noise for the network to chase."""
    for i in each(length(foreseen)):
        if foreseen[i] != 0 and unit_of(work.scaler, i) > 0:
            net.target[i] -= foreseen[i] / unit_of(work.scaler, i)


@compiled
def _learn(work: Workspace, net: Net, r: int) -> int:
    scaler, rows, keys, progress = work.scaler, work.rows, work.keys, work.progress
    raw, last = rows.targets[r], net.layers[net.depth - 1]
    given = rows.weights[r] if length(rows.weights) else 1.0
    weight = scale_weight(scaler, given, raw)
    if weight > 0 and not work.weighted:  # the first weight is the unit of all
        weight = 1.0
    is_full = must_grow(work.ring) or work.intervals.filtered > work.intervals.filter_room
    if is_full or (weight > 0 and not has_room(keys.slots, keys.count)):
        return NEEDS_ROOM
    tag = row_tag(work.prints, rows.cells[r])
    look_up(keys, rows.cells[r], work.names, work.slots[0])
    is_asked = progress.answered == r and length(rows.out) > 0 and work.weighted > 0
    of_cells = cells_hash(work.prints, rows, r, tag)
    hashed = row_hash(rows, r, of_cells)
    fetch_words(work.intervals, of_cells, hashed)
    work.tags[0], net.mark = tag, mark_of(hashed)

    point_at_entries(work, net)
    select_sparse(net, r)
    present(work, net, r, 0)
    _limit_overshoot(work, net)
    is_cut, points = is_wild(scaler, raw), last.count
    if is_cut:
        call_forward(net.forward_address, net, r, 1, net.depth)
        find_outputs(work, net, 0)
    scale_targets(scaler, raw, work.outputs, net)
    if weight > 0:
        refresh_copies(work.levels, keys, work.slots[0], work.weighted)
    for i in each(length(work.foreseen)):
        is_prompt = work.levels.period == 1 and scaler.loss == codes.SQUARED
        work.foreseen[i] = foreseen_error(work.levels, i) if is_prompt else 0.0
    _take_off(work, net, work.foreseen)
    status = call_step(net.step_address, net, weight * scaler.steepness)
    if status != codes.DONE:
        return status

    find_outputs(work, net, 0)
    if is_asked:
        find_answers(work, last.units, 0)
        for i in each(last.units):
            rows.out[r, i] = work.answers[i]
    progress.answered = max(progress.answered, r + 1)
    if weight > 0 and work.is_watched:
        _report(work, net, r, is_cut)
        sample_strangeness(work.novelty, net, points, scaler, work.scaled)
    if weight > 0:
        _take_in(work, net, r, of_cells, hashed, weight)
    if is_cut and weight > 0:  # the bounds may have to follow
        work.next_survey = min(work.next_survey, work.surveyed + _SOONEST_SURVEY)
    if given > 0:
        work.weighted += 1
        weight = min(given, LARGEST)
        store_row(work.ring, net, work.scaled.values, weight, raw, work.outputs, work.foreseen)
    work.learned += 1
    return codes.DONE


@compiled
def _rehearse(work: Workspace, net: Net) -> int:
    """Make the rehearsals that are due. One that the network refuses is left out."""
    scaler, ring, scaled = work.scaler, work.ring, work.scaled
    key_pace, key_share = net.key_pace, 1.0 if scaler.target_kind == NUMBERS else _KEY_REHEARSAL
    while ring.owed >= 1 and ring.live:
        weight = scale_weight(scaler, draw_row(ring, net, scaled.values), ring.targets)
        scale_targets(scaler, ring.targets, ring.outputs, net)
        is_as_new = work.keys.count > 0 and ring.draws % ROWS_A_NEW_KEY == 0
        if is_as_new:  # a key's first rows are no fair sample of what a new key brings
            for k in each(work.keys.count):
                work.slots[0, k] = -1
            describe(work.keys, work.slots[0], 0, scaled.values, scaler.first_statistic)
        scale_inputs(scaler, scaled, 0, net.layers[0].passes.x[0])
        _limit_overshoot(work, net)
        _take_off(work, net, ring.foreseen)
        net.rehearses, net.key_pace = 1, key_pace * key_share
        status = call_step(net.step_address, net, weight * scaler.steepness)
        net.rehearses, net.key_pace = 0, key_pace
        if status == codes.NEEDS_ROOM:
            return status
        end_draw(ring)
    return codes.DONE


@inlined
def _small_error(work: Workspace, net: Net) -> float:
    """Rows with less take a step only in proportion, which saves a settled stream a sixth."""
    scaler, drift = work.scaler, work.drift
    if scaler.loss != codes.SQUARED or net.layers[net.depth - 1].update.rule != codes.ADAPTIVE:
        return 0.0
    usual = drift.usual_error * (2.0 if scaler.target_kind == NUMBERS else 1.0)  # as a gradient
    noise = min(error_share(drift) / _NOISY, 1.0)
    return _SMALL_ERROR * usual * noise * min(drift.age / _SETTLING_ROWS, 1.0)


@inlined
def _set_pace(work: Workspace, net: Net) -> None:
    """Many rehearsals take shorter steps, and the more so the noisier the stream is."""
    is_numbers, pace = work.scaler.target_kind == NUMBERS, set_rate(work.ring, work.weighted)
    noise = error_share(work.drift) ** 4
    net.pace = pace ** (1.0 + _NOISE_CAUTION * noise) if pace < 1 else 1.0
    net.key_pace = pace
    net.ageing = _NOISE_AGEING * noise * noise if is_numbers else 0.0
    net.small_error = _small_error(work, net)


@inlined
def _boost_new_classes(work: Workspace, net: Net) -> None:
    """A class that is much younger than the model learns at the rate of its own age."""
    last, births = net.layers[net.depth - 1], work.births
    span, age = last.schedule.time_scale, last.schedule.clock[AGE] / 2
    net.boosts = work.boosts
    net.has_boosts = length(births) > 0 and work.weighted - births[length(births) - 1] < age
    for i in each(last.units if net.has_boosts else 0):
        work.boosts[i] = math.sqrt((span + age) / (span + min(work.weighted - births[i], age)))


@inlined
def _learn_rows(work: Workspace, net: Net) -> int:
    rows, progress = work.rows, work.progress
    while True:
        _set_pace(work, net)
        _boost_new_classes(work, net)
        status = _rehearse(work, net)
        if status != codes.DONE:
            return status
        if work.drift.alarm:
            return ALARM
        if work.weighted >= work.next_survey:
            return SURVEY
        keeps_past = work.is_watched and length(work.intervals.levels) and work.levels.period > 1
        if keeps_past and work.weighted >= work.past.due:
            return NEEDS_PAST
        r = progress.done
        has_labels = work.scaler.target_kind == LABELS and r < progress.stop
        is_new = has_labels and not 0 <= rows.targets[r, 0] < length(work.keys.priors)
        # A new unit would give its label away, so that row is answered first.
        ahead = min(r + progress.ahead + 1, length(rows.out)) if progress.ahead or is_new else 0
        while progress.answered < ahead:
            if work.weighted:
                answer_rows(work, net, progress.answered, 1, ANSWER)
            progress.answered += 1
        if r == progress.stop:
            return codes.DONE
        status = NEEDS_UNIT if is_new else _learn(work, net, r)
        if status != codes.DONE:
            return status
        progress.done += 1


@entry_point(lambda real: (types.int64, real, types.int64, types.int64))
def learn_call(address: int, like: float, net_address: int, call_address: int) -> int:
    """The addresses are those of a `Workspace`, a `Net` and a `Call`. Returns a status code."""
    work, net = find_workspace(address, like), find_net(net_address, like)
    work.rows, state = find_call(call_address, like), flush_denormals_for(net)
    status = net.status = _learn_rows(work, net)
    forget_sparse(net)
    net.ageing = net.small_error = net.widest_output = net.has_boosts = 0
    net.pace, net.key_pace, net.mark = 1.0, 1.0, EVERY_MARK
    restore_denormals(state)
    return status
