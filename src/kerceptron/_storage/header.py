"""A model's state as JSON and named arrays, and back. docs/file-format.md has the format."""

import dataclasses
import datetime
import decimal
import fractions
import importlib
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from kerceptron._description import Array, Description, WrongKindError, _rebuild
from kerceptron._storage.upgrades import upgrade

# The only classes that a file can name, by the module that defines them.
_CLASSES = {
    "": "Network DualLayer ExplicitLayer Budget Expansion Weights LinearPath "
    "MLKClassifier MLKRegressor RBFClassifier RBFRegressor",
    "kernels": "Gaussian Linear Polynomial Matern Radial Custom",
    "features": "Additive Identity Monomials RandomFourier Nystroem RadialBasis Custom",
    "schedules": "InverseScaling Exponential Linear Adaptive",
    "updates": "Momentum RLS",
    "losses": "Huber EpsilonInsensitive Quantile Tweedie",
    "river": "MLKClassifier MLKRegressor",
}


class _Rare(NamedTuple):
    kind: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _interval(parts: list[Any]) -> Any:
    return importlib.import_module("pandas").Interval(*parts)


# What labels and categories can be, beside JSON's values. A subclass comes before its base.
_RARE = {
    "$bytes": _Rare(bytes, bytes.hex, bytes.fromhex),
    "$datetime": _Rare(
        datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat
    ),
    "$date": _Rare(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "$time": _Rare(datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "$duration": _Rare(
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "$decimal": _Rare(decimal.Decimal, str, decimal.Decimal),
    "$fraction": _Rare(fractions.Fraction, str, fractions.Fraction),
    "$uuid": _Rare(uuid.UUID, str, uuid.UUID),
}
_PLAIN: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int,
    float: float,
    tuple: tuple,
    Mapping: dict,
}


class MissingFunctionError(ValueError):
    pass


def class_name(kind: type) -> str | None:
    """The name under which a class is saved, if it is one of ours."""
    package, _, module = kind.__module__.partition(".")
    module = module if module in _CLASSES else ""
    if package == "kerceptron" and kind.__name__ in _CLASSES[module].split():
        return f"{module}.{kind.__name__}".lstrip(".")
    return None


def _named_class(full_name: str) -> Any:
    module, _, name = full_name.rpartition(".")
    if name not in _CLASSES.get(module, "").split():
        raise ValueError(f"it names an unknown class, {full_name!r}")
    return getattr(importlib.import_module(f"kerceptron.{module}".rstrip(".")), name)


def _register(outside: dict[str, Any], value: Any) -> str:
    """The name of a user's function. A second one of the same name gets '#2'."""
    stem = name = getattr(value, "__name__", type(value).__name__)
    number = 1
    while outside.setdefault(name, value) is not value:
        number += 1
        name = f"{stem}#{number}"
    return name


class Encoder:
    """Collects the arrays, and the objects that only their owner can supply, while it encodes."""

    def __init__(self, *, for_file: bool, checkpoint: bool) -> None:
        self._for_file = for_file
        self.checkpoint = checkpoint
        self.arrays: dict[str, Array] = {}
        self.outside: dict[str, Any] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            shape = {} if value.ndim == 1 else {"shape": list(value.shape)}
            return {"$objects": self.encode(value.ravel().tolist()), **shape}
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            key = f"array_{len(self.arrays)}"
            self.arrays[key] = np.asarray(value)
            return {"$array" if isinstance(value, np.ndarray) else "$scalar": key}
        if type(value) is float and not np.isfinite(value):
            return {"$float": str(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) in (list, tuple):
            items = [self.encode(item) for item in value]
            return items if type(value) is list else {"$tuple": items}
        if isinstance(value, dict):
            if all(type(key) is str and not key.startswith("$") for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return {"$pairs": self.encode([list(pair) for pair in value.items()])}
        name = class_name(type(value))
        if name:
            is_model = not isinstance(value, Description)
            state = (
                value.__kerceptron_state__(self.checkpoint) if is_model else dict(value._items())
            )
            return {"$class": name, "state": self.encode(state)}
        return self._encode_rare(value)

    def _encode_rare(self, value: Any) -> Any:
        if isinstance(value, np.random.RandomState):
            return {"$random": self.encode(value.get_state())}
        for tag, (kind, write, read) in _RARE.items():
            # A subclass may hold more than its base, as pandas' nanoseconds do.
            if isinstance(value, kind) and read(write(value)) == value:
                return {tag: write(value)}
        is_function = callable(value) and not isinstance(value, Description)
        if is_function or not self._for_file:
            return {"$custom": _register(self.outside, value)}
        return self._encode_equal(value)

    def _encode_equal(self, value: Any) -> Any:
        """What a pickle would keep as an object, such as an Enum of text, as an equal value."""
        for kind, plain in _PLAIN.items():
            if isinstance(value, kind):
                return self.encode(plain(value))
        if "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Interval):
            ends = [value.left, value.right]
            if not any(isinstance(end, datetime.date | datetime.timedelta) for end in ends):
                return {"$interval": self.encode([*ends, value.closed])}
        raise WrongKindError(
            f"a model file cannot hold {value!r}, of type {type(value).__name__}: if it is a "
            "label or a category, pass it as text or a number; or pickle the model instead"
        )


@dataclasses.dataclass
class Decoder:
    arrays: Mapping[str, Array]
    outside: Mapping[str, Any]
    header: dict[str, Any]

    def model(self, kind: Any, node: Any) -> Any:
        """A network or an estimator, of the class `kind`, from a state in any format."""
        state = self.decode(node["state"])
        return kind.__kerceptron_from_state__(upgrade(node["$class"], state, self.header))

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        tag = next((key for key in node if key.startswith("$")), None)
        if tag is None:
            return {key: self.decode(item) for key, item in node.items()}
        if tag == "$class":
            kind = _named_class(node[tag])
            if issubclass(kind, Description):
                return _rebuild(kind, self.decode(node["state"]))
            return self.model(kind, node)
        if tag in _RARE:
            return _RARE[tag].read(node[tag])
        readers: dict[str, Callable[[Any], Any]] = {
            "$array": lambda key: np.array(self.arrays[key]),  # never read-only, never shared
            "$scalar": lambda key: self.arrays[key][()],
            "$objects": lambda items: np.fromiter(items, object).reshape(node.get("shape", -1)),
            "$float": float,
            "$tuple": tuple,
            "$pairs": dict,
            "$random": _random_state,
            "$interval": _interval,
            "$custom": self.outside.__getitem__,
        }
        return readers[tag](self.decode(node[tag]))


def _functions_in(value: Any) -> Iterator[Any]:
    if isinstance(value, Description):
        for _, field in value._items():
            if callable(field):
                yield from _functions_in(field)
    else:
        yield value


def supplied_functions(custom: Any, needed: list[str]) -> dict[str, Any]:
    """`load`'s `custom`, by the names that the file uses."""
    found: dict[str, Any] = {}
    if isinstance(custom, Mapping):
        found = {key: item for key, item in custom.items() if not isinstance(item, Description)}
        custom = [item for item in custom.values() if isinstance(item, Description)]
    if not isinstance(custom, Iterable):
        custom = [] if custom is None else [custom]
    for item in custom:
        for function in _functions_in(item):
            _register(found, function)
    missing = [name for name in needed if name not in found]
    if missing:
        example = ", ".join(f"{name!r}: ..." for name in missing)
        raise MissingFunctionError(
            f"this model uses your own kernel, feature map, schedule or labels, which a file "
            f"cannot hold. Supply them: load(path, custom={{{example}}}), or pass the kernel, "
            "map or functions themselves as custom=[...]"
        )
    return found
