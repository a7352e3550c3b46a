"""A call that teaches a stream: its start, its checks, and the parameters that have changed."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from kerceptron._columns.errors import HOW_TO_DECLARE
from kerceptron._columns.frames import as_source, one_source
from kerceptron._columns.schema import Schema
from kerceptron._columns.survey import Declaration
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Labels, Targets, as_targets, listed, one_target
from kerceptron._description import Array
from kerceptron._estimators.base import Estimator, check_parameters, is_single
from kerceptron._model import Backtest, Lesson, Model, stream_rows
from kerceptron._model.batch import Batch, by_unit, checked_batch, first_batch
from kerceptron._system.locks import reopened_in_child

_FIRST_CALL = reopened_in_child(threading.Lock())
# Single rows get this many to show their labels, before a class weight is said to match none.
_ROWS_FOR_LABELS = 100


def teach_one(
    model: Estimator,
    x: Any,
    y: Any,
    w: Any,
    served: Any,
    declare: Callable[[], Declaration] | None = None,
) -> None:
    """`declare` is called only if this may be the first row."""
    w = None if type(w) is float and w == 1 else w
    is_usual = model._is_ready and w is None and served is None
    if is_usual and model._model.learn_one(x, y, model._restart):
        return
    fitted = model.__dict__.get("_model")
    y = one_target(y, fitted and fitted.targets, not isinstance(model, ClassifierMixin))
    declaration = declare() if declare and not model._is_ready else None
    teach(model, x, y, w, None, None if served is None else [served], None, True, declaration)


def teach_rows(
    model: Estimator, X: Any, y: Any, sample_weight: Any, classes: Any = None, served: Any = None
) -> None:
    """`teach`, in which a single ordinary row takes the way of `learn_one`."""
    is_usual = model._is_ready and sample_weight is None and classes is None and served is None
    if (
        is_usual
        and is_single(X)
        and is_single(y)
        and model._model.learn_one(X[0], y[0], model._restart)
    ):
        return
    teach(model, X, y, sample_weight, classes, served)


def teach(
    model: Estimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    classes: Any = None,
    served: Any = None,
    late: Backtest | None = None,
    is_one: bool = False,
    declaration: Declaration | None = None,
) -> tuple[Array, Targets]:
    """Learn the rows in order, be it one by itself or a batch.

    Returns their answers by unit, if they come `late`, and the targets after them.
    """
    if "_model" not in model.__dict__:
        source = one_source(X) if is_one else as_source(X)
        with contextlib.ExitStack() as stack:
            if started := _start(model, stack, source, y, sample_weight, declaration):
                return _teach(model, *started, classes, served, late)
    fitted = model._model
    with fitted.turn:
        table = fitted.schema.read(X, type(model).__name__, fitted.learned, is_one)
        if model._has_warned and (is_one or fitted.schema.is_keyed):
            table.ignored = ()
        batch = checked_batch(table, as_targets(y, table.shape[0]), sample_weight, fitted.targets)
        return _teach(model, fitted, batch, classes, served, late)


def _start(
    model: Estimator,
    stack: contextlib.ExitStack,
    source: Any,
    y: Any,
    sample_weight: Any,
    declaration: Declaration | None,
) -> tuple[Model, Batch] | None:
    """Begin a stream, unless another thread has. The stack holds it for its first rows."""

    def give_up(error: Any, *_: Any) -> None:
        if error and not fitted.learned:
            del model._model

    with _FIRST_CALL:
        if "_model" in model.__dict__:
            return None
        given = source, y, sample_weight
        schema, targets, batch = first_batch(model._task(), *given, False, declaration)
        fitted = model._new_state(schema, targets, whole_table=False)
        notes = model._start_network(fitted)
        model._has_matched_weights = not isinstance(fitted.class_weight, Mapping)
        stack.enter_context(fitted.turn)
        model._adopt(fitted, notes)
        stack.push(give_up)
    return fitted, batch


def _teach(
    model: Estimator,
    fitted: Model,
    batch: Batch,
    classes: Any,
    served: Any,
    late: Backtest | None,
) -> tuple[Array, Targets]:
    rows, targets = len(batch.Y), fitted.targets
    fitted.scaler.own_loss._targets.check("y", batch.Y)
    if classes is not None:
        targets = _declared(targets, classes, batch)
    if served is not None:
        served = by_unit(served, targets, batch)
    if batch.table.ignored:
        _warn_of_ignored(model, batch.table, fitted.schema)
    if not model._is_ready:
        _follow_parameters(model, fitted)
        if not model._has_matched_weights and (rows > 1 or fitted.learned >= _ROWS_FOR_LABELS):
            model._match_class_weights(targets, batch)
        model._is_ready = model._has_matched_weights
    fitted.targets = targets
    work = Lesson(batch, model._restart, late, served)
    if model.verbose and rows > 1:
        with model._progress(rows) as bar:
            return fitted.learn(work._replace(advance=bar.update)), fitted.targets
    return fitted.learn(work), fitted.targets


def _warn_of_ignored(model: Estimator, table: Table, schema: Schema) -> None:
    """A stream of dicts is told only once."""
    advice = f"Are they keys or categories to learn? With River: {HOW_TO_DECLARE}"
    if not schema.is_keyed:
        advice = (
            "The first call fixed the columns, and for one-hot inputs their categories: "
            "declare those with a pandas.CategoricalDtype."
        )
    warnings.warn(
        f"{', '.join(table.ignored[:3])} will be ignored, as will all else that the model has "
        f"no room for. {advice}",
        stacklevel=5,
    )
    model._has_warned = True


def _follow_parameters(model: Estimator, fitted: Model) -> None:
    current = {name: getattr(model, name) for name in model._applied}
    if all(current[name] is value for name, value in model._applied.items()):
        return
    check_parameters(model)
    changed = {name for name in current if not _same(current[name], model._applied[name])}
    with fitted.held():
        model._change_network(fitted, changed - model._PASSIVE - {"class_weight"})
        if "class_weight" in changed:
            fitted.class_weight = model._class_weight()
            stream_rows.weigh(fitted)
            model._has_matched_weights = False
        model._applied = current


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
