"""`fit` for the MLK estimators, from the trials to the hand-over."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kerceptron._estimators.mlk import stream_recipe, training, trials
from kerceptron._estimators.mlk.first_layer import FirstLayerInit, StreamInit
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.passes import Passes, learn_orders
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._model import Model
from kerceptron._model.batch import Batch
from kerceptron._model.hand_over import FitResult
from kerceptron._model.scaler import LOWER_BOUND

_MOST_AGE = 10  # passes


def fit(
    fitted: Model,
    passes: Passes,
    settings: Settings,
    rng: np.random.Generator,
    progress: Callable[[int], Any],
) -> FitResult:
    """Give the fitted state its network. The notes are the loss curve."""
    rows, tried = passes.rows, settings
    if passes.averages_copies and settings.max_iter == 1:  # it learns as several passes do
        tried = settings._replace(max_iter=2)
    preset, trial = trials.choose(rows, tried, rng)
    if trial and trials.is_skewed(rows, trial):
        passes.reweigh(trials.precisions, trial.network)
    total = training.pass_count(settings, passes.count, preset.steps)
    plan = training.plan(settings, preset, passes, total)
    with progress(total * passes.count) as bar:
        first_layer = FirstLayerInit(rows, settings, rng, passes.keys())
        trained = training.train(first_layer, plan, passes, rng, bar.update)
    held, outputs = trained.first_pass.last_rows, trained.first_pass.last_outputs
    if trial and not settings.classifies:
        held, outputs = trials.held_out(rows, trial, trained.network, trained.errors)
    stream_recipe.take_over(
        fitted,
        trained.network,
        settings,
        trained.geometry,
        plan.preset.rates.sharpness,
        rows_seen=total * passes.count,
        age=min(total, _MOST_AGE) * passes.count,
        squared_error=training.expected_error(trained.errors),
    )
    return FitResult({"loss_curve": [each.loss for each in trained.errors]}, held, outputs)


def solve_again(fitted: Model, batch: Batch, settings: Settings, seed: int) -> None:
    """Give the draft of a young least-squares stream a network that has learned its rows."""
    centres, spreads = fitted.scaler.target_scales[:LOWER_BOUND]
    is_cut = fitted.scaler.within_bounds(batch.Y) != batch.Y  # these pull as little as on a stream
    Y = np.where(is_cut, np.clip(batch.Y, centres - spreads, centres + spreads), batch.Y)
    rows = ScaledRows(fitted, batch._replace(Y=Y))
    network = stream_recipe.start(StreamInit(rows, settings, np.random.default_rng(seed)), settings)
    learn_orders(network, rows, rows.numbers[None], lambda _: None)
    fitted.adopt(network)
