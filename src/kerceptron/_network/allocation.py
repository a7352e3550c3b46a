"""From a layer's description to its `Layer`: the options as codes, and every array sized."""

import functools
import math

import numpy as np

from kerceptron._checks import check_fits, user_functions
from kerceptron._core import codes
from kerceptron._core.layout import Layer
from kerceptron._core.update import BIAS_SHARE
from kerceptron._description import Array
from kerceptron._jit.simd import PACK_BYTES
from kerceptron._jit.structs import padded_zeros
from kerceptron._layers import ACTIVATIONS, POLICIES, UPDATES, AnyLayer, Budget, DualLayer
from kerceptron._network.design import resolved_policy
from kerceptron.schedules import _Schedule
from kerceptron.updates import RLS, Momentum

NO_SIZE = 2**62
BUDGET_ADVICE = "Give the layer a budget, such as budget=256, or a smaller one."
# What span.py adds to k(x, x), relative to it: well above the Gram row's rounding error.
NUGGET = {"float32": 1e-4, "float64": 1e-8}


def budget_size(spec: DualLayer) -> int:
    return spec.budget.size or NO_SIZE if isinstance(spec.budget, Budget) else NO_SIZE


def row_room(spec: AnyLayer, inputs: int, count: int) -> int:
    """How long a row the layer's arrays hold. A support set gets room to double."""
    if isinstance(spec, DualLayer):
        return max(count + 1, min(budget_size(spec) + 1, max(2 * count, 264)))
    return spec.features._room(inputs)


def keeps_square(spec: AnyLayer) -> bool:
    """Whether the layer keeps a matrix of the row's length squared."""
    if isinstance(spec, DualLayer):
        return resolved_policy(spec) == "project"
    return isinstance(spec.update, RLS) or spec.features._keeps_square()


def check_room(spec: AnyLayer, inputs: int, room: int, x: Array) -> None:
    has_points = isinstance(spec, DualLayer) or spec.features._columns(inputs) > 0
    size = room * (has_points * inputs + 2 * spec.units + 2 * len(x) + 10) * x.itemsize
    size += 16 * room * room * keeps_square(spec)
    if isinstance(spec, DualLayer):
        check_fits(size, f"A support set with room for {room:,} points", BUDGET_ADVICE)
    else:
        advice = "Use fewer features, or a DualLayer with a budget."
        check_fits(size, f"The {room:,} features of {spec.features!r}", advice)


def allocate(spec: AnyLayer, inputs: int, count: int, x: Array, input_errors: Array) -> Layer:
    """A layer of `count` points or features, all zero, that reads `x` and reports its errors."""
    room = row_room(spec, inputs, count)
    check_room(spec, inputs, room, x)
    layer = Layer()
    layer.inputs = inputs
    layer.units = spec.units
    layer.count = count
    layer.capacity = room
    layer.activation = ACTIVATIONS[spec.activation]
    layer.passes.x = layer.passes.shortcut = x
    layer.is_residual = layer.has_shortcut = int(spec.residual)
    layer.passes.input_errors = input_errors
    _allocate_scratch(layer)
    if isinstance(spec, DualLayer):
        layer.form = codes.GRAM
        _allocate_function(layer, room)
        spec.kernel._install(layer)
    else:
        layer.features.columns = spec.features._columns(inputs)
        _allocate_function(layer, layer.features.columns)
        spec.features._install(layer)
    if layer.kernel.code == codes.GAUSSIAN:  # it is its own slope
        layer.passes.slopes = layer.passes.unwhitened
    if layer.kernel.gamma > float(np.finfo(x.dtype).max) / 2:
        raise ValueError(f"a gamma of {layer.kernel.gamma:g} is too large for {x.dtype}")
    _set_update(layer, spec)
    _set_schedule(layer, spec)
    if isinstance(spec, DualLayer):
        _set_budget(layer, spec)
    if layer.budget.policy == codes.PROJECT or layer.update.rule == codes.RLS:
        _allocate_least_squares(layer)
    return layer


def _allocate_function(layer: Layer, columns: int) -> None:
    zeros, room = functools.partial(padded_zeros, layer.passes.x.dtype), layer.capacity
    layer.points = zeros(columns, layer.inputs)
    layer.features.column_constants = zeros(room)
    layer.coefficients = zeros(room, layer.units)
    layer.bias = zeros(layer.units)
    layer.scale = np.ones(layer.units)
    layer.rounded_scale = zeros(layer.units)
    layer.rounded_scale[:] = 1


