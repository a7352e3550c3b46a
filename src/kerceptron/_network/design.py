"""All that describes a network before it has seen a row, checked as a whole."""

import dataclasses
import math
import secrets
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from kerceptron._description import WrongKindError, choice, integer
from kerceptron._layers import AnyLayer
from kerceptron._network.combinations import check_combinations
from kerceptron._network.initialisation import check_widths
from kerceptron.losses import _NAMED, _Loss

Loss = str | _Loss


class Design(NamedTuple):
    layers: tuple[AnyLayer, ...]
    loss: Loss
    batch_size: int
    dtype: np.dtype[Any]
    seed: int

    def with_layer(self, index: int, **changes: Any) -> "Design":
        layers = list(self.layers)
        layers[index] = dataclasses.replace(layers[index], **changes)
        return checked_design(layers, *self[1:])


def checked_design(
    layers: Iterable[AnyLayer], loss: Loss, batch_size: int, dtype: Any, seed: int | None
) -> Design:
    specs = tuple(layers) if isinstance(layers, Iterable) else ()
    if not specs or not all(isinstance(spec, AnyLayer) for spec in specs):
        raise WrongKindError(
            f"layers must be a list of one or more DualLayer or ExplicitLayer, not {layers!r}"
        )
    if not isinstance(loss, _Loss):
        choice("loss", loss, _NAMED, "one of kerceptron.losses")
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    dtype = np.dtype(choice("dtype", name, ("float32", "float64")))
    batch_size = integer("batch_size", batch_size)
    seed = secrets.randbits(32) if seed is None else integer("seed", seed, 0, math.inf)
    check_combinations(specs, loss, batch_size)
    check_widths(specs, None)
    return Design(specs, loss, batch_size, dtype, seed)
