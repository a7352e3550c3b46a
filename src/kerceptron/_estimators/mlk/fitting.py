"""`fit` for the MLK estimators, from the trials to the hand-over."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from kerceptron import features
from kerceptron._core import codes
from kerceptron._description import Array
from kerceptron._estimators.mlk import stream_recipe, training
from kerceptron._estimators.mlk.first_layer import FirstLayerInit, StreamInit
from kerceptron._estimators.mlk.presets import Preset, presets
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.passes import Advance, PassErrors, Passes, learn_orders, losses, squares
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._estimators.threads import allowed_threads
from kerceptron._model import Model
from kerceptron._model.batch import Batch
from kerceptron._model.hand_over import FitResult
from kerceptron._model.scaler import CENTRE, LOWER_BOUND
from kerceptron._network import Engine
from kerceptron._network.slices import side_by_side

_FEWEST_ROWS, _FEWEST_TO_CHOOSE = 25, 100
_STEPS, _COSTLY_STEPS = 70_000, 30_000  # of one preset, in all its folds
_PASS_SHARE, _FEWEST_PASSES = 0.4, 3  # of those of the fit itself
_HELD_SHARE, _ENOUGH_HELD, _MOST_HELD, _MOST_FOLDS = 0.2, 1500, 4000, 3
_PAIRED, _NEIGHBOURS = 200, 0.03  # rows, and the share of their pairs that count as near
_MARGIN = 0.5  # standard errors, by which another preset must beat the first
# While a preset does this much worse on the held-back rows, it is tried with so much more decay.
_OVERFIT, _CALMING, _MOST_CALMINGS = 1.3, 5.0, 3
_TIE = 1.02  # it goes to the calmer, since the fit is longer than its trial and overfits more
_SKEWED, _PREDICTABLE = 1.5, 0.8  # a spread over the mean, and a share of the variance
_NO_OVERFIT = 1.05  # a held-back error within this factor of the training error
_MOST_AGE = 10  # passes


class Trial(NamedTuple):
    preset: Preset
    held: Array  # the rows' numbers
    outputs: Array
    errors: Array  # weighted: squared for classes, and by the loss for numbers
    training_error: float  # the mean of the same, in the last pass
    losses: Array  # likewise by the loss, which shows the rare classes that squares hide
    training_loss: float
    network: Engine  # that of the last fold


class Fold(NamedTuple):
    first_layer: FirstLayerInit
    held: Array


def _crowding(rows: ScaledRows, rng: np.random.Generator) -> float:
    """The numbers' total variance, over the squared distance to a row's near neighbours."""
    sample = np.delete(rows.inputs(rows.sample(_PAIRED, rng)), rows.categorical, axis=1)
    squared = pdist(features._lines(np.nan_to_num(sample)), "sqeuclidean") if sample.size else []
    squared = np.extract(np.greater(squared, 0), squared)
    return float(squared.mean() / 2 / np.quantile(squared, _NEIGHBOURS)) if len(squared) else 0.0


def _folds(
    rows: ScaledRows, settings: Settings, most_learned: int, rng: np.random.Generator
) -> list[Fold]:
    """Rows that may not be shuffled are judged on their end."""
    order = rng.permutation(rows.numbers) if settings.shuffle else rows.numbers
    copies = 1  # of a row. They are held back together, and say no more than one does
    if settings.shuffle and rows.groups is not None:
        groups = rng.permutation(len(rows.groups))[rows.groups[order]]
        order, copies = order[np.argsort(groups, kind="stable")], len(order) // len(set(groups))
    size = min(int(_HELD_SHARE * len(order)), _MOST_HELD)
    learned = min(len(order) - size, most_learned)
    affordable, wanted = copies * most_learned // learned, math.ceil(copies * _ENOUGH_HELD / size)
    count = min(affordable, wanted, _MOST_FOLDS)
    folds = []
    for number in range(count if settings.shuffle else 1):
        turned = np.roll(order, number * size)
        first_layer = FirstLayerInit(rows.only(turned[-size - learned : -size]), settings, rng)
        folds.append(Fold(first_layer, turned[-size:]))
    return folds


def last_error(rows: ScaledRows, errors: list[PassErrors]) -> float:
    """That of the last pass, measured as a trial's are."""
    return errors[-1].loss / rows.units if rows.kind == codes.NUMBERS else errors[-1].squared


class _Run(NamedTuple):
    """One preset on one fold."""

    network: Engine
    errors: list[PassErrors]
    outputs: Array  # for the held-back rows


def _run(settings: Settings, count: int, job: tuple[Preset, Fold], advance: Advance) -> _Run:
    preset, (first_layer, held) = job
    rng = np.random.default_rng(first_layer.seed)  # every preset gets the same luck
    passes = Passes(first_layer.rows, rng if settings.shuffle else None)
    plan = training.plan(settings, preset, passes, count)
    trained = training.train(first_layer, plan, passes, rng, advance)
    return _Run(trained.network, trained.errors, first_layer.rows.outputs(trained.network, held))


def _judged(rows: ScaledRows, preset: Preset, held: Array, runs: list[_Run]) -> Trial:
    outputs, network = np.concatenate([run.outputs for run in runs]), runs[-1].network
    targets, weights = rows.targets(held), rows.weights[held]
    own = losses(network, outputs, targets) * weights
    errors = own if rows.kind == codes.NUMBERS else squares(outputs, targets) * weights
    errors = errors / (1 if rows.kind == codes.LABELS else rows.units)
    training_error = float(np.mean([last_error(rows, run.errors) for run in runs]))
    training_loss = float(np.mean([run.errors[-1].loss for run in runs]))
    return Trial(preset, held, outputs, errors, training_error, own, training_loss, network)


