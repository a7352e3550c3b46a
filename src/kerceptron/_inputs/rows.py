"""The short way for a few rows. It takes ordinary ones, and leaves all others to `Reading`.

So it raises no error of its own: whatever is wrong with a row, `Reading` says.
"""

import functools
import hashlib
import operator
import re
import struct
from collections.abc import Callable, Container, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from kerceptron._core.scaling import first_beyond
from kerceptron._description import Array
from kerceptron._inputs.cells import CellError, cell_number
from kerceptron._inputs.column import Kind
from kerceptron._inputs.first_values import Watch
from kerceptron._inputs.sources import is_pandas_frame
from kerceptron._inputs.table import FLOAT64, LARGEST, SparseRows, Table, entries_of
from kerceptron._inputs.values import NUMBER_TYPES, is_gap, is_missing, meaning, spelling
from kerceptron._inputs.vocabulary import Vocabulary

if TYPE_CHECKING:
    from kerceptron._inputs.columns import Columns

FEW_ROWS = 64
_HASH_BYTES = 5
MOST_SPARSE_COLUMNS = 1 << 8 * _HASH_BYTES
_ROW_TYPES = (dict, list, tuple)
_CATEGORICAL = re.compile("[Cc]ategor|Enum|dictionary")  # the names of such types
Row = tuple[Any, Any]
Added = list[Table]


class _UnusualError(Exception):
    pass


@functools.lru_cache(1 << 15, typed=True)
def _hashed(key: Hashable, category: str | None) -> int:
    text = repr((spelling(key), category)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=_HASH_BYTES).digest(), "little")


def sparse_cell(key: Hashable, value: Any) -> tuple[int, float]:
    """The sparse column of a key, and its value. Each text of a key has a column of its own.

    The column is a hash, so that an endless stream of new keys needs no vocabulary.
    """
    if type(value) in NUMBER_TYPES:
        return _hashed(key, None), value
    hash(value)  # a list is refused
    if is_gap(value):
        return 0, 0.0
    meant = meaning(value)
    if isinstance(meant, int | float) and not isinstance(value, str):
        return _hashed(key, None), meant
    return _hashed(key, spelling(value)), 1.0


@functools.cache
def _first_beyond() -> Callable[[Array, float], int]:
    """Without Numba's dispatch, so the cells must be C-ordered float64."""
    (compiled,) = first_beyond[FLOAT64].overloads.values()
    return compiled.entry_point


