"""`partial_fit` and `predict_then_fit`."""

import numpy as np
import pytest
from problems import KINDS, assert_same_model, inputs, problem, quick, skill, wave

from kerceptron import MLKClassifier, MLKRegressor

both = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.parametrize("update", ["auto", "rls"])
def test_predict_then_fit_is_predict_and_then_partial_fit(update):
    X, y = problem(MLKRegressor, 300)
    whole, stepwise = (quick(MLKRegressor, update=update) for _ in range(2))
    before, expected = whole.predict_then_fit(X, y), [0.0]
    for row in range(len(y)):
        expected.extend(stepwise.partial_fit(X[[row]], y[[row]]).predict(X[row + 1 : row + 2]))
    assert before.dtype == np.float64
    np.testing.assert_allclose(before, expected, atol=1e-4)
    assert_same_model(whole, stepwise, X, y)


def test_probabilities_come_from_before_the_row_even_when_its_label_is_new():
    X, y = problem(MLKClassifier, 200)
    y = np.array(["m", "z", "a"])[np.where(np.arange(200) % 60 == 59, 2, y)]
    before = quick(MLKClassifier).predict_then_fit(X, y, method="predict_proba")
    labels, model = quick(MLKClassifier).predict_then_fit(X, y), quick(MLKClassifier)
    assert (labels[0], list(before[0])) == ("", [1 / 3] * 3)
    for row in range(1, len(y)):
        model.partial_fit(X[[row - 1]], y[[row - 1]])
        known = dict(zip(model.classes_, model.predict_proba(X[[row]])[0], strict=True))
        np.testing.assert_allclose(before[row], [known.get(c, 0) for c in "amz"], atol=1e-5)
    np.testing.assert_array_equal(labels[1:], np.array(list("amz"))[before[1:].argmax(axis=1)])


def test_no_label_leaks_into_its_own_prediction():
    y = np.arange(200)
    assert not (quick(MLKClassifier).predict_then_fit(inputs(200), y + 1) == y + 1).any()


@both
def test_an_unknown_method_is_refused_before_any_row(kind):
    model = quick(kind)
    with pytest.raises(ValueError, match="'predict'"):
        model.predict_then_fit(*problem(kind), method="transform")
    assert not hasattr(model, "network_")


def test_declared_classes_get_their_columns_and_change_nothing_else():
    X, y = problem(MLKClassifier)
    declared = quick(MLKClassifier).partial_fit(X, 2 * y, classes=[2, 1, 0])
    plain = quick(MLKClassifier).partial_fit(X, 2 * y)
    assert list(declared.classes_) == [0, 1, 2]
    assert declared.predict_proba(X)[:, 1].max() < 1e-100
    np.testing.assert_allclose(declared.predict_proba(X)[:, [0, 2]], plain.predict_proba(X))
    assert_same_model(declared.partial_fit(X, y), plain.partial_fit(X, y), X, y)


def test_a_longer_label_is_not_cut_to_the_length_of_the_first():
    model = quick(MLKClassifier).partial_fit([[0.0]], ["a"]).partial_fit([[1.0]], ["abc"])
    assert list(model.classes_) == ["a", "abc"]


def test_a_label_of_another_kind_is_refused_before_any_row():
    X, y = problem(MLKClassifier)
    model, untouched = (quick(MLKClassifier).partial_fit(X, y) for _ in range(2))
    with pytest.raises(ValueError, match="one kind"):
        model.partial_fit(X[:3], np.array([0, 2, "cat"], object))
    assert_same_model(model, untouched, X, y)


@both
@pytest.mark.parametrize("rows", [300, 5000])
def test_a_stream_after_fit_keeps_what_fit_learned(kind, rows):
    model = kind(random_state=0).fit(*problem(kind, rows))
    X, y = problem(kind, 1000, seed=1)
    frozen = skill(kind, model.predict(X), y)
    assert skill(kind, model.predict_then_fit(X, y), y) > frozen - 0.05
    assert model.n_samples_seen_ == rows + 1000


