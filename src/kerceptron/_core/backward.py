"""The backward pass, equation 42, without ever forming a Jacobian matrix."""

import math

from kerceptron._core import codes
from kerceptron._core.callbacks import call_row_function
from kerceptron._core.feature_rows import pull_back_monomials, to_projection_errors
from kerceptron._core.forward import measured_columns
from kerceptron._core.gram import pull_back_measures, to_measure_errors
from kerceptron._core.jit import compiled
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import column_products, multiply


@compiled
def backward(layer: Layer, to_inputs: bool) -> None:
    """From `layer.delta` to `layer.row_errors` and, if asked, on to `layer.input_errors`."""
    form, errors, count = layer.form, layer.row_errors, layer.count
    multiply(layer.spare_units, 1.0, layer.delta, layer.rounded_scale, layer.units)
    first = layer.spare if form == codes.NYSTROEM else errors
    column_products(first, layer.coefficients, layer.spare_units, layer.units, count)

    if form == codes.IDENTITY:  # the row's errors are the inputs': they share their memory
        return
    if form == codes.MONOMIALS:
        pull_back_monomials(layer)
        return
    if form == codes.NYSTROEM:
        column_products(errors, layer.whitening, first, count, count)
    elif form == codes.RADIAL_BASIS:
        multiply(errors, 1.0, errors, layer.column_constants, count)

    if layer.kernel == codes.CUSTOM_KERNEL:
        x, input_errors = layer.x[0], layer.input_errors
        if not call_row_function(layer.gradient_callback, layer, x, errors, input_errors, count):
            input_errors[0] = math.nan
        return
    if form == codes.FOURIER:
        to_projection_errors(layer)
    else:
        to_measure_errors(layer)
    if to_inputs:
        pull_back_measures(layer, measured_columns(layer))
