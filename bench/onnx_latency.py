"""One row through an exported model in ONNX Runtime, beside the estimator's own `predict_one`."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from bench.report import publish, table
from bench.timing import figure, race, stateless
from kerceptron import MLKRegressor, RBFRegressor

LEARNED, TIMED = 5000, 1000


def tables() -> dict[str, tuple[Any, np.ndarray]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(LEARNED, 10))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.1, LEARNED)
    mixed = pd.DataFrame(X[:, :7]).add_prefix("number_")
    for j in range(3):
        codes = rng.integers(20, size=LEARNED)
        mixed[f"text_{j}"] = [f"value {code}" for code in codes]
        y += codes / 20
    return {"10 numbers, unnamed": (X, y), "7 numbers and 3 texts, named": (mixed, y)}


def single_rows(X: Any) -> tuple[list[Any], list[dict[str, np.ndarray]]]:
    """Each row in the form that each side takes, made off the clock."""
    if isinstance(X, np.ndarray):
        return list(X[:TIMED]), [{"X": row[None]} for row in X[:TIMED]]
    records = X[:TIMED].to_dict("records")
    return records, [
        {
            name: np.array([[value]], object if isinstance(value, str) else float)
            for name, value in record.items()
        }
        for record in records
    ]


def latency(model: Any, X: Any, path: Path) -> list[str]:
    model.to_onnx(path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    rows, feeds = single_rows(X)
    answer = partial(session.run, ["prediction"])
    contenders = {"ONNX Runtime": stateless(lambda: [answer(feed)[0].item() for feed in feeds])}
    if hasattr(model, "predict_one"):
        contenders["Kerceptron"] = stateless(lambda: [model.predict_one(row) for row in rows])
    runtime, *ours = map(figure, race(contenders, TIMED, tolerance=1e-4).values())
    return [runtime, *(ours or ["–"]), f"{path.stat().st_size / 1000:,.0f}"]


def run(data: Path | None) -> None:
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (X, y) in tables().items():
            for model in (
                MLKRegressor(random_state=0),
                RBFRegressor(n_centers=256, random_state=0),
            ):
                figures = latency(model.fit(X, y), X, Path(folder, "model.onnx"))
                lines.append([f"`{type(model).__name__}`", name, *figures])
    header = ["Model", "Columns", "ONNX Runtime, µs", "`predict_one`, µs", "File, kB"]
    publish("onnx", table(header, lines))
