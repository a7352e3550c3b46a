"""A model's first schema, from its first call."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from scipy import sparse

from kerceptron._columns import sparse_part
from kerceptron._columns.cells import Cells
from kerceptron._columns.changes import dense_keys
from kerceptron._columns.errors import HOW_TO_DECLARE, naming
from kerceptron._columns.kinds import Column, Kind, Statistics, decided
from kerceptron._columns.schema import (
    MOST_COLUMNS,
    MOST_SPARSE_COLUMNS,
    Schema,
    check_one_hot_width,
)
from kerceptron._columns.sources import Records, Source
from kerceptron._columns.values import is_blank, is_missing, plain
from kerceptron._columns.vocabulary import Vocabulary, in_order
from kerceptron._columns.words import Words
from kerceptron._description import WrongKindError, integer

_MOST_UNREPEATED = 30  # so many values may be categories, though none has come twice yet
# Up to this width a sparse matrix is an ordinary table, whose columns are worth scaling.
NARROW = 100
# A stream's first dict shows only one value of a text key, so one-hot inputs keep room for more.
ROOM = 16
Categories = Mapping[Any, Iterable[Hashable] | int]


class Declaration(NamedTuple):
    """River's `keys` and `categories`."""

    keys: list[Any] | None
    categories: Categories


def first_schema(
    source: Source, is_additive: bool, whole_table: bool, declaration: Declaration | None = None
) -> Schema:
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
    return Schema(dense, is_additive, names is not None, labels=None if names else source.labels)


def sparse_columns(width: int, is_additive: bool, large: Mapping[int, int]) -> Schema:
    """For a sparse matrix. `large` counts the values that need scaling, by column."""
    if not is_additive:
        check_one_hot_width(width)
    if not is_additive or width <= NARROW:
        return Schema(tuple(Column(j, Kind.NUMBER) for j in range(width)), is_additive)
    dense = tuple(Column(index, Kind.NUMBER) for index in sparse_part.neediest(large))
    return Schema(dense, is_additive, sparse_width=width, scaled=len(dense))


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


def _all_keys(source: Source, is_additive: bool) -> Schema:
    """For `fit` on dicts. The dense keys are those that a stream of them would have."""
    places = {key: place for place, key in enumerate(source.keys or ())}
    schema = Schema((), True, is_named=True, matching="open keys")
    names, scaled, first_sparse_row = list(places), [], None
    if is_additive:
        joining, first_sparse_row = dense_keys(source, schema)
        names = list(itertools.chain(*joining.values()))
    dense = [_surveyed(Column(key), source.cells(places.pop(key)), is_additive) for key in names]
    if first_sparse_row is not None:
        keys = {sparse_part.hashed(key): key for key in places}
        large = sparse_part.large_counts(*sparse_part.hashed_keys(source, places)[1:])
        scaled = [Column(keys[index], Kind.NUMBER) for index in sparse_part.neediest(large)]
    return Schema(
        (*dense, *scaled),
        is_additive,
        is_named=True,
        sparse_width=0 if first_sparse_row is None else MOST_SPARSE_COLUMNS,
        matching="open keys" if is_additive else "fixed keys",
        scaled=len(scaled),
    )


def _keyed_columns(source: Source, is_additive: bool, declaration: Declaration | None) -> Schema:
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
    return Schema(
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
