"""What users of online learners run into, through the estimators and the River adapter."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
from problems import KINDS, assert_same_model, inputs, outputs, problem, quick, skill

from kerceptron import DivergenceError, MLKClassifier, MLKRegressor, features

both = pytest.mark.parametrize("kind", KINDS)
methods = pytest.mark.parametrize("method", ["fit", "partial_fit"])


def stream(kind, X, y, **parameters):
    return kind(random_state=0, **parameters).predict_then_fit(X, y)


@methods
def test_a_third_label_first_appears_at_row_5000(method):
    X, y = problem(MLKClassifier, 8000)
    y = np.array(["ant", "cow"])[y]
    y[5000:][X[5000:, 2] > 0.5] = "bee"
    model = getattr(MLKClassifier(random_state=0), method)(X[:5000], y[:5000])
    assert model.predict_proba(X).shape[1] == 2
    model.partial_fit(X[5000:7500], y[5000:7500])
    assert list(model.classes_) == ["ant", "bee", "cow"]
    for column, label in enumerate(model.classes_):
        assert model.predict_proba(X[7500:][y[7500:] == label])[:, column].mean() > 0.6


@both
@methods
@pytest.mark.parametrize("rows", [1, 30])
def test_the_first_batch_has_one_row_or_one_class(kind, method, rows):
    X, y = problem(kind, 4000)
    model = getattr(kind(random_state=0), method)(X[:rows], np.full(rows, y[0]))
    np.testing.assert_allclose(model.predict(X[:5]), y[0])
    assert skill(kind, model.predict_then_fit(X, y)[-1000:], y[-1000:]) > 0.75


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (MLKClassifier, {}),
        (MLKClassifier, {"class_weight": "balanced", "forgetting": 0.99}),
        (MLKRegressor, {}),
        (MLKRegressor, {"update": "rls"}),
    ],
)
@pytest.mark.parametrize("size", [1, 7])
def test_rows_come_one_by_one_in_sevens_or_all_at_once(kind, options, size):
    X, y = problem(kind, 400)
    X[X > 1.8], y[200::9], weights = np.nan, -1, np.arange(1, 401) % 4
    whole = quick(kind, **options).partial_fit(X, y, sample_weight=weights)
    cut = quick(kind, **options)
    for part in (slice(start, start + size) for start in range(0, len(y), size)):
        cut.partial_fit(X[part], y[part], sample_weight=weights[part])
    assert_same_model(cut, whole, X, y)


GO_ON = """
import pathlib, pickle, numpy, kerceptron
for path in pathlib.Path().glob("MLK*"):
    model = kerceptron.load(path / "saved")
    rows = numpy.load(path / "rows.npz")
    models = [model.partial_fit(rows["X"], rows["y"])]
    (path / "pickled").write_bytes(pickle.dumps(models))
