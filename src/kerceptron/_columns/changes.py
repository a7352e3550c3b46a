"""How a call that learns changes the columns: new keys, new kinds, and columns that need scaling.

Each change comes at the row that causes it, so how the rows are cut into calls does not matter.
"""

import copy
import dataclasses
import enum
import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from kerceptron._columns.cells import CellError, Cells
from kerceptron._columns.errors import naming
from kerceptron._columns.formats import Format
from kerceptron._columns.kinds import FEW_PHRASES, Column, Kind, Statistics, decide, decided
from kerceptron._columns.sources import Source
from kerceptron._columns.values import (
    EXACT_INTEGERS,
    LARGEST,
    NUMBER_TYPES,
    is_gap,
    is_missing,
    meaning,
    plain,
)
from kerceptron._columns.words import is_too_long
from kerceptron._columns.zones import zone_of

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


# A row's new keys become dense columns while the model has fewer than this many. Each of those
# costs every row, so all later keys go to the sparse part.
DENSE_KEYS = 128
_MOST_NEW_KEYS = 5000  # a row with more at once is sparse, whenever it comes
_ABSENT = Cells.of([None], "text")


def dense_keys(
    source: Source, known: Collection[Hashable], sorts: bool
) -> tuple[dict[int, list[Hashable]], int | None]:
    """The new keys that become dense columns, by row, and the row of the first sparse key."""
    arrivals = []
    for place, key in enumerate(source.keys or ()):
        if key not in known:
            with naming(key):
                if arrival := source.arrival(place):
                    arrivals.append((*arrival, key))
    arrivals.sort(key=lambda arrival: arrival[:2])
    joining: dict[int, list[Hashable]] = {}
    count = len(known)
    for row, group in itertools.groupby(arrivals, lambda arrival: arrival[0]):
        keys = [arrival[2] for arrival in group]
        if count >= DENSE_KEYS or len(keys) > _MOST_NEW_KEYS:
            return joining, row
        joining[row] = sorted(keys, key=repr) if sorts else keys
        count += len(keys)
    return joining, None


class Change(NamedTuple):
    row: int
    dense: tuple[Column, ...]  # from that row on
    begins_sparse_part: bool
    scaled: int  # how many columns leave the sparse part there


class Changes:
    """`courses[j]` has what column j becomes, by row. A new column starts with its first entry."""

    def __init__(
        self, dense: tuple[Column, ...], watched: dict[Hashable, FirstValues], position: int
    ) -> None:
        self._start, self._watched, self._position = dense, watched, position
        self._seen: dict[Hashable, FirstValues] = {}  # with this call's values too
        self.courses: dict[int, dict[int, Column]] = {}
        self.added: list[Column] = []
        self.first_sparse_row: int | None = None
        self._scaled_rows: list[int] = []

    def _add(self, column: Column, row: int) -> None:
        self.courses[len(self._start) + len(self.added)] = {row: column}
        self.added.append(column)

    def admit(self, source: Source, known: Collection[Hashable], sorts: bool) -> None:
        """Let the source's new keys join."""
        joining, self.first_sparse_row = dense_keys(source, known, sorts)
        places = {key: place for place, key in enumerate(source.keys or ())}
        for row, keys in joining.items():
            for key in keys:
                self._add(source.column(key, places[key]), row)

    def scale(self, name: Hashable, row: int) -> None:
        """Make a sparse column dense, from this row on."""
        self._add(Column(name, Kind.NUMBER), row)
        self._scaled_rows.append(row)

    def follow(
        self,
        source: Source,
        given: Mapping[Hashable, int] | None,
        columns: Sequence[int],
        flat: Any,
    ) -> None:
        """Watch these columns, and the new ones.

        `given` has each key's position, if it goes by keys. `flat` is the source's, or None.
        """
        count = len(self._start)
        for j in columns:
            column = self._start[j]
            place = j if given is None else given.get(column.name)
            first, values = self._watched.get(column.name), flat and flat[j::count]
            if first and values and first.has_seen(values):
                continue
            with naming(column.name):
                cells = _ABSENT if place is None else source.cells(place)
                if not (
                    first and column.kind is Kind.CATEGORY and first.has_seen(cells.factors[0])
                ):
                    self._watch(j, column, first, cells)
        for j, column in enumerate(self.added, count):
            assert given is not None
            with naming(column.name, start=(row := next(iter(self.courses[j])))):
                cells = source.cells(given[column.name]).take(slice(row, None))
                self._watch(j, column, None, cells, row)

    def _watch(
        self, j: int, column: Column, first: FirstValues | None, cells: Cells, start: int = 0
    ) -> None:
        first = self._seen[column.name] = first.copy() if first else FirstValues(j, column.format)
        for row, value in cells.leading():
            position = self._position + start + row
            if first.is_over(position):
                break
            if is_too_long(value) and cells.declared != "category":
                raise CellError(value, row)
            first.see(value, position, cells.declared)
            if first.changes(column):
                zone = zone_of(value) or (cells.zone if first.kind is Kind.TIME else "")
                column = decided(column, first.found, cells.categories, zone)
                self.courses.setdefault(j, {})[start + row] = column
                if column.kind is Kind.CATEGORY and column.vocabulary is not None:
                    column.vocabulary.learn(map(column.format.word, first.categories(position)))
            if first.is_over(position + 1):  # before the next value is even looked for
                break

    def is_watching(self, rows: int) -> bool:
        """Whether `commit` has work to do within so many."""
        end = self._position + rows
        return bool(self._seen) or any(first.is_over(end) for first in self._watched.values())

    def commit(self, rows: int) -> None:
        """The model has learned so many. It forgets the first values of kinds that are final."""
        known, position = self._watched, self._position + rows
        for name, first in (known | self._seen).items():
            first = first if first.is_over(position) else first.before(position)
            known[name] = first
            if first.is_over(position) or not first.values:
                del known[name]

    def by_row(self) -> Iterator[Change]:
        rows: dict[int, dict[int, Column]] = {}
        if self.first_sparse_row is not None:
            rows[self.first_sparse_row] = {}
        for j, course in sorted(self.courses.items()):
            for row, column in course.items():
                rows.setdefault(row, {})[j] = column
        dense = dict(enumerate(self._start)) if rows else {}
        for row in sorted(rows):
            dense.update(rows[row])
            is_first = row == self.first_sparse_row
            yield Change(row, tuple(dense.values()), is_first, self._scaled_rows.count(row))
