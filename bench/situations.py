"""Generated streams, each of which one mechanism of the model is there for. Lower is better."""

import copy
import time
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from bench import stream_shocks
from bench.workloads import law
from kerceptron import MLKClassifier, MLKRegressor, losses

Rng = np.random.Generator


def _regressor(**options: Any) -> MLKRegressor:
    return MLKRegressor(random_state=0, **options)


def _rmse(answers: Any, truth: Any) -> float:
    return float(np.sqrt(np.mean((answers - truth) ** 2)))


def _uncovered(bands: np.ndarray, y: np.ndarray) -> float:
    return float(100 * np.mean((y < bands[:, 0]) | (y > bands[:, 1])))


def _rows(rng: Rng, count: int, noise: float = 0.1) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(count, stream_shocks.COLUMNS))
    return X, law(X) + noise * rng.normal(size=count)


def _wandering(rng: Rng, count: int, memory: float) -> tuple[np.ndarray, np.ndarray]:
    X, y = _rows(rng, count)
    return X, y + lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=count))


def _customers(rng: Rng, ids: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    X, y = _rows(rng, len(ids), noise=0.3)
    return pd.DataFrame(X).add_prefix("x").assign(id=ids), y + rng.normal(size=ids.max() + 1)[ids]


def recovery(shock: str, rng: Rng) -> float:
    calm = _regressor().partial_fit(*_rows(rng, stream_shocks.BEFORE))
    rows = stream_shocks.rows_to_recover(copy.deepcopy(calm), stream_shocks.SHOCKS[shock], rng)
    return float(min(rows, stream_shocks.AFTER))


def after_wild_targets(rng: Rng) -> float:
    X, y = _rows(rng, 21_000)
    y[20_000:20_020] = 9999
    return _rmse(_regressor().predict_then_fit(X, y)[-500:], law(X)[-500:])


def after_a_wild_input(rng: Rng) -> float:
    X, y = _rows(rng, 5300)
    y, given = y + 2 * X[:, 0], X[5000:].copy()
    given[10, 0] = -999
    return _rmse(_regressor().fit(X[:5000], y[:5000]).partial_fit(given, y[5000:]).predict(X), y)


def large_median(rng: Rng) -> float:
    regions = np.arange(40_000) % 40
    sizes = np.append(4000, rng.uniform(50, 150, 39))[regions]
    X = pd.DataFrame({"region": pd.Categorical(regions), "x": rng.normal(size=len(regions))})
    model = _regressor(loss=losses.Quantile()).partial_fit(X, sizes * rng.normal(1, 0.05, len(X)))
    return float(abs(model.predict(X[regions == 0]).mean() - 4000) / 40)


def shop_by_shop(rng: Rng) -> float:
    shops = np.arange(100_000) // 1000
    X = pd.DataFrame({"shop": pd.Categorical(shops), "x": rng.normal(size=len(shops))})
    means = X["x"].to_numpy() + rng.normal(0, 3, 100)[shops]
    return _rmse(_regressor().partial_fit(X, means + rng.normal(0, 0.3, len(X))).predict(X), means)


def after_a_sale(rng: Rng) -> float:
    X, y = _rows(rng, 22_000)
    is_sale = np.arange(len(y)) >= 20_000
    model = _regressor().partial_fit(np.column_stack([X, is_sale]), np.where(is_sale, 5 - y, y))
    X, y = _rows(rng, 1000)
    return _rmse(model.predict(np.column_stack([X, np.zeros(len(y))])), y)


def _beside(rng: Rng, column: np.ndarray, factors: Any, offsets: Any = 0.0) -> float:
    """The law is changed so. The error is from the truth, in the last quarter of the rows."""
    X, y = _rows(rng, len(column))
    truth, last = law(X) * factors + offsets, slice(-len(y) // 4, None)
    answers = _regressor().predict_then_fit(np.column_stack([X, column]), truth + y - law(X))
    return _rmse(answers[last], truth[last])


def growing_sales(rng: Rng) -> float:
    turns = np.repeat(np.arange(7), [6000, 1500] * 3 + [1000])
    X, y = _rows(rng, len(turns))
    X, y = np.column_stack([X, turns % 2]), y + np.where(turns % 2, 2.0**turns, 0)
    return _rmse(_regressor().partial_fit(X[:-1000], y[:-1000]).predict(X[-1000:]), y[-1000:])


def after_short_sales(rng: Rng) -> float:
    """The error at the next sale, in the worst of 12 streams."""
    errors = []
    for length in rng.integers(150, 250, 12):
        (X, y), rows = _rows(rng, 22_000), np.arange(22_000)
        is_sale = (rows >= 18_000) & (rows < 18_000 + length)
        model = _regressor().partial_fit(np.column_stack([X, is_sale]), y + 5 * is_sale)
        errors.append(_rmse(model.predict(np.column_stack([X, np.ones(len(y))])), y + 5))
    return max(errors)


def change_beside_an_idle_flag(rng: Rng) -> float:
    rows = np.arange(18_000)
    return _beside(rng, rows % 3000 >= 1500, np.where(rows < 12_000, 1, -1))


def change_that_ends(rng: Rng) -> float:
    rows = np.arange(18_000)
    return _beside(rng, rows // 200 % 24, 1, 3 * ((rows > 8000) & (rows < 12_000)))


def after_steep_falls(rng: Rng) -> float:
    """The worst of 40 streams."""
    errors = []
    for start in rng.integers(12_000, 14_000, 40):
        X = rng.normal(size=(18_000, 3))
        rates = np.exp(0.5 * X[:, 0]) * np.where(np.arange(len(X)) < start, 20, 1)
        answers = _regressor().predict_then_fit(X, rng.poisson(rates))
        errors.append(_rmse(answers[start + 1500 :], rates[start + 1500 :]))
    return max(errors)


def flipped_ids(rng: Rng) -> float:
    """They come in runs, so many have not come again."""
    ids, effects = rng.integers(2000, size=3000).repeat(10), 1.5 * rng.normal(size=2000)
    chances = expit(effects[ids] * np.where(np.arange(len(ids)) < 15_000, 1, -1))
    names = pd.DataFrame({"id": [f"k{each}" for each in range(2000)]})
    model = MLKClassifier().partial_fit(names.iloc[ids], rng.random(len(ids)) < chances)
    return _rmse(model.predict_proba(names)[:, 1], expit(-effects))


def idle_nights(rng: Rng) -> float:
    X, y = _rows(rng, 100_000)
    y = (y + 5) * (np.arange(len(y)) % 20_000 < 10_000)
    times = pd.date_range("2024-01-01 07:00", periods=len(y), freq="4320ms")
    X = pd.DataFrame(X).add_prefix("x").assign(time=times)
    return _rmse(_regressor().predict_then_fit(X, y, delay=200)[25_000:], y[25_000:])


def seasons(rng: Rng) -> float:
    """Four years, of 100 rows a day, with a step in December. The error is that of the last."""
    X = pd.DataFrame({"x": rng.normal(size=146_000)})
    X["time"] = pd.date_range("2023-01-01", periods=len(X), freq="864s")
    days = X["time"].dt.day_of_year.to_numpy()
    means = X["x"].to_numpy() - 2 * np.cos(2 * np.pi * days / 365) + 2 * (days > 334)
    answers = _regressor().predict_then_fit(X, means + rng.normal(0, 0.3, len(X)), delay=1000)
    return _rmse(answers[-36_500:], means[-36_500:])


def after_a_quiet_fall(rng: Rng) -> float:
    """They fall to a tenth. The error is from the truth, on later days."""
    X = pd.DataFrame({"x": rng.normal(size=40_000)})
    X["time"] = pd.date_range("2024-01-01", periods=len(X), freq="2min")
    means = np.exp(0.7 * X["x"].to_numpy()) * np.where(X.index < 15_000, 10, 1)
    y = means * (rng.random(len(X)) < 0.1) * rng.gamma(4, 2.5, len(X))
    model = _regressor().partial_fit(X[:30_000], y[:30_000])
    return _rmse(model.predict(X[30_000:]), means[30_000:])


def mostly_noise(rng: Rng) -> float:
    model, X = _regressor().partial_fit(*_rows(rng, 20_000, noise=4.0)), _rows(rng, 2000)[0]
    return _rmse(model.predict(X), law(X))


def wandering_level(rng: Rng) -> float:
    X, y = _wandering(rng, 12_000, 0.97)
    return _rmse(_regressor(delay=0).predict_then_fit(X, y)[4000:], y[4000:])


def after_a_claim(rng: Rng) -> float:
    X = rng.normal(size=(20_000, 3))
    y = 50.0 * (rng.random(len(X)) < 0.02)
    y[-1] = 50
    return _rmse(_regressor().partial_fit(X, y).predict(X[:1000]), 1.0)


def trend(rng: Rng) -> float:
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=3400, freq="h")})
    y = np.arange(len(X)) / 1000 + rng.normal(0, 0.01, len(X))
    return _rmse(_regressor().partial_fit(X[:3000], y[:3000]).predict(X[3000:]), y[3000:])


