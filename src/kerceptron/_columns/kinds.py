"""What a column is, and the one rule that decides it. A source only brings statistics."""

import dataclasses
import datetime
import enum
import operator
import re
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from kerceptron._columns.formats import PLAIN, Format, Pattern, readings
from kerceptron._columns.values import EXACT_INTEGERS, as_text, is_gap, meaning, plain
from kerceptron._columns.vocabulary import Vocabulary
from kerceptron._columns.words import Words, is_phrase
from kerceptron._description import WrongKindError

FEW = 10  # so many distinct numerals may well be codes
FEW_PHRASES = 30  # so many distinct phrases are better told apart as categories
_PADDED = re.compile(r"\s*0\d+\s*")
_FRACTION = re.compile(r"\d\.\d")
_ORDINARY_NUMERAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_LARGEST_ID = 2**256


class Kind(enum.StrEnum):
    UNDECIDED = "undecided"  # it has had no value so far
    NUMBER = "number"  # flags count 0 and 1; durations and clock times count seconds
    TIME = "time"  # seconds since 1970, in UTC
    CATEGORY = "category"
    WORDS = "words"  # a text is a category too, and its words are sparse entries

    @property
    def has_codes(self) -> bool:
        return self in (Kind.CATEGORY, Kind.WORDS)


class Column(NamedTuple):
    name: Hashable  # its position, if it has no name
    kind: Kind = Kind.UNDECIDED
    vocabulary: Vocabulary | None = None  # of categories
    format: Format = PLAIN

    @property
    def takes_numbers(self) -> bool:
        """Whether a number is its own cell."""
        return self.kind in (Kind.NUMBER, Kind.UNDECIDED) and not self.format.changes_numbers

    @property
    def label(self) -> str:
        """What a message calls it."""
        return f"column {self.name!r}"


class Statistics(NamedTuple):
    """How many of a column's distinct values are of each sort. Those of its parts add up."""

    declared: str = ""  # "text", "category" or "words", if the source gives the column such a type
    numbers: int = 0  # numbers and flags that are not text, and all durations and clock times
    times: int = 0  # dates and times, as objects or as ISO text
    numerals: int = 0  # texts of numbers, and "true" and "false"
    words: int = 0  # all other values
    phrases: int = 0  # those of them that have several words
    gaps: int = 0  # missing values, blank texts, and words such as "NA"
    fractions: int = 0  # the numbers and numerals that are not whole
    padded: int = 0  # the numerals with a leading zero
    twins: int = 0  # those of them that equal another numeral, as "01" does "1"
    rounded: int = 0  # the whole numbers that a float64 cannot tell from another one
    word_fractions: int = 0  # the words with a decimal point, as long as there are `readings`
    readings: frozenset[Pattern] | None = None  # that fit every word, if there is one

    @classmethod
    def of(cls, distinct: Iterable[Any], declared: str = "") -> "Statistics":
        counts, numerals = defaultdict[str, int](int), defaultdict[float, int](int)
        padded, huge = [], set()
        fitting: frozenset[Pattern] | None = None
        for value in distinct:
            meant, sort = _sort(value)
            counts[sort] += 1
            counts["phrases"] += sort == "words" and is_phrase(value)
            counts["fractions"] += isinstance(meant, float) and not meant.is_integer()
            if sort == "words" and (fitting is None or fitting):
                value = as_text(value)
                fitting = _both(fitting, readings(value) if type(value) is str else frozenset())
                counts["word_fractions"] += bool(fitting and _FRACTION.search(value))
            if type(meant) is int and EXACT_INTEGERS <= abs(meant) < _LARGEST_ID:
                huge.add(meant)
            if sort == "numerals":
                numerals[meant] += 1
                if isinstance(value, str) and _PADDED.fullmatch(value):
                    padded.append(meant)
        twins = sum(numerals[number] > 1 for number in padded)
        counts.update(padded=len(padded), rounded=len(huge) - len(set(map(float, huge))))
        return cls(declared, twins=twins, readings=fitting, **counts)

    def __add__(self, other: "Statistics") -> "Statistics":  # type: ignore[override]
        declared = min(self.declared, other.declared, key=("words", "category", "text", "").index)
        counts = map(operator.add, self[1:-1], other[1:-1])
        return Statistics(*[declared, *counts, _both(self.readings, other.readings)])  # type: ignore[arg-type]

    @property
    def guess(self) -> Pattern | None:
        """The one pattern by which the words are times or amounts."""
        if not self.readings or len(self.readings) > 1:
            return None
        if self.declared in ("category", "words") or self.padded:
            return None
        (pattern,) = self.readings
        bare = self.numbers + self.numerals
        if isinstance(pattern, str):
            return None if bare else pattern
        are_amounts = self.word_fractions or self.words > FEW
        return pattern if are_amounts and self.words > bare and not self.times else None


