"""A network's forward pass. docs/file-format.md gives each layer's row."""

import math
from collections.abc import Sequence

import numpy as np

from kerceptron import features, kernels
from kerceptron._description import Array
from kerceptron._layers import AnyLayer, DualLayer
from kerceptron._network.layer_state import State
from kerceptron._onnx import additive
from kerceptron._onnx.graph import Tensor, side_by_side
from kerceptron._onnx.words import Text

_ACTIVATIONS = {"tanh": "Tanh", "sigmoid": "Sigmoid", "relu": "Relu", "softmax": "Softmax"}
# Up to this ‖z‖²/σ², expanding the square leaves a squared distance eight good digits.
_MOST_TO_EXPAND = 1e8


def _refusal(part: object) -> ValueError:
    return ValueError(
        f"ONNX cannot hold {type(part).__module__.removeprefix('kerceptron.')}.{part!r}, which "
        "runs your own code: export a model with built-in kernels and maps"
    )


def _squared_distances(x: Tensor, points: Array, factors: Array | float) -> Tensor:
    """‖x − z‖² for each point, times its factor."""
    centre = points.mean(axis=0)
    x, points = x - centre, points - centre
    norms = (points**2).sum(axis=1)
    if np.max(factors * norms) > _MOST_TO_EXPAND:
        differences = x.unsqueeze(1) - points
        return (differences * differences).sum(2) * factors
    squared = x @ (-2 * points.T) + norms + (x * x).sum(1, keepdims=True)
    return squared.apply("Max", 0.0) * factors


def gram_rows(kernel: kernels.Kernel, x: Tensor, points: Array) -> Tensor:
    match kernel:
        case kernels.Gaussian():
            return _squared_distances(x, points, kernel.gamma).apply("Neg").apply("Exp")
        case kernels.Matern():
            a = _squared_distances(x, points, 2 * kernel.nu / kernel.length_scale**2).apply("Sqrt")
            polynomial = 1 + a if kernel.nu == 1.5 else 1 + a + a * a / 3
            return polynomial * a.apply("Neg").apply("Exp")
        case kernels.Polynomial():
            return (x @ (kernel.gamma * points.T) + kernel.coef0).apply("Pow", kernel.degree)
        case kernels.Linear():
            return x @ points.T
    raise _refusal(kernel)


def _monomials(phi: features.Monomials, x: Tensor, inputs: int) -> Tensor:
    """Each degree's are an input times one of the degree below."""
    by_degree = [x.columns([0]) * 0 + 1]
    for segments in phi._segments(inputs).reshape(phi.degree, inputs, 4):
        variables, sources, _, lengths = segments.T
        lower = np.concatenate([*map(np.arange, sources, sources + lengths)]) - sources[0]
        by_degree.append(x.columns(np.repeat(variables, lengths)) * by_degree[-1].columns(lower))
    return side_by_side(by_degree) if phi.coef0 else by_degree[-1]


def _radial(function: str, u: Tensor) -> Tensor:
    if function == "gaussian":
        return (u * -0.5).apply("Exp")
    return u if function == "squared_distance" else (1 + u).apply("Reciprocal")


def _feature_rows(phi: features.FeatureMap, x: Tensor, inputs: int, state: State) -> Tensor:
    match phi:
        case features.Identity():
            return x
        case features.Monomials():
            return _monomials(phi, x, inputs) * state["column_constants"]
        case features.RandomFourier():
            # Cosines are shifted sines, since older runtimes have no Cos in float64.
            size, phases = phi.n_components, state["column_constants"]
            phases = np.concatenate([phases + math.pi / 2, phases])[:size]
            angles = x @ np.tile(state["points"], 2)[:, :size] + phases
            return angles.apply("Sin") * math.sqrt(2 / size)
        case features.Nystroem():
            return gram_rows(phi.kernel, x, state["points"].T) @ state["whitening"]
        case features.RadialBasis():
            u = _squared_distances(x, state["points"].T, state["column_constants"])
            return _radial(phi.function, u)
    raise _refusal(phi)


def _sums(layer: AnyLayer, x: Tensor, inputs: int, state: State, texts: dict[int, Text]) -> Tensor:
    if not isinstance(layer, DualLayer) and isinstance(layer.features, features.Additive):
        return additive.sums(layer.features, x, inputs, state, texts)
    state = {name: np.asarray(array, np.float64) for name, array in state.items()}
    coefficients = state["coefficients"] * state["scale"]
    if not isinstance(layer, DualLayer):
        return _feature_rows(layer.features, x, inputs, state) @ coefficients + state["bias"]
    support = state["support"]
    if len(support) == 0:  # a point of no weight, since runtimes differ over empty products
        support, coefficients = np.zeros((1, inputs)), np.zeros((1, layer.units))
    sums = gram_rows(layer.kernel, x, support) @ coefficients + state["bias"]
    return sums + x if layer.residual else sums


def last_sums(
    layers: Sequence[AnyLayer],
    states: Sequence[State],
    x: Tensor,
    inputs: int,
    texts: dict[int, Text],
) -> Tensor:
    """The last layer's sums, before its activation."""
    path = None
    for layer, state in zip(layers[:-1], states, strict=False):
        x = _sums(layer, x, inputs, state, texts)
        inputs = layer.units
        if getattr(layer, "linear_path", None):
            path = x.columns(inputs + np.arange(layers[-1].units))
            x = x.columns(np.arange(inputs))
        if layer.activation != "identity":
            x = x.apply(_ACTIVATIONS[layer.activation])
    sums = _sums(layers[-1], x, inputs, states[-1], texts)
    return sums if path is None else sums + path
