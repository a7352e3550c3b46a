"""A column of words, which comes already split: what `_core/words.py` does from there on."""

import math
from typing import NamedTuple

import numpy as np

from kerceptron._core.slots import HASHES, PAIR, WORD
from kerceptron._core.words import DIGESTS, PAIR_FACTOR
from kerceptron._description import Array
from kerceptron._inputs.vocabulary import UNSEEN
from kerceptron._inputs.words import Words
from kerceptron._onnx.graph import Tensor, side_by_side

_UNKNOWN, _PADDING = -1, -2  # in place of a hash


def _whole(numbers: int | list[int]) -> Array:
    return np.array(numbers, np.int64)


def looked_up(keys: Tensor, table: dict[int, int], default: int) -> Tensor:
    """The keys are never below `_PADDING`."""
    table = {_PADDING - 1: default, **table}  # it may not be empty
    lists = {"keys_int64s": list(table), "values_int64s": list(table.values())}
    return keys.apply("LabelEncoder", domain="ai.onnx.ml", default_int64=default, **lists)


def _neighbours(each: Tensor) -> tuple[Tensor, Tensor]:
    """All of a row's but the last, and all but the first."""
    axis, end = _whole([1]), _whole([2**62])
    return each.apply("Slice", _whole([0]), _whole([-1]), axis), each.apply(
        "Slice", axis, end, axis
    )


def _where(is_true: Tensor, value: Tensor, otherwise: int) -> Tensor:
    return is_true.where(value, _whole(otherwise))


class Text(NamedTuple):
    cell: Tensor  # as a category
    codes: Tensor  # of its words and pairs, each only once, and −1 in the other places
    value: Tensor  # of each of those


def text(words: Tensor, vocabulary: Words) -> Text:
    """`words` are texts of shape (n, any), filled up with "" at the end of each row."""
    known = {"": _PADDING} | {word: code - WORD for code, word in vocabulary.words.items()}
    hashes = words.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(known),
        values_int64s=list(known.values()),
        default_int64=_UNKNOWN,
    )
    # Two more places, so that no row is empty, and each has a pair.
    hashes = hashes.apply("Pad", _whole([0, 0, 0, 2]), _whole(_PADDING))
    is_known, is_word = (hashes.apply("Greater", _whole(x)) for x in (_UNKNOWN, _PADDING))
    ones = is_word.cast(np.float64)
    count = ones.sum(1, keepdims=True)

    factors = (2 * ones.apply("CumSum", _whole(1)) - 1).cast(np.int64)
    terms = (_where(is_known, hashes, 0) * factors).apply("Mod", _whole(DIGESTS))
    digest = terms.cast(np.float64).sum(1, keepdims=True).cast(np.int64)
    codes = {each: int(cell) for each, cell in vocabulary.cells.items()}
    code = looked_up(digest.apply("Mod", _whole(DIGESTS)), codes, UNSEEN).cast(np.float64)
    # A text that counts has come three times, and then so have all its words.
    has_unknown = is_known.cast(np.float64).sum(1, keepdims=True) < count
    cell = (count < 1).where(math.nan, has_unknown.where(UNSEEN, code))

    left, right = _neighbours(hashes)
    pairs = (left * _whole(PAIR_FACTOR) + right).apply("Mod", _whole(HASHES)) + _whole(PAIR)
    has_left, has_right = _neighbours(is_known)
    are_known = has_left.apply("And", has_right)
    found = [_where(is_known, hashes + _whole(WORD), -1), _where(are_known, pairs, -1)]
    return Text(cell, _distinct(side_by_side(found)), 1 / count.apply("Max", 1.0).apply("Sqrt"))


def _distinct(codes: Tensor) -> Tensor:
    """The last in falling order is a −1, which can go."""
    width = codes.apply("Shape", start=1)
    these, following = _neighbours(codes.graph.node("TopK", codes, width, outputs=2))
    return _where(these.apply("Greater", following), these, -1)
