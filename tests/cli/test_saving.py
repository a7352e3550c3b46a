"""What survives a signal or an error, what `--resume` goes on from, and what is never replaced."""

import errno
import io
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import kerceptron
from kerceptron import MLKRegressor
from kerceptron._cli.columns.model_columns import TrainingTable
from kerceptron._cli.readers import sources
from kerceptron._estimators.learner import Learner

TRAIN = "train --model m.npz --budget 16"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and files")


def rows_in(path):
    return kerceptron.load(path).n_samples_seen_


def assert_learned_in_order(frame, **options):
    X = frame[["a", "b"]]
    model = MLKRegressor(random_state=0, **options)
    model.predict_then_fit(X, frame["y"])
    assert_array_equal(kerceptron.load("m.npz").predict(X), model.predict(X))


@pytest.fixture
def late(waves, monkeypatch):
    """late.csv has the waves, and then a bad cell."""
    monkeypatch.setattr(sources, "PIECE_BYTES", 4000)
    Path("late.csv").write_text(waves.to_csv(index=False) + "1,oops,1\n")


@pytest.fixture
def during_learning(monkeypatch):
    """Has a function called as the model starts on its second batch."""
    learn = Learner.backtest

    def arrange(event):
        calls = []

        def disturbed(*arguments, **options):
            calls.append(None)
            if len(calls) == 2:
                event()
            return learn(*arguments, **options)

        monkeypatch.setattr(Learner, "backtest", disturbed)

    return arrange


def fail():
    raise MemoryError


@pytest.mark.parametrize("has_model", [False, True])
@pytest.mark.parametrize("flags", ["", "--checkpoint-every 400", "--delay 50"])
@pytest.mark.parametrize("mistake", ["1,oops,1", "1,2,3,4", '1,"2,3', "1,2"])
def test_a_pipe_keeps_every_row_before_a_mistake(run, waves, request, has_model, flags, mistake):
    earlier = has_model and request.getfixturevalue("earlier")
    Path("first.csv").write_text(waves[:900].to_csv(index=False) + mistake)
    said = run(f"{TRAIN} - {flags}", stdin="first.csv", status=1).err
    assert "after 900 rows is in m.npz.checkpoint" in said
    assert Path("m.npz").read_bytes() == earlier if has_model else rows_in("m.npz") == 900

    waves[900:].to_csv("rest.csv", index=False)
    run(f"{TRAIN} - --resume", stdin="rest.csv")
    assert not Path("m.npz.checkpoint").exists()
    if "--delay" not in flags:
        assert_learned_in_order(waves, budget=16)
    assert rows_in("m.npz") == 1500


def test_a_fault_in_the_program_keeps_what_a_pipe_taught(run, late, during_learning):
    during_learning(lambda: [][0])
    with pytest.raises(IndexError):
        run(f"{TRAIN} -", stdin="waves.csv")
    assert rows_in("m.npz.checkpoint") > 100


def test_an_error_in_a_file_puts_back_the_model_that_checkpoints_replaced(
    run, waves, during_learning
):
    run(f"{TRAIN} waves.csv --passes 1")
    earlier = Path("m.npz").read_bytes()
    during_learning(fail)
    assert "after 400 rows" in run(f"{TRAIN} waves.csv --checkpoint-every 400", status=1).err
    assert Path("m.npz").read_bytes() == earlier
    assert rows_in("m.npz.checkpoint") == 400
    assert "is not used" in run(f"{TRAIN} waves.csv --resume").err
    assert rows_in("m.npz") == 3000


def test_an_error_in_a_file_keeps_what_an_earlier_pipe_taught(run, late, earlier, during_learning):
    run(f"{TRAIN} -", stdin="late.csv", status=1)
    rescued = Path("m.npz.checkpoint").read_bytes()
    during_learning(fail)
    run(f"{TRAIN} waves.csv --resume --checkpoint-every 400", status=1)
    assert (Path("m.npz").read_bytes(), Path("m.npz.checkpoint").read_bytes()) == (earlier, rescued)


@posix
@pytest.mark.parametrize("ending", ["", "1,oops,1\n"])
def test_only_the_private_checkpoint_holds_the_rows(run, waves, ending):
    Path("rows.csv").write_text(waves.to_csv(index=False) + ending)
    run(f"{TRAIN} - --checkpoint-every 700", stdin="rows.csv", status=int(bool(ending)))

    def rows_held(name):
        content = Path(name).read_bytes()
        return sum(value.tobytes() in content for value in waves["a"].to_numpy())

    assert rows_held("m.npz") < 100 < rows_held("m.npz.checkpoint")
    assert Path("m.npz.checkpoint").stat().st_mode & 0o777 == 0o600


def test_a_checkpoint_is_stale_once_the_model_is_replaced(run, waves):
    run(f"{TRAIN} waves.csv --keep-order --checkpoint-every 700")
    MLKRegressor().partial_fit(waves[["a", "b"]][:9], waves["y"][:9]).save("m.npz")
    assert "is not used" in run(f"{TRAIN} waves.csv --resume").err
    assert rows_in("m.npz") == 1509


@pytest.mark.parametrize("metadata", [None, [1], {"at": 5}])
def test_a_users_metadata_goes_through_a_checkpoint(run, waves, metadata):
    model = MLKRegressor().partial_fit(waves[["a", "b"]][:9], waves["y"][:9])
    model.save("m.npz", metadata=metadata)
    run(f"{TRAIN} waves.csv --resume --checkpoint-every 700")
    assert "going on from m.npz.checkpoint" in run(f"{TRAIN} waves.csv --resume").err
    assert kerceptron.load("m.npz").metadata == metadata


