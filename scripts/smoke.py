"""One small use of every dependency. It runs on their lowest versions, and on their newest."""

import contextlib
import tempfile
from pathlib import Path

import dask
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import threadpoolctl
from numpy.testing import assert_allclose
from scipy import sparse

import kerceptron
import kerceptron.dask
import kerceptron.river
from kerceptron import MLKClassifier, MLKRegressor, RBFRegressor, _checks
from kerceptron._cli import main

try:
    from onnxruntime import InferenceSession
except ModuleNotFoundError:  # its wheels come months after a new Python
    from onnx.reference import ReferenceEvaluator as InferenceSession

ROWS = 600


def estimators(X: pd.DataFrame, y: pd.Series) -> None:
    model = MLKRegressor(random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9
    assert_allclose(model.predict(pl.DataFrame(X.to_dict("list"))), model.predict(X))
    assert RBFRegressor(n_centers=40, random_state=0).fit(X, y).score(X, y) > 0.8
    words = sparse.random(ROWS, 300, density=0.05, random_state=0, format="csr")
    MLKClassifier(random_state=0).partial_fit(words, y > 0).predict_proba(words)

    model.to_onnx("model.onnx")
    feed = {name: X[[name]].to_numpy() for name in X}
    (exported,) = InferenceSession("model.onnx").run(None, feed)
    assert_allclose(exported, model.predict(X), atol=1e-3)


def adapters(X: pd.DataFrame, y: pd.Series) -> None:
    online = kerceptron.river.MLKRegressor(seed=0)
    for row, target in zip(X.to_dict("records"), y, strict=True):
        online.learn_one(row, target)
    assert np.isfinite(online.predict_one(row))

    rows = dask.dataframe.from_pandas(X.assign(y=y), npartitions=2)
    with dask.config.set(scheduler="sync"):
        model = kerceptron.dask.fit(MLKRegressor(random_state=0), rows[list(X)], rows["y"])
        assert len(kerceptron.dask.predict(model, rows[list(X)]).compute()) == ROWS


def command(X: pd.DataFrame, y: pd.Series) -> None:
    table = X.assign(day=pd.date_range("2024-01-01", periods=ROWS), y=y.round(6))
    table.to_csv("rows.csv", index=False, sep=";", date_format="%d/%m/%Y")
    table.to_json("rows.jsonl", orient="records", lines=True, date_format="iso")
    table.to_parquet("rows.parquet")
    Path("rows.svm").write_text("1 1:0.5 3:2\n0 2:1\n" * 40)
    predictions = set()
    for name in "rows.csv", "rows.jsonl", "rows.parquet":
        assert main(f"train {name} --model m.npz --passes 1 --curve c.png --quiet".split()) == 0
        assert main(f"predict {name} --model m.npz --output p.csv --quiet".split()) == 0
        predictions.add(Path("p.csv").read_text())
    assert len(predictions) == 1
    assert main(["train", "rows.svm", "--model", "m.npz", "--quiet"]) == 0


def smoke() -> None:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=ROWS).round(4), "town": rng.choice(["a", "b"], ROWS)})
    y = np.sin(X["x"]) + (X["town"] == "a")
    pools = [pool["filepath"] for pool in threadpoolctl.threadpool_info()]
    bundled = Path(np.__file__).parents[1].glob("numpy.libs/*openblas*")
    assert all(str(path.resolve()) in pools for path in bundled), "NumPy's BLAS cannot be limited"
    assert _checks.limit() > 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in estimators, adapters, command:
            part(X, y)
            print(f"{part.__name__}: passed", flush=True)


if __name__ == "__main__":
    smoke()
