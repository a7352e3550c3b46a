"""`kerceptron predict`."""

import contextlib
import csv
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

import kerceptron
from kerceptron._cli.columns.matching import expected_by, match
from kerceptron._cli.columns.model_columns import ModelColumns
from kerceptron._cli.columns.rows import Reader, Rows
from kerceptron._cli.messages import counted, say
from kerceptron._cli.output import advance, as_text, check_writable, progress_bar
from kerceptron._cli.readers.opening import open_table
from kerceptron._cli.readers.table import column_names
from kerceptron._cli.scores import Score
from kerceptron._description import Array
from kerceptron._system.files import replacing

_MOST_EXPLAINED = 10_000  # inputs


def _write(file: IO[bytes], rows: Iterable[Sequence[Any]]) -> None:
    lines: list[str] = []
    # The writer quotes a carriage return only if its own lines end in one.
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    file.write("".join(f"{line[:-2]}\n" for line in lines).encode())
    file.flush()  # whatever reads a stream's predictions gets them as they are made


def _cells(column: Array) -> Iterable[Any]:
    return map(as_text, column.tolist()) if column.dtype.kind in "OU" else column.tolist()


def _matrix(reader: Reader, rows: Rows) -> Array:
    X = rows.X.plain_numbers(range(rows.X.shape[1]))
    for row, position in np.argwhere(np.isnan(X))[:1]:
        problem = "it has no value, which only an estimator can do without, not a Network"
        raise reader.table.refuse_cell(rows.numbers[row], reader.inputs[position].column, problem)
    return X


def _numbered(name: str, values: Array) -> dict[str, Array]:
    """A column for each target."""
    columns = values.reshape(len(values), -1).T
    return {f"{name}_{i}" if len(columns) > 1 else name: x for i, x in enumerate(columns, 1)}


def _shares(model: Any, rows: Rows) -> Iterable[tuple[str, Array]]:
    """A column for each input and the base, or with several outputs, one for each of those."""
    known, shares = ModelColumns.of_model(model), model.explain(rows.X)
    names = [*(f"share_{known.label(j)}" for j in range(known.inputs)), "base"]
    if shares.ndim == 3:
        outputs = known.classes or range(1, shares.shape[2] + 1)
        names = [f"{name}_{output}" for name in names for output in outputs]
    return zip(names, shares.reshape(len(shares), -1).T, strict=True)


def _answers(model: Any, rows: Rows, predicted: Array, options: Namespace) -> list[Any]:
    """Pairs of a name and a column."""
    pairs = list(_numbered("prediction", predicted).items())
    if options.probabilities:
        names = [f"probability_{label}" for label in model.classes_]
        pairs += zip(names, model.predict_proba(rows.X).T, strict=True)
    if options.interval is not None:
        bounds = model.predict_interval(rows.X, coverage=options.interval)
        pairs += (_numbered("lower", bounds[..., 0]) | _numbered("upper", bounds[..., 1])).items()
    if options.novelty:
        pairs.append(("novelty", model.novelty(rows.X)))
    if options.explain:
        pairs += _shares(model, rows)
    return pairs


def _check_offered(model: Any, options: Namespace) -> None:
    for flag, is_asked, method, kind in [
        ("--probabilities", options.probabilities, "predict_proba", "a classifier"),
        ("--interval", options.interval is not None, "predict_interval", "an MLKRegressor"),
        ("--novelty", options.novelty, "novelty", "an MLK estimator"),
        ("--explain", options.explain, "explain", "an MLK estimator"),
    ]:
        if is_asked and not hasattr(model, method):
            raise ValueError(f"{flag} needs {kind}, not a {type(model).__name__}")
    if options.explain and (inputs := getattr(model, "n_features_in_", 0)) > _MOST_EXPLAINED:
        raise ValueError(
            f"--explain writes a column for each input, up to {_MOST_EXPLAINED:,}, and the model "
            f"has {inputs:,}. Call explain from Python, on a few rows at a time"
        )


def run(options: Namespace) -> None:
    if options.output not in (None, "-"):
        used = [options.file, options.model]
        check_writable("--output", options.output, "a table of predictions", used)
    model = kerceptron.load(options.model)
    known = ModelColumns.of_model(model)
    is_network = isinstance(model, kerceptron.Network)
    _check_offered(model, options)
    with contextlib.ExitStack() as stack:
        expected = expected_by(known, options.id + options.target)
        table = stack.enter_context(open_table(options.file, options, expected))
        ids = table.find_all("--id", options.id)
        reader = match(table, known, table.find_all("--target", options.target), ids)
        file: IO[bytes] = sys.stdout.buffer
        if options.output not in (None, "-"):
            file = stack.enter_context(replacing(options.output))
        on_screen = file.isatty()  # where a bar would be mixed up with the rows
        bar = stack.enter_context(
            progress_bar("predicting", table.length, options.quiet or on_screen)
        )
        score, header = Score(reader), None
        for rows in reader.rows(copied=ids):
            predicted = model.predict(_matrix(reader, rows) if is_network else rows.X)
            score.add(rows, predicted)
            names, columns = zip(*_answers(model, rows, predicted, options), strict=True)
            if header is None:
                header = column_names([*names, *(table.names[column] for column in ids)])
                _write(file, [list(map(as_text, header))])
            _write(file, zip(*map(_cells, [*columns, *rows.copied]), strict=True))
            advance(bar, len(predicted), str(score) if score.rows else "")
        if header is None:
            raise ValueError(f"{table.source} has no rows")
        bar.total = bar.n
    if score.rows:
        labels = reader.named(reader.targets)
        say(f"error against {labels}: {score} over {counted(score.rows, 'row')}")
