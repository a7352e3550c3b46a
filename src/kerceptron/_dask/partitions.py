"""The partitions of a Dask collection: lined up for `fit`, and predicted one by one."""

import contextlib
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr.io import FromPandas
from scipy.sparse import csr_array

from kerceptron._description import Array, WrongKindError, choice
from kerceptron._estimators.base import Estimator

SAME_PARTITIONS = "Take them from one DataFrame, or use arrays after compute_chunk_sizes()."
_SHUFFLES = {"diskshuffle", "p2pshuffle", "hashjoinp2p"}  # the tasks that end one
_METHODS = ("predict", "predict_proba", "decision_function", "explain")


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
    apart = set(map(dask.utils.key_split, _steps(X) ^ _steps(values)))
    if not apart & _SHUFFLES:
        return
    problem = (
        f"X and {name} are shuffled apart, so their rows may come in different orders. Pass them "
        "as parts of one DataFrame, without .values, or persist that DataFrame first"
    )
    if not any("sort" in name.lower() for name in apart):
        raise ValueError(problem)
    warnings.warn(f"{problem}. Their sorting mends that only if no key repeats", stacklevel=5)


def aligned(X: Any, beside: dict[str, Any]) -> list[tuple[Any, ...]]:
    """For each partition, the delayed X and each of those beside it, or None if it is not given."""
    X, *others = _narrowed([with_objects(x) for x in (whole_rows(X), *beside.values())])
    columns = [_blocks(X)]
    for name, values in zip(beside, others, strict=True):
        if values is None and name != "y":
            columns.append([None] * X.npartitions)
        else:
            columns.append(_blocks_beside(X, name, values))
            _check_order(columns[0], name, columns[-1])
    return list(zip(*columns, strict=True))


def _predict_block(X: Any, pickled: bytes, method: str) -> Array:
    """Each task has a copy of its own, since threads that share a model take turns."""
    return getattr(cloudpickle.loads(pickled), method)(X)


def _predict_frame(X: Any, pickled: bytes, method: str, like: Any) -> Any:
    values = _predict_block(X, pickled, method)
    if like.ndim == 1:
        return pd.Series(values, X.index, like.dtype, like.name)
    return pd.DataFrame(values.reshape(len(X), like.shape[1]), X.index, like.columns)


def _share_names(estimator: Any, example: Array) -> list[Any]:
    """A DataFrame has two axes, so with several outputs each input has a column for each."""
    names = [*getattr(estimator, "feature_names_in_", range(estimator.n_features_in_)), "(base)"]
    if example.ndim == 2:
        return names
    outputs = getattr(estimator, "classes_", range(example.shape[2]))
    return [f"{name}:{output}" for name in names for output in outputs]


def predict(estimator: Any, X: Any, method: str) -> Any:
    if not isinstance(estimator, Estimator):
        raise WrongKindError(
            f"estimator must be one of kerceptron's, not {type(estimator).__name__}"
        )
    choice("method", method, [name for name in _METHODS if hasattr(estimator, name)])
    X, learner = whole_rows(X), estimator.__kerceptron_learner__()
    # The wrong columns, or a model that is not fitted, are refused now, and not on a worker.
    is_array = isinstance(X, da.Array)
    if not is_array or not np.isnan(X.shape[1]):
        no_rows = np.empty((0, X.shape[1])) if is_array else X._meta
        learner.reader(no_rows)(learner.model.schema)
    shape, is_sparse = (1, estimator.n_features_in_), learner.model.schema.sparse_width
    example = getattr(estimator, method)(csr_array(shape) if is_sparse else np.full(shape, np.nan))
    pickled = dask.delayed(cloudpickle.dumps(estimator), pure=True)

    if is_array:
        chunks = (X.chunks[0], *((size,) for size in example.shape[1:]))
        options = {"chunks": chunks, "drop_axis": [1] if example.ndim == 1 else []}
        options |= {"new_axis": [2]} if example.ndim == 3 else {}
        return X.map_blocks(_predict_block, pickled, method, meta=example[:0], **options)
    if example.ndim == 1:
        like = pd.Series(example, name="prediction").iloc[:0]
    elif method == "explain":
        like = pd.DataFrame(columns=_share_names(estimator, example), dtype=example.dtype)
    else:
        like = pd.DataFrame(example[:0], columns=getattr(estimator, "classes_", None))
    meta = like.set_axis(X._meta.index)
    return X.map_partitions(_predict_frame, pickled, method, like=like, meta=meta)


def with_objects(values: Any) -> Any:
    """`from_pandas` turns all objects into text, in which whole decimals would count as codes."""
    if not isinstance(values, dd.DataFrame | dd.Series):
        return values
    expression = values.expr
    for source in list(expression.find_operations(FromPandas)):
        if np.any(source.frame.dtypes == np.dtype(object)):
            kept = source.substitute_parameters({"pyarrow_strings_enabled": False})
            expression = expression.substitute(source, kept)
    return new_collection(expression)
