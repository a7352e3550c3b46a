"""What a cell looks like, and the rules that the options give for all of a file's columns."""

import dataclasses
import itertools
import re
from argparse import Namespace
from collections.abc import Iterable

from kerceptron._cli.messages import warn
from kerceptron._columns.dates import DATE
from kerceptron._columns.files import DateFormats, is_nearly_number
from kerceptron._columns.formats import Format
from kerceptron._columns.values import GAPS, LARGEST, folded, is_gap, meaning

_PLAIN_NUMBER = re.compile(r"-?\d{1,40}(\.\d{1,40})?")  # most cells are, and it is much quicker
_CLOCK = re.compile(r"(-?\d+ days?,? )?[-+]?\d+:\d\d\b")


def name_key(name: str) -> str:
    """The same for `body_mass` and `Body Mass`."""
    return folded(name.replace("_", " "))


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time, however it is spelt."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    date = DATE.match(cell)
    is_date = date is not None and (date[1].isdigit() or date[3].isdigit())
    return is_date or is_nearly_number(cell) or bool(_CLOCK.match(cell))


def _joined(some: Iterable[str], more: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({*some, *more}))


class Spelling:
    """`format` is what the columns have in common. `trained` is that of the training file."""

    def __init__(self, options: Namespace, trained: Format | None) -> None:
        if options.thousands == "," and options.decimal_comma:
            raise ValueError("--thousands ',' is the decimal mark too: see --decimal-comma")
        self.trained = trained = trained or Format(folds_case=True)
        self.format = Format(
            missing=_joined(trained.missing, (text.strip().lower() for text in options.missing)),
            not_missing=_joined(trained.not_missing, options.not_missing),
            is_from_file=True,
            folds_case=trained.folds_case and not getattr(options, "keep_case", False),
            decimal_comma=options.decimal_comma or options.thousands == ".",
            thousands=options.thousands,
        )
        self.date_formats = DateFormats(options.date_format)

    @property
    def has_marks(self) -> bool:
        return bool(self.format.thousands or self.format.decimal_comma)

    def added_to(self, own: Format) -> Format:
        """A column's format in this file."""
        return dataclasses.replace(
            own.guessing(own.guess),
            guess=None,
            missing=_joined(own.missing, self.format.missing),
            not_missing=_joined(own.not_missing, self.format.not_missing),
            is_from_file=True,
            decimal_comma=self.format.decimal_comma,
            thousands=self.format.thousands,
        )

    def take_trained_marks(self, cells: list[str]) -> None:
        """Unless a decimal point makes more of these cells numbers."""
        plain, before = self.format, list(map(self.number, cells))
        self.format = dataclasses.replace(
            plain, decimal_comma=self.trained.decimal_comma, thousands=self.trained.thousands
        )
        after = list(map(self.number, cells))
        if after.count(None) > before.count(None):
            self.format = plain
        elif after.count(None) == before.count(None) and after != before:
            warn("points are read as grouping digits, as in training: if not, pass --thousands ,")

    def is_gap(self, text: str) -> bool:
        return is_gap(text) or (bool(self.format.missing) and self.format.standard(text) is None)

    def values(self, cells: Iterable[str]) -> list[str]:
        texts = [text for text in cells if text.strip().lower() not in GAPS]
        return list(itertools.filterfalse(self.is_gap, texts)) if self.format.missing else texts

    def number(self, text: str) -> int | float | None:
        """A whole number is exact, however long. True and false are not numbers here."""
        meant = None if text[-1:].isalpha() else meaning(self.format.standard(text))
        return meant if isinstance(meant, int | float) and abs(meant) <= LARGEST else None
