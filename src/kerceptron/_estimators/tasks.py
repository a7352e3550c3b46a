"""What makes an estimator a classifier or a regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from kerceptron._columns.targets import Indicators, Labels, Numbers, Targets, as_targets
from kerceptron._description import Array
from kerceptron._estimators.base import Estimator
from kerceptron._estimators.teaching import teach_rows
from kerceptron._model.answering import ANSWER, LOGITS

# The logit of a declared class that has not appeared.
_ABSENT = -500.0


class Regressor(RegressorMixin, MultiOutputMixin, Estimator):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn each row once, in order. How a stream is cut into calls changes nothing.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix
            The next rows. The call also goes on from `fit`.
        y : array-like of shape (rows,) or (rows, targets)
            None may be missing. Times and durations count seconds.
        sample_weight : array-like of shape (rows,), optional
            Only the ratios of the weights count.

        Returns
        -------
        self
        """
        teach_rows(self, X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        """Predict the targets. Before the first row it raises `NotFittedError`.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        float64 array, with the shape that y had
        """
        return self._shaped(*self._answer(X, ANSWER))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², of the predictions.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix
        y : array-like
            The true targets, read as `fit` reads them.
        sample_weight : array-like of shape (rows,), optional

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        targets = self._fitted.targets
        assert isinstance(targets, Numbers)
        truth = targets.encode(as_targets(y, len(predicted)))
        return r2_score(truth, predicted, sample_weight=sample_weight)

    @staticmethod
    def _shaped(outputs: Array, targets: Targets) -> Array:
        return outputs[:, 0] if isinstance(targets, Numbers) and targets.flat else outputs


class Classifier(ClassifierMixin, Estimator):
    """y is one column of labels, or several columns of 0 and 1 for labels that can co-occur."""

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn each row once, in order. How a stream is cut into calls changes nothing.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix
            The next rows. The call also goes on from `fit`.
        y : array-like of shape (rows,), or (rows, labels) of 0 and 1
            A new label may appear at any row. None may be missing.
        classes : array-like, optional
            Labels to reserve columns of probabilities for. They need no declaring.
        sample_weight : array-like of shape (rows,), optional
            Only the ratios of the weights count.

        Returns
        -------
        self
        """
        teach_rows(self, X, y, sample_weight, classes)
        return self

    @property
    def classes_(self) -> Array:
        """The labels so far, sorted. For several columns of labels, the columns' numbers."""
        targets = self._fitted.targets
        assert isinstance(targets, Labels | Indicators)
        return targets.classes

    def decision_function(self, X: Any) -> Array:
        """The logits.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        float64 array
            A column for each of `classes_`; for two classes, only the log odds of the second.
        """
        return self._answer(X, LOGITS, _logits)[0]

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        float64 array, with a column for each of `classes_`
        """
        return self._answer(X, ANSWER, by_class)[0]

    def predict(self, X: Any) -> Array:
        """The most probable labels. Before the first row it raises `NotFittedError`.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        array of labels, or of shape (rows, labels) with 0 and 1
        """
        choices, targets = self._answer(X, ANSWER, choices_of)
        return targets.classes[choices] if isinstance(targets, Labels) else choices

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that are predicted right.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix
        y : array-like
            The true labels, in any of their forms: 7 is "7", and True is "true".
        sample_weight : array-like of shape (rows,), optional

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        targets = self._fitted.targets
        y = as_targets(y, len(predicted))
        if isinstance(targets, Labels):
            truth, predicted = targets.positions(y), targets.positions(predicted)
        else:
            truth = targets.encode(y)
        return accuracy_score(truth, predicted, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _logits(sums: Array, targets: Targets) -> Array:
    scores = by_class(sums, targets, _ABSENT)
    is_binary = isinstance(targets, Labels) and scores.shape[1] == 2
    return scores[:, 1] - scores[:, 0] if is_binary else scores


def choices_of(chances: Array, targets: Targets) -> Array:
    """The position of each row's class, or which of its labels hold."""
    if isinstance(targets, Labels):
        return by_class(chances, targets).argmax(axis=1)
    return (chances > 0.5).astype(np.int64)


def by_class(values: Array, targets: Targets, absent: float = 0.0) -> Array:
    """Reorder columns from the units' order to that of the classes."""
    if not isinstance(targets, Labels):
        return values
    if len(targets.classes) == targets.units:
        return values.take(targets.columns.argsort(), axis=1)
    ordered = np.full((len(values), len(targets.classes)), absent)
    ordered[:, targets.columns] = values
    return ordered
