"""Gram rows k(z_j, x), and the sums over k′_y that pull an error back through them.

A kernel is a scalar function, its profile, of a measure: ‖z − x‖² or z·x. The loops over inputs
belong to the measure, and the profile gives its derivative beside its value.
"""

import math

from kerceptron._core import codes
from kerceptron._core.callbacks import call_row_function
from kerceptron._core.layout import Layer, Passes
from kerceptron._core.linalg import (
    column_distances,
    column_products,
    dot,
    fill_padding,
    row_products,
)
from kerceptron._core.maths import decay
from kerceptron._jit.counting import packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import (
    Pack,
    filled,
    fma,
    lanes,
    load,
    load_like,
    minimum,
    sqrt,
    store,
    total,
)
from kerceptron._jit.structs import Vector
from kerceptron._jit.tiles import across_columns, folded, zero_quad


@inlined
def is_radial(layer: Layer) -> bool:
    return layer.kernel.measure == codes.DISTANCE


@inlined
def measure(layer: Layer, x: Vector, measures: Vector, count: int) -> None:
    if is_radial(layer):
        column_distances(measures, layer.points, x, layer.inputs, count)
    else:
        column_products(measures, layer.points, x, layer.inputs, count)


@across_columns
@inlined
def _gaussian(zero: Pack, j: int, measures: Vector, gamma: float, values: Vector) -> None:
    store(values, j, decay(load_like(zero, measures, j), gamma))


@compiled
def profile(layer: Layer, measures: Vector, values: Vector, slopes: Vector, count: int) -> None:
    """The kernel at each measure, and its derivative over `layer.kernel.slope_factor`."""
    kernel = layer.kernel.code
    gamma = layer.kernel.gamma
    if kernel == codes.GAUSSIAN:  # the slopes are the values: the two share their memory
        _gaussian(values, count, (measures, gamma, values))
    elif kernel in (codes.MATERN_15, codes.MATERN_25):
        for j in packs(values, count):
            a = minimum(1e3, sqrt(load(measures, j) * gamma))  # √(2ν)·r/ℓ
            tail = decay(a, 1.0)
            value = fma(a, tail, tail)
            if kernel == codes.MATERN_15:
                store(slopes, j, tail)
            else:
                store(slopes, j, value)
                value = fma(a * a, tail * (1 / 3), value)
            store(values, j, value)
    elif kernel == codes.POLYNOMIAL:
        for j in packs(values, count):
            base = fma(load(measures, j), gamma, layer.kernel.coef0)
            power = filled(values, 1.0)
            for _ in range(layer.kernel.degree - 1):
                power *= base
            store(slopes, j, power)
            store(values, j, power * base)
    elif kernel == codes.SQUARED_DISTANCE:
        for j in packs(values, count):
            store(slopes, j, filled(values, 1.0))
            store(values, j, load(measures, j))
    elif kernel == codes.INVERSE_DISTANCE:
        for j in packs(values, count):
            value = 1.0 / (load(measures, j) + 1.0)
            store(slopes, j, value * value)
            store(values, j, value)
    elif not call_row_function(layer.callback, layer, measures, values, slopes, count):
        values[0] = math.nan


@inlined
def gram_row(layer: Layer, x: Vector, measures: Vector, values: Vector) -> None:
    """k(z_j, x) for every point, from the `measures` of x."""
    kernel = layer.kernel
    if kernel.code != codes.CUSTOM_KERNEL:
        profile(layer, measures, values, layer.passes.slopes, layer.count)
    elif not call_row_function(layer.callback, layer, x, values, kernel.pair_values, layer.count):
        values[0] = kernel.pair_values[0] = math.nan
    fill_padding(values, layer.count, 0.0)


@inlined
def own_value(layer: Layer, x: Vector) -> float:
    """k(x, x), for the input of the last Gram row."""
    kernel = layer.kernel
    if kernel.has_unit_diagonal:
        return 1.0
    if kernel.code != codes.CUSTOM_KERNEL:
        kernel.pair_measures[0] = 0.0 if is_radial(layer) else dot(x, x, layer.inputs)
        profile(layer, kernel.pair_measures, kernel.pair_values, kernel.pair_slopes, 1)
    return kernel.pair_values[0]


@inlined
def _weigh(like: Pack, j: int, passes: Passes, factor: float) -> tuple[Pack, Pack]:
    """Write w_j from column j on. Returns it, and its product with the measure."""
    w = load_like(like, passes.slopes, j) * factor * load_like(like, passes.row_errors, j)
    store(passes.row_errors, j, w)
    return w, w * load_like(like, passes.measures[0], j)


@inlined
def to_measure_errors(layer: Layer) -> None:
    """Turn the row's errors c_j = Σ_i δ_i α_ij into the measures', w_j = c_j f′_j."""
    passes = layer.passes
    count = layer.count
    factor = layer.kernel.slope_factor
    if count % lanes(passes.slopes):
        fill_padding(passes.row_errors, count, 0.0)
        fill_padding(passes.slopes, count, 0.0)
        fill_padding(passes.measures[0], count, 0.0)
    weights = moments = zero_quad(passes.slopes)
    start = count & -lanes(weights)
    for j in packs(weights, start):
        quad, weighted_quad = _weigh(weights, j, passes, factor)
        weights += quad
        moments = fma(quad, weighted_quad, moments)
    weight, moment = folded(weights), folded(moments)
    for j in packs(weight, count - start):
        pack, weighted_pack = _weigh(weight, start + j, passes, factor)
        weight += pack
        moment = fma(pack, weighted_pack, moment)
    passes.total_weight = total(weight)
    passes.weighted_measures = total(moment)


@inlined
def pull_back_measures(layer: Layer, count: int) -> None:
    """Equation 31: Σ_j w_j z_j for a product, and 2 Σ_j w_j (x − z_j) for a distance."""
    passes = layer.passes
    errors, x = passes.input_errors, passes.x[0]
    row_products(errors, layer.points, passes.row_errors, layer.inputs, count)
    if is_radial(layer):
        weight = passes.total_weight
        for i in packs(x, layer.inputs):
            store(errors, i, (load(x, i) * weight - load(errors, i)) * 2.0)
