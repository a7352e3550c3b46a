"""What a column is, and the one rule that decides it. A source only brings statistics."""

import dataclasses
import datetime
import enum
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from kerceptron._inputs.values import is_gap, is_missing, meaning
from kerceptron._inputs.vocabulary import Vocabulary

FEW = 10  # so many distinct numerals may well be codes
_PADDED = re.compile(r"\s*0\d+\s*")


class Kind(enum.StrEnum):
    UNDECIDED = "undecided"  # it has had no value so far
    NUMBER = "number"  # flags count 0 and 1; durations and clock times count seconds
    TIME = "time"  # seconds since 1970, in UTC
    CATEGORY = "category"


class Column(NamedTuple):
    name: Hashable  # its position, if it has no name
    kind: Kind = Kind.UNDECIDED
    vocabulary: Vocabulary | None = None  # of categories

    @property
    def label(self) -> str:
        """What a message calls it."""
        return f"column {self.name!r}"


@dataclasses.dataclass(frozen=True)
class Statistics:
    """How many of a column's distinct values are of each sort. Those of its parts add up."""

    declared: str = ""  # "text" or "category", if the source has such a type for the column
    numbers: int = 0  # numbers and flags that are not text, and all durations and clock times
    times: int = 0  # dates and times, as objects or as ISO text
    numerals: int = 0  # texts of numbers, and "true" and "false"
    words: int = 0  # all other values
    gaps: int = 0  # blank texts, and words such as "NA"
    fractions: int = 0  # the numbers and numerals that are not whole
    padded: int = 0  # the numerals with a leading zero
    twins: int = 0  # those of them that equal another numeral, as "01" does "1"

    @classmethod
    def of(cls, distinct: Iterable[Any], declared: str = "") -> "Statistics":
        counts: Counter[str] = Counter()
        numerals: Counter[float] = Counter()
        padded = []
        for value in distinct:
            if is_missing(value):
                continue
            meant = meaning(value)
            sort = _sort(value, meant)
            counts[sort] += 1
            counts["fractions"] += isinstance(meant, float) and not meant.is_integer()
            if sort == "numerals":
                numerals[meant] += 1
                if isinstance(value, str) and _PADDED.fullmatch(value):
                    padded.append(meant)
        twins = sum(numerals[number] > 1 for number in padded)
        return cls(declared, padded=len(padded), twins=twins, **counts)

    def __add__(self, other: "Statistics") -> "Statistics":
        declared = min(self.declared, other.declared, key=("category", "text", "").index)
        pairs = list(zip(vars(self).values(), vars(other).values(), strict=True))[1:]
        return Statistics(declared, *(mine + theirs for mine, theirs in pairs))


def _sort(value: Any, meant: Any) -> str:
    """The field of `Statistics` that counts a value."""
    if isinstance(value, enum.Enum):
        return "words"
    if is_gap(value):
        return "gaps"
    if isinstance(meant, datetime.datetime):
        return "times"
    if isinstance(meant, int | float):
        return "numerals" if isinstance(value, str | bytes) else "numbers"
    return "numbers" if isinstance(meant, datetime.timedelta) else "words"


def decide(found: Statistics) -> Kind:
    """The rule. docs/columns.md gives it in words."""
    if found.declared == "category" or found.words or found.twins:
        return Kind.CATEGORY
    if found.times:
        return Kind.CATEGORY if found.numbers or found.numerals else Kind.TIME
    if found.numerals and found.declared == "text" and not found.numbers:
        return Kind.NUMBER if _are_amounts(found) else Kind.CATEGORY
    return Kind.NUMBER if found.numbers or found.numerals else Kind.UNDECIDED


def _are_amounts(found: Statistics) -> bool:
    """Numerals in a column of text are codes, unless two signs say that they are amounts."""
    signs = [found.gaps > 0, found.fractions > 0, found.numerals > FEW]
    return sum(signs) >= 2 and not found.padded
