"""What each budget policy adds to the reference step."""

from pathlib import Path

from bench.timing import DTYPES, at_most, best_seconds, figure, publish_timings
from bench.workloads import learning, reference_steps

ROWS = 10_000
TARGETS = {"smallest": 1.5, "merge": 2}


def run(data: Path) -> None:
    rows = []
    for dtype in DTYPES:
        steps = reference_steps(data, dtype, ROWS)
        seconds = best_seconds({name: learning(steps, name) for name in ("oldest", *TARGETS)}, 15)
        for name, time in seconds.items():
            ratio = time / seconds["oldest"]
            cells = at_most(ratio, TARGETS[name], dtype) if name in TARGETS else ["", ""]
            rows.append([dtype, f'`"{name}"`', figure(1e6 * time / ROWS), *cells])
    publish_timings("policies", ["dtype", "Policy", "µs a row", "Times oldest", "Target"], rows)
