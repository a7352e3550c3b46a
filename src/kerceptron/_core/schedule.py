"""The factor on μ at each row."""

from kerceptron._core import codes
from kerceptron._core.callbacks import call_schedule
from kerceptron._core.jit import compiled
from kerceptron._core.layout import Layer


@compiled
def set_rate_factor(layer: Layer, row: int) -> bool:
    """Returns whether the factor is valid: not negative, and keeping 2μλ below 1."""
    elapsed, final = row / layer.schedule_span, layer.schedule_final
    if layer.schedule == codes.INVERSE_SCALING:
        factor = max((1.0 + elapsed) ** -layer.schedule_power, final)
    elif layer.schedule == codes.EXPONENTIAL:
        factor = 0.5**elapsed if elapsed < 60 else 0.0
    elif layer.schedule == codes.LINEAR_DECAY:
        factor = 1.0 + (final - 1.0) * min(elapsed, 1.0)
    else:
        factor = call_schedule(layer.schedule_callback, row) - 1.0
    layer.rate_factor = factor
    return 0.0 <= factor < layer.highest_factor
