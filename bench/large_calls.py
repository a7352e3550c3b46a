"""What a row costs a default estimator inside a large call: numbers, ids and sparse words."""

import copy
import functools
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.linear_model import SGDClassifier

from bench import tables
from bench.report import publish, table
from bench.timing import Contender, Work, best_seconds, figure
from bench.workloads import law
from kerceptron import MLKClassifier, MLKRegressor

COLUMNS, AGE, TIMED = 16, 50_000, 20_000
WIDTHS = {16: 50_000, 784: 5000}  # the numbers in a row, and the rows that are predicted
TEXTS, WORDS, VOCABULARY = 50_000, 30, 100_000
REPEATS = 10


def row_times(kind: Any, variants: dict[str, dict[str, Any]]) -> dict[str, float]:
    """µs a row in one large call, of a model that is no longer young."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(AGE + TIMED, COLUMNS))
    y = law(X) + 0.3 * rng.normal(size=len(X))
    y = y > np.median(y) if kind is MLKClassifier else y

    def contender(options: dict[str, Any]) -> Contender:
        aged = kind(random_state=0, **options).partial_fit(X[:AGE], y[:AGE])
        return lambda: functools.partial(copy.deepcopy(aged).partial_fit, X[AGE:], y[AGE:])

    seconds = best_seconds({title: contender(each) for title, each in variants.items()}, REPEATS)
    return {title: 1e6 * each / TIMED for title, each in seconds.items()}


def _microseconds(contender: Contender, rows: int) -> str:
    return figure(1e6 * best_seconds({"ours": contender}, REPEATS)["ours"] / rows)


def _predicting(model: MLKRegressor, X: Any) -> Contender:
    return lambda: functools.partial(copy.deepcopy(model).predict, X)


def prediction_times() -> list[list[str]]:
    lines = []
    for columns, rows in WIDTHS.items():
        X, others = np.random.default_rng(0).normal(size=(2, rows, columns))
        model = MLKRegressor(random_state=0).partial_fit(X, law(X))
        lines.append([f"{columns} numbers", _microseconds(_predicting(model, others), rows)])
    return lines


def movielens_times(data: Path | None) -> list[list[str]]:
    X, y = tables.inputs_and_targets(pd.read_csv(tables.locate(data, "ids/movielens.csv.gz")))

    def learning() -> Work:
        return functools.partial(MLKRegressor(random_state=0).partial_fit, X, y)

    contenders = {"`partial_fit`": learning, "`predict`": _predicting(learning()(), X)}
    return [[title, _microseconds(each, len(y))] for title, each in contenders.items()]


def texts(columns: int) -> tuple[Any, np.ndarray]:
    """The same words of Zipf's law at any width, as if they were hashed into more columns."""
    rng = np.random.default_rng(0)
    words = (rng.zipf(1.1, (TEXTS, WORDS)) % VOCABULARY).astype(np.int32)
    y = rng.normal(size=VOCABULARY)[words].sum(axis=1)
    starts = WORDS * np.arange(TEXTS + 1, dtype=np.int32)
    parts = np.full(words.size, WORDS**-0.5), words.ravel() * (columns // VOCABULARY), starts
    X = csr_array(parts, shape=(TEXTS, columns))
    X.sum_duplicates()
    return X, (y > np.median(y)).astype(int)


def _one_pass(make: Any, X: Any, y: np.ndarray) -> Contender:
    return lambda: functools.partial(make().partial_fit, X, y, classes=[0, 1])


def sparse_times() -> list[list[str]]:
    makers = {
        "ours": functools.partial(MLKClassifier, replay=0, random_state=0),
        "rehearsing": functools.partial(MLKClassifier, random_state=0),
        "peer": functools.partial(SGDClassifier, random_state=0),
    }
    sets = {columns: texts(columns) for columns in (10**6, 10**7)}
    contenders = {
        f"{columns} {name}": _one_pass(make, *rows)
        for columns, rows in sets.items()
        for name, make in makers.items()
    }
    seconds, lines = best_seconds(contenders, 4), []
    for columns in sets:
        times = [figure(1e6 * seconds[f"{columns} {name}"] / TEXTS) for name in makers]
        size = len(pickle.dumps(contenders[f"{columns} ours"]()())) / 1e6
        lines.append([f"{columns:,}", *times, figure(size)])
    return lines


def run(data: Path | None) -> None:
    variants: dict[str, dict[str, Any]] = {"Default": {}, "`replay=0`": {"replay": 0}}
    rows = [
        [f"`{kind.__name__}`", *map(figure, row_times(kind, variants).values())]
        for kind in (MLKRegressor, MLKClassifier)
    ]
    publish("stream_cost", table(["µs a row", *variants], rows))
    publish("predict_cost", table(["`MLKRegressor.predict`", "µs a row"], prediction_times()))
    header = ["Columns", "`replay=0`, µs", "Default, µs", "`SGDClassifier`, µs", "Our state, MB"]
    publish("sparse_cost", table(header, sparse_times()))
    publish("movielens_cost", table(["movielens", "µs a row"], movielens_times(data)))
