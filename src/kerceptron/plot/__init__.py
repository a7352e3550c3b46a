"""Pictures of models and their costs. Each function draws on `ax`, or a new one, and returns it."""

try:
    import matplotlib.pyplot  # noqa: F401
except ImportError as error:
    raise ImportError("kerceptron.plot needs matplotlib: pip install 'kerceptron[plot]'") from error

from kerceptron.plot._contributions import contributions
from kerceptron.plot._curves import cost_curves, elbow, error_against_cost, learning_curve
from kerceptron.plot._surface import decision_surface

__all__ = [
    "contributions",
    "cost_curves",
    "decision_surface",
    "elbow",
    "error_against_cost",
    "learning_curve",
]
