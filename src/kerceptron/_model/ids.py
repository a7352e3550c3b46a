"""Which columns become keys: categories, and whole numbers that behave like ids."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from kerceptron._columns.kinds import Kind
from kerceptron._columns.schema import Schema
from kerceptron._columns.table import Table
from kerceptron._core.codes import NUMBERS
from kerceptron._description import Array
from kerceptron._model.fingerprints import Fingerprints, copies
from kerceptron._model.keys import MOST_COLUMNS, MOST_OUTPUTS
from kerceptron._model.measuring import DISTINCT, FRACTIONS, dot, moments_of, sample_of
from kerceptron._model.scaler import Scaler

_MOST_TREND = 0.25  # the correlation of the order of ids with their mean targets
_TRIMMED, _NEIGHBOURS = (0.02, 0.98), (slice(1, None), slice(-1))
_GLANCE, _STREAM_SAMPLE = 32, 1024  # rows
_MOST_CANDIDATES = 16  # columns of whole numbers that are tried as ids
# The values that make keys of a column of categories, and of one of whole numbers.
_FEWEST_ON_A_STREAM, _FEWEST_IN_A_TABLE = (0, 17), (32, 100)


class Candidates(NamedTuple):
    cells: Array
    rows: Array  # those of `cells` that count
    Y: Array  # of those rows
    prints: Fingerprints


def _groups(values: Array) -> tuple[Array, Array]:
    """Each whole number's rank among the distinct ones, and the count of each of those."""
    if not len(values) or np.ptp(values) > 4 * len(values):
        return np.unique(values, return_inverse=True, return_counts=True)[1:]
    offsets = (values - values.min()).astype(np.int64)  # a sort would take ten times as long
    counts = np.bincount(offsets)
    return (np.cumsum(counts > 0) - 1).take(offsets), counts[counts > 0]


def _contrast(means: Array, counts: Array, these: Any, those: Any) -> float:
    """The mean squared difference between paired values' means, in the variance of one row."""
    squares = np.sum((means[these] - means[those]) ** 2, axis=1)
    return float(np.mean(squares / (1 / counts[these] + 1 / counts[those])))


def _is_measure(means: Array, counts: Array) -> bool:
    """Whether the values have a usual one, or an order. A few far-off ones show neither."""
    means, places = np.clip(means, *np.quantile(means, _TRIMMED, axis=0)), np.arange(len(counts))
    trends = np.abs(dot(places - places.mean(), means)) / (len(places) * places.std())
    if (trends > (_MOST_TREND + 2 / math.sqrt(len(places))) * means.std(axis=0) + 1e-9).any():
        return True
    far = _contrast(means, counts, places, np.roll(places, len(counts) // 3))
    return _contrast(means, counts, *_NEIGHBOURS) < far / 2 or counts.max() > counts.sum() / 4


def _differ(groups: Array, counts: Array, targets: Array) -> bool:
    """Whether neighbouring values differ in their mean targets by more than their rows do."""
    repeats = len(groups) - len(counts)
    if repeats < 1 or len(counts) < 2:
        return False
    means = np.column_stack([np.bincount(groups, y) / counts for y in targets.T])
    # A few repeats may agree by luck, so they count with the farthest row's difference too.
    farthest = np.sum((targets - targets.mean(axis=0)) ** 2, axis=1).max() / 2
    within = (np.sum((targets - means.take(groups, axis=0)) ** 2) + farthest) / repeats
    chance = math.sqrt(3 / (len(counts) - 1) + 2 / repeats)
    if _contrast(means, counts, *_NEIGHBOURS) <= 1.3 * math.exp(4 * chance) * within:
        return False
    return len(counts) < _FEWEST_IN_A_TABLE[1] or not _is_measure(means, counts)


def _ids_among(
    columns: Sequence[int], scaler: Scaler, cells: Array, rows: Array, Y: Array
) -> list[int]:
    views, found = [scaler.targets(Y)[:, : MOST_OUTPUTS + 1]], []
    if scaler.target_kind == NUMBERS:
        # Ranks tame long tails, and the targets themselves show amounts that are mostly zero.
        own = views[0]
        views = [rankdata(own, axis=0), np.clip(own, *np.quantile(own, [0.01, 0.99], axis=0))]
    for j in columns:
        values = cells[:, j].take(rows)
        present = slice(None) if (is_present := ~np.isnan(values)).all() else is_present
        groups, counts = _groups(values[present])
        if any(_differ(groups, counts, each[present]) for each in views):
            found.append(j)
    return found


def key_columns(
    schema: Schema, scaler: Scaler, candidates: Candidates, earlier: Sequence[int] | None
) -> list[int]:
    """A stream's `earlier` ones, the most varied categories, and whole numbers that act as ids."""
    cells, rows, Y, prints = candidates
    # In many passes over a table, a few values do better with their own weights alone.
    fewest_categories, fewest_ids = _FEWEST_IN_A_TABLE if earlier is None else _FEWEST_ON_A_STREAM
    sample = rows if earlier is None else rows[sample_of(len(rows), _STREAM_SAMPLE)]
    glance, earlier = cells[rows[-_GLANCE:]], earlier or []
    may_be_whole: Any = ~(glance > np.floor(glance)).any(axis=0)
    columns = [
        j
        for j, kind in enumerate(schema.kinds)
        if j not in earlier and (kind.has_codes or (kind is Kind.NUMBER and may_be_whole[j]))
    ]
    if not columns:
        return list(earlier)
    categories, whole, found = [], [], moments_of(cells[sample[:, None], columns])
    for k in np.argsort(-found[:, DISTINCT], kind="stable").tolist():
        if columns[k] in schema.vocabularies:
            categories += [columns[k]] * bool(found[k, DISTINCT] >= fewest_categories)
        elif not found[k, FRACTIONS] and found[k, DISTINCT] >= fewest_ids:
            whole.append(columns[k])
    whole = whole[:_MOST_CANDIDATES]
    ids = _ids_among(whole, scaler, cells, rows, Y) if whole else []
    # Copies of a row would vouch for any column.
    if ids and (firsts := copies(prints.hashes(Table(cells), None, rows), Y)) is not None:
        ids = _ids_among(whole, scaler, cells, rows[np.unique(firsts)], Y[np.unique(firsts)])
    return [*earlier, *categories, *ids][:MOST_COLUMNS]
