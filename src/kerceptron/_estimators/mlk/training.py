"""Learning a whole table: a good start, then passes at a rate that falls to zero."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from kerceptron import schedules
from kerceptron._description import Array
from kerceptron._estimators import skew
from kerceptron._estimators.mlk import first_layer, rules
from kerceptron._estimators.mlk.category_means import all_together, far_ones, solve_categories
from kerceptron._estimators.mlk.first_layer import FirstLayerInit
from kerceptron._estimators.mlk.rules import Geometry, Preset, presets, stream_rates
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.passes import Advance, Pass, PassErrors, Passes, losses
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._layers import AnyLayer, Budget, DualLayer, Expansion, ExplicitLayer
from kerceptron._network import Engine, layer_state
from kerceptron._network.additive import map_of
from kerceptron.kernels import _OfDistance

MOST_PASSES = 100
_MOST_UNBOUNDED_PASSES = 50  # without a budget each step adds a point
_FEWEST_STEPS = 2000  # between two renewals
# A table gets a point for so many rows, up to the usual budget. More would only fit the noise.
_FEWEST_POINTS, _ROWS_A_POINT, _USUAL_POINTS = 32, 6, 256
_OTHERS_SHARE = 0.02, 0.1
# Of so many rows, the worst sixteenth may each take a point, if no kernel value of theirs is this.
_EXAMINED, _MOVED, _REACH = 1024, 16, 0.3
_SETTLED = 0.7  # the share of the passes after which the steps are too short for a new point


class Plan(NamedTuple):
    """How some rows are to be learned. Its settings may have another budget than the user's."""

    settings: Settings
    preset: Preset
    passes: int
    draws_support: bool


def pass_count(settings: Settings, rows: int, steps: int) -> int:
    if settings.max_iter or settings.solves:
        return settings.max_iter or 1
    most = MOST_PASSES if settings.budget else _MOST_UNBOUNDED_PASSES
    return min(max(round(steps / rows), 2), most)


