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
from kerceptron._estimators.pipeline import Pipeline
from kerceptron._estimators.stream import eviction, survey
from kerceptron._estimators.stream.calls import NO_ROWS, ManyRows, rows_of
from kerceptron._estimators.stream.monitor import KEPT_ERRORS, NOVELTY_SAMPLE
from kerceptron._estimators.stream.served import FILTER_WORDS

# The scales learn from the table's own errors: this many rows at each of these rates.
_SCALE_ROWS, _SCALE_RATES = 3000, (2.0, 1.0, 0.4, 0.15)


def _run(
    pipeline: Pipeline, task: int, batch: Batch, rows: Array, served: Array = NO_ROWS
) -> Array:
    out = np.zeros((len(rows), max(MEASURES, pipeline.targets.units)))
    given = rows_of(batch.table, rows, pipeline.columns.count)
    pipeline.progress.sampling, pipeline.progress.left_out = -1, 1.0
    call = ManyRows(given, out, batch.Y[rows], served=served)
    pipeline.run_answers(pipeline.network.machine.for_predicting, call.address, task)
    pipeline.progress.left_out = 0.0
    return out


class FitResult(NamedTuple):
    notes: dict[str, Any]
    held: Array | None = None  # some rows' numbers
    outputs: Array | None = None  # a network's for those, from before it learned them


def hand_over(pipeline: Pipeline, batch: Batch, fitted: FitResult) -> None:
    """End a fit of these rows, as `table_survey.measure` returned them."""
    assert batch.weights is not None
    _, held, outputs = fitted
    rng, candidates = np.random.default_rng(0), np.flatnonzero(batch.weights)
    factors = pipeline.scaler.weight_factors[pipeline.scaler.classes(batch.Y)]
    given = batch._replace(weights=batch.weights / np.where(factors > 0, factors, 1))
    pipeline.replay.fill(given, pipeline.scaler, rng.permutation(candidates))
    pipeline.weighted = len(candidates)
    survey.schedule(pipeline)
    if not pipeline.is_watched:
        return
    for rows in batch.table.split(candidates[-FILTER_WORDS:]):
        _run(pipeline, NOTE, batch, rows)
    _sample_novelty(pipeline, batch, candidates, rng)
    clock = pipeline.network.states()[-1].get("clock")
    if clock is not None:  # so that a change is noticed from the stream's first rows
        pipeline.drift.age = drift.WARM_UP
        pipeline.drift.usual_error = clock[USUAL_ERROR] / (
            1 + (pipeline.targets.kind == scaling.NUMBERS)
        )
        pipeline.drift.usual_deviation = pipeline.drift.usual_error / 2
    if pipeline.targets.kind == scaling.NUMBERS:
        survey.note_constants(pipeline, batch.Y[candidates])
        _learn_scales(pipeline, batch, candidates, rng)
        if held is not None and outputs is not None:
            predicted = np.ascontiguousarray(pipeline.scaler.predictions(outputs[-KEPT_ERRORS:]))
            _run(pipeline, CALIBRATE, batch, held[-KEPT_ERRORS:], predicted)
    columns = pipeline.columns
    if columns.is_additive and (columns.word_columns or pipeline.network.is_full):
        eviction.forget_evicted(pipeline)  # a table may exceed `max_categories` too
        eviction.free_codes(pipeline)


def _sample_novelty(
    pipeline: Pipeline, batch: Batch, candidates: Array, rng: np.random.Generator
) -> None:
    """Other rows place the landmarks, or the sample would lie closer to them than new rows do."""
    drawn = rng.choice(candidates, min(len(candidates), 4 * NOVELTY_SAMPLE), replace=False)
    chosen, placing = np.split(drawn, [min((len(drawn) + 1) // 2, NOVELTY_SAMPLE)])
    _run(pipeline, PLACE_LANDMARKS, batch, placing)
    pipeline.novelty.sample[: len(chosen)] = _run(pipeline, STRANGENESS, batch, chosen)[
        :, :MEASURES
    ]
    pipeline.novelty.recorded = len(chosen)


def _learn_scales(
    pipeline: Pipeline, batch: Batch, candidates: Array, rng: np.random.Generator
) -> None:
    count = min(_SCALE_ROWS, 2 * len(candidates))
    for rate in _SCALE_RATES:
        pipeline.intervals.set_rates(rate, in_order=False)
        _run(pipeline, LEARN_SCALES, batch, rng.choice(candidates, count))
    pipeline.intervals.set_rates(1.0)
