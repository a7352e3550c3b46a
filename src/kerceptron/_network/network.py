"""The public face of the core: checks input, allocates and grows, and calls the loops in slices."""

import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerceptron import _storage
from kerceptron._checks.arrays import one_row, sample_weights
from kerceptron._core import loops
from kerceptron._description import Array, choice, integer, number
from kerceptron._inputs.sparse_rows import SparseRows
from kerceptron._layers import AnyLayer, DualLayer, Expansion, Weights
from kerceptron._network import additive, layer_state, learning, objective
from kerceptron._network.design import Design, Loss, checked_design
from kerceptron._network.initialisation import implied_inputs
from kerceptron._network.machine import Machine, largest_value
from kerceptron._network.prediction import predict_all
from kerceptron._network.rows import Rows, as_rows, check_values
from kerceptron._network.slices import slices, thread_count
from kerceptron._system.locks import Locks

_NO_WEIGHTS = np.zeros(0)
_SETTABLE = ("learning_rate", "regularization", "schedule", "budget")


class Network:
    """A Multilayer Kerceptron: layers of kernel machines, trained by backpropagation row by row.

    It neither scales nor shuffles, and by default follows Tables 1 and 2 of the paper exactly. The
    input width comes from the first layer's `init` or feature map, or else from the first row
    learned. Other threads may predict and save while one learns, and see a state between two rows.

    Parameters
    ----------
    layers : iterable of DualLayer or ExplicitLayer
        From the input to the output, in any mix.
    loss : str, or from `kerceptron.losses`, default="squared"
        `"squared"`; `"hinge"`, for targets of ±1; `"cross_entropy"`, for targets in [0, 1] and a
        last layer with sigmoid or softmax; or `"poisson"` or `"gamma"`, under which the outputs
        are the logarithms of the means.
    batch_size : int, default=1
        The rows whose gradients are averaged. Above 1, all layers must be explicit, with `"sgd"`
        or `updates.Momentum`.
    dtype : {"float32", "float64"}, default="float64"
        Of the arithmetic, and of the outputs.
    seed : int or None, default=None
        Fixes the hidden layers' start.

    Attributes
    ----------
    layers : tuple
        The layers' descriptions.
    support_sizes : tuple of int
        Each layer's number of support points.
    n_samples_seen : int
        The rows learned.
    metadata : object
        What was passed to `save`, on a network that `load` returned. Otherwise None.

    Examples
    --------
    >>> from kerceptron import DualLayer, Network, kernels
    >>> X, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> hidden = DualLayer(4, kernels.Gaussian(1.0), activation="tanh", budget=32)
    >>> net = Network([hidden, DualLayer(1, kernels.Gaussian(1.0), budget=32)], seed=0)
    >>> before = net.learn(X * 200, xor * 200)
    >>> (net.predict(X) > 0.5).ravel()
    array([False,  True,  True, False])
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
        self._locks = Locks("network")
        self._learners = self._locks.learners
        self._queue = self._locks.queue
        self._lock = self._locks.lock

    @property
    def _design(self) -> Design:
        machine = self._machine
        return self._first_design if machine is None else machine.design

    @property
    def layers(self) -> tuple[AnyLayer, ...]:
        """The layers' descriptions, with the changes that `set_layer` made."""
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
        """The rows learned, across calls and saves."""
        machine = self._machine
        return 0 if machine is None else machine.net.rows_seen

    def __repr__(self) -> str:
        layers, loss, batch_size, dtype, seed = self._design
        options = f"{loss=}, {batch_size=}, dtype={dtype.name!r}, {seed=}"
        return f"Network({list(layers)}, {options})"

    def _rows(self, X: ArrayLike) -> tuple[Machine, Rows]:
        """The rows, and the machine for them: a new one, not yet adopted, if there is none."""
        machine = self._machine
        rows = as_rows(X, self.layers[0], None if machine is None else machine.inputs)
        return machine or Machine.start(self._design, rows.dense.shape[1]), rows

    def learn(self, X: ArrayLike, Y: ArrayLike, *, sample_weight: ArrayLike | None = None) -> Array:
        """Learn the rows in order. How they are cut into calls changes no bit.

        Parameters
        ----------
        X : array-like of shape (rows, inputs)
            Finite numbers, or what a first layer with `features.Additive` takes.
        Y : array-like of shape (rows, outputs)
            The targets. A 1-D `Y` is one output.
        sample_weight : array-like of shape (rows,) or None, default=None
            A row's weight multiplies its error, and not the decay.

        Returns
        -------
        ndarray of shape (rows, outputs)
            Each row's output from before it was learned.

        Raises
        ------
        ValueError
            For a bad shape or value, before anything is learned.
        DivergenceError
            If learning runs away. Earlier rows stay learned.
        """
        with self._learners:
            machine, (X, sparse) = self._rows(X)
            check_values(X, self.layers[0], largest_value(self._dtype))
            Y = learning.checked_targets(machine.design, Y, len(X))
            weights = (
                _NO_WEIGHTS if sample_weight is None else sample_weights(sample_weight, len(X))
            )
            learning.check_growth(machine, len(X))
            out = np.empty((len(X), machine.outputs), self._dtype)
            if len(X):
                self._machine = machine
            for part in slices(len(X), machine.rows_per_slice(), X.shape[1] + Y.shape[1]):
                x, y = (np.ascontiguousarray(array[part], self._dtype) for array in (X, Y))
                rest = sparse and sparse._replace(indptr=sparse.indptr[part.start :])
                out[part] = self._learn_slice(x, y, weights[part], part.start, rest)
            return out

    def _learn_ready(
        self, X: Array, Y: Array, weights: Array, first_row: int, sparse: SparseRows | None = None
    ) -> Array:
        """`learn` for a slice that is contiguous, and of the right dtype and shapes."""
        with self._learners:
            return self._learn_slice(X, Y, weights, first_row, sparse)

    def _learn_slice(
        self, X: Array, Y: Array, weights: Array, first_row: int, sparse: SparseRows | None = None
    ) -> Array:
        learn, machine = loops.learn_rows[self._dtype], self._engine
        out = np.empty(Y.shape, self._dtype)
        with self._queue, self._lock:
            address = machine.for_learning
            machine.point_at(sparse, 0)
            done = learn(address, X, Y, weights, out)
            while done < len(X):
                self._resume(first_row + done)
                address = self._engine.for_learning
                self._engine.point_at(sparse, done)
                done += learn(address, X[done:], Y[done:], weights[done:], out[done:])
        return out

    def _predict_row(self, X: Array, out: Array, activated: bool) -> bool:
        """Predict one ready row into `out`. Returns whether the row was finite."""
        with self._queue, self._lock:
            machine, predict = self._engine, loops.predict_rows[self._dtype]
            return predict(machine.for_predicting, X, out, len(machine.layers), activated)

    def learn_one(self, x: ArrayLike, y: ArrayLike) -> Array:
        """`learn` for one row: the same bits, with less overhead.

        Parameters
        ----------
        x : array-like of shape (inputs,)
        y : float or array-like of shape (outputs,)

        Returns
        -------
        ndarray of shape (outputs,)
            The output from before the row was learned.
        """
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
        """The last layer's outputs. It changes nothing, and works before any learning.

        Parameters
        ----------
        X : array-like of shape (rows, inputs)
        n_jobs : int or None, default=None
            Threads, or -1 for every core. They give the same bits as one.

        Returns
        -------
        ndarray of shape (rows, outputs)
        """
        with self._queue, self._lock:
            machine, rows = self._rows(X)
            return predict_all(machine, rows, len(machine.layers), threads=thread_count(n_jobs))

    def predict_one(self, x: ArrayLike) -> Array:
        """`predict` for one row, with less overhead.

        Parameters
        ----------
        x : array-like of shape (inputs,)

        Returns
        -------
        ndarray of shape (outputs,)
        """
        return self._predict_ready(np.array(one_row("x", x), self._dtype, ndmin=2), True)[0]

    def _predict_ready(
        self, X: Array, activated: bool, threads: int = 1, sparse: SparseRows | None = None
    ) -> Array:
        """The outputs or the last sums, for rows that are contiguous and of the right dtype."""
        fits = X.shape[1] == self._width
        if fits and len(X) == 1 and sparse is None:
            out = np.empty((1, self._engine.outputs), self._dtype)
            if self._predict_row(X, out, activated):
                return out
        with self._queue, self._lock:
            machine, rows = (self._engine, Rows(X, sparse)) if fits else self._rows(X)
            return predict_all(machine, rows, len(machine.layers), activated, threads)

    def _hidden_ready(self, X: Array, sparse: SparseRows | None, depth: int) -> Array:
        """What layer `depth` receives, for such rows."""
        with self._queue, self._lock:
            return predict_all(self._engine, Rows(X, sparse), depth) if depth else X

    def activations(self, X: ArrayLike) -> list[Array]:
        """Each layer's outputs.

        Parameters
        ----------
        X : array-like of shape (rows, inputs)

        Returns
        -------
        list of ndarray of shape (rows, units)
            From the first layer to the last.
        """
        with self._queue, self._lock:
            machine, rows = self._rows(X)
            return [predict_all(machine, rows, depth + 1) for depth in range(len(machine.layers))]

    def jacobian(self, X: ArrayLike) -> Array:
        """The derivatives of the outputs by the inputs, at each row.

        Parameters
        ----------
        X : array-like of shape (rows, inputs)

        Returns
        -------
        ndarray of shape (rows, outputs, inputs)
        """
        with self._queue, self._lock:
            machine, (X, sparse) = self._rows(X)
            if sparse is not None:
                raise ValueError("a sparse first layer has no Jacobian: its width has no bound")
            check_values(X, self.layers[0], float(np.finfo(self._dtype).max))
            out = np.empty((len(X), machine.outputs, machine.inputs), self._dtype)
            for part in slices(len(X), machine.rows_per_slice() // machine.outputs, X.shape[1]):
                rows = np.ascontiguousarray(X[part], self._dtype)
                loops.jacobian_rows[self._dtype](machine.address, rows, out[part])
            return out

    def objective(self, X: ArrayLike, Y: ArrayLike) -> float:
        """Equation 11: the mean loss plus Σ λ‖w‖². Biases are not penalised.

        Parameters
        ----------
        X, Y : array-like
            As for `learn`.

        Returns
        -------
        float
        """
        with self._queue, self._lock:
            machine, rows = self._rows(X)
            X = rows.dense
            specs, loss = machine.design.layers, machine.design.loss
            Y = learning.checked_targets(machine.design, Y, len(X))
            if len(X) == 0:
                raise ValueError("X has no rows, so there is no mean error")
            outputs = predict_all(machine, rows, len(specs), loss != "cross_entropy")
            states = machine.states()
        return objective.objective(specs, states, loss, outputs.astype(np.float64), Y)

    def _index(self, i: int) -> int:
        if not -len(self.layers) <= operator.index(i) < len(self.layers):
            raise IndexError(f"there is no layer {i}: the network has {len(self.layers)}")
        return i % len(self.layers)

    def parameters(self, i: int) -> Expansion | Weights:
        """A copy of what a layer has learned. Passed as `init`, it gives the same function.

        Parameters
        ----------
        i : int
            The layer, from 0 at the input, or from -1 at the output.

        Returns
        -------
        Expansion or Weights
            For a dual or an explicit layer.
        """
        with self._queue, self._lock:
            if (machine := self._machine) is None:
                raise ValueError("the input width is not known yet: learn a row first")
            spec = machine.design.layers[i := self._index(i)]
            return layer_state.parameters(layer_state.export(machine.layers[i], spec), spec)

    def set_layer(self, i: int, **changes: Any) -> None:
        """Change how a layer learns, keeping what it has learned.

        Parameters
        ----------
        i : int
            The layer, from 0 at the input, or from -1 at the output.
        **changes : dict
            Any of `learning_rate`, `regularization`, `schedule` and `budget`. A smaller budget
            prunes at once.
        """
        index = self._index(i)
        for name in changes:
            choice("what set_layer changes", name, _SETTABLE)
        if "budget" in changes and not isinstance(self.layers[index], DualLayer):
            raise ValueError(f"layer {index} is explicit, so it has no budget")
        with self._learners:
            self._change(self._design.with_layer(index, **changes))

    # What the rest of the library may ask of the machine.

    @property
    def _engine(self) -> Machine:
        assert self._machine is not None
        return self._machine

    @property
    def _width(self) -> int | None:
        """The number of inputs, once it is known."""
        return None if self._machine is None else self._machine.inputs

    def _start(self, inputs: int) -> Self:
        """Fix the input width before the first row, refusing one that the layers cannot take."""
        if self._width != inputs:
            self._machine = Machine.start(self._design, inputs)
        return self

    def _engine_copies(self, count: int) -> list[Machine]:
        """Scratch space belongs to a machine, so each further thread needs its own."""
        return [self._engine.rebuilt() for _ in range(count)]

    def _share_locks(self, locks: Locks) -> None:
        """Take turns with an owner's readers and learners."""
        self._queue, self._lock = locks.queue, locks.lock

    def _resume(self, row: int) -> bool:
        """Make room after the step stopped at `row`, or raise its error. The caller has the lock.

        Returns whether keys gave up their places.
        """
        self._machine, evicted = learning.after_stop(self._engine, row)
        return evicted

    def _map_outputs(self, factors: Array, offsets: Array) -> None:
        """Make each output `factors` times what it was, plus `offsets`."""
        states = layer_state.with_mapped_outputs(self._export(), self.layers, factors, offsets)
        self._machine = self._engine.rebuilt(states=states)

    @property
    def _is_full(self) -> bool:
        """Whether an additive layer has all the keys that it may."""
        slots = self._engine.layers[0].slots
        return 0 < slots.most == slots.used

    def _held_codes(self, least_uses: int = 0) -> dict[int, Array]:
        """The codes that the additive layer has learned so often, by their input."""
        first = self._engine.layers[0]
        keys, uses = (each[: first.slots.used] for each in (first.slots.keys, first.slots.uses))
        inputs, codes = additive.unpacked_keys(keys[uses >= least_uses])
        return {int(j): codes[inputs == j] for j in first.additive.categories}

    def _follow_inputs(self, origins: Array, categorical: Sequence[int]) -> None:
        """Let the additive layer take inputs that were at `origins`, or are `additive.NEW`."""
        self._machine = self._engine.following(np.asarray(origins), categorical)

    def _rows_per_slice(self) -> int:
        return self._engine.rows_per_slice()

    def _reserve(self, points: int) -> None:
        """Let the support sets double now, if one of them has no room for this many points."""
        machine = self._engine
        if machine.lacks_room_for(points):
            self._machine = machine.rebuilt()

    def _add_output(self) -> None:
        """One more unit in the last layer, with zero weights."""
        self._machine = self._engine.widened(1)

    def _set_uses(self, uses: Array) -> None:
        """Say how often each of the additive layer's keys has come."""
        self._engine.layers[0].slots.uses[: len(uses)] = uses

    def _export(self) -> list[layer_state.State]:
        """A copy of each layer's arrays, as docs/file-format.md names them."""
        return self._engine.states()

    def _import(self, states: list[layer_state.State], rows_seen: int) -> None:
        """The reverse of `_export`. An array that is left out gets its starting value."""
        machine = self._engine
        self._machine = Machine(machine.design, machine.inputs, states, rows_seen)

    def _replace_layers(self, layers: Iterable[AnyLayer]) -> None:
        """`set_layer` for all layers at once. They keep their form and their sizes."""
        with self._learners:
            self._change(checked_design(layers, *self._design[1:]))

    def _replace_loss(self, loss: Loss) -> None:
        if loss != self._design.loss:
            self._change(self._design._replace(loss=loss))

    def _change(self, design: Design) -> None:
        if self._machine is None:
            self._first_design = design
        else:
            self._machine = self._machine.changed(design)

    def save(self, path: str | os.PathLike[str], *, metadata: Any = None) -> None:
        """Write the whole state, atomically, for `kerceptron.load`.

        Parameters
        ----------
        path : str or path-like
            The file's exact name: no suffix is added.
        metadata : JSON value, default=None
            Saved beside the model. Only what this call is given is written.
        """
        _storage.save(self, path, metadata, checkpoint=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _storage.reduce(self)

    def _state(self, checkpoint: bool) -> dict[str, Any]:
        with self._queue, self._lock:
            machine = self._machine
            design = machine.design if machine else self._first_design
            state = {**design._asdict(), "dtype": design.dtype.name, "inputs": None}
            if machine:
                state.update(inputs=machine.inputs, rows_seen=machine.net.rows_seen)
                state.update(states=machine.states(), skipped_error=machine.net.skipped_error)
            return state

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Network":
        design = checked_design(*(state[name] for name in Design._fields))
        network, machine = cls.__new__(cls), None
        if state["inputs"] is not None:
            machine = Machine(
                design,
                integer("inputs", state["inputs"], 0 if additive.map_of(design.layers[0]) else 1),
                state["states"],
                integer("rows", state["rows_seen"], 0),
                whole=True,
                skipped_error=number("the skipped error", state["skipped_error"], highest=1),
            )
        network._adopt(design, machine)
        return network
