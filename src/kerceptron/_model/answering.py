"""The loop that answers: from a raw row to the network's input, and from its sums to the answer.

It writes only to scratch space, apart from the tasks by which `fit` hands its model over.
"""

import math

import numpy as np
from numba import types

from kerceptron._core import codes
from kerceptron._core.codes import INDICATORS, LABELS, NUMBERS
from kerceptron._core.layout import Net, find_net
from kerceptron._core.linalg import fetch_row
from kerceptron._core.loops import call_forward, forget_sparse
from kerceptron._core.losses import WIDEST_LOG
from kerceptron._core.slots import REPEATED, VALUES, is_open
from kerceptron._jit.counting import each
from kerceptron._jit.denormals import flush_denormals_for, restore_denormals
from kerceptron._jit.jit import compiled, entry_point, inlined
from kerceptron._jit.structs import Vector64
from kerceptron._jit.views import length
from kerceptron._model.batch import find_call
from kerceptron._model.fingerprints import cells_hash, mark_of, row_hash, row_tag
from kerceptron._model.intervals import (
    category_place,
    error_scale,
    is_copy,
    keep_error,
    late_scale,
    learn_scale,
    vote,
)
from kerceptron._model.keys import MEAN_ERROR, describe, doubt, look_up
from kerceptron._model.levels import LEAST_SHARE, find_levels
from kerceptron._model.novelty import measure_strangeness, move_landmark
from kerceptron._model.parts import Workspace, find_workspace
from kerceptron._model.scaler import CENTRE, FLOOR, SPREAD, scale_inputs, take_cells

# What the loop does with each row.
ANSWER, BOUND, LOGITS, INPUTS, STRANGENESS = range(5)
# At the end of `fit`, with rows that the model has learned.
OWN_STRANGENESS, PLACE_LANDMARKS, LEARN_SCALES, CALIBRATE, FILTER = range(5, 10)


@inlined
def point_at_entries(work: Workspace, net: Net) -> None:
    rows = work.rows
    net.sparse_keys, net.sparse_values = rows.sparse_keys, rows.sparse_values
    net.sparse_starts, net.has_sparse_rows = rows.sparse_starts, length(rows.sparse_starts) > 0


@compiled
def present(work: Workspace, net: Net, r: int, b: int) -> None:
    """Make row `r` the input of row `b` of the block, which has its keys' slots and its tag."""
    scaler, cells = work.scaler, work.rows.cells
    take_cells(scaler, work.scaled.values, cells[r])
    fetch_row(cells[min(r + 2, length(cells) - 1)])
    describe(work.keys, work.slots[b], work.tags[b], work.scaled.values, scaler.first_statistic)
    scale_inputs(scaler, work.scaled, b, net.layers[0].passes.x[b])


@compiled
def own_scale(
    work: Workspace, net: Net, b: int, cells: Vector64, unit: int, doubted: float
) -> float:
    """The mean absolute error to expect of row `b`, in spreads. Its keys add that variance."""
    scaler, intervals, terms = work.scaler, work.intervals, 0.0
    is_blind = work.scaled.first_gaps[b] > 0
    for c in each(length(scaler.category_columns)):
        j = scaler.category_columns[c]
        terms += intervals.by_category[category_place(intervals, j, cells[j])]
        if cells[j] < 0 and scaler.additive and work.keys.places[j] < 0:
            census = net.layers[0].additive.census[j]
            is_blind |= is_open(census[VALUES], census[REPEATED])
    output = np.float64(net.layers[net.depth - 1].passes.sums[b, unit])
    scale = error_scale(intervals, work.scaled.standardised[b], unit, output, terms)
    if scaler.loss == codes.TWEEDIE:  # its variance grows as a power of the mean
        scale *= math.exp(scaler.loss_parameter / 2 * min(max(output, -10.0), 10.0))
    scale = math.sqrt(scale * scale + MEAN_ERROR**2 * doubted)
    return max(scale, MEAN_ERROR) if is_blind else scale


