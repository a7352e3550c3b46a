"""The first values of a stream's column, which decide its kind and may change it again."""

import dataclasses
import enum
from typing import Any

from kerceptron._inputs.column import FEW_PHRASES, Column, Kind, Statistics, decide
from kerceptron._inputs.formats import Format
from kerceptron._inputs.values import (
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
        self._uncounted = 0  # whole numbers, which change nothing once there is one
        self._by_number: dict[float, Any] = {}

    def is_over(self, position: int) -> bool:
        return self.end is not None and position >= self.end

    def changes(self, column: Column) -> bool:
        is_same = self.kind is column.kind and self.guess == column.format.guess
        return not (is_same or self.kind is Kind.UNDECIDED)

    def see(self, value: Any, position: int, declared: str) -> None:
        if value in self.values or is_missing(value) or self.is_over(position):
            return
        value = value if isinstance(value, enum.Enum) else plain(value)  # an Enum is a word
        if value in self.values:
            return
        standard = value if self._format.is_plain else self._format.standard(value)
        is_number = type(standard) in NUMBER_TYPES and declared != "category"
        if standard is None:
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
        earlier = [each for each in self.state() if each[1] < position]
        return self.from_state(self.column, self._format, earlier)


class Watch:
    """One call's use of a model's `first_values`, which are by the column's name."""

    def __init__(self, first_values: dict[Any, FirstValues], position: int) -> None:
        self._all, self.position = first_values, position
        self._used: dict[Any, FirstValues] = {}

    def of(self, column: Column, j: int) -> FirstValues:
        first = self._all.get(column.name)
        if first is None or not first.values:
            first = self._all[column.name] = FirstValues(j, column.format)
        self._used[column.name] = first
        return first

    def finish(self, rows: int) -> None:
        """Forget the columns whose kind is now final."""
        for name, first in list(self._all.items()):
            if first.is_over(self.position + rows) or not first.values:
                self._used[name] = self._all.pop(name)

    def take_back(self, learned: int) -> None:
        position = self.position + learned
        for name, first in self._used.items():
            self._all[name] = first.before(position)
            if self._all[name].is_over(position) or first.is_over(position):
                del self._all[name]
