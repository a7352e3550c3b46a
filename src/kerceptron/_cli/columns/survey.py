"""The reader for a new model: which columns it reads, and what the target asks for."""

import itertools
import re
from argparse import Namespace
from collections import Counter
from typing import Any

import numpy as np

from kerceptron._cli.columns.fields import Field, is_total
from kerceptron._cli.columns.rows import Classes, Reader
from kerceptron._cli.messages import listed, note, warn
from kerceptron._cli.readers.table import Table, tally
from kerceptron._columns.kinds import FEW, Kind
from kerceptron._columns.targets import MOST_CLASSES
from kerceptron._columns.vocabulary import Vocabulary

_NINES = [f"-{'9' * count}{end}" for count in range(2, 7) for end in ("", ".0")]
# True of "12 years", "<5" and "USD3.50", and not of "A11" or "1Story".
_HOLDS_AMOUNT = re.compile(r"(^|[\s<>=≤≥])\W?\d[\d.,]*+(?![^\W\d]{2})|[A-Z]{3}\d+[.,]\d")
_INTEGER = re.compile(r"-?(0|[1-9]\d*)")
_MAY_BE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_SHORT_FILE = 200_000  # rows; a second look at so few costs little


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


def _merged(field: Field, counts: Counter[str]) -> list[str]:
    """The commonest spelling of each value."""
    table, known = field.table, Vocabulary(folds_case=field.format.folds_case)
    values: dict[int, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        if (word := field.format.word(text)) is None:
            continue
        value = values.setdefault(int(known.learn([word])[0]), text)
        if field.format.word(value) != word:
            table.warn_once(
                ("merged", field.column),
                f"{table.label(field.column)}: case and spacing are ignored, so {listed([text])} "
                f"counts as {listed([value])}; --keep-case keeps such values apart",
            )
    return list(values.values())


def _whole_numbers(table: Table, counts: Counter[str]) -> Counter[int]:
    """None, unless every value is one."""
    wholes: Counter[int] = Counter()
    for text in table.spelling.values(counts):
        number = table.spelling.number(text)
        if number is None or number % 1:
            return Counter()
        wholes[int(number)] += counts[text]
    return wholes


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
    are_words = target.settle(counts).kind.has_codes
    are_words |= bool(values) and {*map(str.lower, values)} <= {"true", "false"}
    wholes = _whole_numbers(table, counts)
    if not (is_asked or are_words or _look_like_classes(wholes)):
        return None
    is_text = target.column in table.declared or any(re.match(r"0\d", text) for text in values)
    classes: list[Any] = sorted(wholes) if wholes and not is_text else _merged(target, counts)
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"{table.label(target.column)} has over {MOST_CLASSES:,} different values, the limit "
            "for classes: choose another --target, or --task regression"
        )
    if len(wholes) > FEW and not (is_asked or _look_like_classes(wholes)):
        warn(
            f"{table.label(target.column)} has {len(wholes):,} whole numbers, written as codes "
            "are: pass --task regression if they are amounts"
        )
    if not wholes:
        if lone := [label for label in classes if counts[str(label)] == 1 < counts.total() / 50]:
            warn(f"only one row has the class {listed(lone)}: is that a slip?")
        for word in sorted(counts.keys() - {"", *values} - {*spelling.format.not_missing}):
            warn(f"the target {word!r} counts as missing: if it is a class, pass --not-missing")
    return sorted(classes)


def _never_repeats(table: Table, column: int) -> bool:
    hashes = []
    for batch in table.batches([column]):
        counts = tally(batch.cells[0])
        values = table.spelling.values(counts)
        if any(counts[value] > 1 for value in values):
            return False
        hashes.append(np.fromiter(map(hash, values), np.int64))
    every = np.sort(np.concatenate(hashes))
    if (every[1:] == every[:-1]).any():
        return False
    warn_of_totals(table, column, counts)  # among the last rows
    return True


