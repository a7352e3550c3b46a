"""`compare_cost`: run every form of a kernel machine over the same rows, and gather the figures."""

import csv
import dataclasses
import decimal
import io
import itertools
import math
import os
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kerceptron._checks import DivergenceError
from kerceptron._cost.forms import Form, growing_dual, matched_forms
from kerceptron._cost.stream import TASKS, Stream, checked_table, generate, scaled_stream
from kerceptron._description import Array, WrongKindError, choice, integer, number
from kerceptron._layers import Budget, DualLayer
from kerceptron._network import Engine
from kerceptron._network.design import checked_design
from kerceptron._network.slices import slices
from kerceptron._system.files import replacing
from kerceptron.kernels import Kernel

Row = dict[str, Any]
COLUMNS = (
    "setting",
    "kernel",
    "inputs",
    "learning_rate",
    "form",
    "model",
    "size",
    "first_row",
    "rows_seen",
    "microseconds",
    "fastest",
    "slowest",
    "bytes",
    "error",
    "crossover",
    "note",
    "baseline",
)
ERROR_NAMES = {"classification": "share of wrong labels", "regression": "RMSE / SD of target"}
FIRST_STAGE = 32
_GENERATED_INPUTS = 8


def middle(row: Row) -> float:
    """A stage's mean time is the time of its middle row, where the cost grows linearly."""
    return (row["first_row"] + row["rows_seen"]) / 2


def crossover(dual: Sequence[Row], other: Sequence[Row]) -> int | None:
    """The row from which the dual stays dearer than the other model, if it comes to that."""
    gaps = [
        (middle(ours), ours["microseconds"] - theirs["microseconds"])
        for ours, theirs in zip(dual, other, strict=False)
        if ours["rows_seen"] and theirs["rows_seen"]
    ]
    if not gaps or gaps[-1][1] <= 0:
        return None
    for (late, excess), (early, gap) in itertools.pairwise(reversed(gaps)):
        if gap <= 0:
            return round(early + (late - early) * gap / (gap - excess))
    return round(gaps[0][0])


def by_setting(rows: Sequence[Row]) -> list[list[Row]]:
    return [list(group) for _, group in itertools.groupby(rows, lambda row: row["setting"])]


def last_stages(setting: Sequence[Row]) -> list[Row]:
    """Each model's last row."""
    return list({row["model"]: row for row in setting}.values())


def main_rival(setting: Sequence[Row]) -> Row | None:
    """The last row of the first explicit form, at the largest size that was measured."""
    explicit = [row for row in last_stages(setting) if not row["form"].startswith("dual")]
    measured = [row for row in explicit if row["rows_seen"] and row["form"] == explicit[0]["form"]]
    return max(measured, key=lambda row: row["size"], default=None)


def count_text(count: int | None) -> str:
    if count is None:
        return "-"
    return f"{count:,}" if count < 10**12 else f"{decimal.Decimal(count):.1e}"


def _cells(row: Row) -> list[str]:
    cells = [row["model"], count_text(row["size"]), count_text(row["rows_seen"])]
    if not row["rows_seen"]:
        return cells + ["-"] * 6
    spread = f"{row['fastest']:.2f} to {row['slowest']:.2f}"
    cells += [f"{row['microseconds']:.2f}", spread, f"{row['bytes'] / 1000:,.1f}"]
    return [*cells, f"{row['error']:.3f}", f"{row['baseline']:.3f}", count_text(row["crossover"])]


def _table(setting: Sequence[Row]) -> str:
    first, finals = setting[0], last_stages(setting)
    header = ["model", "size", "rows", "us/row", "spread", "kB", "error", "baseline", "crossover"]
    cells = [header, *map(_cells, finals)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [f"{first['kernel']}, {first['inputs']} inputs, rate {first['learning_rate']:.3g}"]
    for name, *figures in cells:
        lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))
    lines += [f"{row['model']}: {row['note']}" for row in finals if row["note"]]
    if rival := main_rival(setting):
        lines.append(
            f"The growing dual is dearer than {rival['model']} from row {rival['crossover']:,}."
            if rival["crossover"]
            else f"The growing dual did not become dearer than {rival['model']} in these rows."
        )
    return "\n".join(lines)


