"""A 16 → 64 → 26 MLP on letter, beside scikit-learn and PyTorch, all from the same weights."""

from functools import partial
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

from bench import tables
from bench.peers import in_torch
from bench.report import publish, table
from bench.timing import DTYPES, TOLERANCE, Work, figure, race
from bench.workloads import standardised
from kerceptron import ExplicitLayer, Network, Weights, features

RATE = 0.01
ROWS_BY_BATCH_SIZE = {1: 2048, 32: 16_000}


def starting_weights() -> list[Weights]:
    rng = np.random.default_rng(0)
    return [
        Weights(rng.normal(0, inputs**-0.5, (inputs, units)), np.zeros(units))
        for inputs, units in ((16, 64), (64, 26))
    ]


def in_kerceptron(
    X: np.ndarray, Y: np.ndarray, start: list[Weights], rate: float, batch: int
) -> Work:
    layer = partial(ExplicitLayer, features=features.Identity(), learning_rate=rate, bias=True)
    layers = [
        layer(64, activation="relu", init=start[0]),
        layer(26, activation="softmax", init=start[1]),
    ]
    net = Network(layers, loss="cross_entropy", batch_size=batch, dtype=X.dtype)

    def learn() -> Work:
        net.learn(X, Y)
        return lambda: net.parameters(0).matrix.astype(X.dtype)

    return learn


def in_sklearn(X: np.ndarray, Y: np.ndarray, start: list[Weights], rate: float, batch: int) -> Work:
    options = {"solver": "sgd", "momentum": 0, "nesterovs_momentum": False, "shuffle": False}
    model = MLPClassifier((64,), alpha=0, batch_size=batch, learning_rate_init=rate, **options)
    labels = Y.argmax(axis=1)
    model.partial_fit(X[:batch], labels[:batch], classes=np.arange(26))  # allocates the weights
    for matrix, bias, weights in zip(model.coefs_, model.intercepts_, start, strict=True):
        matrix[:], bias[:] = weights.matrix, weights.bias
    return lambda: model.partial_fit(X, labels).coefs_[0]


LEARNERS = {
    "Kerceptron": in_kerceptron,
    "PyTorch, gradients by hand": partial(in_torch.mlp_learning, autograd=False),
    "PyTorch": partial(in_torch.mlp_learning, autograd=True),
    "scikit-learn": in_sklearn,
}


def run(data: Path | None) -> None:
    X, letters = tables.read_or_generate(data, "letter")
    X, Y, rows = standardised(X), letters[:, None] == np.unique(letters), []
    for dtype in DTYPES:
        for batch, count in ROWS_BY_BATCH_SIZE.items():
            task = X[:count].astype(dtype), Y[:count].astype(dtype), starting_weights(), RATE, batch
            contenders = {name: partial(learner, *task) for name, learner in LEARNERS.items()}
            times = race(contenders, count, TOLERANCE[dtype], repeats=5)
            rows.append([dtype, batch, *map(figure, times.values())])
    header = ["dtype", "Batch", *(f"{name}, µs" for name in LEARNERS)]
    publish("mlp", table(header, rows))
