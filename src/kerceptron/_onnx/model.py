"""The whole graph: the inputs, the network, and the outputs that the estimator's task gives."""

import json
import os

import numpy as np

from kerceptron._columns.schema import schema_of, state_of
from kerceptron._columns.targets import Indicators, Labels
from kerceptron._columns.values import plain
from kerceptron._core.losses import WIDEST_LOG
from kerceptron._description import Array
from kerceptron._model import Model
from kerceptron._model.parts import held_codes
from kerceptron._onnx import inputs, layers
from kerceptron._onnx.graph import Graph, Tensor, side_by_side
from kerceptron._onnx.inputs import OUTPUTS, ROWS, Lookup
from kerceptron._system.files import replacing


def _label_array(labels: Labels) -> Array:
    """Flags and numbers stay so, and all else becomes text."""
    values = [plain(label) for label in labels.listed]
    kinds = set(map(type, values))
    if kinds <= {bool, int, float}:
        numbers = np.array(values)
        if numbers.dtype.kind in "bif" and numbers.tolist() == values:
            return numbers
    texts = [each.decode(errors="replace") if type(each) is bytes else str(each) for each in values]
    return np.array(texts, object)


def _labels(graph: Graph, chances: Tensor, labels: Labels) -> dict[str, str]:
    classes = _label_array(labels)
    # A class that was declared, but has not appeared, takes a column of zeros.
    units = np.full(len(classes), labels.units)
    units[labels.columns] = np.arange(labels.units)
    chances = side_by_side([chances, chances.columns([0]) * 0]).columns(units)
    best = chances.apply("ArgMax", axis=1, keepdims=0)
    graph.output("prediction", graph.node("Gather", classes, best), classes.dtype, [ROWS])
    graph.output("probabilities", chances, np.float64, [ROWS, len(classes)])
    return {"classes": json.dumps(classes.tolist())}


def _indicators(graph: Graph, chances: Tensor, units: int) -> None:
    graph.output(
        "prediction", chances.apply("Greater", 0.5).cast(np.int64), np.int64, [ROWS, units]
    )
    graph.output("probabilities", chances, np.float64, [ROWS, units])


def _serialized(fitted: Model) -> bytes:
    network, targets, scaler = fitted.network, fitted.targets, fitted.scaler
    # As in a plain file, a category that is too rare to count is left out.
    schema = schema_of(state_of(fitted.schema, held_codes(fitted, counting_only=True)))
    graph = Graph([*inputs.input_names(schema), *OUTPUTS])
    cells, texts = inputs.cells(graph, schema)
    lookup = Lookup(fitted, cells, inputs.lots(graph, schema) if fitted.keys.count else {})
    x = inputs.scaled(cells, lookup.statistics(), schema, scaler)
    sums = layers.last_sums(network.layers, network.states(), x, scaler.width, texts)
    if fitted.midpoint:
        sums = (sums - fitted.midpoint) * fitted.sharpness
    if isinstance(targets, Labels):
        chances = lookup.answers(sums.apply("Softmax", axis=1))
        return graph.serialized(_labels(graph, chances, targets))
    if isinstance(targets, Indicators):
        _indicators(graph, lookup.answers(sums.apply("Sigmoid")), targets.units)
        return graph.serialized({})
    centre, spread = scaler.target_units()
    if scaler.own_loss._has_log_link:
        numbers = lookup.answers(
            (sums.apply("Clip", -WIDEST_LOG, WIDEST_LOG) + centre).apply("Exp")
        )
    else:
        numbers = lookup.answers(sums * spread + centre)
    if targets.flat:
        graph.output("prediction", numbers.reshape(-1), np.float64, [ROWS])
    else:
        graph.output("prediction", numbers, np.float64, [ROWS, targets.units])
    return graph.serialized({})


def export(fitted: Model, path: str | os.PathLike[str]) -> None:
    with fitted.held():
        content = _serialized(fitted)
    with replacing(path) as file:
        file.write(content)
