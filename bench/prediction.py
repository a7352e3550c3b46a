"""`predict` on many rows: beside BLAS-based NumPy and PyTorch, and with two threads."""

from functools import partial
from pathlib import Path

from bench.peers import in_numpy, in_torch
from bench.report import publish, table
from bench.timing import (
    DTYPES,
    TOLERANCE,
    fastest_variants,
    figure,
    race,
    stateless,
)
from bench.workloads import network, one_layer_steps

POINTS, UNITS = 256, 16
BLOCKS = (128, 512, 4096)
CASES = ((16, 50_000), (784, 8192))  # inputs, rows


def against_peers(dtype: str, inputs: int, rows: int) -> list[str]:
    steps = one_layer_steps(inputs, UNITS, POINTS, dtype, rows)
    contenders = {"Kerceptron": stateless(network(steps).predict, steps.X)}
    for name, peer in (("NumPy", in_numpy), ("PyTorch", in_torch)):
        contenders |= {f"{name}/{size}": partial(peer.predicting, steps, size) for size in BLOCKS}
    ours, *peers = fastest_variants(race(contenders, rows, TOLERANCE[dtype], repeats=5)).values()
    lead = min(peers) / ours

    return [dtype, str(inputs), *map(figure, (ours, *peers)), figure(lead)]


def with_threads(dtype: str, rows: int = 400_000) -> list[str]:
    steps = one_layer_steps(16, UNITS, POINTS, dtype, rows)
    predict = network(steps).predict
    contenders = {f"{jobs} threads": stateless(predict, steps.X, n_jobs=jobs) for jobs in (1, 2)}
    one, two = race(contenders, rows, tolerance=0, repeats=7).values()
    return [dtype, figure(one), figure(two), figure(one / two)]


def run(data: Path | None) -> None:
    header = ["dtype", "Inputs", "Kerceptron, µs", "NumPy, µs", "PyTorch, µs"]
    rows = [against_peers(dtype, *case) for dtype in DTYPES for case in CASES]
    publish("prediction", table([*header, "Faster peer, times ours"], rows))
    header = ["dtype", "One thread, µs", "Two threads, µs", "Speed-up"]
    publish("threads", table(header, map(with_threads, DTYPES)))