def _both(some: frozenset[Any] | None, others: frozenset[Any] | None) -> frozenset[Any] | None:
    return others if some is None else some if others is None else some & others


def _sort(value: Any) -> tuple[Any, str]:
    """What a value means, and the field of `Statistics` that counts it."""
    if type(value) is str and _ORDINARY_NUMERAL.fullmatch(value):  # far faster than the rule
        return float(value), "numerals"
    if is_gap(value):
        return None, "gaps"
    meant = meaning(value)
    if isinstance(value, enum.Enum):
        return meant, "words"
    if isinstance(meant, datetime.datetime):
        return meant, "times"
    if isinstance(meant, int | float):
        return meant, "numerals" if isinstance(value, str | bytes) else "numbers"
    return meant, "numbers" if isinstance(meant, datetime.timedelta) else "words"


def decide(found: Statistics) -> Kind:
    """The rule. docs/columns.md gives it in words."""
    if found.guess:
        return Kind.TIME if isinstance(found.guess, str) else Kind.NUMBER
    if found.declared == "words" or _are_sentences(found):
        return Kind.WORDS
    if found.declared == "category" or found.words or found.twins:
        return Kind.CATEGORY
    if found.rounded and 2 * found.rounded >= found.numbers + found.numerals:  # long ids
        return Kind.CATEGORY
    if found.times:
        return Kind.CATEGORY if found.numbers or found.numerals else Kind.TIME
    if found.numerals and found.declared == "text" and not found.numbers:
        return Kind.NUMBER if _are_amounts(found) else Kind.CATEGORY
    return Kind.NUMBER if found.numbers or found.numerals else Kind.UNDECIDED


def _are_sentences(found: Statistics) -> bool:
    others = found.words - found.phrases + found.numbers + found.numerals + found.times
    are_free = found.declared != "category" and not found.readings
    return are_free and found.phrases > FEW_PHRASES and found.phrases >= others


def _are_amounts(found: Statistics) -> bool:
    """Numerals in a column of text are codes, unless two signs say that they are amounts."""
    signs = [found.gaps > 0, found.fractions > 0, found.numerals > FEW]
    return sum(signs) >= 2 and not found.padded


def decided(column: Column, found: Statistics, categories: list[Any] | None, zone: str) -> Column:
    """The column as the rule decides it. Its type or its first value gives the last two."""
    kind, format = decide(found), column.format
    zone = format.zone or (zone if kind is Kind.TIME else "")
    if (found.guess, zone) != (format.guess, format.zone):
        format = dataclasses.replace(format, guess=found.guess, zone=zone)
    if kind is not Kind.CATEGORY:
        return Column(column.name, kind, Words() if kind is Kind.WORDS else None, format)
    if found.words and found.declared != "category":
        _check_words(column.label, found)
    listed = dict.fromkeys(map(plain, categories or ()))
    return Column(
        column.name, kind, Vocabulary(listed, None, bool(listed), format.folds_case), format
    )


def _check_words(label: str, found: Statistics) -> None:
    """A few stray words may have made categories out of amounts."""
    if found.numbers and found.fractions:
        raise WrongKindError(
            f"{label} mixes text with amounts. Write a missing value as NaN or None, or give the "
            "column a categorical type."
        )
    if found.numbers + found.numerals + found.times > FEW * found.words:
        warnings.warn(
            f"{label} is read as categories, though nearly all its values are numbers or times. "
            "Write a missing value as NaN or None, or confirm it with a categorical type.",
            stacklevel=2,
        )
