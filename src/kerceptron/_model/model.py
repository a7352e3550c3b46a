"""`Model`: the one owner of all that an estimator has learned, and of its lock."""

import bisect
import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kerceptron._columns.schema import Schema, schema_of, state_of
from kerceptron._columns.table import Table
from kerceptron._columns.targets import KINDS, Labels, Targets
from kerceptron._description import Array, integer, number
from kerceptron._jit.structs import restored
from kerceptron._model import change, explanation, stream_rows
from kerceptron._model.answering import ANSWER, BOUND, INPUTS, STRANGENESS, answer_call
from kerceptron._model.batch import NO_ENTRIES, NO_ROWS, NO_WEIGHTS, Batch, ManyRows, rows_of
from kerceptron._model.keys import Keys
from kerceptron._model.learning import ALARM, NEEDS_PAST, NEEDS_ROOM, NEEDS_UNIT, SURVEY, learn_call
from kerceptron._model.novelty import MEASURES
from kerceptron._model.parts import Parts, Workspace, forget_evicted, free_codes, held_codes
from kerceptron._model.ring import MOST_RATE
from kerceptron._model.scaler import ScalerOptions, check_class_weight
from kerceptron._model.table_rows import survey_table
from kerceptron._network import Engine
from kerceptron._network.additive import without_rare_categories
from kerceptron._network.slices import first_slice, share_out, slices
from kerceptron._system.locks import Locks, uninterrupted

_WATCHERS = ("report", "intervals", "novelty", "levels")
_COUNTS = ("learned", "weighted", "next_survey", "surveyed", "unsettled", "restart_at")
Read = Callable[[Schema], Table]
# What becomes of a slice of answers, so that only the results of all slices are held at once.
Finish = Callable[[Array, Targets], Array]
# Calls `Model.restart`, with the estimator's way to learn a table.
Restart = Callable[["Model"], None]


class Backtest:
    """Each label comes `delay` rows late. One object can serve the batches of a long file.

    While `more` is true, a call answers all of its rows, and leaves the last of them unlearned.
    The next call must begin with those.
    """

    def __init__(self, delay: int) -> None:
        self.delay, self.more = integer("delay", delay, 0), False
        self.learned = 0
        self.waiting = np.zeros((0, 1))  # the answers for the rows that were left


class Lesson(NamedTuple):
    """A call that learns, once it has been checked."""

    batch: Batch
    restart: Restart
    backtest: Backtest | None = None
    served: Array | None = None  # what was answered, by unit
    advance: Callable[[int], Any] | None = None


