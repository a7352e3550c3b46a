"""The keys' statistics over all partitions.

To a row, all other partitions have come before it, and those of its own that its order says. So
no row sees its own label, however the partitions are sorted.
"""

from typing import Any

import dask
import numpy as np

from kerceptron._core import keys as core
from kerceptron._dask.partitions import shared
from kerceptron._dask.shards import Shard, Shards
from kerceptron._description import Array
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.stream.keys import Keys
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.targets import Targets

Model = tuple[Columns, Targets, dict[str, Any], Array]  # with the keys' state and the bounds


def _tallied(shard: Shard, model: Model, earlier: dict[str, Any]) -> tuple[Keys, Array]:
    columns, targets, state, bounds = model
    keys = Keys.from_state(columns, targets, state | earlier)
    Y = np.clip(shard.Y, *bounds) if bounds.size else shard.Y
    return keys, keys.tally(shard.table, Y, shard.weights, shard.order)


def _own(shard: Shard, model: Model) -> dict[str, Any]:
    return _tallied(shard, model, {})[0].state(checkpoint=True)


def _described(shard: Shard, model: Model, others: dict[str, Any]) -> Shard:
    return shard.replaced(statistics=_tallied(shard, model, others)[1])


def describe(fitted: FittedState, shards: Shards) -> None:
    """Fill the fitted state's keys, and give each shard its rows' statistics."""
    keys, bounds = fitted.keys, fitted.scaler.target_scales[2:4]
    if not keys.count:
        return
    # The values of the categories are of no use to the workers here.
    columns = Columns.from_state(fitted.columns.state({}))
    model = shared((columns, fitted.targets, keys.state(checkpoint=True), bounds))
    parts = dask.compute(*(dask.delayed(_own)(shards[k], model) for k in range(len(shards))))

    names, places = np.unique(np.concatenate([part["keys"] for part in parts]), return_inverse=True)
    records = np.zeros((len(names), parts[0]["records"].shape[1]))
    np.add.at(records, places, np.vstack([part["records"] for part in parts]))
    keys.counts[:, core.ALL_ROWS] = shards.sizes.sum()
    keys.counts[:, core.NEW_ROWS] = np.bincount(names % core.PLACES, minlength=keys.count)
    common = keys.state(checkpoint=True)
    kept = np.sort(np.argsort(-records[:, core.ROWS], kind="stable")[: keys.most])
    keys.hold(names[kept], records[kept])

    others = []
    for part in parts:
        rest = records[np.searchsorted(names, part["keys"])] - part["records"]
        others.append(shared(common | {"keys": part["keys"], "records": rest}))
    shards.change(lambda k, shard: dask.delayed(_described)(shard, model, others[k]))
