"""Solving for a far key's offset under a robust loss, whose short steps would never get there."""

import numpy as np

from kerceptron._description import Array
from kerceptron._network import Engine
from kerceptron._network.additive import have_effect, packed_keys

_CHANCE = 3.0  # standard errors of a quantile's rank
_SLACK = 1.0  # spreads, which the steps can go by themselves


def _sure_quantiles(misses: Array, groups: Array, level: float) -> Array:
    """Of each group's misses: the value nearest to 0 that the ranks around the quantile allow."""
    counts, ordered = np.bincount(groups), misses[np.lexsort((misses, groups))]
    doubts = _CHANCE * np.sqrt(counts * level * (1 - level)) + 1
    ranks = np.rint(level * (counts - 1) + [-doubts, doubts]).astype(np.int64)
    low, high = ordered.take(np.cumsum(counts) - counts + ranks, mode="clip")
    rises = np.where(ranks[0] >= 0, np.maximum(low - _SLACK, 0), 0)
    return rises + np.where(ranks[1] < counts, np.minimum(high + _SLACK, 0), 0)


def solve_keys(network: Engine, codes: dict[int, Array], misses: Array, level: float) -> None:
    """Move each category's weight in the linear path. `codes` are by input. `misses` follow."""
    state, first = network.first_layer_views(), network.layers[0].units
    keys, counts = state["keys"], have_effect(state)
    for j, own in codes.items():
        values, groups = np.unique(np.nan_to_num(own, nan=-1).astype(np.int64), return_inverse=True)
        wanted = np.where(values < 0, -1, packed_keys(j, values))
        _, found, slots = np.intersect1d(wanted, keys[counts], return_indices=True)
        rows = np.flatnonzero(counts)[slots] - len(keys)
        for i in range(misses.shape[1]):
            moves = np.zeros(len(values))
            moves[found] = _sure_quantiles(misses[:, i], groups, level)[found]
            state["coefficients"][rows, first + i] += moves[found] / state["scale"][first + i]
            misses[:, i] -= moves[groups]
