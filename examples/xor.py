"""XOR: no line separates it, and three kinds of network do.

python examples/xor.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray

from kerceptron import DualLayer, ExplicitLayer, Network, Weights, features, kernels, plot

Array = NDArray[np.float64]
X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
Y = np.array([0.0, 1.0, 1.0, 0.0])
PASSES = 500


def sigmoid_unit(basis: features.FeatureMap, init: Weights | None = None) -> ExplicitLayer:
    return ExplicitLayer(1, basis, activation="sigmoid", bias=True, learning_rate=0.5, init=init)


def logistic_regression() -> Network:
    return Network([sigmoid_unit(features.Identity())], loss="cross_entropy", batch_size=4)


def networks() -> dict[str, Network]:
    tilted = sigmoid_unit(features.Identity(), Weights(np.array([[3.0], [-1.0]])))
    hidden = ExplicitLayer(4, features.Identity(), activation="tanh", bias=True, learning_rate=0.5)
    bumps = features.RadialBasis(centers=X[[0, 3]], widths=0.5)
    dual_hidden = DualLayer(4, kernels.Gaussian(2.0), activation="tanh", budget=32)
    dual_output = DualLayer(
        1, kernels.Gaussian(), activation="sigmoid", learning_rate=0.5, budget=32
    )
    return {
        "logistic regression": logistic_regression(),
        "no hidden layer": Network([tilted], loss="squared", batch_size=4),
        "MLP": Network([hidden, sigmoid_unit(features.Identity())], loss="cross_entropy", seed=0),
        "RBF network": Network([sigmoid_unit(bumps)], loss="cross_entropy"),
        "MLK": Network([dual_hidden, dual_output], loss="cross_entropy", seed=0),
    }


def train(network: Network, inputs: Array) -> Array:
    """Each pass's mean squared error: one measure for all, whichever loss a network descends."""
    outputs = network.learn(np.tile(inputs, (PASSES, 1)), np.tile(Y, PASSES))
    return np.mean((outputs.reshape(PASSES, 4) - Y) ** 2, axis=1)


def main(folder: Path) -> dict[str, int]:
    """Returns how many of the four rows each model gets right."""
    trained = networks()
    curves = {name: train(network, X) for name, network in trained.items()}
    outputs = {name: network.predict(X) for name, network in trained.items()}

    # A line does separate XOR in a basis with a product, or in the one that the MLP has learned.
    bases = {
        "logistic, on (x₁ + x₂, x₁x₂)": np.column_stack([X.sum(axis=1), X.prod(axis=1)]),
        "logistic, on the MLP's hidden layer": trained["MLP"].activations(X)[0],
    }
    lines = {name: logistic_regression() for name in bases}
    for name, basis in bases.items():
        curves[name], outputs[name] = train(lines[name], basis), lines[name].predict(basis)

    layout = [
        ["curves", "curves", "no hidden layer", "MLP"],
        ["curves", "curves", "RBF network", "MLK"],
    ]
    figure, axes = pyplot.subplot_mosaic(layout, figsize=(11, 5.2), layout="constrained")
    for name, curve in curves.items():
        plot.learning_curve(curve, label=name, ax=axes["curves"])
    axes["curves"].set(ylabel="mean squared error", xscale="log", ylim=(0, 0.6))
    for name in axes.keys() & trained.keys():
        plot.decision_surface(trained[name], X, Y, points=False, ax=axes[name]).set_title(name)
    figure.savefig(folder / "xor.png", dpi=90)
    return {name: int(np.sum((output[:, 0] > 0.5) == Y)) for name, output in outputs.items()}


if __name__ == "__main__":
    for name, right in main(Path(*sys.argv[1:2])).items():
        print(f"{name}: {right} of 4 right")
