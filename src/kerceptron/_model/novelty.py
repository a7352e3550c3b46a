"""Outlier scores: measures of how strange a row is, and a sample of them from the rows learned."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._core import codes
from kerceptron._core.layout import Net
from kerceptron._core.linalg import argmin, dot
from kerceptron._core.slots import LEAST_USES, category_key, find
from kerceptron._description import Array, integer
from kerceptron._jit.counting import each, packs
from kerceptron._jit.jit import compiled
from kerceptron._jit.simd import filled, fma, greatest, load, maximum, store
from kerceptron._jit.structs import Integers, Matrix64, Saved, Struct, Vector64
from kerceptron._jit.views import length
from kerceptron._model.bands import FEWEST_ROWS, MORE_ROWS
from kerceptron._model.scaler import Scaled, Scaler

SAMPLE = 1024
_MOST_LANDMARKS, _LANDMARK_CELLS = 128, 8192
_PER_LANDMARK = ("landmarks", "masses", "marks")
_ROWS_A_LANDMARK = 4  # among the first, one row in so many founds one
# The kernel sees only the directions that mattered to the target, so the others are of the inputs.
# A surprise is a gap in a column that had none, or a change in one that was constant.
REMOTENESS, DISTANCE, UNSEEN_KEYS, SURPRISES, MEASURES = range(5)
_THINNING = 8  # once the sample is full, one row in this many enters it
_LONGEST_MEAN = 20.0  # rows: a landmark never settles, so that it can follow a drift


class Novelty(Struct):
    sample: Saved[Matrix64]  # a ring, (rows, MEASURES), whose length is a power of two
    recorded: Saved[int]  # how many rows have entered it
    passed: Saved[int]  # over how many since the last

    # Online k-means of the standardised numbers. A landmark moves only for a row that is unlike
    # its latest ones, and counts once it is the mean of three. So none that counts is a row.
    landmarks: Saved[Matrix64]  # one in each column
    masses: Saved[Vector64]  # how many rows each is the mean of
    marks: Saved[Integers]  # of its latest rows
    placed: Saved[int]
    offered: Saved[int]  # rows
    distances: Vector64
    nearest: int  # to the row that was measured last

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self.sample = np.zeros((SAMPLE, MEASURES))
        count = int(np.clip(_LANDMARK_CELLS // max(numbers, 1), 16, _MOST_LANDMARKS)) // 16 * 16
        self.landmarks = np.zeros((numbers, count))
        self.masses, self.distances = np.zeros((2, count))
        self.marks = np.zeros(count, np.int64)

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """Only a checkpoint holds the landmarks that do not count yet."""
        state, kept = (
            super().state(),
            np.flatnonzero(self.masses >= (1 if checkpoint else LEAST_USES)),
        )
        for name in _PER_LANDMARK:
            state[name][...] = 0
            state[name][..., : len(kept)] = getattr(self, name)[..., kept]
        return state | {"placed": len(kept)}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        integer("the landmarks placed", self.placed, 0, len(self.masses))

    def take_over(self, old: "Novelty", origins: Array) -> None:
        kept, room = np.flatnonzero(origins >= 0), min(len(self.masses), len(old.masses))
        self.landmarks[kept, :room] = old.landmarks[origins[kept], :room]
        self.masses[:room], self.marks[:room] = old.masses[:room], old.marks[:room]
        own = {name: getattr(self, name) for name in _PER_LANDMARK}
        self.restore(old.state() | own | {"placed": min(old.placed, room)})

    def measured(self) -> Array:
        sample = self.sample[: self.recorded]
        if len(sample) < FEWEST_ROWS:
            raise ValueError(
                f"novelty needs {FEWEST_ROWS} rows to compare with, and the model has measured "
                f"{len(sample)}. {MORE_ROWS}"
            )
        return sample.copy()


def novelty_shares(measures: Array, sample: Array) -> Array:
    """The share of the sample that is less strange. A row is as strange as its highest rank."""
    ordered = np.sort(sample.T)

    def strangeness(rows: Array) -> Array:
        ranks = np.array(list(map(np.searchsorted, ordered, rows.T)))
        return ranks.max(axis=0) + ranks.mean(axis=0) / (len(sample) + 1)

    return np.searchsorted(np.sort(strangeness(sample)), strangeness(measures)) / len(sample)


@compiled
def _squared_distance(novelty: Novelty, row: Scaled) -> float:
    distances = novelty.distances
    for k in packs(distances, novelty.placed):
        squares = filled(distances, 0.0)
        for j in each(length(novelty.landmarks)):
            difference = load(novelty.landmarks[j], k) - row.standardised[0, j]
            squares = fma(difference, difference, squares)
        store(distances, k, squares)
    least = math.inf
    for k in range(novelty.placed):
        least = min(least, distances[k] if novelty.masses[k] >= LEAST_USES else math.inf)
    if least == math.inf:  # the centre stands in
        least = dot(row.standardised[0], row.standardised[0], length(novelty.landmarks))
    novelty.nearest = argmin(distances, novelty.placed) if novelty.placed else 0
    return least


@compiled
def move_landmark(novelty: Novelty, row: Scaled, mark: int) -> None:
    """Towards the row that was measured last."""
    k = novelty.nearest
    if novelty.placed < length(novelty.masses) and novelty.offered % _ROWS_A_LANDMARK == 0:
        k = novelty.placed
        novelty.placed += 1
    novelty.offered += 1
    if novelty.marks[k] & mark:
        return
    is_crowded = novelty.masses[k] == _LONGEST_MEAN and novelty.offered % _ROWS_A_LANDMARK == 0
    novelty.marks[k] = mark if is_crowded else novelty.marks[k] | mark
    novelty.masses[k] = min(novelty.masses[k] + 1.0, _LONGEST_MEAN)
    share = 1.0 / novelty.masses[k]
    for j in each(length(novelty.landmarks)):
        novelty.landmarks[j, k] += share * (row.standardised[0, j] - novelty.landmarks[j, k])


@compiled
def _rare_keys(net: Net, own_uses: int) -> int:
    """The row's categories and sparse columns that have no weights yet."""
    first, count = net.layers[0], 0
    slots, x = first.slots, first.passes.x[0]
    for c in each(length(first.additive.categories)):
        j = first.additive.categories[c]
        slot = find(slots, category_key(j, int(x[j]))) if x[j] >= 0 else -1
        count += x[j] == x[j] and (slot < 0 or slots.uses[slot] - own_uses < LEAST_USES)
    for entry in range(net.sparse_start, net.sparse_stop):
        slot = find(slots, net.sparse_keys[entry])
        count += slot < 0 or slots.uses[slot] <= own_uses
    return count


