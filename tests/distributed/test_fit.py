"""Fitting and predicting on Dask collections, on local schedulers and on a real cluster."""

import collections
import os
import pickle
import signal
import subprocess
import sys

import dask
import dask.array as da
import dask.callbacks
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin, get_task_stream
from scipy import sparse
from sklearn.datasets import load_digits, make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split

import kerceptron
from kerceptron import (
    Budget,
    DivergenceError,
    DualLayer,
    ExplicitLayer,
    MLKClassifier,
    MLKRegressor,
    RBFRegressor,
    features,
    kernels,
    updates,
)
from kerceptron._dask import rounds, shards
from kerceptron.dask import fit, predict

X, Y = make_friedman1(8000, noise=1, random_state=0)
X_TEST, Y_TEST = make_friedman1(2000, noise=1, random_state=1)


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


def chunked(*arrays, rows=2000):
    return [da.from_array(array, chunks=(rows, *array.shape[1:])) for array in arrays]


def framed(*parts):
    return dd.from_delayed([dask.delayed(part) for part in parts], parts[0], verify_meta=False)


def regressor(**options):
    return MLKRegressor(**{"budget": 64, "max_iter": 3, "random_state": 0, **options})


def classifier(**options):
    return MLKClassifier(**{"budget": 64, "max_iter": 3, "random_state": 0, **options})


def rmse(model):
    return np.sqrt(np.mean((model.predict(X_TEST) - Y_TEST) ** 2))


def same(left, right):
    return np.array_equal(left.predict(X_TEST), right.predict(X_TEST))


@pytest.fixture(scope="module")
def fitted():
    return fit(regressor(), *chunked(X, Y))


@pytest.fixture(scope="module")
def shop():
    """Sorted by town, so each partition knows only some of the categories and labels."""
    rng = np.random.default_rng(0)
    town = np.sort(rng.choice(["Ayr", "Bath", "Cork", "Derry"], 2400))
    price = rng.normal(size=2400)
    label = np.where(town == "Derry", "never", np.where((town == "Bath") ^ (price > 0), "a", "b"))
    frame = pd.DataFrame({"town": town, "price": price, "label": label}, 3 * np.arange(2400))
    frame.loc[rng.random(2400) < 0.02, "price"] = np.nan
    frame.loc[rng.random(2400) < 0.02, "town"] = None
    return frame


# Accuracy.


def test_eight_partitions_come_close_to_one_machine():
    model = fit(regressor(max_iter=10), *chunked(X, Y, rows=1000))
    assert rmse(model) < 1.1 * rmse(regressor(max_iter=10).fit(X, Y))


def test_partitions_that_share_almost_no_class():
    digits, test, labels, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    order = np.argsort(labels, kind="stable")
    parts = chunked(digits[order], labels[order], rows=337)
    assert fit(classifier(max_iter=20), *parts).score(test, truth) > 0.96


def test_partitions_sorted_by_a_numeric_target_get_shorter_rounds():
    parts = chunked(X[np.argsort(Y)], np.sort(Y))
    automatic = rmse(fit(regressor(max_iter=6), *parts))
    assert automatic < 1.25 * rmse(regressor(max_iter=6).fit(X, Y))
    assert automatic < 0.7 * rmse(fit(regressor(max_iter=6), *parts, combine_every=2000))


def test_uneven_and_empty_partitions(fitted):
    rows = (0, 6500, 1, 0, 3, 1496, 0)
    model = fit(regressor(), da.from_array(X, (rows, 3)), da.from_array(Y, 999))
    assert model.n_samples_seen_ == len(X)
    assert rmse(model) < 1.1 * rmse(fitted)


@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 1},
        {"shuffle": False},
        {"hidden_layers": ()},
        {"features": features.RandomFourier(128, 0.05)},
        {"features": features.RandomFourier(128, 0.05), "budget": None},
        {"features": features.Identity(), "update": updates.Momentum(0.5), "learning_rate": 0.002},
        {"kernel": kernels.Polynomial(2, 0.1, 1.0), "max_iter": 12},
        {"kernel": kernels.Matern(4.0, 2.5)},
        {"update": "normalized", "alpha": 1e-5},
        {"budget": Budget(64, policy="spread")},
        {"hidden_layers": [ExplicitLayer(8, features.Identity(), learning_rate=0.002)]},
        {"hidden_layers": [DualLayer(6, kernels.Gaussian(0.05), update="adaptive")]},
    ],
    ids=repr,
)
def test_other_models_learn_about_as_on_one_machine(options):
    options = {"max_iter": 6, **options}
    model = fit(regressor(**options), *chunked(X, Y))
    assert rmse(model) < min(1.25 * rmse(regressor(**options).fit(X, Y)), 0.7 * Y.std())
    assert max(model.network_.support_sizes) <= 64


