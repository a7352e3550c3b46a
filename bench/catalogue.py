"""Runs the pytest-benchmark suite, and tabulates what a row costs in each kind of layer."""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest

from bench.report import publish, table
from bench.timing import DTYPES, figure

COLUMNS = [(method, dtype) for method in ("learn", "predict") for dtype in DTYPES]


def run(data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        results, suite = Path(folder, "results.json"), Path(__file__).with_name("test_layers.py")
        if pytest.main([str(suite), "-q", "--benchmark-quiet", f"--benchmark-json={results}"]):
            raise AssertionError("the pytest-benchmark suite failed")
        benchmarks = json.loads(results.read_text("utf-8"))["benchmarks"]
    costs: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
    for each in benchmarks:
        case, seconds = each["params"], each["stats"]["min"] / each["extra_info"]["rows"]
        costs[case["layer"]][case["method"], case["dtype"]] = figure(1e6 * seconds)
    header = ["Layer", *(f"`{method}`, {dtype}" for method, dtype in COLUMNS)]
    rows = [[layer, *(cost[column] for column in COLUMNS)] for layer, cost in costs.items()]
    publish("catalogue", table(header, rows))
