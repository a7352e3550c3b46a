"""A model's first schema, from its first call."""

import itertools
import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from scipy import sparse

from kerceptron._columns import sparse_part
from kerceptron._columns.cells import Cells
from kerceptron._columns.changes import dense_keys
from kerceptron._columns.errors import HOW_TO_DECLARE, naming
from kerceptron._columns.kinds import Column, Kind, Statistics, decided
from kerceptron._columns.schema import MOST_COLUMNS, Schema
from kerceptron._columns.sources import Records, Source
from kerceptron._columns.sparse_part import MOST_SPARSE_COLUMNS
from kerceptron._columns.values import is_blank, is_missing, plain
from kerceptron._columns.vocabulary import Vocabulary, in_order
from kerceptron._columns.words import Words
from kerceptron._description import WrongKindError, integer

# Up to this width a sparse matrix is an ordinary table, whose columns are worth scaling.
NARROW = 100

Categories = Mapping[Any, Iterable[Hashable] | int]


class Declaration(NamedTuple):
    """River's `keys` and `categories`."""

    keys: list[Any] | None
    categories: Categories


def goes_by_keys(source: Source, declaration: Declaration | None) -> bool:
    return declaration is not None or (isinstance(source, Records) and not source.is_table)


def first_schema(
    source: Source, whole_table: bool, declaration: Declaration | None = None
) -> Schema:
    """A stream starts with undecided columns, and its rows decide them as they come."""
    if goes_by_keys(source, declaration):
        return _of_all_keys(source) if whole_table else _of_first_keys(source, declaration)
    if sparse.issparse(source.matrix):
        return _of_matrix(source.matrix, whole_table)
    dense = undecided_columns(source)
    if whole_table and len(dense) <= MOST_COLUMNS:
        dense = [surveyed(column, source.cells(j)) for j, column in enumerate(dense)]
    return by_position(source, dense)


def undecided_columns(source: Source) -> list[Column]:
    return [source.column(x, j) for j, x in enumerate(source.names or range(source.shape[1]))]


def by_position(source: Source, dense: Iterable[Column]) -> Schema:
    is_named = source.names is not None
    return Schema(tuple(dense), is_named, labels=None if is_named else source.labels)


def of_numbers(names: Iterable[Hashable]) -> tuple[Column, ...]:
    return tuple(Column(name, Kind.NUMBER) for name in names)


def _of_matrix(matrix: Any, whole_table: bool) -> Schema:
    if (width := matrix.shape[1]) <= NARROW:
        return Schema(of_numbers(range(width)))
    dense = of_numbers(sparse_part.neediest(matrix.indices, matrix.data) if whole_table else ())
    return Schema(dense, sparse_width=width, scaled=len(dense))


def statistics_of(column: Column, cells: Cells) -> Statistics:
    with naming(column.name):
        return cells.formatted(column.format).statistics()


def surveyed(column: Column, cells: Cells, found: Statistics | None = None) -> Column:
    """For a table that has these cells and no others. `found` overrules their statistics."""
    found = found or statistics_of(column, cells)
    column = decided(column, found, cells.categories, cells.zone)
    name, _, vocabulary, format = column
    if vocabulary is None:
        return column
    with naming(name):
        if isinstance(vocabulary, Words):
            cells.check_lengths()
        values = itertools.filterfalse(is_blank, cells.formatted(format, as_words=True).factors[0])
    if isinstance(vocabulary, Words):
        vocabulary.learn_table(values)
        return column
    _warn_of_dates(column, found)
    if format.folds_case or not vocabulary.is_ordered:
        vocabulary.learn(in_order(map(plain, values)))
    return column if len(vocabulary) else Column(name, format=format)


def _warn_of_dates(column: Column, found: Statistics) -> None:
    formats = sorted(each for each in found.readings or () if isinstance(each, str))
    if len(formats) > 1 and found.declared != "category":
        warnings.warn(
            f"{column.label} is read as categories, since its dates may be {' or '.join(formats)}. "
            "Convert them, or confirm it with a categorical type.",
            stacklevel=2,
        )


def _of_all_keys(source: Source) -> Schema:
    """For `fit` on dicts. The dense keys are those that a stream of them would have."""
    places = {key: place for place, key in enumerate(source.keys or ())}
    joining, first_sparse_row = dense_keys(source, (), sorts=False)
    names = itertools.chain(*joining.values())
    dense = tuple(surveyed(Column(key), source.cells(places.pop(key))) for key in names)
    if first_sparse_row is None:
        return Schema(dense, is_named=True, matching="open keys")
    keys = {sparse_part.hashed(key): key for key in places}
    large = sparse_part.neediest(*sparse_part.hashed_keys(source, places)[1:])
    dense += of_numbers(keys[index] for index in large)
    return Schema(dense, True, MOST_SPARSE_COLUMNS, "open keys", scaled=len(large))


def first_keys(source: Source) -> dict[Hashable, int]:
    """The places of those of the first row, as if dicts came one by one."""
    keys = source.rows[0] if isinstance(source, Records) else source.keys or range(source.shape[1])
    return {key: place for place, key in enumerate(keys)}


def declared_columns(names: Iterable[Hashable], categories: Categories) -> list[Column]:
    """Sorted, because a dict's order means nothing to River."""
    return [
        Column(name)
        if categories.get(name) is None
        else Column(name, Kind.CATEGORY, _declared_vocabulary(name, categories[name]))
        for name in sorted({*names, *categories}, key=repr)
    ]


def with_fixed_keys(dense: list[Column]) -> Schema:
    if not dense:
        raise ValueError(f"the first row has no keys. {HOW_TO_DECLARE}")
    return Schema(tuple(dense), is_named=True, matching="fixed keys")


def _of_first_keys(source: Source, declaration: Declaration | None) -> Schema:
    if declaration is None:
        names = first_keys(source)
        dense = map(Column, names if len(names) <= MOST_COLUMNS else ())
        return Schema(tuple(dense), is_named=True, matching="open keys")
    declared = declared_columns(declaration.keys or (), declaration.categories)
    if declaration.keys is not None:
        return with_fixed_keys(declared)
    return Schema(tuple(declared), is_named=True, matching="sorted keys")


def _declared_vocabulary(name: Hashable, declared: Iterable[Hashable] | int) -> Vocabulary:
    what = f"the categories of {name!r}"
    if isinstance(declared, str):
        raise WrongKindError(f"categories[{name!r}] must be a list of values, or a count")
    if not isinstance(declared, Iterable):
        return Vocabulary(limit=integer(what, declared))
    values = dict.fromkeys(plain(value) for value in declared if not is_missing(value))
    return Vocabulary(values, integer(what, len(values)), is_ordered=True)
