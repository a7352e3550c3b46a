"""What a row of a default stream costs, and that ten million rows with new ids do not raise it."""

import copy
import functools
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from bench.timing import Contender, best_seconds, figure, publish_timings
from kerceptron import MLKClassifier, MLKRegressor

COLUMNS, AGE, TIMED = 16, 50_000, 20_000
CALL_ROWS, CALLS_A_MILLION, MOST_CATEGORIES = 50_000, 20, 100_000
VISITS = 4  # of each id, before it is gone for good


def law(X: np.ndarray) -> np.ndarray:
    return np.sin(2 * X[:, 0]) + np.tanh(X[:, 1] * X[:, 2]) + np.abs(X[:, 3]) / 2


def row_times(kind: Any, variants: dict[str, dict[str, Any]]) -> dict[str, float]:
    """µs a row in one large call, of a model that is no longer young."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(AGE + TIMED, COLUMNS))
    y = law(X) + 0.3 * rng.normal(size=len(X))
    y = y > np.median(y) if kind is MLKClassifier else y

    def contender(options: dict[str, Any]) -> Contender:
        aged = kind(random_state=0, **options).partial_fit(X[:AGE], y[:AGE])
        return lambda: functools.partial(copy.deepcopy(aged).partial_fit, X[AGE:], y[AGE:])

    seconds = best_seconds({title: contender(each) for title, each in variants.items()}, 30)
    return {title: 1e6 * each / TIMED for title, each in seconds.items()}


def learn_next(model: Any, call: int) -> tuple[float, float]:
    """Returns the µs a row, and the RMSE before learning."""
    rng = np.random.default_rng(call)
    X = rng.normal(size=(CALL_ROWS, 6))
    ids = np.arange(CALL_ROWS // VISITS) + call * CALL_ROWS
    codes = rng.integers(len(ids), size=CALL_ROWS)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    frame["id"] = np.array([f"id{each}" for each in ids], object)[codes]
    start = time.perf_counter()
    before = model.predict_then_fit(frame, law(X) + 0.1 * rng.normal(size=CALL_ROWS))
    seconds = time.perf_counter() - start
    return 1e6 * seconds / CALL_ROWS, float(np.sqrt(np.mean((before - law(X)) ** 2)))


def endless_rows() -> list[list[str]]:
    model = MLKRegressor(max_categories=MOST_CATEGORIES, random_state=0)
    early, late, repeated = [], [], []
    for call in range(10 * CALLS_A_MILLION):
        million = call // CALLS_A_MILLION
        if call == CALLS_A_MILLION:
            young = copy.deepcopy(model)
        found = *learn_next(model, call), psutil.Process().memory_info().rss / 1e6
        if million == 1:
            early.append(found)
        elif million == 9:
            late.append(found)
            # The copy repeats the second million in turns with the tenth, to meet the same noise.
            repeated.append(learn_next(young, call - 8 * CALLS_A_MILLION))
    early_time, early_error = np.median(repeated, axis=0)
    late_time, late_error, late_memory = np.median(late, axis=0)
    figures = {
        "Resident memory, MB": (np.median(early, axis=0)[2], late_memory),
        "µs a row": (early_time, late_time),
        "RMSE": (early_error, late_error),
    }
    return [[title, *map(figure, pair)] for title, pair in figures.items()]


def run(data: Path | None) -> None:
    variants: dict[str, dict[str, Any]] = {"Default": {}, "`replay=0`": {"replay": 0}}
    rows = [
        [f"`{kind.__name__}`", *map(figure, row_times(kind, variants).values())]
        for kind in (MLKRegressor, MLKClassifier)
    ]
    publish_timings("stream_cost", ["µs a row", *variants], rows)
    publish_timings("endless_stream", ["", "Second million", "Tenth million"], endless_rows())
