"""Files, pickles, threads and Ctrl-C: the scaler, the labels and the network stay in step."""

import copy
import itertools
import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from problems import KINDS, assert_same_model, outputs, problem, quick

from kerceptron import MLKClassifier, MLKRegressor, kernels, load

both = pytest.mark.parametrize("kind", KINDS)


def through_a_file(model, folder):
    model.save(folder / "model", checkpoint=True)
    return load(folder / "model")


ROUTES = {
    "file": through_a_file,
    "deepcopy": lambda model, _: copy.deepcopy(model),
}
routes = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


def raw_table():
    X, y = problem(MLKClassifier, 300)
    frame = pd.DataFrame(X, columns=list("abcd")).mask(X > 2)
    frame["text"] = np.where(X[:, 2] > 0, "ünï", "=1+1")
    frame["grade"] = pd.Categorical(np.digitize(X[:, 3], [-1, 1]))
    return frame, np.array(["yes", "no"])[y]


@routes
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("class_weight", ["balanced", {"yes": 3, "no": 1}], ids=str)
def test_the_encoding_the_labels_and_the_counts_are_saved(route, method, class_weight, tmp_path):
    frame, y = raw_table()
    model = getattr(quick(MLKClassifier, class_weight=class_weight), method)(frame, y)
    loaded = route(model, tmp_path)
    assert loaded.categories_ == model.categories_
    assert list(loaded.feature_names_in_) == list(frame)
    assert getattr(loaded, "loss_curve_", None) == getattr(model, "loss_curve_", None)
    assert_same_model(loaded, model, frame, np.where(frame["a"] > 1, "maybe", y))


@routes
@both
def test_an_unfitted_model_and_a_pending_change_are_saved(kind, route, tmp_path):
    X, y = problem(kind)
    model = route(quick(kind), tmp_path).partial_fit(X, y).set_params(budget=8)
    loaded = route(model, tmp_path)
    assert_same_model(loaded, model, X, y)
    assert loaded.network_.support_sizes[-1] == 8


def test_a_column_cut_into_intervals_is_saved(tmp_path):
    X, y = problem(MLKRegressor)
    frame = pd.DataFrame({"band": pd.cut(X[:, 0], 5), "x": X[:, 1]})
    model = quick(MLKRegressor).fit(frame, y)
    assert_same_model(through_a_file(model, tmp_path), model, frame, y)


def test_metadata_comes_back_and_the_file_holds_no_pickle(tmp_path):
    quick(MLKClassifier).fit(*raw_table()).save(tmp_path / "model", metadata={"offset": 300})
    assert load(tmp_path / "model").metadata == {"offset": 300}
    with np.load(tmp_path / "model", allow_pickle=False) as archive:
        assert not any(archive[name].dtype.hasobject for name in archive)


def cauchy(r2):
    return 1 / (1 + r2)


def cauchy_slope(r2):
    return -1 / (1 + r2) ** 2


def test_a_model_with_its_own_kernel_asks_for_it(tmp_path):
    X, y = problem(MLKRegressor)
    kernel = kernels.Radial(cauchy, cauchy_slope)
    model = quick(MLKRegressor, kernel=kernel).fit(X, y)
    with pytest.raises(ValueError, match="custom="):
        through_a_file(model, tmp_path)
    assert_same_model(load(tmp_path / "model", custom=kernel), model, X, y)
    with pytest.raises(ValueError, match=r"cannot load.*not the derivative"):
        load(tmp_path / "model", custom={"cauchy": cauchy, "cauchy_slope": cauchy})


# The path to a part of the pipeline's state, and what becomes of it.
DAMAGE = {
    "more columns": (["columns", "count"], lambda count: count + 1),
    "fewer names": (["columns", "names"], lambda names: names[:2]),
    "no categories": (["columns", "categories"], lambda _: {}),
    "a unit beyond the classes": (["targets", "columns"], lambda columns: columns + 1),
    "a negative unit": (["targets", "columns"], lambda columns: columns - 2),
    "a lost unit": (["targets", "columns"], lambda columns: columns[:1]),
    "another kind of target": (["target_kind"], lambda _: "numbers"),
    "short centres": (["scaler", "centres"], lambda values: values[:-1]),
    "NaN centres": (["scaler", "centres"], lambda values: values * np.nan),
    "negative spreads": (["scaler", "inverse_spreads"], lambda values: -np.abs(values)),
    "short weights": (["scaler", "weight_factors"], lambda values: values[:-1]),
    "negative weights": (["scaler", "weight_factors"], lambda values: -values),
    "a key beyond the columns": (["keys", "columns"], lambda columns: [*columns[1:], 99]),
    "a key twice": (["keys", "keys"], lambda keys: 0 * keys),
    "short records": (["keys", "records"], lambda records: records[:, :-1]),
    "another dtype": (["scaler_options", "dtype"], lambda _: "float64"),
    "a negative memory": (["scaler_options", "memory"], lambda _: -8.0),
    "a negative class weight": (["class_weight"], lambda _: {"yes": -1}),
    "negative rows": (["learned"], lambda _: -1),
}


