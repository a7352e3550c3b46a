"""The short way for one row of numbers and known categories. It leaves all others to `reading`."""

import operator
import struct
from typing import Any

import numpy as np

from kerceptron._description import Array
from kerceptron._inputs.column import Kind
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.table import first_beyond
from kerceptron._inputs.values import FLOAT64, LARGEST, NUMBER_TYPES


class RowFiller:
    def __init__(self, columns: Columns) -> None:
        self._count, self._watched = columns.count, columns.first_values.values()
        self._pack: Any = struct.Struct(f"{self._count}d").pack_into
        self.first_beyond = first_beyond.unchecked(FLOAT64)  # it needs C-ordered float64
        self._codes = [
            (j, columns.vocabularies[j].cells)
            for j, column in enumerate(columns.dense)
            if column.kind is Kind.CATEGORY and column.format.is_plain
        ]
        numbers = len(columns.plain_columns) - len(columns.undecided_columns)
        self._fills = numbers + len(self._codes) == self._count and not columns.sparse_width
        self.takes_arrays = self._fills and not self._codes
        # With one key, `itemgetter` would return no tuple.
        has_keys = len(columns.positions) == self._count > 1
        self._all_values = operator.itemgetter(*columns.positions) if has_keys else None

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


def filler_of(columns: Columns) -> RowFiller:
    return columns.filler or vars(columns).setdefault("filler", RowFiller(columns))
