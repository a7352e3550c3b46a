"""`kerceptron train` beside Vowpal Wabbit: whole processes, one pass in file order."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import kerceptron
from bench import friedman, report
from bench.timing import figure

ROWS, TEST_ROWS = 1_500_000, 50_000
# Vowpal Wabbit's models: their options, and the rates that each tries on a tenth of the rows.
VW_MODELS = {"linear": ((), (0.5, 2, 8, 32)), "`--nn 32`": (("--nn", 32), (1, 2, 4, 8))}
NAMES = [f"x{i}" for i in range(10)]

# A child starts with its parent's peak memory, so a small process stands in between.
METER = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
output = subprocess.run(sys.argv[1:], check=True, stdout=subprocess.PIPE, text=True).stdout
seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print(json.dumps([seconds, used.ru_utime + used.ru_stime, megabytes, output]))
"""
# Given a file, Vowpal Wabbit parses and learns in its own native loop, as its command does.
VW = """
import sys, vowpalwabbit
model = vowpalwabbit.Workspace(arg_list=[*sys.argv[1:], "--quiet"])
print("RMSE", (model.get_sum_loss() / model.get_weighted_examples()) ** 0.5)
model.finish()
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    @property
    def rmse(self) -> float:
        return float(re.findall(r"RMSE (\S+)", self.output)[0])


def measure(*arguments: object) -> Run:
    command = [sys.executable, "-c", METER, sys.executable, *map(str, arguments)]
    return Run(*json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def write(stem: Path, X: np.ndarray, y: np.ndarray) -> None:
    """The same digits as CSV and for Vowpal Wabbit, where numbered features hash fastest."""
    csv_row = ",".join(["%.6f"] * 11) + "\n"
    vw_row = "%.6f | " + " ".join(f"{i}:%.6f" for i in range(10)) + "\n"
    with open(stem.with_suffix(".csv"), "w") as csv, open(stem.with_suffix(".vw"), "w") as vw:
        csv.write(",".join([*NAMES, "y"]) + "\n")
        for start in range(0, len(y), 50_000):
            inputs, target = X[start : start + 50_000], y[start : start + 50_000]
            csv.write(csv_row * len(target) % tuple(np.column_stack([inputs, target]).flat))
            vw.write(vw_row * len(target) % tuple(np.column_stack([target, inputs]).flat))


def ours(stem: Path, *options: str) -> Run:
    files = [stem.with_suffix(".csv"), "--model", stem.with_suffix(".npz")]
    return measure("-m", "kerceptron", "train", *files, "--quiet", *options)


def theirs(stem: Path, *options: object) -> Run:
    files = ["-d", stem.with_suffix(".vw"), "-f", stem.with_suffix(".model")]
    return measure("-c", VW, *options, *files)


def compare(folder: Path, rows: int) -> str:
    large, small, test = folder / "large", folder / "small", folder / "test"
    X, y = friedman.rows(rows)
    write(large, X, y)
    write(small, X[: rows // 10], y[: rows // 10])
    write(test, *friedman.rows(TEST_ROWS, seed=1))
    ours(test, "--keep-order")  # fills Numba's cache

    our = ours(large, "--keep-order")
    held_out = pd.read_csv(test.with_suffix(".csv"))
    predicted = kerceptron.load(large.with_suffix(".npz")).predict(held_out[NAMES])
    our_test = float(np.sqrt(np.mean((predicted - held_out["y"]) ** 2)))
    runs = {"`kerceptron train --keep-order`": (our, our_test)}
    for title, (options, rates) in VW_MODELS.items():
        rate = min(rates, key=lambda rate: theirs(small, *options, "-l", rate).rmse)
        their = theirs(large, *options, "-l", rate)
        saved = ["-i", large.with_suffix(".model"), "--testonly"]
        their_test = measure("-c", VW, *saved, "-d", test.with_suffix(".vw")).rmse
        runs[f"Vowpal Wabbit, {title}, `-l {rate}`"] = (their, their_test)
    peaks = {
        "In file order": (ours(small, "--keep-order").megabytes, our.megabytes),
        "Shuffled": (ours(small, "--passes=1").megabytes, ours(large, "--passes=1").megabytes),
    }

    speed = report.table(
        ["", "Seconds", "Times ours", "Processor seconds", "Running RMSE", "Test RMSE", "Peak MB"],
        [
            [
                name,
                *map(figure, (run.seconds, run.seconds / our.seconds, run.cpu_seconds)),
                f"{run.rmse:.3f}",
                f"{tested:.3f}",
                f"{run.megabytes:.0f}",
            ]
            for name, (run, tested) in runs.items()
        ],
    )
    memory = report.table(
        ["Peak MB", "A tenth of the rows", "All rows"],
        [[order, f"{least:.0f}", f"{most:.0f}"] for order, (least, most) in peaks.items()],
    )
    return f"{speed}\n\n{memory}\n\nThe file has {rows:,} rows."


def run(data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report.publish("command_line", compare(Path(folder), ROWS))
