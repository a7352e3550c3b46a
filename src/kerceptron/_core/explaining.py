"""Sharing an estimator's answer among its raw columns: the network's sums, and then the levels."""

from typing import Any

from numba import types
from numpy.typing import NDArray

from kerceptron._core import codes
from kerceptron._core.additive import LEAST_USES, sparse_value
from kerceptron._core.answering import answer_rows
from kerceptron._core.counting import each
from kerceptron._core.denormals import flush_denormals_for, restore_denormals
from kerceptron._core.jit import array_type, compiled, entry_point, inlined
from kerceptron._core.keys import known
from kerceptron._core.layout import Net, find_net
from kerceptron._core.linalg import multiply
from kerceptron._core.loops import forget_sparse
from kerceptron._core.scaling import FLOOR, NUMBERS, SPREAD
from kerceptron._core.slots import CODE_BITS, FIRST_CATEGORY_KEY, find
from kerceptron._core.stream_state import (
    LEVELS,
    LOGITS,
    OUTPUT,
    SERVED,
    Stream,
    find_call,
    find_stream,
)
from kerceptron._core.structs import Integers, Matrix64, Struct, Vector, Vector64, finder
from kerceptron._core.views import length, view_of
from kerceptron._core.walks import Walk, add_row, clear, share_sums

Array = NDArray[Any]

# What the loop does with each row: add its parts to the totals; share out the network's sums; or
# share out the answer.
AVERAGE, SHARE_SUMS, SHARE_ANSWER = range(3)
ALL_KEYS = -1  # in place of a column, for what the tuple of the keys gives


class Explainer(Struct):
    walk: Walk
    owners: Integers  # the column of each of the network's inputs
    feature_inputs: Integers  # the input of each of the additive layer's fixed features
    entry_inputs: Integers  # of each sparse entry: a word's input, or −1 for a part of its own
    totals: Matrix64  # of the rows' dense parts, each times its weight
    offsets: Matrix64  # (units, columns): the mean shares in the sums, which belong to the base
    gains: Vector64  # of the levels, while some of those are switched off
    answers: Vector64  # before the link, with the levels that have been shared out so far
    kept: Vector64  # how much of the network's output those levels leave


find_explainer = finder(Explainer)


@inlined
def _credit(stream: Stream, shares: Vector64, column: int, amount: float) -> None:
    if column != ALL_KEYS:
        shares[column] += amount
        return
    members = stream.keys.columns
    for k in each(length(members)):
        shares[members[k]] += amount / length(members)


@compiled
def _add_feature(explainer: Explainer, stream: Stream, j: int, row: Vector, value: float) -> None:
    """Add a feature of input `j` to the part of its column."""
    walk, column, members = explainer.walk, explainer.owners[j], stream.keys.columns
    if column != ALL_KEYS:
        add_row(walk.parts[column], row, value, walk.lanes)
        return
    for k in each(length(members)):
        add_row(walk.parts[members[k]], row, value / length(members), walk.lanes)


@compiled
def _find_parts(explainer: Explainer, stream: Stream, net: Net) -> None:
    """Split the row that has just passed forward."""
    walk, first, columns = explainer.walk, net.layers[0], stream.scaler.columns
    additive, matrix, slots = first.additive, first.coefficients, first.slots
    walk.count = columns
    if not walk.is_additive:
        walk.rows = 1
        multiply(walk.parts[0], 1.0, first.passes.x[0], first.passes.ones, walk.lanes)
        return
    for p in each(columns + net.sparse_stop - net.sparse_start):
        clear(walk.parts[p], walk.lanes)
    for j in each(first.inputs):
        _add_feature(explainer, stream, j, matrix[j], additive.lines[j])
    for e in each(additive.count):
        feature = additive.rows[e]
        if e < additive.first_category:
            j = explainer.feature_inputs[feature]
        else:
            j = (slots.keys[feature - first.count] - FIRST_CATEGORY_KEY) >> CODE_BITS
        _add_feature(explainer, stream, j, matrix[feature], additive.values[e])
    for entry in range(net.sparse_start, net.sparse_stop):
        slot, j = find(slots, net.sparse_keys[entry]), explainer.entry_inputs[entry]
        row, value = matrix[first.count + max(slot, 0)], sparse_value(net, entry)
        if j < 0:
            add_row(walk.parts[walk.count], row, value * (slot >= 0), walk.lanes)
            walk.count += 1
        elif slot >= 0 and slots.uses[slot] >= LEAST_USES:
            _add_feature(explainer, stream, j, row, value)
    walk.rows = walk.count
    for p in each(walk.count):
        multiply(walk.parts[p], 1.0, walk.parts[p], first.rounded_scale, walk.lanes)


@compiled
def _shrink(shares: Vector64, part: float) -> float:
    """Take this part of every share away. Returns how much that was."""
    taken = 0.0
    for j in each(length(shares)):
        taken += part * shares[j]
        shares[j] -= part * shares[j]
    return taken


