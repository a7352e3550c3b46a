"""Lazy predictions, one task for each partition."""

from typing import Any

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pandas as pd

from kerceptron._dask.partitions import whole_rows
from kerceptron._description import Array, WrongKindError, choice
from kerceptron._estimators.base import Estimator, model_of, reader

_METHODS = ("predict", "predict_proba", "decision_function", "explain")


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
    X = whole_rows(X)
    # The wrong columns, or a model that is not fitted, are refused now, and not on a worker.
    is_array = isinstance(X, da.Array)
    if not is_array or not np.isnan(X.shape[1]):
        no_rows = np.empty((0, X.shape[1])) if is_array else X._meta
        reader(estimator, no_rows)(model_of(estimator).columns)
    example = getattr(estimator, method)(np.full((1, estimator.n_features_in_), np.nan))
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
