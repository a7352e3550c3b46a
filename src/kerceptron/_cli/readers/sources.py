"""The bytes of a file or a stream, a few megabytes at a time, and their lines in UTF-8."""

import codecs
import gzip
import itertools
import os
import queue
import re
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

PIECE_BYTES = 1 << 22  # a stream's first piece decides its columns
_FILE_BYTES = 1 << 20  # larger pieces are no faster, and each is held several times
_PIPE_BYTES = 1 << 16
_PATIENCE = 1.0  # seconds for which a slow stream's rows wait for a piece to fill
Pieces = Iterator[tuple[bytes, bool]]  # the bytes, and whether they are the last
ROW_BYTES = 2_000_000
_HEAD_BYTES = 1 << 20
_ENDING = re.compile(rb"\r\n?|\n")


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


def count_lines(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


def _end_of_lines(data: bytes, start: int, stop: int) -> int:
    """Where the last whole line ends, or 0. A carriage return at `stop` may be half an ending."""
    return data.rfind(b"\n", start, stop) + 1 or data.rfind(b"\r", start, stop - 1) + 1


class Block(NamedTuple):
    data: bytes
    lines_above: int
    is_last: bool


def below(blocks: Iterator[Block], lines: int) -> Iterator[Block]:
    """Without the first `lines`."""
    for data, above, is_last in blocks:
        endings = list(itertools.islice(_ENDING.finditer(data), lines))
        lines -= len(endings)
        if not lines:
            start = endings[-1].end() if endings else 0
            yield Block(data[start:], above + len(endings), is_last)


class Text:
    """`head` has the first lines, and `lines` is an estimate of how many there are."""

    def __init__(self, source: Source, encoding: str, skip: int) -> None:
        self.source, self._encoding, self._skip = source, encoding, skip
        self._later = self._read()
        self._first = first = next(self._later, Block(b"", 0, True))
        data = first.data
        end = _end_of_lines(data, 0, _HEAD_BYTES) if len(data) > _HEAD_BYTES else 0
        self.head = [line.decode() for line in data[: end or None].splitlines(True)]
        size = len(data) if first.is_last else source.size
        self.lines = size * count_lines(data) // len(data) if size and data else None

    def refusal(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.source.name}, line {line}: {problem}")

    def _decoded(self) -> Iterator[tuple[bytes, bool]]:
        encoding = "utf-8-sig" if self._encoding == "utf-8" else self._encoding
        decode = codecs.getincrementaldecoder(encoding)().decode
        try:
            for piece, is_last in self.source.pieces():
                yield decode(piece, is_last).encode(), is_last
        except UnicodeError:
            raise ValueError(
                f"{self.source.name} is not {self._encoding} text: pass --encoding, such as cp1252 "
                "or utf-16. Save a workbook as CSV, and unpack an archive, unless its name ends "
                "in .gz"
            ) from None

    def _check_lengths(self, data: bytes, above: int) -> None:
        start = 0
        while len(data) - start > ROW_BYTES:
            end = _end_of_lines(data, start, start + ROW_BYTES + 1)
            if not end:
                problem = f"it is longer than {ROW_BYTES:,} bytes, which is the limit for a row"
                raise self.refusal(above + count_lines(data[:start]) + 1, problem)
            start = end

    def _whole_lines(self) -> Iterator[Block]:
        pending, above = b"", 0
        for piece, is_last in self._decoded():
            pending += piece
            self._check_lengths(pending, above)
            end = len(pending) if is_last else _end_of_lines(pending, 0, len(pending))
            data, pending = pending[:end], pending[end:]
            yield Block(data, above, is_last)
            above += count_lines(data)

    def _read(self) -> Iterator[Block]:
        blocks = below(self._whole_lines(), self._skip)
        return (block for block in blocks if block.data or block.is_last)

    def blocks(self, preview: bool) -> Iterator[Block]:
        """From the start. A `preview` ends before it would use up a stream."""
        if self.source.is_kept:
            return self._read()
        return itertools.chain([self._first], () if preview else self._later)
