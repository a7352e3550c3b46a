"""Where the table is in a text file, and how Arrow's CSV parser cuts it into cells."""

import itertools
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv

from kerceptron._cli.readers.table import Spelling, is_value, name_key
from kerceptron._columns.files import is_nearly_number

_UNIT, _LINE_END = "\x1f", "\n\x1e\n"
# A quoted cell is matched only to be put back as it is.
_QUOTED = rb'(?<![^%b \r\n])("(?:[^"]++|"")*+")|'
_SPARE_BLANKS = re.compile(_QUOTED % b"" + rb"(?<![^ \r\n]) +| +(?![^\r\n])")
_QUOTED_CELL = re.compile(rb'"(?<![^\t\r\n]")(?:[^"]++|"")*+(")?')
_CELL, _ENDING = re.compile(rb"[^\t\r\n]*"), re.compile(rb"[\r\n]")
_TWO_LINES = re.compile(rb"([^\r\n]*)[\r\n]*([^\r\n]*)")
_SEPARATORS = ",\t;| "
_COMMENT_MARKS = ("#", "%", "//", ";;")
_LINES = 200  # that are looked at, beside comments
Row = list[str]


class Parsed(NamedTuple):
    rows: Any  # an Arrow table of those that have the right number of cells
    misfits: list[Any]  # the others, each with its `number` from 1, `text` and `actual_columns`
    unfinished: bytes  # the last row, if the text ends inside one of its quoted cells


def parser_separator(separator: str) -> str:
    return separator if separator.isascii() else _UNIT


def _without_stray_quotes(data: bytes, is_last: bool) -> bytes:
    """Tab-separated text is often written with no quoting, and then a cell may begin with a quote.

    A line is a whole row if it has as many tabs as the next. A quote that it leaves open is text.
    """
    pieces, done, at = [], 0, 0
    while quoted := _QUOTED_CELL.search(data, at):
        at = quoted.end()
        if quoted[1] and not _ENDING.search(quoted[0]):
            continue
        start = data.rfind(b"\n", 0, quoted.start()) + 1
        line, following = _TWO_LINES.match(data, start).groups()  # type: ignore[union-attr]
        is_row = following.count(b"\t") == line.count(b"\t") if following else is_last
        if is_row and b"\t" in line:
            cell = _CELL.match(data, quoted.start())[0]  # type: ignore[index]
            pieces += [data[done : quoted.start()], b'"%b"' % cell.replace(b'"', b'""')]
            done = at = quoted.start() + len(cell)
    return b"".join([*pieces, data[done:]])


def unpadded(data: bytes, separator: str, is_last: bool) -> bytes:
    """The parser takes one byte for a separator, and a quote only if it is first in its cell."""
    if separator == " ":  # any run of blanks, and quotes as R escapes them
        return _SPARE_BLANKS.sub(rb"\1", data.replace(b"\t", b" ").replace(b'\\"', b'""'))
    if separator == "\t" and b'"' in data:
        data = _without_stray_quotes(data, is_last)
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
    text = unpadded("".join(lines).replace(_LINE_END[1], "?").encode(), separator, is_last=True)
    mark = parser_separator(separator)
    spread = (line.decode().replace(mark, "\n") + _LINE_END for line in text.splitlines())
    parsed = parse("".join(spread).replace(_UNIT, " ").encode(), _UNIT, 1, keeps_empty_lines=True)
    cells, above, start = parsed.rows.column(0).to_pylist(), 0, 0
    for end in (i for i, cell in enumerate(cells) if cell == _LINE_END[1]):
        row = [_unspread(cell, separator) if "\n" in cell else cell for cell in cells[start:end]]
        yield above, row
        above, start = above + 1 + "".join(row).count("\n"), end + 1


class Layout(NamedTuple):
    separator: str
    lines_above: int  # the first row
    header: Row | None
    width: int
    fields: int  # the width, and any empty cells that end every row


def _is_comment(line: str, separator: str = ";") -> bool:
    return line.startswith(_COMMENT_MARKS) and not line.startswith(separator)


def _split(lines: Sequence[str], separator: str) -> dict[int, Row]:
    """Each row that has a value, by the number of lines above it."""
    rows = {above: [cell.strip() for cell in row] for above, row in ragged(lines, separator)}
    return {above: row for above, row in rows.items() if any(row)}


def _body(lines: Sequence[str], rows: dict[int, Row]) -> list[Row]:
    """The rows that are not comments, unless nearly all look like them."""
    plain = [row for above, row in rows.items() if not _is_comment(lines[above])]
    return plain if len(plain) > 1 else list(rows.values())


def _usual_length(rows: Collection[Row]) -> int:
    lengths = Counter(map(len, rows))
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def _evidence(lines: Sequence[str], separator: str) -> tuple[bool, int, float]:
    """A separator is right if it cuts the rows alike, and then if it leaves whole numbers."""
    if separator not in "".join(lines).replace("\t", "\t "):
        return False, 0, 0
    rows = _body(lines, _split(lines, separator))
    length = _usual_length(rows)
    alike = [row for row in rows if len(row) == length]
    cells = [cell for row in alike[-5:] for cell in row[:50]]
    if length < 2 or not any(cells):
        return False, 0, 0
    whole = sum(is_nearly_number(cell) and not {*cell} & {*";\t| "} for cell in cells)
    ends = cells[0].endswith((",", ";")) or any(mark in "".join(cells) for mark in ",;\t|")
    are_sentences = 10 * len(alike) < 9 * len(rows) and 2 * whole < len(cells)
    return separator != " " or not (ends or are_sentences), len(alike), whole / len(cells)


