"""The bytes of a file or a stream, a few megabytes at a time."""

import gzip
import itertools
import os
import queue
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

PIECE_BYTES = 1 << 22  # a stream's first piece decides its columns
_FILE_BYTES = 1 << 20  # larger pieces are no faster, and each is held several times
_PIPE_BYTES = 1 << 16
_PATIENCE = 1.0  # seconds for which a slow stream's rows wait for a piece to fill
Pieces = Iterator[tuple[bytes, bool]]  # the bytes, and whether they are the last


def is_stream(name: str) -> bool:
    return name == "-" or Path(name).is_fifo() or Path(name).is_char_device()


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _file_pieces(path: Path) -> Pieces:
    try:
        with gzip.open(path) if _is_packed(path) else open(path, "rb") as file:
            size, is_last = min(_FILE_BYTES, PIECE_BYTES), False
            while not is_last:
                piece = file.read(size)
                is_last = len(piece) < size or not file.peek(1)
                yield piece, is_last
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"cannot unpack {path}, which is damaged: {error}") from None


def _pump(descriptor: int, arrivals: queue.Queue[bytes | OSError]) -> None:
    try:
        while data := os.read(descriptor, min(_PIPE_BYTES, PIECE_BYTES)):
            arrivals.put(data)
        arrivals.put(b"")
    except OSError as error:
        arrivals.put(error)


def _arriving(descriptor: int, least_lines: int) -> Pieces:
    arrivals: queue.Queue[bytes | OSError] = queue.Queue(1 + PIECE_BYTES // _PIPE_BYTES)
    # A thread does the waiting, because a read cannot time out on every system.
    threading.Thread(target=_pump, args=(descriptor, arrivals), daemon=True).start()
    pending, waited = bytearray(), 0.0
    while True:
        began = time.monotonic()
        try:
            data = arrivals.get(timeout=_PATIENCE)
            if isinstance(data, OSError):
                raise data
            if not data:
                break
            pending += data
        except queue.Empty:
            pass
        waited += time.monotonic() - began
        is_overdue = waited >= _PATIENCE and pending.count(b"\n") >= least_lines
        if is_overdue or len(pending) >= PIECE_BYTES:
            yield bytes(pending), False
            pending.clear()
            waited, least_lines = 0.0, 1
    yield bytes(pending), True


class Source:
    """A file, or with `descriptor` a stream, whose first piece waits for `least_lines`."""

    def __init__(self, name: str, descriptor: int | None, least_lines: int) -> None:
        self.name = "standard input" if name == "-" else name
        self.path, self.is_stream = Path(name), descriptor is not None
        self.is_kept = descriptor is None
        if descriptor is not None:
            self._later = _arriving(descriptor, least_lines)
            self._first = next(self._later)

    def pieces(self) -> Pieces:
        """From the start. Of a stream, only the first piece can be had again."""
        if not self.is_kept:
            return itertools.chain([self._first], self._later)
        return _file_pieces(self.path)

    @property
    def size(self) -> int | None:
        """In bytes, if that is known."""
        return self.path.stat().st_size if self.is_kept and not _is_packed(self.path) else None

    def keep(self, path: Path, pieces: Iterable[bytes]) -> None:
        """Write a stream to a file, from which all of it can be read again."""
        with open(path, "wb") as file:
            file.writelines(pieces)
        self.path, self.is_kept = path, True
