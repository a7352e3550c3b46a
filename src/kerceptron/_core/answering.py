"""From a raw row to the network's input, and from the network's sums to the answer."""

import math

import numpy as np

from kerceptron._core import codes
from kerceptron._core.counting import each
from kerceptron._core.intervals import category_place, error_scale
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.keys import describe, look_up
from kerceptron._core.layout import Net
from kerceptron._core.levels import LEAST_SHARE, find_levels
from kerceptron._core.linalg import fetch_row
from kerceptron._core.loops import call_forward
from kerceptron._core.losses import WIDEST_LOG
from kerceptron._core.novelty import measure_strangeness
from kerceptron._core.scaling import (
    CENTRE,
    FLOOR,
    INDICATORS,
    LABELS,
    NUMBERS,
    SPREAD,
    scale_inputs,
    take_cells,
)
from kerceptron._core.served import WAYS, fingerprint, remember
from kerceptron._core.slots import mixed
from kerceptron._core.stream_state import (
    BOUND,
    LEVELS,
    LOGITS,
    OUTPUT,
    SCALE,
    SERVED,
    STRANGENESS,
    Stream,
)
from kerceptron._core.structs import Vector64
from kerceptron._core.views import bits_of, length, prefetch

_BLIND_SCALE = 0.8  # the mean absolute error of a constant, in spreads


@inlined
def point_at_entries(stream: Stream, net: Net) -> None:
    rows = stream.rows
    net.sparse_keys, net.sparse_values = rows.sparse_keys, rows.sparse_values
    net.sparse_starts, net.has_sparse_rows = rows.sparse_starts, length(rows.sparse_starts) > 0


@compiled
def identify(stream: Stream, r: int) -> int:
    """The fingerprint of row `r`."""
    rows, scaler = stream.rows, stream.scaler
    found = fingerprint(rows.cells[r], scaler.category_columns, scaler.columns)
    if length(rows.sparse_starts):
        for entry in range(rows.sparse_starts[r], rows.sparse_starts[r + 1]):
            found += mixed(mixed(rows.sparse_keys[entry]) + bits_of(rows.sparse_values[entry]))
    return mixed(found)


@compiled
def with_targets(stream: Stream, r: int, key: int) -> int:
    """The fingerprint of a row together with its targets."""
    raw = stream.rows.targets[r]
    for i in each(length(raw)):
        key = mixed(key ^ bits_of(raw[i]))
    return key


@compiled
def present(stream: Stream, net: Net, r: int, b: int, left_out: float) -> None:
    """Make row `r` the input of row `b` of the block. Its keys forget `left_out` of its weight."""
    scaler, keys, cells = stream.scaler, stream.keys, stream.rows.cells[r]
    take_cells(scaler, stream.scaled.values, cells)
    fetch_row(stream.rows.cells[min(r + 2, length(stream.rows.cells) - 1)])
    if keys.count:
        look_up(keys, cells, stream.names, stream.slots[b])
        at = scaler.numbers - keys.count * (keys.outputs + 1)
        raw = stream.rows.targets[r] if left_out > 0 else cells
        describe(keys, stream.slots[b], stream.scaled.values, at, raw, left_out)
    scale_inputs(scaler, stream.scaled, b, net.layers[0].passes.x[b])


@compiled
def own_scale(stream: Stream, net: Net, b: int, cells: Vector64, unit: int) -> float:
    """The mean absolute error to expect of row `b`, in the network's units."""
    terms = 0.0
    for c in each(length(stream.scaler.category_columns)):
        j = stream.scaler.category_columns[c]
        terms += stream.intervals.by_category[category_place(stream.intervals, j, cells[j])]
    output = np.float64(net.layers[net.depth - 1].passes.sums[b, unit])
    scale = error_scale(stream.intervals, stream.scaled.standardised[b], unit, output, terms)
    if stream.scaler.loss == codes.TWEEDIE:  # its variance grows as a power of the mean
        scale *= math.exp(stream.scaler.loss_parameter / 2 * min(max(output, -10.0), 10.0))
    return max(scale, _BLIND_SCALE) if stream.scaled.first_gaps[b] else scale


@compiled
def find_outputs(stream: Stream, net: Net, b: int, answer: Vector64) -> None:
    """The network's numbers or probabilities, in float64."""
    last, scaler = net.layers[net.depth - 1], stream.scaler
    sums, scales, stride = last.passes.sums[b], scaler.target_scales, LEVELS + stream.levels.count
    largest, total = -math.inf, 0.0
    for i in each(last.units if scaler.target_kind == LABELS else 0):
        largest = max(largest, np.float64(sums[i]))
    for i in each(last.units):
        if scaler.loss == codes.TWEEDIE:
            output = scales[CENTRE, i] * math.exp(min(max(sums[i], -WIDEST_LOG), WIDEST_LOG))
        elif scaler.target_kind == NUMBERS:
            output = scales[CENTRE, i] + scales[SPREAD, i] * sums[i]
        elif scaler.target_kind == INDICATORS:
            output = 1.0 / (1.0 + math.exp(stream.sharpness * (stream.midpoint - sums[i])))
        else:
            output = 1.0 if sums[i] == largest else math.exp(stream.sharpness * (sums[i] - largest))
        answer[i * stride + OUTPUT] = output
        total += output
    for i in each(last.units if scaler.target_kind == LABELS else 0):
        answer[i * stride + OUTPUT] /= total


