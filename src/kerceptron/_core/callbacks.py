"""What the step calls by address, so that it is loaded only where it is used.

That is least squares, and users' own kernels, maps and schedules: see `_user_functions.py`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from kerceptron._core.layout import Layer
from kerceptron._jit.denormals import flush_like_caller, restore_denormals
from kerceptron._jit.jit import caller, compiled, inlined
from kerceptron._jit.structs import Vector

# The tasks of least squares: check the step and return a status code; take it; or hand a point's
# term to the others, and return the slot that it frees, which may be the cheapest one.
PLAN, COMMIT, SHED, SHED_CHEAPEST = range(4)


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


def least_squares_arguments(real: Any) -> tuple[Any, ...]:
    return types.int64, real, types.int64, types.int64


_call_least_squares = caller(least_squares_arguments)


@inlined
def call_least_squares(layer: Layer, task: int, slot: int) -> int:
    return _call_least_squares(layer.span.code_address, layer, task, slot)
