"""A default stream's time and memory at a usual load and at ten times it."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from bench.report import publish, table
from bench.timing import figure
from bench.workloads import law
from kerceptron import MLKRegressor

COLUMNS = 16
USUAL = {"Rows": 1_000_000, "Ids": 100_000}
ID_ROWS, LARGE_CALL = 2_000_000, 20_000


def _batches(rows: int, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    for _ in range(rows // size):
        X = rng.normal(size=(size, COLUMNS))
        yield X, law(X) + 0.3 * rng.normal(size=size)


def _microseconds(call: Callable[..., Any], X: Any, *rest: Any) -> float:
    began = time.perf_counter()
    call(X, *rest)
    return 1e6 * (time.perf_counter() - began) / len(X)


def many_rows(model: MLKRegressor, rows: int) -> list[float]:
    return [_microseconds(model.partial_fit, X, y) for X, y in _batches(rows, LARGE_CALL)]


def many_ids(model: MLKRegressor, ids: int) -> list[float]:
    """Each id has its own effect on the target, and all come equally often."""
    rng, times = np.random.default_rng(1), []
    codes = rng.permutation(np.arange(ID_ROWS, dtype=np.int32) % ids).reshape(-1, LARGE_CALL)
    for (X, y), some in zip(_batches(ID_ROWS, LARGE_CALL), codes, strict=True):
        frame = pd.DataFrame(X).add_prefix("x").assign(id=[f"id{code}" for code in some.tolist()])
        times.append(_microseconds(model.partial_fit, frame, y + np.sin(some)))
    return times


LOADS = {"Rows": many_rows, "Ids": many_ids}


def measure(load: str, amount: int) -> list[str]:
    model = MLKRegressor(random_state=0)
    times = LOADS[load](model, amount)
    resident = psutil.Process().memory_info().rss
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"), checkpoint=True)
        saved = path.stat().st_size
    figures = np.median(times[len(times) // 2 :]), resident / 1e6, saved / 1e6
    return [load, f"{amount:,}", *map(figure, figures)]


def run(data: Path | None) -> None:
    context = multiprocessing.get_context("spawn")
    # A process for each line, so that none inherits another's memory.
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        rows = [
            pool.submit(measure, load, factor * usual).result()
            for load, usual in USUAL.items()
            for factor in (1, 10)
        ]
    header = ["Load", "Amount", "µs a row", "Resident MB", "Checkpoint, MB"]
    publish("ten_times_the_load", table(header, rows))
