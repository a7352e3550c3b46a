"""Pictures of what a model has learned."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot, ticker
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import KDTree

from kerceptron import features
from kerceptron._checks.arrays import check_within, matrix, numeric
from kerceptron._description import Array, WrongKindError, integer
from kerceptron._estimators.base import model_of, reader
from kerceptron._estimators.mlk.base import MLK, explained
from kerceptron._inputs.sources import is_frame
from kerceptron._layers import DualLayer, Expansion, ExplicitLayer, Weights
from kerceptron._network import Network, engine_of
from kerceptron._network.additive import map_of

_REACH, _STEPS = 5.0, 301  # of the grid on which an additive layer is inverted
_RISE, _FALL = "C3", "C0"
_LONGEST_LABEL = 40


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def plain(text: str) -> str:
    """Text that matplotlib will not take for a formula."""
    return text.replace("$", r"\$")


def _through_additive_layer(network: Network, points: Array) -> Array | None:
    """The pairs of scaled numbers whose outputs come nearest to `points`."""
    additive = map_of(network.layers[0])
    if not additive or additive.categorical or additive.sparse or engine_of(network).inputs != 2:
        return None
    axis = np.linspace(-_REACH, _REACH, _STEPS)
    pairs = np.column_stack([np.repeat(axis, _STEPS), np.tile(axis, _STEPS)])
    outputs = network.activations(pairs)[0]
    return pairs[KDTree(outputs).query(points)[1]]


def _through_linear_layers(network: Network, points: Array, depth: int) -> Array | None:
    """The inputs that the first `depth` layers send to `points`, if those layers are linear."""
    for index in reversed(range(depth)):
        layer, weights = network.layers[index], network.parameters(index)
        if map_of(layer):
            return _through_additive_layer(network, points)
        is_linear = isinstance(layer, ExplicitLayer) and layer.features == features.Identity()
        if not (is_linear and layer.activation == "identity"):
            return None
        assert isinstance(weights, Weights)
        offset = 0.0 if weights.bias is None else weights.bias
        points = (points - offset) @ np.linalg.pinv(weights.matrix)
    return points


def _network_points(network: Network) -> tuple[Array | None, str]:
    """The first support points, centres or landmarks of the network, in its inputs' space."""
    for index, layer in enumerate(network.layers):
        if isinstance(layer, DualLayer) and network.support_sizes[index]:
            expansion = network.parameters(index)
            assert isinstance(expansion, Expansion)
            return _through_linear_layers(network, expansion.support, index), "support points"
        if isinstance(layer, ExplicitLayer):
            if isinstance(layer.features, features.RadialBasis):
                return _through_linear_layers(network, layer.features.centers, index), "centres"
            if isinstance(layer.features, features.Nystroem):
                return _through_linear_layers(network, layer.features.landmarks, index), "landmarks"
    return None, ""


def model_points(model: Any) -> tuple[Array | None, str]:
    if hasattr(model, "centers_"):
        return model.centers_, "centres"
    if isinstance(model, Network):
        return _network_points(model)
    points, name = _network_points(model.network_) if hasattr(model, "network_") else (None, "")
    return None if points is None else model_of(model).scaler.raw(points), name


def grid_around(shown: Array, resolution: int) -> tuple[Array, Array]:
    low, high = shown.min(axis=0), shown.max(axis=0)
    margin = np.where(high > low, 0.1 * (high - low), 1.0)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, resolution).T)
    return across, up


def outputs_on(model: Any, grid: Array) -> tuple[Array, Array | None]:
    """The model's values on the grid, and the class of each column if it is a classifier."""
    if isinstance(model, Network):
        outputs = model.predict(grid)
        if outputs.shape[1] > 1:
            return outputs, np.arange(outputs.shape[1])
        if model.layers[-1].activation == "sigmoid":
            return np.hstack([1 - outputs, outputs]), np.arange(2)
        return outputs, None
    rows: Any = grid
    if hasattr(model, "feature_names_in_"):
        import pandas

        rows = pandas.DataFrame(grid, columns=model.feature_names_in_)
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows), model.classes_
    outputs = numeric("the prediction", model.predict(rows)).reshape(len(grid), -1)
    if outputs.shape[1] > 1:
        raise ValueError(f"a surface shows one target, but the model has {outputs.shape[1]}")
    return outputs, None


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


