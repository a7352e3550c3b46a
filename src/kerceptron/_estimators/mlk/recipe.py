"""From an MLK estimator's settings to its layers: the rules behind "auto"."""

import dataclasses
import math
from typing import Any, NamedTuple

from kerceptron import features, kernels
from kerceptron._core import codes
from kerceptron._description import AUTO, Array
from kerceptron._estimators.mlk.settings import LONGEST_MEMORY, Settings
from kerceptron._layers import AnyLayer, DualLayer, ExplicitLayer, LinearPath, Weights
from kerceptron._model.measuring import FAR
from kerceptron._model.scaler import Scaler, ScalerOptions
from kerceptron._network import Engine
from kerceptron.updates import RLS, Momentum

MOST_DECAY = 0.02  # a row
_PLAIN_RATE = 0.1  # for update="sgd" and Momentum, which nothing keeps from diverging
_SCALES_MEMORY = 1e5  # rows
_PATH_REACH = 100.0  # standard deviations, up to which the linear path extrapolates
_FEWEST_UNITS = 8  # for categories, which have no direction of their own to start from


class Widths(NamedTuple):
    """Up to `kept` inputs have a unit each in the first layer. More share `narrowed` units."""

    kept: int
    narrowed: int


# With 14 units, a linear path to one or two outputs shares their pack.
_USUAL_WIDTHS = Widths(kept=30, narrowed=14)
# A user's own kernel or map may count on getting the columns as they are.
_OWN_FORM_WIDTHS = Widths(kept=40, narrowed=32)


class Rates(NamedTuple):
    """Steps of the points and of the first layer are measured in kernel widths."""

    sharpness: float  # γ times the total variance of the kernel's inputs
    terms: float
    points: float
    first: float
    path_numbers: float
    path_tables: float
    first_decay: float = 0.0  # a row: it fades the directions that do not matter
    words: float = 0.0
    word_decay: float = 0.0


class Geometry(NamedTuple):
    """What the layers' steps are measured against."""

    first: ExplicitLayer | None  # the default first layer, as yet without its rates
    input_variance: float  # summed over its features
    kernel_variance: float  # likewise, of what the last layer receives


def scaler_options(settings: Settings, whole_table: bool) -> ScalerOptions:
    is_additive = settings.is_additive
    if isinstance(settings.update, RLS):  # it needs the digits, and units that stand still
        return ScalerOptions("float64", is_additive, 1e4, LONGEST_MEMORY, freezes=True)
    memory = min(max(settings.memory, 100.0), _SCALES_MEMORY)
    # A stream's young scales can put an ordinary value very far out.
    reach = _PATH_REACH if is_additive and whole_table else FAR
    return ScalerOptions("float32", is_additive, reach, memory, freezes=False, loss=settings.loss)


def first_units(settings: Settings, inputs: int, has_keys: bool) -> int:
    if isinstance(settings.features, features.FeatureMap) and settings.features._inputs():
        return settings.features._inputs() or 0
    is_own = settings.solves or settings.kernel is not None or settings.features is not None
    widths = _OWN_FORM_WIDTHS if is_own else _USUAL_WIDTHS
    if not 0 < inputs <= widths.kept:
        return widths.narrowed
    return max(inputs, _FEWEST_UNITS) if has_keys else inputs


def fixed_projection(matrix: Array) -> ExplicitLayer:
    """The first layer under least squares."""
    return ExplicitLayer(matrix.shape[1], features.Identity(), init=Weights(matrix))


def given_geometry(settings: Settings, variance: float) -> Geometry:
    """For the user's own hidden layers, whose outputs vary as tanh's do, unless residual."""
    received = variance
    for layer in settings.hidden_layers or ():
        received = received if layer.residual else layer.units / 2
    return Geometry(None, variance, received)


def _last_rate(settings: Settings, rates: Rates) -> float:
    plain = settings.update == "sgd" or isinstance(settings.update, Momentum)
    return _PLAIN_RATE if plain else rates.terms


def chosen_rate(settings: Settings, rates: Rates) -> float:
    """An automatic rate gives way to a large alpha, or the decay would wipe the model out."""
    if settings.learning_rate or not settings.alpha or settings.solves:
        return settings.learning_rate or _last_rate(settings, rates)
    return min(_last_rate(settings, rates), MOST_DECAY / (2 * settings.alpha))


def can_move(settings: Settings, kernel: kernels.Kernel) -> bool:
    projects = settings.budget is not None and settings.budget.policy == "project"
    is_radial = isinstance(kernel, kernels._OfDistance)
    return is_radial and settings.update == "adaptive" and not projects


def _first_layer(
    settings: Settings, rates: Rates, geometry: Geometry, speed: float, width: float, schedule: Any
) -> ExplicitLayer:
    assert geometry.first is not None
    rate = rates.first * speed * width / math.sqrt(geometry.input_variance)
    first = dataclasses.replace(
        geometry.first,
        learning_rate=rate,
        regularization=rates.first_decay / (2 * rate),
        schedule=schedule,
        update="adaptive",
    )
    if settings.solves:  # least squares remembers all of its inputs, so they must not move under it
        return dataclasses.replace(first, learning_rate=0)
    words = {"word_rate": speed * rates.words, "word_decay": rates.word_decay}
    path = LinearPath(speed * rates.path_numbers, speed * rates.path_tables, **words)
    return dataclasses.replace(first, linear_path=path)


def layers(
    settings: Settings, rates: Rates, geometry: Geometry, targets: Any, schedule: Any
) -> list[AnyLayer]:
    """`targets` has their `kind` and their `units`."""
    gamma = settings.gamma or getattr(settings.kernel, "gamma", None)
    if gamma in (None, AUTO) or not isinstance(settings.kernel, kernels.Gaussian | None):
        gamma = rates.sharpness / geometry.kernel_variance
    rate = chosen_rate(settings, rates)
    speed = rate / _last_rate(settings, rates)
    width = 1 / math.sqrt(gamma)
    hidden: list[AnyLayer] = []
    if geometry.first is not None:
        hidden.append(_first_layer(settings, rates, geometry, speed, width, schedule))
    for layer in settings.budgeted_hidden_layers or ():
        hidden.append(dataclasses.replace(layer, schedule=layer.schedule or schedule))

    activation = {codes.LABELS: "softmax", codes.INDICATORS: "sigmoid"}.get(targets.kind)
    options: dict[str, Any] = {"activation": activation or "identity", "update": settings.update}
    if not settings.solves:
        options.update(learning_rate=rate, regularization=settings.alpha or 0, schedule=schedule)
    elif settings.learning_rate is not None:
        raise ValueError("RLS chooses its own steps, so it takes no learning_rate")
    units = max(targets.units, 1)
    if settings.features is not None:
        if settings.update == "adaptive":
            options["update"] = "normalized"
        return [*hidden, ExplicitLayer(units, settings.features, bias=True, **options)]
    kernel = (
        kernels.Gaussian(gamma)
        if isinstance(settings.kernel, kernels.Gaussian | None)
        else settings.kernel
    )
    if can_move(settings, kernel):
        options["support_rate"] = rates.points * speed * width
    return [*hidden, DualLayer(units, kernel, bias=True, budget=settings.last_budget, **options)]


def network(specs: list[AnyLayer], scaler: Scaler, seed: int) -> Engine:
    return Engine.of(specs, scaler.width, scaler.network_loss(), scaler.dtype, seed)
