"""River estimators: dicts in, one row at a time. They need the `river` extra."""

import copy
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np

try:
    import pandas as pd
    from river import base
except ModuleNotFoundError as error:
    raise ImportError("kerceptron.river needs River: pip install 'kerceptron[river]'") from error

from kerceptron import _storage
from kerceptron._columns.errors import HOW_TO_DECLARE
from kerceptron._columns.sources import is_frame, is_pandas_frame
from kerceptron._columns.survey import Categories, Declaration
from kerceptron._description import Array, WrongKindError
from kerceptron._estimators import mlk
from kerceptron._estimators.learner import Learner
from kerceptron._layers import AnyLayer, Budget
from kerceptron._storage.upgrades import format_1, upgrade_river
from kerceptron.features import FeatureMap
from kerceptron.kernels import Kernel
from kerceptron.losses import Huber, Quantile, Tweedie
from kerceptron.updates import RLS, Momentum

__all__ = ["MLKClassifier", "MLKRegressor"]

format_1.name_lost_modules()  # a pickle names this module before those

_PARAMETERS = """

    It is the scikit-learn estimator of the same name, behind River's methods. Values are numbers,
    times and text, and need no scaling. An absent key, None and NaN are missing. A new key or
    category joins at the row where it appears. With `hidden_layers` or least squares the first row
    fixes the keys instead, and a key of text keeps its first 16 values.

    Parameters
    ----------
    budget, kernel, features, gamma, update, hidden_layers : any
        As in `kerceptron.MLKRegressor`.
    alpha, learning_rate, forgetting, replay, delay, max_categories : any
        As in `kerceptron.MLKRegressor`.
    keys : list, optional
        The only keys to learn from. Any other is ignored, with one warning.
    categories : dict, optional
        For a key whose values are categories, even if they are numbers: the list of them, or how
        many of the first to keep. Any other value is ignored, with the same warning.
    seed : int, optional
        Fixes the random start of the hidden layers.
"""


