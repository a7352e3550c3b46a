"""The RBF estimators beside scikit-learn's `Nystroem` with ridge, with as many centres."""

from pathlib import Path
from typing import Any

from bench import tables
from bench.against_svm import compare
from bench.peers.nystroem import CENTERS
from bench.report import publish
from kerceptron import RBFClassifier, RBFRegressor


def rbf(name: str, seed: int) -> Any:
    kind = RBFClassifier if name in tables.CLASSIFICATION else RBFRegressor
    return kind(n_centers=CENTERS, random_state=seed)


def run(data: Path | None) -> None:
    publish("rbf", compare(data, rbf, "nystroem", ("RBF", "Nystroem, γ tuned")))
