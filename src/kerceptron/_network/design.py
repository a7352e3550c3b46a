"""All that describes a network before it has seen a row: its checks, and what "auto" means."""

import bisect
import dataclasses
import math
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from kerceptron import kernels
from kerceptron._description import AUTO, WrongKindError, choice, integer
from kerceptron._layers import (
    AnyLayer,
    Budget,
    DualLayer,
    ExplicitLayer,
)
from kerceptron._network.additive import map_of, path_units
from kerceptron.features import Identity, Monomials
from kerceptron.losses import _NAMED, _Loss
from kerceptron.updates import RLS, Momentum

PROBES = 32  # random rows, on which a kernel or a map is measured
_UNBOUNDED = "identity", "relu"
USUAL_RATE = 0.1  # for a row of norm 1, on which a step then corrects a fifth of the error
Loss = str | _Loss


def form_of(spec: AnyLayer) -> Any:
    return spec.kernel if isinstance(spec, DualLayer) else spec.features


def degree_of(spec: AnyLayer) -> int:
    return getattr(form_of(spec), "degree", 1)


def implied_inputs(spec: AnyLayer) -> int | None:
    """The input width that a layer's `init` or feature map fixes, if one does."""
    if isinstance(spec, DualLayer):
        if spec.init is not None:
            return int(spec.init.support.shape[1])
        return spec.units if spec.residual else None
    if spec.init is not None and isinstance(spec.features, Identity | Monomials):
        size = len(spec.init.matrix)
        return bisect.bisect_left(range(size + 1), size, lo=1, key=spec.features._size)
    return spec.units if spec.residual else spec.features._inputs()


def check_widths(specs: Sequence[AnyLayer], inputs: int | None) -> None:
    for index, spec in enumerate(specs):
        implied = implied_inputs(spec)
        if None not in (implied, inputs) and implied != inputs:
            raise ValueError(f"layer {index} is made for {implied} inputs, but it gets {inputs}")
        if spec.residual and implied != spec.units:
            raise ValueError(f"layer {index} is residual, so it needs as many inputs as units")
        width = implied if inputs is None else inputs
        if isinstance(spec, ExplicitLayer) and spec.init is not None:
            if width is None and map_of(spec):
                return
            size = spec.features._size(1 if width is None else width)
            size += 0 if spec.init.keys is None else len(spec.init.keys)
            if len(spec.init.matrix) != size:
                raise ValueError(
                    f"layer {index}: init has {len(spec.init.matrix)} rows, "
                    f"but {spec.features!r} gives {size} features"
                )
        inputs = spec.units


def _refusals(
    layer: AnyLayer, is_first: bool, is_last: bool, loss: Any, batch_size: int
) -> Iterator[tuple[bool, str]]:
    dual = layer if isinstance(layer, DualLayer) else None
    budget = dual.budget if dual and isinstance(dual.budget, Budget) else Budget(1)
    moves = dual is not None and dual.support_rate > 0
    rls = isinstance(layer.update, RLS)
    momentum = isinstance(layer.update, Momentum)
    plain_explicit = isinstance(layer, ExplicitLayer) and (layer.update == "sgd" or momentum)
    is_additive = map_of(layer) is not None
    yield from [
        (
            is_additive and (not is_first or layer.residual),
            "features.Additive is for the first layer, which cannot be residual",
        ),
        (
            is_additive and (rls or momentum or batch_size > 1),
            "features.Additive steps only the weights that are on, which Momentum, RLS and "
            "batch_size above 1 cannot",
        ),
        (
            is_last and getattr(layer, "linear_path", None) is not None,
            "a linear path leads past a later layer, so the last one cannot have it",
        ),
        (
            momentum and dual is not None,
            "Momentum is for explicit layers: a dual layer has no fixed weights to give a velocity",
        ),
        (
            batch_size > 1 and not plain_explicit,
            "batch_size above 1 is for explicit layers with update='sgd' or Momentum",
        ),
        (
            rls and not (is_last and layer.activation == "identity" and loss == "squared"),
            "RLS is for a last layer with identity activation and squared loss",
        ),
        (
            rls and bool(np.any(layer.regularization)),
            "RLS has its own ridge, so it takes no regularization",
        ),
        (
            rls
            and (layer.learning_rate not in (0, USUAL_RATE, AUTO) or layer.schedule is not None),
            "RLS chooses its own steps, so it takes no schedule, and no learning_rate but 0",
        ),
        (
            rls and (budget.policy != "auto" or budget.tolerance > 0),
            "RLS prunes by its own rule, so its budget takes a size, but no policy or tolerance",
        ),
        (
            rls and layer.residual,
            "RLS fits the targets by the kernel alone, so it excludes residual=True",
        ),
        (
            moves and (rls or budget.policy == "project"),
            "support_rate excludes RLS and 'project', whose inverse Gram matrix needs fixed points",
        ),
        (
            moves and dual is not None and isinstance(dual.kernel, kernels.Custom),
            "support_rate needs a kernel of a distance or a product: use Radial, not Custom",
        ),
        (
            is_last and loss == "cross_entropy" and layer.activation not in ("sigmoid", "softmax"),
            "loss='cross_entropy' needs a last layer with activation 'sigmoid' or 'softmax'",
        ),
    ]


