"""Where the first layer starts, in `fit` and on a stream: its knots, keys and first weights."""

import dataclasses
import functools
import math

import numpy as np
from sklearn.utils.extmath import randomized_svd

from kerceptron import features
from kerceptron._core import codes
from kerceptron._core.additive import MISSING
from kerceptron._core.slots import FIRST_WORD_KEY, LEAST_USES, WORD
from kerceptron._description import Array
from kerceptron._estimators.mlk import rules
from kerceptron._estimators.mlk.rules import USUAL_KEYS, Geometry, Preset
from kerceptron._estimators.mlk.settings import Settings
from kerceptron._estimators.scaled_rows import KeyUses, ScaledRows
from kerceptron._layers import ExplicitLayer, Weights
from kerceptron._network import Engine
from kerceptron._network.additive import SEED_NORM, SPARSE, unpacked_keys
from kerceptron._network.layer_state import State
from kerceptron.features import Additive

_LEAST_SHARE = 0.05  # of the mean squared weight: a faded column can still come back
# Categories start near zero, unlike numbers. For this many steps they count as at least average.
_HEAD_START = 5000
_KNOTS = 33
_MOST_WITH_HATS = 40  # columns
_SAMPLE, _SAMPLE_CELLS = 4000, 200_000  # rows, or more if they are narrow
_PROBES = 1000
_MOST_SOLVED = 256  # columns
_RIDGES = 10.0 ** np.arange(-5, 5)


# Helping the additive layer of `fit` to find the columns that matter. A feature's steps grow with
# its emphasis, while its decay does not. With the emphasis following the weights, useless columns
# and useless splines fade away, as under a group lasso.


def first_emphasis(X: Array, Y: Array) -> Array:
    """From how much of the targets a parabola in each column alone explains. Its mean is 1."""
    y = Y - Y.mean(axis=0)
    y /= np.linalg.norm(y) + 1e-20
    line = X - X.mean(axis=0)
    line /= np.linalg.norm(line, axis=0) + 1e-20
    bend = line**2 - 1 / len(X) * line.any(axis=0)
    bend -= line * np.einsum("ij,ij->j", bend, line)
    bend /= np.linalg.norm(bend, axis=0) + 1e-3 / np.sqrt(len(X))  # a binary column has none
    explained = np.sum((line.T @ y) ** 2 + (bend.T @ y) ** 2, axis=1)
    # Chance explains 2/n. The root is mild, since a column may matter only with others.
    emphasis = np.sqrt(explained + 5 / len(X))
    return emphasis / emphasis.mean()


def _group_variances(weights: Array, groups: Array, masses: Array, count: int) -> Array:
    """How far the rows of weights in each group lie from their own mean."""
    if not len(groups):
        return np.zeros(count)
    totals, units = np.maximum(np.bincount(groups, masses, count), 1e-30), weights.shape[1]
    cells = (groups + count * np.arange(units)[:, None]).ravel()
    means = (
        np.bincount(cells, (masses * weights.T).ravel(), units * count).reshape(-1, count) / totals
    )
    squares = np.bincount(groups, masses * np.sum(weights**2, axis=1), count) / totals
    return np.maximum(squares - np.sum(means**2, axis=0), 0)


def _sizes(additive: Additive, state: State, units: int) -> Array:
    """What each part of each input adds to the variance of the units. Shaped as the emphasis."""
    assert additive.emphasis is not None
    inputs = len(additive.emphasis)
    weights = state["coefficients"][:, :units] * state["scale"][:units]
    sizes = np.zeros(additive.emphasis.shape)
    sizes[:, 0] = np.sum(weights[:inputs] ** 2, axis=1)
    splines, fixed = additive._splines(inputs), additive._size(inputs)
    groups = np.repeat(np.arange(len(splines.cells)), splines.cells + 1)
    hats = weights[fixed - len(groups) : fixed]
    has_hats = additive.emphasis[:, 1:] > 0
    sizes[:, 1:][has_hats] = _group_variances(hats, groups, np.ones(len(hats)), has_hats.sum())
    owners, codes = unpacked_keys(state["keys"])
    counts = (owners != SPARSE) & (codes < WORD) & (state["uses"] >= LEAST_USES)
    categories = weights[fixed:][counts]
    sizes[:, 0] += _group_variances(categories, owners[counts], state["uses"][counts], inputs)
    return sizes


