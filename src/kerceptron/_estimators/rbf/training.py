"""`fit` for the RBF estimators: place the centres, choose the widths, then find the weights."""

import copy
import functools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import LinAlgWarning
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from tqdm import tqdm

from kerceptron import schedules
from kerceptron._core import codes
from kerceptron._description import Array, choice, frozen_array, integer, number
from kerceptron._estimators import holdback
from kerceptron._estimators.passes import Course, Passes, squares
from kerceptron._estimators.rbf import solve
from kerceptron._estimators.rbf.centers import (
    DISTANCE_OPERATIONS,
    distinct,
    elbow,
    k_means,
    neighbour_distances,
)
from kerceptron._estimators.rbf.solve import Slice
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._layers import ExplicitLayer, Weights
from kerceptron._model import Model
from kerceptron._model.batch import Batch
from kerceptron._model.hand_over import FitResult
from kerceptron._model.measuring import FAR
from kerceptron._model.scaler import FLOOR, LOWER_BOUND, Scaler, ScalerOptions
from kerceptron._network import Engine, layer_state
from kerceptron._system.processes import BRIEF_OPERATIONS
from kerceptron.features import _RADIAL_FUNCTIONS, RadialBasis
from kerceptron.updates import RLS

MOST_FOR_LSTSQ = 5000  # it needs centres² of memory, and centres³ of time
MOST_FOR_LMS = 20_000
MIDPOINT = 0.5
CALIBRATION_ROWS = 4000
Progress = Callable[[int], Any]

_FEWEST_KEPT, _ROWS_PER_CENTER = 1024, 4  # for the last restart of a stream
_RULES = "auto", "elbow", "all"  # for the number of centres
_COUNTS, _TRIAL_ROWS, _FEWEST_TO_HOLD = (4, 8, 16, 32, 64, 128, 256, 512), 4000, 40
_SAMPLE_ROWS = 16_000
_SAMPLE_CELLS = 1 << 23
_SLICE_CELLS = 1 << 20
_FEWEST_TO_VALIDATE = 10
_SMALL_TABLE_ALPHA = 1e-3
# The condition numbers beyond which each way of solving loses its digits.
_WORST_FACTORED = 1e9
_WORST_NORMAL = solve.RESOLUTION**-0.5
# Recursive least squares keeps centres² numbers, and visits them all at each row.
_MOST_RECURSIVE = 1024
_LMS_STEPS = 500_000
_MOST_PASSES = 500
_STREAM_SHARE = 0.05  # of a row's error, that a step removes after `fit`


class Settings(NamedTuple):
    n_centers: int | None
    centers: Any  # the user's own, in raw units
    every_point: bool
    widths: float | Array | None
    function: str
    alpha: float | None
    uses_lms: bool
    takes_elbow: bool

    @classmethod
    def checked(cls, model: Any) -> "Settings":
        count, centers, widths, alpha = model.n_centers, model.centers, model.widths, model.alpha
        every_point = False
        if isinstance(count, str):
            every_point = choice("n_centers", count, _RULES, "a whole number") == "all"
        if isinstance(centers, str):
            every_point |= choice("centers", centers, ["kmeans", "all"], "None, or rows") == "all"
        if isinstance(alpha, str):
            choice("alpha", alpha, ["auto"], "a number")
        settings = cls(
            None if isinstance(count, str) else integer("n_centers", count),
            None if isinstance(centers, str) else centers,
            every_point,
            _widths(widths),
            choice("function", model.function, _RADIAL_FUNCTIONS),
            None if isinstance(alpha, str) else number("alpha", alpha),
            choice("solver", model.solver, ["auto", "lstsq", "lms"]) == "lms",
            isinstance(count, str) and count == "elbow",
        )
        settings._check_together()
        return settings

    def _check_together(self) -> None:
        if self.every_point and (self.n_centers or self.centers is not None):
            raise ValueError("'all' makes every row a centre: give n_centers or centers, not both")
        if isinstance(self.widths, np.ndarray) and self.centers is None and not self.every_point:
            if self.n_centers is None:
                raise ValueError("one width for each centre needs n_centers or centers too")
            self.check_count(self.n_centers)

    def check_count(self, count: int) -> None:
        """Refuse a number of centres that contradicts the other parameters."""
        if self.n_centers not in (None, count):
            raise ValueError(f"n_centers is {self.n_centers}, but centers has {count} rows")
        if isinstance(self.widths, np.ndarray) and len(self.widths) != count:
            raise ValueError(f"widths has {len(self.widths)} values, but there are {count} centres")

    def check_limit(self, count: int) -> None:
        if count > self.most_centers:
            reason = "each row visits them all" if self.uses_lms else "it solves an N × N system"
            advice = "" if self.uses_lms else f", or solver='lms' for up to {MOST_FOR_LMS:,}"
            raise ValueError(
                f"Too many centres: the solver takes at most {self.most_centers:,}, because "
                f"{reason}. Use fewer, such as n_centers=256{advice}."
            )

    @property
    def most_centers(self) -> int:
        return MOST_FOR_LMS if self.uses_lms else MOST_FOR_LSTSQ

    @property
    def unregularized(self) -> bool:
        return self.alpha is not None and self.alpha < 1e-6


