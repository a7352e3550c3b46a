"""Error against budget: one pass under each policy, and the default `fit`."""

from pathlib import Path

import matplotlib.pyplot as plt

from bench import report, tables
from bench.tables import error_text, mean_error
from bench.workloads import mlk
from kerceptron import Budget

TABLES = ("letter", "magic04", "kin8nm", "california")
POLICIES = ("oldest", "smallest", "merge", "spread", "project")
BUDGETS = (16, 64, 256, 512)
FIT = "default fit"


def run(data: Path | None) -> None:
    found = {}
    for name in TABLES:
        for size in BUDGETS:
            found[name, FIT, size] = mean_error(mlk(budget=size), data, name)
            for policy in POLICIES:
                model = mlk(budget=Budget(size, policy=policy), max_iter=1)
                found[name, policy, size] = mean_error(model, data, name)

    picture, axes = plt.subplots(2, 2, figsize=(9, 6.5), sharex=True, layout="constrained")
    for ax, name in zip(axes.flat, TABLES, strict=True):
        for way in (*POLICIES, FIT):
            style = {"color": "black", "linestyle": "--"} if way == FIT else {}
            errors = [found[name, way, size] for size in BUDGETS]
            ax.semilogx(BUDGETS, errors, marker="o", markersize=3, label=way, **style)
        unit = "per cent wrong" if name in tables.CLASSIFICATION else "RMSE, in deviations"
        ax.set(title=name, ylabel=unit, ylim=(0, None), xticks=BUDGETS, xticklabels=BUDGETS)
        ax.minorticks_off()
        ax.grid(alpha=0.3)
    picture.supxlabel("support points", fontsize="medium")
    picture.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=6)
    report.save_picture(picture, "budgets")

    rows = [
        [f'`"{policy}"`', *(error_text(name, found[name, policy, 256]) for name in TABLES)]
        for policy in POLICIES
    ]
    report.publish("budgets", report.table(["Policy", *TABLES], rows))