@dataclass(kw_only=True, eq=False, repr=False)
class _MLK:
    _KIND: ClassVar[Any]
    metadata: ClassVar[Any] = None

    budget: int | Budget | None = 256
    kernel: Kernel | None = None
    features: FeatureMap | None = None
    gamma: float | str = "auto"
    alpha: float | str = "auto"
    learning_rate: float | str = "auto"
    forgetting: float | str = "auto"
    replay: float | str = "auto"
    delay: int | None = None
    max_categories: int = 1 << 20
    update: str | Momentum | RLS = "auto"
    hidden_layers: Sequence[AnyLayer] | None = None
    keys: Iterable[Any] | None = None
    categories: Categories | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.keys, str) or not isinstance(self.categories, Mapping | None):
            raise WrongKindError(f"keys must be a list, and categories a dict. {HOW_TO_DECLARE}")
        for name in ("keys", "hidden_layers"):  # River takes a tuple for a nested estimator
            if getattr(self, name) is not None:
                setattr(self, name, list(getattr(self, name)))
        self.__kerceptron_learner__().checked_recipe()

    @functools.cached_property
    def _model(self) -> Any:
        return self._KIND()

    def __setattr__(self, name: str, value: Any) -> None:
        """As with `set_params`, a change takes effect at the next row, or that row raises."""
        super().__setattr__(name, value)
        if name in self.__dataclass_fields__.keys() - {"keys", "categories", "metadata"}:
            setattr(self._model, "random_state" if name == "seed" else name, value)

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"budget", "alpha", "learning_rate", "forgetting", "replay", "delay"}

    def _declaration(self) -> Declaration:
        return Declaration(None if self.keys is None else list(self.keys), self.categories or {})

    def learn_one(
        self, x: Mapping[Any, Any], y: Any, w: float = 1.0, *, served: Any = None
    ) -> None:
        """Learn a row.

        Parameters
        ----------
        x : dict
        y : number or label
        w : float
            The row's weight. Only the ratios of the weights count.
        served : optional
            What was answered for the row, as `predict_one` or `predict_proba_one` gives it.
        """
        self.__kerceptron_learner__().learn_one(x, y, w, served, self._declaration)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """`learn_one` for each row in order, bit for bit, in compiled code.

        Parameters
        ----------
        X : DataFrame
            Of pandas, Polars or Arrow. Its column names are the keys.
        y : Series or array
        w : float or array
            One weight for all rows, or one for each.
        """
        if np.ndim(y) != 1:
            raise ValueError(f"y must have one value for each row, but its shape is {np.shape(y)}")
        self.__kerceptron_learner__().learn(X, y, w, declaration=self._declaration())

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        """A new model with the same parameters.

        Parameters
        ----------
        new_params : dict, optional
            Parameters to change.
        include_attributes : bool
            Whether the clone keeps all that was learned. New parameters then act as in `mutate`.
        """
        clone = super().clone(new_params)  # type: ignore[misc]
        if include_attributes:
            parameters = clone._parameters()
            vars(clone).update(vars(copy.deepcopy(self)))
            for name in new_params or ():
                setattr(clone, name, parameters[name])
        return clone

    def save(
        self, path: str | os.PathLike[str], *, metadata: Any = None, checkpoint: bool = False
    ) -> None:
        """Write the model, for `kerceptron.load`.

        Parameters
        ----------
        path, metadata, checkpoint : any
            As in `kerceptron.MLKRegressor.save`. A pickle, like a plain file, holds no rows.
        """
        _storage.save(self, path, metadata, checkpoint=bool(checkpoint))

    def explain(self, X: Any) -> Array:
        """What each of `feature_names_in_` adds, and the base, as in `kerceptron.MLKRegressor`.

        Parameters
        ----------
        X : list of dicts, or DataFrame
        """
        return self._model.explain(X)

    @property
    def feature_names_in_(self) -> Array:
        """The keys that are columns, in the order of an explanation."""
        return self._model.feature_names_in_

    @property
    def stream_report_(self) -> Any:
        """As in `kerceptron.MLKRegressor`."""
        return self._model.stream_report_

    def __kerceptron_learner__(self) -> Learner:
        return self._model.__kerceptron_learner__()

    def _parameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __kerceptron_state__(self, checkpoint: bool) -> dict[str, Any]:
        return {"parameters": self._parameters(), "model": self._model}

    @classmethod
    def __kerceptron_from_state__(cls, state: dict[str, Any]) -> Self:
        model = cls.__new__(cls)
        model._restore(state)
        return model

    def _restore(self, state: dict[str, Any]) -> None:
        self._model = state["model"]
        # A parameter that an old format lacks has the value that its estimator was given.
        shared = {k: v for k, v in vars(self._model).items() if k in self.__dataclass_fields__}
        vars(self).update(shared | state["parameters"])

    def _others(self) -> dict[str, Any]:
        """The attributes of a subclass travel beside the model."""
        own = {*self._parameters(), "_model", "metadata"}
        return {name: value for name, value in vars(self).items() if name not in own}

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return *_storage.reduce(self), self._others() or None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return _storage.deep_copy(self, self._others(), memo)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if state := upgrade_river(attributes):
            self._restore(state)
        else:
            vars(self).update(attributes)


def _series_like(X: Any, values: Array) -> Any:
    """A Series of the library of X, with its index if it has one."""
    if is_pandas_frame(X) or not is_frame(X):
        return pd.Series(values, getattr(X, "index", None) if is_frame(X) else None)
    cells = values.tolist() if values.dtype.kind == "O" else values
    return nw.new_series("prediction", cells, backend=nw.get_native_namespace(X)).to_native()


def _frame_like(X: Any, values: Array, labels: list[Any]) -> Any:
    """Only pandas has column names that are not text."""
    if is_pandas_frame(X) or not is_frame(X):
        names = pd.Index(labels, tupleize_cols=False)
        return pd.DataFrame(values, X.index if is_frame(X) else None, names)
    columns = {str(label): column for label, column in zip(labels, values.T, strict=True)}
    return nw.from_dict(columns, backend=nw.get_native_namespace(X)).to_native()


