"""The factor on μ at each row."""

import math

from kerceptron._core import codes
from kerceptron._core.callbacks import call_schedule
from kerceptron._core.jit import compiled
from kerceptron._core.layout import Layer

# The entries of `layer.clock`.
AGE, ROWS, RECENT_ERROR, USUAL_ERROR, ERROR_VARIANCE = range(5)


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
    elif layer.schedule == codes.REWINDING:
        factor = 1.0 / math.sqrt(1.0 + layer.clock[AGE] / layer.schedule_span)
    else:
        factor = call_schedule(layer.schedule_callback, row)
    layer.rate_factor = factor
    return 0.0 <= factor < layer.highest_factor


@compiled
def advance_clock(layer: Layer, error: float) -> None:
    """`schedules.Adaptive` ages by a row, and grows younger while errors are above the usual."""
    clock = layer.clock
    clock[ROWS] += 1.0
    quick, slow = max(1.0 / clock[ROWS], 0.01), max(1.0 / clock[ROWS], 0.001)
    clock[RECENT_ERROR] += quick * (error - clock[RECENT_ERROR])
    clock[USUAL_ERROR] += slow * (error - clock[USUAL_ERROR])
    surprise = error - clock[USUAL_ERROR]
    clock[ERROR_VARIANCE] += slow * (surprise * surprise - clock[ERROR_VARIANCE])
    clock[AGE] = min(clock[AGE] + 1.0, layer.schedule_memory)
    if clock[RECENT_ERROR] > clock[USUAL_ERROR] + 0.4 * math.sqrt(clock[ERROR_VARIANCE]):
        clock[AGE] *= 0.98
