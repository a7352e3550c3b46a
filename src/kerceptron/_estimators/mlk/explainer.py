"""The arrays of the loop that explains, for one shape of a model, and the call of that loop."""

import functools
from collections.abc import Iterator

import numpy as np

from kerceptron._core import codes, explaining
from kerceptron._core.additive import HATS
from kerceptron._core.scaling import CALENDAR
from kerceptron._core.structs import padded_zeros
from kerceptron._description import Array
from kerceptron._estimators.fitted_state import FittedState
from kerceptron._estimators.stream.calls import NO_ROWS, NO_WEIGHTS, ManyRows, rows_of
from kerceptron._inputs.table import Table
from kerceptron._network.additive import unpacked_keys
from kerceptron._network.slices import slices

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(4)
_JUMPS = 2
_FEW_OUTPUTS = 4
_PREDICTIONS = 32  # that take about as long as an explanation


def _owners(fitted: FittedState) -> Array:
    """The raw column of each of the network's inputs."""
    scaler, keys = fitted.scaler, fitted.keys
    columns = np.arange(scaler.columns)
    if not scaler.additive:
        return np.repeat(columns, np.maximum(scaler.one_hot_sizes, 1))
    calendar = np.repeat(scaler.time_columns, CALENDAR)
    of_keys = [*keys.columns, explaining.ALL_KEYS][: keys.count]
    return np.array([*columns, *calendar, *np.repeat(of_keys, keys.outputs + 1)], np.int64)


class Explainer(explaining.Explainer):
    """Its caller holds the fitted state's lock."""

    def __init__(self, fitted: FittedState) -> None:
        super().__init__()
        self._explained, self._scaler = fitted.network.machine, fitted.scaler
        self._zeros = zeros = functools.partial(padded_zeros, self._scaler.dtype)
        walk, layers = self.walk, self._explained.layers
        first, last = layers[0], layers[-1]
        self.owners, self.gains = _owners(fitted), np.zeros(fitted.levels.count)
        self.offsets = np.zeros((last.units, self._scaler.columns))
        walk.is_additive = int(first.form == codes.ADDITIVE)
        if walk.is_additive:
            walk.width, walk.lanes = first.units, first.additive.lanes
            hats = first.additive.spline_cells.astype(np.int64) + 1
            of_hats = np.repeat(first.additive.splines[:, 0], hats)
            self.feature_inputs = np.append(np.tile(np.arange(first.inputs), HATS), of_hats)
        else:
            walk.width = walk.lanes = first.inputs
            walk.spans = np.append(0, np.cumsum(np.bincount(self.owners)))
        self.totals = np.zeros((self._scaler.columns if walk.is_additive else 1, walk.lanes))

        is_kernel = last.form == codes.GRAM and last.kernel.measure == codes.DISTANCE
        is_direct = len(layers) == 1 + walk.is_additive and not last.is_residual
        is_bent = walk.is_additive and first.activation != codes.LINEAR
        walk.is_radial = int(is_kernel and is_direct and not is_bent)
        # There are 2**splits typical rows: fewer, where a walk is dear.
        self.splits = 2 if walk.is_radial and last.units <= _FEW_OUTPUTS else 1

        walk.nodes, walk.node_weights = (_NODES + 1) / 2, _NODE_WEIGHTS / 2
        walk.jumpers, walk.moves = np.zeros(_JUMPS, np.int64), zeros(walk.lanes, _JUMPS + 1)
        walk.point, walk.step = zeros(walk.lanes), zeros(walk.lanes)
        walk.gradients = zeros(walk.lanes, last.units)
        walk.measures, walk.slopes, walk.moments = (zeros(last.capacity) for _ in range(3))
        walk.sums, self.answers, self.kept = np.zeros((3, last.units))
        self._make_room(0)

    def suits(self, fitted: FittedState) -> bool:
        return self._explained is fitted.network.machine and self._scaler is fitted.scaler

    def _make_room(self, entries: int) -> None:
        walk, rows, count = self.walk, len(self.totals) + entries, self._scaler.columns + entries
        walk.parts, walk.gaps = self._zeros(walk.lanes, rows), self._zeros(walk.lanes, rows)
        walk.sizes, walk.shares = self._zeros(count), self._zeros(count)

    def refer_to(self, means: Array, masses: Array, offsets: Array | float) -> None:
        walk = self.walk
        walk.means = self._zeros(walk.lanes, len(masses) * len(self.totals))
        walk.means[:, : walk.lanes] = means.reshape(-1, walk.lanes)
        walk.masses, self.offsets[...] = np.array(masses, np.float64), offsets

    def run(
        self,
        fitted: FittedState,
        task: int,
        table: Table,
        Y: Array = NO_ROWS,
        weights: Array = NO_WEIGHTS,
    ) -> Iterator[tuple[slice, Array, tuple[Array, Array]]]:
        """Yields slices of the rows, with their shares and their sparse entries' starts and keys.

        The shares are by row and unit: those of the dense columns, of the entries, and the base.
        """
        units, columns = self.offsets.shape
        loop = explaining.explain_rows[self._scaler.dtype]
        addresses = fitted.address, self._explained.for_predicting
        size = max(self._explained.rows_per_slice() // _PREDICTIONS, 1)
        for part in slices(table.shape[0], size, units * (columns + 256 * table.is_sparse + 1)):
            cells, starts, keys, _ = given = rows_of(table, part, columns)
            longest = int(np.diff(starts).max()) if len(starts) else 0
            if len(self.totals) + longest > len(self.walk.parts):
                self._make_room(2 * longest)
            inputs = unpacked_keys(keys)[0] if len(keys) else keys
            call = ManyRows(given, np.empty((len(cells), units)), Y[part], weights[part])
            out = np.zeros((len(cells) * units, columns + longest + 1))
            loop(self.address, 0.0, *addresses, call.address, task, inputs, out)
            yield part, out.reshape(len(cells), units, -1), (starts, keys)
