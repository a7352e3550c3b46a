"""One round: copies of a model learn a piece each, and their changes are averaged.

No layer gains, loses or reorders a support point during the rounds, so the copies can be averaged
slot by slot. A mean moves only as far as one copy does, and Nesterov's momentum makes up for that.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from kerceptron._columns.schema import state_of
from kerceptron._dask.shards import Shard
from kerceptron._description import Array
from kerceptron._estimators.passes import Passes
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._layers import AnyLayer, DualLayer
from kerceptron._model import Model
from kerceptron._model.keys import PER_KEY
from kerceptron._network import layer_state
from kerceptron._network.layer_state import State

# The rounds of a whole fit, by whether the partitions differ, and the limits on their length.
_ROUNDS = {False: 32, True: 320}
_FEWEST_ROWS, _MOST_ROWS = 32, 200_000
_PARAMETERS = ("coefficients", "bias", "support")
_MOST_MOMENTUM = 0.8


class Piece(NamedTuple):
    """Places `start` to `stop` of a walk through a shard, which has other strides in each pass."""

    shard: int
    start: int
    stop: int
    stride: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def rows(self, order: Array) -> Array:
        return order.take(np.arange(self.start, self.stop) * self.stride % len(order))


Round = list[Piece]


class Group(NamedTuple):
    """Shards that are in memory together, and the rounds that learn each of their rows once."""

    shards: list[int]
    rounds: list[Round]


def automatic_length(steps: int, parallel: int, partitions_differ: bool) -> int:
    rows = math.ceil(steps / parallel / _ROUNDS[partitions_differ])
    return min(max(rows, _FEWEST_ROWS), _MOST_ROWS)


def length(pieces: Round) -> int:
    """How far a round moves the learning rate's schedule."""
    return max(piece.size for piece in pieces)


def _stride(size: int, rng: np.random.Generator) -> int:
    """A step that visits every place once."""
    while math.gcd(stride := int(rng.integers(1, size + 1)), size) != 1:
        pass
    return stride


def _group(
    shards: list[int], sizes: Array, every: int, parallel: int, rng: np.random.Generator | None
) -> Group:
    """Each shard's pieces are spread evenly over the rounds, so a large one has more turns."""
    timed = []
    for place, shard in enumerate(shards):
        size = int(sizes[shard])
        count, stride = math.ceil(size / every), _stride(size, rng) if rng else 1
        for k in range(count):
            piece = Piece(shard, size * k // count, size * (k + 1) // count, stride)
            timed.append(((k + (place + 0.5) / len(shards)) / count, piece))
    pieces = [piece for _, piece in sorted(timed)]
    return Group(shards, [pieces[k : k + parallel] for k in range(0, len(pieces), parallel)])


def one_pass(
    sizes: Array, groups: int, every: int, parallel: int, rng: np.random.Generator | None
) -> list[Group]:
    """Without a generator, shards and rows keep their order."""
    order = rng.permutation(len(sizes)) if rng else np.arange(len(sizes))
    return [
        _group(shards.tolist(), sizes, every, parallel, rng)
        for shards in np.array_split(order, groups)
    ]


class Travelling:
    """What travels: the layers' states, with their scales folded in, and the errors on the way.

    It is a plain class because Dask takes tuples and dataclasses apart, looking for tasks.
    """

    def __init__(self, states: list[State], errors: Array, velocities: list[State] | None) -> None:
        self.states, self.velocities = states, velocities
        self.errors = errors  # the sums of the loss and of the squared error

    def __sizeof__(self) -> int:  # by which Dask weighs moving a model against moving rows
        return sum(map(sizeof, vars(self).values()))


class Setting(NamedTuple):
    """What stays the same over many rounds."""

    fitted: dict[str, Any]
    momentum: float
    by_size: bool  # see `skew.py`


def momentum(parallel: int, rounds: int) -> float:
    """At 1 − 1/k, the mean of k changes adds up to their sum. It needs rounds to settle in."""
    return max(0.0, min(_MOST_MOMENTUM, 1 - 1 / parallel, 1 - 1.5 / math.sqrt(rounds)))


def bare_state(fitted: Model) -> dict[str, Any]:
    """All that a piece needs. Its rows have their codes, and their keys' statistics."""
    state = fitted.state(checkpoint=False)
    keys = state["keys"] | {name: state["keys"][name][:0] for name in PER_KEY}
    return state | {"columns": state_of(fitted.schema, {}), "keys": keys, "monitor": None}


def folded_states(fitted: Model) -> list[State]:
    net = fitted.network
    pairs = zip(net.states(), net.layers, strict=True)
    return [layer_state.adapted(state, spec, net.dtype.name) for state, spec in pairs]


def learn(
    setting: Setting, model: Travelling, shard: Shard, piece: Piece, position: int
) -> Travelling:
    """Learn a piece from `position` in the schedule. The arguments stay as they are."""
    dtype = setting.fitted["network"]["dtype"]
    states = [
        {**state, "coefficients": state["coefficients"].astype(dtype)} for state in model.states
    ]
    network = {**setting.fitted["network"], "states": states, "rows_seen": position}
    fitted = Model.from_state({**setting.fitted, "network": network})
    rows = ScaledRows(fitted, shard.take(piece.rows(shard.order)))
    rng = np.random.default_rng([position, *piece]) if setting.by_size else None
    (done,) = Passes(rows, rng).run(fitted.network, 1, lambda _: None, setting.by_size)
    return Travelling(folded_states(fitted), piece.size * np.array(done.errors), None)


def _combine_layer(
    spec: AnyLayer, start: State, velocity: State, ends: list[State], shares: Array, beta: float
) -> tuple[State, State]:
    state, velocity = dict(start), dict(velocity)
    for name, old in start.items():
        if old.dtype.kind != "f":
            continue
        changes = (np.subtract(end[name], old, dtype=np.float64) for end in ends)
        change: Any = sum(share * each for share, each in zip(shares, changes, strict=True))
        if name in _PARAMETERS:
            velocity[name] = beta * velocity.get(name, 0) + change
            change = change + beta * velocity[name]
        state[name] = (old + change).astype(old.dtype)
    if isinstance(spec, DualLayer) and spec.support_rate > 0:
        state["diagonal"] = spec.kernel._diagonal(state["support"]).astype(state["diagonal"].dtype)
    return state, velocity


def combine(setting: Setting, start: Travelling, sizes: Array, *ends: Travelling) -> Travelling:
    """The next round's model, from copies of `start` that learned `sizes` rows."""
    specs, shares = setting.fitted["network"]["layers"], sizes / sizes.sum()
    states, velocities = [], []
    for index, spec in enumerate(specs):
        state, velocity = _combine_layer(
            spec,
            start.states[index],
            start.velocities[index] if start.velocities else {},
            [end.states[index] for end in ends],
            shares,
            setting.momentum,
        )
        states.append(state)
        velocities.append(velocity)
    return Travelling(states, sum((end.errors for end in ends), start.errors), velocities)
