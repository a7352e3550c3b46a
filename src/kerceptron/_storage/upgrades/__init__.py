"""From a state in any earlier format to the current one, a step at a time.

A step edits a decoded state in place, before the class reads it: arrays are NumPy's, and
descriptions are objects. Beyond this folder, only `_description._rebuild` and `Schema.add_tags`
know an old format.
"""

from typing import Any

from kerceptron._storage.upgrades import format_1, format_2, format_3

VERSION = 4
State = dict[str, Any]


def upgrade_header(header: State) -> None:
    """The command once kept its note on the training table among the user's metadata."""
    metadata = header["metadata"]
    note = metadata.get("training_table") if isinstance(metadata, dict) else None
    if header["version"] < 3 and isinstance(note, dict):
        header["training_table"] = metadata.pop("training_table")
        header["metadata"] = metadata or None


def upgrade(class_name: str, state: State, header: State) -> State:
    """The state of a model of this class, as the current format has it."""
    version = header["version"]
    if class_name == "Network":
        if version < 2:
            format_1.network(state)
        if version < 3:
            format_2.network(state)
        if version < 4:
            format_3.network(state)
            state["automatic"] = [{} for _ in state["layers"]]
    elif state.get("pipeline") is not None:
        if version < 2:
            format_1.estimator(class_name, state)
        if version < 3:
            format_2.estimator(state, header.get("training_table"))
        if version < 4:
            format_3.estimator(class_name, state)
    return state


def upgrade_river(attributes: State) -> State | None:
    """The state in a pickle of a River model's attributes, if it has one, as format 1 did."""
    return format_1.river(attributes) if "_model" in attributes else None
