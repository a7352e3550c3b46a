"""The error of the last layer: δᴸ, equations 22 to 24 and their kin for other losses."""

import math

import numpy as np

from kerceptron._core import codes
from kerceptron._core.activations import pull_back_activation
from kerceptron._core.layout import Layer, Net
from kerceptron._core.linalg import dot
from kerceptron._jit.counting import each, packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import (
    copysign,
    filled,
    fma,
    if_less,
    load,
    magnitude,
    maximum,
    minimum,
    store,
    total,
)

WIDEST_LOG = 30.0  # a mean's logarithm is cut off here, so that it stays a float32
_STEEPEST = 1e4


@compiled
def loss_value(loss: int, parameter: float, prediction: float, target: float) -> float:
    """Of a loss for numbers. The prediction is after any link."""
    error = prediction - target
    if loss == codes.QUANTILE:
        return max((1.0 - parameter) * error, -parameter * error)
    if loss == codes.HUBER and abs(error) > parameter:
        return parameter * (2.0 * abs(error) - parameter)
    if loss != codes.TWEEDIE:
        return error * error
    mean, power = max(prediction, 1e-6 * target, 1e-150), parameter
    if power == 1:
        return 2.0 * (error + (target * math.log(target / mean) if target > 0 else 0.0))
    if power == 2:
        return 2.0 * (math.log(mean / target) + target / mean - 1.0)
    both = target ** (2.0 - power) / (1.0 - power) + mean ** (2.0 - power)
    return 2.0 * (both / (2.0 - power) - target * mean ** (1.0 - power) / (1.0 - power))


@compiled
def _slope(loss: int, parameter: float, output: float, target: float) -> tuple[float, float]:
    """The loss's derivative by an output, and how far that may move against it in one step."""
    if loss == codes.QUANTILE:  # a step that stopped at the target would shift the quantile
        return (output > target) - parameter, abs(output - target) + 1.0
    logarithm = min(max(output, -WIDEST_LOG), WIDEST_LOG)
    ratio = target * math.exp(-logarithm)
    slope = 2.0 * math.exp((2.0 - parameter) * logarithm) * (1.0 - ratio)
    return min(max(slope, -_STEEPEST), _STEEPEST), abs(math.log((2.0 * ratio + 1.0) / 3.0))


@compiled
def _error_by_unit(net: Net, last: Layer, weight: float) -> float:
    fall = 0.0
    for i in each(last.units):
        output, target = np.float64(last.passes.outputs[0, i]), np.float64(net.target[i])
        slope, reach = _slope(net.loss, net.loss_parameter, output, target)
        last.passes.delta[i] = weight * slope
        fall += weight * abs(slope) * reach
    return fall


@inlined
def output_error(net: Net, last: Layer, weight: float) -> float:
    """Set `passes.delta`. Returns the loss's linearised fall if the output went to the target."""
    loss = net.loss
    if loss in (codes.TWEEDIE, codes.QUANTILE):
        allowed_fall = _error_by_unit(net, last, weight)
        pull_back_activation(last)
        return allowed_fall
    parameter = net.loss_parameter
    softmax_entropy = loss == codes.CROSS_ENTROPY and last.activation == codes.SOFTMAX
    target_sum = dot(net.target, last.passes.ones, last.units) if softmax_entropy else 1.0
    fall = filled(last.passes.delta, 0.0)
    for i in packs(last.passes.delta, last.units):
        y, d = load(last.passes.outputs[0], i), load(net.target, i)
        error = y * target_sum - d
        if loss == codes.SQUARED:
            if net.widest_output:
                limited = minimum(1.0, maximum(-1.0, error))
                error = if_less(net.widest_output, magnitude(y), limited, error)
            gradient = error * 2.0
        elif loss == codes.CROSS_ENTROPY:
            gradient = error  # g′ cancels the logarithm's derivative
        elif loss == codes.HINGE:
            gradient = if_less(y * d, 1.0, 0.0 - d, 0.0)
        elif loss == codes.HUBER:
            gradient = minimum(parameter, maximum(-parameter, error)) * 2.0
        else:
            gradient = if_less(parameter, magnitude(error), copysign(1.0, error), 0.0)
        gradient *= weight
        store(last.passes.delta, i, gradient)
        fall = fma(gradient, error, fall)
    if loss == codes.CROSS_ENTROPY:
        # A softmax moves by at most half of what its sums do, and a sigmoid by a quarter.
        return total(fall) * (2.0 if softmax_entropy else 4.0)
    pull_back_activation(last)
    return total(fall)
