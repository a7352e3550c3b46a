"""From the rows of one call to a checked `Table`, with all that is new in them."""

import bisect
import dataclasses
import functools
import math
import operator
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kerceptron._columns import sparse_part, words
from kerceptron._columns.cells import (
    CellError,
    NumericCells,
    check_lengths,
    first_rows,
    numbers_of,
)
from kerceptron._columns.changes import Changes
from kerceptron._columns.errors import SHOWN, name_difference, naming, too_large
from kerceptron._columns.kinds import Column, Kind
from kerceptron._columns.schema import MOST_SPARSE_COLUMNS, WIDTH_WITH_WORDS, Schema
from kerceptron._columns.sources import FEW_ROWS, Records, Source, as_source, one_source
from kerceptron._columns.sparse_rows import SparseRows, entries_of
from kerceptron._columns.table import Table, first_beyond
from kerceptron._columns.values import FLOAT64, LARGEST, LAST_SECOND, NUMBER_TYPES, in_seconds
from kerceptron._columns.vocabulary import Arrival
from kerceptron._description import Array


class RowFiller:
    def __init__(self, schema: Schema) -> None:
        self._count, self._watched = schema.count, schema.first_values.values()
        self._pack: Any = struct.Struct(f"{self._count}d").pack_into
        self.first_beyond = first_beyond.unchecked(FLOAT64)  # it needs C-ordered float64
        self._codes = [
            (j, schema.vocabularies[j].cells)
            for j, column in enumerate(schema.dense)
            if column.kind is Kind.CATEGORY and column.format.is_plain
        ]
        numbers = len(schema.plain_columns) - len(schema.undecided_columns)
        self._fills = numbers + len(self._codes) == self._count and not schema.sparse_width
        self.takes_arrays = self._fills and not self._codes
        # With one key, `itemgetter` would return no tuple.
        has_keys = len(schema.positions) == self._count > 1
        self._all_values = operator.itemgetter(*schema.positions) if has_keys else None

    def fill(self, x: Any, cells: Array, learns: bool) -> bool:
        """Write the row. Returns whether it was such a one."""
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
            if len(x) != self._count or not self._fills:
                return False
            if self._codes:
                values = list(values)
                for j, known in self._codes:
                    values[j] = known[values[j]]
            if not NUMBER_TYPES.issuperset(map(type, values)):
                return False
            self._pack(cells, 0, *values)
        except (KeyError, TypeError, OverflowError, struct.error):
            return False
        return self.first_beyond(cells, LARGEST) < 0


def filler_of(schema: Schema) -> RowFiller:
    return schema.filler or vars(schema).setdefault("filler", RowFiller(schema))


def read(
    schema: Schema, X: Any, owner: str, position: int | None = None, may_ignore: bool = False
) -> Table:
    """Check all of X, and change nothing. `owner` names the estimator in errors.

    To learn, pass the `position` of the first row in its stream, and `commit` the rows learned.
    `may_ignore` says that the user needs no warning of a key or a value that has no room.
    """
    filler = filler_of(schema)
    if type(X) is np.ndarray and X.shape[1:] == (schema.count,) and X.dtype.kind in "biuf":
        cells = np.ascontiguousarray(X, FLOAT64) if len(X) <= FEW_ROWS else X
        is_ready = filler.takes_arrays and (position is None or not schema.first_values)
        is_ready &= cells.dtype is FLOAT64 and cells.flags.c_contiguous
        if is_ready and filler.first_beyond(cells, LARGEST) < 0:
            return Table(cells)
    elif type(X) is list and len(X) == 1:
        cells = np.empty((1, schema.count))
        if filler.fill(X[0], cells, learns=position is not None):
            return Table(cells)
    return _Reading(schema, owner, position).table(as_source(X), may_ignore)


def read_one(
    schema: Schema, x: Any, owner: str, position: int | None = None, may_ignore: bool = False
) -> Table:
    """`read`, for a row by itself."""
    if filler_of(schema).fill(x, cells := np.empty((1, schema.count)), position is not None):
        return Table(cells)
    return _Reading(schema, owner, position).table(one_source(x), may_ignore)


