"""How the reference step's time and memory grow with the rows and with the budget."""

import tracemalloc
from functools import partial
from pathlib import Path

from bench.report import publish, table
from bench.timing import (
    DTYPES,
    Contender,
    Work,
    at_most,
    best_seconds,
    figure,
    publish_timings,
    verdict,
)
from bench.workloads import learning, network, reference_steps

ROWS = 10_000


def in_turn(contender: Contender, count: int) -> Work:
    works = [contender() for _ in range(count)]
    return lambda: [work() for work in works]


def time_rows(data: Path, dtype: str) -> list[list[str]]:
    sizes = {"base": (ROWS, 256), "rows": (10 * ROWS, 256), "budget": (ROWS, 2560)}
    contenders = {
        name: learning(reference_steps(data, dtype, *size)) for name, size in sizes.items()
    }
    # A short run would slip between the machine's noisy spells more often than the long ones.
    seconds = best_seconds(contenders | {"base": partial(in_turn, contenders["base"], 10)})
    seconds["base"] /= 10
    rows = []
    for name, (count, budget) in sizes.items():
        target = {"rows": 11, "budget": 15}.get(name)
        cells = at_most(seconds[name] / seconds["base"], target, dtype) if target else ["", ""]
        rows.append([dtype, f"{count:,}", f"{budget:,}", figure(1e3 * seconds[name]), *cells])
    return rows


def scratch_megabytes(data: Path, rows: int, budget: int) -> float:
    """The peak of a float32 network and its `learn` on float64 rows, less the returned array."""
    start, given = (reference_steps(data, dtype, rows, budget) for dtype in DTYPES)
    tracemalloc.start()
    outputs = network(start).learn(given.X, given.Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - outputs.nbytes) / 1e6


def run(data: Path) -> None:
    header = ["dtype", "Rows", "Budget", "ms", "Times the first", "Target"]
    publish_timings("step_scaling", header, [r for dtype in DTYPES for r in time_rows(data, dtype)])

    fewer, more = (scratch_megabytes(data, count, 256) for count in (100_000, 1_000_000))
    rows = [
        ["100,000", 256, figure(fewer), ""],
        ["1,000,000", 256, figure(more), verdict("within 10% of the first", more <= 1.1 * fewer)],
        ["100,000", "2,560", figure(scratch_megabytes(data, 100_000, 2560)), ""],
    ]
    publish("step_memory", table(["Rows", "Budget", "Peak MB", "Target"], rows))
