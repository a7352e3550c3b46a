"""The keys' statistics over all partitions. Each partition gets the records of its own keys."""

from typing import Any

import dask
import numpy as np

from kerceptron._dask.partitions import shared
from kerceptron._dask.shards import Shard, Shards
from kerceptron._description import Array
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.targets import Targets
from kerceptron._model import Model
from kerceptron._model.keys import PER_KEY, PLACES, Keys

Setting = tuple[Columns, Targets, dict[str, Any], Array]  # with the keys' state, and tame bounds


def _own(shard: Shard, setting: Setting) -> dict[str, Any]:
    columns, targets, state, bounds = setting
    keys = Keys.from_state(columns, targets, state)
    tamed = np.clip(shard.Y, *bounds) if bounds.size else shard.Y
    keys.tally(shard.table, shard.Y, tamed, shard.weights, shard.order)
    return keys.entries()


def _described(shard: Shard, setting: Setting, own: dict[str, Any]) -> Shard:
    columns, targets, state, _ = setting
    statistics = Keys.from_state(columns, targets, state | own).describe(shard.table)
    return shard.replaced(statistics=statistics)


def describe(fitted: Model, shards: Shards) -> None:
    """Fill the model's keys, and give each shard its rows' statistics."""
    keys, scaler = fitted.keys, fitted.scaler
    if not keys.count:
        return
    # The values of the categories are of no use to the workers here.
    columns = Columns.from_state(fitted.columns.state({}))
    bounds = scaler.tamed(np.outer([-np.inf, np.inf], np.ones(scaler.target_scales.shape[1])))
    setting = shared((columns, fitted.targets, keys.state(), bounds))
    parts = dask.compute(*(dask.delayed(_own)(shards[k], setting) for k in range(len(shards))))

    joined = {name: np.concatenate([part[name] for part in parts]) for name in PER_KEY}
    names, places = np.unique(joined["keys"], return_inverse=True)
    whole = {"keys": names}
    for name, combine in ("uses", np.add), ("marks", np.bitwise_or), ("records", np.add):
        whole[name] = np.zeros_like(joined[name][: len(names)])
        combine.at(whole[name], places, joined[name])
    is_repeated = whole["marks"] & (whole["marks"] - 1) != 0
    keys.census.T[:] = [
        np.bincount(x % PLACES, minlength=keys.count) for x in (names, names[is_repeated])
    ]
    kept = np.sort(np.argsort(-whole["uses"], kind="stable")[: keys.most])
    keys.hold({name: whole[name][kept] for name in PER_KEY})

    owns = [keys.entries(np.isin(keys.entries()["keys"], part["keys"])) for part in parts]
    owns = [shared(own | {"census": keys.census}) for own in owns]
    shards.change(lambda k, shard: dask.delayed(_described)(shard, setting, owns[k]))
