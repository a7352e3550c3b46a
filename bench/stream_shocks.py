"""Generated streams that change abruptly or bring a burst of wild values: how soon is all well?"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.report import publish, table
from bench.workloads import law
from kerceptron import MLKRegressor

BEFORE, AFTER, WINDOW, COLUMNS, NOISE = 50_000, 30_000, 200, 6, 0.1
SEEDS = range(3)
RECOVERED = 0.25  # the RMSE of a window, in standard deviations; a calm model has about half of it
Shock = Callable[[np.ndarray, np.ndarray], Any]  # changes the later rows and their targets in place


def _assign(view: np.ndarray, values: Any) -> None:
    view[...] = values


SHOCKS: dict[str, Shock] = {
    "The target changes sign": lambda X, y: _assign(y, -y),
    "Other columns take over": lambda X, y: _assign(y, y - law(X) + law(X[:, ::-1])),
    "One term changes": lambda X, y: _assign(y, y - 2 * np.sin(2 * X[:, 0])),
    "The target rises by 3 deviations": lambda X, y: _assign(y, y + 3 * y.std()),
    "The target rises by 1,000": lambda X, y: _assign(y, y + 1000),
    "A column changes its unit": lambda X, y: _assign(X[:, 0], 100 + 20 * X[:, 0]),
    "10 targets of 10⁹": lambda X, y: _assign(y[:10], 1e9),
    "20 targets of 9999": lambda X, y: _assign(y[:20], 9999),
    "300 targets of noise, times 10⁶": lambda X, y: _assign(y[:300], 1e6 * X[300:600, 5]),
    "50 rows whose inputs are all 10⁹": lambda X, y: _assign(X[:50], 1e9),
}


def rows_to_recover(model: Any, shock: Shock, rng: np.random.Generator) -> float:
    """The first row of the first window that is good again."""
    X = rng.normal(size=(AFTER, COLUMNS))
    y = law(X) + NOISE * rng.normal(size=AFTER)
    spread = y.std()
    shock(X, y)
    squares = (model.predict_then_fit(X, y) - y) ** 2
    windows = np.lib.stride_tricks.sliding_window_view(squares, WINDOW).mean(axis=1)
    good = np.flatnonzero(windows < (RECOVERED * spread) ** 2)
    return good[0] if len(good) else np.inf


def recoveries(**options: Any) -> np.ndarray:
    """The median over the seeds, for each shock."""
    found = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(BEFORE, COLUMNS))
        y = law(X) + NOISE * rng.normal(size=BEFORE)
        calm = MLKRegressor(random_state=seed, **options).partial_fit(X, y)
        found.append([rows_to_recover(copy.deepcopy(calm), each, rng) for each in SHOCKS.values()])
    return np.median(found, axis=0)


def run(data: Path | None) -> None:
    columns = zip(SHOCKS, recoveries(), recoveries(replay=0), strict=True)
    rows = [
        [title, *(f"{rows:,.0f}" if rows < np.inf else f"Over {AFTER:,}" for rows in found)]
        for title, *found in columns
    ]
    publish("stream_shocks", table(["Shock", "Rows to recover", "With `replay=0`"], rows))