class _Joining:
    """What a call brings to one vocabulary, which joins as its rows are learned."""

    def __init__(self, join: Callable[..., None], arrivals: list[Arrival], rows: Any) -> None:
        """`rows` has the row of each place."""
        self._join, self._arrivals, self._rows = join, arrivals, rows

    def __call__(self, learned: int) -> None:
        count = bisect.bisect_left(self._arrivals, learned, key=lambda x: self._rows[x.place])
        self._join(self._arrivals[:count])
        del self._arrivals[:count]


class _Reading:
    """One call's rows, column by column."""

    def __init__(self, schema: Schema, owner: str, position: int | None) -> None:
        self._columns = schema  # before the first row
        self._owner, self._position, self._learns = owner, position or 0, position is not None
        self._ignored: list[str] = []
        self._entries: list[SparseRows] = []  # of each column of words
        self._news: list[Callable[[int], None]] = []

    def table(self, source: Source, may_ignore: bool) -> Table:
        table = self._table(source.as_dicts() if self._columns.is_keyed else source)
        table.ignored, table.news = () if may_ignore else self._ignored, self._news
        return table

    def _table(self, source: Source) -> Table:
        model = self._columns
        by_key = source.keys is not None and (model.is_keyed or isinstance(source, Records))
        if not by_key:
            self._check_shape(source)
        if model.sparse_width and not model.is_keyed:
            return self._of_matrix(sparse_part.all_sparse(source, model.sparse_width))
        given = _positions(source) if by_key else None
        columns = self._columns = _formatted(model, source, given)
        changes = Changes(columns, self._position)
        is_ordered = given is None or isinstance(source, Records) or source.keys == changes.names
        is_few = is_ordered and 0 < source.shape[0] <= FEW_ROWS
        are_numbers = filler_of(columns).takes_arrays and not isinstance(source, Records)
        flat = source.flat(changes.names) if is_few and not are_numbers else None
        if self._learns and columns.is_additive:
            changes.follow(source, given, flat)
            self._news += [changes.commit] * changes.is_watching
        dense_names = set(changes.names) if changes.courses else columns.positions
        others = {key: place for key, place in (given or {}).items() if key not in dense_names}
        self._note_others(others, source)
        hashed = [self._hashed(source, others, changes)] if changes.is_sparse else []
        cells = self._few(flat, source.shape[0]) if flat and not changes.courses else None
        cells = self._dense(source, given, changes) if cells is None else cells
        table = Table(cells, None, changes.by_row())
        if hashed or self._entries or columns.word_columns:  # a call may lack a column of words
            parts = [*hashed, *self._entries] or [sparse_part.joined([{}] * source.shape[0])]
            has_words = self._entries or columns.word_columns
            table.entries = functools.reduce(SparseRows.beside, parts)
            table.sparse_width = WIDTH_WITH_WORDS if has_words else MOST_SPARSE_COLUMNS
        if self._learns and columns is not model:
            table.changes = {0: columns, **table.changes}
        return self._checked(table, changes.names)

    def _note_others(self, others: dict[Hashable, int], source: Source) -> None:
        """Of keys that are no dense columns."""
        schema = self._columns
        if others and not schema.is_named:
            raise ValueError(
                f"this model's columns have no names, so {next(iter(others))!r} is none of them: "
                "pass a sequence, or a dict by the columns' numbers"
            )
        known = source.shape[1] - len(others)
        if schema.is_keyed:  # a dict of words may well have only new ones
            is_misspelt = not (known or isinstance(source, Records) or schema.sparse_width)
        else:
            is_misspelt = known < schema.count
        if not schema.is_open if self._learns else is_misspelt:
            self._ignored += [f"the key {key!r}" for key in others]

    # The sparse part.

    def _large(self, entries: SparseRows) -> dict[int, int]:
        """The sparse columns that this call makes dense, with their rows."""
        schema = self._columns
        room = schema.room_to_scale if self._learns else 0
        return sparse_part.first_large(entries, set(schema.sparse_indices), room) if room else {}

    def _of_matrix(self, matrix: Any) -> Table:
        changes = Changes(self._columns, self._position)
        large = self._large(SparseRows(matrix.indptr, matrix.indices, matrix.data))
        rows = matrix.shape[0]
        for index, row in large.items():
            changes.scale(index, row)
        if not changes.names:
            return Table(np.zeros((rows, 0)), matrix)
        starts = dict.fromkeys(self._columns.sparse_indices, 0) | large
        entries, taken = sparse_part.split(entries_of(matrix, 0, rows), starts)
        if rows <= FEW_ROWS:
            (cells := np.zeros((rows, len(starts))))[taken[1]] = taken[0]
        else:
            cells = sparse.csr_array(taken, (rows, len(starts)))
        table = Table(cells, None, changes.by_row())
        table.entries, table.sparse_width = entries, matrix.shape[1]
        return table

    def _hashed(self, source: Source, others: dict[Hashable, int], changes: Changes) -> SparseRows:
        entries = sparse_part.hashed_keys(source, others)
        large = self._large(entries)
        keys = {sparse_part.hashed(key): key for key in (others if large else ())}
        for index, row in large.items():
            changes.scale(keys[index], row)
        return sparse_part.split(entries, large)[0] if large else entries

    # The dense cells.

    def _few(self, flat: list[Any], rows: int) -> Array | None:
        """From their values, row after row. None leaves it to `_dense` to name a bad cell."""
        schema, count, news = self._columns, self._columns.count, len(self._news)
        try:
            hash(tuple(flat))  # a list is refused, though `float` may take it
            for j in schema.encoded_columns:
                flat[j::count] = self._encoded(j, schema.dense[j], flat[j::count], None, 0)
            return np.asarray(numbers_of(flat, strict=True)).reshape(rows, count)
        except (CellError, TypeError):
            del self._news[news:], self._entries[:]
            return None

    def _dense(self, source: Source, given: dict[Hashable, int] | None, changes: Changes) -> Any:
        """The columns of plain numbers are taken all at once, and then each other one."""
        dense, rows, courses = self._columns.dense, source.shape[0], changes.courses
        places: Sequence[Any] = range(len(dense))
        plain: Sequence[int] = self._columns.plain_columns
        if given is not None or courses:
            places = places if given is None else list(map(given.get, changes.names))
            changed = {j for j in courses if not all(x.takes_numbers for x in courses[j].values())}
            plain = [j for j in plain if places[j] is not None and j not in changed]
        numbers = source.plain_numbers([places[j] for j in plain]) if plain else None
        if numbers is not None and len(plain) == len(places):
            return numbers
        values = np.full((len(places), rows), math.nan)  # filled by column, and taken by row
        if numbers is not None:
            values[list(plain)] = (numbers.toarray() if sparse.issparse(numbers) else numbers).T
        for j in sorted({*range(len(places))}.difference(() if numbers is None else plain)):
            course = ({0: dense[j]} if j < len(dense) else {}) | courses.get(j, {})
            for (row, column), stop in zip(course.items(), [*list(course)[1:], rows], strict=True):
                if places[j] is not None:
                    with naming(column.name, self._columns.is_keyed, row):
                        values[j, row:stop] = self._cells(j, column, source, places[j], row, stop)
        return values.T

    def _cells(
        self, j: int, column: Column, source: Source, place: int, start: int, stop: int
    ) -> Any:
        cells = source.cells(place)
        cells = cells if stop - start == source.shape[0] else cells.part(start, stop)
        if isinstance(cells, NumericCells) and column.vocabulary is None:
            numbers = cells.formatted(column.format).numbers()
            return in_seconds(numbers.astype(FLOAT64)) if column.kind is Kind.TIME else numbers
        with cells.rows_named():
            found = self._encoded(j, column, *cells.factors, start)
        return np.asarray(found, FLOAT64)[cells.factors[1]]

    def _encoded(
        self, j: int, column: Column, values: list[Any], places: Array | None, start: int
    ) -> Any:
        """The cells of some values: each row's from `start` on, or those at the rows' `places`."""
        _, kind, vocabulary, format = column
        if kind is Kind.WORDS:
            check_lengths(values)
        if not format.is_plain:
            values = list(map(format.standard if vocabulary is None else format.word, values))
        if vocabulary is None:
            numbers = numbers_of(values, strict=kind is not Kind.UNDECIDED)
            is_late = kind is Kind.TIME and (
                places is not None or any(abs(x) > LAST_SECOND for x in numbers)
            )
            return in_seconds(np.asarray(numbers)) if is_late else numbers

        def expect(join: Callable[..., None], arrivals: list[Arrival]) -> None:
            if arrivals:
                rows = (
                    range(start, start + len(values))
                    if places is None
                    else start + first_rows(places)
                )
                self._news.append(_Joining(join, arrivals, rows))

        if isinstance(vocabulary, words.Words):  # it reaches to the last row, as its kind is final
            known = vocabulary.words if self._learns else None
            entries, values, new_words = words.split(values, j, known)
            entries = (
                entries if places is None or len(places) == len(values) else entries.take(places)
            )
            indptr = np.pad(entries.indptr, (start, 0)) if start else entries.indptr
            self._entries.append(SparseRows(indptr, *entries[1:]))
            expect(vocabulary.join_words, new_words)
        cells, arrivals = vocabulary.encode(values, self._learns)
        expect(vocabulary.join, arrivals)
        if self._learns and vocabulary.limit:
            lost = [value for value, cell in zip(values, cells, strict=True) if cell < 0]
            self._ignored += [f"the value {value!r} of {column.name!r}" for value in lost[:SHOWN]]
        return cells

    # Checks.

    def _check_shape(self, source: Source) -> None:
        schema = self._columns
        if source.keys is not None and source.keys == schema.names:
            return
        names, known = source.names, schema.names
        if names is not None and known is not None and names != known:
            raise ValueError(name_difference(names, known))
        # Names that are not all text may only be a container's own numbers, unless they are moved.
        labels, wanted = source.labels, schema.labels or tuple(map(str, known or ()))
        if labels and labels != wanted and sorted(labels) == sorted(wanted):
            raise ValueError(name_difference(labels, wanted))
        if source.shape[1] != schema.n_features:
            raise ValueError(
                f"X has {source.shape[1]} features, but {self._owner} is expecting "
                f"{schema.n_features} features as input."
            )

    def _checked(self, table: Table, names: list[Hashable]) -> Table:
        cells = table.values
        if type(cells) is np.ndarray and cells.dtype is FLOAT64 and cells.flags.forc:
            cells = cells if cells.flags.c_contiguous else cells.T  # which saves a frame a copy
            if filler_of(self._columns).first_beyond(cells, LARGEST) < 0:
                return table
        for part in table.parts():
            rows = table.take(part)
            row = first_beyond[FLOAT64](rows, LARGEST)
            if row >= 0:
                j = int(np.argmax(np.abs(rows[row]) > LARGEST))
                raise too_large(rows[row, j], part.start + row, names[j], self._columns.is_keyed)
        return table


def _formatted(schema: Schema, source: Source, given: dict[Hashable, int] | None) -> Schema:
    """With the source's formats, but for what the model has found by itself."""
    if not source.formats:
        return schema
    dense = []
    for j, column in enumerate(schema.dense):
        own = column.format
        format = source.formats.get(j if given is None else given.get(column.name, -1), own)
        format = dataclasses.replace(format, guess=own.guess, is_ignored=own.is_ignored)
        dense.append(column._replace(format=format))
    is_same = tuple(dense) == schema.dense
    return schema if is_same else dataclasses.replace(schema, dense=tuple(dense))


def _positions(source: Source) -> dict[Hashable, int]:
    positions = {key: place for place, key in enumerate(source.keys or ())}
    if len(positions) < source.shape[1]:
        raise ValueError("X has two columns of one name, and this model goes by their names")
    return positions