def _allocate_scratch(layer: Layer) -> None:
    passes, kernel = layer.passes, layer.kernel
    zeros = functools.partial(padded_zeros, passes.x.dtype)
    block = len(passes.x)
    # A map may write a whole pack from any place in its row.
    room = layer.capacity + PACK_BYTES // passes.x.itemsize
    passes.measures, passes.rows = zeros(room, block), zeros(room, block)
    passes.unwhitened = passes.rows[0]
    passes.slopes, passes.row_errors, passes.spare = (zeros(room) for _ in range(3))
    passes.sums, passes.outputs = zeros(layer.units, block), zeros(layer.units, block)
    passes.delta, passes.spare_units = zeros(layer.units), zeros(layer.units)
    passes.spare_point = zeros(layer.inputs)
    passes.ones = zeros(max(room, layer.units, layer.inputs))
    passes.ones[:] = 1
    kernel.pair_measures, kernel.pair_values, kernel.pair_slopes = (zeros(1) for _ in range(3))


def _set_update(layer: Layer, spec: AnyLayer) -> None:
    update, dtype = layer.update, layer.points.dtype
    update.steps = padded_zeros(dtype, spec.units)
    update.rate = padded_zeros(dtype, spec.units)
    update.rate[: spec.units] = spec.learning_rate
    update.learns = int(update.rate.any())
    update.highest_rate = float(update.rate.max())
    update.gradient_sizes = np.zeros(2)
    layer.has_bias = int(spec.bias)
    update.bias_share = float(spec.bias)
    if spec.update == "adaptive" and isinstance(spec, DualLayer):
        update.bias_share *= BIAS_SHARE
    if isinstance(spec, DualLayer) and update.learns:
        update.support_rate = spec.support_rate
    if isinstance(spec.update, RLS):
        update.rule = codes.RLS
        layer.rls.ridge = spec.update.ridge
        layer.rls.forgetting = spec.update.forgetting
    elif isinstance(spec.update, Momentum):
        update.rule = codes.SGD
        update.momentum = spec.update.beta
    else:
        update.rule = UPDATES[spec.update]


def set_decay(layer: Layer, spec: AnyLayer) -> None:
    """2μλ for each unit, and after those the decay of a linear path's sums."""
    update, rates = layer.update, np.empty(len(layer.scale))
    rates[: spec.units] = 2 * np.multiply(spec.learning_rate, spec.regularization)
    rates[spec.units :] = getattr(getattr(spec, "linear_path", None), "decay", 0.0)
    highest = rates.max()
    update.decay_rate, update.decays = rates, int(highest > 0)
    update.uneven_decay = int(rates.min() < highest)
    layer.schedule.highest_factor = 1 / highest if highest else math.inf


def delay_steps(layer: Layer) -> None:
    """Make room for the steps that momentum and mini-batches gather."""
    update = layer.update
    update.delays = 1
    update.pending = padded_zeros(layer.passes.x.dtype, layer.capacity, layer.units)
    update.pending_bias = padded_zeros(layer.passes.x.dtype, layer.units)


def _set_schedule(layer: Layer, spec: AnyLayer) -> None:
    schedule = layer.schedule
    schedule.code = codes.CONSTANT
    schedule.factor = schedule.time_scale = 1.0
    schedule.clock = np.zeros(5)
    if isinstance(spec.schedule, _Schedule):
        spec.schedule._install(layer)
    elif spec.schedule is not None:
        schedule.code = codes.CUSTOM_SCHEDULE
        with user_functions().compiling(spec.schedule):
            schedule.callback = user_functions().schedule_function(spec.schedule).address


def _set_budget(layer: Layer, spec: DualLayer) -> None:
    budget, policy = layer.budget, resolved_policy(spec)
    budget.policy = POLICIES[policy] if policy else codes.NO_BUDGET
    budget.size = budget_size(spec)
    budget.tolerance = spec.budget.tolerance if isinstance(spec.budget, Budget) else 0.0
    budget.diagonal = padded_zeros(layer.points.dtype, layer.capacity)
    budget.norms = padded_zeros(layer.points.dtype, layer.capacity)
    budget.norms_stale = True
    budget.births = np.arange(layer.capacity, dtype=np.int64)
    budget.appended = layer.count
    budget.last_dropped_birth = -2  # no point follows it, so the first drop searches


def _allocate_least_squares(layer: Layer) -> None:
    span, rls = layer.span, layer.rls
    zeros, size = functools.partial(padded_zeros, np.float64), layer.capacity + 1
    span.coordinates, span.reflector, span.spare = (zeros(size) for _ in range(3))
    if layer.form == codes.GRAM:
        span.nugget = NUGGET[layer.passes.x.dtype.name]
        span.ones = np.ones(size)
        span.factor = zeros(size, size)
    if layer.update.rule == codes.RLS:
        rls.gain = zeros(size)
        rls.innovations = zeros(layer.units)
        rls.solution = zeros(size, layer.units)
        rls.covariance = zeros(size, size)
        np.fill_diagonal(rls.covariance, 1)
