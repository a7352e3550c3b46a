"""The additive layer, its linear path and residual layers, against plain NumPy."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import sparse

from kerceptron import (
    DualLayer,
    Expansion,
    ExplicitLayer,
    LinearPath,
    Network,
    Weights,
    features,
    kernels,
)
from kerceptron._network.additive import unpacked_keys
from kerceptron._network.new_inputs import follow_inputs

KNOTS = np.array([[-2.0, -0.5, 0.0, 3.0], [0.0, 0.0, 0.0, 0.0], [-1.0, 0.0, 0.2, 1.0]])
EMPHASIS = np.array([[1.0, 0.5, 2.0], [3.0, 1.0, 1.0], [0.5, 0.7, 0.0]])
MAP = features.Additive([1], knots=KNOTS, resolutions=(2, 5), emphasis=EMPHASIS)
CODES = [4, 70_000, 9]
FIXED, UNITS, OUTPUTS, GAMMA = 9 + 3 + 6 + 3, 15, 3, 0.05


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(0, 1.5, (rows, 3))
    X[:, 1] = rng.choice([*CODES, -1], rows)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, rng.normal(size=(rows, OUTPUTS))


def plain_row(x):
    """φ(x) as the docstring has it, and each feature's emphasis."""
    z = np.where(np.isnan(x), 0, x) * [1, 0, 1]
    lines = [v if abs(v) <= 1.75 else np.sign(v) * (3.5 - 1.75**2 / abs(v)) for v in z]
    row, paces = [*lines, *(z - lines), *np.isnan(x)], [*EMPHASIS[:, 0], 1, 1, 1, *EMPHASIS[:, 0]]
    for j, level, cells in [(0, 1, 2), (0, 2, 5), (2, 1, 2)]:
        place = cells * min(np.interp(x[j], KNOTS[j], np.linspace(0, 1, 4)), 1 - 2.0**-20)
        row += [0 if np.isnan(x[j]) else max(1 - abs(place - k), 0) for k in range(cells + 1)]
        paces += [EMPHASIS[j, level]] * (cells + 1)
    return np.array(row + [x[1] == code for code in CODES], float), np.array(paces + [3.0] * 3)


def start():
    rng = np.random.default_rng(1)
    matrix, path = (rng.normal(0, 0.3, (FIXED + 3, width)) for width in (UNITS, OUTPUTS))
    weights = Weights(matrix, rng.normal(size=UNITS), keys=[[1, c] for c in CODES], path=path)
    return weights, Expansion(rng.normal(size=(7, UNITS)), rng.normal(size=(7, OUTPUTS)))


def network(dtype="float64", path=None, rate=0.05, penalty=0.0, weights=None):
    usual, points = start()
    first = ExplicitLayer(
        UNITS,
        MAP,
        activation="tanh",
        bias=True,
        learning_rate=rate,
        regularization=penalty,
        init=weights or usual,
        linear_path=path or LinearPath(0, 0),
    )
    last = DualLayer(OUTPUTS, kernels.Gaussian(GAMMA), learning_rate=0, init=points)
    return Network([first, last], dtype=dtype)


def test_the_map_gives_the_documented_features():
    X = table(200)[0]
    np.testing.assert_allclose(MAP(X), [plain_row(x)[0][:FIXED] for x in X], atol=1e-12)


def test_learning_follows_a_dense_reference(dtype):
    X, Y = table(300)
    net = network(dtype, LinearPath(0.1, 0.05, 0.002), penalty=0.01)
    weights, points = start()
    W, b, V = weights.matrix.copy(), weights.bias.copy(), weights.path.copy()
    is_tail = np.isin(np.arange(len(W)), [3, 4, 5])
    is_number, expected = np.arange(len(W)) < 6, []
    for x, y in zip(X, Y, strict=True):
        row, paces = plain_row(x)
        hidden = np.tanh(row @ W + b)
        k = np.exp(-GAMMA * np.sum((points.support - hidden) ** 2, axis=1))
        expected.append(k @ points.coefficients + row @ V)
        delta = 2 * (expected[-1] - y)
        back = 2 * GAMMA * (points.coefficients @ delta * k) @ (points.support - hidden)
        back *= 1 - hidden**2
        W = (1 - 2 * 0.05 * 0.01) * W - 0.05 * np.outer(row * paces * ~is_tail, back)
        b -= 0.05 * back
        lines, others = (
            max(row[part] @ row[part], row[part] @ (row * paces)[part])
            for part in (is_number & ~is_tail, ~is_number)
        )
        rates = np.where(is_number, 0.1 / (4 + lines + row[is_tail] @ row[is_tail]), 0.05 / others)
        V = 0.998 * V - np.outer(row * paces * rates, delta)
    tolerance = 1e-9 if dtype == "float64" else 1e-3
    np.testing.assert_allclose(net.learn(X, Y), expected, atol=tolerance)
    learned = net.parameters(0)
    np.testing.assert_allclose(learned.matrix, W, atol=tolerance)
    np.testing.assert_allclose(learned.path, V, atol=tolerance)


