"""Seeded worlds of a delivery firm, whose truth is known. A default model must come near it.

Each seed draws its own mix of columns, target, mishap and way of use.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from kerceptron import MLKClassifier, MLKRegressor

PAST, FUTURE = 12_000, 3000


def parcels(rng):
    """The table, and how hard each delivery is, with a deviation of 1."""
    count, depots = PAST + FUTURE, rng.choice([5, 60, 400])
    depot = np.sort(rng.integers(depots, size=(count // 20, 20)), axis=1).ravel()
    log_weight, distance = rng.normal(size=(2, count))
    table = pd.DataFrame({"grams": 500 * np.exp(log_weight), "km": 40 + 9 * distance})
    table["depot"] = 7000 + depot if rng.random() < 0.3 else [f"depot {each}" for each in depot]
    hardness = np.tanh(log_weight) + np.abs(distance) + rng.normal(0, 0.7, depots)[depot]
    if rng.random() < 0.4:
        table.loc[rng.random(count) < 0.05, "km"] = np.nan
    if rng.random() < 0.4:
        minutes = 7 * np.arange(count)
        table["sent"] = pd.Timestamp("2026-02-01") + pd.to_timedelta(minutes, "min")
        hardness += 0.8 * (minutes % 1440 > 1020)  # the evening
    if rng.random() < 0.3:
        table["barcode"] = [f"P{each:09d}" for each in rng.permutation(count)]
    return table, (hardness - hardness.mean()) / hardness.std()


def outcomes(kind, hardness, rng):
    """What happened, and its mean."""
    if kind in ("late", "lost"):
        chance = expit(1.5 * hardness - (4 if kind == "lost" else 0))
        return 1 * (rng.random(len(chance)) < chance), chance
    mean = 30 + 8 * hardness if kind == "minutes" else np.exp(0.6 * hardness)
    noisy = {
        "minutes": lambda: mean + 3 * rng.standard_t(5, len(mean)),
        "calls": lambda: 1.0 * rng.poisson(mean),
        "cost": lambda: mean * rng.gamma(3, 1 / 3, len(mean)),
    }
    return noisy[kind](), mean


def taught(model, use, X, y):
    if use == "fit":
        return model.fit(X, y)
    for start in list(range(0, PAST, 1500)) * (3 if use == "epochs" else 1):
        model.partial_fit(X[start : start + 1500], y[start : start + 1500])
        if use == "restarts":
            model = pickle.loads(pickle.dumps(model))
    return model


@pytest.mark.parametrize("seed", range(20))
def test_a_default_model_explains_most_of_what_can_be(seed):
    rng = np.random.default_rng(seed)
    kind = ["minutes", "calls", "cost", "late", "lost"][seed % 5]
    use, classifies = ["fit", "stream", "epochs", "restarts"][seed % 4], kind in ("late", "lost")
    X, hardness = parcels(rng)
    y, truth = outcomes(kind, hardness, rng)
    if rng.random() < 0.4:
        X.loc[rng.integers(PAST), "grams"] = 1e12
    if rng.random() < 0.4 and not classifies:
        y[rng.integers(PAST)] = 1e8
    model = (MLKClassifier if classifies else MLKRegressor)(random_state=seed)
    model = taught(model, use, X[:PAST], y[:PAST])
    found = model.predict_proba(X[PAST:])[:, 1] if classifies else model.predict(X[PAST:])
    missed = np.mean((found - truth[PAST:]) ** 2) / truth[PAST:].var()
    assert missed < (0.8 if kind == "lost" else 0.45)
    if not classifies:
        low, high = model.predict_interval(X[PAST:]).T
        assert 0.8 < np.mean((low <= y[PAST:]) & (y[PAST:] <= high)) < 0.98
