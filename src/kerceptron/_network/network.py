"""`Network`: an engine whose every argument is checked."""

import dataclasses
import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerceptron._checks import one_row, sample_weights
from kerceptron._core import loops
from kerceptron._description import Array, choice
from kerceptron._layers import AnyLayer, DualLayer, Expansion, Weights
from kerceptron._network import engine, layer_state
from kerceptron._network.design import Loss, checked_design, implied_inputs
from kerceptron._network.engine import Engine, Inputs, as_rows, check_values, predict_all
from kerceptron._network.layer_state import State, parameters
from kerceptron._network.machine import Machine, largest_value
from kerceptron._network.slices import slices, thread_count
from kerceptron._system.locks import Locks
from kerceptron.losses import _described

_NO_WEIGHTS = np.zeros(0)
_SETTABLE = ("learning_rate", "regularization", "schedule", "budget")
_BLOCK = 1024


class Network:
    """A Multilayer Kerceptron: layers of kernel machines, trained by backpropagation row by row.

    It neither scales nor shuffles. With given rates it follows Tables 1 and 2 of the paper exactly.
    The input width comes from the first layer's `init` or feature map, or else from the first row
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
    _given: tuple[AnyLayer, ...] = ()  # with their "auto", for which the engine has numbers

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
        self._engine, self._given = Engine(design, implied_inputs(design.layers[0])), design.layers

    @property
    def _locks(self) -> Locks:
        return self._engine.locks

    @property
    def layers(self) -> tuple[AnyLayer, ...]:
        """The layers' descriptions, with the changes that `set_layer` made."""
        return self._given or self._engine.design.layers

    @property
    def support_sizes(self) -> tuple[int, ...]:
        """The number of support points of each layer; 0 for an explicit one."""
        with self._locks.queue, self._locks.lock:
            if self._engine.inputs is None:
                return (0,) * len(self.layers)
            machine = self._engine.machine
            pairs = zip(machine.layers, machine.design.layers, strict=True)
            return tuple(layer.count * isinstance(spec, DualLayer) for layer, spec in pairs)

    @property
    def n_samples_seen(self) -> int:
        """The rows learned, across calls and saves."""
        return 0 if self._engine.inputs is None else self._engine.machine.net.rows_seen

    def __repr__(self) -> str:
        _, loss, batch_size, dtype, seed = self._engine.design
        options = f"{loss=}, {batch_size=}, dtype={dtype.name!r}, {seed=}"
        return f"Network({list(self.layers)}, {options})"

    def _rows(self, X: ArrayLike) -> tuple[Machine, Inputs]:
        """The rows, and the machine for them: a new one, not yet adopted, if there is none."""
        engine = self._engine
        rows = as_rows(X, self.layers[0], engine.inputs)
        if engine.inputs is None:
            return Machine.start(engine.design, rows.dense.shape[1]), rows
        return engine.machine, rows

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
        with self._locks.learners:
            machine, (X, sparse) = self._rows(X)
            check_values(X, self.layers[0], largest_value(self._engine.dtype))
            Y = engine.checked_targets(machine.design, Y, len(X))
            weights = (
                _NO_WEIGHTS if sample_weight is None else sample_weights(sample_weight, len(X))
            )
            engine.check_growth(machine, len(X))
            out = np.empty((len(X), machine.outputs), self._engine.dtype)
            if len(X):
                self._engine.machine = machine
            for part in slices(len(X), machine.rows_per_slice, X.shape[1] + Y.shape[1]):
                x, y = (np.ascontiguousarray(array[part], self._engine.dtype) for array in (X, Y))
                rest = sparse and sparse._replace(indptr=sparse.indptr[part.start :])
                out[part] = self._engine.learn(x, y, weights[part], part.start, rest)
            return out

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
        engine = self._engine
        with engine.locks.learners, engine.locks.lock:
            machine = getattr(engine, "machine", None)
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
        with self._locks.queue, self._locks.lock:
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
        engine = self._engine
        X = np.array(one_row("x", x), engine.dtype, ndmin=2)
        with engine.locks.queue, engine.locks.lock:
            if X.shape[1] == engine.inputs:
                machine, predict = engine.machine, loops.predict_rows[engine.dtype]
                out = np.empty((1, machine.outputs), engine.dtype)
                if predict(machine.for_predicting, X, out, len(machine.layers), True):
                    return out[0]
        return self.predict(X)[0]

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
        with self._locks.queue, self._locks.lock:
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
        with self._locks.queue, self._locks.lock:
            machine, (X, sparse) = self._rows(X)
            if sparse is not None:
                raise ValueError("a sparse first layer has no Jacobian: its width has no bound")
            check_values(X, self.layers[0], float(np.finfo(self._engine.dtype).max))
            out = np.empty((len(X), machine.outputs, machine.inputs), self._engine.dtype)
            for part in slices(len(X), machine.rows_per_slice // machine.outputs, X.shape[1]):
                rows = np.ascontiguousarray(X[part], self._engine.dtype)
                loops.jacobian_rows[self._engine.dtype](machine.address, rows, out[part])
            return out

    def objective(self, X: ArrayLike, Y: ArrayLike) -> float:
        """Equation 11: the mean loss plus Σ λ‖w‖². Biases are not penalised.

        Parameters
        ----------
        X, Y : array-like
            As for `learn`.
        """
        with self._locks.queue, self._locks.lock:
            machine, rows = self._rows(X)
            X = rows.dense
            specs, loss = machine.design.layers, machine.design.loss
            Y = engine.checked_targets(machine.design, Y, len(X))
            if len(X) == 0:
                raise ValueError("X has no rows, so there is no mean error")
            outputs = predict_all(machine, rows, len(specs), loss != "cross_entropy")
            states = machine.states()
        return objective(specs, states, loss, outputs.astype(np.float64), Y)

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
        with self._locks.queue, self._locks.lock:
            if self._engine.inputs is None:
                raise ValueError("the input width is not known yet: learn a row first")
            machine = self._engine.machine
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
        with self._locks.learners:
            design = self._engine.design
            given = design._replace(layers=self.layers).with_layer(index, **changes).layers
            if "learning_rate" in changes:  # a number takes away the limit that "auto" brought
                changes["update"] = given[index].update
            self._engine.change(design.with_layer(index, **changes))
            self._given = given if self._given else ()

    def to_explicit(self) -> "Network":
        """A new network that predicts the same, in which every dual layer is explicit.

        `Linear` and `Polynomial` get their exact maps. Without a budget or moving points, the two
        networks then also go on learning alike, under `"sgd"` and `"normalized"`. Any other kernel
        gets `features.Nystroem` on its support points.

        Raises
        ------
        MemoryError
            If a map is too large. The message gives its size.

        Examples
        --------
        >>> from kerceptron import DualLayer, Network, kernels
        >>> dual = Network([DualLayer(1, kernels.Polynomial(2))])
        >>> before = dual.learn([[1.0], [2.0], [-1.0]] * 50, [1.0, 4.0, 1.0] * 50)
        >>> twin = dual.to_explicit()
        >>> len(dual.parameters(0).support), len(twin.parameters(0).matrix)
        (150, 3)
        """
        from kerceptron._network.explicit import explicit_machine

        with self._locks.queue, self._locks.lock:
            if self._engine.inputs is None:
                raise ValueError("the input width is not known yet: learn a row first")
            machine = explicit_machine(self._engine.machine)
        twin = Engine(machine.design)
        twin.machine = machine
        return self.__kerceptron_around__(twin)

    def save(self, path: str | os.PathLike[str], *, metadata: Any = None) -> None:
        """Write the whole state, atomically, for `kerceptron.load`.

        Parameters
        ----------
        path : str or path-like
            The file's exact name: no suffix is added.
        metadata : JSON value, default=None
            Saved beside the model. Only what this call is given is written.
        """
        from kerceptron import _storage

        _storage.save(self, path, metadata, checkpoint=False)

    def __reduce__(self) -> tuple[Any, ...]:
        from kerceptron import _storage

        return _storage.reduce(self)

    def __kerceptron_state__(self, checkpoint: bool) -> dict[str, Any]:
        """The engine's numbers last, whatever "auto" comes to mean."""
        with self._locks.queue, self._locks.lock:
            state, givens = self._engine.state(), self.layers
        automatic = [
            {name: value for name, value in given._items() if value != getattr(spec, name)}
            for given, spec in zip(givens, state["layers"], strict=True)
        ]
        return state | {"automatic": automatic}

    @classmethod
    def __kerceptron_from_state__(cls, state: dict[str, Any]) -> "Network":
        network = cls.__kerceptron_around__(Engine.from_state(state))
        pairs = zip(network.layers, state["automatic"], strict=True)
        network._given = tuple(dataclasses.replace(spec, **fields) for spec, fields in pairs)
        return network

    @classmethod
    def __kerceptron_around__(cls, engine: Engine) -> "Network":
        network = cls.__new__(cls)
        network._engine = engine
        return network

    def __kerceptron_engine__(self) -> Engine:
        """For the adapters."""
        return self._engine


def _penalty(spec: AnyLayer, learned: Expansion | Weights) -> float:
    """Σ_i λ_i ‖w_i‖². In the dual, ‖w_i‖² = α_iᵀ K α_i, summed a block of K at a time."""
    if isinstance(learned, Weights):
        return float(np.sum(learned.matrix**2 * spec.regularization))
    assert isinstance(spec, DualLayer)
    Z, A = learned.support, learned.coefficients
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(Z), _BLOCK)]
    return float(
        sum(
            np.sum(A[i] * (spec.kernel._gram(Z[i], Z[j]) @ A[j]) * spec.regularization)
            for i in blocks
            for j in blocks
        )
    )


def objective(
    specs: Sequence[AnyLayer], states: Sequence[State], loss: Loss, outputs: Array, Y: Array
) -> float:
    """For cross-entropy, `outputs` are the last layer's sums."""
    errors = _described(loss)._values(outputs, Y, specs[-1].activation)
    return float(errors.sum(axis=1).mean()) + sum(
        _penalty(spec, parameters(state, spec))
        for spec, state in zip(specs, states, strict=True)
        if np.any(spec.regularization)
    )
