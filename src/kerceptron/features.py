"""Feature maps φ for `ExplicitLayer`. `features(X)` gives the rows φ(x)."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from kerceptron import kernels
from kerceptron._checks import check_fits, matrix, user_functions
from kerceptron._core import codes
from kerceptron._core.additive import HATS, KNEE, LAST_PLACE
from kerceptron._core.layout import Layer
from kerceptron._core.slots import CODE_BITS
from kerceptron._description import (
    AUTO,
    Array,
    Description,
    WrongKindError,
    choice,
    frozen_array,
    function,
    integer,
    number,
    number_or_auto,
)
from kerceptron._jit.structs import padded_zeros

__all__ = [
    "Additive",
    "Custom",
    "FeatureMap",
    "Identity",
    "Monomials",
    "Nystroem",
    "RadialBasis",
    "RandomFourier",
]


class FeatureMap(Description):
    """The type of every feature map, for annotations. To make your own, use `Custom`.

    Maps are immutable, copy their arrays, and compare by value.
    """

    def __call__(self, X: ArrayLike) -> Array:
        """The rows φ(x).

        Parameters
        ----------
        X : array-like of shape (rows, inputs)

        Returns
        -------
        ndarray of shape (rows, features), float64
        """
        rows = matrix("X", X, self._inputs()).astype(np.float64)
        size = self._size(rows.shape[1])
        check_fits(8 * size * (len(rows) + 8), f"{size:,} features of {self!r}")
        return self._for(rows.shape[1])._rows(rows)

    def _for(self, inputs: int) -> Self:
        """With numbers in place of "auto". All other hooks need that."""
        return kernels._with_gamma(self, inputs)

    def _squared_norms(self, X: Array) -> Array:
        return np.sum(self._rows(X) ** 2, axis=1)

    def _inputs(self) -> int | None:
        """The input width, if the map fixes it."""
        return None

    def _size(self, inputs: int) -> int:
        raise NotImplementedError

    def _columns(self, inputs: int) -> int:
        """How many points or frequencies an input is measured against."""
        return 0

    def _room(self, inputs: int) -> int:
        """How many numbers the core computes on its way to the row."""
        return self._size(inputs)

    def _keeps_square(self) -> bool:
        """Whether the map holds a matrix of the row's length squared."""
        return False

    def _rows(self, X: Array) -> Array:
        raise NotImplementedError

    def _constants(self, inputs: int) -> dict[str, Array]:
        """The arrays that the compiled core needs, by their names in a saved layer."""
        return {}

    def _views(self, layer: Layer) -> dict[str, Array]:
        """Where in the layer each of the `_constants` lives."""
        return {}

    def _install(self, layer: Layer) -> None:
        """Tell the compiled core about this map. The arrays that all layers have exist already."""
        raise NotImplementedError


class Identity(FeatureMap):
    """The map φ(x) = x. With a bias, the layer is an MLP's.

    Examples
    --------
    >>> from kerceptron import features
    >>> features.Identity()([[1, 2]])
    array([[1., 2.]])
    """

    def _size(self, inputs: int) -> int:
        return inputs

    def _rows(self, X: Array) -> Array:
        return X

    def _install(self, layer: Layer) -> None:
        passes = layer.passes
        layer.form = codes.IDENTITY
        passes.rows = passes.x
        passes.row_errors = passes.input_errors


class _Splines(NamedTuple):
    """One entry for each resolution of each input that has it."""

    inputs: Array
    starts: Array  # the feature that is its first hat
    cells: Array
    step_factors: Array


MOST_CATEGORIES = 1 << (CODE_BITS - 1)  # so that those of a call, with the new ones, all have codes
# For standardised numbers whose quantiles are not known.
_USUAL_KNOTS = (-4.0, -2.0, -1.25, -0.6, 0.0, 0.6, 1.25, 2.0, 4.0)


def _lines(numbers: Array) -> Array:
    bend = KNEE / np.maximum(np.abs(numbers), KNEE)
    return numbers * bend * (2 - bend)


