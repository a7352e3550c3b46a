"""The pytest-benchmark suite: what a row costs in each kind of layer. `catalogue` runs it."""

from typing import Any

import numpy as np
import pytest

from bench.timing import DTYPES
from bench.workloads import one_layer_steps
from kerceptron import Budget, DualLayer, ExplicitLayer, Network, features, kernels, updates

INPUTS, UNITS, POINTS = 16, 4, 256
ROWS, ROUNDS = 1000, 7
GAUSSIAN = kernels.Gaussian(1 / INPUTS)
CENTRES = np.random.default_rng(1).standard_normal((POINTS, INPUTS))


def dual(kernel: Any = GAUSSIAN, policy: str = "auto", **options: Any) -> DualLayer:
    return DualLayer(UNITS, kernel, budget=Budget(POINTS, policy=policy), **options)


def explicit(feature_map: Any, **options: Any) -> ExplicitLayer:
    return ExplicitLayer(UNITS, feature_map, learning_rate=0.001, **options)


LAYERS = {
    "Gaussian, oldest": dual(policy="oldest"),
    "Gaussian, smallest": dual(policy="smallest"),
    "Gaussian, merge": dual(policy="merge"),
    "Gaussian, merge, moving points": dual(policy="merge", support_rate=0.1),
    "Gaussian, project": dual(policy="project"),
    "Gaussian, RLS": dual(update=updates.RLS(0.01)),
    "Matern 2.5, oldest": dual(kernels.Matern(4.0, 2.5), "oldest"),
    "Polynomial of degree 3, oldest": dual(
        kernels.Polynomial(3, 1 / INPUTS, 1.0), "oldest", learning_rate=0.001
    ),
    "Identity": explicit(features.Identity()),
    "Identity, momentum": explicit(features.Identity(), update=updates.Momentum()),
    "Monomials of degree 2": explicit(features.Monomials(2, 1 / INPUTS, 1.0)),
    "RandomFourier": explicit(features.RandomFourier(POINTS, 1 / INPUTS)),
    "RandomFourier, RLS": ExplicitLayer(
        UNITS, features.RandomFourier(POINTS, 1 / INPUTS), update=updates.RLS()
    ),
    "Nystroem": explicit(features.Nystroem(GAUSSIAN, CENTRES)),
    "RadialBasis": explicit(features.RadialBasis(CENTRES, 3.0)),
}


@pytest.mark.parametrize("method", ["learn", "predict"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layer", LAYERS)
def test_row(benchmark: Any, layer: str, dtype: str, method: str) -> None:
    """Each round gets new rows, on a network whose budget is already full."""
    steps = one_layer_steps(INPUTS, UNITS, POINTS, dtype, ROWS * (ROUNDS + 2))
    batches = zip(*(np.split(array, ROUNDS + 2) for array in (steps.X, steps.Y)), strict=True)
    net = Network([LAYERS[layer]], dtype=dtype)
    net.learn(*next(batches))

    def next_rows() -> tuple[tuple[np.ndarray, ...], dict[str, Any]]:
        X, Y = next(batches)
        return (X, Y) if method == "learn" else (X,), {}

    benchmark.extra_info["rows"] = ROWS
    outputs = benchmark.pedantic(
        getattr(net, method), setup=next_rows, rounds=ROUNDS, warmup_rounds=1
    )
    last_targets = steps.Y[-ROWS:]
    assert np.mean((outputs - last_targets) ** 2) < np.mean(last_targets**2), "nothing was learned"
