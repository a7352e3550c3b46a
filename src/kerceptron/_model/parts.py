"""The parts of a model, kept in step as it gains columns, classes and keys, and loses keys.

The compiled loops reach all of them through this one struct. Only `Model` lets others at it.
"""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from numba import types

from kerceptron._columns.schema import Schema
from kerceptron._columns.table import Table
from kerceptron._columns.targets import Targets
from kerceptron._core.codes import NUMBERS
from kerceptron._core.layout import Net, find_net
from kerceptron._core.slots import category_key, find, has_room
from kerceptron._description import Array
from kerceptron._jit.counting import each
from kerceptron._jit.jit import entry_point, inlined
from kerceptron._jit.structs import (
    LINK,
    IntegerMatrix,
    Integers,
    Struct,
    Vector64,
    finder,
    padded_zeros,
)
from kerceptron._jit.views import length
from kerceptron._model.batch import Call, OneRow
from kerceptron._model.drift import Drift
from kerceptron._model.fingerprints import Fingerprints
from kerceptron._model.intervals import Intervals
from kerceptron._model.keys import MOST_COLUMNS, MOST_OUTPUTS, NO_VALUE, PLACES, Keys
from kerceptron._model.levels import Levels, change_units
from kerceptron._model.novelty import Novelty
from kerceptron._model.past import Past
from kerceptron._model.report import Report
from kerceptron._model.ring import Ring
from kerceptron._model.scaler import CENTRE, CODES, HEAVIEST, SPREAD, Scaled, Scaler, ScalerOptions
from kerceptron._network import Engine
from kerceptron._network.additive import remove_keys
from kerceptron._network.new_inputs import ASIDE, follow_inputs, introduce
from kerceptron.losses import _described

_BLOCK = 32  # the most rows that a network predicts at once
_BY_UNIT = (
    *("outputs", "added", "answers", "scales", "late_answers", "late_scales", "late_bands"),
    *("tamed", "errors", "deviations", "boosts"),
)


class Progress(Struct):
    """Where a call that learns stands. The loop may stop at any row, and then goes on from here."""

    done: int  # rows learned
    stop: int
    answered: int
    ahead: int  # with answers, how many of the call's rows they run ahead of the labels
    delay: int  # of the backtest
    position: int  # how many of its rows came before the call's first

    @functools.cached_property
    def begin(self) -> Callable[..., None]:
        """Set all fields in one call, which a single row notices."""
        return functools.partial(struct.Struct("6q").pack_into, self._integers, 0)


class Workspace(Struct):
    """Links to a model's parts, and the scratch space that one thread needs to run them."""

    scaler: Annotated[Scaler, LINK]
    prints: Annotated[Fingerprints, LINK]
    keys: Annotated[Keys, LINK]
    ring: Annotated[Ring, LINK]
    drift: Annotated[Drift, LINK]
    levels: Annotated[Levels, LINK]
    report: Annotated[Report, LINK]
    intervals: Annotated[Intervals, LINK]
    past: Annotated[Past, LINK]
    novelty: Annotated[Novelty, LINK]
    is_watched: int  # whether the parts from `levels` on are in use
    sharpness: float  # a classifier's logits are this times its sums less the midpoint
    midpoint: float

    learned: int  # rows, those of `fit` too
    weighted: int  # those of them that had a weight
    surveyed: int  # how many those were at the last survey
    next_survey: int
    births: Integers  # how many they were when each unit was added

    rows: Annotated[Call, LINK]  # set by each loop as it begins
    progress: Progress
    scaled: Scaled
    names: Integers  # of the keys of the row at hand
    slots: IntegerMatrix  # for each row of a block
    tags: Integers  # likewise
    found: Vector64  # the levels of the unit at hand
    # Of the row at hand, by unit.
    outputs: Vector64  # the network's, in raw units
    added: Vector64  # by the levels
    answers: Vector64
    scales: Vector64  # the errors to expect, in spreads
    late_answers: Vector64  # the past's
    late_scales: Vector64
    late_bands: Vector64  # what it made of those scales, in raw units
    tamed: Vector64  # the targets
    errors: Vector64  # of the outputs, in spreads
    deviations: Vector64  # of the targets from their means, likewise
    boosts: Vector64
    foreseen: Vector64  # of a number's error, by the levels

    def prepare(self) -> None:
        """Size the scratch space for the parts that are linked."""
        scaler, keys, units = self.scaler, self.keys.count + 1, max(self.scaler.units, 1)
        scaler.scratch(self.scaled, _BLOCK)
        self.names, self.slots = np.zeros(keys, np.int64), np.zeros((_BLOCK, keys), np.int64)
        self.tags, self.found = (
            np.zeros(_BLOCK, np.int64),
            padded_zeros(np.float64, self.levels.count + 1),
        )
        for name, vector in zip(_BY_UNIT, np.zeros((len(_BY_UNIT), units)), strict=True):
            setattr(self, name, vector)
        self.foreseen = np.zeros(scaler.target_scales.shape[1])
        self.asked, self.taught = OneRow(scaler.columns, 0, units), OneRow(scaler.columns, 1, 0)


