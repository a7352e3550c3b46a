"""The inverse Gram matrix of a support set, in float64. "project" and kernel RLS share it.

What is kept is a square root R, with RᵀR = (K + nugget)⁻¹. Rows of R are the coefficients of an
orthonormal basis of the points' span. A point joins by Gram-Schmidt and leaves by a reflection.
Rounding then only perturbs the K that R stands for, where updates of the inverse itself would
lose it. The nugget keeps repeated points apart. Row 0 stays zero: that coordinate is the bias's.
"""

import math

from kerceptron._core import codes
from kerceptron._core.jit import compiled
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import add_outer, column_products, dot, fill_padding, row_products


@compiled
def nugget_of_row(layer: Layer) -> float:
    """What is added to k(x, x)."""
    return max(layer.nugget * layer.row_norm, 1e-30)


@compiled
def find_coordinates(layer: Layer) -> bool:
    """Express k(x, ·) in the basis, with what is left over as a last coordinate.

    Returns False if a user's kernel leaves less than nothing, and so is not positive definite.
    """
    count, coordinates, row = layer.count, layer.coordinates, layer.spare64
    for j in range(count):
        row[j] = layer.rows[0, j]
    fill_padding(row, count, 0.0)
    row_products(coordinates, layer.factor, row, count + 1, count)
    fill_padding(coordinates, count + 1, 0.0)
    nugget = nugget_of_row(layer)
    outside = layer.row_norm + nugget - dot(coordinates, coordinates, count + 1)
    coordinates[count + 1] = math.sqrt(max(outside, nugget))
    fill_padding(coordinates, count + 2, 0.0)
    is_built_in = layer.kernel not in (codes.CUSTOM_RADIAL, codes.CUSTOM_KERNEL)
    return is_built_in or outside >= -100 * layer.nugget * layer.row_norm


@compiled
def extend(layer: Layer) -> None:
    """Add the point of `find_coordinates` to the basis, as column `layer.count`."""
    count, new_row = layer.count, layer.factor[layer.count + 1]
    column_products(new_row, layer.factor, layer.coordinates, count + 1, count)
    inverse = 1.0 / layer.coordinates[count + 1]
    for j in range(count):
        new_row[j] *= -inverse
    new_row[count] = inverse


@compiled
def isolate(layer: Layer, slot: int) -> bool:
    """Turn the basis so that only its last vector involves `slot`.

    Returns whether that took a reflection, I − 2uuᵀ, whose u is then in `layer.reflector`.
    """
    last, u = layer.count, layer.reflector
    for i in range(last):
        u[i] = layer.factor[i, slot]
    fill_padding(u, last, 0.0)
    others, own = dot(u, u, last), layer.factor[last, slot]
    if others == 0:
        return False
    u[last] = own + math.copysign(math.sqrt(others + own * own), own)
    fill_padding(u, last + 1, 0.0)
    inverse = 1.0 / math.sqrt(others + u[last] * u[last])
    for i in range(last + 1):
        u[i] *= inverse
    column_products(layer.spare64, layer.factor, u, last + 1, layer.count)
    add_outer(layer.factor, -2.0, u, layer.spare64, last + 1, layer.count)
    return True


@compiled
def project_out(layer: Layer, slot: int) -> None:
    """Hand an isolated point's term to the others, α_j −= α_r K⁻¹_jr / K⁻¹_rr, and shrink R."""
    last, factor = layer.count - 1, layer.factor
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
