"""Dates that are not in ISO's order. A format is that of `strptime`, in English."""

import datetime
import functools
import re

from kerceptron._columns.values import EPOCH, meaning

# A date in any order, such as 2024-01-31, 1/31/24, 31 Jan 2024 or January 31, 2024.
DATE = re.compile(r"(\d{4}|\d\d?|[A-Za-z]{3,9})([-/. ])(\d\d?|[A-Za-z]{3,9})(\2|, )(\d{1,4})(?!\d)")
_UNSEPARATED = re.compile(r"(\d\d?)()([A-Za-z]{3})()(\d{4}|\d\d)")  # 13OCT2022
_YEAR = r"(?:1[89]|2[01])\d\d"
_MONTHS_OF_YEARS = {  # as in 2010-01, 2010M01, 01/2010 and January 2010
    r"%Y\1%m": re.compile(rf"{_YEAR}([-/M])\d\d"),
    r"%m\1%Y": re.compile(rf"\d\d?([-/]){_YEAR}"),
    r"%b\1%Y": re.compile(rf"[A-Za-z]{{3,9}}([- ]){_YEAR}"),
    r"%Y\1%b": re.compile(rf"{_YEAR}([- ])[A-Za-z]{{3,9}}"),
}
_CLOCK = re.compile(
    r"(?:,? |[T:])(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?) ?(Z|UTC|[-+]\d\d(?::?\d\d)?)?$"
)
_HAS_CLOCK = re.compile("%[HIMX]")
_NAMES = "january february march april may june july august september october november december"
# `strptime` would take the names from the locale.
_MONTHS = {
    name[:size]: f"<{number}>"
    for number, name in enumerate(_NAMES.split(), 1)
    for size in (3, 4, 9)
}
_LONGEST = 60  # characters


@functools.lru_cache(1 << 14)
def _strptime(text: str, date_format: str) -> datetime.datetime | None:
    if re.search("%[bB]", date_format):
        text = re.sub("[A-Za-z]{3,9}", lambda word: _MONTHS.get(word[0].lower(), word[0]), text)
        date_format = re.sub("%[bB]", "<%m>", date_format)
    try:
        return datetime.datetime.strptime(text, date_format)
    except (ValueError, re.error):
        return None


@functools.lru_cache(1 << 17)
def _since_midnight(clock: str, zone: str | None) -> datetime.timedelta | None:
    """In UTC."""
    epoch = meaning(f"1970-01-01T00:00{zone.replace('UTC', 'Z')}") if zone else EPOCH
    try:
        return meaning(clock) + (epoch - EPOCH)
    except TypeError:
        return None


def parse(text: str, date_format: str) -> datetime.datetime | None:
    """If the format has no time of day, any usual one may follow the date."""
    clock = None if _HAS_CLOCK.search(date_format) else _CLOCK.search(text)
    if clock is None:
        return _strptime(text, date_format)
    day, time_of_day = (
        _strptime(text[: clock.start()], date_format),
        _since_midnight(*clock.groups()),
    )
    try:
        return None if day is None or time_of_day is None else day + time_of_day
    except OverflowError:
        return None


def formats_of(text: str) -> list[str]:
    """The usual formats in which the text is a date."""
    date = (DATE.match(text) or _UNSEPARATED.match(text)) if len(text) <= _LONGEST else None
    if date is None:
        months = ((form, each.fullmatch(text)) for form, each in _MONTHS_OF_YEARS.items())
        formats = [found.expand(form) for form, found in months if found]
        return [each for each in formats if parse(text, each)]
    first, mark, second, last_mark, third = date.groups()
    month = "%m" if (first + second).isdigit() else "%b"
    year = "%Y" if len(third) == 4 else "%y"
    orders = [("%d", month, year), (month, "%d", year)]
    if len(first) == 4 and first.isdigit():
        orders = [] if mark + month == "-%m" and len(date[0]) == 10 else [("%Y", month, "%d")]
    elif len(third) not in (2, 4):
        orders = []
    elif mark + month + year == "-%m%y":
        orders.append((year, month, "%d"))
    elif mark + month + year == ".%m%y" and len(date[0]) < len("31.01.24"):
        orders = []  # a version
    formats = [f"{a}{mark}{b}{last_mark}{c}" for a, b, c in orders]
    return [each for each in formats if parse(text, each)]
