"""The rows of one call, as the compiled loops take them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from kerceptron._core.jit import ONLY_FLOAT64, array_type, entry_point
from kerceptron._core.structs import Integers, Matrix64, Struct, Vector64, finder
from kerceptron._core.views import view_of
from kerceptron._description import Array
from kerceptron._inputs.table import Table
from kerceptron._inputs.values import FLOAT64

NO_ROWS, NO_WEIGHTS = np.zeros((0, 0)), np.zeros(0)
NO_ENTRIES = np.zeros(0, np.int64), np.zeros(0, np.int64), NO_WEIGHTS
Inputs = tuple[Array, Array, Array, Array]


class Call(Struct):
    """The rows of one call. An array that the task does not need has no rows."""

    cells: Matrix64  # numbers, seconds and the codes of categories
    sparse_starts: Integers  # the sparse part, in CSR form
    sparse_keys: Integers
    sparse_values: Vector64
    targets: Matrix64
    weights: Vector64
    served: Matrix64  # what was answered elsewhere
    out: Matrix64  # what the task gives; when learning, the answers


find_call = finder(Call)


def _arguments(real: Any) -> tuple[Any, ...]:
    matrix, vector = (array_type(real, ndim, readonly=True) for ndim in (2, 1))
    integers = array_type(types.int64, 1, readonly=True)
    given = matrix, integers, integers, vector, matrix, vector, matrix
    return array_type(types.int64, 1), *given, array_type(real, 2)


@entry_point(_arguments, dtypes=ONLY_FLOAT64)
def _point(
    words: Array,
    cells: Array,
    sparse_starts: Array,
    sparse_keys: Array,
    sparse_values: Array,
    targets: Array,
    weights: Array,
    served: Array,
    out: Array,
) -> int:
    """Make `words` a `Call`, far faster than Python would. Returns its address."""
    address = np.int64(words.ctypes.data)
    rows = find_call(address, out)
    rows.cells, rows.sparse_starts = view_of(cells), view_of(sparse_starts)
    rows.sparse_keys, rows.sparse_values = view_of(sparse_keys), view_of(sparse_values)
    rows.targets, rows.weights = view_of(targets), view_of(weights)
    rows.served, rows.out = view_of(served), view_of(out)
    return int(address)


def rows_of(table: Table, part: slice | Array, columns: int | None) -> Inputs:
    """The cells, and the starts, keys and values of the sparse part."""
    starts, keys, values = table.take_sparse(part) or NO_ENTRIES
    return table.take(part, columns), starts, keys, values


@functools.cache
def _point_at() -> Callable[..., int]:
    return _point.unchecked(FLOAT64)


class ManyRows:
    """A `Call` at `address`, which holds for as long as this lives. The arrays are C-ordered."""

    __slots__ = ("_arrays", "address")

    def __init__(
        self,
        inputs: Inputs,
        out: Array,
        targets: Array = NO_ROWS,
        weights: Array = NO_WEIGHTS,
        served: Array = NO_ROWS,
    ) -> None:
        self._arrays = np.empty(Call.word_count, np.int64), *inputs, targets, weights, served, out
        self.address = _point_at()(*self._arrays)


class OneRow(Call):
    """Arrays that stay in place: for a single row, making them would take longer than learning."""

    def __init__(self, columns: int, targets: int, outputs: int) -> None:
        super().__init__()
        self.cells, self.targets = np.zeros((1, columns)), np.zeros((targets, 1))
        self.out = np.zeros((min(outputs, 1), outputs))
