"""All that an estimator's loop works with: the parts of the model, and the rows of one call."""

import functools
import struct
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from kerceptron._core.drift import Drift
from kerceptron._core.intervals import Intervals
from kerceptron._core.jit import ONLY_FLOAT64, array_type, entry_point
from kerceptron._core.keys import Keys
from kerceptron._core.levels import Levels
from kerceptron._core.novelty import Novelty
from kerceptron._core.replay import Replay
from kerceptron._core.report import Report
from kerceptron._core.scaling import Scaled, Scaler
from kerceptron._core.served import Repeats, Waiting
from kerceptron._core.structs import (
    LINK,
    IntegerMatrix,
    Integers,
    Matrix64,
    Struct,
    Vector64,
    finder,
)
from kerceptron._core.views import view_of

Array = NDArray[Any]

# What `answer_stream` does with each row. The first three are the ways of asking of served.py.
CHOOSE, ANSWER, BOUND, LOGITS, STRANGENESS = range(5)
LEARN_SCALES, CALIBRATE, PLACE_LANDMARKS, NOTE = range(5, 9)  # at the end of `fit`
# What an answer holds for each unit: what was served, its error's scale, the network's own output
# in raw units, and from there on the levels.
SERVED, SCALE, OUTPUT, LEVELS = range(4)


class Call(Struct):
    """The rows of one call. An array that the task does not need has no rows."""

    cells: Matrix64  # numbers, seconds and the codes of categories
    sparse_starts: Integers  # the sparse part, in CSR form
    sparse_keys: Integers
    sparse_values: Vector64
    targets: Matrix64
    weights: Vector64
    served: Matrix64  # what was answered elsewhere
    out: Matrix64  # what the task gives; when learning, the answers


class Progress(Struct):
    """Where a call stands. The loop may stop for Python at any row, and then goes on from here."""

    done: int  # rows learned
    stop: int
    answered: int
    delay: int  # with answers, how many rows they run ahead of the labels
    sampling: int  # an answer is remembered if its fingerprint has none of these bits; −1 is never
    left_out: float  # 1 to answer rows that were learned as if they were new, and otherwise 0

    @functools.cached_property
    def begin(self) -> Callable[[int, int, int, int], None]:
        """Set the first four fields in one call, which a single row notices."""
        return functools.partial(struct.Struct("4q").pack_into, self._integers, 0)


class Stream(Struct):
    scaler: Annotated[Scaler, LINK]
    keys: Annotated[Keys, LINK]
    replay: Annotated[Replay, LINK]
    drift: Annotated[Drift, LINK]
    levels: Annotated[Levels, LINK]
    waiting: Annotated[Waiting, LINK]
    repeats: Annotated[Repeats, LINK]
    report: Annotated[Report, LINK]
    intervals: Annotated[Intervals, LINK]
    novelty: Annotated[Novelty, LINK]
    is_watched: int  # whether the parts from `levels` on are in use

    learned: int  # rows, those of `fit` too
    weighted: int  # those of them that had a weight
    next_survey: int  # when so many have
    sharpness: float  # a classifier's logits are this times its sums less the midpoint
    midpoint: float

    rows: Annotated[Call, LINK]  # set by each loop as it begins
    progress: Progress
    scaled: Scaled
    names: Integers  # of the keys of the row at hand
    slots: IntegerMatrix  # for each row of a block
    fingerprints: Integers
    answer: Vector64
    answers: Vector64  # what was served, by unit


find_stream, find_call = finder(Stream), finder(Call)


def _arguments(real: Any) -> tuple[Any, ...]:
    matrix, vector = (array_type(real, ndim, readonly=True) for ndim in (2, 1))
    integers = array_type(types.int64, 1, readonly=True)
    given = matrix, integers, integers, vector, matrix, vector, matrix
    return array_type(types.int64, 1), *given, array_type(real, 2)


@entry_point(_arguments, dtypes=ONLY_FLOAT64)
def point_at(
    words: Array,
    cells: Array,
    sparse_starts: Array,
    sparse_keys: Array,
    sparse_values: Array,
    targets: Array,
    weights: Array,
    served: Array,
    out: Array,
) -> int:
    """Make `words` a `Call`, far faster than Python would. Returns its address."""
    address = np.int64(words.ctypes.data)
    rows = find_call(address, out)
    rows.cells, rows.sparse_starts = view_of(cells), view_of(sparse_starts)
    rows.sparse_keys, rows.sparse_values = view_of(sparse_keys), view_of(sparse_values)
    rows.targets, rows.weights = view_of(targets), view_of(weights)
    rows.served, rows.out = view_of(served), view_of(out)
    return int(address)
