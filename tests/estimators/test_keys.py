"""The keys' statistics, against pandas, and what they give."""

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, assert_same_model, inputs, outputs, quick
from sklearn.metrics import log_loss

from kerceptron import MLKClassifier, MLKRegressor

methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def customers(rows, count, seed=0):
    rng = np.random.default_rng(seed)
    ids, shops = rng.integers(count, size=rows), rng.integers(40, size=rows)
    frame = pd.DataFrame(
        {"id": ids, "shop": [f"s{shop}" for shop in shops], "x": inputs(rows)[:, 0]}
    )
    return frame, rng.normal(size=count)[ids] + shops % 2 + rng.normal(0, 0.2, rows)


def test_a_row_is_kept_with_the_statistics_of_the_earlier_rows_of_other_folds():
    frame, y = customers(3000, 20)
    frame["id"] = frame["id"].astype("category")
    model = quick(MLKRegressor).partial_fit(frame, y)._model
    ring = model.ring
    values = ring.values(ring.latest(ring.count))
    cells, found = values[:, :3], values[:, 3:]
    lasting = np.float32(np.where([True, True, False], cells * 2**28 % 1, cells))  # lots, and x
    terms = np.floor(lasting * model.prints.factors % 1 * 2**24)
    folds, prior = terms.sum(axis=1) % 2**24 // 2**21, pd.Series(y).expanding().mean().shift()
    for k, name in enumerate(["id", "shop"]):
        is_same = np.equal.outer(*[frame[name].to_numpy()] * 2)
        is_seen = np.tril(is_same & np.not_equal.outer(folds, folds))
        count = is_seen.sum(axis=1)
        expected = np.column_stack([(is_seen @ y + 2 * prior) / (count + 2), (1 + count) ** -0.5])
        # The very first targets were cut off, by the bounds of still fewer.
        assert np.isclose(found[1000:, 2 * k : 2 * k + 2], expected[1000:], atol=0.02).mean() > 0.97


@methods
def test_no_row_sees_its_own_label(method):
    frame, noise = customers(4000, 1500)[0], inputs(4000, 1, seed=3)[:, 0]
    frame["id"] = frame["id"].astype("category")
    model = getattr(quick(MLKRegressor), method)(frame, noise)
    ring = model._model.ring
    slots = ring.latest(ring.count)
    assert abs(np.corrcoef(ring.values(slots)[:, 3], ring.Y(slots)[:, 0])[0, 1]) < 0.06


@methods
def test_whole_numbers_are_ids_if_they_act_so_and_not_otherwise(method):
    frame, y = customers(12_000, 1000)
    frame["price"] = np.random.default_rng(1).integers(1000, size=len(y))
    y = y + frame["price"].to_numpy() / 500
    model = getattr(MLKRegressor(random_state=0), method)(frame[:10_000], y[:10_000])
    assert sorted(model._model.keys.columns) == [0, 1]
    assert model.score(frame[10_000:], y[10_000:]) > 0.85


def test_whole_numbers_are_ids_though_the_first_few_are_far_the_largest():
    rng = np.random.default_rng(0)
    ids = rng.integers(300, size=10_000)
    chances = np.where(ids < 3, 0.9, np.exp(rng.normal(-4.5, 1, 300))[ids])
    model = quick(MLKClassifier).fit(ids[:, None], rng.random(len(ids)) < chances)
    assert model.predict_proba([[1]])[0, 1] > 0.7 and model._model.keys.ids == [0]


def test_epochs_over_many_ids_with_a_rare_class_beat_a_constant():
    rng = np.random.default_rng(0)
    ids, X = rng.integers(2000, size=40_000), inputs(40_000, 2)
    chances = 1 / (1 + np.exp(4.5 - X[:, 0] - rng.normal(size=2000)[ids]))
    frame = pd.DataFrame(X).add_prefix("x").assign(id=[f"k{i}" for i in ids])
    y, model = rng.random(len(ids)) < chances, MLKClassifier(random_state=0)
    for _ in range(4):
        order = rng.permutation(30_000)
        model.partial_fit(frame.iloc[order], y[order])
    found = model.predict_proba(frame[30_000:])[:, 1]
    assert log_loss(y[30_000:], found) < log_loss(y[30_000:], np.full(10_000, y.mean()))


def test_ids_that_show_late_are_learned_from_the_rows_that_are_kept():
    rng, model = np.random.default_rng(1), MLKClassifier(random_state=0)
    chances, rounds_as_ids = 1 / (1 + np.exp(4.5 - 1.5 * rng.normal(size=2000))), 0
    for ids in rng.integers(2000, size=(40, 1000)):
        model.partial_fit(ids[:, None], rng.random(len(ids)) < chances[ids])
        if (rounds_as_ids := rounds_as_ids + len(model._model.keys.ids)) == 6:
            break
    found = model.predict_proba(np.arange(2000)[:, None])[:, 1]
    assert rounds_as_ids == 6 and np.corrcoef(found, chances)[0, 1] > 0.3


