"""The three radial functions, and what a least-squares layer can make of each.

python examples/radial_functions.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot

from kerceptron import ExplicitLayer, Network, features, updates

FUNCTIONS = ("gaussian", "squared_distance", "inverse_squared_distance")


def main(folder: Path) -> dict[str, float]:
    """Returns each function's RMSE on two periods of a sine."""
    X = np.linspace(-6, 6, 200)[:, None]
    y, centers = np.sin(X[:, 0]), np.linspace(-6, 6, 9)[:, None]
    figure, axes = pyplot.subplots(2, 3, figsize=(11, 5), sharex=True, layout="constrained")
    errors = {}
    for function, (above, below) in zip(FUNCTIONS, axes.T, strict=True):
        basis = features.RadialBasis(centers, widths=1.5, function=function)
        network = Network([ExplicitLayer(1, basis, bias=True, update=updates.RLS(1e-3))])
        network.learn(X, y)
        fitted = network.predict(X)[:, 0]
        errors[function] = float(np.sqrt(np.mean((fitted - y) ** 2)))

        above.plot(X, basis(X), color="0.85")
        above.plot(X, basis(X)[:, 4])
        above.set_title(function)
        below.plot(X, y, color="0.8", linewidth=5, label="target")
        below.plot(X, fitted, label="fit")
    axes[0, 0].set_ylabel("nine basis functions")
    axes[1, 0].set_ylabel("their best sum")
    axes[1, 1].legend(loc="lower left")
    figure.savefig(folder / "radial_functions.png", dpi=90)
    return errors


if __name__ == "__main__":
    for function, error in main(Path(*sys.argv[1:2])).items():
        print(f"{function}: RMSE {error:.3f}")
