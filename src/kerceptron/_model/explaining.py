"""Sharing an answer among its raw columns: the network's sums, and then the levels."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types

from kerceptron._columns.table import Table
from kerceptron._core import codes
from kerceptron._core.additive import HATS, has_effect, sparse_value
from kerceptron._core.codes import NUMBERS
from kerceptron._core.layout import Net, find_net
from kerceptron._core.linalg import multiply
from kerceptron._core.loops import forget_sparse
from kerceptron._core.slots import CODE_BITS, FIRST_CATEGORY_KEY, find
from kerceptron._description import Array
from kerceptron._jit.counting import each
from kerceptron._jit.denormals import flush_denormals_for, restore_denormals
from kerceptron._jit.jit import array_type, compiled, entry_point, inlined
from kerceptron._jit.structs import (
    Integers,
    Matrix64,
    Struct,
    Vector,
    Vector64,
    finder,
    padded_zeros,
)
from kerceptron._jit.views import length, view_of
from kerceptron._model.answering import LOGITS, answer_rows
from kerceptron._model.batch import NO_ROWS, NO_WEIGHTS, ManyRows, find_call, rows_of
from kerceptron._model.levels import COMMON
from kerceptron._model.parts import Parts, Workspace, find_workspace
from kerceptron._model.scaler import CALENDAR, FLOOR, SPREAD
from kerceptron._model.walks import Walk, add_row, clear, share_sums
from kerceptron._network.additive import unpacked_keys
from kerceptron._network.slices import slices

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(4)
_JUMPS = 2
_FEW_OUTPUTS = 4
_PREDICTIONS = 32  # that take about as long as an explanation
# What the loop does with each row: add its parts to the totals; share out the network's sums; or
# share out the answer.
AVERAGE, SHARE_SUMS, SHARE_ANSWER = range(3)
ALL_KEYS = -1  # in place of a column, for what the tuple of the keys gives


def _owners(parts: Parts) -> Array:
    """The raw column of each of the network's inputs."""
    scaler, keys = parts.scaler, parts.keys
    columns = np.arange(scaler.columns)
    if not scaler.additive:
        return np.repeat(columns, np.maximum(scaler.one_hot_sizes, 1))
    calendar = np.repeat(scaler.time_columns, CALENDAR)
    of_keys = [*keys.columns, ALL_KEYS][: keys.count]
    return np.array(
        [*columns, *calendar, *scaler.id_columns, *np.repeat(of_keys, keys.outputs + 1)], np.int64
    )


