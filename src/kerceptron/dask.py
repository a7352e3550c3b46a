"""One model from data that is larger than a machine: Dask arrays and DataFrames.

Both functions use Dask's current scheduler: a `distributed.Client` if there is one, else threads.
"""

from typing import Any, TypeVar

try:
    import dask.array
    import dask.dataframe
    import dask.distributed  # noqa: F401
except ImportError as error:
    raise ImportError("kerceptron.dask needs Dask: pip install 'kerceptron[dask]'") from error

from kerceptron._dask import fitting, partitions
from kerceptron._description import choice, integer

__all__ = ["fit", "predict"]

_Estimator = TypeVar("_Estimator")


def fit(
    estimator: _Estimator,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    combine_every: int | str = "auto",
    n_parallel: int = 8,
) -> _Estimator:
    """Fit an `MLKRegressor` or `MLKClassifier` from scratch, and return it.

    In each round, partitions learn in parallel from one model, and their changes are averaged.
    The same seed and partitions give the same model on any scheduler. If the call fails, the
    estimator is as it was.

    Parameters
    ----------
    estimator : MLKRegressor or MLKClassifier
    X : Dask array or DataFrame
    y, sample_weight, groups : Dask arrays, Series or DataFrames
        With the same rows in each partition as X. Arrays of known chunk sizes are rechunked.
    X_val, y_val : tables in memory, optional
        These and `groups` are as in the estimator's own `fit`.
    combine_every : int or "auto"
        The most rows that a partition learns in one round. Fewer are more accurate, and cost
        more tasks. "auto" takes fewer when the partitions differ, as in a sorted table.
    n_parallel : int
        How many partitions learn in one round, which is the most threads that have work.

    Examples
    --------
    >>> import dask.array as da
    >>> import kerceptron.dask
    >>> X = da.random.default_rng(0).random((4000, 2), chunks=(1000, 2))
    >>> model = kerceptron.MLKRegressor(budget=32, max_iter=3, random_state=0)
    >>> kerceptron.dask.fit(model, X, X[:, 0] * X[:, 1]).n_samples_seen_
    4000
    """
    every = None
    if isinstance(combine_every, str):
        choice("combine_every", combine_every, ["auto"], "a number of rows")
    else:
        every = integer("combine_every", combine_every)
    parallel = integer("n_parallel", n_parallel)
    learner = fitting.learner_of(estimator)
    beside = {"y": y, "sample_weight": sample_weight, "groups": groups}
    learner.fit(fitting.Partitions(learner, X, beside, every, parallel), X_val, y_val)
    return estimator


def predict(estimator: Any, X: Any, *, method: str = "predict") -> Any:
    """Predict lazily, partition by partition, with the model as it is at this call.

    Parameters
    ----------
    estimator : any fitted MLK or RBF estimator
    X : Dask array or DataFrame
    method : str
        "predict"; for a classifier "predict_proba" or "decision_function"; or for an MLK
        estimator "explain".

    Returns
    -------
    Dask array, Series or DataFrame
        An array gives an array. A DataFrame gives a Series or a DataFrame, with the index of X.
        An explanation's columns are the model's and "(base)", or with several outputs each of
        those as "column:output".

    Examples
    --------
    >>> import dask.array as da
    >>> import kerceptron.dask
    >>> X = da.random.default_rng(0).random((400, 2), chunks=(100, 2))
    >>> model = kerceptron.MLKRegressor().partial_fit(X.compute(), X[:, 0].compute())
    >>> kerceptron.dask.predict(model, X).chunks
    ((100, 100, 100, 100),)
    """
    return partitions.predict(estimator, X, method)
