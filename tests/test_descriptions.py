"""Kernels, maps, schedules and layers as values: their formulas, checks and combinations."""

import dataclasses
import math
import pickle

import networks
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from networks import GAUSSIAN, IDENTITY, KERNELS, MAPS, POINTS, assert_close, layer, plain, rows
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise

import kerceptron
from kerceptron import (
    Budget,
    DualLayer,
    Expansion,
    ExplicitLayer,
    Network,
    Weights,
    features,
    kernels,
    losses,
    schedules,
)
from kerceptron.updates import RLS, Momentum

X = rows(12)[0]


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("gaussian", lambda Z, X: pairwise.rbf_kernel(Z, X, gamma=0.4)),
        ("linear", pairwise.linear_kernel),
        ("polynomial", lambda Z, X: pairwise.polynomial_kernel(Z, X, 3, 0.1, 0.7)),
        ("matern15", Matern(1.7, nu=1.5)),
        ("matern25", Matern(1.3, nu=2.5)),
    ],
)
def test_kernels_mean_what_they_mean_in_scikit_learn(name, peer):
    assert_close(KERNELS[name](POINTS, X), peer(POINTS, X), 1e-13)


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_gives_its_gram_matrix(name):
    assert_close(KERNELS[name](POINTS, X), reference.gram(plain(KERNELS[name]), POINTS, X), 1e-13)


@pytest.mark.parametrize("name", MAPS)
def test_a_map_gives_its_rows(name):
    assert_close(MAPS[name](X), list(map(plain(MAPS[name]), X)), 1e-10)


@given(st.integers(1, 5), st.integers(1, 6), st.floats(0.01, 0.5), st.sampled_from([0, 0.3, 2]))
def test_monomials_are_the_exact_map_of_the_polynomial_kernel(degree, inputs, gamma, coef0):
    X = rows(6, inputs=inputs)[0]
    phi = features.Monomials(degree, gamma, coef0)(X)
    assert_close(phi @ phi.T, pairwise.polynomial_kernel(X, X, degree, gamma, coef0))


@pytest.mark.parametrize("size", [100_000, 100_001])
def test_random_fourier_products_converge_to_the_gaussian_kernel(size):
    phi = features.RandomFourier(size, 0.2)(X)
    half, same, twice = (
        np.abs(phi @ phi.T - pairwise.rbf_kernel(X, gamma=gamma)).max() for gamma in (0.1, 0.2, 0.4)
    )
    assert same < 0.015 < 0.2 < min(half, twice)


def test_random_fourier_features_depend_on_their_seed():
    first, again, other = (features.RandomFourier(8, seed=seed)(X) for seed in (1, 1, 2))
    assert (first == again).all() and not np.allclose(first, other)


@pytest.mark.parametrize("name", ["gaussian", "linear"])
def test_nystroem_is_exact_on_its_landmarks_even_if_they_repeat(name):
    phi = features.Nystroem(KERNELS[name], np.vstack([POINTS, POINTS[:3]]))
    assert_close(phi(POINTS) @ phi(X).T, KERNELS[name](POINTS, X))


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        (schedules.InverseScaling(1, 10), [1, 1 / 2, 1 / 4]),
        (schedules.InverseScaling(1, 10, final=0.3), [1, 1 / 2, 0.3]),
        (schedules.Exponential(10), [1, 1 / 2, 1 / 8]),
        (schedules.Linear(20, 0.2), [1, 0.6, 0.2]),
    ],
    ids=repr,
)
def test_a_schedule_gives_its_factor(schedule, factors):
    assert [schedule(t) for t in (0, 10, 30)] == pytest.approx(factors)


MAKERS = [
    lambda value: kernels.Gaussian(value),
    lambda value: kernels.Polynomial(2, coef0=value),
    lambda value: features.RandomFourier(8, seed=value),
    lambda value: features.Nystroem(GAUSSIAN, [[value]]),
    lambda value: features.RadialBasis([[0], [1]], [1, value]),
    lambda value: schedules.Linear(value),
    lambda value: losses.Huber(value),
    lambda value: RLS(value),
    lambda value: Budget(value, policy="oldest"),
    lambda value: DualLayer(2, GAUSSIAN, learning_rate=[0, value]),
    lambda value: ExplicitLayer(1, IDENTITY, init=Weights([[value]])),
    lambda value: Expansion([[1]], [[1]], [value]),
]


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: type(make(2)).__name__)
def test_descriptions_are_immutable_values(make):
    value = make(2)
    assert value == make(np.int64(2)) == pickle.loads(pickle.dumps(value))
    assert len({value, make(2), make(3)}) == 2
    assert value != make(3) and value != 2
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(value, dataclasses.fields(value)[0].name, 1)


