"""Two whole training steps beside C with intrinsics that computes the same."""

from functools import partial
from pathlib import Path

from bench import workloads
from bench.peers import in_c
from bench.report import publish, table
from bench.timing import DTYPES, TOLERANCE, fastest_variants, figure, race

ROWS = 5000
STEPS = {
    "A linear layer under moving points": (workloads.moving_learning, in_c.moving_learning),
    "The reference step": (workloads.learning, in_c.learning),
}


def run(data: Path | None) -> None:
    rows = []
    for title, (ours, theirs) in STEPS.items():
        for dtype in DTYPES:
            steps = workloads.reference_steps(data, dtype, ROWS)
            contenders = {"Kerceptron": ours(steps)}
            contenders |= {f"C/{x}": partial(theirs, steps, x) for x in in_c.instruction_sets()}
            times = race(contenders, ROWS, TOLERANCE[dtype], compared=200, repeats=100)
            library, c = fastest_variants(times).values()
            rows.append([title, dtype, figure(library), figure(c), figure(library / c)])
    publish("whole_step", table(["Network", "dtype", "Kerceptron, µs", "C, µs", "Times C"], rows))
