"""Backtests, reports, intervals, novelty and export, against what Python gives."""

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerceptron
from kerceptron import MLKRegressor, RBFRegressor
from kerceptron._cli.readers import sources


@pytest.mark.parametrize("delay", [0, 40, 700])
@pytest.mark.parametrize("source", ["waves.csv", "-", "waves.csv --checkpoint-every 130"])
def test_a_delay_spans_the_whole_file(run, waves, monkeypatch, source, delay):
    monkeypatch.setattr(sources, "PIECE_BYTES", 4000)
    result = run(f"train {source} --model m.npz --budget 16 --delay {delay}", stdin="waves.csv")
    X, model = waves[["a", "b"]], MLKRegressor(budget=16, delay=delay, random_state=0)
    errors = (model.predict_then_fit(X, waves["y"], delay=delay) - waves["y"])[delay + 1 :]
    assert f"RMSE {np.sqrt(np.mean(errors**2)):.5g} over {len(errors):,} rows" in result.out
    assert repr(model.stream_report_) in result.out
    assert_array_equal(kerceptron.load("m.npz").predict(X), model.predict(X))


def test_a_model_no_better_than_the_baseline_gets_one_warning(run, waves):
    assert "baseline" not in run("train waves.csv --model m.npz --passes 1").err
    waves.assign(y=np.random.default_rng(0).normal(size=1500)).to_csv("noise.csv", index=False)
    for line in "train noise.csv --model m.npz --passes 1", "inspect m.npz":
        result = run(line)
        assert result.err.count("no better than the baseline") == 1
        assert "what was served" in result.out


def test_inspect_lists_the_columns_by_importance(run, homes):
    run("train homes.csv --model m.npz --passes 3")
    shares = kerceptron.load("m.npz").feature_importances_
    assert (
        f"importances   'area' {shares[1]:.1%}, 'town' {shares[0]:.1%}" in run("inspect m.npz").out
    )


def test_intervals_and_novelty_are_columns(run, waves):
    run("train waves.csv --model m.npz --passes 1")
    table = run("predict waves.csv --model m.npz --interval 0.8 --novelty --id a").table
    model, X = kerceptron.load("m.npz"), waves[["a", "b"]]
    assert list(table) == ["prediction", "lower", "upper", "novelty", "a"]
    assert_array_equal(table[["lower", "upper"]], model.predict_interval(X, coverage=0.8))
    assert_array_equal(table["novelty"], model.novelty(X))


def test_an_explanation_is_a_column_for_each_input(run, waves):
    run("train waves.csv --model m.npz --passes 1")
    table = run("predict waves.csv --model m.npz --explain --id a").table
    assert list(table) == ["prediction", "share_a", "share_b", "base", "a"]
    assert_array_equal(table.iloc[:, 1:4], kerceptron.load("m.npz").explain(waves[["a", "b"]]))
    assert_allclose(table.iloc[:, 1:4].sum(axis=1), table["prediction"])

    X, labels = waves[["a", "b"]].to_numpy(), np.array(list("xyz") * 500)
    (model := kerceptron.MLKClassifier(budget=8, max_iter=1).fit(X, labels)).save("m.npz")
    waves[["a", "b"]].to_csv("inputs.csv", index=False)
    table = run("predict inputs.csv --model m.npz --explain").table
    assert_array_equal(table["share_column2_x"], model.explain(X)[:, 1, 0])
    assert list(table)[-1] == "base_z"


def test_what_a_model_does_not_offer_is_refused(run, refused, waves):
    RBFRegressor(n_centers=5).fit(waves[["a", "b"]], waves["y"]).save("rbf.npz")
    run("train waves.csv --model m.npz --passes 1")
    assert "MLKRegressor" in refused("predict waves.csv --model rbf.npz --interval 0.9")
    assert "MLK estimator" in refused("predict waves.csv --model rbf.npz --novelty")
    assert "MLK estimator" in refused("predict waves.csv --model rbf.npz --explain")
    assert "coverage" in refused("predict waves.csv --model m.npz --interval 90")
    assert "overwrite" in refused("export m.npz --onnx m.npz")


def test_an_exported_model_predicts_the_same(run, waves):
    run("train waves.csv --model m.npz --passes 1")
    run("export m.npz --onnx m.onnx")
    feed = {name: waves[[name]].to_numpy() for name in "ab"}
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, feed)
    assert_allclose(found, kerceptron.load("m.npz").predict(waves[["a", "b"]]), atol=1e-4)
