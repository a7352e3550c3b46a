"""One column of a file: its kind and format by the library's rule, and its cells as values."""

import contextlib
import dataclasses
import datetime
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerceptron._cli.messages import listed
from kerceptron._cli.readers.cells import is_nearly_number, is_value
from kerceptron._cli.readers.table import Table, factorized
from kerceptron._columns import dates
from kerceptron._columns.formats import Format, readings
from kerceptron._columns.kinds import FEW, Column, Kind, Statistics, decide
from kerceptron._columns.values import LARGEST, folded, is_gap, meaning, seconds, to_number
from kerceptron._columns.vocabulary import UNSEEN, Vocabulary
from kerceptron._columns.words import LONGEST, is_too_long
from kerceptron._description import Array

_ADVICE = {
    r".*\d\.\d{3}(,\d|\.\d{3}).*": "pass --decimal-comma --thousands .",
    r"[-+]?[1-9]\d{0,2}((,\d{2,3})+,\d{3}|(,\d{3})+\.\d*)": "pass --thousands ,",
    r"[-+]?[1-9]\d{0,2},\d{3}": "pass --decimal-comma or --thousands , to say what the comma means",
    r"[-+]?\d*,\d+([eE][-+]?\d+)?": "pass --decimal-comma",
    r".*\d(['’\s])\d{3}\b.*": r'if digits are grouped, pass --thousands "\1"',
    r"[-+]?\d*\.\d+": "leave out --decimal-comma, or pass --thousands . if it groups digits",
    r"(?!.*\d,\d{3}\b).*\d[,;|\t].*": "if that is several cells, pass --separator",
}
_OTHERWISE = "leave the column out with --ignore, or make it categories with --categorical"
_TRIED = 64  # cells, before all are cast: each one that fails is slow
_DAY_AND_CLOCK = r"^(?P<day>[^:]+) (?P<clock>\d\d:\d\d(?::\d\d)?)$"
_ORDINARY_NUMBERS = {
    mark: re.compile(rf"-?(0|[1-9][0-9]{{0,14}})([{mark}][0-9]+)?(e[-+]?[0-9]+)?") for mark in ".,"
}
_DIGITS_AND_MARKS = re.compile(r"[-+\d.,．'’\s]")
_WITH_MARKS = re.compile(r"[-+]?\d*([.,．'’\s]\d+)+")
_FOR_NO_VALUE = {"unknown", "none", "missing", "nil", "undefined", "n.a.", "n.d.", "-", "--", "."}


# The usual spellings of numbers and times, which Arrow converts a column at a time. Any other cell
# gets NaN, and is left to the library's rule.


def is_total(cell: str) -> bool:
    return folded(cell) in ("total", "total:", "totals", "grand total", "sum")


def _remedy(cell: str) -> str:
    for pattern, remedy in _ADVICE.items():
        if found := re.fullmatch(pattern, cell):
            return found.expand(remedy)
    if is_value(cell):
        return f"write plain numbers, {_OTHERWISE}"
    return f"pass --missing={cell!r} if it means no value, {_OTHERWISE}"


def _problem(cell: str, row: int, column: Column) -> str:
    name, kind, _, format = column
    shown, unit = repr(cell[:60]), "".join(format.unit or ())
    if cell == name:
        return f"{shown} is not a number: the header is repeated there, so remove that row"
    if is_total(cell):
        return f"{shown} is not a {kind}: if that row sums up the others, remove it"
    if kind is Kind.TIME:
        return (
            f"{shown} is not a date of the form {(*format.dates, '%Y-%m-%d')[0]}: pass "
            "--date-format, --missing if it means no value, or --categorical"
        )
    if isinstance(meaning(format.standard(cell)), int | float):
        rule = f"must be finite and within ±{LARGEST:g}"
        return f"it holds {cell[:60]}, but {rule}: mend it, or pass --ignore"
    if unit and not all(isinstance(each, str) for each in readings(cell)):
        remedy = f"convert it, {_OTHERWISE}"
        return f"{shown} is not in {unit!r}, as the column's other amounts are: {remedy}"
    remedy = _remedy(cell[:60])
    if row <= 3 and cell[:1].isalpha():
        remedy += "; if this is the header, pass --header, with --skip for the lines above it"
    return f"{shown} is not a number: {remedy}"


