"""Shuffled passes over a table: the one loop behind every `fit` that descends a gradient."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from kerceptron._core import scaling
from kerceptron._description import Array
from kerceptron._inputs.scaler import Scaler
from kerceptron._inputs.sparse_rows import SparseRows
from kerceptron._network import Engine
from kerceptron._network.slices import slices
from kerceptron.losses import _described

Advance = Callable[[int], Any]
_LAST_ROWS = 2048  # or a quarter of the pass


class ScaledTable(Protocol):
    kind: int  # of the targets
    numbers: Array  # of the rows to learn
    weights: Array
    scaler: Scaler

    def inputs(self, rows: Array) -> Any: ...

    def sparse(self, rows: Array) -> SparseRows | None: ...

    def targets(self, rows: Array) -> Array: ...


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
        return _described(loss)._errors(outputs, targets, activation).sum(axis=1)
    if activation == "softmax":
        return -np.log(np.maximum(np.einsum("ij,ij->i", outputs, targets), 1e-15))
    return -np.log(np.maximum(np.where(targets > 0, outputs, 1 - outputs), 1e-15)).sum(axis=1)


def one_pass(net: Engine, rows: ScaledTable, order: Array, advance: Advance) -> Pass:
    loss = squared = 0.0
    units, has_log_link = net.layers[-1].units, rows.scaler.own_loss._has_log_link
    last_start = len(order) - min(_LAST_ROWS, len(order) // 4)
    last_outputs = [np.zeros((0, units))]
    for part in slices(len(order), net.machine.rows_per_slice(), max(net.inputs or 1, units)):
        chosen = order[part]
        targets = rows.targets(chosen)
        weights = rows.weights.take(chosen)
        inputs, sparse = rows.inputs(chosen), rows.sparse(chosen)
        outputs = net.learn(inputs, targets, weights * rows.scaler.steepness, part.start, sparse)
        own = losses(net, outputs, targets)
        loss += float(own @ weights)
        squared += float((own if has_log_link else squares(outputs, targets)) @ weights)
        if part.stop > last_start:
            last_outputs.append(outputs[max(last_start - part.start, 0) :])
        advance(len(chosen))
    target_count = 1 if rows.kind == scaling.LABELS else units
    errors = PassErrors(loss / len(order), squared / len(order) / target_count)
    return Pass(errors, order[last_start:], np.concatenate(last_outputs))


def passes(
    net: Engine, rows: ScaledTable, count: int, rng: np.random.Generator | None, advance: Advance
) -> Iterator[Pass]:
    """Make a pass at each turn, so that the caller can retune the network in between.

    Without a generator, the rows keep their order.
    """
    for _ in range(count):
        order = rng.permutation(rows.numbers) if rng else rows.numbers
        yield one_pass(net, rows, order, advance)
