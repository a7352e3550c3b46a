"""`Learner`: an estimator's model, and the parameters that it follows. Every call passes here.

`fit` builds a new model and adopts it last, so a call that fails leaves the previous one whole.
"""

import contextlib
import copy
import threading
import warnings
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from tqdm import tqdm

from kerceptron._columns.errors import HOW_TO_DECLARE
from kerceptron._columns.schema import Schema
from kerceptron._columns.sources import as_source, one_source
from kerceptron._columns.survey import Declaration
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Labels, Targets, as_targets, listed, one_target
from kerceptron._columns.vocabulary import UNSEEN
from kerceptron._description import Array
from kerceptron._estimators.answers import late_answers, shaped_shares
from kerceptron._estimators.holdback import validation_rows
from kerceptron._estimators.passes import Course, Supply
from kerceptron._model import Backtest, Lesson, Model, stream_rows
from kerceptron._model.answering import ANSWER
from kerceptron._model.batch import Batch, Task, by_unit, checked_batch, first_batch
from kerceptron._model.first_use import compile_loops
from kerceptron._model.hand_over import FitResult, hand_over
from kerceptron._model.keys import MOST_COLUMNS, Keys
from kerceptron._model.model import Finish, Read
from kerceptron._model.scaler import ScalerOptions, check_class_weight
from kerceptron._network.slices import thread_count
from kerceptron._system.locks import reopened_in_child

Notes = dict[str, Any]
_FIRST_CALL = reopened_in_child(threading.Lock())
_ALWAYS_CHANGEABLE = {"verbose", "n_jobs", "random_state", "class_weight"}
# Single rows get this many to show their labels, before a class weight is said to match none.
_ROWS_FOR_LABELS = 100


class Recipe(Protocol):
    """How one family of estimators makes its network. It checks the parameters as it is made."""

    is_additive: bool  # whether the network takes codes of categories, and not one-hot inputs
    is_watched: bool  # whether the model has a report, intervals and levels
    changeable: set[str]  # the parameters that a running model can follow

    def scaler_options(self, whole_table: bool) -> ScalerOptions: ...

    def fit(self, model: Model, course: Course) -> FitResult:
        """Give the model a network for a table that has been measured."""

    def start(self, model: Model, seed: int) -> Notes:
        """Give it one before the first row of a stream."""

    def restart(self, model: Model, notes: Notes) -> None:
        """See `Model.restart`."""

    def follow(self, model: Model, changed: set[str]) -> None:
        """Take changed parameters: all of them, or none if one is refused."""


def _is_single(rows: Any) -> bool:
    """Whether it is a list or an array of one row."""
    if type(rows) is list:
        return len(rows) == 1
    return type(rows) is np.ndarray and rows.shape[:1] == (1,)


