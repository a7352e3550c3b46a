"""How a file spells its values, where that differs from what the library reads."""

import math
import re
import unicodedata
from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import Any

from kerceptron._inputs.values import GAPS

# Digits with marks, a sign, a currency or a unit about them. "2nd" and "10-19" are words.
_NEARLY_A_NUMBER = re.compile(
    r"([A-Z]{3}\s)?(=\")?[-−–+(~'\"$€£¥₹\s]*"
    r"(\d{1,3}([.,'’\s]\d{2,3})+([.,]\d+)?|\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?"
    r"\s?(?!(st|nd|rd|th)$)[^\d_]{0,4}|[-+]?inf(inity)?",
    re.IGNORECASE,
)
_LONGEST_NUMBER = 100  # characters
# A date in any order, such as 2024-01-31, 1/31/24, 31 Jan 2024 or January 31, 2024.
DATE = re.compile(r"(\d{4}|\d\d?|[A-Za-z]{3,9})([-/. ])(\d\d?|[A-Za-z]{3,9})(\2|, )(\d{1,4})(?!\d)")
_CLOCK = re.compile(r"(-?\d+ days?,? )?[-+]?\d+:\d\d\b")
_TWELVE_HOURS = re.compile(r"(1[0-2]|0?\d)(:[\d:.]+) ?([ap])m", re.IGNORECASE)
_ADVICE = {
    r".*\d\.\d{3}(,\d|\.\d{3}).*": "pass --decimal-comma --thousands .",
    r"[-+]?[1-9]\d{0,2}((,\d{2,3})+,\d{3}|(,\d{3})+\.\d*)": "pass --thousands ,",
    r"[-+]?[1-9]\d{0,2},\d{3}": "pass --decimal-comma or --thousands , to say what the comma means",
    r"[-+]?\d*,\d+([eE][-+]?\d+)?": "pass --decimal-comma",
    r".*\d(['’\s])\d{3}\b.*": r'if digits are grouped, pass --thousands "\1"',
    r"[-+]?\d*\.\d+": "leave out --decimal-comma, or pass --thousands . if it groups digits",
    r".*\d[,;|\t].*": "if that is several cells, pass --separator",
}


def folded(text: str) -> str:
    """The same for texts that differ only in case, spacing, a full stop or the form of accents."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return words.removesuffix(".") or words


def name_key(name: str) -> str:
    """The same for `body_mass` and `Body Mass`."""
    return folded(name.replace("_", " "))


def is_nearly_number(cell: str) -> bool:
    plain = unicodedata.normalize("NFKC", cell)
    return len(plain) <= _LONGEST_NUMBER and bool(_NEARLY_A_NUMBER.fullmatch(plain))


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time, however it is spelt."""
    date = DATE.match(cell)
    is_date = date is not None and (date[1].isdigit() or date[3].isdigit())
    return is_date or is_nearly_number(cell) or bool(_CLOCK.match(cell))


def advice(cell: str) -> str:
    """What would mend a cell that should be a number."""
    for pattern, remedy in _ADVICE.items():
        if found := re.fullmatch(pattern, cell):
            return found.expand(remedy)
    last = "leave the column out with --ignore, or make it categories with --categorical"
    if is_value(cell):
        return f"write plain numbers, {last}"
    return f"pass --missing={cell!r} if it means no value, {last}"


class Spelling:
    def __init__(self, options: Namespace, saved: Mapping[str, Any]) -> None:
        """`saved` is what `to_save` gave when the model was trained."""
        more = {text.strip().lower() for text in options.missing}
        self.missing = {*GAPS, *saved.get("missing", ()), *more}
        self.not_missing = {*saved.get("not_missing", ()), *options.not_missing}
        self.keep_case = bool(getattr(options, "keep_case", False) or saved.get("keep_case"))
        self.date_formats: list[str] = options.date_format or saved.get("date_formats", [])
        self.formats_met: list[str] = [*saved.get("formats_met", ())]
        self.thousands: str = options.thousands
        self.decimal_comma: bool = options.decimal_comma or self.thousands == "."
        self.is_plain = not (self.thousands or self.decimal_comma)
        self.was_plain: bool = saved.get("plain_numbers", True)
        if self.thousands == "," and self.decimal_comma:
            raise ValueError("--thousands ',' is the decimal mark too: see --decimal-comma")
        # A mark that groups digits has three after it, or two and another mark, as in India.
        mark = re.escape(self.thousands) if self.thousands.isascii() else self.thousands
        self.grouping = rf"{mark}(\d\d{mark})*\d\d\d\b"
        self.missing_numbers = [n for n in map(self.number, self.missing) if n is not None]

    def to_save(self) -> dict[str, Any]:
        return {
            "missing": sorted(self.missing - GAPS),
            "not_missing": sorted(self.not_missing),
            "keep_case": self.keep_case,
            "date_formats": self.date_formats,
            "formats_met": self.formats_met,  # shared, so a stream's later dates are saved too
            "plain_numbers": self.is_plain and self.was_plain,
        }

    def is_gap(self, text: str) -> bool:
        if text.lower() in self.missing:
            return True
        return bool(self.missing_numbers) and self.number(text) in self.missing_numbers

    def values(self, cells: Iterable[str]) -> list[str]:
        return [text for text in cells if not self.is_gap(text)]

    def plain(self, text: str) -> str:
        """A number with a decimal point and no grouping, and a time on the 24-hour clock."""
        if text[-1:] in "mM" and (clock := _TWELVE_HOURS.fullmatch(text)):
            return f"{int(clock[1]) % 12 + 12 * (clock[3] in 'pP')}{clock[2]}"
        if self.is_plain or ":" in text:
            return text
        if self.thousands and self.thousands not in re.sub(self.grouping, "", text):
            text = text.replace(self.thousands, "")
        # The marks are swapped, so that the doubtful 1.234 is no number.
        return text.translate(str.maketrans(",.", ".,")) if self.decimal_comma else text

    def number(self, text: str) -> float | None:
        try:
            value = float(self.plain(text))
        except ValueError:
            return None
        return value if math.isfinite(value) else None
