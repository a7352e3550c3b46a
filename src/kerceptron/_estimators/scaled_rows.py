"""A table as `fit` sees it: scaled rows with their targets and weights."""

import copy
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from kerceptron._columns.schema import Schema
from kerceptron._columns.table import Table
from kerceptron._core import codes
from kerceptron._core.slots import LEAST_USES, WORD
from kerceptron._description import Array
from kerceptron._model import Model
from kerceptron._model.batch import Batch
from kerceptron._model.fingerprints import Fingerprints, mark_of
from kerceptron._model.measuring import sample_of
from kerceptron._model.scaler import CODES, tamed
from kerceptron._network import Engine
from kerceptron._network.additive import are_single_words, have_effect, packed_keys, unpacked_keys
from kerceptron._network.sparse_rows import SparseRows
from kerceptron.losses import _described

_EXTREMES = 256  # rows
_IN_ORDER, _ROWS_FOR_ORDER = 0.95, 1024  # a rank correlation, which allows for some late rows
_ONE_WAY = 0.5  # of the steps, less those the other way. Runs of five times pass


class KeyUses(NamedTuple):
    """The categories, words and sparse columns of some rows, and how often each comes."""

    packed: Array
    uses: Array
    marks: Array  # of its rows: see `_core/slots.py`

    @classmethod
    def of(
        cls,
        schema: Schema,
        categorical: Sequence[int],
        ids: Sequence[int],
        table: Table,
        Y: Array,
        rows: Array,
    ) -> "KeyUses":
        """`categorical` are the inputs of the columns of categories, and then of the `ids`."""
        categories, prints = categorical[: len(categorical) - len(ids)], Fingerprints(schema)
        inputs, found = np.array(categorical), []
        for part in table.split(rows) if len(inputs) or table.is_sparse else ():
            cells, marks = table.take(part), mark_of(prints.hashes(table, Y, part))
            values = np.hstack([cells[:, categories], np.floor(cells[:, ids]) % CODES])
            places, columns_at = np.nonzero(values >= 0)
            keys = packed_keys(
                inputs.astype(np.int64)[columns_at], values[values >= 0].astype(np.int64)
            )
            if sparse := table.take_sparse(part):
                keys = np.append(keys, sparse.indices)
                places = np.append(places, np.repeat(np.arange(len(part)), np.diff(sparse.indptr)))
            found.append(cls.joined([cls(keys, np.ones(len(keys), np.int64), marks[places])]))
        return found[0] if len(found) == 1 else cls.joined(found)

    @classmethod
    def joined(cls, parts: Iterable["KeyUses"]) -> "KeyUses":
        packed, uses, marks = map(
            np.concatenate, zip(np.zeros((3, 0), np.int64), *parts, strict=True)
        )
        order = np.argsort(packed)
        starts = np.flatnonzero(np.diff(packed[order], prepend=-1))
        sums = np.add.reduceat(uses[order], starts), np.bitwise_or.reduceat(marks[order], starts)
        return cls(packed[order[starts]], *sums)

    def census(self, inputs: int) -> Array:
        owners, codes = unpacked_keys(self.packed)
        is_repeated = (self.marks & (self.marks - 1) != 0) & (codes < WORD)
        counted = owners[owners >= 0], owners[(owners >= 0) & is_repeated]
        return np.column_stack([np.bincount(each, minlength=inputs) for each in counted])

    def commonest(self, count: int, census: Array) -> "KeyUses":
        """A column of words keeps only those that count, and words before equal pairs and texts."""
        owners, codes = unpacked_keys(self.packed)
        # Where most of a column's values come twice, as in a table of means, twice is enough.
        values, repeated = np.vstack([census, [1, 0]])[np.maximum(owners, -1)].T
        uses = self.uses + ((self.uses == 2) & (codes < WORD) & (2 * repeated > values))
        state = {"keys": self.packed, "uses": uses, "marks": self.marks, "census": census}
        counts = have_effect(state)
        uses = np.where(counts, uses, np.minimum(uses, LEAST_USES - 1))
        order = np.lexsort((~are_single_words(self.packed), -uses))
        is_wanted = counts | ~np.isin(owners, owners[codes >= WORD])
        kept = np.sort(order[is_wanted[order]][:count])
        return KeyUses(self.packed[kept], uses[kept], self.marks[kept])


def _are_in_order(times: Array) -> bool:
    """Up or down: over the whole table, or from row to row, as in a panel that is sorted by id."""
    some, steps = times[sample_of(len(times), _ROWS_FOR_ORDER)], np.sign(np.diff(times))
    if np.ptp(some) and abs(np.corrcoef(rankdata(some), np.arange(len(some)))[0, 1]) > _IN_ORDER:
        return True
    return bool(abs(steps.sum()) > _ONE_WAY * np.abs(steps).sum() + 1)


