"""The factor on μ at each row."""

import math

from kerceptron._core import codes
from kerceptron._core.callbacks import call_schedule
from kerceptron._core.layout import Layer, Net
from kerceptron._jit.jit import inlined

# The entries of `layer.schedule.clock`.
AGE, ROWS, RECENT_ERROR, USUAL_ERROR, ERROR_VARIANCE = range(5)

_RECENT_ROWS = 100
_USUAL_ROWS = 1000
_DRIFT_DEVIATIONS = 0.4  # how far the recent error must lie above the usual to count as drift
_REJUVENATION = 0.98  # the factor on the age, at each row of drift
_LAST_HALF_LIFE = 60  # from here on the factor is 0


@inlined
def set_rate_factor(layer: Layer, net: Net) -> bool:
    """Returns whether the factor is valid: not negative, and keeping 2μλ below 1."""
    schedule, row = layer.schedule, net.rows_seen
    span, final = schedule.time_scale, schedule.final
    if schedule.code == codes.ADAPTIVE_SCHEDULE:
        schedule.pace = net.pace
        factor = net.pace * math.sqrt(span / (span + schedule.clock[AGE] * (1.0 + net.ageing)))
    elif schedule.code == codes.INVERSE_SCALING:
        base = 1.0 + row / span
        # The usual power is a root, which needs no call of pow.
        factor = 1.0 / math.sqrt(base) if schedule.power == 0.5 else base**-schedule.power
        factor = max(factor, final)
    elif schedule.code == codes.EXPONENTIAL:
        factor = 0.5 ** (row / span) if row / span < _LAST_HALF_LIFE else 0.0
    elif schedule.code == codes.LINEAR_DECAY:
        factor = 1.0 + (final - 1.0) * min(row / span, 1.0)
    else:
        factor = call_schedule(layer, row)
    schedule.factor = factor
    return 0.0 <= factor < schedule.highest_factor


@inlined
def advance_clock(layer: Layer, error: float) -> None:
    """`schedules.Adaptive` ages by a row, and grows younger while errors are above the usual."""
    clock = layer.schedule.clock
    rows = clock[ROWS] = clock[ROWS] + 1.0
    slow = 1.0 / rows if rows < _USUAL_ROWS else 1 / _USUAL_ROWS
    recent = clock[RECENT_ERROR] + max(slow, 1 / _RECENT_ROWS) * (error - clock[RECENT_ERROR])
    usual = clock[USUAL_ERROR] + slow * (error - clock[USUAL_ERROR])
    variance = clock[ERROR_VARIANCE] + slow * ((error - usual) ** 2 - clock[ERROR_VARIANCE])
    drifts = recent > usual and (recent - usual) ** 2 > _DRIFT_DEVIATIONS**2 * variance
    clock[RECENT_ERROR], clock[USUAL_ERROR], clock[ERROR_VARIANCE] = recent, usual, variance
    clock[AGE] = min(clock[AGE] + 1.0, layer.schedule.memory) * (_REJUVENATION if drifts else 1.0)
