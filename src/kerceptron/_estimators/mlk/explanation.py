"""`explain` and `feature_importances_`: what each raw column adds to a row, and to all rows."""

from typing import Any

import numpy as np

from kerceptron._description import Array
from kerceptron._estimators.base import Estimator, reader
from kerceptron._estimators.tasks import Regressor, _logits
from kerceptron._inputs.targets import Numbers, Targets
from kerceptron._model.explanation import importances
from kerceptron._model.model import Read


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


class Explained(Estimator):
    def explain(self, X: Any) -> Array:
        """Share each prediction among the raw columns, against the average of the rows learned.

        The shares approximate Shapley values: the two columns that set a row apart most are
        exchanged one at a time, and the others get integrated gradients. A column's splines,
        calendar, words and statistics count as that column. It needs no training rows, and
        changes nothing.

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
        return explained(self, reader(self, X))

    @property
    def feature_importances_(self) -> Array:
        """One share for each raw column, summing to 1.

        It follows the variance, over the rows learned, of what `explain` credits the column with,
        before a stream's levels. A sparse column is measured by its linear weights alone.
        """
        with self._fitted.held():
            return importances(self._model, self._model.reference(self._reference).variances)

    @property
    def _reference(self) -> Any:
        return self._notes.get("reference")

    def __kerceptron_state__(self, checkpoint: bool) -> dict[str, Any]:
        """A state without rows has their averages."""
        if checkpoint or not self.__sklearn_is_fitted__():
            return super().__kerceptron_state__(checkpoint)
        with self._model.held():
            state = super().__kerceptron_state__(checkpoint)
            reference = self._model.reference(self._reference)
        return state | {"notes": state["notes"] | {"reference": reference._asdict()}}


def explained(model: Explained, read: Read) -> Array:
    return model._fitted.explain(read, model._reference, _shaped)
