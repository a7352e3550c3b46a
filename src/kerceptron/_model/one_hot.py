"""One-hot inputs, for a network without an additive layer: the last stage of a row's way.

Such a network cannot gain an input. So its first call fixes every column's kind and categories.
"""

import dataclasses
import warnings

from scipy import sparse

from kerceptron._columns import survey
from kerceptron._columns.cells import Cells
from kerceptron._columns.errors import naming
from kerceptron._columns.kinds import Column, Kind, Statistics, decide, decided
from kerceptron._columns.schema import MOST_COLUMNS, Schema
from kerceptron._columns.sources import Records, Source
from kerceptron._jit.counting import each
from kerceptron._jit.jit import compiled
from kerceptron._jit.structs import Integers, Vector, Vector64
from kerceptron._jit.views import length

MOST_CATEGORIES = 1000  # of a column
CATEGORY_VALUE = 2.0  # the gap between the two values of a scaled binary column
_ROOM = 16  # a stream's first dict shows only one value of a text key
_MOST_UNREPEATED = 30  # so many values may be categories, though none has come twice yet


def _without_words(found: Statistics) -> Statistics:
    return found._replace(declared="category") if decide(found) is Kind.WORDS else found


def _closed(column: Column) -> Column:
    if column.vocabulary is not None:
        column.vocabulary.limit = column.vocabulary.limit or len(column.vocabulary) or _ROOM
    return column._replace(kind=Kind.NUMBER) if column.kind is Kind.UNDECIDED else column


def _of_table(column: Column, cells: Cells) -> Column:
    column = survey.surveyed(column, cells, _without_words(survey.statistics_of(column, cells)))
    name, _, vocabulary, format = column
    if len(vocabulary or ()) > _MOST_UNREPEATED and not cells.formatted(format, True).repeats():
        warnings.warn(
            f"{column.label} is left out, since none of its values repeats.", stacklevel=2
        )
        return Column(name, Kind.NUMBER, None, dataclasses.replace(format, is_ignored=True))
    return _closed(column)


def _of_first_row(column: Column, source: Source, place: int | None) -> Column:
    if column.kind is Kind.UNDECIDED and place is not None:
        with naming(column.name, is_key=True):
            cells = source.cells(place)
            found = _without_words(cells.statistics())
            column = decided(column, found, cells.categories, cells.zone)
    return _closed(column)


def first_schema(
    source: Source, whole_table: bool, declaration: survey.Declaration | None = None
) -> Schema:
    if not survey.goes_by_keys(source, declaration):
        _check_width(source.shape[1])
        if sparse.issparse(source.matrix):
            return Schema(survey.of_numbers(range(source.shape[1])))
        dense = survey.undecided_columns(source)
        return survey.by_position(
            source, map(_of_table, dense, map(source.cells, range(len(dense))))
        )
    if whole_table:
        keys = enumerate(source.keys or ())
        return survey.with_fixed_keys([_of_table(Column(key), source.cells(j)) for j, key in keys])
    source = Records(source.rows[:1]) if isinstance(source, Records) else source
    places = survey.first_keys(source)
    dense = list(map(Column, places))
    if declaration is not None:
        names = places if declaration.keys is None else declaration.keys
        dense = survey.declared_columns(names, declaration.categories)
    return survey.with_fixed_keys([_of_first_row(x, source, places.get(x.name)) for x in dense])


def _check_width(width: int) -> None:
    if not 0 < width <= MOST_COLUMNS:
        raise ValueError(
            f"X has {width:,} columns, with each category as one; "
            f"it needs from 1 to {MOST_COLUMNS:,}"
        )


def sizes(schema: Schema) -> list[int]:
    """The inputs of each column of categories, and 0 for the others. It checks their limits."""
    if schema.word_columns or schema.undecided_columns or schema.is_open or schema.sparse_width:
        raise ValueError("one-hot inputs need dense columns of numbers, times or categories")
    found = [0] * schema.count
    for j, vocabulary in schema.vocabularies.items():
        found[j] = vocabulary.limit or 0
        if not 0 < found[j] <= MOST_CATEGORIES:
            raise ValueError(
                f"{schema.dense[j].label} has {found[j]:,} categories, and this model's limit is "
                f"{MOST_CATEGORIES:,}. If it holds ids, drop it or use a default MLK estimator; if "
                "it holds numbers, convert it."
            )
    _check_width(sum(max(size, 1) for size in found))
    return found


@compiled
def spread_out(sizes: Integers, numbers: Vector64, codes: Vector64, inputs: Vector) -> int:
    """Give each column its number, or its categories' inputs. Returns how many have no input."""
    position = unseen = 0
    for j in each(length(sizes)):
        inputs[position] = numbers[j]
        for code in each(sizes[j]):
            inputs[position + code] = CATEGORY_VALUE if code <= codes[j] < code + 1 else 0.0
        unseen += sizes[j] > 0 and codes[j] < 0
        position += max(sizes[j], 1)
    return unseen