class Additive(FeatureMap):
    """A sparse map for a first layer: a row costs what it switches on, and never the width.

    A number x, best standardised, switches on its *line*, which is x within ±1.75 and levels off
    at twice that; its *tail*, x less the line, which only a `LinearPath` learns from; and two
    neighbouring hat functions at each resolution. NaN switches on the input's "missing" feature
    instead.

    Each category and each sparse column is a *key*, with a feature of its own that joins when it
    is first learned. A category acts as an unseen one until it has been learned three times, so
    that it is not memorised. Calling the map gives the other features, in this order: all lines,
    all tails, all "missing", and then each input's hats, from the first resolution to the last.

    Parameters
    ----------
    categorical : sequence of int, default=()
        The inputs that hold codes: whole numbers below 2**24, or -1 for "none of them".
    knots : array-like of shape (inputs, n) or None, default=None
        Ascending values of each input, such as its quantiles. The hats lie evenly along them.
        The default suits standardised numbers.
    resolutions : sequence of int, default=(6, 48)
        Into how many cells each set of hats cuts the knots. Coarse ones learn quickly, and fine
        ones add detail.
    emphasis : array-like of shape (inputs, 1 + len(resolutions)) or None, default=None
        Factors on the learning rate: of an input's line, categories and "missing", and then of
        its hats at each resolution. Hats with a factor of 0 are left out.
    sparse : bool, default=False
        Whether X is a SciPy matrix, of any width, whose columns are keys. Their features are the
        values as they are.
    max_categories : int, default=1048576
        The most keys. Memory is taken as they come. At the limit the least used eighth go.
    grows : bool, default=True
        With False the keys stay those of the layer's `init`, and their uses are not counted.

    Examples
    --------
    >>> from kerceptron import ExplicitLayer, Network, features
    >>> table = ExplicitLayer(1, features.Additive(categorical=[1]), update="normalized")
    >>> net = Network([table], seed=0)
    >>> X = [[0.5, 7], [0.5, 900_000], [float("nan"), 7]]
    >>> before = net.learn(X * 200, [1, 2, 3] * 200)
    >>> net.predict(X).round(1).ravel()
    array([1., 2., 3.])
    """

    categorical: Sequence[int] = ()
    _: dataclasses.KW_ONLY
    knots: Array | None = None
    resolutions: Sequence[int] = (6, 48)
    emphasis: Array | None = None
    sparse: bool = False
    max_categories: int = 1 << 20
    grows: bool = True

    def __post_init__(self) -> None:
        self._set(
            categorical=tuple(sorted({integer("categorical", j, 0) for j in self.categorical})),
            resolutions=tuple(integer("resolutions", n, 1, 4096) for n in self.resolutions),
            max_categories=integer("max_categories", self.max_categories, 1, MOST_CATEGORIES),
            sparse=bool(self.sparse),
            grows=bool(self.grows),
        )
        if self.knots is not None:
            knots = frozen_array("knots", self.knots, 2)
            if knots.shape[1] < 2 or (np.diff(knots) < 0).any() or (np.abs(knots) > 1e12).any():
                raise ValueError("knots must be two or more ascending numbers, within ±1e12")
            self._set(knots=knots)
        if self.emphasis is not None:
            emphasis = frozen_array("emphasis", self.emphasis, 2)
            shape = self._inputs(), 1 + len(self.resolutions)
            if emphasis.shape != shape or (emphasis < 0).any():
                raise ValueError(f"emphasis must have the shape {shape}, and not be negative")
            self._set(emphasis=emphasis)
        if self.sparse and (self.categorical or (self.knots is not None and len(self.knots))):
            raise ValueError("sparse columns are neither categorical nor have they knots")

    def _inputs(self) -> int | None:
        given = self.emphasis if self.knots is None else self.knots
        return 0 if self.sparse else None if given is None else len(given)

    def _is_number(self, inputs: int) -> Array:
        if self.categorical and self.categorical[-1] >= inputs:
            raise ValueError(f"input {self.categorical[-1]} is categorical, but there are {inputs}")
        is_number = np.ones(inputs, bool)
        is_number[list(self.categorical)] = False
        return is_number

    def _knots(self, inputs: int) -> Array:
        return np.tile(_USUAL_KNOTS, (inputs, 1)) if self.knots is None else self.knots

    def _segments(self, inputs: int) -> tuple[Array, Array]:
        """Where each stretch between two knots starts, and 1 over its length, or 0."""
        knots = self._knots(inputs)
        widths = np.diff(knots)
        return knots[:, :-1], 1 / np.where(widths > 1e-20, widths, np.inf)

    def _emphasis(self, inputs: int) -> Array:
        if self.emphasis is None:
            return np.ones((inputs, 1 + len(self.resolutions)))
        return self.emphasis

    def _splines(self, inputs: int) -> _Splines:
        known = vars(self).setdefault("_known_splines", {})  # building a network asks many times
        return known.get(inputs) or known.setdefault(inputs, self._find_splines(inputs))

    def _find_splines(self, inputs: int) -> _Splines:
        step_factors = self._emphasis(inputs)[:, 1:] * self._is_number(inputs)[:, None]
        owners, levels = np.nonzero(step_factors)
        cells = np.array(self.resolutions, np.int64)[levels]
        starts = HATS * inputs + np.cumsum(cells + 1) - (cells + 1)
        return _Splines(owners, starts, cells, step_factors[owners, levels])

    def _feature_ids(self, names: Array) -> Array:
        """A number for each feature, which depends only on its part and on its input's name."""
        splines = self._splines(len(names))
        counts = splines.cells + 1
        hats = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        hats += np.repeat(splines.cells << 13, counts)
        parts = np.r_[np.repeat(np.arange(HATS), len(names)), hats]
        return (np.r_[np.tile(names, HATS), np.repeat(names[splines.inputs], counts)] << 26) + parts

    def _size(self, inputs: int) -> int:
        return HATS * inputs + int(np.sum(self._splines(inputs).cells + 1))

    def _room(self, inputs: int) -> int:
        return 0

    def _rows(self, X: Array) -> Array:
        inputs = X.shape[1]
        is_present = ~np.isnan(X)
        z = np.where(is_present & self._is_number(inputs), X, 0)
        lines = _lines(z)
        blocks = [lines, z - lines, ~is_present]
        knots, inverse_widths = self._segments(inputs)
        splines = self._splines(inputs)
        for j, cells in zip(splines.inputs, splines.cells, strict=True):
            shares = np.clip((z[:, j, None] - knots[j]) * inverse_widths[j], 0, 1)
            place = cells * np.minimum(shares.mean(axis=1, keepdims=True), LAST_PLACE)
            hats = np.maximum(1 - np.abs(place - np.arange(cells + 1)), 0)
            blocks.append(hats * is_present[:, j, None])
        return np.hstack(blocks)

    def _install(self, layer: Layer) -> None:
        layer.form = codes.ADDITIVE  # `_network/additive.py` does the rest


