"""Single rows through a pipeline, in arrays that are used again, for River.

For one row, making the arrays would take longer than all of the arithmetic.
"""

from typing import Any

import numpy as np

from kerceptron._core import loops, scaling
from kerceptron._estimators.pipeline import Pipeline
from kerceptron._estimators.scaler import _NO_TARGETS, _NO_UNITS, _NO_WEIGHTS, Scaler


class Lane:
    """The rows are checked already, and the caller holds the pipeline's lock."""

    _scaler: Scaler | None = None  # the one that the arrays fit

    def __reduce__(self) -> tuple[Any, ...]:
        return Lane, ()

    def _enter(self, pipeline: Pipeline, row: Any) -> Scaler:
        if (scaler := pipeline.scaler) is not self._scaler:
            columns, units = pipeline.columns, pipeline.targets.units
            self._X, self._Y = np.empty((1, columns.count)), np.empty((1, 1))
            self._weights, self._units = np.empty(1), np.empty((1, 2, 1))
            self._scaled = np.empty((1, columns.width + 2 * units), scaler.dtype)
            parts = np.split(self._scaled, [columns.width, -units], axis=1)
            self._inputs, self._targets, self._outputs = parts
            self._scaler = scaler
        self._X[0] = row
        self._scaled.fill(0)
        return scaler

    def predict(self, pipeline: Pipeline, row: Any) -> list[float]:
        """The network's outputs, in scaled units."""
        scaler, machine = self._enter(pipeline, row), pipeline.network._machine
        assert machine is not None
        dtype, inputs, outputs = scaler.dtype, self._inputs, self._outputs
        scale = scaling.scale_rows[dtype]
        scale(scaler._address, self._X, _NO_TARGETS, _NO_WEIGHTS, inputs, inputs, _NO_UNITS)
        # It cannot fail, because scaled inputs are finite.
        loops.predict_rows[dtype](machine.address, inputs, outputs, len(machine.layers), True)
        return outputs.tolist()[0]

    def learn(self, pipeline: Pipeline, row: Any, target: float, weight: float) -> bool:
        """Returns False, having changed nothing, if the network needs room or would diverge."""
        scaler, machine = self._enter(pipeline, row), pipeline.network._machine
        assert machine is not None
        dtype, inputs, targets, weights = scaler.dtype, self._inputs, self._targets, self._weights
        self._Y[0, 0], weights[0] = target, weight
        before, steps = scaler.state(), machine.net.rows_seen
        try:
            scale = scaling.scale_rows[dtype]
            scale(scaler._address, self._X, self._Y, weights, inputs, targets, self._units)
            loops.learn_rows[dtype](machine.address, inputs, targets, weights, self._outputs)
        finally:
            if not (is_learned := machine.net.rows_seen > steps):
                scaler.restore(before)
        return is_learned
