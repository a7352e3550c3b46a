"""An MLK model's network through its life: from a table or a stream's start, and on from there."""

import dataclasses
import math
from typing import Any

import numpy as np

from kerceptron import schedules
from kerceptron._core import codes
from kerceptron._core.schedule import AGE, ERROR_VARIANCE, RECENT_ERROR, ROWS, USUAL_ERROR
from kerceptron._estimators import skew
from kerceptron._estimators.holdback import MOST_HELD
from kerceptron._estimators.mlk import rules, training, trials
from kerceptron._estimators.mlk.first_layer import FirstLayerInit, StreamInit, fill_gaps
from kerceptron._estimators.mlk.rules import STREAM_RATES, stream_preset, stream_rates
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.passes import Course, learn_orders
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._estimators.threads import serial_blas
from kerceptron._layers import DualLayer, ExplicitLayer
from kerceptron._model import Model
from kerceptron._model.batch import Batch
from kerceptron._model.hand_over import FitResult
from kerceptron._model.scaler import ScalerOptions
from kerceptron._network import Engine
from kerceptron._network.additive import map_of

_TIME_SCALE = 300.0
_SETTLING_ROWS = 256  # of a stream under least squares
_MOST_AGE = 10  # passes
_OF_LAYERS = {"budget", "alpha", "learning_rate", "forgetting"}