find_workspace = finder(Workspace)
_SHARED = [name for name, field in Workspace.fields.items() if field.is_link and name != "rows"]


class Parts(Workspace):
    """No part changes its shape: `arrange` builds others, which take over from them."""

    network: Engine

    def __init__(
        self, schema: Schema, targets: Targets, options: ScalerOptions, keys: Keys
    ) -> None:
        super().__init__()
        self.options, self.sharpness = options, 1.0
        self.class_weight: Any = None
        self.delay: int | None = None
        # `weighted` at the last change of the columns or of the rows. The stream starts afresh
        # when the ring has `restart_at` rows, unless that is 0.
        self.unsettled = self.restart_at = 0
        self.next_survey = 1
        self.has_evicted = False
        constants = 0 if _described(options.loss)._is_of_mean else targets.units
        self.report, self.drift = Report(targets.kind, constants), Drift(targets.units)
        self.births = np.zeros(targets.units, np.int64)
        self.arrange(schema, targets, keys, 0.0)

    def arrange(self, schema: Schema, targets: Targets, keys: Keys, rate: float | None) -> None:
        """Give it new, empty parts."""
        self.schema, self.targets, self.keys, self.prints = schema, targets, keys, keys.prints
        keys.memory = self.options.memory
        self.scaler = scaler = Scaler(schema, targets, self.options, keys.ids, keys.statistics)
        self.ring = Ring(scaler, schema.entry_width, rate, self.restart_at)
        self.levels = Levels(targets.units, keys.count, self.delay)
        self.intervals = Intervals(scaler.numbers, scaler.target_scales.shape[1], self.levels.delay)
        self.past, self.novelty = Past(), Novelty(scaler.numbers)
        self.prepare()

    def worker(self) -> Workspace:
        """For another thread, which only answers."""
        worker = Workspace()
        for name in (*_SHARED, "sharpness", "midpoint"):
            setattr(worker, name, getattr(self, name))
        worker.prepare()
        return worker

    def set_replay(self, rate: float | None) -> None:
        """Also makes room for the rows of the next restart."""
        ring = Ring(self.scaler, self.schema.entry_width, rate, self.restart_at)
        if self.ring.count or self.ring.draws:
            ring.take(self.ring.state())
        self.ring = ring

    def make_room(self) -> None:
        """For one more row. The parts take memory only as they need it."""
        if self.ring.count == len(self.ring.rows) < self.ring.most_rows:
            self.ring.grow()
        if self.intervals.filtered > self.intervals.filter_room:
            self.intervals.grow()
        if not has_room(self.keys.slots, self.keys.count):
            self.keys.make_room()

    def set_delay(self, delay: int | None) -> None:
        """What was learned of another delay says nothing of this one."""
        if delay != self.delay:
            self.delay, old = delay, self.levels
            self.levels = Levels(self.targets.units, self.keys.count, delay)
            self.levels.take_over(old, keeps_gains=False)
            self.intervals.set_delay(self.levels.delay)
            self.past = Past()

    def follow_target_units(self) -> None:
        """The keys hold their targets in the scaler's units."""
        if self.targets.kind == NUMBERS and self.keys.count:
            change_units(self.keys, *self.scaler.target_scales[[CENTRE, SPREAD]])

    def add_class(self, labels: Targets) -> None:
        """It costs nothing for each key, once the keys have all the statistics that they can."""
        keys, old = self.keys, self.scaler
        self.births = np.append(self.births, self.weighted)
        self.drift.widen(labels.units)
        if keys.count and keys.outputs < min(labels.units - 1, MOST_OUTPUTS):
            self.rearrange(targets=labels)
        else:
            keys.widen(labels.units)
            self.targets, levels = labels, self.levels
            self.scaler = Scaler(self.schema, labels, self.options, keys.ids, keys.statistics)
            self.scaler.take_over(old)
            self.levels = Levels(labels.units, keys.count, self.delay)
            self.levels.take_over(levels, keeps_gains=True)
            self.prepare()
        if labels.units > self.network.layers[-1].units:  # it is born with its first unit
            self.network.add_output()

    def follow_schema(self, schema: Schema) -> None:
        """A column of categories has keys from its first row on."""
        if not self.options.is_additive:  # its layout is fixed, so only the formats are new
            self.schema = schema
            return
        kept = [j for j in self.keys.columns.tolist() if self.schema.kinds[j] is schema.kinds[j]]
        chosen = list(dict.fromkeys([*kept, *schema.category_columns]))[:MOST_COLUMNS]
        self.rearrange(schema, key_columns=chosen)
        self.unsettled, self.next_survey = self.weighted, self.weighted + 1

    def rearrange(
        self,
        schema: Schema | None = None,
        targets: Targets | None = None,
        key_columns: Sequence[int] | None = None,
        forgets_targets: bool = False,
    ) -> None:
        """New keys get their statistics from the live rows, as all do if it `forgets_targets`."""
        schema, targets = schema or self.schema, targets or self.targets
        scaler, keys, ring = self.scaler, self.keys, self.ring
        levels, intervals, past, novelty = self.levels, self.intervals, self.past, self.novelty
        kept, slots = ring.state(), ring.latest(ring.count)
        values, rest = np.split(kept["rows"], [scaler.numbers], axis=1)
        cells = schema.recoded(self.schema, values[:, : scaler.columns])

        chosen = keys.columns.tolist() if key_columns is None else key_columns
        new_keys = Keys(schema, chosen, targets, keys.most)
        if targets.kind == NUMBERS:
            new_keys.change_units(*scaler.target_scales[[CENTRE, SPREAD]])
        statistics = np.zeros((len(cells), len(new_keys.statistics)))
        if len(cells) and (forgets_targets or new_keys.names != keys.names):
            Y, live = ring.Y(slots), np.arange(ring.count - ring.live, ring.count)
            weights = ring.weights(slots) * scaler.weight_factors[scaler.classes(Y)]
            tamed, weights = scaler.tamed(Y), np.minimum(weights, HEAVIEST)
            new_keys.take_priors(tamed[live], weights[live])
            table = Table(cells, ring.batch(slots).table.sparse if ring.sparse_width else None)
            statistics = new_keys.tally(table, Y, tamed, weights, live)
            statistics[: ring.count - ring.live] = new_keys.of_new_keys()  # they may return
        if not forgets_targets:
            new_keys.take_over(keys)
        else:
            new_keys.census[:] = np.maximum(new_keys.census, keys.census)

        self.arrange(schema, targets, new_keys, ring.given_rate)
        origins = self.scaler.take_over(scaler)
        new_values = self.scaler.values(cells, statistics)
        is_statistic = np.arange(len(origins)) >= self.scaler.first_statistic
        is_kept = is_statistic & (origins >= 0) & (not forgets_targets)
        new_values[:, is_kept] = values[:, origins[is_kept]]
        self.ring.take(kept | {"rows": np.hstack([new_values, rest])})
        if not forgets_targets:
            self.levels.take_over(levels, keeps_gains=new_keys.names == keys.names)
        self.intervals.take_over(intervals, origins)
        self.novelty.take_over(novelty, origins)
        if self.scaler.names == scaler.names:
            self.past = past

        if self.scaler.names != scaler.names and hasattr(self, "network"):
            origins = np.where(is_statistic & (origins < 0), ASIDE, origins)
            follow_inputs(self.network, origins, self.scaler.categorical)
            for column in sorted({*new_keys.ids} - {*keys.ids}):
                self._introduce_ids(column)
        if self.scaler.names != scaler.names or forgets_targets:
            self.scaler.counts[is_statistic & ~is_kept] = 0
            self.next_survey = self.weighted + 1
        # The ring shows the statistics of a new key, but not those of a new class.
        if new_keys.outputs != keys.outputs and keys.count:
            self.unsettled = self.weighted

    def _introduce_ids(self, column: int) -> None:
        """The keys have counted the ring's rows, so rehearsal can teach their weights at once."""
        keys, place = self.keys, self.keys.places[column]
        values, places = np.divmod(keys.entries()["keys"], PLACES)
        own = (places == place) & (values != NO_VALUE)
        j, codes = self.scaler.names.index(("id", column)), values[own] % int(CODES)
        introduce(self.network, j, codes, keys.entries(own), keys.census[place])


