"""LIBSVM files. scikit-learn parses them, a batch of lines at a time."""

import functools
import io
import itertools
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kerceptron._cli.messages import warn
from kerceptron._cli.readers.sources import Text
from kerceptron._cli.readers.table import Batch, Expected, Reading, Table
from kerceptron._columns.schema import MOST_COLUMNS
from kerceptron._columns.survey import NARROW

LARGEST_INDEX = 2**31 - 2
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 2048, 1 << 20
_LINE = -1  # in place of a column: all of the row
_LABEL = ("label", "-1")


class Libsvm(Table):
    """The label is the last column. The features are sparse, or else the columns before it.

    They are columns if they are few, or a model or an option needs them one by one.
    """

    def __init__(
        self, reading: Reading, text: Text, options: Namespace, expected: Expected
    ) -> None:
        self._text, self.source, self.length = text, reading.source.name, text.lines
        width = expected.inputs or options.width
        first = options.first_index
        first = expected.first_index if first is None else first
        if width is None or first is None:
            has_zero, largest = self._indices()
            if first is None and expected.inputs and not has_zero and largest < expected.inputs:
                warn(
                    f"{self.source} does not show whether its features count from 0 or from 1. "
                    "They are read from 1: if that is wrong, pass --first-index 0"
                )
            first = int(not has_zero) if first is None else first
            width = width or largest + 1 - first
        if not 0 < width <= LARGEST_INDEX + 1 - first:
            raise ValueError(
                f"{self.source} has {max(width, 0):,} features: it needs one, and the limit for "
                f"an index is {LARGEST_INDEX:,}"
            )
        self.first_index, self._width = first, width
        labels = (*_LABEL, str(width + 1))
        names_features = any(name.casefold() not in labels for name in expected.named)
        is_dense = width <= NARROW or names_features or (expected.inputs and not expected.sparse)
        if names_features and width > MOST_COLUMNS:
            raise ValueError(
                f"{self.source} has over {MOST_COLUMNS:,} features, so options name only 'label'"
            )
        self.sparse_width = 0 if is_dense and width <= MOST_COLUMNS else width
        super().__init__(reading, None, width - self.sparse_width + 1)
        self.names[-1] = "label"
        self._parse_first_rows()

    def find(self, flag: str, column: str) -> int:
        return super().find(flag, "label" if column == str(self._width + 1) else column)

    def _lines(self, preview: bool) -> Iterator[Any]:
        """A row without a label gets NaN for one."""
        for block in self._text.blocks(preview):
            lines = (line.partition(b"#")[0].strip() for line in block.data.splitlines())
            rows = pa.array(filter(None, lines), pa.string())
            yield pc.replace_substring_regex(rows, r"^([^\s:]*:)", r"nan \1")

    def _blocks(self, columns: Sequence[int], preview: bool) -> Iterator[list[Any]]:
        for lines in self._lines(preview):
            labels = pc.list_element(pc.ascii_split_whitespace(lines, max_splits=1), 0)
            yield [lines if column == _LINE else labels for column in columns]

    def _indices(self) -> tuple[bool, int]:
        """Whether any row has the index 0, and the largest index. Those of a row ascend."""
        has_zero, largest = False, -1.0
        for lines in self._lines(preview=True):
            has_zero |= bool(pc.any(pc.match_substring_regex(lines, r"\s0:")).as_py())
            ends = pc.ascii_split_whitespace(lines, max_splits=1, reverse=True).flatten()
            last = pc.extract_regex(ends, r"^(?P<index>\d+):\S*$").drop_null().field(0)
            largest = np.max(last.cast(pa.float64()).to_numpy(), initial=largest)
        return has_zero, int(largest)

    def _parse_first_rows(self) -> None:
        """So that a file which is no LIBSVM is refused as such, before its labels are judged."""
        for lines in filter(len, itertools.islice(self._lines(preview=True), 1)):
            self._parsed(np.arange(100) + 1, lines[:100].to_pylist())

    @functools.cached_property
    def sample(self) -> dict[int, Counter[str]]:
        return self._sample([len(self.names) - 1])

    def _parsed(self, rows: Any, lines: Sequence[str]) -> tuple[Any, Any]:
        from sklearn.datasets import load_svmlight_file

        try:
            return load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
        except (ValueError, OverflowError) as error:
            if len(lines) > 1:  # halve it until the row is found
                half = len(lines) // 2
                self._parsed(rows[:half], lines[:half])
                self._parsed(rows[half:], lines[half:])
            raise ValueError(
                f"cannot read row {rows[0]} of {self.source} as LIBSVM, with one number for a "
                f"label: {str(error)[:200]}. If it is a table, pass --format csv"
            ) from None

    def _features(self, X: Any) -> Any:
        """From column 0, and as wide as the model."""
        assert self.first_index is not None
        indices = X.indices - self.first_index
        inside = (indices >= 0) & (indices < self._width)
        if not inside.all():
            known = f"{self.first_index} to {self.first_index + self._width - 1}"
            lost = f"those of {self.source} beyond them are ignored"
            fix = ". If it counts from 0, pass --first-index 0" if indices.min() < 0 else ""
            self.warn_once("beyond", f"the model has features {known}, so {lost}{fix}")
        starts = np.concatenate([[0], np.cumsum(inside)])[X.indptr]
        values = np.where(np.isin(X.data, self.spelling.format.missing_numbers), np.nan, X.data)
        kept = values[inside], indices[inside], starts
        return sparse.csr_array(kept, shape=(X.shape[0], self._width))

    def batches(
        self, columns: Sequence[int], shuffle: int | None = None, preview: bool = False
    ) -> Iterator[Batch]:
        label = len(self.names) - 1
        if preview and {*columns} == {label}:
            yield from super().batches(columns, shuffle, preview)
            return
        step = min(_ROWS_AT_ONCE, _CELLS_AT_ONCE // len(self.names))
        for rows, (lines, labels), _ in super().batches([_LINE, label], shuffle, preview):
            for part in (slice(start, start + step) for start in range(0, len(rows), step)):
                X = self._features(self._parsed(rows[part], lines[part].to_pylist())[0])
                dense = () if self.sparse_width else X.toarray(order="F").T
                cells = [labels[part] if i == label else pa.array(dense[i]) for i in columns]
                yield Batch(rows[part], cells, X if self.sparse_width else None)
