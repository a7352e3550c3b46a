"""A model's columns: from its first call, and as later calls change them."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from scipy import sparse

from kerceptron._description import WrongKindError, integer
from kerceptron._inputs import sparse_part
from kerceptron._inputs.cells import CellError, Cells
from kerceptron._inputs.column import Column, Kind, Statistics, decided
from kerceptron._inputs.columns import (
    MOST_COLUMNS,
    MOST_SPARSE_COLUMNS,
    Columns,
    check_one_hot_width,
)
from kerceptron._inputs.errors import HOW_TO_DECLARE, naming
from kerceptron._inputs.first_values import FirstValues
from kerceptron._inputs.sources import Records, Source
from kerceptron._inputs.values import is_blank, is_missing, plain
from kerceptron._inputs.vocabulary import Vocabulary, in_order
from kerceptron._inputs.words import Words, is_too_long

# A row's new keys become dense columns while the model has fewer than this many. Each of those
# costs every row, so all later keys go to the sparse part.
DENSE_KEYS = 128
_MOST_NEW_KEYS = 5000  # a row with more at once is sparse, whenever it comes
_MOST_UNREPEATED = 30  # so many values may be categories, though none has come twice yet
# Up to this width a sparse matrix is an ordinary table, whose columns are worth scaling.
NARROW = 100
# A stream's first dict shows only one value of a text key, so one-hot inputs keep room for more.
ROOM = 16
Categories = Mapping[Any, Iterable[Hashable] | int]


# How a call that learns changes the columns: new keys, new kinds, and columns that need scaling.
# Each change comes at the row that causes it, so how the rows are cut into calls does not matter.


def dense_keys(source: Source, columns: Columns) -> tuple[dict[int, list[Hashable]], int | None]:
    """The new keys that become dense columns, by row, and the row of the first sparse key."""
    arrivals = []
    for place, key in enumerate(source.keys or ()):
        if key not in columns.positions:
            with naming(key):
                if arrival := source.arrival(place):
                    arrivals.append((*arrival, key))
    arrivals.sort(key=lambda arrival: arrival[:2])
    joining: dict[int, list[Hashable]] = {}
    count = columns.count
    for row, group in itertools.groupby(arrivals, lambda arrival: arrival[0]):
        keys = [arrival[2] for arrival in group]
        if count >= DENSE_KEYS or len(keys) > _MOST_NEW_KEYS:
            return joining, row
        joining[row] = sorted(keys, key=repr) if columns.matching == "sorted keys" else keys
        count += len(keys)
    return joining, None


class Changes:
    """`courses[j]` has what column j becomes, by row. A new column starts with its first entry."""

    def __init__(self, columns: Columns, position: int) -> None:
        self._start, self._position = columns, position
        self._seen: dict[Hashable, FirstValues] = {}  # with this call's values too
        self.courses: dict[int, dict[int, Column]] = {}
        self.names = [column.name for column in columns.dense]
        self.is_sparse = bool(columns.sparse_width)
        self.scaled: dict[Hashable, int] = {}  # by name, the row where each leaves the sparse part
        self._first_sparse_row: int | None = None

    def follow(self, source: Source, given: dict[Hashable, int] | None, flat: Any) -> None:
        """`given` has each key's position, if it goes by keys. `flat` is the source's, or None."""
        columns = self._start
        dense = list(columns.dense)
        if given is not None and columns.is_open and not columns.sparse_width:
            joining, self._first_sparse_row = dense_keys(source, columns)
            self.is_sparse = self._first_sparse_row is not None
            for row, keys in joining.items():
                for key in keys:
                    dense.append(source.column(key, given[key]))
                    self.courses[len(self.names)] = {row: dense[-1]}
                    self.names.append(key)
        is_settled = not (columns.first_values or columns.undecided_columns or self.courses)
        for j, column in enumerate(() if is_settled else dense):
            place = j if given is None else given.get(column.name)
            is_open = column.kind is Kind.UNDECIDED or column.name in columns.first_values
            if place is None or not is_open:
                continue
            first, few = columns.first_values.get(column.name), flat and flat[j :: columns.count]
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

    def by_row(self) -> dict[int, Columns]:
        if not self.courses and self._first_sparse_row is None:
            return {}
        rows: dict[int, dict[int, Column]] = {}
        if self._first_sparse_row is not None:
            rows[self._first_sparse_row] = {}
        for j, course in sorted(self.courses.items()):
            for row, column in course.items():
                rows.setdefault(row, {})[j] = column
        columns, dense, changes = self._start, dict(enumerate(self._start.dense)), {}
        for row in sorted(rows):
            dense.update(rows[row])
            is_sparse = row == self._first_sparse_row
            columns = changes[row] = dataclasses.replace(
                columns,
                dense=tuple(dense.values()),
                sparse_width=MOST_SPARSE_COLUMNS if is_sparse else columns.sparse_width,
                scaled=columns.scaled + list(self.scaled.values()).count(row),
            )
        return changes


class Declaration(NamedTuple):
    """River's `keys` and `categories`."""

    keys: list[Any] | None
    categories: Categories


