"""`learn_one`, `predict_one` and single-row arrays give the bits of one large call."""

import copy

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, assert_same_model, outputs, problem, quick

from kerceptron import MLKClassifier, MLKRegressor


def table(kind, rows):
    X, y = problem(kind, rows)
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
    frame["town"] = [f"town {int(3 * x)}" for x in X[:, 3]]
    frame["when"] = pd.Timestamp("2024-05-01") + pd.to_timedelta(np.arange(rows), "h")
    frame.loc[::9, "b"] = np.nan
    return frame, y


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("kind", KINDS)
def test_dicts_and_sequences_learn_as_a_frame_does(kind, method):
    frame, y = table(kind, 300)
    whole = getattr(quick(kind), method)(frame[:100], y[:100])
    by_dict, by_list = (copy.deepcopy(whole) for _ in range(2))
    weights = np.linspace(0.5, 2, 200)
    whole.partial_fit(frame[100:], y[100:], sample_weight=weights)
    for row, target, weight in zip(frame[100:].to_dict("records"), y[100:], weights, strict=True):
        by_list.learn_one(list(row.values()), target, weight)
        by_dict.learn_one(
            {key: row[key] for key in sorted(row) if row[key] == row[key]}, target, weight
        )
    np.testing.assert_array_equal(outputs(by_list, frame), outputs(whole, frame))
    assert_same_model(by_dict, whole, frame, y)


@pytest.mark.parametrize("kind", KINDS)
def test_one_prediction_is_plain_and_equals_that_of_a_batch(kind):
    frame, y = table(kind, 200)
    model, rows = quick(kind).partial_fit(frame, y), frame.to_dict("records")
    found = [model.predict_one(row) for row in rows]
    assert found == model.predict(frame).tolist()
    assert {type(each) for each in found} == {int if kind is MLKClassifier else float}
    np.testing.assert_array_equal(model.predict(frame[7:8]), found[7:8])
    if kind is MLKClassifier:
        wanted = [dict(enumerate(each)) for each in model.predict_proba(frame).tolist()]
        assert [model.predict_proba_one(row) for row in rows] == wanted


FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(np.int16),
    "strided": np.asfortranarray,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_an_array_row_of_any_dtype_or_layout(kind, form):
    X, y = problem(kind, 120)
    X = np.round(10 * X)
    model, rows = quick(kind), form(X)
    for i in range(len(X)):
        model.partial_fit(rows[i : i + 1], y[i : i + 1])
    np.testing.assert_array_equal(outputs(model, rows[5:6]), outputs(model, X)[5:6])
    assert_same_model(model, quick(kind).partial_fit(X, y), X, y)


@pytest.mark.parametrize(
    ("change", "y", "w"),
    [({"a": np.inf}, 1, 1), ({"a": "red"}, 1, 1), ({}, None, 1), ({}, np.nan, 1), ({}, 1, -1)],
)
def test_a_bad_row_changes_nothing(change, y, w):
    frame, targets = table(MLKRegressor, 50)
    model = quick(MLKRegressor).partial_fit(frame, targets)
    saved = copy.deepcopy(model)
    with pytest.raises(ValueError):
        model.learn_one(frame.iloc[1].to_dict() | {"town": "new"} | change, y, w)
    assert model.categories_ == saved.categories_
    assert_same_model(model, saved, frame, targets)


def test_keys_that_follow_an_empty_first_row_reach_the_kernel():
    X, y = problem(MLKClassifier, 3000)
    model = MLKClassifier(budget=64, random_state=0)
    model.learn_one({}, 0)
    rows = [{"a": a, "b": b} for a, b, *_ in X.tolist()]
    for row, label in zip(rows[:2500], y, strict=False):
        model.learn_one(row, label)
    assert np.mean([model.predict_one(row) for row in rows[2500:]] == y[2500:]) > 0.85


@pytest.mark.parametrize("kind", KINDS)
def test_a_service_of_single_rows_equals_one_of_batches(kind):
    """Past its first rows, with known and new categories and gaps, and its labels late."""
    frame, y = table(kind, 1500)
    frame = frame.drop(columns="when")
    frame.loc[1400::20, "town"] = "new"
    singly, in_batches = (quick(kind).partial_fit(frame[:1100], y[:1100]) for _ in range(2))
    rows = frame.to_dict("records")
    for start in range(1100, 1500, 100):
        part = slice(start, start + 100)
        served = [singly.predict_one(row) for row in rows[part]]
        assert served == in_batches.predict(frame[part]).tolist()
        for row, target in zip(rows[part], y[part].tolist(), strict=True):
            singly.learn_one(row, target)
        in_batches.partial_fit(frame[part], y[part])
    assert singly.stream_report_ == in_batches.stream_report_
    assert_same_model(singly, in_batches, frame, y)
