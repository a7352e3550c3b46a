"""Long calls run in slices, so that Ctrl-C is seen and only one slice is ever converted."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from typing import TypeVar

from kerceptron._description import integer

Worker = TypeVar("Worker")
Result = TypeVar("Result")
_SECONDS = 0.05
_CELLS = 1 << 18


def first_slice(size: int, width: int) -> int:
    """How many rows need no `slices`."""
    return max(1, min(size // 4, _CELLS // width))


def slices(stop: int, size: int, width: int, most: int = _CELLS) -> Iterator[slice]:
    """Cut a range of rows. `size` adapts to the time that the caller spends on each slice."""
    start = 0
    if size > 1:  # a real estimate. Cheap rows must not raise it far, since dear ones may follow
        most = min(most, 16 * size)
    while start < stop:
        size = max(1, min(size, most, _CELLS // width))
        began = time.perf_counter()
        yield slice(start, min(start + size, stop))
        start += size
        size = int(size * min(2, _SECONDS / max(time.perf_counter() - began, 1e-9)))


@functools.cache
def _usable_cores() -> int:
    """Within the CPU affinity and the container's quota."""
    import joblib  # slow to import, and seldom needed

    return joblib.cpu_count()


# A worker is often pinned to its cores after it was forked.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_usable_cores.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn: None is one thread, −1 is one for each core, −2 all but one."""
    if n_jobs is None:
        return 1
    if integer("n_jobs", n_jobs, -(2**31)) == 0:
        raise ValueError("n_jobs must not be 0: pass None for one thread, or -1 for all cores")
    return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


def side_by_side(
    work: Callable[[Worker, Callable[[int], None]], Result], jobs: Sequence[Worker], threads: int
) -> list[Result]:
    """`work` calls its second argument now and then, which ends it after an error or Ctrl-C."""
    stopped = threading.Event()

    def advance(_: int) -> None:
        if stopped.is_set():
            raise CancelledError

    if min(threads, len(jobs)) <= 1:
        return [work(job, advance) for job in jobs]
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(work, job, advance) for job in jobs]
            while (state := wait(futures, _SECONDS, FIRST_EXCEPTION)).not_done:  # sees Ctrl-C
                for future in state.done:
                    future.result()
            return [future.result() for future in futures]
        finally:
            stopped.set()


def share_out(
    workers: Sequence[Worker], parts: Iterator[slice], work: Callable[[Worker, slice], None]
) -> None:
    """Give each worker a thread, and the next slice whenever it is free."""
    lock = threading.Lock()

    def next_part() -> slice | None:
        with lock:
            return next(parts, None)

    def run(worker: Worker, advance: Callable[[int], None]) -> None:
        for part in iter(next_part, None):
            advance(0)
            work(worker, part)

    side_by_side(run, workers, len(workers))
