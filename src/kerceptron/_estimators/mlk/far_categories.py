"""A category whose few rows lie far from all others needs more steps than `fit` can give it."""

import numpy as np

from kerceptron._core import codes
from kerceptron._description import Array
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._network import Engine
from kerceptron._network.additive import have_effect, packed_keys

_MOST_ROWS = 200_000
_BEYOND_CHANCE = 3.0  # standard errors


def _sure_sums(errors: Array, slots: Array, count: int) -> Array:
    """Each slot's sum of errors, shrunk to 0 unless it is beyond chance (Breiman's garrote).

    A sum varies by its own rows' scatter, so that one wild row proves nothing, and by the table's.
    """
    rows, sums, squares = (np.bincount(slots, errors**power, count) for power in range(3))
    variances = squares - sums**2 / np.maximum(rows, 1) + rows * np.mean(errors**2)
    return sums * np.maximum(1 - _BEYOND_CHANCE**2 * variances / (sums**2 + codes.TINY), 0)


def lift_far_categories(net: Engine, rows: ScaledRows, rng: np.random.Generator) -> None:
    """Add each one's mean error to its weight in the linear path."""
    state, first = net.first_layer_views(), net.layers[0].units
    keys, has_link = state["keys"], rows.scaler.own_loss._has_log_link
    if rows.kind != codes.NUMBERS or rows.scaler.is_robust or not (rows.categorical and len(keys)):
        return
    some = rows.sample(_MOST_ROWS, rng)
    outputs, targets, weights = rows.outputs(net, some), rows.targets(some), rows.weights[some]
    means = np.exp(outputs, dtype=np.float64) if has_link else outputs.astype(np.float64)
    inputs, counts = rows.inputs(some), have_effect(state)
    for j in rows.categorical:
        wanted = packed_keys(j, np.nan_to_num(inputs[:, j], nan=-1).astype(np.int64))
        slots = np.searchsorted(keys[:-1], wanted)
        known = np.flatnonzero((keys[slots] == wanted) & counts[slots])
        slots, own = slots[known], weights[known]
        for i in range(rows.units if len(known) else 0):
            slopes = means[known, i] if has_link else 1.0
            sums = _sure_sums(own * (targets[known, i] - means[known, i]), slots, len(keys))
            moves = sums / (np.bincount(slots, own * slopes, len(keys)) + codes.TINY)
            means[known, i] += moves[slots] * slopes
            moves = np.log1p(moves) if has_link else moves
            state["coefficients"][-len(keys) :, first + i] += moves / state["scale"][first + i]
