import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import kerceptron
from kerceptron import MLKClassifier, MLKRegressor
from kerceptron._cli import passes


def figure(text, name):
    return float(re.search(rf"{name} error: (?:RMSE )?([\d.]+)", text)[1])


def predictions(frame, path="m.npz"):
    return kerceptron.load(path).predict(frame[["a", "b"]])


def test_the_errors_are_those_that_python_computes(run, waves):
    waves[:300].iloc[:, ::-1].to_csv("test.csv", index=False)
    out = run("train waves.csv --model m.npz --keep-order --budget 32 --test test.csv").out
    X, y, model = waves[["a", "b"]], waves["y"], MLKRegressor(budget=32, random_state=0)
    before = model.predict_then_fit(X, y)
    running = np.sqrt(np.mean((before - y)[1:] ** 2))
    assert figure(out, "predict-then-learn") == pytest.approx(running, 1e-4)
    tested = np.sqrt(np.mean((model.predict(X) - y)[:300] ** 2))
    assert figure(out, "test") == pytest.approx(tested, 1e-4)


def test_a_small_file_is_finished_by_a_better_fit(run, waves):
    line = "train waves.csv --model m.npz --test waves.csv"
    assert figure(run(line).out, "test") < 0.7 * figure(run(f"{line} --passes 1").out, "test")
    run(f"{line} --passes 3")
    assert kerceptron.load("m.npz").n_iter_ == 3


def test_a_large_file_is_streamed_at_every_pass_from_a_fit_to_its_start(run, waves, monkeypatch):
    monkeypatch.setattr(passes, "SMALL_ROWS", 1000)
    for flags, rows in ("", 1500), ("--passes 3", 4500):
        run(f"train waves.csv --model m.npz --budget 16 {flags}")
        model = kerceptron.load("m.npz")
        assert model.n_samples_seen_ == rows
        assert model.n_iter_ > 3


def test_the_seed_decides_the_model(run, waves):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        run(f"train waves.csv --passes 1 --model {name} --seed {seed}")
    assert_array_equal(predictions(waves, "a"), predictions(waves, "b"))
    assert not np.array_equal(predictions(waves, "a"), predictions(waves, "c"))


def test_a_sorted_file_is_shuffled_or_warned_of(run, waves):
    noise = np.random.default_rng(0).normal(size=len(waves))
    waves.assign(y=waves["a"] + noise > 0).sort_values("y").to_csv("sorted.csv", index=False)
    line = "train --model m.npz --passes 1 --test sorted.csv"
    shuffled, kept = run(line, "sorted.csv"), run(line, "sorted.csv", "--keep-order")
    assert figure(shuffled.out, "test") < 30 < 35 < figure(kept.out, "test")
    assert "looks sorted" not in shuffled.err
    assert "looks sorted" in kept.err
    assert "looks sorted" in run(line, "-", stdin="sorted.csv").err
    waves.sort_values("y").to_csv("sorted.csv", index=False)
    assert "looks sorted" in run("train - --model m.npz", stdin="sorted.csv").err
    assert "looks sorted" not in run("train - --model m.npz", stdin="waves.csv").err


@pytest.mark.parametrize(
    ("target", "flags", "classes"),
    [
        (["no", "yes"], "", ["no", "yes"]),
        (["<=50K", ">50K"], "", ["<=50K", ">50K"]),
        (["+1", "-1", "1.0"], "", [-1, 1]),
        (range(26), "", list(range(26))),
        (range(0, 260, 10), "", None),
        ([0.5, 1.5], "", None),
        ([0.5, 1.5], "--task classification", ["0.5", "1.5"]),
        ([0, 1], "--task regression", None),
    ],
)
def test_the_task_is_worked_out_and_said(run, target, flags, classes):
    y = np.resize(np.array(target), 260)
    pd.DataFrame({"x": np.linspace(0, 1, 260), "y": y}).to_csv("t.csv", index=False)
    said = run(f"train t.csv --model m.npz --passes 1 {flags}").err
    model = kerceptron.load("m.npz")
    assert said.startswith("regression" if classes is None else "classification")
    assert isinstance(model, MLKRegressor) if classes is None else list(model.classes_) == classes


@pytest.mark.parametrize("target", ["slope", "SLOPE", "4", "-2"])
def test_columns_go_by_name_or_position(run, homes, target):
    run(f"train homes.csv --model m.npz --passes 1 --target {target} --ignore 1,Price")
    assert list(kerceptron.load("m.npz").feature_names_in_) == ["area", "sold"]


def test_weights_and_rows_without_a_target(run, waves):
    waves["w"] = np.arange(len(waves)) % 3
    waves.loc[5, "y"] = np.nan
    waves.to_csv("weighted.csv", index=False)
    said = run("train weighted.csv --model m.npz --weight w --keep-order").err
    assert "skipped 1 row " in said
    kept = waves.dropna()
    model = MLKRegressor(random_state=0)
    model.predict_then_fit(kept[["a", "b"]], kept["y"], sample_weight=kept["w"])
    assert_array_equal(predictions(waves), model.predict(waves[["a", "b"]]))


