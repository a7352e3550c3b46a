"""Ten million new rows through a budgeted, regularised network: memory and speed stay flat."""

import time
from pathlib import Path

import numpy as np
import psutil

from bench.timing import figure, publish_timings, verdict
from kerceptron import DualLayer, Network, kernels

INPUTS, BUDGET = 8, 256
MILLIONS, CALL_ROWS = 10, 10_000


def one_million(net: Network, rng: np.random.Generator) -> tuple[float, float, float]:
    """The resident MB afterwards, the median call's µs a row, and the RMSE before learning."""
    seconds, squared_errors = [], []
    for _ in range(1_000_000 // CALL_ROWS):
        X = rng.standard_normal((CALL_ROWS, INPUTS), np.float32)
        y = np.sin(X[:, 0] + X[:, 1] + net.n_samples_seen / 1e5) + np.tanh(X[:, 2] * X[:, 3])
        start = time.perf_counter()
        before = net.learn(X, y)[:, 0]
        seconds.append(time.perf_counter() - start)
        squared_errors.append(np.mean((before - y) ** 2) / y.var())
    return (
        psutil.Process().memory_info().rss / 1e6,
        1e6 * float(np.median(seconds)) / CALL_ROWS,
        float(np.sqrt(np.mean(squared_errors))),
    )


def run(data: Path) -> None:
    options = {"regularization": 1e-4, "budget": BUDGET}
    layers = [DualLayer(units, kernels.Gaussian(1 / 8), **options) for units in (8, 1)]
    net, rng = Network(layers, dtype="float32", seed=0), np.random.default_rng(0)
    _, second, *_, last = (one_million(net, rng) for _ in range(MILLIONS))
    if net.support_sizes != (BUDGET, BUDGET):
        raise AssertionError(f"the budgets should be full, but hold {net.support_sizes} points")
    limits = {"Resident memory, MB": 0.05, "µs a row": 0.2, "RMSE, in standard deviations": None}
    rows = []
    for (name, limit), early, late in zip(limits.items(), second, last, strict=True):
        change = late / early - 1
        target = verdict(f"within {limit:.0%}", abs(change) <= limit) if limit else ""
        rows.append([name, figure(early), figure(late), f"{change:+.1%}", target])
    publish_timings(
        "long_stream", ["", "Second million", "Tenth million", "Change", "Target"], rows
    )
