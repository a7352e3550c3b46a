"""The schema for a new model: which columns it reads, and what the target asks for."""

import itertools
import re
from argparse import Namespace
from collections import Counter
from typing import Any

from kerceptron._cli.columns.fields import Field
from kerceptron._cli.columns.schema import Schema
from kerceptron._cli.columns.words import Words
from kerceptron._cli.messages import listed, note, warn
from kerceptron._cli.readers.cells import folded
from kerceptron._cli.readers.table import Table, tally
from kerceptron._inputs.column import FEW, Kind
from kerceptron._inputs.targets import MOST_CLASSES
from kerceptron._inputs.vocabulary import Vocabulary

_TOTALS = ("total", "total:", "totals", "grand total", "sum")
_SHORT_FILE = 200_000  # rows; a second look at so few costs little
# True of "12 years", "<5" and "USD3.50", and not of "A11" or "1Story".
_HOLDS_AMOUNT = re.compile(r"(^|[\s<>=≤≥])\W?\d[\d.,]*+(?![^\W\d]{2})|[A-Z]{3}\d+[.,]\d")
_MAY_BE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


def tallies(table: Table, columns: list[int]) -> dict[int, Counter[str]]:
    """The cells of the columns, each counted only until it has more than there can be classes."""
    counts: dict[int, Counter[str]] = {column: Counter() for column in columns}
    for batch in table.batches(columns, preview=True) if columns else ():
        for column, cells in zip(columns, batch.cells, strict=True):
            if len(counts[column]) <= 2 * MOST_CLASSES:
                counts[column].update(tally(cells))
        if all(len(cells) > 2 * MOST_CLASSES for cells in counts.values()):
            break
    return counts


def warn_of_points(table: Table, fields: list[Field], why: str = "") -> None:
    """1.000 may be a thousand, unless some other number shows that the point is a decimal one."""
    if not (table.spelling.is_plain and table.has_local_numbers):
        return
    numeric = [field.column for field in fields if field.is_plain]
    pointed = ((column, cell) for column in numeric for cell in table.sample[column] if "." in cell)
    first = next(pointed, None)
    if first and all(
        _MAY_BE_GROUPED.fullmatch(cell) for _, cell in itertools.chain([first], pointed)
    ):
        warn(
            f"{table.label(first[0])} has {first[1]!r}, which could be in thousands: {why}it is "
            "read with a decimal point. If the point groups digits, pass --thousands ."
        )


def _merged(field: Field, counts: Counter[str]) -> list[str]:
    values = field.words.merged(counts)
    if totals := [text for text in values if counts[text] == 1 and folded(text) in _TOTALS]:
        name = field.table.label(field.column)
        warn(f"{name} has one {listed(totals)}: if that row sums up the others, remove it")
    return values


def _warn_of_amounts(field: Field, counts: Counter[str]) -> None:
    """For the columns that are too wordy to be refused as misspelt numbers."""
    values = field.table.spelling.values(counts)
    amounts = list(filter(_HOLDS_AMOUNT.search, values))
    rows = sum(counts[cell] for cell in values)
    if 3 * len(amounts) >= len(values) or 3 * sum(counts[cell] for cell in amounts) >= rows:
        warn(
            f"{field.table.label(field.column)} is read as categories, though it has "
            f"{listed(amounts, 2)}: write amounts as plain numbers, with --missing for words "
            "that mean no value, or confirm it with --categorical"
        )


def _look_like_classes(counts: Counter[int]) -> bool:
    """Whole numbers are classes if they are few, or run from 0 or 1 with none of them rare."""
    values = sorted(counts)
    if len(values) <= FEW:
        return 0 < len(values) <= max(2, counts.total() // 2)
    is_run = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    return is_run and min(counts.values()) >= max(5, max(counts.values()) / 4)


def _classes(target: Field, counts: Counter[str], is_asked: bool) -> list[str] | list[int] | None:
    table, spelling = target.table, target.table.spelling
    values = spelling.values(counts)
    if not values and not table.is_stream:
        raise ValueError(f"the target {table.names[target.column]!r} has no values: see --target")
    is_asked |= target.settle(counts).kind is Kind.CATEGORY
    is_asked |= bool(values) and {*map(str.lower, values)} <= {"true", "false"}
    numbers = list(map(spelling.number, values))
    wholes: Counter[int] = Counter()
    if all(number is not None and number.is_integer() for number in numbers):
        for text, number in zip(values, numbers, strict=True):
            wholes[int(number or 0)] += counts[text]
    if not (is_asked or _look_like_classes(wholes)):
        return None
    is_text = target.column in table.declared or any(re.match(r"0\d", text) for text in values)
    classes: list[Any] = sorted(wholes) if wholes and not is_text else _merged(target, counts)
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"{table.label(target.column)} has over {MOST_CLASSES:,} different values, the limit "
            "for classes: choose another --target, or --task regression"
        )
    if not wholes:
        if lone := [label for label in classes if counts[str(label)] == 1 < counts.total() / 50]:
            warn(f"only one row has the class {listed(lone)}: is that a slip?")
        for word in sorted(counts.keys() - {"", *values} - spelling.not_missing):
            warn(f"the target {word!r} counts as missing: if it is a class, pass --not-missing")
    return sorted(classes)


