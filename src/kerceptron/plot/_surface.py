"""A model's answers over a plane, with its support points."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from kerceptron import features
from kerceptron._checks import check_within, matrix, numeric
from kerceptron._description import Array, WrongKindError, integer
from kerceptron._layers import DualLayer, Expansion, ExplicitLayer, Weights
from kerceptron._network import Network
from kerceptron._network.additive import map_of
from kerceptron.plot._canvas import axes, plain

_REACH, _STEPS = 5.0, 301  # of the grid on which an additive layer is inverted


def _through_additive_layer(network: Network, points: Array) -> Array | None:
    """The pairs of scaled numbers whose outputs come nearest to `points`."""
    additive = map_of(network.layers[0])
    if (
        not additive
        or additive.categorical
        or additive.sparse
        or network.__kerceptron_engine__().inputs != 2
    ):
        return None
    axis = np.linspace(-_REACH, _REACH, _STEPS)
    pairs = np.column_stack([np.repeat(axis, _STEPS), np.tile(axis, _STEPS)])
    outputs = network.activations(pairs)[0]
    return pairs[KDTree(outputs).query(points)[1]]


def _through_linear_layers(network: Network, points: Array, depth: int) -> Array | None:
    """The inputs that the first `depth` layers send to `points`, if those layers are linear."""
    for index in reversed(range(depth)):
        layer, weights = network.layers[index], network.parameters(index)
        if map_of(layer):
            return _through_additive_layer(network, points)
        is_linear = isinstance(layer, ExplicitLayer) and layer.features == features.Identity()
        if not (is_linear and layer.activation == "identity"):
            return None
        assert isinstance(weights, Weights)
        offset = 0.0 if weights.bias is None else weights.bias
        points = (points - offset) @ np.linalg.pinv(weights.matrix)
    return points


def _network_points(network: Network) -> tuple[Array | None, str]:
    """The first support points, centres or landmarks of the network, in its inputs' space."""
    for index, layer in enumerate(network.layers):
        if isinstance(layer, DualLayer) and network.support_sizes[index]:
            expansion = network.parameters(index)
            assert isinstance(expansion, Expansion)
            return _through_linear_layers(network, expansion.support, index), "support points"
        if isinstance(layer, ExplicitLayer):
            if isinstance(layer.features, features.RadialBasis):
                return _through_linear_layers(network, layer.features.centers, index), "centres"
            if isinstance(layer.features, features.Nystroem):
                return _through_linear_layers(network, layer.features.landmarks, index), "landmarks"
    return None, ""


def model_points(model: Any) -> tuple[Array | None, str]:
    if hasattr(model, "centers_"):
        return model.centers_, "centres"
    if isinstance(model, Network):
        return _network_points(model)
    points, name = _network_points(model.network_) if hasattr(model, "network_") else (None, "")
    return None if points is None else model.__kerceptron_learner__().model.scaler.raw(points), name


def grid_around(shown: Array, resolution: int) -> tuple[Array, Array]:
    low, high = shown.min(axis=0), shown.max(axis=0)
    margin = np.where(high > low, 0.1 * (high - low), 1.0)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, resolution).T)
    return across, up


def outputs_on(model: Any, grid: Array) -> tuple[Array, Array | None]:
    """The model's values on the grid, and the class of each column if it is a classifier."""
    if isinstance(model, Network):
        outputs = model.predict(grid)
        if outputs.shape[1] > 1:
            return outputs, np.arange(outputs.shape[1])
        if model.layers[-1].activation == "sigmoid":
            return np.hstack([1 - outputs, outputs]), np.arange(2)
        return outputs, None
    rows: Any = grid
    if hasattr(model, "feature_names_in_"):
        import pandas

        rows = pandas.DataFrame(grid, columns=model.feature_names_in_)
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows), model.classes_
    outputs = numeric("the prediction", model.predict(rows)).reshape(len(grid), -1)
    if outputs.shape[1] > 1:
        raise ValueError(f"a surface shows one target, but the model has {outputs.shape[1]}")
    return outputs, None


