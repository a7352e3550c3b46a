"""Tiles: several packs as one number, so that a loop keeps that many sums in registers.

A multiply-add takes four cycles and two can start in each, so a loop needs eight independent
registers of sums. Whatever works on a pack works on a tile. A tile's size depends on the
processor, but no sum's order does.
"""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from kerceptron._jit.counting import advance
from kerceptron._jit.jit import inlined
from kerceptron._jit.simd import PackType, lanes, load_pack, pick, zeros_of
from kerceptron._jit.views import row_of


def packs_in_tile() -> int:
    """Eight of AVX-512's 32 registers, eight of AVX's 16, or sixteen of NEON's 32."""
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    return 8 if "+avx512f" in features.split(",") else 4


def _zeros(count_packs: Callable[[], int]) -> Any:
    @intrinsic
    def zeros(typing: Any, like: Any) -> Any:
        kind = PackType(like.dtype, count_packs() * PackType(like.dtype).lanes)
        return kind(like), lambda context, builder, signature, args: zeros_of(context, kind)

    return zeros


# Zeros of the dtype of their argument.
zero_pack = _zeros(lambda: 1)
zero_quad = _zeros(lambda: 4)
zero_tile = _zeros(packs_in_tile)


def across_columns(work: Callable[..., None]) -> Callable[..., None]:
    """Make a loop that calls `work(zero, j, *operands)` for the columns from j on.

    `zero` is a tile while the columns last, and then a quad or a pack.
    """

    def sweep(like: Any, columns: int, operands: tuple[Any, ...]) -> None:
        tile, quad, pack = zero_tile(like), zero_quad(like), zero_pack(like)
        j = 0
        padded = columns + lanes(pack) - 1
        while j + lanes(tile) <= padded:
            work(tile, j, *operands)
            j = advance(j, lanes(tile))
        if lanes(quad) < lanes(tile) and j + lanes(quad) <= padded:
            work(quad, j, *operands)
            j += lanes(quad)
        while j < columns:
            work(pack, j, *operands)
            j = advance(j, lanes(pack))

    sweep.__qualname__ += work.__qualname__
    return inlined(sweep)


def _in_steps_of(zero_of: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Like `across_columns`, with one or two packs at a time."""

    def make(work: Callable[..., None]) -> Callable[..., None]:
        def sweep(like: Any, columns: int, operands: tuple[Any, ...]) -> None:
            wide, pack = zero_of(like), zero_pack(like)
            j = 0
            while j + lanes(wide) - lanes(pack) < columns:
                work(wide, j, *operands)
                j = advance(j, lanes(wide))
            if lanes(pack) < lanes(wide) and j < columns:
                work(pack, j, *operands)

        sweep.__qualname__ += work.__qualname__
        return inlined(sweep)

    return make


in_pairs = _in_steps_of(_zeros(lambda: 2))  # for rows that seldom have more
in_quarters = _in_steps_of(_zeros(lambda: packs_in_tile() // 4))  # for four running sums


def _split(builder: Any, tile: Any, width: int) -> list[Any]:
    starts = range(0, tile.type.count, width)
    return [pick(builder, tile, tile, range(start, start + width)) for start in starts]


@intrinsic
def load_rows(typing: Any, matrix: Any, top: Any, last: Any, column: Any) -> Any:
    """A tile of one pack from each row from `top` on. Row `last` stands in for those after it."""
    pack = PackType(matrix.dtype)
    tile = PackType(matrix.dtype, packs_in_tile() * pack.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        view, top, last, column = args
        stride = builder.extract_value(view, 1)
        row, last_row = (row_of(context, builder, view, index) for index in (top, last))
        limit = builder.extract_value(last_row, 0)
        parts = []
        for _ in range(packs_in_tile()):
            parts.append(load_pack(context, builder, pack, row, column))
            below = builder.gep(builder.extract_value(row, 0), [stride])
            below = builder.select(builder.icmp_unsigned("<", below, limit), below, limit)
            row = builder.insert_value(row, below, 0)
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [pick(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        return parts[0]

    return tile(matrix, types.int64, types.int64, types.int64), emit


@intrinsic
def totals(typing: Any, tile: Any) -> Any:
    """A pack of the `total` of each pack in the tile, repeated until it is full.

    Each step halves two packs' worth of lanes into one, so all sums share the shuffles.
    """
    pack = PackType(tile.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = _split(builder, args[0], pack.lanes)
        half = pack.lanes // 2
        while half:
            low = [lane for lane in range(2 * pack.lanes) if not lane & half]
            high = [lane + half for lane in low]
            pairs = zip(parts[::2], parts[1::2] or parts, strict=True)
            parts = [builder.fadd(pick(builder, *p, low), pick(builder, *p, high)) for p in pairs]
            half //= 2
        return parts[0]

    return pack(tile), emit


@intrinsic
def folded(typing: Any, tile: Any) -> Any:
    """The sum of the tile's packs, by halves."""
    pack = PackType(tile.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while value.type.count > pack.lanes:
            value = builder.fadd(*_split(builder, value, value.type.count // 2))
        return value

    return pack(tile), emit
