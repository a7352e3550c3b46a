"""Parquet files, which Arrow reads."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from kerceptron._cli.readers.table import Reading, Table

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_BLOCK_CELLS = 1 << 20


def _plain(cells: Any) -> Any:
    """Numbers, or else text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return cells
    if pa.types.is_duration(kind):
        ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, _PER_SECOND[kind.unit])
    if pa.types.is_timestamp(kind):  # it counts from 1970 in UTC, whatever its zone
        cells = cells.cast(pa.timestamp(kind.unit))
    if not (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)):
        with contextlib.suppress(pa.ArrowException):  # bytes need not be text
            return cells.cast(pa.string())
    return pa.array([None if x is None else str(x) for x in cells.to_pylist()], pa.string())


class Parquet(Table):
    def __init__(self, reading: Reading) -> None:
        self._source = reading.source
        with self._opened() as file:
            schema, self.length = file.schema_arrow, file.metadata.num_rows
        # An index without a name is left out wholly, so that position -1 is the last real column.
        self._kept = [i for i, f in enumerate(schema) if not f.name.startswith("__index_level_")]
        super().__init__(reading, [schema[i].name for i in self._kept], len(self._kept))

        notes = schema.pandas_metadata or {}
        pandas_types = {c.get("field_name"): c["pandas_type"] for c in notes.get("columns", [])}
        self.index = [i for i, c in enumerate(self.names) if c in notes.get("index_columns", [])]
        for column, field in enumerate(map(schema.field, self._kept)):
            if pa.types.is_dictionary(field.type) or pandas_types.get(field.name) == "categorical":
                self.declared[column] = "category"
            elif field.type in _TEXT_TYPES:
                self.declared[column] = "text"

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        with open(self._source.path, "rb") as file:  # Arrow would take s3:name for a remote file
            try:
                yield pyarrow.parquet.ParquetFile(file, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                reason = str(error).splitlines()[0]
                raise ValueError(f"cannot read {self._source.name}: {reason}") from None

    def _blocks(self, columns: Sequence[int], preview: bool) -> Iterator[list[Any]]:
        rows = min(1 << 14, _BLOCK_CELLS // len(self.names))
        with self._opened() as file:
            for batch in file.iter_batches(rows, use_threads=False):
                yield [_plain(batch.column(self._kept[column])) for column in columns]
