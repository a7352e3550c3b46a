"""`Estimator`: the scikit-learn shell that all four estimators share, around a `Learner`."""

import copy
import functools
import importlib
import os
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if

from kerceptron import _storage
from kerceptron._columns.targets import Labels, as_targets
from kerceptron._description import Array, inner_fields, with_field
from kerceptron._estimators.answers import as_given, by_class, choices_of, logits
from kerceptron._estimators.learner import Learner, Recipe
from kerceptron._estimators.passes import InMemory
from kerceptron._model import Model
from kerceptron._model.answering import ANSWER, LOGITS
from kerceptron._network import Network


@functools.cache
def _parameter_names(kind: Any) -> list[str]:
    """Those of the library's own class, whatever a subclass adds or hides."""
    own = next(each for each in kind.__mro__ if each.__module__.startswith(f"{__package__}."))
    return own._get_param_names()


class Estimator(BaseEstimator):
    _RECIPE: ClassVar[Callable[..., Recipe]]
    metadata: Any = None

    @functools.cached_property
    def _learner(self) -> Learner:
        kind: Any = type(self)
        wanted = {name: getattr(self, name) for name in _parameter_names(kind)}
        learner = Learner(kind.__name__, isinstance(self, ClassifierMixin), kind._RECIPE, wanted)
        return self.__dict__.setdefault("_learner", learner)  # another thread may have been first

    def __kerceptron_learner__(self) -> Learner:
        """For the adapters."""
        return self._learner

    @property
    def _model(self) -> Model:
        return self._learner.model

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if learner := vars(self).get("_learner"):
            learner.want(name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, by name.

        Parameters
        ----------
        deep : bool
            Whether to give those of their descriptions too, such as `kernel__gamma`.
        """
        own = super().get_params(deep=False)
        return own | dict(inner_fields(own)) if deep else own

    def set_params(self, **params: Any) -> Self:
        """Change parameters, and return the estimator.

        Parameters
        ----------
        **params : dict
            A name such as `kernel__gamma` gives the model a new description.
        """
        changed = {name: value for name, value in params.items() if "__" not in name}
        for path, value in params.items():
            name, _, rest = path.partition("__")
            if rest:
                given = changed[name] if name in changed else getattr(self, name, None)
                changed[name] = with_field(given, rest, value, path)
        return super().set_params(**changed)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Learn a table from scratch. If the call fails, the model is as it was.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix
            Numbers, times and text, with missing values. A DataFrame may be of pandas, Polars
            or Arrow, and later calls must bring its columns in the same order.
        y : array-like of shape (rows,) or (rows, targets)
            None may be missing.
        sample_weight : array-like of shape (rows,), optional
            Only the ratios of the weights count.
        groups : array-like of shape (rows,), optional
            Rows of one group, such as a patient's, are held back together when settings are judged.
        X_val, y_val : like X and y, optional
            Rows that are judged in place of held-back ones, and never learned.
        """
        self._learner.fit(InMemory(X, y, sample_weight, groups), X_val, y_val)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_learner" in vars(self) and self._learner.is_fitted

    def predict(self, X: Any) -> Array:
        """The numbers, or the most probable labels. Before any row it raises `NotFittedError`.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        array, with the shape that y had
        """
        if not self._learner.classifies:
            return as_given(*self._learner.answer(X, ANSWER))
        choices, targets = self._learner.answer(X, ANSWER, choices_of)
        return targets.classes[choices] if isinstance(targets, Labels) else choices

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """A regressor's R², or the share of the rows that a classifier predicts right.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix
        y : array-like
            The truth, read as `fit` reads it. So the label 7 is "7", and True is "true".
        sample_weight : array-like of shape (rows,), optional
        """
        predicted, targets = self.predict(X), self._model.targets
        y = as_targets(y, len(predicted))
        if isinstance(targets, Labels):
            y, predicted = targets.positions(y), targets.positions(predicted)
        else:
            y = targets.encode(y)
        measure = accuracy_score if self._learner.classifies else r2_score
        return measure(y, predicted, sample_weight=sample_weight)

    @available_if(is_classifier)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        float64 array, with a column for each of `classes_`
        """
        return self._learner.answer(X, ANSWER, by_class)[0]

    @available_if(is_classifier)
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
        return self._learner.answer(X, LOGITS, logits)[0]

    @property
    def classes_(self) -> Array:
        """A classifier's labels so far, sorted. For several columns of labels, their numbers."""
        return self._model.targets.classes  # type: ignore[union-attr]

    def scale(self, X: Any) -> Array:
        """Raw rows in the units of `network_`, whose `predict` gives the outputs before levels.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        array, or a sparse matrix for a model with sparse columns
            For the additive layer: standardised numbers and the codes of categories, then the
            time of day, weekday and time of year of each time, a code for each id that is a whole
            number, and then the statistics of the keys. For any other first layer: standardised
            and squashed numbers, and categories one-hot.
        """
        return self._model.inputs(self._learner.reader(X))

    @property
    def network_(self) -> Network:
        """The network that was learned. It takes the rows that `scale` gives."""
        return Network.__kerceptron_around__(self._model.network)

    @property
    def n_samples_seen_(self) -> int:
        """The rows learned. A row that `fit` passes over several times counts once."""
        return self._model.learned

    @property
    def n_features_in_(self) -> int:
        """The columns of X. For a stream of dicts, the keys that are dense columns."""
        return self._model.schema.n_features

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns, if the first call had names."""
        names = self._model.schema.names
        if names is None:
            raise AttributeError("feature_names_in_ needs a first call with named columns")
        return np.fromiter(names, object, len(names))

    @property
    def categories_(self) -> dict[int, tuple[Any, ...]]:
        """The values that each column of categories holds now, by its position."""
        return self._model.schema.categories

    def _note(self, name: str) -> Any:
        notes = self._learner.notes if self._model else {}
        if name not in notes:
            raise AttributeError(f"{name}_ is set by fit")
        return copy.copy(notes[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = not isinstance(self, ClassifierMixin)
        return tags

    # Saving.

    def save(
        self, path: str | os.PathLike[str], *, metadata: Any = None, checkpoint: bool = False
    ) -> None:
        """Write the model, for `kerceptron.load`. It predicts the same, and can go on learning.

        Parameters
        ----------
        path : str or path
            The file has exactly this name, and replaces an old one only once it is whole.
        metadata : any JSON value, optional
            It comes back as the loaded model's `metadata`. A file holds only what its own call
            was given.
        checkpoint : bool
            With True, the file also holds the latest rows, so that learning goes on bit for bit.
            Only its owner may read it.
        """
        _storage.save(self, path, metadata, checkpoint=bool(checkpoint))

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model for ONNX Runtime, from raw columns to labels or numbers.

        It needs the `onnx` extra. docs/deploying.md gives the graph's inputs and outputs.

        Parameters
        ----------
        path : str or path
            It replaces an old file only once it is whole.

        Raises
        ------
        ValueError
            For a sparse model, and for your own kernel or map.
        """
        importlib.import_module("kerceptron._onnx").export(self._model, path)

    def _others(self) -> dict[str, Any]:
        """Others' attributes, such as scikit-learn's routing requests, travel beside the model."""
        others = vars(self).keys() - {"_learner", "metadata", *self._get_param_names()}
        return {name: self.__dict__[name] for name in others}

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return *_storage.reduce(self), self._others() or None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return _storage.deep_copy(self, self._others(), memo)

    def __copy__(self) -> Self:
        return self.__deepcopy__({})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __kerceptron_state__(self, checkpoint: bool) -> dict[str, Any]:
        given, state = self.get_params(deep=False), self._learner.state(checkpoint)
        if applied := state.get("applied"):
            state["applied"] = {name: applied.get(name, value) for name, value in given.items()}
        return {"parameters": given, **state}

    @classmethod
    def __kerceptron_from_state__(cls, state: dict[str, Any]) -> Self:
        estimator = cls(**state["parameters"])
        if state["pipeline"] is not None:
            estimator._learner.restore(state, cls(**state["applied"])._learner)
        return estimator