class Monomials(FeatureMap):
    """The exact map of `kernels.Polynomial`: weighted monomials, by rising degree.

    There are C(inputs + degree, degree) of them.

    Parameters
    ----------
    degree : int, default=3
    gamma : float or "auto", default="auto"
        "auto" is as in the kernel.
    coef0 : float, default=1.0
        The products of two rows are (gamma·z·x + coef0)^degree. With `coef0=0`, only the
        monomials of the full degree are left.

    Examples
    --------
    >>> from kerceptron import features
    >>> features.Monomials(degree=2)([[3.0]]).round(3)  # 1, √2·x and x²
    array([[1.   , 4.243, 9.   ]])
    """

    degree: int = 3
    gamma: float | Any = AUTO
    coef0: float = 1.0

    def __post_init__(self) -> None:
        self._set(**dict(kernels.Polynomial(self.degree, self.gamma, self.coef0)._items()))

    def _size(self, inputs: int) -> int:
        return math.comb(inputs + self.degree - (self.coef0 == 0), self.degree)

    def _squared_norms(self, X: Array) -> Array:
        return kernels.Polynomial(self.degree, self.gamma, self.coef0)._diagonal(X)

    def _room(self, inputs: int) -> int:
        return math.comb(inputs + self.degree, inputs)  # with all the lower degrees

    def _views(self, layer: Layer) -> dict[str, Array]:
        return {"column_constants": layer.features.column_constants[: layer.count]}

    def _segments(self, inputs: int) -> Array:
        """Rows of (input, source, target, length): target[t] = x[input]·source[t]."""
        segments, target = [], 1
        for degree in range(1, self.degree + 1):
            previous_end = target
            for variable in range(inputs):
                # The monomials of the degree below that use no earlier input come last in it.
                length = math.comb(inputs - variable + degree - 2, degree - 1)
                segments.append((variable, previous_end - length, target, length))
                target += length
        return np.array(segments, dtype=np.int64)

    def _constants(self, inputs: int) -> dict[str, Array]:
        """A monomial's squared weight is its multinomial coefficient in the kernel."""
        total = math.comb(inputs + self.degree, self.degree)
        squared, degrees = np.ones(total), np.zeros(total, np.int64)
        leading, repeats = np.full(total, -1), np.zeros(total)  # its first input, and its power
        for variable, source, target, length in self._segments(inputs):
            old, new = slice(source, source + length), slice(target, target + length)
            repeats[new] = np.where(leading[old] == variable, repeats[old], 0) + 1
            leading[new], degrees[new] = variable, degrees[old] + 1
            squared[new] = squared[old] * self.gamma * (self.degree - degrees[old]) / repeats[new]
        weights = np.sqrt(squared * self.coef0 ** (self.degree - degrees))
        return {"column_constants": weights[-self._size(inputs) :]}

    def _rows(self, X: Array) -> Array:
        inputs = X.shape[1]
        powers = np.ones((len(X), math.comb(inputs + self.degree, self.degree)))
        for variable, source, target, length in self._segments(inputs):
            lower = powers[:, source : source + length]
            powers[:, target : target + length] = X[:, variable, None] * lower
        return powers[:, -self._size(inputs) :] * self._constants(inputs)["column_constants"]

    def _install(self, layer: Layer) -> None:
        layer.form = codes.MONOMIALS
        layer.features.segments = self._segments(layer.inputs)
        layer.features.first_monomial = (
            math.comb(layer.inputs + self.degree, self.degree) - layer.count
        )


