"""Holding a support set to its budget: which term goes, and what becomes of it."""

from kerceptron._core import codes
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import argmin, column_squares
from kerceptron._core.merge import merge
from kerceptron._core.rls import drop_coordinate
from kerceptron._core.simd import lanes, load, store
from kerceptron._core.span import isolate, project_out


@inlined
def spreads(layer: Layer) -> bool:
    """Whether a new term would be spread over the points, and not appended."""
    return layer.policy == codes.SPREAD and layer.count >= layer.size


@compiled
def refresh_norms(layer: Layer, start: int, stop: int) -> None:
    """Each term's squared norm, ‖α_j‖²·k(z_j, z_j), for slots start to stop.

    A decay that all units share is left out: it keeps the order, so the norms stay valid.
    """
    norms, scale = layer.norms, layer.rounded_scale if layer.uneven_decay else layer.ones
    column_squares(norms, layer.coefficients, scale, layer.units, start, stop)
    for j in range(start & -lanes(norms), stop, lanes(norms)):
        store(norms, j, load(norms, j) * load(layer.diagonal, j))


@compiled
def take_oldest_slot(layer: Layer) -> int:
    """The slot of the oldest point, which the caller then drops."""
    slot = layer.last_dropped_slot + 1 if layer.last_dropped_slot + 1 < layer.count else 0
    if layer.births[slot] != layer.last_dropped_birth + 1:  # the slots are no longer a ring
        for j in range(layer.count):
            if layer.births[j] < layer.births[slot]:
                slot = j
    layer.last_dropped_slot, layer.last_dropped_birth = slot, layer.births[slot]
    return slot


@compiled
def _cheapest_to_project(layer: Layer) -> int:
    """Projection loses ‖α_j‖²/K⁻¹_jj of squared norm. RLS looks at the error at z_j instead."""
    inverse_diagonal, costs = layer.spare64, layer.spare
    column_squares(inverse_diagonal, layer.factor, layer.ones64, layer.count + 1, 0, layer.count)
    column_squares(costs, layer.coefficients, layer.rounded_scale, layer.units, 0, layer.count)
    for j in range(layer.count):
        divisor = inverse_diagonal[j]
        costs[j] /= divisor * divisor if layer.update == codes.RLS else divisor
    return argmin(costs, layer.count)


@inlined
def _next_to_go(layer: Layer) -> int:
    """The slot that the budget wants removed next, or −1."""
    over = layer.count > layer.size
    if over and layer.policy == codes.OLDEST:
        return take_oldest_slot(layer)
    if over and layer.policy == codes.PROJECT:
        return _cheapest_to_project(layer)
    if layer.count == 0 or not (over or layer.tolerance > 0):
        return -1
    if layer.norms_stale:
        refresh_norms(layer, 0, layer.count)
        layer.norms_stale = 0
    slot = argmin(layer.norms, layer.count)
    tolerance = layer.tolerance if layer.uneven_decay else layer.tolerance / layer.scale[0]
    return slot if over or layer.norms[slot] < tolerance * tolerance else -1


@compiled
def prune_one(layer: Layer, just_appended: bool) -> bool:
    """Remove one term if the budget asks for it. Returns whether it did."""
    slot, last = _next_to_go(layer), layer.count - 1
    if slot < 0:
        return False
    if layer.policy in (codes.MERGE, codes.SPREAD) and last > 0:
        slot, kept = merge(layer, slot, just_appended and layer.count > layer.size)
        refresh_norms(layer, kept, kept + 1)
    elif layer.policy == codes.PROJECT:
        reflected = isolate(layer, slot)
        if layer.update == codes.RLS:
            drop_coordinate(layer, reflected)
        project_out(layer, slot)
        layer.norms_stale = 1
    if slot != last:
        for i in range(layer.inputs):
            layer.points[i, slot] = layer.points[i, last]
        for i in range(layer.units):
            layer.coefficients[i, slot] = layer.coefficients[i, last]
        layer.norms[slot], layer.diagonal[slot] = layer.norms[last], layer.diagonal[last]
        layer.births[slot] = layer.births[last]
    layer.count = last
    return True