@dataclasses.dataclass(frozen=True, repr=False)
class CostComparison:
    """What `compare_cost` measured. Printing it gives a table of each model's last stage.

    Attributes
    ----------
    task : str
        `"regression"` or `"classification"`.
    rows : list of dict
        One for each model and stage, ready for `pandas.DataFrame`. The keys are:

        - `setting`, from 0, with its `kernel`, `inputs` and the last layer's `learning_rate`.
        - `form`, `model`, `size`: such as `RandomFourier`, `RandomFourier(128)`, and the number
          of features or support points in all layers.
        - `first_row`, `rows_seen`: where the stage starts and ends. A model that was not built
          has one row, with 0 for both, and None for each measurement.
        - `microseconds`, `fastest`, `slowest`: the stage's time a row, as the median of the
          repeats and their range.
        - `bytes`: the arrays of the model's state, as saved. A live model adds working rows, and
          a growing one room to double.
        - `error`: over all rows so far, the share of wrong labels, or the RMSE over the target's
          standard deviation.
        - `crossover`: the row from which a row costs the growing dual more than this model,
          interpolated between stages. 16, the middle of the first stage, means from the start.
        - `note`: why the model was not built, or ended early.
        - `baseline`: the `error` of always answering with those rows' mean or commonest label.
    """

    rows: list[Row]
    task: str
    """`"regression"` or `"classification"`, which says what `error` measures."""

    @property
    def crossover(self) -> int | None:
        """The row from which the growing dual is dearer than the explicit form, or None.

        It is for the first setting, against the exact map, or else the largest `RandomFourier`,
        or else the largest `Nystroem`. Every other model's is in `rows`. The dual's total time
        catches up at about twice this row, since its earlier rows were cheaper.
        """
        rival = main_rival(by_setting(self.rows)[0])
        return rival["crossover"] if rival else None

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `rows` as CSV, atomically. None becomes an empty cell.

        Parameters
        ----------
        path : str or path-like
        """
        writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
        writer.writeheader()
        writer.writerows(self.rows)
        with replacing(path) as file:
            file.write(text.getvalue().encode())

    def __repr__(self) -> str:
        key = (
            "size: support points or features. us/row: microseconds a row in the last stage, the\n"
            "median of the repeats. crossover: the row from which the growing dual is dearer.\n"
            f"error: {ERROR_NAMES[self.task]}, with each row predicted before it is learned.\n"
            "baseline: the error of the best constant. A model that is no better has not learned."
        )
        return "\n\n".join([*map(_table, by_setting(self.rows)), key])


class Stage(NamedTuple):
    seconds: float
    size: int
    bytes: int
    error: float


def stages(rows: int) -> list[range]:
    """Rows 0 to 32, 32 to 64, 64 to 128 and so on. A remainder too short to time is shared."""
    edges = [0, FIRST_STAGE if rows >= 2 * FIRST_STAGE else rows]
    while edges[-1] < rows:
        start = edges[-1]
        is_last_but_one = 2 * start < rows < 3 * start
        edges.append((start + rows) // 2 if is_last_but_one else min(2 * start, rows))
    return list(map(range, edges, edges[1:]))


def _time_stage(network: Engine, stream: Stream, stage: range, outputs: Array) -> float:
    """Seconds in the compiled loop. Checking rows and allocating room are left out."""
    network.reserve(stage.stop)
    no_weights = np.zeros(0)
    seconds = 0.0
    X, Y, out = (array[stage.start : stage.stop] for array in (stream.X, stream.Y, outputs))
    # An empty call takes the cache misses of the Python side, which would swamp a short stage.
    network.learn(X[:0], Y[:0], no_weights, 0)
    for part in slices(len(X), max(FIRST_STAGE, network.machine.rows_per_slice), width=1):
        arguments = X[part], Y[part], no_weights, stage.start + part.start
        began = time.perf_counter()
        predicted = network.learn(*arguments)
        seconds += time.perf_counter() - began
        out[part] = predicted
    return seconds


def _started(model: Form, stream: Stream) -> Engine:
    """A network that is allocated and compiled, and has learned nothing."""
    network = Engine.of(model.layers, stream.X.shape[1], "squared", stream.X.dtype, 0)
    network.learn(stream.X[:1], stream.Y[:1], np.zeros(1), 0)
    return network


def timed_pass(
    model: Form, stream: Stream, plan: Sequence[range], max_seconds: float
) -> tuple[list[Stage], str]:
    """What was measured in each stage that was finished, and why the pass ended early, if so."""
    if model.refusal:
        return [], model.refusal
    try:
        network = _started(model, stream)
    except MemoryError as error:  # raised from the sizes, before any array is made
        return [], f"too large to build: {error}"
    except DivergenceError:
        return [], "diverged at row 0"
    done: list[Stage] = []
    outputs = np.empty_like(stream.Y)
    for stage in plan:
        if sum(earlier.seconds for earlier in done) > max_seconds:
            return done, f"stopped after max_seconds={max_seconds:g}"
        try:
            seconds = _time_stage(network, stream, stage, outputs)
        except DivergenceError as error:
            return done, f"diverged at row {error.row}"
        except MemoryError:
            return done, "too large to grow further"
        states = network.states()
        size = sum(len(state["coefficients"]) for state in states)
        held = sum(array.nbytes for state in states for array in state.values())
        done.append(Stage(seconds, size, held, stream.error(outputs[: stage.stop])))
    return done, ""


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
    model: Form, plan: Sequence[range], passes: Sequence[Sequence[Stage]], note: str
) -> Iterator[Row]:
    shared = {"form": model.form, "model": model.name}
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


def _measure(models: list[Form], stream: Stream, repeats: int, max_seconds: float) -> list[Row]:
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
    hidden: int | Iterable[int] = (),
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
    """Measure time, memory and error of one kernel network in its implicit and explicit forms.

    The dual, without a budget and with each of `budgets`, meets the kernel's feature maps:
    `Monomials` for `Polynomial`, `Identity` for `Linear`, `RandomFourier` and `Nystroem` for
    `Gaussian`, and `Nystroem` for any other. Each model predicts a row and then learns it, with
    squared loss.

    Parameters
    ----------
    X, y : array-like or None, default=None
        Numbers, with NaN for a missing input; and numbers, or labels of at most 1,000 classes.
        Without them, data is generated.
    kernel : kernels.Kernel, or several
        Such as one for each degree. Each pair of a kernel and a width is a setting.
    hidden : int, or several, default=()
        The widths of hidden layers, with tanh. All layers have the same kernel and form, and each
        has its own budget or features. Forms with an exact map start from the same function.
    rows : int, default=10000
        The most rows to learn.
    inputs : int, or several, default=None
        The widths: the first columns of X. By default all of them, or 8 generated ones.
    budgets : int or Budget, or several, default=(32, 128, 512)
        `()` means none.
    n_features : int, or several, default=(32, 128, 512)
        The sizes of `RandomFourier` and `Nystroem`.
    task : {"auto", "regression", "classification"}, default="auto"
        `"auto"` takes text, booleans and up to 26 different whole numbers for labels.
    shuffle : bool, default=True
        Whether to learn a random sample, or the first rows in their order.
    repeats : int, default=3
        How often each pass is timed.
    max_seconds : float, default=10.0
        A pass that has run for longer ends with the stage that it is in.
    dtype : {"float32", "float64"}, default="float64"
    seed : int, default=0
        Fixes all but the times.

    Returns
    -------
    CostComparison
        It prints as a table, and has `rows`, `task`, `crossover` and `to_csv`.

    Notes
    -----
    Each column is standardised, and its tails are drawn in by 2·asinh(z/2). Rows are then divided
    by √inputs, so ‖x‖² is near 1 and `gamma=1` suits any width. Targets are standardised, and
    labels get a unit each.

    All forms get μ = 0.25 / mean k(x, x), which corrects half of a typical row's error, and
    `update="normalized"`, which limits the step on rows of larger norm.

    A pass runs in stages that double the rows seen, and the models take turns between repeats.
    Only the loop over rows is timed: not compiling, checking, allocating, or building a map (for
    `Nystroem`, an O(D³) decomposition on the first D rows). A map of over ten million features, or
    one that would not fit in memory, is reported from its size alone.

    Examples
    --------
    >>> from kerceptron import compare_cost, kernels
    >>> result = compare_cost(kernel=kernels.Polynomial(2), inputs=4, rows=100, budgets=())
    >>> {row["form"]: row["size"] for row in result.rows}  # at the last stage
    {'dual': 100, 'Monomials': 15}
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
    precision = checked_design([DualLayer(1, kernels[0])], "squared", 1, dtype, 0).dtype
    streams = _streams(X, y, widths, rows, choice("task", task, TASKS), shuffle, precision, seed)
    hidden, measured = [integer("hidden", width) for width in _several(hidden)], []
    for setting, (each, stream) in enumerate(itertools.product(kernels, streams)):
        each = each._for(1)  # the rows are scaled to the norm of one input
        start = growing_dual(each, stream, hidden, max(sizes, default=0), seed)
        shared = {"setting": setting, "kernel": _title(each), "inputs": stream.X.shape[1]}
        shared["learning_rate"] = start[-1][0].learning_rate
        models = {model.name: model for model in matched_forms(start, limits, sizes, seed)}
        for row in _measure(list(models.values()), stream, repeats, max_seconds):
            baseline = stream.baseline(row["rows_seen"]) if row["rows_seen"] else None
            measured.append(dict.fromkeys(COLUMNS) | shared | row | {"baseline": baseline})
    return CostComparison(measured, "classification" if streams[0].classifies else "regression")
