"""From a model's answers, which are by unit, to the shapes that scikit-learn's methods give."""

import numpy as np

from kerceptron._columns.targets import Indicators, Labels, Numbers, Targets
from kerceptron._description import Array

_ABSENT = -500.0  # the logit of a declared class that has not appeared


def as_given(outputs: Array, targets: Targets) -> Array:
    """Numbers, with the axes that y had."""
    return outputs[:, 0] if isinstance(targets, Numbers) and targets.flat else outputs


def logits(sums: Array, targets: Targets) -> Array:
    scores = by_class(sums, targets, _ABSENT)
    is_binary = isinstance(targets, Labels) and scores.shape[1] == 2
    return scores[:, 1] - scores[:, 0] if is_binary else scores


def choices_of(chances: Array, targets: Targets) -> Array:
    """The position of each row's class, or which of its labels hold."""
    if isinstance(targets, Labels):
        return by_class(chances, targets).argmax(axis=1)
    return (chances > 0.5).astype(np.int64)


def by_class(values: Array, targets: Targets, absent: float = 0.0) -> Array:
    """Reorder columns from the units' order to that of the classes."""
    if not isinstance(targets, Labels):
        return values
    if len(targets.classes) == targets.units:
        return values.take(targets.columns.argsort(), axis=1)
    ordered = np.full((len(values), len(targets.classes)), absent)
    ordered[:, targets.columns] = values
    return ordered


def shaped_shares(shares: Array, targets: Targets) -> Array:
    """From (rows, units, places) to (rows, places), and outputs as a prediction has them."""
    rows, units, places = shares.shape
    by_unit = shares.transpose(0, 2, 1).reshape(-1, units)
    is_number = type(targets) is Numbers
    shaped = (as_given if is_number else logits)(by_unit, targets)
    shaped = shaped.reshape(rows, places, *shaped.shape[1:])
    if not is_number:  # the logit of a class that has not appeared is all base
        shaped[:, :-1] -= logits(np.zeros((1, units)), targets)
    return shaped


def late_answers(outputs: Array, targets: Targets, chances: bool) -> Array:
    """A backtest's. A row of zeros was answered before anything had been learned."""
    if isinstance(targets, Indicators):
        outputs[~outputs.any(axis=1)] = 0.5
        return outputs if chances else choices_of(outputs, targets)
    if not isinstance(targets, Labels):
        return as_given(outputs, targets)
    if not len(targets.classes):  # every label is still on its way
        return outputs[:, :0] if chances else np.zeros(len(outputs), np.int64)
    outputs = by_class(outputs[:, : targets.units], targets)
    unknown = ~outputs.any(axis=1)
    if chances:
        outputs[unknown] = 1
        return outputs / outputs.sum(axis=1, keepdims=True)
    labels = targets.classes[outputs.argmax(axis=1)]
    if unknown.any():
        labels[unknown] = np.zeros(1, np.asarray(targets.classes[:1].tolist()).dtype).item()
    return labels
