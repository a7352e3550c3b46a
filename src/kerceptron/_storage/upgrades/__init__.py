"""From a state in any earlier format to the current one, a step at a time.

A step edits a decoded state in place, before the class reads it: arrays are NumPy's, and
descriptions are objects. Each module has the steps for one part of the state, named `to_N`.
Nothing else in the library knows an old format.
"""

from collections.abc import Callable
from typing import Any

from kerceptron._storage.upgrades import columns, command, network, parameters, pipeline

VERSION = 3
State = dict[str, Any]


def _to_2(class_name: str, state: State) -> None:
    if class_name == "Network":
        network.to_2(state)
    elif class_name.startswith("river."):
        from kerceptron._storage.upgrades import river  # a Network alone needs no scikit-learn

        river.to_2(state)
    else:
        parameters.to_2(class_name, state)
        if state["pipeline"] is not None:
            network.to_2(state["pipeline"]["network"])
            columns.to_2(state["pipeline"])
            pipeline.to_2(state["pipeline"])


def _to_3(class_name: str, state: State) -> None:
    if class_name == "Network":
        network.to_3(state)
    elif not class_name.startswith("river.") and state["pipeline"] is not None:
        from kerceptron._storage.upgrades import stream

        network.to_3(state["pipeline"]["network"])
        columns.to_3(state["pipeline"])
        stream.to_3(state)


_STEPS: dict[int, Callable[[str, State], None]] = {2: _to_2, 3: _to_3}


def upgrade(class_name: str, state: State, version: int, metadata: Any) -> State:
    """The state of a model of this class, as the current format has it."""
    for newer in range(version + 1, VERSION + 1):
        _STEPS[newer](class_name, state)
        if newer == 3 and state.get("pipeline"):
            command.to_3(state["pipeline"], metadata)
    return state
