"""From Dask collections to partitions of whole rows, each with its targets and weights."""

import contextlib
import re
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.dataframe.dask_expr import new_collection

from kerceptron._dask.columns import with_objects
from kerceptron._description import WrongKindError

SAME_PARTITIONS = "Take them from one DataFrame, or use arrays after compute_chunk_sizes()."


@contextlib.contextmanager
def in_partition(number: int) -> Iterator[None]:
    """Say where a bad value stands."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note(f"This is in partition {number}, and rows count from its start.")
        raise


def shared(value: Any) -> Any:
    """One node of a graph for many tasks to read. Dask neither searches nor hashes the value."""
    return dask.delayed(value, name=f"kerceptron-{uuid.uuid4().hex}", traverse=False)


def whole_rows(X: Any) -> Any:
    """X, checked, with all the columns of a row in one chunk."""
    if isinstance(X, dd.DataFrame):
        return X
    if not isinstance(X, da.Array):
        raise WrongKindError(
            f"X must be a Dask array or DataFrame, not {type(X).__name__}; for a table in memory, "
            "call the estimator's own methods"
        )
    if X.ndim != 2:
        raise ValueError(f"X must have shape (rows, columns), but its shape is {X.shape}")
    return X.rechunk({1: -1})


def _has_known_rows(values: Any) -> bool:
    return isinstance(values, da.Array) and not np.isnan(values.shape[0])


def _blocks(values: Any) -> list[Any]:
    # Optimised apart, X and y would each read the source, and could merge different partitions.
    blocks = values.to_delayed(optimize_graph=False)
    return list(blocks.ravel() if isinstance(values, da.Array) else blocks)


def _blocks_beside(X: Any, name: str, values: Any) -> list[Any]:
    if not isinstance(values, da.Array | dd.Series | dd.DataFrame):
        raise WrongKindError(
            f"{name} must be a Dask array, Series or DataFrame, not {type(values).__name__}"
        )
    if isinstance(values, da.Array):
        if values.ndim not in (1, 2):
            raise ValueError(f"{name} must have one or two axes, but its shape is {values.shape}")
        if values.ndim == 2:
            values = values.rechunk({1: -1})
    if _has_known_rows(X) and _has_known_rows(values):
        if len(values) != len(X):
            raise ValueError(f"X has {len(X):,} rows, but {name} has {len(values):,}")
        values = values.rechunk({0: X.chunks[0]})
    if values.npartitions != X.npartitions:
        raise ValueError(
            f"X has {X.npartitions} partitions, but {name} has {values.npartitions}. "
            + SAME_PARTITIONS
        )
    return _blocks(values)


def _narrowed(collections: list[Any]) -> list[Any]:
    """DataFrames that read only the columns which they need between them, and still read once."""
    frames = [each for each in collections if isinstance(each, dd.DataFrame | dd.Series)]
    if not frames or any(isinstance(each, da.Array) for each in collections):
        return collections
    together = dask.base.collections_to_expr([*frames, frames[0]], False).simplify()
    narrow = dict(zip(map(id, frames), map(new_collection, together.operands), strict=False))
    return [narrow.get(id(each), each) for each in collections]


def _steps(blocks: list[Any]) -> set[str]:
    """The names of the tasks behind a collection."""
    return {str(key[0] if isinstance(key, tuple) else key) for key in blocks[0].dask}


def _check_order(X: list[Any], name: str, values: list[Any]) -> None:
    """A shuffle leaves a partition's rows in their order of arrival, which differs each time."""
    apart = " ".join(_steps(X) ^ _steps(values)).lower()
    if not re.search("diskshuffle|p2p", apart):
        return
    problem = (
        f"X and {name} are shuffled apart, so their rows may come in different orders. Pass them "
        "as parts of one DataFrame, without .values, or persist that DataFrame first"
    )
    if "sort" not in apart:
        raise ValueError(problem)
    warnings.warn(f"{problem}. Their sorting mends that only if no key repeats", stacklevel=5)


def aligned(X: Any, y: Any, sample_weight: Any) -> list[tuple[Any, Any, Any]]:
    """The delayed X, y and weights of each partition."""
    X, y, sample_weight = _narrowed([with_objects(x) for x in (whole_rows(X), y, sample_weight)])
    inputs, targets = _blocks(X), _blocks_beside(X, "y", y)
    _check_order(inputs, "y", targets)
    weights = [None] * X.npartitions
    if sample_weight is not None:
        weights = _blocks_beside(X, "sample_weight", sample_weight)
        _check_order(inputs, "sample_weight", weights)
    return list(zip(inputs, targets, weights, strict=True))
