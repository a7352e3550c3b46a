"""Raw data in: containers, missing values, text, and awkward shapes."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, inputs, outputs, problem, quick, skill, wave
from scipy import sparse

from kerceptron import MLKClassifier, MLKRegressor

methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CONTAINERS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "objects": lambda X: X.astype(object),
    "numerals": lambda X: X.astype(str),
    "frame": lambda X: pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X))[::-1]),
    "nullable frame": lambda X: pd.DataFrame(X).astype("Int64"),
    "sparse frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
}


@methods
@pytest.mark.parametrize("name", CONTAINERS)
def test_the_container_changes_no_bit(name, method):
    X = np.round(2 * inputs(200))
    y, given = wave(X), CONTAINERS[name](X)
    expected = getattr(quick(MLKRegressor), method)(X, y).predict(X)
    model = getattr(quick(MLKRegressor), method)(given, y.tolist())
    np.testing.assert_array_equal(model.predict(given), expected)


def test_a_sparse_matrix_is_made_dense_a_slice_at_a_time():
    X = sparse.random_array((10_000, 1000), density=0.002, format="csr", rng=0)
    model, y = quick(MLKRegressor), X.sum(axis=1)
    model.partial_fit(X[:10], y[:10]).predict(X[:10])
    tracemalloc.start()
    model.partial_fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(X.shape) / 5


def shop(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"size": rng.normal(size=rows), "colour": rng.choice(["red", "green", "blue"], rows)}
    )
    return frame, frame["size"] * frame["colour"].map({"red": 1, "green": -1, "blue": 0})


@methods
@pytest.mark.parametrize("dtype", ["object", "string", "category"])
def test_text_columns_are_categories(method, dtype):
    frame, y = shop()
    frame = frame.astype({"colour": dtype})
    model = getattr(MLKRegressor(random_state=0), method)(frame, y)
    assert model.categories_ == {1: ("blue", "green", "red")}
    assert list(model.feature_names_in_) == ["size", "colour"]
    assert model.score(*shop(seed=1)) > 0.85
    np.testing.assert_array_equal(model.predict(frame.to_numpy().tolist()), model.predict(frame))


def test_categories_go_by_their_value_and_not_by_their_code():
    frame, y = shop()
    model = quick(MLKRegressor).fit(frame.astype({"colour": "category"}), y)
    other = frame.astype({"colour": pd.CategoricalDtype(["red", "pink", "green", "blue"])})
    np.testing.assert_array_equal(model.predict(other), model.predict(frame))


def test_for_one_hot_inputs_an_unseen_category_is_missing_and_the_first_call_fixes_them():
    frame, y = shop()
    model = quick(MLKRegressor, hidden_layers=()).partial_fit(frame, y)
    with pytest.warns(UserWarning, match="'colour'.*CategoricalDtype"):
        model.partial_fit(frame.assign(colour="pink"), y)
    assert model.categories_ == {1: ("blue", "green", "red")}
    expected = model.predict(frame.assign(colour="pink"))
    for missing in (None, np.nan, pd.NA):
        np.testing.assert_array_equal(model.predict(frame.assign(colour=missing)), expected)


def test_a_categorical_column_declares_values_that_the_first_row_lacks():
    frame, y = shop(200)
    frame = frame.astype({"colour": "category"})
    whole = quick(MLKRegressor).partial_fit(frame, y)
    split = quick(MLKRegressor).partial_fit(frame[:1], y[:1]).partial_fit(frame[1:], y[1:])
    np.testing.assert_array_equal(split.predict(frame), whole.predict(frame))


@methods
def test_dates_and_flags_are_numbers(method):
    rng = np.random.default_rng(0)
    days, flag = rng.uniform(0, 6, 1500), rng.random(1500) < 0.5
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    frame = pd.DataFrame({"when": when, "zoned": when.tz_localize("Asia/Tokyo"), "flag": flag})
    frame = frame.astype({"flag": "boolean"})
    frame.iloc[3] = None
    y = np.sin(days) * flag
    assert getattr(MLKRegressor(random_state=0), method)(frame, y).score(frame, y) > 0.85


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["a", 1.5] * 600, "'odd' mixes text"),
        ([f"id{i % 1100}" for i in range(1200)], "'odd' has 1,100 categories"),
        ([1j] * 1200, "Complex"),
        ([1.0] * 1199 + [1e200], "row 1199, column 'odd'"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(column, message):
    with pytest.raises(ValueError, match=message):
        frame = pd.DataFrame({"x": 1.0, "odd": column})
        quick(MLKRegressor, hidden_layers=()).fit(frame, np.zeros(1200))


def test_text_in_a_column_of_numbers_is_refused_by_name():
    frame, y = shop(50)
    with pytest.raises(ValueError, match="'size' must hold numbers"):
        quick(MLKRegressor).fit(frame, y).predict(frame.assign(size="large"))


@methods
@pytest.mark.parametrize("kind", KINDS)
def test_empty_and_constant_columns_do_no_harm(kind, method):
    X, y = problem(kind, 2000)
    X = np.column_stack([X, np.full((len(X), 3), [np.nan, 0.1, 1e140])])
    assert skill(kind, getattr(kind(random_state=0), method)(X, y).predict(X), y) > 0.75


@methods
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_columns_units_do_not_matter(kind, method, unit):
    X, y = problem(kind, 100)
    plain, scaled = (outputs(getattr(quick(kind), method)(Z, y), Z) for Z in (X, unit * X))
    np.testing.assert_allclose(scaled, plain, atol=0.01)


@methods
@pytest.mark.parametrize("kind", KINDS)
def test_a_few_telling_columns_among_many(kind, method):
    X = inputs(5000, 100)
    y = X[:, 50] + X[:, 99]
    y = y > 0 if kind is MLKClassifier else y
    model = getattr(kind(random_state=0), method)(X[:4000], y[:4000])
    assert skill(kind, model.predict(X[4000:]), y[4000:]) > 0.7


@pytest.mark.parametrize("kind", KINDS)
def test_no_rows_give_no_outputs_and_change_nothing(kind):
    X, y = problem(kind, 50)
    with pytest.raises(ValueError, match="0 sample"):
        quick(kind).partial_fit(X[:0], y[:0])
    model = quick(kind).partial_fit(X, y)
    assert model.predict(X[:0]).shape == model.predict_then_fit(X[:0], y[:0]).shape == (0,)
    assert model.n_samples_seen_ == 50
