"""A distributed fit from end to end: survey, measure, start, rounds, and an ordinary estimator."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import dask
import numpy as np

from kerceptron._dask import measures, partitions, rounds, timetable
from kerceptron._dask.rounds import Model, Setting
from kerceptron._dask.shards import Shard, Shards
from kerceptron._dask.survey import survey
from kerceptron._dask.timetable import Group, Round
from kerceptron._description import Array, WrongKindError
from kerceptron._estimators import table_survey
from kerceptron._estimators.mlk import stream_recipe, training, trials
from kerceptron._estimators.mlk.base import MLK
from kerceptron._estimators.mlk.first_layer import Outline
from kerceptron._estimators.mlk.rows import Rows
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.passes import PassErrors
from kerceptron._estimators.pipeline import Pipeline
from kerceptron._estimators.stream import calibration
from kerceptron._layers import Budget, DualLayer, Expansion
from kerceptron._network import Engine, layer_state

_SAMPLE = 10_000
_ROUNDS_IN_A_GRAPH = 16  # bounds a graph's size, and what a lost worker can undo


def _budgets(settings: Settings) -> list[Budget | None]:
    """Those of the dual layers."""
    hidden = settings.budgeted_hidden_layers or ()
    own: list[Any] = [layer.budget for layer in hidden if isinstance(layer, DualLayer)]
    return own if settings.features is not None else [*own, settings.budget]


def _checked_settings(estimator: Any) -> Settings:
    if not isinstance(estimator, MLK):
        raise WrongKindError(
            f"only an MLKRegressor or an MLKClassifier can be fitted in rounds, not "
            f"{type(estimator).__name__}"
        )
    estimator._check_all_parameters()
    settings = estimator._settings()
    if settings.solves:
        raise ValueError("least-squares solutions cannot be averaged: use another update than RLS")
    for budget in _budgets(settings):
        if not budget or budget.policy not in ("auto", "spread") or budget.tolerance > 0:
            raise ValueError(
                "models are averaged point by point, so a dual layer must keep its points: give it "
                f"a budget that is only a size, such as 256, and not {budget!r}"
            )
    return settings


def _with_fixed_slots(net: Engine, outline: Outline, rng: np.random.Generator) -> Engine:
    """The same function, in which every dual layer has all the points that it will ever have."""
    specs, rows = list(net.layers), outline.rows
    for index, spec in enumerate(specs):
        if not isinstance(spec, DualLayer):
            continue
        old = layer_state.parameters(net.states()[index], spec)
        assert isinstance(old, Expansion) and isinstance(spec.budget, Budget) and spec.budget.size
        support = old.support
        if (missing := min(spec.budget.size, len(rows.numbers)) - len(support)) > 0:
            support = np.vstack([support, rows.hidden(net, rows.draw(missing, rng), index)])
        coefficients = np.pad(old.coefficients, [(0, len(support) - len(old.support)), (0, 0)])
        budget = Budget(len(support), policy="spread")
        init = Expansion(support, coefficients, old.bias)
        specs[index] = dataclasses.replace(spec, budget=budget, init=init)
    net = net.restarted(specs)
    outline.count_uses(net)
    return net


def _graphs(groups: Sequence[Group], shards: Shards) -> Iterator[list[Round]]:
    """The rounds of one pass, a few at a time, with their shards held meanwhile."""
    for group in groups:
        shards.hold(group.shards)
        for first in range(0, len(group.rounds), _ROUNDS_IN_A_GRAPH):
            yield group.rounds[first : first + _ROUNDS_IN_A_GRAPH]


def _run(pipeline: Pipeline, model: Model, shards: Shards, plan: list[Round], beta: float) -> Model:
    """Run some rounds as one graph, and bring the pipeline's network up to date."""
    setting = partitions.shared(Setting(rounds.bare_state(pipeline), beta))
    latest, position = partitions.shared(model), pipeline.network.machine.net.rows_seen
    learn, combine = dask.delayed(rounds.learn), dask.delayed(rounds.combine)
    for pieces in plan:
        ends = [learn(setting, latest, shards[each.shard], each, position) for each in pieces]
        latest = combine(setting, latest, np.array([each.size for each in pieces]), *ends)
        position += timetable.length(pieces)
    model = latest.compute()
    pipeline.network.set_states(model.states, position)
    return model


