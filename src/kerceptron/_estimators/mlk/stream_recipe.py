"""The network of a stream: at its start, after `fit`, and when the settings change."""

import dataclasses
import math
from typing import Any

import numpy as np

from kerceptron import schedules
from kerceptron._core import codes
from kerceptron._core.schedule import AGE, ERROR_VARIANCE, RECENT_ERROR, ROWS, USUAL_ERROR
from kerceptron._estimators.mlk import recipe
from kerceptron._estimators.mlk.first_layer import FirstLayerInit
from kerceptron._estimators.mlk.presets import STREAM_RATES, stream_preset, stream_rates
from kerceptron._estimators.mlk.recipe import Geometry
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._layers import DualLayer, ExplicitLayer
from kerceptron._model import Model
from kerceptron._network import Engine
from kerceptron._network.additive import map_of

_TIME_SCALE = 300.0


def schedule(settings: Settings) -> schedules.Adaptive:
    return schedules.Adaptive(_TIME_SCALE, memory=settings.memory)


def start(first_layer: FirstLayerInit, settings: Settings) -> Engine:
    """As `fit` would start it, with the preset and the schedule of a stream."""
    rows = first_layer.rows
    preset = stream_preset(settings, rows.scaler.own_width, rows.width, rows.is_sparse)
    specs = recipe.layers(
        settings, preset.rates, first_layer.geometry(preset), rows, schedule(settings)
    )
    return recipe.network(specs, rows.scaler, first_layer.seed)


def take_over(
    fitted: Model,
    net: Engine,
    settings: Settings,
    geometry: Geometry,
    sharpness: float,
    rows_seen: int,
    age: int,
    squared_error: float,
) -> None:
    """Hand over a trained network, at the rates of a stream that has run for `age` rows.

    Given the squared error to expect, the stream notices a change from its first rows.
    """
    schema = fitted.schema
    if additive := map_of(net.layers[0]) if fitted.options.is_additive else None:
        # A column that did not matter to the table may come to matter.
        is_on = additive._emphasis(fitted.scaler.width) > 0
        additive = dataclasses.replace(additive, emphasis=1.0 * is_on, grows=True)
        geometry = geometry._replace(first=ExplicitLayer(net.layers[0].units, additive))
    rates = stream_rates(settings, fitted.scaler.own_width, bool(schema.sparse_width))
    rates = rates._replace(sharpness=sharpness)
    specs = recipe.layers(settings, rates, geometry, fitted.targets, schedule(settings))
    net.replace_layers(specs)
    outputs = net.layers[-1].units
    per_error = {codes.LABELS: 1, codes.INDICATORS: outputs, codes.NUMBERS: 4 * outputs}
    delta_squared = squared_error * per_error[fitted.targets.kind]
    states = net.states()
    for clock in (state["clock"] for state in states if "clock" in state):
        clock[AGE] = min(age, settings.memory)
        clock[ROWS] = 1000
        clock[RECENT_ERROR] = clock[USUAL_ERROR] = math.sqrt(delta_squared)
        clock[ERROR_VARIANCE] = delta_squared
    net.set_states(states, rows_seen)
    fitted.adopt(net)
    fitted.set_replay(settings.replay)


def changeable(settings: Settings) -> set[str]:
    always = {"budget", "replay", "delay"}
    return always if settings.solves else always | {"alpha", "learning_rate", "forgetting"}


def _faster(spec: Any, speed: float, is_last: bool) -> dict[str, Any]:
    changes = {"learning_rate": speed * np.asarray(spec.learning_rate)}
    if isinstance(spec, DualLayer):
        changes["support_rate"] = speed * spec.support_rate
    elif path := spec.linear_path:
        rates = {"number_rate": speed * path.number_rate, "table_rate": speed * path.table_rate}
        rates["word_rate"] = speed * path.word_rate
        changes["linear_path"] = dataclasses.replace(path, **rates)
    if not is_last:  # the first layer keeps its decay
        changes["regularization"] = np.asarray(spec.regularization) / speed
    return changes


def follow(net: Engine, settings: Settings, changed: set[str]) -> None:
    """Give a running network the changed settings: all of them, or none if one is refused."""
    if not changed - {"replay", "delay"}:
        return
    specs = list(net.layers)
    rate = recipe.chosen_rate(settings, STREAM_RATES[settings.classifies])
    speed = rate / float(np.max(specs[-1].learning_rate) or rate)
    given = settings.hidden_layers or ()
    for index, spec in enumerate(specs):
        own = given[index] if index < len(given) else None
        is_last = index == len(specs) - 1
        changes: dict[str, Any] = {}
        if "budget" in changed and isinstance(spec, DualLayer) and not getattr(own, "budget", None):
            changes["budget"] = settings.budget
        if "forgetting" in changed and not getattr(own, "schedule", None):
            changes["schedule"] = schedule(settings)
        if changed & {"learning_rate", "alpha"} and own is None:
            changes.update(_faster(spec, speed, is_last))
        if "alpha" in changed and is_last:
            changes["regularization"] = settings.alpha or 0
        if isinstance(spec, DualLayer) and not (own or recipe.can_move(settings, spec.kernel)):
            changes["support_rate"] = 0.0
        specs[index] = dataclasses.replace(spec, **changes)
    net.replace_layers(specs)
