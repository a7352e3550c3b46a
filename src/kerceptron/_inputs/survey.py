"""A new model's columns, from the rows of its first call and from what the user declared."""

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from scipy import sparse

from kerceptron._description import WrongKindError, integer
from kerceptron._inputs.cells import Cells
from kerceptron._inputs.column import Column, Kind
from kerceptron._inputs.columns import MOST_COLUMNS, Columns, check_one_hot_width
from kerceptron._inputs.reading import HOW_TO_DECLARE, decided, dense_keys, naming
from kerceptron._inputs.rows import MOST_SPARSE_COLUMNS
from kerceptron._inputs.sources import Records, Source
from kerceptron._inputs.values import is_blank, is_missing, plain
from kerceptron._inputs.vocabulary import Vocabulary, in_order

# Up to this width a sparse matrix is an ordinary table, whose columns are worth scaling.
NARROW = 100
# A stream's first dict shows only one value of a text key, so one-hot inputs keep room for more.
ROOM = 16
Categories = Mapping[Any, Iterable[Hashable] | int]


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
    if not is_additive:
        check_one_hot_width(count)
    elif sparse.issparse(source.matrix) and count > NARROW:
        return Columns((), is_additive, sparse_width=count)
    names = source.names
    dense = tuple(map(Column, names or range(count)))
    if sparse.issparse(source.matrix):
        dense = tuple(column._replace(kind=Kind.NUMBER) for column in dense)
    elif count <= MOST_COLUMNS and (whole_table or not is_additive):
        dense = tuple(
            _surveyed(column.name, source.cells(j), is_additive) for j, column in enumerate(dense)
        )
    return Columns(dense, is_additive, is_named=names is not None)


def _surveyed(name: Hashable, cells: Cells, is_additive: bool) -> Column:
    with naming(name):
        return whole_column(decided(name, cells), values_of(cells), is_additive)


def values_of(cells: Cells) -> Iterable[Any]:
    """The distinct values that would be categories. They are found only if they are asked for."""
    yield from (value for value in cells.factors[0] if not is_blank(value))


def whole_column(column: Column, values: Iterable[Any], is_additive: bool) -> Column:
    """A column whose kind is decided, for a table that has these values and no others."""
    vocabulary = column.vocabulary
    if vocabulary is not None and not vocabulary.is_ordered:
        for value in in_order(map(plain, values)):
            vocabulary.learn(value)
    if vocabulary is not None and len(vocabulary):
        vocabulary.limit = None if is_additive else len(vocabulary)
        return column
    if column.kind in (Kind.CATEGORY, Kind.UNDECIDED):  # one-hot inputs cannot be added later
        return Column(column.name, Kind.UNDECIDED if is_additive else Kind.NUMBER)
    return column


def _all_keys(source: Source, is_additive: bool) -> Columns:
    """For `fit` on dicts. The dense keys are those that a stream of them would have."""
    places = {key: place for place, key in enumerate(source.keys or ())}
    columns = Columns((), True, is_named=True, matching="open keys")
    names, first_sparse_row = list(places), None
    if is_additive:
        joining, first_sparse_row = dense_keys(source, columns)
        names = list(itertools.chain(*joining.values()))
    return dataclasses.replace(
        columns,
        dense=tuple(_surveyed(name, source.cells(places[name]), is_additive) for name in names),
        is_additive=is_additive,
        sparse_width=0 if first_sparse_row is None else MOST_SPARSE_COLUMNS,
        matching="open keys" if is_additive else "fixed keys",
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
            return _with_room(decided(name, source.cells(given[name])))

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
