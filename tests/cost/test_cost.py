import csv
import math
import tracemalloc
import types

import numpy as np
import pandas as pd
import pytest

from kerceptron import Budget, _checks, compare_cost, kernels
from kerceptron._cost import study
from kerceptron._cost.study import crossover
from kerceptron._network import Engine

GAUSSIAN, QUADRATIC = kernels.Gaussian(1.0), kernels.Polynomial(2)


def compare(*data, **options):
    defaults = {"kernel": QUADRATIC, "rows": 256, "budgets": (), "n_features": 16, "repeats": 1}
    return compare_cost(*data, **defaults | options)


def column(result, model, name):
    return [row[name] for row in result.rows if row["model"] == model]


def table(rows=256, inputs=3):
    X = np.random.default_rng(1).normal(size=(rows, inputs))
    return X, X[:, 0] * X[:, 1] + X[:, 2]


@pytest.fixture
def clock(monkeypatch):
    """A clock on which a row takes as many microseconds as the layer has points or features."""
    clock, learn = types.SimpleNamespace(now=0.0, slowness=lambda: 1), Engine.learn

    def charged(network, X, *rest):
        before = network.machine.layers[0].count
        outputs = learn(network, X, *rest)
        mean_size = (before + network.machine.layers[0].count) / 2
        clock.now += 1e-6 * len(X) * mean_size * clock.slowness()
        return outputs

    monkeypatch.setattr(Engine, "learn", charged)
    monkeypatch.setattr(study, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


def test_errors_match_a_transcription_of_the_protocol():
    X, y = table()
    result = compare(X, y, kernel=GAUSSIAN, shuffle=False)
    Z = 2 * np.arcsinh((X - X.mean(axis=0)) / X.std(axis=0) / 2) / math.sqrt(3)
    gram = np.exp(-((Z[:, None] - Z) ** 2).sum(axis=2))
    targets, errors = (y - y.mean()) / y.std(), np.zeros(len(y))
    for t in range(len(y)):
        errors[t] = targets[t] - 2 * 0.25 * gram[t, :t] @ errors[:t]
    assert column(result, "dual", "rows_seen") == [32, 64, 128, 256]
    expected = [np.sqrt(np.mean(errors[:n] ** 2)) for n in (32, 64, 128, 256)]
    assert column(result, "dual", "error") == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    ("kernel", "explicit"),
    [
        (kernels.Polynomial(3), "Monomials"),
        (kernels.Polynomial(2, 0.5, 0.0), "Monomials"),
        (kernels.Linear(), "Identity"),
    ],
)
def test_an_exact_pair_learns_the_same_function_at_the_same_rate(kernel, explicit):
    result = compare(*table(), kernel=kernel)
    errors = column(result, "dual", "error")
    assert column(result, explicit, "error") == pytest.approx(errors, rel=1e-8)
    assert errors[-1] < 0.9
    assert len({row["learning_rate"] for row in result.rows}) == 1


@pytest.mark.parametrize("form", ["RandomFourier", "Nystroem", "dual, merge"])
def test_larger_approximations_come_closer_to_the_dual(form):
    result = compare(kernel=GAUSSIAN, inputs=4, rows=1000, n_features=(8, 256), budgets=(8, 256))
    exact = column(result, "dual", "error")[-1]
    small, large = (column(result, f"{form}({size})", "error")[-1] for size in (8, 256))
    assert abs(large - exact) < 0.03 < small - exact


def test_only_the_unbudgeted_dual_keeps_growing():
    result = compare(inputs=5, budgets=[Budget(40, policy="oldest")])
    assert column(result, "dual", "size") == [32, 64, 128, 256]
    assert column(result, "dual, oldest(40)", "size") == [32, 40, 40, 40]
    assert column(result, "Monomials", "size") == [21] * 4
    # Five inputs, a coefficient, k(z, z) and an age for each point; a bias and a scale.
    assert column(result, "dual", "bytes") == [8 * (8 * n + 2) for n in (32, 64, 128, 256)]
    assert len(set(column(result, "Monomials", "bytes"))) == 1


def test_every_kernel_meets_every_width():
    result = compare(kernel=[QUADRATIC, kernels.Polynomial(3)], inputs=(2, 6), rows=40)
    maps = [row for row in result.rows if row["form"] == "Monomials"]
    assert [(row["setting"], row["inputs"], row["size"]) for row in maps] == [
        (0, 2, 6),
        (1, 6, 28),
        (2, 2, 10),
        (3, 6, 84),
    ]
    assert "Polynomial(degree=3, gamma=1, coef0=1), 6 inputs" in str(result)


