"""What holds by construction, on seeded random streams."""

import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, outputs, quick
from scipy import sparse
from scipy.special import expit
from scipy.stats import norm

from kerceptron import MLKClassifier, MLKRegressor, load, losses
from kerceptron._model import stream_rows
from kerceptron._network.machine import Machine

both = pytest.mark.parametrize("kind", KINDS)
seeded = pytest.mark.parametrize("seed", range(3))


def named(ids, prefix="k"):
    return [f"{prefix}{each}" for each in ids]


def shops(kind, rng, rows):
    ids, x = rng.integers(60, size=rows), rng.normal(size=rows)
    X = pd.DataFrame({"shop": named(ids), "x": np.where(rng.random(rows) < 0.1, np.nan, x)})
    y = x + ids % 3 + np.sin(np.arange(rows) / 30)
    return X, y if kind is MLKRegressor else np.digitize(y, [0.5, 1.5])


def whole_state(model):
    return model._model.state(checkpoint=True)


def rmse(answers, truth):
    return np.sqrt(np.mean((answers - truth) ** 2))


# Predicting changes nothing.


def looks(model, X, y, folder):
    """Every call that only answers."""
    row = X.iloc[0].to_dict()
    found = [model.predict, model.novelty, model.explain, model.scale]
    found += [getattr(model, x) for x in ("predict_proba", "predict_interval") if hasattr(model, x)]
    return [
        *(lambda look=look: look(X) for look in found),
        lambda: model.predict_one(row),
        lambda: model.score(X, y),
        lambda: (model.feature_importances_, model.stream_report_),
        lambda: (pickle.dumps(model), model.save(folder / "model")),
    ]


@both
@seeded
@pytest.mark.parametrize("threads", [1, 3])
def test_no_call_that_answers_changes_any_state(kind, seed, threads, tmp_path):
    rng = np.random.default_rng(seed)
    X, y = shops(kind, rng, 1500)
    watched, twin = (quick(kind, delay=seed).partial_fit(X[:300], y[:300]) for _ in range(2))
    asked = X[-40:].assign(shop=named(rng.integers(90, size=40)))  # some were never seen
    calls = looks(watched, asked, y[-40:], tmp_path)
    with ThreadPoolExecutor(threads) as pool:
        for part in np.split(np.arange(300, 1500), np.sort(rng.choice(1200, 5))):
            asking = [pool.submit(calls[k]) for k in rng.integers(len(calls), size=5)]
            watched.partial_fit(X.iloc[part], y[part])
            for each in asking:
                each.result()
    np.testing.assert_equal(whole_state(watched), whole_state(twin.partial_fit(X[300:], y[300:])))


@both
def test_a_backtest_teaches_what_partial_fit_does_at_any_delay(kind):
    X, y = shops(kind, np.random.default_rng(0), 1500)
    plain = quick(kind).partial_fit(X, y)
    for delay in (0, 70):
        tested = quick(kind)
        tested.predict_then_fit(X, y, delay=delay)
        np.testing.assert_array_equal(outputs(tested, X), outputs(plain, X))


# No row sees its own label.


@both
@seeded
def test_an_answer_does_not_depend_on_its_own_label_or_a_later_one(kind, seed):
    rng = np.random.default_rng(seed)
    X, y = shops(kind, rng, 300)
    order, row = rng.integers(300, size=1200), rng.integers(600, 1100)  # rows come again
    X, y = X.iloc[order], y[order]
    other = np.append(y[:row], (y[row:] + 1) % 3)
    method = "predict" if kind is MLKRegressor else "predict_proba"
    left, right = (quick(kind, delay=0).predict_then_fit(X, x, method=method) for x in (y, other))
    np.testing.assert_array_equal(left[: row + 1], right[: row + 1])
    assert (left[row + 1 :] != right[row + 1 :]).any()


