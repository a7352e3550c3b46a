"""The package beside every peer that runs the same training steps."""

from functools import partial

from bench.peers import in_jax, in_numba, in_numpy, in_torch
from bench.timing import TOLERANCE, fastest_variants, race
from bench.workloads import COMPARED_ROWS, Steps, learning

PEERS = ("JAX scan", "Plain njit", "NumPy", "PyTorch")
UNROLLED = "JAX scan, `unroll=4`"


def step_times(steps: Steps, repeats: int, *, unrolled: bool = False) -> dict[str, float]:
    """µs a row. Each JAX scan gets the better of its two layouts."""
    scans = {"JAX scan": 1, UNROLLED: 4} if unrolled else {"JAX scan": 1}
    contenders = {
        "Kerceptron": learning(steps),
        **{
            f"{name}/axis {axis}": partial(in_jax.learning, steps, axis, unroll)
            for name, unroll in scans.items()
            for axis in (0, 1)
        },
        "Plain njit": partial(in_numba.learning, steps),
        "NumPy": partial(in_numpy.learning, steps),
        "PyTorch": partial(in_torch.learning, steps),
    }
    tolerance = TOLERANCE[steps.X.dtype.name]
    return fastest_variants(
        race(contenders, len(steps.X), tolerance, compared=COMPARED_ROWS, repeats=repeats)
    )
