"""From the rows of one call to a checked `Table`, with all that is new in them."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from scipy import sparse

from kerceptron._description import Array
from kerceptron._inputs import sparse_part
from kerceptron._inputs.cells import Cells, first_rows
from kerceptron._inputs.changes import Changes
from kerceptron._inputs.column import Column, Kind
from kerceptron._inputs.columns import WIDTH_WITH_WORDS, Columns
from kerceptron._inputs.errors import HOW_TO_DECLARE as HOW_TO_DECLARE
from kerceptron._inputs.errors import SHOWN, name_difference, naming, too_large
from kerceptron._inputs.first_values import Watch
from kerceptron._inputs.formats import Format
from kerceptron._inputs.rows import RowReader
from kerceptron._inputs.sources import Records, Source, as_source, one_source
from kerceptron._inputs.sparse_rows import SparseRows, entries_of
from kerceptron._inputs.table import Table, first_beyond
from kerceptron._inputs.values import FLOAT64, LARGEST, in_seconds
from kerceptron._inputs.vocabulary import UNSEEN
from kerceptron._inputs.words import Words


def read(
    columns: Columns, X: Any, owner: str, position: int | None = None, may_ignore: bool = False
) -> Table:
    """Check all of X. `owner` names the estimator in errors.

    To learn, pass the `position` of the first row in its stream: new categories then join at once.
    `may_ignore` says that the user needs no warning of a key or a value that has no room.
    """
    table = reader_of(columns).few(X, position, may_ignore)
    return table or _Reading(columns, owner, position).table(as_source(X), may_ignore)


def read_one(
    columns: Columns, x: Any, owner: str, position: int | None = None, may_ignore: bool = False
) -> Table:
    """`read`, for a row by itself."""
    table = reader_of(columns).one(x, position, may_ignore)
    return table or _Reading(columns, owner, position).table(one_source(x), may_ignore)


def reader_of(columns: Columns) -> RowReader:
    return columns.reader or vars(columns).setdefault("reader", RowReader(columns))


class _Reading:
    """One call's rows, column by column."""

    def __init__(self, columns: Columns, owner: str, position: int | None) -> None:
        self._columns = columns  # before the first row
        self._owner = owner
        self._learns = position is not None
        self._ignored: list[str] = []
        self._entries: list[SparseRows] = []  # of each column of words
        self._watch = Watch(columns.first_values, position or 0)
        self._undo: list[Callable[[int], None]] = [self._watch.take_back]

    def table(self, source: Source, may_ignore: bool) -> Table:
        try:
            table = self._table(source.as_dicts() if self._columns.is_keyed else source)
            if self._learns:
                self._watch.finish(source.shape[0])
        except BaseException:
            for undo in self._undo:
                undo(0)
            raise
        table.ignored = () if may_ignore else self._ignored
        table.undo = self._undo if self._learns else ()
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
        changes = Changes(columns, self._watch)
        if self._learns and columns.is_additive:
            changes.follow(source, given)
        dense_names = set(changes.names)
        others = {key: place for key, place in (given or {}).items() if key not in dense_names}
        self._note_others(others, source)
        hashed = self._hashed(source, others, changes) if changes.is_sparse else None
        table = Table(self._dense(source, given, changes), hashed, changes.by_row())
        if self._entries or columns.word_columns:
            table = _with_words(table, self._entries)
        if self._learns and columns is not model:
            table.changes = {0: columns, **table.changes}
        return self._checked(table, changes.names)

    def _note_others(self, others: dict[Hashable, int], source: Source) -> None:
        """Of keys that are no dense columns."""
        columns = self._columns
        if others and not columns.is_named:
            raise ValueError(
                f"this model's columns have no names, so {next(iter(others))!r} is none of them: "
                "pass a sequence, or a dict by the columns' numbers"
            )
        known = source.shape[1] - len(others)
        if columns.is_keyed:  # a dict of words may well have only new ones
            is_misspelt = not (known or isinstance(source, Records) or columns.sparse_width)
        else:
            is_misspelt = known < columns.count
        if not columns.is_open if self._learns else is_misspelt:
            self._ignored += [f"the key {key!r}" for key in others]

    # The sparse part.

    def _large(self, matrix: Any) -> dict[int, int]:
        """The sparse columns that this call makes dense, with their rows."""
        columns = self._columns
        room = columns.room_to_scale if self._learns else 0
        return sparse_part.first_large(matrix, set(columns.sparse_indices), room)

    def _of_matrix(self, matrix: Any) -> Table:
        changes = Changes(self._columns, self._watch)
        large, rows = self._large(matrix), matrix.shape[0]
        for index, row in large.items():
            changes.scale(index, row)
        if not changes.names:
            return Table(np.zeros((rows, 0)), matrix)
        starts = dict.fromkeys(self._columns.sparse_indices, 0) | large
        entries, taken = sparse_part.split(entries_of(matrix, 0, rows), starts)
        table = Table(sparse.csr_array(taken, (rows, len(starts))), None, changes.by_row())
        table.entries, table.sparse_width = entries, matrix.shape[1]
        return table

    def _hashed(self, source: Source, others: dict[Hashable, int], changes: Changes) -> Any:
        matrix = sparse_part.hashed_keys(source, others)
        large = self._large(matrix)
        if not large:
            return matrix
        keys = {sparse_part.hashed(key): key for key in others}
        for index, row in large.items():
            changes.scale(keys[index], row)
        entries, _ = sparse_part.split(entries_of(matrix, 0, source.shape[0]), large)
        return sparse.csr_array(entries[::-1], matrix.shape)

    # The dense cells.

    def _dense(self, source: Source, given: dict[Hashable, int] | None, changes: Changes) -> Any:
        dense, rows = self._columns.dense, source.shape[0]
        later = (column for course in changes.courses.values() for column in course.values())
        if (
            given is None
            and source.matrix is not None
            and all(map(_takes_numbers, [*dense, *later]))
        ):
            return source.matrix
        # Filled column by column, and taken row by row in slices.
        values = np.full((rows, len(changes.names)), math.nan, order="F")
        for j, name in enumerate(changes.names):
            place = j if given is None else given.get(name)
            if place is None:
                continue
            cells = source.cells(place)
            course = ({0: dense[j]} if j < len(dense) else {}) | changes.courses.get(j, {})
            for (row, column), stop in zip(course.items(), [*list(course)[1:], rows], strict=True):
                with naming(name, self._columns.is_keyed, row):
                    part = cells if stop - row == rows else cells.part(row, stop)
                    if isinstance(column.vocabulary, Words):
                        values[row:stop, j] = self._texts(
                            j, column.vocabulary, column.format, part, row
                        )
                    else:
                        values[row:stop, j] = self._cells(column, part, row)
        return values

    def _texts(self, j: int, words: Words, format: Format, cells: Cells, start: int) -> Array:
        """They reach to the last row, since their kind is final. Their entries are put aside."""
        cells.check_lengths()
        distinct, places = cells.formatted(format, as_words=True).factors
        rows = (start + first_rows(places)).tolist() if self._learns else None
        found, entries, undo = words.read(distinct, j, rows)
        self._undo += undo
        entries = entries if len(distinct) == len(places) else entries.take(places)
        self._entries.append(entries._replace(indptr=np.pad(entries.indptr, (start, 0))))
        return np.array(found, FLOAT64)[places]

    def _cells(self, column: Column, cells: Cells, start: int) -> Array:
        vocabulary = column.vocabulary
        cells = cells.formatted(column.format, as_words=vocabulary is not None)
        if vocabulary is None:
            numbers = cells.numbers(strict=column.kind is not Kind.UNDECIDED)
            return in_seconds(numbers.astype(FLOAT64)) if column.kind is Kind.TIME else numbers
        distinct, places = cells.factors
        known = map(vocabulary.cells.get, distinct, itertools.repeat(-math.inf))
        found = np.fromiter(known, FLOAT64, len(distinct))
        unknown = np.flatnonzero(found < 0)
        values = [distinct[place] for place in unknown.tolist()]
        if self._learns and values:
            rows = start + first_rows(places)[unknown]
            found[unknown] = self._learn(column, values, rows.tolist())
        else:
            found[unknown] = list(map(vocabulary.cell, values))
        return found[places]

    def _learn(self, column: Column, values: list[Any], rows: list[int]) -> list[float]:
        vocabulary = column.vocabulary
        assert vocabulary is not None
        cells: list[float] = []
        codes: list[int] = []
        self._undo.append(functools.partial(vocabulary.take_back, codes, rows))
        for value in values:
            cell, is_new = vocabulary.learn(value)
            codes.append(int(cell) if is_new else UNSEEN)
            cells.append(cell)
        lost = [value for value, cell in zip(values, cells, strict=True) if cell < 0]
        self._ignored += [f"the value {value!r} of {column.name!r}" for value in lost[:SHOWN]]
        return cells

    # Checks.

    def _check_shape(self, source: Source) -> None:
        columns = self._columns
        names, known = source.names, columns.names
        if names is not None and known is not None and names != known:
            raise ValueError(name_difference(names, known))
        # Names that are not all text may only be a container's own numbers, unless they are moved.
        labels, wanted = source.labels, columns.labels or tuple(map(str, known or ()))
        if labels and labels != wanted and sorted(labels) == sorted(wanted):
            raise ValueError(name_difference(labels, wanted))
        if source.shape[1] != columns.n_features:
            raise ValueError(
                f"X has {source.shape[1]} features, but {self._owner} is expecting "
                f"{columns.n_features} features as input."
            )

    def _checked(self, table: Table, names: list[Hashable]) -> Table:
        by_column = Table(table.values.T).whole  # as a frame's cells lie, which saves a copy
        if by_column is not None and first_beyond[FLOAT64](by_column, LARGEST) < 0:
            return table
        for part in table.parts():
            rows = table.take(part)
            row = first_beyond[FLOAT64](rows, LARGEST)
            if row >= 0:
                j = int(np.argmax(np.abs(rows[row]) > LARGEST))
                raise too_large(rows[row, j], part.start + row, names[j], self._columns.is_keyed)
        return table