def test_equal_fields_of_different_kinds_differ():
    assert kernels.Polynomial(2) != features.Monomials(2)


@pytest.mark.parametrize(
    "kept",
    [
        lambda array: Weights(array).matrix,
        lambda array: Expansion(array, array).support,
        lambda array: Expansion(array, array).coefficients,
        lambda array: features.Nystroem(GAUSSIAN, array).landmarks,
        lambda array: features.RadialBasis(array).centers,
    ],
)
def test_descriptions_copy_their_arrays(kept):
    given = X.copy()
    array = kept(given)
    given[:] = 0
    assert (array == X).all() and not array.flags.writeable


def test_repr_is_short_and_reads_like_the_call():
    spec = DualLayer(2, kernels.Gaussian(0.5), budget=256, init=Expansion(X, X[:, :2]))
    assert repr(spec) == (
        "DualLayer(units=2, kernel=Gaussian(gamma=0.5), budget=Budget(size=256), "
        "init=Expansion(support=<array 12×3>, coefficients=<array 12×2>))"
    )


INVALID = [
    (lambda: layer(1, GAUSSIAN, learning_rate=1, regularization=0.5), "must be below 1"),
    (lambda: layer(2, IDENTITY, learning_rate=[1, 0], regularization=[0.6, 0]), "must be below 1"),
    (lambda: layer(1, GAUSSIAN, learning_rate=-0.1), "learning_rate.*at least 0"),
    (lambda: layer(1, GAUSSIAN, learning_rate=math.nan), "learning_rate.*finite"),
    (lambda: layer(1, GAUSSIAN, learning_rate="fast"), "learning_rate.*number"),
    (lambda: layer(2, GAUSSIAN, regularization=[0, 0, 0]), "3 values.*2 units"),
    (lambda: layer(1, GAUSSIAN, support_rate=-1), "support_rate.*at least 0"),
    (lambda: layer(1, GAUSSIAN, budget=0), "size.*at least 1"),
    (lambda: layer(1, GAUSSIAN, budget=2.5), "size.*whole number"),
    (lambda: layer(1, GAUSSIAN, activation="tahn"), "'identity', 'tanh', 'sigmoid', 'relu'"),
    (lambda: layer(1, GAUSSIAN, update="adam"), "'sgd', 'normalized'.*Momentum"),
    (lambda: layer(1, GAUSSIAN, schedule="linear"), "schedule must be a function"),
    (lambda: layer(1, GAUSSIAN, schedule=schedules.Linear), "schedule must be a function"),
    (lambda: layer(1, GAUSSIAN, bias=0.5), "True or False"),
    (lambda: layer(0, GAUSSIAN), "units.*at least 1"),
    (lambda: layer(1, GAUSSIAN, init=Weights([[1]])), "must be Expansion"),
    (lambda: layer(2, IDENTITY, init=Weights([[1]])), "for 1 units"),
    (lambda: layer(1, IDENTITY, init=Weights([[1]], [1])), "bias=True"),
    (lambda: DualLayer(1, "rbf"), "kerceptron.kernels"),
    (lambda: ExplicitLayer(1, GAUSSIAN), "kerceptron.features"),
    (lambda: Budget(), "a size, a tolerance or both"),
    (lambda: Budget(8, policy="smalest"), "'auto', 'smallest', 'oldest', 'merge'"),
    (lambda: Budget(8, tolerance=-1), "tolerance.*at least 0"),
    (lambda: Expansion(X, X[:5]), "shapes"),
    (lambda: Weights([[math.inf]]), "finite"),
    (lambda: Weights([[1]], [1, 2]), "bias has 2 values"),
    (lambda: kernels.Gaussian(0), "gamma.*above 0"),
    (lambda: kernels.Polynomial(2.5), "degree.*whole number"),
    (lambda: kernels.Matern(nu=0.5), "1.5 or 2.5"),
    (lambda: kernels.Radial(networks.cauchy, None), "derivative must be a function"),
    (lambda: GAUSSIAN(X, X[:, :2]), "2 columns"),
    (lambda: features.RandomFourier(0), "n_components"),
    (lambda: features.Nystroem(GAUSSIAN, X[:0]), "landmarks is empty"),
    (lambda: features.RadialBasis(X, [1, 2]), "widths"),
    (lambda: features.RadialBasis(X, 0), "widths.*above 0"),
    (lambda: features.RadialBasis(X, 1, "cubic"), "'gaussian', 'squared_distance'"),
    (lambda: schedules.Exponential(0), "half_life"),
    (lambda: Momentum(1), "below 1"),
    (lambda: RLS(0), "ridge.*above 0"),
    (lambda: RLS(1, 1.1), "forgetting.*at most 1"),
    (lambda: losses.Huber(0), "delta"),
    (lambda: Network([]), "one or more"),
    (lambda: Network(layer(1, GAUSSIAN)), "a list"),
    (lambda: Network([layer(1, GAUSSIAN)], loss="mse"), "'squared', 'cross_entropy', 'hinge'"),
    (lambda: Network([layer(1, GAUSSIAN)], dtype=np.float16), "'float32', 'float64'"),
    (lambda: Network([layer(1, IDENTITY)], batch_size=0), "batch_size"),
    (lambda: Network([layer(1, GAUSSIAN)], seed=-1), "seed"),
    (lambda: Network([layer(1, IDENTITY, init=Weights([[1e39]]))], dtype="float32"), "too large"),
]


