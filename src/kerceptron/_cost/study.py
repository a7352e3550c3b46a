"""`compare_cost`: run every form of a kernel machine over the same rows, and gather the figures."""

import itertools
import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerceptron._cost.comparison import COLUMNS, CostComparison, Row, crossover
from kerceptron._cost.models import Model, matched_models
from kerceptron._cost.stream import TASKS, Stream, checked_table, generate, scaled_stream
from kerceptron._cost.timing import Stage, stages, timed_pass
from kerceptron._description import WrongKindError, choice, integer, number
from kerceptron._layers import Budget, DualLayer
from kerceptron._network import Network
from kerceptron.kernels import Kernel

_GENERATED_INPUTS = 8


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _sizes(name: str, value: Any) -> list[int]:
    return sorted({integer(name, size) for size in _several(value)})


def _title(kernel: Kernel) -> str:
    """Like its repr, but with the defaults too: a table of degrees must show each of them."""
    fields = (f"{name}={value:g}" for name, value in kernel._items() if not callable(value))
    shown = ", ".join(fields)
    return f"{type(kernel).__name__}({shown})" if shown else repr(kernel)


def _streams(
    X: ArrayLike | None,
    y: ArrayLike | None,
    widths: list[int],
    rows: int,
    task: str,
    shuffle: bool,
    dtype: np.dtype[Any],
    seed: int,
) -> list[Stream]:
    """One stream for each number of inputs."""
    if X is None and y is None:
        tables = (generate(rows, width, task, seed) for width in widths or [_GENERATED_INPUTS])
        return [scaled_stream(*checked_table(*table, task), dtype) for table in tables]
    if X is None or y is None:
        raise ValueError("pass both X and y, or neither for generated data")
    X, y, classifies = checked_table(X, y, task)
    if widths and widths[-1] > X.shape[1]:
        raise ValueError(f"inputs asks for {widths[-1]} columns, but X has {X.shape[1]}")
    order = np.random.default_rng(seed).permutation(len(X))[:rows] if shuffle else slice(rows)
    X, y = X[order], y[order]
    return [scaled_stream(X[:, :width], y, classifies, dtype) for width in widths or [X.shape[1]]]


def _model_rows(
    model: Model, plan: Sequence[range], passes: Sequence[Sequence[Stage]], note: str
) -> Iterator[Row]:
    shared = {"learning_rate": model.layer.learning_rate, "form": model.form, "model": model.name}
    if not passes[0]:
        yield {**shared, "size": model.size, "first_row": 0, "rows_seen": 0, "note": note}
    for stage, repeats in zip(plan, zip(*passes, strict=False), strict=False):
        times = [1e6 * repeat.seconds / len(stage) for repeat in repeats]
        yield {
            **shared,
            "size": repeats[0].size,
            "first_row": stage.start,
            "rows_seen": stage.stop,
            "microseconds": statistics.median(times),
            "fastest": min(times),
            "slowest": max(times),
            "bytes": repeats[0].bytes,
            "error": repeats[0].error,
            "note": note,
        }


def _measure(models: list[Model], stream: Stream, repeats: int, max_seconds: float) -> list[Row]:
    """The models take turns, so that a slow spell of the machine falls on them all."""
    plan = stages(len(stream.X))
    firsts = [timed_pass(model, stream, plan, max_seconds) for model in models]
    passes = [[done] for done, _ in firsts]
    for _ in range(1, repeats):
        for model, earlier in zip(models, passes, strict=True):
            if finished := len(earlier[0]):
                earlier.append(timed_pass(model, stream, plan[:finished], math.inf)[0])
    dual, *others = (
        list(_model_rows(model, plan, repeated, note))
        for model, repeated, (_, note) in zip(models, passes, firsts, strict=True)
    )
    return dual + [row | {"crossover": crossover(dual, rows)} for rows in others for row in rows]


def compare_cost(
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    kernel: Kernel | Iterable[Kernel],
    rows: int = 10_000,
    inputs: int | Iterable[int] | None = None,
    budgets: int | Budget | Iterable[int | Budget] | None = (32, 128, 512),
    n_features: int | Iterable[int] = (32, 128, 512),
    task: str = "auto",
    shuffle: bool = True,
    repeats: int = 3,
    max_seconds: float = 10.0,
    dtype: DTypeLike = "float64",
    seed: int = 0,
) -> CostComparison:
    """Measure time, memory and error of one kernel machine in its implicit and explicit forms.

    The dual, without a budget and with each of `budgets`, meets the kernel's feature maps:
    `Monomials` for `Polynomial`, `Identity` for `Linear`, `RandomFourier` and `Nystroem` for
    `Gaussian`, and `Nystroem` for any other. The last two are built with each of `n_features`.
    All learn the same rows at the same rate. A map that is too large is noted, and never built.

    X and y: numbers, with NaN for a missing input, and numbers or labels. Without them, data is
        generated. Inputs are scaled to a mean ‖x‖² near 1, so `gamma=1` suits any width.
    kernel: one, or several to compare, such as one for each degree.
    rows: the most rows to learn. They are a random sample, or the first if `shuffle` is False.
    inputs: one width or several: the first columns of X, or the generated ones (8 by default).
    task: `"regression"`, `"classification"`, or `"auto"`, which takes text, booleans and up to 26
        different whole numbers for labels.
    repeats: how often each pass is timed. Compilation is never timed.
    max_seconds: a pass that has run for longer ends with the stage that it is in.
    """
    kernels = _several(kernel)
    if not kernels or not all(isinstance(each, Kernel) for each in kernels):
        raise WrongKindError(
            f"kernel must be one or more of kerceptron.kernels, as Gaussian(1.0); got {kernel!r}"
        )
    sizes = [] if budgets is None else _several(budgets)
    limits = [each if isinstance(each, Budget) else Budget(each) for each in sizes]
    sizes = _sizes("n_features", n_features)
    widths = [] if inputs is None else _sizes("inputs", inputs)
    rows, repeats = integer("rows", rows, 2), integer("repeats", repeats)
    seed = integer("seed", seed, 0)
    max_seconds = number("max_seconds", max_seconds, strict=True)
    precision = Network([DualLayer(1, kernels[0])], dtype=dtype)._dtype
    streams = _streams(X, y, widths, rows, choice("task", task, TASKS), shuffle, precision, seed)
    measured = []
    for setting, (each, stream) in enumerate(itertools.product(kernels, streams)):
        shared = {"setting": setting, "kernel": _title(each), "inputs": stream.X.shape[1]}
        models = {model.name: model for model in matched_models(each, stream, limits, sizes, seed)}
        for row in _measure(list(models.values()), stream, repeats, max_seconds):
            measured.append(dict.fromkeys(COLUMNS) | shared | row)
    return CostComparison(measured, "classification" if streams[0].classifies else "regression")