@seeded
@pytest.mark.parametrize("way", ["fit", "partial_fit"])
@pytest.mark.parametrize("others", [["x"], ["mail"], ["x", "mail"], ["ad"]], ids="+".join)
def test_the_statistics_of_a_row_hold_none_of_its_labels_however_often_it_comes(way, others, seed):
    """Two rows swap their labels, which keeps the mean of all. Only their neighbours notice."""
    rng, rows = np.random.default_rng(seed), np.arange(600)
    X = pd.DataFrame({"shop": named(rows % 40), "x": rng.normal(size=600)})
    X = X.assign(mail=named(rows, "person"), ad=named(rows // 40))[["shop", *others]]
    y, pair = rng.integers(2, size=600), [3, 4]
    y[pair], copies = [0, 1], np.tile(rows, 3)
    swapped = y.copy()
    swapped[pair] = [1, 0]
    statistics = []
    for labels in (y, swapped):
        model = getattr(quick(MLKClassifier), way)(X.iloc[copies], labels[copies])
        scaler, place = model._model.scaler, model._model.keys.places[0]
        j = scaler.first_statistic + 2 * place
        statistics.append(scaler.centres[j] + scaler.scales.spreads[j] * model.scale(X)[:, j])
    moved = ~np.isclose(*statistics, atol=1e-3)
    assert not moved[pair].any()
    assert moved[np.isin(rows % 40, pair)].mean() > 0.6


@seeded
@pytest.mark.parametrize("delay", [0, None])
def test_coin_tosses_cannot_be_foretold_from_ids_that_repeat(seed, delay):
    rng = np.random.default_rng(seed)
    X, y = pd.DataFrame({"user": named(rng.integers(400, size=8000))}), rng.integers(2, size=8000)
    assert np.mean((quick(MLKClassifier, delay=delay).predict_then_fit(X, y) == y)[4000:]) < 0.53


@seeded
@pytest.mark.parametrize("is_sparse", [False, True])
def test_rows_that_are_only_an_id_get_its_rate(seed, is_sparse):
    rng = np.random.default_rng(seed)
    rates, ids = rng.beta(1, 6, 50), np.append(rng.integers(50, size=20_000), np.arange(50))
    X = sparse.eye_array(200, format="csr")[ids] if is_sparse else pd.DataFrame({"ad": named(ids)})
    model = quick(MLKClassifier).partial_fit(X[:-50], rng.random(20_000) < rates[ids[:-50]])
    assert rmse(model.predict_proba(X[-50:])[:, 1], rates) < rates.std() * 0.6


# No row is dropped.


@seeded
def test_a_large_value_that_recurs_is_learned_and_a_single_one_does_no_harm(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=12_000), rng.random(12_000) < 0.02])
    truth = X[:, 0] + 200 * X[:, 1]
    y = truth + rng.normal(0, 0.3, len(X))
    y[rng.integers(6000)] = 1e12
    errors, is_sale = quick(MLKRegressor).partial_fit(X, y).predict(X) - truth, X[:, 1] > 0
    assert abs(errors[is_sale].mean()) < 30
    assert np.abs(errors[~is_sale]).mean() < 3


@pytest.mark.parametrize("wild", [1e9, 1e100])
@pytest.mark.parametrize("way", ["fit", "partial_fit"])
@pytest.mark.parametrize("parameters", [{}, {"delay": 0}, {"loss": "poisson"}], ids=str)
def test_one_wild_target_spares_its_id_among_far_larger_ones(parameters, way, wild):
    """The large shops widen the bounds to about 1,000 times the sales of the small ones."""
    rng, shops = np.random.default_rng(0), np.arange(20_000) % 1000
    X = pd.DataFrame({"shop": named(shops), "x": rng.normal(size=len(shops))})
    y = np.where(shops < 10, 100, 1) * rng.exponential(size=len(shops))
    y[12_500] = wild
    answers = getattr(MLKRegressor(random_state=0, **parameters), way)(X, y).predict(X)
    assert answers[shops == 500].mean() < 5 < 50 < answers[shops < 10].mean()


