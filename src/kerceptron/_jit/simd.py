"""Packs: 64 bytes of floats that compiled code treats as one number.

A pack is an LLVM vector. LLVM maps it to whatever the processor has: one AVX-512 register, two
of AVX2, four of SSE or NEON. The order of every sum is written out here, so a result never
depends on a buffer's capacity or alignment. Wherever a pack is expected, a number is repeated.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from kerceptron._jit.views import element_pointer

PACK_BYTES = 64
Pack: TypeAlias = Any
_INDEX = ir.IntType(32)


class PackType(types.Type):
    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or PACK_BYTES * 8 // dtype.bitwidth  # more make a tile
        super().__init__(f"Pack({dtype}, {self.lanes})")


def pack_like(kind: Any) -> PackType:
    """A pack's or a tile's own type, or the type of an array's packs."""
    return kind if isinstance(kind, PackType) else PackType(kind.dtype)


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: PackType) -> None:
        element = manager.lookup(pack.dtype).get_value_type()
        super().__init__(manager, pack, ir.VectorType(element, pack.lanes))


def zeros_of(context: Any, pack: PackType) -> Any:
    return context.get_value_type(pack)(None)


def pick(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    """The vector of these lanes, counted through `first` and on through `second`."""
    indices = list(indices)
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(indices))(indices))


def _shuffle(builder: Any, vector: Any, indices: Any) -> Any:
    return pick(builder, vector, vector, indices)


def _repeat(builder: Any, number: Any, count: int) -> Any:
    vector = ir.VectorType(number.type, count)(ir.Undefined)
    vector = builder.insert_element(vector, number, _INDEX(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, count)(None))


def _as_pack(context: Any, builder: Any, value: Any, kind: Any, pack: PackType) -> Any:
    if kind == pack:
        return value
    if isinstance(kind, PackType):  # a pack, where a tile is expected
        return _shuffle(builder, value, (lane % kind.lanes for lane in range(pack.lanes)))
    return _repeat(builder, context.cast(builder, value, kind, pack.dtype), pack.lanes)


def _first_pack(*kinds: Any) -> PackType | None:
    return next((kind for kind in kinds if isinstance(kind, PackType)), None)


