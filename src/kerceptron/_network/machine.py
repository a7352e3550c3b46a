"""A network's allocated state. Its shape never changes: growth builds another machine."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kerceptron._core import codes, loops, update
from kerceptron._core.layout import Layer, Net
from kerceptron._core.slots import EVERY_MARK
from kerceptron._description import Array
from kerceptron._jit.structs import padded_zeros
from kerceptron._layers import DualLayer
from kerceptron._network import additive, allocation, layer_state
from kerceptron._network.design import (
    Design,
    check_widths,
    checked_design,
    resolved,
)
from kerceptron._network.layer_state import State
from kerceptron._network.sparse_rows import SparseRows
from kerceptron._network.start import starting_parameters
from kerceptron.losses import _described
from kerceptron.updates import Momentum


def largest_value(dtype: np.dtype[Any]) -> float:
    """The largest number of this dtype below the core's bound."""
    return float(np.nextafter(dtype.type(codes.BOUND), 0))


def _first_input(design: Design, inputs: int) -> Any:
    """Wide layers predict in larger blocks, since their points do not stay in the cache."""
    widest = max([inputs, *(spec.units for spec in design.layers[:-1])])
    return padded_zeros(design.dtype, inputs, 32 if widest >= 64 else 16)


class Machine:
    def __init__(
        self,
        design: Design,
        inputs: int,
        states: Sequence[State],
        rows_seen: int = 0,
        *,
        whole: bool = False,
        skipped_error: float = 0.0,
        newcomers: int = 0,
    ) -> None:
        check_widths(design.layers, inputs)
        self.design, self.inputs = design, inputs
        self.layers: list[Layer] = []
        x, errors = _first_input(design, inputs), padded_zeros(design.dtype, inputs)
        for spec, state in zip(design.layers, states, strict=True):
            count = (
                len(state["support"])
                if isinstance(spec, DualLayer)
                else spec.features._size(inputs)
            )
            layer = allocation.allocate(spec, inputs, count, x, errors)
            if design.batch_size > 1 or isinstance(spec.update, Momentum):
                allocation.delay_steps(layer)
            if layer.form == codes.ADDITIVE:
                path = additive.path_units(design.layers)
                additive.allocate(layer, spec, path, len(state["keys"]), newcomers)
            layer_state.restore(layer, spec, state, whole=whole)
            self.layers.append(layer)
            inputs, x, errors = spec.units, layer.passes.outputs, layer.passes.delta
        self.outputs = inputs
        self.retune(design)
        self.net = self._connect(rows_seen)
        self.net.skipped_error = skipped_error
        self.address = self.net.address

    @functools.cached_property
    def for_predicting(self) -> int:
        """`address`, once the forward pass is compiled."""
        self.net.forward_address = loops.forward_rows.address(self.design.dtype)
        return self.address

    def point_at(self, sparse: SparseRows | None, first_row: int) -> None:
        """Give the next call of a loop the sparse part of its rows. The loop forgets it again."""
        if sparse is not None:
            net = self.net
            net.sparse_starts = sparse.indptr[first_row:]
            net.sparse_keys = sparse.indices
            net.sparse_values = sparse.values
            net.has_sparse_rows = True

    @functools.cached_property
    def for_learning(self) -> int:
        """Likewise for the step. A model that only predicts never needs that."""
        self.net.step_address = loops.step_row.address(self.design.dtype)
        self._link_least_squares()
        return self.for_predicting

    def _link_least_squares(self) -> None:
        for layer in self.layers:
            if layer.budget.policy == codes.PROJECT or layer.update.rule == codes.RLS:
                from kerceptron._core.least_squares import least_squares  # few networks need it

                layer.span.code_address = least_squares.address(self.design.dtype)

    @functools.cached_property
    def one_row(self) -> tuple[Array, Array, Array, Callable[[], int]]:
        """An input, a target, an output, and a call that learns the row in them.

        For a single row, making arrays and checking their types would take longer than learning.
        """
        sizes, dtype = (self.inputs, self.outputs, self.outputs), self.design.dtype
        X, Y, out = (np.empty((1, size), dtype) for size in sizes)
        learn = loops.learn_rows.unchecked(dtype)
        call = functools.partial(learn, self.for_learning, X, Y, np.zeros(0), out)
        return X[0], Y[0], out[0], call

    @classmethod
    def start(cls, design: Design, inputs: int) -> "Machine":
        check_widths(design.layers, inputs)
        widths, x = [inputs, *(spec.units for spec in design.layers)], _first_input(design, inputs)
        for spec, width in zip(design.layers, widths, strict=False):
            size = 0 if isinstance(spec, DualLayer) else spec.features._size(width)
            allocation.check_room(spec, width, allocation.row_room(spec, width, size), x)
        states, design = [], resolved(design, inputs)
        for index, (spec, width) in enumerate(zip(design.layers, widths, strict=False)):
            rng = np.random.default_rng([design.seed, index])
            init = starting_parameters(design.layers, index, width, rng)
            path = additive.path_units(design.layers)
            states.append(layer_state.from_parameters(init, spec, width, design.dtype.name, path))
        return cls(design, inputs, states)

    def retune(self, design: Design) -> None:
        """Take, in place, a design that differs only in its decays and in its emphasis above 0."""
        self.design = design
        for layer, spec in zip(self.layers, design.layers, strict=True):
            allocation.set_decay(layer, spec)
            if features := additive.map_of(spec):
                additive.set_emphasis(layer, features)

    def _connect(self, rows_seen: int) -> Net:
        net = Net()
        net.layers = np.array([layer.address for layer in self.layers], dtype=np.int64)
        net.depth, net.batch_size = len(self.layers), self.design.batch_size
        net.first_learner = next(
            (i for i, x in enumerate(self.layers) if x.update.learns), net.depth
        )
        net.rows_seen, net.target = rows_seen, padded_zeros(self.design.dtype, self.outputs)
        if additive.path_units(self.design.layers):
            first, last = self.layers[0], self.layers[-1]
            last.passes.shortcut, last.passes.shortcut_start = first.passes.sums, first.units
            last.has_shortcut = True
        loss = _described(self.design.loss)
        loss._install(net)
        net.overshoot = net.pace = net.key_pace = 1.0
        net.mark = EVERY_MARK
        if net.loss == codes.CROSS_ENTROPY and self.design.layers[-1].update == "adaptive":
            net.negligible_error = update.NEGLIGIBLE_ERROR
            net.overshoot = update.OVERSHOOT
        largest = largest_value(self.design.dtype)
        net.lowest_target = max(loss._targets.lowest, -largest)
        net.highest_target = min(loss._targets.highest, largest)
        net.least_target = loss._targets.least_magnitude
        return net

    def states(self, with_keys: bool = True) -> list[State]:
        pairs = zip(self.layers, self.design.layers, strict=True)
        return [layer_state.export(layer, spec, with_keys) for layer, spec in pairs]

    def rebuilt(
        self,
        design: Design | None = None,
        states: list[State] | None = None,
        *,
        inputs: int | None = None,
        newcomers: int = 0,
    ) -> "Machine":
        """A copy, with room for each support set to double, and for more keys."""
        return Machine(
            design or self.design,
            self.inputs if inputs is None else inputs,
            states or self.states(),
            self.net.rows_seen,
            skipped_error=self.net.skipped_error,
            newcomers=newcomers,
        )

    def twin(self, design: Design | None = None, states: list[State] | None = None) -> "Machine":
        """A copy that shares the additive layer's weights, and so costs nothing for each key."""
        twin = self.rebuilt(design, states or self.states(with_keys=False))
        if self.layers[0].form == codes.ADDITIVE:
            additive.share_keys(twin.layers[0], self.layers[0])
        return twin

    def with_room(self) -> tuple["Machine", bool]:
        """One with the room that the step asked for, and whether keys had to go for it."""
        layer = self.layers[self.net.failed_layer]
        if layer.form != codes.ADDITIVE:
            return self.twin(), False
        if layer.slots.capacity < layer.slots.most:
            return self.rebuilt(newcomers=self.net.unseen_keys), False
        rows = layer.coefficients[layer.count :]
        additive.remove_keys(layer.slots, rows, layer.slots.evicted_at_once)
        return self, True

    def changed(self, design: Design) -> "Machine":
        """A copy whose layers have the options of `design`, and are within their budgets."""
        states = self.states()
        for index, spec in enumerate(design.layers):
            if spec != self.design.layers[index]:
                states[index] = layer_state.adapted(states[index], spec, design.dtype.name)
        machine, pruned = self.rebuilt(design, states), False
        for index, layer in enumerate(machine.layers):
            if layer.form == codes.GRAM and (
                layer.count > layer.budget.size or layer.budget.tolerance > 0
            ):
                machine._link_least_squares()
                prune, pruned = loops.prune_layer[design.dtype], True
                while not prune(machine.address, 0.0, index, machine.rows_per_slice):
                    pass  # back in Python, where Ctrl-C is seen
        return machine.rebuilt() if pruned else machine

    def lacks_room_for(self, points: int) -> bool:
        """Whether a support set that has begun to grow would outgrow its arrays on the way."""
        return any(
            layer.count and layer.capacity < min(points, layer.budget.size + 1)
            for layer, spec in zip(self.layers, self.design.layers, strict=True)
            if isinstance(spec, DualLayer)
        )

    def widened(self) -> "Machine":
        """One whose last layer has one more unit. The linear path's takes a lane of padding."""
        first, specs = self.layers[0], list(self.design.layers)
        has_lane = first.additive.lanes < len(first.bias)
        states = self.states(with_keys=not has_lane)
        specs[-1] = dataclasses.replace(specs[-1], units=self.outputs + 1, init=None)
        states[-1] = layer_state.with_new_units(states[-1], 1)
        if additive.path_units(specs):
            specs[0] = dataclasses.replace(specs[0], init=None)
            states[0] = layer_state.with_new_units(states[0], 1)
        design = checked_design(specs, *self.design[1:])
        return self.twin(design, states) if has_lane else self.rebuilt(design, states)

    @functools.cached_property
    def rows_per_slice(self) -> int:
        """A cautious guess at how many rows take a few hundredths of a second."""
        work = 0
        for layer, spec in zip(self.layers, self.design.layers, strict=True):
            if layer.callback:  # its cost is unknown until it has been timed
                return 1
            square = 8 * layer.capacity * allocation.keeps_square(spec)
            work += 8 * layer.additive.lanes * max(layer.inputs, 16)
            work += 1000 + layer.capacity * (layer.inputs + layer.units + 16 + square)
        return max(1, 10**8 // work)
