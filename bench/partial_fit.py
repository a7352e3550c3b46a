"""One row at a time from Python, beside River and Vowpal Wabbit, on magic04."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import vowpalwabbit
from river import linear_model, preprocessing

from bench import tables
from bench.report import publish, table
from bench.timing import Work, answer, best_seconds, figure
from bench.workloads import standardised
from kerceptron import MLKClassifier

# The first rows fill the budget off the clock, and the last ones are only predicted.
WARM, TIMED, HELD_BACK = 500, 1000, 2000


class Learner(NamedTuple):
    """`examples` are the rows in the tool's own form, as arguments of the two functions."""

    examples: Sequence[tuple[Any, ...]]
    learn: Callable[..., Any]
    predict: Callable[..., Any]


def estimator(X: np.ndarray, y: np.ndarray) -> Learner:
    model = MLKClassifier(random_state=0).partial_fit(X[:1], y[:1], classes=[0, 1])
    examples = list(zip(X[:, None], y[:, None], strict=True))
    return Learner(examples, model.partial_fit, lambda x, _: model.predict(x)[0])


def river(X: np.ndarray, y: np.ndarray) -> Learner:
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    examples = [(dict(enumerate(x)), bool(label)) for x, label in zip(X.tolist(), y, strict=True)]
    return Learner(examples, model.learn_one, lambda x, _: model.predict_one(x))


def vowpal_wabbit(options: str, X: np.ndarray, y: np.ndarray) -> Learner:
    model = vowpalwabbit.Workspace(f"--quiet --loss_function logistic {options}")
    lines = [
        (f"{2 * label - 1} | " + " ".join(f"{i}:{value:.6g}" for i, value in enumerate(x)),)
        for x, label in zip(X, y, strict=True)
    ]
    return Learner(lines, model.learn, lambda line: model.predict(line[line.index("|") :]) > 0)


LEARNERS = {
    "`MLKClassifier.partial_fit`": estimator,
    "River's scaler and logistic regression": river,
    "Vowpal Wabbit, linear": partial(vowpal_wabbit, ""),
    "Vowpal Wabbit, `--nn 32`": partial(vowpal_wabbit, "--nn 32"),
}


def row_by_row(make: Callable[..., Learner], X: np.ndarray, y: np.ndarray) -> Work:
    examples, learn, predict = make(X, y)
    for example in examples[:WARM]:
        learn(*example)

    def work() -> Work:
        for example in examples[WARM : WARM + TIMED]:
            learn(*example)
        return lambda: [predict(*example) for example in examples[-HELD_BACK:]]

    return work


def run(data: Path | None) -> None:
    X, labels = tables.read_or_generate(data, "magic04")
    chosen = tables.train_and_test(len(X), seed=0)[0][: WARM + TIMED + HELD_BACK]
    X, y = standardised(X[chosen]), (labels[chosen] == "g").astype(int)
    contenders = {name: partial(row_by_row, make, X, y) for name, make in LEARNERS.items()}
    truth = y[-HELD_BACK:]
    errors = {name: np.mean(answer(each) != truth) for name, each in contenders.items()}
    if max(errors.values()) >= min(truth.mean(), 1 - truth.mean()):
        raise AssertionError(f"a model did no better than the commonest class: {errors}")
    seconds = best_seconds(contenders, 5)
    ours = next(iter(seconds.values()))
    rows = []
    for name, time in seconds.items():
        rows.append(
            [name, f"{100 * errors[name]:.1f}", figure(1e6 * time / TIMED), figure(time / ours)]
        )
    publish("partial_fit", table(["", "Per cent wrong", "µs a row", "Times ours"], rows))
