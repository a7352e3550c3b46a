"""Measures of how strange a row is, and a sample of them from the rows learned."""

from kerceptron._core import codes
from kerceptron._core.additive import LEAST_USES
from kerceptron._core.counting import each, packs
from kerceptron._core.jit import compiled
from kerceptron._core.layout import Net
from kerceptron._core.linalg import argmin
from kerceptron._core.scaling import Scaled, Scaler
from kerceptron._core.simd import filled, fma, greatest, load, maximum, store
from kerceptron._core.slots import category_key, find
from kerceptron._core.structs import Matrix64, Saved, Struct, Vector64
from kerceptron._core.views import length

# The kernel sees only the directions that mattered to the target, so the others are of the inputs.
# A surprise is a gap in a column that had none, or a change in one that was constant.
REMOTENESS, DISTANCE, UNSEEN_KEYS, SURPRISES, MEASURES = range(5)
_THINNING = 8  # once the sample is full, one row in this many enters it
_LONGEST_MEAN = 20.0  # rows: a landmark never settles, so that it can follow a drift


class Novelty(Struct):
    sample: Saved[Matrix64]  # a ring, (rows, MEASURES), whose length is a power of two
    recorded: Saved[int]  # how many rows have entered it
    passed: Saved[int]  # over how many since the last

    # Online k-means of the standardised numbers.
    landmarks: Saved[Matrix64]  # one in each column
    masses: Saved[Vector64]  # how many rows each is the mean of
    placed: Saved[int]
    distances: Vector64
    nearest: int  # to the row that was measured last


@compiled
def _squared_distance(novelty: Novelty, row: Scaled) -> float:
    distances = novelty.distances
    for k in packs(distances, novelty.placed):
        squares = filled(distances, 0.0)
        for j in each(length(novelty.landmarks)):
            difference = load(novelty.landmarks[j], k) - row.standardised[0, j]
            squares = fma(difference, difference, squares)
        store(distances, k, squares)
    if novelty.placed == 0:
        return row.squared_norm
    novelty.nearest = argmin(distances, novelty.placed)
    return distances[novelty.nearest]


@compiled
def move_landmark(novelty: Novelty, row: Scaled) -> None:
    """Towards the row that was measured last. The first rows each found one."""
    k = novelty.nearest
    if novelty.placed < length(novelty.masses):
        k = novelty.placed
        novelty.placed += 1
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
        move_landmark(novelty, row)
        novelty.recorded += 1
        novelty.passed = 0