def first_columns(
    source: Source, is_additive: bool, whole_table: bool, declaration: Declaration | None = None
) -> Columns:
    """An additive stream starts with undecided columns, and its rows decide them as they come."""
    if declaration is not None or (isinstance(source, Records) and not source.is_table):
        if whole_table:
            return _all_keys(source, is_additive)
        return _keyed_columns(source, is_additive, declaration)
    count = source.shape[1]
    if sparse.issparse(source.matrix):
        entries = source.matrix.indices, source.matrix.data
        large = sparse_part.large_counts(*entries) if whole_table else {}
        return sparse_columns(count, is_additive, large)
    if not is_additive:
        check_one_hot_width(count)
    names = source.names
    dense = tuple(source.column(name, j) for j, name in enumerate(names or range(count)))
    if count <= MOST_COLUMNS and (whole_table or not is_additive):
        dense = tuple(_surveyed(each, source.cells(j), is_additive) for j, each in enumerate(dense))
    return Columns(dense, is_additive, names is not None, labels=None if names else source.labels)


def sparse_columns(width: int, is_additive: bool, large: Mapping[int, int]) -> Columns:
    """For a sparse matrix. `large` counts the values that need scaling, by column."""
    if not is_additive:
        check_one_hot_width(width)
    if not is_additive or width <= NARROW:
        return Columns(tuple(Column(j, Kind.NUMBER) for j in range(width)), is_additive)
    dense = tuple(Column(index, Kind.NUMBER) for index in sparse_part.neediest(large))
    return Columns(dense, is_additive, sparse_width=width, scaled=len(dense))


def _surveyed(column: Column, cells: Cells, is_additive: bool) -> Column:
    with naming(column.name):
        found = cells.formatted(column.format).statistics()
        column = decided(column, found, cells.categories, is_additive)
        if column.kind is Kind.WORDS:
            cells.check_lengths()
        if column.vocabulary is not None:
            cells = cells.formatted(column.format, as_words=True)
        return whole_column(column, found, values_of(cells), cells.repeats, is_additive)


def values_of(cells: Cells) -> Iterable[Any]:
    """The distinct values that would be categories. They are found only if they are asked for."""
    yield from (value for value in cells.factors[0] if not is_blank(value))


def whole_column(
    column: Column,
    found: Statistics,
    values: Iterable[Any],
    repeats: Callable[[], bool],
    is_additive: bool,
) -> Column:
    """A column whose kind is decided, for a table that has these values and no others."""
    name, kind, vocabulary, format = column
    if isinstance(vocabulary, Words):
        vocabulary.learn_table(values)
        return column
    if vocabulary is not None:
        _warn_of_dates(column, found)
        if format.folds_case or not vocabulary.is_ordered:
            vocabulary.learn(in_order(map(plain, values)))
        is_long = len(vocabulary) > _MOST_UNREPEATED
        if is_long and not (is_additive or repeats()):
            warnings.warn(
                f"{column.label} is left out, since none of its values repeats.",
                stacklevel=2,
            )
            return Column(name, Kind.NUMBER, None, dataclasses.replace(format, is_ignored=True))
        if len(vocabulary):
            vocabulary.limit = None if is_additive else len(vocabulary)
            return column
    if kind in (Kind.CATEGORY, Kind.UNDECIDED):  # one-hot inputs cannot be added later
        return Column(name, Kind.UNDECIDED if is_additive else Kind.NUMBER, None, format)
    return column