@pytest.mark.parametrize("factor", [1e-100, 1e-30, 1e30, 1e100])
@pytest.mark.parametrize("loss", ["squared", "poisson", losses.Huber()], ids=str)
def test_targets_of_any_other_size_are_followed_after_a_plain_save(loss, factor, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "model.npz"
    X = rng.normal(size=(9000, 1))
    means = np.exp(X[:, 0] / 2)
    y = means * rng.gamma(16, 1 / 16, len(X))
    quick(MLKRegressor, loss=loss).partial_fit(X[:2000], y[:2000]).save(path)
    load(path).partial_fit(X[2000:], factor * y[2000:]).save(path, checkpoint=True)
    assert rmse(load(path).predict(X) / factor, means) < 0.5 * means.std()


@pytest.mark.parametrize("shops", [100, 300])
def test_a_yearly_sale_is_learned_though_the_kept_rows_forget_the_last(shops):
    rng, (days, own) = np.random.default_rng(0), np.divmod(np.arange(4 * 365 * shops), shops)
    X = pd.DataFrame({"shop": named(own), "sale": days % 365 == 328})
    X["day"] = pd.Timestamp("2019-01-01") + pd.to_timedelta(days, "D")
    means = rng.uniform(50, 150, shops)[own] * np.where(X["sale"], 30, 1)
    model = MLKRegressor(random_state=0).partial_fit(X, means * rng.normal(1, 0.1, len(X)))
    last = np.flatnonzero(X["sale"])[-shops:]
    later = X.iloc[last].assign(day=pd.Timestamp("2023-11-24"))
    assert model.predict(later).mean() == pytest.approx(means[last].mean(), rel=0.2)


@seeded
@pytest.mark.parametrize("wild", [20, -999, 1e30])
@pytest.mark.parametrize("delay", [None, 0])
def test_one_wild_input_after_fit_does_no_harm(delay, wild, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2300, 3))
    means = 3 * X[:, 0] + X[:, 1]
    y, later = means + rng.normal(0, 0.3, len(X)), X[2000:].copy()
    later[10, 0] = wild
    model = quick(MLKRegressor, delay=delay).fit(X[:2000], y[:2000]).partial_fit(later, y[2000:])
    assert rmse(model.predict(X), means) < 0.3


@seeded
def test_a_far_input_that_recurs_is_learned(seed):
    rng = np.random.default_rng(seed)
    is_huge = rng.random(30_000) < 0.01
    X = np.where(is_huge, rng.uniform(1e4, 1e5, 30_000), rng.lognormal(2, 0.5, 30_000))[:, None]
    model = quick(MLKClassifier).partial_fit(X, rng.random(30_000) < np.where(is_huge, 0.9, 0.01))
    usual, huge = model.predict_proba([[8.0], [5e4]])[:, 1]
    assert usual < 0.05 < 0.6 < huge


@seeded
@pytest.mark.parametrize("way", ["fit", "partial_fit"])
@pytest.mark.parametrize("loss", [losses.Huber(0.3), losses.Quantile(0.5)], ids=repr)
def test_a_robust_loss_ignores_how_large_the_outliers_are(loss, way, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5000, 2))
    junk = (rng.random(5000) < 0.03) * rng.uniform(0.1, 1, 5000)
    y = X[:, 0] + rng.normal(0, 0.1, 5000)
    for size in (1e2, 1e8):
        model = getattr(quick(MLKRegressor, loss=loss), way)(X, y + size * junk)
        assert rmse(model.predict(X), X[:, 0]) < 0.2


@pytest.mark.parametrize("way", ["fit", "partial_fit"])
@pytest.mark.parametrize("loss", [losses.Huber(0.3), losses.Quantile()], ids=repr)
def test_a_robust_loss_bears_junk_in_over_a_quarter_of_the_rows(loss, way):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 2))
    y = np.where(rng.random(len(X)) < 0.3, -9999, 2 * X[:, 0] + rng.normal(0, 0.1, len(X)))
    model = getattr(MLKRegressor(loss=loss, random_state=0), way)(X, y)
    assert rmse(model.predict(X), 2 * X[:, 0]) < 0.5


@pytest.mark.parametrize("spelled", [named, lambda ids: 1000 + ids], ids=["text", "numbers"])
@pytest.mark.parametrize(
    "loss", [losses.Huber(10), losses.Quantile(0.1), losses.Quantile()], ids=repr
)
def test_a_stream_finds_a_large_region_under_a_robust_loss(loss, spelled):
    rng, regions = np.random.default_rng(0), np.arange(20_000) % 40
    sizes = np.append(4000, rng.uniform(50, 150, 39))[regions]
    X = pd.DataFrame({"region": spelled(regions), "x": rng.normal(size=len(regions))})
    y = sizes * rng.normal(1, 0.05, len(X))
    answers = MLKRegressor(loss=loss, random_state=0).partial_fit(X, y).predict(X)
    wanted = np.quantile(y[regions == 0], getattr(loss, "level", 0.5))
    assert answers[regions == 0].mean() == pytest.approx(wanted, rel=0.05)


