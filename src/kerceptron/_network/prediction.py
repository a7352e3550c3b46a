"""Prediction on many rows: in slices, and in threads if asked."""

import numpy as np

from kerceptron._core import loops
from kerceptron._description import Array
from kerceptron._network.machine import Machine
from kerceptron._network.rows import Inputs, check_values
from kerceptron._network.slices import share_out, slices


def predict_all(
    machine: Machine, rows: Inputs, depth: int, activated: bool = True, threads: int = 1
) -> Array:
    """The outputs, or the sums, of layer `depth − 1`."""
    X, sparse = rows
    dtype, size = machine.design.dtype, machine.rows_per_slice()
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
