"""The cells of one column of any container. Python looks at each distinct value at most once."""

import datetime
import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from kerceptron._description import Array
from kerceptron._inputs.column import Statistics
from kerceptron._inputs.formats import Format
from kerceptron._inputs.values import (
    EPOCH,
    EXACT_INTEGERS,
    FLOAT64,
    NUMBER_TYPES,
    UTC_EPOCH,
    is_gap,
    is_missing,
    seconds,
    to_number,
)
from kerceptron._inputs.words import LONGEST, is_too_long

# The distinct values in the order in which they first come, and each row's place among them.
Factors = tuple[list[Any], Array]
_BLOCK = 1024  # values that are converted in one call; a stray one slows only its own block
_FLOATABLE = NUMBER_TYPES | {str, type(None)}


class CellError(Exception):
    """A value that its column cannot take. The caller knows what the column is called."""

    def __init__(self, value: Any, row: int = 0) -> None:
        self.value, self.row = value, row


def factorize(values: list[Any]) -> Factors:
    try:
        places = dict(zip(dict.fromkeys(values), itertools.count()))
    except TypeError:
        row = next((r for r, value in enumerate(values) if not isinstance(value, Hashable)), 0)
        raise CellError(values[row], row) from None
    return list(places), np.fromiter(map(places.__getitem__, values), np.int64, len(values))


def first_rows(places: Array) -> Array:
    """Where each of the `Factors` first comes: there the greatest place so far rises."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(places), prepend=-1))


class Cells:
    """Values of any type. `categories` are those that a categorical type lists."""

    def __init__(
        self, factors: Callable[[], Factors], declared: str = "", categories: Any = None
    ) -> None:
        self._factors = factors
        self.declared = declared
        self._categories = categories

    @staticmethod
    def of(values: list[Any], declared: str = "") -> "Cells":
        return Cells(lambda: factorize(values), declared)

    @functools.cached_property
    def factors(self) -> Factors:
        return self._factors()

    @property
    def categories(self) -> list[Any] | None:
        return None if self._categories is None else self._categories()

    def first_row(self) -> int | None:
        """The first row that has a value."""
        distinct, places = self.factors
        is_empty = is_missing if self.declared == "category" else is_gap
        for place, value in enumerate(distinct):
            if not is_empty(value):
                return int(np.argmax(places == place))
        return None

    def leading(self, stop: int) -> Iterable[tuple[int, Any]]:
        """Rows before `stop`, in order and with their values: at least each value's first."""
        distinct, places = self.factors
        rows = first_rows(places[:stop])
        return zip(rows.tolist(), map(distinct.__getitem__, places[rows].tolist()), strict=True)

    def part(self, start: int, stop: int) -> "Cells":
        distinct, places = self.factors
        present, in_part = NumericCells(places[start:stop]).factors
        return Cells(lambda: ([distinct[place] for place in present], in_part), self.declared)

    def formatted(self, format: Format, as_words: bool = False) -> "Cells":
        """The same cells in the standard spelling. Several distinct ones may then be equal."""
        if format.is_plain:
            return self
        distinct, places = self.factors
        values = list(map(format.word if as_words else format.standard, distinct))
        return Cells(lambda: (values, places), self.declared, self._categories)

    def check_lengths(self) -> None:
        distinct, places = self.factors
        if max(map(operator.length_hint, distinct), default=0) <= LONGEST:
            return
        for place in itertools.compress(itertools.count(), map(is_too_long, distinct)):
            raise CellError(distinct[place], int(np.argmax(places == place)))

    def repeats(self) -> bool:
        """Whether two rows have the same value."""
        distinct, places = self.factors
        return not all(is_gap(distinct[x]) for x in np.flatnonzero(np.bincount(places) > 1))

    def values(self) -> Array:
        distinct, places = self.factors
        return np.fromiter(distinct, object, len(distinct))[places]

    def statistics(self) -> Statistics:
        """Those of the first values, and of any later ones that could change the decision."""
        blocks = _blocks(self.factors[0])
        found = Statistics.of(next(blocks, []), self.declared)
        for block in blocks:
            if (found.words and not found.readings) or self.declared in ("category", "words"):
                break
            convert = _as_times if found.times else _as_numbers
            if found.words or convert(block) is None:
                found += Statistics.of(block)
        return found

    def numbers(self, strict: bool = True) -> Array:
        """Numbers and seconds. Unless `strict`, any other value is missing."""
        distinct, places = self.factors
        try:
            converted = [_converted(block, strict) for block in _blocks(distinct)]
        except CellError as error:
            place = next(place for place, value in enumerate(distinct) if value is error.value)
            raise CellError(error.value, int(np.argmax(places == place))) from None
        return np.concatenate([np.zeros(0), *converted])[places]


