"""`served=`: what was answered elsewhere, checked and laid out by unit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._checks.arrays import numeric, refuse_cells
from kerceptron._core import codes
from kerceptron._description import Array
from kerceptron._inputs.targets import Labels, Targets
from kerceptron._inputs.values import LARGEST
from kerceptron._model.batch import Batch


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