class RowReader:
    """Each method returns None, having changed nothing, for rows that need a closer look."""

    def __init__(self, columns: "Columns") -> None:
        self.count = columns.count
        self.names = [column.name for column in columns.dense]
        self.positions = columns.positions
        self.vocabularies = columns.vocabularies
        known = {j: vocabulary.cells for j, vocabulary in self.vocabularies.items()}
        self.known = list(map(known.get, range(self.count)))
        self.undecided = frozenset(columns.undecided_columns)
        self.first_values = columns.first_values
        self.kinds = columns.kinds
        self.is_open = columns.is_open
        self.is_keyed = columns.is_keyed
        self.is_named = columns.is_named
        self.sparse_width = columns.sparse_width
        self._is_plain = not self.sparse_width and set(self.kinds) == {Kind.NUMBER}
        self._shape = (1, self.count)
        self._pack: Any = struct.Struct(f"{self.count}d").pack_into
        self._first_beyond = _first_beyond()
        # With one key, `itemgetter` would return no tuple.
        takes_all = self._is_plain and len(self.positions) == self.count > 1
        self._all_values = operator.itemgetter(*self.positions) if takes_all else None

    def few(self, X: Any, position: int | None, may_ignore: bool) -> Table | None:
        """An array, a list, a DataFrame of pandas or Polars, or a CSR matrix."""
        if type(X) is np.ndarray:
            if X.ndim != 2 or X.shape[1] != self.count:
                return None
            if self._is_plain and (position is None or not self.first_values):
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
        if getattr(X, "format", None) == "csr" and sparse.issparse(X):
            return self._matrix(X)
        return self._frame(X, position, may_ignore)

    def one(self, x: Any, position: int | None, may_ignore: bool) -> Table | None:
        """A dict, a sequence of cells, or a CSR matrix of one row."""
        values = x
        if type(x) is dict:
            try:
                values = self._all_values(x) if self._all_values and len(x) == self.count else ()
            except KeyError:
                values = ()
        elif type(x) is np.ndarray:
            return self.few(x[None], position, may_ignore)
        elif type(x) not in _ROW_TYPES:
            if isinstance(x, Mapping):
                return self.one(dict(x), position, may_ignore)
            is_row = sparse.issparse(x) and x.format == "csr" and x.shape[:-1] == (1,)
            return self._matrix(x) if is_row else None
        is_plain = self._is_plain and (position is None or not self.first_values)
        if is_plain and len(values) == self.count and NUMBER_TYPES.issuperset(map(type, values)):
            cells = np.empty(self._shape)
            try:
                self._pack(cells, 0, *values)
            except (OverflowError, struct.error):
                return None
            return Table(cells) if self._first_beyond(cells, LARGEST) < 0 else None
        return self._by_rows([x], "text" if type(x) is dict else "", position, may_ignore)

    def _checked(self, cells: Array) -> Table | None:
        return Table(cells) if self._first_beyond(cells, LARGEST) < 0 else None

    def _matrix(self, X: Any) -> Table | None:
        is_usual = X.ndim == 2 and X.shape[1] == self.sparse_width and X.dtype.kind in "biuf"
        if not is_usual or self.count or X.shape[0] > FEW_ROWS or not X.has_canonical_format:
            return None
        return self._with_entries(Table(np.empty((X.shape[0], 0))), entries_of(X, 0, X.shape[0]))

    def _with_entries(self, table: Table, entries: SparseRows) -> Table | None:
        table.entries, table.sparse_width = entries, self.sparse_width
        return table if self._first_beyond(entries.values[None], LARGEST) < 0 else None

    def _frame(self, X: Any, position: int | None, may_ignore: bool) -> Table | None:
        is_pandas = is_pandas_frame(X)
        if not (is_pandas or nw.dependencies.is_polars_dataframe(X)) or len(X) > FEW_ROWS:
            return None
        names = _listed(X.columns.array) if is_pandas else X.columns
        is_in_order = names == self.names or not (self.is_named or self.is_keyed)
        if not (is_in_order or (self.is_keyed and len(set(names)) == len(names))):
            return None
        is_watched = position is not None and bool(self.first_values or self.undecided)
        if is_watched and any(_CATEGORICAL.match(str(dtype)) for dtype in X.dtypes):
            return None
        if is_pandas and is_in_order and self._is_plain and not is_watched:
            return self.few(X.to_numpy(), position, may_ignore)
        rows = _pandas_rows(X) if is_pandas else X.rows()
        if not is_in_order or self.sparse_width:
            rows = [dict(zip(names, row, strict=True)) for row in rows] if self.is_keyed else []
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
            table = self._checked(cells)
            if table and self.sparse_width:
                table = self._with_entries(table, call.entries())
        except (_UnusualError, CellError, TypeError, ValueError, OverflowError):
            table = None
        finally:
            if table is None:
                call.take_back(0)
        if table and (call.added or call.watch):
            table.undo = [call.take_back]
        return table

    def row(self, x: Any, added: Added | None = None, may_ignore: bool = False) -> Row | None:
        return self._as_row(self.one, x, added, may_ignore)

    def only_row(self, X: Any, added: Added | None = None) -> Row | None:
        is_one = len(X) == 1 if type(X) is list else getattr(X, "shape", ())[:1] == (1,)
        return self._as_row(self.few, X, added, False) if is_one else None

    def _as_row(self, read: Any, x: Any, added: Added | None, may_ignore: bool) -> Row | None:
        if added is not None and self.undecided:
            return None
        table = read(x, None if added is None else 0, may_ignore)
        if table is None:
            return None
        if added is not None:
            added.append(table)
        return table.values[0], table.entries and table.entries[1:]