@compiled
def _lift_to_floor(stream: Stream, unit: int, shares: Vector64) -> None:
    """The columns that pulled the answer below the floor count only as far as they got."""
    levels, answer, at = stream.levels, stream.answer, unit * (LEVELS + stream.levels.count)
    if answer[at + SERVED] > stream.scaler.target_scales[FLOOR, unit]:
        return
    lift, pull = answer[at + SERVED] - answer[at + OUTPUT], 0.0
    for f in each(levels.count if levels.total_gain > 0 else 0):
        lift -= levels.gains[f] * answer[at + LEVELS + f]
    for j in each(length(shares)):
        pull -= min(shares[j], 0.0)
    for j in each(length(shares) if pull > 0 else 0):
        shares[j] -= min(shares[j], 0.0) * min(lift / pull, 1.0)


@inlined
def _share_common_levels(explainer: Explainer, stream: Stream, r: int, out: Matrix64) -> None:
    """Those of all rows go to the base. A level of the targets replaces part of the output."""
    scaler, gains, rates = stream.scaler, explainer.gains, length(stream.levels.rates)
    units = length(explainer.answers)
    is_plain = scaler.target_kind == NUMBERS and scaler.loss != codes.TWEEDIE  # it has no link
    replaced = 0.0
    for h in each(rates):
        replaced += gains[rates + h]
    for unit in each(units):
        shares = out[r * units + unit]
        for j in each(scaler.columns):
            shares[j] -= explainer.offsets[unit, j]
        size = scaler.target_scales[SPREAD, unit] if is_plain else stream.sharpness
        for j in each(length(shares)):
            shares[j] *= size * (1.0 - replaced)
        if is_plain:
            _lift_to_floor(stream, unit, shares)
        explainer.kept[unit], explainer.answers[unit] = 1.0 - replaced, stream.rows.out[r, unit]


@inlined
def _share_key_levels(
    explainer: Explainer, stream: Stream, net: Net, r: int, out: Matrix64
) -> None:
    """Switch on each key's levels in turn. What the answer then gains is that key's."""
    keys, levels, units = stream.keys, stream.levels, length(explainer.answers)
    for k in each(keys.count):
        first, is_last = 2 * (length(levels.rates) + k), k == keys.count - 1
        gain = 0.0
        for f in range(first, levels.count if is_last else first + 2):
            levels.gains[f] = explainer.gains[f]
            gain += levels.gains[f]
        if gain == 0 or not known(keys, stream.slots[0], k):
            continue
        answer_rows(stream, net, r, 1, LOGITS)
        column = keys.columns[k] if k < length(keys.columns) else ALL_KEYS
        for unit in each(units):
            shares, kept = out[r * units + unit], explainer.kept[unit]
            amount = stream.rows.out[r, unit] - explainer.answers[unit]
            explainer.answers[unit] = stream.rows.out[r, unit]
            if is_last and kept > 0 and unit - keys.has_labels < keys.outputs:
                amount += _shrink(shares, min(levels.gains[first + 2] / kept, 1.0))
            _credit(stream, shares, column, amount)


@inlined
def _explain_row(
    explainer: Explainer, stream: Stream, net: Net, r: int, task: int, out: Matrix64
) -> None:
    walk, levels, units = explainer.walk, stream.levels, length(explainer.answers)
    for f in range(2 * length(levels.rates), levels.count):
        levels.gains[f] = 0.0
    answer_rows(stream, net, r, 1, LOGITS)
    _find_parts(explainer, stream, net)
    if task == AVERAGE:
        for p in each(length(explainer.totals)):
            for i in range(walk.lanes):
                explainer.totals[p, i] += stream.rows.weights[r] * walk.parts[p, i]
        return
    share_sums(walk, net, out, r * units)
    if task == SHARE_SUMS:
        return
    _share_common_levels(explainer, stream, r, out)
    _share_key_levels(explainer, stream, net, r, out)
    for unit in each(units):
        shares, base = out[r * units + unit], explainer.answers[unit]
        for j in each(length(shares) - 1):
            base -= shares[j]
        shares[length(shares) - 1] = base


def _arguments(real: Any) -> tuple[Any, ...]:
    whole, inputs = types.int64, array_type(types.int64, 1, readonly=True)
    return whole, real, whole, whole, whole, whole, inputs, array_type(types.float64, 2)


@entry_point(_arguments)
def explain_rows(
    address: int,
    like: float,
    stream_address: int,
    net_address: int,
    call_address: int,
    task: int,
    entry_inputs: Array,
    out: Array,
) -> None:
    """Rows that come with `targets` are answered as if they were new.

    `out` starts as zeros. For each row and unit it gets the shares of the dense columns, those of
    the sparse entries, and last the base.
    """
    explainer, stream = find_explainer(address, like), find_stream(stream_address, like)
    net, gains = find_net(net_address, like), stream.levels.gains
    stream.rows = rows = find_call(call_address, like)
    explainer.entry_inputs = view_of(entry_inputs)
    stream.progress.sampling, stream.progress.left_out = -1, 1.0 * (length(rows.targets) > 0)
    state = flush_denormals_for(net)
    for f in each(stream.levels.count):
        explainer.gains[f] = gains[f]
    for r in range(length(rows.cells)):
        _explain_row(explainer, stream, net, r, task, view_of(out))
    for f in each(stream.levels.count):
        gains[f] = explainer.gains[f]
    stream.progress.left_out = 0.0
    forget_sparse(net)
    restore_denormals(state)
