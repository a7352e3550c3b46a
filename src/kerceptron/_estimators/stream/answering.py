"""Predicting: the loop's tasks that learn nothing, in slices, and in threads if asked."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kerceptron._core.novelty import MEASURES
from kerceptron._core.stream_state import BOUND, STRANGENESS
from kerceptron._description import Array
from kerceptron._estimators.pipeline import Loop, Pipeline
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Targets
from kerceptron._network.slices import share_out, slices

FEW_ROWS = 64  # need no slices
NO_ROWS, NO_WEIGHTS = np.zeros((0, 0)), np.zeros(0)
NO_ENTRIES = np.zeros(0, np.int64), np.zeros(0, np.int64), NO_WEIGHTS
# What becomes of a slice of answers, so that only the results of all slices are held at once.
Finish = Callable[[Array, Targets], Array]


def rows_of(table: Table, part: slice | Array, columns: int) -> tuple[Array, Array, Array, Array]:
    """The cells and the sparse part, as the loop takes them."""
    entries = table.take_sparse(part) if table.is_sparse else None
    starts, keys, values = entries or NO_ENTRIES
    return table.take(part, columns), starts, keys, values


def sampling(pipeline: Pipeline, rows: int) -> int:
    """Of a call too large to remember, every second, fourth or eighth row is, and so on."""
    if not pipeline.is_watched:
        return -1
    return (1 << (2 * rows // len(pipeline.waiting.links)).bit_length()) - 1


def answer(
    pipeline: Pipeline,
    table: Table,
    task: int,
    is_served: bool,
    threads: int = 1,
    finish: Finish | None = None,
) -> tuple[Array, Targets]:
    """What the task gives by unit, or what `finish` makes of that, and the targets of the units."""
    count, locks = table.shape[0], pipeline.locks
    with locks.queue, locks.lock:
        targets, columns = pipeline.targets, pipeline.columns.count
        width = MEASURES if task == STRANGENESS else targets.units * (1 + (task == BOUND))
        pipeline.progress.sampling = sampling(pipeline, count) if is_served else -1

        def run(loop: Loop, net: Any, part: slice) -> Array:
            rows = rows_of(table, part, columns)
            out = np.empty((len(rows[0]), width))
            loop.run(net.for_predicting, task, *rows, NO_ROWS, NO_WEIGHTS, NO_ROWS, out)
            return finish(out, targets) if finish else out

        first = run(pipeline, pipeline.network._engine, slice(FEW_ROWS))
        if count <= FEW_ROWS:
            return first, targets
        results = np.empty((count, *first.shape[1:]), first.dtype)
        results[:FEW_ROWS] = first

        def fill(worker: tuple[Loop, Any], part: slice) -> None:
            part = slice(FEW_ROWS + part.start, FEW_ROWS + part.stop)
            results[part] = run(*worker, part)

        size = pipeline.network._rows_per_slice()
        parts = slices(count - FEW_ROWS, size, max(pipeline.scaler.width, width))
        others = pipeline.network._engine_copies(min(threads, count // size) - 1)
        workers = [(pipeline, pipeline.network._engine), *((pipeline.worker(), x) for x in others)]
        share_out(workers, parts, fill)
        return results, targets


def scaled(pipeline: Pipeline, table: Table) -> Any:
    """The network's inputs. The sparse part, if there is one, follows the others, less words."""
    with pipeline.locks.queue, pipeline.locks.lock:
        out = np.empty((table.shape[0], pipeline.scaler.width))
        for part in table.parts():
            cells = table.take(part, pipeline.columns.count)
            out[part] = pipeline.scaler.inputs(cells, pipeline.keys.describe(Table(cells)))
    entries, width = table.take_sparse(slice(None)), pipeline.columns.sparse_width
    if entries is None or not width:
        return out
    rest = sparse.csr_array(entries.before(width)[::-1], shape=(len(out), width))
    return sparse.hstack([sparse.csr_array(out), rest], format="csr") if out.shape[1] else rest
