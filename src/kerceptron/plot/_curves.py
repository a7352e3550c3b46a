"""Curves: of the error along the rows, of k-means, and of a comparison of costs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from kerceptron._checks import numeric
from kerceptron._cost.study import (
    ERROR_NAMES,
    CostComparison,
    Row,
    by_setting,
    last_stages,
    main_rival,
    middle,
)
from kerceptron._description import Array, WrongKindError, integer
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


def _setting(comparison: CostComparison, setting: int) -> tuple[list[Row], str]:
    """The measured rows of one kernel and width, and their title."""
    if not isinstance(comparison, CostComparison):
        raise WrongKindError(f"comparison must come from compare_cost, not {type(comparison)}")
    settings = by_setting(comparison.rows)
    rows = settings[integer("setting", setting, 0, len(settings) - 1)]
    title = f"{rows[0]['kernel']}, {rows[0]['inputs']} inputs"
    return [row for row in rows if row["rows_seen"]], title


def _grouped(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


def _form_colours(rows: list[Row]) -> dict[str, str]:
    return {form: f"C{i - 1}" if i else "k" for i, form in enumerate(_grouped(rows, "form"))}


def _column(rows: list[Row], name: str) -> Array:
    return np.array([row[name] for row in rows])


def _plain_log_labels(*axes: Any) -> None:
    """Matplotlib's own, such as 3×10⁻¹, run into each other on a narrow range."""
    for axis in axes:
        spans_decades = axis.get_data_interval().max() > 30 * axis.get_minpos()
        axis.set_major_locator(ticker.LogLocator(subs=(1,) if spans_decades else (1, 2, 5)))
        axis.set_major_formatter("{x:,.10g}")
        axis.set_minor_formatter(ticker.NullFormatter())


def cost_curves(comparison: CostComparison, *, setting: int = 0, ax: Axes | None = None) -> Axes:
    """Draw time a row against rows seen, with the repeats' spread as a band, and the crossover.

    Parameters
    ----------
    comparison : CostComparison
        From `compare_cost`.
    setting : int, default=0
        Which kernel and width, if it was given several.
    ax : Axes or None, default=None
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> from kerceptron import compare_cost, kernels, plot
    >>> comparison = compare_cost(kernel=kernels.Polynomial(2), rows=100, budgets=())
    >>> plot.cost_curves(comparison).get_ylabel()
    'µs a row'
    """
    rows, title = _setting(comparison, setting)
    ax = axes(ax, (8.5, 4.8))
    for form, colour in _form_colours(rows).items():
        models = _grouped(_grouped(rows, "form")[form], "model")
        for strength, (name, stages) in zip(
            np.linspace(1, 0.35, len(models))[::-1], models.items(), strict=True
        ):
            seen, shade = list(map(middle, stages)), colors.to_rgba(colour, strength)
            ax.plot(seen, _column(stages, "microseconds"), marker=".", color=shade, label=name)
            spread = _column(stages, "fastest"), _column(stages, "slowest")
            ax.fill_between(seen, *spread, color=colour, alpha=0.1, linewidth=0)
    if (rival := main_rival(rows)) and (row := rival["crossover"]):
        label = f"dual dearer than\n{rival['model']}\nfrom row {row:,}"
        ax.axvline(row, color="0.3", linestyle=":", label=label)
    ax.set(xscale="log", yscale="log", xlabel="rows seen", ylabel="µs a row")
    _plain_log_labels(ax.xaxis, ax.yaxis)
    ax.set_title(title, fontsize="medium")
    if rows:
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def error_against_cost(
    comparison: CostComparison, *, setting: int = 0, ax: Axes | None = None
) -> Axes:
    """Draw each model's error against its time a row at the end, with a line for each form.

    Each point shows its size. A model that ended early is left out: its error is on fewer rows.

    Parameters
    ----------
    comparison : CostComparison
        From `compare_cost`.
    setting : int, default=0
        Which kernel and width, if it was given several.
    ax : Axes or None, default=None
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> from kerceptron import compare_cost, kernels, plot
    >>> comparison = compare_cost(kernel=kernels.Polynomial(2), rows=100, budgets=())
    >>> plot.error_against_cost(comparison).get_xlabel()
    'µs a row'
    """
    rows, title = _setting(comparison, setting)
    ax, colours = axes(ax), _form_colours(rows)
    finished = [row for row in last_stages(rows) if not row["note"]]
    for form, models in _grouped(finished, "form").items():
        models.sort(key=lambda row: row["size"])
        times, errors = _column(models, "microseconds"), _column(models, "error")
        spread = times - _column(models, "fastest"), _column(models, "slowest") - times
        ax.errorbar(times, errors, xerr=spread, marker="o", color=colours[form], label=form)
        for model, place in zip(models, zip(times, errors, strict=True), strict=True):
            style: dict[str, Any] = {"fontsize": "x-small", "color": colours[form]}
            ax.annotate(f"{model['size']:,}", place, (3, 5), textcoords="offset points", **style)
    ax.set(xscale="log", xlabel="µs a row", ylabel=ERROR_NAMES[comparison.task])
    _plain_log_labels(ax.xaxis)
    ax.set_title(title, fontsize="medium")
    ax.margins(0.1)
    if finished:
        ax.legend(fontsize="small")
    return ax
