"""`explain` and `feature_importances_`: what each raw column adds to a row, and to all rows."""

from typing import Any

import numpy as np

from kerceptron._checks.memory import check_fits
from kerceptron._core.explaining import SHARE_ANSWER
from kerceptron._description import Array
from kerceptron._estimators.base import Estimator, read_rows
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.mlk.importances import importances
from kerceptron._estimators.mlk.reference import Prepared, prepared
from kerceptron._estimators.tasks import Regressor, _logits
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Numbers, Targets

# A stream that is explained as it learns finds its reference anew after so many rows, or after
# this part of all its rows, whichever is fewer.
_LONGEST_LAG, _LAG_SHARE = 512, 1 / 16


def _shaped(shares: Array, targets: Targets) -> Array:
    """From (rows, units, places) to (rows, places), and outputs as a prediction has them."""
    rows, units, places = shares.shape
    by_unit = shares.transpose(0, 2, 1).reshape(-1, units)
    is_number = type(targets) is Numbers
    shaped = (Regressor._shaped if is_number else _logits)(by_unit, targets)
    shaped = shaped.reshape(rows, places, *shaped.shape[1:])
    if not is_number:  # the logit of a class that has not appeared is all base
        shaped[:, :-1] -= _logits(np.zeros((1, units)), targets)
    return shaped


def _place(out: Array, shares: Array, columns: Columns, starts: Array, keys: Array) -> None:
    """Move the shares of some rows to their raw columns."""
    dense, out[:, -1] = columns.count, shares[:, -1]
    out[:, columns.sparse_indices or slice(dense)] = shares[:, :dense]
    if len(keys) and columns.sparse_width and not columns.is_keyed:
        rows = np.repeat(np.arange(len(out)), np.diff(starts))
        out[rows, keys] = shares[rows, dense + np.arange(len(keys)) - starts[rows]]
    elif len(keys):  # the hashed keys of dicts are no columns
        out[:, -1] += shares[:, dense:-1].sum(axis=1)


class Explained(Estimator):
    def _prepared(self, fitted: FittedState, lag: int = 0) -> Prepared:
        return prepared(fitted, self._notes.get("reference"), lag)

    def explain(self, X: Any) -> Array:
        """Share each prediction among the raw columns, against the average of the rows learned.

        The shares approximate Shapley values: the two columns that set a row apart most are
        exchanged one at a time, and the others get integrated gradients. A column's splines,
        calendar, words and statistics count as that column. It needs no training rows, changes
        nothing, and does not count as serving.

        Where a regressor's prediction is held at 0, the shares that pull it down are shortened in
        proportion. The statistics of all keys together go to the keys' columns in equal parts.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        float64 array of shape (rows, columns + 1), or (rows, columns + 1, outputs)
            What each column adds, and last the base. A row sums to the prediction before its
            link: the number, its logarithm, or what `decision_function` gives.

        Examples
        --------
        >>> import numpy as np
        >>> from kerceptron import MLKRegressor
        >>> X = np.random.default_rng(0).uniform(-1, 1, (2000, 2))
        >>> model = MLKRegressor(random_state=0).fit(X, 10 + 4 * X[:, 0] - 2 * X[:, 1])
        >>> model.explain([[0.5, 0.5]]).round()
        array([[ 2., -1., 10.]])
        """
        return explained(self, read_rows(self, X))

    @property
    def feature_importances_(self) -> Array:
        """One share for each raw column, summing to 1.

        It follows the variance, over the rows learned, of what `explain` credits the column with,
        before a stream's levels. A sparse column is measured by its linear weights alone.
        """
        fitted = self._fitted
        with fitted.locks.queue, fitted.locks.lock:
            return importances(fitted, self._prepared(fitted).reference.variances)

    def __kerceptron_state__(self, checkpoint: bool) -> dict[str, Any]:
        """A state without rows has their averages."""
        if checkpoint or not self.__sklearn_is_fitted__():
            return super().__kerceptron_state__(checkpoint)
        fitted = self._state
        with fitted.locks.queue, fitted.locks.lock:
            state, reference = (
                super().__kerceptron_state__(checkpoint),
                self._prepared(fitted).reference,
            )
        return state | {"notes": state["notes"] | {"reference": reference._asdict()}}


def explained(model: Explained, table: Table) -> Array:
    fitted = model._fitted
    with fitted.locks.queue, fitted.locks.lock:
        columns, targets = fitted.columns, fitted.targets
        shape = table.shape[0], columns.n_features + 1
        what = f"Explaining {shape[0]:,} rows by {columns.n_features:,} columns"
        check_fits(8 * shape[0] * shape[1] * targets.units, what, "Pass fewer rows at once.")
        out = np.zeros(shape + _shaped(np.zeros((1, targets.units, 1)), targets).shape[2:])
        lag = min(int(_LAG_SHARE * fitted.learned), _LONGEST_LAG)
        explainer = model._prepared(fitted, lag).explainer
        for part, shares, entries in explainer.run(fitted, SHARE_ANSWER, table):
            _place(out[part], _shaped(shares, targets), columns, *entries)
    return out
