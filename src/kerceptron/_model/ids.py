"""Which columns become keys: categories, and whole numbers that behave like ids."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import rankdata

from kerceptron._columns.kinds import Kind
from kerceptron._columns.schema import Schema
from kerceptron._description import Array
from kerceptron._model.fingerprints import copies
from kerceptron._model.keys import MOST_COLUMNS, MOST_OUTPUTS
from kerceptron._model.measuring import DISTINCT, FRACTIONS, dot

_MOST_TREND = 0.25  # the correlation of the order of ids with their mean targets
_MOST_CANDIDATES = 16  # columns of whole numbers that are tried as ids
# The values that make keys of a column of categories, and of one of whole numbers.
_FEWEST_ON_A_STREAM, _FEWEST_IN_A_TABLE = (0, 17), (32, 100)


def _are_ids(values: Array, targets: Array) -> bool:
    """Whether neighbouring values differ in their mean targets by more than their rows do."""
    is_present = ~np.isnan(values)
    _, groups, counts = np.unique(values[is_present], return_inverse=True, return_counts=True)
    repeats, targets = len(groups) - len(counts), targets[is_present]
    if repeats < 1:
        return False
    means = np.column_stack([np.bincount(groups, y) / counts for y in targets.T])
    within = np.sum((targets - means[groups]) ** 2) / repeats
    steps = np.sum(np.diff(means, axis=0) ** 2, axis=1) / (1 / counts[1:] + 1 / counts[:-1])
    chance = math.sqrt(3 / len(steps) + 2 / repeats)
    if len(counts) >= _FEWEST_IN_A_TABLE[1]:  # a measure has an order, or a usual value
        places = np.arange(len(counts))
        trends = np.abs(dot(places - places.mean(), means)) / (len(places) * places.std())
        if (trends > (_MOST_TREND + 2 / math.sqrt(len(places))) * means.std(axis=0) + 1e-9).any():
            return False
        others = np.roll(places, len(counts) // 3)
        far = np.sum((means - means[others]) ** 2, axis=1) / (1 / counts + 1 / counts[others])
        if steps.mean() < far.mean() / 2 or counts.max() > len(groups) / 4:
            return False
    return bool(steps.mean() > 1.3 * math.exp(4 * chance) * within)


def key_columns(
    schema: Schema,
    cells: Callable[[int], Array],
    targets: Array,
    hashes: Callable[[], Array],
    found: Array,
    earlier: Sequence[int] | None = None,
) -> list[int]:
    """A stream's `earlier` ones, the most varied categories, and whole numbers that act as ids.

    `cells` gives a column of some rows. `targets` are theirs, scaled, `hashes` gives those of their
    cells, and `found` has the columns' moments.
    """
    if not schema.is_additive:
        return []
    by_variety = np.argsort(-found[: schema.count, DISTINCT], kind="stable").tolist()
    # In many passes over a table, a few values do better with their own weights alone.
    fewest_categories, fewest_ids = _FEWEST_IN_A_TABLE if earlier is None else _FEWEST_ON_A_STREAM
    distinct, earlier = found[:, DISTINCT], earlier or []
    categories = [j for j in by_variety if j in schema.vocabularies]
    categories = [j for j in categories if distinct[j] >= fewest_categories]
    is_whole = (found[:, FRACTIONS] == 0) & (distinct >= fewest_ids)
    whole = [j for j in by_variety if schema.kinds[j] is Kind.NUMBER and is_whole[j]]
    candidates = [j for j in whole[:_MOST_CANDIDATES] if j not in earlier]
    ids = []
    if candidates:
        firsts = copies(hashes(), targets)  # they would vouch for any column
        rows = slice(None) if firsts is None else np.unique(firsts)
        # Ranks tame long tails, and the targets themselves show amounts that are mostly zero.
        own = targets[rows, : MOST_OUTPUTS + 1]
        views = rankdata(own, axis=0), np.clip(own, *np.quantile(own, [0.01, 0.99], axis=0))
        ids = [j for j in candidates if any(_are_ids(cells(j)[rows], each) for each in views)]
    return list(dict.fromkeys([*earlier, *categories, *ids]))[:MOST_COLUMNS]
