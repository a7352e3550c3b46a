"""The stated accuracy of the vector exp, tanh, sin and cos."""

import functools

import numba
import numpy as np
import pytest

from kerceptron._core import maths
from kerceptron._jit.simd import lanes, load, store
from kerceptron._jit.structs import Struct, Vector, finder, padded_zeros

CUTOFF = {"float32": maths.EXP_CUTOFF_32, "float64": maths.EXP_CUTOFF_64}
# Where long double is only a double, the oracle has an error of its own.
ORACLE_ERROR = float(np.finfo(np.longdouble).eps)
RATE = 0.37


class Table(Struct):
    x: Vector
    exp: Vector
    decay: Vector
    tanh: Vector
    sin: Vector
    cos: Vector


find_table = finder(Table)


@numba.njit
def fill(address, like):
    table = find_table(address, like)
    for j in range(0, len(like), lanes(table.x)):
        x = load(table.x, j)
        store(table.exp, j, maths.exp(x))
        store(table.decay, j, maths.decay(x, RATE))
        store(table.tanh, j, maths.tanh(x))
        sine, cosine = maths.sin_cos(x)
        store(table.sin, j, sine)
        store(table.cos, j, cosine)


def computed(name, x):
    table = Table()
    for field in Table.fields:
        setattr(table, field, padded_zeros(x.dtype, len(x)))
    table.x[: len(x)] = x
    fill(table.address, x)
    return getattr(table, name)[: len(x)]


@functools.cache
def arguments(low, high, dtype):
    """Evenly spread over the range, and then over the magnitudes near zero."""
    small = np.geomspace(1e-30, 1, 100_000)
    spread = np.random.default_rng(0).uniform(low, high, 400_000)
    return np.concatenate([spread, small, -small, [low, high]]).astype(dtype)


def worst_error(name, x, *, relative):
    """In units of the dtype's epsilon."""
    exact = getattr(np, name)(x.astype(np.longdouble))
    errors = np.abs(computed(name, x) - exact) / (np.abs(exact) if relative else 1)
    return float((errors.max() - ORACLE_ERROR) / np.finfo(x.dtype).eps)


def test_exp_is_within_3_epsilons(dtype):
    assert worst_error("exp", arguments(CUTOFF[dtype], 80, dtype), relative=True) < 3


def test_decay_is_within_3_epsilons_and_the_rounding_of_its_exponent(dtype):
    underflow = -np.log(np.finfo(dtype).smallest_normal)
    x = np.abs(arguments(0, 0.999 * underflow / RATE, dtype))
    exponent = np.longdouble(RATE) * x
    errors = np.abs(computed("decay", x) * np.exp(exponent) - 1) - ORACLE_ERROR * (1 + exponent)
    assert (errors / np.finfo(dtype).eps < 3 + 1.5 * exponent).all()
    x = np.array([0, 1.01 * underflow / RATE, 1e30, np.inf], dtype)
    assert computed("decay", x).tolist() == [1, 0, 0, 0]


def test_tanh_is_within_6_epsilons(dtype):
    for limit in (1, 25):
        assert worst_error("tanh", arguments(-limit, limit, dtype), relative=True) < 6


@pytest.mark.parametrize("name", ["sin", "cos"])
@pytest.mark.parametrize("limit", [4, 1e4])
def test_sin_and_cos_are_within_3_epsilons_of_their_amplitude(name, limit, dtype):
    assert worst_error(name, arguments(-limit, limit, dtype), relative=False) < 3


def test_exp_is_exact_at_zero_and_cut_to_zero_far_below(dtype):
    x = np.array([0, CUTOFF[dtype] - 1e-3, -1e4, -1e30, -np.inf], dtype)
    assert computed("exp", x).tolist() == [1, 0, 0, 0, 0]


def test_tanh_is_odd_and_saturates(dtype):
    x = np.array([0, 50, 1e30, np.inf], dtype)
    assert computed("tanh", x).tolist() == [0, 1, 1, 1]
    x = arguments(-25, 25, dtype)
    np.testing.assert_array_equal(computed("tanh", -x), -computed("tanh", x))
    assert np.abs(computed("tanh", x)).max() <= 1


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sin_and_cos_stay_bounded_where_the_phase_is_lost(name, dtype):
    x = np.geomspace(1e4, 1e38, 100_000).astype(dtype)
    assert np.abs(computed(name, np.concatenate([x, -x]))).max() <= 1 + 1e-4


@pytest.mark.parametrize("name", ["exp", "decay", "tanh", "sin", "cos"])
def test_nan_survives_so_that_divergence_is_seen(name, dtype):
    assert np.isnan(computed(name, np.array([np.nan], dtype))).all()
