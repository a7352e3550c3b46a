"""A call's rows, checked, and prediction on them: in slices, and in threads if asked."""

from typing import Any, NamedTuple

import numpy as np

from kerceptron._checks.arrays import check_within, matrix, refuse_cells
from kerceptron._core import loops
from kerceptron._core.slots import CODE_BITS, FIRST_CATEGORY_KEY
from kerceptron._description import Array
from kerceptron._layers import AnyLayer
from kerceptron._network.additive import map_of
from kerceptron._network.machine import Machine
from kerceptron._network.slices import share_out, slices
from kerceptron._network.sparse_rows import SparseRows, entries_of


class Inputs(NamedTuple):
    dense: Array
    sparse: SparseRows | None = None


def as_rows(X: Any, first: AnyLayer, inputs: int | None) -> Inputs:
    features = map_of(first)
    if not (features and features.sparse):
        return Inputs(matrix("X", X, inputs))
    from scipy.sparse import csr_array

    table = csr_array(X if hasattr(X, "tocsr") else matrix("X", X), dtype=np.float64, copy=True)
    if table.ndim != 2 or table.shape[1] > FIRST_CATEGORY_KEY:
        raise ValueError(f"X must be a matrix of at most 2**40 columns, not of shape {table.shape}")
    table.sum_duplicates()
    if np.isinf(table.data).any():
        raise ValueError("X holds infinity: every value must be finite")
    return Inputs(np.zeros((table.shape[0], 0)), entries_of(table, 0, table.shape[0]))


def check_values(X: Array, first: AnyLayer, bound: float) -> None:
    """Name the first cell that the first layer cannot take."""
    features = map_of(first)
    if features is None:
        check_within("X", X, bound)
    elif X.size:
        rule = f"magnitudes must be below {bound:.3g}, so scale the data"
        refuse_cells("X", X, lambda part: ~(np.abs(part, dtype=np.float64) > bound), rule)
        if features.categorical:
            is_number = features._is_number(X.shape[1])
            rule = f"a category's code is a whole number from -1 to {2**CODE_BITS - 1}, or NaN"
            refuse_cells("X", X, lambda part: is_number | _is_code(part), rule)


def _is_code(values: Array) -> Array:
    is_whole = np.floor(values) == values
    return np.isnan(values) | (is_whole & (values >= -1) & (values < 2**CODE_BITS))


def predict_all(
    machine: Machine, rows: Inputs, depth: int, activated: bool = True, threads: int = 1
) -> Array:
    """The outputs, or the sums, of layer `depth − 1`."""
    X, sparse = rows
    dtype, size = machine.design.dtype, machine.rows_per_slice
    out = np.empty((len(X), machine.layers[depth - 1].units), dtype)
    predict = loops.predict_rows[dtype]

    def predict_part(worker: Machine, part: slice) -> None:
        with np.errstate(over="ignore"):
            ready = np.ascontiguousarray(X[part], dtype)
        worker.point_at(sparse, part.start)
        if not predict(worker.for_predicting, ready, out[part], depth, activated):
            check_values(X, machine.design.layers[0], float(np.finfo(dtype).max))

    # Scratch space belongs to a machine, so each further thread gets a copy.
    workers = [machine, *(machine.twin() for _ in range(min(threads, len(X) // size) - 1))]
    share_out(workers, slices(len(X), size, max(X.shape[1], 1)), predict_part)
    return out
