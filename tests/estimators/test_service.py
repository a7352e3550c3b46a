"""A live service: what was served is found again, and only that is evidence."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, assert_same_weights, checkpointed, inputs, outputs, problem, quick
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
        answers.append(outputs(model, X[part]))
        waiting = rng.permutation([*waiting, *part[rng.random(len(part)) < 0.8]]).tolist()
        if due := [waiting.pop() for _ in range(len(waiting) // 3)]:
            model.partial_fit(X[due], y[due])
            learned += due
    assert_reports(model, np.concatenate(answers)[learned], y[learned])
    assert_same_weights(model, started(kind).partial_fit(X[learned], y[learned]))


def test_a_row_is_found_although_its_category_was_unseen_when_it_was_served():
    X, y = problem(MLKRegressor, 400)
    frame = pd.DataFrame({"x": X[:, 0], "id": [f"u{row // 2}" for row in range(400)]})
    model = quick(MLKRegressor).partial_fit(frame[:100], y[:100])
    answers = model.predict(frame[100:])
    for row, target in zip(frame[100:].to_dict("records"), y[100:], strict=True):
        model.learn_one(row, target)
    assert_reports(model, answers, y[100:])


def test_equal_rows_get_their_answers_in_order_and_other_ways_of_asking_add_none():
    X, y = np.arange(900.0)[:, None] % 3, np.arange(900) // 40 % 2 + 0.0
    model, answers = quick(MLKRegressor).partial_fit(X[:100], y[:100]), []
    for start in range(100, 900, 10):
        answers.extend(model.predict(X[start : start + 10]))
        model.predict_interval(X[start : start + 10])
        if start >= 150:
            model.partial_fit(X[start - 50 : start - 40], y[start - 50 : start - 40])
    assert_reports(model, np.array(answers[:-50]), y[100:-50])


def test_some_answers_outlast_a_delay_longer_than_their_memory(monkeypatch):
    monkeypatch.setattr(served, "MOST_WAITING", 256)
    model, (X, y) = started(MLKRegressor), problem(MLKRegressor, 4000)
    model.predict_then_fit(X, y, delay=600)
    report = model.stream_report_
    assert 200 < report["served_rows"] < 3000
    assert report["mean_delay"] > 500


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
def test_rows_that_come_again_are_no_evidence(method):
    X, y = problem(MLKRegressor)
    model = getattr(quick(MLKRegressor), method)(X, y)
    errors, order = model._model.intervals.recorded, np.random.default_rng(0).permutation(600)
    model.predict_then_fit(X[order], y[order])
    report = model.stream_report_
    assert (report["served_rows"], report["repeated_rows"]) == (0, 600)
    assert model._model.intervals.recorded == errors


def test_a_short_call_claims_no_delay_that_it_cannot_give():
    model, (X, y) = started(MLKRegressor), problem(MLKRegressor, 10)
    with pytest.warns(UserWarning, match="10 rows cannot delay a label by 200"):
        model.predict_then_fit(X, y, delay=200)
    assert model.stream_report_["mean_delay"] == 4.5


def test_levels_add_nothing_after_a_backfill_and_much_after_instant_labels():
    X, y = wandering(5000)
    backfilled, serving = quick(MLKRegressor).partial_fit(X, y), quick(MLKRegressor)
    assert "never served" in str(backfilled.stream_report_)
    plain = backfilled.network_.predict(backfilled.scale(X))[:, 0]
    assert np.corrcoef(backfilled.predict(X), plain)[0, 1] > 1 - 1e-9
    assert not backfilled._model.levels.gains.any()
    assert np.std((serving.predict_then_fit(X, y) - y)[1000:]) < np.std(y - X[:, 0]) / 2


def test_the_gains_suit_the_real_delay():
    X, y = wandering(12_000)
    gains = {}
    for delay in (0, 300):
        model = quick(MLKRegressor)
        model.predict_then_fit(X, y, delay=delay)
        gains[delay] = model._model.levels.gains
        assert gains[delay].min() >= 0 and gains[delay].sum() <= 1 + 1e-9
    assert gains[0][0] > 0.7 and gains[300][0] < 0.1  # those of the last error


@both
def test_a_checkpoint_keeps_the_answers_that_wait(kind, tmp_path):
    model, (X, y) = started(kind), problem(kind, 900)
    outputs(model, X[:300])
    model.partial_fit(X[:100], y[:100])
    outputs(model, X[200:])
    loaded = checkpointed(model, tmp_path)
    for each in (model, loaded):
        each.partial_fit(X[100:], y[100:])
    assert loaded.stream_report_ == model.stream_report_
    np.testing.assert_array_equal(outputs(loaded, X), outputs(model, X))


def test_threads_that_predict_change_no_weight():
    model, (X, y) = started(MLKRegressor), problem(MLKRegressor, 3000)
    with ThreadPoolExecutor(3) as pool:
        asking = [pool.submit(model.predict, part) for part in np.split(X, 100)]
        for part in np.split(np.arange(3000), 100):
            model.partial_fit(X[part], y[part])
    assert all(np.isfinite(each.result()).all() for each in asking)
    assert_same_weights(model, started(MLKRegressor).partial_fit(X, y))


def test_one_rows_interval_is_that_of_a_batch():
    model, X = started(MLKRegressor), inputs(1)
    assert model.predict_interval_one(X[0]) == tuple(model.predict_interval(X)[0])


@pytest.mark.parametrize("run", [300, 1500])
def test_a_machine_that_is_switched_on_and_off_is_learned(run):
    X, is_on = inputs(30_000, 2), np.arange(30_000) // run % 2
    X, y = np.column_stack([X, is_on]), X[:, 0] + 80 * is_on
    model = MLKRegressor(random_state=0).partial_fit(X, y)
    assert np.sqrt(np.mean((model.predict(X) - y) ** 2)) < 3
