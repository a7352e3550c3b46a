"""A default stream's time and memory at a usual load and at ten times it."""

import collections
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
USUAL = {"Rows": 1_000_000, "Ids": 100_000, "Labels waiting": 10_000}
ID_ROWS, SERVED_ROWS = 2_000_000, 500_000
LARGE_CALL, SMALL_CALL = 20_000, 1000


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


def many_waiting(model: MLKRegressor, delay: int) -> list[float]:
    """A row's time is that of predicting it and, `delay` rows later, learning it."""
    batches, waiting, times = _batches(SERVED_ROWS, SMALL_CALL), collections.deque(), []
    model.partial_fit(*next(batches))
    for X, y in batches:
        predicting = _microseconds(model.predict, X)
        waiting.append((X, y))
        if len(waiting) * SMALL_CALL > delay:
            times.append(predicting + _microseconds(model.partial_fit, *waiting.popleft()))
    return times


LOADS = {"Rows": many_rows, "Ids": many_ids, "Labels waiting": many_waiting}


def measure(load: str, amount: int) -> list[str]:
    model = MLKRegressor(random_state=0)
    times = LOADS[load](model, amount)
    resident = psutil.Process().memory_info().rss
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.npz"), checkpoint=True)
        saved = path.stat().st_size
    served = model.stream_report_["served_rows"] / model.n_samples_seen_
    figures = np.median(times[len(times) // 2 :]), resident / 1e6, saved / 1e6
    return [load, f"{amount:,}", *map(figure, figures), f"{served:.0%}" if served else "–"]


def run(data: Path | None) -> None:
    context = multiprocessing.get_context("spawn")
    # A process for each line, so that none inherits another's memory.
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        rows = [
            pool.submit(measure, load, factor * usual).result()
            for load, usual in USUAL.items()
            for factor in (1, 10)
        ]
    header = ["Load", "Amount", "µs a row", "Resident MB", "Checkpoint, MB", "Answers found"]
    publish("ten_times_the_load", table(header, rows))
