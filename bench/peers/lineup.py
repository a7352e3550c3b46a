"""The package beside every peer that runs the same training steps."""

from collections.abc import Sequence
from functools import partial

from bench import workloads
from bench.peers import in_jax, in_numba, in_numpy, in_torch
from bench.timing import TOLERANCE, fastest_variants, race

PEERS = ("JAX scan", "Plain njit", "NumPy", "PyTorch")
COMPARED_ROWS = 600  # long enough to replace a budget of 256 twice


def step_times(steps: workloads.Steps, unrolls: Sequence[int], repeats: int) -> dict[str, float]:
    """µs a row. JAX gets its best layout and unrolling."""
    contenders = {
        "Kerceptron": workloads.learning(steps),
        **{
            f"JAX scan/axis {axis}, unroll {unroll}": partial(in_jax.learning, steps, axis, unroll)
            for axis in (0, 1)
            for unroll in unrolls
        },
        "Plain njit": partial(in_numba.learning, steps),
        "NumPy": partial(in_numpy.learning, steps),
        "PyTorch": partial(in_torch.learning, steps),
    }
    tolerance = TOLERANCE[steps.X.dtype.name]
    return fastest_variants(
        race(contenders, len(steps.X), tolerance, compared=COMPARED_ROWS, repeats=repeats)
    )
