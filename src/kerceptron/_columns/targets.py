"""The three kinds of target: numbers, class labels, and several yes-or-no labels at once.

`encode` checks y and returns it as a float64 matrix. It changes nothing.
"""

import enum
import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from kerceptron._checks import check_within, refuse_cells
from kerceptron._columns.cells import CellError, array_cells, factorize
from kerceptron._columns.cells import listed as listed
from kerceptron._columns.sources import Source, as_array, as_source, is_frame, is_pandas_series
from kerceptron._columns.values import (
    LARGEST,
    NUMBER_TYPES,
    is_missing,
    meaning,
    plain,
    seconds,
    spelling,
)
from kerceptron._columns.vocabulary import UNSEEN, Vocabulary
from kerceptron._core import codes
from kerceptron._description import FLOAT64, Array, WrongKindError

MOST_CLASSES = 1000
_NUMBERS = frozenset({float, int, np.float64})
_LABELS = frozenset({str, int, bool, np.int64, np.str_, np.bool_})
_FEW = 64  # so many values are checked faster by Python than by NumPy


def as_targets(y: Any, rows: int) -> Array:
    if type(y) is np.ndarray and y.shape == (rows,) and y.dtype.kind not in "cT":
        return y
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None")
    array = y if type(y) is np.ndarray else _target_array(y)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: y")
    if array.ndim not in (1, 2) or len(array) != rows or 0 in array.shape[1:]:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows} rows, and y shape {array.shape}"
        )
    return array.astype(object) if array.dtype.kind == "T" else array


def one_target(y: Any, targets: "Targets | None", is_regressor: bool) -> Array:
    """One row's target, or targets, as the y of a batch. `targets` are the model's, if any."""
    if type(y) in NUMBER_TYPES or type(y) is str or isinstance(y, np.generic):
        return np.array((y,))
    has_several = isinstance(y, list | np.ndarray) and np.ndim(y) > 0
    if type(y) is tuple:  # a classifier's label may be one too
        has_several = not isinstance(targets, Labels) if targets else is_regressor
    return as_array([y]) if has_several else np.fromiter([y], object)


def _target_array(y: Any) -> Array:
    if type(y) is list and len(y) <= _FEW and NUMBER_TYPES.issuperset(map(type, y)):
        return as_array(y)
    if is_pandas_series(y) and isinstance(y.dtype, np.dtype):
        return y.to_numpy()
    if sparse.issparse(y):
        return y.toarray()
    if is_frame(y):
        return _of_frame(as_source(y))
    if type(y).__module__.startswith("pyarrow") and y.null_count:
        return as_array(y.to_pylist())  # NumPy would put another label in a null's place
    array = as_array(y)
    if isinstance(y, list | tuple) and array.dtype.kind == "O":
        is_text = set(map(type, array.flat)) in ({str}, {bytes}, {np.str_})
        return np.asarray(y) if is_text else array
    return array


def _of_frame(source: Source) -> Array:
    """Column by column, since one dtype for all would turn durations into ticks."""
    try:
        columns = [source.cells(j).values() for j in range(source.shape[1])]
    except CellError as error:
        raise WrongKindError(f"y holds {error.value!r:.80} at row {error.row}") from None
    if len({column.dtype for column in columns}) > 1:
        columns = [seconds(each) if each.dtype.kind in "mM" else each for each in columns]
    return np.column_stack(columns) if columns else np.zeros(source.shape)