@seeded
@pytest.mark.parametrize("label", [4, 5])
def test_a_run_of_one_class_does_not_wipe_out_the_others(label, seed):
    rng = np.random.default_rng(seed)
    centres, y = (
        2.5 * rng.normal(size=(6, 6)),
        np.append(rng.integers(5, size=30_000), [label] * 1000),
    )
    X = centres[y] + rng.normal(size=(len(y), 6))
    assert MLKClassifier(random_state=0).partial_fit(X, y).score(X, y) > 0.75


@seeded
def test_a_stream_that_is_sorted_by_shop_keeps_the_earlier_shops(seed):
    rng, shops = np.random.default_rng(seed), np.arange(100_000) // 1000
    levels = rng.normal(0, 3, 100)
    X = pd.DataFrame({"shop": named(shops), "x": rng.normal(size=len(shops))})
    means = X["x"].to_numpy() + levels[shops]
    model = MLKRegressor(random_state=0).partial_fit(X, means + rng.normal(0, 0.3, len(X)))
    assert rmse(model.predict(X), means) < 0.5


@pytest.mark.parametrize("days", [250, 500, 900, 1020, 1030])
def test_a_trend_goes_on_from_any_length_of_stream(days):
    rng, means = np.random.default_rng(0), np.arange(days * 5 // 4)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(means))})
    model = MLKRegressor(random_state=0).partial_fit(X[:days], rng.normal(means[:days], 10))
    assert rmse(model.predict(X[days:]), means[days:]) < 0.04 * days


@seeded
@pytest.mark.parametrize("age", [2000, 60_000])
def test_a_new_class_is_learned_from_thirty_rows_at_any_age(age, seed):
    rng, centres = np.random.default_rng(seed), np.array([[0, 0, 0], [2, 0, 0], [0, 6, 6]])
    y = rng.integers(2, size=age + 1500)
    y[age::50] = 2
    model = quick(MLKClassifier).partial_fit(centres[y] + rng.normal(size=(len(y), 3)), y)
    assert np.mean(model.predict(centres[2] + rng.normal(size=(300, 3))) == 2) > 0.8


@seeded
@pytest.mark.parametrize("factor", [0.1, 10])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_fall_is_followed_like_a_rise(loss, factor, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(24_000, 2))
    rates = 10 * np.exp(X[:, 0] / 2) * np.where(np.arange(len(X)) < 20_000, 1, factor)
    model = quick(MLKRegressor, loss=loss).partial_fit(X, rng.poisson(rates))
    assert model.predict(X[-2000:]).mean() == pytest.approx(rates[-2000:].mean(), rel=0.2)


def dated_sales(rng, factors):
    """Nine tenths of them are 0. Returns their means too."""
    X = pd.DataFrame({"x": rng.normal(size=len(factors))})
    X["time"] = pd.date_range("2024-01-01", periods=len(X), freq="min")
    means = factors * np.exp(0.7 * X["x"].to_numpy())
    return X, means * (rng.random(len(X)) < 0.1) * rng.gamma(4, 2.5, len(X)), means


@pytest.mark.parametrize("seed", range(6))
def test_a_fall_that_noise_hides_is_followed(seed):
    X, y, means = dated_sales(np.random.default_rng(seed), np.repeat([10, 1], [12_000, 24_000]))
    model = MLKRegressor(random_state=0).partial_fit(X[:32_000], y[:32_000])
    assert model._model.ring.live <= 20_000
    assert rmse(model.predict(X[32_000:]), means[32_000:]) < means[32_000:].std()


@pytest.mark.parametrize("factors", [(10, 1), (1, 10)], ids=str)
@pytest.mark.parametrize(("seed", "share"), [*((seed, 1) for seed in (4, 12, 16, 21)), (11, 0.3)])
def test_a_change_that_an_input_explains_leaves_all_rows_in_place(seed, share, factors):
    """With that share of the sales, noise misplaces a fall by more than a block."""
    rng, factors = np.random.default_rng(seed), np.repeat(factors, [12_000, 20_000])
    X, y, _ = dated_sales(rng, factors)
    y *= rng.random(len(y)) < share
    model = MLKRegressor(random_state=0).partial_fit(X.assign(sale=factors > 1), y)
    assert model._model.ring.live == len(X)


def marked_sales(rng, lengths, marks=(False, True)):
    """Usual rows take turns with sales, each of its own size."""
    turns = np.repeat(np.arange(len(lengths)), lengths)
    X = pd.DataFrame({"x": rng.normal(size=len(turns)), "sale": [marks[k % 2] for k in turns]})
    means = np.where(turns % 2, rng.uniform(6, 12, len(lengths))[turns], 1) * np.exp(0.7 * X["x"])
    return X, means.to_numpy() * rng.gamma(4, 0.25, len(X)), means.to_numpy()


@seeded
@pytest.mark.parametrize("marks", [(False, True), ("none", "spring"), (np.nan, 20.0)], ids=str)
@pytest.mark.parametrize("lengths", [[9500, 300] * 3 + [2600], [6000, 1500] * 4], ids=len)
def test_sales_that_recur_leave_all_rows_in_place(lengths, marks, seed):
    X, y, _ = marked_sales(np.random.default_rng(seed), lengths, marks)
    assert MLKRegressor(random_state=0).partial_fit(X, y).stream_report_["drifts"] == 0


@seeded
def test_sales_do_not_hide_a_lasting_change(seed):
    X, y, means = marked_sales(np.random.default_rng(seed), [6000, 1500] * 2 + [9000])
    y[19_000:] *= 5
    model = MLKRegressor(random_state=0).partial_fit(X[:22_000], y[:22_000])
    assert model._model.ring.live <= 3000
    assert model.predict(X[22_000:]).mean() == pytest.approx(5 * means[22_000:].mean(), rel=0.15)


@seeded
@pytest.mark.parametrize("column", ["idle flag", "idle shift", "sale", "hour"])
def test_an_input_that_jumps_by_chance_hides_no_other_law(column, seed):
    rng, rows = np.random.default_rng(seed), np.arange(16_000)
    X, is_after = rng.normal(size=(len(rows), 3)), rows >= 12_000
    X[:, 2] = {
        "idle flag": (rows - 50 * seed) % 3000 > 1500,
        "idle shift": X[:, 2] + 3 * is_after,
        "sale": (rows + 500) % 4000 > 3000,
        "hour": rows // 200 % 24,
    }[column]
    law = (X[:, 0] + np.sin(2 * X[:, 1])) * np.where(is_after, -1, 1)
    y = law + 4 * X[:, 2] * (column == "sale") + rng.normal(0, 0.3, len(X))
    model = MLKRegressor(random_state=0).partial_fit(X[:14_000], y[:14_000])
    assert model._model.ring.live <= 2000
    assert rmse(model.predict(X[14_000:14_400]), law[14_000:14_400]) < 0.4


@seeded
def test_a_date_does_not_explain_a_change_at_midnight(seed):
    rng, rows = np.random.default_rng(seed), np.arange(18_000)
    X = pd.DataFrame(rng.normal(size=(len(rows), 4))).add_prefix("x")
    law = X["x0"] + np.sin(2 * X["x1"]) + X["x2"] * X["x3"]
    X["day"] = np.datetime64("2024-01-01") + rows // 5000
    y = law * np.where(rows < 15_000, 1, -1) + rng.normal(0, 0.3, len(X))
    assert MLKRegressor().partial_fit(X, y)._model.ring.live <= 3000


@seeded
def test_the_end_of_a_change_that_nothing_explains_brings_no_rows_back(seed):
    """The hours that it spared match the earlier rows, but those that it struck do not."""
    rng, rows = np.random.default_rng(seed), np.arange(14_000)
    X = np.column_stack([rng.normal(size=(len(rows), 2)), rows // 200 % 24])
    y = X[:, 0] + 3 * ((rows > 8000) & (rows < 12_000)) + rng.normal(0, 0.3, len(X))
    assert MLKRegressor(random_state=0).partial_fit(X, y)._model.ring.live <= 2000


def keeps_its_days(has_keys, seed):
    rng, rows = np.random.default_rng(seed), np.arange(62_000)
    X = pd.DataFrame({"x": rng.normal(size=len(rows))})
    X["time"] = pd.date_range("2024-01-01 07:00", periods=len(X), freq="4320ms")  # 20,000 a day
    X = X.assign(shop=named(rng.integers(50, size=len(X)))) if has_keys else X
    means = 1000 + (rows % 20_000 < 10_000) * 5 * np.exp(0.5 * X["x"].to_numpy())
    model = MLKRegressor(random_state=0)
    answers = model.predict_then_fit(X, means + rng.normal(0, 0.3, len(X)), delay=200)
    assert rmse(answers[22_000:], means[22_000:]) < 0.3 * means.std()
    return model.stream_report_["drifts"] <= 1 and model._model.ring.live == 32_768


@pytest.mark.parametrize("has_keys", [False, True])
def test_the_working_day_returns_after_a_first_night(has_keys):
    """Nothing tells the first night from a lasting fall, until the morning."""
    assert sum(keeps_its_days(has_keys, seed) for seed in range(8)) >= 6


def days_of_rows(rng, days, rows_a_day):
    X = pd.DataFrame({"x": rng.normal(size=days * rows_a_day)})
    return X.assign(time=pd.Timestamp("2023-01-01") + pd.to_timedelta(X.index / rows_a_day, "D"))


@seeded
def test_seasons_are_learned_though_the_kept_rows_span_less_than_a_year(seed):
    X = days_of_rows(rng := np.random.default_rng(seed), 4 * 365, 100)
    days, last = X["time"].dt.day_of_year.to_numpy(), 3 * 36_500
    seasons = 2 * (days > 334) - 2 * np.cos(2 * np.pi * days / 365)
    means = X["x"].to_numpy() + seasons
    y = means + rng.normal(0, 0.3, len(X))
    model = MLKRegressor(random_state=0).partial_fit(X[:last], y[:last])
    assert rmse(model.predict(X[last:]), means[last:]) < 0.6 * seasons.std()


@seeded
@pytest.mark.parametrize(("slope", "level"), [(-1, 0), (1, 2), (1, 5)])
def test_another_law_or_a_step_in_a_calm_level_is_no_season(slope, level, seed):
    X = days_of_rows(rng := np.random.default_rng(seed), 200, 100)
    y = np.where(X.index < 15_000, X["x"], slope * X["x"] + level) + rng.normal(0, 0.3, len(X))
    assert MLKRegressor(random_state=0).partial_fit(X, y)._model.ring.live <= 5500


@seeded
def test_ids_that_have_not_come_since_a_change_do_not_keep_their_old_rates(seed):
    rng = np.random.default_rng(seed)
    ids, effects = rng.integers(2000, size=3000).repeat(10), 1.5 * rng.normal(size=2000)
    y = rng.random(len(ids)) < expit(effects[ids] * np.repeat([1, -1], 15_000))
    model = MLKClassifier().partial_fit(pd.DataFrame({"id": named(ids)}), y)
    gone = np.setdiff1d(ids[:15_000], ids[15_000:])
    chances = model.predict_proba(pd.DataFrame({"id": named(gone)}))[:, 1]
    assert rmse(chances, expit(-effects[gone])) < 1.05 * expit(effects).std()


def test_rows_that_are_set_aside_keep_sound_statistics():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=9000), "shop": named(rng.integers(50, size=9000))})
    y = 1000 + X["x"] * np.where(X.index < 8000, 1, -1)
    parts = MLKRegressor(random_state=0).partial_fit(X, y)._model
    means = parts.ring.values(parts.ring.latest(9000))[100:, parts.scaler.first_statistic]
    assert parts.ring.live < 1000 and np.abs(means - 1000).max() < 2


