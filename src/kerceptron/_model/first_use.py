"""What a new MLK model compiles before it learns, so that no later answer or save must wait."""

import functools
from typing import Any

import numpy as np

from kerceptron._core import loops
from kerceptron._description import FLOAT64
from kerceptron._jit.beside import compiling_beside
from kerceptron._model import answering, batch, explaining, learning, measuring, scaler, survey
from kerceptron._network.slices import thread_count


@functools.cache
def compile_loops(dtype: np.dtype[Any], whole_table: bool) -> None:
    """The network's loops take about as long as the model's, so each of two cores has one lot."""
    of_network = [loops.step_row, loops.forward_rows, loops.predict_rows]
    of_model = [answering.answer_call, explaining.explain_rows]
    of_network += [loops.learn_rows] if whole_table else [explaining.explain_rows]
    of_model = of_model if whole_table else [learning.learn_call, answering.answer_call]
    beside = [(entry, dtype) for entry in of_network]
    own = [(entry, dtype) for entry in (*of_model, scaler.scale_rows)]
    own += [(x, FLOAT64) for x in (batch.point, measuring.measure_sorted, survey.follow_scales)]
    if all(entry.is_ready(each) for entry, each in beside + own):
        return
    with compiling_beside(beside if thread_count(-1) > 1 else ()):
        for entry, each in own:
            entry[each]
    for entry, each in beside:
        entry[each]
