"""The scales of an estimator's inputs, targets and weights."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kerceptron._core import moments, scaling
from kerceptron._core.losses import WIDEST_LOG
from kerceptron._core.scaling import FLOOR, LARGEST, LOWER_BOUND, SPREAD, UPPER_BOUND
from kerceptron._core.structs import padded_zeros, restored
from kerceptron._description import Array, choice, number
from kerceptron._inputs import measuring
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.measuring import Scales
from kerceptron._inputs.targets import Labels, Targets
from kerceptron._inputs.values import FLOAT64
from kerceptron.losses import _described

_PERIODS = np.array([scaling.DAY, 7, scaling.DAYS_A_YEAR])  # each in its own unit
_PERIOD_SECONDS = _PERIODS * [1, scaling.DAY, scaling.DAY]
_TIME_REACH = 5.0  # a trend in time goes on for about as long again as it was seen
_BY_VALUE = ("centres", "inverse_spreads", "reaches", "is_complete", "counts")
_NO_ROWS = np.zeros((0, 0))


class ScalerOptions(NamedTuple):
    dtype: str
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


class Scaler(scaling.Scaler):
    """Its shape never changes: a new label, column or key makes another scaler."""

    def __init__(
        self,
        columns: Columns,
        targets: Targets,
        options: ScalerOptions,
        statistics: Sequence[Hashable] = (),
    ) -> None:
        """`statistics` name the values that the keys give."""
        super().__init__()
        self.options, self.dtype, self.units = options, np.dtype(options.dtype), targets.units
        self.categorical = columns.category_columns if columns.is_additive else ()
        times = columns.time_columns if columns.is_additive else ()
        calendar = [("calendar", j, part) for j in times for part in range(scaling.CALENDAR)]
        # A value keeps its name, and so its scale and its weights, while others come and go.
        sorts = [kind if kind.has_codes else None for kind in columns.kinds]
        self.names: list[Hashable] = [*enumerate(sorts), *calendar, *statistics]
        self.columns, self.numbers = columns.count, len(self.names)
        self.width = self.numbers if columns.is_additive else columns.width
        self.additive, self.target_kind = int(columns.is_additive), targets.kind
        self.one_hot_sizes = np.array(columns.one_hot_sizes, np.int64)
        self.category_columns = np.array(columns.category_columns, np.int64)
        self.time_columns = np.array(times, np.int64)
        self.steepness, self.heaviest = 1.0, LARGEST
        self.own_loss = _described(options.loss)
        self.own_loss._install(self)
        self.lowest_target = self.own_loss._targets.lowest
        for name in _BY_VALUE:
            setattr(self, name, padded_zeros(FLOAT64, self.numbers))
        self.inverse_spreads[: self.numbers] = np.nan
        self.reaches[:] = options.reach
        self.reaches[self.time_columns] = _TIME_REACH
        self.counts = self.counts[: self.numbers]
        self.target_scales = np.zeros(
            (FLOOR + 1, targets.units * (targets.kind == scaling.NUMBERS))
        )
        self.target_scales[[LOWER_BOUND, UPPER_BOUND]] = [[-LARGEST], [LARGEST]]
        self.weight_factors = np.ones(max(targets.units, 1) if isinstance(targets, Labels) else 1)

    def scratch(self, row: scaling.Scaled, block: int) -> scaling.Scaled:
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
        if self.target_kind != scaling.NUMBERS:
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

    def measured(self, values: Array) -> tuple[Scales, Array]:
        """The scales of a sample of values, and all its moments.

        A part of the calendar has a known period. While the times span less than half of that, it
        says no more than they do, and is left out.
        """
        found = measuring.moments_of(values)
        centres, spreads = measuring.input_scales(found)
        for k, j in enumerate(self.time_columns):
            first = self.columns + scaling.CALENDAR * k
            parts = slice(first, first + scaling.CALENDAR)
            is_used = (spreads[j] * 12**0.5 > _PERIOD_SECONDS / 2) & (spreads[parts] > 0)
            centres[parts] = (_PERIODS - [0, 1, 1]) / 2
            spreads[parts] = np.where(is_used, _PERIODS / 12**0.5, 0.0)
        centres[self.category_columns], spreads[self.category_columns] = 0.0, np.nan
        return Scales(centres, spreads), found

    def measure_inputs(self, values: Array, extremes: Array | None = None) -> Array:
        """Take the scales from a sample of values. Returns its moments.

        The least and the greatest of all cells show the columns that vary only outside it.
        """
        (centres, spreads), found = self.measured(values)
        if extremes is not None:
            least, greatest = extremes
            half_gaps = np.where(np.isclose(least, greatest, 1e-14, 0), 0, (greatest - least) / 2)
            is_rare = np.flatnonzero(~(spreads[: self.columns] > 0) & (half_gaps >= 0))
            is_rare = np.setdiff1d(is_rare, self.category_columns)
            spreads[is_rare] = half_gaps[is_rare]
            centres[is_rare] = np.clip(centres[is_rare], least[is_rare], greatest[is_rare])
        self.scales = Scales(centres, spreads)
        self.counts[:] = found[:, moments.PRESENT]
        self.is_complete[: self.numbers] = (self.counts == len(values)) & (spreads >= 0)
        return found

    def measure_targets(self, Y: Array, weights: Array, in_order: bool = False) -> None:
        if self.target_kind == scaling.NUMBERS:
            self.target_scales[:FLOOR] = measuring.target_scales(Y, weights, in_order)
            self.target_scales[FLOOR] = np.where(Y.min(axis=0) < 0, -LARGEST, 0)
            self.network_loss()

    def weigh(self, targets: Targets, class_weight: Any, sums: Array, counts: Array) -> None:
        """Take each class's total weight and its rows. Other targets count as one class."""
        given = np.ones(len(self.weight_factors))
        if isinstance(targets, Labels) and isinstance(class_weight, Mapping) and targets.units:
            given = targets.weights(class_weight)
        is_balanced = class_weight == "balanced" and bool(counts.any())
        self.weight_factors[:] = measuring.weight_factors(sums, counts, given, is_balanced)

    def classes(self, Y: Array) -> Array:
        """Each row's entry of `weight_factors`."""
        is_labels = self.target_kind == scaling.LABELS
        return Y[:, 0].astype(np.int64) if is_labels else np.zeros(len(Y), np.int64)

    # Scaling, which changes nothing.

    def _scale(self, X: Array, statistics: Array | None, values: Array, inputs: Array) -> None:
        given = np.zeros((len(X), 0)) if statistics is None else np.ascontiguousarray(statistics)
        row = self.scratch(scaling.Scaled(), 1)  # its own, since trials scale rows side by side
        scaling.scale_rows[self.dtype](self.address, row.address, X, given, values, inputs)

    def values(self, X: Array, statistics: Array | None = None) -> Array:
        """The cells, the calendar of each time, and the keys' statistics."""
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
        """The network's targets. Wild ones are cut off."""
        if self.target_kind == scaling.LABELS:
            return np.eye(self.units, dtype=self.dtype)[self.classes(Y)]
        if self.target_kind == scaling.NUMBERS:
            (centre, spread), Y = self.target_scales[:LOWER_BOUND], self.within_bounds(Y)
            if self.own_loss._has_log_link:
                Y = np.where(centre > 0, Y / np.where(centre > 0, centre, 1), 1)
            else:
                Y = (Y - centre) / np.where(spread > 0, spread, 1)
        return Y.astype(self.dtype)

    def within_bounds(self, Y: Array) -> Array:
        is_numbers = self.target_kind == scaling.NUMBERS
        return np.clip(Y, *self.target_scales[LOWER_BOUND:FLOOR]) if is_numbers else Y

    def are_wild(self, Y: Array) -> Array:
        if self.target_kind != scaling.NUMBERS:
            return np.zeros(len(Y), bool)
        lower, upper = self.target_scales[LOWER_BOUND:FLOOR]
        return ((lower > Y) | (upper < Y)).any(axis=1)

    def target_units(self) -> tuple[Array, Array]:
        """The prediction before its link is the first, plus the second times the output."""
        centres, spreads = self.target_scales[:LOWER_BOUND]
        if self.own_loss._has_log_link:
            return np.log(np.maximum(centres, 1e-300)), np.ones(len(centres))
        return centres, spreads

    def predictions(self, outputs: Array) -> Array:
        """From the network's outputs to raw numbers, or to probabilities, which they are."""
        if self.target_kind != scaling.NUMBERS:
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
            raw[:, self.categorical] = inputs[:, self.categorical]
            return raw
        sizes = np.maximum(self.one_hot_sizes, 1)
        starts = np.cumsum(sizes) - sizes
        squashed = inputs[:, starts]
        half = squashed**2 / (2 * scaling.SQUASH)
        raw = centres + squashed * np.sqrt(half + np.sqrt(half**2 + 1)) * spreads
        for j in self.category_columns:
            raw[:, j] = np.argmax(inputs[:, starts[j] : starts[j] + sizes[j]], axis=1)
        return raw
