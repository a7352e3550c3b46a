"""The hot loops. A matrix has one column per support point or feature, so packs run along rows.

Every loop covers whole packs, and so runs into the padding.
"""

import math
from collections.abc import Callable

from kerceptron._jit.counting import advance, each, packs
from kerceptron._jit.jit import compiled, inlined
from kerceptron._jit.simd import (
    Pack,
    all_less,
    filled,
    first_equal,
    fma,
    if_less,
    keep_first,
    lanes,
    least,
    load,
    load_like,
    magnitude,
    minimum,
    store,
    total,
)
from kerceptron._jit.structs import Matrix, Vector
from kerceptron._jit.tiles import (
    across_columns,
    folded,
    in_quarters,
    load_rows,
    totals,
    zero_quad,
    zero_tile,
)
from kerceptron._jit.views import length, prefetch

# Rows of this many packs are read a band at a time, which the prefetcher can follow.
_LONG_ROW = 32
_BAND = 8
# Rows are summed in groups of this many, or a part of it. The last one or two go faster alone.
_GROUP = 8
_LONE_ROWS = 2


def _across_matrix(work: Callable[..., None]) -> Callable[..., None]:
    """Make a loop that calls `work(zero, j, top, bottom, matrix, *operands)` on all tiles."""
    sweep = across_columns(work)

    def cover(matrix: Matrix, rows: int, columns: int, operands: tuple[object, ...]) -> None:
        band = _BAND if columns >= _LONG_ROW * lanes(matrix) else rows
        top = 0
        while top < rows:
            bottom = min(top + band, rows)
            sweep(matrix, columns, (top, bottom, matrix) + operands)  # noqa: RUF005
            top = advance(top, band)

    cover.__qualname__ += work.__qualname__
    return inlined(cover)


def _column_sums(add_term: Callable[[Pack, Pack, float], Pack]) -> Callable[..., None]:
    """Make the loop out[j] = Σ_i term(matrix[i, j], x[i])."""

    def tile_sums(
        zero: Pack, j: int, top: int, bottom: int, matrix: Matrix, x: Vector, out: Vector
    ) -> None:
        partial = load_like(zero, out, j) if top else zero
        i = top
        while i < bottom:
            partial = add_term(partial, load_like(zero, matrix[i], j), x[i])
            i = advance(i, 1)
        store(out, j, partial)

    cover = _across_matrix(compiled(tile_sums, inline=True, variant=add_term.__name__))

    def sums(out: Vector, matrix: Matrix, x: Vector, rows: int, columns: int) -> None:
        cover(matrix, rows, columns, (x, out))

    return compiled(sums, variant=add_term.__name__)


def _blocked_column_sums(add_term: Callable[[Pack, Pack, float], Pack]) -> Callable[..., None]:
    """The same sums, bit for bit, for `count` rows of x, a multiple of four.

    A matrix too large for the cache is then read once for all of them.
    """

    def tile_sums(
        zero: Pack, j: int, out: Matrix, matrix: Matrix, x: Matrix, rows: int, count: int
    ) -> None:
        for r in range(0, count, 4):
            a = b = c = d = zero
            for i in each(rows):
                entries = load_like(zero, matrix[i], j)
                a = add_term(a, entries, x[r, i])
                b = add_term(b, entries, x[r + 1, i])
                c = add_term(c, entries, x[r + 2, i])
                d = add_term(d, entries, x[r + 3, i])
            store(out[r], j, a)
            store(out[r + 1], j, b)
            store(out[r + 2], j, c)
            store(out[r + 3], j, d)

    sweep = in_quarters(compiled(tile_sums, inline=True, variant=f"blocked{add_term.__name__}"))

    def sums(out: Matrix, matrix: Matrix, x: Matrix, rows: int, columns: int, count: int) -> None:
        sweep(out, columns, (out, matrix, x, rows, count))

    return compiled(sums, variant=add_term.__name__)


@inlined
def _add_product(partial: Pack, entries: Pack, value: float) -> Pack:
    return fma(entries, value, partial)


@inlined
def _add_squared_difference(partial: Pack, entries: Pack, value: float) -> Pack:
    difference = value - entries
    return fma(difference, difference, partial)


column_products = _column_sums(_add_product)
column_distances = _column_sums(_add_squared_difference)
blocked_column_products = _blocked_column_sums(_add_product)
blocked_column_distances = _blocked_column_sums(_add_squared_difference)


@compiled
def dot(left: Vector, right: Vector, count: int) -> float:
    """Σ_j left[j]·right[j]. One of the two must have zeros in its padding."""
    quad = zero_quad(left)
    partial = filled(left, 0.0)
    start = (count + lanes(left) - 1) & -lanes(quad)
    if start:
        for j in packs(quad, start):
            quad = fma(load_like(quad, left, j), load_like(quad, right, j), quad)
        partial = folded(quad)
    for j in packs(left, count - start):
        partial = fma(load(left, start + j), load(right, start + j), partial)
    return total(partial)