def held_codes(parts: Parts, counting_only: bool = False) -> dict[int, Array]:
    """The categories that the network or the keys know, by column; or only those that count."""
    if not parts.options.is_additive:
        return {}
    held = parts.network.held_codes(counting_only)
    for j, codes in parts.keys.held_codes(counting_only).items():
        held[j] = np.append(held[j], codes)
    return held


@inlined
def _is_lost(net: Net, column: int, code: int) -> bool:
    return code >= 0 and find(net.layers[0].slots, category_key(column, code)) < 0


@entry_point(lambda real: (types.int64, real, types.int64))
def _mark_lost(address: int, like: float, net_address: int) -> int:
    """The ring and the past lose their codes, and the keys get uses of −1. Returns how many do."""
    work, net, lost = find_workspace(address, like), find_net(net_address, like), 0
    keys, ring, categories = work.keys, work.ring, work.scaler.category_columns
    for slot in range(keys.slots.used):
        code, k = divmod(keys.slots.keys[slot], PLACES)
        if (
            k < length(keys.columns)
            and keys.is_category[k]
            and _is_lost(net, keys.columns[k], code)
        ):
            keys.slots.uses[slot] = -1
            lost += 1
    for k in each(min(length(work.past.layers), 1)):
        earlier = work.past.layers[k].slots
        for slot in range(earlier.used):
            earlier.uses[slot] *= find(net.layers[0].slots, earlier.keys[slot]) >= 0
    for age in range(ring.count):
        cells = ring.rows[(ring.oldest + age) % length(ring.rows)]
        for c in each(length(categories)):
            j = categories[c]
            if cells[j] >= 0 and _is_lost(net, j, int(cells[j])):
                cells[j] -= np.floor(cells[j]) + 1
    return lost


def forget_evicted(parts: Parts) -> None:
    """The other parts lose the categories that the network lost, since others may get the codes."""
    if _mark_lost[parts.scaler.dtype](parts.address, 0.0, parts.network.machine.address):
        remove_keys(parts.keys.slots, parts.keys.records, 0)
    parts.has_evicted = True


def free_codes(parts: Parts) -> None:
    """Only between calls, since a call's later rows still carry the old codes."""
    parts.schema.keep_only(held_codes(parts))
    parts.has_evicted = False