def _widths(widths: Any) -> float | Array | None:
    if isinstance(widths, str):
        choice("widths", widths, ["auto"], "a number, or one number for each centre")
        return None
    if np.ndim(widths) == 0:
        return number("widths", widths, 1e-100, 1e100)
    return np.array([number("widths", x, 1e-100, 1e100) for x in frozen_array("widths", widths, 1)])


def usual_sharpness(units: int) -> float:
    """With it, an output of 1 among zeros has a probability near 0.98."""
    return 4 + math.log(max(units - 1, 1))


def fitted_sharpness(
    kind: int, outputs: Array, targets: Array, weights: Array, leverages: Array
) -> float | None:
    """The sharpness of least log loss, for each row's output had it been left out of the fit."""
    usable = leverages < 0.99  # a row that is interpolated says nothing about new ones
    if usable.sum() < max(10, len(usable) / 2) or not np.ptp(targets[usable], axis=0).any():
        return None
    outputs, targets, weights = outputs[usable], targets[usable], weights[usable]
    held_out = targets + (outputs - targets) / (1 - leverages[usable, None]) - 0.5
    if kind == codes.INDICATORS:  # each column is a choice between two classes
        weights = np.repeat(weights, targets.shape[1])
        held_out = np.column_stack([held_out.ravel(), np.zeros(held_out.size)])
        targets = np.column_stack([targets.ravel(), 1 - targets.ravel()])
    smoothing = 1 / (len(targets) + 2)  # or a table without errors would claim certainty
    targets = (1 - smoothing) * targets + smoothing / targets.shape[1]

    def log_loss(sharpness: float) -> float:
        return -float((targets * log_softmax(sharpness * held_out, axis=1)).sum(axis=1) @ weights)

    return float(minimize_scalar(log_loss, bounds=(0.5, 100), options={"xatol": 0.01}).x)


class Fit(NamedTuple):
    network: Engine
    notes: dict[str, Any]
    warnings: list[Warning]


