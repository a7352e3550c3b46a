"""Any container of rows as named columns of cells: arrays, lists, dicts and DataFrames."""

import copy
import functools
import importlib
import itertools
import operator
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from kerceptron._columns.cells import (
    Cells,
    Factors,
    NumericCells,
    array_cells,
    factorize,
    has_huge,
    listed,
)
from kerceptron._columns.formats import PLAIN, Format
from kerceptron._columns.kinds import Column
from kerceptron._columns.values import is_gap
from kerceptron._columns.zones import zone_name
from kerceptron._description import FLOAT64, Array, WrongKindError

FEW_ROWS = 64  # are read faster as Python's lists than by their distinct values


class Source:
    shape: tuple[int, int]
    keys: list[Hashable] | None = None  # what the container calls its columns
    matrix: Any = None  # an array or CSR matrix of all cells, if they are all plain numbers
    formats: Mapping[int, Format] = {}  # by position; they overrule the model's
    fields: Sequence[Hashable] | None = None  # names that only show the columns' order

    _cells: dict[int, Cells]

    @property
    def names(self) -> list[str] | None:
        """Column names count only if all are text, as in scikit-learn."""
        if self.keys is None or not all(isinstance(key, str) for key in self.keys):
            return None
        return [str(key) for key in self.keys]

    @property
    def labels(self) -> tuple[str, ...] | None:
        """Names of any type, as text."""
        labels = self.fields if self.keys is None else self.keys
        return None if labels is None else tuple(map(str, labels))

    def column(self, name: Hashable, position: int) -> Column:
        """A new column for the one at this position."""
        return Column(name, format=self.formats.get(position, PLAIN))

    def as_dicts(self) -> "Source":
        """The cells as a model that goes by keys reads them."""
        return self

    def cells(self, position: int) -> Cells:
        if position not in self._cells:
            self._cells[position] = self._column(position)
        return self._cells[position]

    def flat(self, absent: dict[Hashable, Any]) -> list[Any] | None:
        """The values of a few rows, row after row, if these columns come in this order.

        `absent` has, for each by its name, what stands for a key that a row lacks.
        """
        return None

    def plain_numbers(self, positions: Sequence[int]) -> Any:
        """These columns as one matrix, if they hold plain numbers and that is quick. Else None."""
        if self.matrix is not None and list(positions) == list(range(self.shape[1])):
            return self.matrix
        return self.matrix[:, positions] if isinstance(self.matrix, np.ndarray) else None

    def arrival(self, position: int) -> tuple[int, int] | None:
        """The row of a column's first value, and the column's rank among that row's."""
        row = self.cells(position).first_row()
        return None if row is None else (row, position)

    def _column(self, position: int) -> Cells:
        raise NotImplementedError


class Matrix(Source):
    def __init__(self, X: Any, fields: Sequence[Hashable] | None = None) -> None:
        self._cells, self.fields = {}, fields
        if isinstance(X, list | tuple) and X and hasattr(X[0], "_fields"):
            self.fields = X[0]._fields
            if any(getattr(row, "_fields", self.fields) != self.fields for row in X):
                raise ValueError("X holds named tuples whose names, or their order, differ")
        is_sparse = type(X) is not np.ndarray and sparse.issparse(X)
        X = X if is_sparse else as_array(X)
        if X.ndim != 2 or X.shape[1] == 0 or X.dtype.kind == "c":  # for scikit-learn's errors
            options = {"ensure_all_finite": False, "ensure_min_samples": 0, "input_name": "X"}
            check_array(X, accept_sparse=True, dtype=None, **options)
        self._values = _canonical(X) if is_sparse else X
        self.shape = X.shape
        if X.dtype.kind in "biuf":
            self.matrix = self._values

    def flat(self, absent: dict[Hashable, Any]) -> list[Any] | None:
        return listed(self._values.ravel()) if isinstance(self._values, np.ndarray) else None

    def _column(self, position: int) -> Cells:
        if sparse.issparse(self._values):
            self._values = self._values.toarray()
        return array_cells(self._values[:, position])


