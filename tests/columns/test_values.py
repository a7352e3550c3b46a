"""A value means the same in every form, and one rule decides a column's kind."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import inputs, quick

from kerceptron import MLKClassifier, MLKRegressor

Y = inputs(60, 1)[:, 0]


class Grade(enum.Enum):
    LOW = 7
    HIGH = 8


def column(values, dtype=object):
    return pd.DataFrame({"c": pd.Series(values * (60 // len(values)), dtype=dtype)})


@pytest.mark.parametrize(
    ("learned", "given"),
    [
        ([7, 8], ["7", "8"]),
        (["7", "8"], [7.0, 8.0]),
        ([7, 8], list(Grade)),
        ([True, False], ["true", "FALSE"]),
    ],
)
def test_a_category_is_found_by_any_of_its_forms(learned, given):
    model = quick(MLKRegressor).fit(column(learned, "category"), np.arange(60) % 2)
    found = model.predict(column(given))
    np.testing.assert_array_equal(found, model.predict(column(learned)))
    assert found[1] > found[0] + 0.1


def test_a_label_is_found_by_any_of_its_forms():
    model = quick(MLKClassifier).partial_fit(Y[:, None], [7, 8] * 30)
    model.partial_fit(Y[:, None], ["7", "8.0"] * 30)
    assert model.classes_.tolist() == [7, 8]


@pytest.mark.parametrize(
    ("values", "categories"),
    [
        (["01", "1"], 2),
        (["1", "2", "3"], 3),
        (["1Story", "5more"], 2),
        ([f"{i}.5" for i in range(29)] + [" "], None),
        (["2024-01-02", "2024-03-04"], None),
        (["08:30", "17:45"], None),
    ],
)
def test_the_kind_of_a_column_of_text(values, categories):
    found = quick(MLKRegressor).fit(column(values), Y).categories_
    assert (len(found[0]) if found else None) == categories


def test_a_declared_category_is_kept_though_no_row_has_it():
    X = pl.DataFrame({"c": pl.Series(["01", "02"] * 30, dtype=pl.Enum(["01", "02", "03"]))})
    assert quick(MLKRegressor).fit(X, Y).categories_ == {0: ("01", "02", "03")}


def test_an_empty_column_is_decided_by_its_first_value():
    model = quick(MLKRegressor).partial_fit(column([np.nan], float), Y)
    assert model.partial_fit(column(["red", "blue"]), Y).categories_ == {0: ("blue", "red")}


def test_masked_values_are_missing():
    X = inputs(60)
    masked, gaps = np.ma.masked_greater(X, 1), np.where(X > 1, np.nan, X)
    found, wanted = (quick(MLKRegressor).fit(each, Y).predict(each) for each in (masked, gaps))
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT])
def test_a_missing_label_is_refused(gap):
    with pytest.raises(ValueError, match="row 2"):
        quick(MLKClassifier).fit(inputs(3), pd.Series(["a", "b", gap], dtype=object))
