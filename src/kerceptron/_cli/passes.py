"""Teaching a model a table: the streamed passes, and a fit to the first rows."""

import math
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from kerceptron._cli import signals
from kerceptron._cli.checkpoints import Checkpoints
from kerceptron._cli.columns.rows import Reader, Rows
from kerceptron._cli.messages import counted, listed, say, warn
from kerceptron._cli.output import advance, progress_bar
from kerceptron._cli.scores import Score
from kerceptron._description import Array
from kerceptron._model import Backtest

# Rows within both limits are kept in memory, and the estimator's `fit` learns them afresh.
SMALL_ROWS, SMALL_CELLS = 100_000, 10_000_000
_REFITS = (
    "the file is small, so a fit of several passes follows, and the saved model is usually better "
    "than the error below; --passes 1 leaves it out"
)


class OrderWatch:
    def __init__(self, reader: Reader) -> None:
        self._table, self._are_classes = reader.table, reader.classes is not None
        self._last: list[Array] = []
        self._rises = self._falls = 0
        self._counts: Counter[Any] = Counter()

    def add(self, y: Array) -> None:
        y = y if y.ndim == 1 else y[:, 0]
        joined = np.concatenate([*self._last, y])
        self._last = [y[-1:]]
        if self._are_classes:  # labels need have no order, so every change counts as a rise
            self._rises += int(np.count_nonzero(joined[1:] != joined[:-1]))
            self._counts.update(y.tolist())
        else:
            self._rises += int(np.count_nonzero(joined[1:] > joined[:-1]))
            self._falls += int(np.count_nonzero(joined[1:] < joined[:-1]))
        if self._looks_sorted():
            source, is_stream = self._table.source, self._table.is_stream
            fix = "train on a file, which is shuffled" if is_stream else "pass --no-keep-order"
            self._table.warn_once(
                "sorted",
                f"{source} looks sorted by its target, so the model will favour the last rows and "
                f"the running error will flatter it: {fix}",
            )

    def _looks_sorted(self) -> bool:
        changes = self._rises + self._falls
        if not self._are_classes:
            return changes >= 10 and min(self._rises, self._falls) <= changes / 100
        rows = self._counts.total()
        by_chance = rows - sum(count**2 for count in self._counts.values()) / max(rows, 1)
        return bool(by_chance >= 10 and changes <= by_chance / 10)


def _cut(rows: Rows, done: int, every: int | None) -> Iterator[Rows]:
    """Parts that end wherever a checkpoint is due."""
    start = 0
    while start < len(rows.y):
        stop = start + (every - (done + start) % every if every else len(rows.y))
        yield rows.take(slice(start, stop))
        start = stop


