"""From the dual form to the explicit one: w_i = Σ_j α_ij φ(z_j)."""

import dataclasses

import numpy as np

from kerceptron import features, kernels
from kerceptron._checks import check_fits
from kerceptron._description import AUTO, Array
from kerceptron._layers import DualLayer, Expansion, ExplicitLayer, Weights
from kerceptron._network import layer_state
from kerceptron._network.design import checked_design, resolved
from kerceptron._network.machine import Machine

_CELLS_AT_ONCE = 1 << 22
_SHARED = (
    "activation",
    "learning_rate",
    "regularization",
    "schedule",
    "bias",
    "update",
    "residual",
)


def exact_map(kernel: kernels.Kernel) -> features.FeatureMap | None:
    if isinstance(kernel, kernels.Polynomial):
        return features.Monomials(kernel.degree, kernel.gamma, kernel.coef0)
    return features.Identity() if isinstance(kernel, kernels.Linear) else None


def explicit_weights(feature_map: features.FeatureMap, learned: Expansion) -> Weights:
    support, alphas = learned.support, learned.coefficients
    size, room = (each(support.shape[1]) for each in (feature_map._size, feature_map._room))
    what = f"The {size:,} features of {feature_map!r}"
    check_fits(8 * room * (3 * alphas.shape[1] + 48), what, "Keep this layer dual, with a budget.")
    matrix, step = np.zeros((size, alphas.shape[1])), max(_CELLS_AT_ONCE // room, 1)
    for start in range(0, len(support), step):
        matrix += feature_map._rows(support[start : start + step]).T @ alphas[start : start + step]
    return Weights(matrix, learned.bias)


def _check_same(spec: DualLayer, learned: Expansion, rows: Array, index: int) -> None:
    """`rows` are the explicit sums at some support points."""
    sums = spec.kernel._gram(learned.support[: len(rows)], learned.support) @ learned.coefficients
    if not np.allclose(rows, sums, rtol=0, atol=1e-4 * np.abs(learned.coefficients).sum()):
        raise ValueError(f"the kernel of layer {index} is not positive definite, so it has no map")


def _explicit_layer(
    spec: DualLayer, learned: Expansion, index: int
) -> tuple[ExplicitLayer, Weights]:
    support = learned.support
    landmarks = support if len(support) else np.zeros((1, support.shape[1]))
    feature_map = exact_map(spec.kernel) or features.Nystroem(spec.kernel, landmarks)
    weights = explicit_weights(feature_map, learned)
    if len(support) and isinstance(spec.kernel, kernels.Radial | kernels.Custom):
        _check_same(spec, learned, feature_map._rows(support[:64]) @ weights.matrix, index)
    layer = ExplicitLayer(spec.units, feature_map, **{x: getattr(spec, x) for x in _SHARED})
    if spec.update == "adaptive":  # its rate means another thing in each form
        layer = dataclasses.replace(layer, learning_rate=AUTO, update="sgd")
    return layer, weights


def explicit_machine(machine: Machine) -> Machine:
    design, states = machine.design, machine.states()
    specs = list(design.layers)
    for index, spec in enumerate(design.layers):
        if isinstance(spec, DualLayer):
            learned = layer_state.parameters(states[index], spec)
            assert isinstance(learned, Expansion)
            specs[index], weights = _explicit_layer(spec, learned, index)
            inputs, clock = learned.support.shape[1], states[index].get("clock")
            state = layer_state.from_parameters(weights, specs[index], inputs, design.dtype.name, 0)
            states[index] = state if clock is None else state | {"clock": clock}
    return machine.rebuilt(resolved(checked_design(specs, *design[1:]), machine.inputs), states)
