"""The answers that wait for their labels, and the rows that have been learned, by fingerprint.

The answers lie in a ring. Those of one bucket form a circular list from the oldest on, so equal
rows get their answers in the order in which they were given.
"""

import math

import numpy as np

from kerceptron._core.counting import each
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.slots import mixed
from kerceptron._core.structs import IntegerMatrix, Integers, Matrix64, Struct, Vector64
from kerceptron._core.views import bits_of, length

# The columns of `Waiting.links`. An answer stands for as many equal rows as any one way of asking
# has counted, so that a row's label, probabilities and interval are one answer.
FINGERPRINT, BEFORE, AFTER, LEARNED, CLAIMED, ASKED = range(6)
WAYS = 3
_FILTER_BITS = 6
_HALF = (1 << 32) - 1


class Waiting(Struct):
    answers: Matrix64
    links: IntegerMatrix
    heads: Integers  # the place of each bucket's oldest answer, plus 1; a power of two of them
    turns: int  # the places that the ring has passed
    count: int


class Repeats(Struct):
    """Two Bloom filters in alternate words. When the one that fills is full, the other is wiped."""

    words: Integers
    added: int
    is_on: int  # whether the rows are so varied that none comes again by chance


@inlined
def _cell_hash(cell: float, column: int) -> int:
    """Products of 32-bit halves, which vector units have, and which make it nonlinear."""
    bits = bits_of(cell + 0.0) + (column + 1) * 0x2545F4914F6CDD1D  # −0 is 0
    once = (bits & _HALF) * ((bits >> 32) & _HALF)
    return 0 if math.isnan(cell) else once + (once & _HALF) * ((once >> 32) & _HALF)


@compiled
def fingerprint(cells: Vector64, categories: Integers, count: int) -> int:
    """It depends on neither the missing cells nor the codes, which a category may get later."""
    found = 0
    for j in range(count):
        found += _cell_hash(cells[j], j)
    for c in each(length(categories)):
        j = categories[c]
        found += _cell_hash(cells[j] - np.floor(cells[j]), j) - _cell_hash(cells[j], j)
    return found


@inlined
def _rows_left(link: Integers) -> int:
    return max(link[ASKED], link[ASKED + 1], link[ASKED + 2]) - link[CLAIMED]


@compiled
def _remove(waiting: Waiting, place: int) -> None:
    link = waiting.links[place]
    bucket = link[FINGERPRINT] & (length(waiting.heads) - 1)
    if waiting.heads[bucket] == place + 1:
        waiting.heads[bucket] = 0 if link[AFTER] == place else link[AFTER] + 1
    waiting.links[link[BEFORE], AFTER] = link[AFTER]
    waiting.links[link[AFTER], BEFORE] = link[BEFORE]
    for k in each(ASKED + WAYS):
        link[k] = 0
    waiting.count -= 1


@inlined
def _free_place(waiting: Waiting) -> int:
    """In a crowded ring an answer survives a lap by a coin's toss, so some outlast any delay."""
    size = length(waiting.links)
    for _ in each(size):
        waiting.turns += 1
        is_crowded = 4 * waiting.count >= 3 * size
        if _rows_left(waiting.links[(waiting.turns - 1) & (size - 1)]) <= 0:
            break
        if is_crowded and mixed(waiting.turns) & 1:
            break
    place = (waiting.turns - 1) & (size - 1)
    if _rows_left(waiting.links[place]) > 0:
        _remove(waiting, place)
    return place


@compiled
def remember(waiting: Waiting, key: int, learned: int, way: int) -> int:
    """Returns the place for the answer, or −1 if this state of the model has given it already."""
    links, bucket = waiting.links, key & (length(waiting.heads) - 1)
    place = oldest = waiting.heads[bucket] - 1
    for _ in each(waiting.count if oldest >= 0 else 0):
        place = links[place, BEFORE]
        if links[place, LEARNED] == learned and links[place, FINGERPRINT] == key:
            links[place, ASKED + way] += 1
            return -1
        if links[place, LEARNED] != learned or place == oldest:
            break
    place = _free_place(waiting)
    link, oldest = links[place], waiting.heads[bucket] - 1
    link[FINGERPRINT], link[LEARNED], link[ASKED + way] = key, learned, 1
    link[BEFORE], link[AFTER] = (links[oldest, BEFORE], oldest) if oldest >= 0 else (place, place)
    links[link[BEFORE], AFTER] = links[link[AFTER], BEFORE] = place
    waiting.heads[bucket] = link[AFTER] + 1
    waiting.count += 1
    return place


@compiled
def claim(waiting: Waiting, key: int) -> tuple[int, int]:
    """The place of the row's oldest answer, or −1, and how many rows had been learned by then."""
    if waiting.count == 0:
        return -1, 0
    place = oldest = waiting.heads[key & (length(waiting.heads) - 1)] - 1
    for _ in each(waiting.count if oldest >= 0 else 0):
        link = waiting.links[place]
        if link[FINGERPRINT] == key:
            learned = link[LEARNED]
            link[CLAIMED] += 1
            if _rows_left(link) <= 0:
                _remove(waiting, place)
            return place, learned
        place = link[AFTER]
        if place == oldest:
            break
    return -1, 0


@inlined
def filter_word(repeats: Repeats, key: int) -> int:
    return (key >> 36) & (length(repeats.words) - 2)


@inlined
def _filter_bits(key: int) -> int:
    bits = 0
    for k in range(_FILTER_BITS):
        bits |= 1 << ((key >> 6 * k) & 63)
    return bits


@inlined
def has_come(repeats: Repeats, key: int) -> bool:
    word, bits = filter_word(repeats, key), _filter_bits(key)
    return repeats.words[word] & bits == bits or repeats.words[word + 1] & bits == bits


@compiled
def note_row(repeats: Repeats, key: int) -> None:
    """A filter is full at two rows a word."""
    size = length(repeats.words)
    filling = int(repeats.added & size != 0)
    if repeats.added & (size - 1) == 0 and repeats.added > size:
        for k in each(size >> 1):
            repeats.words[2 * k + filling] = 0
    repeats.words[filter_word(repeats, key) + filling] |= _filter_bits(key)
    repeats.added += 1
