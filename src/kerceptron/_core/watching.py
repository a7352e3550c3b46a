"""When a row's label comes: find what was served for it, and let all but the network learn."""

from kerceptron._core.answering import complete, own_scale
from kerceptron._core.counting import each
from kerceptron._core.intervals import category_place, learn_scale, next_errors
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.layout import Net
from kerceptron._core.levels import add_evidence, end_evidence
from kerceptron._core.report import DELAYS, LATE, LIMITED, MISSING, UNSEEN, score_row
from kerceptron._core.scaling import FAR, LARGEST, NUMBERS, SPREAD, target_of
from kerceptron._core.served import claim
from kerceptron._core.stream_state import LEVELS, OUTPUT, SCALE, SERVED, Stream
from kerceptron._core.structs import Vector64
from kerceptron._core.views import length


@compiled
def learn_noise(stream: Stream, net: Net, raw: Vector64, trust: float) -> None:
    """The scales learn from `stream.answers`, for the row that the network saw last.

    `stream.answer` gets them as they were before.
    """
    intervals, categories = stream.intervals, stream.scaler.category_columns
    sums, z = net.layers[net.depth - 1].passes.sums[0], stream.scaled.standardised[0]
    values, gradient = stream.scaled.values, 0.0
    for i in each(length(intervals.levels)):
        spread, scale = stream.scaler.target_scales[SPREAD, i], own_scale(stream, net, 0, values, i)
        stream.answer[i * (LEVELS + stream.levels.count) + SCALE] = spread * scale
        if spread > 0 and trust > 0.01:
            error = (raw[i] - stream.answers[i]) / spread
            gradient += learn_scale(intervals, z, i, float(sums[i]), error, scale)
    for c in each(length(categories)):
        place = category_place(intervals, categories[c], values[categories[c]])
        intervals.by_category[place] += intervals.category_rate * gradient


@compiled
def keep_errors(stream: Stream, raw: Vector64, answer: Vector64, is_served: bool) -> None:
    """Those of `stream.answers`, in the scales that came with the `answer`."""
    errors, stride = next_errors(stream.intervals, is_served), LEVELS + stream.levels.count
    for i in each(length(stream.intervals.levels)):
        error, scale = raw[i] - stream.answers[i], answer[i * stride + SCALE]
        errors[i] = min(max(error / scale, -LARGEST), LARGEST) if scale > 0 else 0.0


@inlined
def _earn_gains(stream: Stream, raw: Vector64, answer: Vector64, weight: float, delay: int) -> None:
    scaler, levels = stream.scaler, stream.levels
    stride = LEVELS + levels.count
    for i in range(stream.keys.has_labels, length(stream.keys.priors)):
        unit = scaler.target_scales[SPREAD, i] if scaler.target_kind == NUMBERS else 1.0
        if unit > 0:
            error = target_of(scaler, raw, i) - answer[i * stride + OUTPUT]
            add_evidence(levels, answer, i * stride + LEVELS, error, unit, weight)
    end_evidence(levels, weight, delay)


@compiled
def count_oddities(stream: Stream, net: Net, is_wild: bool) -> None:
    counts, values, missing = stream.report.counts, stream.scaled.values, 0
    for j in range(stream.scaler.columns):
        missing += values[j] != values[j]
    counts[MISSING] += missing
    counts[UNSEEN] += net.unseen_keys + stream.scaled.unseen
    counts[LIMITED] += is_wild or stream.scaled.extreme >= FAR


@compiled
def judge(
    stream: Stream, net: Net, r: int, key: int, weight: float, is_answered: bool, is_wild: bool
) -> None:
    """Score row `r`. `stream.answer` has the network's outputs from just before it was learned.

    If the row `is_answered` now, that answer is complete, and counts as served.
    """
    rows, report, stride = stream.rows, stream.report, LEVELS + stream.levels.count
    answer, raw = stream.answer, rows.targets[r]
    place, learned = claim(stream.waiting, key)
    delay = stream.learned - learned if place >= 0 else 0
    if weight == 0:
        return
    if place >= 0:
        answer = stream.waiting.answers[place]
        report.counts[LATE] += delay > 0
        report.counts[DELAYS] += delay
    elif not is_answered:
        complete(stream, net, 0, answer, False)
    is_ours = place >= 0 or is_answered
    is_told = length(rows.served) > 0 and rows.served[r, 0] == rows.served[r, 0]
    for i in each(length(stream.keys.priors)):
        stream.answers[i] = rows.served[r, i] if is_told else answer[i * stride + SERVED]
    kind, is_served = stream.scaler.target_kind, is_ours or is_told
    score_row(report, stream.scaler, stream.answers, stream.keys.priors, raw, is_served)
    # The levels pull towards the mean, so a loss with another aim goes without them.
    if is_ours and not (is_wild or length(report.constants)):
        _earn_gains(stream, raw, answer, weight, delay)
    if kind == NUMBERS and (is_served or not report.serving):
        learn_noise(stream, net, raw, weight)
        keep_errors(stream, raw, answer, is_served)