def _points_and_constants(layer: Layer) -> dict[str, Array]:
    columns = layer.features.columns
    return {
        "points": layer.points[:, :columns],
        "column_constants": layer.features.column_constants[:columns],
    }


class RandomFourier(FeatureMap):
    """Random features whose products approach `kernels.Gaussian(gamma)`.

    They are √(2/n)·cos(ω·x + b) for ⌈n/2⌉ frequencies, and then the sines of the same angles.

    Parameters
    ----------
    n_components : int, default=100
        n, the number of features.
    gamma : float or "auto", default="auto"
        The kernel's γ. "auto" is 1 / inputs.
    seed : int, default=0
        Fixes the frequencies and phases, which do not depend on the data.

    Examples
    --------
    >>> from kerceptron import features
    >>> z, x = features.RandomFourier(10_000, gamma=0.5)([[0.0], [1.0]])
    >>> print(round(z @ x, 1))  # near exp(−0.5)
    0.6
    """

    n_components: int = 100
    gamma: float | Any = AUTO
    seed: int = dataclasses.field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        self._set(
            n_components=integer("n_components", self.n_components),
            gamma=number_or_auto("gamma", self.gamma),
            seed=integer("seed", self.seed, 0, math.inf),
        )

    def _size(self, inputs: int) -> int:
        return self.n_components

    def _columns(self, inputs: int) -> int:
        return (self.n_components + 1) // 2

    def _constants(self, inputs: int) -> dict[str, Array]:
        rng, pairs = np.random.default_rng(self.seed), self._columns(inputs)
        frequencies = rng.normal(0, math.sqrt(2 * self.gamma), (inputs, pairs))
        return {"points": frequencies, "column_constants": rng.uniform(0, 2 * math.pi, pairs)}

    def _rows(self, X: Array) -> Array:
        constants = self._constants(X.shape[1])
        angles = X @ constants["points"] + constants["column_constants"]
        rows = np.hstack([np.cos(angles), np.sin(angles)])[:, : self.n_components]
        return math.sqrt(2 / self.n_components) * rows

    def _views(self, layer: Layer) -> dict[str, Array]:
        return _points_and_constants(layer)

    def _install(self, layer: Layer) -> None:
        layer.form = codes.FOURIER
        layer.kernel.measure = codes.PRODUCT