def test_a_step_goes_down_the_gradient_that_finite_differences_find():
    x, y, weights = [[2.5, 70_000, np.nan]], [[1.0, -1.0, 0.5]], start()[0]
    net = network(rate=1e-3)
    net.learn(x, y)
    steps = (weights.matrix - net.parameters(0).matrix) / 1e-3
    row, paces = plain_row(np.array(x[0]))
    assert np.count_nonzero(steps.any(axis=1)) == 7  # a line, a gap, four hats and a category
    for feature in np.flatnonzero(steps.any(axis=1)):
        nudge = np.zeros_like(weights.matrix)
        nudge[feature, 2] = 1e-6
        up, down = (
            network(weights=Weights(matrix, weights.bias, keys=weights.keys, path=weights.path))
            for matrix in (weights.matrix + nudge, weights.matrix - nudge)
        )
        gradient = (up.objective(x, y) - down.objective(x, y)) / 2e-6
        assert steps[feature, 2] == pytest.approx(paces[feature] * gradient, rel=1e-5)
        assert row[feature] != 0


def finite_jacobian(net, X, columns):
    steps = 1e-6 * np.eye(X.shape[1])[columns]
    return np.stack([net.predict(X + h) - net.predict(X - h) for h in steps], axis=2) / 2e-6


def test_the_jacobian_matches_finite_differences():
    X, net = table(100)[0], network()
    found = net.jacobian(X)
    np.testing.assert_allclose(found[:, :, [0, 2]], finite_jacobian(net, X, [0, 2]), atol=1e-6)
    assert not found[:, :, 1].any()


def test_the_parameters_give_the_same_function():
    X, Y = table(100)
    X[:, 1] += 1  # new keys
    net = network(path=LinearPath(0.1, 0.1, 0.01))
    net.learn(X, Y)
    np.testing.assert_allclose(network(weights=net.parameters(0)).predict(X), net.predict(X))


def ids_network(most=1 << 20, **options):
    additive = features.Additive(max_categories=most, **options)
    first = ExplicitLayer(4, additive, update="adaptive", linear_path=LinearPath(0.1, 0.2))
    return Network([first, DualLayer(1, kernels.Gaussian(), budget=16)], seed=0, dtype="float32")


def test_a_category_acts_as_unseen_until_it_is_common():
    net = ids_network(categorical=[0])
    for seen in range(1, 6):
        net.learn([[5]], [10.0])
        known, unseen = net.predict([[5], [6]])
        assert (known == unseen) == (seen < 3)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("most", [7, 300, 1 << 20])
def test_cuts_pickles_and_evictions_change_no_bit(most, is_sparse):
    rng = np.random.default_rng(0)
    X, y = np.floor(rng.pareto(0.3, (6000, 3)) % 1e6), rng.normal(size=6000)
    if is_sparse:
        X = sparse.csr_array((rng.random(X.size), X.astype(int).ravel() << 18, range(0, 18001, 3)))
    options = {"sparse": True} if is_sparse else {"categorical": [0, 1, 2]}
    whole, parts = ids_network(most, **options), ids_network(most, **options)
    expected, found = whole.learn(X, y), []
    for first, stop in itertools.pairwise([0, 1, 2, 700, 701, 4000, 6000]):
        found.append(parts.learn(X[first:stop], y[first:stop]))
        parts = pickle.loads(pickle.dumps(parts))
    np.testing.assert_array_equal(np.vstack(found), expected)
    np.testing.assert_array_equal(parts.predict(X, n_jobs=2), whole.predict(X))
    assert min(most, 2000) * 0.7 < len(whole.parameters(0).keys) <= most


def test_the_least_used_keys_give_up_their_places():
    codes = np.arange(3000.0)
    codes[::2] = np.tile([1e6, 2e6, 3e6], 500)
    net = ids_network(64, categorical=[0])
    net.learn(codes[:, None], codes >= 1e6)
    held = set(unpacked_keys(net._engine.states()[0]["keys"])[1])
    assert held >= {1e6, 2e6, 3e6, 2999} and 1 not in held


