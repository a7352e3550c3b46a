"""A network's forward pass. docs/file-format.md gives each layer's row."""

import math
from collections.abc import Sequence

import numpy as np

from kerceptron import features, kernels
from kerceptron._core.additive import HATS, KNEE, LAST_PLACE
from kerceptron._core.slots import CODE_BITS, WORD
from kerceptron._description import Array
from kerceptron._layers import AnyLayer, DualLayer
from kerceptron._network.additive import unpacked_keys, without_rare_categories
from kerceptron._network.layer_state import State
from kerceptron._onnx.graph import Tensor, side_by_side
from kerceptron._onnx.inputs import Text, looked_up
from kerceptron.features import Additive

# Features that are on: their rows of the matrix, and their values. Both are (n, features).
Entries = tuple[Tensor, Tensor]
_ACTIVATIONS = {"tanh": "Tanh", "sigmoid": "Sigmoid", "relu": "Relu", "softmax": "Softmax"}
# Up to this ‖z‖²/σ², expanding the square leaves a squared distance eight good digits.
_MOST_TO_EXPAND = 1e8


def _hats(phi: Additive, z: Tensor, is_present: Tensor, inputs: int, dtype: np.dtype) -> Entries:
    splines = phi._splines(inputs)
    knots, inverse_widths = (each.astype(dtype).astype(float) for each in phi._segments(inputs))
    shares = ((z.unsqueeze(2) - knots) * inverse_widths).apply("Clip", 0.0, 1.0)
    places = (shares.sum(2) / knots.shape[1]).apply("Min", LAST_PLACE)
    places = places.columns(splines.inputs) * splines.cells.astype(float)
    cells = places.apply("Floor")
    is_on = is_present.columns(splines.inputs)
    right = (places - cells) * is_on
    left_rows = cells.cast(np.int64) + splines.starts
    rows = side_by_side([left_rows, left_rows + np.array(1, np.int64)])
    return rows, side_by_side([is_on - right, right])


def _keys(state: State) -> tuple[Array, Array, Array]:
    """The input, the code and the row of each."""
    rows = np.arange(len(state["coefficients"]) - len(state["keys"]), len(state["coefficients"]))
    return *unpacked_keys(state["keys"]), rows


def _words(j: int, text: Text, state: State) -> Entries:
    owners, codes, rows = _keys(state)
    own = (owners == j) & (codes >= WORD)
    found = looked_up(
        text.codes, dict(zip(codes[own].tolist(), rows[own].tolist(), strict=True)), 0
    )
    return found, found.cast(bool).cast(np.float64) * text.value


def _categories(phi: Additive, x: Tensor, state: State) -> Entries:
    owners, codes, rows = _keys(state)
    is_category, inputs = (owners >= 0) & (codes < WORD), np.array(phi.categorical)
    table = zip(
        ((owners << CODE_BITS) + codes)[is_category].tolist(),
        rows[is_category].tolist(),
        strict=True,
    )
    given = x.columns(phi.categorical)
    is_code = given.apply("GreaterOrEqual", 0.0)  # NaN is not
    keys = is_code.where(given + (inputs << CODE_BITS).astype(float), -1.0).cast(np.int64)
    found = looked_up(keys, dict(table), 0)
    return found, found.cast(bool).cast(np.float64)


def _additive_sums(
    phi: Additive, x: Tensor, inputs: int, state: State, texts: dict[int, Text]
) -> Tensor:
    """Those of the units, and after them those of the linear path."""
    state = without_rare_categories(state)
    matrix = state["coefficients"]
    # Knots can lie so close together that the rounding of an input decides its cell.
    x = x.cast(matrix.dtype).cast(np.float64)
    is_missing = x.apply("IsNaN")
    z = is_missing.where(0.0, x) * phi._is_number(inputs).astype(float)
    bend = KNEE / z.apply("Abs").apply("Max", KNEE)
    lines = z * bend * (2 - bend)
    gaps = is_missing.cast(np.float64)
    total = side_by_side([lines, z - lines, gaps]) @ matrix[: HATS * inputs].astype(float)

    entries = [_categories(phi, x, state)] if phi.categorical else []
    entries += [_words(j, text, state) for j, text in texts.items()]
    if len(phi._splines(inputs).inputs):
        entries.append(_hats(phi, z, 1 - gaps, inputs, matrix.dtype))
    if entries:
        rows, values = map(side_by_side, zip(*entries, strict=True))
        weights = x.graph.node("Gather", np.array(matrix), rows).cast(np.float64)
        total = total + (values.unsqueeze(1) @ weights).reshape(-1, matrix.shape[1])
    return total * state["scale"] + state["bias"].astype(float)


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
        return _additive_sums(layer.features, x, inputs, state, texts)
    state = {name: np.asarray(array, np.float64) for name, array in state.items()}
    coefficients = state["coefficients"] * state["scale"]
    if not isinstance(layer, DualLayer):
        rows = _feature_rows(layer.features, x, inputs, state)
    elif len(coefficients):
        rows = gram_rows(layer.kernel, x, state["support"])
    else:  # a feature of no weight, since runtimes differ over empty products
        rows, coefficients = x.columns([0]), np.zeros((1, layer.units))
    sums = rows @ coefficients + state["bias"]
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
