"""`fit` for the MLK estimators, from the trials to the hand-over."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kerceptron._estimators import training, trials
from kerceptron._estimators.pipeline import Batch, Pipeline
from kerceptron._estimators.recipe import Settings


def fit(
    pipeline: Pipeline,
    batch: Batch,
    settings: Settings,
    rng: np.random.Generator,
    progress: Callable[[int], Any],
) -> dict[str, Any]:
    """Set `pipeline.network`. Returns the loss curve, as notes."""
    rows = training.Rows(pipeline, batch)
    (decay, narrowing), count = trials.choose(pipeline, rows, settings, rng), len(rows.numbers)
    passes = training.pass_count(settings, count)
    planned, rates = training.plan(settings, passes, count, narrowing)
    steps, draws = passes * count, passes > 1 and not settings.solves
    net, _, geometry = training.start(pipeline, rows, planned, rates, steps, rng, draws=draws)
    with progress(steps) as bar:
        curve, errors = training.train(net, rows, settings, passes, decay, rng, bar.update)
    age, expected_error = min(passes, 10) * count, math.sqrt(errors[0] * errors[-1])
    training.finish(pipeline, net, settings, rates, geometry, age, expected_error)
    return {"loss_curve": curve}
