"""The public face of the core: checks input, allocates and grows, and calls the loops in slices."""

import operator
import os
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerceptron import _layer_state, _learning, _objective, _storage
from kerceptron._core import loops
from kerceptron._description import Array, choice, integer
from kerceptron._design import Design, Loss, checked_design
from kerceptron._initialisation import implied_inputs
from kerceptron._layers import AnyLayer, DualLayer, Expansion, Weights
from kerceptron._machine import Machine, largest_value
from kerceptron._prediction import predict_all
from kerceptron._slices import slices, thread_count
from kerceptron._validation import check_within, matrix, one_row, sample_weights

_NO_WEIGHTS = np.zeros(0)
_SETTABLE = ("learning_rate", "regularization", "schedule", "budget")


class Network:
    """A Multilayer Kerceptron. It scales nothing, and by default follows Tables 1 and 2 exactly.

    `loss` is `"squared"`, `"cross_entropy"`, `"hinge"` or one of `kerceptron.losses`. `dtype` is
    float32 or float64. `seed` fixes the hidden layers' start. The input width comes from the
    first layer's `init` or feature map, or else from the first row learned.

    Other threads may predict and save while one learns, and see a state between two rows.
    """

    metadata: Any = None
    """What was passed to `save`, on a network that `load` returned."""

    def __init__(
        self,
        layers: Iterable[AnyLayer],
        *,
        loss: Loss = "squared",
        batch_size: int = 1,
        dtype: DTypeLike = "float64",
        seed: int | None = None,
    ) -> None:
        design = checked_design(layers, loss, batch_size, dtype, seed)
        inputs = implied_inputs(design.layers[0])
        self._adopt(design, None if inputs is None else Machine.start(design, inputs))

    def _adopt(self, design: Design, machine: Machine | None) -> None:
        self._first_design, self._machine, self._dtype = design, machine, design.dtype
        self._learners = threading.Lock()  # held for a whole call
        self._lock = threading.Lock()  # held for a slice, and by readers
        self._queue = threading.Lock()  # a waiting reader holds it, and so gets the next turn

    @property
    def _design(self) -> Design:
        machine = self._machine
        return self._first_design if machine is None else machine.design

    @property
    def layers(self) -> tuple[AnyLayer, ...]:
        return self._design.layers

    @property
    def support_sizes(self) -> tuple[int, ...]:
        """The number of support points of each layer; 0 for an explicit one."""
        with self._queue, self._lock:
            if (machine := self._machine) is None:
                return (0,) * len(self.layers)
            pairs = zip(machine.layers, machine.design.layers, strict=True)
            return tuple(layer.count * isinstance(spec, DualLayer) for layer, spec in pairs)

    @property
    def n_samples_seen(self) -> int:
        machine = self._machine
        return 0 if machine is None else machine.net.rows_seen

    def __repr__(self) -> str:
        layers, loss, batch_size, dtype, seed = self._design
        options = f"{loss=}, {batch_size=}, dtype={dtype.name!r}, {seed=}"
        return f"Network({list(layers)}, {options})"

    def _rows(self, X: ArrayLike) -> tuple[Machine, Array]:
        """X as a matrix, and the machine for it: a new one, not yet adopted, if there is none."""
        machine = self._machine
        rows = matrix("X", X, None if machine is None else machine.inputs)
        return machine or Machine.start(self._design, rows.shape[1]), rows

    def learn(self, X: ArrayLike, Y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Array:
        """Learn the rows in order. Returns each row's output from before it was learned.

        A 1-D `Y` is one output. A row's weight multiplies its error, and not the decay.
        """
        with self._learners:
            machine, X = self._rows(X)
            check_within("X", X, largest_value(self._dtype))
            Y = _learning.checked_targets(machine.design, Y, len(X))
            weights = (
                _NO_WEIGHTS if sample_weight is None else sample_weights(sample_weight, len(X))
            )
            _learning.check_growth(machine, len(X))
            out = np.empty((len(X), machine.outputs), self._dtype)
            if len(X):
                self._machine = machine
            for part in slices(len(X), machine.rows_per_slice(), X.shape[1] + Y.shape[1]):
                x, y = (np.ascontiguousarray(array[part], self._dtype) for array in (X, Y))
                out[part] = self._learn_slice(x, y, weights[part], part.start)
            return out

    def _learn_ready(self, X: Array, Y: Array, weights: Array, first_row: int) -> Array:
        """`learn` for a slice that is contiguous, and of the right dtype and shapes."""
        with self._learners:
            return self._learn_slice(X, Y, weights, first_row)

    def _learn_slice(self, X: Array, Y: Array, weights: Array, first_row: int) -> Array:
        learn, machine = loops.learn_rows[self._dtype], self._machine
        assert machine is not None
        out = np.empty(Y.shape, self._dtype)
        with self._queue, self._lock:
            done = learn(machine.address, X, Y, weights, out)
            while done < len(X):
                self._machine = machine = _learning.after_stop(machine, first_row + done)
                done += learn(machine.address, X[done:], Y[done:], weights[done:], out[done:])
        return out

    def learn_one(self, x: ArrayLike, y: ArrayLike) -> Array:
        """`learn` for one row. Returns `(outputs,)`."""
        x, y = one_row("x", x), one_row("y", y)
        with self._learners, self._lock:
            machine = self._machine
            if machine and x.size == machine.inputs and y.size == machine.outputs:
                inputs, target, output, learn = machine.one_row
                inputs[...], target[...] = x, y
                if learn():
                    return output.copy()
        # The row changed nothing. `learn` makes room for it, or says what is wrong with it.
        return self.learn(x.reshape(1, -1), y.reshape(1, -1))[0]

    def predict(self, X: ArrayLike, *, n_jobs: int | None = None) -> Array:
        """The outputs, `(n, outputs)`. `n_jobs` threads give the same bits as one."""
        with self._queue, self._lock:
            machine, X = self._rows(X)
            return predict_all(machine, X, len(machine.layers), threads=thread_count(n_jobs))

    def predict_one(self, x: ArrayLike) -> Array:
        """`predict` for one row. Returns `(outputs,)`."""
        return self._predict_ready(np.array(one_row("x", x), self._dtype, ndmin=2), True)[0]

    def _predict_ready(self, X: Array, activated: bool, threads: int = 1) -> Array:
        """The outputs or the last sums, for rows that are contiguous and of the right dtype."""
        with self._queue, self._lock:
            machine = self._machine
            if machine and len(X) == 1 and X.size == machine.inputs:
                out, depth = np.empty((1, machine.outputs), self._dtype), len(machine.layers)
                if loops.predict_rows[self._dtype](machine.address, X, out, depth, activated):
                    return out
            machine, X = self._rows(X)
            return predict_all(machine, X, len(machine.layers), activated, threads)

    def activations(self, X: ArrayLike) -> list[Array]:
        """Each layer's outputs."""
        with self._queue, self._lock:
            machine, X = self._rows(X)
            return [predict_all(machine, X, depth + 1) for depth in range(len(machine.layers))]

    def jacobian(self, X: ArrayLike) -> Array:
        """dy/dx, `(n, outputs, inputs)`."""
        with self._queue, self._lock:
            machine, X = self._rows(X)
            check_within("X", X, float(np.finfo(self._dtype).max))
            out = np.empty((len(X), machine.outputs, machine.inputs), self._dtype)
            for part in slices(len(X), machine.rows_per_slice() // machine.outputs, X.shape[1]):
                rows = np.ascontiguousarray(X[part], self._dtype)
                loops.jacobian_rows[self._dtype](machine.address, rows, out[part])
            return out

    def objective(self, X: ArrayLike, Y: ArrayLike) -> float:
        """Equation 11: the mean error plus Σ λ‖w‖². Biases are not penalised."""
        with self._queue, self._lock:
            machine, X = self._rows(X)
            specs, loss = machine.design.layers, machine.design.loss
            Y = _learning.checked_targets(machine.design, Y, len(X))
            if len(X) == 0:
                raise ValueError("X has no rows, so there is no mean error")
            outputs = predict_all(machine, X, len(specs), loss != "cross_entropy")
            states = machine.states()
        return _objective.objective(specs, states, loss, outputs.astype(np.float64), Y)

    def _index(self, i: int) -> int:
        if not -len(self.layers) <= operator.index(i) < len(self.layers):
            raise IndexError(f"there is no layer {i}: the network has {len(self.layers)}")
        return i % len(self.layers)

    def parameters(self, i: int) -> Expansion | Weights:
        """A copy of layer `i`'s parameters. Passed as `init`, it gives the same function."""
        with self._queue, self._lock:
            if (machine := self._machine) is None:
                raise ValueError("the input width is not known yet: learn a row first")
            spec = machine.design.layers[i := self._index(i)]
            return _layer_state.parameters(_layer_state.export(machine.layers[i], spec), spec)

    def set_layer(self, i: int, **changes: Any) -> None:
        """Change `learning_rate`, `regularization`, `schedule` or `budget`, keeping the rest.

        A smaller budget prunes at once.
        """
        index = self._index(i)
        for name in changes:
            choice("what set_layer changes", name, _SETTABLE)
        if "budget" in changes and not isinstance(self.layers[index], DualLayer):
            raise ValueError(f"layer {index} is explicit, so it has no budget")
        with self._learners:
            self._change(self._design.with_layer(index, **changes))

    def _replace_layers(self, layers: Iterable[AnyLayer]) -> None:
        """`set_layer` for all layers at once. They keep their form and their sizes."""
        with self._learners:
            self._change(checked_design(layers, *self._design[1:]))

    def _change(self, design: Design) -> None:
        if self._machine is None:
            self._first_design = design
        else:
            self._machine = self._machine.changed(design)

    def save(self, path: str | os.PathLike[str], *, metadata: Any = None) -> None:
        """Write the whole state at exactly `path`, atomically. `metadata` must be JSON."""
        _storage.save(self, path, metadata)

    def __reduce__(self) -> tuple[Any, ...]:
        return _storage.reduce(self)

    def _state(self) -> dict[str, Any]:
        with self._queue, self._lock:
            machine = self._machine
            design = machine.design if machine else self._first_design
            state = {**design._asdict(), "dtype": design.dtype.name, "inputs": None}
            if machine:
                state.update(inputs=machine.inputs, rows_seen=machine.net.rows_seen)
                state["states"] = machine.states()
            return state

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Network":
        design = checked_design(*(state[name] for name in Design._fields))
        network, machine = cls.__new__(cls), None
        if state["inputs"] is not None:
            inputs, seen = (
                integer("inputs", state["inputs"]),
                integer("rows", state["rows_seen"], 0),
            )
            machine = Machine(design, inputs, state["states"], seen, whole=True)
        network._adopt(design, machine)
        return network
