"""The trials by which `fit` chooses a preset, and what they say of the errors to come."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist
from scipy.special import expit, logit, logsumexp, softmax

from kerceptron import features
from kerceptron._core import codes
from kerceptron._description import Array
from kerceptron._estimators import holdback
from kerceptron._estimators.mlk import training
from kerceptron._estimators.mlk.first_layer import FirstLayerInit
from kerceptron._estimators.mlk.rules import Preset, presets
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.passes import Advance, PassErrors, Passes, losses, squares
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._estimators.threads import allowed_threads
from kerceptron._network import Engine
from kerceptron._network.slices import side_by_side

_FEWEST_ROWS, _FEWEST_TO_CHOOSE = 10, 100
_STEPS, _COSTLY_STEPS = 70_000, 30_000  # of one preset, in all its folds
_PASS_SHARE, _FEWEST_PASSES = 0.4, 3  # of those of the fit itself
_FINALISTS = 2  # presets that meet all folds, beside the first
_STRETCH = 200  # rows, whose median error is a level and not noise
_PAIRED, _NEIGHBOURS = 200, 0.03  # rows, and the share of their pairs that count as near
_MARGIN = 1.0  # standard errors by which a choice must beat the first. One row never does
# While a preset does this much worse on the held-back rows, it is tried with so much more decay.
_OVERFIT, _CALMING, _MOST_CALMINGS = 1.3, 5.0, 3
_TEMPERED_ROWS = 20_000
_TEMPERING_MARGIN = 0.3  # standard errors. It is small, since less confidence is the safer side
_CONFIDENCES = 1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2
_NO_OVERFIT = 1.05  # a held-back error within this factor of the training error


class Trial(NamedTuple):
    preset: Preset
    rows: ScaledRows
    held: Array  # the numbers of those that were judged
    ends: Array  # of each fold among them
    outputs: Array
    errors: Array  # weighted: squared for classes, and by the loss for numbers
    training_error: float  # the mean of the same, in the last pass
    losses: Array  # likewise by the loss, which shows the rare classes that squares hide
    training_loss: float
    network: Engine  # that of the last fold


class Fold(NamedTuple):
    first_layer: FirstLayerInit
    held: ScaledRows


def _crowding(rows: ScaledRows, rng: np.random.Generator) -> float:
    """The numbers' total variance, over the squared distance to a row's near neighbours."""
    sample = np.delete(rows.inputs(rows.sample(_PAIRED, rng)), rows.categorical, axis=1)
    squared = pdist(features._lines(np.nan_to_num(sample)), "sqeuclidean") if sample.size else []
    squared = np.extract(np.greater(squared, 0), squared)
    return float(squared.mean() / 2 / np.quantile(squared, _NEIGHBOURS)) if len(squared) else 0.0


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
    return _Run(trained.network, trained.errors, held.outputs(trained.network, held.numbers))


def _judged(rows: ScaledRows, preset: Preset, held: Array, runs: list[_Run]) -> Trial:
    outputs, network = np.concatenate([run.outputs for run in runs]), runs[-1].network
    targets, weights = rows.targets(held), rows.weights[held]
    own = losses(network, outputs, targets) * weights
    errors = own if rows.kind == codes.NUMBERS else squares(outputs, targets) * weights
    errors = errors / (1 if rows.kind == codes.LABELS else rows.units)
    training_error = float(np.mean([last_error(rows, run.errors) for run in runs]))
    training_loss = float(np.mean([run.errors[-1].loss for run in runs]))
    ends = np.cumsum([len(run.outputs) for run in runs])
    return Trial(
        preset, rows, held, ends, outputs, errors, training_error, own, training_loss, network
    )


class _Trials:
    """Runs presets on the folds, each pair at most once."""

    def __init__(self, folds: list[Fold], settings: Settings, passes: int) -> None:
        self._folds, self._threads = folds, allowed_threads(settings.n_jobs)
        self._work = functools.partial(_run, settings, passes)
        self._runs: dict[tuple[Preset, Fold], _Run] = {}

    def __call__(self, presets: list[Preset], count: int | None = None) -> list[Trial]:
        """On the first `count` folds, or on all."""
        folds, runs = self._folds[:count], self._runs
        jobs = [job for job in itertools.product(presets, folds) if job not in runs]
        runs.update(zip(jobs, side_by_side(self._work, jobs, self._threads), strict=True))
        rows, held = folds[0].held, np.concatenate([fold.held.numbers for fold in folds])
        return [_judged(rows, x, held, [runs[x, fold] for fold in folds]) for x in presets]


def _cautious(excess: Array, margin: float = _MARGIN) -> float:
    """Its mean, plus the margin."""
    return float(excess.mean() + margin * excess.std() / math.sqrt(len(excess)))


def _best(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: _cautious(trial.errors - trials[0].errors))


def choose(
    rows: ScaledRows, judged: ScaledRows | None, settings: Settings, rng: np.random.Generator
) -> tuple[Preset, Trial | None]:
    """The preset to fit with, and its trial if there was one."""
    count = len(rows.numbers)
    candidates = presets(settings, rows, _crowding(rows, rng))
    fit_passes = training.pass_count(settings, count, candidates[0].steps)
    is_free = not (settings.max_iter or settings.solves) and settings.shuffle
    if not is_free or count < _FEWEST_TO_CHOOSE:
        candidates = candidates[:1]
    # A single pass predicts each row before learning it, which is fair to independent rows.
    is_its_own_trial = fit_passes == 1 and holdback.are_independent(rows)
    calibrates = rows.kind == codes.NUMBERS and not (judged or is_its_own_trial)
    if not (calibrates or (is_free and fit_passes > 1)) or count < _FEWEST_ROWS:
        return candidates[0], None
    passes = max(round(_PASS_SHARE * fit_passes), min(_FEWEST_PASSES, fit_passes))
    steps = _STEPS if settings.is_additive and settings.budget else _COSTLY_STEPS
    most_learned = max(steps // passes, _FEWEST_TO_CHOOSE)
    splits = holdback.splits(rows, judged, most_learned, settings.shuffle, rng)
    folds = [Fold(FirstLayerInit(learned, settings, rng), held) for learned, held in splits]
    if not folds:  # all rows are copies of one
        return candidates[0], None
    trials = _Trials(folds, settings, passes)
    usual, *others = trials(candidates, 1)
    others.sort(key=lambda trial: trial.errors.mean())
    best = _best(trials([trial.preset for trial in (usual, *others[:_FINALISTS])]))
    for _ in range(_MOST_CALMINGS if is_free and settings.alpha is None else 0):
        if best.losses.mean() < _OVERFIT * best.training_loss:
            break
        (calmer,) = trials([best.preset.with_decays(_CALMING)._replace(reseats=False)])
        if calmer.losses.mean() >= best.losses.mean():
            break
        best = calmer
    if best.errors.mean() < _NO_OVERFIT * best.training_error and settings.budget:
        return best.preset._replace(steps=round(1.6 * best.preset.steps)), best
    return best.preset, best


def _with_any_level(misses: Array, ends: Array) -> Array:
    """Later errors are off by whatever level the fit ended on, which a few folds only hint at.

    So each fold's errors are centred, and then moved either way by those of other stretches.
    """
    folds = np.split(misses, ends[:-1])
    stretches = [x for fold in folds for x in np.array_split(fold, 1 + len(fold) // _STRETCH)]
    levels = np.array([np.median(each, axis=0) for each in stretches])
    centred = np.vstack([fold - np.median(fold, axis=0) for fold in folds])
    return centred + np.resize(np.vstack([levels, -levels]), centred.shape)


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
    if rows.scaler.own_loss._has_log_link:  # at the fit's own level, or a band could miss 0
        pair = rows.outputs(net, trial.held), trial.outputs
        level, trials_level = (logsumexp(each, axis=0) for each in pair)
        return trial.held, trial.outputs + level - trials_level
    if rows.scaler.options.loss != "squared":  # its errors do not shrink towards the targets
        return trial.held, trial.outputs
    targets = rows.targets(trial.held)
    misses, own_misses = trial.outputs - targets, rows.outputs(net, trial.held) - targets
    if rows.times is not None:
        misses = _with_any_level(misses, trial.ends)
    least = np.abs(own_misses).mean(axis=0) / (np.abs(misses).mean(axis=0) + tiny)
    return trial.held, targets + np.maximum(gain ** (carried / 2), least) * misses


def temper(rows: ScaledRows, trial: Trial, net: Engine) -> None:
    """Draw a classifier's logits together, as far as its trial was too sure of held-back rows."""
    groups = None if rows.has_own_groups else rows.groups
    if groups is not None and 2 * len(np.unique(groups)) <= len(groups):
        return  # the rows to come may be these again, of which the trial says nothing
    is_labels, prior = rows.kind == codes.LABELS, rows.prior()
    inverse = functools.partial(softmax, axis=-1) if is_labels else expit
    targets, weights = trial.rows.targets(trial.held), trial.rows.weights[trial.held]

    def link(chances: Array) -> Array:
        return (np.log if is_labels else logit)(chances.astype(float).clip(1e-12, 1 - 1e-12))

    def offsets(logits: Array, weights: Array) -> Array:
        """They keep each class's rate, which would else fall for a rare one."""
        found = np.zeros_like(prior)
        for _ in range(8):
            found = found + prior - link(np.average(inverse(logits + found), 0, weights))
        return found

    def loss(share: float) -> Array:
        logits = share * link(trial.outputs)
        return losses(net, inverse(logits + offsets(logits, weights)), targets) * weights

    own = loss(1.0)
    share = min(_CONFIDENCES, key=lambda share: _cautious(loss(share) - own, _TEMPERING_MARGIN))
    if share < 1:
        some = rows.sample(_TEMPERED_ROWS, np.random.default_rng(0))
        logits = share * link(rows.outputs(net, some))
        net.map_outputs(np.full(rows.units, share), offsets(logits, rows.weights[some]))