def _is_header(first: Row, below: list[Row], spelling: Spelling) -> bool:
    """Words above numbers speak for a header. Numbers, and words that recur, speak against it."""
    above_numbers = recurring = 0
    for top, *rest in itertools.islice(itertools.zip_longest(first, *below), len(first)):
        if not (spelling.is_gap(top) or is_value(top)):
            values = spelling.values(filter(None, rest))
            above_numbers += 2 * sum(map(is_value, values)) > len(values)
            recurring += top in values
    numbers = [spelling.number(cell) for cell in first if is_value(cell)]
    if not numbers:
        return above_numbers >= recurring and (above_numbers > 0 or len({*first}) == len(first))
    # Names can be numbers too: positions, as pandas writes them, or years.
    start = numbers[0] or 0
    if numbers == [start + i for i in range(len(numbers))] and not recurring:
        return above_numbers > 0 or (len(numbers) > 2 and (start == 0 or start > 1000))
    return above_numbers > recurring + len(numbers)


def _is_title(row: Row, width: int) -> bool:
    """Too few cells for a header or a row. A spreadsheet pads its titles with empty ones."""
    filled = sum(map(bool, row))
    is_sparse = width > 1 and bool(row[0]) and (filled == 1 or 2 * filled <= width)
    return is_sparse or len(row) < width - 1


def _below_titles(numbered: dict[int, Row], width: int, spelling: Spelling) -> int | None:
    """The row of words that heads columns of numbers, whatever stands above it."""
    lines, rows = list(numbered), list(numbered.values())
    last = [row for row in rows[len(rows) // 2 :][-20:] if len(row) >= width]
    numeric = [i for i in range(width) if 2 * sum(is_value(row[i]) for row in last) > len(last)]

    def is_data(row: Row) -> bool:
        cells = spelling.values(row[i] for i in numeric) if len(row) >= width else []
        return bool(cells) and all(map(is_value, cells))

    def is_words(row: Row) -> bool:
        names = spelling.values(row)
        return len(names) >= max(1, width - 1) and not any(map(is_value, names))

    above = itertools.takewhile(lambda i: not is_data(rows[i]), range(len(rows) if numeric else 0))
    longest = max(map(len, last), default=0)  # the other rows may leave off empty cells
    found = [i for i in above if is_words(rows[i]) and not any(rows[i][max(width + 1, longest) :])]
    # Of several in a row the first is the header: the others are units, or rows with a mistake.
    full = [i for i in found if len(rows[i]) >= width and not _is_comment(rows[i][0])] or found
    while len(full) > 1 and lines[full[-2]] == lines[full[-1]] - 1:
        full.pop()
    return full[-1] if full else None


def _separator(lines: Sequence[str], known: Collection[str]) -> str:
    if name_key(lines[0].strip().strip('"')) in known:  # the header of one column, as of sentences
        return "\t"
    evidence = {mark: _evidence(lines, mark) for mark in _SEPARATORS}
    best = max(evidence, key=evidence.__getitem__)
    return best if evidence[best][0] else "\t"  # one column


def find_layout(
    head: Sequence[str], options: Namespace, spelling: Spelling, known: Collection[str]
) -> Layout | None:
    """`head` follows any lines that `--skip` covers. `known` holds names that a header may have."""
    comments = sum(1 for _ in itertools.takewhile(_is_comment, head))
    lines = head[: comments + _LINES]
    separator = options.separator or _separator(lines, known)
    split = _split(lines, separator)
    body = _body(lines, split)
    if not body:
        return None
    fields = width = _usual_length(body)
    while not any(any(row[width - 1 :]) for row in body):
        width -= 1
    numbered = {  # a line that begins like a comment is a row if it has a row's cells
        line: row
        for line, row in split.items()
        if len(row) in (width, fields) or not _is_comment(lines[line], separator)
    }
    rows = list(numbered.values())

    def is_known(row: Row) -> bool:
        return any(name_key(cell) in known and not is_value(cell) for cell in row)

    def is_header(i: int) -> bool:
        if options.header is not None:
            return bool(options.header)
        names = [""] * (len(rows[i]) == width - 1) + rows[i]  # R gives row names no name
        return is_known(names) or _is_header(names, rows[i + 1 :], spelling)

    start = 0
    if options.skip is None and options.header is not False:
        first = next((i for i, row in enumerate(rows) if not _is_title(row, width)), 0)
        start = _below_titles(numbered, width, spelling) or 0
        if not start or not is_header(start) or (is_known(rows[first]) > is_known(rows[start])):
            start = first
    if is_header(start):
        header = rows[start]
        while len(header) > width and not header[-1]:
            header = header[:-1]
        # Rows may leave off empty last cells: all of them one, and more if some row has them all.
        longest = max(map(len, rows[start + 1 :]), default=0)
        if separator != " " and width < len(header) <= max(width + 1, longest):
            width, fields = len(header), max(len(header), fields)
        above = list(numbered)[start] + 1 + "".join(rows[start]).count("\n")
        return Layout(separator, above, header, width, fields)
    # Without a header, whatever has a row's cells or a number is a row, however many gaps it has.
    titles = itertools.takewhile(lambda row: len(row) < width and not any(map(is_value, row)), rows)
    count = len(list(titles)) if options.skip is None else 0
    starts = list(numbered)
    above = starts[count - 1] + 1 if count else 0
    while above < starts[count] and separator not in lines[above].strip(" \r\n"):
        above += 1
    return Layout(separator, above, None, width, fields)
