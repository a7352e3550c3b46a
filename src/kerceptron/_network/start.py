"""Where a layer without an `init` starts.

The last is zero. The first is random, since at zero it would map all inputs to one point. Those
between pass their inputs on, since many random layers in a row would lose them.
"""

from collections.abc import Sequence

import numpy as np

from kerceptron._description import Array
from kerceptron._layers import AnyLayer, Budget, DualLayer, Expansion, Weights
from kerceptron._network.additive import map_of
from kerceptron._network.design import PROBES, degree_of, form_of

_NEAR_ZERO, FITTED_ROWS, _RIDGE, _LEAST_SHARE = 0.1, 256, 1e-3, 0.01
# The variance of the first layer's sums. It makes up for the activation's mean squared slope.
_GAINS = {"relu": 2, "sigmoid": 16}


def _rows(spec: AnyLayer, probes: Array, points: Array) -> tuple[Array, Array, bool]:
    """The layer's rows for the probes, its support, and whether it starts linear.

    A polynomial does, or the next layers would raise its tails to their own degrees.
    """
    is_linear = degree_of(spec) > 1 and form_of(spec).coef0 > 0
    if isinstance(spec, DualLayer):
        if isinstance(spec.budget, Budget) and not np.any(spec.learning_rate):
            points = points[: spec.budget.size]  # or pruning would change a frozen layer
        points = points * (_NEAR_ZERO if is_linear else 1.0)
        rows = spec.kernel._gram(probes, points)
    else:
        used, parts = probes.shape[1] + 1 if is_linear else None, len(probes) // PROBES
        rows = np.vstack([spec.features._rows(x)[:, :used].copy() for x in np.split(probes, parts)])
    if not np.isfinite(rows).all():
        raise ValueError(
            "a hidden layer starts from normal random inputs, on which its kernel or feature map "
            "is not finite: give it an init"
        )
    return rows, points, is_linear


def _as_start(
    spec: AnyLayer, support: Array, weights: Array, bias: Array | None
) -> Expansion | Weights:
    if isinstance(spec, DualLayer):
        return Expansion(support, weights, bias)
    unused = spec.features._size(support.shape[1]) - len(weights)
    return Weights(np.pad(weights, [(0, unused), (0, 0)]), bias)


def _random(spec: AnyLayer, inputs: int, rng: np.random.Generator) -> Expansion | Weights:
    """A kernel so narrow that the probes see nothing is scaled by its own norm instead."""
    drawn = rng.standard_normal(((1 + isinstance(spec, DualLayer)) * PROBES, inputs))
    rows, support, is_linear = _rows(spec, drawn[-PROBES:], drawn[:PROBES])
    weights, own_norm = rng.standard_normal((rows.shape[1], spec.units)), 1.0
    if isinstance(spec, DualLayer):
        weights -= weights.mean(axis=0) * (len(support) > 1)  # or a wide kernel gives a constant
        rows -= rows.mean(axis=1, keepdims=True)
        own_norm = spec.kernel._diagonal(drawn[-PROBES:]).mean()
    elif is_linear:
        rows[:, 0] = weights[0] = 0
    variance = max(np.mean(np.sum(rows**2, axis=1)), 0.1 * own_norm * (not is_linear), 1e-30)
    weights *= np.sqrt(_GAINS.get(spec.activation, 1) / variance)
    return _as_start(spec, support, weights, None)


def passing_on(
    spec: AnyLayer, probes: Array, earlier: Array, rng: np.random.Generator
) -> Expansion | Weights:
    """A ridge regression of the `earlier` layer's sums on its outputs: twice `FITTED_ROWS`."""
    inputs = probes.shape[1]
    rows, support, _ = _rows(spec, probes, probes[:PROBES])
    mixing = rng.standard_normal((inputs, max(spec.units - inputs, 0))) / np.sqrt(inputs)
    sums = np.hstack([earlier[:, : spec.units], earlier @ mixing])
    known, other = np.split(rows - spec.bias * rows.mean(axis=0), 2)
    ridge = _RIDGE * FITTED_ROWS * rows.var(axis=0).sum() / inputs + 1e-30
    gram = known @ known.T + ridge * np.eye(FITTED_ROWS)
    weights = known.T @ np.linalg.solve(gram, sums[:FITTED_ROWS] - spec.bias * sums.mean(axis=0))
    if inputs >= PROBES:  # it may pass on only a part of so many, which must then keep their size
        share = (other @ weights).var(axis=0).sum() / sums[FITTED_ROWS:].var(axis=0).sum()
        weights /= np.sqrt(max(share, _LEAST_SHARE))
    bias = sums.mean(axis=0) - rows.mean(axis=0) @ weights if spec.bias else None
    return _as_start(spec, support, weights, bias)


def starting_parameters(
    layers: Sequence[AnyLayer], index: int, inputs: int, rng: np.random.Generator
) -> Expansion | Weights:
    spec = layers[index]
    if spec.init is not None:
        return spec.init
    if index == len(layers) - 1 or spec.residual:
        if isinstance(spec, DualLayer):
            return Expansion(np.zeros((0, inputs)), np.zeros((0, spec.units)))
        return Weights(np.zeros((spec.features._size(inputs), spec.units)))
    if additive := map_of(spec):  # as a linear layer: its other features start at zero
        lines = rng.standard_normal((inputs, spec.units)) / np.sqrt(max(inputs, 1))
        return Weights(np.pad(lines, [(0, additive._size(inputs) - inputs), (0, 0)]))
    if not index:
        return _random(spec, inputs, rng)
    before = layers[index - 1].activation  # taken for a line
    at_zero, slope = {"sigmoid": (0.5, 0.25), "softmax": (1 / inputs,) * 2}.get(before, (0, 1))
    mean, spread = {"relu": (0.5, 0.7), "tanh": (0, 0.6)}.get(before, (0, 1))
    earlier = rng.normal(mean, spread, (2 * FITTED_ROWS, inputs))
    return passing_on(spec, at_zero + slope * earlier, earlier, rng)
