"""Units, dates in any order, and the rules for cells that a model keeps."""

import datetime

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from problems import quick

import kerceptron
from kerceptron import MLKRegressor
from kerceptron._columns.formats import Format
from kerceptron._columns.kinds import Kind
from kerceptron._columns.schema import schema_of, state_of
from kerceptron._columns.sources import as_source
from kerceptron._columns.survey import first_schema

AMOUNTS = np.arange(-5, 95) * 37.5
MOMENTS = pd.date_range("2023-01-01", periods=100, freq="677min")


def surveyed(X):
    return first_schema(as_source(X), True)


def cells(columns, X):
    """The same by the way for many rows and by that for a few."""
    many = columns.read(as_source(X), "M").take(slice(None))
    np.testing.assert_array_equal(columns.read(X[:20], "M").take(slice(None)), many[:20])
    return many


def with_formats(X, *formats):
    source = as_source(X)
    source.formats = dict(enumerate(formats))
    return source


@pytest.mark.parametrize("form", ["{}%", "R${}", "{} km/h", "€ {:,}", "USD{}", "{:,}+", "{}°C"])
def test_numbers_that_share_a_unit_are_numbers(form):
    X = pd.DataFrame({"c": [*map(form.format, AMOUNTS), "0", "NA"]})
    np.testing.assert_array_equal(cells(surveyed(X), X)[:, 0], [*AMOUNTS, 0, np.nan])


@pytest.mark.parametrize(
    "values",
    [
        [f"A{i}" for i in range(50)],
        [f"room {i}" for i in range(50)],
        [f"{i}th" for i in range(4, 20)],
        [f"{i:03}B" for i in range(50)],
        [f"{i}@example.org" for i in range(50)],
        [f"{i} {'kg' if i % 2 else 'lb'}" for i in range(50)],
        [f"1.{i}.10" for i in range(1, 20)],
        ["7+", "13+", "18+"],
        [*"123456789", "10+"],
    ],
)
def test_codes_that_look_like_amounts_or_dates_stay_categories(values):
    assert surveyed(pd.DataFrame({"c": values})).kinds == (Kind.CATEGORY,)


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%Y/%m/%d",
        "%B %d, %Y",
        "%d%b%Y",
        "%d%b%Y:%H:%M:%S",
        "%d %b %Y %H:%M:%S -0330",
    ],
)
def test_dates_in_any_order_are_times(form):
    X = pd.DataFrame({"c": MOMENTS.strftime(form)})
    times = pd.to_datetime(X["c"], format=form.replace("-0330", "%z"), utc=True)
    np.testing.assert_array_equal(cells(surveyed(X), X)[:, 0], [t.timestamp() for t in times])


def test_dates_that_may_be_read_either_way_draw_a_warning():
    with pytest.warns(UserWarning, match="'c'.*%d/%m/%Y or %m/%d/%Y"):
        assert surveyed(pd.DataFrame({"c": ["01/02/2024", "03/04/2024"]})).category_columns


@pytest.mark.parametrize(
    ("values", "row", "wanted"),
    [
        (["01/02/2024", "12/02/2024", "13/02/2024"], 2, [1706745600, 1707696000]),
        ([f"{i}%" for i in range(15)], 10, range(10)),
    ],
)
def test_a_stream_reads_words_as_values_from_the_row_that_shows_it(values, row, wanted):
    X = [{"c": value} for value in values]
    table = first_schema(as_source(X), False).read(X, "M", 0)
    table.commit(len(X))
    assert list(table.changes) == [0, row]
    kept = table.changes[row].recoded(table.changes[0], table.take(slice(row)))
    assert kept[:, 0].tolist() == list(wanted)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_number_among_times_counts_from_1970_in_any_unit(unit):
    X = pd.DataFrame({"c": MOMENTS})
    ticks = X.assign(c=MOMENTS.as_unit(unit).astype("int64"))
    np.testing.assert_allclose(cells(surveyed(X), ticks), cells(surveyed(X), X), rtol=1e-15)


def test_a_format_is_kept_and_holds_for_any_container():
    formats = (
        Format(missing=("-999", "Unknown"), decimal_comma=True, thousands="."),
        Format(dates=("%Y%m%d",)),
        Format(is_from_file=True, folds_case=True, not_missing=("NA",), missing=("-",)),
    )
    rows = [
        ["1.234,5", "19700102", "Yes"],
        ["unknown", "1970-01-03", " YES"],
        ["-999,0", "", "NA"],
        [-999, None, "null"],
        [2.5, datetime.date(1970, 1, 1), "-"],
    ]
    columns = schema_of(state_of(surveyed(with_formats(rows, *formats))))
    nan = np.nan
    wanted = [[1234.5, 86400, 1], [nan, 172800, 1], [nan, nan, 0], [nan, nan, nan], [2.5, 0, nan]]
    for X in (rows, pd.DataFrame(rows), [dict(enumerate(row)) for row in rows]):
        found = cells(columns, X)
        np.testing.assert_array_equal(np.c_[found[:, :2], np.floor(found[:, 2])], wanted)


def test_a_later_format_holds_for_its_call_and_is_kept_by_learning():
    X = np.array([[1.5], [-1.0]])
    columns, marked = surveyed(X), with_formats(X, Format(missing=("-1",)))
    assert np.isnan(columns.read(marked, "M").values[1, 0])
    assert columns.read(X, "M").values[1, 0] == -1
    assert np.isnan(cells(columns.read(marked, "M", 2).changes[0], X)[1, 0])


def exported(model, folder, X):
    model.to_onnx(folder / "model.onnx")
    feed = {name: X[[name]].to_numpy(float if name == "x" else object) for name in X}
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, feed)[0]


def test_onnx_and_a_saved_model_follow_the_formats(tmp_path):
    words = pd.Series(["Yes", "yEs.", "no", "?!", None, pd.NA] * 20, dtype=object)
    X = pd.DataFrame({"x": [1.0, 2.0, -999.0, 4.0] * 30, "c": words})
    formats = Format(missing=("-999",)), Format(missing=("?!",), folds_case=True)
    y = np.random.default_rng(0).normal(size=len(X)) + X["c"].isna()
    quick(MLKRegressor).fit(with_formats(X, *formats), y).save(tmp_path / "model.npz")
    model = kerceptron.load(tmp_path / "model.npz")
    tidy = pd.DataFrame({"x": [1, 2, None, 4] * 30, "c": ["Yes", "Yes", "no", *[None] * 3] * 20})
    wanted = quick(MLKRegressor).fit(tidy, y).predict(tidy)
    np.testing.assert_array_equal(model.predict(X), wanted)
    np.testing.assert_allclose(exported(model, tmp_path, X), wanted, atol=1e-4)


def test_one_hot_inputs_leave_out_a_column_that_never_repeats(tmp_path):
    X = pd.DataFrame({"x": AMOUNTS, "mail": [f"user{i}@example.org" for i in range(100)]})
    with pytest.warns(UserWarning, match="'mail' is left out"):
        model = quick(MLKRegressor, hidden_layers=()).fit(X, AMOUNTS / 1000)
    model.partial_fit(X, AMOUNTS / 1000).save(tmp_path / "model.npz")
    assert b"example.org" not in (tmp_path / "model.npz").read_bytes()
    np.testing.assert_array_equal(model.predict(X.assign(mail="7")), model.predict(X))
    np.testing.assert_allclose(exported(model, tmp_path, X), model.predict(X), atol=1e-4)
