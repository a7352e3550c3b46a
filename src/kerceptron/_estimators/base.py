"""What every estimator shares: reading its arguments, the fitted attributes, and saving.

All that was learned lives in one `Model`. `fit` builds a new one and adopts it last, so a
call that fails leaves the previous model whole.
"""

import copy
import importlib
import os
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from tqdm import tqdm

from kerceptron import _storage
from kerceptron._columns.schema import Schema
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Labels, Targets
from kerceptron._columns.vocabulary import UNSEEN
from kerceptron._description import Array, inner_fields, with_field
from kerceptron._estimators.passes import InMemory, Supply
from kerceptron._model import Model
from kerceptron._model.answering import ANSWER
from kerceptron._model.batch import Batch, Task
from kerceptron._model.first_use import compile_loops
from kerceptron._model.hand_over import FitResult, hand_over
from kerceptron._model.keys import MOST_COLUMNS, Keys
from kerceptron._model.model import Finish, Read
from kerceptron._model.scaler import ScalerOptions, check_class_weight
from kerceptron._network import Network, network_of
from kerceptron._network.slices import thread_count

_PASSING_FLAGS = ("_is_ready", "_has_warned", "_has_matched_weights")  # no pickle holds them


class Estimator(BaseEstimator):
    _IS_WATCHED: ClassVar[bool] = False  # whether it has a report, intervals and levels
    # Parameters that a running model does not depend on.
    _PASSIVE: ClassVar[frozenset[str]] = frozenset({"verbose", "n_jobs", "random_state"})
    metadata: Any = None
    verbose: int
    random_state: Any
    _model: Model
    _applied: dict[str, Any]  # the parameters that the fitted state follows
    _notes: dict[str, Any]  # what else the subclass has learned; saved with the model
    _is_ready = False  # whether a row may be learned with no look at the parameters
    _has_warned = False  # of a key or a category that a stream of dicts has no room for
    _has_matched_weights = True  # whether the keys of `class_weight` were looked for

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not name.startswith("_"):
            self.__dict__.pop("_is_ready", None)

    def _store(self, arguments: dict[str, Any]) -> None:
        """A constructor's, unchecked, as scikit-learn asks."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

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

    # What a subclass supplies.

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _is_additive(self) -> bool:
        """Whether a new model takes its inputs in the additive layout, and not one-hot."""
        return False

    def _scaler_options(self, whole_table: bool) -> ScalerOptions:
        raise NotImplementedError

    def _fit_network(self, fitted: Model, batch: Batch, supply: Supply, rng: Any) -> FitResult:
        """Give the fitted state a network for a table that has been measured."""
        raise NotImplementedError

    def _start_network(self, fitted: Model) -> dict[str, Any]:
        """Give the fitted state a network before the first row of a stream. Returns notes."""
        raise NotImplementedError

    def _restart(self, fitted: Model) -> None:
        """See `Model.restart`."""
        raise NotImplementedError

    def _change_network(self, fitted: Model, changed: set[str]) -> None:
        """Follow changed parameters, or raise `self._needs_refit(...)` before changing a thing."""
        raise NotImplementedError

    # Learning.

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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

        Returns
        -------
        self
        """
        fit_from(self, InMemory(X, y, sample_weight))
        return self

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _task(self) -> Task:
        """Checks the parameters, for a model that starts from nothing."""
        check_parameters(self)
        classifies, weighs = isinstance(self, ClassifierMixin), self._class_weight() is not None
        loss = getattr(self, "loss", "squared")
        return Task(type(self).__name__, classifies, weighs, self._is_additive(), loss)

    def _new_state(self, schema: Schema, targets: Targets, whole_table: bool) -> Model:
        options = self._scaler_options(whole_table)
        chosen = schema.category_columns[:MOST_COLUMNS] if options.is_additive else ()
        keys = Keys(schema, chosen, targets, getattr(self, "max_categories", 1))
        fitted = Model(schema, targets, options, keys)
        if self._IS_WATCHED:
            compile_loops(fitted.scaler.dtype, whole_table)
        fitted.is_watched, fitted.class_weight = self._IS_WATCHED, self._class_weight()
        fitted.set_delay(getattr(self, "delay", None))
        return fitted

    def _class_weight(self) -> Any:
        return copy.copy(getattr(self, "class_weight", None))

    def _adopt(self, fitted: Model, notes: dict[str, Any]) -> None:
        self._applied = self.get_params(deep=False)
        self._is_ready = False
        self._has_warned = False
        self._notes = notes
        self._model = fitted

    def _match_class_weights(self, targets: Targets, batch: Batch | None = None) -> None:
        """Warn of a key of `class_weight` that is none of the labels, nor of the batch's."""
        weights = self._class_weight()
        if isinstance(weights, Mapping) and isinstance(targets, Labels):
            if batch is not None:
                targets = targets.with_classes(batch.new_labels.values(), batch.label_dtype)
            unmatched = [key for key in weights if targets.vocabulary.find(key) == UNSEEN]
            if unmatched:
                warnings.warn(
                    f"class_weight names {unmatched}, but the labels so far are only "
                    f"{targets.listed[:20]}",
                    stacklevel=3,
                )
        self._has_matched_weights = True

    def _progress(self, rows: int) -> Any:
        return tqdm(total=rows, unit="row", unit_scale=True, disable=not self.verbose)

    @staticmethod
    def _needs_refit(names: set[str]) -> ValueError:
        return ValueError(
            f"{', '.join(sorted(names))} cannot change in a model that has begun to learn: "
            "set it back, or call fit to start again"
        )

    # Predicting.

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model") and self._model.targets.units > 0

    @property
    def _fitted(self) -> Model:
        fitted: Model | None = getattr(self, "_model", None)
        if fitted is None or not fitted.targets.units:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet: call fit or partial_fit first."
            )
        return fitted

    def _answer(
        self, X: Any, task: int, finish: Finish | None = None, is_one: bool = False
    ) -> tuple[Array, Targets]:
        if (
            task == ANSWER
            and is_single(X)
            and not is_one
            and (one := self._fitted.answer_one(X[0]))
        ):
            return finish(np.array([one[0]]), one[1]) if finish else np.array([one[0]]), one[1]
        jobs = self.__dict__.get("n_jobs")
        threads = 1 if jobs is None else thread_count(jobs)
        return self._fitted.answer(reader(self, X, is_one), task, finish, threads)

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
        return self._fitted.inputs(reader(self, X))

    @property
    def network_(self) -> Network:
        """The network that was learned. It takes the rows that `scale` gives."""
        return network_of(self._fitted.network)

    @property
    def n_samples_seen_(self) -> int:
        """The rows learned. A row that `fit` passes over several times counts once."""
        return self._fitted.learned

    @property
    def n_features_in_(self) -> int:
        """The columns of X. For a stream of dicts, the keys that are dense columns."""
        return self._fitted.schema.n_features

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns, if the first call had names."""
        names = self._fitted.schema.names
        if names is None:
            raise AttributeError("feature_names_in_ needs a first call with named columns")
        return np.fromiter(names, object, len(names))

    @property
    def categories_(self) -> dict[int, tuple[Any, ...]]:
        """The values that each column of categories holds now, by its position."""
        return self._fitted.schema.categories

    def _note(self, name: str) -> Any:
        notes = self._notes if self._fitted else {}
        if name not in notes:
            raise AttributeError(f"{name}_ is set by fit")
        return copy.copy(notes[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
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
        importlib.import_module("kerceptron._onnx").export(self, path)

    def _others(self) -> dict[str, Any]:
        """Others' attributes, such as scikit-learn's routing requests, travel beside the model."""
        own = {"_model", "_applied", "_notes", "metadata", *_PASSING_FLAGS}
        others = self.__dict__.keys() - own - set(self._get_param_names())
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
        state: dict[str, Any] = {"parameters": self.get_params(deep=False), "pipeline": None}
        if hasattr(self, "_model"):
            state.update(pipeline=self._model.state(checkpoint))
            state.update(applied=self._applied, notes=self._notes)
        return state

    @classmethod
    def __kerceptron_from_state__(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["parameters"])
        if state["pipeline"] is not None:
            model._applied = cls(**state["applied"]).get_params(deep=False)
            model._notes = state["notes"]
            model._model = Model.from_state(state["pipeline"])
            model._model.is_watched = cls._IS_WATCHED
        return model


# What the rest of the library may ask of an estimator.


def is_single(rows: Any) -> bool:
    """Whether it is a list or an array of one row."""
    return (
        len(rows) == 1
        if type(rows) is list
        else type(rows) is np.ndarray and rows.shape[:1] == (1,)
    )


def model_of(model: Estimator) -> Model:
    return model._fitted


def notes_of(model: Estimator) -> dict[str, Any]:
    """They are saved with the model, and a new `fit` drops them."""
    return getattr(model, "_notes", {})


def check_parameters(model: Estimator) -> None:
    check_class_weight(model._class_weight())
    thread_count(getattr(model, "n_jobs", None))
    model._check_parameters()


def reader(model: Estimator, X: Any, is_one: bool = False) -> Read:
    """For rows that are not to be learned. The `Model` calls it once it has taken its lock."""

    def read_rows(schema: Schema) -> Table:
        table = schema.read(X, type(model).__name__, None, is_one)
        if table.ignored:
            warnings.warn(
                f"{table.ignored[0]} is no column of the model, and some of those are absent: "
                "is it misspelt?",
                stacklevel=5,
            )
        return table

    return read_rows


def fit_from(model: Estimator, supply: Supply) -> None:
    """The one driver of `fit`. The model changes last, so a failure leaves it whole."""
    fitted = model._new_state(*supply.survey(model._task()), whole_table=True)
    model._match_class_weights(fitted.targets)
    rng = model._random()
    measured = supply.measure(fitted, rng)
    result = model._fit_network(fitted, measured, supply, rng)
    hand_over(fitted, measured, result)
    model._adopt(fitted, result.notes)
