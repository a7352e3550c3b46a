"""What `fit` answers on awkward tables, and what a saved model gives away."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from problems import inputs, outputs, problem, quick

import kerceptron.river
from kerceptron import MLKClassifier, MLKRegressor, RBFRegressor, load, losses

methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


@methods
@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("kind", [MLKRegressor, RBFRegressor, "river"])
@pytest.mark.filterwarnings("ignore:.*(repeat|ignored)")
def test_a_plain_model_holds_no_row_and_predicts_the_same(kind, dtype, method, tmp_path):
    X, y = problem(MLKRegressor, 400)
    mails = [f"someone{row % 380}@example.org" for row in range(400)]  # a few come twice
    mails = (
        mails if kind is not RBFRegressor else [f"someone{row}@example.org" for row in range(400)]
    )
    frame = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "mail": pd.Series(mails, dtype=dtype)})
    if kind == "river":
        model = kerceptron.river.MLKRegressor(budget=16, seed=0)
        model.learn_many(frame, y)
        exported, predict = model._model, "predict_many"
    else:
        model = quick(kind) if kind is MLKRegressor else kind(n_centers=10, random_state=0)
        exported, predict = getattr(model, method)(frame, y), "predict"
    expected = getattr(model, predict)(frame)
    model.save(tmp_path / "model")
    exported.to_onnx(tmp_path / "graph")
    for held in (*(path.read_bytes() for path in tmp_path.iterdir()), pickle.dumps(model)):
        assert b"example.org" not in held
        assert sum(value.tobytes() in held for value in [*y, *X[:, 0]]) < 10
    np.testing.assert_array_equal(getattr(load(tmp_path / "model"), predict)(frame), expected)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_only_its_owner_may_read_a_checkpoint(tmp_path):
    quick(MLKRegressor).fit(*problem(MLKRegressor)).save(tmp_path / "model", checkpoint=True)
    assert (tmp_path / "model").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("kind", [MLKRegressor, MLKClassifier])
@pytest.mark.parametrize("rows_a_call", [1, 20])
def test_a_model_that_is_pickled_after_every_call_still_learns(kind, rows_a_call):
    X, y = problem(kind, 150 * rows_a_call)
    X, y = 1000 + 50 * X, X[:, 0] > 0 if kind is MLKClassifier else X[:, 0]
    model = quick(kind)
    for part in np.split(np.arange(len(y)), 150):
        model = pickle.loads(pickle.dumps(model.partial_fit(X[part], y[part])))
    assert model.score(X, y) > 0.7


@methods
def test_what_was_never_negative_is_not_predicted_so(method):
    X = inputs(2000, 2)
    y = np.maximum(X[:, 0], 0) ** 2
    model = getattr(quick(MLKRegressor), method)(X, y)
    assert model.predict(3 * X).min() == model.predict_interval(3 * X).min() == 0
    model.partial_fit(X, y - 1)
    assert model.predict(X).min() < -0.5


def test_fit_keeps_the_rate_of_a_rare_class():
    X = inputs(12_000, 25)
    y = np.random.default_rng(1).random(12_000) < 0.003 * np.exp(X[:, 1])
    chances = outputs(MLKClassifier(random_state=0).fit(X[:8000], y[:8000]), X[8000:])[:, 1]
    assert 0.6 < chances.mean() / y[:8000].mean() < 1.6


@pytest.mark.parametrize("groups", [10, 200])
def test_a_table_of_counts_gives_each_group_its_rate(groups):
    rates = np.random.default_rng(0).uniform(0.1, 0.9, groups)
    X = pd.DataFrame({"group": np.repeat(np.arange(groups), 2).astype(str)}, dtype="category")
    counts = np.round(500 * np.column_stack([rates, 1 - rates])).ravel()
    model = MLKClassifier(random_state=0).fit(X, np.resize([1, 0], len(X)), counts)
    assert np.std(model.predict_proba(X[::2])[:, 1] - rates) < 0.6 * rates.std()


def test_the_small_values_of_a_skewed_amount_are_not_drowned():
    X, noise = inputs(8000, 3), inputs(8000, 1, seed=1)[:, 0]
    mean = np.exp(2 * X[:, 0])
    model = MLKRegressor(random_state=0).fit(X, mean * np.exp(0.3 * noise - 0.045))
    assert np.abs(model.predict(X) - mean)[X[:, 0] < -1].mean() < 0.03 * mean.mean()
    assert model.predict(X).mean() == pytest.approx(mean.mean(), rel=0.15)


@pytest.mark.parametrize("seed", range(2))
def test_fit_learns_a_few_large_shops_among_many(seed):
    rng = np.random.default_rng(seed)
    means = np.exp(0.7 * rng.normal(size=2000)) * np.where(np.arange(2000) < 20, 30, 1)
    shops, floors = rng.integers(0, 2000, 30_000), rng.uniform(1, 100, 2000)
    X = pd.DataFrame({"shop": [f"s{i}" for i in shops], "floor": floors[shops]})
    model = MLKRegressor(random_state=0).fit(X, rng.poisson(means[shops]))
    errors = model.predict(X) - means[shops]
    assert np.mean(errors**2) < 0.03 * means[shops].var()
    assert np.abs(errors[means[shops] < 0.5]).mean() < 0.25


@pytest.mark.parametrize("seed", [3, 8, 11])
def test_fit_does_not_learn_a_few_large_sales_by_heart(seed):
    """Nine tenths of the sales are 0, also in the one large shop."""
    rng = np.random.default_rng(seed)
    X, shops = pd.DataFrame(rng.normal(size=(40_000, 6))), rng.integers(30, size=40_000)
    means = np.exp(0.7 * X[0].to_numpy()) * np.where(shops == 0, 30, 1)
    y = means * (rng.random(len(X)) < 0.1) * rng.gamma(4, 2.5, len(X))
    X = X.add_prefix("x").assign(shop=[f"s{each}" for each in shops])
    answers = MLKRegressor(random_state=0).fit(X[:30_000], y[:30_000]).predict(X[30_000:])
    assert np.mean((answers - means[30_000:]) ** 2) < 0.55 * means[30_000:].var()


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_fit_on_ids_alone_comes_near_the_bayes_estimate(loss):
    rng = np.random.default_rng(0)
    means, shops = rng.gamma(2, 1, 2000), rng.integers(0, 2000, 30_000)
    X, y = pd.DataFrame({"shop": [f"s{i}" for i in shops]}), rng.poisson(means[shops])
    posterior = (2 + np.bincount(shops, y)) / (1 + np.bincount(shops))
    ours = MLKRegressor(loss=loss, random_state=0).fit(X, y).predict(X)
    assert np.std(ours - means[shops]) < 1.2 * np.std((posterior - means)[shops])


def test_the_large_values_of_a_skewed_amount_are_learned_too():
    errors = []
    for seed in (0, 2, 4):
        X, noise = inputs(8000, 3, seed=seed).clip(-3, 3), inputs(8000, 1, seed=seed + 1)[:, 0]
        mean = np.exp(2 * X[:, 0])
        model = MLKRegressor(random_state=0).fit(X, mean * np.exp(0.3 * noise - 0.045))
        errors.append(np.std(model.predict(X) - mean) / mean.std())
    assert np.mean(errors) < 0.2


@methods
def test_a_timestamp_from_an_hour_does_not_spoil_the_next_month(method):
    X, y = problem(MLKRegressor, 5000)
    seconds = np.r_[:4000, 86_400 * np.linspace(1, 30, 1000)]
    frame = pd.DataFrame(X[:, :2]).add_prefix("x").assign(at=pd.to_datetime(seconds, unit="s"))
    model = getattr(MLKRegressor(random_state=0), method)(frame[:4000], y[:4000])
    assert model.score(frame[4000:], y[4000:]) > 0.9


def test_copies_of_a_row_do_not_vouch_for_each_other():
    X, y = inputs(2400, 3), inputs(2400, 1, seed=1)[:, 0]
    model = MLKRegressor(random_state=0).fit(np.tile(X[:400], (6, 1)), np.tile(y[:400], 6))
    assert covered(model, X[400:], y[400:]) > 0.78


@methods
def test_intervals_widen_for_a_noisy_category_and_at_a_first_gap(method):
    X, noise = inputs(8000, 2), inputs(8000, 1, seed=1)[:, 0]
    is_noisy = X[:, 1] > 1.2
    frame = pd.DataFrame({"x": X[:, 0], "line": np.where(is_noisy, "old", "new")})
    y = X[:, 0] + noise * np.where(is_noisy, 1.5, 0.1)
    model = getattr(MLKRegressor(random_state=0), method)(frame[:5000], y[:5000])
    frame, y, is_noisy = frame[5000:], y[5000:], is_noisy[5000:]
    assert covered(model, frame[is_noisy], y[is_noisy]) > 0.8
    assert covered(model, frame.assign(x=np.nan), y) > 0.8
    assert np.mean(model.novelty(frame.assign(x=np.nan)) > 0.99) > 0.9


@methods
def test_novelty_spares_ordinary_ids_and_sees_a_constant_move(method):
    ids = np.random.default_rng(0).integers(4000, size=5000)
    frame = pd.DataFrame({"x": inputs(5000)[:, 0], "id": [f"u{i}" for i in ids], "setting": 0.0})
    model = getattr(quick(MLKRegressor), method)(frame[:4000], frame["x"][:4000])
    assert np.mean(model.novelty(frame[4000:]) > 0.99) < 0.06
    assert np.mean(model.novelty(frame[4000:].assign(setting=1e6)) > 0.99) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_fit_finds_nothing_in_coin_tosses_with_ids(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers([800, 200], size=(5500, 2)), columns=["user", "item"]).map(
        "k{}".format
    )
    model = MLKClassifier(random_state=0).fit(X[:1500], rng.random(1500) < 0.5)
    assert model.predict_proba(X[1500:])[:, 1].std() < 0.05


@methods
def test_one_wild_target_among_zeros_and_ones_does_no_harm(method):
    X = inputs(2000, 3)
    y = 1.0 * (X[:, 0] > 0)
    model = getattr(MLKRegressor(random_state=0), method)(
        X[:1000], np.r_[y[:500], 99_999, y[501:1000]]
    )
    assert model.score(X[1000:], y[1000:]) > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_table_of_noise_gives_a_modest_classifier(seed):
    X = inputs(1000, 8, seed=seed)
    chances = MLKClassifier(random_state=0).fit(X[:24], np.arange(24) % 2).predict_proba(X[24:])
    assert -np.log(chances).mean() < 1.3 * np.log(2)


def test_a_panel_that_is_sorted_by_id_is_judged_on_later_rows():
    rng = np.random.default_rng(0)
    days, shops = np.tile(np.arange(100), 30), np.repeat(np.arange(30), 100)
    X = pd.DataFrame({"shop": [f"s{i}" for i in shops], "day": np.datetime64("2020-01-01") + days})
    y = rng.normal(size=100)[days] + rng.normal(0, 0.2, 3000)
    model = MLKRegressor(random_state=0).fit(X[days < 70], y[days < 70])
    low, high = model.predict_interval(X[days >= 70], coverage=0.9).T
    assert np.mean((low <= y[days >= 70]) & (y[days >= 70] <= high)) > 0.75


@pytest.mark.parametrize("seed", [2, 7, 14])
def test_the_band_of_an_amount_that_is_nearly_always_zero_holds_zero(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6000, 5))
    y = (rng.random(6000) < 0.02) * rng.lognormal(6, 1.5, 6000)
    model = MLKRegressor(loss=losses.Tweedie(1.5), random_state=seed).fit(X[:2000], y[:2000])
    assert np.mean(model.predict_interval(X[2000:], coverage=0.9)[:, 0] == 0) > 0.8


@pytest.mark.parametrize("seed", [2, 6, 8])
def test_no_row_from_before_a_steep_fall_is_rehearsed(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8000, 3))
    y = rng.gamma(10, 2 * np.exp(X[:, 0] / 2)) / np.where(np.arange(8000) < 2000, 1, 20)
    model = MLKRegressor(random_state=seed).partial_fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.5


@pytest.mark.parametrize("name", [int, "r{}".format], ids=["number", "code"])
def test_copies_stay_together_though_each_row_has_its_own_name(name):
    rng = np.random.default_rng(0)
    records = np.r_[rng.integers(300, size=900), 300:1300]
    X = pd.DataFrame(rng.normal(size=(1300, 5))[records]).add_prefix("x")
    X["row"] = [name(i) for i in rng.permutation(1900)]
    y = X["x0"] + 2 * rng.normal(size=1300)[records]
    model = MLKRegressor(random_state=0).fit(X[:900], y[:900])
    low, high = model.predict_interval(X[900:], coverage=0.9).T
    assert np.mean((low <= y[900:]) & (y[900:] <= high)) > 0.8
