"""The cells of one column of any container. Python looks at each distinct value at most once."""

import contextlib
import datetime
import functools
import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from kerceptron._columns.formats import Format
from kerceptron._columns.kinds import Statistics
from kerceptron._columns.values import (
    EPOCH,
    EXACT_INTEGERS,
    NUMBER_TYPES,
    UTC_EPOCH,
    is_gap,
    is_missing,
    seconds,
    to_number,
)
from kerceptron._columns.words import LONGEST, is_too_long
from kerceptron._columns.zones import zone_of
from kerceptron._description import FLOAT64, Array

# The distinct values in the order in which they first come, and each row's place among them.
Factors = tuple[list[Any], Array]
_BLOCK = 1024  # values that are converted in one call; a stray one slows only its own block
_FEW = 8  # are converted faster one by one
_NUMBERS_OR_NONE = NUMBER_TYPES | {type(None)}
_FLOATABLE = _NUMBERS_OR_NONE | {str}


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
    greatest = np.maximum.accumulate(places)
    return greatest.searchsorted(np.arange(greatest[-1] + 1 if len(places) else 0))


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

    @property
    def zone(self) -> str:
        """That of its first value, should it hold times."""
        return zone_of(next(itertools.filterfalse(is_gap, self.factors[0]), None))

    def usual_numbers(self, format: Format, are_times: bool) -> Array | None:
        """Where a whole column can be converted at once: NaN for a cell that needs the rule."""
        return None

    def take(self, rows: Array | slice) -> "Cells":
        distinct, places = self.factors
        present, in_part = NumericCells(places[rows]).factors
        return Cells(lambda: ([distinct[place] for place in present], in_part), self.declared)

    def first_row(self) -> int | None:
        """The first row that has a value."""
        distinct, places = self.factors
        is_empty = is_missing if self.declared == "category" else is_gap
        for place, value in enumerate(distinct):
            if not is_empty(value):
                return int(np.argmax(places == place))
        return None

    def leading(self) -> Iterable[tuple[int, Any]]:
        """Rows in order, with their values: at least each value's first."""
        distinct, places = self.factors
        return zip(first_rows(places).tolist(), distinct, strict=False)

    def formatted(self, format: Format, as_words: bool = False) -> "Cells":
        """The same cells in the standard spelling. Several distinct ones may then be equal."""
        if format.is_plain:
            return self
        distinct, places = self.factors
        values = list(map(format.word if as_words else format.standard, distinct))
        return Cells(lambda: (values, places), self.declared, self._categories)

    def check_lengths(self) -> None:
        self.of_distinct(check_lengths)

    def of_distinct(self, work: Callable[[list[Any]], Any]) -> Any:
        """`work` on the distinct values. An error at a place among them gets its row."""
        distinct, places = self.factors
        try:
            return work(distinct)
        except CellError as error:
            raise CellError(error.value, int(np.argmax(places == error.row))) from None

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
        return np.asarray(self.of_distinct(lambda x: numbers_of(x, strict)))[self.factors[1]]


class NumericCells(Cells):
    """An array of numbers, times or durations."""

    def __init__(self, array: Array, zone: str = "") -> None:
        """Times are in UTC, whatever their `zone`."""
        self.array, self._zone, self.declared, self._categories = array, zone, "", None

    @property
    def zone(self) -> str:
        return self._zone

    @functools.cached_property
    def factors(self) -> Factors:
        distinct, rows, places = np.unique(self.array, return_index=True, return_inverse=True)
        order = np.argsort(rows)
        distinct = distinct[order]
        return listed(distinct), np.argsort(order)[places]

    def leading(self) -> Iterator[tuple[int, Any]]:
        if (start := self.first_row()) is None:
            return
        yield start, listed(self.array[start : start + 1])[0]  # it is often all that is asked for
        for first in range(start + 1, len(self.array), _BLOCK):
            block = NumericCells(self.array[first : first + _BLOCK])
            yield from ((first + row, value) for row, value in Cells.leading(block))

    def take(self, rows: Array | slice) -> Cells:
        return NumericCells(self.array[rows], self._zone)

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


def numbers_of(values: list[Any], strict: bool) -> Any:
    """Numbers and seconds. Unless `strict`, any other value is missing."""
    if len(values) <= _BLOCK and _NUMBERS_OR_NONE.issuperset(map(type, values)):
        with contextlib.suppress(OverflowError):
            return np.array(values, FLOAT64)
    if len(values) <= _FEW:
        return [cell_number(value, strict, place) for place, value in enumerate(values)]
    found = np.empty(len(values))
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        numbers: Any = _as_numbers(block)
        numbers = _as_times(block) if numbers is None else numbers
        if numbers is None:
            numbers = [cell_number(x, strict, place) for place, x in enumerate(block, start)]
        found[start : start + _BLOCK] = numbers
    return found


def check_lengths(values: list[Any]) -> None:
    if max(map(operator.length_hint, values), default=0) > LONGEST:
        for place in itertools.compress(itertools.count(), map(is_too_long, values)):
            raise CellError(values[place], place)


def cell_number(value: Any, strict: bool = True, row: int = 0) -> float:
    try:
        return to_number(value)
    except (TypeError, ValueError):
        if strict:
            raise CellError(value, row) from None
        return math.nan