class _Call:
    """A few rows, cell by cell."""

    def __init__(self, reader: RowReader, position: int | None, may_ignore: bool) -> None:
        self._reader, self._position, self._may_ignore = reader, position, may_ignore
        self.added: list[tuple[Vocabulary, int, int]] = []  # with the code, and its row
        self.watch: Watch | None = None
        self._hashed: list[dict[int, float]] = []

    def take_back(self, learned: int) -> None:
        for vocabulary in {each[0] for each in self.added}:
            vocabulary.drop([c for v, c, row in self.added if v is vocabulary and row >= learned])
        if self.watch:
            self.watch.take_back(learned)

    def cells(self, rows: list[Any], declared: str) -> list[float]:
        reader = self._reader
        if type(rows[0]) is dict:
            rows = [self._in_order(row) for row in rows]
        elif reader.sparse_width or set(map(len, rows)) != {reader.count}:
            raise _UnusualError
        if self._position is not None and (reader.first_values or reader.undecided):
            self._see(rows, declared, self._position)
        cells = []
        for number, row in enumerate(rows):
            for j, (known, value) in enumerate(zip(reader.known, row, strict=True)):
                if known is not None:
                    cell = known.get(value)
                    cells.append(self._category(j, value, number) if cell is None else cell)
                elif type(value) in NUMBER_TYPES:
                    cells.append(value)
                else:
                    hash(value)  # a list is refused, though `float` may take it
                    cells.append(cell_number(value, j not in reader.undecided))
        return cells

    def _in_order(self, x: dict[Any, Any]) -> list[Any]:
        """The values of the dense columns. Those of other keys go to the sparse part, if any."""
        reader = self._reader
        values = list(map(x.get, reader.names))
        positions = reader.positions
        if len(positions) < reader.count or (reader.sparse_width and not reader.is_keyed):
            raise _UnusualError
        if reader.sparse_width:
            self._hashed.append(_hashed_row(x, positions))
        elif not x.keys() <= positions.keys():
            self._pass_over(x)
        return values

    def _pass_over(self, x: dict[Any, Any]) -> None:
        """Raise unless the keys that are no columns mean nothing."""
        reader, learns = self._reader, self._position is not None
        if reader.is_open:
            others = (value for key, value in x.items() if key not in reader.positions)
            is_fine = not learns or all(map(is_missing, others))
        else:
            may_be_misspelt = not reader.is_keyed and not x.keys() >= reader.positions.keys()
            is_fine = reader.is_named and (self._may_ignore or not (learns or may_be_misspelt))
        if not is_fine:
            raise _UnusualError

    def _see(self, rows: list[Any], declared: str, position: int) -> None:
        """Show their values to the columns whose kind may change, and raise if one does."""
        reader = self._reader
        watched = {reader.positions.get(name, -1) for name in reader.first_values} - {-1}
        self.watch = Watch(reader.first_values, position)
        for j in watched | reader.undecided:
            first, kind = self.watch.of(reader.names[j], j), reader.kinds[j]
            for place, row in enumerate(rows, position):
                if first.see(row[j], place, declared) not in (kind, Kind.UNDECIDED):
                    raise _UnusualError
        self.watch.finish(len(rows))

    def _category(self, j: int, value: Any, row: int) -> float:
        vocabulary = self._reader.vocabularies[j]
        if self._position is None:
            return vocabulary.cell(value)
        cell, is_new = vocabulary.learn(value)
        if is_new:
            self.added.append((vocabulary, int(cell), row))
        if cell < 0 and not self._may_ignore:
            raise _UnusualError
        return cell

    def entries(self) -> SparseRows:
        bounds, indices = [0], []
        values: list[float] = []
        for row in self._hashed:
            in_order = sorted(row)
            indices += in_order
            values += map(row.__getitem__, in_order)
            bounds.append(len(indices))
        return SparseRows(
            np.array(bounds, np.int64), np.array(indices, np.int64), np.array(values, FLOAT64)
        )


def _pandas_rows(X: Any) -> list[Any]:
    # Each public way takes several times as long as the whole of a small call.
    arrays = getattr(type(X), "_iter_column_arrays", None)
    if arrays is None:
        return X.to_numpy(object).tolist()
    return list(zip(*map(_listed, arrays(X)), strict=True))


def _listed(array: Any) -> list[Any]:
    """The values of an array of NumPy or pandas."""
    dtype = array.dtype
    if getattr(dtype, "storage", None) == "pyarrow":
        return array.__arrow_array__().to_pylist()
    return (np.asarray(array, "M8[us]") if dtype.kind == "M" else array).tolist()


def _hashed_row(x: dict[Any, Any], dense: Container[Hashable]) -> dict[int, float]:
    hashed: dict[int, float] = {}
    for key, value in x.items():
        if key not in dense:
            index, amount = sparse_cell(key, value)
            if amount and amount == amount:
                hashed[index] = hashed.get(index, 0.0) + amount
    return hashed


def take_back(added: Added) -> None:
    for table in added:
        table.take_back(0)
