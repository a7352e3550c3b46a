"""A service's call: predict one row of 16 numbers, then learn it, beside River's linear model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, preprocessing

import kerceptron.river
from bench.report import publish, table
from bench.timing import Contender, best_seconds, figure, stateless
from bench.workloads import law
from kerceptron import MLKRegressor

WARM, TIMED = 3000, 500
PEER = "A dict, River's scaler and linear model"


def _calls(predict: Callable[..., Any], learn: Callable[..., Any], rows: Any, y: Any) -> Contender:
    pairs = list(zip(rows, y, strict=True))

    def work() -> None:
        for row, target in pairs:
            predict(row)
            learn(row, target)

    work()
    return stateless(work)


def run(data: Path | None) -> None:
    X = np.random.default_rng(0).normal(size=(WARM, 16))
    frame, y = pd.DataFrame(X).add_prefix("x"), law(X)
    mixed = frame.assign(x15=np.resize(["a", "b", "c"], WARM))
    plain, named, worded = (MLKRegressor().partial_fit(each, y) for each in (X, frame, mixed))
    by_dict = {
        PEER: (preprocessing.StandardScaler() | linear_model.LinearRegression(), frame),
        "A dict, `predict_one` and `learn_one`": (named, frame),
        "The same, with one text": (worded, mixed),
        "A dict, `kerceptron.river`": (kerceptron.river.MLKRegressor(), frame),
    }
    contenders = {
        title: _calls(
            model.predict_one,
            model.learn_one,
            inputs[:TIMED].to_dict("records"),
            y[:TIMED].tolist(),
        )
        for title, (model, inputs) in by_dict.items()
    }
    by_batch = {
        "A float64 array, `predict` and `partial_fit`": (plain, X),
        "A strided float32 array": (plain, np.asfortranarray(X, np.float32)),
        "A list": (plain, X.tolist()),
    }
    for title, (model, inputs) in by_batch.items():
        rows = [inputs[i : i + 1] for i in range(TIMED)]
        contenders[title] = _calls(model.predict, model.partial_fit, rows, y[:TIMED, None])
    for title, model, inputs in ("of numbers", named, frame), ("with one text", worded, mixed):
        rows = [inputs[i : i + 1] for i in range(TIMED)]
        contenders[f"A pandas row {title}, `predict` alone"] = _calls(
            model.predict, lambda row, target: None, rows, y[:TIMED]
        )
    seconds = best_seconds(contenders, 15)
    lines = [
        [title, figure(1e6 * each / TIMED), figure(each / seconds[PEER])]
        for title, each in seconds.items()
    ]
    publish("one_row", table(["Row", "µs", "Of River's time"], lines))
