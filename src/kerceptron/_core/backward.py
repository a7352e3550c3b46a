"""The backward pass, equation 42, without ever forming a Jacobian matrix."""

import math

from kerceptron._core import codes
from kerceptron._core.callbacks import call_row_function
from kerceptron._core.feature_rows import pull_back_monomials, to_projection_errors
from kerceptron._core.forward import measured_columns
from kerceptron._core.gram import pull_back_measures, to_measure_errors
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import column_products, multiply
from kerceptron._jit.counting import packs
from kerceptron._jit.jit import inlined
from kerceptron._jit.simd import load, store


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
