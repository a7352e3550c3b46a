"""Hashes by which copies of a row get the same treatment, with no search for them.

A row's *tag* depends on its dense cells alone, so it is known before the label is. It is plain
arithmetic on its numbers and its categories' lots, which ONNX repeats, and it is the same for
float32 and float64. A row's *hash* also covers its categories in full, its sparse part and its
targets, and chooses its mark: see `_core/slots.py`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from kerceptron._columns import vocabulary
from kerceptron._columns.schema import Schema
from kerceptron._columns.table import Table
from kerceptron._core.slots import MARKS, mixed
from kerceptron._description import FLOAT64, Array
from kerceptron._jit.counting import each
from kerceptron._jit.jit import ONLY_FLOAT64, array_type, compiled, entry_point, inlined
from kerceptron._jit.structs import Integers, Struct, Vector64, finder
from kerceptron._jit.views import bits_of, length
from kerceptron._model.batch import NO_ROWS, Call, ManyRows, find_call, rows_of

TAGS = 1 << 24  # a float32 holds each. A larger cell, such as a time, keeps all its digits
VALUE_TAGS = vocabulary.TAGS
_MOST_DIFFERING = 0.05


class Fingerprints(Struct):
    factors: Vector64  # of the columns
    are_codes: Vector64  # 1 for a category
    categories: Integers

    def __init__(self, schema: Schema, ignored: Sequence[int] = ()) -> None:
        super().__init__()
        categories = np.array([j for j in schema.category_columns if j not in ignored], np.int64)
        self.categories = categories
        self.factors = np.sqrt(1_234_567.0 * np.arange(1, schema.count + 1) + 89)
        self.factors[categories] = 1 + self.factors[categories] % 1 / 16  # a fold for each lot
        self.factors[list(ignored)] = 0
        self.are_codes = np.zeros(schema.count)
        self.are_codes[categories] = 1

    def hashes(self, table: Table, Y: Array | None, rows: Array) -> Array:
        """Of some rows, with their targets or without."""
        found = [np.zeros(0, np.int64)]
        for part in table.split(rows):
            inputs = rows_of(table, part, len(self.factors))
            call = ManyRows(inputs, NO_ROWS, np.zeros((len(part), 0)) if Y is None else Y[part])
            found.append(np.empty(len(part), np.int64))
            _hash_rows[FLOAT64](self.address, 0.0, call.address, found[-1])
        return np.concatenate(found)


def equal_rows(hashes: Array, Y: Array) -> tuple[Array, bool]:
    """For each row, the first with its hash, and whether such rows often differ in target."""
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    differing = np.unique(groups[(Y[firsts[groups]] != Y).any(axis=1)])
    return firsts[groups], len(differing) >= _MOST_DIFFERING * len(firsts)


def copies(hashes: Array, Y: Array) -> Array | None:
    """For each row, the first of which it is a copy; None if no row is one.

    Where rows with one hash of their cells often differ in their targets, they are equal by chance.
    Then a copy must have the same target too, and one that no other cells have.
    """
    found, differ = equal_rows(hashes, Y)
    if differ:
        _, firsts, amounts = np.unique(Y[:, 0], return_index=True, return_inverse=True)
        is_shared = np.bincount(amounts, hashes != hashes[firsts[amounts]]) > 0
        found = np.where(is_shared[amounts], np.arange(len(Y)), firsts[amounts])
    return found if (found != np.arange(len(Y))).any() else None


_find = finder(Fingerprints)


@inlined
def value_tag(cell: float) -> int:
    """Of a category that is not missing."""
    return int((cell - np.floor(cell)) * VALUE_TAGS)


@compiled
def row_tag(prints: Fingerprints, cells: Vector64) -> int:
    """A missing cell adds nothing."""
    tag = 0
    for j in range(length(prints.factors)):
        shifted = cells[j] * VALUE_TAGS  # a category's lot is the fraction of this
        lasting = shifted - np.floor(shifted) if prints.are_codes[j] else cells[j]
        rounded = np.float64(np.float32(lasting)) if abs(lasting) < TAGS else lasting
        product = rounded * prints.factors[j]
        tag += int((product - np.floor(product)) * TAGS if product == product else 0.0)
    return tag & (TAGS - 1)


@compiled
def cells_hash(prints: Fingerprints, rows: Call, r: int, tag: int) -> int:
    found = tag + 1
    for c in each(length(prints.categories)):
        cell = rows.cells[r, prints.categories[c]]
        found = found * 1_000_003 + (value_tag(cell) if cell == cell else -1)
    found = mixed(found)
    if length(rows.sparse_starts):
        for entry in range(rows.sparse_starts[r], rows.sparse_starts[r + 1]):
            found ^= mixed(mixed(rows.sparse_keys[entry]) ^ bits_of(rows.sparse_values[entry]))
    return found


@inlined
def row_hash(rows: Call, r: int, of_cells: int) -> int:
    found = of_cells
    for i in each(length(rows.targets[r])):
        found = mixed(found ^ bits_of(rows.targets[r, i] + 0.0))  # −0 is 0
    return found


@inlined
def mark_of(hashed: Any) -> Any:
    """It takes an array too."""
    return 1 << (hashed % MARKS)


@entry_point(
    lambda real: (types.int64, real, types.int64, array_type(types.int64, 1)), dtypes=ONLY_FLOAT64
)
def _hash_rows(address: int, like: float, call_address: int, out: Array) -> None:
    prints, rows = _find(address, like), find_call(call_address, like)
    for r in range(len(out)):
        out[r] = row_hash(rows, r, cells_hash(prints, rows, r, row_tag(prints, rows.cells[r])))
