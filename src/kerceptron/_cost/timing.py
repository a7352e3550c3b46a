"""One timed pass of one model over a stream, in stages that double the rows seen."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kerceptron._cost.models import Model
from kerceptron._cost.stream import Stream
from kerceptron._description import Array
from kerceptron._errors import DivergenceError
from kerceptron._network import Engine, Network, engine_of
from kerceptron._network.slices import slices

FIRST_STAGE = 32


class Stage(NamedTuple):
    seconds: float
    size: int
    bytes: int
    error: float


def stages(rows: int) -> list[range]:
    """Rows 0 to 32, 32 to 64, 64 to 128 and so on. A remainder too short to time is shared."""
    edges = [0, FIRST_STAGE if rows >= 2 * FIRST_STAGE else rows]
    while edges[-1] < rows:
        start = edges[-1]
        is_last_but_one = 2 * start < rows < 3 * start
        edges.append((start + rows) // 2 if is_last_but_one else min(2 * start, rows))
    return list(map(range, edges, edges[1:]))


def _time_stage(network: Engine, stream: Stream, stage: range, outputs: Array) -> float:
    """Seconds in the compiled loop. Checking rows and allocating room are left out."""
    network.reserve(stage.stop)
    no_weights = np.zeros(0)
    seconds = 0.0
    X, Y, out = (array[stage.start : stage.stop] for array in (stream.X, stream.Y, outputs))
    # An empty call takes the cache misses of the Python side, which would swamp a short stage.
    network.learn(X[:0], Y[:0], no_weights, 0)
    for part in slices(len(X), max(FIRST_STAGE, network.machine.rows_per_slice()), width=1):
        arguments = X[part], Y[part], no_weights, stage.start + part.start
        began = time.perf_counter()
        predicted = network.learn(*arguments)
        seconds += time.perf_counter() - began
        out[part] = predicted
    return seconds


def _started(model: Model, stream: Stream) -> Engine:
    """A network that is allocated and compiled, and has learned nothing."""
    network = Network([model.layer], dtype=stream.X.dtype, seed=0)
    network.learn(stream.X[:1], stream.Y[:1], sample_weight=0)
    return engine_of(network)


def timed_pass(
    model: Model, stream: Stream, plan: Sequence[range], max_seconds: float
) -> tuple[list[Stage], str]:
    """What was measured in each stage that was finished, and why the pass ended early, if so."""
    if model.refusal:
        return [], model.refusal
    try:
        network = _started(model, stream)
    except MemoryError as error:  # raised from the sizes, before any array is made
        return [], f"too large to build: {error}"
    except DivergenceError:
        return [], "diverged at row 0"
    done: list[Stage] = []
    outputs = np.empty_like(stream.Y)
    for stage in plan:
        if sum(earlier.seconds for earlier in done) > max_seconds:
            return done, f"stopped after max_seconds={max_seconds:g}"
        try:
            seconds = _time_stage(network, stream, stage, outputs)
        except DivergenceError as error:
            return done, f"diverged at row {error.row}"
        except MemoryError:
            return done, "too large to grow further"
        (state,) = network.states()
        held = sum(array.nbytes for array in state.values())
        done.append(
            Stage(seconds, len(state["coefficients"]), held, stream.error(outputs[: stage.stop]))
        )
    return done, ""