def _warn_of_dates(column: Column, found: Statistics) -> None:
    formats = sorted(each for each in found.readings or () if isinstance(each, str))
    if len(formats) > 1 and found.declared != "category":
        warnings.warn(
            f"{column.label} is read as categories, since its dates may be {' or '.join(formats)}. "
            "Convert them, or confirm it with a categorical type.",
            stacklevel=2,
        )


def _all_keys(source: Source, is_additive: bool) -> Columns:
    """For `fit` on dicts. The dense keys are those that a stream of them would have."""
    places = {key: place for place, key in enumerate(source.keys or ())}
    columns = Columns((), True, is_named=True, matching="open keys")
    names, scaled, first_sparse_row = list(places), [], None
    if is_additive:
        joining, first_sparse_row = dense_keys(source, columns)
        names = list(itertools.chain(*joining.values()))
    dense = [_surveyed(Column(key), source.cells(places.pop(key)), is_additive) for key in names]
    if first_sparse_row is not None:
        keys = {sparse_part.hashed(key): key for key in places}
        large = sparse_part.large_counts(*sparse_part.hashed_keys(source, places)[1:])
        scaled = [Column(keys[index], Kind.NUMBER) for index in sparse_part.neediest(large)]
    return Columns(
        (*dense, *scaled),
        is_additive,
        is_named=True,
        sparse_width=0 if first_sparse_row is None else MOST_SPARSE_COLUMNS,
        matching="open keys" if is_additive else "fixed keys",
        scaled=len(scaled),
    )


def _keyed_columns(source: Source, is_additive: bool, declaration: Declaration | None) -> Columns:
    keys, categories = declaration or Declaration(None, {})
    if isinstance(source, Records):  # as if they came one by one
        source = Records(source.rows[:1])
    given = {key: position for position, key in enumerate(source.keys or range(source.shape[1]))}
    is_open = is_additive and keys is None
    if declaration is None:
        names = list(given) if len(given) <= MOST_COLUMNS or not is_open else []
    else:  # sorted, because a dict's order means nothing to River
        first = () if is_open else given if keys is None else keys
        names = sorted({*first, *categories}, key=repr)
    if not names and not is_open:
        raise ValueError(f"the first row has no keys. {HOW_TO_DECLARE}")

    def column(name: Hashable) -> Column:
        if categories.get(name) is not None:
            return Column(name, Kind.CATEGORY, _declared_vocabulary(name, categories[name]))
        if is_additive:
            return Column(name)
        if name not in given:
            return Column(name, Kind.NUMBER)
        with naming(name, is_key=True):
            cells = source.cells(given[name])
            return _with_room(decided(Column(name), cells.statistics(), cells.categories, False))

    matching = "open keys" if declaration is None else "sorted keys"
    return Columns(
        tuple(map(column, names)),
        is_additive,
        is_named=True,
        matching=matching if is_open else "fixed keys",
    )


def _with_room(column: Column) -> Column:
    if column.vocabulary is not None:
        column.vocabulary.limit = len(column.vocabulary) or ROOM
    return column._replace(kind=Kind.NUMBER) if column.kind is Kind.UNDECIDED else column


def _declared_vocabulary(name: Hashable, declared: Iterable[Hashable] | int) -> Vocabulary:
    what = f"the categories of {name!r}"
    if isinstance(declared, str):
        raise WrongKindError(f"categories[{name!r}] must be a list of values, or a count")
    if not isinstance(declared, Iterable):
        return Vocabulary(limit=integer(what, declared))
    values = dict.fromkeys(plain(value) for value in declared if not is_missing(value))
    return Vocabulary(values, integer(what, len(values)), is_ordered=True)
