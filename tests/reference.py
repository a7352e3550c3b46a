"""Tables 1 and 2 of the paper in plain NumPy: the oracle. It imports nothing of the library.

A kernel is a function k(Z, x) of a support set and one input, and a feature map a function φ(x).
Their derivatives come from a complex step, which is exact to rounding.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np


def derivative(function, x):
    """d function / dx, with one column for each input."""
    return np.stack([function(x + 1e-30j * step).imag * 1e30 for step in np.eye(len(x))], axis=-1)


def squared_distance(Z, x):
    return ((Z - x) ** 2).sum(axis=1)


def gaussian(gamma):
    return lambda Z, x: np.exp(-gamma * squared_distance(Z, x))


def matern(length_scale, nu):
    def kernel(Z, x):
        a = np.sqrt(2 * nu * squared_distance(Z, x)) / length_scale
        return {1.5: 1 + a, 2.5: 1 + a + a**2 / 3}[nu] * np.exp(-a)

    return kernel


def polynomial(degree, gamma, coef0):
    return lambda Z, x: (gamma * Z @ x + coef0) ** degree


def gram(kernel, Z, X):
    return np.array([kernel(Z, x) for x in X]).T.reshape(len(Z), len(X))


def monomials(degree, gamma, coef0):
    """The terms of the multinomial theorem for (γ z·x + coef0)^degree, by rising degree."""

    def phi(x):
        features = []
        for order in range(0 if coef0 else degree, degree + 1):
            for factors in itertools.combinations_with_replacement(range(len(x)), order):
                powers = [degree - order, *Counter(factors).values()]
                ways = math.factorial(degree) / math.prod(map(math.factorial, powers))
                weight = ways * gamma**order * coef0 ** (degree - order)
                features.append(math.sqrt(weight) * np.prod(x[list(factors)]))
        return np.array(features)

    return phi


def fourier(frequencies, phases, size):
    def phi(x):
        angles = x @ frequencies + phases
        return math.sqrt(2 / size) * np.concatenate([np.cos(angles), np.sin(angles)])[:size]

    return phi


def nystroem(kernel, landmarks):
    values, vectors = np.linalg.eigh(gram(kernel, landmarks, landmarks))
    return lambda x: vectors @ (vectors.T @ kernel(landmarks, x) / np.sqrt(values))


def radial_basis(centers, widths, function):
    def phi(x):
        r2, s2 = squared_distance(centers, x), widths**2
        return {
            "gaussian": np.exp(-r2 / (2 * s2)),
            "squared_distance": r2 / s2,
            "inverse_squared_distance": s2 / (r2 + s2),
        }[function]

    return phi


def activate(name, s):
    """g(s), and the Jacobian g′(s)."""
    if name == "softmax":
        y = np.exp(s - s.max()) / np.exp(s - s.max()).sum()
        return y, np.diag(y) - np.outer(y, y)
    if name == "tanh":
        return np.tanh(s), np.diag(np.cosh(s) ** -2.0)
    if name == "sigmoid":
        return 1 / (1 + np.exp(-s)), np.diag((2 * np.cosh(s / 2)) ** -2.0)
    if name == "relu":
        return np.maximum(s, 0), np.diag(s > 0) * 1.0
    return s, np.eye(len(s))


# A loss gives its value, and its gradient by the output y.
def squared(y, d):
    return np.sum((y - d) ** 2), 2 * (y - d)


def binary_cross_entropy(y, d):
    return -np.sum(d * np.log(y) + (1 - d) * np.log(1 - y)), (1 - d) / (1 - y) - d / y


def categorical_cross_entropy(y, d):
    return -np.sum(d * np.log(y)), -d / y


def hinge(y, d):
    return np.sum(np.maximum(0, 1 - y * d)), -d * (y * d < 1)


def huber(delta):
    def loss(y, d):
        clipped = np.clip(y - d, -delta, delta)
        return np.sum(clipped * (2 * (y - d) - clipped)), 2 * clipped

    return loss


def epsilon_insensitive(epsilon):
    def loss(y, d):
        excess = np.maximum(0, np.abs(y - d) - epsilon)
        return np.sum(excess), np.sign(y - d) * (excess > 0)

    return loss


@dataclass(kw_only=True)
class Layer:
    weights: np.ndarray  # w or α, with a column for each unit
    bias: np.ndarray | None
    activation: str
    rate: np.ndarray  # μ
    regularization: np.ndarray  # λ
    schedule: object

    def sums(self, x):
        return self.row(x) @ self.weights + (0 if self.bias is None else self.bias)

    def update(self, x, delta, t):
        rate = self.rate * self.schedule(t)
        self.weights = (1 - 2 * rate * self.regularization) * self.weights
        self.add(x, -rate * delta)
        if self.bias is not None:
            self.bias = self.bias - rate * delta


@dataclass(kw_only=True)
class Explicit(Layer):
    """Table 1."""

    phi: object

    def row(self, x):
        return self.phi(x)

    def add(self, x, step):
        self.weights = self.weights + np.outer(self.phi(x), step)

    def squared_norms(self):
        return np.sum(self.weights**2, axis=0)


@dataclass(kw_only=True)
class Dual(Layer):
    """Table 2, with an optional budget that drops the "oldest" or the "smallest" term."""

    kernel: object
    support: np.ndarray
    size: float = math.inf
    policy: str = "smallest"
    tolerance: float = 0.0

    def row(self, x):
        return self.kernel(self.support, x)

    def add(self, x, step):
        if step.any():
            self.support = np.vstack([self.support, x])
            self.weights = np.vstack([self.weights, step])
        while len(self.support) > self.size:
            gone = 0 if self.policy == "oldest" else np.argmin(self.term_norms())
            self.keep(np.arange(len(self.support)) != gone)
        if self.tolerance:
            self.keep(self.term_norms() >= self.tolerance)

    def keep(self, kept):
        self.support, self.weights = self.support[kept], self.weights[kept]

    def term_norms(self):
        own = [self.kernel(z[None], z)[0] for z in self.support]
        return np.linalg.norm(self.weights, axis=1) * np.sqrt(own)

    def squared_norms(self):
        K = gram(self.kernel, self.support, self.support)
        return np.sum(self.weights * (K @ self.weights), axis=0)


@dataclass
class Kerceptron:
    layers: list
    loss: object = squared
    t: int = 0

    def forward(self, x):
        """Each layer's input followed by the output, and each layer's g′(s)."""
        values, slopes = [x], []
        for layer in self.layers:
            y, slope = activate(layer.activation, layer.sums(values[-1]))
            values.append(y)
            slopes.append(slope)
        return values, slopes

    def deltas(self, x, d, weight=1.0):
        """The values of `forward`, and each layer's δ, all from the weights as they are."""
        values, slopes = self.forward(x)
        deltas = [weight * self.loss(values[-1], d)[1] @ slopes[-1]]
        for index in range(len(self.layers) - 1, 0, -1):
            above = self.layers[index]
            by_input = above.weights.T @ derivative(above.row, values[index])
            deltas.insert(0, deltas[0] @ by_input @ slopes[index - 1])
        return values, deltas

    def learn(self, X, D, weights=None):
        outputs = []
        for x, d, weight in zip(X, D, np.ones(len(X)) if weights is None else weights, strict=True):
            values, deltas = self.deltas(x, d, weight)
            for layer, value, delta in zip(self.layers, values, deltas, strict=False):
                layer.update(value, delta, self.t)
            self.t += 1
            outputs.append(values[-1])
        return np.array(outputs)

    def predict(self, X):
        return np.array([self.forward(x)[0][-1] for x in X])

    def objective(self, X, D):
        """Equation 11."""
        errors = [self.loss(y, d)[0] for y, d in zip(self.predict(X), D, strict=True)]
        penalties = [np.sum(x.regularization * x.squared_norms()) for x in self.layers]
        return np.mean(errors) + sum(penalties)
