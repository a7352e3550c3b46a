"""What every estimator shares: reading its arguments, the fitted attributes, and saving.

All that was learned lives in one `Pipeline`. `fit` builds a new one and adopts it last, so a
call that fails leaves the previous model whole.
"""

import contextlib
import copy
import importlib
import os
import threading
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from tqdm import tqdm

from kerceptron import _storage
from kerceptron._description import Array
from kerceptron._estimators.batch import Batch, Task, checked_batch, first_batch
from kerceptron._estimators.pipeline import Pipeline
from kerceptron._estimators.stream import answering, calibration, learning, survey
from kerceptron._estimators.stream.delay import Delay
from kerceptron._estimators.stream.keys import MOST_COLUMNS, Keys
from kerceptron._estimators.stream.replicas import by_unit
from kerceptron._estimators.supply import InMemory, Supply
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.errors import HOW_TO_DECLARE
from kerceptron._inputs.reading import read, read_one
from kerceptron._inputs.scaler import ScalerOptions, check_class_weight
from kerceptron._inputs.sources import as_source, one_source
from kerceptron._inputs.survey import Declaration
from kerceptron._inputs.table import Table
from kerceptron._inputs.targets import Labels, Targets, as_targets, listed
from kerceptron._inputs.vocabulary import UNSEEN
from kerceptron._network import Network, network_of
from kerceptron._network.slices import thread_count
from kerceptron._system.locks import reopened_in_child

_FIRST_CALL = reopened_in_child(threading.Lock())
_PASSING_FLAGS = ("_is_ready", "_has_warned", "_has_matched_weights")  # no pickle holds them
# Single rows get this many to show their labels, before a class weight is said to match none.
_ROWS_FOR_LABELS = 100


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        left, right = np.asarray(left), np.asarray(right)
        return np.array_equal(left, right, equal_nan=left.dtype.kind == right.dtype.kind == "f")
    return left is right or bool(np.all(left == right))


