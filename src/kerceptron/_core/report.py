"""Scores of the answers given before learning, beside a trivial baseline's.

A row is added to the current block alone. A full block joins the earlier ones, and is also kept
as the previous block: the two latest make the recent figures, which so forget a burst wholly.
"""

import math

from kerceptron._core import codes
from kerceptron._core.counting import each
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.losses import loss_value
from kerceptron._core.scaling import LABELS, NUMBERS, Scaler
from kerceptron._core.structs import Integers, Matrix64, Saved, Struct, Vector64
from kerceptron._core.views import length

# The rows of `Report.sums`: these for rows that were never served, and again for those that were.
CURRENT, PREVIOUS, EARLIER, BLOCKS = range(4)
# Its columns. A loss is squared error or log loss, and a miss is absolute error or a wrong label.
# A regressor's own loss is the one that it learns by.
# With two classes, the histogram of the second's probability follows, for each class in turn.
ROWS, LOSS, MISS, BASELINE_LOSS, BASELINE_MISS, OWN_LOSS, BASELINE_OWN_LOSS, HISTOGRAMS = range(8)
BINS = 512
BLOCK = 500
# The entries of `Report.counts`. `DELAYS` sums the rows learned while each late one waited.
LATE, DELAYS, REPEATED, MISSING, UNSEEN, LIMITED, COUNTS = range(7)
SERVICE_ENDS = 10_000  # after so many unserved rows running, those count again
_LEAST_PROBABILITY = 1e-7  # float32 cannot tell a smaller one's complement from 1
_LARGEST_SUM = 1e305


class Report(Struct):
    sums: Saved[Matrix64]
    counts: Saved[Integers]
    constants: Saved[Vector64]  # the baseline of a loss whose best constant is not the mean
    serving: Saved[int]  # counts down from the last served row


@inlined
def _log_loss(probability: float) -> float:
    return -math.log(max(probability, _LEAST_PROBABILITY))


@inlined
def _bin(probability: float) -> int:
    """Bins narrow towards 0 and 1, where the probabilities of rare events crowd."""
    tail = 2.0 * max(min(probability, 1.0 - probability), 0.0)
    offset = min(int(math.sqrt(math.sqrt(tail)) * (BINS // 2)), BINS // 2 - 1)
    return offset if probability < 0.5 else BINS - 1 - offset


@inlined
def _score_label(sums: Vector64, answers: Vector64, means: Vector64, unit: int, units: int) -> None:
    likeliest = commonest = 0
    for i in each(units):
        likeliest = i if answers[i] > answers[likeliest] else likeliest
        commonest = i if means[i] > means[commonest] else commonest
    sums[LOSS] += _log_loss(answers[unit])
    sums[MISS] += likeliest != unit
    sums[BASELINE_LOSS] += _log_loss(means[unit])
    sums[BASELINE_MISS] += commonest != unit
    if units <= 2:
        sums[HISTOGRAMS + unit * BINS + _bin(answers[1] if units == 2 else 0.0)] += 1.0


@inlined
def _score_output(sums: Vector64, kind: int, error: float, baseline: float, share: float) -> None:
    if kind == NUMBERS:
        sums[LOSS] = min(sums[LOSS] + share * error * error, _LARGEST_SUM)
        sums[BASELINE_LOSS] = min(sums[BASELINE_LOSS] + share * baseline * baseline, _LARGEST_SUM)
        sums[MISS] += share * error
        sums[BASELINE_MISS] += share * baseline
    else:
        sums[LOSS] += share * _log_loss(1.0 - error)
        sums[BASELINE_LOSS] += share * _log_loss(1.0 - baseline)
        sums[MISS] += share * (error > 0.5)
        sums[BASELINE_MISS] += share * (baseline > 0.5)


@compiled
def score_row(
    report: Report,
    scaler: Scaler,
    answers: Vector64,
    means: Vector64,
    raw: Vector64,
    is_served: bool,
) -> None:
    """The baseline answers with each unit's mean target, or with `report.constants`."""
    kind = scaler.target_kind
    first, units = BLOCKS * is_served, length(means)
    sums, previous, earlier = report.sums[first], report.sums[first + 1], report.sums[first + 2]
    report.serving = SERVICE_ENDS if is_served else max(report.serving - 1, 0)
    sums[ROWS] += 1.0
    if kind == LABELS:
        _score_label(sums, answers, means, int(raw[0]), units)
    for i in each(0 if kind == LABELS else units):
        constant = report.constants[i] if length(report.constants) else means[i]
        _score_output(sums, kind, abs(answers[i] - raw[i]), abs(constant - raw[i]), 1.0 / units)
        if scaler.loss != codes.SQUARED:
            loss, parameter = scaler.loss, scaler.loss_parameter
            sums[OWN_LOSS] += loss_value(loss, parameter, answers[i], raw[i]) / units
            sums[BASELINE_OWN_LOSS] += loss_value(loss, parameter, constant, raw[i]) / units
    if sums[ROWS] >= BLOCK:
        for k in range(length(sums)):
            earlier[k] = min(earlier[k] + sums[k], _LARGEST_SUM)
            previous[k] = sums[k]
            sums[k] = 0.0
