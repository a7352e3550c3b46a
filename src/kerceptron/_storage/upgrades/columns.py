"""Upgrades of what an estimator knows of its columns and targets."""

from typing import Any


def to_2(pipeline: dict[str, Any]) -> None:
    """Format 1 had one-hot inputs with fixed categories, and its times were plain numbers."""
    columns = pipeline["columns"]
    categories = columns["categories"]
    # The scaler has a column for each, so a damaged count cannot take all the memory.
    count = min(columns["count"], pipeline["scaler"]["statistics"].shape[1])
    columns.update(
        kinds=["category" if j in categories else "number" for j in range(count)],
        limits={j: len(values) for j, values in categories.items()},
        ordered=[],
        is_additive=False,
        sparse_width=0,
        matching="position",
    )


def to_3(pipeline: dict[str, Any]) -> None:
    """In format 2 a kind was final at once, and a sparse column never became dense."""
    pipeline["columns"].update(
        spellings={}, formats={}, first_values={}, labels=None, scaled=0, sparse_indices=[]
    )
    pipeline["columns"].update(words={})