class ScaledRows:
    """The rows that have a weight. A table too large to keep scaled is scaled at each pass."""

    def __init__(self, fitted: Model, batch: Batch, cells_kept: int = 1 << 26) -> None:
        assert batch.weights is not None
        self.scaler = fitted.scaler
        self._batch = batch
        self.weights = batch.weights
        self.numbers = np.flatnonzero(batch.weights)
        self.schema = fitted.schema
        self.groups, self.has_own_groups = batch.groups, batch.has_own_groups
        self._keys, self._target_kinds = fitted.keys, fitted.targets
        self.kind = fitted.targets.kind
        self.units = fitted.targets.units
        self.width = fitted.scaler.width
        self.dtype = fitted.scaler.dtype
        self.categorical = fitted.scaler.categorical
        self.is_sparse = bool(fitted.schema.sparse_width)
        self._inputs: Array | None = None
        self._targets: Array | None = None
        are_wild = (self.scaler.within_bounds(batch.Y) != batch.Y).any(axis=1)
        self._wild = np.flatnonzero(are_wild & (batch.weights > 0) & (not self.scaler.is_robust))
        self._believed: Array | None = None  # the targets of those rows
        if len(batch.Y) * self.width <= cells_kept:
            parts = map(batch.cells, batch.table.parts())
            self._inputs = np.concatenate(
                [
                    np.zeros((0, self.width), self.dtype),
                    *(self.scaler.inputs(*part) for part in parts),
                ]
            )
        if len(batch.Y) * self.units <= cells_kept:
            self._targets = self.scaler.targets(batch.Y)

    @classmethod
    def none(cls, fitted: Model) -> "ScaledRows":
        table = Table(np.zeros((0, fitted.schema.count)))
        Y = np.zeros((0, len(fitted.ring.targets)))
        return cls(fitted, Batch(table, Y, np.zeros(0)))

    def only(self, numbers: Array) -> "ScaledRows":
        some = copy.copy(self)
        some.numbers = numbers
        return some

    @functools.cached_property
    def times(self) -> Array | None:
        """Those of the first column whose times follow the rows' order, or that of each id's."""
        table, numbers = self._batch.table, self.numbers
        for j in () if self.has_own_groups else self.schema.time_columns:
            times = np.concatenate([table.take(part)[:, j] for part in table.parts()])
            known = times[numbers][~np.isnan(times[numbers])]
            if 2 * len(known) > len(numbers) and np.ptp(known) and _are_in_order(known):
                return times
        return None

    def known_from(self, learned: Array) -> "ScaledRows":
        """The same rows, with the statistics of keys that have counted only these."""
        if not self._keys.count:
            return self
        (table, Y, *_), rows = self._batch, copy.copy(self)
        keys = self._keys.emptied(self.schema, self._target_kinds)
        keys.tally(table, Y, self.scaler.tamed(Y), self.weights, learned)
        rows._batch, rows._inputs = self._batch._replace(statistics=keys.describe(table)), None
        return rows

    def inputs(self, rows: Array) -> Array:
        if self._inputs is None:
            return self.scaler.inputs(*self._batch.cells(rows))
        return self._inputs.take(rows, axis=0)

    def sparse(self, rows: Array) -> SparseRows | None:
        return self._batch.table.take_sparse(rows)

    def believed_by(self, net: Engine) -> "ScaledRows":
        """The same rows, where a wild target lies a spread from the answer, as on a stream."""
        if not len(self._wild):
            return self
        rows, scaler = copy.copy(self), self.scaler
        answers = scaler.predictions(self.outputs(net, self._wild))
        rows._believed = scaler.targets(
            tamed(self._batch.Y[self._wild], scaler.target_scales, False, answers)
        )
        return rows

    def targets(self, rows: Array) -> Array:
        if self._targets is None:
            targets = self.scaler.targets(self._batch.Y.take(rows, axis=0))
        else:
            targets = self._targets.take(rows, axis=0)
        if self._believed is not None:
            are_wild = np.isin(rows, self._wild)
            targets[are_wild] = self._believed[np.searchsorted(self._wild, rows[are_wild])]
        return targets

    def tame_targets(self, rows: Array) -> Array:
        """For least squares, even under a robust loss."""
        return self.scaler.targets(self.scaler.watched(self._batch.Y.take(rows, axis=0)))

    def hidden(self, net: Engine, rows: Array, depth: int) -> Array:
        """What layer `depth` receives."""
        return net.hidden(self.inputs(rows), self.sparse(rows), depth)

    def outputs(self, net: Engine, rows: Array) -> Array:
        parts = np.split(rows, range(1024, len(rows), 1024))  # wide rows take much memory
        return np.concatenate([self.hidden(net, part, len(net.layers)) for part in parts])

    def keys(self) -> KeyUses:
        layout = self.schema, self.categorical, self.scaler.id_columns.tolist()
        return KeyUses.of(*layout, self._batch.table, self._batch.Y, self.numbers)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.choice(self.numbers, min(len(self.numbers), count), replace=False)

    def with_extremes(self, sample: Array) -> tuple[Array, Array]:
        """The sample and the rows of the farthest targets, with weights that stand for all rows."""
        if len(sample) == len(self.numbers):
            return sample, self.weights[sample]
        sizes = np.abs(self.targets(self.numbers)).max(axis=1)
        far = self.numbers[np.argpartition(sizes, -_EXTREMES)[-_EXTREMES:]]
        rest = np.setdiff1d(sample, far)
        share = len(rest) / (len(self.numbers) - len(far))
        return np.append(rest, far), np.append(self.weights[rest], share * self.weights[far])

    def prior(self) -> Array:
        """The bias that gives the best constant, which is then the output far from all points."""
        Y, weights = self._batch.Y, self.weights
        if self.kind == codes.LABELS:
            logits = np.log(np.bincount(Y[:, 0].astype(np.int64), weights, self.units) + 1)
            return logits - logits.mean()
        if self.kind == codes.INDICATORS:
            return np.log(weights @ Y + 1) - np.log(weights @ (1 - Y) + 1)
        loss = _described(self.scaler.network_loss())
        if loss._is_of_mean:
            return np.zeros(Y.shape[1])
        return loss._best_constant(self.targets(self.numbers))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Distinct rows, with rare classes given more than their share."""
        chances: Any = self.weights[self.numbers]
        if self.kind == codes.LABELS:
            units = self._batch.Y[self.numbers, 0].astype(np.int64)
            chances = chances / np.bincount(units, chances)[units] ** 0.5
        keys = rng.exponential(size=len(chances)) / chances
        return self.numbers[np.argpartition(keys, count - 1)[:count]]