def check_combinations(layers: Sequence[AnyLayer], loss: Any, batch_size: int) -> None:
    last = layers[-1]
    if path_units(layers) and (isinstance(last.update, RLS) or last.residual):
        raise ValueError("a linear path cannot lead to a last layer with RLS or residual=True")
    for index, layer in enumerate(layers):
        is_last = index == len(layers) - 1
        for refused, reason in _refusals(layer, index == 0, is_last, loss, batch_size):
            if refused:
                raise ValueError(f"layer {index}: {reason}")


def resolved_policy(layer: DualLayer) -> str | None:
    """The policy that a layer runs. RLS shares the bookkeeping of "project"."""
    if isinstance(layer.update, RLS):
        return "project"
    if not isinstance(layer.budget, Budget):
        return None
    if layer.budget.policy != "auto":
        return layer.budget.policy
    # A product kernel has no near neighbours to merge with, but often a small span instead.
    is_product = isinstance(layer.kernel, kernels.Polynomial | kernels.Linear)
    return "project" if is_product and layer.support_rate == 0 else "merge"


class Design(NamedTuple):
    layers: tuple[AnyLayer, ...]
    loss: Loss
    batch_size: int
    dtype: np.dtype[Any]
    seed: int

    def with_layer(self, index: int, **changes: Any) -> "Design":
        layers = list(self.layers)
        layers[index] = dataclasses.replace(layers[index], **changes)
        return checked_design(layers, *self[1:])


def _automatic_rate(spec: AnyLayer, inputs: int) -> float:
    if isinstance(spec.update, RLS) or (isinstance(spec, DualLayer) and spec.update == "adaptive"):
        return USUAL_RATE  # these rules measure the row themselves
    probes = np.random.default_rng(0).standard_normal((PROBES, inputs))
    with np.errstate(all="ignore"):
        if isinstance(spec, DualLayer):
            norms = spec.kernel._diagonal(probes)
        else:
            norms = spec.features._squared_norms(probes)
    norm = float(np.clip(np.nan_to_num(np.abs(norms).mean()), 1, 1e30))
    if isinstance(spec.update, Momentum):
        return USUAL_RATE * (1 - spec.update.beta) / norm
    return USUAL_RATE / (math.sqrt(norm) if spec.update == "adaptive" else norm)


def resolved(design: Design, inputs: int) -> Design:
    """With numbers in place of every "auto"."""
    specs: list[AnyLayer] = []
    inner = len(design.layers) - 2
    stacked = sum(degree_of(x) > 1 and x.activation in _UNBOUNDED for x in design.layers[:-1])
    for spec in design.layers:
        name = "kernel" if isinstance(spec, DualLayer) else "features"
        # Unbounded polynomials multiply their degrees, so each must bend less.
        flatness = max(stacked * degree_of(spec) * (degree_of(spec) - 1), 1)
        if (form := form_of(spec)._for(flatness * inputs)) is not form_of(spec):
            spec = dataclasses.replace(spec, **{name: form})
        if spec.learning_rate == AUTO:
            is_limited = spec.update == "sgd" and design.batch_size == 1
            update = "normalized" if is_limited else spec.update
            rate = _automatic_rate(spec, inputs)
            if spec.activation == "sigmoid" and len(specs) <= inner:
                rate *= 4  # its slope is at most a quarter
            if 0 < len(specs) <= inner:  # the steps of all these add up
                rate /= math.sqrt(inner)
            spec = dataclasses.replace(spec, learning_rate=rate, update=update)
        specs.append(spec)
        inputs = spec.units
    return design._replace(layers=tuple(specs))


def checked_design(
    layers: Iterable[AnyLayer], loss: Loss, batch_size: int, dtype: Any, seed: int | None
) -> Design:
    specs = tuple(layers) if isinstance(layers, Iterable) else ()
    if not specs or not all(isinstance(spec, AnyLayer) for spec in specs):
        raise WrongKindError(
            f"layers must be a list of one or more DualLayer or ExplicitLayer, not {layers!r}"
        )
    if not isinstance(loss, _Loss):
        choice("loss", loss, _NAMED, "one of kerceptron.losses")
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    dtype = np.dtype(choice("dtype", name, ("float32", "float64")))
    batch_size = integer("batch_size", batch_size)
    seed = secrets.randbits(32) if seed is None else integer("seed", seed, 0, math.inf)
    check_combinations(specs, loss, batch_size)
    check_widths(specs, None)
    return Design(specs, loss, batch_size, dtype, seed)