def test_ids_and_totals_get_a_warning(run, homes):
    homes.loc[199, "town"] = "Total"
    homes.to_csv("indexed.csv")
    said = run("train indexed.csv --model m.npz --passes 1").err
    assert "left out 'column1', the index of the rows" in said
    assert "one 'Total'" in said


def test_resuming_gives_the_model_of_an_unbroken_run(run, waves):
    waves[:700].to_csv("first.csv", index=False)
    waves[700:].iloc[:, ::-1].to_csv("second.csv", index=False)
    run("train waves.csv --model whole --keep-order")
    run("train first.csv --model m.npz --keep-order --checkpoint-every 300")
    run("train second.csv --model m.npz --keep-order --resume")
    assert_array_equal(predictions(waves), predictions(waves, "whole"))
    run("train second.csv --model m.npz --resume --budget 20")
    assert kerceptron.load("m.npz").network_.support_sizes[-1] == 20


def test_a_model_from_python_resumes_with_a_new_class_and_keeps_its_metadata(run, homes):
    MLKClassifier().partial_fit(homes.iloc[:, :4], homes["sold"]).save("m.npz", metadata={"at": 5})
    homes.loc[3, "sold"] = "never"
    homes.to_csv("more.csv", index=False)
    run("train more.csv --model m.npz --resume")
    model = kerceptron.load("m.npz")
    assert (model.n_samples_seen_, model.metadata["at"]) == (400, 5)
    assert list(model.classes_) == ["fast", "never", "slow"]


def test_the_curve_is_drawn_from_the_running_errors(run, waves, monkeypatch):
    from kerceptron import plot

    curves, draw = [], plot.learning_curve

    def recorded(errors, *, rows, **options):
        curves.append((rows, errors))
        return draw(errors, rows=rows, **options)

    monkeypatch.setattr(plot, "learning_curve", recorded)
    run("train waves.csv --model m.npz --keep-order --curve curve.png --checkpoint-every 100")
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
    before = MLKRegressor(random_state=0).predict_then_fit(waves[["a", "b"]], waves["y"])
    squares = ((before - waves["y"]) ** 2).to_numpy()[1:]
    rows, errors = curves[-1]
    assert errors == pytest.approx(np.sqrt(np.cumsum(squares)[rows - 1] / rows))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        (".", "directory"),
        ("homes.csv --target cost", "no such column.*'price'"),
        ("homes.csv --target 0", "columns 1 to 5"),
        ("homes.csv --target sold --ignore sold", "is the target"),
        ("homes.csv --ignore 1,2,3,4", "no column .* is left"),
        ("homes.csv --task regression", "is not a number"),
        ("homes.csv --weight slope", "column 'slope': a weight"),
        ("homes.csv --test waves.csv", "lacks columns"),
        ("homes.csv --test absent.csv", "No such file"),
        ("homes.csv --curve curve.txt", ".png"),
        ("homes.csv --model homes.csv", "would overwrite"),
        ("homes.csv --model absent/m.npz", "cannot write"),
        ("homes.csv --model waves.csv --resume", "not a model"),
        ("homes.csv --model absent --resume", "No such file"),
        ("homes.csv --resume", "lacks columns"),
        ("waves.csv --resume --task classification", "a model for regression"),
        ("waves.csv --resume --ignore a", "keeps the inputs"),
        ("- --passes 2", "only once"),
    ],
)
def test_mistakes_get_one_line_and_leave_the_model(refused, homes, waves, flags, message):
    MLKRegressor().partial_fit(waves[["a", "b"]][:9], waves["y"][:9]).save("m.npz")
    assert re.search(message, refused(f"train --model m.npz {flags}"))


@pytest.mark.parametrize(
    "line", ["", "train", "learn x", "train x --model m --budget 0", "train x --model m --pases 2"]
)
def test_usage_errors_get_one_line(refused, line):
    assert "--help" in refused(line, status=2)


def test_a_closed_standard_input_gets_one_line(refused, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert "closed" in refused("train - --model m.npz")


def test_without_the_extra_one_line_says_what_to_install(refused, homes, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("kerceptron._cli.")]:
        if name.rpartition(".")[2] not in ("arguments", "messages", "signals"):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install 'kerceptron[cli]'" in refused("train homes.csv --model m.npz")


def test_a_loss_is_named_with_its_parameter(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=3000)})
    frame.assign(y=rng.poisson(np.exp(frame["x"] / 2))).to_csv("counts.csv", index=False)
    train = "train counts.csv --passes 1 --budget 16 --model m.npz --loss"
    run(f"{train} quantile:0.9")
    assert kerceptron.load("m.npz").loss == kerceptron.losses.Quantile(0.9)
    run(f"{train} poisson")
    low, high = kerceptron.load("m.npz").predict(pd.DataFrame({"x": [-1.0, 1.0]}))
    assert (low, high) == pytest.approx(np.exp([-0.5, 0.5]), rel=0.3)
