"""Compiling users' own functions, and checking their derivatives by finite differences."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError

from kerceptron._core.callbacks import UserFunction, jitted
from kerceptron._description import Array, WrongKindError
from kerceptron._jit.jit import require_compiler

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
