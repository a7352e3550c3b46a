"""`Network`'s members, its start, and what it does with bad input."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from networks import (
    DESIGNS,
    GAUSSIAN,
    IDENTITY,
    MAPS,
    PARTS,
    assert_close,
    assert_same,
    designed,
    layer,
    oracle,
    rows,
    started,
)
from numpy.testing import assert_array_equal

from kerceptron import Budget, Expansion, Network, Weights, features, kernels, schedules
from kerceptron.updates import RLS


def test_shapes_and_counts(dtype):
    net, (X, Y) = Network([layer(4, IDENTITY), layer(1, GAUSSIAN)], dtype=dtype), rows(10, 1)
    assert (net.n_samples_seen, net.support_sizes) == (0, (0, 0))
    results = [
        (net.learn(X, Y[:, 0]), (10, 1)),
        (net.learn(X[:0], Y[:0]), (0, 1)),
        (net.learn_one(X[0], 0.5), (1,)),
        (net.predict(X), (10, 1)),
        (net.predict(X[:0]), (0, 1)),
        (net.predict_one(X[0]), (1,)),
        (net.activations(X)[0], (10, 4)),
        (net.jacobian(X), (10, 1, 3)),
    ]
    assert [(each.shape, each.dtype) for each, _ in results] == [(s, dtype) for _, s in results]
    assert (net.n_samples_seen, net.support_sizes) == (11, (0, 11))


@pytest.mark.parametrize("name", ["layers", "support_sizes", "n_samples_seen"])
def test_read_only_members(name):
    with pytest.raises(AttributeError):
        setattr(Network([layer(1, GAUSSIAN)]), name, 0)


@pytest.mark.parametrize("name", PARTS)
def test_predict_works_before_learning_and_the_last_layer_starts_at_zero(name):
    net, (X, Y) = Network([layer(3, PARTS[name]), layer(2, PARTS[name])]), rows(4)
    hidden = net.activations(X)[0]
    assert not net.predict(X).any()
    net.learn(X, Y, sample_weight=np.zeros(4))
    assert_array_equal(net.activations(X)[0], hidden)


def test_predicting_does_not_fix_the_input_width():
    net = Network([layer(2, GAUSSIAN)])
    net.predict(np.zeros((1, 7)))
    net.learn(*rows(3))
    assert net.parameters(0).support.shape == (3, 3)


def test_the_hidden_start_depends_on_the_seed_and_not_on_the_data():
    def start(seed, data_seed):
        net = Network([layer(4, GAUSSIAN, learning_rate=0), layer(2, GAUSSIAN)], seed=seed)
        net.learn(*rows(5, seed=data_seed))
        return net.parameters(0)

    state = np.random.get_state()[1].copy()
    assert start(0, 0) == start(0, 1) != start(1, 0)
    assert start(None, 0) != start(None, 0)
    assert_array_equal(np.random.get_state()[1], state)


@pytest.mark.parametrize("inputs", [2, 16, 200])
@pytest.mark.parametrize("kind", ["gaussian", "matern", "polynomial", "identity", "fourier"])
def test_hidden_layers_start_neither_constant_nor_saturated(kind, inputs):
    part = {
        "gaussian": kernels.Gaussian(1 / inputs),
        "matern": kernels.Matern(inputs**0.5),
        "polynomial": kernels.Polynomial(2, 1 / inputs),
        "identity": IDENTITY,
        "fourier": features.RandomFourier(100, 1 / inputs),
    }[kind]
    net = Network([layer(32, part), layer(1, IDENTITY)], seed=0)
    sums = net.activations(rows(300, inputs=inputs)[0])[0]
    assert 0.3 < sums.std(axis=0).mean() < 2


@pytest.mark.parametrize("part", [GAUSSIAN, IDENTITY], ids=["dual", "explicit"])
def test_a_hidden_layer_learns_what_a_frozen_one_cannot(part):
    X = rows(3000)[0]
    y, errors = np.tanh(2 * X[:, 0] * X[:, 1]), []
    for rate in (0.05, 0):
        hidden = layer(8, part, activation="tanh", bias=True, learning_rate=rate)
        net = Network([hidden, layer(1, IDENTITY, learning_rate=0.02, bias=True)], seed=0)
        errors.append(np.mean((net.learn(X, y)[:, 0] - y)[-500:] ** 2))
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("name", DESIGNS)
def test_parameters_passed_as_init_give_the_same_function(name, dtype):
    net, X, Y = designed(name, dtype, 100)
    net.learn(X, Y)
    layers = [dataclasses.replace(x, init=net.parameters(i)) for i, x in enumerate(net.layers)]
    twin = Network(layers, dtype=dtype, **DESIGNS[name][1])
    assert_close(twin.predict(X), net.predict(X), 1e-12 if dtype == "float64" else 1e-4)


def test_nothing_that_goes_in_or_comes_out_is_shared_with_the_network():
    (net, X, Y), untouched = designed("gaussian", count=20), designed("gaussian")[0]
    untouched.learn(X, Y), untouched.learn_one(X[0], Y[0])
    given = [X, Y, net.learn(X, Y), net.learn_one(X[0], Y[0]), net.predict_one(X[0])]
    assert_array_equal(X, rows(20)[0])
    for array in [*given, *net.activations(X)]:
        array[...] = 7
    assert_same(net, untouched)
    earlier, kept = net.parameters(1), net.predict_one(X[0])
    net.learn(*rows(5))
    assert earlier == untouched.parameters(1)
    assert_array_equal(kept, untouched.predict_one(X[0]))


def read_only(array):
    return np.lib.stride_tricks.as_strided(array, writeable=False)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        read_only,
        lambda array: np.repeat(array, 2, axis=1)[:, ::2],
        *[lambda array, kind=kind: array.astype(kind) for kind in ["?", "u1", "f2", ">f8", "O"]],
    ],
)
def test_any_form_of_the_same_numbers_gives_the_same_model(convert, dtype):
    (net, X, Y), plain = designed("gaussian", dtype, 20), designed("gaussian", dtype)[0]
    X, Y = (X > 0) * 1.0, (Y > 0) * 1.0
    assert_array_equal(net.learn(convert(X), convert(Y)), plain.learn(X, Y))
    assert_array_equal(net.predict(convert(X)), plain.predict(X))
    assert_array_equal(net.predict_one(np.asarray(convert(X))[1]), plain.predict_one(X[1]))


def test_an_input_far_from_every_support_point_gives_the_bias(dtype):
    net = Network([layer(2, GAUSSIAN, bias=True)], dtype=dtype)
    net.learn(*rows(100))
    assert_array_equal(net.predict([[1e3, 0, 0], [1e30, -1e30, 0]]), [net.parameters(0).bias] * 2)


def test_a_term_that_is_zero_is_not_appended():
    net = Network([layer(1, GAUSSIAN, learning_rate=1)], loss="hinge")
    net.learn(np.zeros((10, 3)), np.ones(10))
    assert (net.n_samples_seen, net.support_sizes) == (10, (1,))


def test_set_layer_keeps_what_was_learned_and_the_row_count():
    net, (X, Y) = started([layer(3, IDENTITY), layer(2, GAUSSIAN)]), rows(40)
    for changes in [
        {"regularization": [0.1, 0.9]},
        {"learning_rate": 0.3, "regularization": 0.2, "budget": Budget(50, policy="smallest")},
        {"schedule": schedules.Linear(200), "regularization": 0},
        {"schedule": None, "budget": None, "learning_rate": 0},
    ]:
        before = net.predict(X)
        net.set_layer(-1, **changes)
        assert {name: getattr(net.layers[1], name) for name in changes} == {
            name: tuple(value) if type(value) is list else value for name, value in changes.items()
        }
        assert_close(net.predict(X), before, 1e-13)
        paper = oracle(net)
        assert_close(net.learn(X, Y), paper.learn(X, Y))


def test_set_layer_works_before_the_first_row():
    net = Network([layer(2, GAUSSIAN)])
    net.set_layer(0, budget=4)
    net.learn(*rows(10))
    assert net.support_sizes == (4,)


@pytest.mark.parametrize(
    ("index", "changes", "error", "message"),
    [
        (1, {"learning_rte": 1}, ValueError, "'learning_rate', 'regularization'"),
        (1, {"units": 3}, ValueError, "'budget'"),
        (1, {"learning_rate": 10}, ValueError, "below 1"),
        (1, {"budget": 0}, ValueError, "at least 1"),
        (1, {"budget": 3, "schedule": "fast"}, ValueError, "schedule"),
        (2, {"budget": 3}, IndexError, "no layer 2"),
    ],
)
def test_a_refused_set_layer_changes_nothing(index, changes, error, message):
    (net, X, Y), spared = designed("merge", count=30), designed("merge")[0]
    net.learn(X, Y), spared.learn(X, Y)
    with pytest.raises(error, match=message):
        net.set_layer(index, **changes)
    assert_same(net, spared)


@pytest.mark.parametrize(
    "spec",
    [
        layer(2, GAUSSIAN, bias=True, regularization=0.01),
        layer(2, MAPS["fourier_odd"], bias=True, regularization=0.01),
        layer(2, GAUSSIAN, update=RLS(0.1)),
    ],
    ids=["dual", "explicit", "least_squares"],
)
def test_a_unit_added_later_is_one_whose_targets_were_zero_until_then(spec):
    grown, wide = Network([spec]), Network([dataclasses.replace(spec, units=19)])
    X, Y = rows(80, 19)
    Y[:40, 2:] = 0
    grown.learn(X[:40], Y[:40, :2])
    for _ in range(17):
        grown._engine.add_output()
    assert_close(grown.learn(X[40:], Y[40:]), wide.learn(X, Y)[40:])


def with_cell(array, row, column, value):
    array = array.astype(object if value is None else float)
    array[row, column] = value
    return array


X9, Y9 = rows(9)
BAD_ROWS = [
    (with_cell(X9, 7, 2, np.nan), Y9, None, "X holds NaN at row 7, column 2"),
    (with_cell(X9, 7, 2, None), Y9, None, "X holds NaN at row 7, column 2"),
    (with_cell(X9, 8, 0, -np.inf), Y9, None, "X holds -inf at row 8, column 0"),
    (with_cell(X9, 8, 0, 1e12), Y9, None, "row 8, column 0.*scale the data"),
    (X9, with_cell(Y9, 5, 1, np.nan), None, "Y holds NaN at row 5, column 1"),
    (X9, with_cell(Y9, 5, 1, 1e300), None, "Y holds.*row 5, column 1"),
    (X9[:, :2], Y9, None, "2 columns, but 3"),
    (X9[0], Y9[0], None, r"shape \(rows, columns\)"),
    (X9[None], Y9, None, r"shape \(rows, columns\)"),
    (X9, Y9[:8], None, "X has 9 rows"),
    (X9, Y9[:, 0], None, "2 units"),
    (X9.astype(str), Y9, None, "real numbers"),
    (X9 * 1j, Y9, None, "real numbers"),
    ([[1, 2, 3], [4]], Y9[:2], None, "rectangular"),
    (scipy.sparse.csr_array(X9), Y9, None, "sparse"),
    (X9, Y9, np.ones(8), r"sample_weight must have shape \(9,\)"),
    (X9, Y9, [1] * 8 + [-1], "sample_weight is -1.0 at row 8"),
    (X9, Y9, [1] * 8 + [np.nan], "sample_weight is nan at row 8"),
]


@pytest.mark.parametrize(("X", "Y", "weights", "message"), BAD_ROWS, ids=[x[3] for x in BAD_ROWS])
def test_bad_rows_are_refused_before_any_is_learned(X, Y, weights, message, dtype):
    net = started([layer(2, GAUSSIAN)], dtype=dtype)
    with pytest.raises(ValueError, match=message):
        net.learn(X, Y, sample_weight=weights)
    assert (net.n_samples_seen, net.support_sizes) == (0, (5,))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([0, np.nan, 0], [0, 0], "NaN at row 0, column 1"),
        ([0, 0, 0], [0, np.inf], "inf at row 0, column 1"),
        ([0, 0, 1e20], [0, 0], "row 0, column 2.*scale the data"),
        ([0, 0], [0, 0], "2 columns"),
        ([0, 0, 0], 0, "2 units"),
        ([[0, 0, 0]], [0, 0], "one row"),
        (["a", "b", "c"], [0, 0], "real numbers"),
    ],
)
def test_learn_one_refuses_the_same(x, y, message, dtype):
    net = started([layer(2, GAUSSIAN)], dtype=dtype)
    with pytest.raises(ValueError, match=message):
        net.learn_one(x, y)
    assert net.n_samples_seen == 0


@pytest.mark.parametrize(("loss", "target"), [("hinge", 0), ("cross_entropy", -1), ("hinge", 2)])
def test_targets_must_suit_the_loss(loss, target):
    net = started([layer(1, GAUSSIAN, activation="sigmoid")], loss=loss)
    with pytest.raises(ValueError, match=r"row 1.*needs targets"):
        net.learn(X9[:2], [1, target])
    with pytest.raises(ValueError, match="needs targets"):
        net.learn_one(X9[0], target)
    assert net.n_samples_seen == 0


@pytest.mark.parametrize("method", ["predict", "activations", "jacobian"])
def test_readers_refuse_bad_rows(method, dtype):
    read = getattr(started([layer(2, GAUSSIAN)], dtype=dtype), method)
    with pytest.raises(ValueError, match="NaN at row 7, column 2"):
        read(with_cell(X9, 7, 2, np.nan))
    with pytest.raises(ValueError, match="2 columns, but 3"):
        read(X9[:, :2])


def test_a_refused_first_call_does_not_fix_the_width():
    net = Network([layer(2, GAUSSIAN)])
    with pytest.raises(ValueError, match="NaN"):
        net.learn(np.full((9, 5), np.nan), Y9)
    assert net.learn(X9, Y9).shape == (9, 2)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([layer(4, IDENTITY), layer(1, MAPS["nystroem"])], "layer 1 is made for 3 inputs.*4"),
        (
            [layer(4, IDENTITY), layer(1, GAUSSIAN, init=Expansion([[1]], [[1]]))],
            "layer 1.*1 inputs",
        ),
        ([layer(1, MAPS["fourier_odd"], init=Weights(np.ones((5, 1))))], "5 rows.*17 features"),
        ([layer(1, features.Monomials(2), init=Weights(np.ones((7, 1))))], "7 rows"),
    ],
)
def test_widths_that_do_not_fit_are_refused_when_it_is_built(layers, message):
    with pytest.raises(ValueError, match=message):
        Network(layers)


def test_a_frozen_hidden_layer_on_a_small_budget_stands_still():
    hidden = layer(3, GAUSSIAN, learning_rate=0, budget=4)
    net, (X, Y) = Network([hidden, layer(2, GAUSSIAN)], seed=0), rows(20)
    before = net.activations(X)[0]
    net.learn(X, Y)
    np.testing.assert_array_equal(net.activations(X)[0], before)


def test_a_gamma_beyond_the_dtype_is_refused():
    with pytest.raises(ValueError, match="too large for float32"):
        Network([layer(2, kernels.Gaussian(1e39))], dtype="float32").learn(*rows(3))
