"""The usual spellings of numbers and times, which Arrow converts a column at a time.

Any other cell gets NaN, and is left to the library's rule.
"""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerceptron._cli.readers.table import factorized
from kerceptron._description import Array
from kerceptron._inputs import dates
from kerceptron._inputs.formats import Format
from kerceptron._inputs.values import seconds

_TRIED = 64  # cells, before all are cast: each one that fails is slow
_DAY_AND_CLOCK = r"^(?P<day>[^:]+) (?P<clock>\d\d:\d\d(?::\d\d)?)$"


def _cast(cells: Any, kind: Any) -> Array:
    cells[:_TRIED].cast(kind, safe=False)
    return cells.cast(kind, safe=False).to_numpy(zero_copy_only=False)


def as_numbers(cells: Any, format: Format) -> Array:
    if format.decimal_comma and pa.types.is_string(cells.type):
        cells = pc.replace_substring(cells, ".", "?")  # it may group digits
        cells = pc.replace_substring(cells, ",", ".")
    with contextlib.suppress(pa.ArrowInvalid):
        return _cast(cells, pa.float64())
    cells = pc.ascii_trim_whitespace(cells)
    is_plain = pc.match_substring_regex(cells, r"^-?\d+(\.\d+)?(e[-+]?\d+)?$")
    return _cast(pc.if_else(is_plain, cells, None), pa.float64())


def _iso_seconds(cells: Any) -> Array:
    with contextlib.suppress(pa.ArrowInvalid):
        return seconds(_cast(pc.if_else(pc.equal(cells, ""), None, cells), pa.timestamp("us")))
    return np.full(len(cells), np.nan)


def as_seconds(cells: Any, format: Format) -> Array:
    """ISO times without a zone, or the format's dates with a time of day."""
    if not pa.types.is_string(cells.type):
        return np.full(len(cells), np.nan)
    is_mark = pc.is_in(cells, pa.array(format.missing, pa.string()))
    cells = pc.if_else(is_mark, None, cells)
    if not format.dates:
        return _iso_seconds(cells)
    days, clocks = pc.extract_regex(cells, _DAY_AND_CLOCK).flatten()
    texts, places = factorized(days)  # they are few, so Python can parse them
    midnights = [dates.parse(text, format.dates[0]) for text in texts]
    since_midnight = _iso_seconds(pc.binary_join_element_wise("1970-01-01", clocks, " "))
    return seconds(np.array(midnights, "datetime64[us]"))[places] + since_midnight
