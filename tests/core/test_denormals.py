"""The core never computes with denormals, and its callers never notice how."""

import numba
import numpy as np
import pytest
from llvmlite import binding, ir
from networks import IDENTITY, designed, layer

from kerceptron import DivergenceError, Network, Weights, features
from kerceptron._jit import denormals

pytestmark = pytest.mark.skipif(
    denormals._ARCHITECTURE not in ("x86_64", "aarch64", "arm64"), reason="no flush-to-zero"
)


def keeps_denormals():
    return np.float64(1e-300) * np.float64(1e-10) > 0


def scaling_by(factor, dtype, depth=1):
    hidden = layer(1, IDENTITY, learning_rate=0, init=Weights([[factor]]))
    return Network([hidden] * depth, dtype=dtype)


def test_what_would_be_denormal_is_zero_in_every_loop(dtype):
    root = float(np.finfo(dtype).smallest_normal) ** 0.5
    X = np.full((5, 1), root / 4, dtype)
    assert (X * X.dtype.type(root) > 0).all()
    assert not scaling_by(root, dtype).predict(X).any()
    assert not scaling_by(root, dtype).learn(X, X).any()
    assert not scaling_by(root / 2, dtype, depth=2).jacobian(X).any()
    assert scaling_by(root * 8, dtype).predict(X).all()


def test_a_denormal_input_counts_as_zero(dtype):
    X = np.full((1, 1), np.finfo(dtype).smallest_normal / 4, dtype)
    assert scaling_by(1e6, dtype).predict(X) == 0


def test_every_way_out_restores_the_callers_state():
    net, X, Y = designed("merge", count=40)
    net.learn(X, Y)
    assert keeps_denormals()
    net.jacobian(X)
    assert keeps_denormals()
    net.set_layer(1, budget=5)
    assert keeps_denormals()
    with pytest.raises(ValueError, match="X"):
        net.predict(X * np.nan)
    assert keeps_denormals()
    with pytest.raises(DivergenceError):
        Network([layer(2, IDENTITY, learning_rate=1e6)]).learn(X, Y)
    assert keeps_denormals()


def through_a_denormal(x):
    return x * 1e-310 * 1e300 * 1e10


def its_jacobian(x):
    return np.full((1, 1), (x[0] * 0 + 1) * 1e-310 * 1e300 * 1e10)


def factor_through_a_denormal(t):
    return (t + 1) * 1e-310 * 1e300 * 1e10


@numba.njit
def enter_flushing():
    return denormals.flush_denormals()


@numba.njit
def leave_flushing(state):
    denormals.restore_denormals(state)


def test_own_functions_run_in_the_callers_state():
    own_map = features.Custom(through_a_denormal, its_jacobian, 1)
    spec = layer(1, own_map, init=Weights([[1.0]]), schedule=factor_through_a_denormal)
    net = Network([spec])
    assert net.jacobian([[2.0]]).item() == pytest.approx(1)
    assert net.learn([[2.0]], [0.0]).item() == pytest.approx(2)
    assert net.predict([[2.0]]).item() == pytest.approx(0.4)  # so the factor was 1

    leave_flushing(enter_flushing())  # compiled before the state changes
    state = enter_flushing()
    try:
        flushed, still_flushes = net.predict([[2.0]]).item(), not keeps_denormals()
    finally:
        leave_flushing(state)
    assert (flushed, still_flushes) == (0, True)


def test_the_code_for_arm_is_valid():
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "flush")
    builder = ir.IRBuilder(function.append_basic_block())
    denormals._emit_write(builder, "aarch64", denormals._emit_read(builder, "aarch64"))
    builder.ret_void()
    module = binding.parse_assembly(str(function.module))
    module.verify()
    # LLVM gives attributes only to the intrinsics that it knows.
    assert all(list(each.attributes) for each in module.functions if each.is_declaration)
