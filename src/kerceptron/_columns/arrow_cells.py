"""The cells of an Arrow array. Arrow converts the usual spellings, a whole column at a time."""

import contextlib
import functools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerceptron._columns import dates
from kerceptron._columns.cells import Cells, Factors, NumericCells, has_huge
from kerceptron._columns.formats import Format
from kerceptron._columns.values import seconds
from kerceptron._columns.zones import zone_name
from kerceptron._description import Array

_TRIED = 64  # cells, before all are cast: each one that fails is slow
_DAY_AND_CLOCK = r"^(?P<day>[^:]+) (?P<clock>\d\d:\d\d(?::\d\d)?)$"
_PLAIN_NUMBER = r"^-?\d+(\.\d+)?(e[-+]?\d+)?$"
_NUMBERS, _TIMES = pa.float64(), pa.timestamp("us")
_WITH_NULLS = pc.DictionaryEncodeOptions("encode")


def whole(array: Any) -> Any:
    """In one chunk."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _factors(array: Any) -> Factors:
    coded = pc.call_function("dictionary_encode", [whole(array)], _WITH_NULLS)
    return coded.dictionary.to_numpy(zero_copy_only=False).tolist(), coded.indices.to_numpy()


def _cast(texts: Any, kind: Any) -> Array:
    if len(texts) > 16 * _TRIED:
        texts[:_TRIED].cast(kind, safe=False)
    return texts.cast(kind, safe=False).to_numpy(zero_copy_only=False, writable=True)


def _numbers(texts: Any, format: Format) -> Array:
    if format.decimal_comma:
        texts = pc.replace_substring(texts, ".", "?")  # it may group digits
        texts = pc.replace_substring(texts, ",", ".")
    with contextlib.suppress(pa.ArrowInvalid):
        return _cast(texts, _NUMBERS)
    texts = pc.ascii_trim_whitespace(texts)
    return _cast(pc.if_else(pc.match_substring_regex(texts, _PLAIN_NUMBER), texts, None), _NUMBERS)


def _iso_seconds(texts: Any) -> Array:
    with contextlib.suppress(pa.ArrowInvalid):
        return seconds(_cast(texts, _TIMES))
    with contextlib.suppress(pa.ArrowInvalid):
        return seconds(_cast(pc.if_else(pc.equal(texts, ""), None, texts), _TIMES))
    return np.full(len(texts), np.nan)


def _seconds(texts: Any, format: Format) -> Array:
    """ISO times without a zone, or the format's dates with a time of day."""
    if format.missing:
        texts = pc.if_else(pc.is_in(texts, pa.array(format.missing, texts.type)), None, texts)
    if not format.dates:
        return _iso_seconds(texts)
    days, clocks = pc.extract_regex(texts.cast(pa.string()), _DAY_AND_CLOCK).flatten()
    distinct, places = _factors(days)  # they are few, so Python can parse them
    midnights = [dates.parse(text or "", format.dates[0]) for text in distinct]
    since_midnight = _iso_seconds(pc.binary_join_element_wise("1970-01-01", clocks, " "))
    return seconds(np.array(midnights, "datetime64[us]"))[places] + since_midnight


class TextCells(Cells):
    def __init__(self, texts: Any, declared: str = "text") -> None:
        self.texts, self.declared, self._categories = whole(texts), declared, None

    @functools.cached_property
    def factors(self) -> Factors:
        return _factors(self.texts)

    def take(self, rows: Array | slice) -> Cells:
        texts = self.texts[rows] if isinstance(rows, slice) else self.texts.take(rows)
        return TextCells(texts, self.declared)

    def usual_numbers(self, format: Format, are_times: bool) -> Array:
        numbers = (_seconds if are_times else _numbers)(self.texts, format.settled)
        if format.missing_numbers:
            numbers[np.isin(numbers, format.missing_numbers)] = np.nan
        return numbers


def values_of(array: Any) -> list[Any]:
    """As the frame that the array was made of has them. Python's clocks have no nanoseconds."""
    if getattr(array.type, "extension_name", "").startswith("pandas."):
        return array.to_pandas().tolist()
    if pa.types.is_time(array.type):
        array = array.cast(pa.time64("us"), safe=False)
    return array.to_pylist()


def _of_dictionary(array: Any) -> Cells:
    listed = values_of(array.dictionary)

    def factors() -> Factors:
        present, places = _factors(array.indices.cast(pa.int64()).fill_null(len(listed)))
        return list(map([*listed, None].__getitem__, present)), places

    return Cells(factors, "category", lambda: [value for value in listed if value is not None])


def cells_of(array: Any, declared: str = "text") -> Cells:
    """`declared` is what its texts are."""
    array, types = whole(array), pa.types
    kind = array.type
    if types.is_string(kind) or types.is_large_string(kind):
        return TextCells(array, declared)
    if types.is_string_view(kind):
        return TextCells(array.cast(pa.large_string()), declared)
    if types.is_dictionary(kind):
        return _of_dictionary(array)
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    if is_number or (types.is_temporal(kind) and not types.is_time(kind)):
        found = array.to_numpy(zero_copy_only=False)
        is_rounded = types.is_integer(kind) and array.null_count and has_huge(found)
        if found.dtype.kind != "O" and not is_rounded:
            return NumericCells(found, zone_name(getattr(kind, "tz", None)))
    return Cells.of(values_of(array), declared)
