"""The forward pass of `features.Additive`: a sparse row times a matrix, as a sum of its rows.

`layer.coefficients` has one row for each feature here, so that a feature that is off costs
nothing. A row holds the weights of the units, and after them those of the linear path. The rows
are each input's line, then each one's tail, each one's "missing", the hats, and the keys.
"""

import math

from kerceptron._core import codes
from kerceptron._core.activations import activate
from kerceptron._core.layout import Additive, Layer, Net
from kerceptron._core.slots import (
    CODE_BITS,
    FIRST_WORD_KEY,
    LEAST_USES,
    PAIR,
    REPEATED,
    VALUES,
    WORD_BITS,
    category_key,
    fetch,
    find,
    is_open,
    is_varied,
)
from kerceptron._jit.counting import each, packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import (
    Pack,
    all_less,
    filled,
    fma,
    if_less,
    lanes,
    lanes_not_less,
    load,
    load_like,
    lowest_bit,
    magnitude,
    maximum,
    minimum,
    store,
    total,
)
from kerceptron._jit.structs import Vector
from kerceptron._jit.tiles import in_pairs, in_quarters
from kerceptron._jit.views import length

LINES, TAILS, MISSING, HATS = range(4)  # times the inputs, where each block of rows starts
KNEE = 1.75  # a line is straight within ±KNEE, and bends towards twice that
LARGEST_SPARSE = 1e9
# Of its column's peak, what a value counts for in the norm. Else a row of tiny values would take
# a normalised step that is huge for their usual ones.
_LEAST_SHARE = 0.3
# A key ages by its own rows, so an old model learns a new id as quickly as a young one does.
KEY_TIME_SCALE = 10.0  # rows, over which a key's steps begin to shrink
_PAIR_STEP_FACTOR = 0.3  # a pair mostly repeats what its words say
LAST_PLACE = 1 - 2.0**-20  # so that the last knot falls inside the last cell


@inlined
def sparse_value(net: Net, entry: int) -> float:
    return min(max(net.sparse_values[entry], -LARGEST_SPARSE), LARGEST_SPARSE)


@inlined
def sparse_step_factor(peak: float, value: float) -> float:
    """A column of large values takes small steps, so that it does not drown the others."""
    largest = max(1.0, peak, abs(value))
    return 1.0 / (largest * largest)


@inlined
def word_step_factor(key: int, uses: int) -> float:
    """A common word takes short steps, as its small inverse document frequency would give it."""
    return (_PAIR_STEP_FACTOR if key & PAIR else 1.0) / math.sqrt(1.0 + uses / KEY_TIME_SCALE)


@inlined
def word_input(key: int) -> int:
    return (key - FIRST_WORD_KEY) >> WORD_BITS


@inlined
def has_effect(layer: Layer, slot: int, j: int) -> bool:
    """Whether a category or a word of input `j` counts. Its slot may be −1."""
    slots, census = layer.slots, layer.additive.census[j]
    if slot < 0 or slots.uses[slot] < LEAST_USES:
        return False
    return is_open(census[VALUES], census[REPEATED]) or is_varied(slots.marks[slot])


@compiled
def accepts(layer: Layer, x: Vector, bound: float) -> bool:
    """Whether each input is missing or below `bound`, and each category's is a code."""
    valid = True
    for j in packs(x, layer.inputs):
        valid &= all_less(maximum(magnitude(load(x, j)), 0.0), bound)
    for c in each(length(layer.additive.categories)):
        code = x[layer.additive.categories[c]]
        valid &= math.isnan(code) or (-1 <= code < 1 << CODE_BITS and code == math.floor(code))
    return valid


@inlined
def _enter(additive: Additive, entry: int, row: int, value: float, step_factor: float) -> None:
    additive.rows[entry] = row
    additive.values[entry] = value
    additive.step_values[entry] = value * step_factor


@inlined
def _measure_numbers(layer: Layer, x: Vector) -> bool:
    """Find each number's line and its place among its knots, and list the tails.

    Returns whether an input is missing.
    """
    additive = layer.additive
    segments = length(additive.knots)
    count = gaps = tails = 0
    plain_norm = step_norm = filled(x, 0.0)
    for j in packs(x, layer.inputs):
        given = load(x, j)
        z = if_less(magnitude(given), codes.INFINITY, given, 0.0) * load(additive.is_number, j)
        z = minimum(codes.BOUND, maximum(-codes.BOUND, z))
        bend = KNEE / maximum(magnitude(z), KNEE)
        line = z * (bend * (2.0 - bend))
        store(additive.lines, j, line)
        store(additive.tails, j, z - line)
        plain_norm = fma(line, line, plain_norm)
        step_norm = fma(line * load(additive.step_factors, j), line, step_norm)
        place = filled(x, 0.0)
        for k in each(segments):
            share = (z - load(additive.knots[k], j)) * load(additive.inverse_widths[k], j)
            place += minimum(1.0, maximum(0.0, share))
        store(additive.places, j, minimum(LAST_PLACE, place * additive.segment_share))
        gaps |= lanes_not_less(magnitude(given), codes.INFINITY)
        tails |= lanes_not_less(magnitude(z), KNEE) << (j & 63)
        # This loop's length is hard to foresee, so it waits for a whole word of bits.
        while tails and ((j + lanes(x)) & 63 == 0 or j + lanes(x) >= layer.inputs):
            bent = (j & -64) + lowest_bit(tails)
            _enter(additive, count, TAILS * layer.inputs + bent, additive.tails[bent], 1.0)
            count += 1
            tails &= tails - 1
    additive.tail_count = count
    additive.number_norm = max(total(plain_norm), total(step_norm))
    layer.update.row_norm = total(step_norm)
    return gaps != 0


