"""All that an estimator has learned, kept in step, and the compiled loop that runs on it.

`stream/learning.py` and `stream/answering.py` call that loop, for one row as for a million.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._core import scaling, stream
from kerceptron._core.additive import LEAST_USES
from kerceptron._core.stream_state import LEVELS, Stream
from kerceptron._description import Array, integer, number
from kerceptron._estimators.stream.keys import Keys
from kerceptron._estimators.stream.monitor import Drift, Intervals, Novelty, Report
from kerceptron._estimators.stream.replay import MOST_RATE, Replay
from kerceptron._estimators.stream.served import Levels, Repeats, Waiting
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.scaler import Scaler, ScalerOptions, check_class_weight
from kerceptron._inputs.targets import KINDS, Targets
from kerceptron._network import Engine
from kerceptron._network.additive import without_rare_categories
from kerceptron._system.locks import Locks
from kerceptron.losses import _described

_BLOCK = 32  # the most rows that a network predicts at once
_WATCHERS = ("report", "intervals", "novelty", "levels")
_COUNTS = ("learned", "weighted", "next_survey", "surveyed", "unsettled", "restart_at")
_LINKS = tuple(name for name, field in Stream.fields.items() if field.is_link)


class Loop(Stream):
    """Scratch space for the parts that it links. `run(net address, task, *rows)` is the loop."""

    def prepare(self, scaler: Scaler) -> None:
        units = max(scaler.units, 1)
        scaler.scratch(self.scaled, _BLOCK)
        self.names = np.zeros(self.keys.count + 1, np.int64)
        self.slots = np.zeros((_BLOCK, self.keys.count + 1), np.int64)
        self.fingerprints = np.zeros(_BLOCK, np.int64)
        self.answer = np.zeros(units * (LEVELS + self.levels.count))
        self.answers = np.zeros(units)
        self._dtype = scaler.dtype

    @functools.cached_property
    def run(self) -> Any:
        """It skips Numba's look at the arrays' types, which would take longer than a row."""
        (compiled,) = stream.run_rows[self._dtype].overloads.values()
        return functools.partial(compiled.entry_point, self.address, np.zeros((0, 0), self._dtype))


class Pipeline(Loop):
    """Its parts never change their shape: `arrange` builds others, which take over from them."""

    scaler: Scaler
    keys: Keys
    replay: Replay
    drift: Drift
    levels: Levels
    waiting: Waiting
    repeats: Repeats
    report: Report
    intervals: Intervals
    novelty: Novelty
    explainer: Any = None  # `mlk/explanation.py` keeps its own here

    def __init__(
        self,
        columns: Columns,
        targets: Targets,
        options: ScalerOptions,
        class_weight: Any,
        keys: Keys,
    ) -> None:
        super().__init__()
        self.options, self.class_weight = options, class_weight
        self.sharpness = 1.0
        # Counts of rows with a weight: at the last survey, and at the last change of the columns
        # or of the rows. The stream starts afresh when the ring has `restart_at`, unless that is 0.
        self.surveyed = self.unsettled = self.restart_at = 0
        self.next_survey = 1
        self.has_evicted = False
        self.locks = Locks("estimator")
        self.drift = Drift(targets.units * (targets.kind == scaling.NUMBERS))
        constants = 0 if _described(options.loss)._is_of_mean else targets.units
        self.repeats, self.report = Repeats(), Report(targets.kind, constants)
        self.arrange(columns, targets, keys, 0.0)

    def arrange(self, columns: Columns, targets: Targets, keys: Keys, rate: float) -> None:
        """Give it new, empty parts."""
        self.columns, self.targets, self.keys = columns, targets, keys
        keys.memory = self.options.memory
        self.scaler = scaler = Scaler(columns, targets, self.options, keys.statistics)
        self.replay = Replay(scaler, columns.entry_width, rate, self.restart_at)
        self.levels = Levels(targets.units, keys.count)
        self.waiting = Waiting(targets.units, self.levels.count)
        self.intervals = Intervals(scaler.numbers, scaler.target_scales.shape[1])
        self.novelty = Novelty(scaler.numbers)
        self.prepare(scaler)

    def draft(self) -> "Pipeline":
        """One for the same columns and targets, which has learned nothing."""
        keys = Keys(self.columns, (), self.targets, self.keys.most)
        draft = Pipeline(self.columns, self.targets, self.options, self.class_weight, keys)
        draft.is_watched = self.is_watched
        return draft

    def worker(self) -> Loop:
        """A loop for another thread, which only answers and remembers nothing."""
        loop = Loop()
        for name in (*_LINKS, "sharpness", "midpoint"):
            setattr(loop, name, getattr(self, name))
        loop.progress.sampling = -1
        loop.prepare(self.scaler)
        return loop

    def adopt(self, network: Engine) -> None:
        """From here on the network's readers take the pipeline's locks."""
        network.locks = self.locks
        self.network = network

    def set_replay(self, rate: float) -> None:
        """Also makes room for the rows of the next restart."""
        ring = Replay(self.scaler, self.columns.entry_width, rate, self.restart_at)
        self.replay = ring.restore(self.replay.state())

    def held_codes(self, counting_only: bool = False) -> dict[int, Array]:
        """The categories that the network or the keys know, by column; or only those that count."""
        if not self.columns.is_additive:
            return {}
        held = self.network.held_codes(LEAST_USES * counting_only)
        for j, codes in self.keys.held_codes(counting_only).items():
            held[j] = np.union1d(held[j], codes)
        return held

    def forget_evicted(self) -> None:
        """The keys and the ring lose the categories that the network lost. The columns follow."""
        held = self.network.held_codes()
        self.keys.keep_only(held)
        self.replay.keep_only(held)
        self.has_evicted = True

    def state(self, checkpoint: bool) -> dict[str, Any]:
        """Unless for a `checkpoint`, it holds no row, and no category too rare to count."""
        with self.locks.queue, self.locks.lock:
            network = self.network.state()
            held = None if checkpoint else self.held_codes(counting_only=True)
            if not checkpoint and self.columns.is_additive:
                network["states"][0] = without_rare_categories(network["states"][0])
            monitor = {name: getattr(self, name).state() for name in _WATCHERS}
            monitor.update(waiting=self.waiting.state(checkpoint))
            monitor.update(repeats=self.repeats.state(checkpoint))
            return {
                "columns": self.columns.state(held),
                "target_kind": next(name for name in KINDS if type(self.targets) is KINDS[name]),
                "targets": self.targets.state(),
                "scaler": self.scaler.state(),
                "scaler_options": self.options._asdict(),
                "class_weight": self.class_weight,
                "keys": self.keys.state(checkpoint),
                "network": network,
                **{name: getattr(self, name) for name in _COUNTS},
                "replay": self.replay.state(checkpoint),
                "drift": self.drift.state(),
                "monitor": monitor if self.is_watched else None,
            }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Pipeline":
        """The state may come from a file, so every size that compiled code trusts is checked."""
        columns = Columns.from_state(state["columns"])
        network = Engine.from_state(state["network"])
        targets: Targets = KINDS[state["target_kind"]](**state["targets"])
        options = ScalerOptions(**state["scaler_options"])
        check_class_weight(state["class_weight"])
        keys = Keys.from_state(columns, targets, state["keys"])
        pipeline = cls(columns, targets, options, state["class_weight"], keys)
        expected = (pipeline.scaler.width, max(targets.units, 1), options.dtype)
        if (network.inputs, network.layers[-1].units, network.dtype.name) != expected:
            raise ValueError("the network does not fit the columns and targets")
        pipeline.adopt(network)
        for name in _COUNTS:
            setattr(pipeline, name, integer(name, state[name], 0))
        pipeline.scaler.restore(state["scaler"])
        pipeline.drift.restore(state["drift"])
        pipeline.set_replay(number("the replay's rate", state["replay"]["rate"], highest=MOST_RATE))
        pipeline.replay.restore(state["replay"])
        classes = pipeline.scaler.classes(pipeline.replay.Y(np.arange(pipeline.replay.count)))
        if ((classes < 0) | (classes >= len(pipeline.scaler.weight_factors))).any():
            raise ValueError("a kept row has an unknown label")
        for name, part in (state["monitor"] or {}).items():
            getattr(pipeline, name).restore(part)
        return pipeline