class Learner:
    """`wanted` are the estimator's parameters now, and `applied` those that its model follows."""

    recipe: Recipe

    def __init__(
        self, name: str, classifies: bool, recipe_of: Callable[..., Recipe], wanted: dict[str, Any]
    ) -> None:
        self.name, self.classifies, self._recipe_of = name, classifies, recipe_of
        self.wanted, self.applied = wanted, wanted.copy()
        self.notes: Notes = {}  # what else was learned. It is saved, and a new `fit` drops it
        self._model: Any = None
        self._is_ready = False  # whether a row may be learned with no look at the parameters
        self._has_warned = False  # of a key or a category that a stream of dicts has no room for
        self._has_matched_weights = True  # whether the keys of `class_weight` were looked for

    @property
    def is_fitted(self) -> bool:
        return self._model is not None and self._model.targets.units > 0

    @property
    def model(self) -> Model:
        if (model := self._model) is None or not model.targets.units:
            raise NotFittedError(
                f"This {self.name} is not fitted yet: call fit or partial_fit first."
            )
        return model

    # The parameters.

    def want(self, name: str, value: Any) -> None:
        """It takes effect at the next row."""
        if name in self.wanted:
            self.wanted[name], self._is_ready = value, False

    def checked_recipe(self) -> Recipe:
        check_class_weight(self.wanted.get("class_weight"))
        thread_count(self.wanted.get("n_jobs"))
        return self._recipe_of(SimpleNamespace(classifies=self.classifies, **self.wanted))

    def _follow_parameters(self, model: Model) -> None:
        wanted = self.wanted.copy()
        if all(wanted[name] is value for name, value in self.applied.items()):
            return
        recipe = self.checked_recipe()
        changed = {name for name in wanted if not _same(wanted[name], self.applied[name])}
        if fixed := changed - _ALWAYS_CHANGEABLE - recipe.changeable:
            raise ValueError(
                f"{', '.join(sorted(fixed))} cannot change in a model that has begun to learn: "
                "set it back, or call fit to start again"
            )
        with model.held():
            recipe.follow(model, changed)
            if "class_weight" in changed:
                model.class_weight = copy.copy(wanted["class_weight"])
                stream_rows.weigh(model)
                self._has_matched_weights = False
            self.recipe, self.applied = recipe, wanted

    def _match_class_weights(self, targets: Targets, batch: Batch) -> None:
        """Warn of a key of `class_weight` that is none of the labels, nor of the batch's."""
        weights = self.wanted.get("class_weight")
        if isinstance(weights, Mapping) and isinstance(targets, Labels):
            targets = targets.with_classes(batch.new_labels.values(), batch.label_dtype)
            if unmatched := [key for key in weights if targets.vocabulary.find(key) == UNSEEN]:
                warnings.warn(
                    f"class_weight names {unmatched}, but the labels so far are only "
                    f"{targets.listed[:20]}",
                    stacklevel=4,
                )
        self._has_matched_weights = True

    def _progress(self, rows: int) -> Any:
        return tqdm(total=rows, unit="row", unit_scale=True, disable=not self.wanted["verbose"])

    def _seed(self) -> int:
        return int(check_random_state(self.wanted["random_state"]).randint(2**31))

    # A new model.

    def _task(self, recipe: Recipe) -> Task:
        weighs, loss = self.wanted.get("class_weight") is not None, self.wanted.get("loss")
        return Task(self.name, self.classifies, weighs, recipe.is_additive, loss or "squared")

    def _new(self, recipe: Recipe, schema: Schema, targets: Targets, whole_table: bool) -> Model:
        chosen = schema.category_columns[:MOST_COLUMNS] if recipe.is_additive else ()
        keys = Keys(schema, chosen, targets, self.wanted.get("max_categories", 1))
        model = Model(schema, targets, recipe.scaler_options(whole_table), keys)
        if recipe.is_watched:
            compile_loops(model.scaler.dtype, whole_table)
        model.is_watched = recipe.is_watched
        model.class_weight = copy.copy(self.wanted.get("class_weight"))
        model.set_delay(self.wanted.get("delay"))
        return model

    def _adopt(self, model: Model, recipe: Recipe, notes: Notes) -> None:
        self._is_ready = self._has_warned = False
        self.recipe, self.applied, self.notes = recipe, self.wanted.copy(), notes
        self._model = model

    def fit(self, supply: Supply, X_val: Any = None, y_val: Any = None) -> None:
        if (X_val is None) != (y_val is None):
            raise ValueError("pass both X_val and y_val, or neither")
        recipe, seed = self.checked_recipe(), self._seed()
        model = self._new(recipe, *supply.survey(self._task(recipe)), whole_table=True)
        batch = supply.measure(model, seed)
        self._match_class_weights(model.targets, batch)
        judged = None if X_val is None else validation_rows(model, X_val, y_val, self.name)
        result = recipe.fit(model, Course(batch, judged, supply, seed, self._progress))
        hand_over(model, batch, judged or batch, result)
        self._adopt(model, recipe, result.notes)

    # A stream.

    def learn_one(
        self, x: Any, y: Any, w: Any, served: Any, declare: Callable[[], Declaration] | None = None
    ) -> None:
        """`declare` is called only if this may be the first row."""
        w = None if type(w) is float and w == 1 else w
        is_usual = self._is_ready and w is None and served is None
        if is_usual and self._model.learn_one(x, y, self._restart):
            return
        y = one_target(y, self._model and self._model.targets, not self.classifies)
        declaration = declare() if declare and not self._is_ready else None
        served = None if served is None else [served]
        self.learn(x, y, w, served=served, is_one=True, declaration=declaration)

    def partial_fit(self, X: Any, y: Any, weights: Any, classes: Any, served: Any) -> None:
        """`learn`, in which a single ordinary row takes the way of `learn_one`."""
        is_usual = self._is_ready and weights is None and classes is None and served is None
        is_single = is_usual and _is_single(X) and _is_single(y)
        if not (is_single and self._model.learn_one(X[0], y[0], self._restart)):
            self.learn(X, y, weights, classes=classes, served=served)

    def learn(
        self,
        X: Any,
        y: Any,
        weights: Any,
        *,
        classes: Any = None,
        served: Any = None,
        late: Backtest | None = None,
        is_one: bool = False,
        declaration: Declaration | None = None,
    ) -> tuple[Array, Targets]:
        """Learn the rows in order, be it one by itself or a batch.

        Returns their answers by unit, if they come `late`, and the targets after them.
        """
        if self._model is None:
            source = one_source(X) if is_one else as_source(X)
            with contextlib.ExitStack() as stack:
                if batch := self._start(stack, source, y, weights, declaration):
                    return self._learn(batch, classes, served, late)
        model = self._model
        with model.turn:
            table = model.schema.read(X, self.name, model.learned, is_one)
            if self._has_warned and (is_one or model.schema.is_keyed):
                table.ignored = ()
            batch = checked_batch(table, as_targets(y, table.shape[0]), weights, model.targets)
            return self._learn(batch, classes, served, late)

    def _start(
        self, stack: contextlib.ExitStack, source: Any, y: Any, weights: Any, declaration: Any
    ) -> Batch | None:
        """Begin a stream, unless another thread has. The stack holds it for its first rows."""

        def give_up(error: Any, *_: Any) -> None:
            if error and not model.learned:
                self._model = None

        with _FIRST_CALL:
            if self._model is not None:
                return None
            task = self._task(recipe := self.checked_recipe())
            schema, targets, batch = first_batch(task, source, y, weights, False, declaration)
            model = self._new(recipe, schema, targets, whole_table=False)
            notes = recipe.start(model, self._seed())
            self._has_matched_weights = not isinstance(model.class_weight, Mapping)
            stack.enter_context(model.turn)
            self._adopt(model, recipe, notes)
            stack.push(give_up)
        return batch

    def _restart(self, model: Model) -> None:
        self.recipe.restart(model, self.notes)

    def _learn(
        self, batch: Batch, classes: Any, served: Any, late: Backtest | None
    ) -> tuple[Array, Targets]:
        model: Model = self._model
        rows, targets = len(batch.Y), model.targets
        model.scaler.own_loss._targets.check("y", batch.Y)
        if classes is not None:
            targets = _declared(targets, classes, batch)
        if served is not None:
            served = by_unit(served, targets, batch)
        if batch.table.ignored:
            _warn_of_ignored(batch.table, model.schema)
            self._has_warned = True
        if not self._is_ready:
            self._follow_parameters(model)
            if not self._has_matched_weights and (rows > 1 or model.learned >= _ROWS_FOR_LABELS):
                self._match_class_weights(targets, batch)
            self._is_ready = self._has_matched_weights
        model.targets, lesson = targets, Lesson(batch, self._restart, late, served)
        if self.wanted["verbose"] and rows > 1:
            with self._progress(rows) as bar:
                return model.learn(lesson._replace(advance=bar.update)), model.targets
        return model.learn(lesson), model.targets

    def backtest(self, X: Any, y: Any, weights: Any, late: Backtest, chances: bool) -> Array:
        """`predict_then_fit`. It leaves out the rows that waited from an earlier batch."""
        outputs, targets = self.learn(X, y, weights, late=late)
        return late_answers(outputs, targets, chances)

    # Answering.

    def reader(self, X: Any, is_one: bool = False) -> Read:
        """For rows that are not to be learned. The `Model` calls it once it has taken its lock."""

        def read_rows(schema: Schema) -> Table:
            table = schema.read(X, self.name, None, is_one)
            if table.ignored:
                warnings.warn(
                    f"{table.ignored[0]} is no column of the model, and some of those are absent: "
                    "is it misspelt?",
                    stacklevel=5,
                )
            return table

        return read_rows

    def answer(self, X: Any, task: int, finish: Finish | None = None) -> tuple[Array, Targets]:
        """As `Model.answer`."""
        model = self.model
        if task == ANSWER and _is_single(X) and (one := model.answer_one(X[0])):
            answers, targets = np.array([one[0]]), one[1]
            return finish(answers, targets) if finish else answers, targets
        return model.answer(self.reader(X), task, finish, thread_count(self.wanted.get("n_jobs")))

    def answer_one(self, x: Any) -> tuple[list[float], Targets]:
        if found := self.model.answer_one(x):
            return found
        answers, targets = self.model.answer(self.reader(x, is_one=True), ANSWER)
        return answers[0].tolist(), targets

    def explain(self, read: Read) -> Array:
        return self.model.explain(read, self.notes.get("reference"), shaped_shares)

    # Saving.

    def state(self, checkpoint: bool) -> dict[str, Any]:
        """A watched model without its rows has their averages."""
        if (model := self._model) is None:
            return {"pipeline": None}
        with model.held():
            notes = self.notes
            if model.is_watched and self.is_fitted and not checkpoint:
                notes = notes | {"reference": model.reference(notes.get("reference"))._asdict()}
            return {"pipeline": model.state(checkpoint), "applied": self.applied, "notes": notes}

    def restore(self, state: Mapping[str, Any], earlier: "Learner") -> None:
        """`earlier` wants the parameters that the saved model follows."""
        model, recipe = Model.from_state(state["pipeline"]), earlier.checked_recipe()
        model.is_watched = recipe.is_watched
        self._adopt(model, recipe, state["notes"])
        self.applied = earlier.wanted


def _warn_of_ignored(table: Table, schema: Schema) -> None:
    advice = f"Are they keys or categories to learn? With River: {HOW_TO_DECLARE}"
    if not schema.is_keyed:
        advice = (
            "The first call fixed the columns, and for one-hot inputs their categories: "
            "declare those with a pandas.CategoricalDtype."
        )
    warnings.warn(
        f"{', '.join(table.ignored[:3])} will be ignored, as will all else that the model has "
        f"no room for. {advice}",
        stacklevel=6,
    )


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        left, right = np.asarray(left), np.asarray(right)
        return np.array_equal(left, right, equal_nan=left.dtype.kind == right.dtype.kind == "f")
    return left is right or bool(np.all(left == right))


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