class Records(Source):
    """Dicts, in which an absent key is missing. Python's strings are text, as a DataFrame's are."""

    def __init__(self, rows: Sequence[Mapping[Any, Any]]) -> None:
        self._cells, self.rows = {}, rows
        keys = rows[0] if len(rows) == 1 else dict.fromkeys(itertools.chain.from_iterable(rows))
        self.keys: list[Hashable] = list(keys)
        self.shape = (len(rows), len(self.keys))

    @property
    def is_table(self) -> bool:
        """Whether they are the rows of a DataFrame."""
        return bool(self.names) and all(len(row) == len(self.keys) for row in self.rows)

    def arrival(self, position: int) -> tuple[int, int] | None:
        return self._arrivals.get(self.keys[position])

    @functools.cached_property
    def _arrivals(self) -> dict[Hashable, tuple[int, int]]:
        found: dict[Hashable, tuple[int, int]] = {}
        for number, row in enumerate(self.rows):
            for key in [key for key in row if key not in found]:
                if not is_gap(row[key]):
                    found[key] = number, len(found)
        return found

    def flat(self, absent: dict[Hashable, Any]) -> list[Any] | None:
        return [*itertools.chain(*[map(row.get, absent, absent.values()) for row in self.rows])]

    def _column(self, position: int) -> Cells:
        key = self.keys[position]
        return Cells(lambda: factorize([row.get(key) for row in self.rows]), "text")


class Record(Records):
    """One dict that came by itself. A model that starts with it takes new keys."""

    is_table = False

    def __init__(self, x: Mapping[Any, Any]) -> None:
        super().__init__([x])


def as_array(values: Any) -> Array:
    """An array in which each value keeps its type, and a masked one is missing."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        if values.dtype.kind in "fmM":
            return values.filled(values.dtype.type("NaN" if values.dtype.kind == "f" else "NaT"))
        return np.where(values.mask, None, values.data.astype(object))  # type: ignore[call-overload]
    array = np.asarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        return np.array(values, object)  # NumPy would turn the numbers beside text into text too
    if array.dtype == FLOAT64 and isinstance(values, list | tuple) and has_huge(array):
        return np.array(values, object)  # it would round an integer beside a float
    return array


def _canonical(matrix: Any) -> Any:
    """CSR, with each row's indices in order and none twice. The caller's matrix stays as it is."""
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


_DTYPE = operator.attrgetter("dtype")


@functools.cache
def _arrow() -> Any:
    """pyarrow is optional, and is loaded already if its arrays come."""
    return importlib.import_module("kerceptron._columns.arrow_cells")


class _Frame(Source):
    """Any other DataFrame that narwhals knows, which is asked only for what the columns need."""

    def __init__(self, X: Any) -> None:
        self._cells, self._frame = {}, nw.from_native(X, eager_only=True)
        self.keys, self.shape = list(self._frame.columns), self._frame.shape

    def _column(self, position: int) -> Cells:
        return series_cells(self._frame[:, position])


class _PolarsFrame(Source):
    def __init__(self, X: Any) -> None:
        self._cells, self._native, self.keys, self.shape = {}, X, X.columns, X.shape

    def flat(self, absent: dict[Hashable, Any]) -> list[Any] | None:
        return [*itertools.chain(*self._native.rows())]

    def plain_numbers(self, positions: Sequence[int]) -> Any:
        columns = [self._native.to_series(j) for j in positions]
        are_plain = not any("128" in str(dtype) for dtype in {each.dtype for each in columns})
        return _stacked([each.to_numpy() for each in columns]) if are_plain else None

    def _column(self, position: int) -> Cells:
        series = self._native.to_series(position)
        if series.dtype == sys.modules["polars"].String and "pyarrow" in sys.modules:
            return _arrow().cells_of(series.to_arrow())
        return series_cells(nw.from_native(series, series_only=True))


class ArrowRows(Source):
    """A table or a batch. A file gives the columns' formats, and declares what its texts are."""

    def __init__(
        self,
        X: Any,
        has_names: bool = True,
        formats: Mapping[int, Format] = Source.formats,
        declared: Mapping[int, str] | None = None,
    ) -> None:
        self._cells, self.table, self.formats, self.declared = {}, X, formats, declared or {}
        self.keys, self.shape = X.schema.names if has_names else None, X.shape

    def __getitem__(self, rows: slice | Array) -> "ArrowRows":
        if isinstance(rows, slice):
            return self.like(self.table[rows])
        return self.like(self.table.take(np.flatnonzero(rows) if rows.dtype == bool else rows))

    def like(self, table: Any) -> "ArrowRows":
        return ArrowRows(table, self.keys is not None, self.formats, self.declared)

    def flat(self, absent: dict[Hashable, Any]) -> list[Any] | None:
        if self.declared:  # only cells carry that
            return None
        return [*itertools.chain(*zip(*map(_arrow().values_of, self.table.columns), strict=True))]

    def plain_numbers(self, positions: Sequence[int]) -> Any:
        return _stacked([getattr(self.cells(j), "array", None) for j in positions])

    def _column(self, position: int) -> Cells:
        return _arrow().cells_of(self.table.column(position), self.declared.get(position, "text"))


