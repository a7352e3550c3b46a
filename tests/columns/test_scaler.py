"""The scaler against plain NumPy and pandas."""

import numpy as np
import pandas as pd
import pytest
from problems import inputs, quick

from kerceptron import MLKRegressor


@pytest.mark.parametrize(("method", "tolerance"), [("fit", 1e-3), ("partial_fit", 0.3)])
def test_columns_are_standardised_without_their_outliers(method, tolerance):
    X = 1e6 + inputs(2000, 19) * np.arange(1, 20)
    X[inputs(2000, 19, seed=1) > 1] = np.nan
    is_wild = inputs(2000, 19, seed=2) > 0.8
    wild = np.where(is_wild, np.resize([-9999, 9.96921e36, 0], 19), X)
    X[is_wild] = np.nan
    scaled = getattr(quick(MLKRegressor), method)(wild, inputs(2000, 1)[:, 0]).scale(X)
    expected = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)
    np.testing.assert_allclose(scaled, expected, atol=tolerance)


def test_the_amounts_in_a_column_of_zeros_are_no_outliers():
    X = np.exp(inputs(4000, 1)) * (inputs(4000, 1, seed=1) > 2)
    scaled = quick(MLKRegressor).fit(X, X[:, 0]).scale(X)
    np.testing.assert_allclose(scaled, (X - X.mean()) / X.std(), atol=1e-4)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_time_also_gives_its_time_of_day_weekday_and_time_of_year(method):
    seconds = np.random.default_rng(0).integers(-(10**9), 10**9, 500)
    times = pd.Series(pd.to_datetime(seconds, unit="s"))
    frame = times.to_frame("when")
    scaled = getattr(quick(MLKRegressor), method)(frame, inputs(500, 1)[:, 0]).scale(frame)
    time_of_day = (times - times.dt.normalize()).dt.total_seconds()
    for column, expected in enumerate(
        [seconds, time_of_day, times.dt.day_of_week, times.dt.day_of_year]
    ):
        mid_year = times.dt.day_of_year.between(3, 363)
        correlation = np.corrcoef(scaled[mid_year, column], np.asarray(expected)[mid_year])[0, 1]
        assert correlation > 0.9999
    if method == "fit":
        np.testing.assert_allclose([scaled.mean(axis=0), scaled.std(axis=0) - 1], 0, atol=0.2)
