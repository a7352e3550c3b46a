"""Rows in a random order and in even batches, in memory that does not grow with the file."""

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from kerceptron._description import Array
from kerceptron._system.files import scratch_folder

T = TypeVar("T")
HELD_BYTES = 1 << 25
_BUCKET_BITS = 7
_MIXER = np.uint64(0xD6E8FEB86659FD93)


def _hashed(x: Array) -> Array:
    """One to one, so no two rows tie."""
    for _ in range(2):
        x = (x ^ (x >> 32)) * _MIXER
    return x ^ (x >> 32)


def _gathered(tables: Iterable[Any]) -> Iterator[tuple[Any, bool]]:
    """Tables of about `HELD_BYTES`, and whether each is the last."""
    held: list[Any] = []
    size = 0
    for table in tables:
        if size > HELD_BYTES:
            yield pa.concat_tables(held), False
            held, size = [], 0
        held.append(table)
        size += table.get_total_buffer_size()
    if held:
        yield pa.concat_tables(held), True


def _read_back(path: str) -> Iterator[Any]:
    with pa.OSFile(path) as file:
        yield from (pa.table(batch) for batch in pa.ipc.open_stream(file))


def shuffled(tables: Iterable[Any], seed: int, depth: int = 0) -> Iterator[Any]:
    """Sorted by a hash of the column `row`, so the order depends on the seed alone.

    Rows that do not fit in memory are dealt to files by the hash's first bits, and so on down.
    """
    salt = np.uint64(np.random.default_rng(seed).integers(2**62))
    with contextlib.ExitStack() as stack:
        paths: list[str] = []
        with contextlib.ExitStack() as files:
            for table, is_last in _gathered(tables):
                keys = _hashed(_hashed(table["row"].to_numpy().astype(np.uint64)) ^ salt)
                if is_last and not paths:
                    yield table.take(np.argsort(keys))
                    return
                if not paths:
                    folder = stack.enter_context(scratch_folder())
                    paths = [str(folder / str(bucket)) for bucket in range(1 << _BUCKET_BITS)]
                    sinks = [files.enter_context(pa.OSFile(path, "wb")) for path in paths]
                    writers = [pa.ipc.new_stream(sink, table.schema) for sink in sinks]
                buckets = (keys << depth * _BUCKET_BITS >> 64 - _BUCKET_BITS).astype(np.uint8)
                table = table.take(np.argsort(buckets, kind="stable"))
                counts = np.bincount(buckets, minlength=len(paths))
                for writer, end, count in zip(writers, counts.cumsum(), counts, strict=True):
                    writer.write_table(table.slice(end - count, count))
            for writer in writers if paths else ():
                writer.close()
        for path in paths:
            yield from shuffled(_read_back(path), seed, depth + 1)


def evened(tables: Iterable[Any], rows: int) -> Iterator[Any]:
    """Tables of so many rows, but for the last, and fewer where their cells are very long."""
    held = None
    for table in tables:
        held = table if held is None else pa.concat_tables([held, table])
        while held and (len(held) >= rows or held.get_total_buffer_size() > 2 * HELD_BYTES):
            yield held.slice(0, rows).combine_chunks()
            held = held.slice(min(rows, len(held)))
    if held:
        yield held.combine_chunks()


def read_ahead(batches: Iterator[T]) -> Iterator[T]:
    """A second thread makes the next batch while the model takes this one."""
    batch = next(batches, None)  # it may wait for a whole shuffle, which Ctrl-C must stop
    with ThreadPoolExecutor(1) as pool:
        while batch is not None:
            coming = pool.submit(next, batches, None)
            yield batch
            batch = coming.result()
