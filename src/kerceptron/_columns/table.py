"""Checked rows: a float64 cell for each dense column, and perhaps a sparse part beside them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from kerceptron._description import FLOAT64, Array
from kerceptron._jit.jit import ONLY_FLOAT64, array_type, entry_point
from kerceptron._network.sparse_rows import SparseRows, entries_of

_CELLS_AT_ONCE = 1 << 18


@entry_point(lambda real: (array_type(real, 2, readonly=True), real), dtypes=ONLY_FLOAT64)
def first_beyond(X: Array, bound: float) -> int:
    """The first row with a magnitude above `bound`, or −1. A missing value is not."""
    for r in range(X.shape[0]):
        beyond = False
        for j in range(X.shape[1]):
            beyond |= abs(X[r, j]) > bound
        if beyond:
            return r
    return -1


class Table:
    """The rows stay as they came, and are converted only as they are taken.

    A dense cell is a number, seconds, or a category's code plus its tag: see `Vocabulary`. NaN is
    missing. `changes` has, by row, the schema that holds from that row on.
    """

    # A table is made for every call, so it sets only what differs from these.
    ignored: Sequence[str] = ()  # the keys and values that the model has no room for
    news: Sequence[Callable[[int], None]] = ()  # see `commit`
    entries: SparseRows | None = None  # the sparse part, if it came without a matrix
    sparse_width = 0  # of `entries`

    def __init__(self, values: Any, sparse: Any = None) -> None:
        self.values = values
        self.shape = values.shape
        self.changes: dict[int, Any] = {}
        self._sparse = sparse

    @property
    def is_sparse(self) -> bool:
        return self.entries is not None or self._sparse is not None

    @property
    def sparse(self) -> Any:
        """The sparse part as SciPy's CSR, or None."""
        if self._sparse is None and self.entries is not None:
            from scipy.sparse import csr_array  # a Network alone needs no SciPy

            self._sparse = csr_array(self.entries[::-1], (self.shape[0], self.sparse_width))
        return self._sparse

    def commit(self, rows: int) -> None:
        """Reading changes nothing. This lets the columns keep what their first `rows` brought."""
        for commit in self.news:
            commit(rows)

    def take(self, rows: slice | Array, count: int | None = None) -> Array:
        """The dense cells of these rows, in the first `count` columns."""
        part = self.values[rows]
        if type(part) is not np.ndarray:
            part = part.toarray()
        if count is not None and count < self.shape[1]:
            part = part[:, :count]
        return np.ascontiguousarray(part, FLOAT64)

    def take_sparse(self, rows: slice | Array) -> SparseRows | None:
        if self.entries is None and self._sparse is None:
            return None
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            matrix = self.sparse[rows]
            return entries_of(matrix, 0, matrix.shape[0])
        start, stop, _ = rows.indices(self.shape[0])
        if self.entries is not None:
            return self.entries.part(start, stop)
        return entries_of(self._sparse, start, stop)

    def select(self, rows: slice | Array) -> "Table":
        return Table(self.values[rows], self.sparse[rows] if self.is_sparse else None)

    @property
    def part_size(self) -> int:
        """How many rows take little memory."""
        rows, cells = self.shape
        if self.is_sparse:
            cells += self.sparse.nnz // max(rows, 1)
        return max(1, _CELLS_AT_ONCE // max(cells, 1))

    def parts(self) -> Iterator[slice]:
        step = self.part_size
        return (slice(start, start + step) for start in range(0, self.shape[0], step))

    def split(self, rows: Array) -> list[Array]:
        """Some rows' numbers, in such parts."""
        step = self.part_size
        return [rows[start : start + step] for start in range(0, len(rows), step)]
