"""Dask: what learning in parallel costs in error, and how often the copies should combine."""

from pathlib import Path

import dask
import numpy as np

from bench import tables
from bench.dask_speed import chunked
from bench.report import publish, table
from bench.workloads import mlk
from kerceptron import MLKClassifier
from kerceptron.dask import fit

PARTITIONS = 4
COMBINE_EVERY = {"250": 250, "4,000": 4000, "auto": "auto"}


def letter_error(data: Path | None, every: int | str, *, is_sorted: bool) -> float:
    errors = []
    for seed, split in zip(tables.SEEDS, tables.splits(data, "letter"), strict=True):
        X, y = split[:2]
        order = np.argsort(y, kind="stable") if is_sorted else np.arange(len(y))
        parts = chunked(X[order], y[order], len(y) // PARTITIONS)
        model = fit(MLKClassifier(random_state=seed), *parts, combine_every=every)
        errors.append(tables.error("letter", split, model.predict(split.X_test)))
    return float(np.mean(errors))


def run(data: Path | None) -> None:
    with dask.config.set(scheduler="sync"):  # the scheduler does not change the model
        rows = [
            [title, *(f"{letter_error(data, every, is_sorted=x):.2f}" for x in (False, True))]
            for title, every in COMBINE_EVERY.items()
        ]
    alone = f"{tables.mean_error(mlk(), data, 'letter'):.2f}"
    header = ["`combine_every`", "letter, shuffled (%)", "letter, sorted (%)"]
    publish("dask_error", table(header, [*rows, ["One machine", alone, alone]]))
