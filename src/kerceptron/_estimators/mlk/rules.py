"""The rules behind "auto": the ways to learn, and the layers that they give."""

import dataclasses
import math
from typing import Any, NamedTuple

from kerceptron import features, kernels
from kerceptron._core import codes
from kerceptron._description import AUTO, Array
from kerceptron._estimators.mlk.settings import LONGEST_MEMORY, Settings
from kerceptron._estimators.scaled_rows import ScaledRows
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
_FEWEST_STREAM_UNITS = 4  # its whole numbers may yet turn out to be ids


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
    # A stream's young scales can put an ordinary value very far out, and a link magnifies it.
    reach = _PATH_REACH if is_additive and whole_table and not settings.has_link else FAR
    return ScalerOptions("float32", is_additive, reach, memory, freezes=False, loss=settings.loss)


def first_units(settings: Settings, inputs: int, has_keys: bool, is_stream: bool) -> int:
    if isinstance(settings.features, features.FeatureMap) and settings.features._inputs():
        return settings.features._inputs() or 0
    is_own = settings.solves or settings.kernel is not None or settings.features is not None
    widths = _OWN_FORM_WIDTHS if is_own else _USUAL_WIDTHS
    if not 0 < inputs <= widths.kept:
        return widths.narrowed
    if has_keys:
        return max(inputs, _FEWEST_UNITS)
    return max(inputs, _FEWEST_STREAM_UNITS) if is_stream and not is_own else inputs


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


_LEAST_NARROWING, _MOST_NARROWING = 2.5, 64.0
_WIDE = 200  # columns
_LINEAR_PATH = {True: 4.0, False: 0.4}
_PATH_IN_TIME = 0.2


class Preset(NamedTuple):
    """A decay is over one pass, for a mean squared error of 1."""

    rates: Rates
    last_decay: float = 1.0
    first_decay: float = 0.2
    path_decay: float = 0.2
    hats: float = 1.0  # their emphasis
    times: float = 1.0  # that of the lines of the inputs which grow with time
    resolutions: tuple[int, ...] = (6, 48)
    focus: float = 1.0  # how closely each column's emphasis follows what it is worth, from 0 to 1
    solves_path: bool = True  # whether a regressor's linear path starts at least squares
    reseats: bool = True  # whether idle points move to the rows that none reaches
    steps: int = 250_000

    def with_rates(self, **factors: float) -> "Preset":
        """The preset with some of its rates multiplied."""
        changes = {name: factor * getattr(self.rates, name) for name, factor in factors.items()}
        return self._replace(rates=self.rates._replace(**changes))

    def with_decays(self, factor: float) -> "Preset":
        names = ("last_decay", "first_decay", "path_decay")
        decays = {name: factor * getattr(self, name) for name in names}
        return self._replace(**decays).with_rates(word_decay=factor)


# By whether the model classifies.
USUAL = {
    True: Preset(
        Rates(
            sharpness=1.25,
            terms=14,
            points=0.2,
            first=0.02,
            path_numbers=1.0,
            path_tables=0.2,
            words=2,
            word_decay=0.05,
        ),
        first_decay=0.35,
        hats=0.64,
    ),
    False: Preset(
        Rates(
            sharpness=1.2,
            terms=0.35,
            points=0.2,
            first=0.06,
            path_numbers=0.02,
            path_tables=0.01,
            words=0.2,
            word_decay=0.2,
        ),
        hats=1.2,
    ),
}


STREAM_RATES = {
    True: Rates(
        sharpness=3, terms=2, points=0.057, first=0.12, path_numbers=0.5, path_tables=0.6, words=1.2
    ),
    False: Rates(
        sharpness=3,
        terms=0.125,
        points=0.05,
        first=0.12,
        path_numbers=0.04,
        path_tables=0.03,
        first_decay=1e-5,
        words=0.1,
    ),
}
_STREAM_HATS = {True: 1.0, False: 4.0}
_STREAM_TIMES = {True: 0.1, False: 1.0}  # logits would carry their noise on to later times
_STREAM_CELLS = 16  # on a stream, a second spline gains nothing
_SPARSE_PATH = {True: 5.0, False: 0.25}
_WIDE_PATH = {True: 2.0, False: 0.15}
_WIDE_STREAM = 40  # columns
USUAL_KEYS = 4  # what is assumed of a stream whose first row is empty


