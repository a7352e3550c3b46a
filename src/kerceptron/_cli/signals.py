"""Ctrl-C, SIGTERM and SIGHUP raise KeyboardInterrupt, and can be held off while a model changes."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType

_HANG_UP = getattr(signal, "SIGHUP", None)
_received: list[int] = []
_holding = False


def _handle(number: int, _: FrameType | None) -> None:
    if number == _HANG_UP and _received:  # a closed terminal and its shell each send one
        return
    _received.append(number)
    if not _holding or are_urgent():
        raise KeyboardInterrupt


@contextlib.contextmanager
def caught() -> Iterator[list[int]]:
    """Yields the list of the signals that have come."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if _HANG_UP and signal.getsignal(_HANG_UP) != signal.SIG_IGN:  # as it is under nohup
        numbers.append(_HANG_UP)
    before = {number: signal.signal(number, _handle) for number in numbers}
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


def have_come() -> bool:
    return bool(_received)


def are_urgent() -> bool:
    """Whether a second signal has asked to stop without saving."""
    return len(_received) > 1
