"""The mean and the deviation of a sample of each column, without its outliers.

An outlier lies ten widths beyond the central 90% of the *distinct* values. So a sentinel is one
however often it comes, and the amounts in a column of zeros are not.
"""

import math
from typing import Any

from numpy.typing import NDArray

from kerceptron._core.jit import ONLY_FLOAT64, array_type, compiled, entry_point
from kerceptron._core.structs import Vector64
from kerceptron._core.views import length, view_of

# The columns of the result.
MEAN, DEVIATION, PRESENT, DISTINCT, LOWER_FENCE, UPPER_FENCE, TWO_VALUES_GAP, FRACTIONS = range(8)
MOMENTS = 8
_WIDTHS, _TAIL = 10.0, 0.05
_ROUNDING = 1e-14  # values this close, for their size, are one


@compiled
def _distinct(ordered: Vector64, distinct: Vector64, found: Vector64) -> int:
    """List the distinct values, and count those that are present. Returns how many are distinct."""
    count = present = fractions = 0
    last = -math.inf
    while present < length(ordered) and not math.isnan(ordered[present]):
        value = distinct[count] = ordered[present]
        count += value - last > _ROUNDING * abs(value)
        fractions += value != math.floor(value)
        last = value
        present += 1
    found[PRESENT], found[DISTINCT], found[FRACTIONS] = present, count, fractions
    return count


@compiled
def _measure(ordered: Vector64, distinct: Vector64, found: Vector64) -> None:
    count = _distinct(ordered, distinct, found)
    lower, upper = -math.inf, math.inf
    if count >= 4:
        tail = max(int(_TAIL * count), 1)
        low, high = distinct[tail], distinct[count - 1 - tail]
        lower, upper = low - _WIDTHS * (high - low), high + _WIDTHS * (high - low)
    origin = distinct[count // 2] if count else 0.0
    kept = offsets = squares = 0.0
    for k in range(int(found[PRESENT]) if count > 1 else 0):
        if lower <= ordered[k] <= upper:
            kept += 1.0
            offsets += ordered[k] - origin
            squares += (ordered[k] - origin) ** 2
    shift = offsets / max(kept, 1.0)
    found[MEAN] = origin + shift
    found[DEVIATION] = math.sqrt(max(squares / max(kept, 1.0) - shift * shift, 0.0))
    found[LOWER_FENCE], found[UPPER_FENCE] = lower, upper
    found[TWO_VALUES_GAP] = distinct[1] - distinct[0] if count == 2 else 0.0


@entry_point(
    lambda real: (array_type(real, 2), array_type(real, 1), array_type(real, 2)),
    dtypes=ONLY_FLOAT64,
)
def measure_sorted(columns: NDArray[Any], spare: NDArray[Any], found: NDArray[Any]) -> None:
    """Each row of `columns` ascends, with NaN last. `spare` has room for one of them."""
    for j in range(columns.shape[0]):
        _measure(view_of(columns)[j], view_of(spare), view_of(found)[j])
