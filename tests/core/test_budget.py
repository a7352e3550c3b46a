"""Merging and projection against direct computations in the RKHS; what all policies promise."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import GAUSSIAN, KERNELS, assert_close, layer, oracle, plain, rows, started

from kerceptron import Budget, DualLayer, Expansion, Network, kernels

POLICIES = ["smallest", "oldest", "merge", "project", "auto"]
FULL_RANK = [name for name in KERNELS if name != "linear"]


def squared_distance(kernel, left, right):
    """‖f − g‖² in the RKHS, summed over the units."""
    Z = np.vstack([left.support, right.support])
    A = np.vstack([left.coefficients, -right.coefficients])
    return np.sum(A * (reference.gram(plain(kernel), Z, Z) @ A))


def projected(kernel, expansion, gone, onto):
    """The expansion with term `gone` replaced by its best approximation on the terms `onto`."""
    Z, A = expansion.support, expansion.coefficients.copy()
    K = reference.gram(plain(kernel), Z, Z)
    A[onto] += np.outer(np.linalg.solve(K[np.ix_(onto, onto)], K[onto, gone]), A[gone])
    return Expansion(np.delete(Z, gone, 0), np.delete(A, gone, 0))


def steps_at_a_full_budget(kernel, policy, size, dtype="float64"):
    """For each row: the expansion after the paper's step, and what the policy made of it."""
    spec = layer(2, kernel, regularization=0.02, budget=Budget(size, policy=policy))
    net, (X, Y) = started([spec], dtype=dtype), rows(60)
    net.learn(X[:size], Y[:size])
    for x, y in zip(X[size:], Y[size:], strict=True):
        paper = oracle(net)
        paper.layers[0].size = np.inf
        paper.learn([x.astype(dtype).astype(float)], [y])
        net.learn_one(x, y)
        assert net.support_sizes == (size,)
        yield Expansion(paper.layers[0].support, paper.layers[0].weights), net.parameters(0)


def others(count, gone):
    return [j for j in range(count) if j != gone]


@pytest.mark.parametrize("name", FULL_RANK)
def test_project_loses_the_least_norm_that_any_removal_could(name):
    kernel = KERNELS[name]
    for whole, pruned in steps_at_a_full_budget(kernel, "project", 7):
        options = [projected(kernel, whole, gone, others(8, gone)) for gone in range(8)]
        least = min(squared_distance(kernel, whole, option) for option in options)
        assert squared_distance(kernel, whole, pruned) == pytest.approx(least, rel=1e-3, abs=1e-11)


def test_project_in_float32_loses_nearly_the_least_norm():
    for whole, pruned in steps_at_a_full_budget(GAUSSIAN, "project", 17, "float32"):
        options = [projected(GAUSSIAN, whole, gone, others(18, gone)) for gone in range(18)]
        least = min(squared_distance(GAUSSIAN, whole, option) for option in options)
        assert squared_distance(GAUSSIAN, whole, pruned) == pytest.approx(least, rel=0.02, abs=1e-8)


@pytest.mark.parametrize("name", KERNELS)
def test_merge_folds_the_new_or_the_smallest_term_into_its_best_neighbour(name, dtype):
    kernel, folded_the_new = KERNELS[name], set()

    def least_loss(whole, gone):
        options = [projected(kernel, whole, gone, [kept]) for kept in others(10, gone)]
        return min(squared_distance(kernel, whole, option) for option in options)

    for whole, pruned in steps_at_a_full_budget(kernel, "merge", 9, dtype):
        own = reference.gram(plain(kernel), whole.support, whole.support).diagonal()
        norms = np.sum(whole.coefficients**2, axis=1) * own
        folds_the_new = least_loss(whole, 9) <= norms.min()
        wanted = least_loss(whole, 9 if folds_the_new else norms.argmin())
        loss = squared_distance(kernel, whole, pruned)
        assert loss == pytest.approx(wanted, rel=1e-9 if dtype == "float64" else 1e-3, abs=1e-11)
        assert loss <= norms.min() + 1e-11  # never worse than "smallest"
        folded_the_new.add(bool(folds_the_new))
    assert name != "gaussian" or folded_the_new == {True, False}


@pytest.mark.parametrize("policy", ["merge", "project"])
def test_a_repeated_point_costs_nothing(policy):
    X, Y = rows(6)
    order = np.concatenate([np.arange(6), np.random.default_rng(0).integers(6, size=300)])
    Y = Y[order] + np.random.default_rng(1).normal(0, 0.1, (306, 2))
    budgeted, exact = (
        Network([layer(2, GAUSSIAN, budget=b)]) for b in (Budget(6, policy=policy), None)
    )
    assert_close(budgeted.learn(X[order], Y), exact.learn(X[order], Y), 1e-6)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.Polynomial(2, 0.2)], ids=repr)
