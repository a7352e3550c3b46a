"""Two dual layers: whether a hidden one helps at equal cost, and what its learning is worth."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench import tables
from bench.report import publish, table
from bench.tables import Split, error_text
from bench.workloads import mlk, standardised
from kerceptron import Budget, DualLayer, Network, kernels

REAL = ("kin8nm", "cpu_act", "california", "letter", "magic04", "phoneme")
GENERATED = {
    "3 columns of 16: sin(x₁x₂) + x₃²/2": lambda X: np.sin(X[:, 0] * X[:, 1]) + X[:, 2] ** 2 / 2,
    "A wave along the radius of 6: sin(3‖x‖)": lambda X: np.sin(3 * np.linalg.norm(X, axis=1)),
    "Bumps in 3 of 3: Π sin(2xᵢ)": lambda X: np.sin(2 * X).prod(axis=1),
}
COLUMNS = (16, 6, 3)
POINTS, STEPS = 128, 100_000
# Of the paper's plain network: the hidden layer's rate, and each layer's budget.
PLAIN_NETWORKS = {
    "No budget": (0.3, None),
    "No budget, hidden layer frozen": (0.0, None),
    "Budget 1,024": (0.3, 1024),
    "Budget 256": (0.3, 256),
}


def _problems(data: Path | None) -> Iterator[tuple[str, Split]]:
    for name in REAL:
        yield name, next(tables.splits(data, name))
    for (name, function), columns in zip(GENERATED.items(), COLUMNS, strict=True):
        X = np.random.default_rng(0).standard_normal((12_500, columns))
        yield name, Split(X[:10_000], function(X[:10_000]), X[10_000:], function(X[10_000:]))


def _candidates(inputs: int, outputs: int) -> dict[str, list[dict[str, Any]]]:
    """Twelve settings of each model. A dual layer costs points × (inputs + units).

    The additive layer adds five rows of weights for each input.
    """
    hidden = 16 if outputs > 8 else 8
    cost = POINTS * (inputs + 2 * hidden + outputs)
    gammas = np.geomspace(0.3, 16, 12) / inputs
    alone, beside = cost // (inputs + outputs), (cost - 5 * inputs**2) // (inputs + outputs)
    budgets = [Budget(POINTS, policy=policy) for policy in ("merge", "spread")]
    deep = [
        {
            "hidden_layers": [DualLayer(hidden, kernels.Gaussian(first / inputs), budget=budget)],
            "budget": POINTS,
            "gamma": last / hidden,
        }
        for first, last, budget in itertools.product((0.3, 1, 3), (2, 6), budgets)
    ]
    return {
        "One kernel layer": [{"hidden_layers": (), "budget": alone, "gamma": x} for x in gammas],
        "Kernel, then kernel": deep,
        "Additive, then kernel": [{"budget": beside, "gamma": x} for x in gammas],
    }


def _error(name: str, split: Split, options: dict[str, Any]) -> float:
    model = mlk(max_iter=round(STEPS / len(split.y_train)), **options)(name, 0)
    return tables.error(name, split, model.fit(split.X_train, split.y_train).predict(split.X_test))


def _plain_error(split: Split, seed: int, hidden_rate: float, budget: int | None) -> float:
    """After one pass over kin8nm."""
    layers = [
        DualLayer(16, kernels.Gaussian(1 / 16), learning_rate=hidden_rate, budget=budget),
        DualLayer(1, kernels.Gaussian(1 / 8), learning_rate=0.1, budget=budget),
    ]
    net = Network(layers, dtype="float32", seed=seed)
    X, y = split.X_train, split.y_train
    net.learn(standardised(X), standardised(y))
    outputs = net.predict((split.X_test - X.mean(axis=0)) / X.std(axis=0))
    return tables.error("kin8nm", split, outputs[:, 0] * y.std() + y.mean())


def run(data: Path | None) -> None:
    splits, rows = list(tables.splits(data, "kin8nm")), []
    for title, options in PLAIN_NETWORKS.items():
        errors = [_plain_error(split, seed, *options) for seed, split in enumerate(splits)]
        rows.append([title, f"{np.mean(errors):.3f}", f"{min(errors):.3f} to {max(errors):.3f}"])
    publish("backpropagation", table(["", "Test RMSE", "Range"], rows))

    rows = []
    for name, split in _problems(data):
        X, y, cut = split.X_train, split.y_train, len(split.y_train) * 4 // 5
        held_back = Split(X[:cut], y[:cut], X[cut:], y[cut:])
        models = _candidates(X.shape[1], len(set(y)) if name in tables.CLASSIFICATION else 1)
        chosen = [min(grid, key=lambda x: _error(name, held_back, x)) for grid in models.values()]
        rows.append([name, *(error_text(name, _error(name, split, x)) for x in chosen)])
    publish("depth", table(["Problem", *models], rows))
