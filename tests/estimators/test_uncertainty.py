"""`predict_interval` and `novelty`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, inputs, problem, quick, wave
from sklearn.isotonic import IsotonicRegression

from kerceptron import MLKRegressor, features, load
from kerceptron._model.bands import reach_of_atom, widening

learning = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def uneven(rows, seed):
    """The noise is four times as large where the third column is positive."""
    X = inputs(rows, seed=seed)
    noise = inputs(rows, 1, seed=seed + 100)[:, 0] * np.where(X[:, 2] > 0, 1.2, 0.3)
    return X, 50 + 10 * (wave(X) + noise)


def coverage_of(intervals, y):
    return np.mean((intervals[..., 0] <= y) & (y <= intervals[..., 1]), axis=0)


@learning
def test_intervals_cover_and_are_wider_where_the_noise_is(method):
    model = getattr(MLKRegressor(budget=64, random_state=0), method)(*uneven(12_000, 0))
    X, y = uneven(5000, 1)
    for coverage, tolerance in [(0.5, 0.05), (0.9, 0.03), (0.99, 0.01)]:
        found = coverage_of(model.predict_interval(X, coverage=coverage), y)
        assert found == pytest.approx(coverage, abs=tolerance)
    widths = np.diff(model.predict_interval(X))
    assert widths[X[:, 2] > 0.5].mean() > 2 * widths[X[:, 2] < -0.5].mean()
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("seed", range(6))
def test_a_steady_stream_covers_wherever_it_is_stopped(seed):
    model = MLKRegressor(budget=64, random_state=seed).partial_fit(*uneven(12_000, 2 * seed))
    X, y = uneven(5000, 1)
    assert coverage_of(model.predict_interval(X), y) == pytest.approx(0.9, abs=0.03)


@learning
def test_each_target_has_its_own_interval(method):
    X, y = uneven(6000, 0)
    Y = np.column_stack([y, X[:, 3] + inputs(6000, 1, seed=3)[:, 0] / 10])
    intervals = getattr(quick(MLKRegressor), method)(X[:4000], Y[:4000]).predict_interval(X[4000:])
    assert intervals.shape == (2000, 2, 2)
    np.testing.assert_allclose(coverage_of(intervals, Y[4000:]), 0.9, atol=0.04)


def test_intervals_follow_a_change_of_the_noise():
    """They are too wide for a while if the network's earlier copy met the change."""
    X, noise, covered = inputs(9000), inputs(9000, 1, seed=1)[:, 0], []
    for change in range(5400, 6100, 100):
        y = X[:, 0] + noise * np.where(np.arange(9000) < change, 0.1, 1)
        model = quick(MLKRegressor).partial_fit(X[:7000], y[:7000])
        covered.append(coverage_of(model.predict_interval(X[7000:]), y[7000:]))
    assert min(covered) > 0.83 and np.mean(covered) < 0.97


def shops_days(shops, days, has_time, seed=0):
    """All the rows of a day share one surprise, which is three times as large as their own."""
    rng = np.random.default_rng(seed)
    effects, names = rng.normal(size=shops), [f"shop {k}" for k in range(shops)]
    for day in pd.date_range("2024-01-01", periods=days):
        X = pd.DataFrame({"shop": names, "x": rng.normal(size=shops), "day": day})
        y = effects + X["x"].to_numpy() + rng.normal() + 0.3 * rng.normal(size=shops)
        yield X if has_time else X.drop(columns="day"), y


@pytest.mark.parametrize(
    ("shops", "days", "has_time", "delay", "tells"),
    [
        (100, 300, True, None, False),
        (100, 300, True, 100, False),
        (500, 200, True, None, False),
        (500, 200, True, None, True),
        (2000, 120, False, None, False),
    ],
)
def test_bands_hold_where_a_days_rows_share_a_surprise(shops, days, has_time, delay, tells):
    model, covered = MLKRegressor(delay=delay, random_state=0), []
    for day, (X, y) in enumerate(shops_days(shops, days, has_time)):
        if day > days // 3:
            low, high = model.predict_interval(X).T
            covered.append(np.mean((low <= y) & (y <= high)))
        model.partial_fit(X, y, served=model.predict(X) if tells and day else None)
    assert 0.8 < np.mean(covered) < 0.97  # a hundred days give it a deviation of 0.03


