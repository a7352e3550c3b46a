"""Records that Python and compiled code share, with the same attribute names on both sides.

A `Struct` is a block of 64-bit words. Numbers live in the block. Arrays stay owned by the Python
object, and the block holds their address and shape. Compiled code gets one integer, the block's
address, so a call is cheap and one compilation serves every architecture. A struct that is a
field of another lies inside that one's block, so `layer.budget.size` is still a single load,
unless it is declared as `Annotated[Other, LINK]`: then the block holds its address.
"""

import copy
import ctypes
import inspect
import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, TypeAlias, TypeVar, get_args

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)
from numpy.typing import NDArray

from kerceptron._jit.simd import PACK_BYTES
from kerceptron._jit.views import MatrixType, VectorType

# Each alias gives the number of axes and the element type; None stands for the network's dtype.
Vector: TypeAlias = Annotated[NDArray[Any], 1, None]
Matrix: TypeAlias = Annotated[NDArray[Any], 2, None]
Vector64: TypeAlias = Annotated[NDArray[Any], 1, types.float64]
Matrix32: TypeAlias = Annotated[NDArray[Any], 2, types.float32]
Matrix64: TypeAlias = Annotated[NDArray[Any], 2, types.float64]
Integers: TypeAlias = Annotated[NDArray[Any], 1, types.int64]
IntegerMatrix: TypeAlias = Annotated[NDArray[Any], 2, types.int64]
LINK, _SAVED = "link", "saved"
_Kind = TypeVar("_Kind")
Saved: TypeAlias = Annotated[_Kind, _SAVED]  # marks a field as part of the struct's `state`


def _address(array: NDArray[Any]) -> int:
    """A model has hundreds of arrays, and NumPy's own way takes four times as long."""
    is_plain = array.size and array.flags.carray
    buffer: Any = array
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer)) if is_plain else array.ctypes.data