class Estimator(BaseEstimator):
    _IS_WATCHED: ClassVar[bool] = False  # whether it has a report, intervals and levels
    # Parameters that a running model does not depend on.
    _PASSIVE: ClassVar[frozenset[str]] = frozenset({"verbose", "n_jobs", "random_state"})
    metadata: Any = None
    verbose: int
    random_state: Any
    _pipeline: Pipeline
    _applied: dict[str, Any]  # the parameters that the pipeline follows
    _notes: dict[str, Any]  # what else the subclass has learned; saved with the model
    _is_ready = False  # whether a row may be learned with no look at the parameters
    _has_warned = False  # of a key or a category that a stream of dicts has no room for
    _has_matched_weights = True  # whether the keys of `class_weight` were looked for

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not name.startswith("_"):
            self.__dict__.pop("_is_ready", None)

    # What a subclass supplies.

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _is_additive(self) -> bool:
        """Whether a new model takes its inputs in the additive layout, and not one-hot."""
        return False

    def _scaler_options(self, whole_table: bool) -> ScalerOptions:
        raise NotImplementedError

    def _fit_network(
        self, pipeline: Pipeline, batch: Batch, supply: Supply, rng: Any
    ) -> calibration.FitResult:
        """Give the pipeline a network for a table that has been measured."""
        raise NotImplementedError

    def _start_network(self, pipeline: Pipeline) -> dict[str, Any]:
        """Give the pipeline a network before the first row of a stream. Returns notes."""
        raise NotImplementedError

    def _restart(self, pipeline: Pipeline) -> None:
        """See `survey.Restart`."""
        raise NotImplementedError

    def _change_network(self, pipeline: Pipeline, changed: set[str]) -> None:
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
        self._check_all_parameters()
        classifies, weighs = isinstance(self, ClassifierMixin), self._class_weight() is not None
        loss = getattr(self, "loss", "squared")
        return Task(type(self).__name__, classifies, weighs, self._is_additive(), loss)

    def _new_pipeline(self, columns: Columns, targets: Targets, whole_table: bool) -> Pipeline:
        chosen = columns.category_columns[:MOST_COLUMNS] if columns.is_additive else ()
        keys = Keys(columns, chosen, targets, getattr(self, "max_categories", 1))
        options = self._scaler_options(whole_table)
        pipeline = Pipeline(columns, targets, options, self._class_weight(), keys)
        pipeline.is_watched = self._IS_WATCHED
        return pipeline

    def _check_all_parameters(self) -> None:
        check_class_weight(self._class_weight())
        thread_count(getattr(self, "n_jobs", None))
        self._check_parameters()

    def _class_weight(self) -> Any:
        return copy.copy(getattr(self, "class_weight", None))

    def _adopt(self, pipeline: Pipeline, notes: dict[str, Any]) -> None:
        self._applied = self.get_params(deep=False)
        self._is_ready = False
        self._has_warned = False
        self._notes = notes
        self._pipeline = pipeline

    def _stream(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        classes: Any = None,
        served: Any = None,
        late: Delay | None = None,
        is_one: bool = False,
        declaration: Declaration | None = None,
    ) -> tuple[Array, Targets]:
        """Learn the rows in order, be it one by itself or a batch.

        Returns their answers by unit, if they come `late`, and the targets after them.
        """
        if "_pipeline" not in self.__dict__:
            source = one_source(X) if is_one else as_source(X)
            with contextlib.ExitStack() as stack:
                if started := self._start(stack, source, y, sample_weight, declaration):
                    return self._teach(*started, classes, served, late)
        pipeline = self._pipeline
        with pipeline.locks.learners:
            reader, position = read_one if is_one else read, pipeline.learned
            is_told = self._has_warned and (is_one or pipeline.columns.is_keyed)
            table = reader(pipeline.columns, X, type(self).__name__, position, is_told)
            try:
                y = as_targets(y, table.shape[0])
                batch = checked_batch(table, y, sample_weight, pipeline.targets)
                return self._teach(pipeline, batch, classes, served, late)
            except BaseException:
                table.take_back(pipeline.learned - position)
                raise

    def _start(
        self,
        stack: contextlib.ExitStack,
        source: Any,
        y: Any,
        sample_weight: Any,
        declaration: Declaration | None,
    ) -> tuple[Pipeline, Batch] | None:
        """Begin a stream, unless another thread has. The stack holds it for its first rows."""

        def give_up(error: Any, *_: Any) -> None:
            if error and pipeline.learned:
                batch.table.take_back(pipeline.learned)
            elif error:
                del self._pipeline

        with _FIRST_CALL:
            if "_pipeline" in self.__dict__:
                return None
            given = source, y, sample_weight
            columns, targets, batch = first_batch(self._task(), *given, False, declaration)
            pipeline = self._new_pipeline(columns, targets, whole_table=False)
            notes = self._start_network(pipeline)
            self._has_matched_weights = not isinstance(pipeline.class_weight, Mapping)
            stack.enter_context(pipeline.locks.learners)
            self._adopt(pipeline, notes)
            stack.push(give_up)
        return pipeline, batch

    def _teach(
        self, pipeline: Pipeline, batch: Batch, classes: Any, served: Any, late: Delay | None
    ) -> tuple[Array, Targets]:
        rows, targets = len(batch.Y), pipeline.targets
        pipeline.scaler.own_loss._targets.check("y", batch.Y)
        if classes is not None:
            targets = _declared(targets, classes, batch)
        if served is not None:
            served = by_unit(served, targets, batch)
        if batch.table.ignored:
            self._warn_of_ignored(batch.table, pipeline.columns)
        if not self._is_ready:
            self._follow_parameters(pipeline)
            if not self._has_matched_weights and (rows > 1 or pipeline.learned >= _ROWS_FOR_LABELS):
                self._match_class_weights(targets, batch)
            self._is_ready = self._has_matched_weights
        pipeline.targets = targets
        lesson = learning.Lesson(batch, self._restart, late, served)
        if self.verbose and rows > 1:
            with self._progress(rows) as bar:
                return learning.learn(
                    pipeline, lesson._replace(advance=bar.update)
                ), pipeline.targets
        return learning.learn(pipeline, lesson), pipeline.targets

    def _warn_of_ignored(self, table: Table, columns: Columns) -> None:
        """A stream of dicts is told only once."""
        advice = f"Are they keys or categories to learn? With River: {HOW_TO_DECLARE}"
        if not columns.is_keyed:
            advice = (
                "The first call fixed the columns, and for one-hot inputs their categories: "
                "declare those with a pandas.CategoricalDtype."
            )
        warnings.warn(
            f"{', '.join(table.ignored[:3])} will be ignored, as will all else that the model has "
            f"no room for. {advice}",
            stacklevel=5,
        )
        self._has_warned = True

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

    def _follow_parameters(self, pipeline: Pipeline) -> None:
        current = {name: getattr(self, name) for name in self._applied}
        if all(current[name] is value for name, value in self._applied.items()):
            return
        self._check_all_parameters()
        changed = {name for name in current if not _same(current[name], self._applied[name])}
        with pipeline.locks.queue, pipeline.locks.lock:
            self._change_network(pipeline, changed - self._PASSIVE - {"class_weight"})
            if "class_weight" in changed:
                pipeline.class_weight = self._class_weight()
                survey.weigh(pipeline)
                self._has_matched_weights = False
            self._applied = current

    @staticmethod
    def _needs_refit(names: set[str]) -> ValueError:
        return ValueError(
            f"{', '.join(sorted(names))} cannot change in a model that has begun to learn: "
            "set it back, or call fit to start again"
        )

    # Predicting.

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_pipeline") and self._pipeline.targets.units > 0

    @property
    def _fitted(self) -> Pipeline:
        pipeline: Pipeline | None = getattr(self, "_pipeline", None)
        if pipeline is None or not pipeline.targets.units:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet: call fit or partial_fit first."
            )
        return pipeline

    def _read(self, X: Any, is_one: bool = False) -> Table:
        table = (read_one if is_one else read)(self._fitted.columns, X, type(self).__name__)
        if table.ignored:
            warnings.warn(
                f"{table.ignored[0]} is no column of the model, and some of those are absent: "
                "is it misspelt?",
                stacklevel=4,
            )
        return table

    def _answer(
        self, X: Any, task: int, finish: answering.Finish | None = None, is_one: bool = False
    ) -> tuple[Array, Targets]:
        """See `answering.answer`. The model remembers what it answers."""
        table, jobs = self._read(X, is_one), self.__dict__.get("n_jobs")
        threads = 1 if jobs is None else thread_count(jobs)
        return answering.answer(self._pipeline, table, task, True, threads, finish)

    def scale(self, X: Any) -> Array:
        """Raw rows in the units of `network_`, whose `predict` gives the outputs before levels.

        Parameters
        ----------
        X : array, list, DataFrame or sparse matrix

        Returns
        -------
        array, or a sparse matrix for a model with sparse columns
            For the additive layer: standardised numbers and the codes of categories, then the
            time of day, weekday and time of year of each time, and then the statistics of the
            keys. For any other first layer: standardised and squashed numbers, and categories
            one-hot.
        """
        return answering.scaled(self._fitted, self._read(X))

    def _unscale(self, inputs: Array) -> Array:
        return self._fitted.scaler.raw(inputs)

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
        return self._fitted.columns.n_features

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns, if the first call had names."""
        names = self._fitted.columns.names
        if names is None:
            raise AttributeError("feature_names_in_ needs a first call with named columns")
        return np.fromiter(names, object, len(names))

    @property
    def categories_(self) -> dict[int, tuple[Any, ...]]:
        """The values that each column of categories holds now, by its position."""
        return self._fitted.columns.categories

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
            With True, the file also holds the latest rows and the answers that wait for their
            labels, so that learning goes on bit for bit. Only its owner may read it.
        """
        _storage.save(self, path, metadata, checkpoint=bool(checkpoint))

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the model for ONNX Runtime, from raw columns to labels or numbers.

        It needs the `onnx` extra. docs/serving.md gives the graph's inputs and outputs.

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
        own = {"_pipeline", "_applied", "_notes", "metadata", *_PASSING_FLAGS}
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

    def _state(self, checkpoint: bool) -> dict[str, Any]:
        state: dict[str, Any] = {"parameters": self.get_params(deep=False), "pipeline": None}
        if hasattr(self, "_pipeline"):
            state.update(pipeline=self._pipeline.state(checkpoint))
            state.update(applied=self._applied, notes=self._notes)
        return state

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        model = cls(**state["parameters"])
        if state["pipeline"] is not None:
            model._applied = cls(**state["applied"]).get_params(deep=False)
            model._notes = state["notes"]
            model._pipeline = Pipeline.from_state(state["pipeline"])
            model._pipeline.is_watched = cls._IS_WATCHED
        return model


def fit_from(model: Estimator, supply: Supply) -> None:
    """The one driver of `fit`. The model changes last, so a failure leaves it whole."""
    pipeline = model._new_pipeline(*supply.survey(model._task()), whole_table=True)
    model._match_class_weights(pipeline.targets)
    rng = model._random()
    measured = supply.measure(pipeline, rng)
    result = model._fit_network(pipeline, measured, supply, rng)
    calibration.hand_over(pipeline, measured, result)
    model._adopt(pipeline, result.notes)


def _declared(targets: Targets, classes: Any, batch: Batch) -> Targets:
    """The targets with `classes` among their classes, once that is known to suit the batch."""
    classes = np.asarray(classes)
    if not isinstance(targets, Labels) or (
        listed(classes) == targets.listed and not batch.new_labels
    ):
        return targets
    declared = targets.with_classes(listed(classes.ravel()), classes.dtype)
    if batch.new_labels:
        declared.with_classes(batch.new_labels.values(), batch.label_dtype)
    return declared
