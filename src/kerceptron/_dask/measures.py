"""What the start needs from all partitions: a sample of bounded size, and what it might miss."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from scipy import sparse

from kerceptron._columns.schema import Schema, schema_of, state_of
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Targets
from kerceptron._core.codes import NUMBERS
from kerceptron._dask.partitions import shared
from kerceptron._dask.shards import Shard, Shards
from kerceptron._description import Array
from kerceptron._estimators.passes import group_numbers
from kerceptron._estimators.scaled_rows import KeyUses
from kerceptron._model import Model
from kerceptron._model.batch import Batch
from kerceptron._model.keys import PER_KEY, PLACES, Keys
from kerceptron._model.measuring import sample_of
from kerceptron._model.scaler import tamed
from kerceptron._model.survey import Rows, survey
from kerceptron._model.table_rows import candidates, extremes_of, with_groups

# With the keys' state, and what tames the targets.
Setting = tuple[Schema, Targets, dict[str, Any], tuple[Array, bool]]
_LEAST_OF_A_CLASS = 16
_TAILS, _LEAST_TAIL = 256, 4  # the least and the greatest targets are in the sample, drawn or not
# Partitions differ if they explain this share of a column's variance, beyond what chance does.
_NOTICEABLE = 0.02


def _own(shard: Shard, setting: Setting) -> dict[str, Any]:
    schema, targets, state, scales = setting
    keys = Keys.from_state(schema, targets, state)
    keys.tally(shard.table, shard.Y, tamed(shard.Y, *scales), shard.weights, shard.order)
    return keys.entries()


def _described(shard: Shard, setting: Setting, own: dict[str, Any]) -> Shard:
    schema, targets, state, _ = setting
    statistics = Keys.from_state(schema, targets, state | own).describe(shard.table)
    return shard.replaced(statistics=statistics)


def describe(fitted: Model, shards: Shards) -> None:
    """Fill the model's keys, and give each shard its rows' statistics."""
    keys, scaler = fitted.keys, fitted.scaler
    if not keys.count:
        return
    # The values of the categories are of no use to the workers here.
    schema = schema_of(state_of(fitted.schema, {}))
    scales = scaler.target_scales, bool(scaler.is_robust)
    setting = shared((schema, fitted.targets, keys.state(), scales))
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


class Measures(NamedTuple):
    keys: KeyUses
    sample: Batch  # weighted to stand for all rows
    partitions_differ: bool


class _Look(NamedTuple):
    """Of one partition."""

    rows: Array  # those drawn
    drawn: Batch
    is_tail: Array  # for each of them, whether it was taken for its far target
    extremes: Array
    moments: Array  # the count, mean and variance of each column and target


def _quotas(counts: Array, size: int, rng: np.random.Generator) -> Array:
    """How many rows of each class each partition gives to the sample."""
    totals = counts.sum(axis=0)
    wanted = np.minimum(totals, np.maximum(-(-totals * size // totals.sum()), _LEAST_OF_A_CLASS))
    quotas = np.zeros_like(counts)
    for unit, ends in enumerate(counts.cumsum(axis=0).T):
        drawn = rng.choice(ends[-1], wanted[unit], replace=False)
        quotas[:, unit] = np.bincount(np.searchsorted(ends, drawn, "right"), minlength=len(ends))
    return quotas


def _look(shard: Shard, quotas: Array, tail: int, seed: int) -> _Look:
    rng, classes = np.random.default_rng(seed), shard.classes[shard.order]
    drawn = [
        rng.choice(shard.order[classes == unit], quotas[unit], replace=False)
        for unit in np.flatnonzero(quotas)
    ]
    ranked = shard.order[np.argsort(shard.Y[shard.order], axis=0)]
    tails = np.append(ranked[:tail], ranked[::-1][:tail])
    rows = np.unique(np.concatenate([tails, *drawn]))  # in order, so that one in time shows
    some = shard.order[sample_of(len(shard.order), 4096)]
    cells = np.hstack([shard.table.take(some), shard.Y[some]])
    with warnings.catch_warnings(action="ignore"):  # of columns without a value
        moments = [np.sum(cells == cells, 0), np.nanmean(cells, 0), np.nanvar(cells, 0)]
    return _Look(
        rows,
        shard.take(rows),
        np.isin(rows, tails),
        extremes_of(shard.table, shard.order),
        np.nan_to_num(moments),
    )


def _means_differ(parts: Sequence[Array]) -> bool:
    counts, means, variances = np.moveaxis(np.array(parts), 1, 0)
    count = np.maximum(counts.sum(axis=0), 1)
    # Measured from one part's mean, a constant column stays exactly constant.
    means = means - means[counts.argmax(axis=0), np.arange(len(count))]
    between = np.sum(counts * (means - np.sum(counts * means, axis=0) / count) ** 2, axis=0)
    by_chance = (len(parts) + 5 * np.sqrt(2 * len(parts))) / count
    return bool(
        np.any(between > (_NOTICEABLE + by_chance) * (np.sum(counts * variances, 0) + between))
    )


def _classes_differ(counts: Array) -> bool:
    """Pearson's χ², against its mean under chance and five deviations."""
    counts = counts[:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    by_chance = counts.size + 5 * np.sqrt(2 * counts.size)
    return bool(
        np.sum((counts - expected) ** 2 / expected) > _NOTICEABLE * counts.sum() + by_chance
    )


def _second_look(
    shard: Shard, rows: Array, layout: tuple[Schema, tuple[int, ...], list[int]]
) -> tuple[Any, KeyUses]:
    """Once the ids are known: the statistics of the rows drawn, and the uses of all keys."""
    return shard.take(rows).statistics, KeyUses.of(*layout, shard.table, shard.Y, shard.order)


def measure(shards: Shards, fitted: Model, size: int, rng: np.random.Generator) -> Measures:
    """Show the survey a sample, and count the keys in all partitions."""
    quotas = _quotas(shards.counts, size, rng)
    tail = max(_TAILS // len(shards), _LEAST_TAIL) * (fitted.targets.kind == NUMBERS)
    tasks = [
        dask.delayed(_look)(shards[k], quotas[k], tail, int(rng.integers(2**31)))
        for k in range(len(shards))
    ]
    looks: Sequence[_Look] = dask.compute(*tasks)
    tables, Ys, drawn_weights, *_ = zip(*(look.drawn for look in looks), strict=True)
    cells, Y = np.vstack([table.take(slice(None)) for table in tables]), np.vstack(Ys)
    entries = (
        sparse.vstack([each.sparse for each in tables], "csr") if tables[0].is_sparse else None
    )
    stands_for = shards.counts.sum(axis=0) / np.maximum(quotas.sum(axis=0), 1)
    is_tail = np.concatenate([look.is_tail for look in looks])
    weights = np.concatenate(drawn_weights)
    weights *= np.where(is_tail, 1, stands_for[fitted.scaler.classes(Y)])
    least, greatest = np.stack([look.extremes for look in looks], axis=1)
    found: list[tuple[Any, KeyUses]] = []

    def statistics() -> Array | None:
        return np.vstack([each[0] for each in found]) if fitted.keys.count else None

    def values() -> Array:
        fitted.keys.take_priors(fitted.scaler.tamed(Y), weights)
        describe(fitted, shards)
        scaler, bare = fitted.scaler, schema_of(state_of(fitted.schema, {}))
        if scaler.categorical or fitted.schema.entry_width:
            layout, again = (
                shared((bare, scaler.categorical, fitted.keys.ids)),
                dask.delayed(_second_look),
            )
            found.extend(
                dask.compute(*(again(shards[k], x.rows, layout) for k, x in enumerate(looks)))
            )
        return scaler.values(cells, statistics())

    extremes = np.array([np.fmin.reduce(least), np.fmax.reduce(greatest)])
    sought = candidates(fitted, cells, Y)
    survey(fitted, Rows(Y, weights, False, int(shards.sizes.sum()), values, sought, extremes))
    sample = Batch(Table(cells, entries), Y, weights / weights.mean(), statistics=statistics())
    if looks[0].drawn.groups is not None:
        groups: Any = [look.drawn.groups for look in looks]
        sample = sample._replace(groups=group_numbers(np.concatenate(groups), len(Y)))
    return Measures(
        KeyUses.joined(each[1] for each in found),
        with_groups(fitted, sample),
        _means_differ([look.moments for look in looks]) or _classes_differ(shards.counts),
    )