def _draw_classes(ax: Axes, across: Array, up: Array, scores: Array) -> Array:
    """Shade each place in its likeliest class's colour, paler where the runner-up is close."""
    count = scores.shape[-1]
    palette = colormaps["tab10"] if count <= 10 else colormaps["turbo"].resampled(count)
    shades, winner = palette(np.arange(count))[:, :3], scores.argmax(axis=-1)
    ranked = np.sort(scores, axis=-1)
    lead = np.clip(ranked[..., -1] - (ranked[..., -2] if count > 1 else 0), 0, 1)
    picture = 1 - (0.08 + 0.32 * lead[..., None]) * (1 - shades[winner])
    ax.pcolormesh(across, up, picture, shading="nearest", rasterized=True)
    for index in np.unique(winner)[:-1]:
        rivals = np.delete(scores, index, axis=-1).max(axis=-1)
        ax.contour(across, up, scores[..., index] - rivals, [0], colors="0.3", linewidths=0.8)
    return shades


def _class_numbers(y: Array, classes: Array) -> list[int]:
    if y.ndim == 2:  # a network's targets: one column, or one for each class
        y = y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0]
    numbers = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := set(y.tolist()) - numbers.keys():
        raise ValueError(f"y holds {unknown.pop()!r}, but the model's classes are {list(numbers)}")
    return [numbers[label] for label in y.tolist()]


def decision_surface(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    points: bool = True,
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Draw the output of a model with two inputs, around some rows.

    Each class gets a colour, paler where the runner-up is close, and a regression a colour scale.

    Parameters
    ----------
    model : fitted estimator or Network
        A network counts as a classifier if it has several outputs, or one sigmoid.
    X : array-like of shape (rows, 2)
        The rows, which are drawn too.
    y : array-like or None, default=None
        Their targets, to colour them by.
    points : bool, default=True
        Whether to ring the support points, centres or landmarks. Those behind a linear layer are
        mapped back to the raw inputs. Those behind a nonlinear one have no place in the plane.
    resolution : int, default=200
        The cells along each axis.
    ax : Axes or None, default=None
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> from kerceptron import DualLayer, Network, kernels, plot
    >>> X, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> net = Network([DualLayer(1, kernels.Gaussian(2.0), budget=4)])
    >>> before = net.learn(X * 50, xor * 50)
    >>> plot.decision_surface(net, X, xor, resolution=50).figure.savefig("xor.png")
    """
    if not hasattr(model, "predict"):
        raise WrongKindError(f"model must be a fitted estimator or a Network, not {model!r}")
    rows = matrix("X", X, 2).astype(np.float64)
    complete = np.asarray(~np.isnan(rows).any(axis=1))
    check_within("X", np.where(complete[:, None], rows, 0), np.finfo(np.float64).max)
    if not complete.any():
        raise ValueError("X has no complete row, so there is no region to draw")
    if y is not None and np.shape(y)[:1] != (len(rows),):
        raise ValueError(f"y has shape {np.shape(y)}, but X has {len(rows)} rows")
    across, up = grid_around(rows[complete], integer("resolution", resolution, 2, 2000))
    outputs, classes = outputs_on(model, np.column_stack([across.ravel(), up.ravel()]))
    outputs = outputs.reshape(*across.shape, -1)
    if y is not None:
        y = np.asarray(y)
        y = numeric("y", y).ravel() if classes is None else np.array(_class_numbers(y, classes))

    ax = axes(ax)
    if classes is None:
        mesh = ax.pcolormesh(across, up, outputs[..., 0], shading="nearest", rasterized=True)
        fill = "0.4" if y is None else mesh.to_rgba(y)
    else:
        shades = _draw_classes(ax, across, up, outputs)
        fill = "0.4" if y is None else shades[y]
    size = np.clip(8000 / len(rows), 13, 50)
    ax.scatter(rows[:, 0], rows[:, 1], s=size, c=fill, edgecolors="white", linewidths=0.3, zorder=2)
    rings, name = model_points(model) if points else (None, "")
    if rings is not None:
        label = f"{len(rings):,} {name}"
        ax.scatter(
            rings[:, 0],
            rings[:, 1],
            s=2 * size + 50,
            facecolors="none",
            edgecolors="k",
            label=label,
            zorder=3,
        )
        ax.legend(loc="upper right")
    ax.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
    if (names := getattr(X, "columns", None)) is not None:
        ax.set(xlabel=plain(str(names[0])), ylabel=plain(str(names[1])))
    return ax