def _draw_classes(ax: Axes, across: Array, up: Array, scores: Array) -> Array:
    """Shade each place in its likeliest class's colour, paler where the runner-up is close."""
    count = scores.shape[-1]
    palette = colormaps["tab10"] if count <= 10 else colormaps["turbo"].resampled(count)
    shades, winner = palette(np.arange(count))[:, :3], scores.argmax(axis=-1)
    ranked = np.sort(scores, axis=-1)
    lead = np.clip(ranked[..., -1] - (ranked[..., -2] if count > 1 else 0), 0, 1)
    picture = 1 - (0.08 + 0.32 * lead[..., None]) * (1 - shades[winner])
    ax.pcolormesh(across, up, picture, shading="nearest", rasterized=True)
    for index in np.unique(winner)[:-1]:
        rivals = np.delete(scores, index, axis=-1).max(axis=-1)
        ax.contour(across, up, scores[..., index] - rivals, [0], colors="0.3", linewidths=0.8)
    return shades


def _class_numbers(y: Array, classes: Array) -> list[int]:
    if y.ndim == 2:  # a network's targets: one column, or one for each class
        y = y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0]
    numbers = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := set(y.tolist()) - numbers.keys():
        raise ValueError(f"y holds {unknown.pop()!r}, but the model's classes are {list(numbers)}")
    return [numbers[label] for label in y.tolist()]


