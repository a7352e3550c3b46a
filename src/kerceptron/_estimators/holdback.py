"""Which rows `fit` holds back to judge itself: such as the model will meet, and has not seen.

The user's own come first. Otherwise whole groups are held back, or the latest rows of a table in
time order, or random rows with all their copies.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kerceptron._columns.targets import as_targets
from kerceptron._description import Array
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._model import Model
from kerceptron._model.batch import Batch, checked_batch

MOST_HELD = 4000  # rows of one fold
_HELD_SHARE, _ENOUGH_HELD, _MOST_FOLDS = 0.2, 1500, 3
Split = tuple[Array, Array]  # the numbers of the rows that are learned, and of those held back


def validation_rows(model: Model, X: Any, y: Any, owner: str) -> Batch:
    """As the model would be asked for them, and weighted by their classes."""
    try:
        table = model.schema.read(X, owner)
        batch = checked_batch(table, as_targets(y, table.shape[0]), None, model.targets)
        model.scaler.own_loss._targets.check("y", batch.Y)
        for label in batch.new_labels.values():
            raise ValueError(f"the label {label!r} is not in y")
        weights = model.scaler.weight_factors[model.scaler.classes(batch.Y)]
        if not weights.any():
            raise ValueError("they have no row with a weight")
    except ValueError as error:
        error.args = (f"in X_val and y_val: {error}",)
        raise
    return batch._replace(weights=weights / weights.mean(), statistics=model.keys.known_of(table))


def are_independent(rows: ScaledRows) -> bool:
    return rows.groups is None and rows.times is None


def _later_rows(numbers: Array, times: Array) -> Iterator[Split]:
    """The last fifth, and some fifths before it. Rows of one time stay together."""
    shares, stop = 1 - _HELD_SHARE * np.arange(1, _MOST_FOLDS + 1), math.inf
    for start in np.nanquantile(times, shares, method="higher"):
        yield numbers[times < start], numbers[(start <= times) & (times < stop)]
        stop = start


def _whole_groups(numbers: Array, groups: Array, rng: np.random.Generator) -> Iterator[Split]:
    """Each fold has a fifth of the groups, whatever their sizes."""
    groups = np.unique(groups, return_inverse=True)[1]
    places = rng.permutation(count := groups.max() + 1)[groups]
    size = min(math.ceil(_HELD_SHARE * count), MOST_HELD)
    for fold in range(min(math.ceil(_ENOUGH_HELD / size), _MOST_FOLDS)):
        is_held = places // size == fold
        yield numbers[~is_held], numbers[is_held]


def splits(
    rows: ScaledRows,
    judged: ScaledRows | None,
    most_learned: int,
    shuffles: bool,
    rng: np.random.Generator,
) -> list[tuple[ScaledRows, ScaledRows]]:
    """For each fold, the rows to learn and to judge. Unshuffled rows are judged on their end."""
    numbers = rows.numbers
    if judged:
        found: Any = [(numbers, judged.numbers)]
    elif rows.times is not None:
        found = _later_rows(numbers, rows.times[numbers])
    elif shuffles or rows.has_own_groups:
        found = _whole_groups(
            numbers, numbers if rows.groups is None else rows.groups[numbers], rng
        )
    else:
        found = _later_rows(numbers, numbers)
    folds = []
    for learned, held in found:
        if not (len(learned) and len(held)):
            continue
        # The statistics of the learned rows would else give the held-back labels away.
        known = rows if judged else rows.known_from(learned)
        some = (
            known.only(learned).sample(most_learned, rng) if shuffles else learned[-most_learned:]
        )
        other = (judged or known).only(held)
        folds.append((known.only(some), other.only(np.sort(other.sample(MOST_HELD, rng)))))
        if are_independent(rows) and (len(folds) + 1) * len(some) > most_learned:
            break
    return folds
