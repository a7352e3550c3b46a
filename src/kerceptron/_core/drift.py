"""Raises the alarm when the errors stay high, by Page's cumulative sum.

A row adds so little that a burst of fewer than `FEWEST_ROWS` never does.
"""

from kerceptron._core.jit import compiled, inlined
from kerceptron._core.structs import Integers, Matrix64, Saved, Struct

FEWEST_ROWS = 64
_SLACK, _MOST_SURPRISE = 0.75, 1.5
THRESHOLD = FEWEST_ROWS * (_MOST_SURPRISE - _SLACK)
_NOISE_AGEING = 12.0
WARM_UP, _MEMORY = 200, 2000  # rows


class Drift(Struct):
    usual_error: Saved[float]
    usual_deviation: Saved[float]  # of the errors from that
    age: Saved[int]  # the rows since the last change
    evidence: Saved[float]  # the cumulative sum
    rising: Saved[int]  # the rows since it was last zero
    summed_errors: Saved[float]  # fading sums: of the network, and of the mean target
    summed_deviations: Saved[float]
    postponed: Saved[float]  # the further evidence that this alarm needs
    rows: Saved[Integers]  # a ring, of those at which a lasting change was noticed
    noticed: Saved[int]
    trusted: Saved[Matrix64]  # the range of the targets of regimes that recur


@inlined
def error_share(drift: Drift) -> float:
    """The network's recent error, over that of the mean target."""
    return min(drift.summed_errors / (drift.summed_deviations + 1e-30), 1.0)


@compiled
def noise_ageing(drift: Drift) -> float:
    """A schedule counts a regressor's age 1 + this many times, so that noise settles it sooner.

    It grows as the errors near the mean target's. Squares would let a few rare rows decide.
    """
    share = error_share(drift)
    return _NOISE_AGEING * ((share * share) ** 2) ** 2


@compiled
def watch_error(drift: Drift, error: float, deviation: float, is_wild: bool) -> None:
    """A wild target counts as a large error, but never as a usual one."""
    drift.age += 1
    excess, unit = error - drift.usual_error, drift.usual_error + drift.usual_deviation + 1e-6
    if drift.age > WARM_UP or is_wild:
        surprise = _MOST_SURPRISE if is_wild else min(excess / unit, _MOST_SURPRISE)
        drift.evidence = max(drift.evidence + surprise - _SLACK, 0.0)
        drift.rising = drift.rising + 1 if drift.evidence > 0 else 0
    if drift.evidence == 0:
        drift.postponed = 0.0
    if not is_wild:
        drift.summed_errors += error - drift.summed_errors / _MEMORY
        drift.summed_deviations += deviation - drift.summed_deviations / _MEMORY
        share = 1.0 / (_MEMORY if drift.evidence > 0 else min(drift.age, _MEMORY))
        drift.usual_error += share * excess
        drift.usual_deviation += share * (abs(excess) - drift.usual_deviation)
