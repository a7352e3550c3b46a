"""Tables of cells between separators."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerceptron._cli.messages import counted, warn
from kerceptron._cli.readers.layout import Layout, Parsed, parse, parser_separator, unpadded
from kerceptron._cli.readers.sources import ROW_BYTES, Text, below, count_lines
from kerceptron._cli.readers.table import Reading, Table

_UNCLOSED = (
    f"a quote opens a cell that does not end, or not within {ROW_BYTES:,} bytes, the limit for a "
    'row. Close it, and write a quote inside a cell as ""'
)


class _Fault(Exception):
    """What is wrong with a row, and the byte of its block at which it starts."""


def _start_of(row: str, data: bytes) -> int:
    found = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.encode()), data)
    return found.start() if found else 0


def _check_quotes(rows: Any, data: bytes) -> None:
    """A stray quote swallows lines up to the next one. Its cell is not what the text spells."""
    if b'"' not in data or len(rows) > count_lines(data.rstrip()):
        return
    for column in rows.columns:
        at = 0
        for cell in column.filter(pc.match_substring_regex(column, r"[\r\n]")).to_pylist():
            written = b'"%b"' % cell.replace('"', '""').encode()
            if (found := data.find(written, at)) < 0:
                quote = max(0, data.find(b"".join(written.splitlines(True)[:1]), at))
                raise _Fault(_UNCLOSED, data.rfind(b"\n", 0, quote) + 1)
            at = found + len(written)


def _without_blank_rows(rows: Any) -> Any:
    is_blank = pa.scalar(True)
    for column in reversed(rows.columns):
        is_blank = pc.and_(is_blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(is_blank).as_py():
            return rows
    return rows.filter(pc.invert(is_blank))


def _is_name(name: str) -> bool:
    """pandas writes its index without a name, and reads it back as "Unnamed: 0"."""
    return not re.fullmatch(r"(Unnamed: 0(\.\d+)?)?", name)


class Delimited(Table):
    has_local_numbers = True

    def __init__(self, reading: Reading, text: Text, layout: Layout) -> None:
        header, width = layout.header, layout.width
        is_short = header is not None and len(header) == width - 1
        if header is not None and len(header) != width and not is_short:
            raise ValueError(
                f"{reading.source.name}: the header has {counted(len(header), 'name')}, but the "
                f"rows have {width} cells. Mend it, or pass --separator, or --skip for lines that "
                "are no part of the table"
            )
        super().__init__(reading, header and [""] * is_short + header, width)
        self._text, self._layout, self.length = text, layout, text.lines
        self._mark = parser_separator(layout.separator)
        if is_short and self._holds_row_names():
            self.index = [0]
        elif is_short and not reading.is_predicted:
            warn(f"the header of {self.source} is one name short: the first column gets no name")
        elif header and not is_short:
            self.index = range(next((i for i, name in enumerate(header) if _is_name(name)), 0))

    def _holds_row_names(self) -> bool:
        """R writes them without a name. They never repeat, and are no fractions."""
        cells = self.sample[0]
        is_whole = all((self.spelling.number(cell) or 0) % 1 == 0 for cell in cells)
        return is_whole and len(cells) == cells.total()

    def _refitted(self, row: Any, data: bytes, is_last: bool) -> str | None:
        """A misfit with the right number of separators at its end, or None if it is no row."""
        width, text = len(self.names), row.text.rstrip(f"{self._mark} ")
        cells = row.actual_columns - row.text.count(self._mark, len(text))
        is_comment = text.startswith(("# ", "##")) or (text.startswith("#") and cells == 1)
        if is_comment or not text.strip():
            return None
        is_short = row.actual_columns < width
        misfit = f"it does not have the {width} cells of the other rows"
        if cells > width or (is_short and self._mark == " "):
            mend = f"or pass --separator if {self._layout.separator!r} is not the separator"
            raise _Fault(f"{misfit}. Mend or remove it, {mend}", _start_of(row.text, data))
        if is_short and is_last:
            problem = f"{misfit}, and is the last, so it may be cut off"
            if "short" not in self.warned:
                raise _Fault(f"{problem}. Mend or remove it", data.rfind(row.text.encode()))
            if not data.endswith((b"\r", b"\n")):
                self.warn_once("cut", f"{self.source} ends in {row.text[:60]!r}: {problem}")
        elif is_short and "short" not in self.warned:
            self.warn_once(
                "short",
                f"{self.source} has rows of fewer than {width} cells, such as {row.text[:60]!r}: "
                "their last cells count as empty",
            )
        return text + self._mark * (self._layout.fields - cells)

    def _with_misfits(self, parsed: Parsed, data: bytes, is_last: bool) -> Any:
        count = len(parsed.rows) + len(parsed.misfits)
        refitted = {
            row.number: self._refitted(row, data, is_last and row.number == count)
            for row in parsed.misfits
        }
        kept = {number: text for number, text in refitted.items() if text is not None}
        more = parse("\n".join(kept.values()).encode(), self._mark, self._layout.fields).rows
        numbers = [*np.setdiff1d(np.arange(1, count + 1), list(refitted)).tolist(), *kept]
        return pa.concat_tables([parsed.rows, more]).take(np.argsort(numbers))

    def _rows(self, data: bytes, is_last: bool) -> tuple[Any, bytes]:
        """The whole rows of a block, and what is left of it."""
        width, fields = len(self.names), self._layout.fields
        # In one column to predict, an empty line is a missing value.
        parsed = parse(data, self._mark, fields, self.is_predicted and fields == 1)
        rest = parsed.unfinished
        rows = self._with_misfits(parsed, data, is_last) if parsed.misfits else parsed.rows
        _check_quotes(rows, data)
        if rest and (is_last or len(rest) > ROW_BYTES):
            raise _Fault(_UNCLOSED, max(0, data.rfind(rest.rstrip(b"\n"))))
        for spare in rows.columns[width:]:
            for cell in spare.filter(pc.not_equal(pc.utf8_trim_whitespace(spare), ""))[:1]:
                problem = f"it has {cell.as_py()[:60]!r} beyond the {width} cells of the other rows"
                end = re.search(rb"%b[\W]*$" % re.escape(cell.as_py().encode()), data, re.MULTILINE)
                raise _Fault(problem, data.rfind(b"\n", 0, end.start() if end else 0) + 1)
        return (rows if self.is_predicted else _without_blank_rows(rows)), rest

    def _blocks(self, columns: Sequence[int], preview: bool) -> Iterator[list[Any]]:
        rest = b""
        for data, above, is_last in below(self._text.blocks(preview), self._layout.lines_above):
            above -= count_lines(rest)
            data = unpadded(rest + data, self._layout.separator, is_last)
            try:
                rows, rest = self._rows(data, is_last)
            except _Fault as fault:
                if self.is_stream:  # it cannot be read again, so the rows before are used
                    rows, fault = self._before(data, fault)
                    yield rows.select(columns).columns
                    if preview and len(rows):
                        return
                problem, start = fault.args
                raise self._text.refusal(above + count_lines(data[:start]) + 1, problem) from None
            yield rows.select(columns).columns

    def _before(self, data: bytes, fault: _Fault) -> tuple[Any, _Fault]:
        """The rows above the block's first fault, and that fault."""
        data = data[: fault.args[1]]
        try:
            return self._rows(data, is_last=False)[0], fault
        except _Fault as earlier:
            return self._before(data, earlier)
