"""Training steps of dual layers with full budgets, beside every peer that runs the same steps."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from bench.peers import in_jax, in_numba, in_numpy, in_torch
from bench.report import publish, table
from bench.timing import DTYPES, TOLERANCE, fastest_variants, figure, race
from bench.workloads import COMPARED_ROWS, Steps, learning, one_layer_steps, reference_steps

ROWS, LARGE_ROWS, REPEATS = 3000, 200, 3
LARGE_SHAPES = ((32, 64, 8192), (256, 8, 8192))  # inputs, units, points
PEERS = {"Plain njit": in_numba, "NumPy": in_numpy, "PyTorch": in_torch}
# An internal option, with which XLA compiles a whole loop as one function.
WHOLE_LOOP = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"


def step_times(steps: Steps) -> list[float]:
    """µs a row: ours, JAX's, and those of `PEERS`."""
    contenders = {"Kerceptron": learning(steps)}
    contenders |= {f"JAX/{axis}": partial(in_jax.learning, steps, axis) for axis in (0, 1)}
    contenders |= {name: partial(peer.learning, steps) for name, peer in PEERS.items()}
    tolerance = TOLERANCE[steps.X.dtype.name]
    times = race(contenders, len(steps.X), tolerance, compared=COMPARED_ROWS, repeats=REPEATS)
    return list(fastest_variants(times).values())


def run(data: Path | None) -> None:
    cases = {("The reference step", x): reference_steps(data, x, ROWS) for x in DTYPES}
    for inputs, units, points in LARGE_SHAPES:
        steps = one_layer_steps(inputs, units, points, "float32", LARGE_ROWS)
        cases[f"{inputs} → {units}, on {points:,} points", "float32"] = steps
    times = []
    for flag in ("", WHOLE_LOOP):  # XLA reads its flags once in a process
        os.environ["XLA_FLAGS"] += f" {flag}"
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            times.append(list(pool.map(step_times, cases.values())))
    rows = [
        [*case, *map(figure, (ours, *theirs, min(theirs) / ours))]
        for case, (ours, *theirs) in zip(cases, np.min(times, axis=0), strict=True)
    ]
    header = ["Network", "dtype", "Kerceptron", "JAX scan", *PEERS, "Fastest peer, times ours"]
    publish("reference_step", table(header, rows))
