"""A ring of the latest rows, for rehearsal and for surveys. They are raw, and scaled anew."""

from kerceptron._core.counting import each
from kerceptron._core.jit import compiled, inlined
from kerceptron._core.layout import Net
from kerceptron._core.linalg import fetch_row
from kerceptron._core.slots import mixed
from kerceptron._core.structs import IntegerMatrix, Integers, Matrix64, Struct, Vector64
from kerceptron._core.views import length


class Replay(Struct):
    rate: float  # rows rehearsed for each new one
    owed: float  # rehearsals that are due
    draws: int  # made so far; the next one depends on nothing else
    ring: Matrix64  # each row's values, and then its weight and its targets
    numbers: int  # how many values
    oldest: int  # the slot of the oldest row
    count: int
    live: int  # only so many of the latest rows hold: the others are from before a change

    # Sparse entries have a ring of their own, in which a row is never split.
    spans: IntegerMatrix  # each row's start and stop
    sparse_keys: Integers
    sparse_values: Vector64
    entries: int  # of all rows together
    most_entries: int  # a row may have a quarter of them, and the ring has that much to spare
    next_entry: int

    targets: Vector64  # of the row that was drawn last


@inlined
def _slot(replay: Replay, age_order: int) -> int:
    slot = replay.oldest + age_order
    return slot - length(replay.ring) if slot >= length(replay.ring) else slot


@inlined
def _drop_oldest(replay: Replay) -> None:
    if replay.most_entries:
        replay.entries -= replay.spans[replay.oldest, 1] - replay.spans[replay.oldest, 0]
    replay.oldest = _slot(replay, 1)
    replay.count -= 1


@inlined
def _store_entries(replay: Replay, net: Net) -> None:
    start, size = net.sparse_start, net.sparse_stop - net.sparse_start
    while replay.entries + size > replay.most_entries:
        _drop_oldest(replay)
    first = replay.next_entry if replay.next_entry + size <= length(replay.sparse_keys) else 0
    for k in range(size):
        replay.sparse_keys[first + k] = net.sparse_keys[start + k]
        replay.sparse_values[first + k] = net.sparse_values[start + k]
    replay.entries += size
    replay.next_entry = first + size
    span = replay.spans[_slot(replay, replay.count)]
    span[0] = first
    span[1] = replay.next_entry


@compiled
def store_row(replay: Replay, net: Net, values: Vector64, targets: Vector64, weight: float) -> None:
    """Keep the row that the network saw last, in the place of the oldest."""
    if 4 * (net.sparse_stop - net.sparse_start) > replay.most_entries:
        return
    if replay.count == length(replay.ring):
        _drop_oldest(replay)
    if replay.most_entries:
        _store_entries(replay, net)
    kept, numbers = replay.ring[_slot(replay, replay.count)], replay.numbers
    for j in range(numbers):
        kept[j] = values[j]
    kept[numbers] = weight
    for i in each(length(targets)):
        kept[numbers + 1 + i] = targets[i]
    replay.count += 1
    replay.live = min(replay.live + 1, replay.count)
    replay.owed += replay.rate


@inlined
def _drawn_slot(replay: Replay, new_rows: int) -> int:
    """The next draw, once so many more rows have come.

    Half of the draws fall on the latest quarter, since a stream's next rows are most like it.
    """
    uniform = (mixed(replay.draws + 1) >> 31) / 2.0**32
    live = min(replay.live + new_rows, length(replay.ring))
    return _slot(replay, replay.count + new_rows - 1 - int(uniform * uniform * live))


@compiled
def draw_row(replay: Replay, net: Net, values: Vector64) -> float:
    """Put the next draw in `values`, `replay.targets` and the net's entries. Returns its weight."""
    slot = _drawn_slot(replay, 0)
    kept, numbers = replay.ring[slot], replay.numbers
    if replay.most_entries:
        net.sparse_keys, net.sparse_values = replay.sparse_keys, replay.sparse_values
        net.sparse_start, net.sparse_stop = replay.spans[slot, 0], replay.spans[slot, 1]
    for j in range(numbers):
        values[j] = kept[j]
    for i in each(length(replay.targets)):
        replay.targets[i] = kept[numbers + 1 + i]
    return kept[numbers]


@compiled
def end_draw(replay: Replay) -> None:
    """The ring outgrows the caches, so the next draw is fetched."""
    replay.draws += 1
    replay.owed -= 1.0
    slot = _drawn_slot(replay, int(replay.owed < 1) + int(replay.owed + replay.rate < 1))
    fetch_row(replay.ring[min(slot, length(replay.ring) - 1)])
