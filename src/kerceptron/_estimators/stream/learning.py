"""Learning a call's rows in order: run the loop, and do what it stops for."""

import bisect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kerceptron._core import codes
from kerceptron._core.stream_state import ANSWER
from kerceptron._description import Array
from kerceptron._estimators.batch import Batch
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.stream import answering, change, eviction, growth, survey
from kerceptron._estimators.stream.answering import FEW_ROWS
from kerceptron._estimators.stream.calls import NO_ROWS, NO_WEIGHTS, ManyRows, rows_of
from kerceptron._estimators.stream.delay import Delay
from kerceptron._inputs.reading import reader_of
from kerceptron._inputs.targets import Labels
from kerceptron._network.slices import slices
from kerceptron._system.locks import uninterrupted


class LearningCall(NamedTuple):
    """A call that learns."""

    batch: Batch
    restart: survey.Restart
    late: Delay | None = None  # with one, each row is answered that long before it is learned
    served: Array | None = None  # what was answered elsewhere, by unit
    advance: Callable[[int], Any] | None = None


def learn(fitted: FittedState, work: LearningCall) -> Array:
    """Returns the answers by unit, which are 0 while nothing has been learned.

    The caller holds `locks.learners`.
    """
    batch, late = work.batch, work.late
    count = stop = len(batch.Y)
    answers, changes = NO_ROWS, batch.table.changes
    if late:
        answers = np.zeros((count, max(fitted.targets.units + len(batch.new_labels), 1)))
        stop = max(count - late.rows, 0) if late.more else count
        if late.waiting < min(late.rows, count) and fitted.weighted:
            first = slice(late.waiting, late.rows)
            early = answering.answer(fitted, batch.table.select(first), ANSWER, True)[0]
            answers[first, : early.shape[1]] = early
    if stop <= FEW_ROWS and not changes:
        _learn_slice(fitted, work, 0, stop, answers)
    else:
        _learn_slices(fitted, work, stop, answers)
    if fitted.has_evicted:
        eviction.free_codes(fitted)
    if not late:
        return answers
    answered, late.waiting = late.waiting, count - stop
    return answers[answered:, : max(fitted.targets.units, 1)]


def learn_one(fitted: FittedState, x: Any, y: Any, restart: survey.Restart) -> bool:
    """`learn` for an ordinary row that brings nothing new. Returns whether the row was such."""
    locks = fitted.locks
    with locks.learners:
        row, target = fitted.taught, fitted.targets.encode_one(y)
        if target is None or target < fitted.scaler.lowest_target:
            return False
        if not reader_of(fitted.columns).fill(x, row.cells, learns=True):
            return False
        row.targets[0, 0] = target
        with locks.queue, locks.lock:
            fitted.progress.begin(0, 1, 0, 0)
            while status := fitted.run_learning(fitted.network.machine.for_learning, row.address):
                _attend(fitted, status, restart, None, 0)
        if fitted.has_evicted:
            eviction.free_codes(fitted)
    return True


def _learn_slices(fitted: FittedState, work: LearningCall, stop: int, answers: Array) -> None:
    changes, width = work.batch.table.changes, max(fitted.scaler.width, answers.shape[1], 1)
    cuts = sorted(changes)
    for part in slices(stop, fitted.network.machine.rows_per_slice(), width):
        inner = cuts[bisect.bisect_right(cuts, part.start) : bisect.bisect_left(cuts, part.stop)]
        for start, end in zip([part.start, *inner], [*inner, part.stop], strict=True):
            if start in changes:
                with fitted.locks.queue, fitted.locks.lock, uninterrupted():
                    growth.follow_columns(fitted, changes[start])
            _learn_slice(fitted, work, start, end, answers)
        if work.advance:
            work.advance(part.stop - part.start)


def _learn_slice(
    fitted: FittedState, work: LearningCall, start: int, stop: int, answers: Array
) -> None:
    """With a delay, the rows to be answered meanwhile follow the slice's own."""
    batch, late, served = work.batch, work.late, work.served
    part = seen = slice(start, stop)
    delay = min(late.rows, stop - start) if late else 0
    if late and delay:
        ahead = np.arange(start + late.rows, min(stop + late.rows, len(answers)))
        seen = np.append(np.arange(start, start + delay), ahead)  # type: ignore[assignment]
    out = answers[seen] if late else NO_ROWS
    weights = NO_WEIGHTS if batch.weights is None else batch.weights[part]
    told = NO_ROWS if served is None else served[part]
    inputs, progress = rows_of(batch.table, seen, fitted.columns.count), fitted.progress
    call = ManyRows(inputs, out, batch.Y[part], weights, told)
    with fitted.locks.queue, fitted.locks.lock:
        progress.begin(0, stop - start, delay, delay)
        if late:
            progress.sampling = answering.sampling(fitted, late.rows)
        while status := fitted.run_learning(fitted.network.machine.for_learning, call.address):
            _attend(fitted, status, work.restart, batch, start + progress.done)
    if delay:
        answers[seen] = out


def _attend(
    fitted: FittedState, status: int, restart: survey.Restart, batch: Batch | None, row: int
) -> None:
    """Do what the loop stopped for before this row, or raise the error that it met."""
    if status == codes.SURVEY:
        survey.survey(fitted, restart)
        return
    with uninterrupted():
        if status == codes.ALARM:
            change.judge_alarm(fitted)
        elif status == codes.NEEDS_UNIT:
            assert batch and isinstance(fitted.targets, Labels)
            labels = fitted.targets.with_unit(batch.new_labels[row], batch.label_dtype)
            growth.rearrange(fitted, targets=labels)
            survey.weigh(fitted)
        elif status == codes.NEEDS_KEYS:
            fitted.keys.make_room()
        elif fitted.network.resume(row):
            eviction.forget_evicted(fitted)
