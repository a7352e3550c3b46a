"""What the user is told of a cell, or a name, that the model cannot take."""

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any

from kerceptron._columns.cells import CellError
from kerceptron._columns.kinds import Column
from kerceptron._columns.values import LARGEST
from kerceptron._columns.words import LONGEST, is_too_long
from kerceptron._description import WrongKindError

HOW_TO_DECLARE = (
    "Declare them up front, as in keys=['size', 'colour'] and categories={'colour': ['red', "
    "'blue']}, or categories={'colour': 50} for the first 50 values to appear."
)
_TOO_LARGE = f"infinity, and anything beyond {LARGEST:g}, is refused. Write a missing value as NaN."
SHOWN = 20  # names in a message


class naming(contextlib.AbstractContextManager[None]):
    """Say where a bad value stands. The cells begin at row `start`."""

    def __init__(self, name: Hashable, is_key: bool = False, start: int = 0) -> None:
        self._place = name, is_key, start

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        if isinstance(error, CellError):
            raise _named(error, *self._place) from None


def _named(error: CellError, name: Hashable, is_key: bool, start: int) -> ValueError:
    label, value = Column(name).label, f"{error.value!r:.80} at row {start + error.row}"
    if is_too_long(error.value):
        return ValueError(
            f"{label} holds a text of {len(error.value):,} characters at row "
            f"{start + error.row}, and the limit is {LONGEST:,}: cut it short"
        )
    if not isinstance(error.value, Hashable):
        return WrongKindError(
            f"{label} holds {value}: each argument must be a string, a number or a time"
        )
    if is_key:
        return WrongKindError(
            f"{name!r} holds {value}, but it is a key of numbers. Are its values categories? "
            f"With River: {HOW_TO_DECLARE}"
        )
    return WrongKindError(
        f"{label} must hold numbers or times, as it did at first, and not {value}. If it "
        "holds categories, give it a categorical type from the first call on."
    )


def too_large(value: float, row: int, name: Hashable, is_key: bool) -> ValueError:
    if is_key:
        return ValueError(f"{name!r} is {value} at row {row}: {_TOO_LARGE}")
    return ValueError(f"X holds {value} at row {row}, {Column(name).label}: {_TOO_LARGE}")


def name_difference(names: Sequence[str], known: Sequence[str]) -> str:
    # The headings are scikit-learn's, which other tools match.
    lines = ["The feature names should match those that were passed during fit."]
    for heading, extra in [
        ("unseen at fit time", set(names) - set(known)),
        ("seen at fit time, yet now missing", set(known) - set(names)),
    ]:
        if extra:
            lines += [f"Feature names {heading}:", *(f"- {x}" for x in sorted(extra)[:SHOWN])]
    if len(lines) == 1:
        pairs = zip(names, known, strict=False)
        moved = [f"- {new} stands where {old} stood" for new, old in pairs if new != old]
        lines += ["Feature names must be in the same order as they were in fit.", *moved[:SHOWN]]
    return "\n".join(lines) + "\n"
