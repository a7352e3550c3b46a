"""Explicit against implicit cost, measured by `compare_cost` and set beside the formulas."""

import itertools
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bench import report, tables
from kerceptron import Budget, compare_cost, kernels, plot

ROWS, REPEATS = 16_384, 3
OPTIONS: dict[str, Any] = {"rows": ROWS, "repeats": REPEATS, "dtype": "float32", "max_seconds": 600}
SIZES = (64, 256, 1024)
Row = dict[str, Any]  # of `compare_cost(...).rows`


def multiplications(row: Row, units: int) -> float:
    """The formulas in the manual, for the middle row of the stage."""
    size, inputs = row["size"], row["inputs"]
    return {
        "dual": (row["first_row"] + row["rows_seen"]) / 2 * (inputs + units),
        "dual, merge": size * (inputs + units),
        "Monomials": size * (2 * units + 3),
        "RandomFourier": size * (inputs / 2 + 2 * units + 1),
        "Nystroem": size * (inputs + size + 2 * units + 1),
    }[row["form"]]


def time_text(row: Row) -> str:
    return f"{row['microseconds']:.2f} ({row['fastest']:.2f}–{row['slowest']:.2f})"


def crossover_cells(row: Row, units: int) -> list[str]:
    """Where the counts of multiplications meet, and where the times did."""
    counted = round(multiplications(row, units) / (row["inputs"] + units))
    return [
        f"{counted:,}",
        f"{row['crossover']:,}" if row["crossover"] else "not reached",
    ]


def finals(comparison: Any) -> list[list[Row]]:
    """For each setting, each model's last stage."""
    settings = itertools.groupby(comparison.rows, lambda row: row["setting"])
    return [list({row["model"]: row for row in rows}.values()) for _, rows in settings]


def degrees_and_inputs() -> None:
    lines = []
    for degree in (2, 3, 5):
        kernel = kernels.Polynomial(degree)
        for dual, exact in finals(
            compare_cost(kernel=kernel, inputs=(4, 16, 64), budgets=(), **OPTIONS)
        ):
            cells = ["too large to build", *["-"] * 3]
            if exact["rows_seen"]:
                if abs(exact["error"] - dual["error"]) > 1e-3:
                    raise AssertionError(f"the two forms learned differently: {dual}, {exact}")
                cells = [
                    time_text(exact),
                    f"{exact['bytes'] / 1000:,.1f}",
                    *crossover_cells(exact, 1),
                ]
            setting = [degree, dual["inputs"], f"{exact['size']:,}", f"{dual['error']:.3f}"]
            lines.append([*setting, time_text(dual), f"{dual['bytes'] / 1000:,.0f}", *cells])
    header = ["Degree", "Inputs", "D", "Error", "Dual, µs", "Dual, kB", "`Monomials`, µs"]
    header += ["`Monomials`, kB", "Crossover, counted", "Crossover, measured"]
    report.publish("cost_polynomial", report.table(header, lines))


def widths() -> None:
    comparison = compare_cost(
        kernel=kernels.Gaussian(), inputs=(4, 16, 64, 256), budgets=256, n_features=256, **OPTIONS
    )
    settings = finals(comparison)
    lines = [
        [
            models[0]["inputs"],
            *(f"{row['microseconds']:.2f} µs, {row['error']:.3f}" for row in models),
        ]
        for models in settings
    ]
    header = ["Inputs", *(row["model"] for row in settings[0])]
    report.publish("cost_inputs", report.table(header, lines))


def sizes(data: Path | None) -> Any:
    X, y = tables.read(data, "magic04")
    comparison = compare_cost(
        X, y, kernel=kernels.Gaussian(2.0), budgets=SIZES, n_features=SIZES, **OPTIONS
    )
    lines = [
        [
            row["model"],
            f"{multiplications(row, 2):,.0f}",
            time_text(row),
            f"{row['bytes'] / 1000:,.1f}",
            f"{100 * row['error']:.1f}",
            *(["-", "-"] if row["form"] == "dual" else crossover_cells(row, 2)),
        ]
        for row in finals(comparison)[0]
    ]
    header = ["Model", "Multiplications", "µs a row", "kB", "Wrong, %"]
    header += ["Crossover, counted", "Crossover, measured"]
    report.publish("cost_gaussian", report.table(header, lines))
    return comparison


def polynomial_budgets(data: Path | None) -> Any:
    budgets = [Budget(size, policy=policy) for policy in ("merge", "project") for size in (32, 128)]
    X, y = tables.read(data, "kin8nm")
    return compare_cost(X, y, kernel=kernels.Polynomial(3), budgets=budgets, **OPTIONS)


def draw(comparison: Any, name: str) -> None:
    figure = Figure(figsize=(11.5, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    plot.cost_curves(comparison, ax=left)
    plot.error_against_cost(comparison, ax=right)
    report.save_picture(figure, name)


def run(data: Path | None) -> None:
    widths()
    degrees_and_inputs()
    draw(sizes(data), "cost_gaussian")
    draw(polynomial_budgets(data), "cost_polynomial")