def numbered_customers(rng: Rng) -> float:
    X, y = _customers(rng, rng.integers(1000, size=30_000))
    return _rmse(_regressor().predict_then_fit(X, y)[-5000:], y[-5000:])


def new_days(rng: Rng) -> float:
    """Each day is a key, and its first rows are its night."""
    days = np.arange(9600) // 24
    X, y = _customers(rng, days)
    X["id"], y = "d" + X["id"].astype(str), y + 3 * (np.arange(len(y)) % 24 < 3)
    return _rmse(_regressor().partial_fit(X[:7200], y[:7200]).predict(X[7200:]), y[7200:])


def new_class(rng: Rng) -> float:
    centres, y = np.array([[0, 0, 0], [2, 0, 0], [0, 5, 5]]), rng.integers(2, size=102_000)
    y[100_000::100] = 2
    model = MLKClassifier(random_state=0).partial_fit(centres[y] + rng.normal(size=(len(y), 3)), y)
    return float(100 * np.mean(model.predict(centres[2] + rng.normal(size=(1000, 3))) != 2))


def _served_bands(X: Any, y: np.ndarray, lag: int, **options: Any) -> np.ndarray:
    """So many rows are answered, and then learned. The first of them get no band."""
    model, bands = _regressor(**options).partial_fit(X[:lag], y[:lag]), np.zeros((len(y), 2))
    for start in range(lag, len(y), lag):
        rows = slice(start, start + lag)
        bands[rows] = model.predict_interval(X[rows])
        model.partial_fit(X[rows], y[rows])
    return bands


