"""The weight update, in two phases: `plan_step` changes nothing, and the commits cannot fail.

Equation 48 adds the step to the weights, and equation 49 appends it to the coefficients.
"""

import math

from kerceptron._core import codes
from kerceptron._core.budget import prune_one, refresh_norms, spreads, take_oldest_slot
from kerceptron._core.callbacks import COMMIT, call_least_squares
from kerceptron._core.gram import is_radial, own_value, profile
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import (
    add_outer,
    all_below,
    column_squares,
    dot,
    multiply,
    pull_columns,
    rescale,
    set_column,
)
from kerceptron._jit.counting import packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import fma, load, minimum, store
from kerceptron._jit.views import by_dtype

_FADE = 0.998
_LEAST_MEAN_SQUARE = 1e-12
_CROWDING = 0.2
# A dual layer's bias takes this share of each step, so that it settles on the mean.
BIAS_SHARE = 0.01
# With cross-entropy, a row whose probabilities are this close to its target is skipped.
NEGLIGIBLE_ERROR = 0.02
# The others may go this many times as far as "normalized" allows, since its limit is for the
# steepest point of g.
OVERSHOOT = 8.0
_LARGEST_DIAGONAL = 1e30
# A unit's scale is folded into its coefficients below this, far from underflow.
_FOLD_BELOW = 1e-4
# A step below these has a square of zero.
_ZERO_SQUARE_32 = 2.0**-63
_ZERO_SQUARE_64 = 2.0**-511


# `update="adaptive"`: steps whose size follows the rate, whatever the scale of the gradients.
# `layer.update.gradient_sizes` holds two fading sums: of squared gradient norms, and of ones.


@inlined
def adapt_step(layer: Layer, fall: float, allowed_fall: float) -> float:
    """The factor on the plain steps, which promise the loss a fall of `fall`.

    A new term may not promise more than `allowed_fall`, so a heavy row cannot overshoot far.
    """
    update = layer.update
    if layer.form != codes.GRAM:
        update.squared_gradient = layer.passes.squared_error * (update.row_norm + layer.has_bias)
    squares = _FADE * update.gradient_sizes[0] + update.squared_gradient
    count = _FADE * update.gradient_sizes[1] + 1.0
    inverse_size = math.sqrt(count / (squares + _LEAST_MEAN_SQUARE * count))
    if layer.form != codes.GRAM:
        return inverse_size
    update.support_step *= inverse_size
    # Where many points already overlap the input, a new term has less to add.
    crowding = 1.0 if spreads(layer) else 1.0 + _CROWDING * update.overlap
    share = 1.0 / (update.row_norm * crowding + codes.TINY)
    return min(share, allowed_fall / (fall + codes.TINY))


@inlined
def remember_gradient(layer: Layer) -> None:
    sums = layer.update.gradient_sizes
    sums[0] = _FADE * sums[0] + layer.update.squared_gradient
    sums[1] = _FADE * sums[1] + 1.0


@inlined
def squared_support_gradient(layer: Layer) -> float:
    """Σ_j ‖dε/dz_j‖², where dε/dz_j is 2 w_j (z_j − x) for a distance and w_j x for a product."""
    passes = layer.passes
    errors, x = passes.row_errors, passes.x[0]
    if is_radial(layer):
        return 4.0 * passes.weighted_measures
    return dot(errors, errors, layer.count) * dot(x, x, layer.inputs)


@inlined
def move_support(layer: Layer) -> None:
    passes, budget = layer.passes, layer.budget
    errors = passes.row_errors
    x = passes.x[0]
    count = layer.count
    if is_radial(layer):
        pull_columns(layer.points, 2.0 * layer.update.support_step, x, errors, layer.inputs, count)
    else:
        add_outer(layer.points, -layer.update.support_step, x, errors, layer.inputs, count)
        column_squares(passes.spare, layer.points, passes.ones, layer.inputs, 0, count)
        profile(layer, passes.spare, budget.diagonal, passes.slopes, count)
        for j in packs(x, count):  # a run-away point must not overflow the state
            store(budget.diagonal, j, minimum(load(budget.diagonal, j), _LARGEST_DIAGONAL))
        budget.norms_stale = True


@inlined
def plan_step(layer: Layer, allowed_fall: float) -> float:
    """Find the steps −μδ. Returns the fall of the loss that they promise, to first order.

    With a rate for each unit, it is the fall at the highest, so no unit spends another's error.
    """
    passes, update, schedule = layer.passes, layer.update, layer.schedule
    if layer.form == codes.GRAM:
        update.row_norm = own_value(layer, passes.x[0])
        if update.rule == codes.ADAPTIVE or spreads(layer):
            squares = dot(passes.rows[0], passes.rows[0], layer.count)
            update.overlap = squares / (update.row_norm * update.row_norm + codes.TINY)
    elif layer.form == codes.FOURIER and layer.count % 2 == 0:
        update.row_norm = 1.0  # cos² + sin²
    elif layer.form != codes.ADDITIVE:  # `plan_additive` has found its own
        update.row_norm = dot(passes.rows[0], passes.rows[0], layer.count)
    fall = schedule.factor * update.highest_rate * passes.squared_error
    fall *= update.row_norm + update.bias_share
    if update.support_rate > 0:
        update.support_step = update.support_rate * schedule.factor
        update.squared_gradient = squared_support_gradient(layer)
    factor = schedule.factor
    if update.rule == codes.ADAPTIVE:
        factor *= adapt_step(layer, fall, allowed_fall)
    multiply(update.steps, -factor, update.rate, passes.delta, layer.units)
    return fall + update.support_step * update.squared_gradient


