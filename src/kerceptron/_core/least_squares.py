"""The parts of a step that belong to RLS and to the "project" policy.

Few networks use either, so this is an entry point of its own, which the step calls by its address.
"""

import math
from typing import Any

from numba import types

from kerceptron._core import codes
from kerceptron._core.callbacks import COMMIT, PLAN, SHED_CHEAPEST, least_squares_arguments
from kerceptron._core.codes import TINY
from kerceptron._core.layout import Layer, find_layer
from kerceptron._core.linalg import (
    add_outer,
    argmin,
    column_products,
    column_squares,
    dot,
    fill_padding,
    rescale,
    row_products,
)
from kerceptron._jit.jit import compiled, entry_point, inlined
from kerceptron._jit.structs import Vector

# A residual more than this many nuggets below zero is no rounding error.
_ROUNDING_NUGGETS = 100


# The inverse Gram matrix of a support set, in float64. "project" and kernel RLS share it. What is
# kept is a square root R, with RᵀR = (K + nugget)⁻¹. Rows of R are the coefficients of an
# orthonormal basis of the points' span. A point joins by Gram-Schmidt and leaves by a reflection.
# Rounding then only perturbs the K that R stands for, where updates of the inverse itself would
# lose it. The nugget keeps repeated points apart. Row 0 stays zero: that coordinate is the bias's.


@compiled
def nugget_of_row(layer: Layer) -> float:
    """What is added to k(x, x)."""
    return max(layer.span.nugget * layer.update.row_norm, TINY)


@compiled
def find_coordinates(layer: Layer) -> bool:
    """Express k(x, ·) in the basis, with what is left over as a last coordinate.

    Returns False if a user's kernel leaves less than nothing, and so is not positive definite.
    """
    span = layer.span
    count = layer.count
    coordinates = span.coordinates
    row = span.spare
    for j in range(count):
        row[j] = layer.passes.rows[0, j]
    fill_padding(row, count, 0.0)
    row_products(coordinates, span.factor, row, count + 1, count)
    fill_padding(coordinates, count + 1, 0.0)
    nugget = nugget_of_row(layer)
    outside = layer.update.row_norm + nugget - dot(coordinates, coordinates, count + 1)
    coordinates[count + 1] = math.sqrt(max(outside, nugget))
    fill_padding(coordinates, count + 2, 0.0)
    if not layer.kernel.may_be_indefinite:
        return True
    return outside >= -_ROUNDING_NUGGETS * span.nugget * layer.update.row_norm


@compiled
def extend(layer: Layer) -> None:
    """Add the point of `find_coordinates` to the basis, as column `layer.count`."""
    span = layer.span
    count = layer.count
    new_row = span.factor[count + 1]
    column_products(new_row, span.factor, span.coordinates, count + 1, count)
    inverse = 1.0 / span.coordinates[count + 1]
    for j in range(count):
        new_row[j] *= -inverse
    new_row[count] = inverse


@compiled
def isolate(layer: Layer, slot: int) -> bool:
    """Turn the basis so that only its last vector involves `slot`.

    Returns whether that took a reflection, I − 2uuᵀ, whose u is then in `layer.span.reflector`.
    """
    span = layer.span
    last = layer.count
    u = span.reflector
    for i in range(last):
        u[i] = span.factor[i, slot]
    fill_padding(u, last, 0.0)
    others = dot(u, u, last)
    own = span.factor[last, slot]
    if others == 0:
        return False
    u[last] = own + math.copysign(math.sqrt(others + own * own), own)
    fill_padding(u, last + 1, 0.0)
    inverse = 1.0 / math.sqrt(others + u[last] * u[last])
    for i in range(last + 1):
        u[i] *= inverse
    column_products(span.spare, span.factor, u, last + 1, layer.count)
    add_outer(span.factor, -2.0, u, span.spare, last + 1, layer.count)
    return True


@compiled
def project_out(layer: Layer, slot: int) -> None:
    """Hand an isolated point's term to the others, α_j −= α_r K⁻¹_jr / K⁻¹_rr, and shrink R."""
    last = layer.count - 1
    factor = layer.span.factor
    dropped = factor[last + 1]
    for i in range(layer.units):
        coefficients = layer.coefficients[i]
        share = coefficients[slot] / dropped[slot]
        for j in range(layer.count):
            coefficients[j] -= share * dropped[j]
    for j in range(layer.count):
        dropped[j] = 0.0
        factor[j, slot] = factor[j, last]
        factor[j, last] = 0.0


# Recursive least squares for a last layer. It is a Kalman filter on weights whose prior is N(0, I),
# with noise `ridge`. The coordinates are the bias and then the features or, in a dual layer, the
# orthonormal basis above, which makes it KRLS-T (Van Vaerenbergh, Lázaro-Gredilla and
# Santamaría, 2012). Coordinates not yet in use hold the prior.


@inlined
def _dimension(layer: Layer) -> int:
    """The number of coordinates, with the current input's own in a dual layer."""
    return layer.count + (2 if layer.form == codes.GRAM else 1)


