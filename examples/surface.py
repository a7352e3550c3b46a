"""Three spirals, learned with a small budget of support points.

python examples/surface.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray

from kerceptron import MLKClassifier, plot

BUDGET = 18


def spirals(rows: int, seed: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    rng = np.random.default_rng(seed)
    arm, radius = rng.integers(3, size=rows), np.sqrt(rng.uniform(0.01, 1, rows))
    angle = 2 * np.pi * arm / 3 + 5.5 * radius
    X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return X + rng.normal(0, 0.05, X.shape), arm


def main(folder: Path) -> float:
    """Returns the accuracy on new rows."""
    X, y = spirals(1500, seed=0)
    model = MLKClassifier(budget=BUDGET, random_state=0).fit(X, y)

    figure, ax = pyplot.subplots(figsize=(5.6, 5.6), layout="constrained")
    plot.decision_surface(model, X, y, resolution=400, ax=ax).set(xticks=[], yticks=[])
    figure.savefig(folder / "surface.png", dpi=100)
    return model.score(*spirals(5000, seed=1))


if __name__ == "__main__":
    print(f"{main(Path(*sys.argv[1:2])):.1%} of new rows right, with {BUDGET} support points")
