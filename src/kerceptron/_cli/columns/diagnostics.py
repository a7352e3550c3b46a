"""Warnings about columns that can be read, but perhaps not as they were meant."""

import itertools
import re
from collections import Counter

from kerceptron._cli.columns.advice import is_total
from kerceptron._cli.columns.fields import Field
from kerceptron._cli.messages import listed, warn
from kerceptron._cli.readers.table import Table
from kerceptron._inputs.column import FEW

_NINES = [f"-{'9' * count}{end}" for count in range(2, 7) for end in ("", ".0")]
# True of "12 years", "<5" and "USD3.50", and not of "A11" or "1Story".
_HOLDS_AMOUNT = re.compile(r"(^|[\s<>=≤≥])\W?\d[\d.,]*+(?![^\W\d]{2})|[A-Z]{3}\d+[.,]\d")
_INTEGER = re.compile(r"-?(0|[1-9]\d*)")
_MAY_BE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


def warn_of_points(table: Table, fields: list[Field]) -> None:
    """1.000 may be a thousand, unless some other number shows that the point is a decimal one."""
    if table.spelling.has_marks or not table.has_local_numbers:
        return
    numeric = [field.column for field in fields if field.is_plain]
    pointed = ((column, cell) for column in numeric for cell in table.sample[column] if "." in cell)
    first = next(pointed, None)
    if first and all(
        _MAY_BE_GROUPED.fullmatch(cell) for _, cell in itertools.chain([first], pointed)
    ):
        warn(
            f"{table.label(first[0])} has {first[1]!r}, which could be in thousands: it is "
            "read with a decimal point. If the point groups digits, pass --thousands ."
        )


def warn_of_totals(table: Table, column: int, counts: Counter[str]) -> None:
    if totals := [text for text, count in counts.items() if count == 1 and is_total(text)]:
        said = f"{table.label(column)} has one {listed(totals)}"
        table.warn_once(("total", column), f"{said}: if that row sums up the others, remove it")


def warn_of_one_value(field: Field, counts: Counter[str]) -> None:
    """As a stray or misspelt key of a JSON record makes."""
    table, values = field.table, field.table.spelling.values(itertools.islice(counts, FEW))
    if len(values) == 1 == counts[values[0]] and FEW < counts.total() == table.length:
        warn(f"{table.label(field.column)} has a value in only one row: --ignore leaves it out")


def warn_of_nines(table: Table, fields: list[Field]) -> None:
    """A recurring -999, far below the other numbers, is likely a mark for no value."""
    spelling = table.spelling
    for column in (field.column for field in fields if field.is_plain):
        cells = table.sample.get(column, Counter())
        for mark in spelling.values(mark for mark in _NINES if cells[mark] > 1):
            if all((spelling.number(x) or 0) > float(mark) / 2 for x in cells if x != mark):
                said = f"{table.label(column)} has {mark} again and again"
                table.warn_once(mark, f"{said}: if it means no value, pass --missing={mark}")


def warn_of_amounts(field: Field, counts: Counter[str]) -> None:
    """For the columns that are too wordy to be refused as misspelt numbers."""
    table, values = field.table, field.table.spelling.values(counts)
    amounts = list(filter(_HOLDS_AMOUNT.search, values))
    rows = sum(counts[cell] for cell in values)
    if 3 * len(amounts) >= len(values) or 3 * sum(counts[cell] for cell in amounts) >= rows:
        warn(
            f"{table.label(field.column)} is read as categories, though it has "
            f"{listed(amounts, 2)}: write amounts as plain numbers, with --missing for words "
            "that mean no value, or confirm it with --categorical"
        )


def warn_of_quoted_numbers(field: Field, counts: Counter[str]) -> None:
    """They are taken for codes, but some programs write every number as text."""
    values = field.table.spelling.values(counts)
    if len(values) > 2 and all(map(_INTEGER.fullmatch, values)):
        warn(
            f"{field.table.label(field.column)} has numbers that are stored as text, and so count "
            "as codes: store amounts as numbers, or confirm it with --categorical"
        )


def _is_numbered(field: Field) -> bool:
    """Whether a column of numbers seems to count the rows."""
    cells = field.table.sample.get(field.column, Counter())
    if not field.is_plain or len(cells) < max(30, 0.9 * cells.total()):
        return False
    if not all(cell.isdecimal() and len(cell) < 30 for cell in cells):
        return False
    steps = {later - earlier for earlier, later in itertools.pairwise(map(int, cells))}
    return steps == {1} or field.table.names[field.column].casefold() == "id"


def warn_of_ids(table: Table, fields: list[Field]) -> None:
    if ids := [field.column for field in fields if _is_numbered(field)]:
        warn(f"{table.listed(ids)} seems only to tell the rows apart: --ignore leaves a column out")
