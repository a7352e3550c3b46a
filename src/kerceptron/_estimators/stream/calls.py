"""The rows of a call, as the compiled loops take them."""

import functools
from collections.abc import Callable

import numpy as np

from kerceptron._core.stream_state import Call, point_at
from kerceptron._description import Array
from kerceptron._inputs.table import Table
from kerceptron._inputs.values import FLOAT64

NO_ROWS, NO_WEIGHTS = np.zeros((0, 0)), np.zeros(0)
_NO_ENTRIES = np.zeros(0, np.int64), np.zeros(0, np.int64), NO_WEIGHTS
Inputs = tuple[Array, Array, Array, Array]


def rows_of(table: Table, part: slice | Array, columns: int) -> Inputs:
    """The cells, and the starts, keys and values of the sparse part."""
    starts, keys, values = table.take_sparse(part) or _NO_ENTRIES
    return table.take(part, columns), starts, keys, values


@functools.cache
def _point_at() -> Callable[..., int]:
    return point_at.unchecked(FLOAT64)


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
