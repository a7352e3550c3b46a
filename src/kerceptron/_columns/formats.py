"""How a column spells its values, where that is not as `values` reads them. It is saved."""

import dataclasses
import functools
import re
from typing import Any

from kerceptron._columns import dates
from kerceptron._columns.values import NUMBER_TYPES, as_text, is_gap, meaning

# A way to read words as values: a date's format, or the prefix and suffix of a number.
Pattern = str | tuple[str, str]

# Any other prefix is likelier that of a code, such as A11.
_CURRENCY = r"[A-Za-z]{0,3}[$€£¥₹₩₽₺₪฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|BRL|CAD|AUD|R[sp]\.?|kr\.?"
_NUMBER = r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+|0|[1-9]\d*)(?:\.\d+)?"
_UNIT = r"(?!(?:st|nd|rd|th)$)(?:[^\W\d_]|[%°+$€£¥₹])(?:[^\W\d_]|[/. ]){0,11}"
_AMOUNT = re.compile(rf"[-+]?({_CURRENCY}|)\s?{_NUMBER}\s?({_UNIT}|)")
_GROUPED = re.compile(_NUMBER)
_WHOLE = re.compile(r"(-?\d+)\.0+")  # as pandas writes integers beside a gap
_SWAPPED_MARKS = str.maketrans(",.", ".,")


def readings(text: str) -> frozenset[Pattern]:
    """The patterns by which a word is a time or a number."""
    amount = _AMOUNT.fullmatch(text := text.strip())
    if amount and any(amount.groups()):
        return frozenset([(amount[1], amount[2])])
    return frozenset(dates.formats_of(text))


@dataclasses.dataclass(frozen=True)
class Format:
    missing: tuple[str, ...] = ()  # further marks, in any case; a numeral is its number too
    not_missing: tuple[str, ...] = ()  # words such as "NA" that are categories
    is_from_file: bool = False  # there a category may be padded, and "NA" is none
    folds_case: bool = False
    decimal_comma: bool = False
    thousands: str = ""
    dates: tuple[str, ...] = ()
    unit: tuple[str, str] | None = None
    # The model sets these by itself.
    zone: str = ""  # see zones.py
    guess: Pattern | None = None
    is_ignored: bool = False  # every cell is missing

    def __post_init__(self) -> None:
        for name in ("missing", "not_missing", "dates"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        units = [each for each in (self.unit, self.guess) if not isinstance(each, str | None)]
        texts = [*self.missing, *self.not_missing, *self.dates, self.thousands, self.zone]
        texts += sum(units, ())
        if not all(isinstance(text, str) for text in texts) or any(len(x) != 2 for x in units):
            raise ValueError("a column's marks, date formats and unit must be text")

    def guessing(self, pattern: Pattern | None) -> "Format":
        """With a pattern that no later value can call in question."""
        if isinstance(pattern, str):
            return dataclasses.replace(self, dates=(*self.dates, pattern))
        return dataclasses.replace(self, unit=pattern or self.unit)

    def state(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)
        return {
            field.name: getattr(self, field.name) for field in fields if getattr(self, field.name)
        }

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether each value stands for what it does by itself."""
        return not self.state().keys() - {"zone"}

    @functools.cached_property
    def missing_numbers(self) -> tuple[float, ...]:
        meant = (meaning(self._with_point(mark.strip())) for mark in self.missing)
        return tuple(float(each) for each in meant if isinstance(each, int | float))

    @property
    def changes_numbers(self) -> bool:
        return self.is_ignored or bool(self.missing_numbers)

    @functools.cached_property
    def _marks(self) -> frozenset[str]:
        return frozenset(mark.strip().lower() for mark in self.missing)

    @functools.cached_property
    def settled(self) -> "Format":
        return self.guessing(self.guess)

    def _is_missing(self, value: Any) -> bool:
        if self.is_ignored or not self.missing:
            return self.is_ignored
        if isinstance(value, str):
            if value.strip().lower() in self._marks:
                return True
            value = meaning(self._with_point(value))
        return type(value) in NUMBER_TYPES and value in self.missing_numbers

    def word(self, value: Any) -> Any:
        """A cell of a column of categories. None is missing."""
        if self._is_missing(value):
            return None
        if not (self.is_from_file and isinstance(value, str)):
            return value
        text = value.strip()
        if is_gap(text) and text not in self.not_missing:
            return None
        whole = _WHOLE.fullmatch(text)
        return whole[1] if whole else text

    def standard(self, value: Any) -> Any:
        """A cell of a column of numbers or times, as `values` reads them. None is missing."""
        if self._is_missing(value):
            return None
        if self.is_plain or not isinstance(text := as_text(value), str):
            return value
        text, settled = text.strip(), self.settled
        for date_format in settled.dates:
            if moment := dates.parse(text, date_format):
                return moment
        text = self._with_point(text)
        if settled.unit is None:
            return text
        prefix, suffix = settled.unit
        sign = text[:1] if text[:1] in "-+" else ""
        number = sign + text.removeprefix(sign).removeprefix(prefix).removesuffix(suffix).strip()
        if _GROUPED.fullmatch(number):
            return number.replace(",", "")
        return number if is_gap(number) or isinstance(meaning(number), int | float) else text

    def _with_point(self, text: str) -> str:
        """A number with a decimal point, and without the marks that group its digits."""
        if not (self.thousands or self.decimal_comma) or ":" in text:
            return text
        # Such a mark has three digits after it, or two and another mark, as in India.
        mark = re.escape(self.thousands)
        if mark and self.thousands not in re.sub(rf"{mark}(\d\d{mark})*\d\d\d(?!\d)", "", text):
            text = text.replace(self.thousands, "")
        if not self.decimal_comma or dates.DATE.match(text):
            return text
        return text.translate(_SWAPPED_MARKS)  # so that the doubtful 1.234 is no number


PLAIN = Format()
