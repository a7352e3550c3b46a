"""Vectors and matrices as compiled code sees them: a pointer and its sizes, owning nothing.

They index like arrays, `vector[j]`, `matrix[i]` and `matrix[i, j]`, but a row of a matrix costs
one multiplication, and they can live inside a `Struct`. `NUMBA_BOUNDSCHECK=1` checks every access.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


class MatrixType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Matrix({dtype})")


@register_model(VectorType)
@register_model(MatrixType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: Any) -> None:
        sizes = ["columns", "rows"] if isinstance(view, MatrixType) else ["columns"]
        members = [("data", types.CPointer(view.dtype))] + [(name, types.int64) for name in sizes]
        super().__init__(manager, view, members)


def _check(context: Any, builder: Any, index: Any, size: Any) -> None:
    if config.BOUNDSCHECK:
        cgutils.do_boundscheck(context, builder, index, size)


def element_pointer(context: Any, builder: Any, vector: Any, index: Any, width: int = 1) -> Any:
    """The address of `vector[index : index + width]`."""
    data, size = cgutils.unpack_tuple(builder, vector, 2)
    _check(context, builder, index, size)
    _check(context, builder, builder.add(index, index.type(width - 1)), size)
    return builder.gep(data, [index], inbounds=True)


def row_of(context: Any, builder: Any, matrix: Any, index: Any) -> Any:
    data, columns, rows = cgutils.unpack_tuple(builder, matrix, 3)
    _check(context, builder, index, rows)
    start = builder.gep(data, [builder.mul(index, columns)], inbounds=True)
    return cgutils.make_anonymous_struct(builder, [start, columns])


def _pointer(context: Any, builder: Any, view_type: Any, view: Any, index: Any) -> Any:
    if isinstance(view_type, MatrixType):
        row, index = cgutils.unpack_tuple(builder, index, 2)
        view = row_of(context, builder, view, row)
    return element_pointer(context, builder, view, index)


def _item_type(view: Any, index: Any) -> Any:
    index = types.unliteral(index)
    if isinstance(view, MatrixType) and index == types.int64:
        return VectorType(view.dtype)
    if isinstance(view, MatrixType) and index == types.UniTuple(types.int64, 2):
        return view.dtype
    return view.dtype if isinstance(view, VectorType) and index == types.int64 else None


type_callable(operator.getitem)(lambda context: _item_type)
type_callable(operator.setitem)(
    lambda context: lambda view, index, value: _item_type(view, index) and types.none
)


@lower_builtin(operator.getitem, VectorType, types.Any)
@lower_builtin(operator.getitem, MatrixType, types.Any)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    if isinstance(signature.return_type, VectorType):
        return row_of(context, builder, *args)
    return builder.load(_pointer(context, builder, signature.args[0], *args))


@lower_builtin(operator.setitem, VectorType, types.Any, types.Any)
@lower_builtin(operator.setitem, MatrixType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    view_type, _, value_type = signature.args
    value = context.cast(builder, args[2], value_type, view_type.dtype)
    builder.store(value, _pointer(context, builder, view_type, *args[:2]))
    return context.get_dummy_value()


@intrinsic
def length(typing: Any, view: Any) -> Any:
    """The size of a vector, or the number of rows of a matrix, padding included."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_value(args[0], 2 if isinstance(view, MatrixType) else 1)

    return types.int64(view), emit


@intrinsic
def view_of(typing: Any, array: Any) -> Any:
    """The view of a C-ordered array, which its caller must keep alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = context.make_array(array)(context, builder, args[0])
        sizes = cgutils.unpack_tuple(builder, given.shape)
        return cgutils.make_anonymous_struct(builder, [given.data, *reversed(sizes)])

    return (VectorType, MatrixType)[array.ndim - 1](array.dtype)(array), emit


@intrinsic
def bits_of(typing: Any, number: Any) -> Any:
    """The bits of a float64, as an int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(64))

    return types.int64(types.float64), emit


@intrinsic
def by_dtype(typing: Any, like: Any, single: Any, double: Any) -> Any:
    """`single` if `like` holds float32, else `double`. The choice is made when compiling."""
    choice = 1 if like.dtype == types.float32 else 2
    arguments = (like, types.unliteral(single), types.unliteral(double))
    return arguments[choice](*arguments), lambda context, builder, signature, args: args[choice]


@intrinsic
def prefetch(typing: Any, vector: Any, index: Any) -> Any:
    """Ask for the cache line of `vector[index]`, without waiting for it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        entry = builder.gep(builder.extract_value(args[0], 0), [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(entry, byte), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(vector, types.int64), emit
