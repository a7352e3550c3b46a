"""Ctrl-C and SIGTERM both raise KeyboardInterrupt, and can be held off while the model changes."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType

_received: list[int] = []
_holding = False


def _handle(number: int, _: FrameType | None) -> None:
    _received.append(number)
    if not _holding or len(_received) > 1:
        raise KeyboardInterrupt


@contextlib.contextmanager
def caught() -> Iterator[list[int]]:
    """Yields the list of the signals that have come."""
    before = {number: signal.signal(number, _handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield _received
    finally:
        _received.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def held() -> Iterator[None]:
    """The first signal waits for the end of the block. A second one does not."""
    global _holding
    outer, _holding = _holding, True
    try:
        yield
    finally:
        _holding = outer
    if _received and not outer:
        raise KeyboardInterrupt


def came_once() -> bool:
    return len(_received) == 1
