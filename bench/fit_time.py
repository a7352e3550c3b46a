"""A whole default `fit` beside LightGBM's and CatBoost's, on one core and on two."""

from pathlib import Path
from typing import Any, NamedTuple

import catboost
import lightgbm

from bench import datasets
from bench.report import publish, table
from bench.timing import Contender, best_seconds, figure
from kerceptron import MLKClassifier, MLKRegressor

CORES = (1, 2)
REPEATS = 3


class Case(NamedTuple):
    name: str
    most_rows: int | None = None
    with_catboost: bool = True  # it is left out where it would take most of the study's time


CASES = (
    Case("california", 300),
    Case("concrete"),
    Case("insurance"),
    Case("telco_churn", with_catboost=False),
    Case("magic04", with_catboost=False),
    Case("california"),
)


def _fitting(kind: Any, X: Any, y: Any, **options: Any) -> Contender:
    return lambda: lambda: kind(**options).fit(X, y)


def lines(data: Path | None, case: Case) -> list[list[Any]]:
    dataset = datasets.load(data, case.name)
    split = next(datasets.splits(dataset))
    X, y = split.X_train[: case.most_rows], split.y_train[: case.most_rows]
    text = list(X.select_dtypes(exclude=["number", "bool"]))
    coded = X.astype(dict.fromkeys(text, "category"))
    ours, light, cat = (
        (MLKClassifier, lightgbm.LGBMClassifier, catboost.CatBoostClassifier)
        if dataset.classifies
        else (MLKRegressor, lightgbm.LGBMRegressor, catboost.CatBoostRegressor)
    )
    found = []
    for cores in CORES:
        contenders = {
            "MLK": _fitting(ours, X, y, n_jobs=cores, random_state=0),
            "LightGBM": _fitting(light, coded, y, n_jobs=cores, random_state=0, verbose=-1),
        }
        own, peer = best_seconds(contenders, REPEATS).values()
        slow_peer = "–"
        if case.with_catboost:
            quiet = {"verbose": 0, "allow_writing_files": False}
            fitting = _fitting(cat, X, y, thread_count=cores, cat_features=text, **quiet)
            slow_peer = figure(best_seconds({"CatBoost": fitting}, repeats=1)["CatBoost"])
        shape = [f"{len(y):,}", X.shape[1], len(text)]
        found.append([case.name, *shape, cores, *map(figure, (own, peer, own / peer)), slow_peer])
    return found


def run(data: Path | None) -> None:
    header = ["Table", "Rows", "Columns", "Of text", "Cores", "MLK, s", "LightGBM, s"]
    rows = [line for case in CASES for line in lines(data, case)]
    publish("fit_time", table([*header, "Times LightGBM", "CatBoost, s"], rows))
