"""Standardisation: from a raw row to the network's inputs, targets and weight.

The scales stand still here: a survey finds them, between two rows. All of it is float64, so that a
large offset costs a column none of its digits.

No row is left out. An input is cut off at its reach. A target beyond its bounds counts as one that
is a spread from what was expected: at the bound, it would still swamp a key whose own targets are
small. The bounds widen for targets that recur.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numba import types

from kerceptron._columns import zones
from kerceptron._columns.schema import Schema
from kerceptron._columns.targets import Labels, Targets
from kerceptron._columns.values import LARGEST
from kerceptron._core import codes
from kerceptron._core.codes import LABELS, NUMBERS
from kerceptron._core.layout import Net
from kerceptron._core.losses import WIDEST_LOG
from kerceptron._core.slots import CODE_BITS
from kerceptron._description import FLOAT64, Array, choice, number
from kerceptron._jit.counting import each, packs
from kerceptron._jit.jit import array_type, compiled, entry_point, inlined
from kerceptron._jit.simd import (
    filled,
    fma,
    greatest,
    if_less,
    load,
    magnitude,
    maximum,
    minimum,
    sqrt,
    store,
    total,
)
from kerceptron._jit.structs import (
    Integers,
    Matrix64,
    Saved,
    Struct,
    Vector,
    Vector64,
    finder,
    padded_zeros,
    restored,
)
from kerceptron._jit.views import length, view_of
from kerceptron._model import measuring, one_hot
from kerceptron._model.measuring import FAR, MARGIN, Scales
from kerceptron._model.one_hot import spread_out
from kerceptron.losses import _described

# The rows of `Scaler.target_scales`.
CENTRE, SPREAD, LOWER_BOUND, UPPER_BOUND, FLOOR = range(5)
SQUASH = 5.0
HEAVIEST = 1000.0  # times the usual weight
DAY, DAYS_A_YEAR = 86_400.0, 365.2425
EPOCH_WEEKDAY = 3.0  # 1 January 1970 was a Thursday, and Monday is 0
CALENDAR = 3  # a time column also gives its time of day, weekday and time of year
CODES = float(1 << CODE_BITS)
TAME = 4.0  # spreads: under a robust loss, no mean or square takes a target from further out
_PULL = 1.0  # spreads, from what was expected of a wild target
_PERIODS = np.array([DAY, 7, DAYS_A_YEAR])  # each in its own unit
PERIOD_SECONDS = _PERIODS * [1, DAY, DAY]
_TIME_REACH = 5.0  # a trend in time goes on for about as long again as it was seen
_BY_VALUE = ("centres", "inverse_spreads", "reaches", "is_complete", "counts")
_COUNT_SPREAD = 0.25  # at least, of a key's 1/√(1 + rows), or a new key would lie far out
_NO_ROWS = np.zeros((0, 0))


class ScalerOptions(NamedTuple):
    dtype: str
    is_additive: bool  # whether the network takes codes of categories, and not one-hot inputs
    reach: float  # scaled inputs are cut off at this many spreads
    memory: float  # the scales follow about this many rows
    freezes: bool  # whether they stand still once the first rows have set them
    loss: Any = "squared"  # of numbers


def check_class_weight(class_weight: Any) -> None:
    if isinstance(class_weight, Mapping):
        for label, weight in class_weight.items():
            number(f"class_weight[{label!r}]", weight)
    elif class_weight is not None:
        choice("class_weight", class_weight, ["balanced"], "a dict from label to weight, or None")


def tamed(Y: Array, scales: Array, is_robust: bool, answers: Array | None = None) -> Array:
    """By a scaler's `target_scales`. Without a network's `answers`, the centre was expected."""
    if not scales.size:
        return Y
    centres, spreads, lower, upper = scales[:FLOOR]
    expected = centres if answers is None else answers
    believed = np.clip(Y, expected - _PULL * spreads, expected + _PULL * spreads)
    Y = np.where(np.clip(Y, lower, upper) == Y, Y, believed)
    return np.clip(Y, centres - TAME * spreads, centres + TAME * spreads) if is_robust else Y


class Scaled(Struct):
    """The rows at hand: one when learning, and a block when predicting."""

    values: Vector64
    standardised: Matrix64  # 0 for what is missing, and for a category
    first_gaps: Vector64  # how many values are missing that never were
    extreme: float  # the greatest magnitude among the last row's standardised values
    unseen: int  # its categories without an input, in the one-hot layout
    spare: Vector64
    inputs: Vector


class Scaler(Struct):
    """The centres and spreads of a row's *values*, and those of its targets.

    The values are its cells, the calendar of its times, a code for each whole number that is an id,
    and its keys' statistics. A new label, column or key makes another scaler.
    """

    columns: int  # cells
    numbers: int  # values
    first_statistic: int
    additive: int
    one_hot_sizes: Integers  # of each column; 0 for a numeric one
    category_columns: Integers
    time_columns: Integers
    zone_ends: Integers  # of each time column's part of the next
    zones: Matrix64  # see `zones.offsets`
    id_columns: Integers
    code_inputs: Integers  # the values that are codes: of categories, and then of ids
    target_kind: int
    loss: int  # for numbers, in their raw units
    loss_parameter: float
    is_robust: int  # whether the loss aims at another constant than the mean
    steepness: float  # a factor on the network's errors
    reaches: Saved[Vector64]  # each input is cut off at this many spreads
    centres: Saved[Vector64]
    inverse_spreads: Saved[Vector64]  # 0 for a constant value, and NaN for one yet to come
    is_complete: Saved[Vector64]  # 1 for a value that has never been missing
    counts: Saved[Vector64]  # the rows behind each value's scale
    target_scales: Saved[Matrix64]
    heaviest: Saved[float]  # a weight is cut off here, as it is given
    weight_factors: Saved[Vector64]  # for each class, or one for all rows

    def __init__(
        self,
        schema: Schema,
        targets: Targets,
        options: ScalerOptions,
        ids: Sequence[int] = (),
        statistics: Sequence[tuple[Any, ...]] = (),
    ) -> None:
        """`statistics` name the values that the keys give."""
        super().__init__()
        self.options, self.dtype, self.units = options, np.dtype(options.dtype), targets.units
        times = schema.time_columns if options.is_additive else ()
        calendar = [("calendar", j, part) for j in times for part in range(CALENDAR)]
        # A value keeps its name, and so its scale and its weights, while others come and go.
        sorts = [kind if kind.has_codes else None for kind in schema.kinds]
        self.names: list[Hashable] = [*enumerate(sorts), *calendar, *(("id", j) for j in ids)]
        self.first_statistic = len(self.names)
        self._counts = [j for j, name in enumerate(statistics, len(self.names)) if name[-1] is None]
        self.names += statistics
        of_ids = range(self.first_statistic - len(ids), self.first_statistic)
        self.code_inputs = np.array([*schema.category_columns, *of_ids], np.int64)
        self.categorical = tuple(self.code_inputs.tolist()) if options.is_additive else ()
        self.columns, self.numbers = schema.count, len(self.names)
        self.one_hot_sizes = np.array(
            () if options.is_additive else one_hot.sizes(schema), np.int64
        )
        self.width = int(np.maximum(self.one_hot_sizes, 1).sum()) or self.numbers
        self.own_width = self.width - len(ids) - len(statistics)  # the inputs that cells give
        self.additive, self.target_kind = int(options.is_additive), targets.kind
        self.category_columns = np.array(schema.category_columns, np.int64)
        self.time_columns, self.id_columns = np.array(times, np.int64), np.array(ids, np.int64)
        offsets = [zones.offsets(schema.dense[j].format.zone) for j in times]
        self.zones = np.concatenate([np.zeros((2, 0)), *offsets], axis=1).copy()
        self.zone_ends = np.array([0, *accumulate(each.shape[1] for each in offsets)], np.int64)
        self.steepness, self.heaviest = 1.0, LARGEST
        self.own_loss = _described(options.loss)
        self.own_loss._install(coded := Net())
        self.loss, self.loss_parameter = coded.loss, coded.loss_parameter
        self.is_robust = int(not self.own_loss._is_of_mean)
        self.lowest_target = self.own_loss._targets.lowest
        for name in _BY_VALUE:
            setattr(self, name, padded_zeros(FLOAT64, self.numbers))
        self.inverse_spreads[: self.numbers] = np.nan
        self.reaches[:] = options.reach
        self.reaches[self.time_columns] = _TIME_REACH
        self.counts = self.counts[: self.numbers]
        self.target_scales = np.zeros((FLOOR + 1, targets.units * (targets.kind == NUMBERS)))
        self.target_scales[[LOWER_BOUND, UPPER_BOUND]] = [[-LARGEST], [LARGEST]]
        self.weight_factors = np.ones(max(targets.units, 1) if isinstance(targets, Labels) else 1)

    @property
    def year_inputs(self) -> Array:
        """Each time's time of year."""
        return self.columns + CALENDAR * np.arange(1, len(self.time_columns) + 1) - 1

    def scratch(self, row: Scaled, block: int) -> Scaled:
        row.values, row.spare = (padded_zeros(FLOAT64, self.numbers) for _ in range(2))
        row.standardised = padded_zeros(FLOAT64, self.numbers, block)
        row.first_gaps = np.zeros(block)
        row.inputs = padded_zeros(self.dtype, self.width)
        return row

    def _views(self) -> dict[str, Array]:
        """The saved arrays, without their padding."""
        views = {name: getattr(self, name) for name in self.saved if name != "heaviest"}
        return views | {name: views[name][: self.numbers] for name in _BY_VALUE}

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        return super().state() | {name: view.copy() for name, view in self._views().items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        """The state may come from a file."""
        for name, view in self._views().items():
            view[...] = restored(name, state[name], view, may_be_nan=name == "inverse_spreads")
        sizes = (
            self.inverse_spreads,
            self.reaches,
            self.counts,
            self.target_scales[SPREAD],
            self.weight_factors,
        )
        if any((each < 0).any() for each in sizes):
            raise ValueError("the scaler holds a negative spread, count or weight")
        number("the scaler's reach", self.options.reach, strict=True)
        number("the scaler's memory", self.options.memory, strict=True)
        self.heaviest = number("the heaviest weight", state["heaviest"], strict=True)
        self.network_loss()

    def network_loss(self) -> Any:
        """The loss in the network's units. Its `steepness` follows those."""
        if self.target_kind != NUMBERS:
            return "cross_entropy"
        centre, spread = self.target_scales[:LOWER_BOUND].mean(axis=1)
        loss, self.steepness = self.own_loss._in_units(centre, spread or 1.0)
        return self.options.loss if loss is self.own_loss else loss

    def take_over(self, old: "Scaler") -> Array:
        """Keep what an earlier scaler knew. Returns each value's position in that, or −1."""
        positions = {name: j for j, name in enumerate(old.names)}
        origins = np.array([positions.get(name, -1) for name in self.names], np.int64)
        own, earlier = self._views(), old._views()
        for name in _BY_VALUE:
            own[name][origins >= 0] = earlier[name][origins[origins >= 0]]
        self.target_scales[...], self.steepness = old.target_scales, old.steepness
        self.weight_factors[: len(old.weight_factors)] = old.weight_factors
        self.heaviest = old.heaviest
        return origins

    # The scales.

    @property
    def scales(self) -> Scales:
        inverses = self.inverse_spreads[: self.numbers]
        return Scales(self.centres[: self.numbers].copy(), 1 / np.where(inverses, inverses, np.inf))

    @scales.setter
    def scales(self, scales: Scales) -> None:
        self.centres[: self.numbers] = scales.centres
        is_constant = scales.spreads < 1 / LARGEST
        self.inverse_spreads[: self.numbers] = 1 / np.where(is_constant, np.inf, scales.spreads)

    def measured(self, values: Array, extremes: Array | None = None) -> tuple[Scales, Array]:
        """The scales of a sample of values, and all its moments.

        A part of the calendar has a known period. While the times span less than half of that, it
        says no more than they do, and is left out. The least and the greatest of all cells show the
        columns that vary only outside the sample.
        """
        found = measuring.moments_of(values)
        centres, spreads = measuring.input_scales(found)
        for k, j in enumerate(self.time_columns):
            first = self.columns + CALENDAR * k
            parts = slice(first, first + CALENDAR)
            is_used = (spreads[j] * 12**0.5 > PERIOD_SECONDS / 2) & (spreads[parts] > 0)
            centres[parts] = (_PERIODS - [0, 1, 1]) / 2
            spreads[parts] = np.where(is_used, _PERIODS / 12**0.5, 0.0)
        if extremes is not None:
            least, greatest = extremes
            half_gaps = np.where(np.isclose(least, greatest, 1e-14, 0), 0, (greatest - least) / 2)
            is_rare = np.flatnonzero(~(spreads[: self.columns] > 0) & (half_gaps >= 0))
            spreads[is_rare] = half_gaps[is_rare]
            centres[is_rare] = np.clip(centres[is_rare], least[is_rare], greatest[is_rare])
        if self._counts:
            spreads[self._counts] = np.maximum(spreads[self._counts], _COUNT_SPREAD)
        if len(self.code_inputs):
            centres[self.code_inputs], spreads[self.code_inputs] = 0.0, np.nan
        return Scales(centres, spreads), found

    def measured_targets(self, Y: Array, weights: Array, in_order: bool) -> Array:
        """The first four rows of `target_scales`, for these rows."""
        scales = measuring.target_scales(Y, weights, in_order)
        if self.is_robust:
            return measuring.around_quantile(scales, Y, self.own_loss._level)
        return scales

    def weigh(self, targets: Targets, class_weight: Any, sums: Array, counts: Array) -> None:
        """Take each class's total weight and its rows. Other targets count as one class."""
        given = np.ones(len(self.weight_factors))
        if isinstance(targets, Labels) and isinstance(class_weight, Mapping) and targets.units:
            given = targets.weights(class_weight)
        is_balanced = class_weight == "balanced" and bool(counts.any())
        self.weight_factors[:] = measuring.weight_factors(sums, counts, given, is_balanced)

    def classes(self, Y: Array) -> Array:
        """Each row's entry of `weight_factors`."""
        is_labels = self.target_kind == LABELS
        return Y[:, 0].astype(np.int64) if is_labels else np.zeros(len(Y), np.int64)

    # Scaling, which changes nothing.

    def _scale(self, X: Array, statistics: Array | None, values: Array, inputs: Array) -> None:
        given = np.zeros((len(X), 0)) if statistics is None else np.ascontiguousarray(statistics)
        row = self.scratch(Scaled(), 1)  # its own, since trials scale rows side by side
        scale_rows[self.dtype](self.address, row.address, X, given, values, inputs)

    def values(self, X: Array, statistics: Array | None = None) -> Array:
        """All of each row's, from its cells and its keys' statistics."""
        values = np.empty((len(X), self.numbers))
        self._scale(X, statistics, values, _NO_ROWS.astype(self.dtype))
        return values

    def inputs(self, X: Array, statistics: Array | None = None) -> Array:
        """The network's inputs.

        In the one-hot layout a number is standardised and squashed, and a missing one is 0. In
        the additive one each value is only standardised, and NaN and codes pass as they are.
        """
        inputs = np.empty((len(X), self.width), self.dtype)
        self._scale(X, statistics, _NO_ROWS, inputs)
        return inputs

    def targets(self, Y: Array) -> Array:
        """The network's targets."""
        if self.target_kind == LABELS:
            return np.eye(self.units, dtype=self.dtype)[self.classes(Y)]
        if self.target_kind == NUMBERS:
            (centre, spread), Y = self.target_scales[:LOWER_BOUND], self.within_bounds(Y)
            if self.own_loss._has_log_link:
                Y = np.where(centre > 0, Y / np.where(centre > 0, centre, 1), 1)
            else:
                Y = (Y - centre) / np.where(spread > 0, spread, 1)
        return Y.astype(self.dtype)

    def within_bounds(self, Y: Array) -> Array:
        is_numbers = self.target_kind == NUMBERS
        return np.clip(Y, *self.target_scales[LOWER_BOUND:FLOOR]) if is_numbers else Y

    def tamed(self, Y: Array) -> Array:
        """Raw targets that are fit for means and squares, whatever the loss."""
        return tamed(Y, self.target_scales, bool(self.is_robust))

    def watched(self, Y: Array) -> Array:
        """Likewise, but a wild one stays at its bound, since it may be the start of a change."""
        return self.tamed(self.within_bounds(Y))

    def target_units(self) -> tuple[Array, Array]:
        """The prediction before its link is the first, plus the second times the output."""
        centres, spreads = self.target_scales[:LOWER_BOUND]
        if self.own_loss._has_log_link:
            return np.log(np.maximum(centres, 1e-300)), np.ones(len(centres))
        return centres, spreads

    def predictions(self, outputs: Array) -> Array:
        """From the network's outputs to raw numbers, or to probabilities, which they are."""
        if self.target_kind != NUMBERS:
            return outputs
        centres, spreads = self.target_units()
        if self.own_loss._has_log_link:
            return np.exp(centres + np.clip(outputs, -WIDEST_LOG, WIDEST_LOG))
        return centres + spreads * outputs

    def raw(self, inputs: Array) -> Array:
        """Undo `inputs`. A one-hot column comes back as the code of its strongest category."""
        count, inputs = self.columns, np.asarray(inputs, FLOAT64)
        centres, spreads = (np.nan_to_num(each[:count]) for each in self.scales)
        if self.additive:
            raw = centres + inputs[:, :count] * spreads
            raw[:, self.category_columns] = inputs[:, self.category_columns]
            return raw
        sizes = np.maximum(self.one_hot_sizes, 1)
        starts = np.cumsum(sizes) - sizes
        squashed = inputs[:, starts]
        half = squashed**2 / (2 * SQUASH)
        raw = centres + squashed * np.sqrt(half + np.sqrt(half**2 + 1)) * spreads
        for j in self.category_columns:
            raw[:, j] = np.argmax(inputs[:, starts[j] : starts[j] + sizes[j]], axis=1)
        return raw


find_scaler = finder(Scaler)
find_scaled = finder(Scaled)


@inlined
def _local(scaler: Scaler, k: int, seconds: float) -> float:
    """What the clocks of time column `k` show."""
    first, stop = scaler.zone_ends[k], scaler.zone_ends[k + 1]
    while stop - first > 1:
        middle = (first + stop) // 2
        first, stop = (middle, stop) if scaler.zones[0, middle] <= seconds else (first, middle)
    return seconds + scaler.zones[1, first]


@compiled
def take_cells(scaler: Scaler, values: Vector64, cells: Vector64) -> None:
    """Write all of a row's values but its keys' statistics."""
    for j in range(scaler.columns):
        values[j] = cells[j]
    for k in each(length(scaler.time_columns)):
        seconds = _local(scaler, k, values[scaler.time_columns[k]])
        days = np.floor(seconds / DAY)
        first = scaler.columns + CALENDAR * k
        values[first] = seconds - DAY * days
        values[first + 1] = days + EPOCH_WEEKDAY - 7.0 * np.floor((days + EPOCH_WEEKDAY) / 7.0)
        values[first + 2] = days - DAYS_A_YEAR * np.floor(days / DAYS_A_YEAR)
    for k in each(length(scaler.id_columns)):
        whole = np.floor(values[scaler.id_columns[k]])
        code = whole - CODES * np.floor(whole / CODES)
        values[scaler.code_inputs[length(scaler.category_columns) + k]] = code


@compiled
def _write_one_hot(scaler: Scaler, row: Scaled, standardised: Vector64, inputs: Vector) -> None:
    """A number is squashed to z/(1 + z²/5)^¼, which grows like a root."""
    for j in packs(standardised, scaler.columns):
        z = load(standardised, j)
        store(row.spare, j, z / sqrt(sqrt(fma(z, z * (1 / SQUASH), 1.0))))
    row.unseen = spread_out(scaler.one_hot_sizes, row.spare, row.values, inputs)


@compiled
def scale_inputs(scaler: Scaler, row: Scaled, r: int, inputs: Vector) -> None:
    """From `row.values` to the network's `inputs`, for row `r` of a block."""
    values, with_gaps, standardised = row.values, row.spare, row.standardised[r]
    extremes = first_gaps = filled(values, 0.0)
    for j in packs(values, scaler.numbers):
        z = (load(values, j) - load(scaler.centres, j)) * load(scaler.inverse_spreads, j)
        reach = load(scaler.reaches, j)
        store(with_gaps, j, minimum(reach, maximum(0.0 - reach, z)))
        cut = minimum(FAR, maximum(-FAR, z))
        first_gaps += if_less(-math.inf, cut, 0.0, load(scaler.is_complete, j))  # NaN fails
        z = if_less(-math.inf, cut, z, 0.0)
        store(standardised, j, minimum(reach, maximum(0.0 - reach, z)))
        extremes = maximum(extremes, magnitude(z))
    row.extreme = greatest(extremes)
    row.first_gaps[r] = total(first_gaps)
    if not scaler.additive:
        _write_one_hot(scaler, row, standardised, inputs)
        return
    for j in range(scaler.numbers):
        inputs[j] = with_gaps[j]
    for k in each(length(scaler.code_inputs)):
        j = scaler.code_inputs[k]
        inputs[j] = -1.0 if values[j] >= CODES or values[j] < 0 else np.floor(values[j])


@inlined
def is_wild(scaler: Scaler, raw: Vector64) -> bool:
    """Whether a target is beyond its bounds."""
    scales, found = scaler.target_scales, False
    for i in each(length(scales[CENTRE])):
        found |= not scales[LOWER_BOUND, i] <= raw[i] <= scales[UPPER_BOUND, i]
    return found


@inlined
def widest_target(scaler: Scaler) -> float:
    """In spreads, of any that counts; or 0 for labels."""
    scales, widest = scaler.target_scales, 0.0
    for i in each(length(scales[CENTRE])):
        if scales[SPREAD, i] > 0:
            reach = (scales[UPPER_BOUND, i] - scales[LOWER_BOUND, i]) / 2
            widest = max(widest, reach / scales[SPREAD, i] / MARGIN)
    return widest


@inlined
def bounded_target(scaler: Scaler, raw: Vector64, unit: int) -> float:
    """What a unit should have answered, in raw units."""
    if scaler.target_kind != NUMBERS:
        return 1.0 * (unit == raw[0]) if scaler.target_kind == LABELS else raw[unit]
    scales = scaler.target_scales
    return min(max(raw[unit], scales[LOWER_BOUND, unit]), scales[UPPER_BOUND, unit])


@inlined
def believed_target(scaler: Scaler, raw: Vector64, outputs: Vector64, unit: int) -> float:
    """What is learned from it. The network's raw `outputs` are read only for a wild one."""
    target, scales = bounded_target(scaler, raw, unit), scaler.target_scales
    if scaler.target_kind != NUMBERS or target == raw[unit]:
        return target
    # Even beyond the bounds: the network may know of a sale that the kept rows no longer show.
    expected = scales[CENTRE, unit] if math.isnan(outputs[unit]) else outputs[unit]
    reach = _PULL * scales[SPREAD, unit]
    return min(max(raw[unit], expected - reach), expected + reach)


@inlined
def tame_target(scaler: Scaler, target: float, unit: int) -> float:
    """As `tamed` gives one that is within its bounds."""
    if not scaler.is_robust:
        return target
    centre, reach = scaler.target_scales[CENTRE, unit], TAME * scaler.target_scales[SPREAD, unit]
    return min(max(target, centre - reach), centre + reach)


@inlined
def unit_of(scaler: Scaler, unit: int) -> float:
    """In which a unit's errors are measured. It is 0 while the target has been constant."""
    return scaler.target_scales[SPREAD, unit] if scaler.target_kind == NUMBERS else 1.0


@compiled
def scale_targets(scaler: Scaler, raw: Vector64, outputs: Vector64, net: Net) -> None:
    """Give the network those that are believed."""
    scales = scaler.target_scales
    for i in each(net.layers[net.depth - 1].units):
        target = believed_target(scaler, raw, outputs, i)
        if scaler.target_kind == NUMBERS:
            centre, spread = scales[CENTRE, i], scales[SPREAD, i]
            if scaler.loss == codes.TWEEDIE:  # the log link takes the targets over their mean
                target = target / centre if centre > 0 else 1.0
            else:
                target = (target - centre) / spread if spread > 0 else 0.0
        net.target[i] = target


@inlined
def scale_weight(scaler: Scaler, weight: float, raw_targets: Vector64) -> float:
    unit = int(raw_targets[0]) if scaler.target_kind == LABELS else 0
    return min(min(weight, scaler.heaviest) * scaler.weight_factors[unit], HEAVIEST)


def _arguments(real: Any) -> tuple[Any, ...]:
    given = array_type(types.float64, 2, readonly=True)
    return types.int64, types.int64, given, given, array_type(types.float64, 2), array_type(real, 2)


@entry_point(_arguments)
def scale_rows(
    address: int, row_address: int, X: Array, statistics: Array, values: Array, inputs: Array
) -> None:
    """Write the `values` of rows of cells and statistics, or their `inputs`: whichever has rows."""
    scaler, row = find_scaler(address, inputs), find_scaled(row_address, inputs)
    cells, first_statistic = view_of(X), scaler.numbers - statistics.shape[1]
    for r in range(X.shape[0]):
        take_cells(scaler, row.values, cells[r])
        for j in range(statistics.shape[1]):
            row.values[first_statistic + j] = statistics[r, j]
        if values.shape[0]:
            for j in range(values.shape[1]):
                values[r, j] = row.values[j]
        else:
            scale_inputs(scaler, row, 0, row.inputs)
            for j in range(inputs.shape[1]):
                inputs[r, j] = row.inputs[j]
