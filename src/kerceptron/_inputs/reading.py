"""From the rows of one call to a checked `Table`, with all that is new in them."""

import contextlib
import dataclasses
import functools
import itertools
import math
import sys
import warnings
from collections.abc import Callable, Container, Hashable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from kerceptron._core.scaling import first_beyond
from kerceptron._description import Array, WrongKindError
from kerceptron._inputs.cells import CellError, Cells, NumericCells, cell_number
from kerceptron._inputs.column import FEW, Column, Kind, Statistics, decide
from kerceptron._inputs.first_values import FIRST_ROWS, FirstValues, Watch
from kerceptron._inputs.rows import MOST_SPARSE_COLUMNS, sparse_cell
from kerceptron._inputs.sources import Records, Source, as_source, one_source
from kerceptron._inputs.table import FLOAT64, LARGEST, Table
from kerceptron._inputs.values import plain
from kerceptron._inputs.vocabulary import UNSEEN, Vocabulary

if TYPE_CHECKING:
    from kerceptron._inputs.columns import Columns

# A row's new keys become dense columns while the model has fewer than this many. Each of those
# costs every row, so all later keys go to the sparse part.
DENSE_KEYS = 128
_MOST_NEW_KEYS = 5000  # a row with more at once is sparse, whenever it comes
HOW_TO_DECLARE = (
    "Declare them up front, as in keys=['size', 'colour'] and categories={'colour': ['red', "
    "'blue']}, or categories={'colour': 50} for the first 50 values to appear."
)
_TOO_LARGE = f"infinity, and anything beyond {LARGEST:g}, is refused. Write a missing value as NaN."
_SHOWN = 20  # names in a message


def read(
    columns: "Columns", X: Any, owner: str, position: int | None = None, may_ignore: bool = False
) -> Table:
    """Check all of X. `owner` names the estimator in errors.

    To learn, pass the `position` of the first row in its stream: new categories then join at once.
    `may_ignore` says that the user needs no warning of a key or a value that has no room.
    """
    table = columns.rows.few(X, position, may_ignore)
    return table or _by_columns(columns, as_source(X), owner, position, may_ignore)


def read_one(
    columns: "Columns", x: Any, owner: str, position: int | None = None, may_ignore: bool = False
) -> Table:
    """`read`, for a row by itself."""
    table = columns.rows.one(x, position, may_ignore)
    return table or _by_columns(columns, one_source(x), owner, position, may_ignore)


def _by_columns(
    columns: "Columns", source: Source, owner: str, position: int | None, may_ignore: bool
) -> Table:
    table = Reading(columns, owner, position is not None, position).table(source)
    if may_ignore:
        table.ignored = ()
    return table


@contextlib.contextmanager
def naming(name: Hashable, is_key: bool = False, start: int = 0) -> Iterator[None]:
    """Say where a bad value stands. The cells begin at row `start`."""
    try:
        yield
    except CellError as error:
        label, value = Column(name).label, f"{error.value!r:.80} at row {start + error.row}"
        if not isinstance(error.value, Hashable):
            message = f"{label} holds {value}: each argument must be a string, a number or a time"
        elif is_key:
            message = (
                f"{name!r} holds {value}, but it is a key of numbers. Are its values categories? "
                f"With River: {HOW_TO_DECLARE}"
            )
        else:
            message = (
                f"{label} must hold numbers or times, as it did at first, and not {value}. If it "
                "holds categories, give it a categorical type from the first call on."
            )
        raise WrongKindError(message) from None


def checked_kind(name: Hashable, found: Statistics) -> Kind:
    """The rule's decision, unless a few stray words have made categories out of amounts."""
    kind = decide(found)
    if not found.words or found.declared == "category":
        return kind
    label = Column(name).label
    if found.numbers and found.fractions:
        raise WrongKindError(
            f"{label} mixes text with amounts. Write a missing value as NaN or None, or give the "
            "column a categorical type."
        )
    if found.numbers + found.numerals + found.times > FEW * found.words:
        warnings.warn(
            f"{label} is read as categories, though nearly all its values are numbers or times. "
            "Write a missing value as NaN or None, or confirm it with a categorical type.",
            stacklevel=2,
        )
    return kind


def new_column(name: Hashable, kind: Kind, categories: list[Any] | None) -> Column:
    """Its vocabulary has only the `categories` that its type lists."""
    if kind is not Kind.CATEGORY:
        return Column(name, kind)
    listed = dict.fromkeys(map(plain, categories or ()))
    return Column(name, kind, Vocabulary(listed, is_ordered=bool(listed)))


