"""scikit-learn's `Nystroem` with ridge on one of the 13 numeric tables, with γ tuned."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bench import tables

CENTERS = 256
ALPHAS = np.logspace(-8, 2, 11)
GAMMAS = (1 / 16, 1 / 4, 1, 4)  # times scikit-learn's default, 1 / columns


def _fitted(name: str, split: tables.Split, seed: int, gamma: float) -> Any:
    ridge = RidgeClassifierCV if name in tables.CLASSIFICATION else RidgeCV
    features = Nystroem(gamma=gamma / split.X_train.shape[1], n_components=CENTERS)
    model = make_pipeline(StandardScaler(), features.set_params(random_state=seed), ridge(ALPHAS))
    return model.fit(split.X_train, split.y_train)


def nystroem(data: Path | None, name: str) -> tuple[float, float]:
    """The mean error and CPU seconds. γ is chosen by the leave-one-out error, as the ridge is."""
    errors, seconds = [], []
    for seed, split in zip(tables.SEEDS, tables.splits(data, name), strict=True):
        began = time.process_time()
        models = (_fitted(name, split, seed, gamma) for gamma in GAMMAS)
        best = max(models, key=lambda model: model[-1].best_score_)
        seconds.append(time.process_time() - began)
        errors.append(tables.error(name, split, best.predict(split.X_test)))
    return float(np.mean(errors)), float(np.mean(seconds))