def test_a_budget_that_spans_the_feature_space_loses_nothing_by_default(kernel):
    X, Y = rows(500)
    nets = [Network([layer(2, kernel, learning_rate=0.02, budget=size)]) for size in (12, None)]
    assert_close(nets[0].learn(X, Y), nets[1].learn(X, Y), 1e-5)


def test_project_is_stable_over_a_million_rows_of_repeated_points(dtype):
    rng = np.random.default_rng(0)
    pool = rng.standard_normal((10, 3))
    X = pool[rng.integers(10, size=10**6)]
    X[::3] += rng.normal(0, 1e-5, X[::3].shape)  # nearly repeated is harder than repeated
    y = np.sin(X.sum(axis=1)) + rng.normal(0, 0.1, len(X))
    spec = layer(1, GAUSSIAN, learning_rate=0.05, budget=Budget(16, policy="project"))
    net = Network([spec], dtype=dtype)
    errors = (net.learn(X, y)[:, 0] - y) ** 2
    assert errors[-100_000:].mean() < 1.02 * errors[10_000:110_000].mean() < 0.0115
    assert np.abs(net.parameters(0).coefficients).max() < 1e3


def test_project_still_projects_exactly_after_a_long_run():
    X, Y = rows(300_000)
    net = Network([layer(2, GAUSSIAN, regularization=1e-3, budget=Budget(12, policy="project"))])
    net.learn(np.repeat(X[::3], 3, axis=0), Y)  # every point three times, with other targets
    whole = net.parameters(0)
    net.set_layer(0, budget=Budget(11, policy="project"))
    options = [projected(GAUSSIAN, whole, gone, others(12, gone)) for gone in range(12)]
    assert min(squared_distance(GAUSSIAN, net.parameters(0), x) for x in options) < 1e-12


@settings(max_examples=150)
@given(
    kernel=st.sampled_from([KERNELS[name] for name in ["gaussian", "linear", "polynomial"]]),
    size=st.integers(1, 20),
    policy=st.sampled_from(POLICIES),
    tolerance=st.sampled_from([0, 0.003, 0.05]),
    regularization=st.sampled_from([0, 2, (0.1, 3)]),
    dtype=st.sampled_from(["float32", "float64"]),
    moves=st.booleans(),
)
def test_the_budget_holds_after_every_row(
    kernel, size, policy, tolerance, regularization, dtype, moves
):
    spec = DualLayer(
        2,
        kernel,
        update="normalized",
        regularization=regularization,
        support_rate=0.5 * (moves and policy != "project"),
        budget=Budget(size, policy=policy, tolerance=tolerance),
    )
    net, (X, Y) = Network([spec], dtype=dtype), rows(40)
    for x, y in zip(X.round(), Y, strict=True):  # rounding repeats points, and makes some zero
        assert np.isfinite(net.learn_one(x, y)).all()
        assert net.support_sizes[0] <= size
        assert np.all(oracle(net).layers[0].term_norms() >= tolerance * (1 - 1e-4))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("size", [1, 5])
def test_a_hidden_layers_random_start_is_held_to_the_budget(policy, size):
    net = Network([layer(3, GAUSSIAN, budget=Budget(size, policy=policy)), layer(2, GAUSSIAN)])
    net.learn(*rows(1))
    assert net.support_sizes == (size, 1)


@pytest.mark.parametrize("before", [None, *POLICIES])
@pytest.mark.parametrize("after", POLICIES)
def test_a_new_budget_prunes_at_once_and_learning_goes_on(before, after, dtype):
    budget = before and Budget(30, policy=before)
    net, (X, Y) = Network([layer(2, GAUSSIAN, budget=budget)], dtype=dtype), rows(200)
    net.learn(X[:100], Y[:100])
    net.set_layer(0, budget=Budget(20, policy=after))
    assert net.support_sizes == (20,)
    errors = net.learn(X[100:], Y[100:]) - Y[100:]
    assert net.support_sizes == (20,)
    assert np.mean(errors**2) < 0.7 * np.mean(Y**2)


def test_oldest_keeps_the_newest_points_when_the_budget_changes():
    net, (X, Y) = Network([layer(2, GAUSSIAN, budget=Budget(13, policy="oldest"))]), rows(90)
    for end, size in [(30, 5), (37, 20), (80, 8), (90, 8)]:
        net.learn(X[net.n_samples_seen : end], Y[net.n_samples_seen : end])
        net.set_layer(0, budget=Budget(size, policy="oldest"))
        support = net.parameters(0).support
        assert sorted(support.tolist()) == sorted(X[end - len(support) : end].tolist())


def test_merge_and_project_learn_better_than_dropping_terms():
    X, Y = rows(3000)
    error = {}
    for policy in POLICIES:
        net = Network([layer(2, GAUSSIAN, budget=Budget(32, policy=policy))])
        error[policy] = np.mean((net.learn(X, Y) - Y)[-1000:] ** 2)
    dropping = min(error["smallest"], error["oldest"])
    assert max(error["merge"], error["project"], error["auto"]) < 0.6 * dropping
