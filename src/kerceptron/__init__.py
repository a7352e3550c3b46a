"""The Multilayer Kerceptron: networks of kernel machines, trained one row at a time."""

import importlib
from typing import TYPE_CHECKING, Any

from kerceptron import features, kernels, losses, schedules, updates
from kerceptron._errors import DivergenceError
from kerceptron._layers import Budget, DualLayer, Expansion, ExplicitLayer, Weights
from kerceptron._network import Network
from kerceptron._storage import load

__version__ = "0.1.0"
__all__ = [
    "Budget",
    "DivergenceError",
    "DualLayer",
    "Expansion",
    "ExplicitLayer",
    "Network",
    "Weights",
    "features",
    "kernels",
    "load",
    "losses",
    "schedules",
    "updates",
]
