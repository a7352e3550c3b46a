"""Pictures of models and their costs. Each function draws on `ax`, or a new one, and returns it."""

try:
    import matplotlib.pyplot  # noqa: F401
except ImportError as error:
    raise ImportError("kerceptron.plot needs matplotlib: pip install 'kerceptron[plot]'") from error

from kerceptron.plot._costs import cost_curves, error_against_cost
from kerceptron.plot._models import contributions, decision_surface, elbow, learning_curve

__all__ = [
    "contributions",
    "cost_curves",
    "decision_surface",
    "elbow",
    "error_against_cost",
    "learning_curve",
]
