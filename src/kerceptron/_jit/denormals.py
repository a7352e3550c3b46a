"""Flush-to-zero, for the length of a call.

Arithmetic on numbers below about 1e-38, or 1e-308 in float64, takes a hundred times as long on
many processors, and a network whose values fade reaches them. So an entry point does its work
between `flush_denormals` and `restore_denormals`, with no `return` between the two.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kerceptron._jit.jit import inlined

_ARCHITECTURE = binding.get_process_triple().split("-")[0]
_WORD = ir.IntType(64)
_HALF_WORD = ir.IntType(32)
_X86_FLUSH_RESULTS, _X86_FLUSH_OPERANDS, _ARM_FLUSH = 1 << 15, 1 << 6, 1 << 24
_FLUSH = _X86_FLUSH_RESULTS | _X86_FLUSH_OPERANDS if _ARCHITECTURE == "x86_64" else _ARM_FLUSH


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _emit_read(builder: Any, architecture: str) -> Any:
    if architecture == "x86_64":
        slot = cgutils.alloca_once(builder, _HALF_WORD)
        address = builder.bitcast(slot, cgutils.voidptr_t)
        _call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), address)
        return builder.zext(builder.load(slot), _WORD)
    if architecture in ("aarch64", "arm64"):
        return _call(builder, "llvm.aarch64.get.fpcr", _WORD)
    return _WORD(0)


def _emit_write(builder: Any, architecture: str, state: Any) -> None:
    # LLVM does not know that arithmetic depends on this register. The fences, which cost no
    # instruction, hold loads and stores on their own side, and so the arithmetic between them.
    builder.fence("seq_cst", "singlethread")
    if architecture == "x86_64":
        slot = cgutils.alloca_once_value(builder, builder.trunc(state, _HALF_WORD))
        address = builder.bitcast(slot, cgutils.voidptr_t)
        _call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), address)
    elif architecture in ("aarch64", "arm64"):
        _call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), state)
    builder.fence("seq_cst", "singlethread")


@intrinsic
def floating_point_state(typing: Any) -> Any:
    """This thread's control register: MXCSR on x86, FPCR on ARM, and 0 elsewhere."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_read(builder, _ARCHITECTURE)

    return types.int64(), emit


@intrinsic
def restore_denormals(typing: Any, state: Any) -> Any:
    """Put back the state that one of the functions below returned."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_write(builder, _ARCHITECTURE, args[0])

    return types.none(types.int64), emit


@inlined
def flush_denormals() -> int:
    """Treat denormal operands and results as zero. Returns the caller's state."""
    state = floating_point_state()
    restore_denormals(state | _FLUSH)
    return state


@inlined
def flush_denormals_for(net: Any) -> int:
    """The same, for an entry point that runs layers, which may call a user's functions."""
    state = flush_denormals()
    for index in range(net.depth):
        net.layers[index].callers_flush = state & _FLUSH
    return state


@inlined
def flush_like_caller(callers_flush: int) -> int:
    """Go back to the caller's mode, for a user's function. Returns the core's state."""
    state = floating_point_state()
    restore_denormals(state & ~_FLUSH | callers_flush)
    return state
