"""Two kernels of one's own: a radial one with long tails, and a periodic one that extrapolates.

python examples/own_kernel.py [FOLDER]
"""

import math
import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray

from kerceptron import DualLayer, Network, kernels

Array = NDArray[np.float64]


def cauchy(squared_distance: float) -> float:
    return 1 / (1 + 40 * squared_distance)


def cauchy_derivative(squared_distance: float) -> float:
    return -40 / (1 + 40 * squared_distance) ** 2


def periodic(z: Array, x: Array) -> float:
    return math.exp(3 * (math.cos(2 * math.pi * (z[0] - x[0])) - 1))


def periodic_gradient(z: Array, x: Array) -> Array:
    angle = 2 * math.pi * (z[0] - x[0])
    return np.array([6 * math.pi * math.sin(angle) * math.exp(3 * (math.cos(angle) - 1))])


def wave(X: Array) -> Array:
    return np.sin(2 * np.pi * X[:, 0]) + 0.5 * np.cos(4 * np.pi * X[:, 0])


def main(folder: Path) -> dict[str, tuple[float, float]]:
    """Returns each kernel's RMSE among the training rows, and beyond them."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (2000, 1))
    y = wave(X) + rng.normal(0, 0.1, len(X))
    grid = np.linspace(0, 4, 400)[:, None]
    own = {
        "Cauchy": kernels.Radial(cauchy, cauchy_derivative),
        "periodic": kernels.Custom(periodic, periodic_gradient),
    }

    figure, ax = pyplot.subplots(figsize=(10, 3.4), layout="constrained")
    ax.axvspan(0, 2, color="0.95", label="training rows")
    ax.plot(grid, wave(grid), color="0.75", linewidth=5, label="target")
    errors = {}
    for name, kernel in own.items():
        network = Network([DualLayer(1, kernel, learning_rate=0.1, budget=48)])
        network.learn(X, y)
        predicted = network.predict(grid)[:, 0]
        among, beyond = np.sqrt(np.mean((predicted - wave(grid)).reshape(2, -1) ** 2, axis=1))
        errors[name] = (among, beyond)
        ax.plot(grid, predicted, label=name)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(folder / "own_kernel.png", dpi=90)
    return errors


if __name__ == "__main__":
    for name, (among, beyond) in main(Path(*sys.argv[1:2])).items():
        print(f"{name}: RMSE {among:.3f} among the training rows, {beyond:.3f} beyond them")