def decision_surface(
    model: Any,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    points: bool = True,
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Draw the output of a model with two inputs, around some rows.

    Each class gets a colour, paler where the runner-up is close, and a regression a colour scale.

    Parameters
    ----------
    model : fitted estimator or Network
        A network counts as a classifier if it has several outputs, or one sigmoid.
    X : array-like of shape (rows, 2)
        The rows, which are drawn too.
    y : array-like or None, default=None
        Their targets, to colour them by.
    points : bool, default=True
        Whether to ring the support points, centres or landmarks. Those behind a linear layer are
        mapped back to the raw inputs. Those behind a nonlinear one have no place in the plane.
    resolution : int, default=200
        The cells along each axis.
    ax : Axes or None, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from kerceptron import DualLayer, Network, kernels, plot
    >>> X, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> net = Network([DualLayer(1, kernels.Gaussian(2.0), budget=4)])
    >>> before = net.learn(X * 50, xor * 50)
    >>> plot.decision_surface(net, X, xor, resolution=50).figure.savefig("xor.png")
    """
    if not hasattr(model, "predict"):
        raise WrongKindError(f"model must be a fitted estimator or a Network, not {model!r}")
    rows = matrix("X", X, 2).astype(np.float64)
    complete = np.asarray(~np.isnan(rows).any(axis=1))
    check_within("X", np.where(complete[:, None], rows, 0), np.finfo(np.float64).max)
    if not complete.any():
        raise ValueError("X has no complete row, so there is no region to draw")
    if y is not None and np.shape(y)[:1] != (len(rows),):
        raise ValueError(f"y has shape {np.shape(y)}, but X has {len(rows)} rows")
    across, up = grid_around(rows[complete], integer("resolution", resolution, 2, 2000))
    outputs, classes = outputs_on(model, np.column_stack([across.ravel(), up.ravel()]))
    outputs = outputs.reshape(*across.shape, -1)
    if y is not None:
        y = np.asarray(y)
        y = numeric("y", y).ravel() if classes is None else np.array(_class_numbers(y, classes))

    ax = axes(ax)
    if classes is None:
        mesh = ax.pcolormesh(across, up, outputs[..., 0], shading="nearest", rasterized=True)
        fill = "0.4" if y is None else mesh.to_rgba(y)
    else:
        shades = _draw_classes(ax, across, up, outputs)
        fill = "0.4" if y is None else shades[y]
    size = np.clip(8000 / len(rows), 13, 50)
    ax.scatter(rows[:, 0], rows[:, 1], s=size, c=fill, edgecolors="white", linewidths=0.3, zorder=2)
    rings, name = model_points(model) if points else (None, "")
    if rings is not None:
        label = f"{len(rings):,} {name}"
        ax.scatter(
            rings[:, 0],
            rings[:, 1],
            s=2 * size + 50,
            facecolors="none",
            edgecolors="k",
            label=label,
            zorder=3,
        )
        ax.legend(loc="upper right")
    ax.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
    if (names := getattr(X, "columns", None)) is not None:
        ax.set(xlabel=plain(str(names[0])), ylabel=plain(str(names[1])))
    return ax


def elbow(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Draw an RBF estimator's k-means curve, and the number of centres that it chose.

    Parameters
    ----------
    estimator : RBFClassifier or RBFRegressor
        Fitted with `n_centers="auto"`.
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
        raise ValueError("there is no elbow_: fit an RBF estimator with n_centers='auto'")
    ax, chosen = axes(ax), estimator.n_centers_
    ax.plot(*np.transpose(curve), marker="o")
    ax.axvline(chosen, color="0.3", linestyle=":", label=f"chosen: {chosen} centres")
    ax.set(xlabel="centres", ylabel="k-means inertia")
    ax.legend()
    return ax


def _one_row(model: Any, x: Any) -> tuple[Array, Any]:
    """The row's explanation, and its values by name or by position."""
    is_table = is_frame(x) or sparse.issparse(x) or getattr(x, "ndim", 1) == 2
    if not is_table and hasattr(x, "to_dict") and hasattr(model, "feature_names_in_"):
        x = x.to_dict()  # a Series
    read = reader(model, x, not is_table)
    if (rows := read(model_of(model).columns).shape[0]) != 1:
        raise ValueError(f"x must be one row, not {rows:,}")
    if is_frame(x) and hasattr(model, "feature_names_in_"):
        names = getattr(x, "column_names", None) or x.columns
        x = {name: next(iter(x[name])) for name in names}
    elif not isinstance(x, Mapping):
        x = x.toarray().ravel() if sparse.issparse(x) else np.asarray(x, object).ravel()
    return explained(model, read)[0], x


def _one_output(model: Any, shares: Array, output: Any) -> tuple[Array, str]:
    """Its shares, and what they add up to."""
    classes = model.classes_.tolist() if hasattr(model, "classes_") else None
    choices = classes or list(range(shares[0].size))
    if output is not None and output not in choices:
        raise ValueError(f"output must be one of {choices[:20]}, not {output!r}")
    if classes is None:
        name = "prediction" if len(choices) == 1 else f"prediction of target {output or 0}"
        name = f"logarithm of the {name}" if model_of(model).scaler.own_loss._has_log_link else name
        return shares.reshape(len(shares), -1)[:, choices.index(output or 0)], name
    if shares.ndim == 1:
        label = classes[1] if output is None else output
        return shares if label == classes[1] else -shares, f"log odds of {label}"
    index = int(shares.sum(axis=0).argmax()) if output is None else classes.index(output)
    return shares[:, index], f"logit of {classes[index]}"


def _label(model: Any, x: Any, j: int) -> str:
    names = model_of(model).columns.names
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

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from kerceptron import MLKRegressor, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> model = MLKRegressor(random_state=0).fit(X, y)
    >>> plot.contributions(model, X.iloc[0]).figure.savefig("patient.png")
    """
    top = integer("top", top)
    if hasattr(model, "__kerceptron_estimator__"):  # a River model
        model = model.__kerceptron_estimator__()
    if not isinstance(model, MLK):
        raise WrongKindError(f"model must be an MLK estimator, not {type(model).__name__}")
    explanation, x = _one_row(model, x)
    explanation, name = _one_output(model, explanation, output)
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
