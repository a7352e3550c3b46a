"""One encoder for each column, which turns its values into cells and changes nothing.

`of_values` is the rule. `of_cells` applies it to each distinct value of a container's column, but
for those that the container converts at once. `of_known` is for a single value with nothing new.
"""

import bisect
import datetime
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from kerceptron._columns import words, zones
from kerceptron._columns.cells import (
    CellError,
    Cells,
    NumericCells,
    cell_number,
    check_lengths,
    first_rows,
    numbers_of,
)
from kerceptron._columns.errors import SHOWN
from kerceptron._columns.kinds import Column, Kind
from kerceptron._columns.values import LARGEST, LAST_SECOND, in_seconds, is_gap, meaning, to_number
from kerceptron._columns.vocabulary import Arrival, Vocabulary
from kerceptron._description import FLOAT64, Array
from kerceptron._network.sparse_rows import SparseRows

_FEW = 8  # values are checked faster one by one


class News:
    """What a call's rows bring beside their cells."""

    __slots__ = ("entries", "ignored", "joinings", "learns")

    def __init__(self, learns: bool) -> None:
        self.learns = learns
        self.entries: list[SparseRows] = []  # of each column of words
        self.ignored: list[str] = []  # the keys and values that the model has no room for
        self.joinings: list[Callable[[int], None]] = []  # see `Table.commit`

    def expect(
        self, join: Callable[..., None], arrivals: list[Arrival], start: int, places: Array | None
    ) -> None:
        """Let the arrivals join as their rows are learned."""

        if not arrivals:
            return
        rows: Any = range(sys.maxsize) if places is None else first_rows(places)

        def commit(learned: int) -> None:
            count = bisect.bisect_left(arrivals, learned - start, key=lambda each: rows[each[0]])
            join(arrivals[:count])
            del arrivals[:count]

        self.joinings.append(commit)


_NO_NEWS = News(False)


class Encoder:
    def __init__(self, column: Column, position: int) -> None:
        self._column, self._format, self._position = column, column.format, position

    def of_values(
        self, values: list[Any], news: News, start: int = 0, places: Array | None = None
    ) -> Any:
        """They are those of the rows from `start` on, or those at these rows' `places`."""
        raise NotImplementedError

    def of_cells(self, cells: Cells, news: News, start: int = 0) -> Array:
        places = cells.factors[1]
        found = cells.of_distinct(lambda distinct: self.of_values(distinct, news, start, places))
        return np.asarray(found, FLOAT64).take(places)

    def of_known(self, value: Any, learns: bool) -> float:
        """Raises KeyError or CellError where the row needs more than its cells."""
        return self.of_values([value], _NO_NEWS)[0]


class NumberEncoder(Encoder):
    """With `sorts`, it takes only the values that mean one of these types, as for a file."""

    _ARE_TIMES = False

    def __init__(self, column: Column, position: int, sorts: tuple[type, ...] = ()) -> None:
        super().__init__(column, position)
        self._sorts = sorts

    def of_values(
        self, values: list[Any], news: News, start: int = 0, places: Array | None = None
    ) -> Any:
        if not self._format.is_plain:
            values = list(map(self._format.standard, values))
        if self._sorts:
            return [self._of_sorts(value, place) for place, value in enumerate(values)]
        return numbers_of(values, strict=self._column.kind is not Kind.UNDECIDED)

    def _of_sorts(self, value: Any, place: int) -> float:
        if is_gap(value.lstrip("+-") or value if isinstance(value, str) else value):  # C has -nan
            return math.nan
        meant = meaning(value)
        if isinstance(meant, self._sorts) and abs(number := to_number(meant)) <= LARGEST:
            return number
        raise CellError(value, place)

    def of_cells(self, cells: Cells, news: News, start: int = 0) -> Array:
        if isinstance(cells, NumericCells):
            return self._of_array(cells.formatted(self._format), cells.array)
        is_read = self._column.kind is not Kind.UNDECIDED and not self._format.is_ignored
        numbers = cells.usual_numbers(self._format, self._ARE_TIMES) if is_read else None
        if numbers is None:
            return super().of_cells(cells, news)
        if len(others := (~(np.abs(numbers) <= LARGEST)).nonzero()[0]):
            try:
                numbers[others] = super().of_cells(cells.take(others), news)
            except CellError as error:
                raise CellError(error.value, int(others[error.row])) from None
        return numbers

    def _of_array(self, cells: Cells, given: Array) -> Array:
        numbers = cells.numbers()
        if self._sorts:
            fits = (datetime.datetime if given.dtype.kind == "M" else float) in self._sorts
            for row in (np.abs(numbers, dtype=FLOAT64) > (LARGEST if fits else -1)).nonzero()[0][
                :1
            ]:
                raise CellError(given[row], row)
        return numbers


