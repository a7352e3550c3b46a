"""The reference step, two dual layers with full budgets, beside every same-algorithm peer."""

from pathlib import Path

from bench.peers.lineup import UNROLLED, step_times
from bench.timing import DTYPES, at_least, figure, publish_timings
from bench.workloads import reference_steps

TARGETS = {"JAX scan": 4, UNROLLED: 4, "NumPy": 30}


def run(data: Path) -> None:
    rows = []
    for dtype in DTYPES:
        times = step_times(reference_steps(data, dtype, 10_000), repeats=15, unrolled=True)
        ours = times.pop("Kerceptron")
        rows.append([dtype, "Kerceptron", figure(ours), "", ""])
        for peer, time in times.items():
            lead = at_least(time / ours, TARGETS.get(peer, 1), dtype)
            rows.append([dtype, peer, figure(time), *lead])
    publish_timings("reference_step", ["dtype", "", "µs a row", "Times ours", "Target"], rows)
