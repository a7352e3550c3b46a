"""`feature_importances_`: how far the outputs move when one column is taken from another row."""

import numpy as np

from kerceptron._core import scaling
from kerceptron._core.stream_state import ANSWER
from kerceptron._description import Array
from kerceptron._estimators.pipeline import Pipeline
from kerceptron._estimators.stream.answering import answer
from kerceptron._inputs.table import Table
from kerceptron._network.additive import SPARSE, unpacked_keys

_FEWEST_ROWS, _MOST_ROWS = 16, 1000
_CELLS = 2e8  # predicted in all, since each column has its own turn


def _invented_rows(pipeline: Pipeline, count: int, rng: np.random.Generator) -> Array:
    """Independent columns with the scaler's scales, for a model that keeps no rows."""
    columns = pipeline.columns
    centres, spreads = (each[: columns.count] for each in pipeline.scaler.scales)
    rows = centres + spreads * rng.standard_normal((count, columns.count))
    for j, vocabulary in columns.vocabularies.items():
        rows[:, j] = rng.choice([*vocabulary.cells.values()] or [np.nan], count)
    return rows


def _typical_rows(pipeline: Pipeline, rng: np.random.Generator) -> Array:
    count = int(np.clip(_CELLS / pipeline.columns.count**2, _FEWEST_ROWS, _MOST_ROWS))
    ring = pipeline.replay
    if ring.live < _FEWEST_ROWS:
        return _invented_rows(pipeline, count, rng)
    return ring.values(rng.choice(ring.latest(ring.live), count))[:, : pipeline.columns.count]


def _outputs(pipeline: Pipeline, cells: Array) -> Array:
    """Probabilities, or numbers in spreads."""
    answers, targets = answer(pipeline, Table(cells), ANSWER, is_served=False)
    spread = pipeline.scaler.target_units()[1]
    return answers / np.where(spread > 0, spread, 1) if targets.kind == scaling.NUMBERS else answers


def _dense_effects(pipeline: Pipeline) -> Array:
    """Sobol's total effect of each column."""
    rows = _typical_rows(pipeline, np.random.default_rng(0))
    usual, effects = _outputs(pipeline, rows), np.zeros(pipeline.columns.count)
    for j in range(len(effects)):
        own = rows[:, j].copy()
        rows[:, j] = np.roll(own, 1)
        if not np.array_equal(rows[:, j], own, equal_nan=True):
            effects[j] = np.sum((_outputs(pipeline, rows) - usual) ** 2)
        rows[:, j] = own
    return effects


def _sparse_effects(pipeline: Pipeline) -> Array:
    """What each column adds to the linear path's sums, squared, over all its uses."""
    state, units = pipeline.network._export()[0], pipeline.network.layers[0].units
    owners, columns = unpacked_keys(state["keys"])
    path = (state["coefficients"] * state["scale"])[len(state["coefficients"]) - len(owners) :]
    sizes = state["uses"] * state["peaks"] ** 2 * np.sum(path[:, units:] ** 2, axis=1)
    is_sparse = owners == SPARSE
    effects = np.bincount(columns[is_sparse], sizes[is_sparse], pipeline.columns.n_features)
    lines = (state["coefficients"] * state["scale"])[: pipeline.columns.count, units:]
    effects[pipeline.columns.sparse_indices] += pipeline.weighted * np.sum(lines**2, axis=1)
    return effects


def importances(pipeline: Pipeline) -> Array:
    """The shares are equal while the outputs depend on no column."""
    with pipeline.locks.queue, pipeline.locks.lock:
        columns = pipeline.columns
        if columns.is_keyed or not columns.sparse_width:
            effects = _dense_effects(pipeline) if columns.count else np.zeros(0)
        else:
            effects = _sparse_effects(pipeline)
    effects = effects if effects.any() else np.ones(len(effects))
    return effects / effects.sum()
