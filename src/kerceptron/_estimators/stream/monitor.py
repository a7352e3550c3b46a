"""What watches a model learn: its scores, its errors' scales, its rows' strangeness, and drift."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._core import drift, intervals, novelty, report, scaling
from kerceptron._core.structs import padded_zeros
from kerceptron._description import Array, integer
from kerceptron._inputs.values import FLOAT64

KEPT_ERRORS = 2048
NOVELTY_SAMPLE = 1024
KEPT_DRIFTS = 32
_CATEGORY_TERMS = 1024
_FEWEST_ROWS = 20
_MOST_LANDMARKS, _LANDMARK_CELLS = 128, 8192
_MORE_ROWS = "Let it learn more rows with partial_fit or predict_then_fit, or call fit again."


class Report(report.Report):
    def __init__(self, kind: int, constants: int) -> None:
        super().__init__()
        histograms = 2 * report.BINS * (kind == scaling.LABELS)
        self.sums = np.zeros((2 * report.BLOCKS, report.HISTOGRAMS + histograms))
        self.counts = np.zeros(report.COUNTS, np.int64)
        self.constants = np.zeros(constants)


class Drift(drift.Drift):
    def __init__(self, targets: int) -> None:
        super().__init__()
        self.rows, self.noticed = np.zeros(KEPT_DRIFTS, np.int64), 0
        self.trusted = np.empty((2, targets))
        self.forget_regimes()

    def forget_regimes(self) -> None:
        self.trusted[...] = [[scaling.LARGEST], [-scaling.LARGEST]]

    def calm_down(self) -> None:
        """The errors from here on are the usual ones."""
        self.evidence = self.postponed = 0.0
        self.age = self.rising = 0

    def notice(self, row: int) -> None:
        self.rows[self.noticed % KEPT_DRIFTS] = row
        self.noticed += 1


class Intervals(intervals.Intervals):
    def __init__(self, numbers: int, targets: int) -> None:
        super().__init__()
        self.numbers = numbers
        self.by_input = padded_zeros(FLOAT64, numbers, targets * intervals.KNOTS)
        self.by_output = padded_zeros(FLOAT64, intervals.OUTPUT_KNOTS, targets)
        self.by_category = np.zeros(_CATEGORY_TERMS)
        self.levels = np.zeros((targets, 3))
        self.levels[:, intervals.UNREST] = 1.0
        self.errors = np.zeros((KEPT_ERRORS, targets))
        self.output_knots, self.output_spacing = np.arange(-3.0, 5.0), 0.7
        self.set_rates(1.0)

    def set_rates(self, factor: float, *, in_order: bool = True) -> None:
        """Only rows `in_order` have a level to follow."""
        self.input_rate = factor * 0.03 / max(self.numbers, 8)
        self.output_rate = self.category_rate = factor * 0.02
        self.slow_rate = factor * 0.01
        self.quick_rate, self.quick_fade = 0.08 * in_order, 0.93

    def take_over(self, old: "Intervals", origins: Array) -> None:
        """`origins` is each value's old position, or −1."""
        kept = np.flatnonzero(origins >= 0)
        self.by_input[:, kept] = old.by_input[:, origins[kept]]
        self.restore(old.state() | {"by_input": self.by_input})

    def bounds(self, coverage: float) -> Array:
        """The quantiles of the latest errors, in scales: `(targets, 2)`.

        Once there are enough of served answers, no others count.
        """
        needed = max(_FEWEST_ROWS, math.ceil(1 / (1 - coverage) - 1e-9))
        if needed > KEPT_ERRORS:
            raise ValueError(
                f"coverage must be at most {1 - 1 / KEPT_ERRORS:.4f}, since the model keeps "
                f"its last {KEPT_ERRORS:,} errors"
            )
        count = min(self.served if self.served >= 4 * needed else self.recorded, KEPT_ERRORS)
        if count < needed:
            raise ValueError(
                f"a coverage of {coverage:g} needs the errors of {needed} rows that were predicted "
                f"before they were learned, and the model has {count}. {_MORE_ROWS}"
            )
        errors = self.errors.take(np.arange(self.recorded - count, self.recorded) % KEPT_ERRORS, 0)
        errors.sort(axis=0)
        # At rank p·(n + 1), a new error falls below with probability p.
        ranks = np.array([1 - coverage, 1 + coverage]) / 2 * (count + 1) - 1
        lower, upper = np.transpose([np.interp(ranks, np.arange(count), each) for each in errors.T])
        return np.column_stack([np.minimum(lower, 0), np.maximum(upper, 0)])


class Novelty(novelty.Novelty):
    def __init__(self, numbers: int) -> None:
        super().__init__()
        self.sample = np.zeros((NOVELTY_SAMPLE, novelty.MEASURES))
        count = int(np.clip(_LANDMARK_CELLS // max(numbers, 1), 16, _MOST_LANDMARKS)) // 16 * 16
        self.landmarks = np.zeros((numbers, count))
        self.masses, self.distances = np.zeros((2, count))

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        integer("the landmarks placed", self.placed, 0, len(self.masses))

    def take_over(self, old: "Novelty", origins: Array) -> None:
        kept, room = np.flatnonzero(origins >= 0), min(len(self.masses), len(old.masses))
        self.landmarks[kept, :room] = old.landmarks[origins[kept], :room]
        self.masses[:room] = old.masses[:room]
        own = {"landmarks": self.landmarks, "masses": self.masses, "placed": min(old.placed, room)}
        self.restore(old.state() | own)

    def measured(self) -> Array:
        sample = self.sample[: self.recorded]
        if len(sample) < _FEWEST_ROWS:
            raise ValueError(
                f"novelty needs {_FEWEST_ROWS} rows to compare with, and the model has measured "
                f"{len(sample)}. {_MORE_ROWS}"
            )
        return sample.copy()


def novelty_shares(measures: Array, sample: Array) -> Array:
    """The share of the sample that is less strange. A row is as strange as its highest rank."""
    ordered = np.sort(sample.T)

    def strangeness(rows: Array) -> Array:
        ranks = np.array(list(map(np.searchsorted, ordered, rows.T)))
        return ranks.max(axis=0) + ranks.mean(axis=0) / (len(sample) + 1)

    return np.searchsorted(np.sort(strangeness(sample)), strangeness(measures)) / len(sample)