def test_several_targets_and_several_labels():
    both = fit(regressor(), *chunked(X, np.column_stack([Y, 100 - 7 * Y])))
    assert both.score(X_TEST, np.column_stack([Y_TEST, 100 - 7 * Y_TEST])) > 0.9
    tags = fit(classifier(), *chunked(X, (X[:, :3] > 0.5).astype(int)))
    assert np.mean(tags.predict(X_TEST) == (X_TEST[:, :3] > 0.5)) > 0.95


def test_fewer_rows_than_the_budget():
    model = fit(regressor(max_iter=30), *chunked(X[:20], Y[:20], rows=7))
    assert model.network_.support_sizes == (0, 32)
    assert model.score(X[:20], Y[:20]) > 0.8


# What is fixed before the first round.


def test_the_scaler_is_that_of_the_whole_table():
    table = X.copy()
    table[:, 0] = 1e9 + np.arange(len(X))  # each partition has its own range
    table[:, 1], table[:, 2] = 0.1, np.arange(len(X)) == 7000  # constant, and all but constant
    table[:2000, 3], table[:, 4], table[5, 5] = np.nan, np.nan, 1e12
    weights = np.where(np.arange(len(X)) % 10 == 1, 0.0, 2.0)
    table[weights == 0, 6] = 50
    parts = chunked(table, Y, weights)
    model = fit(regressor(max_iter=1), *parts[:2], sample_weight=parts[2])
    whole = regressor(max_iter=1).fit(table, Y, weights)
    np.testing.assert_allclose(model.scale(table), whole.scale(table), atol=1e-5)


def test_text_columns_and_labels_come_from_all_partitions(shop):
    frame = dd.from_pandas(shop, npartitions=4)
    model = fit(classifier(max_iter=8), frame[["town", "price"]], frame["label"])
    assert model.categories_ == {0: ("Ayr", "Bath", "Cork", "Derry")}
    assert model.classes_.tolist() == ["a", "b", "never"]
    assert model.feature_names_in_.tolist() == ["town", "price"]
    assert model.score(shop[["town", "price"]], shop["label"]) > 0.94


def test_categorical_columns_whose_categories_differ_or_are_missing():
    parts = [
        pd.DataFrame({"size": pd.Categorical(values * 20), "y": y})
        for values, y in [(["s", "m"], 1.0), ([None], 2.0), (["l"], 3.0)]
    ]
    frame = framed(*parts)
    assert fit(regressor(), frame[["size"]], frame["y"]).categories_ == {0: ("l", "m", "s")}


def test_columns_of_parquet_files_stay_aligned(tmp_path, fitted):
    frame = pd.DataFrame(X).add_prefix("x").assign(y=Y)
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    assert same(fit(regressor(), frame.drop(columns="y"), frame["y"]), fitted)


def test_unknown_chunk_sizes_and_sparse_chunks(fitted):
    rows, targets = chunked(X, Y)
    unknown = rows[targets > -np.inf], targets[targets > -np.inf]
    assert np.isnan(unknown[0].shape[0])
    assert same(fit(regressor(), *unknown), fitted)
    assert same(fit(regressor(), rows.map_blocks(sparse.csr_matrix), targets), fitted)


def test_rows_without_weight_are_not_learned():
    weights = (np.arange(len(X)) % 3 > 0) & (np.arange(len(X)) >= 2000)
    models = [
        fit(regressor(), *chunked(X, y), sample_weight=chunked(weights)[0])
        for y in (Y, np.where(weights, Y, -1000))
    ]
    assert same(*models)


@pytest.mark.parametrize(
    ("class_weight", "weight_of_rare", "share"),
    [(None, 1, 0.1), ("balanced", 1, 0.5), ({1: 3}, 1, 0.25), (None, 9, 0.5), ({1: 0}, 1, 0)],
)
def test_weights_count_over_all_partitions(class_weight, weight_of_rare, share):
    """The inputs say nothing, so the probability is the class's share of the weight."""
    labels = (np.random.default_rng(0).random(8000) < np.repeat([0, 0, 0.1, 0.3], 2000)) * 1
    *parts, weights = chunked(X[:, :1], labels, np.where(labels, weight_of_rare, 1))
    model = fit(classifier(class_weight=class_weight, budget=8), *parts, sample_weight=weights)
    assert model.predict_proba(X_TEST[:, :1])[:, 1].mean() == pytest.approx(share, abs=0.08)