class _Rows(ScaledRows):
    """Scaled as they are taken, with a random sample of them."""

    def __init__(self, fitted: Model, batch: Batch, least: int, rng: Any) -> None:
        super().__init__(fitted, batch, cells_kept=0)
        size = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // self.width), 2 * least)
        self._take(self.sample(size, rng))

    def _take(self, sampled: Array) -> Self:
        self.sampled, self.points = sampled, self.inputs(sampled)
        self.distinct = len(distinct([self.points]))
        return self

    def sampling(self, sampled: Array) -> Self:
        return copy.copy(self)._take(sampled)

    def targets(self, rows: Array) -> Array:
        if self.kind != codes.NUMBERS:
            return self.scaler.targets(self._batch.Y[rows])
        mean, spread = self.scaler.target_units()  # not cut off, or it would not interpolate
        return (self._batch.Y[rows] - mean) / spread

    def parts(self, rows: Array, centers: int = 0) -> list[Array]:
        """Large enough for quick matrix products, and brief enough for Ctrl-C."""
        row_operations = 1 + centers * (2 * centers + DISTANCE_OPERATIONS * self.width)
        step = max(_SLICE_CELLS // (self.width + self.units + centers), centers)
        step = min(step, 1 + BRIEF_OPERATIONS // row_operations)
        return np.split(rows, range(step, len(rows), step))

    def slices(self, basis: RadialBasis, rows: Array, advance: Any = None) -> Iterator[Slice]:
        radial = _RADIAL_FUNCTIONS[basis.function][0]
        for part in self.parts(rows, len(basis.centers)):
            squared = cdist(self.inputs(part), basis.centers, "sqeuclidean")
            squared /= basis.widths**2
            yield Slice(radial(squared), self.targets(part), self.weights[part])
            if advance:
                advance(len(part))

    def effective(self, rows: Array) -> float:
        """How many equally weighted rows these are worth."""
        return float(self.weights[rows].sum() ** 2 / (self.weights[rows] ** 2).sum())


def _give_units(scaler: Scaler) -> None:
    """They stand still for good, so a target that has been constant needs one too, to vary in."""
    centres, spreads = scaler.target_units()
    spreads[spreads == 0] = np.where(centres != 0, np.abs(centres), 1.0)[spreads == 0]
    scaler.target_scales[LOWER_BOUND:FLOOR] += np.outer([-1, 1], FAR * spreads)


def given_centers(fitted: Model, settings: Settings) -> Array:
    try:
        table = fitted.schema.read(settings.centers, "the model")
    except ValueError as error:
        raise ValueError(f"centers must be rows like those of X: {error}") from error
    if table.shape[0] == 0:
        raise ValueError("centers has no rows")
    settings.check_count(table.shape[0])
    settings.check_limit(table.shape[0])
    return fitted.scaler.inputs(table.take(slice(None)))


def _best_count(rows: _Rows, judged: Any, settings: Settings, seed: int) -> tuple[int, Array]:
    """Double the centres until the error on held-back rows has twice failed to fall by 1%.

    Returns what `elbow` does.
    """
    folds: Any = holdback.splits(rows, judged, _TRIAL_ROWS, True, np.random.default_rng(seed))
    trial, held = rows.sampling(folds[0][0].numbers), folds[0][1]
    settings, best, least = settings._replace(uses_lms=False), _COUNTS[0], math.inf
    curve = []
    for count in _COUNTS:
        if count > 4 * best or 2 * count > trial.distinct:
            break
        centers, inertia = k_means(trial.points, trial.weights[trial.sampled], count, seed)
        curve.append((count, inertia))
        basis = _basis(centers, trial, settings, len(centers))
        spectrum = solve.by_normal_equations(trial.slices(basis, trial.sampled))
        alpha = spectrum.cross_validate(settings.alpha, trial.effective(trial.sampled))[1]
        found, error = spectrum.solution(alpha, len(centers)), 0.0
        for part in held.slices(basis, held.numbers):
            error += part.weights @ squares(part.features @ found.matrix + found.bias, part.targets)
        if error < 0.99 * least:
            best, least = count, error
    return best, np.array(curve)


def _place(
    fitted: Model, rows: _Rows, judged: Any, settings: Settings, seed: int
) -> tuple[Array, Array | None]:
    """The scaled centres, and the k-means curve if their number was chosen."""
    if settings.centers is not None:
        return given_centers(fitted, settings), None
    if settings.every_point or (settings.n_centers or 0) >= len(rows.numbers):
        parts = map(rows.inputs, rows.parts(rows.numbers))
        centers = distinct(parts, settings.most_centers)
        settings.check_limit(len(centers))
        if settings.every_point:
            settings.check_count(len(centers))
        return centers, None
    count = settings.n_centers
    curve = None
    weights = rows.weights[rows.sampled]
    if count is None and (settings.takes_elbow or rows.distinct < _FEWEST_TO_HOLD):
        count, curve = elbow(rows.points, weights, seed)
    elif count is None:
        count, curve = _best_count(rows, judged, settings, seed)
    settings.check_limit(min(count, rows.distinct))
    return k_means(rows.points, weights, count, seed)[0], curve


def _basis(centers: Array, rows: _Rows, settings: Settings, rank: int) -> RadialBasis:
    """Automatic widths are the centres' spacing, stretched while cross-validation improves."""
    widths = settings.widths
    if widths is not None:
        widths = widths[: len(centers)] if isinstance(widths, np.ndarray) else widths
        return RadialBasis(centers, widths, settings.function)
    spacing = neighbour_distances(centers, rows.points)
    best = RadialBasis(centers, spacing, settings.function)
    best_score = math.inf
    interpolates = settings.unregularized and rank == rows.distinct - 1
    too_few = rows.distinct < _FEWEST_TO_VALIDATE
    if interpolates or too_few or settings.uses_lms or settings.function == "squared_distance":
        return best
    even = spacing**0.25 * np.median(spacing) ** 0.75  # wide ones work best when nearly alike
    for stretch in 2.0 ** np.arange(-0.5, 6, 0.5 if len(centers) <= 512 else 1):
        basis = RadialBasis(centers, stretch * even, settings.function)
        spectrum = solve.by_normal_equations(rows.slices(basis, rows.sampled))
        score, alpha = spectrum.cross_validate(settings.alpha, rows.effective(rows.sampled))
        if spectrum.condition(alpha, rank) > _WORST_NORMAL or score > 1.02 * best_score:
            break
        if score < best_score:
            best, best_score = basis, score
    return best


def network(layer: ExplicitLayer) -> Engine:
    return Engine.of([layer], layer.features._inputs() or 0, "squared", "float64", 0)


def _lms(start: Weights, basis: RadialBasis, rows: _Rows, alpha: float, share: float) -> Engine:
    """Gradient descent on the same objective, with steps of `share` of a typical row's error."""
    norms = [(part.features**2).sum(axis=1) for part in rows.slices(basis, rows.sampled[:500])]
    penalty = alpha / len(rows.numbers)
    rate = share / (2 * (np.concatenate(norms).mean() + 1 + 2 * penalty))
    options: Any = {"learning_rate": rate, "regularization": penalty, "update": "normalized"}
    return network(ExplicitLayer(rows.units, basis, bias=True, init=start, **options))


def _descend(basis: RadialBasis, rows: _Rows, alpha: float, rng: Any, progress: Progress) -> Fit:
    count = len(rows.numbers)
    passes = min(max(_LMS_STEPS // count, 2), _MOST_PASSES)
    mean = np.average(rows.targets(rows.sampled), axis=0, weights=rows.weights[rows.sampled])
    net = _lms(Weights(np.zeros((len(basis.centers), rows.units)), mean), basis, rows, alpha, 1)
    net.change(net.design.with_layer(0, schedule=schedules.Linear(passes * count)))
    with progress(passes * count) as bar:
        curve = [each.errors.squared for each in Passes(rows, rng).run(net, passes, bar.update)]
    if rows.kind != codes.LABELS:  # the curve sums over the targets
        curve = [error * rows.units for error in curve]
    learned = layer_state.parameters(net.states()[0], net.layers[0])
    assert isinstance(learned, Weights)
    net = _lms(learned, basis, rows, alpha, _STREAM_SHARE)
    notes: dict[str, Any] = {"alpha": alpha, "loss_curve": curve}
    if rows.kind != codes.NUMBERS:
        sample = rows.sampled[:CALIBRATION_ROWS]
        outputs = rows.outputs(net, sample)
        notes["sharpness"] = fitted_sharpness(
            rows.kind, outputs, rows.targets(sample), rows.weights[sample], np.zeros(len(sample))
        )
    return Fit(net, notes, [])


def _solve(
    basis: RadialBasis, rows: _Rows, settings: Settings, rank: int, progress: Progress
) -> Fit:
    reduce = solve.by_factoring if settings.unregularized else solve.by_normal_equations
    with progress(len(rows.numbers)) as bar:
        spectrum = reduce(rows.slices(basis, rows.numbers, bar.update))
    alpha = settings.alpha
    if alpha is None:
        score, alpha = spectrum.cross_validate(None, rows.effective(rows.numbers))
        if len(rows.numbers) < _FEWEST_TO_VALIDATE or score == math.inf:
            alpha = _SMALL_TABLE_ALPHA
    weights = spectrum.solution(alpha, rank)
    cautions: list[Warning] = []
    condition = spectrum.condition(alpha, rank)
    if condition > (_WORST_FACTORED if settings.unregularized else _WORST_NORMAL):
        cautions.append(
            LinAlgWarning(
                f"The system is ill-conditioned (condition number {condition:.1e}), so the "
                "weights may be inexact. Raise alpha, or use narrower widths or fewer centres."
            )
        )
    if len(basis.centers) > _MOST_RECURSIVE:
        net = _lms(weights, basis, rows, 0.0, _STREAM_SHARE)
    else:
        ridge, covariance = spectrum.uncertainty(alpha)
        layer = ExplicitLayer(rows.units, basis, bias=True, update=RLS(ridge), init=weights)
        net = network(layer)
        (state,) = net.states()
        net.set_states([{**state, "covariance": covariance}], 0)
    notes: dict[str, Any] = {"alpha": alpha}
    if rows.kind != codes.NUMBERS:
        sample = rows.sampled[:CALIBRATION_ROWS]
        outputs, leverages = [], []
        for part in rows.slices(basis, sample):
            outputs.append(part.features @ weights.matrix + weights.bias)
            leverages.append(spectrum.leverages(part, alpha))
        notes["sharpness"] = fitted_sharpness(
            rows.kind,
            np.vstack(outputs),
            rows.targets(sample),
            rows.weights[sample],
            np.hstack(leverages),
        )
    return Fit(net, notes, cautions)


def fit(fitted: Model, course: Course, settings: Settings) -> Fit:
    """Give the fitted state a network that is ready to go on as a stream. The batch is measured."""
    _give_units(fitted.scaler)
    rng, progress = np.random.default_rng(course.seed), course.progress
    rows = _Rows(fitted, course.batch, min(settings.n_centers or 0, MOST_FOR_LMS), rng)
    judged = course.validation and _Rows(fitted, course.validation, 0, rng)
    centers, curve = _place(fitted, rows, judged, settings, course.seed)
    whole = len(rows.sampled) == len(rows.numbers)
    rank = min(len(distinct([centers])), rows.distinct - 1 if whole else len(centers))
    basis = _basis(centers, rows, settings, rank)
    if settings.uses_lms:
        result = _descend(basis, rows, settings.alpha or 0.0, rng, progress)
    else:
        result = _solve(basis, rows, settings, rank, progress)
    asked = settings.n_centers or 0
    if len(centers) < asked:
        message = f"n_centers is {asked}, but only {len(centers)} distinct rows were found"
        result.warnings.append(UserWarning(f"{message}, so the model has that many centres."))
    result.notes["elbow"] = curve
    fitted.adopt(result.network)
    if rows.kind != codes.NUMBERS:  # its outputs are least-squares fits of 0 and 1
        sharpness = result.notes.pop("sharpness") or usual_sharpness(rows.units)
        fitted.sharpness, fitted.midpoint = sharpness, MIDPOINT
    return result


class RBFRecipe:
    """A stream's first row cannot show where the centres belong.

    So a young stream is fitted afresh to its rows at rows 1, 2, 4, 8 and so on. In between, and for
    good after the last of these fits, it learns row by row. The cuts between calls change nothing.
    """

    is_additive = is_watched = False

    def __init__(self, parameters: Any) -> None:
        self.settings, self.changeable = Settings.checked(parameters), set[str]()

    def scaler_options(self, whole_table: bool) -> ScalerOptions:
        """So far out that distinct values stay distinct, and frozen for the centres' sake."""
        return ScalerOptions("float64", is_additive=False, reach=1e9, memory=1e5, freezes=True)

    def fit(self, model: Model, course: Course) -> FitResult:
        found = fit(model, course, self.settings)
        for caution in found.warnings:
            warnings.warn(caution, stacklevel=4)
        return FitResult(found.notes)

    def start(self, model: Model, seed: int) -> dict[str, Any]:
        """The network only stands in until a row has been learned."""
        settings = self.settings
        if settings.centers is not None:
            given_centers(model, settings)  # refuses them now, if ever
        if settings.every_point and isinstance(settings.widths, np.ndarray):
            raise ValueError("a stream with every row as a centre cannot take a width for each")
        settings.check_limit(settings.n_centers or 0)
        basis = RadialBasis(np.zeros((1, model.scaler.width)), function=settings.function)
        layer = ExplicitLayer(max(model.targets.units, 1), basis, bias=True, update=RLS())
        model.adopt(network(layer))
        model.restart_at, model.midpoint = 1, MIDPOINT * (model.targets.kind != codes.NUMBERS)
        return {"seed": seed, "alpha": 1.0, "elbow": None}

    def restart(self, model: Model, notes: dict[str, Any]) -> None:
        """Only the last fit gives its warnings. Those of the others would soon be out of date."""
        cautions: list[Warning] = []

        def learn(draft: Model, batch: Batch) -> None:
            no_bar = functools.partial(tqdm, None, None, disable=True)
            found = fit(draft, Course(batch, None, None, notes["seed"], no_bar), self.settings)
            notes.update(found.notes)
            cautions.extend(found.warnings)

        model.restart(learn, max(_FEWEST_KEPT, _ROWS_PER_CENTER * (self.settings.n_centers or 0)))
        for caution in () if model.restart_at else cautions:
            warnings.warn(caution, stacklevel=9)

    def follow(self, model: Model, changed: set[str]) -> None:
        """It has no parameter of its own that may change."""
