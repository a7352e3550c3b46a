"""What the default `fit` makes of steps, trends, ids, times, gaps and sparse columns."""

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, assert_same_model, inputs, problem, quick, wave
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from kerceptron import MLKClassifier, MLKRegressor


def held_back_score(X, y, method="fit", **options):
    cut = len(y) * 3 // 4
    model = getattr(MLKRegressor(random_state=0, **options), method)(X[:cut], y[:cut])
    return model.score(X[cut:], y[cut:])


def test_splines_follow_steps_along_single_columns():
    X = inputs(4000, 6)
    y = (np.floor(3 * X) % 2).sum(axis=1)
    assert held_back_score(X, y) > 0.6 > held_back_score(X, y, hidden_layers=(), max_iter=20)


def test_a_small_budget_keeps_its_points_among_noisy_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 4))
    products = np.tanh(2 * X[:, ::2] * X[:, 1::2]).sum(axis=1)  # only the kernel can learn them
    y = products + rng.normal(size=len(X))
    model = MLKRegressor(budget=4, random_state=0).fit(X, y)
    assert model.score(X, products) > 0.8


def test_a_linear_law_goes_on_beyond_the_rows():
    X = inputs(1500, 3)
    model = MLKRegressor(random_state=0).fit(X, X @ [1, -2, 3] + X[::-1, 0] / 50)
    np.testing.assert_allclose(model.predict(10 * np.eye(3)), [10, -20, 30], rtol=0.05)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_ids_gaps_and_weekends_are_learned(method):
    rng, rows = np.random.default_rng(0), 24_000
    ids, is_missing = rng.integers(300, size=rows), rng.random(rows) < 0.3
    when = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(24 * 700, size=rows), "h")
    amount = np.where(is_missing, np.nan, rng.normal(size=rows))
    frame = pd.DataFrame({"id": [f"user {i}" for i in ids], "when": when, "amount": amount})
    y = rng.normal(size=300)[ids] + 2 * is_missing + 2 * (when.day_of_week >= 5)
    assert held_back_score(frame, y, method) > 0.9


def test_a_short_fit_does_not_give_up_on_categories():
    rng = np.random.default_rng(0)
    X, shops = pd.DataFrame(inputs(2000)), rng.integers(60, size=2000)
    y = np.sin(2 * X[0]) + rng.normal(size=60)[shops]
    X[X.shape[1]] = pd.Categorical(shops)
    model = MLKRegressor(budget=64, max_iter=8, random_state=0).fit(X[:1250], y[:1250])
    assert model.score(X[1250:], y[1250:]) > 0.8


def test_an_id_that_never_repeats_is_not_memorised():
    frame = pd.DataFrame({"id": [f"row {i}" for i in range(500)]})
    model = quick(MLKRegressor, max_iter=30).fit(frame, inputs(500, 1)[:, 0])
    assert np.ptp(model.predict(frame)) == 0


def test_max_categories_bounds_an_endless_stream():
    model = quick(MLKRegressor, max_categories=200)
    for call in range(20):
        ids = [f"id {call} {i % 100}" for i in range(400)]
        frame = pd.DataFrame({"id": ids, "kind": np.resize(["a", "b"], 400)})
        model.partial_fit(frame, np.resize([1.0, -1.0], 400))
        assert sum(map(len, model.categories_.values())) <= 200
    assert set(model.categories_[1]) == {"a", "b"}


def words(rows):
    """Texts of 12 words out of 2,000, which are scattered over ten million columns."""
    rng = np.random.default_rng(0)
    chosen = np.sort([rng.choice(2000, 12, replace=False) for _ in range(rows)])
    y = rng.normal(size=2000)[chosen].sum(axis=1) > 0
    parts = np.full(chosen.size, 12**-0.5), chosen.ravel(), 12 * np.arange(rows + 1)
    narrow = sparse.csr_array(parts, shape=(rows, 2000))
    return narrow, sparse.csr_array((parts[0], 5000 * parts[1], parts[2]), (rows, 10**7)), y


