"""A network as the library drives it: a machine that is replaced as it grows, under its locks.

`Engine` checks no argument. `Network` does, for users, with the functions here.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kerceptron._checks import (
    INDEFINITE,
    DivergenceError,
    check_within,
    matrix,
    numeric,
    refuse_cells,
)
from kerceptron._core import codes, loops
from kerceptron._core.slots import CODE_BITS, FIRST_CATEGORY_KEY, LEAST_USES
from kerceptron._description import Array, integer, number
from kerceptron._layers import AnyLayer, DualLayer
from kerceptron._network import additive, allocation, layer_state
from kerceptron._network.additive import map_of
from kerceptron._network.design import Design, Loss, checked_design, resolved
from kerceptron._network.layer_state import State
from kerceptron._network.machine import Machine, largest_value
from kerceptron._network.slices import share_out, slices
from kerceptron._network.sparse_rows import SparseRows, entries_of
from kerceptron._system.locks import Locks
from kerceptron.losses import _described


class Inputs(NamedTuple):
    dense: Array
    sparse: SparseRows | None = None


def as_rows(X: Any, first: AnyLayer, inputs: int | None) -> Inputs:
    features = map_of(first)
    if not (features and features.sparse):
        return Inputs(matrix("X", X, inputs))
    from scipy.sparse import csr_array

    table = csr_array(X if hasattr(X, "tocsr") else matrix("X", X), dtype=np.float64, copy=True)
    if table.ndim != 2 or table.shape[1] > FIRST_CATEGORY_KEY:
        raise ValueError(f"X must be a matrix of at most 2**40 columns, not of shape {table.shape}")
    table.sum_duplicates()
    if np.isinf(table.data).any():
        raise ValueError("X holds infinity: every value must be finite")
    return Inputs(np.zeros((table.shape[0], 0)), entries_of(table, 0, table.shape[0]))


def check_values(X: Array, first: AnyLayer, bound: float) -> None:
    """Name the first cell that the first layer cannot take."""
    features = map_of(first)
    if features is None:
        check_within("X", X, bound)
    elif X.size:
        rule = f"magnitudes must be below {bound:.3g}, so scale the data"
        refuse_cells("X", X, lambda part: ~(np.abs(part, dtype=np.float64) > bound), rule)
        if features.categorical:
            is_number = features._is_number(X.shape[1])
            rule = f"a category's code is a whole number from -1 to {2**CODE_BITS - 1}, or NaN"
            refuse_cells("X", X, lambda part: is_number | _is_code(part), rule)


def _is_code(values: Array) -> Array:
    is_whole = np.floor(values) == values
    return np.isnan(values) | (is_whole & (values >= -1) & (values < 2**CODE_BITS))


def predict_all(
    machine: Machine, rows: Inputs, depth: int, activated: bool = True, threads: int = 1
) -> Array:
    """The outputs, or the sums, of layer `depth − 1`."""
    X, sparse = rows
    dtype, size = machine.design.dtype, machine.rows_per_slice
    out = np.empty((len(X), machine.layers[depth - 1].units), dtype)
    predict = loops.predict_rows[dtype]

    def predict_part(worker: Machine, part: slice) -> None:
        with np.errstate(over="ignore"):
            ready = np.ascontiguousarray(X[part], dtype)
        worker.point_at(sparse, part.start)
        if not predict(worker.for_predicting, ready, out[part], depth, activated):
            check_values(X, machine.design.layers[0], float(np.finfo(dtype).max))

    # Scratch space belongs to a machine, so each further thread gets a copy.
    workers = [machine, *(machine.twin() for _ in range(min(threads, len(X) // size) - 1))]
    share_out(workers, slices(len(X), size, max(X.shape[1], 1)), predict_part)
    return out


class Engine:
    """It has no `machine` until the width of its inputs is known. An owner may give it `locks`."""

    machine: Machine

    def __init__(self, design: Design, inputs: int | None = None) -> None:
        self._first_design, self.dtype, self.locks = design, design.dtype, Locks("network")
        if inputs is not None:
            self.machine = Machine.start(design, inputs)

    @classmethod
    def of(
        cls, layers: Iterable[AnyLayer], inputs: int, loss: Loss, dtype: Any, seed: int
    ) -> "Engine":
        return cls(checked_design(layers, loss, 1, dtype, seed), inputs)

    def restarted(self, layers: Iterable[AnyLayer]) -> "Engine":
        """A new one of these layers, with the same width, loss, dtype and seed."""
        return Engine(checked_design(layers, *self.design[1:]), self.inputs)

    @property
    def inputs(self) -> int | None:
        return self.machine.inputs if hasattr(self, "machine") else None

    @property
    def design(self) -> Design:
        return self._first_design if self.inputs is None else self.machine.design

    @property
    def layers(self) -> tuple[AnyLayer, ...]:
        return self.design.layers

    # Rows that are contiguous, and of the right dtype and shapes.

    def learn(
        self, X: Array, Y: Array, weights: Array, first_row: int, sparse: SparseRows | None = None
    ) -> Array:
        """Returns the outputs from before each row was learned. Errors count from `first_row`."""
        learn, out, done = loops.learn_rows[self.dtype], np.empty(Y.shape, self.dtype), 0
        with self.locks.queue, self.locks.lock:
            while True:
                address = self.machine.for_learning
                self.machine.point_at(sparse, done)
                done += learn(address, X[done:], Y[done:], weights[done:], out[done:])
                if done == len(X):
                    return out
                self.resume(first_row + done)

    def resume(self, row: int) -> bool:
        """Make room after the step stopped at `row`, or raise its error. The caller has the lock.

        Returns whether keys gave up their places.
        """
        self.machine, evicted = after_stop(self.machine, row)
        return evicted

    def hidden(self, X: Array, sparse: SparseRows | None, depth: int) -> Array:
        """What layer `depth` receives."""
        with self.locks.queue, self.locks.lock:
            return predict_all(self.machine, Inputs(X, sparse), depth) if depth else X

    # The additive layer's keys.

    @property
    def is_full(self) -> bool:
        slots = self.machine.layers[0].slots
        return 0 < slots.most == slots.used

    def held_codes(self, counting_only: bool) -> dict[int, Array]:
        """The codes that it holds, or only those with an effect, by their input."""
        state = self.first_layer_views()
        keys = state["keys"][additive.have_effect(state)] if counting_only else state["keys"]
        inputs, codes = additive.unpacked_keys(keys)
        return {int(j): codes[inputs == j] for j in self.machine.layers[0].additive.categories}

    def shift_outputs(self, offsets: Array) -> None:
        self.machine.layers[-1].bias[: len(offsets)] += offsets

    # Changes, each of which builds another machine.

    def change(self, design: Design) -> None:
        """The layers keep their forms and their sizes, and what they have learned."""
        if self.inputs is None:
            self._first_design = design
        else:
            self.machine = self.machine.changed(resolved(design, self.inputs))

    def replace_layers(self, layers: Iterable[AnyLayer]) -> None:
        self.change(checked_design(layers, *self.design[1:]))

    def replace_loss(self, loss: Loss) -> None:
        if loss != self.design.loss:
            self.change(self.design._replace(loss=loss))

    def map_outputs(self, factors: Array, offsets: Array) -> None:
        """Make each output `factors` times what it was, plus `offsets`."""
        views = list(map(layer_state.views, self.machine.layers, self.layers))
        layer_state.with_mapped_outputs(views, self.layers, factors, offsets)
        self.machine.layers[-1].budget.norms_stale = True

    def forget_outputs(self) -> None:
        """Make every output 0, and every schedule and key young again."""
        nothing = np.zeros(self.layers[-1].units)
        states = layer_state.with_mapped_outputs(self.states(), self.layers, nothing, nothing)
        for state in states:
            state.pop("clock", None)
            if "uses" in state:
                state["uses"] = np.minimum(state["uses"], LEAST_USES)
        self.machine = self.machine.rebuilt(states=states)

    def add_output(self) -> None:
        self.machine = self.machine.widened()

    def reserve(self, points: int) -> None:
        """Let the support sets double now, if one of them has no room for this many points."""
        if self.machine.lacks_room_for(points):
            self.machine = self.machine.rebuilt()

    # Saving.

    def states(self) -> list[State]:
        """A copy of each layer's arrays, as docs/file-format.md names them."""
        return self.machine.states()

    def first_layer_views(self) -> State:
        return layer_state.views(self.machine.layers[0], self.layers[0])

    def set_states(self, states: list[State], rows_seen: int) -> None:
        """An array that is left out gets its starting value."""
        self.machine = Machine(self.design, self.machine.inputs, states, rows_seen)

    def state(self) -> dict[str, Any]:
        with self.locks.queue, self.locks.lock:
            state = {**self.design._asdict(), "dtype": self.dtype.name, "inputs": self.inputs}
            if self.inputs is not None:
                net = self.machine.net
                state.update(rows_seen=net.rows_seen, states=self.states())
                state.update(skipped_error=net.skipped_error)
            return state

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Engine":
        """The state may come from a file."""
        engine = cls(checked_design(*(state[name] for name in Design._fields)))
        if state["inputs"] is not None:
            engine.machine = Machine(
                engine.design,
                integer("inputs", state["inputs"], 0 if additive.map_of(engine.layers[0]) else 1),
                state["states"],
                integer("rows", state["rows_seen"], 0),
                whole=True,
                skipped_error=number("the skipped error", state["skipped_error"], highest=1),
            )
        return engine