def _stacked(arrays: list[Any]) -> Array | None:
    """The columns as a matrix, if they all hold plain numbers."""
    if {*map(type, arrays)} != {np.ndarray}:
        return None
    are_plain = all(dtype.kind in "biuf" for dtype in {*map(_DTYPE, arrays)})
    if not are_plain or arrays[0].ndim > 1:
        return None
    return np.concatenate(arrays, dtype=FLOAT64).reshape(len(arrays), -1).T


class _PandasLayout:
    """What frames with these columns are like. Their slices share the index of the columns."""

    def __init__(self, index: Any) -> None:
        self.index, self.keys = index, index.tolist()
        self.may_be_one_array = True


class _PandasFrame(Source):
    _last: ClassVar[_PandasLayout | None] = None

    def __init__(self, X: Any) -> None:
        index, layout = X.columns, self._last
        if layout is None or not index.is_(layout.index):
            earlier, layout = layout, _PandasLayout(index)
            if earlier and earlier.keys == layout.keys:
                layout.may_be_one_array = earlier.may_be_one_array
            _PandasFrame._last = layout
        self._cells, self._native, self._layout = {}, X, layout
        self.keys, self.shape = layout.keys, (len(X.index), len(layout.keys))

    @functools.cached_property
    def _arrays(self) -> list[Any]:
        # Each public way takes several times as long as the whole of a small call.
        X, quickly = self._native, getattr(type(self._native), "_iter_column_arrays", None)
        return list(quickly(X)) if quickly else [series.values for _, series in X.items()]

    def flat(self, absent: dict[Hashable, Any]) -> list[Any] | None:
        return [*itertools.chain(*zip(*map(_values_of, self._arrays), strict=True))]

    def plain_numbers(self, positions: Sequence[int]) -> Any:
        is_whole = positions == range(self.shape[1]) and "_arrays" not in self.__dict__
        if is_whole and self._layout.may_be_one_array:
            whole = self._native.to_numpy()
            self._layout.may_be_one_array = not whole.flags.writeable  # a copy is, and is slow
            if whole.dtype.kind in "biuf":
                return whole
        return _stacked(list(map(self._arrays.__getitem__, positions)))

    def _column(self, position: int) -> Cells:
        array = self._arrays[position]
        if isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
            return NumericCells(array)
        if getattr(array.dtype, "storage", None) == "pyarrow" and array.dtype.type is str:
            return _arrow().cells_of(array.__arrow_array__())
        if array.dtype.kind == "M" and not hasattr(array.dtype, "pyarrow_dtype"):
            return NumericCells(np.asarray(array, "M8[us]"), zone_name(getattr(array, "tz", None)))
        return series_cells(nw.from_native(self._native.iloc[:, position], series_only=True))

    def as_dicts(self) -> Source:
        """What a sparse column leaves out, a dict does too: River's text features come both ways.

        Flags keep their zeros, as River's one-hot dicts do.
        """
        source = copy.copy(self)
        source._arrays, source._cells = list(self._arrays), {}
        for j, array in enumerate(self._arrays):
            if getattr(array.dtype, "fill_value", None) == 0 and array.dtype.subtype.itemsize > 1:
                column = np.asarray(array, FLOAT64)
                source._arrays[j] = np.where(column, column, np.nan)
        return source


