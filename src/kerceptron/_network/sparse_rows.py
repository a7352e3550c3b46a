"""The sparse part of some rows, as the loops take it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kerceptron._description import FLOAT64, Array


class SparseRows(NamedTuple):
    """Rows as CSR: int64, int64 and float64. No row has an index twice, and no value is 0."""

    indptr: Array
    indices: Array
    values: Array

    def part(self, start: int, stop: int) -> "SparseRows":
        if start == 0 and stop == len(self.indptr) - 1:
            return self
        bounds = self.indptr[start : max(start, stop) + 1]
        cells = slice(bounds[0], bounds[-1])
        return SparseRows(bounds - bounds[0], self.indices[cells], self.values[cells])

    def take(self, rows: Array) -> "SparseRows":
        sizes = np.diff(self.indptr)[rows]
        indptr = np.append(0, np.cumsum(sizes))
        cells = np.repeat(self.indptr[rows] - indptr[:-1], sizes) + np.arange(indptr[-1])
        return SparseRows(indptr, self.indices[cells], self.values[cells])

    def before(self, width: int) -> "SparseRows":
        kept = np.flatnonzero(self.indices < width)
        return SparseRows(np.searchsorted(kept, self.indptr), self.indices[kept], self.values[kept])

    def beside(self, other: "SparseRows") -> "SparseRows":
        """Each row's entries, and then those of the same row of the other."""
        indptr, (indices, values) = (
            self.indptr + other.indptr,
            map(np.concatenate, zip(self[1:], other[1:], strict=True)),
        )
        if len(indptr) == 2:
            return SparseRows(indptr, indices, values)
        rows = [np.repeat(np.arange(len(indptr) - 1), np.diff(x.indptr)) for x in (self, other)]
        order = np.argsort(np.concatenate(rows), kind="stable")
        return SparseRows(indptr, indices[order], values[order])


def stacked(parts: Sequence[SparseRows]) -> SparseRows:
    """The rows of each, one below the other."""
    if len(parts) == 1:
        return parts[0]
    none = np.zeros(0, np.int64)
    sizes = np.concatenate([[0], *(np.diff(each.indptr) for each in parts)])
    indices = np.concatenate([none, *(each.indices for each in parts)])
    values = np.concatenate([np.zeros(0), *(each.values for each in parts)])
    return SparseRows(np.cumsum(sizes), indices, values)


def entries_of(matrix: Any, start: int, stop: int) -> SparseRows:
    indptr, indices, values = SparseRows(matrix.indptr, matrix.indices, matrix.data).part(
        start, stop
    )
    size = int(indptr[-1])
    indptr = indptr.astype(np.int64)
    indices, values = indices[:size].astype(np.int64), values[:size].astype(FLOAT64)
    counts = np.abs(values) > 0  # neither a stored zero nor a missing value does
    if np.count_nonzero(counts) == len(counts):
        return SparseRows(indptr, indices, values)
    counted_before = np.concatenate([[0], np.cumsum(counts)])
    return SparseRows(counted_before[indptr], indices[counts], values[counts])
