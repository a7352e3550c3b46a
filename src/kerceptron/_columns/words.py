"""Columns of words: how a text is split, and what a model keeps of such a column."""

import functools
import itertools
import math
import re
import sys
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from kerceptron._columns.values import is_missing, spelling
from kerceptron._columns.vocabulary import TAGS, Arrival, Vocabulary
from kerceptron._core.slots import FIRST_WORD_KEY, HASHES, PAIR, WORD, WORD_BITS, mixed
from kerceptron._description import FLOAT64, Array
from kerceptron._jit.jit import ONLY_FLOAT64, array_type, entry_point, inlined
from kerceptron._jit.structs import Integers
from kerceptron._jit.views import view_of
from kerceptron._network.sparse_rows import SparseRows, stacked

# From texts to sparse entries: a key for each word, and one for each pair of neighbours. A key is a
# hash, so it is the same whether or not the model has met the word.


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


# Columns of words: what a word is, and what a model keeps of such a column. A text gives sparse
# entries for its words, and a category for itself. That category is a digest of its words, so no
# sentence is ever kept.

LONGEST = 100_000  # characters in a cell
# In scripts that have no spaces, from Thai to Chinese, each character is a word. So is an emoji.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff"
_ALONE = f"{_UNSPACED}\u2600-\u27bf\U0001f300-\U0001faff"
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # accents and vowel signs, which \w lacks
_PHRASE = re.compile(rf"[^\W\d_]\S*(?:\s+|[|,;])\S*[^\W\d_]|[{_UNSPACED}]{{6}}")
_PHRASE_REACH = 100  # characters
_CHARACTERS_AT_ONCE = 1 << 19
_PLANES = 0x32400  # no later character is a letter


def is_phrase(value: Any) -> bool:
    """Whether a value has several words, or several tags."""
    return isinstance(value, str) and bool(_PHRASE.search(value, 0, _PHRASE_REACH))


def is_too_long(value: Any) -> bool:
    return isinstance(value, str | bytes) and len(value) > LONGEST


@functools.cache
def _roles() -> Array:
    roles = np.full(sys.maxunicode + 1, BETWEEN, np.uint8)
    characters = np.arange(_PLANES, dtype="<u4").tobytes().decode("utf-32-le", "replace")
    for role, members in (LETTER, rf"\w{_MARKS}"), (ALONE, _ALONE):
        for run in re.finditer(f"[{members}]+", characters):
            roles[run.start() : run.end()] = role
    return roles


def _folded(value: Any) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    text = "" if is_missing(value) else spelling(value)
    return unicodedata.normalize("NFKC", text).casefold()


class Split(NamedTuple):
    """Some values of one column."""

    entries: SparseRows
    digests: list[Any]  # None for a value that has no words
    words: list[Arrival]  # the code and the text of those that are new


def split(values: Sequence[Any], column: int, known: Container[int] | None = None) -> Split:
    """Without what is `known`, no word is new. The caller has refused values that are too long."""
    texts = [x.lower() if type(x) is str and x.isascii() else _folded(x) for x in values]
    sizes, first_key = list(map(len, texts)), FIRST_WORD_KEY + (column << WORD_BITS)
    step = max(_CHARACTERS_AT_ONCE * len(texts) // (sum(sizes) + 1), 1)
    parts, digests, words = [], [], dict[int, Arrival]()
    for first in range(0, len(texts), step):
        text = "".join(texts[first : first + step])
        entries, found, met = _split(text, sizes[first : first + step], first_key)
        parts.append(entries)
        digests += [None if each == NO_WORDS else each for each in found.tolist()]
        if known is None:
            continue
        for code, row, start, stop in zip(*met.T.tolist(), strict=True):
            if code not in words and code not in known:
                words[code] = first + row, (code, text[start:stop]), None
    return Split(stacked(parts), digests, list(words.values()))


@functools.cache
def _compiled() -> Callable[..., int]:
    return split_texts.unchecked(FLOAT64)


def _split(text: str, sizes: list[int], first_key: int) -> tuple[SparseRows, Array, Array]:
    rows, size = np.zeros((3, len(sizes) + 1), np.int64), len(text)
    rows[0, :-1] = sizes
    characters = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    # The system gives memory to these only as they are written.
    keys, values = np.empty(2 * size, np.int64), np.empty(2 * size)
    met, spare = np.empty((size, 4), np.int64), np.empty(10 * max(sizes) + 2, np.int64)
    recent = np.zeros(1 << (size // 16).bit_length(), np.int64)
    given = characters, _roles(), first_key, rows, keys, values, met, recent, spare
    listed, count = _compiled()(*given), rows[1, -1]
    return SparseRows(rows[1], keys[:count], values[:count]), rows[2, :-1], met[:listed]


class Words(Vocabulary):
    """Its values are digests. `words` has each word's text by its code, which only ONNX needs."""

    def __init__(self, values: Iterable[Any] = (), words: Iterable[str] = ()) -> None:
        super().__init__(values)
        # They are split already, and folding may change a folded word again.
        self.words = _by_code(list(words))

    def _sole_fractions(self, values: Sequence[Any]) -> list[float]:
        return [digest % TAGS / TAGS for digest in values]

    def learn_table(self, texts: Iterable[Any]) -> None:
        """Their codes do not depend on their order."""
        found = split(list(texts), 0, self.words)
        self.join_words(found.words)
        self.learn(sorted(set(found.digests) - {None}))

    def join_words(self, arrivals: Iterable[Arrival]) -> None:
        self.words.update(word for _, word, _ in arrivals)

    def keep_only(self, codes: Array) -> None:
        """They are those of texts, of words and of pairs."""
        super().keep_only(codes)
        known = np.fromiter(self.words, np.int64, len(self.words))
        for code in known[~np.isin(known, codes[codes & WORD > 0])].tolist():
            del self.words[code]

    def only_words(self, codes: Iterable[int]) -> dict[int, str]:
        return {code: self.words[code] for code in codes if code in self.words}


def _by_code(words: list[str]) -> dict[int, str]:
    if not words:
        return {}
    entries = _split("".join(words), list(map(len, words)), 0)[0]
    is_one = np.diff(entries.indptr) == 1  # in an older Unicode, a letter may not exist yet
    codes = entries.indices[entries.indptr[:-1][is_one]].tolist()
    return dict(zip(codes, itertools.compress(words, is_one), strict=True))
