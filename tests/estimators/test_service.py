"""A live service: what it is told was served, and the delay of its labels."""

import copy

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, assert_same_weights, inputs, outputs, problem, quick
from scipy.signal import lfilter
from sklearn import metrics

from kerceptron import MLKClassifier, MLKRegressor

both = pytest.mark.parametrize("kind", KINDS)


def started(kind):
    return quick(kind).partial_fit(*problem(kind, 500, seed=9))


def assert_reports(model, answers, y):
    report = model.stream_report_
    assert report["served_rows"] == report["lifetime_rows"] == len(y)
    if np.ndim(answers) == 1:
        assert report["lifetime"]["rmse"] == pytest.approx(np.sqrt(np.mean((answers - y) ** 2)))
    else:
        loss = metrics.log_loss(y, answers)
        assert report["lifetime"]["log_loss"] == pytest.approx(loss, abs=1e-3)


def wandering(rows):
    X = inputs(rows)
    return X, X[:, 0] + lfilter([0.3], [1, -0.95], inputs(rows, 1, seed=1)[:, 0])


@both
@pytest.mark.parametrize("seed", range(3))
def test_labels_come_late_out_of_order_in_any_batches_or_never(kind, seed):
    rng, (X, y) = np.random.default_rng(seed), problem(kind, 1200)
    model, answers, waiting, learned = started(kind), [], [], []
    for part in np.split(np.arange(len(y)), np.sort(rng.choice(range(1, 1200), 60, False))):
        answers.extend(outputs(model, X[part]))
        waiting = rng.permutation([*waiting, *part[rng.random(len(part)) < 0.8]]).tolist()
        if due := [waiting.pop() for _ in range(len(waiting) // 3)]:
            model.partial_fit(X[due], y[due], served=np.array(answers)[due])
            learned += due
    assert_reports(model, np.array(answers)[learned], y[learned])
    assert_same_weights(model, started(kind).partial_fit(X[learned], y[learned]))


def test_a_few_told_answers_do_not_freeze_the_intervals():
    X, noise = inputs(12_000), inputs(12_000, 1, seed=1)[:, 0]
    y = X[:, 0] + noise * np.where(np.arange(12_000) < 5000, 0.1, 1)
    told = np.where(np.arange(10_000) % 1000 == 0, X[:10_000, 0], np.nan)
    model = quick(MLKRegressor).partial_fit(X[:10_000], y[:10_000], served=told)
    low, high = model.predict_interval(X[10_000:]).T
    assert np.mean((low < y[10_000:]) & (y[10_000:] < high)) == pytest.approx(0.9, abs=0.04)


def test_intervals_are_wider_for_a_key_of_which_little_is_known():
    rng = np.random.default_rng(0)
    ids = np.append(rng.integers(200, size=8000), np.arange(200, 700))
    X, y = (
        pd.DataFrame({"id": [f"c{k}" for k in ids], "x": inputs(8500)[:, 0]}),
        rng.normal(size=700),
    )
    y = y[ids] + rng.normal(0, 0.2, 8500)
    low, high = quick(MLKRegressor).partial_fit(X[:8000], y[:8000]).predict_interval(X[7500:]).T
    assert (high - low)[500:].mean() > 2 * (high - low)[:500].mean()
    assert np.mean((low[500:] < y[8000:]) & (y[8000:] < high[500:])) > 0.8


@both
def test_a_trainer_is_told_what_a_replica_served(kind):
    trainer, (X, y) = started(kind), problem(kind, 300)
    answers = outputs(copy.deepcopy(trainer), X)
    told = answers.copy()
    told[::3] = np.nan
    trainer.partial_fit(X[:200], y[:200], served=told[:200])
    for row in range(200, 300):
        one = dict(enumerate(told[row])) if kind is MLKClassifier else told[row]
        trainer.learn_one(X[row], y[row], served=one)
    is_told = np.arange(300) % 3 > 0
    assert_reports(trainer, answers[is_told], y[is_told])


@pytest.mark.parametrize(
    ("kind", "told", "message"),
    [
        (MLKRegressor, [1.0, 2.0], "3 rows"),
        (MLKRegressor, [1.0, np.inf, 2.0], "row 1"),
        (MLKClassifier, [0, 1, 1], "probabilities"),
        (MLKClassifier, [[0, 1], [0, 1], [-1, 2]], "row 2"),
    ],
)
def test_bad_answers_are_refused_before_any_row(kind, told, message):
    model = started(kind)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*problem(kind, 3), served=told)
    assert model.n_samples_seen_ == 500


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_rows_that_come_again_do_not_calibrate_the_intervals(method):
    X, y = problem(MLKRegressor)
    model = getattr(quick(MLKRegressor), method)(X, y)
    errors, order = model._model.intervals.recorded, np.random.default_rng(0).permutation(600)
    assert (
        model.partial_fit(X[order], y[order])._model.intervals.recorded <= errors + 1
    )  # the first row


def test_a_short_call_claims_no_delay_that_it_cannot_give():
    model, (X, y) = started(MLKRegressor), problem(MLKRegressor, 10)
    with pytest.warns(UserWarning, match="10 rows cannot delay a label by 200"):
        model.predict_then_fit(X, y, delay=200)
    assert model.stream_report_["mean_delay"] == 4.5


def test_the_report_says_when_it_knows_of_no_answer():
    report = started(MLKRegressor).stream_report_
    assert report["served_rows"] == 0 and "Late labels would do worse" in str(report)


def test_the_gains_suit_the_models_delay_which_may_change():
    X, y = wandering(12_000)
    gains = {}
    for delay in (0, 300, None):
        model = quick(MLKRegressor, delay=delay).partial_fit(X, y)
        gains[delay] = model._model.levels.gains
        assert gains[delay].min() >= 0 and gains[delay].sum() <= 1 + 1e-9
    assert gains[0][0] > 0.7 and max(gains[300][0], gains[None][0]) < 0.1  # of the last error
    answers = model.set_params(delay=0).predict_then_fit(X[:3000], y[:3000])
    assert np.std((answers - y[:3000])[1000:]) < np.std(y - X[:, 0]) / 2


@pytest.mark.parametrize("delay", [-1, 1.5, "late"])
def test_a_bad_delay_is_refused_and_the_model_stays(delay):
    model = started(MLKRegressor).set_params(delay=delay)
    with pytest.raises((ValueError, TypeError), match="delay"):
        model.partial_fit(*problem(MLKRegressor, 3))
    assert model.n_samples_seen_ == 500


def test_one_rows_interval_is_that_of_a_batch():
    model, X = started(MLKRegressor), inputs(1)
    assert model.predict_interval_one(X[0]) == tuple(model.predict_interval(X)[0])


@pytest.mark.parametrize("run", [300, 1500])
def test_a_machine_that_is_switched_on_and_off_is_learned(run):
    X, is_on = inputs(30_000, 2), np.arange(30_000) // run % 2
    X, y = np.column_stack([X, is_on]), X[:, 0] + 80 * is_on
    model = MLKRegressor(random_state=0).partial_fit(X, y)
    assert np.sqrt(np.mean((model.predict(X) - y) ** 2)) < 3
