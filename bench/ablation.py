"""What each part of the default model is worth: `fit` on the 13 tables without it."""

import contextlib
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from bench import tables
from bench.accuracy import compile_core, mean_ratio, measure_on, mlk
from bench.tables import TABLES, Split
from bench.timing import publish_timings
from kerceptron import Budget
from kerceptron._estimators import relevance, training, trials

SMALL, USELESS = 400, 20
AS_IT_IS = contextlib.nullcontext()
NO_DECAY = training.Decay(0.0, 0.0)


def _choosing(choice):
    return mock.patch.object(trials, "choose", lambda _, rows, settings, rng: choice(settings))


def _rates(**changes):
    changed = {task: rates._replace(**changes) for task, rates in training.RATES.items()}
    return mock.patch.dict(training.RATES, changed)


# What is left out: the parameters, and a patch where no parameter does it.
VARIANTS = {
    "The linear layer": ({"hidden_layers": ()}, AS_IT_IS),
    "Moving the points": ({}, _rates(points=0.0)),
    "All passes but one": ({"max_iter": 1}, AS_IT_IS),
    'The adaptive update, for `"normalized"`': ({"update": "normalized"}, AS_IT_IS),
    '`"spread"`, for `"merge"`': ({"budget": Budget(256, policy="merge")}, AS_IT_IS),
    "The decay": ({}, _choosing(lambda settings: trials.Choice(NO_DECAY))),
    "The trial fits": ({}, _choosing(lambda s: trials.Choice(training.DECAY[s.classifies]))),
    "The columns' emphasis": ({}, mock.patch.object(relevance, "renewed", lambda _, old: old)),
}


def _small(split: Split) -> Split:
    return split._replace(X_train=split.X_train[:SMALL], y_train=split.y_train[:SMALL])


def _padded(split: Split) -> Split:
    def pad(X: np.ndarray) -> np.ndarray:
        return np.hstack([X, np.random.default_rng(len(X)).standard_normal((len(X), USELESS))])

    return split._replace(X_train=pad(split.X_train), X_test=pad(split.X_test))


def run(data: Path) -> None:
    compile_core()
    whole = {name: list(tables.splits(data, name)) for name in TABLES}
    suites = [
        whole,
        {name: list(map(_small, splits)) for name, splits in whole.items()},
        {name: [_padded(splits[0])] for name, splits in whole.items()},
    ]

    def results(options: dict[str, Any]) -> tuple[list[dict[str, float]], float]:
        found = [{x: measure_on(mlk(**options), x, suite[x]) for x in TABLES} for suite in suites]
        errors = [{name: result.error for name, result in each.items()} for each in found]
        return errors, sum(result.seconds for result in found[0].values())

    (usual, usual_seconds), rows = results({}), []
    for part, (options, patch) in VARIANTS.items():
        with patch:
            errors, seconds = results(options)
        ratios = [*map(mean_ratio, errors, usual), seconds / usual_seconds]
        rows.append([part, *(f"{ratio:.2f}" for ratio in ratios)])
    header = [
        "Without",
        "Error",
        f"Error, {SMALL} rows",
        f"Error, {USELESS} useless columns",
        "Time",
    ]
    publish_timings("ablation", header, rows)
