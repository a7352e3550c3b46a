"""`for j in packs(vector, count)`: the start of each pack that holds one of `count` numbers.

Most such loops run once or twice, over a layer's units. LLVM would unroll a `range`, and the code
that chooses between the copies would then cost more than the work, to run and to compile.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from kerceptron._jit.simd import pack_like


class _CounterType(types.SimpleIteratorType):
    def __init__(self, step: int) -> None:
        self.step = step
        super().__init__(f"Counter({step})", types.int64)


@register_model(_CounterType)
class _CounterModel(models.StructModel):
    def __init__(self, manager: Any, counter: _CounterType) -> None:
        members = [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64)]
        super().__init__(manager, counter, members)


def _opaque(builder: Any, value: Any) -> Any:
    """The same value, through an empty instruction that hides it from the optimiser."""
    call = builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], False)
    call.attributes.add("readnone")
    call.attributes.add("nounwind")
    return call


@lower_builtin("iternext", _CounterType)
@iternext_impl(RefType.UNTRACKED)
def _count_on(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    slot, stop = cgutils.unpack_tuple(builder, args[0], 2)
    step = stop.type(signature.args[0].step)
    index = _opaque(builder, builder.add(builder.load(slot), step))
    builder.store(index, slot)
    result.set_valid(builder.icmp_signed("<", index, stop))
    result.yield_(index)


def _counter(builder: Any, start: Any, stop: Any, step: int) -> Any:
    slot = cgutils.alloca_once_value(builder, builder.sub(start, stop.type(step)))
    return cgutils.make_anonymous_struct(builder, [slot, stop])


@intrinsic
def packs(typing: Any, like: Any, count: Any) -> Any:
    """`range(0, count, lanes(like))`."""
    step = pack_like(like).lanes

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _counter(builder, args[1].type(0), args[1], step)

    return _CounterType(step)(like, types.int64), emit


@intrinsic
def each(typing: Any, count: Any) -> Any:
    """`range(count)`, for a short loop over single numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _counter(builder, args[0].type(0), args[0], 1)

    return _CounterType(1)(types.int64), emit


@intrinsic
def advance(typing: Any, index: Any, step: Any) -> Any:
    """`index + step`, for a `while` loop that should be compiled as it is written."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _opaque(builder, builder.add(*args))

    return types.int64(types.int64, types.int64), emit
