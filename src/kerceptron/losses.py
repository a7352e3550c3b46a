"""Losses with a parameter. The others are named by a string: see `Network`."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from kerceptron._checks import refuse_cells
from kerceptron._core import codes
from kerceptron._core.layout import Net
from kerceptron._core.losses import WIDEST_LOG
from kerceptron._description import Array, Description, number

__all__ = ["EpsilonInsensitive", "Huber", "Quantile", "Tweedie"]


class _Targets(NamedTuple):
    """The targets that a loss accepts, and the words for refusing others."""

    rule: str = ""
    lowest: float = -math.inf
    highest: float = math.inf
    least_magnitude: float = 0.0

    def check(self, name: str, Y: Array) -> None:
        if self.rule:
            refuse_cells(name, Y, self._holds, self.rule)

    def _holds(self, Y: Array) -> Array:
        return (self.lowest <= Y) & (self.highest >= Y) & (np.abs(Y) >= self.least_magnitude)


class _Loss(Description):
    """A loss. Its gradient is a branch of `_core/losses.py`."""

    _has_flat_region: ClassVar[bool] = False  # where a row has no gradient, and adds no point
    _has_log_link: ClassVar[bool] = False  # whether the output is the prediction's logarithm
    _is_of_mean: ClassVar[bool] = True  # whether the mean is its best constant

    @property
    def _targets(self) -> _Targets:
        return _Targets()

    @property
    def _level(self) -> float:
        """The quantile near which its best constant lies, if that is not the mean."""
        return 0.5

    def _in_units(self, centre: float, spread: float) -> tuple["_Loss", float]:
        """The loss in the network's units, and the factor that makes it as steep as squares."""
        return self, 1.0

    def _best_constant(self, Y: Array) -> Array:
        return Y.mean(axis=0)

    def _values(self, outputs: Array, Y: Array, activation: str) -> Array:
        """The loss of each output, for `Network.objective`."""
        raise NotImplementedError

    def _install(self, net: Net) -> None:
        """Tell the compiled core about this loss."""
        raise NotImplementedError


class _Squared(_Loss):
    def _values(self, outputs: Array, Y: Array, activation: str) -> Array:
        return (outputs - Y) ** 2

    def _install(self, net: Net) -> None:
        net.loss = codes.SQUARED


class _CrossEntropy(_Loss):
    @property
    def _targets(self) -> _Targets:
        return _Targets("cross-entropy needs targets in [0, 1]", lowest=0.0, highest=1.0)

    def _values(self, outputs: Array, Y: Array, activation: str) -> Array:
        """`outputs` are the last layer's sums: they stay exact where a probability rounds off."""
        if activation == "softmax":
            return Y * (np.logaddexp.reduce(outputs, axis=1, keepdims=True) - outputs)
        return np.logaddexp(0, outputs) - Y * outputs

    def _install(self, net: Net) -> None:
        net.loss = codes.CROSS_ENTROPY


class _Hinge(_Loss):
    _has_flat_region = True

    @property
    def _targets(self) -> _Targets:
        rule = "hinge loss needs targets of -1 or 1"
        return _Targets(rule, lowest=-1.0, highest=1.0, least_magnitude=1.0)

    def _values(self, outputs: Array, Y: Array, activation: str) -> Array:
        return np.maximum(0, 1 - Y * outputs)

    def _install(self, net: Net) -> None:
        net.loss = codes.HINGE


class Huber(_Loss):
    """Of the error e: e² where |e| ≤ delta, and 2·delta·|e| − delta² beyond.

    Like `"squared"`, it has no ½. An outlier pulls no harder than an error of `delta`.

    Parameters
    ----------
    delta : float, default=1.0
        Where the loss turns linear, above 0, in the targets' own units.

    Examples
    --------
    >>> from kerceptron import DualLayer, Network, kernels, losses
    >>> net = Network([DualLayer(1, kernels.Gaussian())], loss=losses.Huber(delta=1.0))
    >>> net.objective([[0.0]], [10.0])  # a new network predicts 0
    19.0
    """

    delta: float = 1.0
    _is_of_mean = False

    def __post_init__(self) -> None:
        self._set(delta=number("delta", self.delta, strict=True))

    def _values(self, outputs: Array, Y: Array, activation: str) -> Array:
        size = np.abs(outputs - Y)
        return np.where(size <= self.delta, size**2, self.delta * (2 * size - self.delta))

    def _install(self, net: Net) -> None:
        net.loss = codes.HUBER
        net.loss_parameter = self.delta

    def _in_units(self, centre: float, spread: float) -> tuple[_Loss, float]:
        delta = min(max(self.delta / spread, 1e-6), 1e12)  # float32 could tell no others apart
        return Huber(delta), max(1 / delta / 2, 1.0)

    def _best_constant(self, Y: Array) -> Array:
        """One step from the median."""
        median = np.median(Y, axis=0)
        return median + np.clip(Y - median, -self.delta, self.delta).mean(axis=0)