def stream_rates(settings: Settings, columns: int, is_sparse: bool) -> Rates:
    """The more columns, the more the linear path must carry."""
    rates = STREAM_RATES[settings.classifies]
    if is_sparse:
        return rates._replace(path_tables=_SPARSE_PATH[settings.classifies])
    if columns > _WIDE_STREAM:
        return rates._replace(path_numbers=_WIDE_PATH[settings.classifies])
    return rates


def stream_preset(settings: Settings, columns: int, inputs: int, is_sparse: bool) -> Preset:
    """Few inputs can hold fine detail. Among many, the directions that matter must be found."""
    rates, count = stream_rates(settings, columns, is_sparse), inputs or USUAL_KEYS
    excess = max(count / 30, 1)
    preset = Preset(
        rates,
        hats=_STREAM_HATS[settings.classifies],
        times=_STREAM_TIMES[settings.classifies],
        resolutions=(_STREAM_CELLS,) if columns <= _WIDE_STREAM else (),
        focus=0.0,
        solves_path=False,
    )
    return preset.with_rates(sharpness=max(excess**-0.7, 4 / count), first=excess**0.3)


def _additive_presets(usual: Preset, classifies: bool) -> list[Preset]:
    smooth = usual._replace(hats=usual.hats / 10)
    calm = usual.with_decays(4)
    detailed = usual.with_rates(path_tables=3, first=2)._replace(hats=6 * usual.hats)
    if classifies:
        broad = usual.with_rates(path_tables=4)._replace(focus=0.0)
        return [smooth._replace(focus=0.5), calm, detailed, broad]
    return [usual, smooth, calm, detailed.with_decays(0.2)]


def _nearly_linear(usual: Preset, classifies: bool) -> Preset:
    """Among hundreds of columns, a kernel on a few directions mostly adds noise."""
    rates = usual.rates._replace(path_numbers=_LINEAR_PATH[classifies])
    return usual._replace(rates=rates, focus=0.0, reseats=False).with_rates(terms=0.02, first=0.05)


def _wordy(usual: Preset) -> Preset:
    """Where the words leave little doubt, a kernel adds noise, and decay only holds them back."""
    return (
        usual.with_decays(0.1)
        .with_rates(terms=0.05, points=0.05, words=3)
        ._replace(last_decay=usual.last_decay)
    )


def _sparse_presets(usual: Preset, classifies: bool) -> list[Preset]:
    rates = usual.rates._replace(path_tables=_SPARSE_PATH[classifies])
    usual = usual._replace(rates=rates, focus=0.0, reseats=False)  # no point reaches a sparse row
    return [_nearly_linear(usual, classifies).with_rates(path_tables=0.25), usual]


def _dense_presets(
    usual: Preset, settings: Settings, rows: ScaledRows, crowding: float
) -> list[Preset]:
    if settings.is_additive:
        found = _additive_presets(usual, settings.classifies)
        found += [_nearly_linear(usual, settings.classifies)] * (rows.width > _WIDE)
        found += [_wordy(usual)] * bool(rows.schema.word_columns)
    else:  # without splines, the kernel alone must bend each column
        usual = usual.with_rates(sharpness=2 if settings.classifies else 1.25).with_decays(0.4)
        found = [usual, usual.with_decays(0.2), usual.with_decays(3)]
    narrowing = min(2 * crowding / usual.rates.sharpness, _MOST_NARROWING)
    if narrowing >= _LEAST_NARROWING and settings.chooses_gamma:
        found.append(usual.with_rates(sharpness=narrowing)._replace(focus=0.5, hats=usual.hats / 2))
    return found


def presets(settings: Settings, rows: ScaledRows, crowding: float = 0.0) -> list[Preset]:
    """Those worth a trial. The first serves where there is none.

    `crowding` is the sharpness at which a kernel still reaches a row's neighbours. In few columns
    it is high, and the rows can hold fine detail.
    """
    usual = USUAL[settings.classifies]
    if rows.is_sparse:
        found = _sparse_presets(usual, settings.classifies)
    else:
        found = _dense_presets(usual, settings, rows, crowding)
    if settings.classifies and rows.schema.time_columns:  # the path carries noise on to later times
        return [each.with_rates(path_numbers=_PATH_IN_TIME) for each in found]
    return found
