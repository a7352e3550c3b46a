"""One row of training: Tables 1 and 2 of the paper."""

import math

from kerceptron._core import codes
from kerceptron._core.activations import pull_back_activation
from kerceptron._core.additive import commit_additive, forward_additive, plan_additive
from kerceptron._core.callbacks import PLAN, call_least_squares
from kerceptron._core.layout import Net
from kerceptron._core.linalg import all_below, rescale, squared_norm
from kerceptron._core.losses import output_error
from kerceptron._core.passes import backward, forward_row
from kerceptron._core.schedule import advance_clock, set_rate_factor
from kerceptron._core.slots import has_room
from kerceptron._core.update import (
    commit_dual,
    commit_explicit,
    limit_step,
    plan_step,
    remember_gradient,
)
from kerceptron._jit.counting import each
from kerceptron._jit.jit import inlined


@inlined
def _is_new(net: Net, weight: float) -> bool:
    """Whether the row counts towards the schedule's clock and the uses of keys."""
    return weight > 0 and not net.rehearses


@inlined
def _feed_forward(net: Net, is_new: bool) -> int:
    """The feedforward computation. Returns a status code."""
    for index in range(net.depth):
        layer = net.layers[index]
        net.failed_layer = index
        if layer.form == codes.GRAM and layer.count == layer.capacity:
            return codes.NEEDS_ROOM
        if layer.schedule.code != codes.CONSTANT and not set_rate_factor(layer, net):
            return codes.BAD_SCHEDULE
        if layer.form != codes.ADDITIVE:
            forward_row(layer)
        else:
            forward_additive(net, layer, 0)
            may_grow = is_new and layer.slots.grows and layer.update.learns
            if may_grow and not has_room(layer.slots, net.unseen_keys):
                return codes.NEEDS_ROOM
        if not all_below(layer.passes.sums[0], layer.units, codes.BOUND):
            return codes.DIVERGED
    return codes.DONE


@inlined
def _worth_a_step(net: Net, share: float) -> bool:
    """Whether to learn a row whose error is this share of a negligible one.

    The shares of skipped rows add up. The row that completes a whole one takes a step for them
    all, so that on average no error is lost, and small probabilities come out right.
    """
    net.next_skipped_error = net.skipped_error + share
    if net.next_skipped_error < 1:
        return False
    net.next_skipped_error -= 1
    last = net.layers[net.depth - 1]
    rescale(last.passes.delta, 1 / share, last.units)
    last.passes.squared_error /= share * share
    return True


@inlined
def _boost(net: Net) -> float:
    """Let some outputs learn faster than the others. Returns the factor on ‖δ‖²."""
    last = net.layers[net.depth - 1]
    before = last.passes.squared_error
    for i in each(last.units):
        last.passes.delta[i] *= net.boosts[i]
    last.passes.squared_error = squared_norm(last.passes.delta, last.units)
    return last.passes.squared_error / before


@inlined
def _backpropagate(net: Net, weight: float) -> float:
    """Find each layer's δ and step. Returns the share that "normalized" steps may take."""
    last = net.layers[net.depth - 1]
    allowed_fall = output_error(net, last, weight)
    last.passes.squared_error = squared_norm(last.passes.delta, last.units)
    size = math.sqrt(last.passes.squared_error)
    net.error_size = size / weight if weight > 0 else -1.0
    has_error = size != 0  # a NaN counts as one, so that the step's bounds refuse it
    net.next_skipped_error = net.skipped_error
    negligible = max(net.negligible_error, net.small_error) * weight
    if 0 < size < negligible:
        share = size / negligible
        has_error = _worth_a_step(net, share)
        allowed_fall /= share * share
    if has_error and net.has_boosts:
        allowed_fall *= _boost(net)

    planned_fall = 0.0
    for index in range(net.depth - 1, net.first_learner - 1, -1):
        layer = net.layers[index]
        update = layer.update
        update.takes_step = update.learns and has_error
        if update.rule == codes.RLS:  # even a row without an error makes it more certain
            update.takes_step = update.learns and weight > 0
        to_inputs = index > net.first_learner
        if has_error and (to_inputs or update.support_rate > 0):
            backward(layer, to_inputs)
        if has_error and to_inputs:
            below = net.layers[index - 1]
            pull_back_activation(below)
            below.passes.squared_error = squared_norm(below.passes.delta, below.units)
        if update.takes_step:
            if layer.form == codes.ADDITIVE:
                plan_additive(layer, last, net.overshoot * allowed_fall)
            fall = plan_step(layer, net.overshoot * allowed_fall)
            if update.rule == codes.NORMALIZED:
                planned_fall += fall
    return allowed_fall / planned_fall if planned_fall > allowed_fall else 1.0


@inlined
def _check_steps(net: Net, weight: float, allowed_share: float) -> int:
    """Give each step its final size, and see that it can be taken. Returns a status code."""
    for index in range(net.first_learner, net.depth):
        layer = net.layers[index]
        if not layer.update.takes_step:
            continue
        net.failed_layer = index
        is_rls = layer.update.rule == codes.RLS
        if is_rls or layer.budget.policy == codes.PROJECT:
            layer.rls.target, layer.rls.weight = net.target, weight
            status = call_least_squares(layer, PLAN, 0)
            if status != codes.DONE:
                return status
        if not (is_rls or limit_step(layer, allowed_share)):
            return codes.DIVERGED
    return codes.DONE


@inlined
def plan_row(net: Net, weight: float) -> int:
    """Compute every output, δ and step, changing nothing. Returns a status code."""
    status = _feed_forward(net, _is_new(net, weight))
    if status != codes.DONE:
        return status
    allowed_share = _backpropagate(net, weight)
    return _check_steps(net, weight, allowed_share)


@inlined
def commit_row(net: Net, weight: float) -> None:
    """The weight update. Every δ came from the weights as they were before this row."""
    net.rows_seen += 1 - net.rehearses
    net.skipped_error = net.next_skipped_error
    ends_batch = net.batch_size == 1 or net.rows_seen % net.batch_size == 0
    is_new = _is_new(net, weight)
    for index in range(net.depth):
        layer = net.layers[index]
        if layer.schedule.code == codes.ADAPTIVE_SCHEDULE and is_new:
            advance_clock(layer, net.error_size)
        if layer.update.takes_step and layer.update.rule == codes.ADAPTIVE:
            remember_gradient(layer)
        if layer.form == codes.GRAM:
            commit_dual(layer)
        elif layer.update.learns and layer.form == codes.ADDITIVE:
            commit_additive(net, layer, is_new)
        elif layer.update.learns:
            commit_explicit(layer, net.batch_size, ends_batch)
