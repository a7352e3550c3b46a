"""`feature_importances_`: each column's part in the variance of the explanations."""

import numpy as np

from kerceptron._description import Array
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._network.additive import SPARSE, unpacked_keys


def _sparse_effects(fitted: FittedState, variances: Array) -> Array:
    """What each column adds to the linear path's sums, squared, over all its uses."""
    state, units = fitted.network.states()[0], fitted.network.layers[0].units
    owners, columns = unpacked_keys(state["keys"])
    path = (state["coefficients"] * state["scale"])[len(state["coefficients"]) - len(owners) :]
    sizes = state["uses"] * state["peaks"] ** 2 * np.sum(path[:, units:] ** 2, axis=1)
    is_sparse = owners == SPARSE
    effects = np.zeros(fitted.columns.n_features)
    effects[columns[is_sparse]] = sizes[is_sparse]
    effects[fitted.columns.sparse_indices] += fitted.weighted * variances
    return effects


def importances(fitted: FittedState, variances: Array) -> Array:
    """From the dense columns' `variances`. All are equal while the outputs depend on no column."""
    columns = fitted.columns
    is_matrix = columns.sparse_width and not columns.is_keyed
    effects = _sparse_effects(fitted, variances) if is_matrix else variances
    effects = effects if effects.any() else np.ones(len(effects))
    return effects / effects.sum()
