"""`fit` for the MLK estimators, from the trials to the hand-over."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerceptron._estimators.batch import Batch
from kerceptron._estimators.mlk import stream_recipe, training, trials
from kerceptron._estimators.mlk.first_layer import Assumed, Outline
from kerceptron._estimators.mlk.rows import Rows
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.passes import one_pass
from kerceptron._estimators.pipeline import Pipeline
from kerceptron._estimators.stream.calibration import Fitted

_MOST_AGE = 10  # passes


def fit(
    pipeline: Pipeline,
    batch: Batch,
    settings: Settings,
    rng: np.random.Generator,
    progress: Callable[[int], Any],
) -> Fitted:
    """Give the pipeline its network. The notes are the loss curve."""
    rows = Rows(pipeline, batch)
    count = len(rows.numbers)
    style, trial = trials.choose(rows, settings, rng)
    if trial and trials.is_skewed(rows, trial):
        factors = trials.precisions(rows, trial.network)
        rows.weights = rows.weights * (factors / np.average(factors, weights=rows.weights))
    passes = training.pass_count(settings, count, style.steps)
    plan = training.plan(settings, style, rows, count, passes)
    with progress(passes * count) as bar:
        trained = training.train(Outline(rows, settings, rng), plan, rng, bar.update)
    held, outputs = trained.first_pass.last_rows, trained.first_pass.last_outputs
    if trial and not settings.classifies:
        held, outputs = trials.held_out(rows, trial, trained.network, trained.errors)
    stream_recipe.take_over(
        pipeline,
        trained.network,
        settings,
        trained.geometry,
        plan.style.rates.sharpness,
        age=min(passes, _MOST_AGE) * count,
        squared_error=training.expected_error(trained.errors),
    )
    return Fitted({"loss_curve": [each.loss for each in trained.errors]}, held, outputs)


def solve_again(pipeline: Pipeline, batch: Batch, settings: Settings, seed: int) -> None:
    """Give the draft of a young least-squares stream a network that has learned its rows."""
    rows = Rows(pipeline, batch)
    network = stream_recipe.start(Assumed(rows, settings, np.random.default_rng(seed)), settings)
    tame = rows.numbers[~pipeline.scaler.are_wild(batch.Y[rows.numbers])]
    one_pass(network, rows, tame, lambda _: None)
    pipeline.adopt(network)
