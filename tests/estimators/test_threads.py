"""`fit` runs its trials side by side, on the cores that it is allowed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from problems import KINDS, assert_same_model, problem
from threadpoolctl import threadpool_info, threadpool_limits

from kerceptron import MLKRegressor
from kerceptron._estimators import threads
from kerceptron._estimators.mlk import training
from kerceptron._network import slices
from kerceptron._network.slices import side_by_side


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr(slices, "_usable_cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("kind", KINDS)
def test_any_number_of_threads_gives_the_same_bits(kind):
    X, y = problem(kind, 300)
    alone, together = (kind(budget=32, random_state=0, n_jobs=n).fit(X, y) for n in (1, 5))
    np.testing.assert_array_equal(alone.novelty(X), together.novelty(X))
    assert_same_model(alone, together, X, y)


@pytest.mark.parametrize(("n_jobs", "are_several"), [(None, True), (1, False)])
def test_trials_use_threads_by_default(n_jobs, are_several, eight_cores, monkeypatch):
    used, train = set(), training.train
    monkeypatch.setattr(training, "train", lambda *a: used.add(threading.get_ident()) or train(*a))
    MLKRegressor(budget=16, n_jobs=n_jobs).fit(*problem(MLKRegressor, 200))
    assert (len(used) > 1) == are_several


@pytest.mark.parametrize(
    ("n_jobs", "variable", "expected"),
    [
        (None, "", 8),
        (None, "3", 3),
        (None, "3,1", 3),
        (None, "64", 8),
        (None, "0", 8),
        (-2, "1", 7),
    ],
)
def test_n_jobs_comes_before_the_environment(n_jobs, variable, expected, eight_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert threads.allowed_threads(n_jobs) == expected


def test_a_thread_of_a_parallel_search_starts_no_more(eight_cores):
    search = joblib.Parallel(n_jobs=2, backend="threading")
    assert search(joblib.delayed(threads.allowed_threads)(None) for _ in range(2)) == [1, 1]


def test_a_process_of_a_parallel_search_keeps_to_its_share():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        jobs = [joblib.delayed(threads.allowed_threads)(None)] * 2
        assert joblib.Parallel(n_jobs=2)(jobs) == [1, 1]


def test_an_error_in_one_trial_ends_the_others():
    began = threading.Event()

    def work(fails, advance):
        while not fails:
            began.set()
            advance(1)
        began.wait()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        side_by_side(work, [True, False], 2)


def test_fits_at_once_leave_blas_its_threads():
    X, y = problem(MLKRegressor, 120)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        before = blas_threads()
        list(pool.map(lambda seed: MLKRegressor(budget=8, random_state=seed).fit(X, y), range(3)))
        assert blas_threads() == before


def test_a_stream_has_the_same_bits_whatever_the_threads_of_blas():
    X, y = problem(MLKRegressor, 40_000)
    weights, found = np.random.default_rng(0).random(len(y)), []
    for count in (1, 2):
        with threadpool_limits(count, "blas"):
            model = MLKRegressor(budget=8, random_state=0).partial_fit(X, y, sample_weight=weights)
        found.append(model.predict(X[:100]))
    np.testing.assert_array_equal(*found)


def test_any_thread_may_begin_or_end_the_limit_on_blas():
    earlier = threadpool_limits(2, "blas")
    first, second, before = threads.serial_blas(), threads.serial_blas(), blas_threads()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        during = blas_threads()
        other.submit(second.__exit__, None, None, None).result()
    after = blas_threads()
    with earlier:  # leaving it restores the limits
        assert (during | {1}, after) == ({1}, before)
