"""What `fit` leaves for `predict_interval` and `novelty`, and for the stream that may follow."""

from typing import Any, NamedTuple

import numpy as np

from kerceptron._core import drift, scaling
from kerceptron._core.novelty import MEASURES
from kerceptron._core.schedule import USUAL_ERROR
from kerceptron._core.stream_state import (
    CALIBRATE,
    LEARN_SCALES,
    NOTE,
    PLACE_LANDMARKS,
    STRANGENESS,
)
from kerceptron._description import Array
from kerceptron._estimators.batch import Batch
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.stream import eviction, survey
from kerceptron._estimators.stream.calls import NO_ROWS, ManyRows, rows_of
from kerceptron._estimators.stream.monitor import KEPT_ERRORS, NOVELTY_SAMPLE
from kerceptron._estimators.stream.served import FILTER_WORDS

# The scales learn from the table's own errors: this many rows at each of these rates.
_SCALE_ROWS, _SCALE_RATES = 3000, (2.0, 1.0, 0.4, 0.15)


def _run(
    fitted: FittedState, task: int, batch: Batch, rows: Array, served: Array = NO_ROWS
) -> Array:
    out = np.zeros((len(rows), max(MEASURES, fitted.targets.units)))
    given = rows_of(batch.table, rows, fitted.columns.count)
    fitted.progress.sampling, fitted.progress.left_out = -1, 1.0
    call = ManyRows(given, out, batch.Y[rows], served=served)
    fitted.run_answers(fitted.network.machine.for_predicting, call.address, task)
    fitted.progress.left_out = 0.0
    return out


class FitResult(NamedTuple):
    notes: dict[str, Any]
    held: Array | None = None  # some rows' numbers
    outputs: Array | None = None  # a network's for those, from before it learned them


def hand_over(fitted: FittedState, batch: Batch, result: FitResult) -> None:
    """End a fit of these rows, as `table_survey.measure` returned them."""
    assert batch.weights is not None
    _, held, outputs = result
    rng, candidates = np.random.default_rng(0), np.flatnonzero(batch.weights)
    factors = fitted.scaler.weight_factors[fitted.scaler.classes(batch.Y)]
    given = batch._replace(weights=batch.weights / np.where(factors > 0, factors, 1))
    fitted.replay.fill(given, fitted.scaler, rng.permutation(candidates))
    fitted.weighted = len(candidates)
    survey.schedule(fitted)
    if not fitted.is_watched:
        return
    for rows in batch.table.split(candidates[-FILTER_WORDS:]):
        _run(fitted, NOTE, batch, rows)
    _sample_novelty(fitted, batch, candidates, rng)
    clock = fitted.network.states()[-1].get("clock")
    if clock is not None:  # so that a change is noticed from the stream's first rows
        fitted.drift.age = drift.WARM_UP
        fitted.drift.usual_error = clock[USUAL_ERROR] / (
            1 + (fitted.targets.kind == scaling.NUMBERS)
        )
        fitted.drift.usual_deviation = fitted.drift.usual_error / 2
    if fitted.targets.kind == scaling.NUMBERS:
        survey.note_constants(fitted, batch.Y[candidates])
        _learn_scales(fitted, batch, candidates, rng)
        if held is not None and outputs is not None:
            predicted = np.ascontiguousarray(fitted.scaler.predictions(outputs[-KEPT_ERRORS:]))
            _run(fitted, CALIBRATE, batch, held[-KEPT_ERRORS:], predicted)
    columns = fitted.columns
    if columns.is_additive and (columns.word_columns or fitted.network.is_full):
        eviction.forget_evicted(fitted)  # a table may exceed `max_categories` too
        eviction.free_codes(fitted)


def _sample_novelty(
    fitted: FittedState, batch: Batch, candidates: Array, rng: np.random.Generator
) -> None:
    """Other rows place the landmarks, or the sample would lie closer to them than new rows do."""
    drawn = rng.choice(candidates, min(len(candidates), 4 * NOVELTY_SAMPLE), replace=False)
    chosen, placing = np.split(drawn, [min((len(drawn) + 1) // 2, NOVELTY_SAMPLE)])
    _run(fitted, PLACE_LANDMARKS, batch, placing)
    fitted.novelty.sample[: len(chosen)] = _run(fitted, STRANGENESS, batch, chosen)[:, :MEASURES]
    fitted.novelty.recorded = len(chosen)


def _learn_scales(
    fitted: FittedState, batch: Batch, candidates: Array, rng: np.random.Generator
) -> None:
    count = min(_SCALE_ROWS, 2 * len(candidates))
    for rate in _SCALE_RATES:
        fitted.intervals.set_rates(rate, in_order=False)
        _run(fitted, LEARN_SCALES, batch, rng.choice(candidates, count))
    fitted.intervals.set_rates(1.0)