@compiled
def measure_strangeness(
    novelty: Novelty,
    net: Net,
    points: int,
    own_uses: int,
    scaler: Scaler,
    row: Scaled,
    measures: Vector64,
) -> None:
    """Of the row that the network saw last, with this many points. The greater, the stranger.

    `own_uses` is 1 if its keys have counted it.
    """
    last = net.layers[net.depth - 1]
    gram = last.passes.rows[0]
    nearest = filled(gram, 0.0)
    if last.form == codes.GRAM and last.kernel.has_unit_diagonal:
        for j in packs(gram, points):
            nearest = maximum(nearest, load(gram, j))
    measures[REMOTENESS] = -greatest(nearest)
    measures[DISTANCE] = _squared_distance(novelty, row)
    measures[UNSEEN_KEYS] = row.unseen + _rare_keys(net, own_uses)
    measures[SURPRISES] = row.first_gaps[0]
    for j in each(scaler.columns):
        has_moved = abs(row.values[j] - scaler.centres[j]) > 1e-6 * abs(scaler.centres[j])
        measures[SURPRISES] += has_moved and scaler.inverse_spreads[j] == 0


@compiled
def sample_strangeness(
    novelty: Novelty, net: Net, points: int, scaler: Scaler, row: Scaled
) -> None:
    size = length(novelty.sample)
    novelty.passed += 1
    if novelty.recorded < size or novelty.passed >= _THINNING:
        measures = novelty.sample[novelty.recorded & (size - 1)]
        measure_strangeness(novelty, net, points, 1, scaler, row, measures)
        move_landmark(novelty, row, net.mark)
        novelty.recorded += 1
        novelty.passed = 0
