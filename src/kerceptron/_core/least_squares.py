"""The parts of a step that belong to RLS and to the "project" policy.

Few networks use either, so this is an entry point of its own, which the step calls by its address.
"""

from typing import Any

from numba import types

from kerceptron._core import codes
from kerceptron._core.jit import entry_point, inlined
from kerceptron._core.layout import Layer, find_layer
from kerceptron._core.linalg import argmin, column_squares
from kerceptron._core.rls import commit_least_squares, drop_coordinate, plan_least_squares
from kerceptron._core.span import extend, find_coordinates, isolate, project_out

# Check the step and return a status code; take it; or hand a point's term to the others, and
# return the slot that it frees. That is the cheapest point if `SHED_CHEAPEST`.
PLAN, COMMIT, SHED, SHED_CHEAPEST = range(4)


@inlined
def _cheapest_to_project(layer: Layer) -> int:
    """Projection loses ‖α_j‖²/K⁻¹_jj of squared norm. RLS looks at the error at z_j instead."""
    span = layer.span
    inverse_diagonal = span.spare
    costs = layer.passes.spare
    column_squares(inverse_diagonal, span.factor, span.ones, layer.count + 1, 0, layer.count)
    column_squares(costs, layer.coefficients, layer.rounded_scale, layer.units, 0, layer.count)
    for j in range(layer.count):
        divisor = inverse_diagonal[j]
        costs[j] /= divisor * divisor if layer.update.rule == codes.RLS else divisor
    return argmin(costs, layer.count)


@entry_point(lambda real: (types.int64, real, types.int64, types.int64), returns=types.int64)
def least_squares(address: int, like: Any, task: int, slot: int) -> int:
    layer = find_layer(address, like)
    projects, is_rls = layer.budget.policy == codes.PROJECT, layer.update.rule == codes.RLS
    if task == PLAN:
        if projects and not find_coordinates(layer):
            return codes.INDEFINITE
        if is_rls and not plan_least_squares(layer, layer.rls.target, layer.rls.weight):
            return codes.DIVERGED
        return codes.DONE
    if task == COMMIT:
        if projects:
            extend(layer)
        if is_rls:
            commit_least_squares(layer)
        return codes.DONE
    slot = _cheapest_to_project(layer) if task == SHED_CHEAPEST else slot
    reflected = isolate(layer, slot)
    if is_rls:
        drop_coordinate(layer, reflected)
    project_out(layer, slot)
    return slot


_call = least_squares.caller()


@inlined
def call_least_squares(layer: Layer, task: int, slot: int) -> int:
    return _call(layer.span.code_address, layer, task, slot)
