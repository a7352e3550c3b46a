"""The rows of one call: checked, with what was served for them, and as the loops take them."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import types

from kerceptron._checks import numeric, refuse_cells, sample_weights
from kerceptron._columns.schema import Schema
from kerceptron._columns.sources import Source
from kerceptron._columns.survey import Declaration, first_schema
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Indicators, Labels, Numbers, Targets, as_targets
from kerceptron._columns.values import LARGEST
from kerceptron._core import codes
from kerceptron._description import FLOAT64, Array
from kerceptron._jit.jit import ONLY_FLOAT64, array_type, entry_point
from kerceptron._jit.structs import Integers, Matrix64, Struct, Vector64, finder
from kerceptron._jit.views import view_of
from kerceptron._model import one_hot
from kerceptron.losses import _described

NO_ROWS, NO_WEIGHTS = np.zeros((0, 0)), np.zeros(0)
NO_ENTRIES = np.zeros(0, np.int64), np.zeros(0, np.int64), NO_WEIGHTS
Inputs = tuple[Array, Array, Array, Array]


class Batch(NamedTuple):
    table: Table
    Y: Array
    weights: Array | None = None
    new_labels: dict[int, Any] = {}  # by the row where each first appears  # noqa: RUF012
    label_dtype: np.dtype[Any] = FLOAT64
    statistics: Array | None = None  # of the keys, where they were found beforehand
    groups: Array | None = None  # rows with one number here must not vouch for each other
    has_own_groups: bool = False  # or else they are those of copies

    def cells(self, rows: slice | Array) -> tuple[Array, Array | None]:
        """What the scaler takes."""
        return self.table.take(rows), None if self.statistics is None else self.statistics[rows]


class Task(NamedTuple):
    """What a first call needs to know of its estimator."""

    name: str
    classifies: bool
    weighs_classes: bool
    is_additive: bool  # whether the network takes codes of categories, and not one-hot inputs
    loss: Any

    def first_schema(
        self, source: Source, whole_table: bool, declaration: Declaration | None = None
    ) -> Schema:
        survey = first_schema if self.is_additive else one_hot.first_schema
        return survey(source, whole_table, declaration)

    def first_targets(self, y: Array, whole_table: bool) -> Targets:
        if not self.classifies:
            return Numbers(1 if y.ndim == 1 else y.shape[1], flat=y.ndim == 1)
        if y.ndim == 1 or y.shape[1] == 1:
            return Labels.empty().with_all_units(y) if whole_table else Labels.empty()
        if self.weighs_classes:
            raise ValueError("class_weight needs one column of labels; use sample_weight instead")
        return Indicators(y.shape[1], flat=False)


def first_batch(
    task: Task,
    source: Source,
    y: Any,
    sample_weight: Any,
    whole_table: bool,
    declaration: Declaration | None = None,
) -> tuple[Schema, Targets, Batch]:
    if source.shape[0] == 0:
        raise ValueError(f"X has 0 sample(s) (shape={source.shape}), but a first call needs one")
    schema = task.first_schema(source, whole_table, declaration)
    table = schema.read(source, task.name, None if whole_table else 0)
    y = as_targets(y, table.shape[0])
    targets = task.first_targets(y, whole_table)
    batch = checked_batch(table, y, sample_weight, targets)
    _described(task.loss)._targets.check("y", batch.Y)
    return table.changes.pop(0, schema), targets, batch


def checked_batch(table: Table, y: Array, sample_weight: Any, targets: Targets) -> Batch:
    weights = None if sample_weight is None else sample_weights(sample_weight, len(y))
    if isinstance(targets, Labels):
        units, new_labels = targets.encode(y)
        return Batch(table, units, weights, new_labels, y.dtype)
    return Batch(table, targets.encode(y), weights)


def _by_label(served: list[Mapping[Any, float] | None], labels: Labels) -> Array:
    chances = np.zeros((len(served), labels.units + 1))  # the last is for labels that have no unit
    for out, row in zip(chances, served, strict=True):
        out[:] = 0 if row else np.nan
        for label, chance in (row or {}).items():
            unit = labels.unit_like(label)
            out[-1 if unit is None else unit] = chance
    return chances[:, :-1]


def _of_labels(served: Any, before: Labels, batch: Batch) -> Array:
    after = before
    for label in batch.new_labels.values():
        after = after.with_unit(label, batch.label_dtype)
    if isinstance(served, list) and all(isinstance(row, Mapping | None) for row in served):
        return _by_label(served, after)
    given = numeric("served", served).astype(np.float64)
    if given.ndim == 2 and given.shape[1] == len(after.classes):
        return given[:, after.columns]
    if given.ndim == 2 and given.shape[1] == len(before.classes):
        places = [before.vocabulary.find(label) for label in after.unit_of]
        return np.pad(given, [(0, 0), (0, 1)])[:, places]  # an unseen one is at −1
    raise ValueError(
        f"served must hold probabilities, with a column for each of the {len(before.classes)} "
        f"classes as predict_proba gives them, and not have the shape {given.shape}"
    )


def by_unit(served: Any, targets: Targets, batch: Batch) -> Array:
    """A row with NaN was not served, or its answer is not known."""
    if isinstance(targets, Labels):
        answers = _of_labels(served, targets, batch)
    else:
        answers = numeric("served", served).astype(np.float64)
        answers = answers[:, None] if answers.ndim == 1 else answers
    shape = len(batch.Y), targets.units + len(batch.new_labels)
    if answers.shape != shape:
        raise ValueError(
            f"served must answer {shape[0]} rows with {shape[1]} numbers each, "
            f"and has the shape {answers.shape}"
        )
    if targets.kind == codes.NUMBERS:
        rule = f"infinity, and anything beyond {LARGEST:g}, is refused"
        refuse_cells("served", answers, lambda part: ~(np.abs(part) > LARGEST), rule)
    else:
        rule = "a classifier's answers are probabilities, from 0 to 1"
        refuse_cells("served", answers, lambda part: ~((part < 0) | (part > 1)), rule)
    return np.ascontiguousarray(np.where(np.isnan(answers).any(1, keepdims=True), np.nan, answers))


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


find_call = finder(Call)


def _arguments(real: Any) -> tuple[Any, ...]:
    matrix, vector = (array_type(real, ndim, readonly=True) for ndim in (2, 1))
    integers = array_type(types.int64, 1, readonly=True)
    given = matrix, integers, integers, vector, matrix, vector, matrix
    return array_type(types.int64, 1), *given, array_type(real, 2)


@entry_point(_arguments, dtypes=ONLY_FLOAT64)
def point(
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


def rows_of(table: Table, part: slice | Array, columns: int | None) -> Inputs:
    """The cells, and the starts, keys and values of the sparse part."""
    starts, keys, values = table.take_sparse(part) or NO_ENTRIES
    return table.take(part, columns), starts, keys, values


@functools.cache
def _point_at() -> Callable[..., int]:
    return point.unchecked(FLOAT64)


class ManyRows:
    """A `Call` at `address`, which holds for as long as this lives. The arrays are C-ordered."""

    __slots__ = ("_arrays", "address")

    def __init__(
        self,
        inputs: Inputs,
        out: Array,
        targets: Array = NO_ROWS,
        weights: Array = NO_WEIGHTS,
        served: Array = NO_ROWS,
    ) -> None:
        self._arrays = np.empty(Call.word_count, np.int64), *inputs, targets, weights, served, out
        self.address = _point_at()(*self._arrays)


class OneRow(Call):
    """Arrays that stay in place: for a single row, making them would take longer than learning."""

    def __init__(self, columns: int, targets: int, outputs: int) -> None:
        super().__init__()
        self.cells, self.targets = np.zeros((1, columns)), np.zeros((targets, 1))
        self.out = np.zeros((min(outputs, 1), outputs))
