"""Peers on a stream, at their defaults. Each gives its error and its CPU time.

"Now": each label comes before the next row. "Late": a block's labels come after the whole block.
One pass of an online learner gives both, since the delay does not change what it learns.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bench import datasets
from bench.peers import history

Outcome = tuple[float, float]
# Rows in the learner's own form; its answer for a row; and how it learns a row and its target.
Learner = tuple[list[Any], Callable[[Any], Any], Callable[[Any, Any], None]]


def _numbered(data: Path | None, name: str) -> datasets.Dataset:
    """With labels from 0 on."""
    stream = datasets.load(data, name)
    numbers = np.unique(stream.y, return_inverse=True)[1]
    return stream._replace(y=numbers) if stream.classifies else stream


def _records(X: pd.DataFrame) -> list[dict[int, Any]]:
    rows = X.itertuples(index=False, name=None)
    return [{j: cell for j, cell in enumerate(row) if not pd.isna(cell)} for row in rows]


def _forest(stream: datasets.Dataset) -> Learner:
    from river import forest

    # Text becomes codes where it is very slow, as ids are, or is refused, as by the regressor.
    words = stream.X.select_dtypes(exclude=["number", "bool"])
    most = 50 if stream.classifies else 0
    ids = {name: words[name].factorize()[0] for name in words if words[name].nunique() > most}
    stream = stream._replace(X=stream.X.assign(**ids))
    text = [stream.X.columns.get_loc(name) for name in words if name not in ids]
    options = {"seed": 0, "nominal_attributes": text or None}
    if not stream.classifies:
        model = forest.ARFRegressor(**options)
        return _records(stream.X), model.predict_one, model.learn_one
    model, classes = forest.ARFClassifier(**options), range(stream.y.max() + 1)

    def probabilities(row: dict[int, Any]) -> list[float]:
        known = model.predict_proba_one(row)
        return [known.get(label, 0.0) for label in classes]

    return _records(stream.X), probabilities, model.learn_one


def _feature(column: int, cell: Any) -> str:
    if isinstance(cell, str):
        return f"c{column}_{cell.encode().hex()}"
    return f"x{column}:{cell:.7g}"


def _vowpal_wabbit(stream: datasets.Dataset, common: str = "--quiet") -> Learner:
    from vowpalwabbit import Workspace

    stream = stream._replace(X=history.with_calendar(stream.X, as_text=history.CYCLES))
    # It does not centre its inputs, so it is given the benefit of their true means and spreads.
    numbers = stream.X.select_dtypes("number")
    X = stream.X.assign(**(numbers - numbers.mean()) / numbers.std())
    lines = ["| " + " ".join(map(_feature, row, row.values())) for row in _records(X)]
    if stream.classifies and stream.y.max() == 1:
        model = Workspace(f"{common} --loss_function logistic --link logistic")
        return (
            lines,
            lambda line: [1 - (chance := model.predict(line)), chance],
            lambda line, label: model.learn(f"{2 * label - 1} {line}"),
        )
    if stream.classifies:
        options = f"--oaa {stream.y.max() + 1} --probabilities --loss_function logistic"
        model = Workspace(f"{common} {options}")
        return lines, model.predict, lambda line, label: model.learn(f"{label + 1} {line}")
    # Likewise for the target, since its default rate suits one near 1.
    model, mean, spread = Workspace(common), stream.y.mean(), stream.y.std()
    return (
        lines,
        lambda line: mean + spread * model.predict(line),
        lambda line, target: model.learn(f"{(target - mean) / spread} {line}"),
    )


def _vowpal_wabbit_pairs(stream: datasets.Dataset) -> Learner:
    return _vowpal_wabbit(stream, "--quiet --quadratic :: --bit_precision 22")


@functools.cache
def _one_pass(
    make: Callable[[datasets.Dataset], Learner], data: Path | None, name: str
) -> dict[str, Outcome]:
    stream = _numbered(data, name)
    rows, answer, learn = make(stream)
    answers: dict[str, list[Any]] = {"now": [], "late": []}
    seconds = 0.0
    for block in datasets.blocks(len(rows)):
        answers["late"].extend(map(answer, rows[block]))
        began = time.process_time()
        for row, target in zip(rows[block], stream.y[block].tolist(), strict=True):
            answers["now"].append(answer(row))
            learn(row, target)
        seconds += time.process_time() - began
    errors = {when: datasets.stream_error(np.array(each), stream) for when, each in answers.items()}
    return {when: (error, seconds) for when, error in errors.items()}


def forest_now(data: Path | None, name: str) -> Outcome:
    return _one_pass(_forest, data, name)["now"]


def forest_late(data: Path | None, name: str) -> Outcome:
    return _one_pass(_forest, data, name)["late"]


def vowpal_wabbit_now(data: Path | None, name: str) -> Outcome:
    return _one_pass(_vowpal_wabbit, data, name)["now"]


def vowpal_wabbit_late(data: Path | None, name: str) -> Outcome:
    return _one_pass(_vowpal_wabbit, data, name)["late"]


def vowpal_wabbit_pairs_late(data: Path | None, name: str) -> Outcome:
    return _one_pass(_vowpal_wabbit_pairs, data, name)["late"]


def lightgbm_late(data: Path | None, name: str) -> Outcome:
    return _refitted(_numbered(data, name))


def lightgbm_history_late(data: Path | None, name: str) -> Outcome:
    stream = _numbered(data, name)
    return _refitted(stream._replace(X=stream.X.join(history.key_statistics(stream))))


def refitting_seconds(data: Path | None, name: str, every: int) -> float:
    """An estimate, from one block in so many."""
    return every * _refitted(_numbered(data, name), every)[1]


def _refitted(stream: datasets.Dataset, every: int = 1) -> Outcome:
    """LightGBM, fitted again on all earlier rows before each block that is scored."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    stream = stream._replace(X=history.with_calendar(stream.X))
    text = stream.X.select_dtypes(exclude=["number", "bool"])
    X = stream.X.astype(dict.fromkeys(text, "category"))
    kind = LGBMClassifier if stream.classifies else LGBMRegressor
    answers = np.zeros((len(X), stream.y.max() + 1) if stream.classifies else len(X))
    began = time.process_time()
    scored = [block for block in datasets.blocks(len(X)) if block.stop > len(X) // 10]
    for block in scored[every // 2 :: every]:
        model = kind(random_state=0, n_jobs=1, verbose=-1)
        model.fit(X[: block.start], stream.y[: block.start])
        if stream.classifies:
            answers[block, model.classes_] = model.predict_proba(X[block])
        else:
            answers[block] = model.predict(X[block])
    return datasets.stream_error(answers, stream), time.process_time() - began
