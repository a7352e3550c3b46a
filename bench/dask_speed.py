"""Dask: the speed of a second worker."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from bench import friedman
from bench.report import publish, table
from bench.tables import Split
from bench.timing import Work, best_seconds, figure
from kerceptron import MLKRegressor
from kerceptron.dask import fit

ROWS, TEST_ROWS, PARTITIONS = 5_000_000, 100_000, 8


def chunked(X: np.ndarray, y: np.ndarray, rows: Any) -> list[da.Array]:
    return [da.from_array(each, (rows, *each.shape[1:]), name=False) for each in (X, y)]


def _rmse(model: MLKRegressor, split: Split) -> float:
    return float(np.sqrt(np.mean((model.predict(split.X_test) - split.y_test) ** 2)))


def compare(split: Split, folder: Path) -> list[list[str]]:
    for name, array in zip(
        "Xy", chunked(*split[:2], len(split.y_train) // PARTITIONS), strict=True
    ):
        da.to_npy_stack(folder / name, array)
    X, y = (da.from_npy_stack(folder / name, mmap_mode=None) for name in "Xy")
    few = split.X_train[:8000], split.y_train[:8000]
    alone, together = MLKRegressor(random_state=0), MLKRegressor(random_state=0)

    def without_dask() -> Work:
        MLKRegressor(max_iter=2).fit(*few)
        return functools.partial(alone.fit, *split[:2])

    def on_workers(count: int) -> Work:
        cluster.scale(count)
        cluster.sync(cluster._correct_state)
        client.wait_for_workers(count)
        assert len(client.nthreads()) == count
        fit(MLKRegressor(max_iter=2), *chunked(*few, 1000))  # loads the compiled code
        return functools.partial(fit, together, X, y)

    contenders = {
        "`fit`, without Dask": without_dask,
        "One worker": functools.partial(on_workers, 1),
        "Two workers": functools.partial(on_workers, 2),
    }
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=folder,
        ) as cluster,
        Client(cluster) as client,
    ):
        seconds = best_seconds(contenders, repeats=1)
    # The number of workers does not change the model.
    errors = [f"{_rmse(model, split):.3f}" for model in (alone, together, together)]
    return [
        [name, figure(each), figure(seconds["One worker"] / each), error]
        for (name, each), error in zip(seconds.items(), errors, strict=True)
    ]


def run(data: Path | None) -> None:
    split = Split(*friedman.rows(ROWS), *friedman.rows(TEST_ROWS, seed=1))
    with tempfile.TemporaryDirectory() as folder:
        rows = compare(split, Path(folder))
    publish("dask_speed", table(["", "Seconds", "Speed against one worker", "RMSE"], rows))