class NumericCells(Cells):
    """An array of numbers, times or durations."""

    def __init__(self, array: Array) -> None:
        super().__init__(self._unique)
        self.array = array

    def _unique(self) -> Factors:
        distinct, rows, places = np.unique(self.array, return_index=True, return_inverse=True)
        order = np.argsort(rows)
        distinct = distinct[order]
        return listed(distinct), np.argsort(order)[places]

    def leading(self, stop: int) -> Iterator[tuple[int, Any]]:
        first = self.first_row()
        if first is not None and first < stop:
            yield first, listed(self.array[first : first + 1])[0]  # often all that is asked for
            yield from enumerate(listed(self.array[first + 1 : stop]), first + 1)

    def part(self, start: int, stop: int) -> "Cells":
        return NumericCells(self.array[start:stop])

    def first_row(self) -> int | None:
        if len(self.array) and self.array[0] == self.array[0]:
            return 0
        has_value = self.array == self.array
        return int(has_value.argmax()) if has_value.any() else None

    def formatted(self, format: Format, as_words: bool = False) -> Cells:
        if not format.changes_numbers:
            return self
        if as_words or format.is_ignored or self.array.dtype.kind in "mM":
            return super().formatted(format, as_words)
        is_mark = np.isin(self.array, format.missing_numbers)
        return NumericCells(np.where(is_mark, np.nan, self.array)) if is_mark.any() else self

    def values(self) -> Array:
        return self.array

    def statistics(self) -> Statistics:
        array = self.array
        if array.dtype.kind in "iu" and has_huge(array):
            distinct = np.unique(array)
            rounded = len(distinct) - len(np.unique(distinct.astype(FLOAT64)))
            return Statistics(numbers=len(distinct), rounded=rounded)
        count = int(self.first_row() is not None)
        return (
            Statistics(times=count) if self.array.dtype.kind == "M" else Statistics(numbers=count)
        )

    def numbers(self, strict: bool = True) -> Array:
        return seconds(self.array) if self.array.dtype.kind in "mM" else self.array


def has_huge(array: Array) -> bool:
    """Whether a float64 may not hold one of the numbers exactly."""
    return bool(((array >= EXACT_INTEGERS) | (array <= -EXACT_INTEGERS)).any())


def listed(array: Array) -> list[Any]:
    """`tolist` would turn times in nanoseconds into bare integers."""
    return list(array) if array.dtype.kind in "mM" else array.tolist()


def array_cells(array: Array, declared: str = "") -> Cells:
    if array.dtype.kind in "biufmM":
        return NumericCells(array)
    return Cells(lambda: factorize(array.tolist()), declared)


def _blocks(values: list[Any]) -> Iterator[list[Any]]:
    return (values[start : start + _BLOCK] for start in range(0, len(values), _BLOCK))


def _as_numbers(values: list[Any]) -> Array | None:
    if not _FLOATABLE.issuperset(map(type, values)):
        return None
    try:
        return np.array(values, object).astype(FLOAT64)
    except (ValueError, OverflowError):
        return None


def _as_times(values: list[Any]) -> Array | None:
    """For ISO texts or datetimes that all have a zone, or all lack one."""
    try:
        if isinstance(values[0], str):
            values = list(map(datetime.datetime.fromisoformat, values))
        epoch = EPOCH if values[0].tzinfo is None else UTC_EPOCH
        spans = map(operator.sub, values, itertools.repeat(epoch))
        found = np.fromiter(map(datetime.timedelta.total_seconds, spans), FLOAT64, len(values))
    except (AttributeError, TypeError, ValueError):
        return None
    # Further out, this would not round as the other ways to read a time do.
    return found if np.abs(found).max() < EXACT_INTEGERS / 1e6 else None


def _converted(values: list[Any], strict: bool) -> Array:
    for convert in (_as_numbers, _as_times):
        numbers = convert(values)
        if numbers is not None:
            return numbers
    return np.array([cell_number(value, strict) for value in values], FLOAT64)


def cell_number(value: Any, strict: bool = True) -> float:
    try:
        return to_number(value)
    except (TypeError, ValueError):
        if strict:
            raise CellError(value) from None
        return math.nan