@inlined
def band_scale(work: Workspace, unit: int, scale: float) -> float:
    """That of a late answer, in raw units, for a row with this `own_scale`."""
    return work.scaler.target_scales[SPREAD, unit] * late_scale(work.intervals, unit, scale)


@compiled
def learn_noise(work: Workspace, net: Net, raw: Vector64, learns: bool, keeps: bool) -> None:
    """The scales learn the errors of `work.answers`, and the intervals keep them, as asked.

    They are for the row that the network saw last, whose scales go to `work.scales`.
    """
    intervals, categories, values = work.intervals, work.scaler.category_columns, work.scaled.values
    sums, z = net.layers[net.depth - 1].passes.sums[0], work.scaled.standardised[0]
    doubted, gradient = doubt(work.keys, work.slots[0]), 0.0
    for i in each(length(intervals.levels)):
        spread = work.scaler.target_scales[SPREAD, i]
        scale = work.scales[i] = own_scale(work, net, 0, values, i, doubted)
        error = (raw[i] - work.answers[i]) / spread if spread > 0 else 0.0
        if learns:
            vote(intervals, i, raw[i])
        if keeps:
            keep_error(intervals, i, raw[i], work.answers[i], spread * scale or math.inf)
        if learns and spread > 0:
            share = 1.0 - MEAN_ERROR**2 * doubted / (scale * scale)
            gradient += learn_scale(intervals, z, i, float(sums[i]), error, scale, share)
    for c in each(length(categories)):
        place = category_place(intervals, categories[c], values[categories[c]])
        intervals.by_category[place] += intervals.category_rate * gradient


@compiled
def find_outputs(work: Workspace, net: Net, b: int) -> None:
    """The network's numbers or probabilities, in float64."""
    last, scaler = net.layers[net.depth - 1], work.scaler
    sums, scales, largest, total = last.passes.sums[b], scaler.target_scales, -math.inf, 0.0
    for i in each(last.units if scaler.target_kind == LABELS else 0):
        largest = max(largest, np.float64(sums[i]))
    for i in each(last.units):
        if scaler.loss == codes.TWEEDIE:
            output = scales[CENTRE, i] * math.exp(min(max(sums[i], -WIDEST_LOG), WIDEST_LOG))
        elif scaler.target_kind == NUMBERS:
            output = scales[CENTRE, i] + scales[SPREAD, i] * sums[i]
        elif scaler.target_kind == INDICATORS:
            output = 1.0 / (1.0 + math.exp(work.sharpness * (work.midpoint - sums[i])))
        else:
            output = 1.0 if sums[i] == largest else math.exp(work.sharpness * (sums[i] - largest))
        work.outputs[i] = output
        total += output
    for i in each(last.units if scaler.target_kind == LABELS else 0):
        work.outputs[i] /= total


@compiled
def find_answers(work: Workspace, units: int, b: int) -> None:
    """Add the levels to the outputs."""
    scaler, levels, keys, others = work.scaler, work.levels, work.keys, 0.0
    has_gains = levels.total_gain > 0
    for turn in each(units):
        i = units - 1 - turn  # a label's unit 0 comes last, and takes what the others gave up
        output, added = work.outputs[i], -others
        if has_gains and i >= keys.has_labels:
            slots, tag = work.slots[b], work.tags[b]
            added = find_levels(levels, keys, slots, tag, i, output, False, work.found)
            others += added * keys.has_labels
        if scaler.loss == codes.TWEEDIE:
            answer = max(output + added, LEAST_SHARE * output)
        elif scaler.target_kind == NUMBERS:
            answer = max(output + added, scaler.target_scales[FLOOR, i])
        else:  # no level makes an event impossible
            answer = max(output + added, LEAST_SHARE * output)
            answer = min(answer, 1.0 - LEAST_SHARE * (1.0 - output)) if has_gains else answer
        work.added[i], work.answers[i] = added, answer
    if has_gains and keys.has_labels:
        total = 0.0
        for i in each(units):
            total += work.answers[i]
        for i in each(units):
            work.answers[i] /= total