class Numbers:
    """Times and durations count seconds."""

    kind = codes.NUMBERS

    def __init__(self, units: int, flat: bool) -> None:
        self.units = units
        self.flat = flat

    def state(self) -> dict[str, Any]:
        return {"units": self.units, "flat": self.flat}

    def encode(self, y: Array) -> Array:
        if y.dtype.kind not in "biuf":
            y = self._numbers(y)
        elif y.ndim == self.units == 1 and len(y) <= _FEW and math.hypot(*y.tolist()) <= LARGEST:
            return np.ascontiguousarray(y, FLOAT64)[:, None]
        values = np.ascontiguousarray(y if y.ndim == 2 else y[:, None], FLOAT64)
        if values.shape[1] != self.units:
            raise ValueError(f"y has {values.shape[1]} columns, but the model has {self.units}")
        check_within("y", values, LARGEST)
        return values

    def encode_one(self, y: Any) -> float | None:
        """None for all but one ordinary number."""
        return y if type(y) in _NUMBERS and self.units == 1 and abs(y) <= LARGEST else None

    def _numbers(self, y: Array) -> Array:
        try:
            return array_cells(y.ravel()).numbers().reshape(y.shape)
        except CellError as error:
            raise self._not_a_number(error.value, error.row // math.prod(y.shape[1:])) from None

    def _not_a_number(self, value: Any, row: int) -> ValueError:
        return WrongKindError(
            f"y must hold numbers, not {value!r:.80} at row {row}: labels need a classifier"
        )


class Indicators(Numbers):
    kind = codes.INDICATORS
    _RULE = "several columns of labels must be 0 or 1, else use sklearn's MultiOutputClassifier"

    def encode(self, y: Array) -> Array:
        values = super().encode(y)
        refuse_cells("y", values, lambda part: (part == 0) | (part == 1), self._RULE)
        return values

    def _not_a_number(self, value: Any, row: int) -> ValueError:
        return ValueError(f"Unknown label type: {self._RULE}")

    @property
    def classes(self) -> Array:
        return np.arange(self.units)


class Labels:
    """`classes` is sorted. `columns[unit]` is the position in it of that output unit's label.

    A class that was declared, but has not appeared yet, has no unit. Labels never change:
    `with_unit` and `with_classes` return new ones.
    """

    kind = codes.LABELS

    def __init__(self, classes: Array, columns: Array) -> None:
        self.classes = classes
        self.columns = columns
        self.units = len(columns)
        self.listed = listed(classes)
        self.unit_of = {label: unit for unit, label in enumerate(listed(classes[columns]))}
        if len(self.unit_of) != self.units or columns.min(initial=0) < 0:
            raise ValueError("the units do not have a label each")

    @classmethod
    def empty(cls) -> "Labels":
        return cls(np.zeros(0, object), np.zeros(0, np.int64))

    def state(self) -> dict[str, Any]:
        return {"classes": self.classes, "columns": self.columns}

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        """Its codes are positions in `classes`."""
        return Vocabulary(self.listed)

    @functools.cached_property
    def units_in_order(self) -> list[int | None]:
        """The unit of each class."""
        return [self.unit_of.get(label) for label in self.listed]

    def unit_like(self, label: Any) -> int | None:
        """The unit of a label in any of its forms, if it has one."""
        position = self.vocabulary.find(label)
        return None if position == UNSEEN else self.units_in_order[position]

    def weights(self, class_weight: Mapping[Any, float]) -> Array:
        """The weight of each unit. A key that is spelt as the label wins over one that is not."""
        weights = np.ones(self.units)
        for key in sorted(class_weight, key=self.unit_of.__contains__):
            unit = self.unit_like(key)
            if unit is not None:
                weights[unit] = class_weight[key]
        return weights

    def with_classes(self, labels: Iterable[Any], dtype: np.dtype[Any]) -> "Labels":
        everything = {*self.listed, *self.named(list(labels))}
        if len(everything) == len(self.listed):
            return self
        for label in everything:
            if isinstance(label, float) and not label.is_integer():
                raise ValueError(
                    f"Unknown label type: continuous. y holds {label}, so it needs a regressor; "
                    "if such numbers are labels, pass them as text"
                )
        _check_count(len(everything))
        try:
            ordered = sorted(everything, key=_rank)
        except TypeError as error:
            raise WrongKindError(f"labels must be of one kind, as all text: {error}") from error
        position = {label: column for column, label in enumerate(ordered)}
        columns = np.array([position[label] for label in self.unit_of], np.int64)
        return Labels(_packed(ordered, self.classes.dtype if self.listed else dtype), columns)

    def with_unit(self, label: Any, dtype: np.dtype[Any]) -> "Labels":
        grown = self.with_classes([label], dtype)
        return Labels(grown.classes, np.append(grown.columns, grown.vocabulary.find(label)))

    def with_all_units(self, y: Array) -> "Labels":
        """For `fit`, which knows every label before it starts."""
        classes = self.with_classes(_distinct_labels(y.ravel())[0], y.dtype).classes
        return Labels(classes, np.arange(len(classes)))

    def named(self, labels: list[Any]) -> list[Any]:
        """The class that each label is, or becomes. A new one takes the form of the others."""
        if len(labels) > MOST_CLASSES and all(isinstance(label, float) for label in labels):
            return labels  # these are amounts, and are refused as such
        _check_count(len(set(labels)) // _MOST_FORMS)
        known = Vocabulary(self.listed)
        classes = list(self.listed)
        named = []
        for label in labels:
            position = known.find_to_learn(label)
            if position == UNSEEN:
                classes.append(_in_form_of(self.listed, classes, label))
                position = known.add(classes[-1])
            named.append(classes[position])
        return named

    def encode(self, y: Array) -> tuple[Array, dict[int, Any]]:
        """Each row's unit, and the labels that need a new one, by the row where they appear."""
        if y.ndim == 1:
            try:
                units = np.fromiter(map(self.unit_of.__getitem__, listed(y)), FLOAT64, len(y))
                return units[:, None], {}
            except (KeyError, TypeError):
                pass
        distinct, places = _distinct_labels(y if y.ndim == 1 else column_or_1d(y, warn=True))
        unit_of, new_labels = self.unit_of, {}
        if not all(map(unit_of.__contains__, distinct)):
            self.with_classes(distinct, y.dtype)  # refuses them now, if ever
            distinct = self.named(distinct)
            unit_of = dict(unit_of)
            for place, label in enumerate(distinct):
                if label not in unit_of:
                    unit_of[label] = len(unit_of)
                    new_labels[int(np.argmax(places == place))] = label
        units = np.array([unit_of[label] for label in distinct], FLOAT64)
        return units[places, None], new_labels

    def encode_one(self, y: Any) -> float | None:
        """None for all but an ordinary label that has a unit."""
        return self.unit_of.get(y) if type(y) in _LABELS else None

    def positions(self, y: Array) -> Array:
        """Where each row's label stands in `classes`, or `UNSEEN`."""
        distinct, places = _distinct_labels(column_or_1d(y))
        return np.array([self.vocabulary.find(label) for label in distinct], np.int64)[places]


_MOST_FORMS = 2  # a class may come as a number and as a text, so far more are refused unread


def _check_count(classes: int) -> None:
    if classes > MOST_CLASSES:
        raise ValueError(f"y has over {MOST_CLASSES:,} classes, which is the limit")


def _distinct_labels(y: Array) -> tuple[list[Any], Array]:
    try:
        distinct, places = factorize(listed(y))
    except CellError as error:
        raise WrongKindError(f"Unknown label type: y holds {error.value!r:.80}") from None
    for place, label in enumerate(distinct):
        if is_missing(label) or (isinstance(label, float) and math.isinf(label)):
            shown = "NaN" if isinstance(label, float) and math.isnan(label) else label
            row = np.argmax(places == place)
            raise ValueError(f"y holds {shown} at row {row}: every row needs a label")
    return distinct, places


def _in_form_of(earlier: list[Any], classes: list[Any], label: Any) -> Any:
    """A new label as a number or as text, if the classes so far are, and that loses nothing."""
    if isinstance(label, enum.Enum) and isinstance(label, str | int):
        label = plain(label)
    if not classes:
        return label
    meant = meaning(label)
    if isinstance(meant, float) and meant.is_integer():
        meant = int(meant)
    if not isinstance(meant, int):
        return label
    if isinstance(classes[0], int | float):
        return meant
    # Among words, a number in the same call is more likely a slip than a class.
    are_numerals = isinstance(meaning(classes[0]), int)
    is_text = isinstance(classes[0], str) and (earlier or are_numerals)
    return spelling(label) if is_text else label


def _rank(label: Any) -> Any:
    return label.value if isinstance(label, enum.Enum) else label


def _packed(labels: list[Any], dtype: np.dtype[Any]) -> Array:
    """The labels as an array of this dtype, or of a wider one if that would change them."""
    if dtype.kind != "O":
        for candidate in (dtype, None):
            try:
                array = np.array(labels, candidate)
            except (OverflowError, TypeError, ValueError):
                continue
            if listed(array) == labels:
                return array
    return np.fromiter(labels, object, len(labels))


Targets = Numbers | Labels
KINDS: dict[str, Any] = {"numbers": Numbers, "indicators": Indicators, "labels": Labels}