class EpsilonInsensitive(_Loss):
    """Of the error e: max(0, |e| − epsilon), the loss of support vector regression.

    Parameters
    ----------
    epsilon : float, default=0.1
        The largest error that costs nothing. A row within it adds no support point.

    Examples
    --------
    >>> from kerceptron import DualLayer, Network, kernels, losses
    >>> net = Network([DualLayer(1, kernels.Gaussian())], loss=losses.EpsilonInsensitive(0.5))
    >>> net.objective([[0.0]], [2.0])  # a new network predicts 0
    1.5
    """

    epsilon: float = 0.1
    _has_flat_region = True

    def __post_init__(self) -> None:
        self._set(epsilon=number("epsilon", self.epsilon))

    def _values(self, outputs: Array, Y: Array, activation: str) -> Array:
        return np.maximum(0, np.abs(outputs - Y) - self.epsilon)

    def _install(self, net: Net) -> None:
        net.loss = codes.EPSILON_INSENSITIVE
        net.loss_parameter = self.epsilon


class Tweedie(_Loss):
    """The deviance of a Tweedie distribution, with a log link: for counts, claims and amounts.

    A network's output is the logarithm of the mean, and an estimator predicts the mean itself.
    `"poisson"` and `"gamma"` name the powers 1 and 2.

    Parameters
    ----------
    power : float, default=1.5
        From 1 to 2: the variance grows as this power of the mean. Targets may be 0 unless it is 2.

    Examples
    --------
    >>> from kerceptron import DualLayer, Network, kernels, losses
    >>> net = Network([DualLayer(1, kernels.Gaussian())], loss=losses.Tweedie(1.5))
    >>> net.objective([[0.0]], [4.0])  # a new network predicts a mean of 1
    4.0
    """

    power: float = 1.5
    _has_log_link = True

    def __post_init__(self) -> None:
        self._set(power=number("power", self.power, highest=2))
        if self.power < 1:
            raise ValueError(f"power must be from 1 to 2, not {self.power:g}")

    @property
    def _targets(self) -> _Targets:
        if self.power == 2:
            return _Targets("gamma loss needs targets above 0", lowest=math.ulp(0.0))
        return _Targets("Poisson and Tweedie losses need targets of 0 or more", lowest=0.0)

    def _values(self, outputs: Array, Y: Array, activation: str) -> Array:
        logs, Y = np.clip(outputs, -WIDEST_LOG, WIDEST_LOG, dtype=np.float64), Y.astype(np.float64)
        power, log_Y = self.power, np.log(np.where(Y > 0, Y, 1))
        if power == 1:
            return 2 * (Y * (log_Y - logs - 1) + np.exp(logs))
        if power == 2:
            return 2 * (logs - log_Y + Y * np.exp(-logs) - 1)
        both = Y ** (2 - power) / (1 - power) + np.exp((2 - power) * logs)
        return 2 * (both / (2 - power) - Y * np.exp((1 - power) * logs) / (1 - power))

    def _install(self, net: Net) -> None:
        net.loss = codes.TWEEDIE
        net.loss_parameter = self.power

    def _in_units(self, centre: float, spread: float) -> tuple[_Loss, float]:
        return self, min((centre or spread) / spread, 1.0)


class Quantile(_Loss):
    """The pinball loss. Of the error e: (1 − level)·e above the target, and −level·e below it.

    Parameters
    ----------
    level : float, default=0.5
        Between 0 and 1: the share of the targets that are to lie below the prediction.

    Examples
    --------
    >>> from kerceptron import DualLayer, Network, kernels, losses
    >>> net = Network([DualLayer(1, kernels.Gaussian())], loss=losses.Quantile(0.9))
    >>> net.objective([[0.0]], [10.0])  # a new network predicts 0
    9.0
    """

    level: float = 0.5
    _is_of_mean = False

    def __post_init__(self) -> None:
        self._set(level=number("level", self.level, highest=1, strict=True))
        if self.level == 1:
            raise ValueError("level must be below 1, such as 0.9")

    def _values(self, outputs: Array, Y: Array, activation: str) -> Array:
        return np.maximum((1 - self.level) * (outputs - Y), self.level * (Y - outputs))

    def _install(self, net: Net) -> None:
        net.loss = codes.QUANTILE
        net.loss_parameter = self.level

    def _in_units(self, centre: float, spread: float) -> tuple[_Loss, float]:
        return self, 0.7 / math.sqrt(self.level * (1 - self.level))

    @property
    def _level(self) -> float:
        return self.level

    def _best_constant(self, Y: Array) -> Array:
        return np.quantile(Y, self.level, axis=0)


_NAMED = {
    "squared": _Squared(),
    "cross_entropy": _CrossEntropy(),
    "hinge": _Hinge(),
    "poisson": Tweedie(1.0),
    "gamma": Tweedie(2.0),
}


def _described(loss: str | _Loss) -> _Loss:
    return _NAMED[loss] if isinstance(loss, str) else loss