@dataclass(kw_only=True, eq=False, repr=False)
class MLKRegressor(_MLK, base.Regressor):
    __doc__ = (
        "A Multilayer Kerceptron for a number. It predicts 0 before its first row."
        + _PARAMETERS
        + """    loss : str, or from `kerceptron.losses`
        As in `kerceptron.MLKRegressor`.

    Examples
    --------
    >>> from kerceptron.river import MLKRegressor
    >>> model = MLKRegressor(seed=0)
    >>> for rooms in [2, 3, 4, 5] * 50:
    ...     model.learn_one({"rooms": rooms, "town": "Ghent"}, 100 * rooms)
    >>> model.predict_one({"rooms": 2, "town": "Ghent"}) < model.predict_one({"rooms": 5})
    True
    """
    )
    _KIND = mlk.MLKRegressor

    loss: str | Tweedie | Quantile | Huber = "squared"

    def predict_one(self, x: Mapping[Any, Any], **_: Any) -> float:
        """Predict a row.

        Parameters
        ----------
        x : dict
        """
        return self._model.predict_one(x) if self._model.__sklearn_is_fitted__() else 0.0

    def predict_interval_one(self, x: Mapping[Any, Any], *, coverage: float = 0.9) -> Any:
        """A row's `(lower, upper)`, as in `kerceptron.MLKRegressor`.

        Parameters
        ----------
        x : dict
        coverage : float between 0 and 1
        """
        return self._model.predict_interval_one(x, coverage=coverage)

    def predict_many(self, X: Any) -> Any:
        """Predict each row, as a Series of the library of X.

        Parameters
        ----------
        X : DataFrame
        """
        is_fitted = self._model.__sklearn_is_fitted__()
        return _series_like(X, self._model.predict(X) if is_fitted else np.zeros(len(X)))


@dataclass(kw_only=True, eq=False, repr=False)
class MLKClassifier(_MLK, base.Classifier):
    __doc__ = (
        "A Multilayer Kerceptron for labels. It predicts None before its first row."
        + _PARAMETERS
        + """    class_weight : dict, "balanced" or None
        A weight for each label. "balanced" follows the running counts.

    Examples
    --------
    >>> from kerceptron.river import MLKClassifier
    >>> model = MLKClassifier(seed=0)
    >>> for word, label in [("sun", "dry"), ("cloud", "wet")] * 100:
    ...     model.learn_one({"sky": word}, label)
    >>> model.predict_one({"sky": "sun"})
    'dry'
    """
    )
    _KIND = mlk.MLKClassifier

    class_weight: dict[Any, float] | str | None = None

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_one(self, x: Mapping[Any, Any], **_: Any) -> Any:
        """A row's most probable label.

        Parameters
        ----------
        x : dict
        """
        return self._model.predict_one(x) if self._model.__sklearn_is_fitted__() else None

    def predict_proba_one(self, x: Mapping[Any, Any], **_: Any) -> dict[Any, float]:
        """A dict from each label so far to its probability.

        Parameters
        ----------
        x : dict
        """
        return self._model.predict_proba_one(x) if self._model.__sklearn_is_fitted__() else {}

    def predict_many(self, X: Any) -> Any:
        """Each row's most probable label, as a Series of the library of X.

        Parameters
        ----------
        X : DataFrame
        """
        is_fitted = self._model.__sklearn_is_fitted__()
        return _series_like(X, self._model.predict(X) if is_fitted else np.full(len(X), None))

    def predict_proba_many(self, X: Any) -> Any:
        """A DataFrame of the library of X, with the probability of each label so far.

        Parameters
        ----------
        X : DataFrame
        """
        if not self._model.__sklearn_is_fitted__():
            return _frame_like(X, np.zeros((len(X), 0)), [])
        return _frame_like(X, self._model.predict_proba(X), self._model.classes_.tolist())
