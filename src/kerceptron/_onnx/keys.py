"""The keys' statistics and the levels, as they stand: see `_core/keys.py` and `_core/levels.py`."""

import numpy as np

from kerceptron._core import keys as core
from kerceptron._core import levels as level_rules
from kerceptron._core import scaling
from kerceptron._description import Array
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._onnx.graph import Tensor, side_by_side


def _gather(table: Array, places: Tensor) -> Tensor:
    return places.graph.node("Gather", np.ascontiguousarray(table), places)


def _integer(number: int) -> Array:
    return np.array(number, np.int64)


class Lookup:
    """For each of a row's keys: the records of those that count, and the row's place among them.

    Place 0 is that of all others, and its record is 0.
    """

    def __init__(self, fitted: FittedState, cells: Tensor) -> None:
        self._state = fitted
        self._records: list[Array] = []
        self._places: list[Tensor] = []
        keys, terms = fitted.keys, []
        for k, j in enumerate(keys.columns):
            cell = cells.columns([j]).reshape(-1)
            is_missing = cell.apply("IsNaN")
            whole = is_missing.where(0.0, cell).apply("Clip", -core.LARGEST_ID, core.LARGEST_ID)
            whole = whole.apply("Floor").cast(np.int64)
            self._find(k, is_missing.where(_integer(core.NO_VALUE), whole))
            term = (self._tags(k, whole) + _integer(1)) * _integer(keys.factors[k])
            terms.append(is_missing.where(_integer(0), term))
        if keys.count > len(terms):
            all_found = self._places[0].apply("Min", *self._places[1:]).cast(bool)
            self._find(len(terms), all_found.where(sum(terms[1:], terms[0]), _integer(-1)))

    def _tags(self, k: int, whole: Tensor) -> Tensor:
        vocabulary = self._state.columns.vocabularies.get(self._state.keys.columns[k])
        if vocabulary is None:
            return whole.apply("Mod", _integer(core.TAGS))
        values, _ = self._state.keys.counting(k)
        cells = [vocabulary.cells[vocabulary.values[code]] if code >= 0 else 0 for code in values]
        tags = np.modf([0.0, *cells])[0] * core.TAGS
        return _gather(tags.astype(np.int64), self._places[k])

    def _find(self, k: int, value: Tensor) -> None:
        values, records = self._state.keys.counting(k)
        self._records.append(np.pad(records, [(1, 0), (0, 0)]))
        place = value.apply(
            "LabelEncoder",
            domain="ai.onnx.ml",
            keys_int64s=[2 * core.NO_VALUE, *values.tolist()],  # the list may not be empty
            values_int64s=list(range(len(values) + 1)),
            default_int64=0,
        )
        self._places.append(place)

    def _part(self, k: int, part: int) -> Array:
        """Of each record, for each output."""
        return self._records[k][:, core.OUTPUTS + part :: core.PER_OUTPUT]

    def statistics(self) -> list[Tensor]:
        keys, found = self._state.keys, []
        priors = np.pad(keys.priors, (0, 1))[keys.has_labels :][: keys.outputs]
        for k, places in enumerate(self._places):
            weights = self._records[k][:, [core.WEIGHT]]
            means = (self._part(k, core.SUM) + core.SHRINK * priors) / (weights + core.SHRINK)
            found.append(_gather(np.hstack([means, 1 / np.sqrt(1 + weights)]), places))
        return found

    def _levels(self, outputs: Tensor) -> Tensor:
        """What they add to each unit's output."""
        keys, levels = self._state.keys, self._state.levels
        units, rates = len(keys.priors), len(level_rules.RATES)
        overall, by_key = np.split(levels.gains[: levels.count], [2 * rates])
        pull = overall[rates:].sum()
        added = (keys.priors - outputs) * float(pull) + levels.recent @ overall
        tracked = np.eye(keys.outputs, units, keys.has_labels)
        for k, places in enumerate(self._places):
            errors = by_key[2 * k] * self._part(k, core.LAST_ERROR)
            errors += by_key[2 * k + 1] * self._part(k, core.RECENT_ERROR)
            added = added + _gather(errors, places) @ tracked
        if keys.count:
            places, weights = self._places[-1], self._records[-1][:, [core.WEIGHT]]
            targets = self._part(-1, core.SUM) / np.where(weights > 0, weights, 1)
            targets += self._part(-1, core.RECENT_TARGET)
            is_known = places.cast(bool).cast(np.float64).unsqueeze(1) * tracked.sum(axis=0)
            added = added + (_gather(targets, places) @ tracked - outputs) * is_known * by_key[-1]
        if keys.has_labels:  # unit 0 takes what the others gave up
            others = added.columns(range(1, units))
            added = side_by_side([0 - others.sum(1, keepdims=True), others])
        return added

    def answers(self, outputs: Tensor) -> Tensor:
        """From the network's numbers or probabilities to what is served."""
        fitted = self._state
        has_gains = fitted.levels.total_gain > 0
        served = outputs + self._levels(outputs) if has_gains else outputs
        if fitted.scaler.own_loss._has_log_link:
            return served.apply("Max", outputs * level_rules.LEAST_SHARE)
        if fitted.targets.kind == scaling.NUMBERS:
            return served.apply("Max", fitted.scaler.target_scales[scaling.FLOOR])
        if not has_gains:
            return served
        served = served.apply("Max", outputs * level_rules.LEAST_SHARE)
        served = served.apply("Min", 1 - (1 - outputs) * level_rules.LEAST_SHARE)
        return served / served.sum(1, keepdims=True) if fitted.keys.has_labels else served
