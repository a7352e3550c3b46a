"""A layer's state as plain arrays, free of padding and capacity: what is saved, grown and copied.

docs/file-format.md describes each array.
"""

from collections.abc import Sequence

import numpy as np

from kerceptron._checks import INDEFINITE, check_fits
from kerceptron._core import codes
from kerceptron._core.layout import Layer
from kerceptron._core.schedule import ERROR_VARIANCE, RECENT_ERROR, USUAL_ERROR
from kerceptron._description import Array
from kerceptron._layers import AnyLayer, DualLayer, Expansion, Weights
from kerceptron._network import additive, allocation
from kerceptron._network.design import resolved_policy
from kerceptron.updates import RLS

State = dict[str, Array]
_PER_UNIT = ("coefficients", "scale", "bias", "pending", "pending_bias", "solution")


def views(layer: Layer, spec: AnyLayer) -> State:
    """Each part of the state, as a view of the live arrays. Units are the last axis."""
    update, budget = layer.update, layer.budget
    count, units = layer.count, layer.units
    views = {
        "coefficients": layer.coefficients[:, :count].T,
        "scale": layer.scale,
        "bias": layer.bias[:units],
    }
    if isinstance(spec, DualLayer):
        views["support"] = layer.points[:, :count].T
        views["diagonal"] = budget.diagonal[:count]
        views["births"] = budget.births[:count]
    else:
        views.update(spec.features._views(layer))
    if layer.form == codes.ADDITIVE:
        views.update(additive.views(layer))
    if update.rule == codes.ADAPTIVE:
        views["gradient_sizes"] = update.gradient_sizes
    if layer.schedule.code == codes.ADAPTIVE_SCHEDULE:
        views["clock"] = layer.schedule.clock
    if update.delays:
        views["pending"] = update.pending[:, :count].T
        views["pending_bias"] = update.pending_bias[:units]
    if budget.policy == codes.PROJECT:
        views["factor"] = layer.span.factor[1 : count + 1, :count]
    if update.rule == codes.RLS:
        views["covariance"] = layer.rls.covariance[: count + 1, : count + 1]
        views["solution"] = layer.rls.solution[:, : count + 1].T
    return views


def export(layer: Layer, spec: AnyLayer, with_keys: bool = True) -> State:
    live = views(layer, spec)
    if layer.form == codes.ADDITIVE and not with_keys:
        live = additive.keyless(live)
    state = {name: view.copy() for name, view in live.items()}
    if "births" in state:  # only their order matters
        state["births"] = np.argsort(np.argsort(state["births"]))
    return state


def restore(layer: Layer, spec: AnyLayer, state: State, *, whole: bool = False) -> None:
    """Fill a new layer. With `whole`, the state comes from outside and must be exactly right."""
    live = views(layer, spec)
    if whole:
        _check(state, live)
    for name in live.keys() & state.keys():
        live[name][...] = state[name]
    layer.rounded_scale[: len(layer.scale)] = layer.scale
    if layer.form == codes.ADDITIVE:
        additive.index(layer.slots)


def _check(state: State, views: State) -> None:
    if state.keys() != views.keys():
        raise ValueError(f"a layer has the arrays {sorted(state)}, not {sorted(views)}")
    for name, view in views.items():
        array = state[name]
        if array.shape != view.shape or array.dtype.name != view.dtype.name:
            found, wanted = f"{array.dtype}{array.shape}", f"{view.dtype}{view.shape}"
            raise ValueError(f"a layer's {name} is {found}, not {wanted}")
        if not np.isfinite(array).all():
            raise ValueError(f"a layer's {name} is not finite")
    if not np.all((state["scale"] > 0) & (state["scale"] <= 1)):
        raise ValueError("a layer's scale is not in (0, 1]")
    births = np.sort(state.get("births", np.arange(0)))
    if not np.array_equal(births, np.arange(len(births))):
        raise ValueError("a layer's births are not an order of its points")


