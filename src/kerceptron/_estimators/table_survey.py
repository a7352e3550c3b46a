"""Measuring a whole table, or a young stream's first rows: weights, keys and scales."""

from collections.abc import Callable

import numpy as np

from kerceptron._description import Array
from kerceptron._estimators.batch import Batch
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.stream import growth, survey
from kerceptron._estimators.stream.keys import Keys, key_columns
from kerceptron._inputs import measuring
from kerceptron._inputs.table import Table
from kerceptron._system.locks import uninterrupted

_FEWEST_SAMPLED, _SAMPLED_CELLS = 2048, 1 << 21


def extremes_of(table: Table, rows: Array) -> Array:
    """The least and the greatest of each column, or NaN."""
    extremes = np.full((2, table.shape[1]), np.nan)
    for part in table.split(rows):
        cells = table.take(part)
        extremes[0] = np.fmin(extremes[0], np.fmin.reduce(cells))
        extremes[1] = np.fmax(extremes[1], np.fmax.reduce(cells))
    return extremes


def weigh(fitted: FittedState, sums: Array, counts: Array) -> None:
    fitted.scaler.weigh(fitted.targets, fitted.class_weight, sums, counts)
    if not fitted.scaler.weight_factors @ sums:
        raise ValueError("every row's weight is zero, so there is nothing to learn from")


def choose_keys(fitted: FittedState, cells: Array, Y: Array) -> None:
    """From a sample of the rows. The targets have been measured."""
    scaler, columns, targets = fitted.scaler, fitted.columns, fitted.targets
    found = measuring.moments_of(cells)
    survey.notice_variety(fitted, found, Y)
    chosen = key_columns(columns, lambda j: cells[:, j], scaler.targets(Y), found)
    if chosen != fitted.keys.columns.tolist():
        keys = Keys(columns, chosen, targets, fitted.keys.most)
        fitted.arrange(columns, targets, keys, fitted.replay.rate)
        fitted.scaler.take_over(scaler)


def _first_of_equals(table: Table, order: Array) -> Array:
    """For each row, the first in this order that has the same cells."""
    rng, hashes = np.random.default_rng(0), np.zeros(table.shape[0], np.uint64)
    factors = rng.integers(1 << 63, size=table.shape[1], dtype=np.uint64) | np.uint64(1)
    for part in table.parts():
        bits = table.take(part).view(np.uint64)
        hashes[part] = (bits ^ (bits >> np.uint64(32))) @ factors
        if entries := table.take_sparse(part):
            terms = (entries.values * np.sqrt(entries.indices + np.pi)).view(np.uint64)
            hashes[part] += np.diff(np.append(np.uint64(0), terms.cumsum())[entries.indptr])
    _, firsts, places = np.unique(hashes[order], return_index=True, return_inverse=True)
    return order[firsts[places]][np.argsort(order)]


def measure(fitted: FittedState, batch: Batch, rng: np.random.Generator | None) -> Batch:
    """Returns the batch with the keys' statistics, and with weights whose mean is 1.

    Without a generator, the keys count the rows in their own order.
    """
    table, Y, scaler = batch.table, batch.Y, fitted.scaler
    weights, classes = (
        np.ones(len(Y)) if batch.weights is None else batch.weights,
        scaler.classes(Y),
    )
    size = len(scaler.weight_factors)
    weigh(fitted, np.bincount(classes, weights, size), np.bincount(classes, weights > 0, size))
    weights = weights * scaler.weight_factors[classes]
    rows = np.flatnonzero(weights > 1e-6)
    scaler.measure_targets(Y[rows], weights[rows], in_order=rng is None)

    size = max(_SAMPLED_CELLS // max(table.shape[1], 1), _FEWEST_SAMPLED)
    sample = rows[measuring.sample_of(len(rows), size)]
    cells = table.take(sample)
    choose_keys(fitted, cells, Y[sample])
    scaler, keys, within = fitted.scaler, fitted.keys, fitted.scaler.within_bounds(Y)
    order = rng.permutation(len(Y)) if rng and keys.count else np.arange(len(Y))
    keys.take_priors(within, weights)
    statistics, groups = keys.tally(table, within, weights, order), None
    # Equal rows of a varied table are copies, and those of a weighted one may be one case's counts.
    if fitted.repeats.is_on or np.ptp(batch.weights if batch.weights is not None else 0):
        groups = _first_of_equals(table, order)
        statistics = statistics[groups]
    extremes = extremes_of(table, rows) if len(sample) < len(rows) else None
    scaler.measure_inputs(scaler.values(cells, statistics[sample]), extremes)
    scaler.counts *= len(rows) / len(sample)
    return batch._replace(weights=weights, statistics=statistics, groups=groups)


def restart(fitted: FittedState, learn: Callable[[FittedState, Batch], None], last_at: int) -> None:
    """Start a young stream afresh, as from a table of its rows. It does so until it has `last_at`.

    `learn` gives a draft of the fitted state its network.
    """
    ring, draft = fitted.replay, fitted.draft()
    batch = ring.batch(ring.latest(ring.count))
    has_weight = survey.weigh(fitted).any()
    if has_weight:
        learn(draft, measure(draft, batch, None))
    with uninterrupted():
        if has_weight:
            if draft.keys.names != fitted.keys.names:
                growth.rearrange(fitted, key_columns=draft.keys.columns.tolist())
            fitted.scaler.restore(draft.scaler.state())
            fitted.repeats.is_on |= draft.repeats.is_on
            fitted.adopt(draft.network)
        fitted.restart_at = 2 * ring.count * (ring.count < last_at)
        fitted.set_replay(ring.rate)
        fitted.drift.calm_down()
        survey.schedule(fitted)