def decided(name: Hashable, cells: Cells) -> Column:
    return new_column(name, checked_kind(name, cells.statistics()), cells.categories)


def _changed(name: Hashable, first: FirstValues, position: int, cells: Cells) -> Column:
    """A column of the kind that its first values have just given it."""
    # Whole numbers after the first are kept, but not counted.
    found = Statistics.of(first.values, first.found.declared) if first.found.words else first.found
    checked_kind(name, found)
    column = new_column(name, first.kind, cells.categories)
    if column.vocabulary is not None:
        for value in first.categories(position):
            column.vocabulary.learn(value)
    return column


def dense_keys(source: Source, columns: "Columns") -> tuple[dict[int, list[Hashable]], int | None]:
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


class Reading:
    """One call's rows. If it `learns`, new categories join their vocabularies at once."""

    def __init__(
        self, columns: "Columns", owner: str, learns: bool, position: int | None = None
    ) -> None:
        self.columns = columns  # as they will be after the last row
        self.ignored: list[str] = []  # the keys and values that the model has no room for
        self._start = columns
        self._owner = owner
        self._learns = learns
        self._is_placed = position is not None
        self._position = position or 0
        self._watch = Watch(columns.first_values if self._is_placed else {}, self._position)
        self._changes: dict[int, Columns] = {}
        self._courses: dict[int, dict[int, Column]] = {}  # each column's changes, by row
        self._undo: list[Callable[[int], None]] = [self._watch.take_back] if learns else []

    def table(self, X: Any) -> Table:
        source = as_source(X)
        try:
            table = self._table(source)
            if self._learns:
                self._watch.finish(source.shape[0])
        except BaseException:
            self.take_back(0)
            raise
        table.ignored, table.undo = self.ignored, self._undo
        return table

    def take_back(self, learned: int) -> None:
        for undo in self._undo:
            undo(learned)

    def _table(self, source: Source) -> Table:
        columns = self.columns
        by_key = source.keys is not None and (columns.is_keyed or isinstance(source, Records))
        if not by_key:
            self._check_shape(source)
        if columns.sparse_width and not columns.is_keyed:
            return self._checked(Table(np.zeros((source.shape[0], 0)), self._all_sparse(source)))
        # The position in the source of each key, and of each dense column.
        given = _positions(source) if by_key else {}
        if self._learns and columns.is_additive:
            self._decide(source, given if by_key else None)
        columns = self.columns
        has_codes = columns.category_columns or self._start.category_columns
        if not by_key and source.matrix is not None and not has_codes:
            values = source.matrix
        else:
            places = [given.get(column.name) for column in columns.dense]
            values = self._dense(source, places if by_key else list(range(columns.count)))
        others = {key: place for key, place in given.items() if key not in columns.positions}
        hashed = self._hashed(source, others) if columns.sparse_width else None
        if others and not columns.is_named:
            raise ValueError(
                f"this model's columns have no names, so {next(iter(others))!r} is none of them: "
                "pass a sequence, or a dict by the columns' numbers"
            )
        may_be_misspelt = not columns.is_keyed and len(given) - len(others) < columns.count
        if (self._learns and not columns.is_open) or may_be_misspelt:
            self.ignored += [f"the key {key!r}" for key in others]
        return self._checked(Table(values, hashed, self._changes))

    # Changes of the columns.

    def _decide(self, source: Source, given: dict[Hashable, int] | None) -> None:
        """New keys join at their first value, and each kind changes at the row that changes it."""
        columns = self.columns
        joining: dict[int, list[Column]] = {}
        dense, first_sparse_row = list(columns.dense), None
        if given is not None and columns.is_open and not columns.sparse_width:
            groups, first_sparse_row = dense_keys(source, columns)
            joining = {row: list(map(Column, keys)) for row, keys in groups.items()}
        changes: dict[int, dict[int, Column]] = {}
        for j, column in enumerate(itertools.chain(dense, *joining.values())):
            place = j if given is None else given.get(column.name)
            is_open = column.kind is Kind.UNDECIDED or column.name in columns.first_values
            if place is not None and is_open:
                with naming(column.name):
                    self._courses[j] = self._course(j, column, source.cells(place))
                for row, changed in self._courses[j].items():
                    changes.setdefault(row, {})[j] = changed
        if first_sparse_row is not None:
            changes.setdefault(first_sparse_row, {})
        for row in sorted(changes):
            dense += joining.get(row, ())
            for j, changed in changes[row].items():
                dense[j] = changed
            width = MOST_SPARSE_COLUMNS if row == first_sparse_row else self.columns.sparse_width
            self.columns = dataclasses.replace(columns, dense=tuple(dense), sparse_width=width)
            self._changes[row] = self.columns

    def _course(self, j: int, column: Column, cells: Cells) -> dict[int, Column]:
        """What a column becomes, by row."""
        start = cells.first_row()
        if not self._is_placed:
            return {} if start is None else {start: decided(column.name, cells)}
        first = self._watch.of(column.name, j)
        course, kind = {}, column.kind
        for row, value in cells.leading(sys.maxsize if start is None else start + FIRST_ROWS):
            position = self._position + row
            if first.is_over(position):
                break
            if first.see(value, position, cells.declared) not in (kind, Kind.UNDECIDED):
                course[row] = _changed(column.name, first, position, cells)
                kind = first.kind
        return course

    # The cells.

    def _dense(self, source: Source, places: list[int | None]) -> Array:
        # Filled column by column, and taken row by row in slices.
        rows = source.shape[0]
        values = np.empty((rows, len(places)), order="F")
        for j, place in enumerate(places):
            if place is None:
                values[:, j] = math.nan
                continue
            cells = source.cells(place)
            start = self._start.dense[j] if j < self._start.count else Column(j)
            course = {0: start, **self._courses.get(j, {})}
            for (row, column), stop in zip(course.items(), [*list(course)[1:], rows], strict=True):
                with naming(column.name, self.columns.is_keyed, row):
                    part = cells if len(course) == 1 else cells.part(row, stop)
                    values[row:stop, j] = self._cells(column, part, row)
        return values

    def _cells(self, column: Column, cells: Cells, start: int) -> Array:
        vocabulary = column.vocabulary
        if vocabulary is None:
            return cells.numbers(strict=column.kind is not Kind.UNDECIDED)
        distinct, places = cells.factors
        known = map(vocabulary.cells.get, distinct, itertools.repeat(-math.inf))
        found = np.fromiter(known, FLOAT64, len(distinct))
        unknown = np.flatnonzero(found < 0)
        values = [distinct[place] for place in unknown.tolist()]
        if self._learns and values:
            first_rows = start + np.unique(places, return_index=True)[1][unknown]
            found[unknown] = self._learn(column, values, first_rows.tolist())
        else:
            found[unknown] = list(map(vocabulary.cell, values))
        return found[places]

    def _learn(self, column: Column, values: list[Any], first_rows: list[int]) -> list[float]:
        vocabulary = column.vocabulary
        assert vocabulary is not None
        cells: list[float] = []
        codes: list[int] = []
        self._undo.append(functools.partial(vocabulary.take_back, codes, first_rows))
        for value in values:
            cell, is_new = vocabulary.learn(value)
            codes.append(int(cell) if is_new else UNSEEN)
            cells.append(cell)
        lost = [value for value, cell in zip(values, cells, strict=True) if cell < 0]
        self.ignored += [f"the value {value!r} of {column.name!r}" for value in lost[:_SHOWN]]
        return cells

    def _hashed(self, source: Source, given: dict[Hashable, int]) -> Any:
        """The keys beyond the dense ones, as a sparse matrix."""
        if isinstance(source, Records):
            return self._of_dicts(source, given, sparse_cell)
        rows, indices, values = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], [np.zeros(0)]
        for key, place in given.items():
            cells = source.cells(place)
            if isinstance(cells, NumericCells) and cells.array.dtype.kind in "biuf":
                amounts = cells.array.astype(FLOAT64)
                where = np.full(len(amounts), sparse_cell(key, 1.0)[0])
            else:
                with naming(key):
                    distinct, places = cells.factors
                pairs = np.array([sparse_cell(key, value) for value in distinct]).reshape(-1, 2)
                where, amounts = pairs[places, 0].astype(np.int64), pairs[places, 1]
            kept = np.flatnonzero(np.abs(amounts) > 0)
            if len(kept) and np.abs(amounts[kept]).max() > LARGEST:
                row = kept[np.abs(amounts[kept]).argmax()]
                raise self._too_large(amounts[row], row, key)
            rows.append(kept)
            indices.append(where[kept])
            values.append(amounts[kept])
        coordinates = np.concatenate(rows), np.concatenate(indices)
        shape = source.shape[0], self.columns.sparse_width
        return sparse.csr_array((np.concatenate(values), coordinates), shape)

    def _all_sparse(self, source: Source) -> Any:
        if isinstance(source, Records):
            return self._of_dicts(source, set(source.keys), self._numbered)
        matrix = source.matrix
        if matrix is None:
            matrix = np.empty(source.shape, order="F")
            for j in range(source.shape[1]):
                with naming(j):
                    matrix[:, j] = source.cells(j).numbers()
        if sparse.issparse(matrix):
            return matrix
        rows, indices = np.nonzero(matrix)
        return sparse.csr_array(
            (matrix[rows, indices].astype(FLOAT64), (rows, indices)), source.shape
        )

    def _of_dicts(
        self, source: Records, keys: Container[Hashable], cell: Callable[..., tuple[int, float]]
    ) -> Any:
        """Row by row, since each has few of the keys."""
        rows, indices, amounts = [], [], []
        for number, row in enumerate(source.rows):
            for key, value in row.items():
                if key not in keys:
                    continue
                try:
                    if not isinstance(value, Hashable):
                        raise CellError(value)
                    index, amount = cell(key, value)
                except CellError:
                    with naming(key, start=number):
                        raise
                if abs(amount) > LARGEST:
                    raise self._too_large(amount, number, key)
                rows.append(number)
                indices.append(index)
                amounts.append(amount if amount == amount else 0.0)
        coordinates = np.array(rows, np.int64), np.array(indices, np.int64)
        shape = source.shape[0], self.columns.sparse_width
        return sparse.csr_array((np.array(amounts, FLOAT64), coordinates), shape)

    def _numbered(self, key: Any, value: Any) -> tuple[int, float]:
        """A sparse column's number, and its value."""
        width = self.columns.sparse_width
        if not (isinstance(key, int | np.integer) and 0 <= key < width):
            raise ValueError(
                f"this model's columns are numbered from 0 to {width - 1:,}, and {key!r} is "
                "not one of them"
            )
        return int(key), cell_number(value)

    # Checks.

    def _check_shape(self, source: Source) -> None:
        names, known = source.names, self.columns.names
        if names is not None and known is not None and names != known:
            raise ValueError(_name_difference(names, known))
        if source.shape[1] != self.columns.n_features:
            raise ValueError(
                f"X has {source.shape[1]} features, but {self._owner} is expecting "
                f"{self.columns.n_features} features as input."
            )

    def _checked(self, table: Table) -> Table:
        for part in table.parts():
            rows = table.take(part)
            row = first_beyond[FLOAT64](rows, LARGEST)
            if row >= 0:
                j = int(np.argmax(np.abs(rows[row]) > LARGEST))
                raise self._too_large(rows[row, j], part.start + row, self.columns.dense[j].name)
        matrix = table.sparse
        if matrix is not None and matrix.nnz:
            data = matrix.data
            if max(-float(np.fmin.reduce(data)), float(np.fmax.reduce(data))) > LARGEST:
                cell = int(np.argmax(np.abs(data, dtype=FLOAT64) > LARGEST))
                row = int(np.searchsorted(matrix.indptr, cell, "right")) - 1
                raise self._too_large(data[cell], row, int(matrix.indices[cell]))
        return table

    def _too_large(self, value: float, row: int, name: Hashable) -> ValueError:
        if self.columns.is_keyed:
            return ValueError(f"{name!r} is {value} at row {row}: {_TOO_LARGE}")
        return ValueError(f"X holds {value} at row {row}, {Column(name).label}: {_TOO_LARGE}")


def _positions(source: Source) -> dict[Hashable, int]:
    positions = {key: place for place, key in enumerate(source.keys or ())}
    if len(positions) < source.shape[1]:
        raise ValueError("X has two columns of one name, and this model goes by their names")
    return positions


def _name_difference(names: list[str], known: list[str]) -> str:
    # The headings are scikit-learn's, which other tools match.
    lines = ["The feature names should match those that were passed during fit."]
    for heading, extra in [
        ("unseen at fit time", set(names) - set(known)),
        ("seen at fit time, yet now missing", set(known) - set(names)),
    ]:
        if extra:
            lines += [f"Feature names {heading}:", *(f"- {x}" for x in sorted(extra)[:_SHOWN])]
    if len(lines) == 1:
        pairs = zip(names, known, strict=False)
        moved = [f"- {new} stands where {old} stood" for new, old in pairs if new != old]
        lines += ["Feature names must be in the same order as they were in fit.", *moved[:_SHOWN]]
    return "\n".join(lines) + "\n"
