"""More centres fit the training rows ever better, and past a point the truth ever worse.

python examples/interpolation.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray
from sklearn.metrics import root_mean_squared_error

from kerceptron import RBFRegressor

Array = NDArray[np.float64]
ROWS = 40
CENTERS = (2, 3, 4, 6, 8, 12, 16, 24, 32, ROWS)


def sine(rows: int, noise: float) -> tuple[Array, Array]:
    x = np.linspace(-6, 6, rows)
    return x[:, None], np.sin(x) + np.random.default_rng(0).normal(0, noise, rows)


def main(folder: Path) -> dict[int, tuple[float, float]]:
    """Returns, by the number of centres, the RMSE on the noisy rows and on the true sine."""
    train, test = sine(ROWS, noise=0.3), sine(1000, noise=0)
    models = {n: RBFRegressor(n_centers=n, alpha=0, random_state=0).fit(*train) for n in CENTERS}
    errors = {
        n: (
            root_mean_squared_error(train[1], model.predict(train[0])),
            root_mean_squared_error(test[1], model.predict(test[0])),
        )
        for n, model in models.items()
    }

    layout = [["3", "curve"], ["8", "curve"], [str(ROWS), "curve"]]
    figure, axes = pyplot.subplot_mosaic(layout, figsize=(11, 5.2), layout="constrained")
    for name, _ in layout:
        axes[name].plot(*train, ".", color="0.4")
        axes[name].plot(test[0], models[int(name)].predict(test[0]), color="C2")
        axes[name].set(title=f"{name} centres", xticks=[])
    axes["curve"].plot(
        CENTERS, list(errors.values()), "o-", label=["training rows", "the true sine"]
    )
    axes["curve"].set(xlabel="centres", ylabel="RMSE")
    axes["curve"].legend()
    figure.savefig(folder / "interpolation.png", dpi=90)
    return errors


if __name__ == "__main__":
    for n, (seen, true) in main(Path(*sys.argv[1:2])).items():
        print(f"{n} centres: RMSE {seen:.3f} on the training rows, {true:.3f} on the true sine")