@seeded
def test_a_quiet_weekend_leaves_the_week_in_place(seed):
    factors = np.tile(np.repeat([10, 1], [5 * 1440, 2 * 1440]), 3)
    X, y, _ = dated_sales(np.random.default_rng(seed), factors)
    model = MLKRegressor(random_state=0).partial_fit(X, y)
    assert model.stream_report_["drifts"] == 0


@seeded
@pytest.mark.parametrize("level", [0.9, 0.99])
def test_a_high_quantile_raises_few_alarms_and_follows_a_fall(level, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30_000, 2))
    y = X[:, 0] + rng.normal(0, 0.5, len(X)) - 5 * (np.arange(len(X)) >= 18_000)
    model = quick(MLKRegressor, loss=losses.Quantile(level)).partial_fit(X[:18_000], y[:18_000])
    assert model._model.drift.noticed <= 2
    answers = model.partial_fit(X[18_000:], y[18_000:]).predict(X)
    assert rmse(answers, X[:, 0] - 5 + norm.ppf(level, scale=0.5)) < 0.35


def test_a_streams_quantile_is_that_of_the_weighted_rows():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8192, 2)), rng.random(8192)
    model = quick(MLKRegressor, loss=losses.Quantile(0.25)).partial_fit(X, y, sample_weight=y)
    assert model.predict(X).mean() == pytest.approx(0.5, abs=0.05)  # the density is 2y


