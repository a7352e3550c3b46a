"""The Multilayer Kerceptron: networks of kernel machines, trained one row at a time."""

import importlib
from typing import TYPE_CHECKING, Any

from kerceptron import features, kernels, losses, schedules, updates
from kerceptron._checks import DivergenceError
from kerceptron._layers import Budget, DualLayer, Expansion, ExplicitLayer, LinearPath, Weights
from kerceptron._network import Network

if TYPE_CHECKING:
    from kerceptron._cost import compare_cost
    from kerceptron._estimators.mlk import MLKClassifier, MLKRegressor
    from kerceptron._estimators.rbf import RBFClassifier, RBFRegressor
    from kerceptron._storage import load

__version__ = "0.1.0"
__all__ = [
    "Budget",
    "DivergenceError",
    "DualLayer",
    "Expansion",
    "ExplicitLayer",
    "LinearPath",
    "MLKClassifier",
    "MLKRegressor",
    "Network",
    "RBFClassifier",
    "RBFRegressor",
    "Weights",
    "compare_cost",
    "features",
    "kernels",
    "load",
    "losses",
    "schedules",
    "updates",
]

# A network needs none of these, and scikit-learn takes longer to import than all the rest.
_LAZY = {
    "MLKClassifier": "_estimators.mlk",
    "MLKRegressor": "_estimators.mlk",
    "RBFClassifier": "_estimators.rbf",
    "RBFRegressor": "_estimators.rbf",
    "compare_cost": "_cost",
    "load": "_storage",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"kerceptron.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'kerceptron' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
