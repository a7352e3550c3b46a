"""One column of a file: its kind by the library's rule, and its cells as the library takes them."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerceptron._cli.columns import dates
from kerceptron._cli.columns.words import Words
from kerceptron._cli.messages import listed, warn
from kerceptron._cli.readers.cells import is_nearly_number
from kerceptron._cli.readers.table import Table, factorized
from kerceptron._description import Array
from kerceptron._inputs.cells import Cells
from kerceptron._inputs.column import FEW, Kind, Statistics, decide
from kerceptron._inputs.vocabulary import Vocabulary

_ORDINARY_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+]?[0-9]+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DIGITS_AND_MARKS = re.compile(r"[-+\d.,．'’\s]")
_WITH_MARKS = re.compile(r"[-+]?\d*([.,．'’\s]\d+)+")
_FOR_NO_VALUE = {"unknown", "none", "missing", "nil", "undefined", "n.a.", "n.d.", "-", "--", "."}


def _numerals(cells: Any, decimal_comma: bool) -> Array:
    """What Arrow can convert, which is nearly every cell of most files, and NaN for the others."""
    if pa.types.is_string(cells.type):
        with contextlib.suppress(pa.ArrowInvalid):
            if not decimal_comma:
                cells[:64].cast(pa.float64())  # each cell that fails is slow
                return _numerals(cells.cast(pa.float64()), False)
        cells = pc.ascii_trim_whitespace(cells)
        point = "," if decimal_comma else r"\."
        is_numeral = pc.match_substring_regex(cells, rf"^-?\d+({point}\d+)?(e[-+]?\d+)?$")
        cells = pc.if_else(is_numeral, cells, None)
        cells = pc.replace_substring(cells, ",", ".") if decimal_comma else cells
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _are_misspelt_amounts(values: list[str], found: Statistics) -> bool:
    """Whether a column has words only by a slip. Reading it as numbers then names the first."""
    if not found.words or found.declared == "category":
        return False
    amounts = list(filter(is_nearly_number, values))
    units = Counter(_DIGITS_AND_MARKS.sub("", cell).lower() for cell in amounts)
    has_marks = any(map(_WITH_MARKS.fullmatch, amounts))
    times = found.times + found.numbers
    bare = units.pop("", 0) + times
    alike = bare + max(units.values(), default=0)
    others = len(values) - alike
    is_gaps = found.words == sum(cell.lower() in _FOR_NO_VALUE for cell in values)
    return alike > FEW * max(others, 1) or (bare >= others and bool(has_marks or times or is_gaps))


class Field:
    """`is_plain` says that it has numbers, and no durations."""

    def __init__(
        self,
        table: Table,
        column: int,
        kind: Kind = Kind.UNDECIDED,
        known: Vocabulary | None = None,
    ) -> None:
        self.table, self.column, self.kind = table, column, kind
        self.words = Words(table, column, known)
        if column not in table.sample and kind is Kind.UNDECIDED:  # its format has only numbers
            self.kind = Kind.NUMBER
        self.is_plain = column not in table.sample and self.kind is Kind.NUMBER
        self._date_format: str | None = None
        self._has_warned = False

    @classmethod
    def of_target(cls, table: Table, column: int, has_classes: bool) -> "Field":
        if has_classes:
            return cls(table, column, Kind.CATEGORY)
        cells = table.sample.get(column, ())
        field = cls(table, column).settle(cells)
        return field if field.kind is Kind.TIME else cls(table, column, Kind.NUMBER).settle(cells)

    @property
    def is_open(self) -> bool:
        """Whether the first rows say nothing of how to read it."""
        cells = self.table.sample.get(self.column)
        return cells is not None and all(map(self.table.spelling.is_gap, cells))

    def _all_values(self) -> Iterator[list[str]]:
        for batch in self.table.batches([self.column], preview=True):
            yield self.table.spelling.values(factorized(batch.cells[0])[0])

    def _statistics(self, values: list[str], has_gaps: bool) -> Statistics:
        declared = self.table.declared.get(self.column, "")
        plain = list(map(self.table.spelling.plain, values))
        if not declared and all(map(_ORDINARY_NUMBER.fullmatch, plain)):
            return Statistics(numerals=len(plain))
        return Statistics.of(plain + [""] * has_gaps, declared)

    def settle(self, cells: Iterable[str], may_scan: bool = True) -> "Field":
        """Take from these distinct cells whatever the model has left open."""
        table, cells = self.table, list(cells)
        values = table.spelling.values(cells)
        if not values or self.kind is Kind.CATEGORY:
            return self
        found = self._statistics(values, len(values) < len(cells))
        if self.kind is not Kind.NUMBER and found.declared != "category":
            more = self._all_values() if may_scan else ()
            self._date_format = dates.find_format(table, self.column, values, more)
        if self.kind is Kind.UNDECIDED:
            self.kind = Kind.TIME if self._date_format else decide(found)
            if self.kind is Kind.CATEGORY and _are_misspelt_amounts(values, found):
                self.kind = Kind.TIME if found.times > found.numerals else Kind.NUMBER
        has_times = 2 * (found.times + found.numbers) >= len(values)
        self.is_plain = may_scan and self.kind is Kind.NUMBER and not has_times
        return self

    def read(self, cells: Any, rows: Array, learning: bool = False) -> Array:
        """Objects for categories, and otherwise numbers or seconds."""
        if self.kind is Kind.UNDECIDED and learning:
            self.settle(factorized(cells)[0], may_scan=False)
        if self.kind is Kind.UNDECIDED:
            return np.full(len(cells), np.nan)
        if self.kind is Kind.CATEGORY:
            texts, places = factorized(cells)
            return self._categories(texts, learning)[places]
        numbers = np.full(len(cells), np.nan)
        if self.kind is Kind.NUMBER:
            numbers = _numerals(cells, self.table.spelling.decimal_comma)
        if len(others := np.flatnonzero(np.isnan(numbers))):
            numbers = numbers.copy()
            numbers[others] = self._spelt(cells.take(others), rows[others])
        return self.table.checked(numbers[:, None], rows, [self.column])[:, 0]

    def _spelt(self, cells: Any, rows: Array) -> Array:
        texts, places = factorized(cells)
        is_value = np.array([not self.table.spelling.is_gap(text) for text in texts])
        numbers = np.full(len(texts), np.nan)
        if is_value.any():
            numbers[is_value] = self._numbers(np.array(texts, object)[is_value].tolist())
        if (is_bad := (is_value & np.isnan(numbers))[places]).any():
            first = is_bad.argmax()
            raise self._refusal(rows[first], texts[places[first]])
        return numbers[places]

    def _categories(self, texts: list[str], learning: bool) -> Array:
        known = self.words.known
        learning = learning and known.limit is None
        values = [self.words.value(text, learning) for text in texts]
        unseen = (value for value in values if value and value not in known.codes)
        if known.codes and not (learning or self._has_warned) and (first := next(unseen, None)):
            self._has_warned = True
            warn(
                f"{self.table.label(self.column)} has values that the model has no category for, "
                f"such as {listed([first])}"
            )
        if known.limit is not None:
            values = [value if value in known.codes else None for value in values]
        return np.fromiter(values, object, len(values))

    def _numbers(self, texts: list[str]) -> Array:
        """NaN for a cell that is not of the column's kind."""
        plain: list[Any] = list(map(self.table.spelling.plain, texts))
        if self.kind is Kind.NUMBER:
            return Cells.of(plain).numbers(strict=False)
        iso = [text if _ISO_DATE.match(text) else None for text in texts]
        if self._date_format is None and None in iso:
            self._date_format = dates.find_format(self.table, self.column, texts)
        seconds = Cells.of(iso).numbers(strict=False)
        if self._date_format is None:
            return seconds
        parsed = dates.parsed(self.table, texts, self._date_format)
        return np.where(np.isnan(parsed), seconds, parsed)

    def _refusal(self, row: int, text: str) -> ValueError:
        if self.kind is Kind.NUMBER:
            return self.table.not_a_number(row, self.column, text)
        problem = (
            f"{text[:60]!r} is not a date of the form {self._date_format or '%Y-%m-%d'}: pass "
            "--date-format, --missing if it means no value, or --categorical"
        )
        return self.table.refuse_cell(row, self.column, problem)
