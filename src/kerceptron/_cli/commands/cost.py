"""`kerceptron cost`: `compare_cost` on a file, or on generated rows."""

from argparse import Namespace
from typing import Any

import numpy as np

import kerceptron
from kerceptron import kernels
from kerceptron._cli.messages import counted, say
from kerceptron._cli.output import check_picture, check_writable, new_figure, save_figure


def _kernels(options: Namespace) -> list[kernels.Kernel]:
    if options.kernel == "gaussian" and options.degree:
        raise ValueError("--degree is for --kernel polynomial")
    if options.kernel == "polynomial" or options.degree:
        return [kernels.Polynomial(degree, options.gamma, 1.0) for degree in options.degree or [2]]
    return [kernels.Gaussian(options.gamma)]


def _one_hot(X: Any) -> Any:
    from kerceptron._columns.sources import as_source
    from kerceptron._model import one_hot

    schema = one_hot.first_schema(as_source(X), whole_table=True)
    cells = schema.read(X, "cost").take(slice(None)).T
    pairs = zip(cells[..., None], one_hot.sizes(schema), strict=True)
    return (
        np.hstack([codes // 1 == np.arange(size) if size else codes for codes, size in pairs]) * 1.0
    )


def _read(options: Namespace) -> dict[str, Any]:
    """A shuffled sample of the file, with a column for each category."""
    from kerceptron._cli.columns.rows import joined  # generated data needs no extra
    from kerceptron._cli.columns.survey import survey
    from kerceptron._cli.readers.opening import open_table
    from kerceptron._cli.readers.table import Expected

    named = [*options.target, *options.ignore, *options.categorical]
    with open_table(options.file, options, Expected(named)) as table:
        reader = survey(table, options, takes_words=False)
        inputs, targets, wanted = [], [], options.rows
        if len(reader.targets) > 1:
            raise ValueError("cost takes one --target")
        for batch in reader.rows(None if options.keep_order else options.seed, learning=True):
            rows = batch.take(batch.labelled).take(slice(wanted))
            inputs.append(rows.X)
            targets.append(rows.y)
            if not (wanted := wanted - len(rows.y)):
                break
        task = "regression" if reader.classes is None else "classification"
        sample = counted(options.rows - wanted, "row")
        say(f"{task} of {reader.named(reader.targets)}, on {sample}")
    return {"X": _one_hot(joined(inputs)), "y": np.concatenate(targets), "task": task}


def _draw(comparison: Any, name: str) -> None:
    from kerceptron import plot

    settings = sorted({row["setting"] for row in comparison.rows})
    figure = new_figure(14, 4.6 * len(settings))
    grid = figure.subplots(len(settings), 2, squeeze=False)
    for setting, (left, right) in zip(settings, grid, strict=True):
        plot.cost_curves(comparison, setting=setting, ax=left)
        plot.error_against_cost(comparison, setting=setting, ax=right)
    save_figure(figure, name)


def run(options: Namespace) -> None:
    if options.output:
        check_writable("--output", options.output, "a table of costs", [options.file])
    if options.plot:
        check_picture("--plot", options.plot, [options.file, options.output])
    if options.file is None and (options.target or options.ignore or options.categorical):
        raise ValueError("--target, --ignore and --categorical name the columns of a FILE")
    chosen = {
        name: value
        for name in ("hidden", "inputs", "budgets", "n_features", "repeats", "max_seconds", "task")
        if (value := getattr(options, name)) is not None
    }
    kernel = _kernels(options)
    if options.file is not None:
        chosen |= _read(options)
    comparison = kerceptron.compare_cost(
        kernel=kernel,
        rows=options.rows,
        shuffle=not options.keep_order,
        seed=options.seed,
        **chosen,
    )
    print(comparison)
    if options.output:
        comparison.to_csv(options.output)
    if options.plot:
        _draw(comparison, options.plot)
