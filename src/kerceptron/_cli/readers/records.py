"""Cutting text into rows of cells. Arrow's CSV parser does it, and nothing else."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv

_UNIT, _LINE_END = "\x1f", "\n\x1e\n"
# A quoted cell is matched only to be put back as it is.
_QUOTED = rb'(?<![^%b \r\n])("(?:[^"]++|"")*+")|'
_SPARE_BLANKS = re.compile(_QUOTED % b"" + rb"(?<![^ \r\n]) +| +(?![^\r\n])")


class Parsed(NamedTuple):
    rows: Any  # an Arrow table of those that have the right number of cells
    misfits: list[Any]  # the others, each with its `number` from 1, `text` and `actual_columns`
    unfinished: bytes  # the last row, if the text ends inside one of its quoted cells


def parser_separator(separator: str) -> str:
    return separator if separator.isascii() else _UNIT


def unpadded(data: bytes, separator: str) -> bytes:
    """The parser takes one byte for a separator, and a quote only if it is first in its cell."""
    if separator == " ":  # any run of blanks, and quotes as R escapes them
        return _SPARE_BLANKS.sub(rb"\1", data.replace(b"\t", b" ").replace(b'\\"', b'""'))
    mark = parser_separator(separator).encode()
    if not separator.isascii():
        data = data.replace(separator.encode(), mark)
    if b'"' not in data or not any(start + b' "' in data for start in (mark, b" ", b"\n")):
        return data
    mark = re.escape(mark)
    return re.sub(_QUOTED % mark + rb'(?<![^%b\r\n]) +(?=")' % mark, rb"\1", data)


def parse(data: bytes, separator: str, width: int, keeps_empty_lines: bool = False) -> Parsed:
    """Arrow ends an open quote in silence, so a probe follows the text.

    It has too many cells, and so comes back as a misfit: alone, or joined to the unfinished row.
    """
    probe = 'x"' + separator * width
    data += b"\n" * (data[-1:] not in b"\r\n") + probe.encode()
    names, misfits = list(map(str, range(width))), []

    def set_aside(row: Any) -> str:
        misfits.append(row)
        return "skip"

    rows = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=not keeps_empty_lines,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    return Parsed(rows, misfits[:-1], misfits[-1].text.removesuffix(probe).encode())


def _unspread(cell: str, separator: str) -> str:
    """A quoted cell, with the separators and the line endings that it had."""
    return "\n".join(each.replace("\n", separator) for each in cell.split(_LINE_END))


def ragged(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Rows of any length, each with the number of lines above it. For a file's first lines.

    Each cell is given a line to itself, and is parsed as a row of one column.
    """
    text = unpadded("".join(lines).encode(), separator)
    mark = parser_separator(separator)
    spread = (line.decode().replace(mark, "\n") + _LINE_END for line in text.splitlines())
    parsed = parse("".join(spread).replace(_UNIT, " ").encode(), _UNIT, 1, keeps_empty_lines=True)
    cells, above, start = parsed.rows.column(0).to_pylist(), 0, 0
    for end in (i for i, cell in enumerate(cells) if cell == _LINE_END[1]):
        row = [_unspread(cell, separator) if "\n" in cell else cell for cell in cells[start:end]]
        yield above, row
        above, start = above + 1 + "".join(row).count("\n"), end + 1
