"""Real streams as a service meets them, beside its peers, and what a small model costs."""

import functools
import time
import tracemalloc
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

from bench import datasets
from bench.peers import online
from bench.report import publish, table
from bench.streams import late_error
from bench.timing import best_seconds, figure, stateless
from kerceptron import MLKRegressor

SETTINGS: dict[str, dict[str, Any]] = {"Default": {}, "`replay=0.5`": {"replay": 0.5}}
PEERS = ("Vowpal Wabbit", "LightGBM, refitted")
REFITS_FOR_ONE_TIMED = 18
REPEATS = 3


def _our_seconds(stream: datasets.Dataset, options: dict[str, Any]) -> float:
    began = time.process_time()
    late_error(stream, **options)
    return time.process_time() - began


def stream_times(data: Path | None, name: str) -> list[float]:
    stream = datasets.load(data, name)
    ours = [min(_our_seconds(stream, x) for _ in range(REPEATS)) for x in SETTINGS.values()]
    refitting = online.refitting_seconds(data, name, REFITS_FOR_ONE_TIMED)
    seconds = [*ours, online.vowpal_wabbit_late(data, name)[1], refitting]
    return [1e6 * each / len(stream.y) for each in seconds]


def _small_model(X: np.ndarray) -> MLKRegressor:
    first, second = np.array_split(X, 2)
    model = MLKRegressor(random_state=0).partial_fit(first, first[:, 0])
    model.predict(second)
    return model.partial_fit(second, second[:, 0])


def small_model_costs(rows: int) -> list[str]:
    X = np.random.default_rng(0).normal(size=(rows, 8))
    seconds = best_seconds({"ours": stateless(_small_model, X)})["ours"]
    tracemalloc.start()
    model = _small_model(X)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return [f"{model.n_samples_seen_:,}", figure(1e3 * seconds), figure(size / 1e6)]


def run(data: Path | None) -> None:
    costs = map(small_model_costs, (200, 50_000))
    publish("small_models", table(["Rows of 8 numbers", "ms", "MB"], costs))
    names = [*datasets.STREAMS, *datasets.KEYED_STREAMS]
    times = dict(zip(names, map(functools.partial(stream_times, data), names), strict=True))
    times["Geometric mean"] = gmean(list(times.values())).tolist()
    lines = ([name, *map(figure, each)] for name, each in times.items())
    publish("service", table(["µs a row", *SETTINGS, *PEERS], lines))
