"""The short way for a few rows. It takes ordinary ones, and leaves all others to `reading`.

So it raises no error of its own: whatever is wrong with a row, `reading` says.
"""

import functools
import itertools
import math
import operator
import re
import struct
from collections.abc import Callable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import csr_array, csr_matrix

from kerceptron._description import Array
from kerceptron._inputs.cells import CellError, cell_number
from kerceptron._inputs.column import Kind
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.first_values import Watch
from kerceptron._inputs.sources import is_pandas_frame
from kerceptron._inputs.sparse_part import UNSCALED, hashed_row, joined, split
from kerceptron._inputs.sparse_rows import SparseRows, entries_of
from kerceptron._inputs.table import Table, first_beyond
from kerceptron._inputs.values import (
    FLOAT64,
    LARGEST,
    LAST_SECOND,
    NUMBER_TYPES,
    in_seconds,
    is_missing,
    to_number,
)
from kerceptron._inputs.vocabulary import Vocabulary
from kerceptron._inputs.words import Words, is_too_long

FEW_ROWS = 64
_ROW_TYPES = (dict, list, tuple)
_CATEGORICAL = re.compile("[Cc]ategor|Enum|dictionary")  # the names of such types


class _UnusualError(Exception):
    pass


class RowReader:
    """Each method returns None, having changed nothing, for rows that need a closer look."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.count = columns.count
        self.names = [column.name for column in columns.dense]
        # The columns in which a number is not its own cell.
        self.special = [
            (j, column)
            for j, column in enumerate(columns.dense)
            if column.kind is not Kind.NUMBER or not column.format.is_plain
        ]
        self._first_values = columns.first_values
        has_marks = any(column.format.changes_numbers for column in columns.dense)
        are_numbers = set(columns.kinds) == {Kind.NUMBER}
        self._is_plain = are_numbers and not (has_marks or columns.sparse_width)
        self._pack: Any = struct.Struct(f"{self.count}d").pack_into
        self._first_beyond = first_beyond.unchecked(FLOAT64)  # it needs C-ordered float64
        self._codes = [
            (j, column.vocabulary.cells)
            for j, column in self.special
            if column.kind is Kind.CATEGORY
            and column.format.is_plain
            and column.vocabulary is not None
        ]
        numbers = columns.kinds.count(Kind.NUMBER) * (not has_marks)
        self._fills = numbers + len(self._codes) == self.count and not columns.sparse_width
        # With one key, `itemgetter` would return no tuple.
        has_keys = len(columns.positions) == self.count > 1
        self._all_values = operator.itemgetter(*self.names) if has_keys else None

    def fill(self, x: Any, cells: Array, learns: bool) -> bool:
        """Write a whole row of numbers and known categories. Returns whether it was one."""
        if not self._fills or (learns and self._first_values):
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
            if len(x) != self.count:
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
        return self._first_beyond(cells, LARGEST) < 0

    def few(self, X: Any, position: int | None, may_ignore: bool) -> Table | None:
        """An array, a list, a DataFrame of pandas or Polars, or a CSR matrix."""
        if type(X) is np.ndarray:
            if X.ndim != 2 or X.shape[1] != self.count:
                return None
            if self._is_plain and (position is None or not self._first_values):
                if X.dtype is FLOAT64 and X.flags.c_contiguous:
                    return Table(X) if self._first_beyond(X, LARGEST) < 0 else None
                if len(X) <= FEW_ROWS and X.dtype.kind in "biuf":
                    return self._checked(np.array(X, FLOAT64, order="C"))
            if len(X) > FEW_ROWS or X.dtype.kind not in "biufOU":
                return None
            return self._by_rows(X.tolist(), "", position, may_ignore)
        if type(X) is list:
            if not 0 < len(X) <= FEW_ROWS or len(set(map(type, X))) > 1:
                return None
            if len(X) == 1:
                return self.one(X[0], position, may_ignore) if type(X[0]) in _ROW_TYPES else None
            return self._by_rows(X, "text" if type(X[0]) is dict else "", position, may_ignore)
        if _is_csr(X):
            return self._matrix(X, position)
        return self._frame(X, position, may_ignore)

    def one(self, x: Any, position: int | None, may_ignore: bool) -> Table | None:
        """A dict, a sequence of cells, or a CSR matrix of one row."""
        if type(x) is np.ndarray:
            return self.few(x[None], position, may_ignore)
        if type(x) not in _ROW_TYPES:
            if isinstance(x, Mapping):
                return self.one(dict(x), position, may_ignore)
            return self._matrix(x, position) if _is_csr(x) and x.shape[0] == 1 else None
        if self.fill(x, cells := np.empty((1, self.count)), learns=position is not None):
            return Table(cells)
        return self._by_rows([x], "text" if type(x) is dict else "", position, may_ignore)

    def _checked(self, cells: Array) -> Table | None:
        return Table(cells) if self._first_beyond(cells, LARGEST) < 0 else None

    def _matrix(self, X: Any, position: int | None) -> Table | None:
        columns = self.columns
        is_usual = X.ndim == 2 and X.shape[1] == columns.sparse_width and X.dtype.kind in "biuf"
        if not is_usual or columns.is_keyed or X.shape[0] > FEW_ROWS or not X.has_canonical_format:
            return None
        cells, entries = np.zeros((X.shape[0], self.count)), entries_of(X, 0, X.shape[0])
        if self.count:
            entries, (values, places) = split(entries, dict.fromkeys(columns.sparse_indices, 0))
            cells[places] = values
        return self._with_entries(self._checked(cells), entries, position)

    def _with_entries(
        self, table: Table | None, entries: SparseRows, position: int | None
    ) -> Table | None:
        bound = UNSCALED if position is not None and self.columns.room_to_scale else LARGEST
        if table is None or self._first_beyond(entries.values[None], bound) >= 0:
            return None
        table.entries, table.sparse_width = entries, self.columns.entry_width
        return table

    def _frame(self, X: Any, position: int | None, may_ignore: bool) -> Table | None:
        columns, is_pandas = self.columns, is_pandas_frame(X)
        if not (is_pandas or nw.dependencies.is_polars_dataframe(X)) or len(X) > FEW_ROWS:
            return None
        names = _listed(X.columns.array) if is_pandas else X.columns
        if columns.is_named:
            is_in_order = names == self.names
        else:
            is_in_order = columns.labels is None or columns.labels == tuple(map(str, names))
        if not is_in_order:
            is_known = columns.sparse_width or not columns.positions.keys().isdisjoint(names)
            if not (columns.is_keyed and is_known and len(set(names)) == len(names)):
                return None
        is_watched = position is not None and bool(self._first_values or columns.undecided_columns)
        if is_watched and any(_CATEGORICAL.match(str(dtype)) for dtype in X.dtypes):
            return None
        if is_pandas and is_in_order and self._is_plain and not (is_watched or columns.is_keyed):
            return self.few(X.to_numpy(), position, may_ignore)
        rows = _pandas_rows(X) if is_pandas else X.rows()
        if not is_in_order or columns.sparse_width:
            rows = [dict(zip(names, row, strict=True)) for row in rows] if columns.is_keyed else []
        return self._by_rows(rows, "text", position, may_ignore)

    def _by_rows(
        self, rows: list[Any], declared: str, position: int | None, may_ignore: bool
    ) -> Table | None:
        """The rows are all of one type."""
        if not rows or type(rows[0]) not in _ROW_TYPES:
            return None
        call, table = _Call(self, position, may_ignore), None
        try:
            cells = np.array(call.cells(rows, declared), FLOAT64).reshape(len(rows), self.count)
            if self.columns.sparse_width:
                call.entries.insert(
                    0, joined([hashed_row(x, self.columns.positions) for x in rows])
                )
            if call.entries:
                entries = functools.reduce(SparseRows.beside, call.entries)
                table = self._with_entries(self._checked(cells), entries, position)
            else:
                table = self._checked(cells)
        except (_UnusualError, CellError, TypeError, ValueError, OverflowError):
            pass
        finally:
            if table is None:
                call.take_back(0)
        if table and (call.added or call.watch or call.entries):
            table.undo = [call.take_back]
        return table


class _Call:
    """A few rows, cell by cell."""

    watch: Watch | None = None

    def __init__(self, reader: RowReader, position: int | None, may_ignore: bool) -> None:
        self._reader, self._position, self._may_ignore = reader, position, may_ignore
        self.added: list[tuple[Vocabulary, int, int]] = []  # with the code, and its row
        self.entries: list[SparseRows] = []  # for each column of words
        self._undo: list[Callable[[int], None]] = []

    def take_back(self, learned: int) -> None:
        for vocabulary in {each[0] for each in self.added}:
            vocabulary.drop([c for v, c, row in self.added if v is vocabulary and row >= learned])
        for undo in self._undo:
            undo(learned)
        if self.watch:
            self.watch.take_back(learned)

    def cells(self, rows: list[Any], declared: str) -> list[Any]:
        """Those of the dense columns, row after row."""
        reader, count = self._reader, self._reader.count
        columns = reader.columns
        if type(rows[0]) is dict:
            rows = [self._in_order(row) for row in rows]
        elif columns.sparse_width or set(map(len, rows)) != {count}:
            raise _UnusualError
        if self._position is not None and (columns.first_values or columns.undecided_columns):
            self._see(rows, declared, self._position)
        cells = list(itertools.chain.from_iterable(rows))
        for j, (_, kind, vocabulary, format) in reader.special:
            values = cells[j::count]
            if kind is Kind.WORDS and any(map(is_too_long, values)):
                raise _UnusualError
            if not format.is_plain:
                values = list(map(format.standard if vocabulary is None else format.word, values))
            if isinstance(vocabulary, Words):
                cells[j::count] = self._texts(j, vocabulary, values)
            elif vocabulary is not None:
                cells[j::count] = self._categories(vocabulary, values)
            else:
                cells[j::count] = _numbers(values, kind)
        return cells if NUMBER_TYPES.issuperset(map(type, cells)) else _numbers(cells, Kind.NUMBER)

    def _in_order(self, x: dict[Any, Any]) -> list[Any]:
        columns = self._reader.columns
        positions = columns.positions
        if len(positions) < columns.count or (columns.sparse_width and not columns.is_keyed):
            raise _UnusualError
        if not (columns.sparse_width or x.keys() <= positions.keys() or self._may_pass_over(x)):
            raise _UnusualError
        return list(map(x.get, self._reader.names))

    def _may_pass_over(self, x: dict[Any, Any]) -> bool:
        """Whether the keys that are no columns need neither a column nor a warning."""
        columns, learns = self._reader.columns, self._position is not None
        if columns.is_open:
            others = (value for key, value in x.items() if key not in columns.positions)
            return not learns or all(map(is_missing, others))
        may_be_misspelt = not columns.is_keyed and not x.keys() >= columns.positions.keys()
        return columns.is_named and (self._may_ignore or not (learns or may_be_misspelt))

    def _see(self, rows: list[Any], declared: str, position: int) -> None:
        """Show their values to the columns whose kind may change, and raise if one does."""
        columns = self._reader.columns
        watched = {columns.positions.get(name, -1) for name in columns.first_values} - {-1}
        self.watch = Watch(columns.first_values, position)
        for j in watched.union(columns.undecided_columns):
            column = columns.dense[j]
            first = self.watch.of(column, j)
            for place, row in enumerate(rows, position):
                if is_too_long(row[j]):
                    raise _UnusualError
                first.see(row[j], place, declared)
                if first.changes(column):
                    raise _UnusualError
        self.watch.finish(len(rows))

    def _texts(self, j: int, words: Words, values: list[Any]) -> list[float]:
        hash(tuple(values))  # a list is refused
        rows = None if self._position is None else range(len(values))
        cells, entries, undo = words.read(values, j, rows)
        self.entries.append(entries)
        self._undo += undo
        return cells

    def _categories(self, vocabulary: Vocabulary, values: list[Any]) -> list[Any]:
        cells = list(map(vocabulary.cells.get, values))
        for row in [row for row, cell in enumerate(cells) if cell is None] if None in cells else ():
            if self._position is None:
                cells[row] = vocabulary.cell(values[row])
                continue
            cell, is_new = vocabulary.learn(values[row])
            if is_new:
                self.added.append((vocabulary, int(cell), row))
            if cell < 0 and not self._may_ignore:
                raise _UnusualError
            cells[row] = cell
        return cells


def _numbers(values: list[Any], kind: Kind) -> list[Any]:
    hash(tuple(values))  # a list is refused, though `float` may take it
    if kind is Kind.TIME:
        seconds = list(map(to_number, values))
        is_late = any(map(LAST_SECOND.__lt__, map(abs, seconds)))
        return in_seconds(np.array(seconds)).tolist() if is_late else seconds
    strict = kind is Kind.NUMBER
    return [
        x if type(x) in NUMBER_TYPES else math.nan if x is None else cell_number(x, strict)
        for x in values
    ]


def _is_csr(X: Any) -> bool:
    return isinstance(X, (csr_array, csr_matrix))


def _pandas_rows(X: Any) -> list[Any]:
    """None of them, if a column is sparse."""
    # Each public way takes several times as long as the whole of a small call.
    quickly = getattr(type(X), "_iter_column_arrays", None)
    arrays = list(quickly(X)) if quickly else [series.array for _, series in X.items()]
    if any(hasattr(array, "sp_index") for array in arrays):
        return []
    return list(zip(*map(_listed, arrays), strict=True))


def _listed(array: Any) -> list[Any]:
    """The values of an array of NumPy or pandas."""
    dtype = array.dtype
    if getattr(dtype, "storage", None) == "pyarrow":
        return array.__arrow_array__().to_pylist()
    return (np.asarray(array, "M8[us]") if dtype.kind == "M" else array).tolist()
