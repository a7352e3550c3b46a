"""The first values of a stream's column, which decide its kind and may change it again."""

from typing import Any

from kerceptron._inputs.column import Kind, Statistics, decide
from kerceptron._inputs.values import NUMBER_TYPES, is_gap, is_missing, meaning, plain

FIRST_ROWS = 1024  # a kind may change for so many rows, from the column's first value on
# In any later column one number is final, so that a wide table of counts takes no memory.
_PATIENT_COLUMNS = 256


class FirstValues:
    """`values` has, for each distinct one, its first position and its source's declared type.

    `end` is the position from which the kind is final. It is None until a value has come.
    """

    def __init__(self, column: int) -> None:
        self.column = column
        self.values: dict[Any, tuple[int, str]] = {}
        self.found = Statistics()
        self.kind = Kind.UNDECIDED
        self.end: int | None = None
        self._by_meaning: dict[Any, list[Any]] = {}

    def is_over(self, position: int) -> bool:
        return self.end is not None and position >= self.end

    def see(self, value: Any, position: int, declared: str) -> Kind:
        """The kind from this row on."""
        if value in self.values or is_missing(value) or self.is_over(position):
            return self.kind
        is_number = type(value) in NUMBER_TYPES
        if is_number and self.kind is Kind.TIME:  # it counts from 1970
            return self.kind
        if not (is_number and self.found.numbers and value % 1 == 0 and declared != "category"):
            found = self._statistics(value, declared)
            if found.gaps and self.found.gaps and declared != "category":
                return self.kind
            self._decide(self.found + found, position)
        self.values[plain(value)] = position, declared
        return self.kind

    def _statistics(self, value: Any, declared: str) -> Statistics:
        found = Statistics.of([value], declared)
        if found.numerals:
            alike = self._by_meaning.setdefault(meaning(value), [])
            alike.append(value)
            if len(alike) > 1:
                found += Statistics(twins=Statistics.of(alike).twins)
        return found

    def _decide(self, found: Statistics, position: int) -> None:
        self.found, self.kind = found, decide(found)
        if self.end is None and self.kind is not Kind.UNDECIDED:
            self.end = position + FIRST_ROWS
        are_words = found.declared == "category" or found.words or found.twins
        are_amounts = found.numbers and (found.fractions or self.column >= _PATIENT_COLUMNS)
        if are_words or are_amounts or (found.times and self.kind is Kind.CATEGORY):
            self.end = position + 1

    def categories(self, position: int) -> list[Any]:
        """The values from before this position. The gaps among them were missing."""
        return [x for x, (first, _) in self.values.items() if first < position and not is_gap(x)]

    def state(self) -> list[tuple[Any, int, str]]:
        return [(value, *first) for value, first in self.values.items()]

    @classmethod
    def from_state(cls, column: int, state: list[tuple[Any, int, str]]) -> "FirstValues":
        first = cls(column)
        for each in state:
            first.see(*each)
        return first

    def before(self, position: int) -> "FirstValues":
        return self.from_state(self.column, [each for each in self.state() if each[1] < position])


class Watch:
    """One call's use of a model's `first_values`, which are by the column's name."""

    def __init__(self, first_values: dict[Any, FirstValues], position: int) -> None:
        self._all, self._position = first_values, position
        self._used: dict[Any, FirstValues] = {}

    def of(self, name: Any, column: int) -> FirstValues:
        first = self._all.get(name)
        if first is None or not (first.values or first.column == column):
            first = self._all[name] = FirstValues(column)
        self._used[name] = first
        return first

    def finish(self, rows: int) -> None:
        """Forget the columns whose kind is now final."""
        for name, first in list(self._all.items()):
            if first.is_over(self._position + rows) or not first.values:
                self._used[name] = self._all.pop(name)

    def take_back(self, learned: int) -> None:
        position = self._position + learned
        for name, first in self._used.items():
            self._all[name] = first.before(position)
            if self._all[name].is_over(position) or first.is_over(position):
                del self._all[name]
