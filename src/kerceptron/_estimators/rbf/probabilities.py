"""From least-squares outputs, which aim at 0 and 1, to logits: one factor, the sharpness."""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from kerceptron._core import codes
from kerceptron._description import Array

MIDPOINT = 0.5
CALIBRATION_ROWS = 4000


def usual_sharpness(units: int) -> float:
    """With it, an output of 1 among zeros has a probability near 0.98."""
    return 4 + math.log(max(units - 1, 1))


def fitted_sharpness(
    kind: int, outputs: Array, targets: Array, weights: Array, leverages: Array
) -> float | None:
    """The sharpness of least log loss, for each row's output had it been left out of the fit."""
    usable = leverages < 0.99  # a row that is interpolated says nothing about new ones
    if usable.sum() < max(10, len(usable) / 2) or not np.ptp(targets[usable], axis=0).any():
        return None
    outputs, targets, weights = outputs[usable], targets[usable], weights[usable]
    held_out = targets + (outputs - targets) / (1 - leverages[usable, None]) - 0.5
    if kind == codes.INDICATORS:  # each column is a choice between two classes
        weights = np.repeat(weights, targets.shape[1])
        held_out = np.column_stack([held_out.ravel(), np.zeros(held_out.size)])
        targets = np.column_stack([targets.ravel(), 1 - targets.ravel()])
    smoothing = 1 / (len(targets) + 2)  # or a table without errors would claim certainty
    targets = (1 - smoothing) * targets + smoothing / targets.shape[1]

    def log_loss(sharpness: float) -> float:
        return -float((targets * log_softmax(sharpness * held_out, axis=1)).sum(axis=1) @ weights)

    return float(minimize_scalar(log_loss, bounds=(0.5, 100), options={"xatol": 0.01}).x)
