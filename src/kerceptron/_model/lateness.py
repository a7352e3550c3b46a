"""What learns from a new row as if its label had come late: the levels' gains and the intervals."""

import math

from kerceptron._core.layout import Net
from kerceptron._core.loops import call_forward
from kerceptron._jit.counting import each
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.views import length
from kerceptron._model.answering import band_scale, find_outputs, learn_noise, own_scale
from kerceptron._model.intervals import is_drawn, keep_error, late_scale, learn_lateness
from kerceptron._model.keys import doubt
from kerceptron._model.levels import add_evidence, end_evidence, find_levels
from kerceptron._model.parts import Workspace
from kerceptron._model.scaler import FLOOR, scale_inputs, unit_of

# Of a scale since the past. A greater one is a change of the noise, which will not come again soon.
_MOST_RISE = 3.0


@inlined
def _has_levels(work: Workspace, unit: int) -> bool:
    """They pull towards the mean, so a loss with another aim goes without them."""
    return unit_of(work.scaler, unit) > 0 and not work.scaler.is_robust


@inlined
def _late_levels(work: Workspace, unit: int, output: float) -> float:
    """What those of a delay ago add to an output. They are written to `work.found`."""
    slots, tag = work.slots[0], work.tags[0]
    return find_levels(work.levels, work.keys, slots, tag, unit, output, True, work.found)


@inlined
def earn_gains(work: Workspace, weight: float) -> None:
    """Leaves in `work.answers` the numbers that the levels of a delay ago would have given."""
    for i in range(work.keys.has_labels, length(work.keys.priors)):
        work.answers[i] = output = work.outputs[i]
        if _has_levels(work, i):
            work.answers[i] += _late_levels(work, i, output)
            error = work.tamed[i] - output
            add_evidence(work.levels, i, work.found, error, unit_of(work.scaler, i), weight)
    end_evidence(work.levels, weight, work.weighted)


@inlined
def _ask_the_past(work: Workspace, net: Net, r: int) -> None:
    """Its copies stand in for the model's own parts, and give the band of the row at hand."""
    scaler, intervals, layers, outputs = work.scaler, work.intervals, net.layers, work.outputs
    work.scaler, work.intervals = work.past.scaler, work.past.intervals
    net.layers, work.outputs = work.past.layers, work.late_answers
    scale_inputs(work.scaler, work.scaled, 0, net.layers[0].passes.x[0])
    call_forward(net.forward_address, net, r, 1, net.depth)
    find_outputs(work, net, 0)
    doubted = doubt(work.keys, work.slots[0])
    for i in each(length(intervals.levels)):
        added = _late_levels(work, i, work.outputs[i]) if _has_levels(work, i) else 0.0
        work.late_answers[i] = max(work.outputs[i] + added, scaler.target_scales[FLOOR, i])
        work.late_scales[i] = own_scale(work, net, 0, work.scaled.values, i, doubted)
        work.late_bands[i] = band_scale(work, i, work.late_scales[i])
    work.scaler, work.intervals, net.layers, work.outputs = scaler, intervals, layers, outputs


@compiled
def calibrate(work: Workspace, net: Net, r: int) -> None:
    """The scales learn from `work.answers`. The errors kept are of what was served, or would be."""
    intervals, served, raw = work.intervals, work.rows.served, work.rows.targets[r]
    for i in each(length(intervals.levels)):
        work.answers[i] = max(work.answers[i], work.scaler.target_scales[FLOOR, i])
    learn_noise(work, net, raw, True, False)
    is_told = length(served) > 0 and not math.isnan(served[r, 0])
    has_past = work.past.since <= work.weighted < work.past.until
    is_late = is_told or has_past or work.levels.period == 1
    if not is_drawn(intervals, work.weighted, is_late):
        return
    if has_past:
        _ask_the_past(work, net, r)
    answers = served[r] if is_told else work.late_answers if has_past else work.answers
    scales = work.late_scales if has_past else work.scales
    intervals.drawn += 1
    for i in each(length(intervals.levels)):
        spread = unit_of(work.scaler, i)
        scale = spread * work.scales[i]
        band = spread * late_scale(intervals, i, work.scales[i])
        if has_past and band < _MOST_RISE * work.late_bands[i]:
            band = work.late_bands[i]
        if scale == 0:  # the target is constant
            scale = band = math.inf
        now, late = (raw[i] - work.answers[i]) / scale, (raw[i] - answers[i]) / band
        keep_error(intervals, i, raw[i], answers[i], band if is_late else scale)
        if is_late:
            learn_lateness(intervals, i, late, now, scales[i], work.past.period)
