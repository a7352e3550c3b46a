"""Shuffled passes over a table: the one loop behind every `fit` that descends a gradient."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kerceptron._core import scaling
from kerceptron._description import Array
from kerceptron._estimators.scaled_rows import KeyUses, ScaledRows
from kerceptron._network import Engine
from kerceptron._network.slices import slices
from kerceptron.losses import _described

Advance = Callable[[int], Any]
Factors = Callable[[ScaledRows, Engine], Array]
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
        return _described(loss)._errors(outputs, targets, activation).sum(axis=1)
    if activation == "softmax":
        return -np.log(np.maximum(np.einsum("ij,ij->i", outputs, targets), 1e-15))
    return -np.log(np.maximum(np.where(targets > 0, outputs, 1 - outputs), 1e-15)).sum(axis=1)


def one_pass(net: Engine, rows: ScaledRows, order: Array, advance: Advance) -> Pass:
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


class Passes:
    """The passes over rows in memory. Without a `shuffler`, the rows keep their order."""

    averages_copies = False  # of the network, point by point, so that no point may come or go

    def __init__(self, rows: ScaledRows, shuffler: np.random.Generator | None) -> None:
        self.rows, self.shuffler = rows, shuffler
        self.count = len(rows.numbers)

    def keys(self) -> KeyUses:
        return self.rows.keys()

    def reweigh(self, factors: Factors, net: Engine) -> float:
        """Multiply the weights by `factors(rows, net)` over the mean of those, which it returns."""
        found = factors(self.rows, net)
        mean = float(np.average(found, weights=self.rows.weights))
        self.rows.weights = self.rows.weights * (found / mean)
        return mean

    def schedule(self, total: int) -> int:
        """Plan so many passes. Returns their steps."""
        return total * self.count

    def run(self, net: Engine, count: int, advance: Advance) -> list[Pass]:
        """Make the next `count` of them."""
        numbers, shuffler = self.rows.numbers, self.shuffler
        orders = (shuffler.permutation(numbers) if shuffler else numbers for _ in range(count))
        return [one_pass(net, self.rows, order, advance) for order in orders]
