"""The four promises: splitting, independent predictions, threads, and a row's two phases."""

import contextlib
import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import (
    DESIGNS,
    GAUSSIAN,
    IDENTITY,
    KERNELS,
    MAPS,
    PARTS,
    assert_close,
    assert_same,
    designed,
    layer,
    rows,
    started,
)
from numpy.testing import assert_array_equal

from kerceptron import Budget, DivergenceError, Network, kernels, load
from kerceptron._network.slices import slices
from kerceptron.updates import RLS, Momentum


@pytest.mark.parametrize("name", DESIGNS)
def test_all_at_once_in_sevens_or_one_by_one_changes_no_bit(name, dtype):
    whole, X, Y = designed(name, dtype)
    sevens, ones = designed(name, dtype)[0], designed(name, dtype)[0]
    outputs = whole.learn(X, Y)
    assert outputs.dtype == dtype
    parts = [sevens.learn(X[i : i + 7], Y[i : i + 7]) for i in range(0, len(X), 7)]
    assert_array_equal(np.vstack(parts), outputs)
    assert_array_equal(list(map(ones.learn_one, X, Y)), outputs)
    assert_same(whole, sevens)
    assert_same(whole, ones)


def _look_at(net, X, Y):
    net.predict(1e6 * X), net.predict_one(X[0]), net.activations(X)
    net.jacobian(X), net.objective(X, Y), net.parameters(-1)


@given(
    st.sampled_from(list(DESIGNS)),
    st.sampled_from(["float32", "float64"]),
    st.lists(st.integers(1, 300), max_size=6).map(sorted),
)
def test_any_split_with_weights_and_predictions_in_between_changes_no_bit(name, dtype, cuts):
    (whole, X, Y), split = designed(name, dtype, 300), designed(name, dtype)[0]
    weights = np.resize([1, 0.5, 0, 1.5, 1], 300)
    whole.learn(X, Y, sample_weight=weights)
    for part in np.split(np.arange(300), cuts):
        split.learn(X[part], Y[part], sample_weight=weights[part])
        _look_at(split, X[:5], Y[:5])
    assert_same(whole, split)


@pytest.mark.parametrize("name", DESIGNS)
def test_a_prediction_depends_on_its_row_alone(name, dtype):
    net, X, Y = designed(name, dtype, 150)
    net.learn(X[:80], Y[:80])
    together, order = net.predict(X), np.random.default_rng(0).permutation(150)
    assert_array_equal(net.predict(X[order]), together[order])
    assert_array_equal(list(map(net.predict_one, X)), together)
    assert_array_equal(net.predict(np.vstack([1e30 * X[:3], X]))[3:], together)
    assert_close(net.learn_one(X[80], Y[80]), together[80], 10 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n_jobs", [2, 5, -1])
@pytest.mark.parametrize("name", ["gaussian", "own_radial", "wide"])
def test_n_jobs_changes_no_bit(name, n_jobs, dtype):
    net, X, Y = designed(name, dtype, 200 if name == "own_radial" else 50_000)
    net.learn(X[:200], Y[:200])
    assert_array_equal(net.predict(X, n_jobs=n_jobs), net.predict(X))
    X[-1, 1] = np.nan
    with pytest.raises(ValueError, match=f"row {len(X) - 1}, column 1"):
        net.predict(X, n_jobs=n_jobs)


def test_readers_see_a_state_between_two_rows(tmp_path, monkeypatch):
    """The network grows meanwhile, and its first call outlasts many slices."""
    (net, X, Y), alone = designed("gaussian", count=20_000), designed("gaussian")[0]
    net.learn(X[:1], Y[:1])
    probe, finished, had_turn = X[:2], threading.Event(), threading.Event()
    ready = threading.Barrier(3, timeout=120)

    def keep(read):
        seen = [read()]
        ready.wait()
        while not finished.wait(0.002):
            seen.append(read())
        return seen

    def snapshot():
        net.save(tmp_path / "model")
        loaded = load(tmp_path / "model")
        if loaded.n_samples_seen > 1:
            had_turn.set()
        return loaded

    def patient_slices(*sizes):
        """On a busy machine, the call could end before a reader has woken."""
        for part in slices(*sizes):
            yield part
            assert had_turn.wait(120)

    monkeypatch.setattr("kerceptron._network.network.slices", patient_slices)
    with ThreadPoolExecutor(2) as pool:
        predictions, saved = (
            pool.submit(keep, lambda: net.predict(probe)),
            pool.submit(keep, snapshot),
        )
        try:
            ready.wait()
            net.learn(X[1:], Y[1:])
        finally:
            finished.set()

    snapshots, states = {each.n_samples_seen: each for each in saved.result()}, set()
    assert any(1 < count < len(X) for count in snapshots), "no reader had a turn during the call"
    for x, y in zip(X, Y, strict=True):
        alone.learn_one(x, y)
        states.add(alone.predict(probe).tobytes())
        if alone.n_samples_seen in snapshots:
            assert_same(snapshots[alone.n_samples_seen], alone)
    assert {each.tobytes() for each in predictions.result()} <= states
    assert_same(net, alone)


def test_learners_take_turns_a_call_at_a_time():
    net, X, Y = designed("gaussian", count=3000)
    parts = np.split(np.arange(3000), 3)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda part: net.learn(X[part], Y[part]), parts))
    outcomes = []
    for order in map(np.concatenate, itertools.permutations(parts)):
        alone = designed("gaussian")[0]
        alone.learn(X[order], Y[order])
        outcomes.append(alone.parameters(1))
    assert net.parameters(1) in outcomes