def _is_text_id(field: Field) -> bool:
    table = field.table
    cells = table.sample.get(field.column, Counter())
    values = table.spelling.values(cells)
    if field.kind is not Kind.CATEGORY or table.declared.get(field.column) == "category":
        return False
    may_be = len(values) >= max(FEW, cells.total() / 2) and all(cells[cell] == 1 for cell in values)
    return may_be and not table.is_stream and not table.has_repeats(field.column)


def _is_numbered(field: Field) -> bool:
    """Whether a column of numbers seems to count the rows."""
    cells = field.table.sample.get(field.column, Counter())
    if not field.is_plain or len(cells) < max(30, 0.9 * cells.total()):
        return False
    if not all(cell.isdecimal() and len(cell) < 30 for cell in cells):
        return False
    steps = {later - earlier for earlier, later in itertools.pairwise(map(int, cells))}
    return steps == {1} or field.table.names[field.column].casefold() == "id"


def _roles(
    table: Table, options: Namespace, coded: list[int]
) -> tuple[list[int], list[int], int | None]:
    """The inputs, the targets and the weight."""
    targets = table.find_all("--target", options.target)
    weight = None if options.weight is None else table.find("--weight", options.weight)
    ignored = {weight, *table.find_all("--ignore", options.ignore)}
    index = {*table.index} - {*coded, *targets} - ignored
    free = sorted({*range(len(table.names))} - ignored - index)
    targets = targets or free[-1:]
    if clash := [column for column in targets if column in ignored]:
        raise ValueError(
            f"{table.listed(clash)} is the target, so --ignore and --weight cannot name it"
        )
    if len(table.names) + table.sparse_width == 1:
        raise ValueError(f"{table.source} has only one column: pass --separator if it has more")
    if index:
        note(f"left out {table.listed(sorted(index))}, the index of the rows")
    return [column for column in free if column not in targets], targets, weight


def survey(table: Table, options: Namespace) -> Schema:
    """The first rows settle most columns. Those with few values so far cost a scan of the file."""
    coded = table.find_all("--categorical", options.categorical)
    inputs, targets, weight = _roles(table, options, coded)
    if not any(table.sample.values()):
        raise ValueError(f"{table.source} has no rows")
    if len(targets) > 1 and options.task == "classification":
        raise ValueError("classification takes one --target")

    def may_change(column: int) -> bool:
        values = table.spelling.values(itertools.islice(table.sample.get(column, ()), 3 * FEW))
        are_numbers = bool(values) and None not in map(table.spelling.number, values)
        is_short = (table.length or _SHORT_FILE) < _SHORT_FILE
        return column in table.sample and (not are_numbers or (is_short and len(values) <= FEW))

    first = table.spelling.values(table.sample[targets[0]]) if targets else []
    has_fractions = any((table.spelling.number(cell) or 0) % 1 for cell in first)
    is_asked = options.task == "classification" or (
        not options.task and bool({*targets} & {*coded})
    )
    may_be_classes = len(targets) == 1 and options.task != "regression"
    scanned = list(filter(may_change, inputs)) + targets * (
        may_be_classes and (is_asked or not has_fractions)
    )
    counts = table.sample | tallies(table, scanned)

    fields = []
    for column in inputs:
        field = Field(table, column, Kind.CATEGORY if column in coded else Kind.UNDECIDED)
        field.settle(counts.get(column, ()))
        if column not in coded and _is_text_id(field):
            note(
                f"left out {table.names[column]!r}, where no value repeats: --categorical keeps it"
            )
            continue
        if field.kind is Kind.CATEGORY:
            _merged(field, counts.get(column, Counter()))
        if field.kind is Kind.CATEGORY and column not in coded and column not in table.declared:
            _warn_of_amounts(field, counts[column])
        fields.append(field)
    if not (fields or table.sparse_width):
        raise ValueError(
            f"no column of {table.source} is left to learn from: see --categorical and --ignore"
        )
    if ids := [field.column for field in fields if _is_numbered(field)]:
        warn(f"{table.listed(ids)} seems only to tell the rows apart: --ignore leaves a column out")

    classes = None
    if may_be_classes:
        labels = _classes(Field(table, targets[0]), counts[targets[0]], is_asked)
        classes = None if labels is None else Words(table, targets[0], Vocabulary(labels))
    answers = [Field.of_target(table, column, classes is not None) for column in targets]
    warn_of_points(table, fields + answers)
    names = [table.names[field.column] for field in fields] if table.has_header else None
    return Schema(table, fields, names, answers, classes, weight)