@pytest.mark.parametrize("rng", [None, np.random.default_rng(0)])
def test_a_pass_learns_each_row_once(rng):
    sizes, seen = np.array([360, 1, 97, 1000, 64]), collections.defaultdict(list)
    for group in rounds.one_pass(sizes, 2, 50, 2, rng):
        for pieces in group.rounds:
            assert len(pieces) <= 2
            for piece in pieces:
                assert piece.shard in group.shards and 0 < piece.size <= 50
                seen[piece.shard] += piece.rows(np.arange(sizes[piece.shard])).tolist()
    for shard, size in enumerate(sizes):
        assert (sorted(seen[shard]) if rng else seen[shard]) == list(range(size))


# The result.


def test_the_result_is_an_ordinary_estimator(fitted, tmp_path):
    whole = regressor().fit(X, Y)
    assert fitted.get_params() == whole.get_params()
    assert (fitted.n_samples_seen_, fitted.n_iter_) == (len(X), 3)
    assert fitted.loss_curve_[-1] == pytest.approx(whole.loss_curve_[-1], rel=0.3)
    assert fitted.network_.layers[-1].budget == Budget(64)
    fitted.save(tmp_path / "model.npz")
    loaded = kerceptron.load(tmp_path / "model.npz")
    assert same(loaded, fitted)
    loaded.partial_fit(*make_friedman1(2000, noise=1, random_state=2))
    assert not same(loaded, fitted)
    assert rmse(loaded) < 1.2 * rmse(fitted)


def test_the_seed_decides_the_model_and_the_scheduler_does_not(fitted):
    with dask.config.set(scheduler="threads"):
        assert same(fit(regressor(), *chunked(X, Y)), fitted)
    assert not same(fit(regressor(random_state=1), *chunked(X, Y)), fitted)


def test_progress_counts_every_row(capsys):
    fit(regressor(verbose=1, max_iter=1), *chunked(X, Y))
    assert "8.00k/8.00k" in capsys.readouterr().err


# Memory.


def counted(reads):
    def read(block, block_id=None):
        reads[block_id] += 1
        return block

    rows, targets = chunked(X, Y, rows=1000)
    return rows.map_blocks(read, meta=X[:0]), targets


def test_a_table_that_fits_is_read_twice():
    reads = collections.Counter()
    fit(regressor(), *counted(reads))
    assert list(reads.values()) == [2] * 8


def test_a_larger_table_is_held_a_group_at_a_time(monkeypatch, fitted):
    reads, alive = collections.Counter(), [0]

    class Counted(shards.Shard):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            alive.append(alive[-1] + 1)

        def __del__(self):
            alive.append(alive[-1] - 1)

    monkeypatch.setattr(shards, "CELLS_HELD", 1000)
    monkeypatch.setattr(shards, "Shard", Counted)
    model = fit(regressor(), *counted(reads), n_parallel=2)
    assert max(alive) == 2
    assert max(reads.values()) <= 2 + model.n_iter_
    assert rmse(model) < 1.1 * rmse(fitted)


# Refusals.


def with_value(array, row, value):
    changed = array.copy()
    changed[row] = value
    return changed


def mixed_column():
    frame = framed(pd.DataFrame({"a": ["x"], "y": 1}), pd.DataFrame({"a": [2.5], "y": 1}))
    return frame[["a"]], frame["y"]


