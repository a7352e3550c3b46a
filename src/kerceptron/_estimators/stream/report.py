"""`stream_report_`: the scores' sums as figures, and as a table."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kerceptron._core import report, scaling
from kerceptron._description import Array
from kerceptron._estimators.stream.monitor import Drift, Report
from kerceptron._inputs.targets import Targets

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


def _auc(sums: Array) -> float:
    """Two rows in one bin count as a tie."""
    negatives, positives = sums[report.HISTOGRAMS :].reshape(2, -1)
    pairs = negatives.sum() * positives.sum()
    return float(positives @ (np.cumsum(negatives) - negatives / 2) / pairs) if pairs else math.nan


def _figures(kind: int, sums: Array, loss_at: int, miss_at: int) -> dict[str, float]:
    rows = float(sums[report.ROWS]) or math.nan
    loss, miss = float(sums[loss_at]) / rows, float(sums[miss_at]) / rows
    if kind == scaling.NUMBERS:
        return {"rmse": math.sqrt(loss), "mae": miss}
    return {"log_loss": loss, "accuracy": 1 - miss}


class StreamReport(Mapping[str, Any]):
    """A snapshot, which prints as a table. `stream_report_` documents its keys."""

    def __init__(self, scores: Report, drift: Drift, targets: Targets, has_own_loss: bool) -> None:
        # Of the rows that were never served, and of those that were.
        blocks = scores.sums.reshape(2, report.BLOCKS, -1)
        recents = blocks[:, report.CURRENT] + blocks[:, report.PREVIOUS]
        lifetimes = blocks[:, report.CURRENT] + blocks[:, report.EARLIER]
        unserved, served = lifetimes[:, report.ROWS].astype(int).tolist()
        self._is_serving = scores.serving > 0
        recent, lifetime = recents[int(self._is_serving)], lifetimes[int(served > 0)]
        counts = scores.counts.tolist()
        entries: dict[str, Any] = {}
        for span, sums in (("recent", recent), ("lifetime", lifetime)):
            ours = _figures(targets.kind, sums, report.LOSS, report.MISS)
            baseline = _figures(targets.kind, sums, report.BASELINE_LOSS, report.BASELINE_MISS)
            if has_own_loss:
                rows = float(sums[report.ROWS]) or math.nan
                ours["loss"] = float(sums[report.OWN_LOSS]) / rows
                baseline["loss"] = float(sums[report.BASELINE_OWN_LOSS]) / rows
            if targets.kind == scaling.LABELS and targets.units == 2:
                ours["auc"], baseline["auc"] = _auc(sums), 0.5
            entries[span], entries[f"{span}_baseline"] = ours, baseline
            entries[f"{span}_rows"] = int(sums[report.ROWS])
        self._entries = entries | {
            "served_rows": served,
            "unserved_rows": unserved,
            "repeated_rows": counts[report.REPEATED],
            "late_rows": counts[report.LATE],
            "mean_delay": counts[report.DELAYS] / max(served, 1),
            "missing_values": counts[report.MISSING],
            "unseen_categories": counts[report.UNSEEN],
            "limited_outliers": counts[report.LIMITED],
            "drifts": drift.noticed,
            "drift_rows": sorted(drift.rows[: drift.noticed].tolist()),
        }
        self.beats_baseline: bool | None = None
        if recent[report.ROWS] >= _FEWEST_JUDGED:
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
            yield f"{unserved:,} rows were never served, as far as the model knows."
        if not self._is_serving:
            which = "The recent errors" if served else "These errors"
            yield f"{which} are from just before each was learned. A service's may be larger."
        if repeated := self["repeated_rows"]:
            yield f"{repeated:,} rows came again, and were not scored."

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
