"""The replay buffer, against a plain queue, and what rehearsal gives."""

import copy
from collections import deque

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, assert_same_model, inputs, problem, quick, skill, wave
from scipy import sparse

from kerceptron import MLKRegressor
from kerceptron._model import ring

both = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def small_buffer(monkeypatch):
    monkeypatch.setattr(ring, "MOST_ROWS", 50)
    monkeypatch.setattr(ring, "MOST_ENTRIES", 200)


def sparse_rows(count):
    rng = np.random.default_rng(0)
    density = rng.choice([0, 0.005, 0.03, 0.2], (count, 1), p=[0.3, 0.4, 0.25, 0.05])
    X = rng.normal(size=(count, 400)) * (rng.random((count, 400)) < density)
    return sparse.csr_array(X), X[:, :100].sum(axis=1) + rng.normal(size=count)


def kept(model):
    return model._model.ring.state()


def test_it_holds_the_latest_rows_that_have_a_weight(small_buffer):
    X, y = problem(MLKRegressor, 170)
    weights = np.arange(170) % 3 > 0
    rows = kept(quick(MLKRegressor).partial_fit(X, y, weights))["rows"]
    np.testing.assert_array_equal(rows[:, :6], np.column_stack([X, weights, y])[weights][-50:])


def test_sparse_rows_leave_when_their_entries_need_the_room(small_buffer):
    X, y = sparse_rows(190)
    model, queue = quick(MLKRegressor).partial_fit(X[:2], y[:2]), deque(maxlen=50)
    queue.extend(X[[r]] for r in range(2) if X[[r]].nnz <= 50)
    for r in range(len(y)):
        model.partial_fit(X[[r]], y[[r]])
        if X[[r]].nnz <= 50:
            queue.append(X[[r]])
        while sum(row.nnz for row in queue) > 200:
            queue.popleft()
        expected = sparse.vstack(queue, "csr") if queue else X[:0]
        state = kept(model)
        np.testing.assert_array_equal(state["sizes"], np.diff(expected.indptr))
        np.testing.assert_array_equal(state["keys"], expected.indices)
        np.testing.assert_array_equal(state["values"], expected.data)


@pytest.mark.parametrize("rate", [0.4, 2])
@pytest.mark.parametrize("rows", [problem(MLKRegressor), sparse_rows(600)], ids=["dense", "sparse"])
def test_cuts_and_saves_change_no_bit(small_buffer, rows, rate):
    X, y = rows
    whole, pieces = (
        quick(MLKRegressor, replay=rate).partial_fit(X, y),
        quick(MLKRegressor, replay=rate),
    )
    for part in np.split(np.arange(len(y)), [1, 2, 49, 50, 51, 130, 131, 400]):
        pieces = copy.deepcopy(pieces.partial_fit(X[part], y[part]))
    assert pieces.n_samples_seen_ == len(y)
    np.testing.assert_array_equal(pieces.novelty(X), whole.novelty(X))
    np.testing.assert_array_equal(pieces.predict_interval(X), whole.predict_interval(X))
    assert_same_model(pieces, whole, X, y)


def test_rehearsal_keeps_what_the_latest_rows_do_not_show():
    X = inputs(12_000, 2)
    X = X[np.argsort(np.arctan2(*X.T) + 7 * (np.arange(len(X)) // 6000))]  # two turns of a circle
    new = inputs(2000, 2, seed=1)
    errors = [
        np.std(quick(MLKRegressor, replay=rate).partial_fit(X, wave(X)).predict(new) - wave(new))
        for rate in ("auto", 0)
    ]
    assert errors[0] < 0.7 * errors[1]


@both
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_old_rows_do_not_hold_the_model_back_after_a_change(kind, method):
    model = getattr(quick(kind, budget=64), method)(*problem(kind, 20_000))
    X, y = problem(kind, 2000, seed=1)
    assert skill(kind, model.predict_then_fit(X, 1 - y)[-500:], 1 - y[-500:]) > 0.7


def test_the_buffer_forgets_the_categories_that_were_evicted():
    ids = [f"id{row // 3}" for row in range(900)]
    X, y = problem(MLKRegressor, 900)
    frame = pd.DataFrame({"x": X[:, 0], "id": ids})
    whole, pieces = (quick(MLKRegressor, max_categories=32) for _ in range(2))
    whole.partial_fit(frame, y)
    for start in range(0, 900, 50):
        pieces.partial_fit(frame[start : start + 50], y[start : start + 50])
    values = pieces._model.schema.dense[1].vocabulary.values
    codes = kept(pieces)["rows"][:, 1] // 1
    held = [
        (values[int(code)], name)
        for code, name in zip(codes[::-1], ids[::-1], strict=False)
        if code >= 0
    ]
    assert 0 < len(held) <= 3 * 32
    assert all(found == name for found, name in held)
    assert_same_model(pieces, whole, frame, y)
