"""Time zones. A time's cell counts in UTC, and its calendar follows the column's zone.

A zone is "" for UTC, a name such as "Europe/Berlin", or an offset such as "+01:00". An offset says
nothing of when the clocks change, so in such a column each time keeps the clock that it shows.
"""

import bisect
import datetime
import functools
import re
import zoneinfo
from typing import Any

import numpy as np

from kerceptron._description import Array

_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)?")
_AFTER_A_CLOCK = re.compile(rf":\d\d(?:\.\d+)?(?: ?[AaPp][Mm])? ?({_OFFSET.pattern})\s*$")
_WEEK, _LAST_CHANGE = 7 * 86_400, 4_102_444_800  # seconds; the year 2100 begins


def is_offset(zone: str) -> bool:
    return zone.startswith(("+", "-"))


def _seconds(offset: str) -> int:
    sign, hours, minutes = _OFFSET.fullmatch(offset).groups()  # type: ignore[union-attr]
    return int(f"{sign}1") * (3600 * int(hours) + 60 * int(minutes or 0))


def zone_name(zone: Any) -> str:
    """Of a `tzinfo` of Python, pytz or dateutil, or of a name of Arrow's."""
    if isinstance(zone, datetime.tzinfo):
        file = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
        name = getattr(zone, "key", None) or getattr(zone, "zone", None) or file
        if not name or name.startswith("/"):
            name = datetime.datetime(2000, 1, 1, tzinfo=zone).strftime("%z")[:5]
        zone = "" if name == "+0000" else name
    return "" if zone in (None, "UTC", "+00:00") else zone


def zone_of(value: Any) -> str:
    if isinstance(value, str):
        return found[1] if (found := _AFTER_A_CLOCK.search(value)) else ""
    return zone_name(getattr(value, "tzinfo", None))


def own_offset(value: Any) -> float | None:
    """In seconds, unless the value is only a moment in UTC."""
    if isinstance(value, str):
        return _seconds(zone) if (zone := zone_of(value)) else None
    is_local = getattr(value, "tzinfo", None) not in (None, datetime.UTC)
    return value.utcoffset().total_seconds() if is_local else None


@functools.cache
def offsets(zone: str) -> Array:
    """The moments from which an offset holds, the first of them −∞, and below them the offsets."""
    if not zone or _OFFSET.fullmatch(zone):
        return np.array([[-np.inf], [(zone and _seconds(zone)) or 0]])
    try:
        clock = zoneinfo.ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"the time zone {zone!r} is unknown here: pip install tzdata") from None

    def offset(moment: int) -> float:
        return datetime.datetime.fromtimestamp(moment, clock).utcoffset().total_seconds()  # type: ignore[union-attr]

    changes = [(-np.inf, offset(0))]
    for end in range(_WEEK, _LAST_CHANGE, _WEEK):
        if (later := offset(end)) != changes[-1][1]:
            week = range(end - _WEEK, end + 1)
            first = bisect.bisect_left(week, True, key=lambda moment: offset(moment) == later)
            changes.append((week[first], later))
    return np.array(changes).T


def offsets_at(zone: str, moments: Array) -> Array:
    starts, found = offsets(zone)
    return found[starts.searchsorted(moments, "right") - 1]
