"""Holding a support set to its budget: which term goes, and what becomes of it."""

import math

from kerceptron._core import codes
from kerceptron._core.callbacks import SHED, SHED_CHEAPEST, call_least_squares
from kerceptron._core.codes import TINY
from kerceptron._core.gram import gram_row, is_radial, measure
from kerceptron._core.layout import Layer
from kerceptron._core.linalg import argmin, column_squares
from kerceptron._core.passes import measured_columns
from kerceptron._jit.counting import each, packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import lanes, load, maximum, store

# The "merge" policy: a term is projected onto its nearest neighbour, in O(B). Folding term g into
# term n sets α_n += α_g k(z_g, z_n) / k(z_n, z_n). That loses ‖term‖² sin²θ of squared norm, where
# θ is the angle between the two points in feature space.


@compiled
def _neighbour(layer: Layer, gone: int, count: int) -> tuple[int, float, float]:
    """From the Gram row of slot `gone`: its neighbour, the share it gets, and the loss."""
    budget = layer.budget
    row, costs = layer.passes.rows[0], layer.passes.measures[0]
    if not is_radial(layer):
        for j in packs(row, count):
            k = load(row, j)
            store(costs, j, (0.0 - k) * (k / maximum(load(budget.diagonal, j), TINY)))
    costs[gone] = math.inf
    kept = argmin(costs, count)
    share = row[kept] / max(budget.diagonal[kept], TINY)
    cosine_squared = share * row[kept] / max(budget.diagonal[gone], TINY)
    return kept, share, budget.norms[gone] * (1.0 - cosine_squared)


@compiled
def merge(layer: Layer, smallest: int, just_appended: bool) -> tuple[int, int]:
    """Fold the term just appended, unless that loses more than the whole of the smallest term.

    Otherwise fold the smallest. Returns the slot to be freed, and the slot that took its term.
    """
    passes = layer.passes
    gone = layer.count - 1
    kept = 0
    share = 0.0
    loss = math.inf
    if just_appended:  # the forward pass left its Gram row
        kept, share, loss = _neighbour(layer, gone, gone)
    if not (just_appended and smallest == gone) and layer.budget.norms[smallest] < loss:
        gone = smallest
        z = passes.spare_point
        measures = passes.measures[0]
        for i in each(layer.inputs):
            z[i] = layer.points[i, gone]
        measure(layer, z, measures, measured_columns(layer))
        gram_row(layer, z, measures, passes.rows[0])
        kept, share, loss = _neighbour(layer, gone, layer.count)
    if math.isfinite(share):
        for i in each(layer.units):
            layer.coefficients[i, kept] += share * layer.coefficients[i, gone]
    return gone, kept


@inlined
def spreads(layer: Layer) -> bool:
    """Whether a new term would be spread over the points, and not appended."""
    return layer.budget.policy == codes.SPREAD and layer.count >= layer.budget.size


@compiled
def refresh_norms(layer: Layer, start: int, stop: int) -> None:
    """Each term's squared norm, ‖α_j‖²·k(z_j, z_j), for slots start to stop.

    A decay that all units share is left out: it keeps the order, so the norms stay valid.
    """
    norms = layer.budget.norms
    scale = layer.rounded_scale if layer.update.uneven_decay else layer.passes.ones
    column_squares(norms, layer.coefficients, scale, layer.units, start, stop)
    if layer.kernel.has_unit_diagonal:
        return
    for j in range(start & -lanes(norms), stop, lanes(norms)):
        store(norms, j, load(norms, j) * load(layer.budget.diagonal, j))


@compiled
def take_oldest_slot(layer: Layer) -> int:
    """The slot of the oldest point, which the caller then drops."""
    budget = layer.budget
    slot = budget.last_dropped_slot + 1 if budget.last_dropped_slot + 1 < layer.count else 0
    if budget.births[slot] != budget.last_dropped_birth + 1:  # the slots are no longer a ring
        for j in range(layer.count):
            if budget.births[j] < budget.births[slot]:
                slot = j
    budget.last_dropped_slot = slot
    budget.last_dropped_birth = budget.births[slot]
    return slot


@inlined
def _next_to_go(layer: Layer) -> int:
    """The slot that the budget wants removed next, or −1."""
    budget = layer.budget
    over = layer.count > budget.size
    if over and budget.policy == codes.OLDEST:
        return take_oldest_slot(layer)
    if over and budget.policy == codes.PROJECT:
        return 0  # `least_squares` chooses
    if layer.count == 0 or not (over or budget.tolerance > 0):
        return -1
    if budget.norms_stale:
        refresh_norms(layer, 0, layer.count)
        budget.norms_stale = False
    slot = argmin(budget.norms, layer.count)
    tolerance = budget.tolerance if layer.update.uneven_decay else budget.tolerance / layer.scale[0]
    return slot if over or budget.norms[slot] < tolerance * tolerance else -1


@compiled
def prune_one(layer: Layer, just_appended: bool) -> bool:
    """Remove one term if the budget asks for it. Returns whether it did."""
    budget = layer.budget
    slot = _next_to_go(layer)
    last = layer.count - 1
    if slot < 0:
        return False
    if budget.policy in (codes.MERGE, codes.SPREAD) and last > 0:
        slot, kept = merge(layer, slot, just_appended and layer.count > budget.size)
        refresh_norms(layer, kept, kept + 1)
    elif budget.policy == codes.PROJECT:
        slot = call_least_squares(layer, SHED_CHEAPEST if layer.count > budget.size else SHED, slot)
        budget.norms_stale = True
    if slot != last:
        for i in each(layer.inputs):
            layer.points[i, slot] = layer.points[i, last]
        for i in each(layer.units):
            layer.coefficients[i, slot] = layer.coefficients[i, last]
        budget.norms[slot] = budget.norms[last]
        budget.diagonal[slot] = budget.diagonal[last]
        budget.births[slot] = budget.births[last]
    layer.count = last
    return True
