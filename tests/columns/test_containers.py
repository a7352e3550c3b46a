"""What a container would round, rename, reorder or fill in by itself."""

import collections
import decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from problems import inputs, quick

from kerceptron import MLKClassifier, MLKRegressor
from kerceptron._dask.partitions import with_objects

X = inputs(90, 2)
GROUP = np.arange(90) % 3
HUGE = [2**62 + int(each) for each in GROUP]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bins_are_the_same_with_and_without_a_gap(method):
    whole = pd.DataFrame({"c": pd.cut(GROUP, [-1, 0, 1, 2])})
    gappy = pd.DataFrame({"c": pd.cut(np.r_[GROUP[:-1], np.nan], [-1, 0, 1, 2])})
    model = getattr(quick(MLKRegressor), method)(gappy, GROUP).partial_fit(whole, GROUP)
    assert len(model.categories_[0]) == 3
    np.testing.assert_array_equal(model.predict(gappy)[:-1], model.predict(whole)[:-1])


@pytest.mark.parametrize(
    "container",
    [lambda y: y, lambda y: pa.chunked_array([y]), lambda y: pa.table({"y": y}), pl.Series],
)
def test_a_null_label_is_refused(container):
    y = pa.array(["a", "b"] * 44 + [None, "a"]).dictionary_encode()
    with pytest.raises(ValueError, match="row 88"):
        quick(MLKClassifier).fit(X, container(y))


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
def test_each_target_keeps_its_unit(container):
    y = pd.DataFrame({"span": pd.to_timedelta(GROUP, "min"), "flag": GROUP > 0, "count": GROUP})
    wanted = quick(MLKRegressor).fit(X, np.c_[60.0 * GROUP, GROUP > 0, GROUP]).predict(X)
    np.testing.assert_array_equal(quick(MLKRegressor).fit(X, container(y)).predict(X), wanted)


@pytest.mark.parametrize(
    "table",
    [
        [[each, 0.5] for each in HUGE],
        pd.DataFrame({"id": HUGE, "x": 0.5}),
        pd.DataFrame({"id": pd.array([*HUGE[:-1], None]), "x": 0.5}),
        pl.DataFrame({"id": pl.Series(HUGE, dtype=pl.Int128), "x": 0.5}),
        pa.table({"id": [*HUGE[:-1], None], "x": [0.5] * 90}),
    ],
)
def test_whole_numbers_that_a_float_would_confuse_are_categories(table):
    model = quick(MLKRegressor).fit(table, GROUP)
    assert model.categories_ == {0: tuple(HUGE[:3])}
    assert np.all(np.diff(model.predict(table)[:3]) > 0)


def test_nanoseconds_since_1970_stay_numbers():
    ticks = pd.DataFrame({"at": 1_700_000_000_000_000_000 + np.r_[1, np.arange(89) * 10**6]})
    assert not quick(MLKRegressor).fit(ticks, GROUP).categories_


@pytest.mark.parametrize("y", [HUGE, [*HUGE[:-1], 1.0], [*HUGE[:-2], -1, 2**63]])
def test_huge_labels_come_back_exactly(y):
    assert quick(MLKClassifier).fit(X, y).classes_.tolist() == sorted(set(y))


@pytest.mark.parametrize(
    ("given", "same"),
    [
        (pd.period_range("2024", periods=90, freq="D"), pd.date_range("2024", periods=90)),
        ([decimal.Decimal(int(each)) for each in GROUP], GROUP),
        ([f"{each + 1}:30 PM" for each in GROUP], pd.to_timedelta(GROUP + 13.5, "h")),
        (
            pd.arrays.ArrowExtensionArray(pa.array(GROUP.astype(str)).dictionary_encode()),
            pd.Categorical(GROUP.astype(str)),
        ),
    ],
)
def test_a_rare_type_is_read_as_the_usual_one(given, same):
    frames = pd.DataFrame({"c": given}), pd.DataFrame({"c": same})
    found, wanted = (quick(MLKRegressor).fit(each, GROUP).predict(each) for each in frames)
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("rows", [1, 90])
@pytest.mark.parametrize("names", [[0, 1], ["a", 0], [("a", 1), ("a", 2)]])
def test_columns_with_names_of_any_type_are_refused_in_another_order(names, rows):
    frame = pd.DataFrame(X, columns=names)
    model = quick(MLKRegressor).fit(frame, GROUP)
    np.testing.assert_array_equal(model.predict(frame[:rows]), model.predict(X[:rows]))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:rows, ::-1])
    with pytest.raises(ValueError, match="same order"):
        model._model.schema.read(frame.iloc[0, ::-1], "M", is_one=True)


def test_named_tuples_are_refused_in_another_order():
    Right, Wrong = collections.namedtuple("Right", "a b"), collections.namedtuple("Wrong", "b a")
    for table in (pd.DataFrame(X, columns=["a", "b"]), list(map(Right._make, X))):
        model = quick(MLKRegressor).fit(table, GROUP)
        assert model.predict_one(Right(*X[0])) == model.predict(X)[0]
        with pytest.raises(ValueError, match="same order"):
            model._model.schema.read(Wrong(*X[0]), "M", is_one=True)
        with pytest.raises(ValueError, match="same order"):
            model.predict(list(map(Wrong._make, X)))


@pytest.mark.parametrize("rows", [2, 90])
def test_a_frame_with_none_of_a_models_keys_draws_a_warning(rows):
    model = quick(MLKRegressor)
    model.learn_one({"a": 1.0, "b": 2.0}, 1.0)
    with pytest.warns(UserWarning, match="'A'"):
        model.predict(pd.DataFrame(X[:rows], columns=["A", "B"]))


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [
        ("float64", [{"a": 1}, {"b": 1}]),
        ("uint8", [{"a": 1, "b": 0}, {"a": 0, "b": 1}]),
    ],
)
def test_a_sparse_frame_is_read_as_the_dicts_that_river_gives_for_it(dtype, rows):
    model = quick(MLKRegressor)
    for row, y in zip(rows * 20, [0, 1] * 20, strict=True):
        model.learn_one(row, y)
    frame = pd.DataFrame({"a": [1, 0], "b": [0, 1]}).astype(pd.SparseDtype(dtype, 0))
    assert model.predict(frame).tolist() == [model.predict_one(row) for row in rows]


def test_dask_is_kept_from_turning_decimals_into_text():
    frame = pd.DataFrame({"c": [decimal.Decimal(int(each)) for each in GROUP], "y": GROUP})
    found = with_objects(dd.from_pandas(frame, npartitions=2)[["c"]]).compute(scheduler="sync")
    assert found["c"].tolist() == frame["c"].tolist()
