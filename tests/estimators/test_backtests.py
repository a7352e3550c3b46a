"""`predict_then_fit(delay=)`, and `stream_report_`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from problems import (
    KINDS,
    assert_same_model,
    assert_same_weights,
    inputs,
    outputs,
    problem,
    quick,
    wave,
)
from sklearn import metrics

from kerceptron import MLKClassifier, MLKRegressor
from kerceptron._model import Backtest

both = pytest.mark.parametrize("kind", KINDS)
METHODS = {MLKClassifier: "predict_proba", MLKRegressor: "predict"}


def started(kind, **parameters):
    return quick(kind, **parameters).partial_fit(*problem(kind, 100, seed=9))


@both
@pytest.mark.parametrize("delay", [1, 7, 200])
@pytest.mark.filterwarnings("ignore:a call of")
def test_a_row_is_predicted_by_the_model_of_delay_rows_earlier(kind, delay):
    X, y = problem(kind, 80)
    late, stepwise = started(kind), started(kind)
    found, expected = late.predict_then_fit(X, y, delay=delay, method=METHODS[kind]), []
    for row in range(len(y)):
        expected.append(outputs(stepwise, X[[row]])[0])
        if row >= delay:
            stepwise.partial_fit(X[[row - delay]], y[[row - delay]])
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert_same_weights(late, started(kind).partial_fit(X, y))


def test_a_late_label_is_unknown_until_it_arrives():
    X, y = inputs(60), np.where(np.arange(60) < 30, "old", "new")
    found = quick(MLKClassifier).predict_then_fit(X, y, delay=10, method="predict_proba")
    np.testing.assert_array_equal(found[:11], 0.5)
    np.testing.assert_array_equal(found[11:41, 0], 0)
    assert (found[41:, 0] > 0).all()


@both
@pytest.mark.parametrize("size", [3, 50])
def test_a_delay_can_span_batches(kind, size):
    X, y = problem(kind, 300)
    y = y + (np.arange(300) > 140)
    whole, batched, late, pieces = quick(kind), quick(kind), Backtest(20), []
    expected = whole.predict_then_fit(X, y, delay=20)
    for start in range(0, 300, size):
        part = slice(start - len(late.waiting), start + size)
        late.more = part.stop < 300
        pieces.append(batched._learner.backtest(X[part], y[part], None, late, chances=False))
    np.testing.assert_array_equal(np.concatenate(pieces), expected)
    assert dict(batched.stream_report_["lifetime"]) == dict(whole.stream_report_["lifetime"])
    assert_same_model(batched, whole, X, y)


@pytest.mark.parametrize("delay", [-1, 1.5, None])
def test_a_bad_delay_is_refused_before_any_row(delay):
    model = quick(MLKRegressor)
    with pytest.raises((ValueError, TypeError), match="delay"):
        model.predict_then_fit(*problem(MLKRegressor), delay=delay)
    assert not hasattr(model, "network_")


@pytest.mark.parametrize("delay", [0, 40])
def test_a_regressors_report_scores_what_it_predicted(delay):
    X, y = problem(MLKRegressor, 2200)
    y = 1000 + 50 * y
    model = quick(MLKRegressor)
    errors = (model.predict_then_fit(X, y, delay=delay) - y)[delay + 1 :]
    report = model.stream_report_
    assert report["lifetime_rows"] == len(errors)
    assert 500 <= report["recent_rows"] < 1000
    for span, scored in [("lifetime", errors), ("recent", errors[-report["recent_rows"] :])]:
        expected = {"rmse": np.sqrt(np.mean(scored**2)), "mae": np.abs(scored).mean()}
        assert report[span] == pytest.approx(expected)
    assert report["lifetime_baseline"]["rmse"] == pytest.approx(y.std(), rel=0.05)
    assert report.beats_baseline
    assert report["served_rows"] == len(errors)
    assert report["mean_delay"] == pytest.approx(delay, rel=0.02)


@pytest.mark.parametrize("rarity", [0.0, 2.0])
def test_a_classifiers_report_agrees_with_scikit_learn(rarity):
    X = inputs(6000)
    y = X[:, 0] + inputs(6000, 1, seed=1)[:, 0] > rarity * 1.5
    y[:2] = True, False
    model = quick(MLKClassifier)
    chances = model.predict_then_fit(X, y, method="predict_proba")[1:, 1]
    report, y = model.stream_report_, y[1:]
    expected = {
        "log_loss": metrics.log_loss(y, chances.clip(1e-7, 1 - 1e-7)),
        "accuracy": metrics.accuracy_score(y, chances > 0.5),
        "auc": metrics.roc_auc_score(y, chances),
    }
    assert report["lifetime"] == pytest.approx(expected, abs=1e-3)
    constant = {"log_loss": metrics.log_loss(y, np.full(len(y), y.mean())), "auc": 0.5}
    constant["accuracy"] = max(y.mean(), 1 - y.mean())
    assert report["lifetime_baseline"] == pytest.approx(constant, abs=0.02)


def test_several_labels_are_scored_cell_by_cell():
    X = inputs(1500)
    model = quick(MLKClassifier)
    right = model.predict_then_fit(X, X[:, :3] > 0) == (X[:, :3] > 0)
    assert model.stream_report_["lifetime"]["accuracy"] == pytest.approx(right[1:].mean())


def test_a_model_of_noise_does_not_beat_the_baseline():
    model = quick(MLKRegressor).partial_fit(inputs(50), inputs(50, 1, seed=1)[:, 0])
    assert model.stream_report_.beats_baseline is None
    model.partial_fit(inputs(3000, seed=2), inputs(3000, 1, seed=3)[:, 0])
    assert model.stream_report_.beats_baseline is False


def test_the_report_counts_gaps_unseen_categories_and_outliers():
    X, y = problem(MLKRegressor, 1000)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=["u", "v"] * 500)
    model = quick(MLKRegressor).partial_fit(frame[:900], y[:900])
    before = model.stream_report_
    frame.loc[[910, 911, 912], "a"] = np.nan
    frame.loc[[920, 921], "kind"] = ["w", "x"]
    frame.loc[930, "b"] = y[980] = 1e6
    after = model.partial_fit(frame[900:], y[900:]).stream_report_
    counts = ("missing_values", "unseen_categories", "limited_outliers")
    assert [after[name] - before[name] for name in counts] == [3, 2, 2]


def test_drift_is_noticed_where_it_happens_and_nowhere_else():
    X = inputs(30_000)
    y = wave(X) * np.where(np.arange(30_000) < 20_000, 1, -1) + inputs(30_000, 1, seed=1)[:, 0] / 5
    (row,) = quick(MLKRegressor).partial_fit(X, y).stream_report_["drift_rows"]
    assert 20_000 < row < 20_700


@both
def test_the_report_is_saved_and_is_empty_after_fit(kind):
    X, y = problem(kind)
    model = quick(kind).fit(X, y)
    assert "No row has been scored" in str(model.stream_report_)
    model.partial_fit(*problem(kind, seed=1))
    assert pickle.loads(pickle.dumps(model)).stream_report_ == model.stream_report_
    assert model.stream_report_["lifetime_rows"] == len(y)