def _cast(cells: Any, kind: Any) -> Array:
    cells[:_TRIED].cast(kind, safe=False)
    return cells.cast(kind, safe=False).to_numpy(zero_copy_only=False)


def as_numbers(cells: Any, format: Format) -> Array:
    if format.decimal_comma and pa.types.is_string(cells.type):
        cells = pc.replace_substring(cells, ".", "?")  # it may group digits
        cells = pc.replace_substring(cells, ",", ".")
    with contextlib.suppress(pa.ArrowInvalid):
        return _cast(cells, pa.float64())
    cells = pc.ascii_trim_whitespace(cells)
    is_plain = pc.match_substring_regex(cells, r"^-?\d+(\.\d+)?(e[-+]?\d+)?$")
    return _cast(pc.if_else(is_plain, cells, None), pa.float64())


def _iso_seconds(cells: Any) -> Array:
    with contextlib.suppress(pa.ArrowInvalid):
        return seconds(_cast(pc.if_else(pc.equal(cells, ""), None, cells), pa.timestamp("us")))
    return np.full(len(cells), np.nan)


def as_seconds(cells: Any, format: Format) -> Array:
    """ISO times without a zone, or the format's dates with a time of day."""
    if not pa.types.is_string(cells.type):
        return np.full(len(cells), np.nan)
    is_mark = pc.is_in(cells, pa.array(format.missing, pa.string()))
    cells = pc.if_else(is_mark, None, cells)
    if not format.dates:
        return _iso_seconds(cells)
    days, clocks = pc.extract_regex(cells, _DAY_AND_CLOCK).flatten()
    texts, places = factorized(days)  # they are few, so Python can parse them
    midnights = [dates.parse(text, format.dates[0]) for text in texts]
    since_midnight = _iso_seconds(pc.binary_join_element_wise("1970-01-01", clocks, " "))
    return seconds(np.array(midnights, "datetime64[us]"))[places] + since_midnight


def _are_misspelt_amounts(values: list[str], found: Statistics) -> bool:
    """Whether a column has words only by a slip. Reading it as numbers then names the first."""
    if not found.words or found.declared == "category":
        return False
    amounts = [cell for cell in values if is_nearly_number(cell)]
    units = Counter(_DIGITS_AND_MARKS.sub("", cell).lower() for cell in amounts)
    has_marks = any(map(_WITH_MARKS.fullmatch, amounts))
    times = found.times + found.numbers
    bare = units.pop("", 0) + times
    alike = bare + max(units.values(), default=0)
    others = len(values) - alike
    is_gaps = found.words == sum(cell.lower() in _FOR_NO_VALUE for cell in values)
    return alike > FEW * max(others, 1) or (bare >= others and bool(has_marks or times or is_gaps))


def _most_fitting(formats: Iterable[str], cells: list[str], least: float) -> list[str]:
    counts = {each: sum(bool(dates.parse(cell, each)) for cell in cells) for each in formats}
    most = max([least, *counts.values()])
    return [each for each, count in counts.items() if count == most]


