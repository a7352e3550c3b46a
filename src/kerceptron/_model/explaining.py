"""Sharing an answer among its raw columns: the network's sums, and then the levels."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types

from kerceptron._columns.table import Table
from kerceptron._core import codes
from kerceptron._core.activations import activate, pull_back_activation
from kerceptron._core.additive import HATS, has_effect, sparse_value
from kerceptron._core.codes import NUMBERS
from kerceptron._core.gram import profile
from kerceptron._core.layout import Layer, Net, find_net
from kerceptron._core.linalg import dot, fill_padding, multiply, row_products
from kerceptron._core.loops import forget_sparse
from kerceptron._core.passes import backward, forward_block
from kerceptron._core.slots import CODE_BITS, FIRST_CATEGORY_KEY, find
from kerceptron._description import Array
from kerceptron._jit.counting import each, packs
from kerceptron._jit.denormals import flush_denormals_for, restore_denormals
from kerceptron._jit.jit import array_type, compiled, entry_point, inlined
from kerceptron._jit.simd import filled, fma, keep_first, load, maximum, store, total
from kerceptron._jit.structs import (
    Integers,
    Matrix,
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
from kerceptron._network.additive import unpacked_keys
from kerceptron._network.slices import slices

# What each column adds to the network's sums, by walks between a row and a few typical ones. An
# additive layer's sums are one *part* for each column, and one for each sparse entry. Without that
# layer, a column's part is its own inputs. A walk exchanges the parts that differ most one at a
# time, since between two categories a kernel means nothing. All others then move together, and
# share what that changes by integrated gradients. The way back has the same order, so of any two
# such moves each is made once before the other, and once after, as for Shapley values.


class Walk(Struct):
    is_additive: int  # if so, each part is a row of `parts`; else a span of its only row
    is_radial: int  # whether only a kernel of distances follows
    width: int  # of the space that the next layer sees
    lanes: int  # those, and the linear path's outputs
    spans: Integers  # where each column's inputs start, and where the last ones stop
    nodes: Vector64  # of the quadrature, from 0 to 1
    node_weights: Vector64
    means: Matrix  # the rows of `parts` that the dense columns have, for each typical row in turn
    masses: Vector64  # of the typical rows

    count: int  # of this row's parts
    rows: int
    parts: Matrix
    gaps: Matrix  # the parts less a typical row's, but 0 for those that jump
    sizes: Vector  # their squared lengths
    jumpers: Integers  # the parts that move alone, or −1
    moves: Matrix  # theirs, and then that of all others

    point: Vector
    step: Vector
    sums: Vector64  # the last layer's, at the point
    measures: Vector
    gradients: Matrix  # of each of those sums, averaged along the step
    slopes: Vector  # ∫ f′ dt for each support point, where f is the kernel's profile
    moments: Vector  # ∫ t f′ dt
    shares: Vector  # of each part, in one of the sums


@inlined
def add_row(to: Vector, row: Vector, factor: float, count: int) -> None:
    for i in packs(to, count):
        store(to, i, fma(load(row, i), factor, load(to, i)))


@inlined
def clear(row: Vector, count: int) -> None:
    for i in packs(row, count):
        store(row, i, filled(row, 0.0))


@inlined
def _copy(to: Vector, row: Vector, count: int) -> None:
    for i in packs(to, count):
        store(to, i, load(row, i))


@inlined
def _entrance(walk: Walk, first: Layer) -> Vector:
    return first.passes.sums[0] if walk.is_additive else first.passes.x[0]


@inlined
def _squared_length(walk: Walk, vector: Vector) -> float:
    """Without the linear path."""
    squares = filled(vector, 0.0)
    for i in packs(vector, walk.width):
        values = keep_first(load(vector, i), walk.width - i, 0.0)
        squares = fma(values, values, squares)
    return total(squares)


@compiled
def _forward(walk: Walk, net: Net, t: float) -> None:
    """The forward pass from this far along the step."""
    first = net.layers[0]
    entrance = _entrance(walk, first)
    for i in packs(entrance, walk.lanes):
        store(entrance, i, fma(load(walk.step, i), t, load(walk.point, i)))
    if walk.is_additive:
        activate(first, entrance, first.passes.outputs[0])
    for index in range(walk.is_additive, net.depth):
        forward_block(net.layers[index], 1)


@inlined
def _integrate_radial(walk: Walk, net: Net, last: Layer) -> None:
    """Equation 31 with the integral inside its sum: a node costs only the kernel's profile.

    Along a line, a squared distance is a parabola.
    """
    passes, count = last.passes, last.count
    measures, weights, bend = passes.spare, passes.row_errors, _squared_length(walk, walk.step)
    _copy(walk.measures, passes.measures[0], count)
    _forward(walk, net, 1.0)
    clear(walk.slopes, count)
    clear(walk.moments, count)
    for n in each(length(walk.nodes)):
        t, weight = walk.nodes[n], walk.node_weights[n]
        for j in packs(measures, count):
            chord = fma(load(passes.measures[0], j), t, load(walk.measures, j) * (1 - t))
            store(measures, j, maximum(chord - t * (1 - t) * bend, 0.0))
        profile(last, measures, passes.unwhitened, passes.slopes, count)
        add_row(walk.slopes, passes.slopes, weight, count)
        add_row(walk.moments, passes.slopes, weight * t, count)
    fill_padding(walk.slopes, count, 0.0)
    fill_padding(walk.moments, count, 0.0)
    for unit in each(last.units):
        terms, gradient = last.coefficients[unit], walk.gradients[unit]
        multiply(weights, 1.0, terms, walk.slopes, count)
        row_products(gradient, last.points, weights, walk.width, count)
        at_start, along = dot(terms, walk.slopes, count), dot(terms, walk.moments, count)
        factor = 2.0 * last.kernel.slope_factor * last.rounded_scale[unit]
        for i in packs(gradient, walk.width):
            sums = fma(load(walk.point, i), at_start, load(walk.step, i) * along)
            store(gradient, i, (sums - load(gradient, i)) * factor)


@inlined
def _integrate_layers(walk: Walk, net: Net, last: Layer) -> None:
    """At each node, one backward pass for each output."""
    first = net.layers[0]
    errors = first.passes.delta if walk.is_additive else first.passes.input_errors
    for unit in each(last.units):
        clear(walk.gradients[unit], walk.width)
    for n in each(length(walk.nodes)):
        _forward(walk, net, walk.nodes[n])
        for unit in each(last.units):
            for i in each(last.units):
                last.passes.delta[i] = i == unit
            for index in range(net.depth - 1, -1, -1):
                layer = net.layers[index]
                if index < net.depth - 1:
                    pull_back_activation(layer)
                if layer.form != codes.ADDITIVE:
                    backward(layer, True)
            add_row(walk.gradients[unit], errors, walk.node_weights[n], walk.width)
    _forward(walk, net, 1.0)


@inlined
def _share_step(walk: Walk, unit: int, rise: float, weight: float, out: Vector64) -> None:
    """What the quadrature misses of the `rise` is spread by the shares' sizes."""
    gradient, shares = walk.gradients[unit], walk.shares
    fill_padding(gradient, walk.width, 0.0)
    if walk.lanes > walk.width:  # the linear path adds to the sums as it is
        gradient[walk.width + unit] = 1.0
    if walk.is_additive:
        row_products(shares, walk.gaps, gradient, walk.count, walk.lanes)
    for p in each(0 if walk.is_additive else walk.count):
        shares[p] = 0.0
        for i in range(walk.spans[p], walk.spans[p + 1]):
            shares[p] += walk.gaps[0, i] * gradient[i]
    size = codes.TINY
    for p in range(walk.count):
        rise -= shares[p]
        size += abs(shares[p])
    for p in range(walk.count):
        out[p] += weight * (shares[p] + abs(shares[p]) * (rise / size))


