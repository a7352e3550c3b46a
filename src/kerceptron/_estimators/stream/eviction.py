"""Which categories a model holds, and how all its parts forget those that lose their place."""

import numpy as np

from kerceptron._core.additive import LEAST_USES
from kerceptron._description import Array
from kerceptron._estimators.pipeline import Pipeline


def held_codes(pipeline: Pipeline, counting_only: bool = False) -> dict[int, Array]:
    """The categories that the network or the keys know, by column; or only those that count."""
    if not pipeline.columns.is_additive:
        return {}
    held = pipeline.network.held_codes(LEAST_USES * counting_only)
    for j, codes in pipeline.keys.held_codes(counting_only).items():
        held[j] = np.union1d(held[j], codes)
    return held


def forget_evicted(pipeline: Pipeline) -> None:
    """The keys and the ring lose the categories that the network lost. The columns follow."""
    held = pipeline.network.held_codes()
    pipeline.keys.keep_only(held)
    pipeline.replay.keep_only(held)
    pipeline.has_evicted = True


def free_codes(pipeline: Pipeline) -> None:
    """Only between calls, since a call's later rows still carry the old codes."""
    with pipeline.locks.queue, pipeline.locks.lock:
        pipeline.columns.keep_only(held_codes(pipeline))
        pipeline.has_evicted = False
