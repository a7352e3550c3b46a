"""The keys' statistics and the levels as they stand, after the files of those names in `_model`."""

import numpy as np

from kerceptron._columns.vocabulary import LOTS, Vocabulary
from kerceptron._core.codes import NUMBERS
from kerceptron._description import Array
from kerceptron._model import Model
from kerceptron._model.fingerprints import TAGS, VALUE_TAGS
from kerceptron._model.keys import FOLDS, LARGEST_ID, NO_VALUE, PLACES, SHRINK
from kerceptron._model.levels import COMMON, COPY, ERRORS, FADE, LEAST_SHARE, RECENT, TARGETS
from kerceptron._model.scaler import FLOOR
from kerceptron._onnx.graph import Tensor, side_by_side


def _gather(table: Array, places: Tensor) -> Tensor:
    return places.graph.node("Gather", np.ascontiguousarray(table), places)


def _integer(number: int) -> Array:
    return np.array(number, np.int64)


def _place(value: Tensor, values: Array) -> Tensor:
    """From 1 on among the `values`, and otherwise 0."""
    return value.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_int64s=[2 * NO_VALUE, *values.tolist()],  # the list may not be empty
        values_int64s=list(range(len(values) + 1)),
        default_int64=0,
    )


def _value_tags(vocabulary: Vocabulary, codes: Array) -> Array:
    """Of their cells, after a 0 for place 0."""
    cells = [vocabulary.cells[vocabulary.values[code]] if code >= 0 else 0 for code in codes]
    return (np.modf([0.0, *cells])[0] * VALUE_TAGS).astype(np.int64)


class Lookup:
    """For each of a row's keys: the records of those that count, and the row's place among them.

    Place 0 is that of all others, and its record is 0.
    """

    def __init__(self, model: Model, cells: Tensor, lots: dict[int, Tensor]) -> None:
        self._model, keys = model, model.keys
        self._records: list[Array] = []
        self._places: list[Tensor] = []
        if not keys.count:
            return
        is_missing = cells.apply("IsNaN")
        numbers = is_missing.where(0.0, cells)
        wholes = numbers.apply("Clip", -LARGEST_ID, LARGEST_ID).apply("Floor").cast(np.int64)
        wholes = is_missing.where(_integer(NO_VALUE), wholes)
        terms = []
        for k, j in enumerate(keys.columns.tolist()):
            whole = wholes.columns([j]).reshape(-1)
            values, tags = self._find(k, whole), whole.apply("Mod", _integer(VALUE_TAGS))
            if vocabulary := model.schema.vocabularies.get(j):
                tags = _gather(_value_tags(vocabulary, values), self._places[k])
            term = (tags + _integer(1)) * _integer(keys.factors[k])
            terms.append(is_missing.columns([j]).reshape(-1).where(_integer(0), term))
        if keys.count > len(terms):
            all_found = self._places[0].apply("Min", *self._places[1:]).cast(bool)
            self._find(len(terms), all_found.where(sum(terms[1:], terms[0]), _integer(-1)))
        self._tags = self._row_tags(numbers, lots)

    def _find(self, k: int, value: Tensor) -> Array:
        """Returns the values of key `k` that count."""
        keys = self._model.keys
        is_kept = (keys.entries()["keys"] % PLACES == k) & keys.counting()
        values = keys.entries()["keys"][is_kept] // PLACES
        self._records.append(np.pad(keys.blocks()[is_kept], [(1, 0), (0, 0), (0, 0)]))
        self._places.append(_place(value, values))
        return values

    def _row_tags(self, numbers: Tensor, lots: dict[int, Tensor]) -> Tensor:
        """Of shape (rows, 1)."""
        prints = self._model.prints
        parts = [numbers * (1 - prints.are_codes), *(x / LOTS for x in lots.values())]
        lasting, factors = (
            side_by_side(parts),
            np.append(prints.factors, prints.factors[[*lots]]),
        )
        is_small = lasting.apply("Abs") < TAGS
        products = is_small.where(lasting.cast(np.float32).cast(np.float64), lasting) * factors
        terms = ((products - products.apply("Floor")) * TAGS).apply("Floor")
        return terms.sum(1, keepdims=True) % TAGS

    def _taken(self, k: int, start: int, stop: int) -> tuple[Tensor, Tensor]:
        """These entries of the row's record: of its first block, and of each output's."""
        records, places = self._records[k][:, :, start:stop], self._places[k]
        first, others = (
            _gather(x, places).cast(np.float64) for x in (records[:, 0], records[:, 1:])
        )
        return first, others

    def statistics(self) -> list[Tensor]:
        keys, found = self._model.keys, []
        priors = np.pad(keys.priors, (0, 1))[keys.has_labels :][: keys.outputs]
        for k in range(keys.count):
            fold = (self._tags / (TAGS // FOLDS)).apply("Floor")
            others = 1 - fold.apply("Equal", np.arange(float(FOLDS))).cast(np.float64)
            weights, sums = self._taken(k, 0, FOLDS)
            weight, summed = (
                (weights * others).sum(1, keepdims=True),
                (sums * others.unsqueeze(1)).sum(2),
            )
            means = (summed * keys.units + weight * keys.origins + SHRINK * priors) / (
                weight + SHRINK
            )
            found += [means, 1 / (1 + weight).apply("Sqrt")]
        return found

    def _levels(self, outputs: Tensor) -> Tensor:
        """What they add to each unit's output."""
        keys, levels = self._model.keys, self._model.levels
        units, common = len(keys.priors), levels.gains[:COMMON]
        added = (keys.priors - outputs) * float(
            common[COMMON // 2 :].sum()
        ) + levels.recent @ common
        tracked = np.eye(keys.outputs, units, keys.has_labels)
        for k, (of_error, of_target) in enumerate(
            levels.gains[COMMON : levels.count].reshape(-1, 2)
        ):
            tags, errors = self._taken(k, ERRORS, TARGETS)
            is_other = tags.cast(bool).apply(
                "And", tags.apply("Equal", self._tags + 1).apply("Not")
            )
            weights = is_other.cast(np.float64) * FADE ** np.arange(RECENT)
            total = weights.sum(1, keepdims=True)
            both = errors * of_error + self._taken(k, TARGETS, COPY)[1] * of_target
            means = (both * weights.unsqueeze(1)).sum(2) / total.apply("Max", 1e-30) * keys.units
            is_usable = total.cast(bool).cast(np.float64)
            pulled = (means + keys.origins * of_target) @ tracked
            added = added + (pulled - outputs * (tracked.sum(axis=0) * of_target)) * is_usable
        if keys.has_labels:  # unit 0 takes what the others gave up
            others = added.columns(range(1, units))
            added = side_by_side([0 - others.sum(1, keepdims=True), others])
        return added

    def answers(self, outputs: Tensor) -> Tensor:
        """From the network's numbers or probabilities to what is served."""
        model = self._model
        has_gains = model.levels.total_gain > 0
        served = outputs + self._levels(outputs) if has_gains else outputs
        if model.scaler.own_loss._has_log_link:
            return served.apply("Max", outputs * LEAST_SHARE)
        if model.targets.kind == NUMBERS:
            return served.apply("Max", model.scaler.target_scales[FLOOR])
        if not has_gains:
            return served
        served = served.apply("Max", outputs * LEAST_SHARE)
        served = served.apply("Min", 1 - (1 - outputs) * LEAST_SHARE)
        return served / served.sum(1, keepdims=True) if model.keys.has_labels else served
