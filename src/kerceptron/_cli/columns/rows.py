"""Which of a table's columns a model reads, and their rows in the form that it takes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from kerceptron._cli.columns.fields import Field
from kerceptron._cli.columns.model_columns import ModelColumns, TrainingTable
from kerceptron._cli.readers.table import Batch, CellError, Table, factorized, read_ahead
from kerceptron._columns.kinds import Column, Kind
from kerceptron._columns.sources import ArrowRows
from kerceptron._columns.targets import MOST_CLASSES
from kerceptron._columns.vocabulary import UNSEEN, Vocabulary
from kerceptron._description import Array


def _array(labels: list[Any], has_own_type: bool) -> Array:
    """Of objects where NumPy would round a whole number."""
    if has_own_type and np.array(labels).tolist() == labels:
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


class Classes:
    def __init__(self, labels: Iterable[Any], folds_case: bool) -> None:
        self.known = Vocabulary(labels, folds_case=folds_case)

    def code(self, target: Field, text: str, learning: bool = False) -> int:
        known = self.known
        if text in known.cells or not known.values or isinstance(known.values[0], str):
            forms = [text, target.format.word(text)]
        else:
            forms = [target.format.standard(text)]
        codes = map(known.find_to_learn if learning else known.find, filter(None, forms))
        return next((code for code in codes if code != UNSEEN), UNSEEN)

    def read(self, target: Field, cells: Any, rows: Array, learning: bool) -> tuple[Array, Array]:
        """The labels, and which rows have one. When `learning`, a new label becomes a class."""
        texts, places = factorized(cells)
        labels: list[Any] = []
        for place, text in enumerate(texts):
            if text not in self.known.cells and target.format.word(text) is None:
                labels.append(None)
                continue
            code = self.code(target, text, learning)
            if code == UNSEEN and learning:
                code = self._add(target, text, rows[np.argmax(places == place)])
            labels.append(text if code == UNSEEN else self.known.values[code])
        labelled = np.array([label is not None for label in labels])
        example = self.known.values[0] if self.known.values else ""
        filled = [example if label is None else label for label in labels]
        y = _array(filled, learning and isinstance(example, int | float))
        return y[places], labelled[places]

    def _add(self, target: Field, text: str, row: int) -> int:
        known, number = self.known, target.table.spelling.number(text)
        kind = type(known.values[0]) if known.values else str
        if len(known) >= MOST_CLASSES:
            problem = f"there are more than {MOST_CLASSES:,} classes, which is the limit"
        elif kind is str:
            return known.add(text)
        elif kind in (int, float) and number is not None and number % 1 == 0:
            return known.add(kind(number))
        else:
            problem = f"{text[:60]!r} is not a whole number, as the classes so far are"
        raise target.table.refuse_cell(row, target.column, f"{problem}: see --task")


def joined(parts: Sequence[Any]) -> Any:
    """Inputs, one below the other. In the earlier ones a column may have had no value yet."""
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts)
    return parts[-1].like(pa.concat_tables([x.table for x in parts], promote_options="default"))


class Rows(NamedTuple):
    numbers: Array  # of the rows in the file, from 1
    X: Any  # `ArrowRows`, or a sparse matrix
    y: Array
    weights: Array | None
    labelled: Array
    copied: list[Array]

    def take(self, part: Any) -> "Rows":
        numbers, X, y, weights, labelled, copied = self
        weights, copied = None if weights is None else weights[part], [x[part] for x in copied]
        return Rows(numbers[part], X[part], y[part], weights, labelled[part], copied)

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        numbers, X, y, weights, labelled, copied = zip(*parts, strict=True)
        all_weights = None if weights[0] is None else np.concatenate(weights)
        join = np.concatenate
        all_copied = list(map(join, zip(*copied, strict=True)))
        return Rows(join(numbers), joined(X), join(y), all_weights, join(labelled), all_copied)


@dataclass
class Reader:
    table: Table
    inputs: list[Field]
    names: list[str] | None  # what the model calls the inputs
    targets: list[Field]
    classes: Classes | None  # None for regression
    weight: int | None = None

    @property
    def _columns(self) -> list[int]:
        weight = [] if self.weight is None else [self.weight]
        return [field.column for field in self.inputs + self.targets] + weight

    def rows(
        self, shuffle: int | None = None, copied: Sequence[int] = (), learning: bool = False
    ) -> Iterator[Rows]:
        """When `learning`, a new label becomes a class; otherwise it is just never predicted."""
        batches = self.table.batches([*self._columns, *copied], shuffle)
        if self.table.is_stream:
            return (rows for batch in batches for rows in self._until_refused(batch, learning))
        return read_ahead(self._converted(batch, learning) for batch in batches)

    def check_first_rows(self) -> None:
        if not self.table.is_stream:
            for batch in itertools.islice(self.table.batches(self._columns), 1):
                self._converted(batch, learning=False)

    def _until_refused(self, batch: Batch, learning: bool) -> Iterator[Rows]:
        """A stream cannot be read again, so the rows before a bad cell are used."""
        try:
            rows = self._converted(batch, learning)
        except CellError as error:
            if error.row > batch.rows[0]:
                yield from self._until_refused(batch.before(error.row), learning)
            raise
        yield rows

    def _converted(self, batch: Batch, learning: bool) -> Rows:
        cells, count = iter(batch.cells), len(batch.rows)
        columns = [field.read(next(cells), batch.rows, learning) for field in self.inputs]
        labelled: Any
        if not self.targets:
            y, labelled = np.zeros(count), np.zeros(count, bool)
        elif self.classes is not None:
            y, labelled = self.classes.read(self.targets[0], next(cells), batch.rows, learning)
        else:
            y = np.column_stack([field.numbers(next(cells), batch.rows) for field in self.targets])
            y, labelled = y[:, 0] if len(self.targets) == 1 else y, ~np.isnan(y).any(axis=1)
        weights = None if self.weight is None else self._weights(batch, next(cells), labelled)
        ids = [each.cast(pa.string()).fill_null("").to_numpy(False) for each in cells]
        X = self._inputs(columns) if batch.sparse is None else batch.sparse
        return Rows(batch.rows, X, y, weights, labelled, ids)

    def _inputs(self, columns: list[Any]) -> ArrowRows:
        formats = {j: field.format for j, field in enumerate(self.inputs)}
        declared = {j: field.declared for j, field in enumerate(self.inputs)}
        table = pa.table(columns, self.names or list(map(str, formats)))
        return ArrowRows(table, self.names is not None, formats, declared)

    def _weights(self, batch: Batch, cells: Any, labelled: Array) -> Array:
        assert self.weight is not None
        weights = Field(self.table, self.weight, Kind.NUMBER).numbers(cells, batch.rows)
        if (bad := labelled & ~(weights >= 0)).any():
            problem = "a weight can be neither missing nor negative"
            raise self.table.refuse_cell(batch.rows[bad][0], self.weight, problem)
        return weights

    def model_columns(self, training: TrainingTable) -> ModelColumns:
        """Those of the model that these rows will make."""
        return ModelColumns(
            len(self.inputs) + self.table.sparse_width,
            [Column(field.column, field.kind, None, field.format) for field in self.inputs],
            self.names,
            None if self.classes is None else self.classes.known.listed(),
            training,
        )

    def named(self, fields: Sequence[Field]) -> str:
        return self.table.listed(field.column for field in fields)