def renewed(
    additive: Additive, state: State, units: int, steps: int, hats: float, power: float
) -> Additive:
    """The map with an emphasis that follows this power of the squared weights after `steps`."""
    assert additive.emphasis is not None
    sizes, is_on = _sizes(additive, state, units), additive.emphasis > 0
    if steps < _HEAD_START:
        categories = list(additive.categorical)
        sizes[categories, 0] = np.maximum(sizes[categories, 0], sizes[:, 0].mean())
    emphasis = np.zeros(sizes.shape)
    for part in range(sizes.shape[1]):
        if is_on[:, part].any():
            own = sizes[is_on[:, part], part]
            shares = (own / (own.mean() + 1e-30) + _LEAST_SHARE) ** power
            emphasis[is_on[:, part], part] = (hats if part else 1.0) * shares / shares.mean()
    return dataclasses.replace(additive, emphasis=emphasis)


def fill_gaps(additive: Additive, state: State) -> None:
    """A value that has never been missing will count as an average one, not as no hat at all."""
    weights, inputs = state["coefficients"], len(state["gaps"])
    splines = additive._splines(inputs)
    for j, start, cells in zip(splines.inputs, splines.starts, splines.cells, strict=True):
        if not state["gaps"][j]:
            weights[MISSING * inputs + j] += weights[start : start + cells + 1].mean(axis=0)


def _total_variance(rows: Array) -> float:
    return float(rows.var(axis=0, dtype=np.float64).sum()) or 1.0


