"""All that an estimator has learned, kept in step, and the compiled loops that run on it.

`stream/learning.py` and `stream/answering.py` call those loops, for one row as for a million.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from kerceptron._core import scaling
from kerceptron._core.serving import answer_stream
from kerceptron._core.stream import learn_stream
from kerceptron._core.stream_state import LEVELS, Stream
from kerceptron._estimators.stream.calls import OneRow
from kerceptron._estimators.stream.keys import Keys
from kerceptron._estimators.stream.monitor import Drift, Intervals, Novelty, Report
from kerceptron._estimators.stream.replay import Replay
from kerceptron._estimators.stream.served import Levels, Repeats, Waiting
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.scaler import Scaler, ScalerOptions
from kerceptron._inputs.targets import Targets
from kerceptron._network import Engine
from kerceptron._system.locks import Locks
from kerceptron.losses import _described

_BLOCK = 32  # the most rows that a network predicts at once
_LINKS = tuple(name for name, field in Stream.fields.items() if field.is_link and name != "rows")


class Loop(Stream):
    """Scratch space for the parts that it links, and the compiled loops that run on them."""

    def prepare(self, scaler: Scaler) -> None:
        units = max(scaler.units, 1)
        scaler.scratch(self.scaled, _BLOCK)
        self.names = np.zeros(self.keys.count + 1, np.int64)
        self.slots = np.zeros((_BLOCK, self.keys.count + 1), np.int64)
        self.fingerprints = np.zeros(_BLOCK, np.int64)
        self.answer = np.zeros(units * (LEVELS + self.levels.count))
        self.answers = np.zeros(units)
        self.asked, self.taught = OneRow(scaler.columns, 0, units), OneRow(scaler.columns, 1, 0)
        self._dtype = scaler.dtype

    @functools.cached_property
    def run_answers(self) -> Callable[[int, int, int], None]:
        """It takes the addresses of a network and of a call, and a task."""
        return functools.partial(answer_stream.unchecked(self._dtype), self.address, 0.0)

    @functools.cached_property
    def run_learning(self) -> Callable[[int, int], int]:
        return functools.partial(learn_stream.unchecked(self._dtype), self.address, 0.0)


class FittedState(Loop):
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

    def draft(self) -> "FittedState":
        """One for the same columns and targets, which has learned nothing."""
        keys = Keys(self.columns, (), self.targets, self.keys.most)
        draft = FittedState(self.columns, self.targets, self.options, self.class_weight, keys)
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
        """From here on the network's readers take the fitted state's locks."""
        network.locks = self.locks
        self.network = network

    def set_replay(self, rate: float) -> None:
        """Also makes room for the rows of the next restart."""
        ring = Replay(self.scaler, self.columns.entry_width, rate, self.restart_at)
        ring.restore(self.replay.state())
        self.replay = ring