def _with_words(table: Table, words: list[SparseRows]) -> Table:
    """A call may lack a column of words, and so have no entries."""
    none = SparseRows(np.zeros(table.shape[0] + 1, np.int64), np.zeros(0, np.int64), np.zeros(0))
    parts = list(filter(None, [table.take_sparse(slice(None)), *words])) or [none]
    table = Table(table.values, None, table.changes)
    table.entries, table.sparse_width = functools.reduce(SparseRows.beside, parts), WIDTH_WITH_WORDS
    return table


def _takes_numbers(column: Column) -> bool:
    """Whether a number is its own cell."""
    return column.kind in (Kind.NUMBER, Kind.UNDECIDED) and not column.format.changes_numbers


def _formatted(columns: Columns, source: Source, given: dict[Hashable, int] | None) -> Columns:
    """With the source's formats, but for what the model has found by itself."""
    if not source.formats:
        return columns
    dense = []
    for j, column in enumerate(columns.dense):
        own = column.format
        format = source.formats.get(j if given is None else given.get(column.name, -1), own)
        format = dataclasses.replace(format, guess=own.guess, is_ignored=own.is_ignored)
        dense.append(column._replace(format=format))
    is_same = tuple(dense) == columns.dense
    return columns if is_same else dataclasses.replace(columns, dense=tuple(dense))


def _positions(source: Source) -> dict[Hashable, int]:
    positions = {key: place for place, key in enumerate(source.keys or ())}
    if len(positions) < source.shape[1]:
        raise ValueError("X has two columns of one name, and this model goes by their names")
    return positions
