"""The hot loops. A matrix has one column per support point or feature, so packs run along rows.

Every loop covers whole packs, and so runs into the padding. Four packs of sums are kept at a
time: enough to hide the latency of a multiply-add, and few enough for 16 registers.
"""

import math
from collections.abc import Callable

from kerceptron._core.jit import compiled, inlined
from kerceptron._core.simd import (
    Pack,
    filled,
    first_equal,
    fma,
    if_less,
    keep_first,
    lanes,
    least,
    load,
    magnitude,
    minimum,
    store,
    total,
)
from kerceptron._core.structs import Matrix, Vector
from kerceptron._core.views import by_dtype

# Rows of this many packs are read a band at a time, which the prefetcher can follow.
_LONG_ROW, _BAND = 32, 8


def _column_sums(add_term: Callable[[Pack, Pack, float], Pack]) -> Callable[..., None]:
    """Make the loop out[j] = Σ_i term(matrix[i, j], x[i])."""

    def sums(out: Vector, matrix: Matrix, x: Vector, rows: int, columns: int) -> None:
        width, top, zero = lanes(out), 0, filled(out, 0.0)
        band = _BAND if columns >= _LONG_ROW * width else rows
        while top < rows:
            bottom, j = min(top + band, rows), 0
            while j + 3 * width < columns:
                a = b = c = d = zero
                if top:
                    a, b = load(out, j), load(out, j + width)
                    c, d = load(out, j + 2 * width), load(out, j + 3 * width)
                for i in range(top, bottom):
                    row, value = matrix[i], x[i]
                    a = add_term(a, load(row, j), value)
                    b = add_term(b, load(row, j + width), value)
                    c = add_term(c, load(row, j + 2 * width), value)
                    d = add_term(d, load(row, j + 3 * width), value)
                store(out, j, a)
                store(out, j + width, b)
                store(out, j + 2 * width, c)
                store(out, j + 3 * width, d)
                j += 4 * width
            while j < columns:
                a = load(out, j) if top else zero
                for i in range(top, bottom):
                    a = add_term(a, load(matrix[i], j), x[i])
                store(out, j, a)
                j += width
            top = bottom

    return compiled(sums, variant=add_term.__name__)


def _blocked_column_sums(add_term: Callable[[Pack, Pack, float], Pack]) -> Callable[..., None]:
    """The same sums, bit for bit, for `count` rows of x, a multiple of four.

    A matrix too large for the cache is then read once for all of them.
    """

    def sums(out: Matrix, matrix: Matrix, x: Matrix, rows: int, columns: int, count: int) -> None:
        for j in range(0, columns, lanes(out)):
            for r in range(0, count, 4):
                a = b = c = d = filled(out, 0.0)
                for i in range(rows):
                    entries = load(matrix[i], j)
                    a = add_term(a, entries, x[r, i])
                    b = add_term(b, entries, x[r + 1, i])
                    c = add_term(c, entries, x[r + 2, i])
                    d = add_term(d, entries, x[r + 3, i])
                store(out[r], j, a)
                store(out[r + 1], j, b)
                store(out[r + 2], j, c)
                store(out[r + 3], j, d)

    return compiled(sums, variant=add_term.__name__)


@inlined
def _add_product(partial: Pack, entries: Pack, value: float) -> Pack:
    return fma(entries, value, partial)


@inlined
def _add_squared_difference(partial: Pack, entries: Pack, value: float) -> Pack:
    difference = entries - value
    return fma(difference, difference, partial)


column_products = _column_sums(_add_product)
column_distances = _column_sums(_add_squared_difference)
blocked_column_products = _blocked_column_sums(_add_product)
blocked_column_distances = _blocked_column_sums(_add_squared_difference)