def parameters(state: State, spec: AnyLayer) -> Expansion | Weights:
    if additive.map_of(spec):
        return additive.parameters(state, spec)
    coefficients = state["coefficients"] * state["scale"]
    bias = state["bias"] if spec.bias else None
    if isinstance(spec, DualLayer):
        return Expansion(state["support"], coefficients, bias)
    return Weights(coefficients, bias)


def from_parameters(
    init: Expansion | Weights, spec: AnyLayer, inputs: int, dtype: str, path_units: int
) -> State:
    """The state of a layer that has learned nothing but `init`."""
    bias = np.zeros(spec.units) if init.bias is None else init.bias
    if isinstance(spec, DualLayer):
        assert isinstance(init, Expansion)
        state = {"support": init.support, "coefficients": init.coefficients, "bias": bias}
        state["diagonal"] = spec.kernel._diagonal(init.support)
    elif additive.map_of(spec):
        assert isinstance(init, Weights)
        state = additive.from_parameters(init, path_units)
    else:
        assert isinstance(init, Weights)
        state = {"coefficients": init.matrix, "bias": bias, **spec.features._constants(inputs)}
    if any(np.abs(array).max(initial=0) > np.finfo(dtype).max for array in state.values()):
        raise ValueError(f"the starting parameters are too large for {dtype}")
    return with_span(state, spec, dtype)


def with_span(state: State, spec: AnyLayer, dtype: str) -> State:
    """Add what "project" and RLS keep, if the layer needs it and the state lacks it."""
    solution = state["coefficients"]
    if isinstance(spec, DualLayer) and resolved_policy(spec) == "project" and "factor" not in state:
        support = state["support"].astype(dtype).astype(np.float64)
        what = f"The inverse Gram matrix of {len(support):,} points"
        check_fits(48 * len(support) ** 2, what, "Prune with policy='merge' first.")
        gram = spec.kernel._gram(support, support)
        gram += np.diag(np.maximum(allocation.NUGGET[dtype] * gram.diagonal(), 1e-30))
        try:
            root = np.linalg.cholesky(gram)
        except np.linalg.LinAlgError as error:
            raise ValueError(INDEFINITE) from error
        state, solution = {**state, "factor": np.linalg.inv(root)}, root.T @ solution
    if isinstance(spec.update, RLS) and "solution" not in state:
        state = {**state, "solution": np.vstack([state["bias"], solution])}
    return state


def adapted(state: State, spec: AnyLayer, dtype: str) -> State:
    """The same function, ready for other options. The scales are folded into the coefficients."""
    coefficients = state["coefficients"] * state["scale"]
    state = {**state, "coefficients": coefficients, "scale": np.ones_like(state["scale"])}
    for name in state.keys() & {"pending", "pending_bias"}:  # a frozen unit must not coast
        state[name] = state[name] * np.greater(spec.learning_rate, 0)
    return with_span(state, spec, dtype)


def with_new_units(state: State, count: int) -> State:
    """More units at the end, with zero weights."""
    grown = dict(state)
    for name in state.keys() & _PER_UNIT:
        padding = [(0, 0)] * (state[name].ndim - 1) + [(0, count)]
        grown[name] = np.pad(state[name], padding, "edge" if name == "scale" else "constant")
    return grown


def with_mapped_outputs(
    states: list[State], specs: Sequence[AnyLayer], factors: Array, offsets: Array
) -> list[State]:
    """Change states in place, so that each output is `factors` times what it was + `offsets`."""
    first, last = states[0], states[-1]
    for name in last.keys() & {"coefficients", "bias", "pending", "pending_bias", "solution"}:
        last[name] *= factors
    last["bias"] += offsets
    if "solution" in last:
        last["solution"][0] += offsets
    if additive.path_units(specs):
        first["coefficients"][:, specs[0].units :] *= factors
        first["bias"][specs[0].units :] *= factors
    change = float(factors.mean()) or 1.0
    for clock in (state["clock"] for state in states if "clock" in state):
        clock[[RECENT_ERROR, USUAL_ERROR, ERROR_VARIANCE]] *= [change, change, change**2]
    return states
