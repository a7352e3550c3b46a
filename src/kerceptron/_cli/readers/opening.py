"""From a name on the command line to a table of the right format."""

import contextlib
import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from kerceptron._cli.messages import say
from kerceptron._cli.readers.delimited import Delimited
from kerceptron._cli.readers.jsonl import JsonLines
from kerceptron._cli.readers.layout import find_layout
from kerceptron._cli.readers.libsvm import Libsvm
from kerceptron._cli.readers.sources import Source, Text, is_stream
from kerceptron._cli.readers.table import Expected, Reading, Spelling, Table, name_key
from kerceptron._system.files import scratch_folder

_LINES_TO_JUDGE = 50  # that a new model's stream must bring before its columns are decided
_PAIRS = r"(qid|\d+):[^\s,;:]+(\s+(qid|\d+):[^\s,;:]+)*+"
_LABELLED = re.compile(rf"[-+\w.]+(,\d+)*\s+{_PAIRS}")
_UNLABELLED = re.compile(_PAIRS)
# A label and a bar, and then a namespace or a feature with its value.
_WABBIT = re.compile(
    r"([-+\d.,: ]*+('\S*|\w+)? ?)\|([A-Za-z]\w* +[^\s|]|\w* +[^|]*?\w:[-+.\d]+( |$))"
)
_REFUSED = {
    "arff": "an ARFF file, which is not supported: save it as CSV, as Weka's CSVSaver does",
    "vw": "in Vowpal Wabbit's format, which is not supported: write it as LIBSVM or JSON Lines, "
    "or pass --format csv if it is a table",
    "array": "one JSON array: write JSON Lines, with an object on each line, as jq -c '.[]' does",
}


def _format(text: Text) -> str:
    suffix = Path(text.source.name.lower().removesuffix(".gz")).suffix
    lines = (line.strip() for line in text.head)
    lines_of_data = [line for line in lines if line and not line.startswith(("#", "%", "//"))][:5]
    start = "".join(lines_of_data)
    if re.match(r'\[\s*\{\s*"', start):
        return "array"
    if suffix in (".jsonl", ".ndjson") or re.match(r'\{\s*"', start):
        return "jsonl"
    if start.lower().startswith("@relation"):
        return "arff"
    rows = [line.partition("#")[0].strip() for line in lines_of_data]
    is_table = suffix in (".csv", ".tsv") or not rows  # where 12:30 is a time of day
    if suffix == ".vw" or (not is_table and all(map(_WABBIT.match, rows))):
        return "vw"
    if any(map(_LABELLED.fullmatch, rows)) and any(map(str.isdigit, rows[0])):
        return "libsvm"
    return "libsvm" if not is_table and all(map(_UNLABELLED.fullmatch, rows)) else "csv"


def _table(reading: Reading, scratch: Path, options: Namespace, expected: Expected) -> Table:
    source = reading.source
    start, _ = next(source.pieces())
    is_parquet = start.startswith(b"PAR1") or source.path.suffix.lower() == ".parquet"
    if options.format == "parquet" or (is_parquet and not options.format):
        from kerceptron._cli.readers.parquet import Parquet

        if source.is_stream:  # its index is at its end
            source.keep(scratch / "whole", (piece for piece, _ in source.pieces()))
        return Parquet(reading)
    text = Text(source, options.encoding, options.skip or 0)
    empty = ValueError(
        f"{source.name} is empty" + " below the lines to --skip" * bool(options.skip)
    )
    if not text.head:
        raise empty
    kind = options.format or _format(text)
    if kind in _REFUSED:
        raise ValueError(f"{source.name} is {_REFUSED[kind]}")
    if kind == "jsonl":
        return JsonLines(reading, text, scratch)
    if kind == "libsvm":
        if source.is_stream and not (expected.inputs or options.width):
            say(f"reading all of {source.name} to find its width; with --width, rows need not wait")
            source.keep(scratch / "whole", (block.data for block in text.blocks(preview=False)))
            text = Text(source, "utf-8", 0)
        return Libsvm(reading, text, options, expected)
    known = {*map(name_key, [*expected.named, *expected.names])}
    layout = find_layout(text.head, options, reading.spelling, known)
    if layout is None:
        raise empty
    return Delimited(reading, text, layout)


@contextlib.contextmanager
def open_table(name: str, options: Namespace, expected: Expected) -> Iterator[Table]:
    with contextlib.ExitStack() as stack:
        descriptor = None
        if name == "-" and sys.stdin is None:
            raise ValueError("standard input is closed")
        if is_stream(name):
            file = sys.stdin if name == "-" else stack.enter_context(open(name, "rb"))
            descriptor = file.fileno()
        spelling = Spelling(options, expected.format)
        source = Source(name, descriptor, 1 if expected.inputs else _LINES_TO_JUDGE)
        scratch = stack.enter_context(scratch_folder())
        reading = Reading(source, spelling, options.command == "predict")
        yield _table(reading, scratch, options, expected)