@pytest.mark.parametrize(("make", "message"), INVALID, ids=[case[1] for case in INVALID])
def test_invalid_options_are_refused_with_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


PROJECT = Budget(8, policy="project")
IMPOSSIBLE = [
    ([layer(1, GAUSSIAN, update=Momentum())], {}, "Momentum is for explicit"),
    ([layer(1, IDENTITY), layer(1, GAUSSIAN)], {"batch_size": 2}, "layer 1: batch_size"),
    ([layer(1, IDENTITY, update="normalized")], {"batch_size": 2}, "batch_size"),
    ([layer(1, IDENTITY, update=RLS())], {"batch_size": 2}, "batch_size"),
    ([layer(1, IDENTITY, update=RLS()), layer(1, IDENTITY)], {}, "layer 0: RLS is for a last"),
    ([layer(1, GAUSSIAN, update=RLS(), activation="tanh")], {}, "identity activation"),
    ([layer(1, GAUSSIAN, update=RLS())], {"loss": "hinge"}, "squared loss"),
    ([layer(1, GAUSSIAN, update=RLS(), regularization=0.1)], {}, "its own ridge"),
    ([layer(1, GAUSSIAN, update=RLS(), learning_rate=0.5)], {}, "its own steps"),
    ([layer(1, GAUSSIAN, update=RLS(), schedule=schedules.Linear(9))], {}, "no schedule"),
    ([layer(1, GAUSSIAN, update=RLS(), budget=PROJECT)], {}, "its own rule"),
    ([layer(1, GAUSSIAN, update=RLS(), support_rate=1)], {}, "support_rate excludes"),
    ([layer(1, GAUSSIAN, budget=PROJECT, support_rate=1)], {}, "support_rate excludes"),
    ([layer(1, KERNELS["own_kernel"], support_rate=1)], {}, "Radial, not Custom"),
    ([layer(1, GAUSSIAN)], {"loss": "cross_entropy"}, "'sigmoid' or 'softmax'"),
]


@pytest.mark.parametrize(
    ("layers", "options", "reason"), IMPOSSIBLE, ids=[x[2] for x in IMPOSSIBLE]
)
def test_combinations_that_do_not_exist_are_refused_with_the_reason(layers, options, reason):
    with pytest.raises(ValueError, match=reason):
        Network(layers, **options)


@pytest.mark.parametrize("name", ["", ".kernels", ".features", ".schedules", ".losses", ".updates"])
def test_every_exported_name_exists(name):
    module = getattr(kerceptron, name[1:]) if name else kerceptron
    assert [each for each in module.__all__ if not hasattr(module, each)] == []