@pytest.mark.parametrize(("method", "slack"), [("fit", 0.02), ("partial_fit", 0.06)])
def test_millions_of_sparse_columns_learn_as_a_linear_model_does(method, slack, tmp_path):
    narrow, wide, y = words(8000)
    model = getattr(MLKClassifier(random_state=0), method)(wide[:7000], y[:7000])
    linear = LogisticRegression(C=10).fit(narrow[:7000], y[:7000])
    assert model.score(wide[7000:], y[7000:]) > linear.score(narrow[7000:], y[7000:]) - slack
    model._model.levels.total_gain = 0.0
    by_unit = model.network_.predict(model.scale(wide[:9]))
    np.testing.assert_allclose(np.sort(by_unit), np.sort(model.predict_proba(wide[:9])), atol=1e-6)
    shares = model.feature_importances_
    assert shares[::5000].sum() == pytest.approx(1) == shares.sum()
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 3e6


def test_cutting_sparse_rows_into_calls_changes_no_bit():
    _, X, y = words(300)
    cut = quick(MLKClassifier)
    for start in range(0, 300, 7):
        cut.partial_fit(X[start : start + 7], y[start : start + 7])
    assert_same_model(cut, quick(MLKClassifier).partial_fit(X, y), X, y)


@pytest.mark.parametrize("options", [{}, {"replay": 0}, {"hidden_layers": ()}], ids=repr)
def test_importances_are_the_shares_of_the_variance(options):
    X = inputs(6000)
    frame = pd.DataFrame({"a": X[:, 0], "b": 100 * X[:, 1], "noise": X[:, 2], "constant": 1.0})
    frame["side"] = np.where(X[:, 3] > 0, "left", "right")
    y = 2 * X[:, 0] + X[:, 1] + np.sign(X[:, 3])
    shares = quick(MLKRegressor, **options).fit(frame, y).feature_importances_
    np.testing.assert_allclose(shares, np.array([4, 1, 0, 0, 1]) / 6, atol=0.04)
    assert shares[3] == 0
    assert shares.sum() == pytest.approx(1)


def test_importances_see_columns_that_matter_only_together():
    model = quick(MLKClassifier).partial_fit(*problem(MLKClassifier, 4000))
    assert model.feature_importances_[:2].min() > 0.4


def test_trials_choose_less_freedom_for_noisy_rows():
    X, noise = inputs(4400, 8), inputs(4400, 1, seed=1)[:, 0]

    def excess(**options):
        model = MLKRegressor(random_state=0, **options).fit(X[:400], X[:400, 0] + 2 * noise[:400])
        return np.mean((model.predict(X[400:]) - X[400:, 0]) ** 2)

    assert excess() < 0.9 * excess(max_iter=100)


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_seed_gives_the_same_fit(kind):
    X, y = problem(kind, 200)
    assert_same_model(*(kind(budget=16, random_state=3).fit(X, y) for _ in range(2)), X, y)


def test_the_levels_follow_errors_that_come_in_spells_and_only_those():
    rng, steps = np.random.default_rng(0), np.arange(8000)
    X = np.column_stack([np.sin(steps / 9), np.cos(steps / 14)])
    level = np.convolve(rng.normal(size=8040), np.full(41, 41**-0.5), "valid")
    y = wave(X) + level
    in_order, shuffled = quick(MLKRegressor, delay=0), quick(MLKRegressor, delay=0)
    repeating = np.std(np.diff(y))
    assert np.std((in_order.predict_then_fit(X, y) - y)[-2000:]) < 1.7 * repeating < y.std() / 2
    order = rng.permutation(8000)
    assert (
        np.std((shuffled.predict_then_fit(X[order], y[order]) - y[order])[-2000:])
        < 1.1 * level.std()
    )
