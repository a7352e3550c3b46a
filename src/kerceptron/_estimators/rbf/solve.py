"""Ridge regression in slices.

The rows are reduced to the spectrum of their centred features, from which the solution and the
cross-validation score follow for any `alpha`.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from kerceptron._description import Array
from kerceptron._layers import Weights
from kerceptron._system.processes import BRIEF_OPERATIONS, interruptibly

# Eigenvalues of the normal equations below this share of the largest are mostly rounding.
RESOLUTION = 1e-12
# Plain generalised cross-validation now and then collapses to interpolation; this prevents it.
_PRICE_OF_FREEDOM = 1.4


class Slice(NamedTuple):
    features: Array
    targets: Array
    weights: Array


class Spectrum(NamedTuple):
    values: Array  # the eigenvalues of ΦᵀΦ, falling
    vectors: Array
    products: Array  # ΦᵀY, in the basis of `vectors`
    target_squares: float
    means: Array  # of the features, then of the targets
    total_weight: float

    def _inverse(self, alpha: float | Array) -> Array:
        shifted = np.add.outer(alpha, self.values)
        return 1 / np.where(shifted > 1e-28 * self.values[0], shifted, np.inf)

    def condition(self, alpha: float, rank: int) -> float:
        """Of the regularised Φ, over the `rank` directions that distinct rows and centres span."""
        if rank == 0:
            return 1.0
        least = self.values[rank - 1] + alpha
        return float(np.sqrt((self.values[0] + alpha) / least)) if least > 0 else np.inf

    def solution(self, alpha: float, rank: int) -> Weights:
        """Where several weights fit equally well, the smallest."""
        matrix = self.vectors[:, :rank] @ (self._inverse(alpha)[:, None] * self.products)[:rank]
        features, targets = np.split(self.means, [len(matrix)])
        return Weights(matrix, targets - features @ matrix)

    def cross_validate(self, alpha: float | None, rows: float) -> tuple[float, float]:
        """The generalised cross-validation score and its `alpha`: the best one, if None."""
        grid = (self.values[0] or 1.0) * np.geomspace(1, 10 * RESOLUTION, 45)
        alphas = grid if alpha is None else np.array([alpha])
        inverse = self._inverse(alphas)
        shares = inverse * self.values
        explained = (inverse * (2 - shares)) @ (self.products**2).sum(axis=1)
        residual = np.maximum(self.target_squares - explained, RESOLUTION * self.target_squares)
        spare = 1 - (1 + _PRICE_OF_FREEDOM * shares.sum(axis=1)) / rows
        scores = np.where(spare > 0, residual / np.maximum(spare, 1e-9) ** 2, np.inf)
        return float(scores.min()), float(alphas[scores.argmin()])

    def uncertainty(self, alpha: float) -> tuple[float, Array]:
        """The ridge and the covariance, bias first, from which recursive least squares goes on."""
        # The recursion does not centre the features. With a ridge that is lost beside their means,
        # rounding would leave the covariance indefinite, and a long stream would diverge.
        means = self.means[: len(self.values)]
        largest = self.values[0] + self.total_weight * (1 + means @ means)
        ridge = max(alpha, 10 * RESOLUTION * largest)
        root = self.vectors * np.sqrt(ridge / (self.values + ridge))
        root = np.vstack([-means @ root, root])
        covariance = root @ root.T
        covariance[0, 0] += ridge / self.total_weight
        return ridge, covariance

    def leverages(self, part: Slice, alpha: float) -> Array:
        """How much of each row's fitted value comes from its own target."""
        coordinates = (part.features - self.means[: len(self.values)]) @ self.vectors
        return part.weights * (coordinates**2 @ self._inverse(alpha) + 1 / self.total_weight)


def _blocks(slices: Iterable[Slice]) -> tuple[Iterator[Array], Array, int]:
    """Weighted rows [1, Φ, Y], less a shift that keeps their sums small; the shift; Φ's width."""
    rest = iter(slices)
    first = next(rest)
    shift = np.concatenate([[0], first.features.mean(axis=0), first.targets.mean(axis=0)])

    def block(part: Slice) -> Array:
        rows = np.column_stack([np.ones(len(part.weights)), part.features, part.targets])
        rows -= shift
        rows *= np.sqrt(part.weights)[:, None]
        return rows

    return map(block, itertools.chain([first], rest)), shift[1:], first.features.shape[1]


def by_normal_equations(slices: Iterable[Slice]) -> Spectrum:
    blocks, shift, size = _blocks(slices)
    sums = np.zeros((len(shift) + 1,) * 2, order="F")
    for block in blocks:  # only the upper triangle
        sums = linalg.blas.dsyrk(1.0, block.T, beta=1.0, c=sums, overwrite_c=True)
    total, means = sums[0, 0], sums[0, 1:] / sums[0, 0]
    centred = sums[1:, 1:] - total * np.outer(means, means)
    values, vectors = interruptibly(4 * size**3, np.linalg.eigh, centred[:size, :size], "U")
    values, vectors = np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])
    products, squares = vectors.T @ centred[:size, size:], np.trace(centred[size:, size:])
    return Spectrum(values, vectors, products, float(squares), shift + means, total)


def by_factoring(slices: Iterable[Slice]) -> Spectrum:
    """Slower, but it keeps the digits that the normal equations lose by squaring Φ."""
    blocks, shift, size = _blocks(slices)
    factor = np.zeros((len(shift) + 1,) * 2, order="F")
    panel = min(64, len(factor))
    for block in blocks:  # the R of a QR factorisation, with the block's rows beneath it
        # LAPACK runs this at about a third of the speed of a matrix product.
        pieces = 1 + 6 * block.size * len(factor) // BRIEF_OPERATIONS
        for rows in np.array_split(block, min(pieces, len(block))):
            factor, *_ = linalg.lapack.dtpqrt(0, panel, factor, rows, overwrite_a=True)
    centred = factor[1:, 1:]
    left, singular, right = interruptibly(10 * size**3, np.linalg.svd, centred[:size, :size])
    products = singular[:, None] * (left.T @ centred[:size, size:])
    squares, means = float((centred[:, size:] ** 2).sum()), factor[0, 1:] / factor[0, 0]
    return Spectrum(singular**2, right.T, products, squares, shift + means, factor[0, 0] ** 2)