def _points(name: str, value: Any) -> Array:
    points = frozen_array(name, value, 2)
    if points.size == 0:
        raise ValueError(f"{name} is empty: its shape is {points.shape}")
    return points


class Nystroem(FeatureMap):
    """The map K^(−1/2) k(landmarks, x): a kernel, projected on the span of the landmarks.

    K is the landmarks' Gram matrix. A row costs the square of their number.

    Parameters
    ----------
    kernel : kernels.Kernel
    landmarks : array-like of shape (features, inputs)
        Typical rows. They fix the layer's input width.

    Examples
    --------
    >>> from kerceptron import features, kernels
    >>> landmarks = [[0.0], [1.0]]
    >>> z, x = features.Nystroem(kernels.Gaussian(0.5), landmarks)(landmarks)
    >>> print(round(z @ x, 3))  # exact on the landmarks
    0.607
    """

    kernel: kernels.Kernel
    landmarks: Array

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, kernels.Kernel):
            raise WrongKindError(f"kernel must come from kerceptron.kernels, not {self.kernel!r}")
        self._set(landmarks=_points("landmarks", self.landmarks))
        self._set(kernel=self.kernel._for(self._inputs()))

    @functools.cached_property
    def _whitening(self) -> Array:
        check_fits(40 * len(self.landmarks) ** 2, f"{len(self.landmarks):,} landmarks")
        values, vectors = np.linalg.eigh(self.kernel._gram(self.landmarks, self.landmarks))
        kept = values > 1e-10 * values[-1]  # the rest would only magnify rounding
        return (vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T

    def _inputs(self) -> int:
        return int(self.landmarks.shape[1])

    def _size(self, inputs: int) -> int:
        return len(self.landmarks)

    _columns = _size

    def _rows(self, X: Array) -> Array:
        return self.kernel._gram(X, self.landmarks) @ self._whitening

    def _constants(self, inputs: int) -> dict[str, Array]:
        return {"points": self.landmarks.T, "whitening": self._whitening}

    def _keeps_square(self) -> bool:
        return True

    def _views(self, layer: Layer) -> dict[str, Array]:
        return {
            "points": layer.points[:, : layer.count],
            "whitening": layer.features.whitening[:, : layer.count],
        }

    def _install(self, layer: Layer) -> None:
        dtype = layer.points.dtype
        layer.form = codes.NYSTROEM
        layer.features.whitening = padded_zeros(dtype, layer.count, layer.count)
        layer.passes.unwhitened = padded_zeros(dtype, layer.count)
        self.kernel._install(layer)


# Each function of u = r²/σ², with its code and the core's `slope_factor`.
_RADIAL_FUNCTIONS: dict[str, tuple[Callable[[Array], Array], int, float]] = {
    "gaussian": (lambda u: np.exp(-u / 2), codes.GAUSSIAN, -0.5),
    "squared_distance": (lambda u: u, codes.SQUARED_DISTANCE, 1.0),
    "inverse_squared_distance": (lambda u: 1 / (1 + u), codes.INVERSE_DISTANCE, -1.0),
}


class RadialBasis(FeatureMap):
    """An RBF network's map: one function of the distance r to each centre.

    Parameters
    ----------
    centers : array-like of shape (features, inputs)
        They fix the layer's input width.
    widths : float or array-like of shape (features,), default=1.0
        σ, for all centres or for each.
    function : str, default="gaussian"
        `"gaussian"` is exp(−r²/2σ²), and `"squared_distance"` is r²/σ².
        `"inverse_squared_distance"` is σ²/(r² + σ²): the offset keeps it finite at the centre.

    Examples
    --------
    >>> from kerceptron import features
    >>> features.RadialBasis([[0.0], [2.0]], widths=2.0)([[0.0]]).round(3)
    array([[1.   , 0.607]])
    """

    centers: Array
    widths: Any = 1.0
    function: str = "gaussian"

    def __post_init__(self) -> None:
        centers, widths = _points("centers", self.centers), self.widths
        if np.ndim(widths) == 0:
            widths = np.full(len(centers), number("widths", np.asarray(widths)[()], strict=True))
        widths = frozen_array("widths", widths, 1)
        if len(widths) != len(centers) or widths.min() <= 0:
            raise ValueError(f"widths must be one positive number, or {len(centers)}: one a centre")
        choice("function", self.function, _RADIAL_FUNCTIONS)
        self._set(centers=centers, widths=widths)

    def _inputs(self) -> int:
        return int(self.centers.shape[1])

    def _size(self, inputs: int) -> int:
        return len(self.centers)

    _columns = _size

    def _rows(self, X: Array) -> Array:
        radial = _RADIAL_FUNCTIONS[self.function][0]
        return radial(kernels._squared_distances(X, self.centers) / self.widths**2)

    def _constants(self, inputs: int) -> dict[str, Array]:
        return {"points": self.centers.T, "column_constants": self.widths**-2.0}

    def _views(self, layer: Layer) -> dict[str, Array]:
        return _points_and_constants(layer)

    def _install(self, layer: Layer) -> None:
        kernel = layer.kernel
        layer.form = codes.RADIAL_BASIS
        kernel.measure = codes.DISTANCE
        kernel.gamma = 0.5
        _, kernel.code, kernel.slope_factor = _RADIAL_FUNCTIONS[self.function]


class Custom(FeatureMap):
    """Any feature map of your own.

    Numba must be able to compile both functions. x is a 1-D float64 array that must not be changed.

    Parameters
    ----------
    f : callable
        `f(x)` gives the features, as an array.
    jacobian : callable
        `jacobian(x)` gives their derivatives, of shape (n_features, inputs). It is checked by
        finite differences.
    n_features : int
        How many features `f` gives.

    Examples
    --------
    >>> import numpy as np
    >>> from kerceptron import features
    >>> square = features.Custom(lambda x: x * x, lambda x: np.array([[2 * x[0]]]), n_features=1)
    >>> square([[3.0]])
    array([[9.]])
    """

    f: Callable[[Array], Array]
    jacobian: Callable[[Array], Array]
    n_features: int

    def __post_init__(self) -> None:
        function("f", self.f)
        function("jacobian", self.jacobian)
        self._set(n_features=integer("n_features", self.n_features))

    def _size(self, inputs: int) -> int:
        return self.n_features

    def _rows(self, X: Array) -> Array:
        user_functions().check_map(self.f, self.jacobian, X.shape[1], self.n_features)
        rows = [user_functions().jitted(self.f)(x) for x in np.ascontiguousarray(X)]
        return np.array(rows, dtype=np.float64).reshape(len(X), self.n_features)

    def _install(self, layer: Layer) -> None:
        user_functions().check_map(self.f, self.jacobian, layer.inputs, self.n_features)
        with user_functions().compiling(self):
            row, pull_back = user_functions().map_functions(
                self.f, self.jacobian, layer.passes.x.dtype
            )
        layer.form = codes.CUSTOM_MAP
        layer.callback = row.address
        layer.gradient_callback = pull_back.address