@compiled
def complete(stream: Stream, net: Net, b: int, answer: Vector64, is_kept: bool) -> None:
    """Add the levels to the outputs. An answer that `is_kept` holds them even without gains."""
    scaler, levels, keys = stream.scaler, stream.levels, stream.keys
    units, stride = net.layers[net.depth - 1].units, LEVELS + levels.count
    has_gains = levels.total_gain > 0
    others = 0.0
    for turn in each(units):
        i = units - 1 - turn  # a label's unit 0 comes last, and takes what the others gave up
        output, added = answer[i * stride + OUTPUT], -others
        if (has_gains or is_kept) and i >= keys.has_labels:
            added = find_levels(
                levels, keys, stream.slots[b], i, output, answer, i * stride + LEVELS
            )
            others += added * keys.has_labels
        if scaler.loss == codes.TWEEDIE:
            served = max(output + added, LEAST_SHARE * output)
        elif scaler.target_kind == NUMBERS:
            served = max(output + added, scaler.target_scales[FLOOR, i])
        else:  # no level makes an event impossible
            served = max(output + added, LEAST_SHARE * output)
            served = min(served, 1.0 - LEAST_SHARE * (1.0 - output)) if has_gains else served
        answer[i * stride + SERVED] = served
    if has_gains and keys.has_labels:
        total = 0.0
        for i in each(units):
            total += answer[i * stride + SERVED]
        for i in each(units):
            answer[i * stride + SERVED] /= total


@compiled
def add_scales(stream: Stream, net: Net, b: int, cells: Vector64, answer: Vector64) -> None:
    scales, stride = stream.scaler.target_scales, LEVELS + stream.levels.count
    for i in each(length(stream.intervals.levels)):
        answer[i * stride + SCALE] = scales[SPREAD, i] * own_scale(stream, net, b, cells, i)


@inlined
def _logit(stream: Stream, summed: float, served: float) -> float:
    """The answer before its link."""
    if stream.scaler.target_kind == NUMBERS:
        return math.log(max(served, 1e-300)) if stream.scaler.loss == codes.TWEEDIE else served
    if stream.levels.total_gain == 0:
        return stream.sharpness * (summed - stream.midpoint)
    rest = 1.0 - served if stream.scaler.target_kind == INDICATORS else 1.0
    return math.log(max(served, 1e-300) / max(rest, 1e-300))


@inlined
def _is_sampled(stream: Stream, key: int) -> bool:
    return stream.progress.sampling >= 0 and (key >> 40) & stream.progress.sampling == 0


@inlined
def _give(stream: Stream, net: Net, r: int, b: int, task: int) -> None:
    """Answer row `r`, and remember the answer if its fingerprint is among those sampled."""
    last = net.layers[net.depth - 1]
    answer, out, is_kept = stream.answer, stream.rows.out[r], False
    if _is_sampled(stream, stream.fingerprints[b]):
        place = remember(
            stream.waiting, stream.fingerprints[b], stream.learned, min(task, WAYS - 1)
        )
        if place >= 0:
            answer, is_kept = stream.waiting.answers[place], True
    find_outputs(stream, net, b, answer)
    complete(stream, net, b, answer, is_kept)
    if is_kept or task == BOUND:
        add_scales(stream, net, b, stream.rows.cells[r], answer)
    stride = LEVELS + stream.levels.count
    for i in each(last.units):
        out[i] = served = answer[i * stride + SERVED]
        if task == BOUND:
            out[last.units + i] = answer[i * stride + SCALE]
        elif task == LOGITS:
            out[i] = _logit(stream, np.float64(last.passes.sums[b, i]), served)


@compiled
def answer_rows(stream: Stream, net: Net, start: int, count: int, task: int) -> None:
    """Write what the task asks for, for one block of rows."""
    point_at_entries(stream, net)
    for b in each(count):
        present(stream, net, start + b, b, stream.progress.left_out)
        if stream.progress.sampling >= 0:
            stream.fingerprints[b] = key = identify(stream, start + b)
            if _is_sampled(stream, key):
                prefetch(stream.waiting.heads, key & (length(stream.waiting.heads) - 1))
    call_forward(net.forward_address, net, start, count, net.depth)
    if task == STRANGENESS:
        points, out = net.layers[net.depth - 1].count, stream.rows.out[start]
        own_uses = int(stream.progress.left_out)
        measure_strangeness(
            stream.novelty, net, points, own_uses, stream.scaler, stream.scaled, out
        )
    for b in each(count if task < STRANGENESS else 0):
        _give(stream, net, start + b, b, task)
