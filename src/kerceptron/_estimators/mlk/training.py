"""Learning a whole table: a good start, then passes at a rate that falls to zero."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from kerceptron import schedules
from kerceptron._estimators.mlk import recipe, relevance
from kerceptron._estimators.mlk.first_layer import Outline
from kerceptron._estimators.mlk.recipe import Geometry
from kerceptron._estimators.mlk.rows import Rows
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.mlk.style import Style, stream_rates, styles
from kerceptron._estimators.passes import Advance, Pass, PassErrors, passes
from kerceptron._layers import AnyLayer, Budget, DualLayer, Expansion, ExplicitLayer
from kerceptron._network import Engine
from kerceptron._network.additive import map_of
from kerceptron.kernels import _OfDistance

MOST_PASSES = 100
_MOST_UNBOUNDED_PASSES = 50  # without a budget each step adds a point
_ROWS_A_POINT = 12


class Plan(NamedTuple):
    """How some rows are to be learned. Its settings may have another budget than the user's."""

    settings: Settings
    style: Style
    passes: int
    draws_support: bool


def pass_count(settings: Settings, rows: int, steps: int) -> int:
    if settings.max_iter or settings.solves:
        return settings.max_iter or 1
    most = MOST_PASSES if settings.budget else _MOST_UNBOUNDED_PASSES
    return min(max(round(steps / rows), 2), most)


def plan(settings: Settings, style: Style, rows: Rows, count: int, pass_total: int) -> Plan:
    """One pass learns as a stream does. Several keep their points, and so can take longer steps.

    `rows` may be only a sample of the `count` rows that are to be learned.
    """
    budget = settings.budget
    size = budget.size if budget else None
    stream = stream_rates(settings, rows.width, rows.is_sparse)
    if pass_total == 1:
        style = Style(stream, focus=0.0, solves_path=False)
        if settings.classifies and not rows.is_sparse:
            # More points can carry a narrower kernel, and shuffled rows can take longer terms.
            narrowing = math.sqrt(min(size or 256, 1024)) / 3 / stream.sharpness
            style = style.with_rates(sharpness=narrowing, terms=2, first=0.5, path_tables=0.3)
        return Plan(settings, style, 1, draws_support=False)
    is_radial = settings.features is None and isinstance(settings.kernel, _OfDistance | None)
    if settings.update != "adaptive":
        narrowing = (
            style.rates.sharpness / styles(settings, rows.width, rows.is_sparse)[0].rates.sharpness
        )
        rates = style.rates._replace(sharpness=narrowing * stream.sharpness, first=stream.first)
        style = style._replace(rates=rates._replace(terms=stream.terms))
    elif size and is_radial and budget == Budget(size):
        used = int(min(size, max(256, count / _ROWS_A_POINT)))  # more would only fit the noise
        hidden = settings.budgeted_hidden_layers  # they start at random, and need fresh points
        settings = settings._replace(budget=Budget(used, policy="spread"), hidden_layers=hidden)
        # The points share one step. A few would each be thrown out of the rows' reach, for good.
        style = style.with_rates(points=math.sqrt(min(size / 256, 1.0)))
    else:
        style = style._replace(rates=style.rates._replace(terms=stream.terms))
    return Plan(settings, style, pass_total, draws_support=bool(size) and not settings.solves)


def start(
    outline: Outline, plan: Plan, steps: int, rng: np.random.Generator
) -> tuple[Engine, Geometry]:
    """The network before its first step."""
    rows, budget = outline.rows, plan.settings.budget
    geometry = outline.geometry(plan.style)
    # Under "oldest" the last steps are all that remains, so they must not fade.
    forgets = budget is not None and budget.policy == "oldest"
    schedule = schedules.Linear(steps, final=float(forgets))
    specs = recipe.layers(plan.settings, plan.style.rates, geometry, rows, schedule)
    net = recipe.network(specs, rows.scaler, outline.seed)
    outline.count_uses(net)
    if plan.draws_support and budget and budget.size and isinstance(specs[-1], DualLayer):
        drawn = rows.draw(min(budget.size, len(rows.numbers)), rng)
        support = rows.hidden(net, drawn, len(specs) - 1)
        init = Expansion(support, np.zeros((len(support), rows.units)), rows.prior())
        net = net.restarted([*specs[:-1], dataclasses.replace(specs[-1], init=init)])
        outline.count_uses(net)
    return net, geometry


def expected_error(errors: list[PassErrors]) -> float:
    """The squared error on new rows, from each pass's. Only the first was on unseen rows."""
    return math.sqrt(errors[0].squared * errors[-1].squared) if errors else 0.5


def renews(number: int, pass_total: int) -> bool:
    """Whether `renew` is due before this pass: 0, 1, 2, 4, 8 and so on."""
    return pass_total > 1 and number & (number - 1) == 0


def _decaying(spec: AnyLayer, decay: float) -> AnyLayer:
    penalty = min(decay, recipe.MOST_DECAY) / (2 * float(np.max(spec.learning_rate)))
    return dataclasses.replace(spec, regularization=penalty)


def renew(net: Engine, plan: Plan, errors: list[PassErrors], rows: int) -> None:
    """Set the decay and the emphasis anew. Noisy or few rows need more decay."""
    settings, style = plan.settings, plan.style
    specs = list(net.layers)
    strength = expected_error(errors) / rows
    if settings.alpha is None and not settings.solves:
        specs[-1] = _decaying(specs[-1], style.last_decay * strength)
    if settings.is_additive:
        first, additive = specs[0], map_of(specs[0])
        assert additive and isinstance(first, ExplicitLayer) and first.linear_path
        if errors and style.focus and not additive.sparse:
            learned = net.states()[0], first.units, net.machine.net.rows_seen
            additive = relevance.renewed(additive, *learned, style.hats, style.focus)
        # Not on a guess: the tails' slopes start right, and few rows would bring them back.
        decay = min(style.path_decay * strength, recipe.MOST_DECAY) if errors else 0.0
        path = dataclasses.replace(first.linear_path, decay=decay)
        first = dataclasses.replace(first, features=additive, linear_path=path, init=None)
        specs[0] = _decaying(first, style.first_decay * strength)
    net.replace_layers(specs)


class Trained(NamedTuple):
    network: Engine
    geometry: Geometry
    errors: list[PassErrors]
    first_pass: Pass


def train(outline: Outline, plan: Plan, rng: np.random.Generator, advance: Advance) -> Trained:
    rows = outline.rows
    count = len(rows.numbers)
    net, geometry = start(outline, plan, plan.passes * count, rng)
    turns = passes(net, rows, plan.passes, rng if plan.settings.shuffle else None, advance)
    done: list[Pass] = []
    for number in range(plan.passes):
        if renews(number, plan.passes):
            renew(net, plan, [each.errors for each in done], count)
        done.append(next(turns))
    return Trained(net, geometry, [each.errors for each in done], done[0])
