"""Descriptions of layers, their budgets and their starting parameters."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kerceptron._core import codes
from kerceptron._core.slots import CODE_BITS, FIRST_CATEGORY_KEY, HASHES, PAIR, WORD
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
)
from kerceptron.features import Additive, FeatureMap
from kerceptron.kernels import Kernel
from kerceptron.updates import RLS, Momentum

ACTIVATIONS = {
    "identity": codes.LINEAR,
    "tanh": codes.TANH,
    "sigmoid": codes.SIGMOID,
    "relu": codes.RELU,
    "softmax": codes.SOFTMAX,
}
UPDATES = {"sgd": codes.SGD, "normalized": codes.NORMALIZED, "adaptive": codes.ADAPTIVE}
POLICIES = {
    "smallest": codes.SMALLEST,
    "oldest": codes.OLDEST,
    "merge": codes.MERGE,
    "spread": codes.SPREAD,
    "project": codes.PROJECT,
}


class Budget(Description):
    """A limit on a dual layer's support points, which holds after every row.

    Parameters
    ----------
    size : int or None, default=None
        The most points. A budget needs a size, a tolerance or both.
    policy : str, default="auto"
        What happens to a term that must go:

        - `"smallest"` drops the term of least norm, and `"oldest"` the one appended first.
        - `"merge"` folds a term into its nearest neighbour, in O(size) a row.
        - `"spread"` keeps the points once they are `size`, and shares each new term among them.
        - `"project"` projects a term onto the span of the rest, in O(size²) a row.
        - `"auto"` projects with `Polynomial` and `Linear` on fixed points, and otherwise merges.
    tolerance : float, default=0.0
        A term goes when its norm, ‖α_j‖₂·√k(z_j, z_j), is below this.

    Examples
    --------
    >>> from kerceptron import Budget, DualLayer, Network, kernels
    >>> net = Network([DualLayer(1, kernels.Gaussian(), budget=Budget(2, policy="oldest"))])
    >>> before = net.learn([[1.0], [2.0], [3.0]], [1.0, 1.0, 1.0])
    >>> sorted(net.parameters(0).support.tolist())
    [[2.0], [3.0]]
    """

    size: int | None = None
    _: dataclasses.KW_ONLY
    policy: str = "auto"
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        if self.size is not None:
            self._set(size=integer("a budget's size", self.size))
        choice("policy", self.policy, ["auto", *POLICIES])
        self._set(tolerance=number("tolerance", self.tolerance))
        if self.size is None and self.tolerance == 0:
            raise ValueError("a Budget needs a size, a tolerance or both; None means no budget")


def _bias(bias: Any, units: int) -> Array | None:
    if bias is None:
        return None
    array = frozen_array("bias", bias, 1)
    if len(array) != units:
        raise ValueError(f"bias has {len(array)} values, but there are {units} units")
    return array


class Expansion(Description):
    """A dual layer's parameters, as `Network.parameters` gives them and `init` takes them.

    Unit i sums Σ_j coefficients[j, i]·k(support[j], x) + bias[i]. The arrays are kept as read-only
    float64 copies, in attributes of the same names.

    Parameters
    ----------
    support : array-like of shape (points, inputs)
    coefficients : array-like of shape (points, units)
    bias : array-like of shape (units,) or None, default=None

    Examples
    --------
    >>> from kerceptron import DualLayer, Expansion, Network, kernels
    >>> bump = Expansion(support=[[0.0]], coefficients=[[2.0]])
    >>> Network([DualLayer(1, kernels.Gaussian(), init=bump)]).predict([[0.0], [1.0]]).round(3).T
    array([[2.   , 0.736]])
    """

    support: Array
    coefficients: Array
    bias: Array | None = None

    def __post_init__(self) -> None:
        support = frozen_array("support", self.support, 2)
        coefficients = frozen_array("coefficients", self.coefficients, 2)
        if len(support) != len(coefficients) or support.shape[1] == 0:
            raise ValueError(
                f"support must be (n, inputs) and coefficients (n, units), but their shapes are "
                f"{support.shape} and {coefficients.shape}"
            )
        bias = _bias(self.bias, coefficients.shape[1])
        self._set(support=support, coefficients=coefficients, bias=bias)


class Weights(Description):
    """An explicit layer's parameters, as `Network.parameters` gives them and `init` takes them.

    The units sum φ(x) @ matrix + bias. The arrays are kept as read-only float64 copies, in
    attributes of the same names.

    Parameters
    ----------
    matrix : array-like of shape (features, units)
    bias : array-like of shape (units,) or None, default=None
    keys : array-like of shape (n, 2) or None, default=None
        For `features.Additive`: whose weights the last n rows of `matrix` are. Each is an input
        and a category's code, or -1 and a sparse column.
    path : array-like of shape (features, outputs) or None, default=None
        The weights of the layer's `LinearPath`.

    Examples
    --------
    >>> from kerceptron import ExplicitLayer, Network, Weights, features
    >>> line = ExplicitLayer(1, features.Identity(), bias=True, init=Weights([[2.0]], [1.0]))
    >>> Network([line]).predict([[3.0]])
    array([[7.]])
    """

    matrix: Array
    bias: Array | None = None
    _: dataclasses.KW_ONLY
    keys: Array | None = None
    path: Array | None = None

    def __post_init__(self) -> None:
        matrix = frozen_array("matrix", self.matrix, 2)
        self._set(matrix=matrix, bias=_bias(self.bias, matrix.shape[1]))
        if self.path is not None:
            self._set(path=frozen_array("path", self.path, 2))
            if len(self.path) != len(matrix):
                raise ValueError(f"path has {len(self.path)} rows, but matrix has {len(matrix)}")
        if self.keys is not None:
            self._set(keys=_checked_keys(self.keys))


def _checked_keys(given: Any) -> Array:
    keys = frozen_array("keys", given, 2)
    if keys.shape[1] == 2:
        inputs, values = keys.T
        limits = np.where(inputs < 0, FIRST_CATEGORY_KEY, 1 << CODE_BITS)
        is_word = (inputs >= 0) & (inputs < 1 << 15) & (values >= WORD) & (values < PAIR + HASHES)
        in_range = (inputs >= -1) & (inputs < 1 << CODE_BITS) & (values >= 0) & (values < limits)
        in_range |= is_word
        if in_range.all() and np.array_equal(keys, keys.round()):
            whole = keys.astype(np.int64)
            whole.flags.writeable = False
            return whole
    raise ValueError("keys must be pairs of whole numbers: an input and a code, or -1 and a column")


class LinearPath(Description):
    """Weights that lead from an additive first layer's features straight to the last layer's sums.

    The path carries what a kernel cannot: trends and long tails, which it extrapolates, and wide
    data, which it learns at once. Its steps are those of normalised least mean squares on the last
    layer's δ, and follow the first layer's schedule and its map's `emphasis`.

    Parameters
    ----------
    number_rate : float, default=0.01
        For the lines and tails of numbers.
    table_rate : float, default=0.01
        For hats, "missing", categories and sparse columns.
    decay : float, default=0.0
        The share of the weights that each row takes away.
    word_rate, word_decay : float, default=0.0
        For an estimator's columns of words: their rate, and the ridge penalty on a word's weights.

    Examples
    --------
    >>> import numpy as np
    >>> from kerceptron import DualLayer, ExplicitLayer, LinearPath, Network, features, kernels
    >>> first = ExplicitLayer(2, features.Additive(), linear_path=LinearPath(0.5, 0.0))
    >>> net = Network([first, DualLayer(1, kernels.Gaussian(), learning_rate=0)], seed=0)
    >>> X = np.random.default_rng(0).normal(0, 3, (2000, 1))
    >>> before = net.learn(X, 2 * X)
    >>> net.predict([[100.0]]).round()
    array([[200.]])
    """

    number_rate: float = 0.01
    table_rate: float = 0.01
    decay: float = 0.0
    word_rate: float = 0.0
    word_decay: float = 0.0

    def __post_init__(self) -> None:
        self._set(
            word_rate=number("word_rate", self.word_rate),
            word_decay=number("word_decay", self.word_decay),
            number_rate=number("number_rate", self.number_rate),
            table_rate=number("table_rate", self.table_rate),
            decay=number("decay", self.decay, highest=0.5),
        )


def _per_unit(name: str, value: Any, units: int) -> float | tuple[float, ...]:
    if np.ndim(value) == 0:
        return number(name, value[()] if isinstance(value, np.ndarray) else value)
    if len(value) != units:
        raise ValueError(f"{name} has {len(value)} values, but the layer has {units} units")
    return tuple(number(name, each) for each in value)


def _check_layer(layer: "DualLayer | ExplicitLayer", init_type: type) -> None:
    units = integer("units", layer.units)
    choice("activation", layer.activation, ACTIVATIONS)
    if not isinstance(layer.update, Momentum | RLS):
        choice("update", layer.update, UPDATES, "updates.Momentum(...) or updates.RLS(...)")
    if layer.schedule is not None:
        function("schedule", layer.schedule)
    for name in ("bias", "residual"):
        if not isinstance(flag := getattr(layer, name), bool | np.bool_):
            raise WrongKindError(f"{name} must be True or False, not {flag!r}")
        layer._set(**{name: bool(flag)})
    rate: Any = layer.learning_rate
    if isinstance(rate, str):
        choice("learning_rate", rate, [AUTO], "a number, or one for each unit")
    else:
        rate = _per_unit("learning_rate", rate, units)
    penalty = _per_unit("regularization", layer.regularization, units)
    layer._set(units=units, learning_rate=rate, regularization=penalty)
    decay = np.max(2 * np.multiply(0 if rate == AUTO else rate, penalty))
    if decay >= 1:
        raise ValueError(
            f"2·learning_rate·regularization is {decay:g}, but it must be below 1: "
            "the weights are multiplied by 1 − 2μλ at every row"
        )
    init = layer.init
    if init is None:
        return
    if not isinstance(init, init_type):
        raise WrongKindError(f"init of a {type(layer).__name__} must be {init_type.__name__}(...)")
    columns = (init.matrix if isinstance(init, Weights) else init.coefficients).shape[1]
    if columns != units:
        raise ValueError(f"init is for {columns} units, but the layer has {units}")
    if init.bias is not None and not layer.bias:
        raise ValueError("init has a bias, but the layer has none: pass bias=True")


class DualLayer(Description):
    """A layer of kernel machines that share one growing support set: Table 2 of the paper.

    Unit i gives g(Σ_j α_ij k(z_j, x)). Each row shrinks α by 1 − 2μλ, and joins the support set
    with the coefficients −μδ. A layer is an immutable description, and compares by value: what it
    has learned is in `Network.parameters`.

    Parameters
    ----------
    units : int
        The number of outputs.
    kernel : kernels.Kernel
    activation : {"identity", "tanh", "sigmoid", "relu", "softmax"}, default="identity"
        g.
    learning_rate : float, one for each unit, or "auto", default="auto"
        μ. With 0 the layer is frozen. "auto" is 0.1 over the mean of ‖φ(x)‖² on standardised
        inputs, and limits the steps of `"sgd"` as `"normalized"` does.
    regularization : float, or one for each unit, default=0.0
        λ, with 2μλ below 1.
    schedule : callable or None, default=None
        A factor on μ and `support_rate` at row t, which counts from 0 across calls and saves. It
        is from `kerceptron.schedules`, or any function of t that Numba can compile.
    bias : bool, default=False
        Whether each unit adds a learned constant, which never decays.
    update : str or updates.RLS, default="sgd"
        `"sgd"` is the paper's rule. `"normalized"` keeps the step's linearised change of the
        output within the error. `"adaptive"` takes steps that do not depend on the scale of the
        gradients. docs/maths.md has the formulas.
    budget : int, Budget or None, default=None
        The most support points. With None the layer grows, and slows down, at every row.
    support_rate : float, default=0.0
        The rate at which the points move down their gradient. It excludes `updates.RLS`, the
        policy `"project"` and `kernels.Custom`.
    init : Expansion or None, default=None
        The start. By default a last layer is empty, and a hidden one has 32 random points.
        After the first layer, they pass the inputs on.
    residual : bool, default=False
        Whether the layer's input is added to its sums, for which their widths must agree. Such a
        layer starts empty, as the identity, and learns a correction to it.

    Examples
    --------
    >>> from kerceptron import DualLayer, Network, kernels
    >>> net = Network([DualLayer(1, kernels.Gaussian(), learning_rate=0.25)])
    >>> net.learn([[0.0]] * 3, [1.0] * 3).round(3).ravel()  # each step halves the error
    array([0.  , 0.5 , 0.75])
    >>> net.support_sizes
    (3,)
    """

    units: int
    kernel: Kernel
    _: dataclasses.KW_ONLY
    activation: str = "identity"
    learning_rate: float | Sequence[float] | Any = AUTO
    regularization: float | Sequence[float] = 0.0
    schedule: Callable[[int], float] | None = None
    bias: bool = False
    update: str | Momentum | RLS = "sgd"
    budget: Budget | int | None = None
    support_rate: float = 0.0
    init: Expansion | None = None
    residual: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise WrongKindError(
                f"kernel must come from kerceptron.kernels, as Gaussian(0.5); got {self.kernel!r}"
            )
        if self.budget is not None and not isinstance(self.budget, Budget):
            self._set(budget=Budget(self.budget))
        self._set(support_rate=number("support_rate", self.support_rate))
        _check_layer(self, Expansion)


class ExplicitLayer(Description):
    """A layer with weights on a feature map: Table 1 of the paper.

    Unit i gives g(⟨w_i, φ(x)⟩), and each row takes w ← (1 − 2μλ)w − μδφ(x). A layer is an
    immutable description, and compares by value: what it has learned is in `Network.parameters`.

    Parameters
    ----------
    units : int
        The number of outputs.
    features : features.FeatureMap
        φ.
    activation, learning_rate, regularization, schedule, bias : optional
        As for `DualLayer`.
    update : str, updates.Momentum or updates.RLS, default="sgd"
        `"sgd"`, `"normalized"` and `"adaptive"` are as for `DualLayer`.
    init : Weights or None, default=None
        The start. By default a last layer is zero, a first one is random, and those between pass
        their inputs on.
    linear_path : LinearPath or None, default=None
        For a hidden layer with `features.Additive`.
    residual : bool, default=False
        As for `DualLayer`, with any other map.

    Examples
    --------
    >>> from kerceptron import ExplicitLayer, Network, features
    >>> net = Network([ExplicitLayer(1, features.Identity(), learning_rate=0.25)])
    >>> before = net.learn([[1.0]] * 20, [3.0] * 20)
    >>> net.parameters(0).matrix.round(3)
    array([[3.]])
    """

    units: int
    features: FeatureMap
    _: dataclasses.KW_ONLY
    activation: str = "identity"
    learning_rate: float | Sequence[float] | Any = AUTO
    regularization: float | Sequence[float] = 0.0
    schedule: Callable[[int], float] | None = None
    bias: bool = False
    update: str | Momentum | RLS = "sgd"
    init: Weights | None = None
    linear_path: LinearPath | None = None
    residual: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.features, FeatureMap):
            raise WrongKindError(
                f"features must come from kerceptron.features, as Identity(); got {self.features!r}"
            )
        _check_layer(self, Weights)
        path = self.linear_path
        if not isinstance(path, LinearPath | None):
            raise WrongKindError(f"linear_path must be LinearPath(...) or None, not {path!r}")
        extras = (path, self.init.keys, self.init.path) if self.init else (path,)
        if any(each is not None for each in extras) and not isinstance(self.features, Additive):
            raise ValueError("a linear path and keys need features.Additive")


AnyLayer = DualLayer | ExplicitLayer
