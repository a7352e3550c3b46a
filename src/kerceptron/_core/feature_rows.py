"""Feature rows φ(x) of the explicit layers, each beside its derivative (equation 30)."""

import math

from kerceptron._core.layout import Layer
from kerceptron._core.linalg import fill_padding
from kerceptron._core.maths import sin_cos
from kerceptron._jit.counting import packs
from kerceptron._jit.jit import compiled
from kerceptron._jit.simd import lanes, load, store
from kerceptron._jit.structs import Vector
from kerceptron._jit.views import length


@compiled
def monomials(layer: Layer, x: Vector, row: Vector) -> None:
    """Fill `passes.slopes` with all monomials by rising degree, and `row` with the weighted ones.

    Each segment multiplies a run of monomials of the degree below by one input.
    """
    features = layer.features
    powers = layer.passes.slopes
    segments = features.segments
    powers[0] = 1.0
    for s in range(length(segments)):
        value = x[segments[s, 0]]
        source = segments[s, 1]
        target = segments[s, 2]
        for t in range(segments[s, 3]):
            powers[target + t] = value * powers[source + t]
    for j in packs(row, layer.count):
        weights = load(features.column_constants, j)
        store(row, j, load(powers, features.first_monomial + j) * weights)


@compiled
def pull_back_monomials(layer: Layer) -> None:
    """Run the segments backwards, from the highest degree down to the inputs."""
    features, passes = layer.features, layer.passes
    powers = passes.slopes
    errors = passes.spare
    segments = features.segments
    x = passes.x[0]
    for j in range(features.first_monomial):
        errors[j] = 0.0
    for j in packs(x, layer.count):
        weighted = load(passes.row_errors, j) * load(features.column_constants, j)
        store(errors, features.first_monomial + j, weighted)
    for i in range(layer.inputs):
        passes.input_errors[i] = 0.0
    for s in range(length(segments) - 1, -1, -1):
        variable, source, target = segments[s, 0], segments[s, 1], segments[s, 2]
        error = 0.0
        for t in range(segments[s, 3]):
            error += errors[target + t] * powers[source + t]
            errors[source + t] += errors[target + t] * x[variable]
        passes.input_errors[variable] += error


@compiled
def fourier(layer: Layer, projections: Vector, row: Vector) -> None:
    """√(2/D)·[cos(ω·x + b), sin(ω·x + b)]: one projection serves two features."""
    pairs = (layer.count + 1) >> 1
    amplitude = math.sqrt(2.0 / layer.count)
    # Backwards, because the last pack of cosines runs into the first of the sines.
    for j in range((pairs - 1) & -lanes(row), -1, -lanes(row)):
        sine, cosine = sin_cos(load(projections, j) + load(layer.features.column_constants, j))
        store(row, j, cosine * amplitude)
        store(row, pairs + j, sine * amplitude)
        store(layer.passes.slopes, j, sine * amplitude)
    fill_padding(row, layer.count, 0.0)


@compiled
def to_projection_errors(layer: Layer) -> None:
    """Turn the errors of the Fourier features into those of their projections."""
    passes = layer.passes
    pairs = (layer.count + 1) >> 1
    errors = passes.row_errors
    for j in packs(errors, pairs):
        through_sine = load(errors, pairs + j) * load(passes.rows[0], j)
        store(errors, j, through_sine - load(errors, j) * load(passes.slopes, j))
    fill_padding(errors, pairs, 0.0)