def other_rows_each_time():
    reads = collections.Counter()

    def shrinking(block, block_info=None):
        reads[key := (block.ndim, block_info[0]["chunk-location"])] += 1
        return block[reads[key] :]

    return [each.map_blocks(shrinking, dtype=float) for each in chunked(X, Y)]


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (lambda: (X, Y), TypeError, "X must be a Dask array or DataFrame, not ndarray"),
        (lambda: (*chunked(X), Y), TypeError, "y must be a Dask array"),
        (lambda: chunked(Y, Y), ValueError, r"shape \(rows, columns\)"),
        (lambda: chunked(X, Y[1:]), ValueError, "8,000 rows, but y has 7,999"),
        (lambda: chunked(X[:0], Y[:0]), ValueError, "no rows"),
        (lambda: (*chunked(X), dd.from_array(Y, 4000)), ValueError, "4 partitions, but y has 2"),
        (lambda: (*chunked(X), dd.from_array(Y, 2100)), ValueError, r"partition \d has 2,000"),
        (lambda: chunked(with_value(X, 4005, np.inf), Y), ValueError, "(?s)row 5.*partition 2"),
        (lambda: chunked(X, with_value(Y, 7999, np.nan)), ValueError, "(?s)NaN.*partition 3"),
        (mixed_column, ValueError, "'a' mixes text"),
        (other_rows_each_time, ValueError, "other rows when it was computed again"),
    ],
)
def test_bad_data_is_refused_and_changes_nothing(fitted, data, error, message):
    model = pickle.loads(pickle.dumps(fitted))
    with dask.config.set({"dataframe.convert-string": False}), pytest.raises(error, match=message):
        fit(model, *data())
    assert same(model, fitted)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Ridge(), {}, "only an MLKRegressor or an MLKClassifier"),
        (RBFRegressor(), {}, "not RBFRegressor"),
        (regressor(update="rls"), {}, "cannot be averaged"),
        (regressor(budget=None), {}, "must keep its points"),
        (regressor(budget=Budget(8, policy="oldest")), {}, "must keep its points"),
        (regressor(budget=Budget(8, tolerance=0.1)), {}, "must keep its points"),
        (regressor(gamma=-1), {}, "gamma"),
        (classifier(), {}, "continuous"),
        (regressor(), {"combine_every": 0}, "combine_every"),
        (regressor(), {"combine_every": "often"}, "combine_every"),
        (regressor(), {"n_parallel": 0}, "n_parallel"),
        (regressor(), {"sample_weight": da.zeros(8000)}, "weight is zero"),
        (regressor(), {"sample_weight": -da.ones(8000)}, "not negative"),
    ],
)
def test_what_cannot_be_combined_is_refused(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(model, *chunked(X, Y), **options)
    assert not hasattr(model, "n_features_in_")


def test_divergence_in_a_round_changes_nothing():
    model = regressor(features=features.Identity()).fit(X, Y)
    before = model.predict(X_TEST)
    with pytest.raises(DivergenceError):
        fit(model.set_params(update="sgd", learning_rate=1e3), *chunked(X, Y))
    assert np.array_equal(model.predict(X_TEST), before)


def test_without_dask_the_error_names_the_extra():
    code = "import sys; sys.modules['dask'] = None; import kerceptron.dask"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.splitlines()[-1].endswith("pip install 'kerceptron[dask]'")


# Predicting.


def test_predict_is_lazy_and_keeps_the_model_of_the_call(fitted):
    model, reads = pickle.loads(pickle.dumps(fitted)), collections.Counter()
    lazy = predict(model, counted(reads)[0])
    assert not reads
    assert lazy.chunks == ((1000,) * 8,)
    model.partial_fit(X[:100], -Y[:100])
    assert np.array_equal(lazy.blocks[2].compute(), fitted.predict(X[2000:3000]))
    assert reads == {(2, 0): 1}


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_predict_on_arrays_of_unknown_and_empty_chunks(method):
    model = classifier(max_iter=1).fit(X, np.array(["low", "mid", "high"])[(Y // 11).astype(int)])
    rows = da.from_array(X_TEST, ((0, 1, 1999), 4))
    lazy, expected = predict(model, rows[rows[:, 0] > -1], method=method), getattr(model, method)
    assert (lazy.dtype, lazy.shape[1:]) == (expected(X_TEST).dtype, expected(X_TEST).shape[1:])
    assert np.array_equal(lazy.compute(), expected(X_TEST))


def test_predict_on_a_dataframe_keeps_the_index(shop):
    inputs = shop[["town", "price"]]
    model = classifier().fit(inputs, shop["label"])
    frame, inputs = dd.from_pandas(inputs, npartitions=4), inputs[inputs.index > 2000]
    frame = frame.map_partitions(lambda part: part[part.index > 2000])  # empties the first
    labels = predict(model, frame).compute()
    assert labels.to_dict() == dict(zip(inputs.index, model.predict(inputs), strict=True))
    expected = pd.DataFrame(model.predict_proba(inputs), inputs.index, model.classes_)
    probabilities = predict(model, frame, method="predict_proba")
    pd.testing.assert_frame_equal(probabilities.compute(), expected)
    assert probabilities["never"].compute().equals(expected["never"])
    with pytest.raises(ValueError, match="same order"):
        predict(model, frame[["price", "town"]])


@pytest.mark.parametrize("classes", [2, 3])
def test_explain_on_arrays_and_dataframes(classes):
    table = pd.DataFrame(X_TEST[:300, :2], columns=["a", "b"])
    labels = (classes * table["a"]).astype(int)
    model = classifier(max_iter=1).fit(table, labels)
    expected = model.explain(table)
    frame = dd.from_pandas(table, npartitions=3).map_partitions(lambda x: x[x.index >= 100])
    shares = predict(model, frame, method="explain").compute()
    assert list(shares)[-1] == {2: "(base)", 3: "(base):2"}[classes]
    assert np.array_equal(shares, expected[100:].reshape(200, -1))
    model.fit(table.to_numpy(), labels)
    lazy = predict(model, da.from_array(table.to_numpy(), ((0, 1, 299), 1)), method="explain")
    assert lazy.shape == expected.shape
    assert np.array_equal(lazy.compute(), model.explain(table.to_numpy()))


def test_predict_serves_any_estimator_and_refuses_at_once(fitted):
    model = RBFRegressor(n_centers=10, random_state=0).fit(X[:200], X[:200, :2])
    rows = da.from_array(X_TEST, ((0, 700, 1300), 10))
    np.testing.assert_allclose(predict(model, rows).compute(), model.predict(X_TEST))
    with pytest.raises(NotFittedError):
        predict(regressor(), rows)
    with pytest.raises(ValueError, match="3 features"):
        predict(fitted, rows[:, :3])
    with pytest.raises(ValueError, match="method"):
        predict(fitted, rows, method="predict_proba")
    with pytest.raises(TypeError, match="not Ridge"):
        predict(Ridge(), rows)


# A cluster of processes.


@pytest.fixture(scope="module")
def cluster(fitted, tmp_path_factory):  # `fitted` leaves compiled code for the workers to load
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=tmp_path_factory.mktemp("workers"),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster, one_thread):
    cluster.wait_for_workers(2)
    with dask.config.set(scheduler=cluster), cluster.as_current():
        yield cluster


def test_a_cluster_gives_the_same_model_and_predictions(client, fitted):
    model = fit(regressor(), *chunked(X, Y))
    assert same(model, fitted)
    assert np.array_equal(predict(model, *chunked(X)).compute(), fitted.predict(X))


def test_rows_stay_on_the_workers(client):
    """Dask may copy a partition to an idle worker. All else that travels is small."""
    rows = da.random.default_rng(0).random((400_000, 10), chunks=(100_000, 10))
    client.run(lambda dask_worker: dask_worker.transfer_outgoing_log.clear())
    model = fit(regressor(max_iter=1), rows, rows[:, 0], combine_every=25_000)
    assert model.score(X_TEST, X_TEST[:, 0]) > 0.99
    logs = client.run(lambda dask_worker: list(dask_worker.transfer_outgoing_log))
    sent = [entry for log in logs.values() for entry in log]
    to_client = sum(entry["total"] for entry in sent if entry["who"] not in logs)
    assert 0 < to_client < rows.nbytes / 20
    sizes = {str(key): size for entry in sent for key, size in entry["keys"].items()}
    models = [size for key, size in sizes.items() if key.startswith(("learn", "combine"))]
    assert 0 < max(models) < 200_000


@pytest.mark.parametrize(
    ("homes", "sizes", "threads", "rows"),
    [
        ("aaaaabbb", [10] * 8, {"a": 1, "b": 1}, {"a": 40, "b": 40}),
        ("aaaa", [10] * 4, {"a": 1, "b": 3}, {"a": 10, "b": 30}),
        ("aaaa", [30, 10, 10, 10], {"a": 1, "b": 1}, {"a": 30, "b": 30}),
        ("bba", [10] * 3, {"a": 1, "b": 1}, {"a": 10, "b": 20}),
    ],
)
def test_surplus_partitions_move_to_idle_threads(homes, sizes, threads, rows):
    homes = dict(enumerate(homes))
    homes |= shards.moves(homes, sizes, threads)
    assert {worker: sum(sizes[k] for k in homes if homes[k] == worker) for worker in rows} == rows


def test_both_workers_learn_from_a_table_that_one_holds(client, fitted):
    first = next(iter(client.nthreads()))
    parts = client.persist(chunked(X, Y), workers=[first])
    with get_task_stream(client) as stream:
        assert same(fit(regressor(), *parts), fitted)
    learners = {task["worker"] for task in stream.data if str(task["key"]).startswith("learn")}
    assert len(learners) == 2


def test_a_worker_killed_in_the_middle_changes_nothing(client, fitted, tmp_path):
    class DieOnce(WorkerPlugin):
        """The first worker to begin its twentieth piece kills its own process."""

        pieces = 0

        def transition(self, key, start, finish, **details):
            self.pieces += finish == "executing" and str(key).startswith("learn")
            if self.pieces == 20 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    before = set(client.run(os.getpid).values())
    client.register_plugin(DieOnce(), name="die-once")
    try:
        model = fit(regressor(), *chunked(X, Y))
    finally:
        client.wait_for_workers(2)
        client.unregister_worker_plugin("die-once")
    assert int((tmp_path / "killed").read_text()) in before - set(client.run(os.getpid).values())
    assert same(model, fitted)


def shuffled_frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    frame = frame.assign(key=rng.integers(50, size=2000), y=2 * frame["a"])
    return frame, dd.from_pandas(frame, npartitions=4).shuffle("key")


def test_a_shuffled_frame_keeps_each_row_with_its_target():
    frame, shuffled = shuffled_frame()
    model = fit(regressor(), shuffled[["a", "b"]], shuffled["y"])
    assert model.score(frame[["a", "b"]], frame["y"]) > 0.99


def test_arrays_that_are_shuffled_apart_are_refused():
    shuffled = shuffled_frame()[1]
    with pytest.raises(ValueError, match="shuffled apart"):
        fit(regressor(), shuffled[["a", "b"]].values, shuffled["y"].values)


def test_only_the_parquet_columns_in_use_are_read(tmp_path):
    frame = shuffled_frame()[0].assign(unused="text")
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path)
    table, seen = dd.read_parquet(tmp_path), set()

    def note_columns(key, result, *others):
        seen.update(result.columns if isinstance(result, pd.DataFrame) else ())

    with (
        dask.callbacks.Callback(posttask=note_columns),
        dask.config.set({"optimization.fuse.active": False}),
    ):
        fit(regressor(), table[["a", "b"]], table["y"])
    assert seen == {"a", "b", "y"}


def test_times_ids_and_sparse_rows_learn_as_on_one_machine():
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(24 * 200, size=6000), "h")
    ids = rng.integers(60, size=6000)
    frame = pd.DataFrame({"when": when, "shop": [f"shop {i}" for i in ids]})
    frame["y"] = np.sin(when.hour / 24 * 2 * np.pi) + rng.normal(size=60)[ids]
    table = dd.from_pandas(frame[:5000], npartitions=4)
    model = fit(regressor(max_iter=8), table[["when", "shop"]], table["y"])
    rest = frame[5000:]
    assert model.score(rest[["when", "shop"]], rest["y"]) > 0.97
    lower, upper = model.predict_interval(rest[["when", "shop"]]).T
    assert np.mean((lower <= rest["y"]) & (rest["y"] <= upper)) > 0.8

    words = sparse.random_array((4000, 300), density=0.03, rng=rng, format="csr")
    y = words @ rng.normal(size=300)
    blocks = da.from_array(sparse.csr_matrix(words), chunks=(1000, -1), asarray=False)
    assert fit(regressor(max_iter=8), blocks, da.from_array(y, 1000)).score(words, y) > 0.9


def test_the_small_values_of_a_skewed_amount_are_not_drowned():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(8000, 3))
    mean = np.exp(2 * rows[:, 0])
    amounts = mean * np.exp(0.3 * rng.normal(size=8000) - 0.045)
    model = fit(MLKRegressor(random_state=0), *chunked(rows, amounts, rows=2000))
    assert np.abs(model.predict(rows) - mean)[rows[:, 0] < -1].mean() < 0.03 * mean.mean()


def test_a_task_whose_name_looks_like_a_shuffle_is_none():
    X_blocks, y_blocks = chunked(X, Y)
    loans = y_blocks.map_blocks(np.copy, token="p2p_loans")
    assert fit(regressor(), X_blocks, loans).score(X_TEST, Y_TEST) > 0.8