def test_no_row_is_lost_between_threads_that_learn_one_at_a_time():
    net, (X, Y) = Network([layer(2, GAUSSIAN)]), rows(2000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(net.learn_one, X, Y))
    assert sorted(net.parameters(0).support.tolist()) == sorted(X.tolist())


RUNAWAYS = {
    **{name: [layer(2, part, learning_rate=300, bias=True)] for name, part in PARTS.items()},
    **{
        policy: [layer(2, GAUSSIAN, learning_rate=30, budget=Budget(9, policy=policy))]
        for policy in ["smallest", "oldest", "merge", "project"]
    },
    "hidden": [layer(3, IDENTITY, learning_rate=1e3), layer(2, MAPS["monomials"])],
    "deep": [layer(3, KERNELS["polynomial"], learning_rate=3, regularization=0.01)] * 2
    + [layer(2, KERNELS["polynomial"], learning_rate=3)],
    "moving": [layer(2, KERNELS["polynomial"], support_rate=1e3, budget=9)],
    "momentum": [layer(2, IDENTITY, learning_rate=3, update=Momentum(0.9))],
    "absurd": [layer(2, GAUSSIAN, learning_rate=1e30)],
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_divergence_comes_before_the_row_changes_anything(name, dtype):
    net, careful = started(RUNAWAYS[name], dtype=dtype), started(RUNAWAYS[name], dtype=dtype)
    X, Y = rows(2000)
    with pytest.raises(DivergenceError, match="Lower learning_rate") as caught:
        net.learn(X, Y)
    row = caught.value.row
    assert f"row {row}, in layer {caught.value.layer}" in str(caught.value)
    assert net.n_samples_seen == row
    careful.learn(X[:row], Y[:row])
    assert_same(net, careful)
    assert np.isfinite(net.predict(X)).all()
    assert_same(pickle.loads(pickle.dumps(net)), careful)
    with pytest.raises(DivergenceError) as again:
        net.learn_one(X[row], Y[row])
    assert (again.value.row, again.value.layer) == (0, caught.value.layer)


@settings(max_examples=300)
@given(
    part=st.sampled_from([*PARTS.values(), kernels.Polynomial(7), kernels.Gaussian(1e6)]),
    policy=st.sampled_from(["smallest", "oldest", "merge", "project"]),
    update=st.sampled_from(["sgd", "normalized"]),
    rate=st.sampled_from([0.1, 3, 1e9]),
    decay=st.sampled_from([0, 0.02, 0.9999]),
    input_size=st.sampled_from([1e-20, 1, 1e3, 1e11]),
    target_size=st.sampled_from([1, 1e6, 1e11]),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_whatever_the_rates_and_scales_the_model_stays_usable(
    part, policy, update, rate, decay, input_size, target_size, dtype
):
    options = {"update": update, "learning_rate": rate, "regularization": decay / (2 * rate)}
    if isinstance(part, kernels.Kernel):
        moves = policy == "merge" and not isinstance(part, kernels.Custom)
        options.update(budget=Budget(7, policy=policy), support_rate=rate * moves)
    net, (X, Y) = Network([layer(2, part, **options)], dtype=dtype), rows(50)
    with contextlib.suppress(DivergenceError):
        net.learn(input_size * X, target_size * Y)
    assert np.isfinite(pickle.loads(pickle.dumps(net)).predict(input_size * X)).all()


@pytest.mark.parametrize("name", DESIGNS)
def test_a_row_that_is_refused_leaves_no_trace_in_later_learning(name, dtype):
    (net, X, Y), spared = designed(name, dtype, 100), designed(name, dtype)[0]
    spared.learn(X, Y)
    net.learn(X[:50], Y[:50])
    with pytest.raises(DivergenceError):
        net.learn(X[:1], Y[:1], sample_weight=[1e300 if dtype == "float64" else 1e38])
    with pytest.raises(ValueError, match="NaN"):
        net.learn_one([np.nan] * 3, Y[0])
    with pytest.raises(ValueError, match="NaN"):
        net.predict([[0, np.nan, 0]])
    net.learn(X[50:], Y[50:])
    assert_same(net, spared)


@pytest.mark.parametrize("culprit", [0, 1])
def test_divergence_names_the_layer_and_the_row_within_the_call(culprit):
    rates = [1e15 if index == culprit else 0.01 for index in range(2)]
    net, (X, Y) = started([layer(2, IDENTITY, learning_rate=rate) for rate in rates]), rows(400_000)
    weights = np.arange(len(X)) == 345_678
    with pytest.raises(DivergenceError) as caught:
        net.learn(X, Y, sample_weight=weights)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.row, error.layer, str(error)) == (345_678, culprit, str(caught.value))


@pytest.mark.parametrize("name", DESIGNS)
def test_predictions_stay_finite_for_the_largest_inputs_that_can_be_learned(name, dtype):
    net, X, Y = designed(name, dtype, 100)
    net.learn(X, Y)
    assert np.isfinite(net.predict(1e11 * X)).all()


@pytest.mark.parametrize("name", PARTS)
@pytest.mark.parametrize("size", [1e11, 1e30])
def test_a_prediction_saturates_rather_than_overflows(name, size, dtype):
    net = started([layer(2, PARTS[name])], dtype=dtype)
    assert np.isfinite(net.predict(size * rows(50)[0])).all()


def test_least_squares_refuses_a_row_that_would_make_it_overflow():
    net = Network([layer(1, kernels.Polynomial(5), update=RLS(1e-6), budget=8)], dtype="float32")
    X, Y = rows(20, 1)
    net.learn(X, Y)
    before = net.parameters(0)
    with pytest.raises(DivergenceError):
        net.learn([[1e5, 0, 0]], [1.0])
    assert net.parameters(0) == before
