"""Which row of weights a category or a sparse column has: a hash table with linear probing.

A key is a sparse column's index, or the input and the code of a category or a word.

A value that belongs to one row, as an e-mail address does, must not count however often that row
comes. So each row has a *mark*, one bit chosen by a hash of the row, and a key keeps those of its
rows: it has come in at least as many different rows as it has bits. A column's *census* counts its
values, and those with two marks or more.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from kerceptron._core.layout import Slots, find_slots
from kerceptron._jit.jit import ONLY_FLOAT64, array_type, entry_point, inlined
from kerceptron._jit.structs import Integers
from kerceptron._jit.views import length, prefetch, view_of

CODE_BITS = 24  # a float32 holds every code exactly
FIRST_CATEGORY_KEY = 1 << 40  # sparse columns come before it
FIRST_WORD_KEY = 1 << 61
# The code of a word is its hash plus `WORD`, and that of two neighbours theirs plus `PAIR`.
HASHES = WORD = 1 << 44
PAIR, WORD_BITS = 2 * WORD, 46
LEAST_USES = 3  # a category or a word has no effect before it was seen this often
MARKS = 63
EVERY_MARK = (1 << MARKS) - 1  # of a row that counts as unlike all others
VALUES, REPEATED = range(2)  # the entries of a census
FEW_VALUES = 30
RANKS = 8192  # by which `evict` tells keys apart
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXER = np.uint64(0xBF58476D1CE4E5B9)


@inlined
def category_key(column: int, code: int) -> int:
    return FIRST_CATEGORY_KEY + (column << CODE_BITS) + code


@inlined
def _first_bucket(slots: Slots, key: int) -> int:
    return int(np.int64((np.uint64(key) * _GOLDEN) >> np.uint64(32))) & slots.mask


@inlined
def fetch(slots: Slots, key: int) -> None:
    """Ask for the key's bucket early, so that a row's keys wait for memory together."""
    prefetch(slots.buckets, 2 * _first_bucket(slots, key))


@inlined
def _bucket(slots: Slots, key: int) -> int:
    """The bucket that holds the key, or the empty one where it would go."""
    bucket = _first_bucket(slots, key)
    while slots.buckets[2 * bucket + 1] != 0 and slots.buckets[2 * bucket] != key:
        bucket = (bucket + 1) & slots.mask
    return bucket


@inlined
def find(slots: Slots, key: int) -> int:
    """The key's slot, or −1."""
    return slots.buckets[2 * _bucket(slots, key) + 1] - 1


@inlined
def _index(slots: Slots, slot: int) -> None:
    bucket = _bucket(slots, slots.keys[slot])
    slots.buckets[2 * bucket] = slots.keys[slot]
    slots.buckets[2 * bucket + 1] = slot + 1


@inlined
def join(slots: Slots, key: int) -> int:
    """Give a new key the next slot, or −1 if a single row has used up all that were free."""
    slot = slots.used
    if slot == slots.capacity:
        return -1
    slots.keys[slot] = key
    slots.used = slot + 1
    _index(slots, slot)
    return slot


@inlined
def has_room(slots: Slots, newcomers: int) -> bool:
    """Whether they can join. At the limit, a row gets no more room than one eviction frees."""
    if slots.capacity == slots.most:
        newcomers = min(newcomers, slots.evicted_at_once)
    return slots.used + newcomers <= slots.capacity


@inlined
def is_varied(marks: Any) -> Any:
    """Whether they are of three different rows. Like the next two, it takes arrays too."""
    fewer = marks & (marks - 1)
    return fewer & (fewer - 1) != 0


@inlined
def repeats(values: Any, repeated: Any) -> Any:
    """Whether a column's values are shared by different rows, beyond a few placeholders."""
    return 8 * repeated > values + 64


@inlined
def is_open(values: Any, repeated: Any) -> Any:
    """Whether any three rows make a value count in this column, even if they are all alike."""
    return (values <= FEW_VALUES) | repeats(values, repeated)


@inlined
def count_use(slots: Slots, slot: int, mark: int, census: Integers, is_word: bool) -> None:
    """Different texts share words, so words never make their column repeat."""
    before = slots.marks[slot]
    after = slots.marks[slot] = before | mark
    slots.uses[slot] += 1
    census[VALUES] += before == 0
    census[REPEATED] += before & (before - 1) == 0 and after & (after - 1) != 0 and not is_word


@inlined
def mixed(number: int) -> int:
    """63 bits that look random, and depend on the number alone: after SplitMix64."""
    bits = np.uint64(number) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _MIXER
    bits = (bits ^ (bits >> np.uint64(27))) * _GOLDEN
    return int(np.int64((bits ^ (bits >> np.uint64(32))) >> np.uint64(1)))


@inlined
def noise(counter: int) -> float:
    """Likewise, a number in [−1, 1)."""
    return float(mixed(counter) >> 39) / (1 << 23) - 1.0


@entry_point(lambda real: (types.int64, real), dtypes=ONLY_FLOAT64)
def index_keys(address: int, like: float) -> bool:
    """Enter the keys of the `Slots` at `address` in its empty table. Returns if all differ."""
    slots = find_slots(address, like)
    for slot in range(slots.used):
        if find(slots, slots.keys[slot]) >= 0:
            return False
        _index(slots, slot)
    return True


@inlined
def _rank(slots: Slots, slot: int) -> int:
    """Among equals a word goes last, so that no pair or text outlasts its words."""
    key = slots.keys[slot]
    return 2 * min(slots.uses[slot], RANKS // 2 - 1) + (key >= FIRST_WORD_KEY and key & WORD > 0)


@inlined
def _condemn(slots: Slots, count: int, counts: Integers) -> None:
    """The least used, and among equals the oldest. The others' uses are halved, or a key that was
    once common would stay for good.
    """
    for slot in range(slots.used):
        counts[_rank(slots, slot)] += 1
    highest = 0
    while counts[highest] < count:
        count -= counts[highest]
        highest += 1
    for slot in range(slots.used):
        rank, uses = _rank(slots, slot), slots.uses[slot]
        goes = rank < highest or (rank == highest and count > 0)
        count -= goes and rank == highest
        slots.uses[slot] = -1 if goes else max(uses // 2, min(uses, LEAST_USES))


@entry_point(
    lambda real: (types.int64, array_type(real, 2), types.int64, array_type(types.int64, 1))
)
def evict(address: int, rows: NDArray[Any], count: int, zeros: NDArray[Any]) -> None:
    """Remove `count` keys, or with 0 those whose uses are −1. The rest move up with their `rows`.

    `zeros` are `RANKS` of them.
    """
    slots, matrix, kept = find_slots(address, rows), view_of(rows), 0
    if count:
        _condemn(slots, min(count, slots.used), view_of(zeros))
    for bucket in range(length(slots.buckets)):
        slots.buckets[bucket] = 0
    for slot in range(slots.used):
        if slots.uses[slot] >= 0:
            slots.keys[kept], slots.uses[kept] = slots.keys[slot], slots.uses[slot]
            slots.marks[kept], slots.peaks[kept] = slots.marks[slot], slots.peaks[slot]
            for i in range(rows.shape[1]):
                matrix[kept, i] = matrix[slot, i]
            _index(slots, kept)
            kept += 1
    for slot in range(kept, slots.used):
        slots.uses[slot] = slots.marks[slot] = slots.peaks[slot] = 0
        for i in range(rows.shape[1]):
            matrix[slot, i] = 0
    slots.used = kept
