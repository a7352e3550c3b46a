"""The defaults on real tables, with their text and gaps, beside CatBoost and LightGBM."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from bench import datasets, ranking
from bench.peers import results
from kerceptron import MLKClassifier, MLKRegressor

PEERS = {"CatBoost": "catboost", "LightGBM": "lightgbm"}


def mean_error(dataset: datasets.Dataset) -> float:
    found, kind = [], MLKClassifier if dataset.classifies else MLKRegressor
    for split in datasets.splits(dataset):
        model = kind(random_state=split.seed).fit(split.X_train, split.y_train)
        answers = getattr(model, "predict_proba", model.predict)(split.X_test)
        found.append(datasets.error(answers, split.y_test, split.y_train, dataset.classifies))
    return float(np.mean(found))


def compare(block: str, data: Path | None, names: Iterable[str]) -> None:
    errors = {
        name: [
            mean_error(datasets.load(data, name)),
            *(results.get(data, peer, name).error for peer in PEERS.values()),
        ]
        for name in sorted(names)
    }
    ranking.publish_errors(block, "Table", list(PEERS), errors)


def run(data: Path | None) -> None:
    compare("boosting", data, datasets.TABLES)
