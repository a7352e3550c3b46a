"""From texts to sparse entries: a key for each word, and one for each pair of neighbours.

A key is a hash, so it is the same whether or not the model has met the word.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from kerceptron._core.slots import HASHES, PAIR, WORD, mixed
from kerceptron._jit.jit import ONLY_FLOAT64, array_type, entry_point, inlined
from kerceptron._jit.structs import Integers
from kerceptron._jit.views import view_of

Array = NDArray[Any]

BETWEEN, LETTER, ALONE = range(3)  # what a character is to a word
# ONNX must do these sums too: no product overflows, and a float64 holds a digest's terms added up.
PAIR_FACTOR = 1021
DIGESTS = 1 << 36
NO_WORDS = -1  # in place of a digest
_SPREADER = 0x2545F4914F6CDD1D


@inlined
def _is_new(seen: Integers, mask: int, key: int) -> bool:
    """Enter a key in a set, in which 0 is a free place."""
    place = key & mask
    while seen[place] != 0 and seen[place] != key:
        place = (place + 1) & mask
    is_new = seen[place] == 0
    seen[place] = key
    return is_new


@inlined
def _enter(hashes: Integers, words: int, first_key: int, seen: Integers, keys: Integers) -> int:
    """Write a text's keys: each once, and words before pairs. Returns how many they are."""
    mask, count = 1, 0
    while mask < 4 * words - 1:
        mask = 2 * mask + 1
    for place in range(mask + 1):
        seen[place] = 0
    for w in range(words):
        keys[count] = first_key + WORD + hashes[w]
        count += _is_new(seen, mask, keys[count])
    for w in range(1, words):
        keys[count] = first_key + PAIR + (PAIR_FACTOR * hashes[w - 1] + hashes[w]) % HASHES
        count += _is_new(seen, mask, keys[count])
    return count


def _arguments(real: Any) -> tuple[Any, ...]:
    text, roles = (array_type(each, 1, readonly=True) for each in (types.uint32, types.uint8))
    vector, matrix = array_type(types.int64, 1), array_type(types.int64, 2)
    return (
        text,
        roles,
        types.int64,
        matrix,
        vector,
        array_type(types.float64, 1),
        matrix,
        vector,
        vector,
    )


@entry_point(_arguments, dtypes=ONLY_FLOAT64)
def split_texts(
    text: Array,
    roles: Array,
    first_key: int,
    rows: Array,
    keys: Array,
    values: Array,
    met: Array,
    recent: Array,
    spare: Array,
) -> int:
    """`rows` gives the texts' lengths, and gets the bounds of their entries, and their digests.

    `met` gets each word's code, row, start and stop, unless it is still in `recent`, a cache whose
    length is a power of two. Returns how many it got. `spare` needs 10 places for each character
    of the longest text.
    """
    hashes, cached = view_of(spare), len(recent) - 1
    at = end = count = listed = 0
    for r in range(rows.shape[1] - 1):
        end += rows[0, r]
        words = digest = 0
        while at < end:
            start, role, summed = at, roles[text[at]], int(np.int64(text[at]))
            at += 1
            if role == BETWEEN:
                continue
            while role == LETTER and at < end and roles[text[at]] == LETTER:
                summed = (summed ^ (summed >> 29)) * _SPREADER + text[at]
                at += 1
            hashes[words] = found = mixed(summed) % HASHES
            digest += found * (2 * words + 1) % DIGESTS
            words += 1
            if recent[found & cached] != WORD + found:
                recent[found & cached] = met[listed, 0] = WORD + found
                met[listed, 1], met[listed, 2], met[listed, 3] = r, start, at
                listed += 1
        size = _enter(hashes, words, first_key, view_of(spare[words:]), view_of(keys[count:]))
        for entry in range(count, count + size):
            values[entry] = 1.0 / math.sqrt(words)
        count += size
        rows[1, r + 1], rows[2, r] = count, digest % DIGESTS if words else NO_WORDS
    return listed