def _on_packs(operation: Callable[..., Any]) -> Callable[..., Any]:
    """An emitter that hands `operation` the builder and every argument as a pack."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pack = _first_pack(*signature.args)
        assert pack is not None
        pairs = zip(args, signature.args, strict=True)
        return operation(builder, *(_as_pack(context, builder, *pair, pack) for pair in pairs))

    return emit


def _lanewise(operation: Callable[..., Any], *kinds: Any) -> Any:
    pack: Any = _first_pack(*kinds)
    return pack(*kinds), _on_packs(operation)


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *packs: Any) -> Any:
        vector = packs[0].type
        full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        kind = ir.FunctionType(vector, [vector] * len(packs))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), packs)

    return call


for _operator, _instruction in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.iadd, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.imul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
]:
    type_callable(_operator)(lambda context: lambda left, right: _first_pack(left, right))
    for _kinds in [(PackType, PackType), (PackType, types.Number), (types.Number, PackType)]:
        lower_builtin(_operator, *_kinds)(_on_packs(_instruction))


@intrinsic
def lanes(typing: Any, like: Any) -> Any:
    """How many numbers make a pack of the dtype of `like`, or the tile that it is."""
    count = ir.IntType(64)(pack_like(like).lanes)
    return types.int64(like), lambda context, builder, signature, args: count


@intrinsic
def filled(typing: Any, like: Any, number: Any) -> Any:
    """A pack of the dtype of `like`, with `number` in every lane."""
    pack = pack_like(like)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_pack(context, builder, args[1], number, pack)

    return pack(like, number), emit


def _pack_pointer(context: Any, builder: Any, pack: PackType, vector: Any, index: Any) -> Any:
    pointer = element_pointer(context, builder, vector, index, pack.lanes)
    return builder.bitcast(pointer, context.get_value_type(pack).as_pointer())


def load_pack(context: Any, builder: Any, pack: PackType, vector: Any, index: Any) -> Any:
    return builder.load(_pack_pointer(context, builder, pack, vector, index), align=4)


@intrinsic
def load(typing: Any, vector: Any, index: Any) -> Any:
    """The pack that starts at `vector[index]`."""
    pack = PackType(vector.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return load_pack(context, builder, pack, *args)

    return pack(vector, types.int64), emit


@intrinsic
def load_like(typing: Any, like: Any, vector: Any, index: Any) -> Any:
    """As many numbers from `vector[index]` on as the pack or tile `like` has lanes."""
    pack = PackType(vector.dtype, pack_like(like).lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return load_pack(context, builder, pack, *args[1:])

    return pack(like, vector, types.int64), emit


@intrinsic
def store(typing: Any, vector: Any, index: Any, value: Any) -> Any:
    """Write a pack or a tile from `vector[index]` on, in the vector's dtype."""
    pack = PackType(vector.dtype, value.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrows = value.dtype.bitwidth > vector.dtype.bitwidth
        convert = builder.fptrunc if narrows else builder.fpext
        converted = convert(args[2], context.get_value_type(pack))
        builder.store(converted, _pack_pointer(context, builder, pack, *args[:2]), align=4)

    return types.none(vector, types.int64, value), emit


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, in one instruction where the processor has it."""
    return _lanewise(_llvm("fmuladd"), a, b, c)


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _lanewise(_llvm("sqrt"), x)


@intrinsic
def magnitude(typing: Any, x: Any) -> Any:
    return _lanewise(_llvm("fabs"), x)


@intrinsic
def copysign(typing: Any, size: Any, sign: Any) -> Any:
    return _lanewise(_llvm("copysign"), size, sign)


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return _if_less(builder, a, b, a, b)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _if_less(builder, b, a, a, b)


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, else `otherwise`."""
    return _lanewise(_if_less, a, b, then, otherwise)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` if either is NaN."""
    return _lanewise(_minimum, a, b)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; `b` if either is NaN."""
    return _lanewise(_maximum, a, b)


@intrinsic
def keep_first(typing: Any, x: Any, count: Any, rest: Any) -> Any:
    """The first `count` lanes of `x`, and `rest` in the others."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer = ir.IntType(x.dtype.bitwidth)
        positions = ir.VectorType(integer, x.lanes)(list(range(x.lanes)))
        limit = _repeat(builder, builder.trunc(args[1], integer), x.lanes)
        others = _as_pack(context, builder, args[2], rest, x)
        return builder.select(builder.icmp_signed("<", positions, limit), args[0], others)

    return x(x, types.int64, rest), emit


def _reduction(combine: Callable[..., Any], pack: PackType) -> Any:
    def operation(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            low, high = range(half), range(half, 2 * half)
            x = combine(builder, _shuffle(builder, x, low), _shuffle(builder, x, high))
        return builder.extract_element(x, _INDEX(0))

    return pack.dtype(pack), _on_packs(operation)


@intrinsic
def total(typing: Any, x: Any) -> Any:
    """The sum of the lanes, by halves."""
    return _reduction(ir.IRBuilder.fadd, x)


@intrinsic
def least(typing: Any, x: Any) -> Any:
    return _reduction(_minimum, x)


@intrinsic
def greatest(typing: Any, x: Any) -> Any:
    return _reduction(_maximum, x)


@intrinsic
def first_equal(typing: Any, x: Any, number: Any) -> Any:
    """The first lane that equals `number`, or the number of lanes if none does."""

    def operation(builder: Any, x: Any, number: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("==", x, number), ir.IntType(x.type.count))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))

    return types.int64(x, number), _on_packs(operation)


@intrinsic
def all_less(typing: Any, a: Any, b: Any) -> Any:
    """Whether a < b in every lane. With a NaN it is not."""

    def operation(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count))
        return builder.icmp_signed("==", bits, bits.type(-1))

    return types.boolean(a, b), _on_packs(operation)


@intrinsic
def lanes_not_less(typing: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a < b fails, as it does with a NaN."""

    def operation(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered(">=", a, b), ir.IntType(a.type.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), _on_packs(operation)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def shift_bits(typing: Any, x: Any, places: Any) -> Any:
    """Shift each lane's bit pattern to the left."""
    integer = ir.IntType(x.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        amount = _repeat(builder, builder.trunc(args[1], integer), x.lanes)
        bits = builder.shl(builder.bitcast(args[0], amount.type), amount)
        return builder.bitcast(bits, args[0].type)

    return x(x, types.int64), emit


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """The polynomial with this tuple of coefficients, the constant first.

    Estrin's scheme joins the terms in pairs, so that few steps must wait for one another. The
    constant comes last, which keeps the rounding error near that of Horner's.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        numbers = cgutils.unpack_tuple(builder, args[1])
        constant, *terms = (_as_pack(context, builder, c, types.float64, x) for c in numbers)
        power = args[0]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            joined = [_llvm("fmuladd")(builder, high, power, low) for low, high in pairs]
            terms, power = joined + terms[2 * len(joined) :], builder.fmul(power, power)
        return _llvm("fmuladd")(builder, terms[0], args[0], constant)

    return x(x, coefficients), emit


@intrinsic
def horner(typing: Any, x: Any, coefficients: Any) -> Any:
    """The same polynomial in the fewest steps, for a loop that has other work to do meanwhile."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        numbers = cgutils.unpack_tuple(builder, args[1])
        *terms, value = (_as_pack(context, builder, c, types.float64, x) for c in numbers)
        for term in reversed(terms):
            value = _llvm("fmuladd")(builder, value, args[0], term)
        return value

    return x(x, coefficients), emit
