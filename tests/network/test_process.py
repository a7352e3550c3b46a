"""What a whole process sees: imports, the compile cache, Ctrl-C and memory."""

import _thread
import threading
import time
import tracemalloc

import numpy as np
import pytest
from networks import (
    GAUSSIAN,
    IDENTITY,
    assert_same,
    designed,
    layer,
    output_of,
    rows,
    start_python,
    started,
)

from kerceptron import Budget, Network, _checks, features
from kerceptron.updates import RLS

EVERY_BUILT_IN_PART = """
import sys
import numba, numpy
before = {name.partition(".")[0] for name in sys.modules}
from numba.core import event

with event.install_recorder("numba:compile") as compiled:
    from kerceptron._core import loops
    assert not loops.learn_rows, "importing loaded compiled code"
    import networks
    for name in networks.DESIGNS:
        if "own" not in name and "sawtooth" not in name:
            net, X, Y = networks.designed(name, count=30)
            net.learn(X, Y), net.learn_one(X[0], Y[0]), net.predict(X[::2]), net.jacobian(X)
            net.objective(X, Y), net.save("model")
            if name == "merge":
                net.set_layer(1, budget=3)
assert not compiled.buffer, {entry.data["dispatcher"] for _, entry in compiled.buffer}
after = {name.partition(".")[0] for name in sys.modules}
print(*(name for name in after - before - sys.stdlib_module_names if name[0] != "_"))
"""


def test_a_second_process_compiles_nothing_and_imports_only_numpy_and_numba(tmp_path):
    net, (X, Y) = Network([layer(2, GAUSSIAN)]), rows(5)
    net.learn(X, Y), net.predict(X), net.jacobian(X), net.set_layer(0, budget=1)
    imported = set(output_of(start_python("-c", EVERY_BUILT_IN_PART, cwd=tmp_path)).split())
    of_numba = {"scipy", "cffi", "pycparser", "cython_runtime"}  # it looks for these by itself
    assert imported - of_numba == {"kerceptron", "networks", "reference"}


def interrupt(call):
    """Press Ctrl-C during a call that would otherwise take minutes."""
    timer, began = threading.Timer(0.3, _thread.interrupt_main), time.process_time()
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        try:
            call()
        finally:
            timer.cancel()
    assert time.process_time() - began < 2  # processor time, which a busy machine does not stretch


@pytest.mark.parametrize(
    "layers",
    [
        [layer(3, GAUSSIAN, activation="tanh"), layer(2, GAUSSIAN)],
        [layer(2, GAUSSIAN, update=RLS(0.1), budget=600)],
    ],
    ids=["growing", "least_squares"],
)
def test_ctrl_c_stops_learning_between_two_rows(layers):
    net, whole, (X, Y) = Network(layers, seed=0), Network(layers, seed=0), rows(500_000)
    net.learn(X[:1], Y[:1])
    interrupt(lambda: net.learn(X[1:], Y[1:]))
    seen = net.n_samples_seen
    assert 1 < seen < len(X)
    net.learn(X[seen : seen + 5], Y[seen : seen + 5])
    whole.learn(X[: seen + 5], Y[: seen + 5])
    assert_same(net, whole)


@pytest.mark.parametrize("method", ["predict", "jacobian", "predict_in_threads"])
def test_ctrl_c_stops_prediction(method):
    net, X = started([layer(1, features.RandomFourier(100_000))]), rows(10**6)[0]
    net.learn(X[:1], [0.0])
    before, _ = net.predict(X[:3]), net.jacobian(X[:1])
    interrupt(lambda: getattr(net, method, lambda X: net.predict(X, n_jobs=2))(X))
    np.testing.assert_array_equal(net.predict(X[:3]), before)


def test_a_support_set_that_would_outgrow_memory_is_refused_before_any_row(monkeypatch):
    monkeypatch.setattr(_checks, "limit", lambda: 10**6)
    net, (X, Y) = Network([layer(2, GAUSSIAN)]), rows(20_000)
    net.learn(X[:10], Y[:10])
    with pytest.raises(MemoryError, match="budget"):
        net.learn(X, Y)
    assert net.n_samples_seen == 10
    net.set_layer(0, budget=100)
    net.learn(X, Y)


def test_growth_that_cannot_be_foreseen_stops_with_a_whole_model(monkeypatch):
    monkeypatch.setattr(_checks, "limit", lambda: 10**6)
    net, X = Network([layer(1, GAUSSIAN)], loss="hinge"), rows(20_000)[0]
    with pytest.raises(MemoryError, match=r"earlier rows stay learned.*budget") as caught:
        net.learn(X, np.resize([1, -1], len(X)))
    assert f"row {net.n_samples_seen};" in str(caught.value)
    net.set_layer(0, budget=100)
    net.learn(X, np.resize([1, -1], len(X)))


@pytest.mark.parametrize(
    ("spec", "inputs", "count"),
    [
        (layer(1, GAUSSIAN, update=RLS()), 1, 10**6),
        (layer(1, GAUSSIAN, budget=Budget(10**6, policy="project")), 1, 10**6),
        (layer(1, features.Monomials(9)), 1000, 1),
        (layer(1, features.RandomFourier(10**13)), 3, 1),
        (layer(1, features.RandomFourier(10**7), update=RLS()), 3, 1),
        (layer(10**12, IDENTITY, learning_rate=0.1), 3, 1),
    ],
    ids=repr,
)
def test_what_no_machine_could_hold_is_refused(spec, inputs, count):
    with pytest.raises(MemoryError, match="MB"):
        Network([spec]).learn(np.zeros((count, inputs)), np.ones(count))


def test_ten_million_rows_with_decay_leave_memory_and_coefficients_flat():
    spec = layer(2, GAUSSIAN, regularization=1e-3, budget=Budget(15, policy="oldest"))
    net, (X, Y) = Network([spec], dtype="float32"), rows(10**6)
    first = net.learn(X, Y)
    tracemalloc.start()
    try:
        for _ in range(8):
            net.learn(X, Y)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 50_000
    assert peak < first.nbytes + 5 * 10**6  # the outputs, and a converted slice or two
    np.testing.assert_allclose(net.learn(X, Y)[1000:], first[1000:], atol=1e-4)


def test_a_budgeted_network_recovers_from_an_abrupt_change():
    for name in ["smallest", "oldest", "merge", "project", "kernel_rls"]:
        net, X, Y = designed(name, count=4000)
        before, after = (np.mean((net.learn(X, D) - D)[-1000:] ** 2) for D in (Y, -Y))
        assert after < 1.3 * before, name


FIRST_FIT = """
from problems import problem
from kerceptron import MLKRegressor
from kerceptron._jit import jit

X, y = problem(MLKRegressor, 200)
MLKRegressor(budget=8).fit(X, y).predict_interval(X)
print(*(each._function.__name__ for each in jit.ENTRY_POINTS if each))
"""


def test_a_fit_loads_only_the_loops_that_it_runs():
    loaded = set(output_of(start_python("-c", FIRST_FIT)).split())
    assert "answer_call" in loaded
    assert loaded.isdisjoint({"learn_call", "least_squares"})
