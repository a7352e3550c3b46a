"""The weight update, in two phases: `plan_step` changes nothing, and the commits cannot fail.

Equation 48 adds the step to the weights, and equation 49 appends it to the coefficients.
"""

from kerceptron._core import codes
from kerceptron._core.adaptive import adapt_step
from kerceptron._core.budget import prune_one, refresh_norms, spreads, take_oldest_slot
from kerceptron._core.counting import packs
from kerceptron._core.gram import own_value
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.layout import Layer
from kerceptron._core.least_squares import COMMIT, call_least_squares
from kerceptron._core.linalg import (
    add_outer,
    all_below,
    dot,
    multiply,
    rescale,
    set_column,
)
from kerceptron._core.simd import fma, load, store
from kerceptron._core.support import move_support, squared_support_gradient
from kerceptron._core.views import by_dtype

# A unit's scale is folded into its coefficients below this, far from underflow.
_FOLD_BELOW = 1e-4
# A step below these has a square of zero.
_ZERO_SQUARE_32 = 2.0**-63
_ZERO_SQUARE_64 = 2.0**-511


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
