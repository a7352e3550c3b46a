"""The sparse part of a table: hashed keys, and the columns that leave it to be scaled."""

import functools
import hashlib
from collections import Counter
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kerceptron._columns.cells import CellError, NumericCells, cell_number
from kerceptron._columns.errors import naming, too_large
from kerceptron._columns.sources import FEW_ROWS, Records, Source
from kerceptron._columns.values import LARGEST, NUMBER_TYPES, is_gap, meaning, spelling
from kerceptron._description import FLOAT64, Array
from kerceptron._network.sparse_rows import SparseRows, entries_of

MOST_SPARSE_COLUMNS = 1 << 40
MOST_SCALED = 128  # sparse columns that become dense, to be scaled
_HASH_BYTES = MOST_SPARSE_COLUMNS.bit_length() // 8
# Sparse values are not scaled, so a column with a larger one becomes dense, if there is room.
# Counts of words stay below it: they are learned better where they are.
UNSCALED = 100.0


@functools.lru_cache(1 << 15, typed=True)
def hashed(key: Hashable, category: str | None = None) -> int:
    text = repr((spelling(key), category)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=_HASH_BYTES).digest(), "little")


def sparse_cell(key: Hashable, value: Any) -> tuple[int, float]:
    """The sparse column of a key, and its value. Each text of a key has a column of its own.

    The column is a hash, so that an endless stream of new keys needs no vocabulary.
    """
    if type(value) in NUMBER_TYPES:
        return hashed(key), value
    hash(value)  # a list is refused
    if is_gap(value):
        return 0, 0.0
    meant = meaning(value)
    if isinstance(meant, int | float) and not isinstance(value, str):
        return hashed(key), meant
    return hashed(key, spelling(value)), 1.0


def joined(rows: Sequence[Mapping[int, float]]) -> SparseRows:
    bounds, indices = [0], []
    values: list[float] = []
    for row in rows:
        in_order = sorted(row)
        indices += in_order
        values += map(row.__getitem__, in_order)
        bounds.append(len(indices))
    whole = np.array(bounds, np.int64), np.array(indices, np.int64)
    return SparseRows(*whole, np.array(values, FLOAT64))


def hashed_keys(source: Source, given: Mapping[Hashable, int]) -> SparseRows:
    """These keys, by their positions in the source."""
    if isinstance(source, Records):
        return _of_dicts(source, given, sparse_cell)
    rows, indices, values = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], [np.zeros(0)]
    for key, place in given.items():
        cells = source.cells(place)
        if isinstance(cells, NumericCells) and cells.array.dtype.kind in "biuf":
            amounts = cells.array.astype(FLOAT64)
            where = np.full(len(amounts), hashed(key))
        else:
            with naming(key):
                distinct, places = cells.factors
            pairs = np.array([sparse_cell(key, value) for value in distinct]).reshape(-1, 2)
            where, amounts = pairs[places, 0].astype(np.int64), pairs[places, 1]
        kept = np.flatnonzero(np.abs(amounts) > 0)
        if len(kept) and np.abs(amounts[kept]).max() > LARGEST:
            row = int(kept[np.abs(amounts[kept]).argmax()])
            raise too_large(amounts[row], row, key, is_key=True)
        rows.append(kept)
        indices.append(where[kept])
        values.append(amounts[kept])
    coordinates = np.concatenate(rows), np.concatenate(indices)
    shape = source.shape[0], MOST_SPARSE_COLUMNS
    return entries_of(sparse.csr_array((np.concatenate(values), coordinates), shape), 0, shape[0])


