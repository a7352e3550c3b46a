"""What each column adds to the network's sums, by walks between a row and a few typical ones.

An additive layer's sums are one *part* for each column, and one for each sparse entry. Without that
layer, a column's part is its own inputs. A walk exchanges the parts that differ most one at a time,
since between two categories a kernel means nothing. All others then move together, and share what
that changes by integrated gradients. The way back has the same order, so of any two such moves each
is made once before the other, and once after, as for Shapley values.
"""

from kerceptron._core import codes
from kerceptron._core.activations import activate, pull_back_activation
from kerceptron._core.gram import profile
from kerceptron._core.layout import Layer, Net
from kerceptron._core.linalg import dot, fill_padding, multiply, row_products
from kerceptron._core.passes import backward, forward_block
from kerceptron._jit.counting import each, packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import filled, fma, keep_first, load, maximum, store, total
from kerceptron._jit.structs import (
    Integers,
    Matrix,
    Matrix64,
    Struct,
    Vector,
    Vector64,
)
from kerceptron._jit.views import length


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
