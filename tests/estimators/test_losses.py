"""The losses for counts and quantiles, against finite differences and scikit-learn."""

import numpy as np
import pytest
from problems import checkpointed, inputs, quick
from sklearn import linear_model, metrics

import kerceptron.river
from kerceptron import ExplicitLayer, MLKRegressor, Network, Weights, features, losses

methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])
LOSSES = {
    "poisson": ("poisson", lambda y, p: metrics.mean_poisson_deviance(y, p)),
    "gamma": ("gamma", lambda y, p: metrics.mean_gamma_deviance(y, p)),
    "tweedie": (losses.Tweedie(1.3), lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.3)),
    "quantile": (losses.Quantile(0.8), lambda y, p: metrics.mean_pinball_loss(y, p, alpha=0.8)),
}
each_loss = pytest.mark.parametrize(("loss", "metric"), LOSSES.values(), ids=LOSSES)


def amounts(rows, seed=0):
    X = inputs(rows, 2, seed)
    mean = 50 * np.exp(0.6 * X[:, 0] - 0.3 * X[:, 1])
    return X, np.random.default_rng(seed).gamma(2, mean / 2), mean


def linear(loss, weights, rate=1e-3):
    layer = ExplicitLayer(1, features.Identity(), learning_rate=rate, init=Weights(weights))
    return Network([layer], loss=loss)


@each_loss
def test_a_networks_objective_is_scikit_learns_and_its_step_follows_the_gradient(loss, metric):
    X, y, _ = amounts(20)
    y, start = y / 50, np.array([[0.3], [-0.2]])
    predicted = X @ start[:, 0] if isinstance(loss, losses.Quantile) else np.exp(X @ start[:, 0])
    assert linear(loss, start).objective(X, y) == pytest.approx(metric(y, predicted))
    net = linear(loss, start)
    net.learn(X[:1], y[:1])
    for j, step in enumerate(1e-6 * np.eye(2)[:, :, None]):
        above, below = (linear(loss, start + s).objective(X[:1], y[:1]) for s in (step, -step))
        moved = net.parameters(0).matrix[j, 0] - start[j, 0]
        assert moved == pytest.approx(-1e-3 * (above - below) / 2e-6, rel=1e-5)


@methods
@each_loss
def test_a_regressor_is_about_as_good_as_the_right_linear_model(loss, metric, method):
    (X, y, _), (new, true, mean) = amounts(8000), amounts(4000, seed=1)
    best = 1.497 * mean  # the 80% quantile of this gamma distribution
    if not isinstance(loss, losses.Quantile):
        best = linear_model.GammaRegressor(alpha=0).fit(X, y).predict(new)
    model = getattr(MLKRegressor(loss=loss, random_state=0), method)(X, y)
    assert metric(true, model.predict(new)) < 1.1 * metric(true, best)
    lower, upper = model.predict_interval(new).T
    assert lower.min() >= 0
    assert np.mean((lower <= true) & (true <= upper)) == pytest.approx(0.9, abs=0.05)


@each_loss
def test_the_report_scores_the_chosen_loss_and_a_checkpoint_goes_on(loss, metric, tmp_path):
    X, y, _ = amounts(3000)
    model = quick(MLKRegressor, loss=loss).partial_fit(X[:2000], y[:2000])
    loaded = checkpointed(model, tmp_path)
    answers = model.predict_then_fit(X[2000:], y[2000:])
    np.testing.assert_array_equal(loaded.predict_then_fit(X[2000:], y[2000:]), answers)
    report, y = model.stream_report_, y[2000:]
    constant = np.quantile(y, 0.8) if isinstance(loss, losses.Quantile) else y.mean()
    assert report["lifetime"]["loss"] == pytest.approx(metric(y, answers))
    baseline = metric(y, np.full(len(y), constant))
    assert report["lifetime_baseline"]["loss"] == pytest.approx(baseline, rel=0.03)


@methods
@pytest.mark.parametrize("unit", [1.0, 1e6])
def test_huber_ignores_outliers_in_any_unit(method, unit):
    X, noise = inputs(8000, 2), inputs(8000, 2, seed=1)
    y = unit * (X[:, 0] + noise[:, 0] / 10 + 8 * (noise[:, 1] > 1.3))
    model = getattr(MLKRegressor(loss=losses.Huber(unit / 10), random_state=0), method)(X, y)
    assert np.abs(model.predict(X) / unit - X[:, 0]).mean() < 0.25


@methods
@pytest.mark.parametrize(("loss", "bad"), [("poisson", -1), ("gamma", 0)])
def test_a_target_out_of_range_is_refused_with_its_row(loss, bad, method):
    X, y, _ = amounts(50)
    model = quick(MLKRegressor, loss=loss).partial_fit(X, y)
    y[31] = bad
    with pytest.raises(ValueError, match="row 31"):
        getattr(model, method)(X, y)
    assert model.n_samples_seen_ == 50


@pytest.mark.parametrize("loss", ["poisson", losses.Tweedie(1.5)], ids=str)
def test_long_runs_of_zeros_and_large_counts_do_not_diverge(loss):
    X = inputs(90_000, 2)
    mean = np.repeat([0, 1e7, 0, 0, 0, 3], 15_000) * np.exp(X[:, 0] / 2)
    y = np.random.default_rng(0).poisson(mean)
    answers = MLKRegressor(loss=loss, random_state=0).predict_then_fit(X, y)
    assert answers.min() >= 0
    for end in (30_000, 90_000):
        assert np.median(np.abs(answers[end - 1000 : end] / mean[end - 1000 : end] - 1)) < 0.3


def test_rivers_regressor_takes_a_loss():
    X, y, _ = amounts(3000)
    model = kerceptron.river.MLKRegressor(loss=losses.Quantile(0.9), seed=0).clone()
    for (a, b), target in zip(X.tolist(), y.tolist(), strict=True):
        model.learn_one({"a": a, "b": b}, target)
    below = [t <= model.predict_one({"a": a, "b": b}) for (a, b), t in zip(X, y, strict=True)]
    assert np.mean(below) == pytest.approx(0.9, abs=0.05)


def test_a_loss_that_does_not_suit_is_refused():
    for options in ({"loss": "hinge"}, {"loss": "poisson", "update": "rls"}):
        with pytest.raises(ValueError, match="loss"):
            MLKRegressor(**options).fit(*amounts(30)[:2])
