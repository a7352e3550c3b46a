"""Bursts of wild values, new levels, stuck columns and wild weights do a stream no lasting harm."""

import copy

import numpy as np
import pytest
from problems import inputs, problem, quick, skill, wave

from kerceptron import MLKRegressor


@pytest.fixture(scope="module")
def calm():
    X = inputs(20_000, seed=5)
    return MLKRegressor(budget=64, random_state=0).partial_fit(X, law(X))


def law(X):
    return wave(X) + X[:, 2]


def error_after(model, skipped=300):
    X = inputs(skipped + 500, seed=6)
    return np.sqrt(np.mean((model.predict_then_fit(X, law(X)) - law(X))[skipped:] ** 2))


NOISE = inputs(400, 1, seed=7)[:, 0]
BURSTS = {
    "one": np.array([1e9]),
    "ten": np.full(10, 1e9),
    "twenty": np.full(20, 9999.0),
    "mild": np.full(20, 40.0),
    "growing": 10.0 ** np.arange(2, 40),
}


@pytest.mark.parametrize("burst", BURSTS.values(), ids=BURSTS)
def test_a_burst_of_targets_is_soon_forgotten(calm, burst):
    hit = copy.deepcopy(calm).partial_fit(inputs(len(burst)), burst)
    is_far = burst.max() > 100  # a nearer value may be real, and is learned
    assert error_after(hit, 300 if is_far else 2000) < (2.5 if is_far else 6) * error_after(
        copy.deepcopy(calm)
    )


@pytest.mark.parametrize("burst", BURSTS.values(), ids=BURSTS)
@pytest.mark.parametrize("columns", [slice(2, 3), slice(None)], ids=["one column", "all"])
def test_a_burst_of_inputs_is_soon_forgotten(calm, burst, columns):
    X = inputs(len(burst))
    y = law(X)
    X[:, columns] = burst[:, None]
    hit = copy.deepcopy(calm).partial_fit(X, y)
    assert error_after(hit) < 3 * error_after(copy.deepcopy(calm))


@pytest.mark.parametrize("burst", [np.full(400, -9999.0), 1e6 * NOISE], ids=["stuck", "noise"])
@pytest.mark.parametrize("side", ["inputs", "targets"])
def test_a_burst_so_long_that_it_passes_for_a_new_level_is_left_behind(calm, burst, side):
    X = inputs(len(burst))
    X, y = (X, burst) if side == "targets" else (X * 0 + burst[:, None], law(X))
    hit = copy.deepcopy(calm).partial_fit(X, y)
    assert error_after(hit, skipped=2000) < 0.4 * law(inputs(1000)).std()


@pytest.mark.parametrize(("offset", "factor"), [(1000, 1), (0, 100), (5, 1)])
def test_a_lasting_new_level_is_followed(calm, offset, factor):
    X = inputs(3000)
    y = offset + factor * law(X)
    before = copy.deepcopy(calm).predict_then_fit(X, y)
    assert skill(MLKRegressor, before[-1000:], y[-1000:]) > 0.9


def test_a_column_that_was_stuck_keeps_its_scale():
    X = inputs(30_000)
    X[2000:, 2] = 0.5
    model = quick(MLKRegressor, forgetting=0.99).partial_fit(X, law(X))
    assert 0.8 < model.scale(inputs(1000))[:, 2].std() < 3


def test_a_column_that_trended_finds_its_scale_again():
    X = inputs(70_000)
    X[5000:29_500, 3] = np.arange(24_500)
    model = quick(MLKRegressor).partial_fit(X, law(X))
    assert model.scale(inputs(1000))[:, 3].std() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("row", [0, 300])
@pytest.mark.parametrize("weight", [1e308, 1e30, 1e-300])
def test_one_wild_weight_leaves_the_model_able_to_learn(row, weight):
    X, y = problem(MLKRegressor, 6000)
    weights = np.ones(len(y))
    weights[row] = weight
    before = quick(MLKRegressor).predict_then_fit(X, y, sample_weight=weights)
    assert skill(MLKRegressor, before[-1000:], y[-1000:]) > 0.8