def padded_zeros(dtype: Any, columns: int, rows: int | None = None) -> NDArray[Any]:
    """Zeros whose rows start on a pack boundary and hold a whole number of packs."""
    itemsize = np.dtype(dtype).itemsize
    packs = max(1, -(-columns * itemsize // PACK_BYTES))
    if rows is not None:
        packs |= 1  # with an even stride, a column falls into a few of the cache's sets
    shape = (*(() if rows is None else (rows,)), packs * PACK_BYTES // itemsize)
    raw = np.zeros(math.prod(shape) + PACK_BYTES // itemsize, dtype)
    start = -_address(raw) % PACK_BYTES // itemsize
    return raw[start : start + math.prod(shape)].reshape(shape)


class _Field(NamedTuple):
    word: int
    ndim: int
    element: Any
    is_part: bool

    @property
    def is_link(self) -> bool:
        return self.ndim == 0 and not self.is_part and _is_struct(self.element)


class _Number:
    def __init__(self, word: int, view: str) -> None:
        self._word, self._view = word, view

    def __get__(self, struct: Any, owner: Any) -> Any:
        return struct.__dict__[self._view][self._word]

    def __set__(self, struct: Any, value: Any) -> None:
        struct.__dict__[self._view][self._word] = value


class _Array:
    """Has no `__get__`, so reading finds the array in the instance's dictionary."""

    def __init__(self, word: int, name: str) -> None:
        self._word, self._name = word, name

    def __set__(self, struct: Any, array: NDArray[Any]) -> None:
        struct.__dict__[self._name] = array
        for offset, value in enumerate((_address(array), *reversed(array.shape))):
            struct._integers[self._word + offset] = value


class _Link(_Array):
    def __set__(self, struct: Any, other: Any) -> None:
        struct.__dict__[self._name] = other
        struct._integers[self._word] = other.address


def _is_struct(kind: Any) -> bool:
    return inspect.isclass(kind) and issubclass(kind, Struct)


class Struct:
    """Subclasses declare fields as annotations: `int`, `float`, an array alias or a `Struct`.

    Its other attributes are Python's alone, and a subclass of such a class adds no fields.
    """

    fields: ClassVar[dict[str, _Field]]
    _parts: ClassVar[dict[str, _Field]]
    word_count: ClassVar[int]
    saved: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "fields"):
            return
        cls.fields, cls.word_count, cls.saved = {}, 0, ()
        for name, annotation in inspect.get_annotations(cls).items():
            if _SAVED in (arguments := get_args(annotation)):
                cls.saved += (name,)
                annotation = Annotated[arguments[:-1]] if len(arguments) > 2 else arguments[0]
            if annotation is float:
                ndim, element = 0, types.float64
                setattr(cls, name, _Number(cls.word_count, "_floats"))
            elif annotation is int:
                ndim, element = 0, types.int64
                setattr(cls, name, _Number(cls.word_count, "_integers"))
            elif _is_struct(annotation):
                ndim, element = 0, annotation
            elif LINK in get_args(annotation):
                ndim, element = 0, get_args(annotation)[0]
                setattr(cls, name, _Link(cls.word_count, name))
            else:
                _, ndim, element = get_args(annotation)
                setattr(cls, name, _Array(cls.word_count, name))
            cls.fields[name] = _Field(cls.word_count, ndim, element, _is_struct(annotation))
            cls.word_count += annotation.word_count if _is_struct(annotation) else 1 + ndim
        cls._parts = {name: field for name, field in cls.fields.items() if field.is_part}

    def __init__(self, words: NDArray[Any] | None = None) -> None:
        if words is None:
            words = padded_zeros(np.int64, self.word_count)
        self._integers = words.data
        self._floats = words.view(np.float64).data
        self.address: int = _address(words)
        for name, field in self._parts.items():
            self.__dict__[name] = field.element(words[field.word :])

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """A struct that knows of single rows holds those only in a `checkpoint`."""
        return {name: copy.copy(getattr(self, name)) for name in self.saved}

    def restore(self, state: Mapping[str, Any]) -> None:
        """The state may come from a file."""
        for name in self.saved:
            own = getattr(self, name)
            value = restored(name, state[name], own)
            if isinstance(own, np.ndarray):
                own[...] = value
            elif isinstance(own, int) and value < 0:
                raise ValueError(f"{name} must not be negative")
            else:
                setattr(self, name, value)

    def __reduce__(self) -> Any:
        raise TypeError("a Struct holds addresses, so it cannot be copied or pickled")


def restored(name: str, value: Any, like: Any, *, may_be_nan: bool = False) -> Any:
    """A value from a file, once it is known to be finite and shaped `like` the one it replaces."""
    is_valid = np.shape(value) == np.shape(like)
    if not is_valid or (np.isinf(value) if may_be_nan else ~np.isfinite(value)).any():
        raise ValueError(f"{name} must be finite, and fit the columns and targets")
    return value


class _StructType(types.Type):
    def __init__(self, layout: type[Struct], dtype: Any) -> None:
        self.layout, self.dtype = layout, dtype
        super().__init__(f"{layout.__name__}({dtype})")

    def field_type(self, name: str) -> Any:
        _, ndim, element, _ = self.layout.fields[name]
        if _is_struct(element):
            element = _StructType(element, self.dtype)
        return (VectorType, MatrixType)[ndim - 1](element or self.dtype) if ndim else element


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: Any) -> None:
        super().__init__(manager, struct, ir.IntType(64).as_pointer())


@infer_getattr
class _StructAttributes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return struct.field_type(name) if name in struct.layout.fields else None


def _word_pointer(builder: Any, struct: Any, block: Any, name: str) -> Any:
    return builder.gep(block, [ir.IntType(64)(struct.layout.fields[name].word)], inbounds=True)


def _field_pointer(context: Any, builder: Any, struct: Any, block: Any, name: str) -> Any:
    word = _word_pointer(builder, struct, block, name)
    return builder.bitcast(word, context.get_value_type(struct.field_type(name)).as_pointer())


@lower_getattr_generic(_StructType)
def _get_field(context: Any, builder: Any, struct: Any, block: Any, name: str) -> Any:
    if struct.layout.fields[name].is_part:
        return _word_pointer(builder, struct, block, name)
    return builder.load(_field_pointer(context, builder, struct, block, name))


@lower_setattr_generic(_StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, value_type = signature.args
    value = context.cast(builder, args[1], value_type, struct.field_type(name))
    builder.store(value, _field_pointer(context, builder, struct, args[0], name))


def finder(layout: type[Struct]) -> Any:
    """Make `find(address, like)`: the struct there, with the dtype of an array or a number."""

    @intrinsic
    def find(typing: Any, address: Any, like: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], ir.IntType(64).as_pointer())

        return _StructType(layout, getattr(like, "dtype", like))(types.int64, like), emit

    return find
