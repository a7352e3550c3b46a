"""JSON Lines. Every value in a record is a column, named by its keys, as `address.town` is."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from kerceptron._cli.messages import listed, warn
from kerceptron._cli.readers.table import Reading, Table
from kerceptron._cli.readers.text import Text
from kerceptron._inputs.columns import MOST_COLUMNS

Record = dict[str, Any]
# A number stays its digits, as in any other text file. Being bytes tells it from a quoted one.
_DECODER = json.JSONDecoder(parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode)
_NOT_CELLS = frozenset({dict, list, bool})
_MISFIT = "it is not one whole JSON object: JSON Lines has one on each line, and no more"


def _cells(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A list has a column for each place."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _cells(f"{name}.{key}", inner)
    else:
        yield name, str(value).lower().encode() if isinstance(value, bool) else value


def _record(line: str) -> Record:
    record = _DECODER.decode(line)
    if not isinstance(record, dict):
        raise ValueError
    if _NOT_CELLS.isdisjoint(map(type, record.values())):
        return record
    return dict(itertools.chain.from_iterable(map(_cells, record, record.values())))


class JsonLines(Table):
    def __init__(self, reading: Reading, text: Text) -> None:
        self._text, self.length = text, text.lines
        found: dict[tuple[str, type], None] = {}  # each name with each of its types, in order
        last_names: Counter[str] = Counter()
        for records in self._records(preview=True):
            shapes = Counter((tuple(each), tuple(map(type, each.values()))) for each in records)
            for (keys, types), count in shapes.items():
                found.update(dict.fromkeys(zip(keys, types, strict=True)))
                last_names.update(dict.fromkeys(keys[-1:], count))
            if len(found) > 3 * (MOST_COLUMNS + 1):
                break
        if not found:
            raise ValueError(f"{reading.source.name} has no values")
        self._known = dict.fromkeys(name for name, _ in found)
        parents = {name[:i] for name in self._known for i, mark in enumerate(name) if mark == "."}
        has_values = {name for name, kind in found if kind is not type(None)}
        self._keys = [name for name in self._known if name in has_values or name not in parents]
        # The key that ends most records is the last column, where the target is expected.
        self._keys.sort(key=last_names.most_common(1)[0][0].__eq__)
        super().__init__(reading, self._keys, len(self._keys))
        is_text = [(key, str) in found and (key, bytes) not in found for key in self._keys]
        self.declared = dict.fromkeys(itertools.compress(itertools.count(), is_text), "text")

    def _records(self, preview: bool) -> Iterator[list[Record]]:
        is_stream = self._text.source.is_stream
        for data, above, _ in self._text.blocks(preview):
            records = []
            for number, written in enumerate(data.splitlines(), above + 1):
                line = written.decode().strip()
                try:
                    records += [_record(line)] if line and not line.startswith(("#", "//")) else []
                except (ValueError, RecursionError):
                    if is_stream and records:  # it cannot be read again, so these rows are used
                        yield records
                        if preview:
                            return
                    raise self._text.refusal(number, _MISFIT) from None
            yield records

    def add_absent(self, names: Sequence[str]) -> list[int]:
        first = len(self.names)
        for name in names:
            self.sample[len(self.names)] = Counter()
            self.names.append(name)
        self._keys += names
        self._known.update(dict.fromkeys(names))
        return list(range(first, len(self.names)))

    def _blocks(self, columns: Sequence[int], preview: bool) -> Iterator[list[Any]]:
        keys = [self._keys[column] for column in columns]
        for records in self._records(preview):
            if self.is_stream and not self.is_predicted and len(self._known) <= MOST_COLUMNS:
                self._warn_of_new_keys(records)
            yield [pa.array([each.get(key) for each in records], pa.string()) for key in keys]

    def _warn_of_new_keys(self, records: list[Record]) -> None:
        keys = dict.fromkeys(itertools.chain.from_iterable(records))
        if late := [key for key in keys if key not in self._known]:
            self._known.update(keys)
            warn(
                f"the first records of {self.source} lacked {listed(late)}, which cannot be learned"
            )
