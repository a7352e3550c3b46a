"""What a Dask collection supplies to `fit`: a survey, a sample, and passes in rounds."""

import itertools
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np

from kerceptron._columns.schema import Schema
from kerceptron._columns.targets import Targets
from kerceptron._dask import measures, partitions, rounds
from kerceptron._dask.rounds import Group, Round, Setting, Travelling
from kerceptron._dask.shards import Shards
from kerceptron._dask.survey import survey
from kerceptron._description import WrongKindError
from kerceptron._estimators.learner import Learner
from kerceptron._estimators.mlk.estimators import MLK
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.passes import Advance, Pass, PassErrors, Passes
from kerceptron._estimators.scaled_rows import KeyUses, ScaledRows
from kerceptron._layers import Budget, DualLayer
from kerceptron._model import Model
from kerceptron._model.batch import Batch, Task
from kerceptron._model.table_rows import weigh_classes
from kerceptron._network import Engine

_SAMPLE = 10_000
_ROUNDS_IN_A_GRAPH = 16  # bounds a graph's size, and what a lost worker can undo


def _budgets(settings: Settings) -> list[Budget | None]:
    """Those of the dual layers."""
    hidden = settings.budgeted_hidden_layers or ()
    own: list[Any] = [layer.budget for layer in hidden if isinstance(layer, DualLayer)]
    return own if settings.features is not None else [*own, settings.budget]


def learner_of(estimator: Any) -> Learner:
    if not isinstance(estimator, MLK):
        raise WrongKindError(
            f"only an MLKRegressor or an MLKClassifier can be fitted in rounds, not "
            f"{type(estimator).__name__}"
        )
    return estimator.__kerceptron_learner__()


def _checked_settings(recipe: Any) -> Settings:
    settings = recipe.settings
    if settings.solves:
        raise ValueError("least-squares solutions cannot be averaged: use another update than RLS")
    for budget in _budgets(settings):
        if not budget or budget.policy not in ("auto", "spread") or budget.tolerance > 0:
            raise ValueError(
                "models are averaged point by point, so a dual layer must keep its points: give it "
                f"a budget that is only a size, such as 256, and not {budget!r}"
            )
    return settings


class _Rounds(Passes):
    """Its `rows` are only a sample."""

    _by_size = False

    averages_copies = True

    def __init__(self, supply: "Partitions", rows: ScaledRows, shuffler: Any) -> None:
        super().__init__(rows, shuffler)
        self._supply, self._shards, self._fitted = supply, supply.shards, supply.fitted
        self.count = int(self._shards.sizes.sum())
        self._velocities: Any = None

    def keys(self) -> KeyUses:
        return self._supply.measured.keys

    def schedule(self, total: int) -> int:
        supply, parallel = self._supply, self._supply.parallel
        differ = supply.measured.partitions_differ
        every = supply.every or rounds.automatic_length(total * self.count, parallel, differ)
        layout = self._shards.sizes, self._shards.group_count(parallel), every, parallel
        passes = [rounds.one_pass(*layout, self.shuffler) for _ in range(total)]
        lengths = [rounds.length(x) for group in itertools.chain(*passes) for x in group.rounds]
        self._passes, self._momentum = iter(passes), rounds.momentum(parallel, len(lengths))
        return sum(lengths)

    def run(self, net: Engine, count: int, advance: Advance, by_size: bool = False) -> list[Pass]:
        self._fitted.adopt(net)
        self._by_size = by_size and self.shuffler is not None
        return [self._one_pass(next(self._passes), advance) for _ in range(count)]

    def _one_pass(self, groups: Sequence[Group], advance: Advance) -> Pass:
        model = Travelling(rounds.folded_states(self._fitted), np.zeros(2), self._velocities)
        for group in groups:
            self._shards.hold(group.shards)
            for first in range(0, len(group.rounds), _ROUNDS_IN_A_GRAPH):
                some = group.rounds[first : first + _ROUNDS_IN_A_GRAPH]
                model = self._compute(model, some)
                advance(sum(piece.size for piece in itertools.chain(*some)))
        self._velocities = model.velocities
        errors = PassErrors(*(model.errors / self.count).tolist())
        return Pass(errors, self.rows.numbers[:0], np.zeros((0, self.rows.units)))

    def _compute(self, model: Travelling, plan: list[Round]) -> Travelling:
        """Run some rounds as one graph, and bring the network up to date."""
        network, shards = self._fitted.network, self._shards
        state = rounds.bare_state(self._fitted)
        setting = partitions.shared(Setting(state, self._momentum, self._by_size))
        latest, position = partitions.shared(model), network.machine.net.rows_seen
        learn, combine = dask.delayed(rounds.learn), dask.delayed(rounds.combine)
        for pieces in plan:
            ends = [learn(setting, latest, shards[each.shard], each, position) for each in pieces]
            latest = combine(setting, latest, np.array([each.size for each in pieces]), *ends)
            position += rounds.length(pieces)
        model = latest.compute()
        network.set_states(model.states, position)
        return model


class Partitions:
    """A `Supply`. In a round, `parallel` partitions each learn up to `every` rows."""

    def __init__(
        self, learner: Learner, X: Any, beside: dict[str, Any], every: int | None, parallel: int
    ) -> None:
        self._settings = _checked_settings(learner.checked_recipe())
        self._parts = partitions.aligned(X, beside)
        self.every, self.parallel = every, parallel

    def survey(self, task: Task) -> tuple[Schema, Targets]:
        self._found = survey(task, self._parts)
        return self._found.schema, self._found.targets

    def measure(self, fitted: Model, seed: int) -> Batch:
        found, self.fitted, rng = self._found, fitted, np.random.default_rng([seed, 1])
        fitted.learned = found.rows
        weigh_classes(fitted, found.weight_sums, found.counts.sum(axis=0))
        shuffle = seed if self._settings.shuffle else None
        self.shards = shards = Shards(self._parts, found, fitted.scaler.weight_factors, shuffle)
        self.parallel = min(self.parallel, len(shards))
        if shards.group_count(self.parallel) == 1:
            shards.hold(range(len(shards)))
        points = max((each.size or 0 for each in _budgets(self._settings) if each), default=0)
        self.measured = measures.measure(shards, fitted, max(_SAMPLE, 2 * points), rng)
        return self.measured.sample

    def passes(self, rows: ScaledRows, shuffler: np.random.Generator | None) -> Passes:
        return _Rounds(self, rows, shuffler)
