"""Helping the additive layer of `fit` to find the columns that matter.

A feature's steps grow with its emphasis, while its decay does not. With the emphasis following
the weights, useless columns and useless splines fade away, as under a group lasso.
"""

import dataclasses

import numpy as np

from kerceptron._core.slots import LEAST_USES, WORD
from kerceptron._description import Array
from kerceptron._network.additive import SPARSE, unpacked_keys
from kerceptron._network.layer_state import State
from kerceptron.features import Additive

_LEAST_SHARE = 0.05  # of the mean squared weight: a faded column can still come back
# Categories start near zero, unlike numbers. For this many steps they count as at least average.
_HEAD_START = 5000


def first_emphasis(X: Array, Y: Array) -> Array:
    """From how much of the targets a parabola in each column alone explains. Its mean is 1."""
    y = Y - Y.mean(axis=0)
    y /= np.linalg.norm(y) + 1e-20
    line = X - X.mean(axis=0)
    line /= np.linalg.norm(line, axis=0) + 1e-20
    bend = line**2 - 1 / len(X) * line.any(axis=0)
    bend -= line * np.einsum("ij,ij->j", bend, line)
    bend /= np.linalg.norm(bend, axis=0) + 1e-3 / np.sqrt(len(X))  # a binary column has none
    explained = np.sum((line.T @ y) ** 2 + (bend.T @ y) ** 2, axis=1)
    # Chance explains 2/n. The root is mild, since a column may matter only with others.
    emphasis = np.sqrt(explained + 5 / len(X))
    return emphasis / emphasis.mean()


def _group_variances(weights: Array, groups: Array, masses: Array, count: int) -> Array:
    """How far the rows of weights in each group lie from their own mean."""
    if not len(groups):
        return np.zeros(count)
    totals, units = np.maximum(np.bincount(groups, masses, count), 1e-30), weights.shape[1]
    cells = (groups + count * np.arange(units)[:, None]).ravel()
    means = (
        np.bincount(cells, (masses * weights.T).ravel(), units * count).reshape(-1, count) / totals
    )
    squares = np.bincount(groups, masses * np.sum(weights**2, axis=1), count) / totals
    return np.maximum(squares - np.sum(means**2, axis=0), 0)


def _sizes(additive: Additive, state: State, units: int) -> Array:
    """What each part of each input adds to the variance of the units. Shaped as the emphasis."""
    assert additive.emphasis is not None
    inputs = len(additive.emphasis)
    weights = state["coefficients"][:, :units] * state["scale"][:units]
    sizes = np.zeros(additive.emphasis.shape)
    sizes[:, 0] = np.sum(weights[:inputs] ** 2, axis=1)
    splines, fixed = additive._splines(inputs), additive._size(inputs)
    groups = np.repeat(np.arange(len(splines.cells)), splines.cells + 1)
    hats = weights[fixed - len(groups) : fixed]
    has_hats = additive.emphasis[:, 1:] > 0
    sizes[:, 1:][has_hats] = _group_variances(hats, groups, np.ones(len(hats)), has_hats.sum())
    owners, codes = unpacked_keys(state["keys"])
    counts = (owners != SPARSE) & (codes < WORD) & (state["uses"] >= LEAST_USES)
    categories = weights[fixed:][counts]
    sizes[:, 0] += _group_variances(categories, owners[counts], state["uses"][counts], inputs)
    return sizes


def renewed(
    additive: Additive, state: State, units: int, steps: int, hats: float, power: float
) -> Additive:
    """The map with an emphasis that follows this power of the squared weights after `steps`."""
    assert additive.emphasis is not None
    sizes, is_on = _sizes(additive, state, units), additive.emphasis > 0
    if steps < _HEAD_START:
        categories = list(additive.categorical)
        sizes[categories, 0] = np.maximum(sizes[categories, 0], sizes[:, 0].mean())
    emphasis = np.zeros(sizes.shape)
    for part in range(sizes.shape[1]):
        if is_on[:, part].any():
            own = sizes[is_on[:, part], part]
            shares = (own / (own.mean() + 1e-30) + _LEAST_SHARE) ** power
            emphasis[is_on[:, part], part] = (hats if part else 1.0) * shares / shares.mean()
    return dataclasses.replace(additive, emphasis=emphasis)
