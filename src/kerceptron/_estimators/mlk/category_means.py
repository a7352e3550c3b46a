"""Solving for each category's mean error, which the few steps on its rows cannot remove."""

from collections.abc import Callable

import numpy as np

from kerceptron._core import codes
from kerceptron._description import Array
from kerceptron._estimators import skew
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._network import Engine
from kerceptron._network.additive import have_effect, packed_keys

_MOST_ROWS = 200_000
_FAR, _DIFFERENT = 3.0, 2.0  # standard errors
Share = Callable[[Array, Array, Array], Array]


def far_ones(errors: Array, masses: Array, slots: Array) -> Array:
    """The share of each slot's mean error that is beyond chance (Breiman's garrote).

    A sum varies by its own rows' scatter, so that one wild row proves nothing, and by the table's.
    """
    rows, sums, squares = (np.bincount(slots, errors**power, len(masses)) for power in range(3))
    variances = squares - sums**2 / np.maximum(rows, 1) + rows * np.mean(errors**2)
    return np.maximum(1 - _FAR**2 * variances / (sums**2 + codes.TINY), 0)


def all_together(errors: Array, masses: Array, slots: Array) -> Array:
    """The share that a random effect keeps. It is 0 unless slots differ by more than their rows."""
    sums, squares = (np.bincount(slots, errors**power, len(masses)) for power in (1, 2))
    between, count = np.sum(sums**2 / masses), int(np.count_nonzero(squares)) or 1
    within = np.sum(squares / masses) / count
    chance = count * within * (1 + _DIFFERENT * np.sqrt(2 / count))
    signals = masses * max(between - chance, 0) / masses.sum()
    return signals / (signals + within + codes.TINY)


def solve_categories(net: Engine, rows: ScaledRows, share: Share, rng: np.random.Generator) -> None:
    """Add that share of each one's mean error to its weight in the linear path."""
    state, first, scaler = net.first_layer_views(), net.layers[0].units, rows.scaler
    keys, has_link = state["keys"], scaler.own_loss._has_log_link
    if rows.kind != codes.NUMBERS or scaler.is_robust or not (rows.categorical and len(keys)):
        return
    rows, some = rows.believed_by(net), rows.sample(_MOST_ROWS, rng)
    outputs, targets, weights = rows.outputs(net, some), rows.targets(some), rows.weights[some]
    if skew.is_skewed(rows):
        weights = weights / skew.noise_of(rows, outputs)  # large rows are noisier
    means = np.exp(outputs, dtype=np.float64) if has_link else outputs.astype(np.float64)
    inputs, counts = rows.inputs(some), have_effect(state)
    for j in rows.categorical:
        wanted = packed_keys(j, np.nan_to_num(inputs[:, j]).astype(np.int64))
        slots = np.searchsorted(keys[:-1], wanted)
        known = np.flatnonzero((keys[slots] == wanted) & counts[slots] & (inputs[:, j] >= 0))
        slots = slots[known]
        for i in range(rows.units if len(known) else 0):
            slopes = means[known, i] if has_link else 1.0
            precisions = weights[known] * slopes ** (1 - scaler.loss_parameter)  # Tweedie's power
            errors = precisions * (targets[known, i] - means[known, i])
            masses = np.bincount(slots, precisions * slopes, len(keys)) + codes.TINY
            moves = share(errors, masses, slots) * np.bincount(slots, errors, len(keys)) / masses
            means[known, i] += moves[slots] * slopes
            moves = np.log1p(moves) if has_link else moves
            state["coefficients"][-len(keys) :, first + i] += moves / state["scale"][first + i]
