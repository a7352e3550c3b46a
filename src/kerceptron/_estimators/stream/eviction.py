"""Which categories a model holds, and how all its parts forget those that lose their place."""

import numpy as np

from kerceptron._core.additive import LEAST_USES
from kerceptron._description import Array
from kerceptron._estimators.fitted_state import FittedState


def held_codes(fitted: FittedState, counting_only: bool = False) -> dict[int, Array]:
    """The categories that the network or the keys know, by column; or only those that count."""
    if not fitted.columns.is_additive:
        return {}
    held = fitted.network.held_codes(LEAST_USES * counting_only)
    for j, codes in fitted.keys.held_codes(counting_only).items():
        held[j] = np.union1d(held[j], codes)
    return held


def forget_evicted(fitted: FittedState) -> None:
    """The keys and the ring lose the categories that the network lost. The columns follow."""
    held = fitted.network.held_codes()
    fitted.keys.keep_only(held)
    fitted.replay.keep_only(held)
    fitted.has_evicted = True


def free_codes(fitted: FittedState) -> None:
    """Only between calls, since a call's later rows still carry the old codes."""
    with fitted.locks.queue, fitted.locks.lock:
        fitted.columns.keep_only(held_codes(fitted))
        fitted.has_evicted = False