def is_pandas_frame(X: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(X, pandas.DataFrame)


def is_pandas_series(y: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(y, pandas.Series)


def is_frame(X: Any) -> bool:
    return is_pandas_frame(X) or nw.dependencies.is_into_dataframe(X)


def _of_sequence(X: Any) -> Source:
    if not (X and isinstance(X[0], dict | Mapping)):
        return Matrix(X)
    for number, row in enumerate(X):
        if type(row) is not dict and not isinstance(row, Mapping):
            raise WrongKindError(f"X begins with a dict, but row {number} is {row!r:.80}")
    return Records(X)


def _source_of_type(X: Any) -> Callable[[Any], Source]:
    pyarrow = sys.modules.get("pyarrow")
    if isinstance(X, Source):
        return lambda source: source
    if isinstance(X, list | tuple):
        return _of_sequence
    if is_pandas_frame(X):
        return _PandasFrame
    if pyarrow is not None and isinstance(X, pyarrow.RecordBatch | pyarrow.Table):
        return ArrowRows
    if nw.dependencies.is_polars_dataframe(X):
        return _PolarsFrame
    if nw.dependencies.is_polars_lazyframe(X):
        raise WrongKindError("X is a LazyFrame: call its collect() first")
    return _Frame if is_frame(X) else Matrix


_SOURCES: dict[type, Callable[[Any], Source]] = {}


def as_source(X: Any) -> Source:
    return (_SOURCES.get(type(X)) or _SOURCES.setdefault(type(X), _source_of_type(X)))(X)


def one_source(x: Any) -> Source:
    """A dict, a sequence, a row of a DataFrame, or a sparse matrix of one row."""
    if isinstance(x, Mapping):
        return Record(x)
    fields = x.index.tolist() if is_pandas_series(x) else getattr(x, "_fields", None)
    if is_pandas_series(x) and all(isinstance(label, str) for label in x.index):
        return _PandasFrame(x.to_frame().T)
    if sparse.issparse(x):
        return Matrix(x.reshape(1, -1))
    row = None if is_frame(x) else as_array(x)
    if row is None or row.ndim != 1:
        raise ValueError("x must be one row: a dict, or a sequence with a value for each column")
    return Matrix(row[None], fields)


def series_cells(series: Any) -> Cells:
    """The cells of a narwhals Series."""
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        # Polars shares one list of categories among all its Categorical columns.
        is_shared = dtype == nw.Categorical and series.implementation.is_polars()
        is_listed = not is_shared and not hasattr(_pandas_dtype(series), "pyarrow_dtype")
        listed = (lambda: series.cat.get_categories().to_list()) if is_listed else None
        return Cells(lambda: _factors(series), "category", listed)
    if dtype not in (nw.String, nw.Object, nw.Int128, nw.UInt128):
        array = series.to_numpy()
        if array.dtype.kind == "c":
            raise ValueError(f"Complex data not supported: column {series.name!r}")
        has_gaps = dtype.is_integer() and array.dtype.kind == "f"
        is_rounded = has_gaps and has_huge(array)
        if array.ndim == 1 and array.dtype.kind in "biufmM" and not is_rounded:
            return NumericCells(array, zone_name(getattr(dtype, "time_zone", None)))
    return Cells(lambda: _factors(series), "text")


def _pandas_dtype(series: Any) -> Any:
    return series.to_native().dtype if series.implementation.is_pandas() else None


def _values_of(array: Any) -> list[Any]:
    """Of an array of NumPy or pandas."""
    if getattr(array.dtype, "storage", None) == "pyarrow":
        return array.__arrow_array__().to_pylist()
    is_naive_time = array.dtype.kind == "M" and getattr(array, "tz", None) is None
    return (np.asarray(array, "M8[us]") if is_naive_time else array).tolist()


def _factors(series: Any) -> Factors:
    # Some versions of pandas leave an Arrow dictionary's codes in its own order.
    if series.implementation.is_pandas() and "dictionary" not in str(_pandas_dtype(series)):
        try:  # several times faster than a dict
            places, distinct = series.to_native().factorize(use_na_sentinel=False)
            return distinct.tolist(), places
        except (TypeError, NotImplementedError):
            pass  # `factorize` names the value
    return factorize(series.to_list())
