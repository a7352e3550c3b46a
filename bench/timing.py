"""How the speed studies time things, and check that they agree."""

import functools
import gc
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

DTYPES = ("float32", "float64")
TOLERANCE = {"float32": 1e-3, "float64": 1e-9}

# A contender sets up fresh state, off the clock, and returns the work to time. The work returns
# its answer, or a function that fetches the answer once the clock has stopped.
Work = Callable[[], Any]
Contender = Callable[[], Work]


def stateless(function: Callable[..., Any], *args: Any, **options: Any) -> Contender:
    return lambda: functools.partial(function, *args, **options)


def answer(contender: Contender) -> np.ndarray:
    result = contender()()
    return np.asarray(result() if callable(result) else result)


def best_seconds(contenders: Mapping[str, Contender], repeats: int = 7) -> dict[str, float]:
    """Each one's best time. They take turns, so that a slow spell of the machine hits them all."""
    best = dict.fromkeys(contenders, math.inf)
    for _ in range(repeats):
        for name, contender in contenders.items():
            work = contender()
            gc.disable()
            start = time.perf_counter()
            work()
            best[name] = min(best[name], time.perf_counter() - start)
            gc.enable()
    return best


def race(
    contenders: Mapping[str, Contender],
    rows: int,
    tolerance: float,
    *,
    compared: int | None = None,
    repeats: int = 7,
) -> dict[str, float]:
    """µs a row, once every answer has matched the first one's, relative to its largest value.

    Where rounding differences grow from row to row, only the first `compared` rows must match.
    """
    answers = {name: answer(contender)[:compared] for name, contender in contenders.items()}
    first, expected = next(iter(answers.items()))
    for name, found in answers.items():
        gap = np.abs(found - expected).max() / np.abs(expected).max()
        if found.shape != expected.shape or found.dtype != expected.dtype or not gap <= tolerance:
            raise AssertionError(
                f"{name} gives {found.dtype} {found.shape} and {first} {expected.dtype} "
                f"{expected.shape}, which differ by {gap:.2g}; the tolerance is {tolerance:g}"
            )
    return {name: 1e6 * best / rows for name, best in best_seconds(contenders, repeats).items()}


def fastest_variants(times: Mapping[str, float]) -> dict[str, float]:
    """Keep the best of each peer's variants, which are named `peer/variant`."""
    best: dict[str, float] = {}
    for name, value in times.items():
        peer = name.partition("/")[0]
        best[peer] = min(value, best.get(peer, math.inf))
    return best


def figure(value: float) -> str:
    """Three significant digits, or a whole number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
