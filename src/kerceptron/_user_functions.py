"""Compiling users' own functions, and checking their derivatives by finite differences.

Each is wrapped in a C function that handles a whole row. A wrapper returns 1; if the user's
function raises, Numba reports the exception and returns 0.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numba.extending import is_jitted

from kerceptron._core.layout import find_layer
from kerceptron._description import Array, WrongKindError
from kerceptron._jit.jit import require_compiler

UserFunction = Callable[..., Any]
_STEPS = (1e-9, 1e-6)  # either may confirm a derivative; the first is for steep functions
_TOLERANCE = 1e-3


class FunctionError(WrongKindError):
    """The fault lies in a user's function, and not in the data or the file beside it."""


@contextlib.contextmanager
def compiling(owner: object) -> Iterator[None]:
    require_compiler()
    try:
        yield
    except FunctionError:
        raise
    except (NumbaError, TypeError, AssertionError) as error:
        reason = str(error) or "does it mix integers and floats in one array?"
        raise FunctionError(f"Numba cannot compile {owner!r}: {reason}") from error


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


@functools.cache
def elementwise(f: UserFunction) -> Callable[[Array], Array]:
    value_of = jitted(f)
    return numba.njit(lambda squared: np.array([float(value_of(r)) for r in squared]))


@functools.cache
def pairwise(k: UserFunction) -> Callable[[Array, Array], Array]:
    value_of = jitted(k)

    @numba.njit
    def gram(Z: Array, X: Array) -> Array:
        values = np.empty((len(Z), len(X)))
        for i in range(len(Z)):
            for j in range(len(X)):
                values[i, j] = value_of(Z[i], X[j])
        return values

    return gram


def _check(name: str, value_at: Callable[[Array], Any], claimed: Any, x: Array) -> None:
    """Compare a claimed derivative at x with central differences."""
    values = np.asarray(value_at(x), dtype=np.float64)
    claimed, shape = np.asarray(claimed, dtype=np.float64), (*values.shape, len(x))
    if claimed.shape != shape:
        raise FunctionError(f"{name} must return an array of shape {shape}, not {claimed.shape}")
    if not np.isfinite(values).all():  # this point lies outside the function's domain
        return
    rounding = 1e-8 * np.abs(values).max()
    for step in _STEPS:
        differences = [value_at(x + h) - value_at(x - h) for h in step * np.eye(len(x))]
        numeric = np.stack(differences, axis=-1) / (2 * step)
        if np.abs(claimed - numeric).max() <= _TOLERANCE * np.abs(numeric).max() + rounding:
            return
    worst = np.argmax(np.abs(claimed - numeric))
    raise FunctionError(
        f"{name} is not the derivative of its function: it gives {claimed.flat[worst]:.6g} "
        f"where finite differences give {numeric.flat[worst]:.6g}"
    )


def _probes(inputs: int) -> Iterator[tuple[Array, Array]]:
    """Pairs of points, near and far. One is positive, for kernels on counts."""
    rng = np.random.default_rng(0)
    yield rng.uniform(0.1, 1, inputs), rng.uniform(0.1, 1, inputs)
    for spread in (0.05, 1.0):
        z = rng.standard_normal(inputs)
        yield z, z + spread * rng.standard_normal(inputs) / np.sqrt(inputs)


@functools.cache
def check_radial(f: UserFunction, derivative: UserFunction) -> None:
    with compiling(f):
        for r in (0.0037, 0.31, 1.7, 13.0):
            _check("derivative", lambda x: jitted(f)(x[0]), [jitted(derivative)(r)], np.array([r]))


@functools.cache
def check_kernel(k: UserFunction, k_y: UserFunction, inputs: int) -> None:
    with compiling(k):
        for z, x in _probes(inputs):
            _check("k_y", functools.partial(jitted(k), z), jitted(k_y)(z, x), x)


@functools.cache
def check_map(f: UserFunction, jacobian: UserFunction, inputs: int, n_features: int) -> None:
    with compiling(f):
        for _, x in _probes(inputs):
            shape = np.shape(jitted(f)(x))
            if shape != (n_features,):
                raise FunctionError(f"f returns shape {shape}, but n_features is {n_features}")
            _check("jacobian", jitted(f), jitted(jacobian)(x), x)