class Model(Parts):
    """A reader holds the lock from its first cell to its last answer, and changes nothing.

    Learners take turns for whole calls, and let readers in between two slices.
    """

    def __init__(
        self, schema: Schema, targets: Targets, options: ScalerOptions, keys: Keys
    ) -> None:
        super().__init__(schema, targets, options, keys)
        self._locks = Locks("estimator")
        self._prepared: explanation.Prepared | None = None

    def adopt(self, network: Engine) -> None:
        """From here on the network's readers take this model's lock."""
        network.locks = self._locks
        self.network = network

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """While several parts are read together, or the settings change."""
        with self._locks.queue, self._locks.lock:
            yield

    @property
    def turn(self) -> contextlib.AbstractContextManager[Any]:
        """A learner's. It takes it before it reads its rows, and keeps it until `learn` ends."""
        return self._locks.learners

    # Answering.

    @functools.cached_property
    def _answer_call(self) -> Callable[..., None]:
        return answer_call.unchecked(self.scaler.dtype)

    def answer(
        self, read: Read, task: int, finish: Finish | None = None, threads: int = 1
    ) -> tuple[Array, Targets]:
        """What the task gives by unit, or what `finish` makes of that, and the units' targets."""
        with self._locks.queue, self._locks.lock:
            table, machine = read(self.schema), self.network.machine
            count, size = table.shape[0], machine.rows_per_slice
            width = max(self.scaler.width, 2 * self.targets.units, MEASURES)
            head = first_slice(size, width)
            first = self._answered(table, task, finish, (self, machine), slice(head))
            if count <= head:
                return first, self.targets
            results = np.empty((count, *first.shape[1:]), first.dtype)
            results[:head] = first

            def fill(worker: tuple[Workspace, Any], part: slice) -> None:
                part = slice(head + part.start, head + part.stop)
                results[part] = self._answered(table, task, finish, worker, part)

            others = [
                (self.worker(), machine.twin()) for _ in range(min(threads, count // size) - 1)
            ]
            parts = slices(count - head, size, width)
            share_out([(self, machine), *others], parts, fill)
            return results, self.targets

    def _answered(
        self,
        table: Table,
        task: int,
        finish: Finish | None,
        worker: tuple[Workspace, Any],
        part: slice,
    ) -> Array:
        (work, machine), inputs = worker, rows_of(table, part, self.schema.count)
        width = MEASURES if task == STRANGENESS else self.targets.units * (1 + (task == BOUND))
        call = ManyRows(inputs, out := np.empty((len(inputs[0]), width)))
        self._answer_call(work.address, 0.0, machine.for_predicting, call.address, task)
        return finish(out, self.targets) if finish else out

    def answer_one(self, x: Any) -> tuple[list[float], Targets] | None:
        """`answer` for an ordinary row, with no array made. None leaves the row to `answer`."""
        with self._locks.queue, self._locks.lock:
            row, net = self.asked, self.network.machine.for_predicting
            if not self.schema.dense_part.fill(x, row.cells, learns=False):
                return None
            self._answer_call(self.address, 0.0, net, row.address, ANSWER)
            return row.out.tolist()[0], self.targets

    def inputs(self, read: Read) -> Any:
        """The network's. The sparse part, if there is one, follows the others, less words."""
        with self.held():
            table, width = read(self.schema), self.schema.sparse_width
            out, net = np.empty((table.shape[0], self.scaler.width)), self.network.machine
            for part in table.parts():
                call = ManyRows((table.take(part, self.schema.count), *NO_ENTRIES), out[part])
                self._answer_call(self.address, 0.0, net.for_predicting, call.address, INPUTS)
        entries = table.take_sparse(slice(None))
        if entries is None or not width:
            return out
        rest = sparse.csr_array(entries.before(width)[::-1], shape=(len(out), width))
        return sparse.hstack([sparse.csr_array(out), rest], format="csr") if out.shape[1] else rest

    def reference(self, saved: Mapping[str, Array] | None) -> explanation.Reference:
        with self.held():
            self._prepared = explanation.prepared(self, saved, self._prepared)
            return self._prepared.reference

    def explain(
        self, read: Read, saved: Mapping[str, Array] | None, shape: explanation.Shape
    ) -> Array:
        with self.held():
            table = read(self.schema)
            self._prepared = explanation.prepared(self, saved, self._prepared)
            return explanation.explained(self, self._prepared.explainer, table, shape)

    # Learning.

    @functools.cached_property
    def _learn_call(self) -> Callable[..., int]:
        return functools.partial(learn_call.unchecked(self.scaler.dtype), self.address, 0.0)

    def learn(self, lesson: Lesson) -> Array:
        """Returns a backtest's answers by unit, which are 0 while nothing has been learned."""
        batch, test = lesson.batch, lesson.backtest
        answers, stop = NO_ROWS, len(batch.Y)
        if test:
            answers = self._first_answers(batch, test)
            stop = max(stop - test.delay, 0) if test.more else stop
        size = first_slice(self.network.machine.rows_per_slice, max(self.scaler.width, 1))
        if stop <= size and not (batch.table.changes or lesson.advance):
            self._learn_slice(lesson, 0, stop, answers)
        else:
            self._learn_slices(lesson, stop, answers)
        if self.has_evicted:
            with self.held():
                free_codes(self)
        if not test:
            return answers
        answered, test.waiting = len(test.waiting), answers[stop:].copy()
        test.learned += stop
        answers[np.isnan(answers[:, 0]), 0] = 0
        return answers[answered:, : max(self.targets.units, 1)]

    def learn_one(self, x: Any, y: Any, restart: Restart) -> bool:
        """`learn` for an ordinary row that brings nothing new. Returns whether the row was such."""
        locks = self._locks
        with locks.learners:
            row, target = self.taught, self.targets.encode_one(y)
            if target is None or target < self.scaler.lowest_target:
                return False
            if not self.schema.dense_part.fill(x, row.cells, learns=True):
                return False
            row.targets[0, 0] = target
            with locks.queue, locks.lock:
                self.progress.begin(0, 1, 0, 0, 0, 0)
                while status := self._learn_call(self.network.machine.for_learning, row.address):
                    self._attend(status, restart, None, 0)
                if self.has_evicted:
                    free_codes(self)
        return True

    def _first_answers(self, batch: Batch, test: Backtest) -> Array:
        """Those from before the call learns a row. NaN in a row's first place is no answer."""
        answers = np.zeros((len(batch.Y), max(self.targets.units + len(batch.new_labels), 1)))
        answers[:, 0], (waiting, units) = np.nan, test.waiting.shape
        answers[:waiting, :units] = test.waiting[:, : answers.shape[1]]
        if waiting < min(test.delay, len(answers)) and self.weighted:
            first = slice(waiting, test.delay)
            early = self.answer(lambda _: batch.table.select(first), ANSWER)[0]
            answers[first, : early.shape[1]] = early
        return answers

    def _learn_slices(self, lesson: Lesson, stop: int, answers: Array) -> None:
        changes, width = lesson.batch.table.changes, max(self.scaler.width, answers.shape[1], 1)
        cuts, size = sorted(changes), self.network.machine.rows_per_slice
        for part in slices(stop, size, width):
            inner = cuts[
                bisect.bisect_right(cuts, part.start) : bisect.bisect_left(cuts, part.stop)
            ]
            for start, end in zip([part.start, *inner], [*inner, part.stop], strict=True):
                if start in changes:
                    with self.held(), uninterrupted():
                        self.follow_schema(changes[start])
                self._learn_slice(lesson, start, end, answers)
            if lesson.advance:
                lesson.advance(part.stop - part.start)

    def _learn_slice(self, lesson: Lesson, start: int, stop: int, answers: Array) -> None:
        """With a delay, the rows to be answered meanwhile follow the slice's own."""
        batch, test, served = lesson.batch, lesson.backtest, lesson.served
        part = slice(start, stop)
        seen: slice | Array = part
        delay, position = (test.delay, test.learned + start) if test else (0, 0)
        if ahead := min(delay, stop - start):
            later = np.arange(start + delay, min(stop + delay, len(answers)))
            seen = np.append(np.arange(start, start + ahead), later)
        out = answers[seen] if test else NO_ROWS
        weights = NO_WEIGHTS if batch.weights is None else batch.weights[part]
        told = NO_ROWS if served is None else served[part]
        inputs = rows_of(batch.table, seen, self.schema.count)
        call = ManyRows(inputs, out, batch.Y[part], weights, told)
        with self._locks.queue, self._locks.lock:
            self.progress.begin(0, stop - start, ahead, ahead, delay, position)
            try:
                while status := self._learn_call(self.network.machine.for_learning, call.address):
                    self._attend(status, lesson.restart, batch, start + self.progress.done)
            finally:
                if batch.table.news:
                    with uninterrupted():
                        batch.table.commit(start + self.progress.done)
        if ahead:
            answers[seen] = out

    def _attend(self, status: int, restart: Restart, batch: Batch | None, row: int) -> None:
        """Do what the loop stopped for before this row, or raise the error that it met."""
        if status == SURVEY and 0 < self.restart_at <= self.ring.count:
            restart(self)
            return
        with uninterrupted():
            if status == SURVEY:
                stream_rows.survey_stream(self)
                change.follow_fall(self)
            elif status == ALARM:
                change.follow_alarm(self)
            elif status == NEEDS_UNIT:
                assert batch and isinstance(self.targets, Labels)
                self.add_class(self.targets.with_unit(batch.new_labels[row], batch.label_dtype))
                stream_rows.weigh(self)
            elif status == NEEDS_PAST:
                parts = self.network, self.scaler, self.intervals
                self.past.renew(*parts, self.weighted, self.delay)
            elif status == NEEDS_ROOM:
                self.make_room()
            elif self.network.resume(row):
                forget_evicted(self)

    def restart(self, learn: Callable[["Model", Batch], None], last_at: int) -> None:
        """Start a young stream afresh, as from a table of its rows, until it has `last_at`.

        `learn` gives a draft of the model its network.
        """
        ring, keys = self.ring, Keys(self.schema, (), self.targets, self.keys.most)
        draft = Model(self.schema, self.targets, self.options, keys)
        draft.class_weight = self.class_weight
        batch, has_weight = ring.batch(ring.latest(ring.count)), stream_rows.weigh(self).any()
        if has_weight:
            learn(draft, survey_table(draft, batch, in_order=True))
        with uninterrupted():
            if has_weight:
                self.scaler.restore(draft.scaler.state())
                self.sharpness = draft.sharpness
                self.adopt(draft.network)
            self.restart_at = 2 * ring.count * (ring.count < last_at)
            self.set_replay(ring.given_rate)
            self.drift.calm_down()
            stream_rows.schedule(self)

    # Saving: docs/file-format.md describes these values.

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """Unless for a `checkpoint`, it holds no row, and no category too rare to count."""
        with self.held():
            network = self.network.state()
            held = None if checkpoint else held_codes(self, counting_only=True)
            if not checkpoint and self.options.is_additive:
                network["states"][0] = without_rare_categories(network["states"][0])
            monitor = {name: getattr(self, name).state(checkpoint) for name in _WATCHERS}
            return {
                "columns": state_of(self.schema, held),
                "target_kind": next(name for name in KINDS if type(self.targets) is KINDS[name]),
                "targets": self.targets.state(),
                "births": self.births.copy(),
                "logits": [self.sharpness, self.midpoint],
                "scaler": self.scaler.state(),
                "scaler_options": self.options._asdict(),
                "class_weight": self.class_weight,
                "delay": self.delay,
                "keys": self.keys.state(checkpoint),
                "network": network,
                **{name: getattr(self, name) for name in _COUNTS},
                "replay": self.ring.state(checkpoint),
                "drift": self.drift.state(),
                "past": self.past.state(checkpoint),
                "monitor": monitor if self.is_watched else None,
            }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Model":
        """The state may come from a file, so every size that compiled code trusts is checked."""
        schema, network = schema_of(state["columns"]), Engine.from_state(state["network"])
        targets: Targets = KINDS[state["target_kind"]](**state["targets"])
        options = ScalerOptions(**state["scaler_options"])
        model = cls(schema, targets, options, Keys.from_state(schema, targets, state["keys"]))
        expected = (model.scaler.width, max(targets.units, 1), options.dtype)
        if (network.inputs, network.layers[-1].units, network.dtype.name) != expected:
            raise ValueError("the network does not fit the columns and targets")
        model.adopt(network)
        check_class_weight(state["class_weight"])
        model.class_weight, rate = state["class_weight"], state["replay"]["rate"]
        model.set_delay(state["delay"] and integer("delay", state["delay"], 0))
        for name in _COUNTS:
            setattr(model, name, integer(name, state[name], 0))
        model.births[:] = restored("births", state["births"], model.births)
        model.sharpness, model.midpoint = (number("the logits' line", x) for x in state["logits"])
        model.scaler.restore(state["scaler"])
        model.drift.restore(state["drift"])
        model.past.restore_beside(network, model.scaler, model.intervals, state["past"])
        model.set_replay(rate and number("the replay's rate", rate, highest=MOST_RATE))
        model.ring.restore(state["replay"])
        schema.add_tags(model.ring.rows[: model.ring.count])
        classes = model.scaler.classes(model.ring.Y(np.arange(model.ring.count)))
        if ((classes < 0) | (classes >= len(model.scaler.weight_factors))).any():
            raise ValueError("a kept row has an unknown label")
        for name in _WATCHERS if state["monitor"] else ():
            getattr(model, name).restore(state["monitor"][name])
        return model
