"""Recursive least squares for a last layer.

It is a Kalman filter on weights whose prior is N(0, I), with noise `ridge`. The coordinates are
the bias and then the features or, in a dual layer, the orthonormal basis of span.py, which makes
it KRLS-T (Van Vaerenbergh, Lázaro-Gredilla and Santamaría, 2012). Coordinates not yet in use
hold the prior.
"""

import math

from kerceptron._core import codes
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import (
    add_outer,
    column_products,
    dot,
    fill_padding,
    rescale,
    row_products,
)
from kerceptron._core.span import nugget_of_row
from kerceptron._core.structs import Vector


@inlined
def _dimension(layer: Layer) -> int:
    """The number of coordinates, with the current input's own in a dual layer."""
    return layer.count + (2 if layer.form == codes.GRAM else 1)


@compiled
def plan_least_squares(layer: Layer, target: Vector, weight: float) -> bool:
    """Find the gain and the innovations. Returns whether the step is within bounds.

    A dual layer's coordinates have been found already.
    """
    size, coordinates, gain = _dimension(layer), layer.coordinates, layer.gain
    noise = layer.ridge / weight
    if layer.form == codes.GRAM:
        noise = max(noise - nugget_of_row(layer), 0.0)  # the nugget is noise too
    else:
        for j in range(layer.count):
            coordinates[j + 1] = layer.rows[0, j]
    coordinates[0] = layer.has_bias
    row_products(gain, layer.covariance, coordinates, size, size)
    fill_padding(gain, size, 0.0)
    deviation = math.sqrt(max(dot(gain, coordinates, size), 0.0) + noise)
    rescale(gain, 1.0 / deviation, size)
    reach, safe = math.sqrt(dot(gain, gain, size)), True
    for i in range(layer.units):
        layer.innovations[i] = (target[i] - dot(layer.solution[i], coordinates, size)) / deviation
        safe &= abs(layer.innovations[i]) * reach < codes.BOUND
    return safe


@compiled
def commit_least_squares(layer: Layer) -> None:
    """Take the step. In a dual layer, the basis has the new point and `layer.count` not yet."""
    size, gain = _dimension(layer), layer.gain
    add_outer(layer.solution, 1.0, layer.innovations, gain, layer.units, size)
    add_outer(layer.covariance, -1.0, gain, gain, size, size)
    if layer.forgetting < 1:  # back towards the prior, which cannot wind up
        for j in range(size):
            rescale(layer.covariance[j], layer.forgetting, size)
            layer.covariance[j, j] += 1.0 - layer.forgetting
        for i in range(layer.units):
            rescale(layer.solution[i], math.sqrt(layer.forgetting), size)
    for i in range(layer.units):
        weights, first = layer.solution[i], 1
        layer.bias[i] = weights[0]
        if layer.form == codes.GRAM:  # α = Rᵀw
            column_products(layer.spare64, layer.factor, weights, size, size - 1)
            weights, first = layer.spare64, 0
        for j in range(size - 1):
            layer.coefficients[i, j] = weights[first + j]


@compiled
def drop_coordinate(layer: Layer, reflected: bool) -> None:
    """Follow `span.isolate`, then marginalise the last coordinate."""
    last, u, covariance = layer.count, layer.reflector, layer.covariance
    if reflected:
        row_products(layer.innovations, layer.solution, u, layer.units, last + 1)
        add_outer(layer.solution, -2.0, layer.innovations, u, layer.units, last + 1)
        v = layer.gain  # (I − 2uuᵀ) P (I − 2uuᵀ) = P − 2uvᵀ − 2vuᵀ, with v = Pu − (uᵀPu)u
        row_products(v, covariance, u, last + 1, last + 1)
        fill_padding(v, last + 1, 0.0)
        along = dot(u, v, last + 1)
        for j in range(last + 1):
            v[j] -= along * u[j]
        add_outer(covariance, -2.0, u, v, last + 1, last + 1)
        add_outer(covariance, -2.0, v, u, last + 1, last + 1)
    for i in range(layer.units):
        layer.solution[i, last] = 0.0
    for j in range(last):
        covariance[j, last] = covariance[last, j] = 0.0
    covariance[last, last] = 1.0
