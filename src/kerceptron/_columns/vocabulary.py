"""The values of a column of categories, or a classifier's labels, and the code of each."""

import enum
import functools
import itertools
import math
import operator
import string
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kerceptron._columns.values import (
    are_words,
    folded,
    is_blank,
    is_gap,
    is_missing,
    meaning,
    plain,
    spelling,
)
from kerceptron._description import Array, integer

UNSEEN = -1
MOST_CODES = 1 << 24  # float32 holds each of them exactly
_MOST_SPELLINGS = 16  # that are remembered of one value
TAGS, LOTS = 1 << 28, 8  # a code below 2²², a tag and a lot fit a float64 together
# A value's *lot* decides in which fold its rows fall. An ONNX graph must find it for a value that
# it does not hold, and can only match patterns. So the lot is the exclusive or of its characters'
# lots. Case, zeros and punctuation, in which spellings differ, have none.
CHARACTER_LOTS = {
    **{(x, x): 1 + k % 7 for k, x in enumerate("123456789")},
    **{(x, x): 1 + k % 26 % 7 for k, x in enumerate(string.ascii_letters)},
    ("\x80", "\u07ff"): 1,
    **{(chr(k << 12), chr(k << 12 | 0xFFF)): 1 + k % 7 for k in range(1, 13)},
}


def _lots_by_byte() -> bytes:
    """Each of those ranges has first bytes of its own in UTF-8."""
    table = bytearray(256)
    for ends, lot in CHARACTER_LOTS.items():
        first, last = (each.encode()[0] for each in ends)
        table[first : last + 1] = [lot] * (last + 1 - first)
    return bytes(table)


_BYTE_LOTS = _lots_by_byte()


def lot_of(text: bytes) -> int:
    return functools.reduce(operator.xor, text.translate(_BYTE_LOTS), 0)


def lot_in(cell: float) -> int:
    return int(cell * TAGS % 1 * LOTS) if cell == cell else 0


def _fraction(text: str, meant: str) -> float:
    """Of a cell. The tag is a hash that is the same in every process."""
    tag = zlib.crc32(meant.encode("utf-8", "surrogatepass")) % TAGS
    return (tag + lot_of(text.encode("utf-8", "surrogatepass")) / LOTS) / TAGS


def _folded_meaning(value: Any) -> Any:
    meant = meaning(value)
    return folded(meant) if type(meant) is str else meant


def in_order(values: Iterable[Any]) -> list[Any]:
    """Sorted; by their text if they are of kinds that do not compare."""
    values = list(values)
    try:
        return sorted(values)
    except TypeError:
        return sorted(values, key=spelling)


# A value's place among those that were read, the value, and its fraction if no other spelling can
# stand for it. `SPELLING` in place of that marks another text of a value that has a code.
Arrival = tuple[int, Any, float | None]
SPELLING = -1.0


