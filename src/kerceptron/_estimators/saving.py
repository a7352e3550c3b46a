"""All that an estimator has learned, as the plain values that docs/file-format.md describes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._description import integer, number
from kerceptron._estimators.fitted_state import FittedState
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


def state_of(fitted: FittedState, checkpoint: bool) -> dict[str, Any]:
    """Unless for a `checkpoint`, it holds no row, and no category too rare to count."""
    with fitted.locks.queue, fitted.locks.lock:
        network = fitted.network.state()
        held = None if checkpoint else held_codes(fitted, counting_only=True)
        if not checkpoint and fitted.columns.is_additive:
            network["states"][0] = without_rare_categories(network["states"][0])
        monitor = {name: getattr(fitted, name).state(checkpoint) for name in _WATCHERS}
        return {
            "columns": fitted.columns.state(held),
            "target_kind": next(name for name in KINDS if type(fitted.targets) is KINDS[name]),
            "targets": fitted.targets.state(),
            "scaler": fitted.scaler.state(),
            "scaler_options": fitted.options._asdict(),
            "class_weight": fitted.class_weight,
            "keys": fitted.keys.state(checkpoint),
            "network": network,
            **{name: getattr(fitted, name) for name in _COUNTS},
            "replay": fitted.replay.state(checkpoint),
            "drift": fitted.drift.state(),
            "monitor": monitor if fitted.is_watched else None,
        }


def from_state(state: Mapping[str, Any]) -> FittedState:
    """The state may come from a file, so every size that compiled code trusts is checked."""
    columns = Columns.from_state(state["columns"])
    network = Engine.from_state(state["network"])
    targets: Targets = KINDS[state["target_kind"]](**state["targets"])
    options = ScalerOptions(**state["scaler_options"])
    check_class_weight(state["class_weight"])
    keys = Keys.from_state(columns, targets, state["keys"])
    fitted = FittedState(columns, targets, options, state["class_weight"], keys)
    expected = (fitted.scaler.width, max(targets.units, 1), options.dtype)
    if (network.inputs, network.layers[-1].units, network.dtype.name) != expected:
        raise ValueError("the network does not fit the columns and targets")
    fitted.adopt(network)
    for name in _COUNTS:
        setattr(fitted, name, integer(name, state[name], 0))
    fitted.scaler.restore(state["scaler"])
    fitted.drift.restore(state["drift"])
    fitted.set_replay(number("the replay's rate", state["replay"]["rate"], highest=MOST_RATE))
    fitted.replay.restore(state["replay"])
    classes = fitted.scaler.classes(fitted.replay.Y(np.arange(fitted.replay.count)))
    if ((classes < 0) | (classes >= len(fitted.scaler.weight_factors))).any():
        raise ValueError("a kept row has an unknown label")
    for name, part in (state["monitor"] or {}).items():
        getattr(fitted, name).restore(part)
    return fitted
