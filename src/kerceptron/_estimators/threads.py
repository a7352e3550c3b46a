"""The threads of `fit`. The compiled loops release the GIL, so trials run side by side."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from kerceptron._network.slices import thread_count
from kerceptron._system.locks import reopened_in_child


def allowed_threads(n_jobs: int | None) -> int:
    """Without `n_jobs`: every usable core, or the share that a parallel search has left."""
    if n_jobs is not None:
        return thread_count(n_jobs)
    share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    backend = get_active_backend()[0]
    is_worker = bool(backend.nesting_level)
    # joblib sets the variable for its processes. Its threads have only the parent's.
    if is_worker and threading.current_thread() is not threading.main_thread():
        return 1
    if share.isdecimal() and int(share):
        return min(int(share), thread_count(-1))
    return 1 if is_worker else thread_count(-1)


class _SerialBlas:
    """BLAS's own threads would round differently by their number, and compete with ours.

    Its limit holds for the whole process, so the last of several fits puts it back.
    """

    def __init__(self) -> None:
        self._lock, self._users = reopened_in_child(threading.Lock()), 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._restore_in_child)

    @functools.cached_property
    def _pools(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def _set(self, counts: list[int]) -> None:
        for pool, count in zip(self._pools.lib_controllers, counts, strict=True):
            # From 3.8 on, the public method does nothing while another thread is within a limit.
            getattr(pool, "_real_set_num_threads", pool.set_num_threads)(count)

    def _restore(self) -> None:
        self._users = 0
        self._set(self._before)

    def _restore_in_child(self) -> None:
        if self._users:
            self._restore()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._before = [pool.num_threads for pool in self._pools.lib_controllers]
                self._set([1] * len(self._before))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users <= 0:
                    self._restore()


serial_blas = _SerialBlas()
