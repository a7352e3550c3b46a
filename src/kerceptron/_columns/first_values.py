"""The first values of a stream's column, which decide its kind and may change it again."""

import copy
import dataclasses
import enum
from typing import Any

from kerceptron._columns.formats import Format
from kerceptron._columns.kinds import FEW_PHRASES, Column, Kind, Statistics, decide
from kerceptron._columns.values import (
    EXACT_INTEGERS,
    LARGEST,
    NUMBER_TYPES,
    is_gap,
    is_missing,
    meaning,
    plain,
)

FIRST_ROWS = 1024  # a kind may change for so many rows, from the column's first value on
# In any later column one number is final, so that a wide table of counts takes no memory.
_PATIENT_COLUMNS = 256


class FirstValues:
    """`values` has, for each distinct one, its first position and its source's declared type.

    `end` is the position from which the kind is final. It is None until a value has come.
    """

    def __init__(self, column: int, format: Format) -> None:
        self.column = column
        self._format = format if format.guess is None else dataclasses.replace(format, guess=None)
        self.values: dict[Any, tuple[int, str]] = {}
        self.found = Statistics()
        self.kind, self.guess = Kind.UNDECIDED, self.found.guess
        self.end: int | None = None
        self.may_be_sentences = False
        self._uncounted = 0  # whole numbers, which change nothing once there is one
        self._by_number: dict[float, Any] = {}

    def is_over(self, position: int) -> bool:
        """A column of a few stock phrases may turn out to be free text at any time."""
        return self.end is not None and position >= self.end and not self.may_be_sentences

    def copy(self) -> "FirstValues":
        copied = copy.copy(self)
        copied.values, copied._by_number = dict(self.values), dict(self._by_number)
        return copied

    def has_seen(self, values: list[Any]) -> bool:
        try:
            unseen = set(values).difference(self.values)
        except TypeError:  # reading will refuse the value
            return False
        return not unseen or (self.found.gaps > 0 and all(map(is_missing, unseen)))

    def changes(self, column: Column) -> bool:
        is_same = self.kind is column.kind and self.guess == column.format.guess
        return not (is_same or self.kind is Kind.UNDECIDED)

    def see(self, value: Any, position: int, declared: str) -> None:
        if is_missing(value) and declared != "text":  # only there does a gap tell of the kind
            return
        value = "" if is_missing(value) else value
        if value in self.values or self.is_over(position):
            return
        value = value if isinstance(value, enum.Enum) else plain(value)  # an Enum is a word
        if value in self.values:
            return
        standard = value if self._format.is_plain else self._format.standard(value)
        is_number = type(standard) in NUMBER_TYPES and declared != "category"
        if standard is None or (declared == "category" and self._format.word(value) is None):
            return
        is_small = is_number and value % 1 == 0 and abs(value) < EXACT_INTEGERS
        if is_small and self.found.numbers and self.kind is Kind.NUMBER and not self.guess:
            self._uncounted += 1
        elif not (is_number and self.kind is Kind.TIME):  # there it counts from 1970
            found = self._statistics(standard, declared)
            if found.gaps and self.found.gaps and declared != "category":
                return
            self._decide(self.found + found + Statistics(numbers=self._uncounted), position)
            self._uncounted = 0
        self.values[plain(value)] = position, declared

    def _statistics(self, value: Any, declared: str) -> Statistics:
        found, meant = Statistics.of([value], declared), meaning(value)
        if isinstance(meant, int | float) and abs(meant) < LARGEST:
            alike = self._by_number.setdefault(float(meant), value)
            if alike != value:
                pair = Statistics.of([alike, value])
                found += Statistics(twins=pair.twins, rounded=pair.rounded)
        return found

    def _decide(self, found: Statistics, position: int) -> None:
        self.found, self.kind, self.guess = found, decide(found), found.guess
        if self.end is None and self.kind is not Kind.UNDECIDED:
            self.end = position + FIRST_ROWS
        if self.kind is Kind.CATEGORY:
            are_no_sentences = found.words + found.times - 2 * found.phrases > FEW_PHRASES
            are_words = are_no_sentences and not found.readings
            is_final = bool(found.declared == "category" or found.twins or are_words)
        else:
            is_final = self.kind is Kind.WORDS or bool(
                found.numbers and (found.fractions or self.column >= _PATIENT_COLUMNS)
            )
        if is_final:
            self.end = position + 1
        is_text = self.kind is Kind.CATEGORY and found.words > 0 and not found.readings
        has_few_others = found.numerals + found.numbers <= FEW_PHRASES
        self.may_be_sentences = is_text and has_few_others and not is_final

    def categories(self, position: int) -> list[Any]:
        """The values from before this position. The gaps among them were missing."""
        return [x for x, (first, _) in self.values.items() if first < position and not is_gap(x)]

    def state(self) -> list[tuple[Any, int, str]]:
        return [(value, *first) for value, first in self.values.items()]

    @classmethod
    def from_state(cls, column: int, format: Format, state: list[Any]) -> "FirstValues":
        first = cls(column, format)
        for each in state:
            first.see(*each)
        return first

    def before(self, position: int) -> "FirstValues":
        if next(reversed(self.values.values()), (-1,))[0] < position:
            return self
        earlier = [each for each in self.state() if each[1] < position]
        return self.from_state(self.column, self._format, earlier)