@seeded
def test_rows_of_one_moment_have_no_trend(seed):
    rng = np.random.default_rng(seed)
    days = np.minimum(np.arange(7000) // 100, 30 + seed)
    X = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "x": rng.normal(size=7000)})
    y = X["x"] + 5 * (np.arange(7000) > 5000) + rng.normal(0, 0.3, 7000)
    model = quick(MLKRegressor).partial_fit(X, y)
    assert rmse(model.predict(X[-500:]), y[-500:]) < 0.6


@seeded
def test_constant_targets_have_no_trend(seed):
    X, y, _ = dated_sales(np.random.default_rng(seed), np.repeat([1, 0], [20_000, 129]))
    X["time"] = pd.date_range("2024-01-01", periods=len(X), freq="4320ms")
    model = MLKRegressor(random_state=0).partial_fit(X, y)
    before = model.predict(X)
    for rows in range(100, 130):
        stream_rows._follow_trends(model._model, model._model.ring.latest(rows))
    assert np.array_equal(model.predict(X), before)


@seeded
def test_a_trend_in_time_goes_on(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"time": pd.date_range("2020-01-01", periods=2500, freq="37min")})
    y = rng.choice([-1, 1]) * np.arange(2500) + rng.normal(0, 20, 2500)
    model = quick(MLKRegressor).partial_fit(X[:2000], y[:2000])
    assert rmse(model.predict(X[2000:]), y[2000:]) < rmse(y[1999], y[2000:]) / 3