def _knots(column: Array) -> tuple[Array, int]:
    """Quantiles, in which a repeated value counts less than its share, and how many values."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(values) < 2:
        return np.zeros(_KNOTS), len(values)
    masses = np.sqrt(counts)
    places = np.cumsum(masses) - masses / 2
    return np.interp(np.linspace(places[0], places[-1], _KNOTS), places, values), len(values)


def _main_directions(X: Array, count: int, seed: int) -> Array:
    """The leading principal directions as columns; zeros where X has too few rows."""
    directions = randomized_svd(X - X.mean(axis=0), count, n_iter=2, random_state=seed)[2].T
    return np.pad(directions, [(0, 0), (0, count - directions.shape[1])])


class FirstLayerInit:
    """What the rows say of the first layer. It serves every preset that is tried on them."""

    def __init__(
        self,
        rows: ScaledRows,
        settings: Settings,
        rng: np.random.Generator,
        keys: KeyUses | None = None,
    ) -> None:
        """`keys` are those of all rows, if `rows` are only a sample."""
        self.rows = rows
        self._settings = settings
        has_keys = bool(rows.categorical) or rows.schema.is_open
        self._units = rules.first_units(settings, rows.width, has_keys, not len(rows.numbers))
        self._chosen = rows.sample(max(_SAMPLE, _SAMPLE_CELLS // max(rows.width, 16)), rng)
        self.seed = int(rng.integers(2**31))
        self._numbers = np.setdiff1d(np.arange(rows.width), rows.categorical)
        # A time of year has only hats. Its line would take up a trend, and fall back at New Year.
        self._years = rows.scaler.year_inputs
        self._sample = rows.inputs(self._chosen)[:, self._numbers]
        keys = keys or rows.keys()
        self._census = keys.census(rows.width)
        self._keys = keys.commonest(settings.max_categories, self._census)
        self._projections: dict[bool, tuple[Array, Array]] = {}
        self._probes: dict[bool, tuple[Engine, float]] = {}

    @functools.cached_property
    def _lines(self) -> Array:
        return features._lines(np.nan_to_num(self._sample[:_SAMPLE]))

    @functools.cached_property
    def _worth(self) -> Array:
        """Of each number, at a first glance."""
        return first_emphasis(self._lines, self.rows.tame_targets(self._chosen[:_SAMPLE]))

    @functools.cached_property
    def _splines(self) -> tuple[Array | None, Array]:
        """Each input's knots, and how many values it has."""
        knots, values = np.zeros((self.rows.width, _KNOTS)), np.zeros(self.rows.width)
        is_many = len(self._numbers) > _MOST_WITH_HATS
        for k in np.argsort(-self._worth) if is_many else range(len(self._numbers)):
            if np.count_nonzero(values > 2) == _MOST_WITH_HATS:
                break
            if self._numbers[k] >= self.rows.scaler.own_width:  # statistics gain nothing by hats
                continue
            knots[self._numbers[k]], values[self._numbers[k]] = _knots(self._sample[:, k])
        return knots, values

    def _projection(self, weighs: bool) -> tuple[Array, Array]:
        """The weights of the numbers' lines, and their emphasis.

        A wide table is narrowed to its main directions, with an eye on the targets if it `weighs`.
        """
        count = len(self._numbers)
        if count <= self._units:
            return np.eye(count, self._units), np.ones(count)
        if weighs not in self._projections:
            emphasis = self._worth if weighs else np.ones(count, self._lines.dtype)
            stretch = np.sqrt(emphasis)
            directions = _main_directions(self._lines * stretch, self._units, self.seed)
            self._projections[weighs] = stretch[:, None] * directions, emphasis
        return self._projections[weighs]

    @functools.cached_property
    def _slopes(self) -> Array:
        from sklearn.linear_model import RidgeCV  # slow to import, and no stream needs it

        rows = self.rows
        if not 0 < len(self._numbers) <= _MOST_SOLVED or len(self._chosen) < 3:
            return np.zeros((len(self._numbers), rows.units))
        chosen, weights = rows.with_extremes(self._chosen)
        X = np.nan_to_num(rows.inputs(chosen)[:, self._numbers]).astype(np.float64)
        X[:, np.isin(self._numbers, self._years)] = 0
        ridge = RidgeCV(_RIDGES).fit(X, rows.tame_targets(chosen), weights)
        return np.reshape(ridge.coef_, (rows.units, -1)).T

    def _map(self, preset: Preset) -> features.Additive:
        rows = self.rows
        knots, values = self._splines
        has_hats = values[:, None] > np.add((1, *preset.resolutions), 1)[:-1]
        own = np.ones(rows.width)
        own[self._numbers] = self._projection(preset.focus > 0)[1]
        hats = own[:, None] * has_hats * preset.hats
        if len(preset.resolutions) > 1 and rows.times is not None:
            # The last cell of a time answers for all later rows, so it must be wide and calm.
            hats[rows.scaler.time_columns, 1:] = 0
            hats[rows.scaler.time_columns] /= max(preset.hats, 1)
        own[rows.scaler.time_columns] *= preset.times
        own[self._years] = 0
        return features.Additive(
            rows.categorical,
            knots=knots,
            resolutions=preset.resolutions,
            emphasis=np.column_stack([own, hats]),
            sparse=rows.is_sparse and not (rows.width or rows.schema.is_keyed),
            max_categories=self._settings.max_categories,
            grows=not len(rows.numbers),
        )

    def _weights(self, additive: features.Additive, preset: Preset) -> Weights:
        rows, units, keys = self.rows, self._units, self._keys.packed
        fixed = additive._size(rows.width)
        matrix = np.zeros((fixed + len(keys), units))
        matrix[self._numbers] = self._projection(preset.focus > 0)[0]
        matrix[self._years] = 0
        seeds = np.random.default_rng(self.seed).standard_normal((len(keys), units))
        matrix[fixed:] = seeds * SEED_NORM / math.sqrt(units)
        matrix[fixed:][keys >= FIRST_WORD_KEY] = 0
        path = np.zeros((len(matrix), rows.units))
        if (
            preset.solves_path
            and rows.kind == codes.NUMBERS
            and not rows.scaler.own_loss._has_log_link
        ):
            path[self._numbers] = path[rows.width + self._numbers] = self._slopes
        return Weights(matrix, keys=np.column_stack(unpacked_keys(keys)), path=path)

    def _squared_norm(self, additive: features.Additive) -> float:
        """About that of a row's features, each with its emphasis."""
        assert additive.emphasis is not None
        own, hats = additive.emphasis[:, 0], additive.emphasis[:, 1:]
        norm = np.mean(self._lines**2, axis=0) @ own[self._numbers]
        norm += 2 / 3 * hats.sum() + own[list(additive.categorical)].sum()
        if sparse := self.rows.sparse(self._chosen[:_SAMPLE]):
            values = sparse.values[sparse.indices < FIRST_WORD_KEY]
            norm += np.sum(np.minimum(values**2, 1)) / (len(sparse.indptr) - 1)
        return float(norm) or 1.0

    def probe(self, preset: Preset) -> tuple[Engine, float]:
        """The additive layer alone as it starts, and the total variance of its outputs.

        Hats start at zero, so presets differ here only in their projection.
        """
        if (weighs := preset.focus > 0) not in self._probes:
            additive = self._map(preset)
            weights = dataclasses.replace(self._weights(additive, preset), path=None)
            alone = ExplicitLayer(self._units, additive, init=weights)
            probe = Engine.of([alone], self.rows.width, "squared", self.rows.dtype, 0)
            self.count_uses(probe)
            hidden = self.rows.hidden(probe, self._chosen[:_PROBES], 1)
            self._probes[weighs] = probe, _total_variance(hidden)
        return self._probes[weighs]

    def _additive_geometry(self, preset: Preset) -> Geometry:
        additive = self._map(preset)
        first = ExplicitLayer(self._units, additive, init=self._weights(additive, preset))
        return Geometry(first, self._squared_norm(additive), self.probe(preset)[1])

    def geometry(self, preset: Preset) -> Geometry:
        if self._settings.is_additive:
            return self._additive_geometry(preset)
        sample = self._sample[:_SAMPLE]
        variance = _total_variance(sample)
        if self._settings.hidden_layers is not None:
            return rules.given_geometry(self._settings, variance)
        if self._units >= self.rows.width:
            matrix = np.eye(self.rows.width, self._units)
        else:
            matrix = _main_directions(sample, self._units, self.seed)
        return Geometry(rules.fixed_projection(matrix), variance, _total_variance(sample @ matrix))

    def count_uses(self, net: Engine) -> None:
        """Tell a new network how often each of its keys comes, so that rare ones stay unlearned."""
        if len(self._keys.uses):
            state, keys = net.first_layer_views(), self._keys
            state["uses"][:], state["marks"][:] = keys.uses, keys.marks
            state["census"][:] = self._census


