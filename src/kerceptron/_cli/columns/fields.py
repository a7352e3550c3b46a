"""One column of a file. The library settles and converts it, and its refusals get advice here."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerceptron._cli.messages import listed
from kerceptron._cli.readers.table import Table, factorized, is_value, trimmed
from kerceptron._columns import dates
from kerceptron._columns.arrow_cells import cells_of
from kerceptron._columns.cells import CellError
from kerceptron._columns.encoders import News
from kerceptron._columns.files import AmbiguousDates, FileColumn
from kerceptron._columns.formats import Format, readings
from kerceptron._columns.kinds import Column, Kind
from kerceptron._columns.values import LARGEST, folded, meaning
from kerceptron._columns.vocabulary import UNSEEN, Vocabulary
from kerceptron._columns.words import LONGEST
from kerceptron._description import Array

_ADVICE = {
    r".*\d\.\d{3}(,\d|\.\d{3}).*": "pass --decimal-comma --thousands .",
    r"[-+]?[1-9]\d{0,2}((,\d{2,3})+,\d{3}|(,\d{3})+\.\d*)": "pass --thousands ,",
    r"[-+]?[1-9]\d{0,2},\d{3}": "pass --decimal-comma or --thousands , to say what the comma means",
    r"[-+]?\d*,\d+([eE][-+]?\d+)?": "pass --decimal-comma",
    r".*\d(['’\s])\d{3}\b.*": r'if digits are grouped, pass --thousands "\1"',
    r"[-+]?\d*\.\d+": "leave out --decimal-comma, or pass --thousands . if it groups digits",
    r"(?!.*\d,\d{3}\b).*\d[,;|\t].*": "if that is several cells, pass --separator",
}
_OTHERWISE = "leave the column out with --ignore, or make it categories with --categorical"


def is_total(cell: str) -> bool:
    return folded(cell) in ("total", "total:", "totals", "grand total", "sum")


def _remedy(cell: str) -> str:
    for pattern, remedy in _ADVICE.items():
        if found := re.fullmatch(pattern, cell):
            return found.expand(remedy)
    if is_value(cell):
        return f"write plain numbers, {_OTHERWISE}"
    return f"pass --missing={cell!r} if it means no value, {_OTHERWISE}"


def _problem(cell: str, row: int, column: Column) -> str:
    name, kind, _, format = column
    shown, unit = repr(cell[:60]), "".join(format.unit or ())
    if cell == name:
        return f"{shown} is not a number: the header is repeated there, so remove that row"
    if is_total(cell):
        return f"{shown} is not a {kind}: if that row sums up the others, remove it"
    if kind is Kind.TIME:
        return (
            f"{shown} is not a date of the form {(*format.dates, '%Y-%m-%d')[0]}: pass "
            "--date-format, --missing if it means no value, or --categorical"
        )
    if isinstance(meaning(format.standard(cell)), int | float):
        rule = f"must be finite and within ±{LARGEST:g}"
        return f"it holds {cell[:60]}, but {rule}: mend it, or pass --ignore"
    if unit and not all(isinstance(each, str) for each in readings(cell)):
        remedy = f"convert it, {_OTHERWISE}"
        return f"{shown} is not in {unit!r}, as the column's other amounts are: {remedy}"
    remedy = _remedy(cell[:60])
    if row <= 3 and cell[:1].isalpha():
        remedy += "; if this is the header, pass --header, with --skip for the lines above it"
    return f"{shown} is not a number: {remedy}"


class Field:
    """`known` is the model's own column, or only a kind."""

    def __init__(self, table: Table, column: int, known: Column | Kind = Kind.UNDECIDED) -> None:
        if isinstance(known, Kind):
            known = Column(column, known, format=table.spelling.format)
        self.table, self.column, kind = table, column, known.kind
        if kind is Kind.UNDECIDED and column not in table.sample:  # as LIBSVM's features
            kind = Kind.NUMBER
        self._found = FileColumn(kind, table.spelling.added_to(known.format), kind is Kind.NUMBER)
        self._categories = None if kind is Kind.WORDS else known.vocabulary
        # A model from Python merges no spellings, but a file's are merged all the same.
        self._folded = None
        if self._categories and table.spelling.format.folds_case > self._categories.folds_case:
            self._folded = Vocabulary(self._categories.values, folds_case=True)

    @classmethod
    def of_target(
        cls, table: Table, column: int, has_classes: bool, format: Format | None = None
    ) -> "Field":
        known = Column(column, format=format or table.spelling.format)
        if has_classes:
            return cls(table, column, known._replace(kind=Kind.CATEGORY))
        cells = table.sample.get(column, ())
        field = cls(table, column, known).settle(cells)
        field._found = field._found.as_target(table.spelling.values(cells))
        return field

    @property
    def kind(self) -> Kind:
        return self._found.kind

    @property
    def format(self) -> Format:
        return self._found.format

    @property
    def is_plain(self) -> bool:
        return self._found.is_plain

    @property
    def declared(self) -> str:
        """What the model is told that its texts are. A stream's may yet turn out to be words."""
        if self.kind is Kind.WORDS:
            return "words"
        return "text" if self.table.is_stream and self._found.may_be_words else "category"

    def settle(self, cells: Iterable[str], may_scan: bool = True) -> "Field":
        """Take from these distinct cells whatever the model has left open."""
        table, column, cells = self.table, self.column, list(cells)
        texts, later = table.spelling.values(cells), self._later_values() if may_scan else ()
        of_type = table.declared.get(column, ""), table.zones.get(column, "")
        try:
            self._found = self._found.settled(
                texts, len(texts) < len(cells), *of_type, table.spelling.date_formats, later
            )
        except AmbiguousDates as error:
            example, formats = error.args
            raise ValueError(
                f"{table.label(column)} holds dates, such as {example[:60]!r}, that do not show "
                f"whether the day or the month is first: pass --date-format {' or '.join(formats)}"
            ) from None
        return self

    def _later_values(self) -> Iterator[list[str]]:
        for batch in self.table.batches([self.column], preview=True):
            yield self.table.spelling.values(factorized(batch.cells[0])[0])

    def read(self, cells: Any, rows: Array, learning: bool = False) -> Any:
        """An Arrow array: of the texts of categories, of times or of numbers."""
        if self.kind is Kind.UNDECIDED and learning:
            self.settle(factorized(cells)[0], may_scan=False)
        if self.kind is Kind.UNDECIDED:
            return pa.nulls(len(cells))
        if self.kind.has_codes:
            return self._texts(cells, rows, learning)
        numbers = self.numbers(cells, rows)
        return pa.array(
            np.round(numbers * 1e6).astype("M8[us]") if self.kind is Kind.TIME else numbers
        )

    def numbers(self, cells: Any, rows: Array, may_settle: bool = True) -> Array:
        """Times count seconds."""
        zone = self.table.zones.get(self.column)
        given = cells_of(cells.cast(pa.timestamp(cells.type.unit, zone)) if zone else cells)
        try:
            return self._found.encoder().of_cells(given, News(False)).astype(float, copy=False)
        except CellError as error:
            text, row = factorized(cells[error.row :][:1])[0][0], rows[error.row]
        if may_settle and self.kind is Kind.TIME and not self.format.dates:
            # A stream may show the format of its dates only now.
            self.settle(filter(dates.DATE.match, factorized(cells)[0]), may_scan=False)
            return self.numbers(cells, rows, may_settle=False)
        column = Column(self.table.names[self.column], self.kind, None, self.format)
        raise self.table.refuse_cell(row, self.column, _problem(text, row, column))

    def _texts(self, cells: Any, rows: Array, learning: bool) -> Any:
        texts = trimmed(cells)
        if self.declared != "category":
            for row in rows[pc.utf8_length(texts).to_numpy() > LONGEST][:1]:
                problem = f"its text has over {LONGEST:,} characters, which is the limit"
                raise self.table.refuse_cell(row, self.column, problem)
        if self._folded:
            distinct, places = factorized(texts)
            texts = pa.array(map(self._as_trained, distinct), pa.string()).take(places)
        if self._categories and not (learning and self._categories.limit is None):
            self._warn_of_unseen(texts, self._categories)
        return texts

    def _as_trained(self, text: str) -> str:
        assert self._folded
        code = (
            UNSEEN if (word := self.format.word(text)) is None else self._folded.find_to_learn(word)
        )
        is_text = code != UNSEEN and type(self._folded.values[code]) is str
        return self._folded.values[code] if is_text else text

    def _warn_of_unseen(self, texts: Any, known: Vocabulary) -> None:
        if (topic := ("unseen", self.column)) in self.table.warned:
            return
        words = filter(None, map(self.format.word, factorized(texts)[0]))
        if first := next((word for word in words if known.find(word) == UNSEEN), None):
            self.table.warn_once(
                topic,
                f"{self.table.label(self.column)} has values that the model has no category for, "
                f"such as {listed([first])}",
            )
