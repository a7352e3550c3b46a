"""The weight update, in two phases: `plan_step` changes nothing, and the commits cannot fail.

Equation 48 adds the step to the weights, and equation 49 appends it to the coefficients.
"""

import math

from kerceptron._core import codes
from kerceptron._core.adaptive import adapt_step
from kerceptron._core.budget import prune_one, refresh_norms, spreads, take_oldest_slot
from kerceptron._core.gram import own_value
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import add_outer, all_below, dot, multiply, rescale
from kerceptron._core.rls import commit_least_squares
from kerceptron._core.simd import fma, lanes, load, store
from kerceptron._core.span import extend
from kerceptron._core.support import move_support, squared_support_gradient

# A unit's scale is folded into its coefficients below this, far from underflow.
_FOLD_BELOW = 1e-4


@compiled
def plan_step(layer: Layer, allowed_fall: float) -> float:
    """Find the steps −μδ. Returns the fall of the loss that they promise, to first order.

    With a rate for each unit, it is the fall at the highest, so no unit spends another's error.
    """
    if layer.form == codes.GRAM:
        layer.row_norm = own_value(layer, layer.x[0])
        if layer.update == codes.ADAPTIVE or spreads(layer):
            squares = dot(layer.rows[0], layer.rows[0], layer.count)
            layer.overlap = squares / (layer.row_norm * layer.row_norm + 1e-30)
    elif layer.form == codes.FOURIER and layer.count % 2 == 0:
        layer.row_norm = 1.0  # cos² + sin²
    else:
        layer.row_norm = dot(layer.rows[0], layer.rows[0], layer.count)
    multiply(layer.steps, -layer.rate_factor, layer.rate, layer.delta, layer.units)
    fall = layer.rate_factor * layer.highest_rate * layer.squared_error
    fall *= layer.row_norm + layer.bias_share
    if layer.support_rate > 0:
        layer.support_step = layer.support_rate * layer.rate_factor
        layer.squared_gradient = squared_support_gradient(layer)
    if layer.update == codes.ADAPTIVE:
        adapt_step(layer, fall, allowed_fall)
    return fall + layer.support_step * layer.squared_gradient


@compiled
def limit_step(layer: Layer, allowed_share: float) -> bool:
    """Shrink a normalized step to its share. Returns whether the step is within bounds."""
    if layer.update == codes.NORMALIZED and allowed_share < 1:
        rescale(layer.steps, allowed_share, layer.units)
        layer.support_step *= allowed_share
    # A step changes the layer's own output by its size times the row's norm.
    bound = codes.BOUND / (1.0 + abs(layer.row_norm))
    moved = layer.support_step * math.sqrt(layer.squared_gradient)
    return all_below(layer.steps, layer.units, bound) and moved < codes.BOUND


@compiled
def _decay(layer: Layer) -> None:
    """Multiply each unit by 1 − 2μλ, in O(units)."""
    fold = False
    for i in range(layer.units):
        layer.scale[i] *= 1.0 - layer.rate_factor * layer.decay_rate[i]
        layer.rounded_scale[i] = layer.scale[i]
        fold |= layer.scale[i] < _FOLD_BELOW
    if fold:
        for i in range(layer.units):
            rescale(layer.coefficients[i], layer.scale[i], layer.count)
            layer.scale[i] = layer.rounded_scale[i] = 1.0
    layer.norms_stale |= fold or layer.uneven_decay


@inlined
def _step_bias(layer: Layer) -> None:
    """Step the bias, which never decays, then express the steps in the units' scales."""
    for i in range(0, layer.units, lanes(layer.steps)):
        steps = load(layer.steps, i)
        store(layer.bias, i, fma(steps, layer.bias_share, load(layer.bias, i)))
        store(layer.steps, i, steps / load(layer.rounded_scale, i))


@compiled
def _commit_delayed(layer: Layer, batch_size: int, ends_batch: bool) -> None:
    """Gather a batch's mean step on top of the momentum, and take it at the batch's end."""
    units, count, steps = layer.units, layer.count, layer.steps
    if layer.takes_step:
        add_outer(layer.pending, 1.0 / batch_size, steps, layer.rows[0], units, count)
        share = layer.has_bias / batch_size
        for i in range(0, units, lanes(steps)):
            store(layer.pending_bias, i, fma(load(steps, i), share, load(layer.pending_bias, i)))
    if not ends_batch:
        return
    if layer.decays:
        _decay(layer)
    for i in range(units):
        weights, pending, inverse = layer.coefficients[i], layer.pending[i], 1.0 / layer.scale[i]
        for j in range(0, count, lanes(weights)):
            store(weights, j, fma(load(pending, j), inverse, load(weights, j)))
        rescale(pending, layer.momentum, count)
        layer.bias[i] += layer.pending_bias[i]
    rescale(layer.pending_bias, layer.momentum, units)


@compiled
def commit_explicit(layer: Layer, batch_size: int, ends_batch: bool) -> None:
    """Equation 48: w ← (1 − 2μλ) w − μδ φ(x)."""
    if layer.update == codes.RLS:
        if layer.takes_step:
            commit_least_squares(layer)
    elif layer.delays:
        _commit_delayed(layer, batch_size, ends_batch)
    else:
        if layer.decays:
            _decay(layer)
        if layer.takes_step:
            _step_bias(layer)
            add_outer(layer.coefficients, 1.0, layer.steps, layer.rows[0], layer.units, layer.count)


@inlined
def _spread(layer: Layer) -> None:
    """In place of a new term a: α_j += a·k(z_j, x) / (k(x, x)·(1 + overlap)), for every j."""
    _step_bias(layer)
    share = 1.0 / (layer.row_norm * (1.0 + layer.overlap) + 1e-30)
    add_outer(layer.coefficients, share, layer.steps, layer.rows[0], layer.units, layer.count)
    layer.norms_stale = 1


@inlined
def _append(layer: Layer) -> None:
    slot = layer.count
    if layer.policy == codes.OLDEST and slot == layer.size:
        slot = take_oldest_slot(layer)
    if layer.policy == codes.PROJECT:
        extend(layer)
    if layer.update == codes.RLS:
        commit_least_squares(layer)
    else:
        _step_bias(layer)
        coefficients, steps = layer.coefficients, layer.steps
        for i in range(layer.units):
            coefficients[i, slot] = steps[i]
    points, x = layer.points, layer.x[0]
    for i in range(layer.inputs):
        points[i, slot] = x[i]
    layer.diagonal[slot], layer.births[slot] = layer.row_norm, layer.appended
    layer.appended += 1
    layer.count = max(layer.count, slot + 1)
    if not layer.norms_stale:
        refresh_norms(layer, slot, slot + 1)


@compiled
def commit_dual(layer: Layer) -> None:
    """Equation 49: α ← [(1 − 2μλ) α; −μδ] and z ← [z; x]. A term that is zero is left out."""
    if layer.decays:
        _decay(layer)
    if layer.takes_step and layer.support_step > 0:
        move_support(layer)
    appends = layer.takes_step != 0 and (
        layer.update == codes.RLS or dot(layer.steps, layer.steps, layer.units) > 0
    )
    if appends and spreads(layer):
        _spread(layer)
        appends = False
    elif appends:
        _append(layer)
    while (layer.count > layer.size or layer.tolerance > 0) and prune_one(layer, appends):
        appends = False
