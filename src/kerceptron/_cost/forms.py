"""What a comparison times: each form of one network, from the same start and at the same rates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kerceptron import features, kernels
from kerceptron._cost.stream import Stream
from kerceptron._description import Array
from kerceptron._layers import AnyLayer, Budget, DualLayer, Expansion, ExplicitLayer
from kerceptron._network.design import resolved_policy
from kerceptron._network.explicit import exact_map, explicit_weights
from kerceptron._network.start import FITTED_ROWS, passing_on

MOST_FEATURES = 10**7
_STARTING_POINTS = 32
_SAMPLE = 4096  # rows, on which a layer's start and rate are measured


class Form(NamedTuple):
    """`refusal` says why it has no layers, if that is plain from its size."""

    form: str
    name: str
    size: int | None
    layers: Sequence[AnyLayer] = ()
    refusal: str = ""


def stable_rate(kernel: kernels.Kernel, X: Array) -> float:
    """A step changes the output by 2μ·k(x, x) times the error: make that a half, on average."""
    with np.errstate(over="ignore"):
        mean = float(kernel._diagonal(X.astype(np.float64)).mean())
    if not 0 < mean < np.finfo(X.dtype).max:
        raise ValueError(
            f"k(x, x) averages {mean:g} for {kernel!r} on the scaled rows, so no rate suits it"
        )
    return 0.25 / mean


def _first_start(layer: DualLayer, X: Array, rng: np.random.Generator) -> Expansion:
    """Its mean ‖sums‖² is 1, as that of the inputs is, so one kernel suits all layers."""
    support = X[:_STARTING_POINTS].astype(np.float64)
    alphas = rng.standard_normal((len(support), layer.units))
    alphas -= alphas.mean(axis=0)
    sums = layer.kernel._gram(X[:_SAMPLE].astype(np.float64), support) @ alphas
    return Expansion(support, alphas / (np.sqrt(np.mean(np.sum(sums**2, axis=1))) or 1.0))


def growing_dual(
    kernel: kernels.Kernel, stream: Stream, hidden: Sequence[int], rows: int, seed: int
) -> list[tuple[DualLayer, Array]]:
    """Each layer, with what it receives at the start: all inputs, or the first `rows` outputs."""
    layers, X, rng = [], stream.X, np.random.default_rng(seed)
    for index, units in enumerate(hidden):
        # The inner layers' steps add up, and so does the noise that they leave.
        rate = stable_rate(kernel, X) / (len(hidden) ** 2 if index else 1.0)
        layer = DualLayer(units, kernel, learning_rate=rate, activation="tanh")
        some = X[: max(rows, _SAMPLE)].astype(np.float64)
        if index:
            probes = some[rng.integers(len(some), size=2 * FITTED_ROWS)]
            init = passing_on(layer, probes, probes, rng)
        else:
            init = _first_start(layer, X, rng)
        assert isinstance(init, Expansion)
        layers.append((replace(layer, init=init), X))
        X = np.tanh(kernel._gram(some, init.support) @ init.coefficients).astype(X.dtype)
    layers.append((DualLayer(stream.Y.shape[1], kernel, learning_rate=stable_rate(kernel, X)), X))
    # On a rare row of large norm, "normalized" cuts the step alike in both forms.
    return [(replace(layer, update="normalized"), X) for layer, X in layers]


def _maps(
    kernel: kernels.Kernel, received: Sequence[Array], sizes: Sequence[int], seed: int
) -> Iterator[tuple[int | None, list[features.FeatureMap]]]:
    """The features that are asked of a layer, unless its map is exact, and each layer's map."""
    if exact := exact_map(kernel):
        yield None, [exact] * len(received)
        return
    if isinstance(kernel, kernels.Gaussian):
        seeds = range(seed, seed + len(received))
        for size in sizes:
            yield size, [features.RandomFourier(size, kernel.gamma, seed=each) for each in seeds]
    for size in sizes:
        yield size, [features.Nystroem(kernel, X[:size]) for X in received]


def _explicit(dual: DualLayer, phi: features.FeatureMap) -> ExplicitLayer:
    shared = {name: getattr(dual, name) for name in ("activation", "learning_rate", "update")}
    init = explicit_weights(phi, dual.init) if dual.init else None
    return ExplicitLayer(dual.units, phi, init=init, **shared)


def matched_forms(
    start: list[tuple[DualLayer, Array]], budgets: Sequence[Budget], sizes: Sequence[int], seed: int
) -> Iterator[Form]:
    """The growing dual first, then the explicit forms, then the dual on each budget."""
    duals, received = zip(*start, strict=True)
    rows, widths = len(received[0]), [X.shape[1] for X in received]
    yield Form("dual", "dual", None, duals)
    for size, maps in _maps(duals[0].kernel, received, sizes, seed):
        kind, pairs = type(maps[0]).__name__, list(zip(maps, widths, strict=True))
        total = sum(size or phi._size(width) for phi, width in pairs)
        form, reason = Form(kind, f"{kind}({size})" if size else kind, total), ""
        if sum(phi._room(width) for phi, width in pairs) > MOST_FEATURES:
            reason = f"it computes over {MOST_FEATURES:,} features a row"
        elif maps[0]._size(widths[0]) < (size or 0):
            reason = f"there are only {rows:,} rows to take landmarks from"
        else:
            try:
                form = form._replace(layers=list(map(_explicit, duals, maps)))
            except MemoryError as error:  # raised from the sizes, before any array is made
                reason = str(error)
        yield form._replace(refusal=reason and f"too large to build: {reason}")
    for budget in budgets:
        layers = [replace(layer, budget=budget) for layer in duals]
        kind = f"dual, {resolved_policy(layers[0])}"
        limits = [str(budget.size)] * bool(budget.size)
        limits += [f"tolerance={budget.tolerance:g}"] * bool(budget.tolerance)
        yield Form(kind, f"{kind}({', '.join(limits)})", budget.size, layers)
