"""Where `fit` gets its rows: from a table in memory here, and from partitions in `_dask`."""

from typing import Any, Protocol

import numpy as np

from kerceptron._estimators.passes import Passes
from kerceptron._estimators.scaled_rows import ScaledRows
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.sources import as_source
from kerceptron._inputs.targets import Targets
from kerceptron._model import Model, table_survey
from kerceptron._model.batch import Batch, Task, first_batch


class Supply(Protocol):
    """`fit` calls these in order."""

    def survey(self, task: Task) -> tuple[Columns, Targets]:
        """Check every row."""

    def measure(self, fitted: Model, rng: np.random.Generator) -> Batch:
        """Give it its scales, its keys and its count of rows. Returns the rows, or a sample."""

    def passes(self, rows: ScaledRows, shuffler: np.random.Generator | None) -> Passes:
        """Over all rows, of which `measure` gave these."""


class InMemory:
    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._given = as_source(X), y, sample_weight

    def survey(self, task: Task) -> tuple[Columns, Targets]:
        columns, targets, self._batch = first_batch(task, *self._given, whole_table=True)
        return columns, targets

    def measure(self, fitted: Model, rng: np.random.Generator) -> Batch:
        fitted.learned = len(self._batch.Y)
        return table_survey.measure(fitted, self._batch, in_order=False)

    def passes(self, rows: ScaledRows, shuffler: np.random.Generator | None) -> Passes:
        return Passes(rows, shuffler)