@pytest.mark.parametrize("way", ["fit", "partial_fit"])
@pytest.mark.parametrize("start", ["2023-01-01", "2023-05-01"])
def test_a_trend_does_not_fall_back_at_the_first_new_year(way, start):
    rng, times = np.random.default_rng(0), pd.date_range(start, "2024-02-15", freq="h")
    X = pd.DataFrame({"time": times, "x": rng.normal(size=len(times))})
    truth, is_old = np.linspace(1, 4, len(X)) * (2 + X["x"].to_numpy()), times < "2024"
    y = truth + rng.normal(0, 0.3, len(X))
    model = getattr(MLKRegressor(random_state=0), way)(X[is_old], y[is_old])
    assert rmse(model.predict(X[~is_old]), truth[~is_old]) < truth[~is_old].std() / 4


# A plain save holds no row.


def loaded_before_a_survey(model, X, y, path):
    model.partial_fit(X[:6000], y[:6000])
    rows = slice(6000, model._model.next_survey - 1)
    model.partial_fit(X[rows], y[rows]).save(path / "model")
    return load(path / "model")


@pytest.mark.parametrize("wild", ["nothing", "target", "input", "weight"])
@pytest.mark.parametrize("loss", ["squared", losses.Quantile(0.9), losses.Huber(1.0)], ids=repr)
def test_the_first_row_after_a_plain_save_is_one_among_all(loss, wild, tmp_path):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(10_000, 2)), rng.normal(0, 0.5, 10_000)
    model = loaded_before_a_survey(quick(MLKRegressor, loss=loss), X, X[:, 0] + noise, tmp_path)
    before = model.predict(X)
    row, target = [[1e15 if wild == "input" else 0.0, 0.0]], 1000.0 if wild == "target" else -1.0
    model.partial_fit(row, [target], sample_weight=[1e9 if wild == "weight" else 1.0])
    assert rmse(model.predict(X), before) < 0.4
    model.partial_fit(X[:400], (X[:, 0] + X[:, 1] + noise)[:400])
    assert np.corrcoef(model.predict(X) - X[:, 0], X[:, 1])[0, 1] > 0.7