def damaged_file(path, keys, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    node = header["model"]["state"]["pipeline"]
    for key in keys[:-1]:
        node = node[key]
    if isinstance(value := node[keys[-1]], dict) and "$array" in value:
        arrays[value["$array"]] = change(arrays[value["$array"]])
    else:
        node[keys[-1]] = change(value)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(path, **arrays)
    return path


@pytest.mark.parametrize("name", DAMAGE)
def test_an_inconsistent_file_is_refused(name, tmp_path):
    quick(MLKClassifier).partial_fit(*raw_table()).save(path := tmp_path / "model.npz")
    assert load(damaged_file(path, DAMAGE[name][0], lambda same: same)).n_samples_seen_ == 300
    with pytest.raises(ValueError, match="not a whole kerceptron model"):
        load(damaged_file(path, *DAMAGE[name]))


@both
def test_threads_that_learn_lose_no_row_even_at_the_first_call(kind):
    model, (X, y) = quick(kind), problem(kind, 400)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, np.split(X, 200), np.split(y + np.arange(400) // 90, 200)))
    assert model.n_samples_seen_ == model.network_.n_samples_seen == 400


@both
def test_a_checkpoint_taken_during_a_call_is_a_state_between_two_rows(kind):
    X, y = problem(kind, 60_000)
    y = y + np.arange(len(y)) // 10_000
    model, checkpoints = quick(kind).partial_fit(X[:10], y[:10]), []
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(model.partial_fit, X[10:], y[10:])
        while not learning.done():
            checkpoints.append(copy.deepcopy(model))
    for resumed in checkpoints[:: len(checkpoints) // 4 + 1]:
        seen = resumed.n_samples_seen_
        resumed.partial_fit(X[seen:], y[seen:])
        np.testing.assert_array_equal(outputs(resumed, X[:50]), outputs(learning.result(), X[:50]))


def interrupted(count, function, *arguments):
    """Press Ctrl-C at the `count`th of the places where Python looks for a signal."""
    places = itertools.count()

    def press(frame, event, _):
        ours = frame.f_globals.get("__name__", "").startswith("kerceptron")
        # An exception in a generator that is being closed would only be printed.
        is_generator = frame.f_code.co_flags & 0x20
        if ours and not is_generator and event in ("call", "c_return") and next(places) == count:
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(press)
    try:
        function(*arguments)
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize(
    ("kind", "labels"),
    [(MLKRegressor, [0.5]), (MLKRegressor, [0, 1, 2, 1]), (MLKClassifier, [0, 1, 2, 1])],
)
def test_ctrl_c_at_any_moment_leaves_a_model_that_goes_on_exactly(kind, labels):
    X, y = problem(kind, 20 + len(labels))
    y[20:] = labels
    expected = outputs(quick(kind).partial_fit(X, y), X)
    for count in itertools.count(step=1 if kind is MLKRegressor else 11):
        model = quick(kind).partial_fit(X[:20], y[:20])
        if not interrupted(count, model.partial_fit, X[20:], y[20:]):
            break
        seen = model.n_samples_seen_
        assert seen == model.network_.n_samples_seen
        np.testing.assert_array_equal(outputs(model.partial_fit(X[seen:], y[seen:]), X), expected)
    assert count > 10


@both
def test_ctrl_c_in_fit_leaves_the_previous_model(kind):
    X, y = problem(kind)
    model, untouched = (quick(kind).fit(X, y) for _ in range(2))
    for count in (10, 100, 1000):
        assert interrupted(count, model.fit, X[:, :2], y)
    assert_same_model(model, untouched, X, y)