class Vocabulary:
    """`values[code]` is a value as it first came, or None in a place that is free.

    A value's cell is its code, or `UNSEEN`, plus a fraction with its tag and its lot, which
    tell a value whether or not it has a code.

    It never grows past `limit`, if there is one. `is_ordered` says that the user chose the order.
    Tags ignore case, unless the keys of a file of format 3 rest on tags that did not.
    """

    def __init__(
        self,
        values: Iterable[Any] = (),
        limit: int | None = None,
        is_ordered: bool = False,
        folds_case: bool = False,
        folds_tags: bool = True,
    ) -> None:
        self.values = list(values)
        self.limit = None if limit is None else integer("limit", limit, max(1, len(self.values)))
        self.is_ordered = is_ordered
        self.folds_case, self.folds_tags = folds_case, folds_tags
        self.spellings: dict[int, list[str]] = {}  # by code, the other ones that were learned
        self._meaning = _folded_meaning if folds_case else meaning
        self.cells: dict[Any, float] = {}
        # By their meaning, the codes of values that are not in its usual spelling, such as "07".
        self._unusual: dict[Any, list[int]] = {}
        self._free = [code for code, value in enumerate(self.values) if value is None][::-1]
        for code, value in enumerate(self.values):
            if value is not None:
                self._index(value, code)

    def __len__(self) -> int:
        return len(self.values) - len(self._free)

    def listed(self) -> tuple[Any, ...]:
        """The values, in an order that does not depend on when each came."""
        values = [value for value in self.values if value is not None]
        return tuple(values if self.is_ordered or self.limit else in_order(values))

    def find(self, value: Any) -> int:
        """The code of the value as it is spelt, or else of the only one that means the same."""
        cell = self.cells.get(value)
        if cell is not None:
            return int(cell)
        meant = self._meaning(value)
        if type(value) is str and meant == value:  # a word, which has only one form
            forms: tuple[Any, ...] = ()
        else:
            forms = plain(value), spelling(value), str(plain(value)), meant, spelling(meant)
        if type(meant) is float and abs(meant) < 1e38:  # a frame widens its float32 categories
            forms += (float(np.float32(meant)),)
        for form in forms:
            if form in self.cells:
                return int(self.cells[form])
        alike = self._unusual.get(meant, ())
        if len(alike) == 1:
            return alike[0]
        return int(self.cells.get(value.name, UNSEEN)) if isinstance(value, enum.Enum) else UNSEEN

    def find_to_learn(self, value: Any) -> int:
        """`find`, but two texts that are spelt differently, such as "01" and "1", stay two."""
        code = self.find(value)
        if code == UNSEEN:
            return code
        known, text = self.values[code], plain(value)
        are_texts = isinstance(value, str | enum.Enum) and type(known) is type(text) is str
        if not are_texts or known == text:
            return code
        return code if self.folds_case and folded(known) == folded(text) else UNSEEN

    def cell(self, value: Any) -> float:
        """A value's cell in a table, which is NaN if it stands for no value."""
        if type(value) is not str and is_missing(value):
            return math.nan
        code = self.find(value)
        if code != UNSEEN:
            return self.cells[self.values[code]]
        if is_gap(value):
            return math.nan
        return UNSEEN + self._fraction(value, self._meaning(value))

    def _fraction(self, value: Any, meant: Any) -> float:
        is_folded = self.folds_tags and type(meant) is str
        return _fraction(spelling(value), folded(meant) if is_folded else spelling(meant))

    def _sole_fractions(self, values: Sequence[Any]) -> list[float] | None:
        """Those of the values, if no other spelling can stand for any of them."""
        are_sole = not (self.folds_case or self._unusual) and are_words(values)
        meant = map(folded, values) if self.folds_tags else values
        return list(map(_fraction, values, meant)) if are_sole else None

    def encode(self, values: Sequence[Any], learns: bool) -> tuple[list[Any], list[Arrival]]:
        """Their cells. It changes nothing: if it `learns`, those hold once the arrivals `join`."""
        cells = list(map(self.cells.get, values))
        if None not in cells:
            return cells, []
        firsts: dict[Any, int] = {}
        for place in [place for place, cell in enumerate(cells) if cell is None]:
            firsts.setdefault(values[place], place)
        firsts.pop(None, None)
        room = min(((self.limit or MOST_CODES) - len(self)) * learns, len(firsts))
        unused = itertools.chain(reversed(self._free), itertools.count(len(self.values)))
        codes = list(itertools.islice(unused, room))
        if learns and room < len(firsts) and not self.limit:
            raise ValueError(f"a column can have at most {MOST_CODES:,} categories at one time")
        if fractions := self._sole_fractions(list(firsts)):
            new = map(operator.add, itertools.chain(codes, itertools.repeat(UNSEEN)), fractions)
            found = dict(zip(firsts, new, strict=True))
            arrivals: list[Arrival] = [
                *zip(firsts.values(), firsts, fractions[:room], strict=False)
            ]
        else:
            found, arrivals = self._in_any_spelling(firsts, codes)
        if self.limit:  # those that have no room are all alike, and so have no lot
            found = {x: cell - (cell < 0) * (cell % (1 / TAGS)) for x, cell in found.items()}
        found[None] = math.nan
        return list(map(found.get, values, cells)), arrivals

    def _in_any_spelling(
        self, firsts: dict[Any, int], codes: list[int]
    ) -> tuple[dict[Any, float], list[Arrival]]:
        """The cells of values that are not known as they are spelt. New ones take the `codes`."""
        if not codes:
            return {value: self.cell(value) for value in firsts}, []
        new, found, arrivals = (
            Vocabulary((), None, False, self.folds_case, self.folds_tags),
            {},
            list[Arrival](),
        )
        for value, place in firsts.items():
            joins = len(new) < len(codes) and not is_blank(value)
            find = Vocabulary.find_to_learn if joins else Vocabulary.find
            is_old = (own := find(self, value)) != UNSEEN
            own = own if is_old else find(new, value)
            if joins and own == UNSEEN:
                own = new.add(value)
                arrivals.append((place, value, None))
            elif joins and self.folds_case and type(value) is str:
                arrivals.append((place, value, SPELLING))
            if is_old or own == UNSEEN:
                found[value] = self.cell(value)
            else:
                found[value] = codes[own] + new.cells[new.values[own]] % 1
        return found, arrivals

    def join(self, arrivals: Iterable[Arrival]) -> None:
        for _, value, fraction in arrivals:
            if fraction is None:
                self.add(value)
            elif fraction == SPELLING:
                self.add_spelling(value)
            else:
                self.cells[value] = self._place(value) + fraction

    def learn(self, values: Iterable[Any]) -> list[float]:
        """Let them join at once. Returns their cells."""
        cells, arrivals = self.encode(list(values), learns=True)
        self.join(arrivals)
        return cells

    def add_spelling(self, text: str) -> None:
        """Remember another text of a value, for ONNX, which can only look texts up."""
        code = UNSEEN if text in self.cells else self.find(text)
        if code != UNSEEN and len(self.spellings.setdefault(code, [])) < _MOST_SPELLINGS:
            self.spellings[code].append(text)
            self.cells[text] = self.cells[self.values[code]]

    def add(self, value: Any) -> int:
        code = self._place(value := plain(value))
        self._index(value, code)
        return code

    def _place(self, value: Any) -> int:
        """Give a new value the lowest free code."""
        if not self._free:
            self.values.append(value)
            return len(self.values) - 1
        self.values[code := self._free.pop()] = value
        return code

    def only(self, codes: Iterable[int]) -> list[Any]:
        """`values`, with a free place for each one that has none of these codes."""
        kept = {code for code in codes if 0 <= code < len(self.values)}
        return [
            self.values[code] if code in kept else None for code in range(max(kept, default=-1) + 1)
        ]

    def keep_only(self, codes: Array) -> None:
        """Forget all other values. Later ones take their codes."""
        is_lost = np.ones(len(self.values), bool)
        is_lost[codes[codes < len(is_lost)]] = False
        for code in np.flatnonzero(is_lost).tolist():
            if self.values[code] is not None:
                self._forget(code)
                self._free.append(code)
        while self.values and self.values[-1] is None:
            self.values.pop()
        self._free = sorted((code for code in self._free if code < len(self.values)), reverse=True)

    def _index(self, value: Any, code: int) -> None:
        if fractions := self._sole_fractions([value]):
            self.cells[value] = code + fractions[0]
            return
        meant = self._meaning(value)
        self.cells[value] = code + self._fraction(value, meant)
        if meant != value and spelling(meant) != value:
            self._unusual.setdefault(meant, []).append(code)

    def _forget(self, code: int) -> None:
        value = self.values[code]
        self.values[code] = None
        for form in (value, *self.spellings.pop(code, ())):
            del self.cells[form]
        meant = self._meaning(value)
        others = [each for each in self._unusual.pop(meant, ()) if each != code]
        if others:
            self._unusual[meant] = others
