"""A model's locks, which a forked child finds open, and the model behind them whole.

A child has only the thread that forked. So the fork waits, like any reader, until every model is
between two slices and nothing is being compiled.
"""

# Its own hook takes a lock that threaded prediction needs. Hooks that register later run earlier.
import concurrent.futures.thread  # noqa: F401
import contextlib
import itertools
import os
import signal
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

from numba.core.compiler_lock import global_compiler_lock

Lock = TypeVar("Lock")


class Locks:
    """A learner takes `learners`, `queue` and `lock` in this order, and a reader the last two."""

    __slots__ = ("__weakref__", "learners", "lock", "queue")

    def __init__(self, owner: Literal["estimator", "network"]) -> None:
        self.learners = reopened_in_child(threading.Lock())  # held for a whole call
        # These two are re-entrant, so that a signal handler that forks does not wait for itself.
        self.lock = threading.RLock()  # held for a slice, and by readers
        self.queue = threading.RLock()  # a waiting reader holds it, and so gets the next turn
        _REGISTERS[owner].add(self)


class _Register:
    """The living locks of one kind of owner."""

    def __init__(self) -> None:
        self._gate = threading.RLock()
        self._numbers = itertools.count()
        self._members = weakref.WeakValueDictionary[int, Locks]()

    def add(self, locks: Locks) -> None:
        with self._gate:
            self._members[next(self._numbers)] = locks

    def hold_all(self, stack: contextlib.ExitStack) -> None:
        """Also stops new ones, but only at the end: a holder may need to make a model first."""
        held: set[Locks] = set()
        while True:
            with self._gate:
                waiting = [each for each in self._members.values() if each not in held]
                if not waiting:
                    stack.enter_context(self._gate)
                    return
            for each in waiting:
                stack.enter_context(each.queue)
                stack.enter_context(each.lock)
            held.update(waiting)


# In the order in which all threads take them: an estimator calls its network.
_REGISTERS = {"estimator": _Register(), "network": _Register()}
_TO_REOPEN: weakref.WeakSet[Any] = weakref.WeakSet()
_FORKING = threading.local()


def reopened_in_child(lock: Lock) -> Lock:
    """For a lock that only makes threads take turns, and that a fork need not wait for."""
    _TO_REOPEN.add(lock)
    return lock


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits for the end of a brief change that must not stay half made."""
    is_main = threading.current_thread() is threading.main_thread()
    handler, frames = signal.getsignal(signal.SIGINT), []
    if not (is_main and callable(handler)):
        yield
        return
    signal.signal(signal.SIGINT, lambda _, frame: frames.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        for frame in frames:
            handler(signal.SIGINT, frame)


def _before_fork() -> None:
    _FORKING.held = contextlib.ExitStack()
    for register in _REGISTERS.values():
        register.hold_all(_FORKING.held)
    _FORKING.held.enter_context(global_compiler_lock)


def _after_fork() -> None:
    _FORKING.held.close()


def _in_child() -> None:
    _after_fork()
    for lock in _TO_REOPEN:
        lock._at_fork_reinit()  # as the standard library does: `release` can miss a new holder


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