def _is_text_id(field: Field) -> bool:
    table = field.table
    if table.is_stream or table.declared.get(field.column) == "category":
        return False
    cells = table.sample[field.column]
    values = table.spelling.values(cells)
    may_be = len(values) >= max(FEW, cells.total() / 2) and all(cells[cell] == 1 for cell in values)
    return may_be and _never_repeats(table, field.column)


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


def _may_change(table: Table, column: int) -> bool:
    """Whether later rows may show another kind, or more categories, than the first ones do."""
    values = table.spelling.values(itertools.islice(table.sample.get(column, ()), 3 * FEW))
    are_numbers = bool(values) and None not in map(table.spelling.number, values)
    is_short = (table.length or _SHORT_FILE) < _SHORT_FILE
    return column in table.sample and (not are_numbers or (is_short and len(values) <= FEW))


def _keeps_categories(field: Field, counts: Counter[str], is_asked: bool) -> bool:
    """It says why not, or else what is doubtful about them."""
    declared = field.table.declared.get(field.column)
    if not is_asked and declared == "text":
        warn_of_quoted_numbers(field, counts)
    if not is_asked and _is_text_id(field):
        name = field.table.names[field.column]
        note(f"left out {name!r}, where no value repeats: --categorical keeps it")
        return False
    _merged(field, counts)
    if not (is_asked or declared):
        warn_of_amounts(field, counts)
    return True


def survey(table: Table, options: Namespace, takes_words: bool = True) -> Reader:
    """The first rows settle most columns. Those with few values so far cost a scan of the file."""
    coded = table.find_all("--categorical", options.categorical)
    worded = table.find_all("--words", options.words)
    if both := sorted({*coded} & {*worded}):
        raise ValueError(f"{table.listed(both)} cannot be both --words and --categorical")
    inputs, targets, weight = _roles(table, options, coded + worded)
    if clash := [column for column in worded if column not in inputs]:
        raise ValueError(f"--words {table.listed(clash)}: only an input can be read as words")
    if not any(table.sample.values()):
        raise ValueError(f"{table.source} has no rows")
    if len(targets) > 1 and options.task == "classification":
        raise ValueError("classification takes one --target")

    may_be_classes = len(targets) == 1 and options.task != "regression"
    is_asked = options.task == "classification" or (may_be_classes and targets[0] in coded)
    scanned = [column for column in inputs if _may_change(table, column)]
    if may_be_classes:
        has_fractions = any((table.spelling.number(x) or 0) % 1 for x in table.sample[targets[0]])
        scanned += targets if is_asked or not has_fractions else []
    counts = table.sample | table.tallies(scanned)

    asked = dict.fromkeys(coded, Kind.CATEGORY) | dict.fromkeys(worded, Kind.WORDS)
    fields = []
    for column in inputs:
        cells = counts.get(column, Counter())
        field = Field(table, column, asked.get(column, Kind.UNDECIDED)).settle(cells)
        if field.kind is Kind.WORDS and not takes_words:
            field = Field(table, column, Kind.CATEGORY)
        warn_of_one_value(field, cells)
        if field.kind is not Kind.CATEGORY or _keeps_categories(field, cells, column in coded):
            fields.append(field)
    if not (fields or table.sparse_width):
        raise ValueError(
            f"no column of {table.source} is left to learn from: see --categorical and --ignore"
        )
    classes = None
    if may_be_classes:
        labels = _classes(Field(table, targets[0]), counts[targets[0]], is_asked)
        classes = None if labels is None else Classes(labels, table.spelling.format.folds_case)
    answers = [Field.of_target(table, column, classes is not None) for column in targets]

    numeric = {field.column for field in fields + answers if not field.kind.has_codes}
    for column in sorted(counts.keys() - numeric):
        warn_of_totals(table, column, counts[column])
    warn_of_ids(table, fields)
    warn_of_points(table, fields + answers)
    warn_of_nines(table, fields + answers)
    names = [table.names[field.column] for field in fields] if table.has_header else None
    return Reader(table, fields, names, answers, classes, weight)
