"""Where `fit` gets its rows, and its shuffled passes over them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from kerceptron._columns.cells import Cells
from kerceptron._columns.schema import Schema
from kerceptron._columns.sources import as_source
from kerceptron._columns.targets import Targets
from kerceptron._columns.values import is_missing
from kerceptron._core import codes
from kerceptron._description import Array
from kerceptron._estimators import skew
from kerceptron._estimators.scaled_rows import KeyUses, ScaledRows
from kerceptron._model import Model
from kerceptron._model.batch import Batch, Task, first_batch
from kerceptron._model.scaler import TAME
from kerceptron._model.table_rows import survey_table
from kerceptron._network import Engine
from kerceptron._network.slices import slices
from kerceptron.losses import _described

Advance = Callable[[int], Any]
_ROWS_AT_ONCE = 8192
_LAST_ROWS = 2048  # or a quarter of the pass


class PassErrors(NamedTuple):
    """Weighted means over one pass, of outputs from before each row was learned."""

    loss: float
    squared: float  # for each target; a label counts as one, and a deviance as a square


class Pass(NamedTuple):
    errors: PassErrors
    last_rows: Array  # their numbers
    last_outputs: Array  # from just before each was learned


def squares(outputs: Array, targets: Array) -> Array:
    return np.einsum("ij,ij->i", outputs - targets, outputs - targets)


def losses(net: Engine, outputs: Array, targets: Array) -> Array:
    """Each row's, by the network's own loss."""
    activation, loss = net.layers[-1].activation, net.design.loss
    if loss != "cross_entropy":
        return _described(loss)._values(outputs, targets, activation).sum(axis=1)
    if activation == "softmax":
        return -np.log(np.maximum(np.einsum("ij,ij->i", outputs, targets), 1e-15))
    return -np.log(np.maximum(np.where(targets > 0, outputs, 1 - outputs), 1e-15)).sum(axis=1)


def learn_orders(
    net: Engine, rows: ScaledRows, orders: Array, advance: Advance, visits: Array | None = None
) -> list[Pass]:
    """A pass for each row of `orders`. Short passes share their calls of the compiled loop.

    `visits` are those of `skew.drawn_by_size`.
    """
    (count, length), rows = orders.shape, rows.believed_by(net)
    steps = rows.weights
    if visits is not None:
        shares = visits**-skew.DISCOUNT
        steps = steps * shares / visits / shares[rows.numbers].mean()
    units, order = net.layers[-1].units, orders.ravel()
    last_start = length - min(_LAST_ROWS, length // 4)
    errors = np.empty((2, len(order)))  # summed only at the end, as slices follow the clock
    last_outputs = np.empty((count, length - last_start, units), net.dtype)
    for part in slices(len(order), net.machine.rows_per_slice, max(net.inputs or 1, units)):
        chosen = order[part]
        targets, weights = rows.targets(chosen), steps.take(chosen)
        inputs, sparse = rows.inputs(chosen), rows.sparse(chosen)
        outputs = net.learn(inputs, targets, weights * rows.scaler.steepness, part.start, sparse)
        own = losses(net, outputs, targets)
        squared = own if rows.scaler.own_loss._has_log_link else squares(outputs, targets)
        if rows.scaler.is_robust:
            squared = np.minimum(squared, units * TAME**2)
        errors[:, part] = own * weights, squared * weights
        numbers, places = np.divmod(np.arange(part.start, part.stop), length)
        is_last = places >= last_start
        last_outputs[numbers[is_last], places[is_last] - last_start] = outputs[is_last]
        advance(len(chosen))
    means = errors.reshape(2, count, length).sum(axis=2) / length
    means[1] /= 1 if rows.kind == codes.LABELS else units
    found = map(PassErrors, *means.tolist())
    return list(map(Pass, found, orders[:, last_start:].copy(), last_outputs))


class Passes:
    """The passes over rows in memory. Without a `shuffler`, the rows keep their order."""

    averages_copies = False  # of the network, point by point, so that no point may come or go

    def __init__(self, rows: ScaledRows, shuffler: np.random.Generator | None) -> None:
        self.rows, self.shuffler = rows, shuffler
        self.count = len(rows.numbers)

    def keys(self) -> KeyUses:
        return self.rows.keys()

    def schedule(self, total: int) -> int:
        """Plan so many passes. Returns their steps."""
        return total * self.count

    def run(self, net: Engine, count: int, advance: Advance, by_size: bool = False) -> list[Pass]:
        """Make the next `count` of them. For `by_size`, see `skew.py`."""
        numbers, shuffler, done = self.rows.numbers, self.shuffler, list[Pass]()
        while len(done) < count:
            turns = min(max(_ROWS_AT_ONCE // len(numbers), 1), count - len(done))
            orders, visits = np.tile(numbers, (turns, 1)), None
            if shuffler and by_size:
                orders, visits = skew.drawn_by_size(self.rows, net, turns, shuffler)
            elif shuffler:
                orders = np.array([shuffler.permutation(order) for order in orders])
            done += learn_orders(net, self.rows, orders, advance, visits)
        return done


class Supply(Protocol):
    """`fit` calls these in order."""

    def survey(self, task: Task) -> tuple[Schema, Targets]:
        """Check every row."""

    def measure(self, fitted: Model, seed: int) -> Batch:
        """Give it its scales, its keys and its count of rows. Returns the rows, or a sample."""

    def passes(self, rows: ScaledRows, shuffler: np.random.Generator | None) -> Passes:
        """Over all rows, of which `measure` gave these."""


class Course(NamedTuple):
    """What a recipe is given to fit."""

    batch: Batch  # measured
    validation: Batch | None  # the user's own rows to judge
    supply: Any  # a `Supply`, unless the rows are a young stream's
    seed: int
    progress: Callable[[int], Any]  # makes a bar for so many rows

    def judged_rows(self, model: Model) -> ScaledRows | None:
        return None if self.validation is None else ScaledRows(model, self.validation)


def group_numbers(groups: Any, rows: int) -> Array:
    """From 0. Groups may be named by anything that a label can be."""
    names = np.asarray(groups)
    if names.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"groups must have one value for each of {rows:,} rows, not {names.shape}")
    distinct, numbers = Cells.of(names.ravel().tolist()).factors
    for row in np.flatnonzero(np.array(list(map(is_missing, distinct)))[numbers])[:1]:
        raise ValueError(f"groups has no value at row {row}")
    if not np.ptp(numbers):
        raise ValueError("groups must have two different values or more, so that one is held back")
    return numbers


class InMemory:
    def __init__(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        self._given, self._groups = (as_source(X), y, sample_weight), groups

    def survey(self, task: Task) -> tuple[Schema, Targets]:
        schema, targets, self._batch = first_batch(task, *self._given, whole_table=True)
        return schema, targets

    def measure(self, fitted: Model, seed: int) -> Batch:
        fitted.learned = len(self._batch.Y)
        groups = None if self._groups is None else group_numbers(self._groups, fitted.learned)
        return survey_table(fitted, self._batch._replace(groups=groups), in_order=False)

    def passes(self, rows: ScaledRows, shuffler: np.random.Generator | None) -> Passes:
        return Passes(rows, shuffler)
