"""Kernels for `DualLayer` and `features.Nystroem`. `kernel(Z, X)` gives the Gram matrix."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kerceptron._checks import matrix, user_functions
from kerceptron._core import codes
from kerceptron._core.layout import Layer
from kerceptron._description import (
    AUTO,
    Array,
    Description,
    function,
    integer,
    number,
    number_or_auto,
)

__all__ = ["Custom", "Gaussian", "Kernel", "Linear", "Matern", "Polynomial", "Radial"]


def _squared_distances(Z: Array, X: Array) -> Array:
    """‖z − x‖² for all pairs, summed from differences so that near points lose no digits."""
    squared = np.empty((len(Z), len(X)))
    step = max(1, (1 << 20) // max(1, X.size))
    for start in range(0, len(Z), step):
        differences = Z[start : start + step, None] - X
        squared[start : start + step] = np.einsum("ijk,ijk->ij", differences, differences)
    return squared


def _with_gamma(description: Any, inputs: int) -> Any:
    """For standardised rows, γ‖z − x‖² is then about 2, and γ‖x‖² about 1, at any width."""
    if getattr(description, "gamma", None) != AUTO:
        return description
    return dataclasses.replace(description, gamma=1 / max(inputs, 1))


class Kernel(Description):
    """The type of every kernel, for annotations. To make your own, use `Radial` or `Custom`.

    Kernels are immutable, and compare by value.
    """

    def __call__(self, Z: ArrayLike, X: ArrayLike) -> Array:
        """The Gram matrix.

        Parameters
        ----------
        Z, X : array-like of shape (rows, inputs)

        Returns
        -------
        ndarray of shape (len(Z), len(X)), float64
        """
        left = matrix("Z", Z).astype(np.float64)
        right = matrix("X", X, left.shape[1]).astype(np.float64)
        return self._for(left.shape[1])._gram(left, right)

    def _for(self, inputs: int) -> Self:
        """With numbers in place of "auto". All other hooks need that."""
        return _with_gamma(self, inputs)

    def _gram(self, Z: Array, X: Array) -> Array:
        raise NotImplementedError

    def _diagonal(self, Z: Array) -> Array:
        """k(z, z) for each row."""
        blocks = (Z[start : start + 64] for start in range(0, len(Z), 64))
        return np.concatenate([np.zeros(0), *(self._gram(z, z).diagonal() for z in blocks)])

    def _install(self, layer: Layer) -> None:
        """Fill in `layer.kernel`: the code, the measure, the parameters and the properties."""
        raise NotImplementedError


class _OfDistance(Kernel):
    def _gram(self, Z: Array, X: Array) -> Array:
        return self._profile(_squared_distances(Z, X))

    def _diagonal(self, Z: Array) -> Array:
        return self._profile(np.zeros(len(Z))) if len(Z) else np.zeros(0)

    def _profile(self, squared: Array) -> Array:
        raise NotImplementedError


class Gaussian(_OfDistance):
    """The Gaussian kernel, k(z, x) = exp(−γ‖z − x‖²).

    Parameters
    ----------
    gamma : float or "auto", default="auto"
        γ, above 0. A larger one makes the kernel narrower. "auto" is 1 / inputs, which suits
        standardised ones.

    Examples
    --------
    >>> from kerceptron import kernels
    >>> kernels.Gaussian(gamma=0.5)([[0.0]], [[0.0], [1.0]]).round(3)
    array([[1.   , 0.607]])
    """

    gamma: float | Any = AUTO

    def __post_init__(self) -> None:
        self._set(gamma=number_or_auto("gamma", self.gamma))

    def _profile(self, squared: Array) -> Array:
        return np.exp(-self.gamma * squared)

    def _install(self, layer: Layer) -> None:
        kernel = layer.kernel
        kernel.code = codes.GAUSSIAN
        kernel.measure = codes.DISTANCE
        kernel.has_unit_diagonal = True
        kernel.gamma = self.gamma
        kernel.slope_factor = -self.gamma


class Matern(_OfDistance):
    """A Matérn kernel, which is rougher than the Gaussian and has longer tails.

    With a = √(2ν)‖z − x‖/ℓ, it is (1 + a)e⁻ᵃ for ν = 1.5, and (1 + a + a²/3)e⁻ᵃ for ν = 2.5.

    Parameters
    ----------
    length_scale : float or "auto", default="auto"
        ℓ, above 0. "auto" is √inputs, which suits standardised ones.
    nu : {1.5, 2.5}, default=1.5
        ν. The larger is smoother.

    Examples
    --------
    >>> from kerceptron import kernels
    >>> kernels.Matern(nu=2.5)([[0.0]], [[0.0], [1.0]]).round(3)
    array([[1.   , 0.524]])
    """

    length_scale: float | Any = AUTO
    nu: float = 1.5

    def __post_init__(self) -> None:
        if self.nu not in (1.5, 2.5):
            raise ValueError(f"nu must be 1.5 or 2.5, not {self.nu!r}")
        length_scale = number_or_auto("length_scale", self.length_scale)
        self._set(length_scale=length_scale, nu=float(self.nu))

    def _for(self, inputs: int) -> Self:
        is_open = self.length_scale == AUTO
        return dataclasses.replace(self, length_scale=math.sqrt(inputs)) if is_open else self

    def _profile(self, squared: Array) -> Array:
        a = np.sqrt(2 * self.nu * squared) / self.length_scale
        return (1 + a + (a * a / 3 if self.nu == 2.5 else 0)) * np.exp(-a)

    def _install(self, layer: Layer) -> None:
        kernel = layer.kernel
        kernel.code = codes.MATERN_15 if self.nu == 1.5 else codes.MATERN_25
        kernel.measure = codes.DISTANCE
        kernel.has_unit_diagonal = True
        kernel.gamma = 2 * self.nu / self.length_scale**2
        kernel.slope_factor = -kernel.gamma / (2 if self.nu == 1.5 else 6)


class Polynomial(Kernel):
    """The polynomial kernel, k(z, x) = (γ z·x + coef0)^degree.

    `features.Monomials` is its exact feature map.

    Parameters
    ----------
    degree : int, default=3
        From 1 to 100.
    gamma : float or "auto", default="auto"
        γ, above 0. "auto" is 1 / inputs, and less if a hidden polynomial layer is unbounded.
    coef0 : float, default=1.0
        The weight of the lower degrees, at least 0.

    Examples
    --------
    >>> from kerceptron import kernels
    >>> kernels.Polynomial(degree=2, gamma=1)([[1.0, 2.0]], [[3.0, 1.0]])
    array([[36.]])
    """

    degree: int = 3
    gamma: float | Any = AUTO
    coef0: float = 1.0

    def __post_init__(self) -> None:
        self._set(
            degree=integer("degree", self.degree, 1, 100),
            gamma=number_or_auto("gamma", self.gamma),
            coef0=number("coef0", self.coef0),
        )

    def _gram(self, Z: Array, X: Array) -> Array:
        return (self.gamma * (Z @ X.T) + self.coef0) ** self.degree

    def _install(self, layer: Layer) -> None:
        kernel = layer.kernel
        kernel.code = codes.POLYNOMIAL
        kernel.degree = self.degree
        kernel.measure = codes.PRODUCT
        kernel.gamma = self.gamma
        kernel.coef0 = self.coef0
        kernel.slope_factor = self.degree * self.gamma


class Linear(Kernel):
    """The linear kernel, k(z, x) = z·x. `features.Identity` is its feature map.

    Examples
    --------
    >>> from kerceptron import kernels
    >>> kernels.Linear()([[1.0, 2.0]], [[3.0, 1.0]])
    array([[5.]])
    """

    def _gram(self, Z: Array, X: Array) -> Array:
        return Z @ X.T

    def _install(self, layer: Layer) -> None:
        Polynomial(1, 1.0, 0.0)._install(layer)


class Radial(_OfDistance):
    """Your own kernel of the squared distance, k(z, x) = f(‖z − x‖²).

    It is faster than `Custom`, and allows `support_rate`. Numba must be able to compile both
    functions, which take and return one float64.

    Parameters
    ----------
    f : callable
        The kernel, as a function of the squared distance.
    derivative : callable
        Its derivative by that squared distance. A network checks it by finite differences.

    Examples
    --------
    >>> from kerceptron import kernels
    >>> cauchy = kernels.Radial(lambda r: 1 / (1 + r), lambda r: -1 / (1 + r) ** 2)
    >>> cauchy([[0.0]], [[1.0]])
    array([[0.5]])
    """

    f: Callable[[float], float]
    derivative: Callable[[float], float]

    def __post_init__(self) -> None:
        function("f", self.f)
        function("derivative", self.derivative)

    def _profile(self, squared: Array) -> Array:
        with user_functions().compiling(self):
            return user_functions().elementwise(self.f)(squared.ravel()).reshape(squared.shape)

    def _install(self, layer: Layer) -> None:
        kernel = layer.kernel
        user_functions().check_radial(self.f, self.derivative)
        kernel.code = codes.CUSTOM_RADIAL
        kernel.slope_factor = 1.0
        kernel.measure = codes.DISTANCE
        kernel.may_be_indefinite = True
        with user_functions().compiling(self):
            profile = user_functions().radial_profile(self.f, self.derivative, layer.passes.x.dtype)
        layer.callback = profile.address


class Custom(Kernel):
    """Any kernel of your own.

    Numba must be able to compile both functions. z and x are 1-D float64 arrays that must not be
    changed.

    Parameters
    ----------
    k : callable
        `k(z, x)` gives a number.
    k_y : callable
        `k_y(z, x)` gives its gradient by x, as an array. A network checks it by finite differences.

    Examples
    --------
    >>> from kerceptron import kernels
    >>> product = kernels.Custom(lambda z, x: z[0] * x[0], lambda z, x: z.copy())
    >>> product([[2.0]], [[3.0]])
    array([[6.]])
    """

    k: Callable[[Array, Array], float]
    k_y: Callable[[Array, Array], Array]

    def __post_init__(self) -> None:
        function("k", self.k)
        function("k_y", self.k_y)

    def _gram(self, Z: Array, X: Array) -> Array:
        with user_functions().compiling(self):
            return user_functions().pairwise(self.k)(np.array(Z, order="C"), np.array(X, order="C"))

    def _install(self, layer: Layer) -> None:
        user_functions().check_kernel(self.k, self.k_y, layer.inputs)
        with user_functions().compiling(self):
            row, pull_back = user_functions().kernel_functions(
                self.k, self.k_y, layer.passes.x.dtype
            )
        layer.kernel.code = codes.CUSTOM_KERNEL
        layer.kernel.may_be_indefinite = True
        layer.callback = row.address
        layer.gradient_callback = pull_back.address
