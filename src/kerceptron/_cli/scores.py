"""Errors over rows that are not kept, in memory that does not grow."""

from typing import Any

import numpy as np

from kerceptron._cli.columns.rows import Reader, Rows
from kerceptron._cli.messages import counted
from kerceptron._description import Array

_POINTS = 64  # a curve has up to twice as many


class Score:
    """The per cent wrong or the RMSE, in all and along the rows. Every row counts the same."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self.rows = reader, 0
        self._sums, self._span = np.zeros(2 * _POINTS), 1  # of the losses, over spans of rows

    def add(self, rows: Rows, predicted: Array) -> None:
        y, predicted = rows.y[rows.labelled], predicted[rows.labelled]
        if not len(y):
            return
        if self._reader.classes is not None:
            losses = y != predicted
        elif y.size != predicted.size:
            raise ValueError(
                f"the model has {counted(predicted[0].size, 'output')}: give a --target for each"
            )
        else:
            with np.errstate(over="ignore"):
                losses = np.mean((y.reshape(len(y), -1) - predicted.reshape(len(y), -1)) ** 2, 1)
        while self.rows + len(y) > self._span * len(self._sums):
            self._sums = np.concatenate([self._sums.reshape(-1, 2).sum(axis=1), np.zeros(_POINTS)])
            self._span *= 2
        spans = np.arange(self.rows, self.rows + len(y)) // self._span
        self._sums += np.bincount(spans, losses, len(self._sums))
        self.rows += len(y)

    def _error(self, mean_loss: Any) -> Any:
        return np.sqrt(mean_loss) if self._reader.classes is None else 100 * mean_loss

    def __str__(self) -> str:
        error = self._error(self._sums.sum() / max(self.rows, 1))
        return f"RMSE {error:.5g}" if self._reader.classes is None else f"{error:.2f}% wrong"

    def curve(self) -> tuple[Array, Array, Array]:
        """The rows seen, the error over all of them, and the error over the last twentieth."""
        spans = -(-self.rows // self._span)
        seen = np.minimum(np.arange(spans + 1) * self._span, self.rows)
        total = np.concatenate([[0], np.cumsum(self._sums[:spans])])
        back = np.maximum(np.arange(1, spans + 1) - max(1, spans // 20), 0)
        recent = (total[1:] - total[back]) / (seen[1:] - seen[back])
        return seen[1:], self._error(total[1:] / seen[1:]), self._error(recent)