@inlined
def _logit(work: Workspace, summed: float, answer: float) -> float:
    """The answer before its link."""
    if work.scaler.target_kind == NUMBERS:
        return math.log(max(answer, 1e-300)) if work.scaler.loss == codes.TWEEDIE else answer
    if work.levels.total_gain == 0:
        return work.sharpness * (summed - work.midpoint)
    rest = 1.0 - answer if work.scaler.target_kind == INDICATORS else 1.0
    return math.log(max(answer, 1e-300) / max(rest, 1e-300))


@inlined
def _give(work: Workspace, net: Net, r: int, b: int, task: int) -> None:
    last, out = net.layers[net.depth - 1], work.rows.out[r]
    find_outputs(work, net, b)
    find_answers(work, last.units, b)
    for i in each(last.units):
        out[i] = work.answers[i]
        if task == BOUND:
            scale = own_scale(work, net, b, work.rows.cells[r], i, doubt(work.keys, work.slots[b]))
            out[last.units + i] = band_scale(work, i, scale)
        elif task == LOGITS:
            out[i] = _logit(work, np.float64(last.passes.sums[b, i]), out[i])


@compiled
def answer_rows(work: Workspace, net: Net, start: int, count: int, task: int) -> None:
    """Write what the task asks for, for one block of rows."""
    point_at_entries(work, net)
    for b in each(count):
        if work.keys.count:
            cells = work.rows.cells[start + b]
            look_up(work.keys, cells, work.names, work.slots[b])
            work.tags[b] = row_tag(work.prints, cells)
        present(work, net, start + b, b)
        for j in range(net.layers[0].inputs if task == INPUTS else 0):
            work.rows.out[start + b, j] = net.layers[0].passes.x[b, j]
    if task == INPUTS:
        return
    call_forward(net.forward_address, net, start, count, net.depth)
    if task >= STRANGENESS:
        points, out = net.layers[net.depth - 1].count, work.rows.out[start]
        own_uses = int(task != STRANGENESS)
        measure_strangeness(work.novelty, net, points, own_uses, work.scaler, work.scaled, out)
    for b in each(count if task < STRANGENESS else 0):
        _give(work, net, start + b, b, task)


@inlined
def _hand_over(work: Workspace, net: Net, r: int, task: int) -> None:
    """What `fit` does with row `r` of its table, whose earlier outputs may be in `rows.served`."""
    rows = work.rows
    of_cells = cells_hash(work.prints, rows, r, row_tag(work.prints, rows.cells[r]))
    hashed = row_hash(rows, r, of_cells)
    if task == FILTER:
        is_copy(work.intervals, of_cells, hashed)
        return
    answer_rows(work, net, r, 1, task if task == PLACE_LANDMARKS else ANSWER)
    if task == PLACE_LANDMARKS:
        move_landmark(work.novelty, work.scaled, mark_of(hashed))
        return
    for i in each(length(work.keys.priors)):
        if length(rows.served):  # the network's own sums have learned the row's target
            net.layers[net.depth - 1].passes.sums[0, i] = rows.served[r, i]
    find_outputs(work, net, 0)
    find_answers(work, length(work.keys.priors), 0)
    learn_noise(work, net, rows.targets[r], task == LEARN_SCALES, task == CALIBRATE)


@entry_point(lambda real: (types.int64, real, types.int64, types.int64, types.int64))
def answer_call(address: int, like: float, net_address: int, call_address: int, task: int) -> None:
    """The addresses are those of a `Workspace`, a `Net` and a `Call`."""
    work, net = find_workspace(address, like), find_net(net_address, like)
    work.rows, state = find_call(call_address, like), flush_denormals_for(net)
    count = length(work.rows.cells)
    block = min(length(net.layers[0].passes.x), length(work.slots)) if task < STRANGENESS else 1
    for start in range(0, count, block):
        if task > OWN_STRANGENESS:
            _hand_over(work, net, start, task)
        else:
            answer_rows(work, net, start, min(block, count - start), task)
    forget_sparse(net)
    restore_denormals(state)