def checked_targets(design: Design, Y: ArrayLike, rows: int) -> Array:
    targets = numeric("Y", Y)
    targets = matrix("Y", targets[:, None] if targets.ndim == 1 else targets)
    outputs = design.layers[-1].units
    if targets.shape != (rows, outputs):
        raise ValueError(
            f"Y has shape {np.shape(Y)}, but X has {rows} rows and the last layer {outputs} units"
        )
    check_within("Y", targets, largest_value(design.dtype))
    _described(design.loss)._targets.check("Y", targets)
    return targets


def check_growth(machine: Machine, rows: int) -> None:
    """Refuse at once where every row would add a point, and the points would not fit."""
    if _described(machine.design.loss)._has_flat_region:
        return
    for layer, spec in zip(machine.layers, machine.design.layers, strict=True):
        if isinstance(spec, DualLayer) and layer.update.learns and layer.budget.tolerance == 0:
            final = min(layer.count + rows, layer.budget.size)
            if final > layer.capacity:
                allocation.check_room(spec, layer.inputs, final, layer.passes.x)


def after_stop(machine: Machine, row: int) -> tuple[Machine, bool]:
    """`Machine.with_room` after the loop stopped at `row`, or the error that it met."""
    status, index = machine.net.status, machine.net.failed_layer
    if status == codes.NEEDS_ROOM:
        try:
            return machine.with_room()
        except MemoryError as error:
            raise MemoryError(
                f"layer {index} has no memory to grow at row {row}; earlier rows stay learned. "
                + allocation.BUDGET_ADVICE
            ) from error
    if status == codes.BAD_SCHEDULE:
        factor = machine.layers[index].schedule.factor
        raise ValueError(
            f"the schedule of layer {index} gave {factor:g}, or raised, "
            f"at row {row} (t = {machine.net.rows_seen}): a factor must be finite, not negative, "
            "and keep 2μλ below 1. Earlier rows stay learned."
        )
    if status == codes.INDEFINITE:
        raise ValueError(f"at row {row}, in layer {index}, {INDEFINITE} Earlier rows stay learned.")
    if status == codes.BAD_ROW:
        raise ValueError(f"row {row} was changed to an invalid value while it was being learned")
    raise DivergenceError(row, index)
