"""The factor on μ at each row."""

import math

from kerceptron._core import codes
from kerceptron._core.callbacks import call_schedule
from kerceptron._core.jit import inlined
from kerceptron._core.layout import Layer

# The entries of `layer.schedule.clock`.
AGE, ROWS, RECENT_ERROR, USUAL_ERROR, ERROR_VARIANCE = range(5)

_RECENT_ROWS = 100
_USUAL_ROWS = 1000
_DRIFT_DEVIATIONS = 0.4  # how far the recent error must lie above the usual to count as drift
_REJUVENATION = 0.98  # the factor on the age, at each row of drift
_LAST_HALF_LIFE = 60  # from here on the factor is 0


@inlined
def set_rate_factor(layer: Layer, row: int, ageing: float) -> bool:
    """Returns whether the factor is valid: not negative, and keeping 2μλ below 1."""
    schedule = layer.schedule
    elapsed = row / schedule.time_scale
    final = schedule.final
    if schedule.code == codes.INVERSE_SCALING:
        base = 1.0 + elapsed
        # The usual power is a root, which needs no call of pow.
        factor = 1.0 / math.sqrt(base) if schedule.power == 0.5 else base**-schedule.power
        factor = max(factor, final)
    elif schedule.code == codes.EXPONENTIAL:
        factor = 0.5**elapsed if elapsed < _LAST_HALF_LIFE else 0.0
    elif schedule.code == codes.LINEAR_DECAY:
        factor = 1.0 + (final - 1.0) * min(elapsed, 1.0)
    elif schedule.code == codes.ADAPTIVE_SCHEDULE:
        factor = 1.0 / math.sqrt(1.0 + schedule.clock[AGE] * (1.0 + ageing) / schedule.time_scale)
    else:
        factor = call_schedule(layer, row)
    schedule.factor = factor
    return 0.0 <= factor < schedule.highest_factor


@inlined
def advance_clock(layer: Layer, error: float) -> None:
    """`schedules.Adaptive` ages by a row, and grows younger while errors are above the usual."""
    clock = layer.schedule.clock
    clock[ROWS] += 1.0
    quick = max(1.0 / clock[ROWS], 1 / _RECENT_ROWS)
    slow = max(1.0 / clock[ROWS], 1 / _USUAL_ROWS)
    clock[RECENT_ERROR] += quick * (error - clock[RECENT_ERROR])
    clock[USUAL_ERROR] += slow * (error - clock[USUAL_ERROR])
    surprise = error - clock[USUAL_ERROR]
    clock[ERROR_VARIANCE] += slow * (surprise * surprise - clock[ERROR_VARIANCE])
    clock[AGE] = min(clock[AGE] + 1.0, layer.schedule.memory)
    if clock[RECENT_ERROR] > clock[USUAL_ERROR] + _DRIFT_DEVIATIONS * math.sqrt(
        clock[ERROR_VARIANCE]
    ):
        clock[AGE] *= _REJUVENATION
