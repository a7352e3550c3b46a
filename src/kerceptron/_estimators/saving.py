"""All that a pipeline has learned, as the plain values that docs/file-format.md describes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._description import integer, number
from kerceptron._estimators.pipeline import Pipeline
from kerceptron._estimators.stream.eviction import held_codes
from kerceptron._estimators.stream.keys import Keys
from kerceptron._estimators.stream.replay import MOST_RATE
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.scaler import ScalerOptions, check_class_weight
from kerceptron._inputs.targets import KINDS, Targets
from kerceptron._network import Engine
from kerceptron._network.additive import without_rare_categories

_WATCHERS = ("report", "intervals", "novelty", "levels", "waiting", "repeats")
_COUNTS = ("learned", "weighted", "next_survey", "surveyed", "unsettled", "restart_at")


def state_of(pipeline: Pipeline, checkpoint: bool) -> dict[str, Any]:
    """Unless for a `checkpoint`, it holds no row, and no category too rare to count."""
    with pipeline.locks.queue, pipeline.locks.lock:
        network = pipeline.network.state()
        held = None if checkpoint else held_codes(pipeline, counting_only=True)
        if not checkpoint and pipeline.columns.is_additive:
            network["states"][0] = without_rare_categories(network["states"][0])
        monitor = {name: getattr(pipeline, name).state(checkpoint) for name in _WATCHERS}
        return {
            "columns": pipeline.columns.state(held),
            "target_kind": next(name for name in KINDS if type(pipeline.targets) is KINDS[name]),
            "targets": pipeline.targets.state(),
            "scaler": pipeline.scaler.state(),
            "scaler_options": pipeline.options._asdict(),
            "class_weight": pipeline.class_weight,
            "keys": pipeline.keys.state(checkpoint),
            "network": network,
            **{name: getattr(pipeline, name) for name in _COUNTS},
            "replay": pipeline.replay.state(checkpoint),
            "drift": pipeline.drift.state(),
            "monitor": monitor if pipeline.is_watched else None,
        }


def from_state(state: Mapping[str, Any]) -> Pipeline:
    """The state may come from a file, so every size that compiled code trusts is checked."""
    columns = Columns.from_state(state["columns"])
    network = Engine.from_state(state["network"])
    targets: Targets = KINDS[state["target_kind"]](**state["targets"])
    options = ScalerOptions(**state["scaler_options"])
    check_class_weight(state["class_weight"])
    keys = Keys.from_state(columns, targets, state["keys"])
    pipeline = Pipeline(columns, targets, options, state["class_weight"], keys)
    expected = (pipeline.scaler.width, max(targets.units, 1), options.dtype)
    if (network.inputs, network.layers[-1].units, network.dtype.name) != expected:
        raise ValueError("the network does not fit the columns and targets")
    pipeline.adopt(network)
    for name in _COUNTS:
        setattr(pipeline, name, integer(name, state[name], 0))
    pipeline.scaler.restore(state["scaler"])
    pipeline.drift.restore(state["drift"])
    pipeline.set_replay(number("the replay's rate", state["replay"]["rate"], highest=MOST_RATE))
    pipeline.replay.restore(state["replay"])
    classes = pipeline.scaler.classes(pipeline.replay.Y(np.arange(pipeline.replay.count)))
    if ((classes < 0) | (classes >= len(pipeline.scaler.weight_factors))).any():
        raise ValueError("a kept row has an unknown label")
    for name, part in (state["monitor"] or {}).items():
        getattr(pipeline, name).restore(part)
    return pipeline
