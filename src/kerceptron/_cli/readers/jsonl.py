"""JSON Lines. Every value in a record is a column, named by its keys, as `address.town` is.

Any record may bring a new key, so a file is parsed to its end before a row is used. Parsing is
slow, and so its columns are then kept in a scratch file.
"""

import itertools
import json
import pickle
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from kerceptron._cli.messages import listed, warn
from kerceptron._cli.readers.sources import Text
from kerceptron._cli.readers.table import Reading, Table, check_width
from kerceptron._columns.schema import MOST_COLUMNS

Record = dict[str, Any]
# A number stays its digits, as in any other text file. Being bytes tells it from a quoted one.
_DECODER = json.JSONDecoder(parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode)
_FLAGS: dict[Any, Any] = {True: b"true", False: b"false"}
# An escaped backslash and a whole pair are matched only to be put back as they are.
_SURROGATES = re.compile(rb"\\(?:(\\|ud[89ab]\w\w\\ud[c-f]\w\w)|ud[89a-f]\w\w)", re.IGNORECASE)
_MISFIT = "it is not one whole JSON object: JSON Lines has one on each line, and no more"
_chained = itertools.chain.from_iterable


def _cells(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A list has a column for each place."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _cells(f"{name}.{key}", inner)
    else:
        yield name, value


def _whole(text: bytes) -> bytes:
    """Half of an emoji, as cutting a text short leaves it, becomes U+FFFD."""
    return _SURROGATES.sub(lambda found: found[0] if found[1] else rb"\ufffd", text)


def _parsed(lines: list[bytes]) -> list[Record] | None:
    """None unless each line is one object, a comment or empty."""
    stripped = (line.strip() for line in lines)
    lines = [line for line in stripped if line and not line.startswith((b"#", b"//"))]
    try:
        records = _DECODER.decode(_whole(b"[%b]" % b",\n".join(lines)).decode())
        if len(records) != len(lines) or not {*map(type, records)} <= {dict}:
            return None
        if {dict, list}.isdisjoint(map(type, _chained(map(dict.values, records)))):
            return records
        return [dict(_chained(map(_cells, each, each.values()))) for each in records]
    except (ValueError, RecursionError):
        return None


def _column(records: list[Record], key: str) -> tuple[Any, set[type]]:
    """A key's values as text, and their types."""
    values = list(map(dict.get, records, itertools.repeat(key)))
    types = set(map(type, values)) - {type(None)}
    if bool in types:
        values = list(map(_FLAGS.get, values, values))
    return pa.array(values, pa.string()), types


class JsonLines(Table):
    def __init__(self, reading: Reading, text: Text, scratch: Path) -> None:
        self._text, self._kept, self.length = text, scratch / "columns", text.lines
        self._types: dict[str, set[type]] = {}  # of each key's values, in the keys' order
        last_keys: Counter[str] = Counter()
        with open(self._kept, "wb") as file:
            for records in self._records(preview=True):
                keys = dict.fromkeys(_chained(records))
                check_width(text.source.name, len(keys.keys() | self._types.keys()))
                last_keys.update(map(next, map(reversed, filter(None, records))))
                columns = {}
                for key in keys:
                    columns[key], types = _column(records, key)
                    self._types.setdefault(key, set()).update(types)
                pickle.dump((len(records), columns), file)
        if not self._types:
            raise ValueError(f"{reading.source.name} has no values")
        parents = {key[:i] for key in self._types for i, mark in enumerate(key) if mark == "."}
        self._keys = [key for key, types in self._types.items() if types or key not in parents]
        # The key that ends most records is the last column, where the target is expected.
        self._keys.sort(key=last_keys.most_common(1)[0][0].__eq__)
        super().__init__(reading, self._keys, len(self._keys))
        self.declared = {j: "text" for j, key in enumerate(self._keys) if self._types[key] == {str}}

    def _records(self, preview: bool) -> Iterator[list[Record]]:
        for data, above, _ in self._text.blocks(preview):
            lines = data.splitlines()
            if (records := _parsed(lines)) is not None:
                yield records
                continue
            bad = next(i for i, line in enumerate(lines) if _parsed([line]) is None)
            if self._text.source.is_stream and (records := _parsed(lines[:bad])):
                yield records  # it cannot be read again, so these rows are used
                if preview:
                    return
            raise self._text.refusal(above + bad + 1, _MISFIT)

    def add_absent(self, names: Sequence[str]) -> list[int]:
        first = len(self.names)
        for name in names:
            self.sample[len(self.names)] = Counter()
            self.names.append(name)
            self._keys.append(name)
            self._types[name] = set()
        return list(range(first, len(self.names)))

    def _blocks(self, columns: Sequence[int], preview: bool) -> Iterator[list[Any]]:
        keys = [self._keys[column] for column in columns]
        if self.is_stream and not preview:
            for records in self._records(preview):
                self._warn_of_new_keys(records)
                yield [_column(records, key)[0] for key in keys]
            return
        with open(self._kept, "rb") as file:
            while file.peek(1):
                count, kept = pickle.load(file)
                absent = pa.nulls(count, pa.string())
                yield [kept.get(key, absent) for key in keys]

    def _warn_of_new_keys(self, records: list[Record]) -> None:
        if self.is_predicted or len(self._types) > MOST_COLUMNS:
            return
        if late := [key for key in dict.fromkeys(_chained(records)) if key not in self._types]:
            self._types.update((key, set()) for key in late)
            warn(
                f"the first records of {self.source} lacked {listed(late)}, which cannot be learned"
            )
