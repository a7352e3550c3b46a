"""An additive layer gains, loses and reorders inputs, and keeps what it knew of those that stay."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerceptron._description import Array
from kerceptron._network.additive import (
    SPARSE,
    State,
    map_of,
    only_keys,
    packed_keys,
    unpacked_keys,
)
from kerceptron._network.engine import Engine
from kerceptron.features import Additive

NEW, ASIDE = -1, -2  # in place of an old position: an input that leads to a unit, or as yet to none


def _following(features: Additive, origins: Array, categorical: Any) -> Additive:
    """The map for inputs that were at `origins`. A new one gets the usual knots and hats."""
    fresh = Additive(resolutions=features.resolutions)
    is_aside, origins = origins == ASIDE, np.maximum(origins, NEW)
    knots = emphasis = None
    if features.knots is not None:
        usual = fresh._knots(1)[0]
        places = np.linspace(0, len(usual) - 1, features.knots.shape[1])
        knots = np.vstack([features.knots, np.interp(places, range(len(usual)), usual)])[origins]
    if features.emphasis is not None:
        usual = np.maximum(features.emphasis.max(axis=0, initial=0), fresh._emphasis(1))
        emphasis = np.vstack([features.emphasis, usual])[origins]
        emphasis[is_aside, 1:] = 0
    sparse = features.sparse and not len(origins)
    return dataclasses.replace(
        features, categorical=categorical, knots=knots, emphasis=emphasis, sparse=sparse
    )


def _rearranged(state: State, old: Additive, new: Additive, origins: Array, units: int) -> State:
    """The same function of the old inputs, under the map `new`.

    A new number's line leads to the next unit in turn, or the kernel would never see it.
    """
    old_ids = old._feature_ids(np.arange(len(state["gaps"])))
    new_ids = new._feature_ids(np.maximum(origins, NEW))
    _, old_rows, new_rows = np.intersect1d(old_ids, new_ids, return_indices=True)
    weights = state["coefficients"]
    fixed = np.zeros((len(new_ids), weights.shape[1]), weights.dtype)
    fixed[new_rows] = weights[old_rows]
    joined = np.flatnonzero((origins == NEW) & new._is_number(len(origins)))
    turns = (old._is_number(len(state["gaps"])).sum() + np.arange(len(joined))) % units
    fixed[joined, turns] = 1 / state["scale"][turns]
    moved_to = np.full(len(state["gaps"]) + 1, SPARSE)
    moved_to[origins[origins >= 0]] = np.flatnonzero(origins >= 0)
    inputs, codes = unpacked_keys(state["keys"])
    moved = {
        **state,
        "coefficients": np.vstack([fixed, weights[len(old_ids) :]]),
        "keys": packed_keys(moved_to[inputs], codes),
        "gaps": np.append(state["gaps"], 0)[np.maximum(origins, NEW)],
        "census": np.vstack([state["census"], [0, 0]])[np.maximum(origins, NEW)],
    }
    return only_keys(moved, (inputs == SPARSE) | (moved_to[inputs] != SPARSE))


def follow_inputs(network: Engine, origins: Array, categorical: Sequence[int]) -> None:
    """`origins` has each input's old position, or `NEW` or `ASIDE`."""
    machine, old = network.machine, map_of(network.layers[0])
    assert old is not None
    new = _following(old, origins, categorical)
    first, *others = machine.states()
    states = [_rearranged(first, old, new, origins, machine.layers[0].units), *others]
    design = machine.design.with_layer(0, features=new, init=None)
    network.machine = machine.rebuilt(design, states, inputs=len(origins))


def introduce(network: Engine, j: int, codes: Array, counted: State, census: Array) -> None:
    """Tell it the `uses` and `marks` that a new input's categories have had, as far as they fit."""
    (first, *others), slots = network.states(), network.machine.layers[0].slots
    some = np.unique(codes, return_index=True)[1][: slots.most - slots.used]
    added = {name: counted[name][some] for name in ("uses", "marks")}
    first |= {name: np.append(first[name], added[name]) for name in added}
    first["keys"] = np.append(first["keys"], packed_keys(j, codes[some]))
    first["peaks"] = np.pad(first["peaks"], (0, len(some)))
    first["coefficients"] = np.pad(first["coefficients"], [(0, len(some)), (0, 0)])
    first["census"][j] = census
    network.machine = network.machine.rebuilt(states=[first, *others])
