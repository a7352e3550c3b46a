"""A skewed amount under squared loss, whose few large values would drown all the small ones.

Its noise grows with its size. So a row that the network expects to be large comes more often in a
pass, and takes shorter steps. That depends on the inputs alone, so the aim is still the mean. A
large row keeps its full step for as long as the network has not learned it.
"""

import numpy as np

from kerceptron._core import codes
from kerceptron._description import Array
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._model.scaler import CENTRE
from kerceptron._network import Engine

_SKEWED, _MOST_SCALED = 1.5, 3.0  # a spread over the mean, and a factor on the answers
_LEAST_SIZE = 0.3  # of the mean
# A row counts by its deviation to the minus this. With 1, a few large sales are learned by heart.
# With 2, as in weighted least squares, large rows that are well foreseen are learned too slowly.
DISCOUNT = 1.25
PREDICTABLE = 0.8  # of the variance. With a larger error, the expected sizes are mostly noise


def is_skewed(rows: ScaledRows) -> bool:
    if rows.kind != codes.NUMBERS or rows.units > 1 or rows.scaler.options.loss != "squared":
        return False
    centre, spread, *_, floor = rows.scaler.target_scales[:, 0]
    return bool(floor == 0 and spread > _SKEWED * centre)


def noise_of(rows: ScaledRows, outputs: Array) -> Array:
    """Each row's deviation, up to a factor: the root of what the network expects of it."""
    expected = rows.scaler.predictions(outputs)[:, 0].astype(np.float64)
    return np.sqrt(np.maximum(expected, 0) / rows.scaler.target_scales[CENTRE, 0] + _LEAST_SIZE)


def drawn_by_size(
    rows: ScaledRows, net: Engine, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The orders of so many passes, and how often each row comes in one, on average."""
    numbers, visits = rows.numbers, np.ones(len(rows.weights))
    noise = noise_of(rows, rows.outputs(net, numbers))
    visits[numbers] = noise / noise.mean()
    marks = np.arange(len(numbers)) + rng.random((count, 1))  # systematic sampling
    places = np.searchsorted(np.cumsum(visits[numbers])[:-1], marks)
    return rng.permuted(numbers[places], axis=1), visits


def match_total(rows: ScaledRows, net: Engine) -> None:
    """Scale the answers to the amounts' total, which rare rows and the floor of 0 upset."""
    (centre, spread), weights = rows.scaler.target_units(), rows.weights[rows.numbers]
    pair = rows.believed_by(net).targets(rows.numbers), rows.outputs(net, rows.numbers)
    wanted, found = (weights @ np.maximum(centre + spread * x, 0) for x in pair)
    factor = np.clip(wanted / np.maximum(found, 1e-300), 1 / _MOST_SCALED, _MOST_SCALED)
    net.map_outputs(factor, (factor - 1) * centre / spread)