class Field:
    """`known` is the model's own column, or only a kind. The model is handed `format`."""

    def __init__(self, table: Table, column: int, known: Column | Kind = Kind.UNDECIDED) -> None:
        if isinstance(known, Kind):
            known = Column(column, known, format=table.spelling.format)
        self.table, self.column, self.kind = table, column, known.kind
        self.format = table.spelling.added_to(known.format)
        # Words are read as categories are. This is what the model is told that such cells are.
        self.declared = "words" if self.kind is Kind.WORDS else "category"
        if self.kind.has_codes:
            self.kind = Kind.CATEGORY
        elif self.kind is Kind.UNDECIDED and column not in table.sample:  # as LIBSVM's features
            self.kind = Kind.NUMBER
        self.is_plain = self.kind is Kind.NUMBER  # it has no times and no durations
        self._categories = None if self.declared == "words" else known.vocabulary
        # A model from Python merges no spellings, but a file's are merged all the same.
        self._folded = None
        if self._categories and table.spelling.format.folds_case > self._categories.folds_case:
            self._folded = Vocabulary(self._categories.values, folds_case=True)

    @classmethod
    def of_target(
        cls, table: Table, column: int, has_classes: bool, format: Format | None = None
    ) -> "Field":
        known = Column(column, format=format or table.spelling.format)
        if has_classes:
            return cls(table, column, known._replace(kind=Kind.CATEGORY))
        cells = table.sample.get(column, ())
        field = cls(table, column, known).settle(cells)
        if field.kind is not Kind.TIME:
            field.is_plain |= field.kind is not Kind.NUMBER
            field.kind = Kind.NUMBER
            field._take_unit(table.spelling.values(cells))
        return field

    # Deciding.

    def settle(self, cells: Iterable[str], may_scan: bool = True) -> "Field":
        """Take from these distinct cells whatever the model has left open."""
        cells = list(cells)
        values = self.table.spelling.values(cells)
        if not values or self.kind is Kind.CATEGORY:
            return self
        declared = self.table.declared.get(self.column, "")
        if self.kind is not Kind.NUMBER and declared != "category":
            self._take_date_format(values, may_scan)
        if not declared and self._are_ordinary_numbers(values):
            found = Statistics(numerals=len(values))
        else:
            standard = list(map(self.format.standard, values))
            found = Statistics.of(standard + [""] * (len(values) < len(cells)), declared)
        if self.kind is Kind.UNDECIDED:
            self.kind = decide(found)
            if self.kind is Kind.WORDS:
                self.kind, self.declared = Kind.CATEGORY, "words"
                return self
            if self.table.is_stream and found.phrases and not found.readings:
                self.declared = "text"  # later rows may show the model that they are sentences
            if self.kind is Kind.CATEGORY and _are_misspelt_amounts(values, found):
                self.kind = Kind.TIME if found.times > found.numerals else Kind.NUMBER
            if self.kind is Kind.NUMBER and found.words:
                self._take_unit(list(map(self.format.standard, values)))
        has_times = 2 * (found.times + found.numbers) >= len(values)
        self.is_plain = self.kind is Kind.NUMBER and not has_times
        return self

    def _are_ordinary_numbers(self, values: list[str]) -> bool:
        """Most columns are, and this is ten times as fast as their statistics."""
        ordinary = _ORDINARY_NUMBERS["," if self.format.decimal_comma else "."]
        return not self.format.dates and all(map(ordinary.fullmatch, values))

    def _take_unit(self, values: list[Any]) -> None:
        """That of most values. Reading then names any value that has another."""
        patterns = (each for value in values if type(value) is str for each in readings(value))
        units = Counter(each for each in patterns if not isinstance(each, str))
        for unit, count in units.most_common(1):
            if self.format.unit is None and 2 * count > len(values):
                self.format = self.format.guessing(unit)

    def _later_values(self) -> Iterator[list[str]]:
        for batch in self.table.batches([self.column], preview=True):
            yield self.table.spelling.values(factorized(batch.cells[0])[0])

    def _take_date_format(self, values: list[str], may_scan: bool) -> None:
        """That of most values. The file is read on until it shows whether the day is first."""
        spelling, earlier = self.table.spelling, self.format.dates
        formats = _most_fitting(spelling.date_formats, values, 0.9 * len(values))[:1]
        if not formats:
            guesses = (guess for value in values[:20] for guess in dates.formats_of(value))
            formats = _most_fitting(dict.fromkeys([*earlier, *guesses]), values, len(values) / 2)
        for later in self._later_values() if may_scan and len(formats) > 1 else ():
            if len(formats := _most_fitting(formats, later, 0)) == 1:
                break
        for met in earlier, spelling.formats_met:  # in training, or in the file's other columns
            formats = [each for each in formats if each in met] or formats
        if len(formats) > 1:
            raise ValueError(
                f"{self.table.label(self.column)} holds dates, such as {values[0][:60]!r}, that do "
                "not show whether the day or the month is first: pass --date-format "
                + " or ".join(formats)
            )
        if formats:
            spelling.formats_met.update(formats)
            self.format = dataclasses.replace(self.format, dates=tuple(formats))
            self.kind = Kind.TIME

    # Reading.

    def read(self, cells: Any, rows: Array, learning: bool = False) -> Array:
        """The texts of categories as they are written, and otherwise numbers or seconds."""
        if self.kind is Kind.UNDECIDED and learning:
            self.settle(factorized(cells)[0], may_scan=False)
        if self.kind is Kind.UNDECIDED:
            return np.full(len(cells), np.nan)
        if self.kind is Kind.CATEGORY:
            return self._texts(cells, rows, learning)
        cast = as_numbers if self.kind is Kind.NUMBER else as_seconds
        numbers = cast(cells, self.format)
        if self.format.missing_numbers:
            numbers = np.where(np.isin(numbers, self.format.missing_numbers), np.nan, numbers)
        if len(others := np.flatnonzero(~(np.abs(numbers) <= LARGEST))):
            numbers = numbers.copy()
            numbers[others] = self._by_the_rule(cells.take(others), rows[others])
        return numbers

    def _texts(self, cells: Any, rows: Array, learning: bool) -> Array:
        texts, places = factorized(cells)
        if self.declared != "category" and any(too_long := list(map(is_too_long, texts))):
            problem = f"its text has over {LONGEST:,} characters, which is the limit"
            row = rows[np.argmax(places == too_long.index(True))]
            raise self.table.refuse_cell(row, self.column, problem)
        values = list(map(self._category, texts))
        if self._categories and not (learning and self._categories.limit is None):
            self._warn_of_unseen(values, self._categories)
        return np.fromiter(values, object, len(values))[places]

    def _category(self, text: str) -> Any:
        if (word := self.format.word(text)) is None:
            return None
        if self._folded and (code := self._folded.find_to_learn(word)) != UNSEEN:
            return self._folded.values[code]
        return text

    def _warn_of_unseen(self, values: list[Any], known: Vocabulary) -> None:
        if (topic := ("unseen", self.column)) in self.table.warned:
            return
        words = filter(None, map(self.format.word, values))
        if first := next((word for word in words if known.find(word) == UNSEEN), None):
            self.table.warn_once(
                topic,
                f"{self.table.label(self.column)} has values that the model has no category for, "
                f"such as {listed([first])}",
            )

    def _by_the_rule(self, cells: Any, rows: Array) -> Array:
        texts, places = factorized(cells)
        if self.kind is Kind.TIME and not self.format.dates:  # a stream may show it only now
            self._take_date_format([x for x in texts if dates.DATE.match(x)], may_scan=False)
        numbers = list(map(self._number, texts))
        if None in numbers:
            place = numbers.index(None)
            row = rows[np.argmax(places == place)]
            column = Column(self.table.names[self.column], self.kind, None, self.format)
            problem = _problem(texts[place], row, column)
            raise self.table.refuse_cell(row, self.column, problem)
        return np.array(numbers, float)[places]

    def _number(self, text: str) -> float | None:
        """None if the cell is not of the column's kind."""
        value = self.format.standard(text)
        if value is None or is_gap(text.lstrip("+-") or text):  # C prints -nan
            return math.nan
        meant = meaning(value)
        if self.kind is Kind.TIME:
            fits = isinstance(meant, datetime.datetime)
        else:
            fits = isinstance(meant, int | float) if self.is_plain else not isinstance(meant, str)
        number = to_number(meant) if fits else math.inf
        return number if abs(number) <= LARGEST else None
