"""What all descriptions share: they are immutable, compare by value, and check their fields."""

import dataclasses
import math
import numbers
from collections.abc import Collection, Iterator, Mapping
from typing import Any, ClassVar, TypeAlias, dataclass_transform

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
AUTO: Any = "auto"  # a network replaces it once it knows its width
FLOAT64 = np.dtype(np.float64)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class Description:
    """Subclasses are frozen dataclasses. They check and normalise in `__post_init__`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)

    def _items(self) -> list[tuple[str, Any]]:
        return [(field.name, getattr(self, field.name)) for field in dataclasses.fields(self)]

    def _set(self, **values: Any) -> None:
        self.__dict__.update(values)

    def _key(self) -> tuple[Any, ...]:
        return tuple(
            (value.shape, (value + 0.0).tobytes()) if isinstance(value, np.ndarray) else value
            for _, value in self._items()
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((type(self), self._key()))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), dict(self._items()))

    def __repr__(self) -> str:
        shown = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                shown.append(f"{field.name}=<array {'×'.join(map(str, value.shape))}>")
            elif value != field.default:
                shown.append(f"{field.name}={getattr(value, '__name__', None) or repr(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"


def _fields_of(value: Any) -> dict[str, Any]:
    """Those of a description, or the descriptions in a list by their positions."""
    if isinstance(value, list | tuple) and all(isinstance(x, Description) for x in value):
        return {str(position): each for position, each in enumerate(value)}
    return dict(value._items()) if isinstance(value, Description) else {}


def inner_fields(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """All fields within them, named as in scikit-learn: `hidden_layers__0__units`."""
    for name, value in values.items():
        fields = {f"{name}__{field}": each for field, each in _fields_of(value).items()}
        yield from fields.items()
        yield from inner_fields(fields)


def with_field(owner: Any, path: str, value: Any, whole_path: str) -> Any:
    """A copy in which one of its `inner_fields` has the value."""
    (name, _, rest), fields = path.partition("__"), _fields_of(owner)
    if name not in fields:
        raise ValueError(f"Invalid parameter {whole_path!r}: {owner!r} has no {name!r}")
    fields[name] = with_field(fields[name], rest, value, whole_path) if rest else value
    return type(owner)(**fields) if isinstance(owner, Description) else type(owner)(fields.values())


def _rebuild(kind: type[Description], fields: dict[str, Any]) -> Description:
    """Pickles name this function, so it keeps its name and its module. Files use it too."""
    if kind.__name__ == "LinearPath":  # format 2 had this field, and a pickle has no version
        fields.pop("fast_memory", None)
    return kind(**fields)


def number(
    name: str, value: Any, lowest: float = 0.0, highest: float = math.inf, *, strict: bool = False
) -> float:
    """A finite number from `lowest` (excluded if `strict`) to `highest`."""
    if is_real := isinstance(value, numbers.Real) and not isinstance(value, bool):
        value = float(value)
        if lowest <= value <= highest and math.isfinite(value) and not (strict and value == lowest):
            return float(value)
    wanted = f"a finite number {'above' if strict else 'of at least'} {lowest:g}"
    wanted += f" and at most {highest:g}" if highest < math.inf else ""
    raise (ValueError if is_real else WrongKindError)(f"{name} must be {wanted}, not {value!r}")


def number_or_auto(name: str, value: Any) -> Any:
    """A number above 0, or "auto"."""
    is_text = isinstance(value, str)
    return choice(name, value, [AUTO], "a number") if is_text else number(name, value, strict=True)


def integer(name: str, value: Any, lowest: int = 1, highest: float = 2**62) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if is_whole and lowest <= int(value) <= highest:
        return int(value)
    wanted = f"a whole number of at least {lowest}"
    wanted += f" and at most {highest}" if highest < 2**62 else ""
    raise (ValueError if is_whole else WrongKindError)(f"{name} must be {wanted}, not {value!r}")


def choice(name: str, value: Any, choices: Collection[str], others: str = "") -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices)) + (f", or {others}" if others else "")
        raise ValueError(f"{name} must be one of {listed}; got {value!r}")
    return value


def function(name: str, value: Any) -> None:
    if not callable(value) or isinstance(value, type):
        raise WrongKindError(f"{name} must be a function, not {value!r}")


def frozen_array(name: str, value: Any, ndim: int) -> Array:
    """A finite, read-only float64 copy."""
    array = np.array(value, dtype=np.float64, order="C")
    if array.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} axes, but its shape is {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but it holds NaN or infinity")
    array.flags.writeable = False
    return array


class WrongKindError(TypeError, ValueError):
    """An option of the wrong type. Like scikit-learn's, it is both kinds of error."""
