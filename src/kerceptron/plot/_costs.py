"""Pictures of a comparison of costs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes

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
from kerceptron.plot._canvas import axes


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

    Returns
    -------
    Axes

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

    Returns
    -------
    Axes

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
