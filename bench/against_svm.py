"""The MLK estimators' defaults on the 13 numeric tables, beside a tuned exact SVM."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scipy.stats import gmean

from bench import tables
from bench.peers import results
from bench.report import publish, table
from bench.tables import error_text
from bench.workloads import mlk


def compare(
    data: Path | None, make: Callable[[str, int], Any], peer: str, titles: tuple[str, str]
) -> str:
    """A table of the errors of `make`'s models and of a slow peer."""
    rows, ratios = [], []
    for name in tables.TABLES:
        ours, theirs = tables.mean_error(make, data, name), results.get(data, peer, name).error
        ratios.append(tables.ratio(name, ours, theirs))
        rows.append([name, error_text(name, ours), error_text(name, theirs), f"{ratios[-1]:.2f}"])
    rows.append(["**Geometric mean**", "", "", f"{gmean(ratios):.2f}"])
    return table(["Table", *titles, "Ratio"], rows)


def run(data: Path | None) -> None:
    publish("svm", compare(data, mlk(), "svm", ("MLK", "SVM")))