@both
def test_a_stream_after_fit_follows_a_change(kind):
    model = kind(random_state=0).fit(*problem(kind, 3000))
    X, y = problem(kind, 5000, seed=1)
    assert skill(kind, model.predict_then_fit(X, 1 - y)[-1000:], 1 - y[-1000:]) > 0.7


def test_forgetting_trades_precision_for_speed():
    X, noise = inputs(100_000, 2), inputs(100_000, 1, seed=1)[:, 0]

    def error_and_response(forgetting):
        model = quick(MLKRegressor, forgetting=forgetting)
        error = np.std((model.predict_then_fit(X, wave(X) + noise / 2) - wave(X))[-20_000:])
        before = model.predict(X[:1])
        return error, (model.partial_fit(X[:1], before + 1).predict(X[:1]) - before).item()

    settled, quick_to_move = error_and_response(1), error_and_response(0.999)
    assert settled[0] < 0.9 * quick_to_move[0]
    assert 0 < 1.5 * settled[1] < quick_to_move[1]


@pytest.mark.parametrize(
    "options", [{}, {"update": "rls", "forgetting": 0.999}], ids=["default", "rls"]
)
def test_a_stream_follows_inputs_and_targets_to_a_new_level(options):
    X, y = problem(MLKRegressor, 10_000)
    X[3000:], y[3000:] = 100 + 5 * X[3000:], 1000 + 20 * y[3000:]
    before = quick(MLKRegressor, budget=64, **options).predict_then_fit(X, y)
    assert skill(MLKRegressor, before[-1000:], y[-1000:]) > 0.35  # it keeps the old rows too


@both
def test_a_stream_finds_one_direction_among_many_columns(kind):
    X = inputs(12_000, 500)
    y = X.sum(axis=1) > 0 if kind is MLKClassifier else X.sum(axis=1)
    assert skill(kind, kind(random_state=0).predict_then_fit(X, y)[-2000:], y[-2000:]) > 0.75


def test_rare_large_targets_that_recur_are_not_cut_off():
    X, flag = inputs(30_000, 2), np.random.default_rng(1).random(30_000) < 0.002
    X, y = np.column_stack([X, flag]), X[:, 0] + 100 * flag
    predicted = MLKRegressor(random_state=0).partial_fit(X, y).predict(X)
    assert predicted[flag].mean() == pytest.approx(100, rel=0.2)


def test_a_long_lull_does_not_stop_a_stream_from_learning():
    X, y = problem(MLKRegressor, 300_000)
    y[:-10_000] = 0
    before = quick(MLKRegressor, forgetting=0.999).predict_then_fit(X, y)
    assert skill(MLKRegressor, before[-2000:], y[-2000:]) > 0.7


def test_a_settled_stream_still_aims_at_the_mean():
    """It skips most small errors. Here they are all of one sign, so a lost one would show."""
    X = inputs(120_000, columns=2)
    noise = np.random.default_rng(1).random(len(X)) < 0.1
    model = MLKRegressor(budget=16, random_state=0).partial_fit(X, X[:, 0] + noise)
    assert np.mean(model.predict(X[:5000]) - X[:5000, 0]) == pytest.approx(0.1, abs=0.02)


def test_a_steady_stream_keeps_its_scales_and_a_shifted_one_does_not():
    X = inputs(90_000)
    X[40_000:, 3] += 1  # the target ignores it, so no error shows the shift
    model = quick(MLKRegressor).partial_fit(X[:10_000], wave(X[:10_000]))
    early = model.scale(X[:1000])
    late = model.partial_fit(X[10_000:], wave(X[10_000:])).scale(X[:1000])
    np.testing.assert_allclose(late[:, :3], early[:, :3], atol=1e-6)
    assert late[:, 3].mean() < -0.6