class Training:
    def __init__(self, reader: Reader, saver: Checkpoints, options: Namespace) -> None:
        self.reader, self.saver, self.options = reader, saver, options
        self.shuffles = not (options.keep_order or reader.table.is_stream)
        may_refit = self.shuffles and not options.resume and options.passes != 1
        self.kept: list[Rows] | None = [] if may_refit else None
        self._groups = reader.table.find_all("--groups", [options.groups] * bool(options.groups))
        if self._groups and not may_refit:
            raise ValueError(
                "--groups is for the fit of a shuffled file, and this run only streams"
            )
        self._cells = 0  # of the rows kept
        self.order = None if self.shuffles else OrderWatch(reader)
        self.report: Any = None  # of the first pass
        self._late = Backtest(options.delay or 0)
        self._fair_errors: dict[str, Any] | None = None  # those of the fit
        self._read = 0  # rows with a target
        self._waiting: Rows | None = None
        self._placeholders = 0 if options.resume else 1 + self._late.delay  # predictions to come

    def _learn(self, rows: Rows, score: Score, more: bool = True) -> None:
        """Under --delay, the last rows wait for their labels until `more` rows come."""
        saver, late = self.saver, self._late
        joined = Rows.joined([self._waiting, rows]) if self._waiting else rows
        with signals.held():
            learner, late.more = saver.model.__kerceptron_learner__(), more
            answers = learner.backtest(joined.X, joined.y, joined.weights, late, chances=False)
            saver.rows += len(joined.y) - (waiting := len(late.waiting))
        self._waiting = joined.take(slice(-waiting, None)) if waiting else None
        unscored = min(self._placeholders, len(answers))
        self._placeholders -= unscored
        score.add(rows.take(slice(unscored, None)), answers[unscored:])
        every = self.options.checkpoint_every
        if every and saver.rows and saver.rows % every == 0:
            saver.save()

    def _watch(self, rows: Rows) -> None:
        if self.kept is not None:
            self.kept.append(rows)
            self._cells += getattr(rows.X, "nnz", math.prod(rows.X.shape))
            if self.saver.rows > SMALL_ROWS or self._cells > SMALL_CELLS:
                self.refit(self.kept, "auto")  # the stream goes on from a good start
                self.kept = None
        if self.order is not None:
            self.order.add(rows.y)

    def _batches(self, shuffle: int | None, score: Score) -> Iterator[Rows]:
        """However the reading ends, the rows that still wait for their labels are learned."""
        try:
            yield from self.reader.rows(shuffle, self._groups, learning=True)
        except (Exception, KeyboardInterrupt):
            self._flush(score)
            raise
        self._flush(score)

    def _flush(self, score: Score) -> None:
        if self._waiting:
            self._learn(self._waiting.take(slice(0)), score, more=False)

    def one_pass(self, number: int) -> Score:
        options, table, score = self.options, self.reader.table, Score(self.reader)
        shuffle = options.seed + (number << 32) if self.shuffles else None
        title = f"pass {number + 1}" if (options.passes or 1) > 1 else "learning"
        read, before = 0, self.saver.rows
        with progress_bar(title, table.length, options.quiet) as bar:
            for batch in self._batches(shuffle, score):
                rows = batch if batch.labelled.all() else batch.take(batch.labelled)
                for part in _cut(rows, self._read - self._late.delay, options.checkpoint_every):
                    self._read += len(part.y)
                    self._learn(part, score)
                    self._watch(part)
                read += len(batch.y)
                advance(bar, len(batch.y), str(score))
            bar.total = table.length = read
        if (learned := self.saver.rows - before) == 0:
            raise ValueError(f"{table.source} has no rows with a target")
        if number == 0 and learned < read:
            warn(f"skipped {counted(read - learned, 'row')} without a target")
        self.order = None
        return score

    def refit(self, kept: list[Rows], passes: int | str) -> None:
        """A new model replaces the streamed one only once it is finished."""
        from sklearn.base import clone

        rows = Rows.joined(kept)
        rows = rows.take(np.argsort(rows.numbers))  # so that an order in time shows
        model = clone(self.saver.model).set_params(max_iter=passes)
        self.saver.model = model.fit(
            rows.X, rows.y, rows.weights, groups=next(iter(rows.copied), None)
        )
        self._fair_errors = self._intervals().held_errors()

    def _intervals(self) -> Any:
        return self.saver.model.__kerceptron_learner__().model.intervals

    def run(self) -> Score:
        """The score of the first pass, the only one in which every row is new to the model."""
        score = self.one_pass(0)
        self.report, classes = self.saver.model.stream_report_, self.reader.classes
        if classes is not None and len(classes.known) == 1:
            warn(f"every row has the class {listed(classes.known.values)}: is --target right?")
        if self.kept is not None and score.rows:
            if not self.options.quiet:
                say(_REFITS)
            self.refit(self.kept, self.options.passes or "auto")
        else:
            for number in range(1, self.options.passes or 1):
                self.one_pass(number)
            if self._fair_errors:  # a shuffled stream cannot judge new groups, or later rows
                self._intervals().take_errors(self._fair_errors)
        return score
