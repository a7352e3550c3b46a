"""Measuring a whole table, or a young stream's first rows: weights, keys and scales."""

import numpy as np

from kerceptron._description import Array
from kerceptron._inputs.table import Table
from kerceptron._model import measuring
from kerceptron._model.batch import Batch
from kerceptron._model.fingerprints import copies
from kerceptron._model.ids import key_columns
from kerceptron._model.keys import Keys
from kerceptron._model.parts import Parts

_FEWEST_SAMPLED, _SAMPLED_CELLS = 2048, 1 << 21


def extremes_of(table: Table, rows: Array) -> Array:
    """The least and the greatest of each column, or NaN."""
    extremes = np.full((2, table.shape[1]), np.nan)
    for part in table.split(rows):
        cells = table.take(part)
        extremes[0] = np.fmin(extremes[0], np.fmin.reduce(cells))
        extremes[1] = np.fmax(extremes[1], np.fmax.reduce(cells))
    return extremes


def weigh(parts: Parts, sums: Array, counts: Array) -> None:
    parts.scaler.weigh(parts.targets, parts.class_weight, sums, counts)
    if not parts.scaler.weight_factors @ sums:
        raise ValueError("every row's weight is zero, so there is nothing to learn from")


def choose_keys(parts: Parts, cells: Array, Y: Array) -> None:
    """From a sample of the rows. The targets have been measured."""
    scaler, columns, targets = parts.scaler, parts.columns, parts.targets
    found = measuring.moments_of(cells)

    def hashes() -> Array:
        return parts.prints.hashes(Table(cells), None, np.arange(len(cells)))

    chosen = key_columns(columns, lambda j: cells[:, j], scaler.targets(Y), hashes, found)
    if chosen != parts.keys.columns.tolist():
        keys = Keys(columns, chosen, targets, parts.keys.most)
        parts.arrange(columns, targets, keys, parts.ring.given_rate)
        parts.scaler.take_over(scaler)
    parts.follow_target_units()


def measure(parts: Parts, batch: Batch, in_order: bool) -> Batch:
    """Returns the batch with the keys' statistics, and with weights whose mean is 1."""
    table, Y, scaler = batch.table, batch.Y, parts.scaler
    weights, classes = (
        np.ones(len(Y)) if batch.weights is None else batch.weights,
        scaler.classes(Y),
    )
    size = len(scaler.weight_factors)
    weigh(parts, np.bincount(classes, weights, size), np.bincount(classes, weights > 0, size))
    weights = weights * scaler.weight_factors[classes]
    rows = np.flatnonzero(weights > 1e-6)
    scaler.measure_targets(Y[rows], weights[rows], in_order)

    size = max(_SAMPLED_CELLS // max(table.shape[1], 1), _FEWEST_SAMPLED)
    sample = rows[measuring.sample_of(len(rows), size)]
    cells = table.take(sample)
    choose_keys(parts, cells, Y[sample])
    scaler, keys, tamed = parts.scaler, parts.keys, parts.scaler.tamed(Y)
    keys.take_priors(tamed, weights)
    keys.tally(table, Y, tamed, weights, np.arange(len(Y)))
    statistics = keys.describe(table)  # all rows of a table come before those that it will answer
    # Equal rows of a weighted table may be one case's counts.
    is_weighted = np.ptp(batch.weights if batch.weights is not None else 0) > 0
    groups = copies(
        parts.prints.hashes(table, None, np.arange(len(Y))), Y[:, : 0 if is_weighted else None]
    )
    extremes = extremes_of(table, rows) if len(sample) < len(rows) else None
    scaler.measure_inputs(scaler.values(cells, statistics[sample]), extremes)
    scaler.counts *= len(rows) / len(sample)
    return batch._replace(weights=weights, statistics=statistics, groups=groups)
