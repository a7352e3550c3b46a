"""The sparse layer of `features.Additive`: its sums, and its steps on the rows that are on."""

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
    count_use,
    fetch,
    find,
    is_open,
    is_varied,
    join,
    noise,
)
from kerceptron._jit.counting import each, packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import (
    Pack,
    all_less,
    filled,
    fma,
    if_less,
    keep_first,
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

# The forward pass of `features.Additive`: a sparse row times a matrix, as a sum of its rows.
# `layer.coefficients` has one row for each feature here, so that a feature that is off costs
# nothing. A row holds the weights of the units, and after them those of the linear path. The rows
# are each input's line, then each one's tail, each one's "missing", the hats, and the keys.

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


# Learning in an additive layer: equation 48 on the rows that are on, and nowhere else. The units'
# steps are planned like any explicit layer's. The linear path takes normalised least-mean-squares
# steps on the last layer's error.

# Folding a scale into the weights visits every row, so it waits much longer than in other layers.
_FOLD_BELOW = 1e-15
_PEAK_FADE = 0.9  # at each use, so that one wild value does not slow its column for good
_WORD_SHARE = 0.4  # of the units' steps: the linear path should carry most of what words say
_FAR_TAIL = 6.0  # deviations. A value so far out is too rare to age at all
_PATH_SHARE = 0.5  # of the fall of the loss that a row allows


@inlined
def _copy_path_errors(layer: Layer, last: Layer) -> None:
    additive = layer.additive
    for i in each(additive.lanes - layer.units):
        additive.path_errors[layer.units + i] = last.passes.delta[i]


@compiled
def plan_additive(layer: Layer, last: Layer, allowed_fall: float) -> None:
    """Find the row's squared norm, and the factors on the linear path's errors."""
    additive = layer.additive
    tail_count = additive.tail_count
    tail_norm = plain_norm = step_norm = filled(additive.values, 0.0)
    for e in packs(additive.values, additive.count):
        values = keep_first(load(additive.values, e), additive.count - e, 0.0)
        tails = keep_first(values, tail_count - e, 0.0)
        values = values - tails
        tail_norm = fma(tails, tails, tail_norm)
        plain_norm = fma(values, values, plain_norm)
        step_norm = fma(values, load(additive.step_values, e), step_norm)
    layer.update.row_norm += total(step_norm) + additive.sparse_norm
    layer.update.row_norm += _WORD_SHARE * additive.word_norm

    _copy_path_errors(layer, last)
    most = _PATH_SHARE * allowed_fall / (last.passes.squared_error + codes.TINY)
    number_norm = 1.0 + layer.inputs + additive.number_norm + total(tail_norm)
    table_norm = max(total(plain_norm), total(step_norm)) + additive.sparse_norm
    factor = layer.schedule.factor
    additive.number_step = -min(factor * additive.number_rate, most) / number_norm
    additive.table_step = -min(factor * additive.table_rate, most) / max(table_norm, 1e-12)
    word_rate = _word_factor(layer) * additive.word_rate
    additive.word_step = -min(word_rate, most / max(additive.word_norm, 1.0))


@inlined
def _decay(layer: Layer) -> None:
    """Multiply each unit by 1 − 2μλ, in O(units)."""
    width = layer.additive.lanes
    scale, rounded_scale, decay_rate = layer.scale, layer.rounded_scale, layer.update.decay_rate
    keeps = True
    for i in packs(scale, width):
        values = load(scale, i) * (1.0 - load(decay_rate, i) * layer.schedule.factor)
        store(scale, i, values)
        store(rounded_scale, i, values)
        keeps &= all_less(_FOLD_BELOW, values)
    if not keeps:
        for feature in range(layer.count + layer.slots.used):
            row = layer.coefficients[feature]
            for i in packs(row, width):
                store(row, i, load(row, i) * load(rounded_scale, i))
        for i in each(length(scale)):
            scale[i] = rounded_scale[i] = 1.0


@compiled
def _seed(layer: Layer, slot: int, counter: int, value: float) -> None:
    """Small random weights, or rows that differ only in keys would all meet in one point."""
    row = layer.coefficients[layer.count + slot]
    size = layer.additive.seed_size / max(1.0, abs(value))
    for i in each(layer.units):
        if layer.update.rate[i] > 0:
            row[i] = size * noise(counter * layer.units + i) / layer.scale[i]


@inlined
def _count_dense(net: Net, layer: Layer) -> None:
    """Count the gaps and the uses of categories. A new category joins."""
    additive, slots, x = layer.additive, layer.slots, layer.passes.x[0]
    for e in range(additive.tail_count, additive.count):  # the gaps follow the tails
        j = additive.rows[e] - MISSING * layer.inputs
        if j >= layer.inputs:
            break
        additive.gaps[j] += 1.0
    for c in each(length(additive.categories) if slots.grows else 0):
        j = additive.categories[c]
        if x[j] >= 0:
            key = category_key(j, int(x[j]))
            slot = find(slots, key)
            slot = slot if slot >= 0 else join(slots, key)
            if slot >= 0:
                count_use(slots, slot, net.mark, additive.census[j], False)
                if slots.uses[slot] == LEAST_USES:
                    _seed(layer, slot, (net.rows_seen << 20) + j, 1.0)


@in_pairs
@inlined
def _step_rows(zero: Pack, i: int, layer: Layer) -> None:
    additive, matrix, update = layer.additive, layer.coefficients, layer.update
    lines, step_factors = additive.lines, additive.step_factors
    rows, step_values = additive.rows, additive.step_values
    steps = load_like(zero, update.steps, i)
    store(layer.bias, i, fma(steps, update.bias_share, load_like(zero, layer.bias, i)))
    inverse_scale = 1.0 / load_like(zero, layer.rounded_scale, i)
    steps *= inverse_scale
    path_errors = load_like(zero, additive.path_errors, i) * inverse_scale
    tail_steps = path_errors * additive.number_step
    line_steps = steps + tail_steps
    table_steps = fma(path_errors, additive.table_step, steps)
    store(additive.table_steps, i, table_steps)
    for j in each(layer.inputs):
        row = matrix[j]
        store(row, i, fma(line_steps, lines[j] * step_factors[j], load_like(zero, row, i)))
    first = additive.tail_count
    for e in each(first):
        row = matrix[rows[e]]
        store(row, i, fma(tail_steps, step_values[e], load_like(zero, row, i)))
    for e in each(additive.count - first):
        row = matrix[rows[first + e]]
        store(row, i, fma(table_steps, step_values[first + e], load_like(zero, row, i)))


@inlined
def _step_dense(net: Net, layer: Layer) -> None:
    additive, schedule = layer.additive, layer.schedule
    if schedule.code == codes.ADAPTIVE_SCHEDULE:  # what is seldom on ages more slowly
        for e in each(additive.tail_count):
            is_far = abs(additive.step_values[e]) > _FAR_TAIL
            additive.step_values[e] /= schedule.factor if is_far else math.sqrt(schedule.factor)
        for e in range(additive.first_category, additive.count):
            age = layer.slots.uses[additive.rows[e] - layer.count] / KEY_TIME_SCALE
            additive.step_values[e] *= net.key_pace / (math.sqrt(1.0 + age) * schedule.factor)
    _step_rows(layer.bias, additive.lanes, (layer,))


@inlined
def _word_factor(layer: Layer) -> float:
    """On a stream a word ages by its own rows alone, as a category does."""
    schedule = layer.schedule
    return schedule.pace if schedule.code == codes.ADAPTIVE_SCHEDULE else schedule.factor


@inlined
def _find_word_steps(layer: Layer) -> None:
    additive = layer.additive
    for i in each(additive.lanes):
        step = additive.word_step * additive.path_errors[i] / layer.scale[i]
        additive.word_steps[i] = _WORD_SHARE * additive.table_steps[i] if i < layer.units else step


@inlined
def _text_share(net: Net, layer: Layer, j: int) -> float:
    """On a stream of labels words take long steps, which would only shake a text that repeats."""
    is_stream = layer.schedule.code == codes.ADAPTIVE_SCHEDULE
    if not (is_stream and net.loss == codes.CROSS_ENTROPY and j < layer.inputs):
        return 1.0
    code = layer.passes.x[0, j]
    slot = find(layer.slots, category_key(j, int(code))) if code >= 0 else -1
    return 1.0 / max(layer.slots.uses[slot], 1) ** 2 if slot >= 0 else 1.0


@inlined
def _step_word(layer: Layer, slot: int, key: int, value: float, share: float) -> None:
    """Its ridge penalty is shared out among its rows, so a row costs only what it holds."""
    additive, slots = layer.additive, layer.slots
    uses, peak = slots.uses[slot], slots.peaks[slot]
    slots.peaks[slot] = value + _PEAK_FADE * (peak - value) if peak else value
    step_factor = share * word_step_factor(key, uses)
    decay = _word_factor(layer) * additive.word_rate * additive.word_decay * step_factor / uses
    kept, step_value = max(0.0, 1.0 - decay), value * step_factor * layer.update.takes_step
    row = layer.coefficients[layer.count + slot]
    for i in packs(row, additive.lanes):
        store(row, i, fma(load(additive.word_steps, i), step_value, load(row, i) * kept))


@inlined
def _commit_sparse(net: Net, layer: Layer, counts: bool) -> None:
    """A new sparse column joins, and learns, at once: most words of a text are rare."""
    slots, steps = layer.slots, layer.additive.table_steps
    column, share = -1, 1.0
    for entry in range(net.sparse_start, net.sparse_stop):
        value, is_word = sparse_value(net, entry), net.sparse_keys[entry] >= FIRST_WORD_KEY
        slot = find(slots, net.sparse_keys[entry])
        if slot < 0 and counts:
            slot = join(slots, net.sparse_keys[entry])
            if slot >= 0 and not is_word:
                _seed(layer, slot, (net.rows_seen << 20) - 1 - entry + net.sparse_start, value)
        if slot < 0:
            continue
        if is_word:
            j = word_input(net.sparse_keys[entry])
            if counts:
                count_use(slots, slot, net.mark, layer.additive.census[j], True)
            if j != column:
                column, share = j, _text_share(net, layer, j)
            # A word learns from its first rows too, but only once: they cannot show it the result.
            is_early = counts and slots.uses[slot] < LEAST_USES
            if has_effect(layer, slot, j) or (is_early and not net.sparse_keys[entry] & PAIR):
                _step_word(layer, slot, net.sparse_keys[entry], value, share)
            continue
        slots.uses[slot] += counts
        if layer.update.takes_step:
            step_value = value * sparse_step_factor(slots.peaks[slot], value)
            slots.peaks[slot] = max(_PEAK_FADE * slots.peaks[slot], abs(value))
            row = layer.coefficients[layer.count + slot]
            for i in packs(row, layer.additive.lanes):
                store(row, i, fma(load(steps, i), step_value, load(row, i)))


@compiled
def commit_additive(net: Net, layer: Layer, is_new: bool) -> None:
    """Take the step. `is_new` says that the row has a weight, and is not a rehearsed one."""
    if layer.update.decays:
        _decay(layer)
    if layer.update.takes_step:
        _step_dense(net, layer)
        if net.sparse_stop > net.sparse_start:
            _find_word_steps(layer)
    if is_new:
        _count_dense(net, layer)
    counts = is_new and layer.slots.grows != 0
    if counts or layer.update.takes_step:
        _commit_sparse(net, layer, counts)


@compiled
def _error_of(layer: Layer, errors: Vector, feature: int) -> float:
    error = 0.0
    for i in range(layer.additive.lanes):
        error += errors[i] * layer.scale[i] * layer.coefficients[feature, i]
    return error


@compiled
def pull_back_additive(layer: Layer, last: Layer) -> None:
    """Equation 30. The slope by a category, or by a missing number, is 0."""
    additive, x = layer.additive, layer.passes.x[0]
    errors, input_errors = additive.table_steps, layer.passes.input_errors
    _copy_path_errors(layer, last)
    for i in range(additive.lanes):
        errors[i] = layer.passes.delta[i] if i < layer.units else additive.path_errors[i]
    for j in range(layer.inputs):
        input_errors[j] = 0.0
        if additive.is_number[j] and not math.isnan(x[j]):
            slope = (KNEE / max(abs(x[j]), KNEE)) ** 2
            input_errors[j] += slope * _error_of(layer, errors, j)
            input_errors[j] += (1 - slope) * _error_of(layer, errors, TAILS * layer.inputs + j)
    for s in range(length(additive.splines)):
        j, cells = additive.splines[s, 0], additive.spline_cells[s]
        left = additive.splines[s, 1] + int(additive.places[j] * cells)
        rise = _error_of(layer, errors, left + 1) - _error_of(layer, errors, left)
        for k in range(length(additive.knots)):
            inverse_width = additive.inverse_widths[k, j]
            if 0 <= (x[j] - additive.knots[k, j]) * inverse_width < 1:
                input_errors[j] += rise * cells * inverse_width * additive.segment_share
