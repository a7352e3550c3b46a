"""Users' own kernels, maps and schedules, called by address from the one cached loop.

Each is wrapped in a C function that handles a whole row. A wrapper returns 1; if the user's
function raises, Numba reports the exception and returns 0.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, is_jitted

from kerceptron._core.layout import Layer, find_layer
from kerceptron._jit.denormals import flush_like_caller, restore_denormals
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.structs import Vector

UserFunction = Callable[..., Any]


@intrinsic
def _call_row_function(
    typing: Any, address: Any, layer: Any, source: Any, values: Any, extra: Any, count: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = [builder.extract_value(vector, 0) for vector in args[2:5]]
        passed = [builder.ptrtoint(args[1], ir.IntType(64)), *pointers, args[5]]
        kind = ir.FunctionType(ir.IntType(64), [value.type for value in passed])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), passed)

    return types.int64(types.int64, layer, source, values, extra, types.int64), emit


@intrinsic
def _call_schedule(typing: Any, address: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), [args[1]])

    return types.float64(types.int64, types.int64), emit


@compiled
def call_row_function(
    address: int, layer: Layer, source: Vector, values: Vector, extra: Vector, count: int
) -> int:
    """Call a wrapper made below. Returns whether it ran to its end."""
    state = flush_like_caller(layer.callers_flush)
    finished = _call_row_function(address, layer, source, values, extra, count)
    restore_denormals(state)
    return finished


@inlined
def call_schedule(layer: Layer, row: int) -> float:
    state = flush_like_caller(layer.callers_flush)
    factor = _call_schedule(layer.schedule.callback, row)
    restore_denormals(state)
    return factor


@functools.cache
def jitted(function: UserFunction) -> Any:
    if is_jitted(function):
        return function
    return numba.njit(error_model="numpy", boundscheck=True)(function)


@numba.njit
def _input(x: Any, size: int) -> Any:
    """Users' functions get a copy in float64, as they do when their derivatives are checked."""
    return numba.carray(x, size).astype(np.float64)


def _row_function(dtype: Any) -> Callable[[Any], Any]:
    pointer = types.CPointer(numba.from_dtype(dtype))
    signature = types.int64(types.int64, pointer, pointer, pointer, types.int64)
    return numba.cfunc(signature, error_model="numpy")


@functools.cache
def radial_profile(f: UserFunction, derivative: UserFunction, dtype: Any) -> Any:
    value_of, slope_of = jitted(f), jitted(derivative)

    @_row_function(dtype)
    def profile(address: int, measures: Any, values: Any, slopes: Any, count: int) -> int:
        for j in range(count):
            values[j] = value_of(np.float64(measures[j]))
            slopes[j] = slope_of(np.float64(measures[j]))
        return 1

    return profile


@functools.cache
def kernel_functions(k: UserFunction, k_y: UserFunction, dtype: Any) -> tuple[Any, Any]:
    value_of, gradient_of = jitted(k), jitted(k_y)

    @numba.njit
    def column(layer: Any, j: int, z: Any) -> Any:
        for i in range(layer.inputs):
            z[i] = layer.points[i, j]
        return z

    @_row_function(dtype)
    def gram_row(address: int, x: Any, values: Any, own_value: Any, count: int) -> int:
        layer = find_layer(address, x)
        point, z = _input(x, layer.inputs), np.empty(layer.inputs)
        for j in range(count):
            values[j] = value_of(column(layer, j, z), point)
        own_value[0] = value_of(point, point)
        return 1

    @_row_function(dtype)
    def pull_back(address: int, x: Any, row_errors: Any, input_errors: Any, count: int) -> int:
        layer = find_layer(address, x)
        point, z = _input(x, layer.inputs), np.empty(layer.inputs)
        for i in range(layer.inputs):
            input_errors[i] = 0
        for j in range(count):
            gradient = gradient_of(column(layer, j, z), point)
            for i in range(layer.inputs):
                input_errors[i] += row_errors[j] * gradient[i]
        return 1

    return gram_row, pull_back


@functools.cache
def map_functions(f: UserFunction, jacobian: UserFunction, dtype: Any) -> tuple[Any, Any]:
    features_of, jacobian_of = jitted(f), jitted(jacobian)

    @_row_function(dtype)
    def feature_row(address: int, x: Any, values: Any, unused: Any, count: int) -> int:
        features = features_of(_input(x, find_layer(address, x).inputs))
        if len(features) != count:
            return 0
        for j in range(count):
            values[j] = features[j]
        return 1

    @_row_function(dtype)
    def pull_back(address: int, x: Any, row_errors: Any, input_errors: Any, count: int) -> int:
        inputs = find_layer(address, x).inputs
        derivatives = jacobian_of(_input(x, inputs))
        if derivatives.shape != (count, inputs):
            return 0
        for i in range(inputs):
            input_errors[i] = 0
            for j in range(count):
                input_errors[i] += row_errors[j] * derivatives[j, i]
        return 1

    return feature_row, pull_back


@functools.cache
def schedule_function(schedule: UserFunction) -> Any:
    factor_at = jitted(schedule)

    @numba.cfunc(types.float64(types.int64))
    def factor(row: int) -> float:
        try:
            return factor_at(row)
        except Exception:
            return math.nan

    return factor