class TimeEncoder(NumberEncoder):
    """In a zone that is only an offset, a time with another one is moved to show its own clock."""

    _ARE_TIMES = True

    def __init__(self, column: Column, position: int, sorts: tuple[type, ...] = ()) -> None:
        super().__init__(column, position, sorts)
        zone = column.format.zone
        self._offset = zones.offsets(zone)[1, 0] if zones.is_offset(zone) else None

    def of_values(
        self, values: list[Any], news: News, start: int = 0, places: Array | None = None
    ) -> Any:
        numbers = super().of_values(values, news)
        if len(values) > _FEW or any(map(LAST_SECOND.__lt__, map(abs, numbers))):
            numbers = in_seconds(np.asarray(numbers))
        if self._offset is None:
            return numbers
        owns = map(zones.own_offset, values)
        return np.add(numbers, [0 if own is None else own - self._offset for own in owns])

    def of_known(self, value: Any, learns: bool) -> float:
        is_plain = self._format.is_plain and self._offset is None
        if is_plain and abs(number := cell_number(value)) <= LAST_SECOND:
            return number
        return super().of_known(value, learns)

    def of_cells(self, cells: Cells, news: News, start: int = 0) -> Array:
        numbers = super().of_cells(cells, news)
        if not isinstance(cells, NumericCells):
            return numbers
        if self._offset is not None and cells.zone:
            return numbers + zones.offsets_at(cells.zone, numbers) - self._offset
        return numbers if cells.array.dtype.kind == "M" else in_seconds(numbers.astype(FLOAT64))


class CategoryEncoder(Encoder):
    def __init__(self, column: Column, position: int) -> None:
        super().__init__(column, position)
        assert column.vocabulary is not None
        self._vocabulary: Vocabulary = column.vocabulary

    def _standard(self, values: list[Any]) -> list[Any]:
        format, known = self._format, () if self._format.missing else self._vocabulary.cells
        return values if format.is_plain else [x if x in known else format.word(x) for x in values]

    def of_values(
        self, values: list[Any], news: News, start: int = 0, places: Array | None = None
    ) -> Any:
        return self._encoded(self._standard(values), news, start, places)

    def _encoded(self, values: list[Any], news: News, start: int, places: Array | None) -> Any:
        cells, arrivals = self._vocabulary.encode(values, news.learns)
        if news.learns:
            news.expect(self._vocabulary.join, arrivals, start, places)
        if news.learns and self._vocabulary.limit:
            lost = [value for value, cell in zip(values, cells, strict=True) if cell < 0]
            news.ignored += [f"the value {x!r} of {self._column.name!r}" for x in lost[:SHOWN]]
        return cells

    def of_known(self, value: Any, learns: bool) -> float:
        cell = self._vocabulary.cells.get(value) if self._format.is_plain else None
        if cell is None and learns:
            raise KeyError(value)
        return super().of_known(value, learns) if cell is None else cell


class WordsEncoder(CategoryEncoder):
    """Its rows reach to the call's last, since this kind is final."""

    _vocabulary: words.Words

    def of_values(
        self, values: list[Any], news: News, start: int = 0, places: Array | None = None
    ) -> Any:
        check_lengths(values)
        known = self._vocabulary.words if news.learns else None
        entries, digests, new_words = words.split(self._standard(values), self._position, known)
        if places is not None and len(places) > len(values):
            entries = entries.take(places)
        if start:
            entries = entries._replace(indptr=np.pad(entries.indptr, (start, 0)))
        news.entries.append(entries)
        news.expect(self._vocabulary.join_words, new_words, start, places)
        return self._encoded(digests, news, start, places)


_ENCODERS = {Kind.TIME: TimeEncoder, Kind.CATEGORY: CategoryEncoder, Kind.WORDS: WordsEncoder}


def encoder_of(column: Column, position: int) -> Encoder:
    return _ENCODERS.get(column.kind, NumberEncoder)(column, position)