@compiled
def dot(left: Vector, right: Vector, count: int) -> float:
    """Σ_j left[j]·right[j]. One of the two must have zeros in its padding."""
    width, j = lanes(left), 0
    a = b = filled(left, 0.0)
    while j + width < count:
        a = fma(load(left, j), load(right, j), a)
        b = fma(load(left, j + width), load(right, j + width), b)
        j += 2 * width
    if j < count:
        a = fma(load(left, j), load(right, j), a)
    return total(a + b)


@compiled
def row_products(out: Vector, matrix: Matrix, vector: Vector, rows: int, columns: int) -> None:
    """out[i] = Σ_j matrix[i, j]·vector[j]. The vector must have zeros in its padding."""
    for i in range(0, rows - 3, 4):
        a = b = c = d = filled(out, 0.0)
        for j in range(0, columns, lanes(out)):
            values = load(vector, j)
            a = fma(load(matrix[i], j), values, a)
            b = fma(load(matrix[i + 1], j), values, b)
            c = fma(load(matrix[i + 2], j), values, c)
            d = fma(load(matrix[i + 3], j), values, d)
        out[i] = total(a)
        out[i + 1] = total(b)
        out[i + 2] = total(c)
        out[i + 3] = total(d)
    for i in range(rows & -4, rows):
        out[i] = dot(matrix[i], vector, columns)


@compiled
def add_outer(
    matrix: Matrix, factor: float, left: Vector, right: Vector, rows: int, columns: int
) -> None:
    """matrix[i, j] += factor·left[i]·right[j]."""
    for i in range(rows):
        row, value = matrix[i], filled(matrix, factor * left[i])
        for j in range(0, columns, lanes(row)):
            store(row, j, fma(value, load(right, j), load(row, j)))


@inlined
def fill_padding(vector: Vector, count: int, value: float) -> None:
    """Set the lanes after the first `count` numbers, up to the end of their pack."""
    start = count & -lanes(vector)
    if start < count:
        store(vector, start, keep_first(load(vector, start), count - start, value))


@compiled
def argmin(vector: Vector, count: int) -> int:
    """The first position of the least of `count` numbers. Overwrites the padding."""
    fill_padding(vector, count, math.inf)
    smallest = filled(vector, math.inf)
    for j in range(0, count, lanes(vector)):
        smallest = minimum(load(vector, j), smallest)
    value = least(smallest)
    for j in range(0, count, lanes(vector)):
        lane = first_equal(load(vector, j), value)
        if lane < lanes(vector):
            return min(j + lane, count - 1)
    return 0


@compiled
def column_squares(
    out: Vector, matrix: Matrix, weights: Vector, rows: int, start: int, stop: int
) -> None:
    """out[j] = Σ_i (weights[i]·matrix[i, j])², for the packs that hold columns start to stop."""
    for j in range(start & -lanes(out), stop, lanes(out)):
        partial = filled(out, 0.0)
        for i in range(rows):
            entries = load(matrix[i], j) * weights[i]
            partial = fma(entries, entries, partial)
        store(out, j, partial)


@compiled
def multiply(out: Vector, factor: float, left: Vector, right: Vector, count: int) -> None:
    """out[j] = factor·left[j]·right[j]."""
    for j in range(0, count, lanes(out)):
        store(out, j, load(left, j) * load(right, j) * factor)


@compiled
def rescale(vector: Vector, factor: float, count: int) -> None:
    """Multiply in place. What comes close to the slow denormal range is cut to zero."""
    tiny = by_dtype(vector, 1e-30, 1e-290)
    for j in range(0, count, lanes(vector)):
        values = load(vector, j) * factor
        store(vector, j, if_less(magnitude(values), tiny, 0.0, values))


@compiled
def all_below(vector: Vector, count: int, bound: float) -> bool:
    """Whether every magnitude is below `bound`. A NaN is not."""
    failures = filled(vector, 0.0)
    for j in range(0, count, lanes(vector)):
        failures += if_less(magnitude(load(vector, j)), bound, 0.0, 1.0)
    return total(failures) == 0
