"""Change detection: Page's cumulative sums (CUSUM) over blocks of rows.

A network that cannot reconcile its new rows with those that it rehearses shows it in its errors:
their mean leans to one side, they go with its own outputs or against them, or they are larger than
usual. Each block measures these in the deviations that the stream's blocks usually have. One block
adds so little that only what lasts for four raises the alarm.
"""

import math

import numpy as np

from kerceptron._description import Array
from kerceptron._jit.counting import each
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.structs import Integers, Matrix64, Saved, Struct, Vector64
from kerceptron._jit.views import length

BLOCK = 128  # rows
THRESHOLD, _LARGEST_STEP = 8.0, 2.0  # deviations
_SIZE_SLACK, _SLACK = 1.5, 0.55
_DEPENDENCE_SLACK = 0.075  # for each factor of e by which a block varies more than independent rows
_BLOCKS_REMEMBERED, _ROWS_REMEMBERED = 32, 2000
_LEAST_LOG_DEVIATION = 0.2  # of the errors' size from block to block
_FIRST_FACTOR = 2.0  # on the variance of a block's sum, until the stream has shown its own
_FIRST_ROWS = 1000  # over which a new network's errors still change by themselves
_LATEST_ROWS = 2 * BLOCK
_KEPT_DRIFTS = 32
# The rows of `Drift.signs`. The units' mean errors follow.
_SIZE, _LEAN, _BIASES = range(3)
# Its columns: this block's sum and squares; the usual squares; the usual value of a block, and its
# variance; and for each of the two directions the evidence, and the blocks since that was 0.
_SUM, _SQUARES, _USUAL_SQUARES, _USUAL, _VARIANCE, _EVIDENCE = range(6)
# Last comes a unit's mean error, under a loss that does not aim at the mean.
_RISING, _OFFSET, _COLUMNS = _EVIDENCE + 2, _EVIDENCE + 4, _EVIDENCE + 5


