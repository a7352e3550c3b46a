"""One column of a file: its kind and format by the library's rule, and its cells as values."""

import dataclasses
import datetime
import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kerceptron._cli.columns import casting
from kerceptron._cli.messages import listed
from kerceptron._cli.readers.cells import advice, is_nearly_number, is_total
from kerceptron._cli.readers.table import Table, factorized
from kerceptron._description import Array
from kerceptron._inputs import dates
from kerceptron._inputs.column import FEW, Column, Kind, Statistics, decide
from kerceptron._inputs.formats import Format, readings
from kerceptron._inputs.values import LARGEST, is_gap, meaning, to_number
from kerceptron._inputs.vocabulary import UNSEEN, Vocabulary
from kerceptron._inputs.words import LONGEST, is_too_long

_ORDINARY_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e[-+]?[0-9]+)?")
_DIGITS_AND_MARKS = re.compile(r"[-+\d.,．'’\s]")
_WITH_MARKS = re.compile(r"[-+]?\d*([.,．'’\s]\d+)+")
_FOR_NO_VALUE = {"unknown", "none", "missing", "nil", "undefined", "n.a.", "n.d.", "-", "--", "."}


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

    def __init__(self, table: Table, column: int, known: Column | None = None) -> None:
        known = known or Column(column, format=table.spelling.format)
        self.table, self.column, self.kind, self._known = table, column, known.kind, known
        self.format = table.spelling.added_to(known.format)
        # Words are read as categories are. This is what the model is told that such cells are.
        self.declared = "words" if self.kind is Kind.WORDS else "category"
        self.kind = Kind.CATEGORY if self.kind.has_codes else self.kind
        if (
            column not in table.sample and self.kind is Kind.UNDECIDED
        ):  # its format has only numbers
            self.kind = Kind.NUMBER
        self.is_plain = self.kind is Kind.NUMBER  # it has no times and no durations

    @classmethod
    def of_kind(cls, table: Table, column: int, kind: Kind) -> "Field":
        return cls(table, column, Column(column, kind, format=table.spelling.format))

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

    @property
    def is_open(self) -> bool:
        """Whether the first rows say nothing of how to read it."""
        cells = self.table.sample.get(self.column)
        return cells is not None and all(map(self.table.spelling.is_gap, cells))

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
        standard = list(map(self.format.standard, values))
        if not declared and all(type(x) is str and _ORDINARY_NUMBER.fullmatch(x) for x in standard):
            found = Statistics(numerals=len(values))
        else:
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
                self._take_unit(standard)
        has_times = 2 * (found.times + found.numbers) >= len(values)
        self.is_plain = self.kind is Kind.NUMBER and not has_times
        return self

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
            texts, places = factorized(cells)
            if self.declared != "category" and any(too_long := list(map(is_too_long, texts))):
                problem = f"its text has over {LONGEST:,} characters, which is the limit"
                row = rows[np.argmax(places == too_long.index(True))]
                raise self.table.refuse_cell(row, self.column, problem)
            values = list(map(self._category, texts))
            self._warn_of_unseen(values, learning)
            return np.fromiter(values, object, len(values))[places]
        cast = casting.as_numbers if self.kind is Kind.NUMBER else casting.as_seconds
        numbers = cast(cells, self.format)
        if self.format.missing_numbers:
            numbers = np.where(np.isin(numbers, self.format.missing_numbers), np.nan, numbers)
        if len(others := np.flatnonzero(~(np.abs(numbers) <= LARGEST))):
            numbers = numbers.copy()
            numbers[others] = self._by_the_rule(cells.take(others), rows[others])
        return numbers

    @functools.cached_property
    def _alike(self) -> Vocabulary | None:
        """A model from Python merges no spellings, but a file's are merged all the same."""
        known = self._known.vocabulary
        if (
            known is None
            or known.folds_case
            or not self.table.spelling.format.folds_case
            or self.declared == "words"
        ):
            return None
        return Vocabulary(known.values, folds_case=True)

    def _category(self, text: str) -> Any:
        if (word := self.format.word(text)) is None:
            return None
        if self._alike and (code := self._alike.find_to_learn(word)) != UNSEEN:
            return self._alike.values[code]
        return text

    def _warn_of_unseen(self, values: list[Any], learning: bool) -> None:
        known, topic = self._known.vocabulary, ("unseen", self.column)
        if self.declared == "words":
            return
        if not known or (learning and known.limit is None) or topic in self.table.warned:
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
            raise self.table.refuse_cell(row, self.column, self._problem(texts[place], row))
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

    def _problem(self, text: str, row: int) -> str:
        shown, unit = repr(text[:60]), "".join(self.format.unit or ())
        if text == self.table.names[self.column]:
            return f"{shown} is not a number: the header is repeated there, so remove that row"
        if is_total(text):
            return f"{shown} is not a {self.kind}: if that row sums up the others, remove it"
        if self.kind is Kind.TIME:
            return (
                f"{shown} is not a date of the form {(*self.format.dates, '%Y-%m-%d')[0]}: pass "
                "--date-format, --missing if it means no value, or --categorical"
            )
        if isinstance(meaning(self.format.standard(text)), int | float):
            rule = f"must be finite and within ±{LARGEST:g}"
            return f"it holds {text[:60]}, but {rule}: mend it, or pass --ignore"
        if unit and not all(isinstance(each, str) for each in readings(text)):
            return (
                f"{shown} is not in {unit!r}, as the column's other amounts are: convert it, leave "
                "the column out with --ignore, or make it categories with --categorical"
            )
        remedy = advice(text[:60])
        if row <= 3 and text[:1].isalpha():
            remedy += "; if this is the header, pass --header, with --skip for the lines above it"
        return f"{shown} is not a number: {remedy}"