@pytest.mark.parametrize("options", [{}, {"delay": 3}, {"delay": 300, "update": "rls"}])
def test_neither_cuts_nor_checkpoints_change_late_bands(options, tmp_path):
    frames, targets = zip(*shops_days(150, 30, has_time=True), strict=True)
    X, y = pd.concat(frames, ignore_index=True), np.concatenate(targets)
    whole, cut = (MLKRegressor(random_state=0, **options) for _ in range(2))
    whole.partial_fit(X[:300], y[:300]).partial_fit(X[300:], y[300:])
    for start in range(0, len(y), 300):
        cut.partial_fit(X[start : start + 300], y[start : start + 300])
        cut.save(tmp_path / "model.npz", checkpoint=True)
        cut = load(tmp_path / "model.npz")
    np.testing.assert_array_equal(cut.predict_interval(X), whole.predict_interval(X))


def served_bands(X, y, lag, reloads=False, **options):
    """Whether each row was covered, when so many are answered and then learned."""
    model, covered = MLKRegressor(random_state=0, **options), np.zeros(len(y), bool)
    for start in range(0, len(y), lag):
        part = slice(start, start + lag)
        if start:
            low, high = model.predict_interval(X[part]).T
            covered[part] = (low <= y[part]) & (y[part] <= high)
        model.partial_fit(X[part], y[part])
        model = pickle.loads(pickle.dumps(model)) if reloads else model
    return covered


def test_bands_hold_for_a_daily_job_that_loads_a_plain_save():
    X, surprises = inputs(60_000), np.repeat(inputs(200, 1, seed=1)[:, 0], 300)
    y = X[:, 0] + surprises + 0.3 * inputs(60_000, 1, seed=2)[:, 0]
    assert 0.82 < served_bands(X, y, 300, reloads=True)[20_000:].mean() < 0.97


def test_quiet_rows_are_covered_where_a_surprise_is_shared():
    """A day's surprise adds to all rows alike, so they need nearly as wide a band as the others."""
    X, surprises = inputs(80_000), np.repeat(inputs(160, 1, seed=1)[:, 0], 500)
    y = X[:, 0] + surprises + 0.3 * np.exp(0.7 * X[:, 2]) * inputs(80_000, 1, seed=2)[:, 0]
    covered, is_quiet = served_bands(X, y, 500, delay=500)[30_000:], X[30_000:, 2] < -1
    assert covered[is_quiet].mean() > 0.8


@pytest.mark.parametrize(
    ("usual", "signs"), [(0, [1]), (0, [-1]), (0, [-1, 1, 1]), (1, [1]), (5.3, [-1])]
)
def test_bands_hold_on_every_day_where_most_targets_are_one_value(usual, signs):
    rng = np.random.default_rng(0)
    X = np.column_stack([inputs(20_000, 2), rng.random(20_000) < 0.01])
    y = np.exp(0.7 * X[:, 0]) * 30 ** X[:, 2] * rng.gamma(4, size=20_000)
    y *= rng.choice(signs, 20_000) * (rng.random(20_000) < 0.1)
    assert served_bands(X, usual + y, 1000)[1000:].reshape(-1, 1000).mean(axis=1).min() > 0.87


@pytest.mark.parametrize("seed", range(3))
def test_bands_follow_the_value_that_most_targets_have(seed):
    rng, X = np.random.default_rng(seed), inputs(55_000, 2, seed=seed)
    extras = np.exp(0.7 * X[:, 0]) * rng.gamma(4, size=len(X)) * (rng.random(len(X)) < 0.1)
    y = np.repeat([5.3, 5.2], [40_000, 15_000]) + extras
    assert served_bands(X, y, 1000)[41_000:].reshape(-1, 1000).mean(axis=1).min() > 0.87


@pytest.mark.parametrize("start", range(7000, 9000, 250))
def test_an_outage_of_zeros_leaves_no_later_band_at_zero(start, monkeypatch):
    """The zeros are 1.5% of the rows, so a 99% band may reach them, but only by its quantiles."""
    X = inputs(20_000, 2)
    y = 100 + X[:, 0] + 0.3 * inputs(20_000, 1, seed=1)[:, 0]
    y[start : start + 300] = 0
    model = MLKRegressor(random_state=0).partial_fit(X, y)
    assert model.predict_interval(X).min() > 50
    wide = model.predict_interval(X, coverage=0.99)
    monkeypatch.setattr("kerceptron._model.bands.reach_of_atom", lambda *_: -np.inf)
    is_far = (plain := model.predict_interval(X, coverage=0.99))[:, 0] > 60
    assert np.array_equal(wide[is_far], plain[is_far])


