"""The dense cells of a call: where its container has them, and their way through the encoders."""

import functools
import math
import operator
import struct
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kerceptron._columns.cells import CellError, numbers_of
from kerceptron._columns.changes import Changes, FirstValues
from kerceptron._columns.encoders import News, encoder_of
from kerceptron._columns.errors import name_difference, naming, too_large
from kerceptron._columns.kinds import Column, Kind
from kerceptron._columns.sources import FEW_ROWS, Records, Source
from kerceptron._columns.table import Table, first_beyond
from kerceptron._columns.values import LARGEST, NUMBER_TYPES
from kerceptron._description import FLOAT64, Array


class Layout:
    def __init__(self, source: Source, positions: Mapping[Hashable, int], by_key: bool) -> None:
        """`positions` are those of the schema's dense columns, by name."""
        self._like = type(source), source.keys, source.fields, source.shape[1]
        self._positions = positions
        self.given: dict[Hashable, int] | None = None  # each key's place, if it goes by keys
        self.others: dict[Hashable, int] = {}  # likewise, of those that are no dense columns
        self.is_in_order = not by_key or isinstance(source, Records) or source.keys == [*positions]
        if by_key:
            self.given = given = {key: place for place, key in enumerate(source.keys or ())}
            self.others = {key: place for key, place in given.items() if key not in positions}
            if len(given) < source.shape[1]:
                raise ValueError(
                    "X has two columns of one name, and this model goes by their names"
                )

    def fits(self, source: Source) -> bool:
        return self._like == (type(source), source.keys, source.fields, source.shape[1])

    @functools.cached_property
    def places(self) -> Sequence[int | None]:
        """Of each dense column in the container, if it is there."""
        if self.given is None:
            return range(len(self._positions))
        return list(map(self.given.get, self._positions))

    @staticmethod
    def check_order(
        source: Source,
        known: list[str] | None,
        labels: tuple[str, ...] | None,
        width: int,
        owner: str,
    ) -> None:
        """For a container that goes by position, against the schema's names, labels and width."""
        if source.keys is not None and source.keys == known:
            return
        if (names := source.names) is not None and known is not None and names != known:
            raise ValueError(name_difference(names, known))
        # Names that are not all text may only be a container's own numbers, unless they are moved.
        given, wanted = source.labels, labels or tuple(map(str, known or ()))
        if given and given != wanted and sorted(given) == sorted(wanted):
            raise ValueError(name_difference(given, wanted))
        if source.shape[1] != width:
            raise ValueError(
                f"X has {source.shape[1]} features, but {owner} is expecting {width} features as "
                "input."
            )


_FILLED_ROWS = 8  # so many are read faster one by one


