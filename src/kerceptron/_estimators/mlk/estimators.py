"""`MLKClassifier` and `MLKRegressor`: a Multilayer Kerceptron with no tuning."""

import inspect
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from kerceptron._columns.targets import Labels, Targets
from kerceptron._description import Array, choice, number
from kerceptron._estimators.mlk.base import ATTRIBUTES, MLK, PARAMETERS
from kerceptron._estimators.tasks import Classifier, Regressor, by_class
from kerceptron._estimators.teaching import teach, teach_rows
from kerceptron._layers import AnyLayer, Budget
from kerceptron._model import Backtest
from kerceptron._model.answering import BOUND
from kerceptron._model.scaler import FLOOR
from kerceptron.features import FeatureMap
from kerceptron.kernels import Kernel
from kerceptron.losses import Huber, Quantile, Tweedie
from kerceptron.updates import RLS, Momentum


def _with_served(method: Any, form: str) -> str:
    """The docstring of `partial_fit`, with one more argument."""
    served = f"""served : array-like, optional
    What was answered for these rows, {form}. The report and the
    intervals then use what your users really got. NaN stands for an unknown answer."""
    return (inspect.getdoc(method) or "").replace("\n\nReturns", f"\n{served}\n\nReturns")


class MLKRegressor(Regressor, MLK):
    __doc__ = (
        "A Multilayer Kerceptron for one or more numeric targets."
        + PARAMETERS
        + """    loss : str, Tweedie, Quantile or Huber, default="squared"
        Also "poisson" and "gamma". Those and `kerceptron.losses.Tweedie` have a log link. For
        exposure, give the rate as the target, and the exposure as its weight.
"""
        + ATTRIBUTES
        + """
    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from kerceptron import MLKRegressor
    >>> X, y = make_friedman1(1500, random_state=0)
    >>> model = MLKRegressor(random_state=0).fit(X[:1000], y[:1000])
    >>> model.score(X[1000:], y[1000:]) > 0.9
    True
    """
    )

    def __init__(
        self,
        *,
        budget: int | Budget | None = 256,
        kernel: Kernel | None = None,
        features: FeatureMap | None = None,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        learning_rate: float | str = "auto",
        forgetting: float | str = "auto",
        replay: float | str = "auto",
        delay: int | None = None,
        max_categories: int = 1 << 20,
        update: str | Momentum | RLS = "auto",
        hidden_layers: Sequence[AnyLayer] | None = None,
        max_iter: int | str = "auto",
        shuffle: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        loss: str | Tweedie | Quantile | Huber = "squared",
    ) -> None:
        self._store(locals())

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, served: Any = None) -> Self:
        teach_rows(self, X, y, sample_weight, None, served)
        return self

    partial_fit.__doc__ = _with_served(Regressor.partial_fit, "shaped as `predict` gives it")

    def predict_one(self, x: Any) -> Any:
        """Predict one row, exactly as `predict` would.

        Parameters
        ----------
        x : dict or sequence
            The row, by column name or in the columns' order. An absent key is a missing value.

        Returns
        -------
        float, or a list with one for each target
        """
        answers, targets = self._answer_one(x)
        return answers[0] if getattr(targets, "flat", False) else answers

    def _predict_late(
        self, X: Any, y: Any, sample_weight: Any, method: str, late: Backtest
    ) -> Array:
        choice("method", method, ["predict"])
        return self._shaped(*teach(self, X, y, sample_weight, late=late))

    def predict_interval(self, X: Any, *, coverage: float = 0.9) -> Array:
        """Bounds that hold each row's target with the probability `coverage`.

        The width varies with the row. It is calibrated on the errors of up to 2,048 rows that
        were predicted before they were learned: those that `fit` held back, or a stream's
        latest. Those are the errors of what was `served`, or else those that labels at the model's
        `delay` would have had. The coverage holds on average, for rows like those.

        Parameters
        ----------
        X : array, DataFrame or sparse matrix of shape (n, columns)
        coverage : float between 0 and 1

        Returns
        -------
        array of shape (n, 2), or (n, targets, 2) for several targets
            The lower and the upper bound.

        Raises
        ------
        ValueError
            If fewer than 20 such rows, or than 1/(1 − `coverage`), have been learned.
        """
        return self._intervals(X, coverage, is_one=False)

    def predict_interval_one(self, x: Any, *, coverage: float = 0.9) -> Any:
        """One row's bounds, exactly as `predict_interval` gives them.

        Parameters
        ----------
        x : dict or sequence
            The row, by column name or in the columns' order. An absent key is a missing value.
        coverage : float between 0 and 1

        Returns
        -------
        (lower, upper), or a list with such a pair for each target
        """
        (bounds,) = self._intervals(x, coverage, is_one=True)
        return tuple(bounds.tolist()) if bounds.ndim == 1 else list(map(tuple, bounds.tolist()))

    def _intervals(self, X: Any, coverage: float, is_one: bool) -> Array:
        coverage = number("coverage", coverage, highest=1, strict=True)
        if coverage == 1:
            raise ValueError("coverage must be below 1, such as 0.9")
        fitted = self._fitted
        with fitted.held():
            bounds = fitted.intervals.bounds(coverage)
            found, targets = self._answer(X, BOUND, None, is_one)
            floors = fitted.scaler.target_scales[FLOOR, :, None].copy()
        answers, scales = found[:, : targets.units, None], found[:, targets.units :, None]
        return self._shaped(np.maximum(answers + scales * bounds, floors), targets)


