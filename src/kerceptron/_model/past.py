"""A copy of the network and its scales from a while ago, which gives the bands of late answers.

The network itself cannot show that. Within a few rows it takes in a surprise that many share, such
as a day's weather, and its errors on the others are then far smaller than those that were served.
"""

import copy
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import numpy as np

from kerceptron._core.layout import Layer
from kerceptron._description import Array
from kerceptron._jit.structs import LINK, Saved, Struct, restored
from kerceptron._model.intervals import Intervals
from kerceptron._model.levels import LONG_DELAY
from kerceptron._model.scaler import Scaler
from kerceptron._network import Engine

# The arrays of a layer that learning changes. Its copy shares the constants and the scratch space.
_LEARNED = {
    *("points", "coefficients", "scale", "rounded_scale", "bias", "diagonal", "births"),
    *("gaps", "census", "buckets", "keys", "uses", "marks", "peaks"),
    *("gradient_sizes", "clock", "pending", "pending_bias", "factor", "covariance", "solution"),
}
_SCALES = ("by_input", "by_output", "by_category", "levels")  # of the intervals
# A young stream that was told no delay assumes one that it has seen so often, or else a short one.
_DELAYS_SEEN, _SHORT_DELAY = 64, 256
_FIRST_ROW = 256
_PAUSE = 0.382  # delays, or the copies of a daily service would all be made at the same hour
# A copy takes time. If the delay is short, the next waits for so many rows, or for the keys' share.
_USUAL_GAP, _KEYS_A_ROW = 256, 8
_Part = TypeVar("_Part", bound=Struct)
_Pairs = list[tuple[Array, Array]]


def _fill(blank: Struct, part: Struct, pairs: _Pairs) -> None:
    blank._integers[: part.word_count] = part._integers[: part.word_count]
    for name in part.fields.keys() & vars(part).keys():
        value = vars(part)[name]
        if isinstance(value, Struct):
            _fill(vars(blank)[name], value, pairs)
        elif name in _LEARNED or name in part.saved:
            pairs.append((value.copy(), value))
            setattr(blank, name, pairs[-1][0])
        else:
            vars(blank)[name] = value


def _copied(part: _Part, pairs: _Pairs) -> _Part:
    """`pairs` gains each array of the copy's own, with its original."""
    blank = object.__new__(type(part))
    vars(blank).update(vars(part))
    Struct.__init__(blank)
    _fill(blank, part, pairs)
    return blank


class Past(Struct):
    """It answers the rows from `since` to `until`, which follow it by one to two delays."""

    layers: Annotated[Any, 1, Layer]
    scaler: Annotated[Scaler, LINK]
    intervals: Annotated[Intervals, LINK]
    period: Saved[int]  # in rows. It paces the lateness, which a young stream must learn soon
    since: Saved[int]
    until: Saved[int]
    due: Saved[int]  # the row at which the next copy is made

    def __init__(self) -> None:
        super().__init__()
        self._originals: tuple[Struct, ...] = ()
        self._pairs: _Pairs = []
        self.due = _FIRST_ROW

    def _copy(self, network: Engine, scaler: Scaler, intervals: Intervals) -> None:
        self._originals, self._pairs = (scaler, intervals, *network.machine.layers), []
        self.scaler, self.intervals = _copied(scaler, self._pairs), _copied(intervals, self._pairs)
        layers = [_copied(layer, self._pairs) for layer in network.machine.layers]
        self._network = copy.copy(network)
        self._network.machine = copy.copy(network.machine)
        self._network.machine.layers = layers
        self.layers = np.array([layer.address for layer in layers], np.int64)

    def renew(
        self, network: Engine, scaler: Scaler, intervals: Intervals, row: int, delay: int | None
    ) -> None:
        """While the parts are the same ones, it allocates nothing."""
        layers, is_first = network.machine.layers, not self._originals
        if (scaler, intervals, *layers) != self._originals:
            self._copy(network, scaler, intervals)
        for own, original in self._pairs:
            own[...] = original
        for own_layer, layer in zip(self._network.machine.layers, layers, strict=True):
            own_layer.count, own_layer.slots.used = layer.count, layer.slots.used
        self.scaler.heaviest = scaler.heaviest
        young = row // _DELAYS_SEEN
        self.period = min(LONG_DELAY, young) if delay is None else min(delay, row // 4)
        delay = max(self.period, min(_SHORT_DELAY, row // 4)) if delay is None else self.period
        gap = max(min(2 * young, _USUAL_GAP), layers[0].slots.used // _KEYS_A_ROW)
        # A model that was saved without its past is likely to have served as it was loaded.
        self.since, self.until = row + delay * (not is_first), row + 2 * delay
        self.due = max(self.until + int(_PAUSE * delay), row + gap)

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """Only a checkpoint holds the copy."""
        if not (checkpoint and self._originals):
            return {}
        network = self._network.state() | {"rows_seen": 0, "skipped_error": 0.0}
        scales = {name: getattr(self.intervals, name).copy() for name in _SCALES}
        return super().state() | scales | {"network": network, "scaler": self.scaler.state()}

    def restore_beside(
        self, present: Engine, scaler: Scaler, intervals: Intervals, state: Mapping[str, Any]
    ) -> None:
        """The state may come from a file."""
        if not state:
            return
        network = Engine.from_state(state["network"])
        shapes = [
            (each.inputs, each.dtype, [layer.units for layer in each.layers])
            for each in (network, present)
        ]
        if shapes[0] != shapes[1]:
            raise ValueError("the network's earlier copy has another shape")
        self._copy(network, scaler, intervals)
        self.scaler.restore(state["scaler"])
        for name in _SCALES:
            own = getattr(self.intervals, name)
            own[...] = restored(name, state[name], own)
        self.restore(state)
