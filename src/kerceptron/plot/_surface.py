"""What a picture of a model with two inputs shows: its outputs on a grid, and its points."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from kerceptron import features
from kerceptron._checks.arrays import numeric
from kerceptron._description import Array
from kerceptron._estimators.base import model_of
from kerceptron._layers import DualLayer, Expansion, ExplicitLayer, Weights
from kerceptron._network import Network, engine_of
from kerceptron._network.additive import map_of

_REACH, _STEPS = 5.0, 301  # of the grid on which an additive layer is inverted


def _through_additive_layer(network: Network, points: Array) -> Array | None:
    """The pairs of scaled numbers whose outputs come nearest to `points`."""
    additive = map_of(network.layers[0])
    if not additive or additive.categorical or additive.sparse or engine_of(network).inputs != 2:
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
    return None if points is None else model_of(model).scaler.raw(points), name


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