@pytest.mark.parametrize("metadata", [None, "replaced", {"at": 5}])
def test_another_save_keeps_the_target_and_the_weights(run, waves, metadata):
    waves.assign(w=np.arange(len(waves)) % 3).to_csv("weighted.csv", index=False)
    run(f"{TRAIN} weighted.csv --target a --weight w --keep-order")
    kerceptron.load("m.npz").save("again", metadata=metadata)
    pickle.loads(pickle.dumps(kerceptron.load("again"))).save("again")
    run("train weighted.csv --model again --resume")
    run("train weighted.csv --model m.npz --resume")
    X = waves[["b", "y"]]
    assert_array_equal(kerceptron.load("again").predict(X), kerceptron.load("m.npz").predict(X))


def test_a_new_fit_forgets_the_training_table(run, waves):
    run(f"{TRAIN} waves.csv --keep-order")
    model = kerceptron.load("m.npz").set_params(max_iter=1)
    model.fit(waves[["b", "y"]], waves["a"]).save("m.npz")
    assert "target" not in run("inspect m.npz").out


@posix
@pytest.mark.parametrize("names", [["SIGINT"], ["SIGHUP", "SIGHUP"]])
def test_a_signal_lets_the_batch_finish_and_saves_it(run, waves, earlier, during_learning, names):
    numbers = [getattr(signal, name) for name in names]
    Path("m.npz").chmod(0o640)
    for flags, rows in ("", 800), ("--resume", 1600):
        during_learning(lambda: list(map(signal.raise_signal, numbers)))
        line = f"{TRAIN} waves.csv --checkpoint-every 400 {flags}"
        assert "stopped after 800 rows" in run(line, status=128 + numbers[0]).err
        assert rows_in("m.npz") == rows_in("m.npz.checkpoint") == rows
        assert Path("m.npz.previous").read_bytes() == earlier
    assert Path("m.npz.previous").stat().st_mode & 0o777 == 0o640


@posix
def test_under_nohup_a_hang_up_stops_nothing(run, late, during_learning):
    during_learning(lambda: signal.raise_signal(signal.SIGHUP))
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        run(f"{TRAIN} -", stdin="waves.csv")
    finally:
        signal.signal(signal.SIGHUP, before)


@posix
def test_sigterm_saves_the_rows_of_a_stream_that_has_stalled(run, waves):
    run("train waves.csv --model warm --keep-order")
    line = "-m kerceptron train - --model m.npz --checkpoint-every 1000"
    with subprocess.Popen([sys.executable, *line.split()], stdin=subprocess.PIPE) as process:
        process.stdin.write(Path("waves.csv").read_bytes())
        process.stdin.flush()
        while not Path("m.npz").exists() and process.poll() is None:
            time.sleep(0.05)
        process.terminate()
        assert process.wait(60) == 143
    assert rows_in("m.npz") >= 1000
    assert_learned_in_order(waves[: rows_in("m.npz")])


@pytest.mark.parametrize("header", [True, False])
def test_resuming_keeps_the_weights_the_order_and_the_delay(run, waves, header):
    waves.insert(0, "w", np.arange(len(waves)) % 3)
    waves.to_csv("weighted.csv", index=False, header=header)
    first = "--weight 1 --delay 20"
    for name, again in ("told", first), ("m.npz", ""):
        run(f"train weighted.csv --model {name} {first}")
        run(f"train weighted.csv --model {name} --resume {again}")
    assert Path("m.npz").read_bytes() == Path("told").read_bytes()
    waves.iloc[:, 1:].to_csv("plain.csv", index=False, header=header)
    said = run("train plain.csv --model m.npz --resume --target 3 --no-keep-order").err
    assert "each row counts 1" in said
    training = TrainingTable.of_model(kerceptron.load("m.npz"))
    assert (training.keep_order, training.delay) == (False, None)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("train waves.csv --model NAME", "notes.txt"),
        ("train waves.csv --model new", "new.checkpoint"),
        ("train waves.csv --model new", "new.previous"),
        ("train waves.csv --model new --curve NAME", "notes.png"),
        ("predict waves.csv --model m.npz --output NAME", "data.csv"),
        ("export m.npz --onnx NAME", "other.npz"),
        ("cost --output NAME", "data.csv"),
    ],
)
def test_a_file_of_another_kind_is_never_replaced(refused, waves, earlier, line, name):
    Path(name).write_bytes(earlier if name == "other.npz" else b"x,y\n1,2\n")
    assert f"would overwrite {name}" in refused(line.replace("NAME", name))


def test_an_archive_of_arrays_is_not_a_model(refused, waves):
    np.savez("m.npz", header=waves.to_numpy())
    assert "not a model" in refused(f"{TRAIN} waves.csv")


def test_an_empty_file_and_earlier_output_are_replaced(run, waves):
    for name in "m.npz", "out", "graph":
        Path(name).touch()
    for _ in range(2):
        run(f"{TRAIN} waves.csv --passes 1")
        run("predict waves.csv --model m.npz --output out")
        run("export m.npz --onnx graph")
    assert len(pd.read_csv("out")) == len(waves)


@pytest.mark.parametrize(
    ("platform", "number", "status"),
    [("linux", errno.EPIPE, 141), ("win32", errno.EINVAL, 141), ("linux", errno.EINVAL, 1)],
)
def test_a_reader_that_has_had_enough_is_no_error(
    run, waves, earlier, monkeypatch, platform, number, status
):
    class ClosedPipe(io.FileIO):
        def write(self, _):
            monkeypatch.setattr(sys, "platform", platform)
            raise OSError(number, os.strerror(number))

    waves[["a"]].to_csv("new.csv", index=False)
    with io.TextIOWrapper(ClosedPipe("out", "w")) as out:
        monkeypatch.setattr(sys, "stdout", out)
        assert bool(run("predict new.csv --model m.npz", status=status).err) == (status == 1)
