"""The arguments of descriptions, which files and pickles hold without a version."""

from typing import Any


def upgrade_description(kind: type, arguments: dict[str, Any]) -> dict[str, Any]:
    """Format 2 had `LinearPath(fast_memory=)`."""
    if kind.__name__ == "LinearPath":
        arguments.pop("fast_memory", None)
    return arguments
