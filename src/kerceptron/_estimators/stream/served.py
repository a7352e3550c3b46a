"""What is kept of the service: the levels, the answers that wait, and the rows that have come."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._core import levels, served
from kerceptron._core.stream_state import LEVELS
from kerceptron._core.structs import padded_zeros, restored
from kerceptron._description import integer
from kerceptron._inputs.values import FLOAT64

MOST_WAITING, _WAITING_CELLS = 1 << 16, 1 << 21
FILTER_WORDS = 1 << 19


class Levels(levels.Levels):
    def __init__(self, units: int, keys: int) -> None:
        super().__init__()
        self.rates = np.array(levels.RATES)
        self.count = 2 * (len(self.rates) + keys) + (keys > 0)
        self.recent = np.zeros((units, 2 * len(self.rates)))
        for name in ("gains", "agreements", "spare"):
            setattr(self, name, padded_zeros(FLOAT64, self.count + 1))
        self.products = padded_zeros(FLOAT64, self.count + 1, self.count + 1)

    def take_over(self, old: "Levels", has_same_keys: bool) -> None:
        """The levels of other keys must earn their gains anew."""
        recent = np.pad(old.recent, [(0, len(self.recent) - len(old.recent)), (0, 0)])
        self.restore((old if has_same_keys else self).state() | {"recent": recent})


class Waiting(served.Waiting):
    def __init__(self, units: int, levels: int) -> None:
        super().__init__()
        self.shape = max(units, 1), LEVELS + levels
        cells = self.shape[0] * self.shape[1]
        size = min(MOST_WAITING, 1 << (_WAITING_CELLS // cells).bit_length() - 1)
        # The system gives memory to these zeros only as they are written.
        self.answers = np.zeros((size, cells))
        self.links = padded_zeros(np.int64, size * (served.ASKED + served.WAYS)).reshape(size, -1)
        self.heads = np.zeros(size, np.int64)

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """From the oldest answer on. Only a checkpoint holds any."""
        links = self.links[: self.turns if checkpoint and self.count else 0]
        places = np.flatnonzero(links[:, served.ASKED :].any(axis=1))
        places = places[np.argsort(links[places, served.LEARNED], kind="stable")]
        answers = self.answers[places].reshape(len(places), *self.shape)
        links = np.delete(links[places], [served.BEFORE, served.AFTER], axis=1)
        return {
            "places": places,
            "links": links,
            "answers": answers,
            "turns": self.turns * checkpoint,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """The state may come from a file, so the lists are linked afresh."""
        places, links = state["places"], np.insert(state["links"], [served.BEFORE] * 2, 0, axis=1)
        if len(np.unique(places)) < len(places) or (links < 0).any():
            raise ValueError("the waiting answers are not in order")
        like = np.empty((len(places), *self.shape))
        self.answers[places] = restored("the answers", state["answers"], like).reshape(
            -1, like[:1].size or self.answers.shape[1]
        )
        self.links[places] = links
        self.turns, self.count = integer("turns", state["turns"], 0), len(places)
        buckets = links[:, served.FINGERPRINT] & (len(self.heads) - 1)
        order = np.argsort(buckets, kind="stable")
        used, firsts, sizes = np.unique(buckets[order], return_index=True, return_counts=True)
        places, following = places[order], np.arange(1, len(places) + 1)
        following[firsts + sizes - 1] = firsts
        self.heads[used] = places[firsts] + 1
        self.links[places, served.AFTER] = places[following]
        self.links[places[following], served.BEFORE] = places

    def take_over(self, old: "Waiting", has_same_keys: bool) -> None:
        """Keep the latest answers. They gave a new class nothing, and had no level of a new key."""
        state, size = old.state(), len(self.links)
        earlier = state["answers"][-size:, :, : self.shape[1] if has_same_keys else LEVELS]
        answers = np.zeros((len(earlier), *self.shape))
        answers[:, : earlier.shape[1], : earlier.shape[2]] = earlier
        places = np.arange(len(answers))
        links = state["links"][-size:]
        self.restore({"places": places, "links": links, "answers": answers, "turns": len(places)})


class Repeats(served.Repeats):
    def __init__(self) -> None:
        super().__init__()
        self.words = np.zeros(FILTER_WORDS, np.int64)

    def state(self, checkpoint: bool = True) -> dict[str, Any]:
        """Only a checkpoint tells which rows have come."""
        places = np.flatnonzero(self.words[: FILTER_WORDS * checkpoint])
        added = self.added * checkpoint
        return {"places": places, "words": self.words[places], "added": added, "is_on": self.is_on}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.words[state["places"]] = state["words"]
        self.added, self.is_on = (integer(name, state[name], 0) for name in ("added", "is_on"))