def bands_of_shared_surprises(rng: Rng) -> float:
    X, y = _rows(rng, 300 * 200)
    days = pd.date_range("2024-01-01", periods=300).repeat(200)
    X, y = pd.DataFrame(X).add_prefix("x").assign(day=days), y + rng.normal(size=300).repeat(200)
    return _uncovered(_served_bands(X, y, 200)[18_000:], y[18_000:])


def bands_of_long_days(rng: Rng) -> float:
    X, y = _rows(rng, 120 * 1000)
    y += rng.normal(size=120).repeat(1000)
    return _uncovered(_served_bands(X, y, 1000, delay=1000)[40_000:], y[40_000:])


def bands_after_more_noise(rng: Rng) -> float:
    X, y = _rows(rng, 20_000)
    y[8000:] += 5 * rng.normal(size=12_000)
    return float(np.mean(np.diff(_served_bands(X, y, 200)[10_000:])))


def bands_of_mostly_zeros(rng: Rng) -> float:
    """A few rows are thirty times as large. The worst block counts."""
    X = np.column_stack([rng.normal(size=(30_000, 2)), rng.random(30_000) < 0.01])
    y = np.exp(0.7 * X[:, 0]) * 30 ** X[:, 2] * rng.gamma(4, size=30_000)
    y *= rng.random(30_000) < 0.1
    bands = _served_bands(X, y, 1000)
    return max(map(_uncovered, np.split(bands, 30)[5:], np.split(y, 30)[5:]))


def bands_after_epochs(rng: Rng) -> float:
    (X, y), model = _rows(rng, 2600, noise=1.0), _regressor()
    for _ in range(10):
        model.partial_fit(X[:600], y[:600])
    return _uncovered(model.predict_interval(X[600:]), y[600:])


def bands_of_new_customers(rng: Rng) -> float:
    X, y = _customers(rng, np.append(rng.integers(500, size=20_000), np.arange(500, 1500)))
    X["id"] = "c" + X["id"].astype(str)
    model = _regressor().partial_fit(X[:20_000], y[:20_000])
    return _uncovered(model.predict_interval(X[20_000:]), y[20_000:])


def settled_time(rng: Rng) -> float:
    model, later = _regressor().partial_fit(*_rows(rng, 200_000, 0.3)), _rows(rng, 200_000, 0.3)
    times = []
    for X, y in zip(*(np.split(each, 20) for each in later), strict=True):
        start = time.process_time()
        model.partial_fit(X, y)
        times.append(1e6 * (time.process_time() - start) / len(y))
    return min(times)  # other work runs beside it
