"""An RBF classifier chooses its number of centres at the elbow of the k-means curve.

python examples/elbow.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from sklearn.model_selection import train_test_split

from kerceptron import RBFClassifier, plot


def main(folder: Path) -> tuple[int, float]:
    """Returns the number of centres chosen for eight clusters, and the accuracy on new rows."""
    rng = np.random.default_rng(0)
    cluster = rng.integers(8, size=1200)
    angle = 2 * np.pi * cluster / 8
    X = np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.11, (len(cluster), 2))
    X, X_new, y, y_new = train_test_split(X, cluster % 2, random_state=0)
    model = RBFClassifier(n_centers="elbow", random_state=0).fit(X, y)

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
    plot.elbow(model, ax=left)
    plot.decision_surface(model, X, y, ax=right)
    figure.savefig(folder / "elbow.png", dpi=90)
    return model.n_centers_, model.score(X_new, y_new)


if __name__ == "__main__":
    centers, accuracy = main(Path(*sys.argv[1:2]))
    print(f"{centers} centres, and {accuracy:.1%} of new rows right")
