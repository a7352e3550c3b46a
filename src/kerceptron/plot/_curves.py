"""Curves of the error: along the rows, and over the number of centres."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from kerceptron._checks.arrays import numeric
from kerceptron.plot._canvas import axes, plain


def learning_curve(
    errors_or_fitted_estimator: Any,
    /,
    *,
    rows: ArrayLike | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw errors against the passes, or against the rows seen.

    Parameters
    ----------
    errors_or_fitted_estimator : array-like or estimator
        A sequence of errors, or an estimator with a `loss_curve_`.
    rows : array-like or None, default=None
        The rows seen at each error, to draw against in place of the passes.
    label : str or None, default=None
        The curve's name in a legend.
    ax : Axes or None, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from kerceptron import plot
    >>> plot.learning_curve([0.9, 0.4, 0.3], rows=[100, 200, 300]).get_xlabel()
    'rows seen'
    """
    errors, is_estimator = errors_or_fitted_estimator, hasattr(errors_or_fitted_estimator, "fit")
    if is_estimator and (errors := getattr(errors, "loss_curve_", None)) is None:
        raise ValueError("the estimator has no loss_curve_: `fit` it first, by gradient descent")
    errors = numeric("errors", errors)
    steps = np.arange(1, errors.size + 1) if rows is None else numeric("rows", rows)
    if errors.ndim != 1 or steps.shape != errors.shape:
        raise ValueError(
            f"errors must have one axis, and rows the same length, but their shapes are "
            f"{errors.shape} and {steps.shape}"
        )
    ax = axes(ax)
    (line,) = ax.plot(steps, errors, marker="." if len(errors) < 30 else "")
    ax.set(
        xlabel="pass" if rows is None else "rows seen", ylabel="loss" if is_estimator else "error"
    )
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    if label is not None:
        line.set_label(plain(label))
        ax.legend()
    return ax


def elbow(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Draw an RBF estimator's k-means curve, and the number of centres that it chose.

    Parameters
    ----------
    estimator : RBFClassifier or RBFRegressor
        Fitted with `n_centers="elbow"` or `"auto"`.
    ax : Axes or None, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from kerceptron import RBFClassifier, plot
    >>> model = RBFClassifier(random_state=0).fit(*make_blobs(100, random_state=0))
    >>> plot.elbow(model).get_xlabel()
    'centres'
    """
    if (curve := getattr(estimator, "elbow_", None)) is None:
        raise ValueError("there is no elbow_: fit an RBF estimator with n_centers='elbow'")
    ax, chosen = axes(ax), estimator.n_centers_
    ax.plot(*np.transpose(curve), marker="o")
    ax.axvline(chosen, color="0.3", linestyle=":", label=f"chosen: {chosen} centres")
    ax.set(xlabel="centres", ylabel="k-means inertia")
    ax.legend()
    return ax
