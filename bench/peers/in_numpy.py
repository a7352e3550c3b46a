"""NumPy: distances from cached norms and BLAS products, with the work done in place."""

import numpy as np

from bench.timing import Work
from bench.workloads import RATE, Steps


def learning(steps: Steps) -> Work:
    gamma, out = steps.gamma, np.empty_like(steps.Y)
    layers = [
        (Z.copy(), A.copy(), np.sum(Z * Z, axis=1) / 2)
        for Z, A in zip(steps.points, steps.coefficients, strict=True)
    ]

    def learn() -> np.ndarray:
        for t, (x, target) in enumerate(zip(steps.X, steps.Y, strict=True)):
            kept = []
            for Z, A, half_norms in layers:
                if kept:
                    x = np.tanh(x)
                half_norm, row = x.dot(x) / 2, Z.dot(x)
                row -= half_norms
                row -= half_norm
                row *= 2 * gamma
                kept.append((x, half_norm, np.exp(row, out=row)))
                x = row.dot(A)
            out[t] = x
            step = (target - x) * (2 * RATE)
            for Z, A, half_norms in reversed(layers):
                x, half_norm, row = kept.pop()
                own_step, slot = step, t % len(Z)
                if kept:
                    row *= A.dot(step)
                    step = (row.dot(Z) - row.sum() * x) * (2 * gamma) * (1 - x * x)
                Z[slot], A[slot], half_norms[slot] = x, own_step, half_norm
        return out

    return learn


def predicting(steps: Steps, block: int) -> Work:
    """One layer, in blocks of rows whose Gram matrix stays in the cache."""
    (Z,), (A,), gamma = steps.points, steps.coefficients, steps.gamma
    scaled, offsets = np.ascontiguousarray(2 * gamma * Z.T), gamma * np.sum(Z * Z, axis=1)

    def predict() -> np.ndarray:
        out = np.empty_like(steps.Y)
        for start in range(0, len(out), block):
            X = steps.X[start : start + block]
            gram = X @ scaled
            gram -= offsets
            gram -= gamma * np.einsum("ij,ij->i", X, X)[:, None]
            np.matmul(np.exp(gram, out=gram), A, out=out[start : start + block])
        return out

    return predict