class MLKRecipe:
    is_watched = True

    def __init__(self, parameters: Any) -> None:
        self.settings = settings = Settings.checked(parameters)
        self.is_additive = settings.is_additive
        self.changeable = {"budget", "replay", "delay", "max_iter", "shuffle"}
        self.changeable |= set() if settings.solves else _OF_LAYERS
        self._schedule = schedules.Adaptive(_TIME_SCALE, memory=settings.memory)

    def scaler_options(self, whole_table: bool) -> ScalerOptions:
        return rules.scaler_options(self.settings, whole_table)

    def fit(self, model: Model, course: Course) -> FitResult:
        """Trials choose a preset, and passes learn all rows with it."""
        settings, rng = self.settings, np.random.default_rng(course.seed)
        rows, judged = ScaledRows(model, course.batch), course.judged_rows(model)
        passes, tried = course.supply.passes(rows, rng if settings.shuffle else None), settings
        if passes.averages_copies and settings.max_iter == 1:  # it learns as several passes do
            tried = settings._replace(max_iter=2)
        with serial_blas():
            preset, trial = trials.choose(rows, judged, tried, rng)
            total = training.pass_count(settings, passes.count, preset.steps)
            plan = training.plan(settings, preset, passes, total)
            with course.progress(total * passes.count) as bar:
                first_layer = FirstLayerInit(rows, settings, rng, passes.keys())
                trained = training.train(first_layer, plan, passes, rng, bar.update)
            if skew.is_skewed(rows) and not settings.solves:
                skew.match_total(rows, trained.network)
            if trial and settings.classifies:
                trials.temper(rows, trial, trained.network)
        held, outputs = trained.first_pass.last_rows, trained.first_pass.last_outputs
        if judged:
            held = judged.sample(MOST_HELD, rng)
            outputs = judged.outputs(trained.network, held)
        elif trial and not settings.classifies:
            held, outputs = trials.held_out(rows, trial, trained.network, trained.errors)
        self._take_over(model, trained, plan, passes.count)
        return FitResult(
            {"loss_curve": [each.loss for each in trained.errors]},
            held,
            outputs,
            bool(judged) or rows.times is not None,
        )

    def _take_over(
        self, model: Model, trained: training.Trained, plan: training.Plan, count: int
    ) -> None:
        """Give a network that has learned so many rows the rates of a stream of its age.

        Given the squared error to expect, the stream notices a change from its first rows.
        """
        net, geometry, settings = trained.network, trained.geometry, self.settings
        if additive := map_of(net.layers[0]) if self.is_additive else None:
            fill_gaps(additive, net.first_layer_views())
            # A column that did not matter to the table may come to matter.
            is_on = additive._emphasis(model.scaler.width) > 0
            additive = dataclasses.replace(additive, emphasis=1.0 * is_on, grows=True)
            geometry = geometry._replace(first=ExplicitLayer(net.layers[0].units, additive))
        rates = stream_rates(settings, model.scaler.own_width, bool(model.schema.sparse_width))
        rates = rates._replace(sharpness=plan.preset.rates.sharpness)
        net.replace_layers(rules.layers(settings, rates, geometry, model.targets, self._schedule))
        outputs, states = net.layers[-1].units, net.states()
        per_error = {codes.LABELS: 1, codes.INDICATORS: outputs, codes.NUMBERS: 4 * outputs}
        delta_squared = training.expected_error(trained.errors) * per_error[model.targets.kind]
        for clock in (state["clock"] for state in states if "clock" in state):
            clock[AGE] = min(min(plan.passes, _MOST_AGE) * count, settings.memory)
            clock[ROWS] = 1000
            clock[RECENT_ERROR] = clock[USUAL_ERROR] = math.sqrt(delta_squared)
            clock[ERROR_VARIANCE] = delta_squared
        net.set_states(states, plan.passes * count)
        model.adopt(net)
        model.set_replay(settings.replay)

    def _stream_network(self, rows: ScaledRows, seed: int) -> Engine:
        """As `fit` would start it, with the preset and the schedule of a stream."""
        settings = self.settings
        first_layer = StreamInit(rows, settings, np.random.default_rng(seed))
        preset = stream_preset(settings, rows.scaler.own_width, rows.width, rows.is_sparse)
        geometry = first_layer.geometry(preset)
        specs = rules.layers(settings, preset.rates, geometry, rows, self._schedule)
        return rules.network(specs, rows.scaler, first_layer.seed)

    def start(self, model: Model, seed: int) -> dict[str, Any]:
        model.restart_at = int(self.settings.solves)  # it never forgets, so it needs good units
        model.set_replay(self.settings.replay)
        model.adopt(self._stream_network(ScaledRows.none(model), seed))
        return {}

    def restart(self, model: Model, notes: dict[str, Any]) -> None:
        """For a young least-squares stream."""

        def learn(draft: Model, batch: Batch) -> None:
            rows = ScaledRows(draft, batch)
            draft.adopt(self._stream_network(rows, model.network.design.seed))
            learn_orders(draft.network, rows, rows.numbers[None], lambda _: None)

        model.restart(learn, _SETTLING_ROWS)

    def follow(self, model: Model, changed: set[str]) -> None:
        if changed & _OF_LAYERS:
            self._change_layers(model.network, changed)
        if "replay" in changed:
            model.set_replay(self.settings.replay)
        model.set_delay(self.settings.delay)
        if "forgetting" in changed:
            model.keys.memory = self.scaler_options(whole_table=False).memory
            model.options = model.options._replace(memory=model.keys.memory)

    def _change_layers(self, net: Engine, changed: set[str]) -> None:
        specs, settings = list(net.layers), self.settings
        rate = rules.chosen_rate(settings, STREAM_RATES[settings.classifies])
        speed = rate / float(np.max(specs[-1].learning_rate) or rate)
        given = settings.hidden_layers or ()
        for index, spec in enumerate(specs):
            own = given[index] if index < len(given) else None
            is_last = index == len(specs) - 1
            changes: dict[str, Any] = {}
            if (
                "budget" in changed
                and isinstance(spec, DualLayer)
                and not getattr(own, "budget", None)
            ):
                changes["budget"] = settings.last_budget if is_last else settings.budget
            if "forgetting" in changed and not getattr(own, "schedule", None):
                changes["schedule"] = self._schedule
            if changed & {"learning_rate", "alpha"} and own is None:
                changes.update(_faster(spec, speed, is_last))
            if "alpha" in changed and is_last:
                changes["regularization"] = settings.alpha or 0
            if isinstance(spec, DualLayer) and not (own or rules.can_move(settings, spec.kernel)):
                changes["support_rate"] = 0.0
            specs[index] = dataclasses.replace(spec, **changes)
        net.replace_layers(specs)


def _faster(spec: Any, speed: float, is_last: bool) -> dict[str, Any]:
    changes = {"learning_rate": speed * np.asarray(spec.learning_rate)}
    if isinstance(spec, DualLayer):
        changes["support_rate"] = speed * spec.support_rate
    elif path := spec.linear_path:
        rates = {"number_rate": speed * path.number_rate, "table_rate": speed * path.table_rate}
        rates["word_rate"] = speed * path.word_rate
        changes["linear_path"] = dataclasses.replace(path, **rates)
    if not is_last:  # the first layer keeps its decay
        changes["regularization"] = np.asarray(spec.regularization) / speed
    return changes
