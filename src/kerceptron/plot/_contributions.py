"""What each column adds to one prediction."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import sparse

from kerceptron._columns.sources import is_frame
from kerceptron._description import Array, WrongKindError, integer
from kerceptron._estimators.learner import Learner
from kerceptron._model import Model
from kerceptron.plot._canvas import axes, plain

_RISE, _FALL = "C3", "C0"
_LONGEST_LABEL = 40


def _one_row(learner: Learner, x: Any) -> tuple[Array, Any]:
    """The row's explanation, and its values by name or by position."""
    schema = learner.model.schema
    is_table = is_frame(x) or sparse.issparse(x) or getattr(x, "ndim", 1) == 2
    if not is_table and hasattr(x, "to_dict") and schema.is_named:
        x = x.to_dict()  # a Series
    read = learner.reader(x, not is_table)
    if (rows := read(schema).shape[0]) != 1:
        raise ValueError(f"x must be one row, not {rows:,}")
    if is_frame(x) and schema.is_named:
        names = getattr(x, "column_names", None) or x.columns
        x = {name: next(iter(x[name])) for name in names}
    elif not isinstance(x, Mapping):
        x = x.toarray().ravel() if sparse.issparse(x) else np.asarray(x, object).ravel()
    return learner.explain(read)[0], x


def _one_output(model: Model, shares: Array, output: Any) -> tuple[Array, str]:
    """Its shares, and what they add up to."""
    classes = model.targets.classes.tolist() if hasattr(model.targets, "classes") else None
    choices = classes or list(range(shares[0].size))
    if output is not None and output not in choices:
        raise ValueError(f"output must be one of {choices[:20]}, not {output!r}")
    if classes is None:
        name = "prediction" if len(choices) == 1 else f"prediction of target {output or 0}"
        name = f"logarithm of the {name}" if model.scaler.own_loss._has_log_link else name
        return shares.reshape(len(shares), -1)[:, choices.index(output or 0)], name
    if shares.ndim == 1:
        label = classes[1] if output is None else output
        return shares if label == classes[1] else -shares, f"log odds of {label}"
    index = int(shares.sum(axis=0).argmax()) if output is None else classes.index(output)
    return shares[:, index], f"logit of {classes[index]}"


def _label(model: Model, x: Any, j: int) -> str:
    names = model.schema.names
    value = x.get(names[j] if names else j) if isinstance(x, Mapping) else x[j]
    shown = f"{value:,.6g}" if isinstance(value, float | np.floating) else str(value)
    shown = "missing" if shown in ("None", "nan", "NaT", "<NA>") else " ".join(shown.split())
    text = f"{names[j] if names else f'column {j}'} = {shown}"
    return plain(text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…")


def contributions(
    model: Any, x: Any, *, output: Any = None, top: int = 10, ax: Axes | None = None
) -> Axes:
    """Draw one row's explanation, as steps from the base at the bottom to the prediction.

    Parameters
    ----------
    model : fitted MLK estimator, or one of `kerceptron.river`
    x : dict, sequence, or table of one row
    output : label, int or None, default=None
        Which class or target to draw. By default the first target, the second of two classes, or
        the likeliest of more.
    top : int, default=10
        The most columns that get a bar each. The others share one.
    ax : Axes or None, default=None
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from kerceptron import MLKRegressor, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = MLKRegressor(random_state=0).fit(X, y)
    >>> plot.contributions(model, X.iloc[0]).figure.savefig("patient.png")
    """
    top = integer("top", top)
    if not hasattr(model, "explain") or not hasattr(model, "__kerceptron_learner__"):
        raise WrongKindError(f"model must be an MLK estimator, not {type(model).__name__}")
    explanation, x = _one_row(learner := model.__kerceptron_learner__(), x)
    explanation, name = _one_output(model := learner.model, explanation, output)
    shares, base = explanation[:-1], explanation[-1]
    order = np.argsort(-np.abs(shares), kind="stable")
    shown, others = np.split(order, [min(top, int(np.count_nonzero(shares)) or 1)])
    labels, steps = [_label(model, x, j) for j in shown.tolist()], shares[shown]
    if len(others):
        labels.append(f"{len(others):,} other column{'s' * (len(others) > 1)}")
        steps = np.append(steps, shares[others].sum())
    labels, steps = labels[::-1], steps[::-1]
    ends, places = base + np.cumsum(steps), np.arange(len(steps))

    ax = axes(ax, (7.5, 1.6 + 0.35 * len(steps)))
    ax.use_sticky_edges = False  # so that the margins leave room for the numbers
    bars = ax.barh(places, steps, 0.7, ends - steps, color=np.where(steps > 0, _RISE, _FALL))
    digits = int(np.clip(2 - np.floor(np.log10(np.abs(steps).max(initial=0) or 1)), 0, 12))
    ax.bar_label(bars, [f"{step:+,.{digits}f}" for step in steps], padding=3, fontsize="small")
    ax.vlines(ends[:-1], places[:-1], places[1:], color="0.6", linewidth=0.8, zorder=0)
    for text, value, style in [("base", base, ":"), ("this row", explanation.sum(), "--")]:
        label = f"{text}: {value:,.{digits}f}"
        ax.axvline(value, color="0.4", linestyle=style, linewidth=1, label=label, zorder=0)
    ax.set_yticks(places, labels)
    ax.set_xlabel(plain(name))
    ax.margins(x=0.15)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax
