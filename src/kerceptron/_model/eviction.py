"""Which categories a model holds, and how all its parts forget those that lose their place."""

import numpy as np
from numba import types

from kerceptron._core.counting import each
from kerceptron._core.jit import entry_point, inlined
from kerceptron._core.layout import Net, find_net
from kerceptron._core.slots import category_key, find
from kerceptron._core.views import length
from kerceptron._description import Array
from kerceptron._model.keys import PLACES
from kerceptron._model.parts import Parts, find_workspace
from kerceptron._network.additive import remove_keys


def held_codes(parts: Parts, counting_only: bool = False) -> dict[int, Array]:
    """The categories that the network or the keys know, by column; or only those that count."""
    if not parts.columns.is_additive:
        return {}
    held = parts.network.held_codes(counting_only)
    for j, codes in parts.keys.held_codes(counting_only).items():
        held[j] = np.append(held[j], codes)
    return held


@inlined
def _is_lost(net: Net, column: int, code: int) -> bool:
    return code >= 0 and find(net.layers[0].slots, category_key(column, code)) < 0


@entry_point(lambda real: (types.int64, real, types.int64))
def _mark_lost(address: int, like: float, net_address: int) -> int:
    """The ring's cells lose their codes, and the keys get uses of −1. Returns how many keys do."""
    work, net, lost = find_workspace(address, like), find_net(net_address, like), 0
    keys, ring, categories = work.keys, work.ring, work.scaler.category_columns
    for slot in range(keys.slots.used):
        code, k = divmod(keys.slots.keys[slot], PLACES)
        if (
            k < length(keys.columns)
            and keys.is_category[k]
            and _is_lost(net, keys.columns[k], code)
        ):
            keys.slots.uses[slot] = -1
            lost += 1
    for age in range(ring.count):
        cells = ring.rows[(ring.oldest + age) % length(ring.rows)]
        for c in each(length(categories)):
            j = categories[c]
            if cells[j] >= 0 and _is_lost(net, j, int(cells[j])):
                cells[j] -= np.floor(cells[j]) + 1
    return lost


def forget_evicted(parts: Parts) -> None:
    """The keys and the ring lose the categories that the network lost: others may get the codes."""
    if _mark_lost[parts.scaler.dtype](parts.address, 0.0, parts.network.machine.address):
        remove_keys(parts.keys.slots, parts.keys.records, 0)
    parts.has_evicted = True


def free_codes(parts: Parts) -> None:
    """Only between calls, since a call's later rows still carry the old codes."""
    parts.columns.keep_only(held_codes(parts))
    parts.has_evicted = False
