"""What one value stands for, whichever type or spelling brings it."""

import datetime
import decimal
import enum
import math
import numbers
import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerceptron._description import Array

LARGEST = 1e150  # its square is still a float64
# Texts that stand for no value, in lower case.
GAPS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32})
EPOCH = datetime.datetime(1970, 1, 1)
UTC_EPOCH = EPOCH.replace(tzinfo=datetime.UTC)
LAST_SECOND = 2.6e11  # the year 9999 is over
EXACT_INTEGERS = 2**53  # float64 holds all up to it
MICROSECOND = datetime.timedelta(microseconds=1)
_FLAGS = {"true": 1, "false": 0}
_NUMERAL = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
# A clock time, or a duration as pandas, Python and DuckDB write it.
_DURATION = re.compile(
    r"((?P<days>-?\d{1,8}) days?,? ?)?"
    r"((?P<sign>[-+])?(?P<hours>\d{1,9}):(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d(\.\d+)?))?)?"
)
_ISO_DURATION = re.compile(
    r"(?P<sign>-)?P(?=.)((?P<days>\d{1,8})D)?"
    r"(T(?=.)((?P<hours>\d{1,9})H)?((?P<minutes>\d{1,9})M)?((?P<seconds>\d{1,12}(\.\d+)?)S)?)?"
)
_TWELVE_HOURS = re.compile(r"(1[0-2]|0?\d)(:[\d:.]+) ?([ap])m", re.IGNORECASE)
_INTERVAL = re.compile(r"[(\[][-+.\w]+, [-+.\w]+[)\]]")
# A text that has no other form, and stands for nothing but itself.
_WORD = re.compile(
    r"(?!(inf|infinity|true|false|na|n/a|nan|null)$|PT?\d+[DHMS.])[^\W\d_](.*\S)?", re.I
)
_LONGEST_INTEGER = 400  # digits; Python refuses to convert very long ones


def is_missing(value: Any) -> bool:
    if value is None or value is np.ma.masked:
        return True
    if isinstance(value, float | np.generic | decimal.Decimal):
        return bool(value != value)  # NaN and NaT
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def is_word(value: Any) -> bool:
    return type(value) is str and _WORD.fullmatch(value) is not None


def are_words(values: Sequence[Any]) -> bool:
    return {*map(type, values)} == {str} and all(map(_WORD.fullmatch, values))


def is_blank(value: Any) -> bool:
    """Whether a value is missing even among categories."""
    return not value.strip() if isinstance(value, str) else is_missing(value)


def is_gap(value: Any) -> bool:
    """Whether a value is missing, or is a word for that."""
    return value.strip().lower() in GAPS if isinstance(value, str) else is_missing(value)


def plain(value: Any) -> Any:
    """The form in which a category is kept. One that a file cannot hold is known by its text."""
    if type(value) in (str, int, float, bool, bytes):
        return value
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(_in_microseconds(value).item())
    if isinstance(value, np.floating | decimal.Decimal):
        return meaning(str(value))  # by its digits, so that float32's 0.1 is 0.1
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value if isinstance(value, datetime.date) else str(value)


def as_text(value: Any) -> Any:
    """A period of pandas is its text, such as "2010-01". Other values stay as they are."""
    return str(value) if type(value).__name__ == "Period" else value


def spelling(value: Any) -> str:
    """A value's text: "7" for 7 and 7.0, and "true" for True."""
    value = plain(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def folded(text: str) -> str:
    """The same for texts that differ only in case, spacing, a full stop or the form of accents."""
    if text.isascii() and text.isalnum():
        return text.lower()
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return words.removesuffix(".") or words


def meaning(value: Any) -> Any:
    """A number, a datetime in UTC, a timedelta or else a text: equal for all forms of a value."""
    if is_word(value := plain(value)):
        return value
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return _parsed(value.strip())
    if isinstance(value, datetime.date):
        return _in_utc(value)
    return int(value) if isinstance(value, bool) else value


def _parsed(text: str) -> Any:
    if _NUMERAL.fullmatch(text):
        is_integer = text.lstrip("+-").isdigit() and len(text) <= _LONGEST_INTEGER
        return int(text) if is_integer else float(text)
    if _ISO_DATE.fullmatch(text):
        try:
            return _in_utc(datetime.datetime.fromisoformat(text.removesuffix(" UTC")))
        except (ValueError, OverflowError):  # such as the 30th of February
            return text
    if _INTERVAL.fullmatch(text):  # beside a gap, pandas writes (0, 18] as (0.0, 18.0]
        return re.sub(r"\.0\b", "", text)
    clock = _TWELVE_HOURS.fullmatch(text)
    hours = f"{int(clock[1]) % 12 + 12 * (clock[3] in 'pP')}{clock[2]}" if clock else text
    duration = text and (_DURATION.fullmatch(hours) or _ISO_DURATION.fullmatch(text))
    return _duration(duration) if duration else _FLAGS.get(text.lower(), text)


def _duration(match: re.Match[str]) -> datetime.timedelta:
    days = datetime.timedelta(float(match["days"] or 0))
    clock = {unit: float(match[unit] or 0) for unit in ("hours", "minutes", "seconds")}
    rest = datetime.timedelta(**clock)
    if match["sign"] != "-":
        return days + rest
    return -(days + rest) if match.re is _ISO_DURATION else days - rest


def _in_utc(moment: datetime.date) -> datetime.datetime:
    """A time without a zone counts as one in UTC."""
    if not isinstance(moment, datetime.datetime):
        return datetime.datetime(moment.year, moment.month, moment.day)
    offset = moment.utcoffset()
    return moment if offset is None else moment.replace(tzinfo=None) - offset


def _in_microseconds(times: Any) -> Any:
    return times.astype(f"{times.dtype.kind}8[us]")


def seconds(times: Array) -> Array:
    """NumPy's times, since 1970, or its durations. Both count whole microseconds."""
    times = _in_microseconds(times)
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / 1e6)


def in_seconds(times: Array) -> Array:
    """Times since 1970. Those beyond the year 9999 count milli-, micro- or nanoseconds."""
    for unit in (1e9, 1e6, 1e3) if np.count_nonzero(np.abs(times) > LAST_SECOND) else ():
        sizes = np.abs(times) / unit
        is_finer = (sizes > LAST_SECOND / 1e3) & (sizes <= LAST_SECOND)
        times = np.where(is_finer, times / unit, times) if is_finer.any() else times
    return times


def to_number(value: Any) -> float:
    """A cell of a column of numbers or times. Raises ValueError or TypeError for any other."""
    if type(value) is str:
        try:  # the two commonest texts
            if len(value) < 10 or not value[4] == value[7] == "-":
                return float(value)
            value = datetime.datetime.fromisoformat(value)
        except ValueError:
            pass
    if type(value) is datetime.datetime:
        return (value - (EPOCH if value.tzinfo is None else UTC_EPOCH)) // MICROSECOND / 1e6
    if is_gap(value):
        return math.nan
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(seconds(np.asarray(value)))
    if isinstance(value, str | enum.Enum) or not hasattr(value, "__float__"):
        value = meaning(value)
    if isinstance(value, datetime.datetime):
        value = value - EPOCH
    if isinstance(value, datetime.timedelta):
        return value // MICROSECOND / 1e6
    if isinstance(value, numbers.Integral) and abs(int(value)) > sys.float_info.max:
        return math.inf
    return float(value)
