"""The rows of a whole table, as a survey is shown them."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kerceptron._columns.table import Table
from kerceptron._description import Array
from kerceptron._model import ids, measuring
from kerceptron._model.batch import Batch
from kerceptron._model.fingerprints import Fingerprints, copies, equal_rows
from kerceptron._model.parts import Parts
from kerceptron._model.survey import Rows, survey

_FEWEST_SAMPLED, _SAMPLED_CELLS = 2048, 1 << 21
_MOST_COPIES = 20  # of a row on average. With more, the other columns just have few values


def extremes_of(table: Table, rows: Array) -> Array:
    """The least and the greatest of each column, or NaN."""
    extremes = np.full((2, table.shape[1]), np.nan)
    for part in table.split(rows):
        cells = table.take(part)
        extremes[0] = np.fmin(extremes[0], np.fmin.reduce(cells))
        extremes[1] = np.fmax(extremes[1], np.fmax.reduce(cells))
    return extremes


def weigh_classes(parts: Parts, sums: Array, counts: Array) -> None:
    parts.scaler.weigh(parts.targets, parts.class_weight, sums, counts)
    if not parts.scaler.weight_factors @ sums:
        raise ValueError("every row's weight is zero, so there is nothing to learn from")


def candidates(parts: Parts, cells: Array, Y: Array) -> ids.Candidates:
    return ids.Candidates(cells, np.arange(len(cells)), Y, parts.prints)


def survey_table(parts: Parts, batch: Batch, in_order: bool) -> Batch:
    """Returns the batch with the keys' statistics, and with weights whose mean is 1."""
    table, Y, every = batch.table, batch.Y, np.arange(len(batch.Y))
    weights = np.ones(len(Y)) if batch.weights is None else batch.weights
    classes, size = parts.scaler.classes(Y), len(parts.scaler.weight_factors)
    weigh_classes(parts, *(np.bincount(classes, x, size) for x in (weights, weights > 0)))
    weights = weights * parts.scaler.weight_factors[classes]
    rows = np.flatnonzero(weights > 1e-6)
    size = max(_SAMPLED_CELLS // max(table.shape[1], 1), _FEWEST_SAMPLED)
    sample = rows[measuring.sample_of(len(rows), size)]
    cells, statistics = table.take(sample), []

    def values() -> Array:
        keys, tamed = parts.keys, parts.scaler.tamed(Y)
        keys.take_priors(tamed, weights)
        keys.tally(table, Y, tamed, weights, every)
        statistics.append(keys.describe(table))  # all its rows come before those to be answered
        return parts.scaler.values(cells, statistics[0][sample])

    extremes = extremes_of(table, rows) if len(sample) < len(rows) else None
    sought = candidates(parts, cells, Y[sample])
    survey(parts, Rows(Y[rows], weights[rows], in_order, len(rows), values, sought, extremes))
    is_weighted = batch.weights is not None and bool(np.ptp(batch.weights))
    batch = batch._replace(weights=weights, statistics=statistics[0])
    return with_groups(parts, batch, is_weighted)


def _hashes(parts: Parts, batch: Batch) -> Array:
    """Of the cells. Copies may differ in a row number, or in a code or a time of their own."""
    table, every = batch.table, np.arange(len(batch.Y))
    size = min(_SAMPLED_CELLS // max(table.shape[1], 1), _FEWEST_SAMPLED)
    cells = table.take(every[measuring.sample_of(len(every), size)])
    are_names = (cells == np.floor(cells)).all(axis=0)
    are_names[[*parts.schema.category_columns, *parts.schema.time_columns]] = True
    columns = np.flatnonzero(are_names).tolist()
    names = [j for j in columns if len(np.unique(cells[:, j])) == len(cells)]
    if names:
        hashes = Fingerprints(parts.schema, names).hashes(table, None, every)
        firsts, differ = equal_rows(hashes, batch.Y)
        if not differ and _MOST_COPIES * np.sum(firsts == every) > len(every):
            return hashes
    return parts.prints.hashes(table, None, every)


def with_groups(parts: Parts, batch: Batch, is_weighted: bool = False) -> Batch:
    """Copies of a row are a group, and join the user's groups that they are in.

    Equal rows of a weighted table may be one case's counts, whatever their targets.
    """
    every = np.arange(len(batch.Y))
    hashes = np.where(batch.weights, _hashes(parts, batch), every)  # type: ignore[arg-type]
    firsts, own = copies(hashes, batch.Y * (not is_weighted)), batch.groups
    if own is not None and firsts is not None:
        links = sparse.coo_array((np.ones(len(own)), (own, own[firsts])), (own.max() + 1,) * 2)
        joined = connected_components(links, directed=False)[1][own]
        own = joined if 2 * joined.max() >= own.max() else own  # or they are equal by chance
    return batch._replace(groups=firsts if own is None else own, has_own_groups=own is not None)
