"""The DataFrames of pandas, Arrow and others as sources, and which source a container gets."""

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

from kerceptron._columns.cells import (
    Cells,
    Factors,
    NumericCells,
    factorize,
    has_huge,
)
from kerceptron._columns.formats import Format
from kerceptron._columns.sources import Matrix, Record, Records, Source, as_array
from kerceptron._columns.zones import zone_name
from kerceptron._description import FLOAT64, Array, WrongKindError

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
