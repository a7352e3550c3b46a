"""What the command says on standard error: one printable line at a time."""

import contextlib
import errno
import sys
from collections.abc import Iterator, Sequence
from typing import Any

_EXTRAS = {"pyarrow": "cli", "matplotlib": "plot"}
_waiting: list[list[str]] = []


def printable(text: str) -> str:
    """Text from a file can neither break the line nor steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(text: str) -> None:
    if sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(printable(text), sys.stderr)  # above the progress bar
    else:
        print(printable(text), file=sys.stderr, flush=True)


def note(text: str) -> None:
    (_waiting[-1].append if _waiting else say)(text)


def warn(text: str) -> None:
    note(f"warning: {' '.join(text.split())}")


@contextlib.contextmanager
def warnings_last() -> Iterator[None]:
    """Warnings wait for the end of the block, so that a refusal in it is all that is said."""
    lines: list[str] = []
    _waiting.append(lines)
    try:
        yield
    finally:
        _waiting.pop()
    for line in lines:
        say(line)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(values: Sequence[Any], most: int = 8) -> str:
    most += len(values) == most + 1
    shown = ", ".join(repr(value)[:60] for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def is_closed_pipe(error: BaseException) -> bool:
    """Windows says EINVAL. An error in one of the command's own files names that file."""
    if not isinstance(error, OSError) or error.filename:
        return False
    return error.errno == errno.EPIPE or (sys.platform == "win32" and error.errno == errno.EINVAL)


def explain(error: BaseException) -> str | None:
    """One line for what the user can mend, and None for a fault in this program."""
    if isinstance(error, ImportError) and (name := (error.name or "").split(".")[0]) in _EXTRAS:
        return f"this needs {name}: pip install 'kerceptron[{_EXTRAS[name]}]'"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | ArithmeticError | OSError | MemoryError | ImportError):
        return " ".join(str(error).split("\n")) or "out of memory"
    return None