class DensePart:
    def __init__(
        self,
        columns: tuple[Column, ...],
        watched: Mapping[Hashable, FirstValues],
        is_keyed: bool,
        has_sparse_part: bool,
    ) -> None:
        self._columns, self._count, self._is_keyed = columns, len(columns), is_keyed
        self._names, self._watched = [column.name for column in columns], watched.values()
        self._encoders = list(map(encoder_of, columns, range(self._count)))
        self._plain = [j for j, column in enumerate(columns) if column.takes_numbers]
        # Numbers in a plain format need no more than `numbers_of`.
        self._encoded = [
            (j, self._encoders[j])
            for j, column in enumerate(columns)
            if column.kind is not Kind.NUMBER or not column.format.is_plain
        ]
        # NumPy converts NaN several times as fast as None.
        self._absent = {x.name: math.nan if x.kind is Kind.NUMBER else None for x in columns}
        kinds = {column.kind for column in columns}
        self._fills = not (has_sparse_part or Kind.WORDS in kinds)
        self._is_undecided = Kind.UNDECIDED in kinds
        self._takes_arrays = self._fills and len(self._plain) == self._count
        self._pack: Any = struct.Struct(f"{self._count}d").pack_into
        self._first_beyond = first_beyond.unchecked(FLOAT64)  # it needs C-ordered float64
        # With one key, `itemgetter` would return no tuple.
        has_keys = len({*self._names}) == self._count > 1
        self._all_values = operator.itemgetter(*self._names) if has_keys else None

    # Rows that bring nothing new, and need no `Source`.

    def fill(self, x: Any, cells: Array, learns: bool, row: int = 0) -> bool:
        """Write such a row. Returns whether it was one."""
        if not self._fills or (learns and self._is_undecided):
            return False
        if learns and self._watched and any(x.kind is not Kind.CATEGORY for x in self._watched):
            return False
        kind = type(x)
        try:
            if kind is dict and self._all_values:
                values = self._all_values(x)
            elif kind is list or kind is tuple:
                values = x
            elif kind is np.ndarray and x.ndim == 1 and x.dtype.kind == "f":
                values = x.tolist()
            else:
                return False
            if len(x) != self._count:
                return False
            if self._encoded:
                values = list(values)
                for j, encoder in self._encoded:
                    values[j] = encoder.of_known(values[j], learns)
            if not NUMBER_TYPES.issuperset(map(type, values)):
                values = [math.nan if value is None else value for value in values]
                if not NUMBER_TYPES.issuperset(map(type, values)):
                    return False
            self._pack(cells, 8 * self._count * row, *values)
        except (KeyError, CellError, TypeError, OverflowError, struct.error):
            return False
        return self._first_beyond(cells, LARGEST) < 0

    def ready(self, X: Any, learns: bool) -> Array | None:
        """The cells of an array, or of a short list, of such rows."""
        if type(X) is list and 0 < len(X) <= _FILLED_ROWS:
            cells = np.zeros((len(X), self._count))
            for row, x in enumerate(X):
                if not self.fill(x, cells, learns, row):
                    return None
            return cells
        if type(X) is not np.ndarray or X.shape[1:] != (self._count,) or X.dtype.kind not in "biuf":
            return None
        if not self._takes_arrays or (learns and (self._watched or self._is_undecided)):
            return None
        cells = np.ascontiguousarray(X, FLOAT64) if len(X) <= FEW_ROWS else X
        is_ready = cells.dtype is FLOAT64 and cells.flags.c_contiguous
        return cells if is_ready and self._first_beyond(cells, LARGEST) < 0 else None

    # Any rows.

    def flat(self, source: Source, layout: Layout) -> list[Any] | None:
        """The values, row after row, if the rows are few and that is the quickest way."""
        if not (layout.is_in_order and 0 < source.shape[0] <= FEW_ROWS):
            return None
        are_numbers = self._takes_arrays and not isinstance(source, Records)
        return None if are_numbers else source.flat(self._absent)

    def table(
        self, source: Source, layout: Layout, flat: Any, changes: Changes | None, news: News
    ) -> Table:
        changes = changes if changes and changes.courses else None
        cells = self._of_few(flat, source.shape[0], news) if flat and not changes else None
        table = Table(self._of_many(source, layout, changes, news) if cells is None else cells)
        table.ignored, table.news = news.ignored, news.joinings
        self._check(table, changes)
        return table

    def _of_few(self, flat: list[Any], rows: int, news: News) -> Array | None:
        """None leaves it to `_of_many` to name a bad cell."""
        own, count = News(news.learns), self._count
        try:
            hash(tuple(flat))  # a list is refused, though `float` may take it
            for j, encoder in self._encoded:
                flat[j::count] = encoder.of_values(flat[j::count], own)
            cells = np.asarray(numbers_of(flat, strict=True)).reshape(rows, count)
        except (CellError, TypeError):
            return None
        news.entries += own.entries
        news.ignored += own.ignored
        news.joinings += own.joinings
        return cells

    def _of_many(self, source: Source, layout: Layout, changes: Changes | None, news: News) -> Any:
        """The columns of plain numbers are taken all at once, and then each other one."""
        rows, courses = source.shape[0], changes.courses if changes else {}
        places: Sequence[Any] = layout.places
        plain = self._plain
        if changes and layout.given is not None:
            places = [*places, *(layout.given[column.name] for column in changes.added)]
        if changes or layout.given is not None:
            changed = {j for j in courses if not all(x.takes_numbers for x in courses[j].values())}
            plain = [j for j in plain if places[j] is not None and j not in changed]
        is_whole = len(plain) == len(places)
        taken = places if is_whole else [places[j] for j in plain]
        numbers = source.plain_numbers(taken) if plain else None
        if numbers is not None and is_whole:
            return numbers
        values = np.empty((len(places), rows))  # filled by column, and taken by row
        if numbers is not None:
            values[plain] = (numbers.toarray() if sparse.issparse(numbers) else numbers).T
        for j in sorted({*range(len(places))}.difference(() if numbers is None else plain)):
            if places[j] is None:
                values[j] = math.nan
            elif j in courses:
                self._of_course(source, places[j], j, courses[j], values[j], news)
            else:
                with naming(self._names[j], self._is_keyed):
                    values[j] = self._encoders[j].of_cells(source.cells(places[j]), news)
        return values.T

    def _of_course(
        self, source: Source, place: int, j: int, course: dict[int, Column], out: Array, news: News
    ) -> None:
        """Each stretch of rows by what the column is there."""
        course, out[:] = ({0: self._columns[j]} if j < self._count else {}) | course, math.nan
        for (row, column), stop in zip(course.items(), [*list(course)[1:], len(out)], strict=True):
            with naming(column.name, self._is_keyed, row):
                cells = source.cells(place)
                cells = cells if stop - row == len(out) else cells.take(slice(row, stop))
                out[row:stop] = encoder_of(column, j).of_cells(cells, news, row)

    def _check(self, table: Table, changes: Changes | None) -> None:
        cells = table.values
        if type(cells) is np.ndarray and len(cells) <= FEW_ROWS:
            cells = table.values = np.ascontiguousarray(cells, FLOAT64)
        if type(cells) is np.ndarray and cells.dtype is FLOAT64 and cells.flags.forc:
            cells = cells if cells.flags.c_contiguous else cells.T  # which saves a frame a copy
            if self._first_beyond(cells, LARGEST) < 0:
                return
        columns = [*self._columns, *(changes.added if changes else ())]
        for part in table.parts():
            rows = table.take(part)
            row = first_beyond[FLOAT64](rows, LARGEST)
            if row >= 0:
                j = int(np.argmax(np.abs(rows[row]) > LARGEST))
                raise too_large(rows[row, j], part.start + row, columns[j].name, self._is_keyed)
