"""The forward pass, equations 16 to 18, and the backward pass, equation 42.

Every layer makes a row and multiplies it by a matrix. No Jacobian matrix is ever formed.
"""

import math

import numpy as np

from kerceptron._core import codes
from kerceptron._core.activations import activate
from kerceptron._core.callbacks import call_row_function
from kerceptron._core.feature_rows import (
    fourier,
    monomials,
    pull_back_monomials,
    to_projection_errors,
)
from kerceptron._core.gram import (
    gram_row,
    is_radial,
    measure,
    pull_back_measures,
    to_measure_errors,
)
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import (
    blocked_column_distances,
    blocked_column_products,
    column_products,
    multiply,
    row_products,
)
from kerceptron._jit.counting import packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import fma, keep_first, load, maximum, minimum, store
from kerceptron._jit.views import by_dtype

_LARGEST_32 = float(np.finfo(np.float32).max)
_LARGEST_64 = float(np.finfo(np.float64).max)


@inlined
def measured_columns(layer: Layer) -> int:
    """How many columns of `layer.points` the input is measured against."""
    if layer.kernel.measure == codes.NO_MEASURE:
        return 0
    return layer.count if layer.form == codes.GRAM else layer.features.columns


@inlined
def forward(layer: Layer, r: int) -> None:
    """From row `r` of `passes.x`, and of `passes.measures`, to row `r` of `passes.outputs`."""
    passes = layer.passes
    form = layer.form
    x = passes.x[r]
    measures = passes.measures[r]
    row = passes.rows[r]
    if form in (codes.GRAM, codes.RADIAL_BASIS, codes.NYSTROEM):
        if form == codes.RADIAL_BASIS:
            multiply(measures, 1.0, measures, layer.features.column_constants, layer.count)
        gram_row(layer, x, measures, passes.unwhitened if form == codes.NYSTROEM else row)
        if form == codes.NYSTROEM:
            column_products(
                row, layer.features.whitening, passes.unwhitened, layer.count, layer.count
            )
    elif form == codes.FOURIER:
        fourier(layer, measures, row)
    elif form == codes.MONOMIALS:
        monomials(layer, x, row)
    elif form == codes.CUSTOM_MAP:
        finished = call_row_function(layer.callback, layer, x, row, row, layer.count)
        row[0] = row[0] if finished else math.nan

    sums = passes.sums[r]
    row_products(sums, layer.coefficients, row, layer.units, layer.count)
    largest = by_dtype(sums, _LARGEST_32, _LARGEST_64)
    for i in packs(sums, layer.units):
        values = fma(load(sums, i), load(layer.rounded_scale, i), load(layer.bias, i))
        if layer.has_shortcut:
            added = load(passes.shortcut[r], passes.shortcut_start + i)
            values += keep_first(added, layer.units - i, 0.0)
        store(sums, i, maximum(minimum(values, largest), -largest))  # an overflow saturates
    activate(layer, sums, passes.outputs[r])


@inlined
def forward_row(layer: Layer) -> None:
    """The forward pass of row 0, which leaves all that the backward pass needs."""
    measure(layer, layer.passes.x[0], layer.passes.measures[0], measured_columns(layer))
    forward(layer, 0)


@compiled
def forward_block(layer: Layer, count: int) -> None:
    """The forward pass of `count` rows, with the same result as for each alone."""
    passes = layer.passes
    columns = measured_columns(layer)
    fours = count & -4
    if is_radial(layer):
        blocked_column_distances(
            passes.measures, layer.points, passes.x, layer.inputs, columns, fours
        )
    else:
        blocked_column_products(
            passes.measures, layer.points, passes.x, layer.inputs, columns, fours
        )
    for r in range(count):
        if r >= fours:
            measure(layer, passes.x[r], passes.measures[r], columns)
        forward(layer, r)


@inlined
def _through_row(layer: Layer, to_inputs: bool) -> None:
    passes = layer.passes
    form = layer.form
    errors = passes.row_errors
    count = layer.count
    multiply(passes.spare_units, 1.0, passes.delta, layer.rounded_scale, layer.units)
    first = passes.spare if form == codes.NYSTROEM else errors
    column_products(first, layer.coefficients, passes.spare_units, layer.units, count)

    if form == codes.IDENTITY:  # the row's errors are the inputs': they share their memory
        return
    if form == codes.MONOMIALS:
        pull_back_monomials(layer)
        return
    if form == codes.NYSTROEM:
        column_products(errors, layer.features.whitening, first, count, count)
    elif form == codes.RADIAL_BASIS:
        multiply(errors, 1.0, errors, layer.features.column_constants, count)

    if layer.kernel.measure == codes.NO_MEASURE:  # a user's kernel or map
        x, input_errors = passes.x[0], passes.input_errors
        if not call_row_function(layer.gradient_callback, layer, x, errors, input_errors, count):
            input_errors[0] = math.nan
        return
    if form == codes.FOURIER:
        to_projection_errors(layer)
    else:
        to_measure_errors(layer)
    if to_inputs:
        pull_back_measures(layer, measured_columns(layer))


@inlined
def backward(layer: Layer, to_inputs: bool) -> None:
    """From `passes.delta` to `passes.row_errors` and, if asked, on to `passes.input_errors`."""
    _through_row(layer, to_inputs)
    if layer.is_residual and to_inputs:
        errors = layer.passes.input_errors
        for i in packs(errors, layer.inputs):
            store(errors, i, load(errors, i) + load(layer.passes.delta, i))
