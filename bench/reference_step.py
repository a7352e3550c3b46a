"""The reference step, two dual layers with full budgets, beside every same-algorithm peer."""

from pathlib import Path

from bench.peers.lineup import PEERS, step_times
from bench.timing import DTYPES, at_least, figure, publish_timings
from bench.workloads import reference_steps

TARGETS = {"JAX scan": 4, "NumPy": 30}


def run(data: Path) -> None:
    rows = []
    for dtype in DTYPES:
        times = step_times(reference_steps(data, dtype, 4000), unrolls=(1, 4, 8), repeats=5)
        rows.append([dtype, "Kerceptron", figure(times["Kerceptron"]), "", ""])
        for peer in PEERS:
            lead = at_least(times[peer] / times["Kerceptron"], TARGETS.get(peer, 1), dtype)
            rows.append([dtype, peer, figure(times[peer]), *lead])
    publish_timings("reference_step", ["dtype", "", "µs a row", "Times ours", "Target"], rows)