class StreamInit(FirstLayerInit):
    """Before a stream's first row: each number has a variance of 1, and deserves its hats."""

    @functools.cached_property
    def _splines(self) -> tuple[Array | None, Array]:
        return None, np.where(np.arange(self.rows.width) < self.rows.scaler.own_width, np.inf, 0)

    def _directions(self, count: int) -> Array:
        """The identity, or random orthonormal directions."""
        if count <= self._units:
            return np.eye(count, self._units)
        rng = np.random.default_rng(self.seed)
        return np.linalg.qr(rng.standard_normal((count, self._units)))[0]

    def _projection(self, weighs: bool) -> tuple[Array, Array]:
        return self._directions(len(self._numbers)), np.ones(len(self._numbers))

    def geometry(self, preset: Preset) -> Geometry:
        schema, width = self.rows.schema, self.rows.width
        if not self._settings.is_additive:
            variance = float(schema.count + len(schema.vocabularies))  # a category's is about 2
            if self._settings.hidden_layers is not None:
                return rules.given_geometry(self._settings, variance)
            first = rules.fixed_projection(self._directions(width))
            return Geometry(first, variance, variance * min(self._units / width, 1))
        additive = self._map(preset)
        weights = dataclasses.replace(self._weights(additive, preset), path=None)
        first = ExplicitLayer(self._units, additive, init=weights)
        if not width:
            variance = 1.0 if schema.sparse_width else USUAL_KEYS
            return Geometry(first, variance, variance)
        hats = 2 / 3 * additive._emphasis(width)[self._numbers, 1:].sum()
        received = min(len(self._numbers), self._units) + len(self.rows.categorical) / 2
        return Geometry(first, width + hats, received)