def _learn(
    pipeline: Pipeline,
    shards: Shards,
    passes: list[list[Group]],
    plan: training.Plan,
    beta: float,
    bar: Any,
) -> list[PassErrors]:
    """The decay and the emphasis are renewed as on one machine."""
    count, errors = int(shards.sizes.sum()), list[PassErrors]()
    model = Model(rounds.folded_states(pipeline), np.zeros(2), None)
    for number, groups in enumerate(passes):
        if training.renews(number, len(passes)):
            training.renew(pipeline.network, plan, errors, count)
        model = Model(model.states, np.zeros(2), model.velocities)
        for some_rounds in _graphs(groups, shards):
            model = _run(pipeline, model, shards, some_rounds, beta)
            bar.update(sum(piece.size for piece in itertools.chain(*some_rounds)))
        errors.append(PassErrors(*(model.errors / count).tolist()))
    return errors


def _weighed(setting: Setting, mean: float, shard: Shard) -> Shard:
    pipeline = Pipeline.from_state(setting.pipeline)
    rows = Rows(pipeline, shard.take(np.arange(len(shard.Y))))
    return shard.with_weights(shard.weights * trials.precisions(rows, pipeline.network) / mean)


def _weigh_by_precision(pipeline: Pipeline, shards: Shards, sample: Rows, net: Engine) -> None:
    mean = float(np.average(trials.precisions(sample, net), weights=sample.weights))
    pipeline.adopt(net)
    setting = partitions.shared(Setting(rounds.bare_state(pipeline), 0.0))
    shards.change(lambda _, shard: dask.delayed(_weighed)(setting, mean, shard))


def fit(
    estimator: Any, X: Any, y: Any, sample_weight: Any, every: int | None, parallel: int
) -> None:
    """The estimator changes last, so a failure leaves it whole."""
    settings, parts = _checked_settings(estimator), partitions.aligned(X, y, sample_weight)
    found, rng = survey(estimator, parts), estimator._random()
    pipeline = estimator._new_pipeline(found.columns, found.targets, whole_table=True)
    table_survey.weigh(pipeline, found.weight_sums, found.counts.sum(axis=0))
    factors = pipeline.scaler.weight_factors

    shards = Shards(parts, found, factors, int(rng.integers(2**31)) if settings.shuffle else None)
    parallel = min(parallel, len(shards))
    if (groups := shards.group_count(parallel)) == 1:
        shards.hold(range(len(shards)))
    points = max((budget.size or 0 for budget in _budgets(settings) if budget), default=0)
    measured = measures.measure(shards, pipeline, max(_SAMPLE, 2 * points), rng)

    # Tried and planned as for several passes, since one pass must keep its points too.
    sample, count = Rows(pipeline, measured.sample), int(shards.sizes.sum())
    several = settings._replace(max_iter=settings.max_iter and max(settings.max_iter, 2))
    style, trial = trials.choose(sample, several, rng)
    if trial and trials.is_skewed(sample, trial):
        _weigh_by_precision(pipeline, shards, sample, trial.network)
    repeats = training.pass_count(settings, count, style.steps)
    plan = training.plan(settings, style, sample, count, max(repeats, 2))
    every = every or timetable.automatic_length(
        repeats * count, parallel, measured.partitions_differ
    )
    shuffler = rng if settings.shuffle else None
    passes = [
        timetable.one_pass(shards.sizes, groups, every, parallel, shuffler) for _ in range(repeats)
    ]
    lengths = [timetable.length(x) for group in itertools.chain(*passes) for x in group.rounds]

    outline = Outline(sample, settings, rng, measured.keys)
    net, geometry = training.start(outline, plan, sum(lengths), rng)
    pipeline.adopt(net := _with_fixed_slots(net, outline, rng))
    beta = rounds.momentum(parallel, len(lengths))
    with estimator._progress(repeats * count) as bar:
        errors = _learn(pipeline, shards, passes, plan, beta, bar)

    net.set_states(net.states(), repeats * count)
    sharpness, error = plan.style.rates.sharpness, training.expected_error(errors)
    stream_recipe.take_over(pipeline, net, settings, geometry, sharpness, count, error)
    held: tuple[Array, ...] = ()
    if trial and not settings.classifies:
        held = trials.held_out(sample, trial, net, errors)
    fitted = calibration.Fitted({"loss_curve": [each.loss for each in errors]}, *held)
    pipeline.learned = found.rows
    calibration.hand_over(pipeline, measured.sample, fitted)
    estimator._adopt(pipeline, fitted.notes)
