"""Noticing rows that are sorted by their target, where they cannot be shuffled."""

from collections import Counter
from typing import Any

import numpy as np

from kerceptron._cli.columns.schema import Schema
from kerceptron._description import Array


class OrderWatch:
    def __init__(self, schema: Schema) -> None:
        self._table, self._are_classes = schema.table, schema.classes is not None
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
