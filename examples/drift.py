"""A network of 32 support points follows a stream whose classes move, and then swap.

python examples/drift.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray

from kerceptron import DualLayer, Network, kernels, plot

Array = NDArray[np.float64]
ROWS, SWAP, WINDOW = 12_000, 8_000, 200
SNAPSHOTS = (2_000, 5_000, 8_000, 12_000)


def stream() -> tuple[Array, Array]:
    """A disc of one class, amid the other, that travels from left to right."""
    X = np.random.default_rng(0).uniform(-2, 2, (ROWS, 2))
    time = np.arange(ROWS)
    centre = np.column_stack([np.linspace(-1.2, 1.2, ROWS), 0.8 * np.sin(time / 1500)])
    is_inside = np.linalg.norm(X - centre, axis=1) < 1.2
    return X, (is_inside ^ (time >= SWAP)).astype(float)


def network() -> Network:
    layer = DualLayer(
        1,
        kernels.Gaussian(1.5),
        activation="sigmoid",
        learning_rate=1.0,
        regularization=3e-4,
        budget=32,
    )
    return Network([layer], loss="cross_entropy")


def main(folder: Path) -> dict[str, Array]:
    """Returns the share of wrong predictions in each window of rows, for both networks."""
    X, y = stream()
    titles = [f"after {stop:,} rows" for stop in SNAPSHOTS]
    layout = [titles, ["errors"] * len(titles)]
    figure, axes = pyplot.subplot_mosaic(layout, figsize=(11, 5.6), layout="constrained")

    learner, parts = network(), []
    for title, start, stop in zip(titles, (0, *SNAPSHOTS), SNAPSHOTS, strict=False):
        parts.append(learner.learn(X[start:stop], y[start:stop]))
        recent = slice(stop - 400, stop)
        plot.decision_surface(learner, X[recent], y[recent], ax=axes[title]).get_legend().remove()
        axes[title].set(title=title, xticks=[], yticks=[])

    frozen, first = network(), SNAPSHOTS[0]
    outputs = {
        f"stops learning at row {first:,}": [
            frozen.learn(X[:first], y[:first]),
            frozen.predict(X[first:]),
        ],
        "keeps learning": parts,
    }
    errors = {}
    for name, pieces in outputs.items():
        is_wrong = (np.concatenate(pieces)[:, 0] > 0.5) != y
        errors[name] = is_wrong.reshape(-1, WINDOW).mean(axis=1)
        seen = np.arange(WINDOW, ROWS + 1, WINDOW)
        plot.learning_curve(errors[name], rows=seen, label=name, ax=axes["errors"])
    figure.savefig(folder / "drift.png", dpi=90)
    return errors


if __name__ == "__main__":
    for name, curve in main(Path(*sys.argv[1:2])).items():
        print(f"{name}: {curve.mean():.1%} wrong")
