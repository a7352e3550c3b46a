"""From a target's cells to the classes that they name."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kerceptron._cli.columns.fields import Field
from kerceptron._cli.readers.table import factorized
from kerceptron._description import Array
from kerceptron._inputs.targets import MOST_CLASSES
from kerceptron._inputs.vocabulary import UNSEEN, Vocabulary


def _array(labels: list[Any], has_own_type: bool) -> Array:
    """Of objects where NumPy would round a whole number."""
    if has_own_type and np.array(labels).tolist() == labels:
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


class Classes:
    def __init__(self, labels: Iterable[Any], folds_case: bool) -> None:
        self.known = Vocabulary(labels, folds_case=folds_case)

    def code(self, target: Field, text: str, learning: bool = False) -> int:
        known = self.known
        if text in known.cells or not known.values or isinstance(known.values[0], str):
            forms = [text, target.format.word(text)]
        else:
            forms = [target.format.standard(text)]
        codes = map(known.find_to_learn if learning else known.find, filter(None, forms))
        return next((code for code in codes if code != UNSEEN), UNSEEN)

    def read(self, target: Field, cells: Any, rows: Array, learning: bool) -> tuple[Array, Array]:
        """The labels, and which rows have one. When `learning`, a new label becomes a class."""
        texts, places = factorized(cells)
        labels: list[Any] = []
        for place, text in enumerate(texts):
            if text not in self.known.cells and target.format.word(text) is None:
                labels.append(None)
                continue
            code = self.code(target, text, learning)
            if code == UNSEEN and learning:
                code = self._add(target, text, rows[np.argmax(places == place)])
            labels.append(text if code == UNSEEN else self.known.values[code])
        labelled = np.array([label is not None for label in labels])
        example = self.known.values[0] if self.known.values else ""
        filled = [example if label is None else label for label in labels]
        y = _array(filled, learning and isinstance(example, int | float))
        return y[places], labelled[places]

    def _add(self, target: Field, text: str, row: int) -> int:
        known, number = self.known, target.table.spelling.number(text)
        kind = type(known.values[0]) if known.values else str
        if len(known) >= MOST_CLASSES:
            problem = f"there are more than {MOST_CLASSES:,} classes, which is the limit"
        elif kind is str:
            return known.add(text)
        elif kind in (int, float) and number is not None and number % 1 == 0:
            return known.add(kind(number))
        else:
            problem = f"{text[:60]!r} is not a whole number, as the classes so far are"
        raise target.table.refuse_cell(row, target.column, f"{problem}: see --task")