def _trials(
    presets: list[Preset], folds: list[Fold], settings: Settings, passes: int
) -> list[Trial]:
    work, jobs = functools.partial(_run, settings, passes), list(itertools.product(presets, folds))
    runs = iter(side_by_side(work, jobs, allowed_threads(settings.n_jobs)))
    rows, held = folds[0].first_layer.rows, np.concatenate([fold.held for fold in folds])
    return [_judged(rows, preset, held, [next(runs) for _ in folds]) for preset in presets]


def _best(trials: list[Trial]) -> Trial:
    def cautious_excess(trial: Trial) -> float:
        excess = trial.errors - trials[0].errors
        return float(excess.mean() + _MARGIN * excess.std() / math.sqrt(len(excess)))

    return min(trials, key=cautious_excess)


def choose(
    rows: ScaledRows, settings: Settings, rng: np.random.Generator
) -> tuple[Preset, Trial | None]:
    """The preset to fit with, and its trial if there was one."""
    count = len(rows.numbers)
    has_words = bool(rows.schema.word_columns)
    candidates = presets(settings, rows.width, rows.is_sparse, _crowding(rows, rng), has_words)
    fit_passes = training.pass_count(settings, count, candidates[0].steps)
    if settings.max_iter or not settings.shuffle or count < _FEWEST_TO_CHOOSE:
        candidates = candidates[:1]
    is_of_use = len(candidates) > 1 or rows.kind == codes.NUMBERS
    if not is_of_use or settings.solves or fit_passes == 1 or count < _FEWEST_ROWS:
        return candidates[0], None
    passes = max(round(_PASS_SHARE * fit_passes), min(_FEWEST_PASSES, fit_passes))
    steps = _STEPS if settings.is_additive and settings.budget else _COSTLY_STEPS
    folds = _folds(rows, settings, max(steps // passes, _FEWEST_TO_CHOOSE), rng)
    best = _best(_trials(candidates, folds, settings, passes))
    for _ in range(_MOST_CALMINGS if len(candidates) > 1 and settings.alpha is None else 0):
        if best.losses.mean() < _OVERFIT * best.training_loss:
            break
        (calmer,) = _trials([best.preset.with_decays(_CALMING)], folds, settings, passes)
        if calmer.losses.mean() >= _TIE * best.losses.mean():
            break
        best = calmer
    if best.errors.mean() < _NO_OVERFIT * best.training_error and settings.budget:
        return best.preset._replace(steps=round(1.6 * best.preset.steps)), best
    return best.preset, best


def held_out(
    rows: ScaledRows, trial: Trial, net: Engine, errors: list[PassErrors]
) -> tuple[Array, Array]:
    """Rows, and outputs whose errors on them are like those of `net` on new rows.

    The fit had more steps and rows than its trial. Its gain in the last pass carries over to
    new rows as far as the trial did not overfit. But it does no better on new rows than on its own.
    """
    tiny = np.finfo(np.float32).tiny
    gain = (last_error(rows, errors) + tiny) / (trial.training_error + tiny)
    carried = min(trial.training_error / (trial.errors.mean() + tiny), 1.0)
    if rows.scaler.options.loss != "squared":  # its errors do not shrink towards the targets
        return trial.held, trial.outputs
    targets = rows.targets(trial.held)
    misses, own_misses = trial.outputs - targets, rows.outputs(net, trial.held) - targets
    least = np.abs(own_misses).mean(axis=0) / (np.abs(misses).mean(axis=0) + tiny)
    return trial.held, targets + np.maximum(gain ** (carried / 2), least) * misses


def is_skewed(rows: ScaledRows, trial: Trial) -> bool:
    """Whether the target is a skewed amount that the trial partly explains."""
    if rows.kind != codes.NUMBERS or rows.units > 1 or rows.scaler.options.loss != "squared":
        return False
    centre, spread, *_, floor = rows.scaler.target_scales[:, 0]
    return bool(floor == 0 and spread > _SKEWED * centre and trial.errors.mean() < _PREDICTABLE)


def precisions(rows: ScaledRows, net: Engine) -> Array:
    """Factors on the rows' weights.

    The errors of a skewed amount grow with its size, and those of its few large values would drown
    all the small ones. So rows count less as a trial's network expects more of them. Since that
    depends on the inputs alone, the aim is still the mean.
    """
    factors, centre = np.ones(len(rows.weights)), rows.scaler.target_scales[CENTRE, 0]
    expected = rows.scaler.predictions(rows.outputs(net, rows.numbers))[:, 0]
    factors[rows.numbers] = (np.maximum(expected, 0) / centre + 0.1) ** -0.5
    return factors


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
    preset, trial = choose(rows, tried, rng)
    if trial and is_skewed(rows, trial):
        passes.reweigh(precisions, trial.network)
    total = training.pass_count(settings, passes.count, preset.steps)
    plan = training.plan(settings, preset, passes, total)
    with progress(total * passes.count) as bar:
        first_layer = FirstLayerInit(rows, settings, rng, passes.keys())
        trained = training.train(first_layer, plan, passes, rng, bar.update)
    held, outputs = trained.first_pass.last_rows, trained.first_pass.last_outputs
    if trial and not settings.classifies:
        held, outputs = held_out(rows, trial, trained.network, trained.errors)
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