def plan(settings: Settings, preset: Preset, passes: Passes, pass_total: int) -> Plan:
    """One pass learns as a stream does. Several keep their points, and so can take longer steps."""
    rows, budget = passes.rows, settings.budget
    size = budget.size if budget else None
    stream = stream_rates(settings, rows.width, rows.is_sparse)
    if pass_total == 1 and not passes.averages_copies:
        preset = Preset(stream, focus=0.0, solves_path=False)
        if settings.classifies and not rows.is_sparse:
            # More points can carry a narrower kernel, and shuffled rows can take longer terms.
            narrowing = math.sqrt(min(size or 256, 1024)) / 3 / stream.sharpness
            preset = preset.with_rates(sharpness=narrowing, terms=2, first=0.5, path_tables=0.3)
        return Plan(settings, preset, 1, draws_support=False)
    is_radial = settings.features is None and isinstance(settings.kernel, _OfDistance | None)
    if settings.update != "adaptive":
        narrowing = preset.rates.sharpness / presets(settings, rows)[0].rates.sharpness
        rates = preset.rates._replace(sharpness=narrowing * stream.sharpness, first=stream.first)
        preset = preset._replace(rates=rates._replace(terms=stream.terms))
    elif size and is_radial and budget == Budget(size):
        wanted = max(passes.count // _ROWS_A_POINT, _FEWEST_POINTS)
        used = min(size, wanted, max(_USUAL_POINTS, wanted // 2))
        hidden = settings.budgeted_hidden_layers  # they start at random, and need fresh points
        settings = settings._replace(budget=Budget(used, policy="spread"), hidden_layers=hidden)
        # The points share one step. A few would each be thrown out of the rows' reach, for good.
        preset = preset.with_rates(points=math.sqrt(min(used / _USUAL_POINTS, 1.0)))
    else:
        preset = preset._replace(rates=preset.rates._replace(terms=stream.terms))
    return Plan(settings, preset, pass_total, draws_support=bool(size) and not settings.solves)


def _blended(points: Array, rng: np.random.Generator) -> Array:
    """Each with a little of two others, so that a point which never moves is no training row."""
    order, blended = rng.permutation(len(points)), points.astype(np.float64)
    for shift in (1, 2):
        shares = rng.uniform(*_OTHERS_SHARE, (len(points), 1))
        blended[order] += shares * (points[np.roll(order, shift)] - points[order])
    return blended


def _start(
    first_layer: FirstLayerInit, plan: Plan, steps: int, rng: np.random.Generator
) -> tuple[Engine, Geometry]:
    """The network before its first step."""
    rows, budget = first_layer.rows, plan.settings.budget
    geometry = first_layer.geometry(plan.preset)
    # Under "oldest" the last steps are all that remains, so they must not fade.
    forgets = budget is not None and budget.policy == "oldest"
    schedule = schedules.Linear(steps, final=float(forgets))
    specs = rules.layers(plan.settings, plan.preset.rates, geometry, rows, schedule)
    if plan.draws_support and budget and budget.size and isinstance(specs[-1], DualLayer):
        drawn = rows.draw(min(budget.size, len(rows.numbers)), rng)
        if budget.policy == "spread":  # or the rows themselves would fill the free places
            drawn = np.resize(drawn, budget.size)
        if plan.settings.is_additive:
            before = first_layer.probe(plan.preset)[0]
        else:
            before = rules.network(specs, rows.scaler, first_layer.seed)
        support = _blended(rows.hidden(before, drawn, len(specs) - 1), rng)
        init = Expansion(support, np.zeros((len(support), rows.units)), rows.prior())
        specs[-1] = dataclasses.replace(specs[-1], init=init)
    net = rules.network(specs, rows.scaler, first_layer.seed)
    first_layer.count_uses(net)
    return net, geometry


def _with_all_points(net: Engine, first_layer: FirstLayerInit, rng: np.random.Generator) -> Engine:
    """The same function, in which every dual layer has all the points that it will ever have."""
    specs, rows = list(net.layers), first_layer.rows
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
    first_layer.count_uses(net)
    return net


def expected_error(errors: list[PassErrors]) -> float:
    """The squared error on new rows, from each pass's. Only the first was on unseen rows."""
    return math.sqrt(errors[0].squared * errors[-1].squared) if errors else 0.5


def _decaying(spec: AnyLayer, decay: float, **changes: Any) -> AnyLayer:
    penalty = min(decay, rules.MOST_DECAY) / (2 * float(np.max(spec.learning_rate)))
    return dataclasses.replace(spec, regularization=penalty, init=None, **changes)


def _renew(net: Engine, plan: Plan, errors: list[PassErrors], rows: int) -> None:
    """Set the decay and the emphasis anew. Noisy or few rows need more decay."""
    settings, preset = plan.settings, plan.preset
    specs = list(net.layers)
    strength = expected_error(errors) / rows
    if settings.alpha is None and not settings.solves:
        specs[-1] = _decaying(specs[-1], preset.last_decay * strength)
    if settings.is_additive:
        first, additive = specs[0], map_of(specs[0])
        assert additive and isinstance(first, ExplicitLayer) and first.linear_path
        if errors and preset.focus and not additive.sparse:
            learned = net.first_layer_views(), first.units, net.machine.net.rows_seen
            additive = first_layer.renewed(additive, *learned, preset.hats, preset.focus)
        # Not on a guess: the tails' slopes start right, and few rows would bring them back.
        decay = min(preset.path_decay * strength, rules.MOST_DECAY) if errors else 0.0
        path = dataclasses.replace(first.linear_path, decay=decay)
        changes = {"features": additive, "linear_path": path}
        specs[0] = _decaying(first, preset.first_decay * strength, **changes)
    net.machine.retune(net.design._replace(layers=tuple(specs)))


def _reseat(net: Engine, rows: ScaledRows, rng: np.random.Generator) -> None:
    """Move the least useful points to the worst rows that no point reaches.

    The first layer drives rare rows away from all others, and a point out of reach cannot follow.
    """
    spec, depth = net.layers[-1], len(net.layers) - 1
    if not (isinstance(spec, DualLayer) and spec.support_rate and len(rows.numbers) > _EXAMINED):
        return
    state = layer_state.views(net.machine.layers[-1], spec)
    points, alphas = state["support"], state["coefficients"]
    drawn = rows.draw(_EXAMINED, rng)
    errors = losses(net, rows.outputs(net, drawn), rows.targets(drawn))
    hidden = rows.hidden(net, drawn[np.argsort(-errors)[: len(drawn) // _MOVED]], depth)
    is_lost = spec.kernel._gram(hidden, points).max(axis=1) < _REACH
    lost = _blended(hidden, rng)[is_lost][: len(points) // _MOVED]
    places = np.argsort(np.abs(alphas).sum(axis=1))[: len(lost)]
    points[places], alphas[places] = lost, 0
    net.machine.layers[-1].budget.norms_stale = True


class Trained(NamedTuple):
    network: Engine
    geometry: Geometry
    errors: list[PassErrors]
    first_pass: Pass


def train(
    first_layer: FirstLayerInit,
    plan: Plan,
    passes: Passes,
    rng: np.random.Generator,
    advance: Advance,
) -> Trained:
    """The decay, the emphasis and idle points are renewed each time that the steps have doubled."""
    net, geometry = _start(first_layer, plan, passes.schedule(plan.passes), rng)
    if passes.averages_copies:
        net = _with_all_points(net, first_layer, rng)
    done: list[Pass] = []
    first_run = max(_FEWEST_STEPS // passes.count, 1)
    is_skewed = skew.is_skewed(passes.rows) and not plan.settings.solves
    has_path = plan.settings.is_additive and not plan.settings.solves
    while len(done) < plan.passes:
        if plan.passes > 1:
            _renew(net, plan, [each.errors for each in done], passes.count)
        if plan.preset.reseats and 0 < len(done) < _SETTLED * plan.passes:
            _reseat(net, passes.rows, rng)
        count = min(len(done) or first_run, plan.passes - len(done))
        by_size = is_skewed and (not done or done[-1].errors.squared < skew.PREDICTABLE)
        done += passes.run(net, count, advance, by_size)
        if has_path and len(done) == first_run < plan.passes:
            solve_categories(net, passes.rows, far_ones, rng)
    if has_path:
        solve_categories(net, passes.rows, all_together, rng)
    return Trained(net, geometry, [each.errors for each in done], done[0])
