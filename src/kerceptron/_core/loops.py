"""The loops over rows: all that Python calls. `address` is that of a `Net`."""

from typing import Any

from numba import types
from numpy.typing import NDArray

from kerceptron._core import codes
from kerceptron._core.activations import pull_back_activation
from kerceptron._core.additive import accepts, forward_additive, pull_back_additive
from kerceptron._core.budget import prune_one
from kerceptron._core.layout import Layer, Net, find_net
from kerceptron._core.linalg import all_below
from kerceptron._core.passes import backward, forward_block, forward_row
from kerceptron._core.step import commit_row, plan_row
from kerceptron._jit.denormals import flush_denormals_for, restore_denormals
from kerceptron._jit.jit import array_type, caller, entry_point, inlined
from kerceptron._jit.structs import Vector
from kerceptron._jit.views import length

Array = NDArray[Any]


def _rows(real: Any) -> Any:
    return array_type(real, 2, readonly=True)


@inlined
def _forward(net: Net) -> None:
    for index in range(net.depth):
        layer = net.layers[index]
        if layer.form == codes.ADDITIVE:
            forward_additive(net, layer, 0)
        else:
            forward_row(layer)


@inlined
def _is_valid(first: Layer, x: Vector, bound: float) -> bool:
    if first.form == codes.ADDITIVE:
        return accepts(first, x, bound)
    return all_below(x, first.inputs, bound)


@inlined
def select_sparse(net: Net, row: int) -> None:
    if net.has_sparse_rows:
        net.sparse_start = net.sparse_starts[row]
        net.sparse_stop = net.sparse_starts[row + 1]


@inlined
def forget_sparse(net: Net) -> None:
    net.has_sparse_rows = net.sparse_start = net.sparse_stop = 0


@entry_point(lambda real: (types.int64, real, types.float64), returns=types.int64)
def step_row(address: int, like: float, weight: float) -> int:
    """Learn the row in the first layer's input and `net.target`. Returns a status code.

    Every loop calls this one copy of the step, having flushed denormals. The last layer's sums
    and outputs stay as they were predicted before learning.
    """
    net = find_net(address, like)
    status = plan_row(net, weight)
    if status == codes.DONE:
        commit_row(net, weight)
    return status


@entry_point(
    lambda real: (types.int64, real, types.int64, types.int64, types.int64),
    returns=types.int64,
)
def forward_rows(address: int, like: float, start: int, count: int, depth: int) -> int:
    """Take a block of rows from the first layer's input through `depth` layers.

    Every loop calls this one copy, having flushed denormals. `start` is the block's first row
    among the sparse ones.
    """
    net = find_net(address, like)
    first = net.layers[0]
    is_additive = first.form == codes.ADDITIVE
    for r in range(count if is_additive else 0):
        select_sparse(net, start + r)
        forward_additive(net, first, r)
    for index in range(int(is_additive), depth):
        forward_block(net.layers[index], count)
    return codes.DONE


call_step = caller(step_row.arguments)
call_forward = caller(forward_rows.arguments)


@inlined
def _learn(net: Net, X: Array, Y: Array, weights: Array, out: Array) -> int:
    first = net.layers[0]
    x = first.passes.x[0]
    target = net.target
    outputs = net.layers[net.depth - 1].passes.outputs[0]
    for r in range(X.shape[0]):
        for i in range(X.shape[1]):
            x[i] = X[r, i]
        select_sparse(net, r)
        valid = _is_valid(first, x, codes.BOUND)
        for i in range(Y.shape[1]):
            target[i] = d = Y[r, i]
            valid &= net.lowest_target <= d <= net.highest_target and abs(d) >= net.least_target
        net.status = codes.BAD_ROW
        if valid:
            weight = weights[r] if weights.shape[0] else 1.0
            net.status = call_step(net.step_address, net, weight)
        if net.status != codes.DONE:
            return r
        for i in range(out.shape[1]):
            out[r, i] = outputs[i]
    return X.shape[0]


@entry_point(
    lambda real: (
        types.int64,
        _rows(real),
        _rows(real),
        array_type(types.float64, 1, readonly=True),
        array_type(real, 2),
    )
)
def learn_rows(address: int, X: Array, Y: Array, weights: Array, out: Array) -> int:
    """Learn until the rows end, or one cannot be learned. Returns how many were.

    In the second case, `net.status` says why. No weights at all stand for weights of 1.
    """
    net = find_net(address, X)
    state = flush_denormals_for(net)
    learned = _learn(net, X, Y, weights, out)
    forget_sparse(net)
    restore_denormals(state)
    return learned


@inlined
def _predict(net: Net, X: Array, out: Array, depth: int, activated: int) -> bool:
    first = net.layers[0]
    last = net.layers[depth - 1]
    inputs = first.passes.x
    results = last.passes.outputs if activated else last.passes.sums
    for start in range(0, X.shape[0], length(inputs)):
        count = min(length(inputs), X.shape[0] - start)
        for r in range(count):
            for i in range(X.shape[1]):
                inputs[r, i] = X[start + r, i]
            if not _is_valid(first, inputs[r], codes.INFINITY):
                return False
        call_forward(net.forward_address, net, start, count, depth)
        for r in range(count):
            for i in range(out.shape[1]):
                out[start + r, i] = results[r, i]
    return True


@entry_point(lambda real: (types.int64, _rows(real), array_type(real, 2), types.int64, types.int64))
def predict_rows(address: int, X: Array, out: Array, depth: int, activated: int) -> bool:
    """Write the outputs, or the sums, of layer `depth − 1`. Returns whether X was all finite."""
    net = find_net(address, X)
    state = flush_denormals_for(net)
    was_finite = _predict(net, X, out, depth, activated)
    forget_sparse(net)
    restore_denormals(state)
    return was_finite


@entry_point(lambda real: (types.int64, _rows(real), array_type(real, 3)))
def jacobian_rows(address: int, X: Array, out: Array) -> None:
    """One backward pass for each output."""
    net = find_net(address, X)
    first = net.layers[0]
    last = net.layers[net.depth - 1]
    state = flush_denormals_for(net)
    for r in range(X.shape[0]):
        for i in range(first.inputs):
            first.passes.x[0, i] = X[r, i]
        _forward(net)
        for output in range(last.units):
            for i in range(last.units):
                last.passes.delta[i] = i == output
            for index in range(net.depth - 1, -1, -1):
                layer = net.layers[index]
                pull_back_activation(layer)
                if layer.form == codes.ADDITIVE:
                    pull_back_additive(layer, last)
                else:
                    backward(layer, True)
            for i in range(first.inputs):
                out[r, output, i] = first.passes.input_errors[i]
    restore_denormals(state)


@entry_point(lambda real: (types.int64, real, types.int64, types.int64))
def prune_layer(address: int, like: float, index: int, most: int) -> bool:
    """Remove up to `most` terms of a layer. Returns whether it is then within its budget."""
    net = find_net(address, like)
    layer = net.layers[index]
    state = flush_denormals_for(net)
    removed = 0
    while removed < most and prune_one(layer, False):
        removed += 1
    restore_denormals(state)
    return removed < most
