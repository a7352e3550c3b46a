"""Learning in an additive layer: equation 48 on the rows that are on, and nowhere else.

The units' steps are planned like any explicit layer's. The linear path takes normalised
least-mean-squares steps on the last layer's error.
"""

import math

from kerceptron._core import codes
from kerceptron._core.additive import (
    KEY_TIME_SCALE,
    KNEE,
    MISSING,
    TAILS,
    has_effect,
    sparse_step_factor,
    sparse_value,
    word_input,
    word_step_factor,
)
from kerceptron._core.layout import Layer, Net
from kerceptron._core.slots import (
    FIRST_WORD_KEY,
    LEAST_USES,
    PAIR,
    category_key,
    count_use,
    find,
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
    keep_first,
    load,
    load_like,
    store,
    total,
)
from kerceptron._jit.structs import Vector
from kerceptron._jit.tiles import in_pairs
from kerceptron._jit.views import length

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
