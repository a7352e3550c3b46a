"""The question that the paper leaves open: what each form costs, and gains, at depths 1 to 3."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bench import report, tables
from kerceptron import Budget, compare_cost, kernels
from kerceptron._cost.study import crossover

SIZES, WIDTH = (64, 256, 1024), 8
OPTIONS: dict[str, Any] = {"rows": 8192, "repeats": 5, "dtype": "float32", "max_seconds": 600}
SETTINGS = {"magic04": kernels.Gaussian(2.0), "kin8nm": kernels.Polynomial(3)}
TABULATED = ("dual", "dual, merge(256)", "RandomFourier(256)", "Nystroem(256)", "Monomials")
Stages = list[dict[str, Any]]


def _timed_by(stages: Stages, key: str) -> Stages:
    return [row | {"microseconds": row[key]} for row in stages]


def _row(found: int | None) -> str:
    return f"{found:,}" if found else "never"


def crossovers(dual: Stages, other: Stages) -> list[str]:
    """In time, with the range that the repeats allow, and in memory."""
    early = crossover(_timed_by(dual, "slowest"), _timed_by(other, "fastest"))
    late = crossover(_timed_by(dual, "fastest"), _timed_by(other, "slowest"))
    # The dual's bytes grow in a line, so two stages give the row at which they pass the other's.
    first, last = dual[0], dual[-1]
    slope = (last["bytes"] - first["bytes"]) / (last["rows_seen"] - first["rows_seen"])
    in_memory = first["rows_seen"] + (other[-1]["bytes"] - first["bytes"]) / slope
    in_time = f"{_row(crossover(dual, other))} ({_row(early)} to {_row(late)})"
    return [in_time, f"{max(round(in_memory), 0):,}"]


def by_model(name: str, depth: int, data: Path | None) -> dict[str, Stages]:
    kernel, hidden = SETTINGS[name], (WIDTH,) * (depth - 1)
    budgets = [Budget(size, policy="merge") for size in SIZES]
    X, y = tables.read(data, name)
    found = compare_cost(
        X, y, kernel=kernel, hidden=hidden, budgets=budgets, n_features=SIZES, **OPTIONS
    )
    models: dict[str, Stages] = {}
    for row in found.rows:
        models.setdefault(row["model"], []).append(row)
    return models


def draw(axes: Any, depth: int, models: dict[str, Stages]) -> None:
    finals = [stages[-1] for stages in models.values()]
    forms = sorted({row["form"] for row in finals}, key=str.lower)  # the duals keep their colours
    for colour, form in enumerate(forms):
        rows = [row for row in finals if row["form"] == form]
        style = {"color": f"C{colour}", "marker": "o^s"[depth - 1], "linewidth": 0.8}
        for ax, key in zip(axes, ("microseconds", "bytes"), strict=True):
            label = f"{form}, depth {depth}"
            ax.plot([x[key] for x in rows], [x["error"] for x in rows], label=label, **style)


def run(data: Path | None) -> None:
    figure, lines = Figure(figsize=(12, 8), layout="constrained"), []
    for name, axes in zip(SETTINGS, figure.subplots(2, 2, sharey="row"), strict=True):
        for depth in (1, 2, 3):
            models = by_model(name, depth, data)
            draw(axes, depth, models)
            for model in filter(models.__contains__, TABULATED):
                last = models[model][-1]
                cells = [f"{last['error']:.3f}", f"{last['microseconds']:.2f}"]
                cells.append(f"{last['bytes'] / 1000:,.0f}")
                is_dual = model == "dual"
                cells += ["-", "-"] if is_dual else crossovers(models["dual"], models[model])
                lines.append([name, depth, model, *cells])
        title = f"{name}, {type(SETTINGS[name]).__name__} kernel"
        axes[0].set(xscale="log", xlabel="µs a row, at the end", ylabel="error", title=title)
        axes[1].set(xscale="log", xlabel="bytes, at the end")
        axes[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small")
    header = ["Table", "Depth", "Model", "Error", "µs a row", "kB"]
    header += ["Crossover in time", "Crossover in memory"]
    report.publish("cost_depth", report.table(header, lines))
    report.save_picture(figure, "cost_depth")