class Explainer(Struct):
    """The arrays of the loop that explains, for one shape of a model."""

    walk: Walk
    owners: Integers  # the column of each of the network's inputs
    feature_inputs: Integers  # the input of each of the additive layer's fixed features
    entry_inputs: Integers  # of each sparse entry: a word's input, or −1 for a part of its own
    totals: Matrix64  # of the rows' dense parts, each times its weight
    offsets: Matrix64  # (units, columns): the mean shares in the sums, which belong to the base
    gains: Vector64  # of the levels, while some of those are switched off
    answers: Vector64  # before the link, with the levels that have been shared out so far
    kept: Vector64  # how much of the network's output those levels leave

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self._explained, self._scaler = parts.network.machine, parts.scaler
        self._zeros = zeros = functools.partial(padded_zeros, self._scaler.dtype)
        walk, layers = self.walk, self._explained.layers
        first, last = layers[0], layers[-1]
        self.owners, self.gains = _owners(parts), np.zeros(parts.levels.count)
        self.offsets = np.zeros((last.units, self._scaler.columns))
        walk.is_additive = int(first.form == codes.ADDITIVE)
        if walk.is_additive:
            walk.width, walk.lanes = first.units, first.additive.lanes
            hats = first.additive.spline_cells.astype(np.int64) + 1
            of_hats = np.repeat(first.additive.splines[:, 0], hats)
            self.feature_inputs = np.append(np.tile(np.arange(first.inputs), HATS), of_hats)
        else:
            walk.width = walk.lanes = first.inputs
            walk.spans = np.append(0, np.cumsum(np.bincount(self.owners)))
        self.totals = np.zeros((self._scaler.columns if walk.is_additive else 1, walk.lanes))

        is_kernel = last.form == codes.GRAM and last.kernel.measure == codes.DISTANCE
        is_direct = len(layers) == 1 + walk.is_additive and not last.is_residual
        is_bent = walk.is_additive and first.activation != codes.LINEAR
        walk.is_radial = int(is_kernel and is_direct and not is_bent)
        # There are 2**splits typical rows: fewer, where a walk is dear.
        self.splits = 2 if walk.is_radial and last.units <= _FEW_OUTPUTS else 1

        walk.nodes, walk.node_weights = (_NODES + 1) / 2, _NODE_WEIGHTS / 2
        walk.jumpers, walk.moves = np.zeros(_JUMPS, np.int64), zeros(walk.lanes, _JUMPS + 1)
        walk.point, walk.step = zeros(walk.lanes), zeros(walk.lanes)
        walk.gradients = zeros(walk.lanes, last.units)
        walk.measures, walk.slopes, walk.moments = (zeros(last.capacity) for _ in range(3))
        walk.sums, self.answers, self.kept = np.zeros((3, last.units))
        self._make_room(0)

    def suits(self, parts: Parts) -> bool:
        return self._explained is parts.network.machine and self._scaler is parts.scaler

    def _make_room(self, entries: int) -> None:
        walk, rows, count = self.walk, len(self.totals) + entries, self._scaler.columns + entries
        walk.parts, walk.gaps = self._zeros(walk.lanes, rows), self._zeros(walk.lanes, rows)
        walk.sizes, walk.shares = self._zeros(count), self._zeros(count)

    def refer_to(self, means: Array, masses: Array, offsets: Array | float) -> None:
        walk = self.walk
        walk.means = self._zeros(walk.lanes, len(masses) * len(self.totals))
        walk.means[:, : walk.lanes] = means.reshape(-1, walk.lanes)
        walk.masses, self.offsets[...] = np.array(masses, np.float64), offsets

    def run(
        self,
        parts: Parts,
        task: int,
        table: Table,
        weights: Array = NO_WEIGHTS,
    ) -> Iterator[tuple[slice, Array, tuple[Array, Array]]]:
        """Yields slices of the rows, with their shares and their sparse entries' starts and keys.

        The shares are by row and unit: those of the dense columns, of the entries, and the base.
        """
        units, columns = self.offsets.shape
        loop = explain_rows[self._scaler.dtype]
        addresses = parts.address, self._explained.for_predicting
        size = max(self._explained.rows_per_slice // _PREDICTIONS, 1)
        for part in slices(table.shape[0], size, units * (columns + 256 * table.is_sparse + 1)):
            cells, starts, keys, _ = given = rows_of(table, part, columns)
            longest = int(np.diff(starts).max()) if len(starts) else 0
            if len(self.totals) + longest > len(self.walk.parts):
                self._make_room(2 * longest)
            inputs = unpacked_keys(keys)[0] if len(keys) else keys
            call = ManyRows(given, np.empty((len(cells), units)), NO_ROWS, weights[part])
            out = np.zeros((len(cells) * units, columns + longest + 1))
            loop(self.address, 0.0, *addresses, call.address, task, inputs, out)
            yield part, out.reshape(len(cells), units, -1), (starts, keys)


find_explainer = finder(Explainer)


@inlined
def _credit(work: Workspace, shares: Vector64, column: int, amount: float) -> None:
    if column != ALL_KEYS:
        shares[column] += amount
        return
    members = work.keys.columns
    for k in each(length(members)):
        shares[members[k]] += amount / length(members)


@compiled
def _add_feature(explainer: Explainer, work: Workspace, j: int, row: Vector, value: float) -> None:
    """Add a feature of input `j` to the part of its column."""
    walk, column, members = explainer.walk, explainer.owners[j], work.keys.columns
    if column != ALL_KEYS:
        add_row(walk.parts[column], row, value, walk.lanes)
        return
    for k in each(length(members)):
        add_row(walk.parts[members[k]], row, value / length(members), walk.lanes)


@compiled
def _find_parts(explainer: Explainer, work: Workspace, net: Net) -> None:
    """Split the row that has just passed forward."""
    walk, first, columns = explainer.walk, net.layers[0], work.scaler.columns
    additive, matrix, slots = first.additive, first.coefficients, first.slots
    walk.count = columns
    if not walk.is_additive:
        walk.rows = 1
        multiply(walk.parts[0], 1.0, first.passes.x[0], first.passes.ones, walk.lanes)
        return
    for p in each(columns + net.sparse_stop - net.sparse_start):
        clear(walk.parts[p], walk.lanes)
    for j in each(first.inputs):
        _add_feature(explainer, work, j, matrix[j], additive.lines[j])
    for e in each(additive.count):
        feature = additive.rows[e]
        if e < additive.first_category:
            j = explainer.feature_inputs[feature]
        else:
            j = (slots.keys[feature - first.count] - FIRST_CATEGORY_KEY) >> CODE_BITS
        _add_feature(explainer, work, j, matrix[feature], additive.values[e])
    for entry in range(net.sparse_start, net.sparse_stop):
        slot, j = find(slots, net.sparse_keys[entry]), explainer.entry_inputs[entry]
        row, value = matrix[first.count + max(slot, 0)], sparse_value(net, entry)
        if j < 0:
            add_row(walk.parts[walk.count], row, value * (slot >= 0), walk.lanes)
            walk.count += 1
        elif has_effect(first, slot, j):
            _add_feature(explainer, work, j, row, value)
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
def _lift_to_floor(work: Workspace, unit: int, shares: Vector64) -> None:
    """The columns that pulled the answer below the floor count only as far as they got."""
    if work.answers[unit] > work.scaler.target_scales[FLOOR, unit]:
        return
    lift, pull = work.answers[unit] - work.outputs[unit] - work.added[unit], 0.0
    for j in each(length(shares)):
        pull -= min(shares[j], 0.0)
    for j in each(length(shares) if pull > 0 else 0):
        shares[j] -= min(shares[j], 0.0) * min(lift / pull, 1.0)


@inlined
def _share_common_levels(explainer: Explainer, work: Workspace, r: int, out: Matrix64) -> None:
    """Those of all rows go to the base. A level of the targets replaces part of the output."""
    scaler, gains, rates = work.scaler, explainer.gains, length(work.levels.rates)
    units = length(explainer.answers)
    is_plain = scaler.target_kind == NUMBERS and scaler.loss != codes.TWEEDIE  # it has no link
    replaced = 0.0
    for h in each(rates):
        replaced += gains[rates + h]
    for unit in each(units):
        shares = out[r * units + unit]
        for j in each(scaler.columns):
            shares[j] -= explainer.offsets[unit, j]
        size = scaler.target_scales[SPREAD, unit] if is_plain else work.sharpness
        for j in each(length(shares)):
            shares[j] *= size * (1.0 - replaced)
        if is_plain:
            _lift_to_floor(work, unit, shares)
        explainer.kept[unit], explainer.answers[unit] = 1.0 - replaced, work.rows.out[r, unit]


@inlined
def _share_key_levels(
    explainer: Explainer, work: Workspace, net: Net, r: int, out: Matrix64
) -> None:
    """Switch on each key's levels in turn. What the answer then gains is that key's."""
    keys, levels, units = work.keys, work.levels, length(explainer.answers)
    for k in each(keys.count):
        error, target = COMMON + 2 * k, COMMON + 2 * k + 1
        levels.gains[error], levels.gains[target] = explainer.gains[error], explainer.gains[target]
        if levels.gains[error] + levels.gains[target] == 0:
            continue
        answer_rows(work, net, r, 1, LOGITS)
        column = keys.columns[k] if k < length(keys.columns) else ALL_KEYS
        for unit in each(units):
            shares, kept = out[r * units + unit], explainer.kept[unit]
            amount = work.rows.out[r, unit] - explainer.answers[unit]
            explainer.answers[unit] = work.rows.out[r, unit]
            if amount != 0 and kept > 0 and unit - keys.has_labels < keys.outputs:
                amount += _shrink(shares, min(levels.gains[target] / kept, 1.0))
            _credit(work, shares, column, amount)


@inlined
def _explain_row(
    explainer: Explainer, work: Workspace, net: Net, r: int, task: int, out: Matrix64
) -> None:
    walk, levels, units = explainer.walk, work.levels, length(explainer.answers)
    for f in range(COMMON, levels.count):
        levels.gains[f] = 0.0
    answer_rows(work, net, r, 1, LOGITS)
    _find_parts(explainer, work, net)
    if task == AVERAGE:
        for p in each(length(explainer.totals)):
            for i in range(walk.lanes):
                explainer.totals[p, i] += work.rows.weights[r] * walk.parts[p, i]
        return
    share_sums(walk, net, out, r * units)
    if task == SHARE_SUMS:
        return
    _share_common_levels(explainer, work, r, out)
    _share_key_levels(explainer, work, net, r, out)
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
    work_address: int,
    net_address: int,
    call_address: int,
    task: int,
    entry_inputs: Array,
    out: Array,
) -> None:
    """`out` starts as zeros. For each row and unit it gets the shares of the dense columns, those
    of the sparse entries, and last the base.
    """
    explainer, work = find_explainer(address, like), find_workspace(work_address, like)
    net, gains = find_net(net_address, like), work.levels.gains
    work.rows = rows = find_call(call_address, like)
    explainer.entry_inputs = view_of(entry_inputs)
    state = flush_denormals_for(net)
    for f in each(work.levels.count):
        explainer.gains[f] = gains[f]
    for r in range(length(rows.cells)):
        _explain_row(explainer, work, net, r, task, view_of(out))
    for f in each(work.levels.count):
        gains[f] = explainer.gains[f]
    forget_sparse(net)
    restore_denormals(state)
