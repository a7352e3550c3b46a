"""What an explanation is measured against: a few averages over the rows learned.

They are found from the ring when they are needed, so learning pays nothing for them. A plain save
holds them in place of the rows.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from kerceptron._core.explaining import AVERAGE, SHARE_SUMS
from kerceptron._core.scaling import LABELS
from kerceptron._core.structs import restored
from kerceptron._description import Array
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.mlk.explainer import Explainer
from kerceptron._estimators.stream.calls import NO_ROWS
from kerceptron._inputs.measuring import sample_of
from kerceptron._inputs.table import Table

_FEWEST_ROWS, _ENOUGH_ROWS, _MOST_ROWS = 16, 256, 2048
_FEWEST_AVERAGED = 32  # rows in a group, unless it is the only one


class Reference(NamedTuple):
    """All are in the network's units."""

    means: Array  # of the columns' parts, in each of a few groups of rows: the typical rows
    masses: Array  # (groups,): they sum to 1
    offsets: Array  # (units, dense columns): the mean of each column's shares, against those
    variances: Array  # (dense columns,): of those shares, over all units

    @classmethod
    def saved(cls, state: Mapping[str, Array] | None, explainer: Explainer) -> "Reference | None":
        """None if the model has changed its shape since. The state may come from a file."""
        if state is None:
            return None
        masses = np.zeros(max(np.size(state["masses"]), 1))
        means = np.zeros((len(masses), *explainer.totals.shape))
        likes = cls(means, masses, explainer.offsets, explainer.offsets[0])._asdict()
        if any(np.shape(state[name]) != like.shape for name, like in likes.items()):
            return None
        return cls(*(restored(f"the reference's {x}", state[x], likes[x]) for x in likes))


def _invented_rows(fitted: FittedState, count: int) -> Table:
    """Independent columns with the scaler's scales, for a file that has no reference."""
    columns, rng = fitted.columns, np.random.default_rng(0)
    centres, spreads = (each[: columns.count] for each in fitted.scaler.scales)
    rows = centres + spreads * rng.standard_normal((count, columns.count))
    for j, vocabulary in columns.vocabularies.items():
        rows[:, j] = rng.choice([*vocabulary.cells.values()] or [np.nan], count)
    return Table(rows)


def _sample(fitted: FittedState) -> tuple[Table, Array, Array]:
    """Rows, their targets, and weights that sum to 1. A slow model gets fewer."""
    ring = fitted.replay
    count = int(np.clip(fitted.network.machine.rows_per_slice() // 4, _ENOUGH_ROWS, _MOST_ROWS))
    if ring.count < min(_FEWEST_ROWS, max(fitted.weighted, 1), len(ring.ring)):
        return _invented_rows(fitted, count), NO_ROWS, np.full(count, 1 / count)
    slots = ring.latest(max(ring.live, _FEWEST_ROWS))
    slots = slots[sample_of(len(slots), count)]
    weights = ring.weights(slots) / ring.weights(slots).max()
    return ring.batch(slots).table, np.ascontiguousarray(ring.Y(slots)), weights / weights.sum()


def _groups(points: Array, rows: Array, splits: int) -> list[Array]:
    """Cut the rows across their main direction, so that distant categories come apart."""
    if not splits:
        return [rows]
    centred = points[rows] - points[rows].mean(axis=0)
    along = centred @ centred[np.abs(centred).sum(axis=1).argmax()]
    for _ in range(8):  # the power method
        along = centred @ (along / (np.abs(along).max() or 1) @ centred)
    halves = rows[along > 0], rows[~(along > 0)]
    if min(map(len, halves)) < _FEWEST_AVERAGED:
        return [rows]
    return [group for half in halves for group in _groups(points, half, splits - 1)]


def _typical_rows(
    fitted: FittedState, explainer: Explainer, table: Table, Y: Array, weights: Array
) -> tuple[Array, Array]:
    """Their parts, and their masses."""
    cells, depth = table.take(slice(None)), explainer.walk.is_additive
    inputs = fitted.scaler.inputs(cells, fitted.keys.describe(Table(cells)))
    points = fitted.network.hidden(inputs, table.take_sparse(slice(None)), depth)
    means, masses = [], []
    for rows in _groups(points.astype(np.float64), np.flatnonzero(weights), explainer.splits):
        masses.append(weights[rows].sum())
        explainer.totals[...] = 0
        group = table.select(rows), Y[rows] if len(Y) else Y, weights[rows] / masses[-1]
        list(explainer.run(fitted, AVERAGE, *group))
        means.append(explainer.totals.astype(inputs.dtype))
    return np.nan_to_num(means), np.array(masses)


def _measured(fitted: FittedState, explainer: Explainer) -> Reference:
    table, Y, weights = _sample(fitted)
    means, masses = _typical_rows(fitted, explainer, table, Y, weights)
    explainer.refer_to(means, masses, 0.0)
    offsets = np.zeros(explainer.offsets.shape)
    squares = np.zeros(fitted.columns.count)

    def telling(shares: Array) -> Array:
        """What all labels' sums have in common changes no probability."""
        is_labels = fitted.targets.kind == LABELS
        return shares - shares.mean(axis=-2, keepdims=True) if is_labels else shares

    for part, shares, _ in explainer.run(fitted, SHARE_SUMS, table, Y):
        shares = shares[:, :, : len(squares)]
        shares[~np.isfinite(shares)] = 0  # a user's kernel may fail, and saving must not
        offsets += np.einsum("r,ruc->uc", weights[part], shares)
        squares += np.einsum("r,ruc->c", weights[part], telling(shares) ** 2)
    variances = squares - np.sum(telling(offsets) ** 2, axis=0)
    return Reference(means, masses, offsets, np.where(variances > 1e-12 * squares, variances, 0.0))


class Prepared(NamedTuple):
    """What a fitted state keeps between calls."""

    explainer: Explainer
    reference: Reference
    learned: int  # when the reference was found


def prepared(fitted: FittedState, saved: Mapping[str, Array] | None, lag: int = 0) -> Prepared:
    """The reference may be from `lag` rows ago. The caller holds the fitted state's lock.

    A loaded model uses the one that was `saved`, until its ring has enough rows again.
    """
    earlier: Prepared | None = fitted.explainer
    if earlier and earlier.explainer.suits(fitted) and fitted.learned <= earlier.learned + lag:
        return earlier
    explainer, ring = Explainer(fitted), fitted.replay
    has_rows = ring.count >= min(_ENOUGH_ROWS, len(ring.ring))
    reference = None if has_rows else Reference.saved(saved, explainer)
    reference = reference or _measured(fitted, explainer)
    explainer.refer_to(reference.means, reference.masses, reference.offsets)
    fitted.explainer = Prepared(explainer, reference, fitted.learned)
    return fitted.explainer
