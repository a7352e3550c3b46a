"""What every kind of file offers: named columns, the rules for their cells, and rows in batches."""

import contextlib
import dataclasses
import functools
import itertools
import re
from abc import ABC, abstractmethod
from argparse import Namespace
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerceptron._cli.messages import listed, warn
from kerceptron._cli.readers.sources import Source
from kerceptron._columns.dates import DATE
from kerceptron._columns.files import DateFormats, is_nearly_number
from kerceptron._columns.formats import Format
from kerceptron._columns.schema import MOST_COLUMNS
from kerceptron._columns.targets import MOST_CLASSES
from kerceptron._columns.values import GAPS, LARGEST, folded, is_gap, meaning
from kerceptron._description import Array
from kerceptron._system.files import scratch_folder

_PLAIN_NUMBER = re.compile(r"-?\d{1,40}(\.\d{1,40})?")  # most cells are, and it is much quicker
_CLOCK = re.compile(r"(-?\d+ days?,? )?[-+]?\d+:\d\d\b")


def name_key(name: str) -> str:
    """The same for `body_mass` and `Body Mass`."""
    return folded(name.replace("_", " "))


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time, however it is spelt."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    date = DATE.match(cell)
    is_date = date is not None and (date[1].isdigit() or date[3].isdigit())
    return is_date or is_nearly_number(cell) or bool(_CLOCK.match(cell))


def _joined(some: Iterable[str], more: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({*some, *more}))


class Spelling:
    """`format` is what the columns have in common. `trained` is that of the training file."""

    def __init__(self, options: Namespace, trained: Format | None) -> None:
        if options.thousands == "," and options.decimal_comma:
            raise ValueError("--thousands ',' is the decimal mark too: see --decimal-comma")
        self.trained = trained = trained or Format(folds_case=True)
        self.format = Format(
            missing=_joined(trained.missing, (text.strip().lower() for text in options.missing)),
            not_missing=_joined(trained.not_missing, options.not_missing),
            is_from_file=True,
            folds_case=trained.folds_case and not getattr(options, "keep_case", False),
            decimal_comma=options.decimal_comma or options.thousands == ".",
            thousands=options.thousands,
        )
        self.date_formats = DateFormats(options.date_format)

    @property
    def has_marks(self) -> bool:
        return bool(self.format.thousands or self.format.decimal_comma)

    def added_to(self, own: Format) -> Format:
        """A column's format in this file."""
        return dataclasses.replace(
            own.guessing(own.guess),
            guess=None,
            missing=_joined(own.missing, self.format.missing),
            not_missing=_joined(own.not_missing, self.format.not_missing),
            is_from_file=True,
            decimal_comma=self.format.decimal_comma,
            thousands=self.format.thousands,
        )

    def take_trained_marks(self, cells: list[str]) -> None:
        """Unless a decimal point makes more of these cells numbers."""
        plain, before = self.format, list(map(self.number, cells))
        self.format = dataclasses.replace(
            plain, decimal_comma=self.trained.decimal_comma, thousands=self.trained.thousands
        )
        after = list(map(self.number, cells))
        if after.count(None) > before.count(None):
            self.format = plain
        elif after.count(None) == before.count(None) and after != before:
            warn("points are read as grouping digits, as in training: if not, pass --thousands ,")

    def is_gap(self, text: str) -> bool:
        return is_gap(text) or (bool(self.format.missing) and self.format.standard(text) is None)

    def values(self, cells: Iterable[str]) -> list[str]:
        texts = [text for text in cells if text.strip().lower() not in GAPS]
        return list(itertools.filterfalse(self.is_gap, texts)) if self.format.missing else texts

    def number(self, text: str) -> int | float | None:
        """A whole number is exact, however long. True and false are not numbers here."""
        meant = None if text[-1:].isalpha() else meaning(self.format.standard(text))
        return meant if isinstance(meant, int | float) and abs(meant) <= LARGEST else None


