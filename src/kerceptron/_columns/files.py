"""A column of a file, which is settled from some of its texts before its rows are read.

The kind follows `kinds.decide`. But a file has no types by which to confirm a guess, so a few slips
do not make categories of amounts or dates: the column keeps its kind, and reading names the slip.
"""

import dataclasses
import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kerceptron._columns import dates, zones
from kerceptron._columns.encoders import NumberEncoder, TimeEncoder
from kerceptron._columns.formats import Format, readings
from kerceptron._columns.kinds import FEW, Column, Kind, Statistics, decide

_GROUPED = r"\d{1,3}(?P<mark>[.,'’\s])(\d{2,3}(?P=mark))*\d{3}((?!(?P=mark))[.,]\d+)?"
# Digits with marks, a sign, a currency or a unit about them. "2nd", "10-19" and "10.100.100.100",
# which is a network address, are words.
_NEARLY_A_NUMBER = re.compile(
    r"(?!((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.|$)){4}$)([A-Z]{3}\s)?(=\")?[-−–+(~'\"$€£¥₹\s]*"
    rf"({_GROUPED}|\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?"
    r"\s?(?!(st|nd|rd|th)$)[^\d_]{0,4}|[-+]?inf(inity)?",
    re.IGNORECASE,
)
_LONGEST_NUMBER = 100  # characters
_DIGITS_AND_MARKS = re.compile(r"[-+\d.,．'’\s]")
_WITH_MARKS = re.compile(r"[-+]?\d*([.,．'’\s]\d+)+")
_FOR_NO_VALUE = {"unknown", "none", "missing", "nil", "undefined", "n.a.", "n.d.", "-", "--", "."}
_GUESSED = 20  # texts, whose date formats are tried on all


class AmbiguousDates(ValueError):
    """Its arguments are a text, and the formats that fit its column equally well."""


def is_nearly_number(text: str) -> bool:
    plain = unicodedata.normalize("NFKC", text)
    return len(plain) <= _LONGEST_NUMBER and bool(_NEARLY_A_NUMBER.fullmatch(plain))


def _are_misspelt_amounts(texts: list[str], found: Statistics) -> bool:
    if not found.words or found.declared == "category":
        return False
    amounts = list(filter(is_nearly_number, texts))
    units = Counter(_DIGITS_AND_MARKS.sub("", text).lower() for text in amounts)
    has_marks = any(map(_WITH_MARKS.fullmatch, amounts))
    times = found.times + found.numbers
    bare = units.pop("", 0) + times
    alike = bare + max(units.values(), default=0)
    others = len(texts) - alike
    is_gaps = found.words == sum(text.lower() in _FOR_NO_VALUE for text in texts)
    return alike > FEW * max(others, 1) or (bare >= others and bool(has_marks or times or is_gaps))


def _with_usual_unit(format: Format, texts: list[str]) -> Format:
    values = (value for value in map(format.standard, texts) if type(value) is str)
    units = Counter(x for value in values for x in readings(value) if not isinstance(x, str))
    for unit, count in units.most_common(1):
        if format.unit is None and 2 * count > len(texts):
            return format.guessing(unit)
    return format


def _most_fitting(formats: Iterable[str], texts: list[str], least: float) -> list[str]:
    counts = {each: sum(bool(dates.parse(text, each)) for text in texts) for each in formats}
    most = max([least, *counts.values()])
    return [each for each, count in counts.items() if count == most]


class DateFormats:
    """Those that the user has given for a file, and those that its columns have shown so far."""

    def __init__(self, given: Sequence[str]) -> None:
        self._given, self._met = given, set[str]()

    def of(self, texts: list[str], earlier: Sequence[str], later: Iterable[list[str]]) -> list[str]:
        """That of most texts, if any. `later` ones are read until they show if the day is first."""
        formats = _most_fitting(self._given, texts, 0.9 * len(texts))[:1]
        if not formats:
            guesses = (guess for text in texts[:_GUESSED] for guess in dates.formats_of(text))
            formats = _most_fitting(dict.fromkeys([*earlier, *guesses]), texts, len(texts) / 2)
            if formats and "%d" not in formats[0] and formats[0] not in earlier:
                formats = _most_fitting(formats, texts, len(texts))  # 2012-13 is a season
        for more in later if len(formats) > 1 else ():
            if len(formats := _most_fitting(formats, more, 0)) == 1:
                break
        for met in earlier, self._met:
            formats = [each for each in formats if each in met] or formats
        if len(formats) > 1:
            raise AmbiguousDates(texts[0], formats)
        self._met.update(formats)
        return formats


class FileColumn(NamedTuple):
    kind: Kind
    format: Format
    is_plain: bool = False  # whether it holds numbers, and no times or durations
    may_be_words: bool = False  # in later rows

    def settled(
        self,
        texts: list[str],
        has_gap: bool,
        declared: str,
        zone: str,
        formats: DateFormats,
        later: Iterable[list[str]] = (),
    ) -> "FileColumn":
        """Take from these distinct texts, and from their type, whatever is still open."""
        kind, format = self.kind, self.format
        if not texts or kind.has_codes:
            return self
        may_be_time = kind is not Kind.NUMBER and declared != "category"
        if may_be_time and (chosen := formats.of(texts, format.dates, later)):
            kind, format = Kind.TIME, dataclasses.replace(format, dates=tuple(chosen))
        found = Statistics.of([*map(format.standard, texts), *[""] * has_gap], declared)
        kind = decide(found) if kind is Kind.UNDECIDED else kind
        if kind is Kind.CATEGORY and _are_misspelt_amounts(texts, found):
            kind = Kind.TIME if found.times > found.numerals else Kind.NUMBER
        if self.kind is Kind.UNDECIDED and kind is Kind.NUMBER and found.words:
            format = _with_usual_unit(format, texts)
        if self.kind is Kind.UNDECIDED and kind is Kind.TIME:
            format = dataclasses.replace(format, zone=zone or zones.zone_of(texts[0]))
        is_plain = kind is Kind.NUMBER and 2 * (found.times + found.numbers) < len(texts)
        return FileColumn(kind, format, is_plain, bool(found.phrases and not found.readings))

    def as_target(self, texts: list[str]) -> "FileColumn":
        """Of numbers, unless it is of times."""
        if self.kind is Kind.TIME:
            return self._replace(format=dataclasses.replace(self.format, zone=""))
        is_plain = self.is_plain or self.kind is not Kind.NUMBER
        return FileColumn(Kind.NUMBER, _with_usual_unit(self.format, texts), is_plain)

    def encoder(self) -> NumberEncoder:
        """For numbers or times. It refuses a value of another sort than the others."""
        column = Column(0, self.kind, None, self.format)
        if self.kind is Kind.TIME:
            return TimeEncoder(column, 0, (datetime.datetime,))
        times = () if self.is_plain else (datetime.datetime, datetime.timedelta)
        return NumberEncoder(column, 0, (int, float, *times))