class Drift(Struct):
    signs: Saved[Matrix64]
    age: Saved[int]  # the rows since the last alarm
    alarm: Saved[int]  # for how many rows the evidence has risen, once it is enough; or 0
    usual_error: Saved[float]  # fading means: of the network, and of the mean target
    usual_deviation: Saved[float]
    lead: Saved[float]  # of the network over the mean target, in the latest squared errors
    rows: Saved[Integers]  # a ring, of those at which a lasting change was noticed
    noticed: Saved[int]

    def __init__(self, units: int) -> None:
        super().__init__()
        self.signs, self.rows = np.zeros((0, _COLUMNS)), np.zeros(_KEPT_DRIFTS, np.int64)
        self.widen(units)

    def widen(self, units: int) -> None:
        known = len(self.signs)
        self.signs = np.pad(self.signs, [(0, _BIASES + units - known), (0, 0)])
        self.signs[known:, _VARIANCE] = _FIRST_FACTOR

    def rescale(self, factor: float) -> None:
        """The errors are measured in another unit, and are now this many times as large."""
        self.usual_error *= factor
        self.usual_deviation *= factor
        self.lead *= factor**2
        signs, powers = self.signs, np.where(np.arange(len(self.signs)) == _LEAN, 2, 1)
        signs[:, [_SUM, _OFFSET]] *= factor ** powers[:, None]
        signs[_LEAN:, [_SQUARES, _USUAL_SQUARES]] *= factor ** (2 * powers[_LEAN:, None])
        signs[_SIZE, _USUAL] += math.log(factor)

    def expect(self, errors: Array, deviations: Array, is_robust: bool) -> None:
        """Take the usual ones from a table's rows: by row and unit, and in spreads."""
        if is_robust:
            self.signs[_BIASES:, _OFFSET] = errors.mean(axis=0)
            errors = errors - errors.mean(axis=0)
        self.usual_error = float(np.linalg.norm(errors, axis=1).mean())
        self.usual_deviation = float(np.linalg.norm(deviations, axis=1).mean())
        self.signs[_SIZE, _USUAL] = math.log(self.usual_error + 1e-30)
        self.age = BLOCK * min(len(errors) // BLOCK, _BLOCKS_REMEMBERED)

    def shift(self, offsets: Array) -> None:
        """The outputs have been raised by so many spreads."""
        self.signs[_BIASES:, _OFFSET] -= offsets

    def calm_down(self) -> None:
        """The errors from here on are the usual ones."""
        self.signs[:, [_SUM, _SQUARES, _USUAL]] = self.signs[:, _EVIDENCE:] = 0
        self.age = self.alarm = 0

    def notice(self, row: int) -> None:
        self.rows[self.noticed % _KEPT_DRIFTS] = row
        self.noticed += 1


@inlined
def error_share(drift: Drift) -> float:
    """The network's recent error, over that of the mean target."""
    return min(drift.usual_error / (drift.usual_deviation + 1e-30), 1.0)


@inlined
def centre_errors(drift: Drift, errors: Vector64, units: int, weight: float) -> None:
    """A quantile's errors lean to one side by design, which is no sign of a change."""
    share = min(weight, 1.0) / min(drift.age + 1, _ROWS_REMEMBERED)
    for i in each(units):
        sign = drift.signs[_BIASES + i]
        sign[_OFFSET] += share * (errors[i] - sign[_OFFSET])
        errors[i] -= sign[_OFFSET]


@inlined
def _surprise(sign: Vector64, is_size: bool, blocks: int) -> float:
    """A block's value less the usual one, in the usual deviations from that. It ends the block."""
    if is_size:
        value, least = math.log(sign[_SUM] / BLOCK + 1e-30), _LEAST_LOG_DEVIATION
        sign[_USUAL] = value if blocks == 1 else sign[_USUAL]
    else:  # in the deviations of a sum of independent rows
        share = 1.0 / min(blocks, _BLOCKS_REMEMBERED)
        sign[_USUAL_SQUARES] += share * (sign[_SQUARES] - sign[_USUAL_SQUARES])
        value = sign[_SUM] / math.sqrt(max(sign[_USUAL_SQUARES], sign[_SQUARES]) + 1e-30)
        least = 1.0
    deviation = least * math.sqrt(max(sign[_VARIANCE], 1.0))
    excess = value - sign[_USUAL]
    limited = min(max(excess, -3.0 * deviation), 3.0 * deviation)
    sign[_USUAL] += limited / min(blocks + 2, _BLOCKS_REMEMBERED * 2)
    sign[_VARIANCE] += ((limited / least) ** 2 - sign[_VARIANCE]) / (4 * _BLOCKS_REMEMBERED)
    sign[_SUM] = sign[_SQUARES] = 0.0
    return excess / deviation


@compiled
def _end_block(drift: Drift, is_grown: bool) -> None:
    for s in each(length(drift.signs)):
        sign = drift.signs[s]
        surprise = _surprise(sign, s == _SIZE, drift.age // BLOCK)
        slack = _SIZE_SLACK if s == _SIZE else _SLACK
        if s == _LEAN:  # a sum of a few runs of products has long tails
            slack += _DEPENDENCE_SLACK * math.log(max(sign[_VARIANCE], 1.0))
        for side in each(0 if not is_grown else 1 if s == _SIZE else 2):  # small errors do no harm
            step = min((-surprise if side else surprise) - slack, _LARGEST_STEP)
            sign[_EVIDENCE + side] = evidence = max(sign[_EVIDENCE + side] + step, 0.0)
            sign[_RISING + side] = sign[_RISING + side] + 1 if evidence > 0 else 0
            if evidence >= THRESHOLD:
                drift.alarm = max(drift.alarm, BLOCK * int(sign[_RISING + side]))


@compiled
def watch_errors(
    drift: Drift, errors: Vector64, deviations: Vector64, units: int, weight: float, rows: int
) -> None:
    """A row's errors, and its targets less their means, by unit and in spreads.

    `rows` have come before it.
    """
    size = deviation = lean = 0.0
    for i in each(units):
        error, sign = errors[i], drift.signs[_BIASES + i]
        sign[_SUM] += weight * error
        sign[_SQUARES] += (weight * error) ** 2
        size += error * error
        deviation += deviations[i] ** 2
        lean += weight * error * (deviations[i] - error)
    drift.signs[_SIZE, _SUM] += weight * math.sqrt(size)
    drift.signs[_LEAN, _SUM] += lean
    drift.signs[_LEAN, _SQUARES] += lean * lean
    share = min(weight, 1.0) / min(rows + 1, _ROWS_REMEMBERED)
    drift.usual_error += share * (math.sqrt(size) - drift.usual_error)
    drift.usual_deviation += share * (math.sqrt(deviation) - drift.usual_deviation)
    drift.lead += min(weight, 1.0) / _LATEST_ROWS * (deviation - size - drift.lead)
    drift.age += 1
    if drift.age % BLOCK == 0:
        _end_block(drift, rows > _FIRST_ROWS)
