"""An estimator's loop that leaves the network as it is: to predict, and at the end of `fit`."""

from numba import types

from kerceptron._core.answering import add_scales, answer_rows, identify, with_targets
from kerceptron._core.counting import each
from kerceptron._core.denormals import flush_denormals_for, restore_denormals
from kerceptron._core.jit import entry_point, inlined
from kerceptron._core.layout import Net, find_net
from kerceptron._core.loops import forget_sparse
from kerceptron._core.novelty import move_landmark
from kerceptron._core.served import note_row
from kerceptron._core.stream_state import (
    ANSWER,
    CALIBRATE,
    LEARN_SCALES,
    NOTE,
    PLACE_LANDMARKS,
    STRANGENESS,
    Stream,
    find_call,
    find_stream,
)
from kerceptron._core.views import length
from kerceptron._core.watching import keep_errors, learn_noise


@inlined
def _hand_over(stream: Stream, net: Net, r: int, task: int) -> None:
    """What `fit` does with row `r` of its table, whose earlier answer may be in `rows.served`."""
    rows = stream.rows
    if task == NOTE:
        note_row(stream.repeats, with_targets(stream, r, identify(stream, r)))
        return
    answer_rows(stream, net, r, 1, STRANGENESS if task == PLACE_LANDMARKS else ANSWER)
    if task == PLACE_LANDMARKS:
        move_landmark(stream.novelty, stream.scaled)
        return
    for i in each(length(stream.keys.priors)):
        stream.answers[i] = rows.served[r, i] if length(rows.served) else rows.out[r, i]
    if task == LEARN_SCALES:
        learn_noise(stream, net, rows.targets[r], 1.0)
    elif task == CALIBRATE:
        add_scales(stream, net, 0, rows.cells[r], stream.answer)
        keep_errors(stream, rows.targets[r], stream.answer, False)


@entry_point(lambda real: (types.int64, real, types.int64, types.int64, types.int64))
def answer_stream(
    address: int, like: float, net_address: int, call_address: int, task: int
) -> None:
    """The addresses are those of a `Stream`, a `Net` and a `Call`."""
    stream, net = find_stream(address, like), find_net(net_address, like)
    stream.rows, state = find_call(call_address, like), flush_denormals_for(net)
    count = length(stream.rows.cells)
    block = min(length(net.layers[0].passes.x), length(stream.slots)) if task < STRANGENESS else 1
    for start in range(0, count, block):
        if task > STRANGENESS:
            _hand_over(stream, net, start, task)
        else:
            answer_rows(stream, net, start, min(block, count - start), task)
    forget_sparse(net)
    restore_denormals(state)
