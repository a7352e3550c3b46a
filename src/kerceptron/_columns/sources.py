"""A container of rows as named columns of cells, and those for arrays, lists and dicts."""

import functools
import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from kerceptron._columns.cells import (
    Cells,
    array_cells,
    factorize,
    has_huge,
    listed,
)
from kerceptron._columns.formats import PLAIN, Format
from kerceptron._columns.kinds import Column
from kerceptron._columns.values import is_gap
from kerceptron._description import FLOAT64, Array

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
