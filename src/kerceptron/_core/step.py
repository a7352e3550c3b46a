"""One row of training: Tables 1 and 2 of the paper."""

import math

from kerceptron._core import codes
from kerceptron._core.activations import pull_back_activation
from kerceptron._core.adaptive import remember_gradient
from kerceptron._core.backward import backward
from kerceptron._core.forward import forward_row
from kerceptron._core.jit import inlined
from kerceptron._core.layout import Net
from kerceptron._core.linalg import all_below, dot
from kerceptron._core.losses import output_error
from kerceptron._core.rls import plan_least_squares
from kerceptron._core.schedule import advance_clock, set_rate_factor
from kerceptron._core.span import find_coordinates
from kerceptron._core.update import commit_dual, commit_explicit, limit_step, plan_step


@inlined
def plan_row(net: Net, weight: float) -> int:
    """Compute every output, δ and step, changing nothing. Returns a status code."""
    for index in range(net.depth):  # feedforward computation
        layer, net.failed_layer = net.layers[index], index
        if layer.form == codes.GRAM and layer.count == layer.capacity:
            return codes.NEEDS_ROOM
        if layer.schedule != codes.CONSTANT and not set_rate_factor(layer, net.rows_seen):
            return codes.BAD_SCHEDULE
        forward_row(layer)
        if not all_below(layer.sums[0], layer.units, codes.BOUND):
            return codes.DIVERGED

    last = net.layers[net.depth - 1]
    allowed_fall, planned_fall = output_error(net, last, weight), 0.0
    last.squared_error = dot(last.delta, last.delta, last.units)
    size = math.sqrt(last.squared_error)
    net.error_size = size / weight if weight > 0 else -1.0
    has_error = not size <= net.negligible_error * weight
    for index in range(net.depth - 1, net.first_learner - 1, -1):  # backpropagation of error
        layer = net.layers[index]
        layer.takes_step = layer.learns and has_error
        if layer.update == codes.RLS:  # even a row without an error makes it more certain
            layer.takes_step = layer.learns and weight > 0
        to_inputs = index > net.first_learner
        if has_error and (to_inputs or layer.support_rate > 0):
            backward(layer, to_inputs)
        if to_inputs and has_error:
            below = net.layers[index - 1]
            pull_back_activation(below)
            below.squared_error = dot(below.delta, below.delta, below.units)
        if layer.takes_step:
            fall = plan_step(layer, net.leeway * allowed_fall)
            planned_fall += fall if layer.update == codes.NORMALIZED else 0.0

    allowed_share = allowed_fall / planned_fall if planned_fall > allowed_fall else 1.0
    for index in range(net.first_learner, net.depth):
        layer, net.failed_layer = net.layers[index], index
        if layer.takes_step and layer.policy == codes.PROJECT and not find_coordinates(layer):
            return codes.INDEFINITE
        if layer.takes_step and layer.update == codes.RLS:
            if not plan_least_squares(layer, net.target, weight):
                return codes.DIVERGED
        elif layer.takes_step and not limit_step(layer, allowed_share):
            return codes.DIVERGED
    return codes.DONE


@inlined
def commit_row(net: Net) -> None:
    """The weight update. Every δ came from the weights as they were before this row."""
    net.rows_seen += 1
    ends_batch = net.batch_size == 1 or net.rows_seen % net.batch_size == 0
    for index in range(net.depth):
        layer = net.layers[index]
        if layer.schedule == codes.REWINDING and net.error_size >= 0:
            advance_clock(layer, net.error_size)
        if layer.takes_step and layer.update == codes.ADAPTIVE:
            remember_gradient(layer)
        if layer.form == codes.GRAM:
            commit_dual(layer)
        elif layer.learns:
            commit_explicit(layer, net.batch_size, ends_batch)