def test_a_large_count_of_a_small_table_has_no_zero_in_its_band():
    X = np.linspace(-2, 2, 300)[np.random.default_rng(0).permutation(300), None]
    y = np.random.default_rng(1).poisson(np.exp(3 + 2 * X[:, 0]))
    model = MLKRegressor(loss="poisson", random_state=0).fit(X, y)
    assert model.predict_interval([[2.0]], coverage=0.99)[0, 0] > 700  # the mean is 1,097


def test_a_constant_target_leaves_the_late_bands_of_another_alone():
    X, surprises = inputs(60_000), np.repeat(inputs(200, 1, seed=1)[:, 0], 300)
    Y = np.column_stack([X[:, 0] + surprises, np.zeros(len(X))])
    model, covered = MLKRegressor(delay=300, random_state=0), []
    for day, rows in enumerate(np.split(np.arange(len(X)), 200)):
        if day > 60:
            covered.append(coverage_of(model.predict_interval(X[rows]), Y[rows])[0])
        model.partial_fit(X[rows], Y[rows])
    assert np.mean(covered) > 0.8


@learning
def test_only_the_rows_that_may_be_zero_have_it_in_their_bands(method):
    X = inputs(8000)
    y = np.random.default_rng(0).poisson(np.exp(1 + 1.5 * np.clip(X[:, 0], -2, 2)))
    low, _ = getattr(MLKRegressor(random_state=0), method)(X, y).predict_interval(X).T
    assert np.mean(low[X[:, 0] < -0.5] == 0) > 0.99  # the chance of 0 is above 27%
    assert np.mean(low[X[:, 0] > 1] > 0) > 0.99  # it is below one in 100,000


@pytest.mark.parametrize("seed", range(10))
def test_the_reach_of_an_atom_is_that_of_an_isotonic_regression(seed):
    rng = np.random.default_rng(seed)
    sizes, tail = rng.exponential(3, 500), rng.uniform(0.01, 0.3)
    is_zero = rng.random(500) < np.exp(-sizes * rng.uniform(0.1, 1))
    sizes_and_one_more = np.append(sizes, 1e9)
    regression = IsotonicRegression(increasing=False)
    chances = regression.fit_transform(sizes_and_one_more, np.append(is_zero, True))
    reach = reach_of_atom(np.where(is_zero, -sizes, sizes), tail)
    np.testing.assert_array_equal(sizes_and_one_more <= reach, chances > tail)


