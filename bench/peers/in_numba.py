"""A plain `njit` loop, as a careful user first writes it: fastmath, and no allocation per row."""

import functools

import numba
import numpy as np

from bench.timing import Work
from bench.workloads import RATE, Steps

Arrays = tuple[np.ndarray, ...]


@numba.njit(fastmath=True)
def _forward(
    Z: np.ndarray, A: np.ndarray, gamma: float, x: np.ndarray, row: np.ndarray, y: np.ndarray
) -> None:
    y[:] = 0
    for j in range(len(Z)):
        distance = Z.dtype.type(0)
        for i in range(len(x)):
            distance += (Z[j, i] - x[i]) ** 2
        row[j] = value = np.exp(-gamma * distance)
        for u in range(len(y)):
            y[u] += A[j, u] * value


@numba.njit(fastmath=True)
def _backward(
    Z: np.ndarray, A: np.ndarray, x: np.ndarray, row: np.ndarray, step: np.ndarray, out: np.ndarray
) -> None:
    out[:] = 0
    for j in range(len(Z)):
        weight = Z.dtype.type(0)
        for u in range(len(step)):
            weight += A[j, u] * step[u]
        weight *= row[j]
        for i in range(len(x)):
            out[i] += weight * (Z[j, i] - x[i])


@numba.njit(fastmath=True)
def _learn(X: np.ndarray, Y: np.ndarray, Zs: Arrays, As: Arrays, gamma: float) -> np.ndarray:
    out, depth = np.empty_like(Y), len(Zs)
    rows = [np.empty(len(Z), X.dtype) for Z in Zs]
    outputs = [np.empty(A.shape[1], X.dtype) for A in As]
    steps = [np.empty(A.shape[1], X.dtype) for A in As]
    for t in range(len(X)):
        for index in range(depth):
            x, y = outputs[index - 1] if index else X[t], outputs[index]
            _forward(Zs[index], As[index], gamma, x, rows[index], y)
            if index < depth - 1:
                np.tanh(y, y)
        y, step = outputs[depth - 1], steps[depth - 1]
        for u in range(len(y)):
            out[t, u], step[u] = y[u], 2 * RATE * (Y[t, u] - y[u])
        for index in range(depth - 1, -1, -1):
            Z, A, step = Zs[index], As[index], steps[index]
            x, slot = outputs[index - 1] if index else X[t], t % len(Z)
            if index:
                earlier = steps[index - 1]
                _backward(Z, A, x, rows[index], step, earlier)
                for i in range(len(x)):
                    earlier[i] *= 2 * gamma * (1 - x[i] * x[i])
            for i in range(len(x)):
                Z[slot, i] = x[i]
            for u in range(len(step)):
                A[slot, u] = step[u]
    return out


def learning(steps: Steps) -> Work:
    Zs, As = (tuple(map(np.copy, arrays)) for arrays in (steps.points, steps.coefficients))
    return functools.partial(_learn, steps.X, steps.Y, Zs, As, steps.X.dtype.type(steps.gamma))