@inlined
def limit_step(layer: Layer, allowed_share: float) -> bool:
    """Shrink a normalized step to its share. Returns whether the step is within bounds."""
    update = layer.update
    if update.rule == codes.NORMALIZED and allowed_share < 1:
        rescale(update.steps, allowed_share, layer.units)
        update.support_step *= allowed_share
    # A step changes the layer's own output by its size times the row's norm.
    bound = codes.BOUND / (1.0 + abs(update.row_norm))
    squared_move = update.support_step * update.support_step * update.squared_gradient
    return all_below(update.steps, layer.units, bound) and squared_move < codes.BOUND**2


@compiled
def _decay(layer: Layer) -> None:
    """Multiply each unit by 1 − 2μλ, in O(units)."""
    fold = False
    for i in range(layer.units):
        layer.scale[i] *= 1.0 - layer.schedule.factor * layer.update.decay_rate[i]
        layer.rounded_scale[i] = layer.scale[i]
        fold |= layer.scale[i] < _FOLD_BELOW
    if fold:
        for i in range(layer.units):
            rescale(layer.coefficients[i], layer.scale[i], layer.count)
            layer.scale[i] = layer.rounded_scale[i] = 1.0
    layer.budget.norms_stale |= fold or layer.update.uneven_decay


@inlined
def _step_bias(layer: Layer) -> None:
    """Step the bias, which never decays, then express the steps in the units' scales."""
    update = layer.update
    for i in packs(update.steps, layer.units):
        steps = load(update.steps, i)
        store(layer.bias, i, fma(steps, update.bias_share, load(layer.bias, i)))
        store(update.steps, i, steps / load(layer.rounded_scale, i))


@compiled
def _commit_delayed(layer: Layer, batch_size: int, ends_batch: bool) -> None:
    """Gather a batch's mean step on top of the momentum, and take it at the batch's end."""
    update = layer.update
    units = layer.units
    count = layer.count
    steps = update.steps
    if update.takes_step:
        add_outer(update.pending, 1.0 / batch_size, steps, layer.passes.rows[0], units, count)
        share = layer.has_bias / batch_size
        for i in packs(steps, units):
            store(update.pending_bias, i, fma(load(steps, i), share, load(update.pending_bias, i)))
    if not ends_batch:
        return
    if update.decays:
        _decay(layer)
    for i in range(units):
        weights = layer.coefficients[i]
        pending = update.pending[i]
        inverse = 1.0 / layer.scale[i]
        for j in packs(weights, count):
            store(weights, j, fma(load(pending, j), inverse, load(weights, j)))
        rescale(pending, update.momentum, count)
        layer.bias[i] += update.pending_bias[i]
    rescale(update.pending_bias, update.momentum, units)


@inlined
def commit_explicit(layer: Layer, batch_size: int, ends_batch: bool) -> None:
    """Equation 48: w ← (1 − 2μλ) w − μδ φ(x)."""
    update = layer.update
    if update.rule == codes.RLS:
        if update.takes_step:
            call_least_squares(layer, COMMIT, 0)
    elif update.delays:
        _commit_delayed(layer, batch_size, ends_batch)
    else:
        if update.decays:
            _decay(layer)
        if update.takes_step:
            _step_bias(layer)
            row = layer.passes.rows[0]
            add_outer(layer.coefficients, 1.0, update.steps, row, layer.units, layer.count)


@inlined
def _spread(layer: Layer) -> None:
    """In place of a new term a: α_j += a·k(z_j, x) / (k(x, x)·(1 + overlap)), for every j."""
    update = layer.update
    _step_bias(layer)
    share = 1.0 / (update.row_norm * (1.0 + update.overlap) + codes.TINY)
    add_outer(
        layer.coefficients, share, update.steps, layer.passes.rows[0], layer.units, layer.count
    )
    layer.budget.norms_stale = True


@inlined
def _append(layer: Layer) -> None:
    update, budget = layer.update, layer.budget
    slot = layer.count
    if budget.policy == codes.OLDEST and slot == budget.size:
        slot = take_oldest_slot(layer)
    if budget.policy == codes.PROJECT:
        call_least_squares(layer, COMMIT, 0)
    if update.rule != codes.RLS:
        _step_bias(layer)
        set_column(layer.coefficients, slot, update.steps, layer.units)
    set_column(layer.points, slot, layer.passes.x[0], layer.inputs)
    budget.diagonal[slot] = update.row_norm
    budget.births[slot] = budget.appended
    budget.appended += 1
    layer.count = max(layer.count, slot + 1)
    if not budget.norms_stale:
        refresh_norms(layer, slot, slot + 1)


@inlined
def commit_dual(layer: Layer) -> None:
    """Equation 49: α ← [(1 − 2μλ) α; −μδ] and z ← [z; x]. A term that is zero is left out."""
    update = layer.update
    if update.decays:
        _decay(layer)
    if update.takes_step and update.support_step > 0:
        move_support(layer)
    negligible = by_dtype(update.steps, _ZERO_SQUARE_32, _ZERO_SQUARE_64)
    appends = update.takes_step != 0 and (
        update.rule == codes.RLS or not all_below(update.steps, layer.units, negligible)
    )
    if appends and spreads(layer):
        _spread(layer)
        appends = False
    elif appends:
        _append(layer)
    may_prune = layer.count > layer.budget.size or layer.budget.tolerance > 0
    while may_prune and prune_one(layer, appends):
        appends = False
