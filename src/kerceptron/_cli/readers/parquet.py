"""Parquet files, which Arrow reads."""

import base64
import contextlib
import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from kerceptron._cli.readers.table import Reading, Table
from kerceptron._columns.arrow_cells import values_of
from kerceptron._columns.zones import zone_name

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_BLOCK_CELLS = 1 << 20
_OPTIONS = {
    "pre_buffer": False,
    "buffer_size": 1 << 16,  # or each column of a row group would be read whole
    "coerce_int96_timestamp_unit": "us",  # nanoseconds wrap round beyond the years 1677 to 2262
    "page_checksum_verification": True,
}


def _plain(cells: Any, written: Any) -> Any:
    """Numbers, times in UTC, or else text. `written` is the type that the writer had."""
    is_category = pa.types.is_dictionary(written)
    if is_category and pa.types.is_duration(written.value_type):
        cells = cells.cast(written.value_type)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return cells
    if pa.types.is_timestamp(kind):
        return cells.cast(pa.timestamp(kind.unit))
    if pa.types.is_duration(kind) and not is_category:
        ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, _PER_SECOND[kind.unit])
    if not (
        pa.types.is_nested(kind) or pa.types.is_duration(kind) or hasattr(kind, "storage_type")
    ):
        with contextlib.suppress(pa.ArrowException):  # bytes need not be text
            return cells.cast(pa.string())
    return pa.array([None if x is None else str(x) for x in values_of(cells)], pa.string())


def _learn_types_of_pandas(schema: Any) -> None:
    """Arrow reads its periods and intervals as such only once pandas has made one."""
    names = ((field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema)
    if any(name.startswith(b"pandas.") for name in names):
        pa.array(importlib.import_module("pandas").period_range("2000", periods=1))


class Parquet(Table):
    def __init__(self, reading: Reading) -> None:
        self._source = reading.source
        with self._opened() as file:
            schema, self.length = file.schema_arrow, file.metadata.num_rows
            written = (
                file.metadata.metadata.get(b"ARROW:schema") if file.metadata.metadata else None
            )
        # Arrow reads a categorical column of durations back as bare integers.
        self._types = (
            pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written))) if written else schema
        ).types
        # An index without a name is left out wholly, so that position -1 is the last real column.
        self._kept = [i for i, f in enumerate(schema) if not f.name.startswith("__index_level_")]
        _learn_types_of_pandas(schema)
        super().__init__(reading, [schema[i].name for i in self._kept], len(self._kept))

        notes = schema.pandas_metadata or {}
        pandas_types = {c.get("field_name"): c["pandas_type"] for c in notes.get("columns", [])}
        self.index = [i for i, c in enumerate(self.names) if c in notes.get("index_columns", [])]
        for column, field in enumerate(map(schema.field, self._kept)):
            if pa.types.is_dictionary(field.type) or pandas_types.get(field.name) == "categorical":
                self.declared[column] = "category"
            elif field.type in _TEXT_TYPES:
                self.declared[column] = "text"
            elif zone := zone_name(getattr(field.type, "tz", None)):
                self.zones[column] = zone

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        with open(self._source.path, "rb") as file:  # Arrow would take s3:name for a remote file
            try:
                yield pyarrow.parquet.ParquetFile(file, **_OPTIONS)
            except (pa.ArrowException, OSError) as error:
                reason = str(error).splitlines()[0]
                raise ValueError(f"cannot read {self._source.name}: {reason}") from None

    def _blocks(self, columns: Sequence[int], preview: bool) -> Iterator[list[Any]]:
        rows = min(1 << 14, _BLOCK_CELLS // len(self.names))
        with self._opened() as file:
            for batch in file.iter_batches(rows, use_threads=False):
                yield [
                    _plain(batch.column(self._kept[j]), self._types[self._kept[j]]) for j in columns
                ]