@pytest.mark.parametrize("independent", [16, 64, 2048])
def test_bands_widen_inversely_with_the_number_of_independent_errors(independent):
    coins = np.random.default_rng(0).random((500, independent)) < 0.5
    factors = [widening(np.repeat(each, 2048 // independent)) for each in coins]
    expected = 6 * (1 / independent - 1 / 2048)
    assert np.mean(factors) - 1 == pytest.approx(expected, rel=0.05, abs=1e-3)


def test_bands_open_soon_after_a_long_run_of_zeros():
    X = inputs(35_000)
    y = (X[:, 0] + 0.3 * inputs(35_000, 1, seed=1)[:, 0]) * (np.arange(35_000) >= 30_000)
    assert served_bands(X, y, 500)[31_000:].mean() > 0.85


@pytest.mark.parametrize(("surprise", "least", "most"), [(0, 0.82, 0.95), (0.3, 0.76, 0.97)])
def test_shops_of_every_size_are_covered_alike(surprise, least, most):
    rng, shops = np.random.default_rng(0), np.tile(np.arange(200), 250)
    X = pd.DataFrame({"shop": [f"shop {k}" for k in shops], "x": rng.normal(size=len(shops))})
    noise = 0.1 * rng.normal(size=len(shops)) + surprise * np.repeat(rng.normal(size=250), 200)
    y = np.geomspace(1, 1000, 200)[shops] * (1 + 0.2 * X["x"].to_numpy() + noise)
    by_size = served_bands(X, y, 200)[15_000:].reshape(-1, 5, 40).mean(axis=(0, 2))
    assert least < by_size.min() and by_size.max() < most


def test_cuts_change_no_band_while_categories_are_evicted():
    rng = np.random.default_rng(0)
    codes = rng.zipf(1.3, 6000) % 50 + np.arange(6000) // 100 * 5
    X = pd.DataFrame({"x": rng.normal(size=6000), "kind": [f"kind {k}" for k in codes]})
    y, bands = X["x"].to_numpy() + rng.normal(size=999)[codes], []
    for size in (300, 6000):
        model = MLKRegressor(max_categories=32, delay=400, random_state=0)
        model.partial_fit(X[:300], y[:300])
        for start in range(300, 6000, size):
            model.partial_fit(X[start : start + size], y[start : start + size])
        bands.append(model.predict_interval(X[-200:]))
    np.testing.assert_array_equal(*bands)


@pytest.mark.parametrize(("delay", "most"), [(50, 0.96), (None, 0.98)])
def test_late_labels_widen_the_intervals(delay, most):
    """The labels are 50 rows late on average. The default allows for more than that."""
    X, walk = inputs(8000), np.cumsum(inputs(8000, 1, seed=1)[:, 0])
    late, covered = quick(MLKRegressor, delay=delay).partial_fit(X[:1000], walk[:1000]), []
    for part in np.split(np.arange(1000, 8000), 70):
        covered.append(coverage_of(late.predict_interval(X[part]), walk[part]))
        late.partial_fit(X[part], walk[part])
    assert 0.84 <= np.mean(covered[10:]) <= most
    at_once = quick(MLKRegressor, delay=0)
    at_once.predict_then_fit(X, walk)
    assert (
        np.diff(late.predict_interval(X)).mean() > 2 * np.diff(at_once.predict_interval(X)).mean()
    )


def test_a_young_stream_allows_for_very_late_labels():
    """A walk's labels come 1,000 at a time, so it has only two to nine examples of that delay."""
    covered = []
    for seed in range(24):
        walk = np.cumsum(inputs(10_000, 1, seed=100 + seed)[:, 0])
        covered.append(served_bands(inputs(10_000, seed=seed), walk, 1000)[2000:].mean())
    assert np.mean(covered) > 0.8


@pytest.mark.parametrize("delay", [None, 200])
@pytest.mark.parametrize("rows", [500, 1200, 2000])
def test_bands_hold_while_a_young_streams_errors_fall(rows, delay):
    covered = []
    for seed in range(12):
        X = inputs(rows + 2000, seed=seed)
        y = X[:, 0] + 0.1 * inputs(len(X), 1, seed=100 + seed)[:, 0]
        model = quick(MLKRegressor, delay=delay).partial_fit(X[:rows], y[:rows])
        covered.append(coverage_of(model.predict_interval(X[rows:]), y[rows:]))
    assert np.mean(covered) > 0.85 and min(covered) > 0.7


def test_too_few_rows_and_a_bad_coverage_are_named():
    X, y = problem(MLKRegressor, 60)
    model = quick(MLKRegressor).partial_fit(X[:10], y[:10])
    for method in (model.predict_interval, model.novelty):
        with pytest.raises(ValueError, match="more rows with partial_fit"):
            method(X)
    assert model.partial_fit(X[10:], y[10:]).predict_interval(X[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match="errors of 100 rows"):
        model.predict_interval(X, coverage=0.99)
    for coverage in (0, 1, 90, np.nan, 0.99999):
        with pytest.raises(ValueError, match="coverage must"):
            model.predict_interval(X, coverage=coverage)


@learning
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"features": features.Monomials(2)}], ids=["dual", "map"])
def test_novelty_is_uniform_on_familiar_rows_and_sees_a_column_that_did_not_matter(
    kind, method, options
):
    model = getattr(quick(kind, **options), method)(*problem(kind, 10_000))
    X = inputs(2000, seed=1)
    deciles = np.linspace(0.1, 0.9, 9)
    np.testing.assert_allclose(np.quantile(model.novelty(X), deciles), deciles, atol=0.1)
    X[:, 3] = 6
    assert model.novelty(X).min() > 0.99


@learning
def test_a_gap_and_an_unseen_category_are_novel(method):
    x = np.random.default_rng(0).uniform(1, 3, 4000) * np.resize([-1, 1], 4000)
    frame = pd.DataFrame({"x": x, "kind": np.resize(["a", "b", "c"], 4000)})
    model = getattr(MLKRegressor(random_state=0), method)(frame, np.sin(2 * x))
    usual, gap, unseen = model.novelty(pd.DataFrame({"x": [2, 0, 2], "kind": ["a", "a", "z"]}))
    assert usual < 0.9
    assert gap > 0.93 and unseen > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_bands_hold_as_a_panel_with_a_few_large_ids_comes_of_age(seed):
    """The doubt about all its ids fades at once, so it must not have been too large."""
    rng, ids = np.random.default_rng(seed), np.arange(34_000) % 2000
    X = pd.DataFrame({"id": [f"k{each}" for each in ids]})
    y = rng.normal(size=2000)[ids] + 30 * (ids < 20) + rng.normal(0, 0.5, len(ids))
    low, high = MLKRegressor().partial_fit(X[:30_000], y[:30_000]).predict_interval(X[30_000:]).T
    assert 0.85 < np.mean((low <= y[30_000:]) & (y[30_000:] <= high)) < 0.95