_LEAST_BATCH_ROWS, _BATCH_ROWS, _BATCH_CELLS = 2048, 16_384, 1 << 20
_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE_ROWS = 5000, 200_000, 50
_MOST_TALLIED = 2 * MOST_CLASSES
T = TypeVar("T")
HELD_BYTES = 1 << 25
_BUCKET_BITS = 7
_MIXER = np.uint64(0xD6E8FEB86659FD93)


class CellError(ValueError):
    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


class Expected(NamedTuple):
    """What is known of a file before it is opened."""

    named: Sequence[str] = ()  # the columns that options name
    names: Sequence[str] = ()  # those that the model names
    inputs: int = 0  # how many columns stand beside the target, if there is a model
    sparse: bool = False  # whether it takes them sparse
    first_index: int | None = None  # of its LIBSVM features
    format: Format | None = None  # its marks, such as those for no value


class Reading(NamedTuple):
    """What the reader of any format is given."""

    source: Source
    spelling: Spelling
    is_predicted: bool  # then a row of missing values is a row too


class Batch(NamedTuple):
    rows: Array  # their numbers in the file, from 1
    cells: list[Any]  # an Arrow array for each column: text as it is written, or numbers
    sparse: Any = None  # the table's sparse columns

    def before(self, row: int) -> "Batch":
        count = int(np.searchsorted(self.rows, row))
        sparse = None if self.sparse is None else self.sparse[:count]
        return Batch(self.rows[:count], [cells[:count] for cells in self.cells], sparse)


def trimmed(cells: Any) -> Any:
    """As text without its padding."""
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def factorized(cells: Any) -> tuple[list[str], Array]:
    """The distinct cells, `trimmed`, and each row's place among them."""
    coded = trimmed(cells).dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def tally(cells: Any) -> Counter[str]:
    texts, places = factorized(cells)
    return Counter(dict(zip(texts, np.bincount(places).tolist(), strict=True)))


def column_names(header: Iterable[str]) -> list[str]:
    """A different name for every column. Repeats get a suffix, as they do in pandas."""
    names: dict[str, None] = {}
    for position, written in enumerate(header, 1):
        name, repeat = written or f"column{position}", 0
        while name in names:
            repeat += 1
            name = f"{written}.{repeat}"
        names[name] = None
    return list(names)


def check_width(source: str, width: int) -> None:
    if width > MOST_COLUMNS + 1:
        raise ValueError(
            f"{source} has {width:,} columns: the limit is {MOST_COLUMNS:,} and the target"
        )


