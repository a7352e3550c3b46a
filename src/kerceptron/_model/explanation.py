"""What `explain` and `feature_importances_` give, and the averages that they are measured against.

That *reference* is found from the ring when it is needed, so learning pays nothing for it. A plain
save holds it in place of the rows.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from kerceptron._checks import check_fits
from kerceptron._columns.schema import Schema
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Targets
from kerceptron._core.codes import LABELS
from kerceptron._description import Array
from kerceptron._jit.structs import restored
from kerceptron._model.explaining import AVERAGE, SHARE_ANSWER, SHARE_SUMS, Explainer
from kerceptron._model.measuring import sample_of
from kerceptron._model.parts import Parts
from kerceptron._network.additive import SPARSE, unpacked_keys

Shape = Callable[[Array, Targets], Array]  # from (rows, units, places) to a prediction's outputs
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


def _invented_rows(parts: Parts, count: int) -> Table:
    """Independent columns with the scaler's scales, for a file that has no reference."""
    schema, rng = parts.schema, np.random.default_rng(0)
    centres, spreads = (each[: schema.count] for each in parts.scaler.scales)
    rows = centres + spreads * rng.standard_normal((count, schema.count))
    for j, vocabulary in schema.vocabularies.items():
        rows[:, j] = rng.choice([*vocabulary.cells.values()] or [np.nan], count)
    return Table(rows)


def _sample(parts: Parts) -> tuple[Table, Array]:
    """Rows, and weights that sum to 1. A slow model gets fewer."""
    ring = parts.ring
    count = int(np.clip(parts.network.machine.rows_per_slice // 4, _ENOUGH_ROWS, _MOST_ROWS))
    if ring.count < min(_FEWEST_ROWS, max(parts.weighted, 1), len(ring.rows)):
        return _invented_rows(parts, count), np.full(count, 1 / count)
    slots = ring.latest(max(ring.live, _FEWEST_ROWS))
    slots = slots[sample_of(len(slots), count)]
    weights = ring.weights(slots) / ring.weights(slots).max()
    return ring.batch(slots).table, weights / weights.sum()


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
    parts: Parts, explainer: Explainer, table: Table, weights: Array
) -> tuple[Array, Array]:
    """Their parts, and their masses."""
    cells, depth = table.take(slice(None)), explainer.walk.is_additive
    inputs = parts.scaler.inputs(cells, parts.keys.describe(Table(cells)))
    points = parts.network.hidden(inputs, table.take_sparse(slice(None)), depth)
    means, masses = [], []
    for rows in _groups(points.astype(np.float64), np.flatnonzero(weights), explainer.splits):
        masses.append(weights[rows].sum())
        explainer.totals[...] = 0
        group = table.select(rows), weights[rows] / masses[-1]
        list(explainer.run(parts, AVERAGE, *group))
        means.append(explainer.totals.astype(inputs.dtype))
    return np.nan_to_num(means), np.array(masses)


def _measured(parts: Parts, explainer: Explainer) -> Reference:
    table, weights = _sample(parts)
    means, masses = _typical_rows(parts, explainer, table, weights)
    explainer.refer_to(means, masses, 0.0)
    offsets = np.zeros(explainer.offsets.shape)
    squares = np.zeros(parts.schema.count)

    def telling(shares: Array) -> Array:
        """What all labels' sums have in common changes no probability."""
        is_labels = parts.targets.kind == LABELS
        return shares - shares.mean(axis=-2, keepdims=True) if is_labels else shares

    for part, shares, _ in explainer.run(parts, SHARE_SUMS, table):
        shares = shares[:, :, : len(squares)]
        shares[~np.isfinite(shares)] = 0  # a user's kernel may fail, and saving must not
        offsets += np.einsum("r,ruc->uc", weights[part], shares)
        squares += np.einsum("r,ruc->c", weights[part], telling(shares) ** 2)
    variances = squares - np.sum(telling(offsets) ** 2, axis=0)
    return Reference(means, masses, offsets, np.where(variances > 1e-12 * squares, variances, 0.0))


class Prepared(NamedTuple):
    """It depends on the model alone, and is kept until that changes."""

    explainer: Explainer
    reference: Reference
    learned: int


def prepared(parts: Parts, saved: Mapping[str, Array] | None, earlier: Prepared | None) -> Prepared:
    """A loaded model uses the reference that was `saved`, until its ring has enough rows again."""
    if earlier and earlier.explainer.suits(parts) and earlier.learned == parts.learned:
        return earlier
    explainer, ring = Explainer(parts), parts.ring
    has_rows = ring.count >= min(_ENOUGH_ROWS, len(ring.rows))
    reference = None if has_rows else Reference.saved(saved, explainer)
    reference = reference or _measured(parts, explainer)
    explainer.refer_to(reference.means, reference.masses, reference.offsets)
    return Prepared(explainer, reference, parts.learned)


def _place(out: Array, shares: Array, schema: Schema, starts: Array, keys: Array) -> None:
    """Move the shares of some rows to their raw columns."""
    dense, out[:, -1] = schema.count, shares[:, -1]
    out[:, schema.sparse_indices or slice(dense)] = shares[:, :dense]
    if len(keys) and schema.sparse_width and not schema.is_keyed:
        rows = np.repeat(np.arange(len(out)), np.diff(starts))
        out[rows, keys] = shares[rows, dense + np.arange(len(keys)) - starts[rows]]
    elif len(keys):  # the hashed keys of dicts are no columns
        out[:, -1] += shares[:, dense:-1].sum(axis=1)


def explained(parts: Parts, explainer: Explainer, table: Table, shaped: Shape) -> Array:
    schema, targets = parts.schema, parts.targets
    shape = table.shape[0], schema.n_features + 1
    what = f"Explaining {shape[0]:,} rows by {schema.n_features:,} columns"
    check_fits(8 * shape[0] * shape[1] * targets.units, what, "Pass fewer rows at once.")
    out = np.zeros(shape + shaped(np.zeros((1, targets.units, 1)), targets).shape[2:])
    for part, shares, entries in explainer.run(parts, SHARE_ANSWER, table):
        _place(out[part], shaped(shares, targets), schema, *entries)
    return out


def _sparse_effects(parts: Parts, variances: Array) -> Array:
    """What each column adds to the linear path's sums, squared, over all its uses."""
    state, units = parts.network.states()[0], parts.network.layers[0].units
    owners, columns = unpacked_keys(state["keys"])
    path = (state["coefficients"] * state["scale"])[len(state["coefficients"]) - len(owners) :]
    sizes = state["uses"] * state["peaks"] ** 2 * np.sum(path[:, units:] ** 2, axis=1)
    is_sparse = owners == SPARSE
    check_fits(16 * parts.schema.n_features, "An importance for each column")
    effects = np.zeros(parts.schema.n_features)
    effects[columns[is_sparse]] = sizes[is_sparse]
    effects[parts.schema.sparse_indices] += parts.weighted * variances
    return effects


def importances(parts: Parts, variances: Array) -> Array:
    """From the dense columns' `variances`. All are equal while the outputs depend on no column."""
    schema = parts.schema
    is_matrix = schema.sparse_width and not schema.is_keyed
    effects = _sparse_effects(parts, variances) if is_matrix else variances
    effects = effects if effects.any() else np.ones(len(effects))
    return effects / effects.sum()
