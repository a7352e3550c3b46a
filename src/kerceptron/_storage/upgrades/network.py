"""Upgrades of a network, alone or inside an estimator."""

from typing import Any


def to_2(network: dict[str, Any]) -> None:
    if network["inputs"] is not None:
        network["skipped_error"] = 0.0


def to_3(network: dict[str, Any]) -> None:
    """The fast memory is dropped."""
    for state in network.get("states", ()):
        for name in ("last_lines", "usual_changes", "offsets", "memory_fit"):
            state.pop(name, None)