def test_sparse_rows_are_a_row_times_a_matrix():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((400, 50), density=0.1, rng=rng).tocsr(), rng.normal(size=400)
    layer = ExplicitLayer(1, features.Additive(sparse=True), learning_rate=0.1)
    keys = [[-1, column] for column in range(50)]
    init = Weights(np.zeros((50, 1)), keys=keys)
    found = Network([ExplicitLayer(1, layer.features, learning_rate=0.1, init=init)])
    plain = Network([ExplicitLayer(1, features.Identity(), learning_rate=0.1)])
    np.testing.assert_allclose(found.learn(X, y), plain.learn(X.toarray(), y), atol=1e-12)
    np.testing.assert_allclose(found.predict(X.toarray()), plain.predict(X.toarray()), atol=1e-12)


def test_a_huge_sparse_column_does_not_drown_the_others():
    rng = np.random.default_rng(0)
    X = rng.random((4000, 6)) * (rng.random((4000, 6)) < 0.5)
    first = ExplicitLayer(1, features.Additive(sparse=True), linear_path=LinearPath(0, 0.2))
    net = Network([first, DualLayer(1, kernels.Gaussian(), learning_rate=0)], seed=0)
    errors = net.learn(X * [1, 1, 1, 1, 1, 1e5], X.sum(axis=1)).ravel() - X.sum(axis=1)
    assert errors[-500:].std() < 0.01 * X.sum(axis=1).std()


def test_inputs_that_join_leave_the_function_of_the_others_as_it_is():
    X, net = table(50)[0], network()
    before = net.predict(X)
    follow_inputs(net._engine, np.array([0, -1, 1, 2, -1]), [2, 4])
    wider = np.insert(X, [1, 3], [np.nan, 5], axis=1)
    np.testing.assert_allclose(net.predict(wider), before, atol=1e-12)


@pytest.mark.parametrize(
    ("cell", "words"), [(0.5, "whole number"), (-2, "whole number"), (np.inf, "magnitudes")]
)
def test_a_bad_code_is_named_and_changes_nothing(cell, words):
    net = network()
    for call in (net.predict, lambda X: net.learn_one(X[0], [0, 0, 0])):
        with pytest.raises(ValueError, match=f"column 1.*{words}"):
            call([[0, cell, 0]])
    assert net.n_samples_seen == 0


def test_what_an_additive_layer_cannot_do_is_refused():
    additive, plain = features.Additive(), ExplicitLayer(2, features.Identity())
    with pytest.raises(ValueError, match="first layer"):
        Network([plain, ExplicitLayer(1, additive)])
    with pytest.raises(ValueError, match="batch_size"):
        Network([ExplicitLayer(1, additive)], batch_size=4)
    with pytest.raises(ValueError, match="last one"):
        Network([ExplicitLayer(1, additive, linear_path=LinearPath())])
    with pytest.raises(ValueError, match="need features"):
        ExplicitLayer(1, features.Identity(), linear_path=LinearPath())


def residual_network():
    rng = np.random.default_rng(0)
    inits = [Expansion(rng.normal(size=(5, 3)), rng.normal(size=(5, 3))) for _ in range(2)]
    options = {"activation": "tanh", "residual": True}
    layers = [DualLayer(3, kernels.Gaussian(0.3), init=init, **options) for init in inits]
    return Network(layers), inits


def test_a_residual_layer_adds_its_input_to_its_sums():
    net, inits = residual_network()
    X = expected = np.random.default_rng(1).normal(size=(20, 3))
    for init in inits:
        expected = np.tanh(
            kernels.Gaussian(0.3)(expected, init.support) @ init.coefficients + expected
        )
    np.testing.assert_allclose(net.predict(X), expected, atol=1e-12)
    np.testing.assert_allclose(net.jacobian(X), finite_jacobian(net, X, [0, 1, 2]), atol=1e-7)


def test_a_residual_layer_starts_as_the_identity_and_needs_equal_widths():
    layer, last = DualLayer(2, kernels.Gaussian(), residual=True), DualLayer(1, kernels.Gaussian())
    assert Network([layer, last]).activations([[1.0, 2.0]])[0].tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="made for 2 inputs, but it gets 3"):
        Network([DualLayer(3, kernels.Gaussian()), layer])


def test_rare_events_get_their_true_probability():
    y = np.random.default_rng(0).random(300_000) < 0.002
    options = {"activation": "sigmoid", "update": "adaptive", "learning_rate": 0.05, "budget": 4}
    net = Network([DualLayer(1, kernels.Gaussian(), **options)], loss="cross_entropy")
    assert net.learn(np.zeros((len(y), 1)), y)[-100_000:].mean() == pytest.approx(0.002, rel=0.25)