@inlined
def _find_gaps(walk: Walk, typical: int) -> None:
    dense = length(walk.means) // length(walk.masses)
    for r in each(walk.rows):
        _copy(walk.gaps[r], walk.parts[r], walk.lanes)
        if r < dense:
            add_row(walk.gaps[r], walk.means[typical * dense + r], -1.0, walk.lanes)
    for p in each(walk.count):
        walk.sizes[p] = _squared_length(walk, walk.gaps[p]) if walk.is_additive else 0.0
        if not walk.is_additive:
            for i in range(walk.spans[p], walk.spans[p + 1]):
                walk.sizes[p] += walk.gaps[0, i] ** 2


@inlined
def _plan_moves(walk: Walk) -> None:
    for q in each(length(walk.jumpers)):
        longest, size = -1, 0.0
        for p in range(walk.count):
            if walk.sizes[p] > size:
                longest, size = p, walk.sizes[p]
        walk.jumpers[q] = longest
        if longest < 0:
            continue
        walk.sizes[longest] = 0.0
        clear(walk.moves[q], walk.lanes)
        gap, start, stop = walk.gaps[longest * walk.is_additive], 0, walk.lanes
        if not walk.is_additive:
            start, stop = walk.spans[longest], walk.spans[longest + 1]
        for i in range(start, stop):
            walk.moves[q, i], gap[i] = gap[i], 0.0
    others = walk.moves[length(walk.jumpers)]
    clear(others, walk.lanes)
    for r in each(walk.rows):
        add_row(others, walk.gaps[r], 1.0, walk.lanes)


@compiled
def _move(walk: Walk, net: Net, q: int, sign: float, weight: float, out: Matrix64, at: int) -> None:
    """Make move `q` towards the row, or with a `sign` of −1 away from it."""
    last, is_jump = net.layers[net.depth - 1], q < length(walk.jumpers)
    clear(walk.step, walk.lanes)
    add_row(walk.step, walk.moves[q], sign, walk.lanes)
    if is_jump:
        _forward(walk, net, 1.0)
    elif walk.is_radial:
        _integrate_radial(walk, net, last)
    else:
        _integrate_layers(walk, net, last)
    add_row(walk.point, walk.step, 1.0, walk.lanes)
    for unit in each(last.units):
        rise = sign * (last.passes.sums[0, unit] - walk.sums[unit])
        walk.sums[unit] = last.passes.sums[0, unit]
        if is_jump:
            out[at + unit, walk.jumpers[q]] += weight * rise
        else:
            _share_step(walk, unit, rise, weight, out[at + unit])


@compiled
def share_sums(walk: Walk, net: Net, out: Matrix64, at: int) -> None:
    """Add each part's share to `out`, which has a row for each unit from `at` on.

    The row has just passed forward, and its `parts` have been found.
    """
    last = net.layers[net.depth - 1]
    _copy(walk.point, _entrance(walk, net.layers[0]), walk.lanes)
    for unit in each(last.units):
        walk.sums[unit] = last.passes.sums[0, unit]
        clear(walk.gradients[unit], walk.lanes)
    for typical in each(length(walk.masses)):
        _find_gaps(walk, typical)
        _plan_moves(walk)
        for way in each(2):
            for turn in each(length(walk.moves)):
                q = (turn + typical) % length(walk.moves)  # so that each has a turn in the middle
                if q == length(walk.jumpers) or walk.jumpers[q] >= 0:
                    _move(walk, net, q, 2.0 * way - 1.0, walk.masses[typical] / 2, out, at)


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