class MLKClassifier(Classifier, MLK):
    __doc__ = (
        "A Multilayer Kerceptron for class labels."
        + PARAMETERS
        + """    class_weight : dict, "balanced" or None, default=None
        A weight for each label. On a stream, "balanced" follows the running counts.
"""
        + ATTRIBUTES
        + """    classes_ : ndarray
        The labels so far, sorted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kerceptron import MLKClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = MLKClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.predict(X[[1, 51, 103]])
    array([0, 1, 2])
    """
    )

    def __init__(
        self,
        *,
        budget: int | Budget | None = 256,
        kernel: Kernel | None = None,
        features: FeatureMap | None = None,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        learning_rate: float | str = "auto",
        forgetting: float | str = "auto",
        replay: float | str = "auto",
        delay: int | None = None,
        max_categories: int = 1 << 20,
        update: str | Momentum | RLS = "auto",
        hidden_layers: Sequence[AnyLayer] | None = None,
        max_iter: int | str = "auto",
        shuffle: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self._store(locals())

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, served: Any = None
    ) -> Self:
        teach_rows(self, X, y, sample_weight, classes, served)
        return self

    partial_fit.__doc__ = _with_served(Classifier.partial_fit, "as `predict_proba` gives it")

    def predict_one(self, x: Any) -> Any:
        """Predict one row's label, exactly as `predict` would.

        Parameters
        ----------
        x : dict or sequence
            The row, by column name or in the columns' order. An absent key is a missing value.

        Returns
        -------
        label, or a list of 0 and 1 for labels that can occur together
        """
        chances, targets = self._chances(x)
        if isinstance(targets, Labels):
            return targets.listed[chances.index(max(chances))]
        return [int(chance > 0.5) for chance in chances]

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """One row's probabilities, exactly as `predict_proba` gives them.

        Parameters
        ----------
        x : dict or sequence
            The row, by column name or in the columns' order. An absent key is a missing value.

        Returns
        -------
        dict
            From each of `classes_` to its probability.
        """
        chances, targets = self._chances(x)
        labels = targets.listed if isinstance(targets, Labels) else range(len(chances))
        return dict(zip(labels, chances, strict=True))

    def _chances(self, x: Any) -> tuple[list[float], Targets]:
        """One row's, in the order of the classes."""
        chances, targets = self._answer_one(x)
        if isinstance(targets, Labels):
            chances = [0.0 if unit is None else chances[unit] for unit in targets.units_in_order]
        return chances, targets

    def _predict_late(
        self, X: Any, y: Any, sample_weight: Any, method: str, late: Backtest
    ) -> Array:
        choice("method", method, ["predict", "predict_proba"])
        outputs, targets = teach(self, X, y, sample_weight, late=late)
        if not isinstance(targets, Labels):
            outputs[~outputs.any(axis=1)] = 0.5
            return outputs if method == "predict_proba" else (outputs > 0.5).astype(np.int64)
        if not len(targets.classes):  # every label is still on its way
            return outputs[:, :0] if method == "predict_proba" else np.zeros(len(outputs), np.int64)
        outputs = by_class(outputs[:, : targets.units], targets)
        unknown = ~outputs.any(axis=1)
        if method == "predict_proba":
            outputs[unknown] = 1
            return outputs / outputs.sum(axis=1, keepdims=True)
        labels = targets.classes[outputs.argmax(axis=1)]
        if unknown.any():
            labels[unknown] = np.zeros(1, np.asarray(targets.classes[:1].tolist()).dtype).item()
        return labels