@inlined
def squared_norm(vector: Vector, count: int) -> float:
    """Σ_j vector[j]², for a short vector with zeros in its padding."""
    partial = filled(vector, 0.0)
    for j in packs(vector, count):
        values = load(vector, j)
        partial = fma(values, values, partial)
    return total(partial)


@compiled
def row_products(out: Vector, matrix: Matrix, vector: Vector, rows: int, columns: int) -> None:
    """out[i] = Σ_j matrix[i, j]·vector[j]. The vector must have zeros in its padding.

    Each pack of `out` is written at once, since a load would have to wait for smaller stores.
    """
    zero = zero_tile(out)
    grouped = rows & -_GROUP if rows % _GROUP <= _LONE_ROWS else rows
    results = filled(out, 0.0)
    i = 0
    while i < rows:
        if i < grouped:
            partial = zero
            for j in packs(out, columns):
                partial = fma(load_rows(matrix, i, rows - 1, j), load(vector, j), partial)
            sums = totals(partial)
            done = lanes(zero) // lanes(out)
        else:
            sums = filled(out, dot(matrix[i], vector, columns))
            done = 1
        start = i & -lanes(out)
        results = keep_first(keep_first(results, i - start, sums), rows - start, 0.0)
        store(out, start, results)
        i = advance(i, done)


@inlined
def _add_outer_tile(
    zero: Pack,
    j: int,
    top: int,
    bottom: int,
    matrix: Matrix,
    factor: float,
    left: Vector,
    right: Vector,
) -> None:
    values = load_like(zero, right, j) * factor
    i = top
    while i < bottom:
        store(matrix[i], j, fma(values, left[i], load_like(zero, matrix[i], j)))
        i = advance(i, 1)


@inlined
def _pull_tile(
    zero: Pack,
    j: int,
    top: int,
    bottom: int,
    matrix: Matrix,
    factor: float,
    x: Vector,
    pulls: Vector,
) -> None:
    shares = load_like(zero, pulls, j) * factor
    i = top
    while i < bottom:
        entries = load_like(zero, matrix[i], j)
        store(matrix[i], j, fma(shares, x[i] - entries, entries))
        i = advance(i, 1)


_add_outer = _across_matrix(_add_outer_tile)
_pull = _across_matrix(_pull_tile)


@compiled
def add_outer(
    matrix: Matrix, factor: float, left: Vector, right: Vector, rows: int, columns: int
) -> None:
    """matrix[i, j] += factor·left[i]·right[j]."""
    _add_outer(matrix, rows, columns, (factor, left, right))


@compiled
def pull_columns(
    matrix: Matrix, factor: float, x: Vector, pulls: Vector, rows: int, columns: int
) -> None:
    """matrix[i, j] += factor·pulls[j]·(x[i] − matrix[i, j])."""
    _pull(matrix, rows, columns, (factor, x, pulls))


@inlined
def fetch_row(row: Vector) -> None:
    """Ask for a row that will soon be read, and is in no cache."""
    for j in packs(row, length(row) + lanes(row) - 1):  # it may straddle one more line
        prefetch(row, j)


@inlined
def set_column(matrix: Matrix, column: int, values: Vector, rows: int) -> None:
    for i in range(rows):
        matrix[i, column] = values[i]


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
    pack = best_pack = filled(vector, 0.0)
    for j in packs(vector, count):  # with no branch on the values, which would be mispredicted
        values = load(vector, j)
        best_pack = if_less(values, smallest, pack, best_pack)
        smallest = minimum(values, smallest)
        pack += 1.0
    value = least(smallest)
    start = int(least(if_less(value, smallest, pack, best_pack))) * lanes(vector)
    return min(start + first_equal(load(vector, start), value), count - 1)


@compiled
def column_squares(
    out: Vector, matrix: Matrix, weights: Vector, rows: int, start: int, stop: int
) -> None:
    """out[j] = Σ_i (weights[i]·matrix[i, j])², for the packs that hold columns start to stop."""
    j = start & -lanes(out)
    while j < stop:
        partial = filled(out, 0.0)
        for i in each(rows):
            entries = load(matrix[i], j) * weights[i]
            partial = fma(entries, entries, partial)
        store(out, j, partial)
        j = advance(j, lanes(out))


@inlined
def multiply(out: Vector, factor: float, left: Vector, right: Vector, count: int) -> None:
    """out[j] = factor·left[j]·right[j]."""
    for j in packs(out, count):
        store(out, j, load(left, j) * load(right, j) * factor)


@inlined
def rescale(vector: Vector, factor: float, count: int) -> None:
    for j in packs(vector, count):
        store(vector, j, load(vector, j) * factor)


@inlined
def all_below(vector: Vector, count: int, bound: float) -> bool:
    """Whether every magnitude is below `bound`. A NaN is not."""
    for j in packs(vector, count):  # noqa: SIM110
        if not all_less(magnitude(load(vector, j)), bound):
            return False
    return True
