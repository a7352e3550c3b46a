"""A service's call: predict one row of 16 numbers, then learn it, beside River's linear model."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, preprocessing

import kerceptron.river
from bench.report import publish, table
from bench.timing import Contender, best_seconds, figure
from bench.workloads import law
from kerceptron import MLKRegressor

WARM, TIMED, REPEATS = 3000, 500, 15
ROWS = WARM + REPEATS * TIMED
REPLAY = 0.5  # the default's, once a stream has 200,000 rows
PEER = "A dict, River's scaler and linear model"


def _calls(predict: Callable[..., Any], learn: Callable[..., Any], rows: Any, y: Any) -> Contender:
    """Each timing has new rows, since one that comes again costs less."""
    pairs = zip(rows, y, strict=True)

    def work(part: list[Any]) -> None:
        for row, target in part:
            predict(row)
            learn(row, target)

    work(list(itertools.islice(pairs, WARM)))
    return lambda: functools.partial(work, list(itertools.islice(pairs, TIMED)))


def run(data: Path | None) -> None:
    earlier, X = np.split(np.random.default_rng(0).normal(size=(WARM + ROWS, 16)), [WARM])
    y = law(X)

    def named(rows: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(rows).add_prefix("x")

    def worded(rows: np.ndarray) -> pd.DataFrame:
        return named(rows).assign(x15=np.resize(["a", "b", "c"], len(rows)))

    def started(form: Callable[..., Any]) -> MLKRegressor:
        return MLKRegressor(random_state=0, replay=REPLAY).partial_fit(form(earlier), law(earlier))

    by_dict = {
        PEER: (preprocessing.StandardScaler() | linear_model.LinearRegression(), named),
        "A dict, `predict_one` and `learn_one`": (started(named), named),
        "The same, with one text": (started(worded), worded),
        "A dict, `kerceptron.river`": (kerceptron.river.MLKRegressor(seed=0, replay=REPLAY), named),
    }
    contenders = {
        title: _calls(model.predict_one, model.learn_one, form(X).to_dict("records"), y.tolist())
        for title, (model, form) in by_dict.items()
    }
    by_batch = {
        "A float64 array, `predict` and `partial_fit`": X,
        "A strided float32 array": np.asfortranarray(X, np.float32),
        "A list": X.tolist(),
    }
    for title, inputs in by_batch.items():
        model, rows = started(np.asarray), [inputs[i : i + 1] for i in range(ROWS)]
        contenders[title] = _calls(model.predict, model.partial_fit, rows, y[:, None])
    for title, form in ("of numbers", named), ("with one text", worded):
        frame = form(X)
        contenders[f"A pandas row {title}, `predict` alone"] = _calls(
            started(form).predict,
            lambda row, target: None,
            [frame[i : i + 1] for i in range(ROWS)],
            y,
        )
    seconds = best_seconds(contenders, REPEATS)
    lines = [
        [title, figure(1e6 * each / TIMED), figure(each / seconds[PEER])]
        for title, each in seconds.items()
    ]
    publish("one_row", table(["Row", "µs", "Of River's time"], lines))
