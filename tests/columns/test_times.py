"""Time zones, months and gaps, against what pandas makes of the same values."""

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from problems import quick

from kerceptron import MLKRegressor, load
from kerceptron._columns.kinds import Kind

ZONES = ["Europe/Berlin", "Europe/London", "America/Sao_Paulo", "Australia/Lord_Howe"]
FORMS = {
    "pandas": lambda X: X,
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "objects": lambda X: X.astype(object),
    "dicts": lambda X: [{"time": each.to_pydatetime()} for each in X["time"]],
    "text with offsets": lambda X: X.astype(str),
}


def moments(zone):
    return pd.DataFrame({"time": pd.date_range("2017-01-05", periods=900, freq="613min", tz=zone)})


def calendars(model, X):
    """The time of day and the weekday, as the network gets them."""
    centres, spreads = model._model.scaler.scales
    return (centres + spreads * model.scale(X))[:, 1:3]


@pytest.mark.parametrize("way", ["fit", "partial_fit"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("zone", ZONES)
def test_the_calendar_is_that_of_the_columns_zone(zone, form, way):
    X = moments(zone)
    clock = X["time"].dt
    model = getattr(quick(MLKRegressor), way)(form(X[:120]), clock.hour[:120])
    expected = np.column_stack([3600 * clock.hour + 60 * clock.minute, clock.day_of_week])
    np.testing.assert_allclose(calendars(model, form(X)), expected, atol=0.01)
    np.testing.assert_allclose(calendars(model, form(X[400:403])), expected[400:403], atol=0.01)


def test_a_moment_is_the_same_in_any_zone_in_a_file_and_in_onnx(tmp_path):
    X = moments("Europe/Berlin")
    model = quick(MLKRegressor).fit(X, X["time"].dt.hour)
    model.save(tmp_path / "model")
    model.to_onnx(tmp_path / "graph")
    expected, seconds = model.predict(X), X["time"].map(pd.Timestamp.timestamp)
    for other in X["time"].dt.tz_convert("Asia/Tokyo"), seconds:
        np.testing.assert_array_equal(load(tmp_path / "model").predict(other.to_frame()), expected)
    session = onnxruntime.InferenceSession(tmp_path / "graph")
    (found,) = session.run(None, {"time": seconds.to_numpy()[:, None]})
    np.testing.assert_allclose(found, expected, atol=1e-3)


MONTHS = pd.date_range("2010-01-01", periods=60, freq="MS")


@pytest.mark.parametrize("way", ["fit", "partial_fit"])
@pytest.mark.parametrize("form", ["%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%b %Y", "%B-%Y", "period"])
def test_months_are_the_times_at_which_they_begin(form, way):
    given = MONTHS.to_period("M") if form == "period" else MONTHS.strftime(form)
    X, days, y = pd.DataFrame({"t": given}), pd.DataFrame({"t": MONTHS}), np.arange(60.0)
    found, expected = (getattr(quick(MLKRegressor), way)(x, y).predict(x) for x in (X, days))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"{year}-{year % 100 + 1:02}" for year in range(2005, 2020)], Kind.CATEGORY),
        ([None, *map(str, range(2000, 2020))], Kind.NUMBER),
        ([*map(str, range(2000, 2020)), np.nan], Kind.NUMBER),
        ([*map(str, range(2000, 2020))], Kind.CATEGORY),
        ([f"tag{k}|kind{k % 3}" for k in range(40)], Kind.WORDS),
        ([f"tag{k},kind{k % 3}" for k in range(40)], Kind.WORDS),
    ],
)
@pytest.mark.parametrize("way", ["fit", "partial_fit"])
def test_seasons_gaps_and_tags(values, kind, way):
    model = getattr(quick(MLKRegressor), way)(pd.DataFrame({"c": values}), range(len(values)))
    assert model._model.schema.kinds == (kind,)
