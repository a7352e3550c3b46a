"""Scores of the answers given before learning, beside a trivial baseline's.

A row is added to the current block alone. A full block joins the earlier ones, and is also kept
as the previous block: the two latest make the recent figures, which so forget a burst wholly.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kerceptron._columns.targets import Targets
from kerceptron._core import codes
from kerceptron._core.codes import LABELS, NUMBERS
from kerceptron._core.losses import loss_value
from kerceptron._description import Array
from kerceptron._jit.counting import each
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.structs import Integers, Matrix64, Saved, Struct, Vector64
from kerceptron._jit.views import length
from kerceptron._model.drift import Drift
from kerceptron._model.scaler import Scaler

# The rows of `Report.sums`: these for rows that came with no answer, and again for those that did.
CURRENT, PREVIOUS, EARLIER, BLOCKS = range(4)
# Its columns. A loss is squared error or log loss, and a miss is absolute error or a wrong label.
# A regressor's own loss is the one that it learns by.
# With two classes, the histogram of the second's probability follows, for each class in turn.
ROWS, LOSS, MISS, BASELINE_LOSS, BASELINE_MISS, OWN_LOSS, BASELINE_OWN_LOSS, HISTOGRAMS = range(8)
BINS = 512
BLOCK = 500
# The entries of `Report.counts`. `DELAYS` sums the rows learned while each late one waited.
LATE, DELAYS, MISSING, UNSEEN, LIMITED, COUNTS = range(6)
SERVICE_ENDS = 10_000  # after so many unserved rows running, those count again
_LEAST_PROBABILITY = 1e-7  # float32 cannot tell a smaller one's complement from 1
_LARGEST_SUM = 1e305
_TITLES = {
    "loss": "loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "auc": "AUC",
}
_COLUMNS = ("recent", "recent_baseline", "lifetime", "lifetime_baseline")
_FEWEST_JUDGED = 100


class Report(Struct):
    sums: Saved[Matrix64]
    counts: Saved[Integers]
    constants: Saved[Vector64]  # the baseline of a loss whose best constant is not the mean
    serving: Saved[int]  # counts down from the last served row

    def __init__(self, kind: int, constants: int) -> None:
        super().__init__()
        histograms = 2 * BINS * (kind == LABELS)
        self.sums = np.zeros((2 * BLOCKS, HISTOGRAMS + histograms))
        self.counts = np.zeros(COUNTS, np.int64)
        self.constants = np.zeros(constants)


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


def _auc(sums: Array) -> float:
    """Two rows in one bin count as a tie."""
    negatives, positives = sums[HISTOGRAMS:].reshape(2, -1)
    pairs = negatives.sum() * positives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else math.nan


def _figures(kind: int, sums: Array, loss_at: int, miss_at: int) -> dict[str, float]:
    rows = float(sums[ROWS]) or math.nan
    loss, miss = float(sums[loss_at]) / rows, float(sums[miss_at]) / rows
    if kind == NUMBERS:
        return {"rmse": math.sqrt(loss), "mae": miss}
    return {"log_loss": loss, "accuracy": 1 - miss}


class StreamReport(Mapping[str, Any]):
    """A snapshot, which prints as a table. `stream_report_` documents its keys."""

    def __init__(self, scores: Report, drift: Drift, targets: Targets, has_own_loss: bool) -> None:
        # Of the rows that were never served, and of those that were.
        blocks = scores.sums.reshape(2, BLOCKS, -1)
        recents = blocks[:, CURRENT] + blocks[:, PREVIOUS]
        lifetimes = blocks[:, CURRENT] + blocks[:, EARLIER]
        unserved, served = lifetimes[:, ROWS].astype(int).tolist()
        self._is_serving = scores.serving > 0
        recent, lifetime = recents[int(self._is_serving)], lifetimes[int(served > 0)]
        counts = scores.counts.tolist()
        entries: dict[str, Any] = {}
        for span, sums in (("recent", recent), ("lifetime", lifetime)):
            ours = _figures(targets.kind, sums, LOSS, MISS)
            baseline = _figures(targets.kind, sums, BASELINE_LOSS, BASELINE_MISS)
            if has_own_loss:
                rows = float(sums[ROWS]) or math.nan
                ours["loss"] = float(sums[OWN_LOSS]) / rows
                baseline["loss"] = float(sums[BASELINE_OWN_LOSS]) / rows
            if targets.kind == LABELS and targets.units == 2:
                ours["auc"], baseline["auc"] = _auc(sums), 0.5
            entries[span], entries[f"{span}_baseline"] = ours, baseline
            entries[f"{span}_rows"] = int(sums[ROWS])
        self._entries = entries | {
            "served_rows": served,
            "unserved_rows": unserved,
            "late_rows": counts[LATE],
            "mean_delay": counts[DELAYS] / max(served, 1),
            "missing_values": counts[MISSING],
            "unseen_categories": counts[UNSEEN],
            "limited_outliers": counts[LIMITED],
            "drifts": drift.noticed,
            "drift_rows": sorted(drift.rows[: drift.noticed].tolist()),
        }
        self.beats_baseline: bool | None = None
        if recent[ROWS] >= _FEWEST_JUDGED:
            name = "loss" if has_own_loss else next(iter(entries["recent"]))
            self.beats_baseline = entries["recent"][name] < entries["recent_baseline"][name]

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def _whose_errors(self) -> Iterator[str]:
        served, unserved = self["served_rows"], self["unserved_rows"]
        if served:
            yield f"These are the errors of what was served for {served:,} rows."
        if self["mean_delay"]:
            yield f"On average {self['mean_delay']:,.1f} other rows were learned while one waited."
        elif served:
            yield "No label is known to have come late."
        if unserved:
            yield f"{unserved:,} rows came without `served=`."
        if not self._is_serving:
            which = "The recent errors" if served else "These errors"
            yield f"{which} are from just before each was learned. Late labels would do worse."

    def __repr__(self) -> str:
        if not self["lifetime_rows"]:
            return "No row has been scored yet: only a stream predicts rows before it learns them."
        table = [["", "recent", "baseline", "lifetime", "baseline"]]
        table.append(["rows", f"{self['recent_rows']:,}", "", f"{self['lifetime_rows']:,}", ""])
        for name in self["recent"]:
            table.append([_TITLES[name], *(f"{self[column][name]:.4g}" for column in _COLUMNS)])
        lines = [
            f"{title:<9}" + "".join(f"{cell:>12}" for cell in cells) for title, *cells in table
        ]
        drifts = ", ".join(map(str, self["drift_rows"][-8:]))
        return "\n".join(
            [
                *map(str.rstrip, lines),
                *self._whose_errors(),
                f"Missing values: {self['missing_values']:,}. "
                f"Unseen categories: {self['unseen_categories']:,}. "
                f"Rows with limited outliers: {self['limited_outliers']:,}.",
                f"Drifts noticed: {self['drifts']:,}"
                + (f", last at rows {drifts}." if drifts else "."),
            ]
        )
