"""How long a new user waits: for the README's first prediction, and for `kerceptron compile`."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import ONE_THREAD
from bench.report import ROOT, publish, table
from bench.timing import figure

IMPORTS = "import pandas; from kerceptron import MLKRegressor"
WARM_REPEATS = 3


def first_example() -> str:
    return re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]


def timed(folder: Path, cache: str, *arguments: str) -> tuple[float, float]:
    """The seconds until a new Python process prints its first line, and until it ends.

    It may use every core, as a user's does. Its compiled code goes to `cache` in `folder`.
    """
    environment = {name: value for name, value in os.environ.items() if name not in ONE_THREAD}
    environment["NUMBA_CACHE_DIR"] = str(folder / cache)
    command, began = [sys.executable, "-u", *arguments], time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        first_line = time.perf_counter() - began
        process.communicate()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return first_line, time.perf_counter() - began


def run(data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, example = Path(name), ("-c", first_example())
        # The first run leaves the bytecode that pip would have written.
        timed(folder, "unused", "-c", IMPORTS)
        compiling = timed(folder, "full", "-m", "kerceptron", "compile")[1]
        warm = min(timed(folder, "full", *example) for _ in range(WARM_REPEATS))
        cold = timed(folder, "empty", *example)
        importing = timed(folder, "unused", "-c", IMPORTS)[1]
    seconds = {
        "The README's first prediction, from an empty cache": cold[0],
        "Its whole first example": cold[1],
        "`kerceptron compile`, from an empty cache": compiling,
        "The README's first prediction, after that": warm[0],
        "Only importing pandas and `MLKRegressor`": importing,
    }
    rows = [[title, figure(each)] for title, each in seconds.items()]
    publish("start_up", table([f"A new process, on {os.cpu_count()} cores", "Seconds"], rows))