def all_sparse(source: Source, width: int) -> Any:
    """All cells as a CSR matrix. A dict's keys are the columns' numbers."""

    def numbered(key: Any, value: Any) -> tuple[int, float]:
        if not (isinstance(key, int | np.integer) and 0 <= key < width):
            raise ValueError(
                f"this model's columns are numbered from 0 to {width - 1:,}, and {key!r} is "
                "not one of them"
            )
        return int(key), cell_number(value)

    if isinstance(source, Records):
        return sparse.csr_array(
            _of_dicts(source, set(source.keys), numbered)[::-1], (source.shape[0], width)
        )
    matrix = source.matrix
    if matrix is None:
        matrix = np.empty(source.shape, order="F")
        for j in range(source.shape[1]):
            with naming(j):
                matrix[:, j] = source.cells(j).numbers()
    if isinstance(matrix, np.ndarray):
        rows, indices = np.nonzero(matrix)
        values = matrix[rows, indices].astype(FLOAT64)
        matrix = sparse.csr_array((values, (rows, indices)), source.shape)
    for cell in large_places(matrix.data, LARGEST)[:1].tolist():
        row = int(np.searchsorted(matrix.indptr, cell, "right")) - 1
        raise too_large(matrix.data[cell], row, int(matrix.indices[cell]), is_key=False)
    return matrix


def _of_dicts(
    source: Records, keys: Container[Hashable], cell: Callable[..., tuple[int, float]]
) -> SparseRows:
    """Row by row, since each has few of the keys."""
    rows: list[dict[int, float]] = [{} for _ in source.rows]
    for number, (row, x) in enumerate(zip(rows, source.rows, strict=True)):
        for key in filter(keys.__contains__, x):
            try:
                index, amount = cell(key, x[key])
            except (CellError, TypeError):
                with naming(key, start=number):
                    raise CellError(x[key]) from None
            if abs(amount) > LARGEST:
                raise too_large(amount, number, key, is_key=True)
            if amount and amount == amount:
                row[index] = row.get(index, 0.0) + amount
    return joined(rows)


def large_places(values: Array, bound: Any = UNSCALED) -> Array:
    return (np.abs(values.astype(FLOAT64, copy=False)) > bound).nonzero()[0]


def neediest(indices: Array, values: Array) -> list[int]:
    """The columns with the most values that need scaling."""
    counts = Counter(indices[large_places(values)].tolist())
    return sorted(sorted(counts, key=lambda index: (-counts[index], index))[:MOST_SCALED])


def first_large(entries: SparseRows, dense: Container[Hashable], room: int) -> dict[int, int]:
    """The first columns to need scaling, each with the row where it does."""
    if not len(large := large_places(entries.values)):
        return {}
    cells = large[np.sort(np.unique(entries.indices[large], return_index=True)[1])]
    rows = np.searchsorted(entries.indptr, cells, "right") - 1
    pairs = zip(entries.indices[cells].tolist(), rows.tolist(), strict=True)
    return dict([pair for pair in pairs if pair[0] not in dense][:room])


def as_cells(taken: tuple[Array, tuple[Array, Array]], shape: tuple[int, int]) -> Any:
    """What `split` took. Only a few rows are worth their zeros."""
    if shape[0] > FEW_ROWS:
        return sparse.csr_array(taken, shape)
    (cells := np.zeros(shape))[taken[1]] = taken[0]
    return cells


def split(
    entries: SparseRows, first_rows: Mapping[int, int]
) -> tuple[SparseRows, tuple[Array, tuple[Array, Array]]]:
    """The entries without these columns, each from its first row on; and those taken, as COO."""
    indptr, indices, values = entries
    columns, starts = np.array(list(first_rows.items()), np.int64).T
    order = np.argsort(columns)
    places = order[np.searchsorted(columns, indices, sorter=order) % len(order)]
    is_taken = (columns[places] == indices) & (np.arange(len(indices)) >= indptr[starts][places])
    taken = np.flatnonzero(is_taken)
    rest = SparseRows(
        indptr - np.searchsorted(taken, indptr), indices[~is_taken], values[~is_taken]
    )
    return rest, (values[taken], (np.searchsorted(indptr, taken, "right") - 1, places[taken]))