def test_another_kernel_meets_nystroem_alone():
    result = compare(kernel=kernels.Matern(), n_features=(16, 16))
    assert {row["model"] for row in result.rows} == {"dual", "Nystroem(16)"}
    assert len(result.rows) == 2 * 4


def test_the_crossover_is_where_the_support_outgrows_the_features(clock):
    result = compare(inputs=12)
    assert column(result, "dual", "microseconds") == pytest.approx([16, 48, 96, 192])
    assert result.crossover == math.comb(12 + 2, 2)
    assert "dearer than Monomials from row 91" in str(result)


def test_the_headline_crossover_is_against_the_largest_fourier_map(clock):
    result = compare(kernel=GAUSSIAN, n_features=(40, 150))
    assert result.crossover == 150
    assert set(column(result, "Nystroem(40)", "crossover")) == {40}


def test_there_is_no_crossover_while_the_dual_is_cheaper(clock):
    result = compare(inputs=30)
    assert result.crossover is None
    assert "did not become dearer" in str(result)


@pytest.mark.parametrize(
    ("times", "expected"), [([9, 1, 1, 9], 250), ([9, 9, 9, 9], 0), ([1, 9, 9, 1], None)]
)
def test_the_dual_must_stay_dearer(times, expected):
    def rows(times):
        return [
            {"first_row": 100 * i - 50, "rows_seen": 100 * i + 50, "microseconds": time}
            for i, time in enumerate(times)
        ]

    assert crossover(rows(times), rows([5] * 4)) == expected


def test_repeats_give_a_median_and_a_spread_without_the_start(clock, monkeypatch):
    started, factors = study._started, iter([1, 1, 7, 7, 2, 2])

    def slow_start(*arguments):
        clock.now += 1000
        factor = next(factors)
        clock.slowness = lambda: factor
        return started(*arguments)

    monkeypatch.setattr(study, "_started", slow_start)
    last = compare(inputs=3, repeats=3).rows[-1]
    figures = [last[name] for name in ("fastest", "microseconds", "slowest")]
    assert figures == pytest.approx([10, 20, 70], rel=1e-4)


def test_no_growth_is_timed(monkeypatch):
    monkeypatch.setattr("kerceptron._network.engine.after_stop", lambda *_: pytest.fail("it grew"))
    result = compare(rows=2500, inputs=2, budgets=[Budget(n, policy="merge") for n in (512, 700)])
    assert column(result, "dual, merge(700)", "size")[-1] == 700


def test_a_slow_pass_ends_early_and_says_so(clock):
    result = compare(inputs=3, max_seconds=0.004, repeats=2)
    assert column(result, "dual", "rows_seen") == [32, 64, 128]
    assert column(result, "Monomials", "rows_seen")[-1] == 256
    assert "dual: stopped after max_seconds=0.004" in str(result)


@pytest.mark.parametrize("rows", [2, 32, 33, 63, 64, 65, 129, 1000, 1025])
def test_stages_cover_the_rows_and_none_is_tiny(rows):
    stages = study.stages(rows)
    assert [row for stage in stages for row in stage] == list(range(rows))
    assert min(map(len, stages)) >= min(rows, 16)


@pytest.mark.parametrize(("degree", "limit"), [(4, 10**7), (5, math.inf), (60, math.inf)])
def test_a_map_too_large_is_reported_and_never_allocated(degree, limit, monkeypatch):
    compare(rows=2)  # compiled before memory is traced
    monkeypatch.setattr(_checks, "limit", lambda: limit)
    tracemalloc.start()
    result = compare(kernel=kernels.Polynomial(degree, 0.1), inputs=100, rows=64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row = result.rows[-1]
    assert (row["form"], row["size"]) == ("Monomials", math.comb(100 + degree, degree))
    assert (row["rows_seen"], row["microseconds"], result.crossover) == (0, None, None)
    assert "Monomials: too large to build" in str(result)
    assert column(result, "dual", "rows_seen")[-1] == 64
    assert peak < 5e6


def test_more_landmarks_than_rows_are_reported():
    result = compare(kernel=GAUSSIAN, rows=50, n_features=64)
    assert "only 50 rows" in column(result, "Nystroem(64)", "note")[0]


def test_the_csv_holds_the_rows(tmp_path):
    result = compare(kernel=GAUSSIAN, rows=70, n_features=(8, 100), budgets=8)
    result.to_csv(tmp_path / "cost.csv")
    with open(tmp_path / "cost.csv", newline="") as file:
        written = list(csv.DictReader(file))
    as_text = [{k: "" if v is None else str(v) for k, v in row.items()} for row in result.rows]
    assert written == as_text


def test_units_of_measure_do_not_matter():
    X, y = table()
    moved = compare(X * [1e-9, 1e200, 1e3] + [0, 0, 1.7e9], 1e6 * y)
    assert column(moved, "dual", "error") == pytest.approx(column(compare(X, y), "dual", "error"))


@pytest.mark.filterwarnings("error")
def test_gaps_constant_columns_and_outliers_are_survived():
    X, y = table(1000)
    X = np.column_stack([X, np.zeros(1000), np.full(1000, np.nan), np.ones(1000), X[:, 0] ** 9])
    X[::50, 0] = np.nan
    result = compare(X, y, rows=1000, dtype="float32")
    assert not any(row["note"] for row in result.rows)
    assert result.rows[-1]["error"] < 0.7


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [3, 7], [0.0, 1.0]])
def test_labels_are_classified_even_when_sorted(names):
    X, y = table(2000)
    order = np.argsort(y)
    labels = pd.Series([names[int(value > 0)] for value in y[order]])
    result = compare(pd.DataFrame(X[order]), labels, rows=500)
    assert result.task == "classification"
    assert 0.02 < result.rows[-1]["error"] < 0.25
    assert result.rows[-1]["rows_seen"] == 500


