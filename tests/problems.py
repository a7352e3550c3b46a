"""Small problems for the estimators' tests. No linear model solves them."""

import numpy as np

from kerceptron import MLKClassifier, MLKRegressor, load

KINDS = [MLKClassifier, MLKRegressor]


def inputs(rows, columns=4, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def wave(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2


def quadrant_sign(X):
    return (X[:, 0] * X[:, 1] > 0).astype(np.int64)


def problem(kind, rows=600, seed=0):
    X = inputs(rows, seed=seed)
    return X, quadrant_sign(X) if kind is MLKClassifier else wave(X)


def quick(kind, **parameters):
    return kind(**{"budget": 32, "max_iter": 3, "random_state": 0, **parameters})


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def skill(kind, predicted, y):
    """1 for no error, and 0 for that of the best constant."""
    if kind is MLKClassifier:
        return 1 - np.mean(predicted != y) / (1 - np.unique_counts(y).counts.max() / len(y))
    return 1 - np.mean((predicted - y) ** 2) / np.var(y)


def checkpointed(model, folder):
    model.save(folder / "checkpoint", checkpoint=True)
    return load(folder / "checkpoint")


def assert_same_weights(left, right):
    np.testing.assert_equal(left.network_._engine.states(), right.network_._engine.states())


def assert_same_model(left, right, X, y):
    """The same bits now, and after more rows, which shows the state that predictions hide."""
    assert left.n_samples_seen_ == right.n_samples_seen_
    np.testing.assert_array_equal(outputs(left, X), outputs(right, X))
    np.testing.assert_array_equal(
        outputs(left.partial_fit(X, y), X), outputs(right.partial_fit(X, y), X)
    )