class Table(ABC):
    """Columns are given by their positions, from 0."""

    length: int | None = None  # rows, if known or estimated
    first_index: int | None = None  # LIBSVM counts its features from 0 or from 1
    sparse_width = 0  # columns beside `names`, which are all inputs
    index: Sequence[int] = ()  # the columns that only label the rows, as pandas' index does
    has_local_numbers = False  # whether the format lets a writer choose the decimal mark

    def __init__(self, reading: Reading, header: Sequence[str] | None, width: int) -> None:
        self.source, self.is_stream = reading.source.name, reading.source.is_stream
        check_width(self.source, width)
        self.spelling = reading.spelling
        self.has_header, self.is_predicted = header is not None, reading.is_predicted
        self.names = column_names(header or [""] * width)
        self.declared: dict[int, str] = {}  # "text" or "category", where the format has types
        self.zones: dict[int, str] = {}  # of times, which come in UTC
        self.warned: set[Hashable] = set()

    @abstractmethod
    def _blocks(self, columns: Sequence[int], preview: bool) -> Iterator[list[Any]]:
        """An Arrow array for each of these columns, a few megabytes at a time, in order."""

    # Rows.

    def _numbered(self, columns: Sequence[int], preview: bool) -> Iterator[Any]:
        names, rows = ["row", *map(str, range(len(columns)))], 0
        for cells in self._blocks(columns, preview):
            if count := len(cells[0]):
                yield pa.table([np.arange(rows, rows + count) + 1, *cells], names)
            rows += count
        self.length = None if self.is_stream else rows

    def batches(
        self, columns: Sequence[int], shuffle: int | None = None, preview: bool = False
    ) -> Iterator[Batch]:
        """Every row, or in a `preview` those that can be read again. `shuffle` is a seed."""
        most = min(_BATCH_ROWS, _BATCH_CELLS // len(self.names))
        size = max(_LEAST_BATCH_ROWS, most - most % _LEAST_BATCH_ROWS)
        tables = self._numbered(columns, preview)
        if shuffle is not None:
            tables = shuffled(tables, shuffle)
        if self.is_stream:  # its rows do not wait for later ones
            tables = (part for table in tables for part in evened([table], size))
        else:
            tables = evened(tables, size)
        for table in tables:
            rows, *cells = (column.chunk(0) for column in table.columns)
            yield Batch(rows.to_numpy(), cells)

    def _sample(self, columns: Sequence[int]) -> dict[int, Counter[str]]:
        rows = max(_LEAST_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(columns)))
        first = next(evened(self._numbered(columns, preview=True), rows), None)
        if first is None:
            return {column: Counter() for column in columns}
        counts = (tally(cells.chunk(0)) for cells in first.columns[1:])
        return dict(zip(columns, counts, strict=True))

    @functools.cached_property
    def sample(self) -> dict[int, Counter[str]]:
        """The first cells of each column that might not be numeric."""
        return self._sample(range(len(self.names)))

    def tallies(self, columns: Sequence[int]) -> dict[int, Counter[str]]:
        """The cells of all rows that can be read again. A column of very many is cut short."""
        counts: dict[int, Counter[str]] = {column: Counter() for column in columns}
        for batch in self.batches(columns, preview=True) if columns else ():
            for column, cells in zip(columns, batch.cells, strict=True):
                if len(counts[column]) <= _MOST_TALLIED:
                    counts[column].update(tally(cells))
            if all(len(cells) > _MOST_TALLIED for cells in counts.values()):
                break
        return counts

    # Columns.

    def named(self, name: str) -> int | None:
        if name in self.names:
            return self.names.index(name)
        unnamed = re.fullmatch(r"Unnamed: (\d+)", name)  # what pandas calls a column without a name
        wanted = name_key(f"column{int(unnamed[1]) + 1}" if unnamed else name)
        alike = [i for i, own in enumerate(self.names) if name_key(own) == wanted]
        if len(alike) > 1:
            raise ValueError(f"{name!r} could be any of {listed([self.names[i] for i in alike])}")
        return alike[0] if alike else None

    def add_absent(self, names: Sequence[str]) -> list[int]:
        """Empty columns of these names, if the format may leave out what is missing."""
        return []

    def find(self, flag: str, column: str) -> int:
        """The column that a user means by a name or a position."""
        found, width = self.named(column), len(self.names)
        if found is not None:
            return found
        if column.removeprefix("-").isdecimal():
            position = int(column)
            if not 1 <= abs(position) <= width:
                raise ValueError(f"{flag} {column}: {self.source} has columns 1 to {width}")
            return position - 1 if position > 0 else width + position
        has = listed(self.names, 20) if self.has_header else f"no header: give 1 to {width}"
        raise ValueError(f"{flag} {column}: no such column in {self.source}, which has {has}")

    def find_all(self, flag: str, columns: Iterable[str]) -> list[int]:
        """Each may be a list with commas, unless it is a column's whole name."""
        parts = (c.split(",") if self.named(c) is None else [c] for c in columns)
        return list(dict.fromkeys(self.find(flag, part.strip()) for some in parts for part in some))

    # Messages.

    def warn_once(self, topic: Hashable, text: str) -> None:
        if topic not in self.warned:
            self.warned.add(topic)
            warn(text)

    def label(self, column: int) -> str:
        return f"column {self.names[column]!r} of {self.source}"

    def listed(self, columns: Iterable[int]) -> str:
        return listed([self.names[column] for column in columns])

    def refuse_cell(self, row: int, column: int, problem: str) -> ValueError:
        place = f"{self.source}, row {row}, column {self.names[column]!r}"
        return CellError(f"{place}: {problem}", row)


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