@compiled
def plan_least_squares(layer: Layer, target: Vector, weight: float) -> bool:
    """Find the gain and the innovations. Returns whether the step is within bounds.

    A dual layer's coordinates have been found already.
    """
    rls = layer.rls
    size = _dimension(layer)
    coordinates = layer.span.coordinates
    gain = rls.gain
    noise = rls.ridge / weight
    if layer.form == codes.GRAM:
        noise = max(noise - nugget_of_row(layer), 0.0)  # the nugget is noise too
    else:
        for j in range(layer.count):
            coordinates[j + 1] = layer.passes.rows[0, j]
    coordinates[0] = layer.has_bias
    row_products(gain, rls.covariance, coordinates, size, size)
    fill_padding(gain, size, 0.0)
    deviation = math.sqrt(max(dot(gain, coordinates, size), 0.0) + noise)
    rescale(gain, 1.0 / deviation, size)
    reach = math.sqrt(dot(gain, gain, size))
    safe = True
    for i in range(layer.units):
        rls.innovations[i] = (target[i] - dot(rls.solution[i], coordinates, size)) / deviation
        safe &= abs(rls.innovations[i]) * reach < codes.BOUND
    return safe


@compiled
def commit_least_squares(layer: Layer) -> None:
    """Take the step. In a dual layer, the basis has the new point and `layer.count` not yet."""
    span, rls = layer.span, layer.rls
    size = _dimension(layer)
    gain = rls.gain
    add_outer(rls.solution, 1.0, rls.innovations, gain, layer.units, size)
    add_outer(rls.covariance, -1.0, gain, gain, size, size)
    if rls.forgetting < 1:  # back towards the prior, which cannot wind up
        for j in range(size):
            rescale(rls.covariance[j], rls.forgetting, size)
            rls.covariance[j, j] += 1.0 - rls.forgetting
        for i in range(layer.units):
            rescale(rls.solution[i], math.sqrt(rls.forgetting), size)
    for i in range(layer.units):
        weights, first = rls.solution[i], 1
        layer.bias[i] = weights[0]
        if layer.form == codes.GRAM:  # α = Rᵀw
            column_products(span.spare, span.factor, weights, size, size - 1)
            weights, first = span.spare, 0
        for j in range(size - 1):
            layer.coefficients[i, j] = weights[first + j]


@compiled
def drop_coordinate(layer: Layer, reflected: bool) -> None:
    """Follow `isolate`, then marginalise the last coordinate."""
    rls = layer.rls
    last = layer.count
    u = layer.span.reflector
    covariance = rls.covariance
    if reflected:
        row_products(rls.innovations, rls.solution, u, layer.units, last + 1)
        add_outer(rls.solution, -2.0, rls.innovations, u, layer.units, last + 1)
        v = rls.gain  # (I − 2uuᵀ) P (I − 2uuᵀ) = P − 2uvᵀ − 2vuᵀ, with v = Pu − (uᵀPu)u
        row_products(v, covariance, u, last + 1, last + 1)
        fill_padding(v, last + 1, 0.0)
        along = dot(u, v, last + 1)
        for j in range(last + 1):
            v[j] -= along * u[j]
        add_outer(covariance, -2.0, u, v, last + 1, last + 1)
        add_outer(covariance, -2.0, v, u, last + 1, last + 1)
    for i in range(layer.units):
        rls.solution[i, last] = 0.0
    for j in range(last):
        covariance[j, last] = covariance[last, j] = 0.0
    covariance[last, last] = 1.0


@inlined
def _cheapest_to_project(layer: Layer) -> int:
    """Projection loses ‖α_j‖²/K⁻¹_jj of squared norm. RLS looks at the error at z_j instead."""
    span = layer.span
    inverse_diagonal = span.spare
    costs = layer.passes.spare
    column_squares(inverse_diagonal, span.factor, span.ones, layer.count + 1, 0, layer.count)
    column_squares(costs, layer.coefficients, layer.rounded_scale, layer.units, 0, layer.count)
    for j in range(layer.count):
        divisor = inverse_diagonal[j]
        costs[j] /= divisor * divisor if layer.update.rule == codes.RLS else divisor
    return argmin(costs, layer.count)


@entry_point(least_squares_arguments, returns=types.int64)
def least_squares(address: int, like: Any, task: int, slot: int) -> int:
    layer = find_layer(address, like)
    projects, is_rls = layer.budget.policy == codes.PROJECT, layer.update.rule == codes.RLS
    if task == PLAN:
        if projects and not find_coordinates(layer):
            return codes.INDEFINITE
        if is_rls and not plan_least_squares(layer, layer.rls.target, layer.rls.weight):
            return codes.DIVERGED
        return codes.DONE
    if task == COMMIT:
        if projects:
            extend(layer)
        if is_rls:
            commit_least_squares(layer)
        return codes.DONE
    slot = _cheapest_to_project(layer) if task == SHED_CHEAPEST else slot
    reflected = isolate(layer, slot)
    if is_rls:
        drop_coordinate(layer, reflected)
    project_out(layer, slot)
    return slot