def test_classes_stay_balanced_after_a_plain_save(tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10_000, 2)), rng.random(10_000) < 0.05
    model = loaded_before_a_survey(quick(MLKClassifier, class_weight="balanced"), X, y, tmp_path)
    assert model.partial_fit(X[-1000:], y[-1000:]).predict_proba(X)[:, 1].mean() > 4 * y.mean()


@pytest.mark.parametrize("epochs", [0, 1, 4], ids="{} epochs".format)
@pytest.mark.parametrize("filler", [None, "", "n/a@example.org"])
def test_no_plain_file_holds_an_address_or_a_row(epochs, filler, tmp_path):
    rng = np.random.default_rng(epochs)
    mails = [f"person{k}@example.org" for k in range(400)]
    X = pd.DataFrame(rng.normal(50, 9, (400, 3))).add_prefix("x")
    X["mail"] = np.where(rng.random(400) < 0.4, filler, mails)
    y, model = rng.uniform(1e4, 9e4, 400), quick(MLKRegressor, budget=256)
    for order in rng.permuted(np.tile(np.arange(400), (epochs, 1)), axis=1):
        model.partial_fit(X.iloc[order], y[order])
    (model if epochs else model.fit(X, y)).save(tmp_path / "model")
    model.to_onnx(tmp_path / "graph")
    for held in (*(path.read_bytes() for path in tmp_path.iterdir()), pickle.dumps(model)):
        assert not any(mail.encode() in held for mail in mails)
        assert sum(value.tobytes() in held for value in y) <= 1  # the last one is a level
    landmarks = load(tmp_path / "model")._model.novelty.landmarks[:3].T
    assert np.abs(model.scale(X)[:, None, :3] - landmarks).max(axis=2).min() > 1e-4
    network = model._model.network
    hidden, support = network.hidden(model.scale(X), None, 1), network.states()[1]["support"]
    assert np.abs(hidden[:, None] - support).max(axis=2).min() > 1e-3


# One owner.


def test_a_reader_sees_one_model_while_a_learner_adds_columns_and_classes():
    rng = np.random.default_rng(0)
    model = quick(MLKClassifier)
    for x in rng.normal(size=100).tolist():
        model.learn_one({"c0": x}, int(x > 0))
    with ThreadPoolExecutor(1) as pool:
        rows = [({f"c{k // 20}": 1.0 * k, "c0": 0.5}, k // 40) for k in range(300)]
        learning = pool.submit(list, itertools.starmap(model.learn_one, rows))
        while not learning.done():
            chances = model.predict_proba([{"c0": 0.5}] * 100)
            assert (chances == chances[0]).all() and chances[0].sum() == pytest.approx(1)
        learning.result()


def test_eviction_and_a_new_class_leave_the_tables_of_keys_where_they_are(monkeypatch):
    rng = np.random.default_rng(0)

    def rows(count, classes):
        ids = pd.DataFrame(
            {"id": named(rng.integers(10**6, size=count) % rng.choice([50, 10**6], count))}
        )
        return ids, rng.integers(classes, size=count)

    model = quick(MLKClassifier, max_categories=512).partial_fit(*rows(3000, 10))
    keys, weights = model._model.keys.records, model._model.network.machine.layers[0].coefficients
    before = copy.deepcopy(model).categories_[0]
    rebuilt = Machine.rebuilt

    def without_keys(machine, design=None, states=None, **options):
        assert not len(states[0]["keys"])
        return rebuilt(machine, design, states, **options)

    monkeypatch.setattr(Machine, "rebuilt", without_keys)
    model.partial_fit(*rows(3000, 11))
    assert len(model.classes_) == 11 and model.categories_[0] != before
    assert model._model.keys.records is keys
    assert np.shares_memory(model._model.network.machine.layers[0].coefficients, weights)
