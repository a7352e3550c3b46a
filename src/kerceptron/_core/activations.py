"""The functions g, and the product of an error with their Jacobian g′."""

import math

from kerceptron._core import codes
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import dot
from kerceptron._core.maths import exp, tanh
from kerceptron._jit.counting import packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import (
    filled,
    greatest,
    if_less,
    keep_first,
    load,
    maximum,
    minimum,
    store,
    total,
)
from kerceptron._jit.structs import Vector


@compiled
def _softmax(sums: Vector, outputs: Vector, units: int) -> None:
    largest = filled(sums, -math.inf)
    partial = filled(sums, 0.0)
    for i in packs(sums, units):
        largest = maximum(largest, keep_first(load(sums, i), units - i, -math.inf))
    shift = greatest(largest)
    for i in packs(sums, units):
        values = keep_first(exp(load(sums, i) - shift), units - i, 0.0)
        store(outputs, i, values)
        partial += values
    normaliser = total(partial)
    for i in packs(sums, units):
        store(outputs, i, load(outputs, i) / normaliser)


@inlined
def activate(layer: Layer, sums: Vector, outputs: Vector) -> None:
    if layer.activation == codes.SOFTMAX:
        _softmax(sums, outputs, layer.units)
        return
    for i in packs(sums, layer.units):
        values = load(sums, i)
        if layer.activation == codes.TANH:
            values = tanh(values)
        elif layer.activation == codes.SIGMOID:
            values = 1.0 / (exp(minimum(80.0, 0.0 - values)) + 1.0)
        elif layer.activation == codes.RELU:
            values = maximum(0.0, values)
        store(outputs, i, keep_first(values, layer.units - i, 0.0))


@inlined
def pull_back_activation(layer: Layer) -> None:
    """Turn `passes.delta` from the error of the outputs into the error of the sums."""
    if layer.activation == codes.LINEAR:
        return
    delta, outputs = layer.passes.delta, layer.passes.outputs[0]
    mean = dot(delta, outputs, layer.units) if layer.activation == codes.SOFTMAX else 0.0
    for i in packs(delta, layer.units):
        error, y = load(delta, i), load(outputs, i)
        if layer.activation == codes.TANH:
            error *= 1.0 - y * y
        elif layer.activation == codes.SIGMOID:
            error *= y * (1.0 - y)
        elif layer.activation == codes.RELU:
            error = if_less(0.0, y, error, 0.0)
        elif layer.activation == codes.SOFTMAX:
            error = y * (error - mean)
        store(delta, i, error)
