"""Predicting: the loop's tasks that learn nothing, in slices, and in threads if asked."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kerceptron._core.novelty import MEASURES
from kerceptron._core.stream_state import BOUND, STRANGENESS
from kerceptron._description import Array
from kerceptron._estimators.fitted_state import FittedState, Loop
from kerceptron._estimators.stream.calls import ManyRows, rows_of
from kerceptron._inputs.reading import reader_of
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Targets
from kerceptron._network.slices import share_out, slices

FEW_ROWS = 64  # need no slices
_FIRST_ROWS = slice(FEW_ROWS)
# What becomes of a slice of answers, so that only the results of all slices are held at once.
Finish = Callable[[Array, Targets], Array]
Worker = tuple[Loop, Any]  # with its network's machine


def sampling(fitted: FittedState, rows: int) -> int:
    """Of a call too large to remember, every second, fourth or eighth row is, and so on."""
    if not fitted.is_watched:
        return -1
    return (1 << (2 * rows // len(fitted.waiting.links)).bit_length()) - 1


def answer(
    fitted: FittedState,
    table: Table,
    task: int,
    is_served: bool,
    threads: int = 1,
    finish: Finish | None = None,
) -> tuple[Array, Targets]:
    """What the task gives by unit, or what `finish` makes of that, and the targets of the units."""
    count, locks = table.shape[0], fitted.locks
    with locks.queue, locks.lock:
        targets, net = fitted.targets, fitted.network.machine
        fitted.progress.sampling = sampling(fitted, count) if is_served else -1
        first = _answered(fitted, table, task, finish, (fitted, net), _FIRST_ROWS)
        if count <= FEW_ROWS:
            return first, targets
        results = np.empty((count, *first.shape[1:]), first.dtype)
        results[:FEW_ROWS] = first
        _fill(results, fitted, table, task, finish, threads)
        return results, targets


def answer_one(fitted: FittedState, x: Any, task: int) -> tuple[list[float], Targets] | None:
    """`answer` for an ordinary row, with no array made. None leaves the row to `answer`."""
    with fitted.locks.queue, fitted.locks.lock:
        row = fitted.asked
        if not reader_of(fitted.columns).fill(x, row.cells, learns=False):
            return None
        fitted.progress.sampling = 0
        fitted.run_answers(fitted.network.machine.for_predicting, row.address, task)
        return row.out.tolist()[0], fitted.targets


def _answered(
    fitted: FittedState, table: Table, task: int, finish: Finish | None, worker: Worker, part: slice
) -> Array:
    (loop, net), targets = worker, fitted.targets
    inputs = rows_of(table, part, fitted.columns.count)
    width = MEASURES if task == STRANGENESS else targets.units * (1 + (task == BOUND))
    call = ManyRows(inputs, out := np.empty((len(inputs[0]), width)))
    loop.run_answers(net.for_predicting, call.address, task)
    return finish(out, targets) if finish else out


def _fill(
    results: Array,
    fitted: FittedState,
    table: Table,
    task: int,
    finish: Finish | None,
    threads: int,
) -> None:
    """Answer all but the first rows."""

    def fill(worker: Worker, part: slice) -> None:
        part = slice(FEW_ROWS + part.start, FEW_ROWS + part.stop)
        results[part] = _answered(fitted, table, task, finish, worker, part)

    count, size = len(results), fitted.network.machine.rows_per_slice()
    width = max(fitted.scaler.width, 2 * fitted.targets.units, MEASURES)
    # Scratch space belongs to a loop and a machine, so each further thread needs its own.
    machine, others = fitted.network.machine, range(min(threads, count // size) - 1)
    workers = [(fitted, machine), *((fitted.worker(), machine.rebuilt()) for _ in others)]
    share_out(workers, slices(count - FEW_ROWS, size, width), fill)


def scaled(fitted: FittedState, table: Table) -> Any:
    """The network's inputs. The sparse part, if there is one, follows the others, less words."""
    with fitted.locks.queue, fitted.locks.lock:
        out = np.empty((table.shape[0], fitted.scaler.width))
        for part in table.parts():
            cells = table.take(part, fitted.columns.count)
            out[part] = fitted.scaler.inputs(cells, fitted.keys.describe(Table(cells)))
    entries, width = table.take_sparse(slice(None)), fitted.columns.sparse_width
    if entries is None or not width:
        return out
    rest = sparse.csr_array(entries.before(width)[::-1], shape=(len(out), width))
    return sparse.hstack([sparse.csr_array(out), rest], format="csr") if out.shape[1] else rest