def test_counts_and_several_targets_are_regressions():
    X, y = table()
    assert compare(X, np.round(50 * y).astype(int)).task == "regression"
    assert compare(X, y > 0, task="regression").task == "regression"
    one, two = compare(X, y), compare(X, np.column_stack([y, -y]))
    assert two.rows[-1]["error"] == pytest.approx(one.rows[-1]["error"])


def test_the_seed_fixes_all_but_the_times():
    first, again, other = (
        column(compare(kernel=GAUSSIAN, seed=seed), "RandomFourier(16)", "error")
        for seed in (0, 0, 1)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "gaussian"}, "kernel must be"),
        ({"kernel": []}, "kernel must be"),
        ({"rows": 1}, "rows must be"),
        ({"repeats": 0}, "repeats must be"),
        ({"budgets": (0,)}, "budget's size"),
        ({"n_features": 2.5}, "n_features must be"),
        ({"task": "ranking"}, "task must be one of"),
        ({"dtype": "int8"}, "dtype must be one of"),
        ({"max_seconds": 0}, "max_seconds must be"),
        ({"kernel": kernels.Polynomial(100, 1e6)}, "no rate suits it"),
        ({"X": np.eye(3)}, "both X and y"),
        ({"X": np.eye(3), "y": [1, 2]}, "same two or more rows"),
        ({"X": np.eye(3), "y": [1, 2, 3], "inputs": 4}, "4 columns, but X has 3"),
        ({"X": [[0], [np.inf]], "y": [1, 2]}, "inf at row 1"),
        ({"X": np.eye(3), "y": [1, np.nan, 2]}, "NaN at row 1"),
        ({"X": np.eye(3), "y": ["a", "b", None]}, "missing at row 2"),
        ({"X": np.eye(3), "y": pd.array(["a", pd.NA, "b"])}, "missing at row 1"),
        ({"X": np.eye(3), "y": ["a"] * 3}, "classes, but y has 1"),
        ({"X": np.eye(3), "y": list("abc"), "task": "regression"}, "y must hold real numbers"),
        ({"X": [["a"], ["b"]], "y": [1, 2]}, "X must hold real numbers"),
    ],
)
def test_bad_input_is_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        compare(**options)


def test_too_many_generated_rows_are_refused():
    with pytest.raises(MemoryError, match="rows of 8 inputs"):
        compare(rows=10**13)


def test_a_nullable_column_and_no_budgets():
    X = pd.DataFrame({"count": pd.array([1, None, 4, 2] * 10, "Int64"), "size": np.arange(40.0)})
    options = {"kernel": kernels.Linear(), "budgets": None, "repeats": 1}
    nullable, plain = (compare_cost(x, X["size"], **options) for x in (X, X.astype(float)))
    assert [row["error"] for row in nullable.rows] == [row["error"] for row in plain.rows]


def test_the_baseline_is_the_error_of_the_best_constant():
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 4 == 0
    options = {"kernel": kernels.Linear(), "budgets": (), "repeats": 1}
    result = compare_cost(X, y, **options)
    assert result.rows[-1]["baseline"] == 0.25
    assert "baseline" in repr(result)
    assert compare_cost(X, X[:, 0], **options).rows[-1]["baseline"] == pytest.approx(1)
