"""Run the studies: `python -m bench [--data DIR] [--only KIND] [NAME ...]`.

A study is a module here that defines `run(data)`. Each gets a process of its own, held to one
thread, so that no study inherits another's threads, memory or imports. Without `--data`, `data`
is None. A study ends at the first file that it lacks, so it does its generated parts first.
"""

import argparse
import importlib
import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bench import ONE_THREAD, MissingDataError, report

# Each kind has its most important studies first. Those of errors read no clock, so they can run
# side by side.
STUDIES = {
    "times": (
        *("service", "large_calls", "one_row", "whole_step", "prediction", "fit_time", "start_up"),
        *("command_line", "ten_times_the_load", "reference_step", "partial_fit", "explain_speed"),
        *("onnx_latency", "mlp", "catalogue", "dask_speed", "cost", "deep_cost"),
    ),
    "errors": (
        *("fresh_data", "against_boosting", "streams", "intervals", "sparse", "against_svm"),
        *("novelty", "stream_shocks", "shapley", "dask_error", "budgets", "rbf", "depth"),
        *("one_pass", "kafbox", "ablation"),
    ),
}


class Outcome(NamedTuple):
    name: str
    failed: bool
    lack: str | None  # the data for want of which it ended


def run_study(name: str, data: Path | None, lacks: Any) -> None:
    try:
        importlib.import_module(f"bench.{name}").run(data)
    except MissingDataError as error:
        lacks.put(f"{'the rest of ' if report.published else ''}{name}: {error}")


def in_own_process(data: Path | None, name: str) -> Outcome:
    # A spawned process finds its target by module name, and never imports a package's __main__.
    target = importlib.import_module("bench.__main__").run_study
    context = multiprocessing.get_context("spawn")
    lacks, start = context.SimpleQueue(), time.perf_counter()
    process = context.Process(target=target, args=(name, data, lacks))
    process.start()
    process.join()
    outcome = Outcome(name, bool(process.exitcode), None if lacks.empty() else lacks.get())
    word = "FAILED" if outcome.failed else "out of data" if outcome.lack else "done"
    print(f"\n{name}: {word} after {time.perf_counter() - start:.0f} s", flush=True)
    return outcome


def parse() -> argparse.Namespace:
    known = [name for names in STUDIES.values() for name in names]
    parser = argparse.ArgumentParser(prog="scripts/bench", description="Run the benchmarks.")
    parser.add_argument("--data", type=Path, help="the folder that bench/RESULTS.md describes")
    parser.add_argument("--only", choices=STUDIES, help="run one kind of study")
    parser.add_argument("--jobs", type=int, default=2, help="studies of errors at a time (2)")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no study named {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def main() -> None:
    options = parse()
    os.environ.update(ONE_THREAD)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # whole processes are timed as installed
    run = partial(in_own_process, options.data and options.data.resolve())
    outcomes: list[Outcome] = []
    for kind in [options.only] if options.only else STUDIES:
        names = [name for name in options.names or STUDIES[kind] if name in STUDIES[kind]]
        with ThreadPoolExecutor(options.jobs if kind == "errors" else 1) as pool:
            outcomes += pool.map(run, names)
    if lacks := [outcome.lack for outcome in outcomes if outcome.lack]:
        print("\nSkipped (bench/RESULTS.md says how to get the data):", *lacks, sep="\n  ")
    if failed := [outcome.name for outcome in outcomes if outcome.failed]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
