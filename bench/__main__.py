"""Run the studies: `python -m bench --data DIR [NAME ...]`.

A study is a module here that defines `run(data)`. Each gets a process of its own, held to one
thread, so that no study inherits another's threads, memory or imports.
"""

import argparse
import importlib
import multiprocessing
import os
import re
import sys
import time
from pathlib import Path

ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
    "NPROC": "1",  # the size of XLA's thread pools
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
}


def studies() -> list[str]:
    """Found by their text, so that one study runs without the others' dependencies."""
    return [
        path.stem
        for path in sorted(Path(__file__).parent.glob("*.py"))
        if re.search(r"^def run\(", path.read_text("utf-8"), re.MULTILINE)
    ]


def run_study(name: str, data: Path) -> None:
    importlib.import_module(f"bench.{name}").run(data)


def main() -> None:
    known = studies()
    parser = argparse.ArgumentParser(prog="scripts/bench", description="Run the benchmarks.")
    parser.add_argument("--data", type=Path, required=True, help="folder of NAME.csv.gz tables")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no study named {', '.join(unknown)}; choose from {', '.join(known)}")
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")

    os.environ.update(ONE_THREAD)
    # A spawned process finds its target by module name, and never imports a package's __main__.
    target = importlib.import_module("bench.__main__").run_study
    failed = []
    for name in options.names or known:
        start = time.perf_counter()
        process = multiprocessing.get_context("spawn").Process(
            target=target, args=(name, options.data.resolve())
        )
        process.start()
        process.join()
        if process.exitcode:
            failed.append(name)
        outcome = "FAILED" if process.exitcode else "done"
        print(f"\n{name}: {outcome} after {time.perf_counter() - start:.0f} s", flush=True)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
