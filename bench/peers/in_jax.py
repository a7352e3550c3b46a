"""A jitted `jax.lax.scan`, with cached norms and matrix-vector products."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench.timing import Work
from bench.workloads import RATE, Steps

jax.config.update("jax_enable_x64", True)  # float32 arrays stay float32
jax.config.update("jax_cpu_enable_async_dispatch", False)


@functools.partial(jax.jit, static_argnames=("gamma", "axis"))
def _learn(layers: Any, X: Any, Y: Any, gamma: float, axis: int) -> Any:
    def across_points(matrix: Any, row: Any) -> Any:
        return matrix @ row if axis else row @ matrix

    def for_each_point(matrix: Any, vector: Any) -> Any:
        return vector @ matrix if axis else matrix @ vector

    def with_term(layer: Any, term: Any, t: Any) -> Any:
        (Z, A, norms), (x, step), put = layer, term, jax.lax.dynamic_update_index_in_dim
        slot = jax.lax.rem(t + len(norms), len(norms))
        return put(Z, x, slot, axis), put(A, step, slot, axis), put(norms, x @ x, slot, 0)

    def learn_row(state: Any, example: Any) -> Any:
        # A row's term is written at the start of the next: a write after a read would be a copy.
        (t, x, target), kept, terms = example, [], []
        layers = [with_term(layer, term, t - 1) for layer, term in zip(*state, strict=True)]
        for Z, A, norms in layers:
            x = jnp.tanh(x) if kept else x
            row = jnp.exp(gamma * (2 * for_each_point(Z, x) - norms - x @ x))
            kept.append((x, row))
            x = across_points(A, row)
        output, step = x, 2 * RATE * (target - x)
        for Z, A, _ in reversed(layers):
            x, row = kept.pop()
            terms.append((x, step))
            if kept:
                weights = row * for_each_point(A, step)
                step = 2 * gamma * (across_points(Z, weights) - weights.sum() * x) * (1 - x * x)
        return (layers, terms[::-1]), output

    newest = [(jnp.take(Z, -1, axis), jnp.take(A, -1, axis)) for Z, A, _ in layers]
    return jax.lax.scan(learn_row, (layers, newest), (jnp.arange(len(X)), X, Y))[1]


def learning(steps: Steps, axis: int) -> Work:
    """`axis` is the one along which the support points are stored."""
    layers = [
        (np.moveaxis(Z, 0, axis).copy(), np.moveaxis(A, 0, axis).copy(), np.sum(Z * Z, axis=1))
        for Z, A in zip(steps.points, steps.coefficients, strict=True)
    ]
    arrays = jax.device_put((layers, steps.X, steps.Y))
    return lambda: _learn(*arrays, steps.gamma, axis).block_until_ready()
