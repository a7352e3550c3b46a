"""How a call that learns changes the columns: new keys, new kinds, and columns that need scaling.

Each change comes at the row that causes it, so how the rows are cut into calls does not matter.
"""

import dataclasses
import itertools
from collections.abc import Hashable
from typing import Any

from kerceptron._columns.cells import CellError, Cells
from kerceptron._columns.errors import naming
from kerceptron._columns.first_values import FirstValues
from kerceptron._columns.kinds import Column, Kind, decided
from kerceptron._columns.schema import (
    MOST_SPARSE_COLUMNS,
    Schema,
)
from kerceptron._columns.sources import Source
from kerceptron._columns.words import is_too_long

# A row's new keys become dense columns while the model has fewer than this many. Each of those
# costs every row, so all later keys go to the sparse part.
DENSE_KEYS = 128
_MOST_NEW_KEYS = 5000  # a row with more at once is sparse, whenever it comes


def dense_keys(source: Source, schema: Schema) -> tuple[dict[int, list[Hashable]], int | None]:
    """The new keys that become dense columns, by row, and the row of the first sparse key."""
    arrivals = []
    for place, key in enumerate(source.keys or ()):
        if key not in schema.positions:
            with naming(key):
                if arrival := source.arrival(place):
                    arrivals.append((*arrival, key))
    arrivals.sort(key=lambda arrival: arrival[:2])
    joining: dict[int, list[Hashable]] = {}
    count = schema.count
    for row, group in itertools.groupby(arrivals, lambda arrival: arrival[0]):
        keys = [arrival[2] for arrival in group]
        if count >= DENSE_KEYS or len(keys) > _MOST_NEW_KEYS:
            return joining, row
        joining[row] = sorted(keys, key=repr) if schema.matching == "sorted keys" else keys
        count += len(keys)
    return joining, None


class Changes:
    """`courses[j]` has what column j becomes, by row. A new column starts with its first entry."""

    def __init__(self, schema: Schema, position: int) -> None:
        self._start, self._position = schema, position
        self._seen: dict[Hashable, FirstValues] = {}  # with this call's values too
        self.courses: dict[int, dict[int, Column]] = {}
        self.names = [column.name for column in schema.dense]
        self.is_sparse = bool(schema.sparse_width)
        self.scaled: dict[Hashable, int] = {}  # by name, the row where each leaves the sparse part
        self._first_sparse_row: int | None = None

    def follow(self, source: Source, given: dict[Hashable, int] | None, flat: Any) -> None:
        """`given` has each key's position, if it goes by keys. `flat` is the source's, or None."""
        schema = self._start
        dense = list(schema.dense)
        if given is not None and schema.is_open and not schema.sparse_width:
            joining, self._first_sparse_row = dense_keys(source, schema)
            self.is_sparse = self._first_sparse_row is not None
            for row, keys in joining.items():
                for key in keys:
                    dense.append(source.column(key, given[key]))
                    self.courses[len(self.names)] = {row: dense[-1]}
                    self.names.append(key)
        is_settled = not (schema.first_values or schema.undecided_columns or self.courses)
        for j, column in enumerate(() if is_settled else dense):
            place = j if given is None else given.get(column.name)
            is_open = column.kind is Kind.UNDECIDED or column.name in schema.first_values
            if place is None or not is_open:
                continue
            first, few = schema.first_values.get(column.name), flat and flat[j :: schema.count]
            with naming(column.name):
                if first and column.kind is Kind.CATEGORY:
                    few = few or source.cells(place).factors[0]
                if not (first and few and first.has_seen(few)):
                    self._watch(j, column, first, source.cells(place))

    def _watch(self, j: int, column: Column, first: FirstValues | None, cells: Cells) -> None:
        first = self._seen[column.name] = first.copy() if first else FirstValues(j, column.format)
        for row, value in cells.leading():
            position = self._position + row
            if first.is_over(position):
                break
            if is_too_long(value) and cells.declared != "category":
                raise CellError(value, row)
            first.see(value, position, cells.declared)
            if first.changes(column):
                column = decided(column, first.found, cells.categories, True)
                self.courses.setdefault(j, {})[row] = column
                if column.kind is Kind.CATEGORY and column.vocabulary is not None:
                    column.vocabulary.learn(map(column.format.word, first.categories(position)))

    @property
    def is_watching(self) -> bool:
        return bool(self._seen) or not all(
            x.may_be_sentences for x in self._start.first_values.values()
        )

    def commit(self, rows: int) -> None:
        """The model has learned so many. It forgets the first values of kinds that are final."""
        known, position = self._start.first_values, self._position + rows
        for name, first in (known | self._seen).items():
            first = first if first.is_over(position) else first.before(position)
            known[name] = first
            if first.is_over(position) or not first.values:
                del known[name]

    def scale(self, name: Hashable, row: int) -> None:
        """Make a sparse column dense, from this row on."""
        self.courses[len(self.names)] = {row: Column(name, Kind.NUMBER)}
        self.names.append(name)
        self.scaled[name] = row

    def by_row(self) -> dict[int, Schema]:
        if not self.courses and self._first_sparse_row is None:
            return {}
        rows: dict[int, dict[int, Column]] = {}
        if self._first_sparse_row is not None:
            rows[self._first_sparse_row] = {}
        for j, course in sorted(self.courses.items()):
            for row, column in course.items():
                rows.setdefault(row, {})[j] = column
        schema, dense, changes = self._start, dict(enumerate(self._start.dense)), {}
        for row in sorted(rows):
            dense.update(rows[row])
            is_sparse = row == self._first_sparse_row
            schema = changes[row] = dataclasses.replace(
                schema,
                dense=tuple(dense.values()),
                sparse_width=MOST_SPARSE_COLUMNS if is_sparse else schema.sparse_width,
                scaled=schema.scaled + list(self.scaled.values()).count(row),
            )
        return changes
