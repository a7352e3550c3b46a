"""What `fit` leaves for `predict_interval` and `novelty`, and for the stream that may follow."""

from typing import Any, NamedTuple

import numpy as np

from kerceptron._core.codes import NUMBERS
from kerceptron._description import Array
from kerceptron._model import novelty, stream_rows
from kerceptron._model.answering import (
    CALIBRATE,
    FILTER,
    LEARN_SCALES,
    OWN_STRANGENESS,
    PLACE_LANDMARKS,
    answer_call,
)
from kerceptron._model.batch import NO_ROWS, Batch, ManyRows, rows_of
from kerceptron._model.intervals import FILTER_ROWS, KEPT_ERRORS
from kerceptron._model.measuring import sample_of
from kerceptron._model.novelty import MEASURES
from kerceptron._model.parts import Parts, forget_evicted, free_codes
from kerceptron._model.scaler import SPREAD

# The scales learn from the table's own errors: this many rows at each of these rates.
_SCALE_ROWS, _SCALE_RATES = 3000, (2.0, 1.0, 0.4, 0.15)
_LEAST_ERROR = 0.1  # of the mean error


def _run(parts: Parts, task: int, batch: Batch, rows: Array, served: Array = NO_ROWS) -> Array:
    out = np.zeros((len(rows), max(MEASURES, parts.targets.units)))
    given = rows_of(batch.table, rows, parts.schema.count)
    call, net = (
        ManyRows(given, out, batch.Y[rows], served=served.astype(float)),
        parts.network.machine,
    )
    answer_call[parts.scaler.dtype](parts.address, 0.0, net.for_predicting, call.address, task)
    return out


class FitResult(NamedTuple):
    notes: dict[str, Any]
    held: Array | None = None  # some rows' numbers
    outputs: Array | None = None  # a network's for those, from before it learned them
    is_apart: bool = False  # whether they differ from the table's own by more than chance


def hand_over(parts: Parts, batch: Batch, judged: Batch, result: FitResult) -> None:
    """End a fit of `batch`, as `survey_table` returned it. The result's rows are of `judged`."""
    assert batch.weights is not None
    _, held, outputs, _ = result
    rng, candidates = np.random.default_rng(0), np.flatnonzero(batch.weights)
    factors = parts.scaler.weight_factors[parts.scaler.classes(batch.Y)]
    given = batch._replace(weights=batch.weights / np.where(factors > 0, factors, 1))
    parts.ring.fill(given, parts.scaler, rng.permutation(candidates))
    parts.weighted = len(candidates)
    stream_rows.schedule(parts)
    if not parts.is_watched:
        return
    _sample_novelty(parts, batch, candidates, rng)
    if held is not None and outputs is not None and len(held):
        Y = parts.scaler.watched(judged.Y[held])
        if parts.targets.kind == NUMBERS:
            units = np.where((spreads := parts.scaler.target_scales[SPREAD]) > 0, spreads, np.inf)
        else:
            Y, units = parts.scaler.targets(Y), np.ones(1)
        errors = (Y - parts.scaler.predictions(outputs)) / units
        parts.drift.expect(errors, (Y - Y.mean(0)) / units, bool(parts.scaler.is_robust))
    if parts.targets.kind == NUMBERS:
        if 2 * len(candidates) > parts.intervals.filter_room:
            parts.intervals.grow()
        for rows in batch.table.split(candidates[-FILTER_ROWS:]):
            _run(parts, FILTER, batch, rows)
        parts.keys.measure_spreads()
        _start_intervals(parts, batch, candidates, judged, result, rng)
    if parts.options.is_additive and (parts.schema.word_columns or parts.network.is_full):
        forget_evicted(parts)  # a table may exceed `max_categories` too
        free_codes(parts)


def _sample_novelty(
    parts: Parts, batch: Batch, candidates: Array, rng: np.random.Generator
) -> None:
    """Other rows place the landmarks, or the sample would lie closer to them than new rows do."""
    drawn = rng.choice(candidates, min(len(candidates), 4 * novelty.SAMPLE), replace=False)
    chosen, placing = np.split(drawn, [min((len(drawn) + 1) // 2, novelty.SAMPLE)])
    _run(parts, PLACE_LANDMARKS, batch, placing)
    parts.novelty.sample[: len(chosen)] = _run(parts, OWN_STRANGENESS, batch, chosen)[:, :MEASURES]
    parts.novelty.recorded = len(chosen)


def _start_intervals(
    parts: Parts,
    batch: Batch,
    candidates: Array,
    judged: Batch,
    result: FitResult,
    rng: np.random.Generator,
) -> None:
    _, held, outputs, is_apart = result
    if held is None or outputs is None or not len(held):
        _learn_scales(parts, batch, candidates, rng)
        return
    misses = parts.scaler.predictions(outputs) - judged.Y[held]
    misses /= np.maximum(parts.scaler.target_scales[SPREAD], 1e-300)
    parts.intervals.least_error = _LEAST_ERROR * min(float(np.abs(misses).mean()), 1.0)
    if is_apart:
        _learn_scales(parts, judged, held, rng, outputs)
    else:
        _learn_scales(parts, batch, candidates, rng)
    parts.intervals.least_error = 0.0
    some = sample_of(len(held), KEPT_ERRORS)
    _run(parts, CALIBRATE, judged, held[some], outputs[some])


def _learn_scales(
    parts: Parts,
    batch: Batch,
    candidates: Array,
    rng: np.random.Generator,
    outputs: Array = NO_ROWS,
) -> None:
    count = min(_SCALE_ROWS, 2 * len(candidates))
    for rate in _SCALE_RATES:
        parts.intervals.set_rates(rate, in_order=False)
        some = rng.integers(len(candidates), size=count)
        _run(
            parts, LEARN_SCALES, batch, candidates[some], outputs[some] if len(outputs) else outputs
        )
        if len(outputs):  # later times lie beyond the splines, and in another part of the year
            ageing = np.append(parts.scaler.time_columns, parts.scaler.year_inputs)
            parts.intervals.by_input[:, ageing] = 0
    parts.intervals.set_rates(1.0)