def test_a_measure_that_repeats_within_groups_is_no_id():
    rng = np.random.default_rng(0)
    sizes, effects = rng.integers(10**6, size=1000), rng.normal(size=1000)
    groups = np.repeat(np.arange(1000), 5)
    y = (effects + 2e-6 * sizes)[groups] + 0.5 * rng.normal(size=5000)
    model = MLKRegressor(max_iter=2, random_state=0).fit(sizes[groups, None], y)
    assert not model._model.keys.count


@pytest.mark.parametrize("shape", ["classes", "targets"])
def test_several_classes_or_targets(shape):
    frame, y = customers(20_000, 2000)
    frame["id"] = frame["id"].astype("category")
    Y = np.digitize(y, [-0.5, 0.5, 1.5]) if shape == "classes" else np.column_stack([y, -100 * y])
    model = (MLKClassifier if shape == "classes" else MLKRegressor)(random_state=0)
    assert model.partial_fit(frame[:18_000], Y[:18_000]).score(frame[18_000:], Y[18_000:]) > 0.65


def test_a_new_id_is_learned_as_quickly_by_an_old_model():
    rng, x = np.random.default_rng(0), inputs(100_000)[:, 0]
    ids = np.arange(len(x)) // 10_000 * 50 + rng.integers(50, size=len(x))
    frame, y = pd.DataFrame({"id": pd.Categorical(ids), "x": x}), rng.normal(size=500)[ids] * x
    model = MLKRegressor(random_state=0).partial_fit(frame, y)
    assert model.score(frame[-5000:], y[-5000:]) > 0.7


@pytest.mark.parametrize("kind", KINDS)
def test_cuts_change_no_bit_while_keys_are_evicted(kind):
    frame, y = customers(3000, 300)
    frame["id"], y = frame["id"].astype(str).radd("c"), y > 0 if kind is MLKClassifier else y
    whole, pieces = (quick(kind, max_categories=128) for _ in range(2))
    whole.partial_fit(frame, y)
    for part in np.split(np.arange(3000), [1, 2, 63, 64, 700, 701, 2048]):
        pieces.partial_fit(frame.iloc[part], y[part])
    assert whole._model.keys.slots.used <= 128
    assert sum(map(len, pieces.categories_.values())) <= 128
    assert_same_model(pieces, whole, frame, y)


@pytest.mark.parametrize(
    "shape", ["number", "two classes", "twelve classes", "indicators", "count"]
)
def test_onnx_carries_the_keys_and_the_levels(shape, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    frame, y = customers(6000, 300)
    frame = frame.astype({"id": float}).mask(inputs(6000, 3, seed=2) > 2)
    y = y + np.sin(np.arange(6000) / 30)
    Y = {
        "number": y,
        "two classes": y > 0,
        "twelve classes": np.clip(2 * y + 5, 0, 11).astype(int),
        "indicators": np.column_stack([y > 0, y > 1]),
        "count": np.floor(np.exp(y / 2)),
    }[shape]
    model = quick(MLKRegressor if Y.dtype == float else MLKClassifier)
    model.set_params(**{"loss": "poisson"} if shape == "count" else {})
    model.predict_then_fit(frame[:5000], Y[:5000])
    assert model._model.levels.total_gain > 0.1
    model.to_onnx(tmp_path / "model.onnx")
    new = frame[5000:].copy()
    new.iloc[:5, :2] = [10**6, "new"]
    feed = {name: new[[name]].to_numpy() for name in ("id", "x")}
    feed["shop"] = new[["shop"]].fillna("").to_numpy(object)
    found = runtime.InferenceSession(tmp_path / "model.onnx").run(None, feed)[-1]
    np.testing.assert_allclose(found, outputs(model, new), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_old_error_of_a_keys_one_odd_row_is_not_added_to_its_usual_rows(seed):
    rng = np.random.default_rng(seed)
    ids, is_odd = rng.integers(0, 300, 30_000), rng.random(30_000) < 0.005
    X = pd.DataFrame({"id": 1000 + ids, "flag": is_odd})
    truth = rng.normal(size=300)[ids] + 30 * is_odd
    model = MLKRegressor(random_state=0).partial_fit(X, truth + rng.normal(0, 0.5, len(X)))
    assert np.mean((model.predict(X) - truth)[~is_odd] ** 2) < 0.5
