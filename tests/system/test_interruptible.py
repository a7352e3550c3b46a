"""Long numerical calls that Ctrl-C stops, and the limits of a container."""

import os
import signal
import sys
import threading
from types import SimpleNamespace

import numpy as np
import proclimits
import pytest

from kerceptron import RBFRegressor, _checks
from kerceptron._network import slices
from kerceptron._system import processes
from kerceptron._system.processes import interruptibly


def test_only_a_long_call_runs_in_another_process():
    assert interruptibly(1, os.getpid) == os.getpid()
    assert interruptibly(np.inf, os.getppid) == os.getpid()


def test_its_error_is_raised_here():
    with pytest.raises(np.linalg.LinAlgError):
        interruptibly(np.inf, np.linalg.inv, np.zeros((2, 2)))


def test_it_runs_here_where_python_cannot_be_started(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    assert interruptibly(np.inf, os.getpid) == os.getpid()


@pytest.mark.parametrize(
    "options", [{"n_centers": 9, "widths": 1.0}, {"centers": "all", "alpha": 0}]
)
def test_an_rbf_fit_in_brief_steps_gives_the_same_model(options, monkeypatch):
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = RBFRegressor(random_state=0, **options)
    whole = model.fit(X, np.sin(X[:, 0])).predict(X / 2)
    monkeypatch.setattr(processes, "BRIEF_OPERATIONS", 1)
    monkeypatch.setattr("kerceptron._estimators.rbf.training.BRIEF_OPERATIONS", 10_000)
    np.testing.assert_allclose(model.fit(X, np.sin(X[:, 0])).predict(X / 2), whole, atol=1e-8)


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_ctrl_c_during_the_solve_of_an_rbf_fit_kills_it_and_keeps_the_model(alpha, monkeypatch):
    X = np.random.default_rng(0).normal(size=(1400, 3))
    model = RBFRegressor(centers="all", alpha=alpha, widths=0.3).fit(X[:9], X[:9, 0])
    before, children = model.predict(X[:5]), []
    start = processes.subprocess.Popen

    def start_and_press(*arguments, **options):
        children.append(start([sys.executable, "-c", "import time; time.sleep(600)"], **options))
        threading.Timer(
            0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]
        ).start()
        return children[-1]

    monkeypatch.setattr(processes.subprocess, "Popen", start_and_press)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0])
    assert children[0].wait(60) == -signal.SIGKILL
    np.testing.assert_array_equal(model.predict(X[:5]), before)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the system has no affinity")
def test_all_cores_are_those_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, [min(allowed)])
        slices._usable_cores.cache_clear()
        assert slices.thread_count(-1) == 1
    finally:
        os.sched_setaffinity(0, allowed)
        slices._usable_cores.cache_clear()


def test_the_memory_guard_follows_the_containers_limit(monkeypatch):
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=10**8))
    monkeypatch.setattr(_checks, "limit", _checks.limit.__wrapped__)
    with pytest.raises(MemoryError, match="is 50 MB"):
        _checks.check_fits(6 * 10**7, "it")
