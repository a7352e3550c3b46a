"""A source's text, as blocks of whole lines in UTF-8."""

import codecs
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from kerceptron._cli.readers.sources import Source

ROW_BYTES = 2_000_000
_HEAD_BYTES = 1 << 20
_ENDING = re.compile(rb"\r\n?|\n")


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
