"""An RBF model that starts on a stream, whose first row cannot show where the centres belong.

It is fitted afresh to its rows so far at rows 1, 2, 4, 8 and so on. In between, and for good after
the last of these fits, it learns row by row. So the cuts between calls change nothing.
"""

import functools
import warnings
from typing import Any

import numpy as np
from tqdm import tqdm

from kerceptron._core.codes import NUMBERS
from kerceptron._estimators.rbf import probabilities, training
from kerceptron._estimators.rbf.settings import Settings
from kerceptron._layers import ExplicitLayer
from kerceptron._model import Model
from kerceptron._model.batch import Batch
from kerceptron.features import RadialBasis
from kerceptron.updates import RLS

_FEWEST_KEPT = 1024
_ROWS_PER_CENTER = 4


def start(fitted: Model, settings: Settings, seed: int) -> dict[str, Any]:
    """Give it a network that stands in until a row has been learned. Returns the notes."""
    if settings.centers is not None:
        training.given_centers(fitted, settings)  # refuses them now, if ever
    if settings.every_point and isinstance(settings.widths, np.ndarray):
        raise ValueError("a stream with every row as a centre cannot take a width for each")
    settings.check_limit(settings.n_centers or 0)
    basis = RadialBasis(np.zeros((1, fitted.columns.width)), function=settings.function)
    layer = ExplicitLayer(max(fitted.targets.units, 1), basis, bias=True, update=RLS())
    fitted.adopt(training.network(layer))
    fitted.restart_at, fitted.midpoint = (
        1,
        probabilities.MIDPOINT * (fitted.targets.kind != NUMBERS),
    )
    return {"seed": seed, "alpha": 1.0, "elbow": None}


def restart(fitted: Model, settings: Settings, notes: dict[str, Any]) -> None:
    """Only the last fit gives its warnings. Those of the others would soon be out of date."""
    fits: list[training.Fit] = []

    def learn(draft: Model, batch: Batch) -> None:
        no_bar = functools.partial(tqdm, None, None, disable=True)
        fits.append(training.fit(draft, batch, settings, notes["seed"], no_bar))
        notes.update(fits[0].notes)

    last_at = max(_FEWEST_KEPT, _ROWS_PER_CENTER * (settings.n_centers or 0))
    fitted.restart(learn, last_at)
    for caution in fits[0].warnings if fits and not fitted.restart_at else ():
        warnings.warn(caution, stacklevel=8)
