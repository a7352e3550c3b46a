"""Which row of weights a category or a sparse column has: a hash table with linear probing.

A key is a sparse column's index, or the input and the code of a category or a word. Keys only ever
join here. Python evicts them between two rows, and then indexes the rest afresh.
"""

import numpy as np
from numba import types

from kerceptron._core.jit import ONLY_FLOAT64, entry_point, inlined
from kerceptron._core.layout import Slots, find_slots
from kerceptron._core.views import prefetch

CODE_BITS = 24  # a float32 holds every code exactly
FIRST_CATEGORY_KEY = 1 << 40  # sparse columns come before it
FIRST_WORD_KEY = 1 << 61
# The code of a word is its hash plus `WORD`, and that of two neighbours theirs plus `PAIR`.
HASHES = WORD = 1 << 44
PAIR, WORD_BITS = 2 * WORD, 46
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
