"""What a new MLK model compiles before it learns, so that no later answer or save must wait."""

import functools
from typing import Any

import numpy as np

from kerceptron._core import loops
from kerceptron._description import FLOAT64
from kerceptron._jit.ahead import compile_together
from kerceptron._model import answering, batch, explaining, learning, measuring, scaler, survey
from kerceptron._network.slices import thread_count


@functools.cache
def compile_loops(dtype: np.dtype[Any], whole_table: bool) -> None:
    """Each of two cores gets about half of the work."""
    here = [(x, dtype) for x in (answering.answer_call, explaining.explain_rows)]
    there = [(x, dtype) for x in (loops.step_row, loops.forward_rows)]
    small = [(x, FLOAT64) for x in (batch.point, measuring.measure_sorted, survey.follow_scales)]
    small += [(x, dtype) for x in (scaler.scale_rows, loops.predict_rows)]
    if whole_table:
        here += [*small, (loops.learn_rows, dtype)]
    else:
        here, there = [*here, (learning.learn_call, dtype)], there + small
    compile_together(*((here, there) if thread_count(-1) > 1 else (here + there, [])))