"""


def test_learning_goes_on_in_another_process(tmp_path):
    unbroken = {}
    for kind in KINDS:
        (folder := tmp_path / kind.__name__).mkdir()
        X, y = problem(kind)
        model = quick(kind).partial_fit(X[:301], y[:301])
        model.save(folder / "saved", checkpoint=True)
        np.savez(folder / "rows.npz", X=X[301:], y=y[301:])
        unbroken[folder] = outputs(quick(kind).partial_fit(X, y), X)
    subprocess.run([sys.executable, "-c", GO_ON], cwd=tmp_path, check=True)
    for folder, expected in unbroken.items():
        for model in pickle.loads((folder / "pickled").read_bytes()):
            np.testing.assert_array_equal(outputs(model, X), expected)


@both
def test_a_loaded_models_arrays_are_read_only(kind, tmp_path):
    X, y = problem(kind)
    model = quick(kind).fit(X, y)
    joblib.dump(model, path := tmp_path / "model")
    saved = path.read_bytes()
    assert_same_model(joblib.load(path, mmap_mode="r"), pickle.loads(pickle.dumps(model)), X, y)
    assert path.read_bytes() == saved

    buffers = []  # as Ray passes arrays
    pickled = pickle.dumps(model, 5, buffer_callback=buffers.append)
    assert_same_model(pickle.loads(pickled, buffers=map(bytes, buffers)), joblib.load(path), X, y)


@both
@methods
def test_the_caller_overwrites_its_arrays(kind, method):
    X, y = problem(kind)
    weights = 1.0 + np.arange(len(y)) % 2
    reused = [X.copy(), y.copy(), weights.copy()]
    model = getattr(quick(kind), method)(*reused[:2], sample_weight=reused[2])
    for array, original in zip(reused, (X, y, weights), strict=True):
        np.testing.assert_array_equal(array, original)
        array[...] = 7
    for returned in (model.predict(X), model.scale(X)):
        returned[...] = 7
    assert_same_model(model, getattr(quick(kind), method)(X, y, sample_weight=weights), X, y)


@both
@pytest.mark.parametrize("after", ["steps", "varies"])
def test_a_column_is_constant_for_10000_rows_and_then_changes(kind, after):
    X, y = problem(kind, 11_000)
    X[:, 3] = np.where(np.arange(len(X)) < 10_000, 5, 1e3 * X[:, 3] if after == "varies" else 6)
    before = stream(kind, X, y)
    old, new = (
        skill(kind, before[part], y[part]) for part in (np.s_[9000:10_000], np.s_[10_000:10_300])
    )
    assert new > old - 0.15
    assert np.abs(before - y)[10_000:].max() <= np.ptp(y)


@methods
def test_a_column_is_a_unix_time(method):
    seconds = np.random.default_rng(0).integers(0, 20, 3000)
    X, y = 1.7e9 + seconds[:, None], np.sin(seconds / 2)
    model = getattr(MLKRegressor(random_state=0), method)(X, y)
    assert model.network_.predict(model.scale(X)).dtype == np.float32
    assert (np.diff(model.scale(1.7e9 + np.arange(20)[:, None])[:, 0]) > 0.05).all()
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("kind", "update", "place"),
    [
        (MLKClassifier, "auto", "input"),
        (MLKRegressor, "auto", "input"),
        (MLKRegressor, "auto", "target"),
        (MLKRegressor, "rls", "input"),
        (MLKRegressor, "rls", "target"),
    ],
)
@pytest.mark.parametrize("row", [0, 1, 20, 3000])
def test_one_value_of_a_stream_is_a_million_times_too_large(kind, update, place, row):
    X, y = problem(kind, row + 1200)
    later = slice(row + 700, None)
    clean = skill(kind, stream(kind, X, y, update=update, budget=64)[later], y[later])
    (X[:, 0] if place == "input" else y)[row] = 1e6
    assert skill(kind, stream(kind, X, y, update=update, budget=64)[later], y[later]) > clean - 0.15


@pytest.mark.parametrize("place", ["input", "target"])
def test_one_value_of_a_table_is_a_million_times_too_large(place):
    X, y = problem(MLKRegressor, 2000)
    (X[:, 0] if place == "input" else y)[7] = 1e6
    assert MLKRegressor(random_state=0).fit(X, y).score(*problem(MLKRegressor, seed=1)) > 0.85


@methods
def test_an_input_lies_far_from_every_support_point(method):
    X, y = problem(MLKRegressor, 3000)
    far = 1e9 * np.array([[1, 1, 1, 1], [-1, 1, -1, 1], [1e130, -1e130, 1e130, 1e130]])
    regressor = getattr(MLKRegressor(random_state=0), method)(X, 1000 + y)
    assert np.abs(regressor.predict(far) - 1000 - y.mean()).max() < 100 * y.std()  # it extrapolates
    assert regressor.predict(far[:1]) == regressor.predict(10 * far[:1])
    classifier = getattr(MLKClassifier(random_state=0), method)(X, X[:, 0] * X[:, 1] > 0.4)
    np.testing.assert_allclose(classifier.predict_proba(far).sum(axis=1), 1)


@both
@methods
def test_features_are_missing(kind, method):
    X, y = problem(kind, 3000)
    holes = np.random.default_rng(1).random(X.shape) < 0.1
    nans, nones = np.where(holes, np.nan, X), np.where(holes, None, X).tolist()
    model = getattr(kind(random_state=0), method)(nones, y)
    np.testing.assert_array_equal(outputs(model, nans), outputs(model, nones))
    assert np.isfinite(outputs(model, nans)).all()
    assert skill(kind, model.predict(X), y) > 0.75


@both
@pytest.mark.parametrize("method", ["fit", "partial_fit", "predict_then_fit"])
@pytest.mark.parametrize(
    ("place", "value"), [("y", np.nan), ("y", np.inf), ("X", -np.inf), ("weight", np.inf)]
)
def test_a_target_is_nan_or_a_value_is_infinite(kind, method, place, value):
    X, y = problem(kind)
    model, untouched = (quick(kind).partial_fit(X, y) for _ in range(2))
    bad = {"X": X.copy(), "y": np.round(y) + 5.0, "weight": np.ones(len(y))}
    bad[place][577] = value
    with pytest.raises(ValueError, match="row 577"):
        getattr(model, method)(bad["X"], bad["y"], sample_weight=bad["weight"])
    assert_same_model(model, untouched, X, y)


def test_a_dict_key_is_absent_or_appears_in_mid_stream():
    river = pytest.importorskip("kerceptron.river")
    X, y = problem(MLKRegressor, 100)
    plain = river.MLKRegressor(seed=0, keys=["a", "b"])
    changing, unlimited = river.MLKRegressor(seed=0, keys=["a", "b"]), river.MLKRegressor(seed=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for row, (a, b, c, _) in enumerate(X):
            plain.learn_one({"a": a, "b": b if row < 50 else np.nan}, y[row])
            for model in changing, unlimited:
                model.learn_one({"a": a, "b": b} if row < 50 else {"a": a, "late": c}, y[row])
    assert len(caught) == 1
    assert "'late'" in str(caught[0].message)
    assert "keys=" in str(caught[0].message)
    assert changing.predict_one({"a": 1.0, "b": None}) == plain.predict_one({"a": 1.0})
    assert unlimited.predict_one({"late": 1.0}) != unlimited.predict_one({"late": -1.0})


@both
def test_dataframe_columns_arrive_in_another_order(kind):
    X, y = problem(kind)
    frame = pd.DataFrame(X, columns=["age", "height", "mass", "pulse"])
    model, swapped = quick(kind).fit(frame, y), frame[["age", "mass", "height", "pulse"]]
    for call in (model.predict, lambda rows: model.partial_fit(rows, y)):
        with pytest.raises(ValueError, match=r"(?s)order.*mass.*height"):
            call(swapped)


@both
@methods
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 1.0, "alpha": 0.5}, "below 1"),
        ({"learning_rate": -0.1}, "learning_rate.*0"),
        ({"budget": 0}, "budget.*1"),
        ({"update": "normalised"}, "'sgd'.*'normalized'"),
    ],
)
def test_an_impossible_or_misspelt_option(kind, method, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(quick(kind, **options), method)(*problem(kind, 20))


def test_the_learning_rate_is_far_too_high(tmp_path):
    X, y = problem(MLKRegressor)
    options = {"update": "sgd", "learning_rate": 1e3, "features": features.Identity()}
    model = quick(MLKRegressor, **options)
    with pytest.raises(DivergenceError, match=r"row \d+.*learning_rate") as caught:
        model.partial_fit(X, y)
    row = caught.value.row
    assert model.n_samples_seen_ == row
    assert np.isfinite(model.predict(X)).all()
    model.save(tmp_path / "model")
    stopped = quick(MLKRegressor, **options).partial_fit(X[:row], y[:row])
    np.testing.assert_array_equal(model.predict(X), stopped.predict(X))


@both
@methods
def test_the_default_rule_survives_a_rate_that_is_far_too_high(kind, method):
    X, y = problem(kind)
    assert np.isfinite(outputs(getattr(quick(kind, learning_rate=1e4), method)(X, y), X)).all()


@methods
@pytest.mark.parametrize("how", ["balanced", "class_weight", "sample_weight"])
def test_one_class_is_one_per_cent_of_the_rows(method, how):
    X, y = inputs(30_000), np.random.default_rng(1).random(30_000) < 0.01
    X[y, :2] += 1.5
    X, X_test, y, y_test = X[:15_000], X[15_000:], y[:15_000], y[15_000:]
    class_weight = {"balanced": "balanced", "class_weight": {True: 99}}.get(how)
    weights = np.where(y, 99, 1) if how == "sample_weight" else None
    plain = getattr(MLKClassifier(random_state=0, max_iter=3), method)(X, y)
    weighted = MLKClassifier(random_state=0, max_iter=3, class_weight=class_weight)
    getattr(weighted, method)(X, y, sample_weight=weights)
    assert weighted.predict(X_test[y_test]).mean() > plain.predict(X_test[y_test]).mean() + 0.25
    assert weighted.predict(X_test[~y_test]).mean() < 0.3


@methods
@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_the_target_is_in_millions_or_in_millionths(method, unit):
    X, y = problem(MLKRegressor, 1500)
    plain, scaled = (
        getattr(quick(MLKRegressor), method)(X, each).score(X, each) for each in (y, unit * (y + 9))
    )
    assert scaled == pytest.approx(plain, abs=0.02)
    assert scaled > 0.7


@both
@pytest.mark.parametrize("change", ["reversed", "other columns"])
def test_the_concept_changes_after_the_budget_is_full(kind, change):
    X, y = problem(kind, 56_000)
    if change == "reversed":
        y[50_000:] = 1 - y[50_000:]
    else:
        X[50_000:] = X[50_000:, ::-1]
    before = stream(kind, X, y)
    old, during, new = (
        skill(kind, before[start:stop], y[start:stop])
        for start, stop in [(49_000, 50_000), (50_000, 50_050), (55_000, 56_000)]
    )
    assert during < old - 0.3
    assert new > old - 0.1


def test_a_long_stream_leaves_the_model_the_same_size():
    X, y = problem(MLKRegressor, 100_000)
    model, sizes = quick(MLKRegressor, budget=16, alpha=1e-5), []
    for _ in range(10):
        before = model.predict_then_fit(X, y)
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes) < sizes[0] + 100
    assert skill(MLKRegressor, before, y) > 0.7


@both
def test_threads_predict_while_one_learns(kind):
    X, y = problem(kind, 1500)
    y = y + np.arange(len(y)) // 300
    model, replay = (quick(kind).partial_fit(X[:1], y[:1]) for _ in range(2))

    def learn(model):
        states = {outputs(model, X[:3]).tobytes()}
        for row in range(1, len(y)):
            states.add(outputs(model.partial_fit(X[[row]], y[[row]]), X[:3]).tobytes())
        return states

    def watch():
        seen = set()
        while not learning.done():
            seen.add(outputs(model, X[:3]).tobytes())
        return seen

    with ThreadPoolExecutor(3) as pool:
        learning = pool.submit(learn, model)
        seen = set.union(*(each.result() for each in [pool.submit(watch), pool.submit(watch)]))
    assert learning.result() == learn(replay)
    assert len(seen) > 1
    assert seen <= learning.result()