@inlined
def _switch_on_hats(additive: Additive, x: Vector, first: int) -> None:
    """List each spline's lower hat, and then each one's upper. A missing input's are 0."""
    splines, cells, places = additive.splines, additive.spline_cells, additive.places
    rows, shares, count = additive.rows, additive.spline_shares, length(additive.splines)
    for s in each(count):
        j = splines[s, 0]
        place = places[j] * cells[s]
        cell = int(place)
        rows[first + s] = lower = splines[s, 1] + cell
        rows[first + count + s] = lower + 1
        shares[s] = place - type(place)(cell) + (x[j] - x[j])  # NaN if it is missing
    for is_upper in range(2):
        for s in packs(shares, count):
            hats = maximum(load(shares, s) if is_upper else 1.0 - load(shares, s), 0.0)
            entry = first + is_upper * count + s
            store(additive.values, entry, hats)
            store(additive.step_values, entry, hats * load(additive.spline_step_factors, s))


@inlined
def _switch_on(net: Net, layer: Layer, x: Vector) -> int:
    """List the features that are on, apart from lines and sparse columns. Returns how many."""
    additive, slots, inputs = layer.additive, layer.slots, layer.inputs
    has_gaps = _measure_numbers(layer, x)
    count = additive.tail_count
    for j in each(inputs if has_gaps else 0):
        if math.isnan(x[j]):
            _enter(additive, count, MISSING * inputs + j, 1.0, additive.step_factors[j])
            count += 1
    _switch_on_hats(additive, x, count)
    count += 2 * length(additive.splines)
    additive.first_category = count
    for c in each(length(additive.categories)):
        j = additive.categories[c]
        if not math.isnan(x[j]):
            slot = find(slots, category_key(j, int(x[j]))) if x[j] >= 0 else -1
            net.unseen_keys += slot < 0
            if has_effect(layer, slot, j):
                _enter(additive, count, layer.count + slot, 1.0, additive.step_factors[j])
                count += 1
    _enter(additive, count, 0, 0.0, 0.0)  # so that they can be summed two at a time
    return count


@in_quarters
@inlined
def _sum_lines(zero: Pack, i: int, layer: Layer, sums: Vector) -> None:
    """Several running sums hide the latency of a multiply-add. The padding's lines are 0."""
    matrix, lines = layer.coefficients, layer.additive.lines
    a = b = c = d = zero
    for quarter in each((layer.inputs + 3) >> 2):
        j = 4 * quarter
        a = fma(load_like(zero, matrix[j], i), lines[j], a)
        b = fma(load_like(zero, matrix[j + 1], i), lines[j + 1], b)
        c = fma(load_like(zero, matrix[j + 2], i), lines[j + 2], c)
        d = fma(load_like(zero, matrix[j + 3], i), lines[j + 3], d)
    store(sums, i, (a + b) + (c + d))


@in_pairs
@inlined
def _add_rows(zero: Pack, i: int, layer: Layer, sums: Vector) -> None:
    additive, matrix = layer.additive, layer.coefficients
    rows, values = additive.rows, additive.values
    a = b = zero
    for half in each((additive.count + 1) >> 1):
        a = fma(load_like(zero, matrix[rows[2 * half]], i), values[2 * half], a)
        b = fma(load_like(zero, matrix[rows[2 * half + 1]], i), values[2 * half + 1], b)
    store(sums, i, a + b + load_like(zero, sums, i))


@inlined
def _add_sparse(net: Net, layer: Layer, sums: Vector) -> float:
    """Add the rows of words and sparse columns. Returns the latter's share of the squared norm."""
    slots, matrix, width = layer.slots, layer.coefficients, layer.additive.lanes
    norm = word_norm = 0.0
    for entry in range(net.sparse_start, net.sparse_stop):
        fetch(slots, net.sparse_keys[entry])
    for entry in range(net.sparse_start, net.sparse_stop):
        key, value = net.sparse_keys[entry], sparse_value(net, entry)
        slot = find(slots, key)
        net.unseen_keys += slot < 0
        if key < FIRST_WORD_KEY:
            peak = slots.peaks[slot] if slot >= 0 else 0.0
            size = max(abs(value), _LEAST_SHARE * peak)
            norm += size * size * sparse_step_factor(peak, value)
        elif has_effect(layer, slot, word_input(key)):
            word_norm += value * value * word_step_factor(key, slots.uses[slot])
        else:
            continue
        if slot >= 0:
            row = matrix[layer.count + slot]
            for i in packs(sums, width):
                store(sums, i, fma(load(row, i), value, load(sums, i)))
    layer.additive.word_norm = word_norm
    return norm


@compiled
def forward_additive(net: Net, layer: Layer, r: int) -> None:
    """From row `r` of `passes.x`, and the net's sparse entries, to row `r` of `passes.outputs`."""
    additive, passes = layer.additive, layer.passes
    sums = passes.sums[r]
    net.unseen_keys = 0
    additive.count = _switch_on(net, layer, passes.x[r])
    _sum_lines(sums, additive.lanes, (layer, sums))
    _add_rows(sums, additive.lanes, (layer, sums))
    additive.sparse_norm = _add_sparse(net, layer, sums)
    for i in packs(sums, additive.lanes):
        store(sums, i, fma(load(sums, i), load(layer.rounded_scale, i), load(layer.bias, i)))
    activate(layer, sums, passes.outputs[r])
