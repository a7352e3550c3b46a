import datetime
import pickle
import runpy
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from problems import inputs, problem, skill
from river import base, checks, compose, datasets, evaluate, metrics, preprocessing

import kerceptron
from kerceptron.river import MLKClassifier, MLKRegressor

TWINS = {MLKClassifier: kerceptron.MLKClassifier, MLKRegressor: kerceptron.MLKRegressor}
both = pytest.mark.parametrize("kind", TWINS)


def rows(kind, count=300):
    X, y = problem(TWINS[kind], count)
    return pd.DataFrame(X, columns=list("abcd")), pd.Series(y)


def output(model, x):
    return getattr(model, "predict_proba_one", model.predict_one)(x)


def progressive(model, X, y):
    predicted = []
    for x, target in zip(X.to_dict("records"), y, strict=True):
        predicted.append(model.predict_one(x))
        model.learn_one(x, target)
    return np.array(predicted[1:])


@both
@pytest.mark.filterwarnings("ignore:.*will be ignored")
def test_rivers_checks_pass_and_none_is_skipped(kind):
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind(budget=32))


@both
def test_it_is_the_scikit_learn_estimator(kind):
    X, y = rows(kind)
    options = {"budget": 20, "forgetting": 0.99, "gamma": 0.4}
    expected = TWINS[kind](random_state=3, **options).predict_then_fit(X, y)
    np.testing.assert_allclose(progressive(kind(seed=3, **options), X, y), expected[1:], atol=1e-4)


@both
@pytest.mark.parametrize("size", [7, 300])
def test_learn_many_is_learn_one_bit_for_bit(kind, size):
    X, y = rows(kind)
    X = X.mask(X > 1.5).assign(text=[f"level {i // 40}" if i % 9 != 8 else None for i in X.index])
    y[150::5], weights = 2, np.arange(1, 301) % 4
    one, many = kind(seed=0), kind(seed=0)
    for x, target, weight in zip(X.to_dict("records"), y, weights, strict=True):
        one.learn_one(x, target, w=weight)
    for part in (slice(start, start + size) for start in range(0, len(y), size)):
        many.learn_many(X.iloc[part, ::-1], y[part], w=weights[part])
    for x in X[:30].to_dict("records"):
        assert output(one, x) == output(many, x)


@both
def test_many_predictions_keep_the_index_and_equal_single_ones(kind):
    X, y = rows(kind)
    model, X = kind(), X.set_index(X.index[::-1] * 2)
    model.learn_many(X, y.map({0: "z", 1: "a"}) if kind is MLKClassifier else y)
    single = pd.Series([model.predict_one(x) for x in X.to_dict("records")], X.index)
    pd.testing.assert_series_equal(model.predict_many(X), single, check_dtype=False)
    assert model.predict_many(X[:0]).shape == (0,)
    if kind is MLKClassifier:
        single = pd.DataFrame([model.predict_proba_one(x) for x in X.to_dict("records")], X.index)
        pd.testing.assert_frame_equal(model.predict_proba_many(X), single, atol=1e-6)


def test_predictions_before_the_first_row():
    X, _ = rows(MLKRegressor, 2)
    assert MLKRegressor().predict_one({"a": 1}) == 0
    assert MLKRegressor().predict_many(X).tolist() == [0, 0]
    assert MLKClassifier().predict_one({"a": 1}) is None
    assert MLKClassifier().predict_proba_one({"a": 1}) == {}
    assert MLKClassifier().predict_many(X).tolist() == [None, None]
    assert MLKClassifier().predict_proba_many(X).shape == (2, 0)


@pytest.mark.parametrize(
    ("kind", "dataset", "metric", "least"),
    [
        (MLKClassifier, datasets.Phishing(), metrics.Accuracy, 0.85),
        (MLKClassifier, datasets.ImageSegments(), metrics.Accuracy, 0.8),
        (MLKRegressor, datasets.TrumpApproval(), metrics.R2, -1),
    ],
)
@pytest.mark.parametrize("scaled", [False, True])
def test_progressive_validation_alone_and_in_a_pipeline(kind, dataset, metric, least, scaled):
    model = preprocessing.StandardScaler() | kind(seed=0) if scaled else kind(seed=0)
    assert evaluate.progressive_val_score(dataset, model, metric()).get() > least


def test_a_pipeline_learns_many():
    X, y = rows(MLKClassifier, 1500)
    model = compose.Select("a", "b") | preprocessing.StandardScaler() | MLKClassifier()
    model.learn_many(X, y)
    assert (model.predict_many(X) == y).mean() > 0.85


def test_weights_and_class_weights_count():
    X, y = pd.DataFrame(inputs(3000, 2)), np.arange(3000) % 2 == 1
    weighted, by_class = MLKClassifier(seed=0), MLKClassifier(seed=0, class_weight={True: 4})
    stream = [
        (x, label, {"w": 1 + 3 * label})
        for x, label in zip(X.to_dict("records"), y.tolist(), strict=True)
    ]
    evaluate.progressive_val_score(stream, weighted, metrics.Accuracy())
    progressive(by_class, X, y)
    assert weighted.predict_proba_many(X).equals(by_class.predict_proba_many(X))
    assert weighted.predict_proba_many(X)[True].mean() == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize(
    ("values", "categories"),
    [
        (["red", "green", "blue"], None),
        ([30, 10, 20], {"kind": [10, 20, 30]}),
        ([30, 10, 20], {"kind": 3}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_categories_are_learned_as_they_appear(values, categories):
    X, _ = rows(MLKRegressor, 1500)
    codes = np.arange(1500) % 3
    X, y = X[["a"]].assign(kind=np.array(values)[codes]), X["a"] * (codes - 1)
    predicted = progressive(MLKRegressor(categories=categories), X, y)
    assert skill(None, predicted[-500:], y[-500:]) > 0.85


@pytest.mark.parametrize("categories", [{"id": 2}, {"id": ["0", "1"]}])
def test_values_without_room_are_missing_with_one_warning(categories):
    model = MLKRegressor(categories=categories)
    with pytest.warns(UserWarning, match=r"the value '\d+' of 'id'.*categories=") as caught:
        for row in range(60):
            model.learn_one({"id": str(row % 20), "x": row % 7}, row % 20)
    assert len(caught) == 1
    assert model.predict_one({"id": "19", "x": 1}) == model.predict_one({"id": "new", "x": 1})
    assert model.predict_one({"id": "1", "x": 1}) != model.predict_one({"x": 1})


@pytest.mark.filterwarnings("error")
def test_declared_keys_may_be_absent_from_the_first_row():
    X, y = rows(MLKRegressor, 1500)
    model = MLKRegressor(keys=["a", "b", "c", "d"], categories={"late": 4})
    model.learn_one({}, 0.0)
    assert skill(None, progressive(model, X.assign(late="text"), y)[-500:], y[-500:]) > 0.75


def test_keys_and_values_of_any_kind():
    start, model = datetime.datetime(2024, 1, 1), MLKRegressor()
    for hour in np.random.default_rng(0).integers(0, 24, 1000).tolist():
        x = {"when": start + datetime.timedelta(hours=hour), ("a", 1): True, 7: pd.NA}
        model.learn_one(x, hour)
    noon = start + datetime.timedelta(hours=12)
    assert model.predict_one({"when": noon}) == pytest.approx(12, abs=1.5)
    expected = model.predict_one({"when": noon})
    assert model.predict_many(pd.DataFrame({"when": [noon]}))[0] == expected
    assert model.predict_one({"when": np.datetime64(noon, "ns")}) == expected


def test_labels_come_back_as_they_went_in():
    for label in (True, 7, "seven", ("a", 1)):
        model = MLKClassifier()
        for x in (0.0, 1.0):
            model.learn_one({"x": x}, label)
        assert model.predict_proba_one({"x": 1.0}) == {label: 1}
        assert type(model.predict_one({"x": 1.0})) is type(label)


@both
@pytest.mark.parametrize("learned", [0, 20])
@pytest.mark.parametrize(
    ("x", "y", "w", "message"),
    [
        ({"a": np.inf}, 1, 1, "'a' is inf"),
        ({"a": [1, 2]}, 1, 1, "'a' holds"),
        ({"a": 1, "text": "new"}, np.nan, 1, "NaN"),
        ({"a": 1}, np.nan, 1, "NaN"),
        ({"a": 1}, None, 1, "row 0"),
        ({"a": 1}, 1, -1, "weight"),
        ({"a": 1}, 1, np.nan, "weight"),
    ],
)
def test_a_bad_row_is_refused_and_changes_nothing(kind, learned, x, y, w, message):
    X, targets = rows(kind, 20)
    model = kind(seed=0)
    progressive(model, X[:learned].assign(text="old"), targets[:learned])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.learn_one(x, y, w)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("options", [{"budget": None}, {"update": "rls", "budget": 20}], ids=str)
def test_single_rows_make_room_and_run_in_float64_as_many_do(options):
    X, y = rows(MLKRegressor, 700)
    one, many = MLKRegressor(seed=0, **options), MLKRegressor(seed=0, **options)
    progressive(one, X, y)
    many.learn_many(X, y)
    np.testing.assert_equal(
        one._model.network_._engine.states(), many._model.network_._engine.states()
    )
    assert one._model.n_samples_seen_ == 700


def test_a_row_that_diverges_changes_nothing():
    X, y = rows(MLKRegressor)
    model = MLKRegressor(update="sgd", learning_rate=1e3, seed=0)
    with pytest.raises(kerceptron.DivergenceError):
        for x, target in zip(X.to_dict("records"), y, strict=True):
            before = pickle.dumps(model)
            model.learn_one(x, target)
    assert pickle.dumps(model) == before
    assert np.isfinite(model.predict_one(x))


def test_text_in_a_key_of_numbers_says_how_to_declare_it():
    model = MLKRegressor()
    model.learn_one({}, 1)
    model.learn_one({"colour": 1.5}, 1)
    with pytest.raises(ValueError, match=r"'colour' holds 'red'.*categories="):
        model.learn_one({"colour": "red"}, 1)


def test_the_regressor_takes_one_target():
    with pytest.raises(ValueError, match="one value for each row"):
        MLKRegressor().learn_many(*[pd.DataFrame(inputs(5))] * 2)


@pytest.mark.parametrize(
    "options",
    [{"budget": 0}, {"keys": "abc"}, {"categories": ["a"]}, {"class_weight": "even"}],
    ids=str,
)
def test_a_bad_parameter_is_refused_at_once(options):
    with pytest.raises(ValueError, match="|".join(options)):
        MLKClassifier(**options)


@both
def test_a_checkpoint_goes_on_bit_for_bit(kind, tmp_path):
    X, y = rows(kind)
    X = X.assign(text=(X.index // 50).astype(str))
    model = kind(hidden_layers=()).clone({"seed": 0})
    progressive(model, X[:120], y[:120])
    model.save(tmp_path / "model", metadata=7, checkpoint=True)
    loaded = kerceptron.load(tmp_path / "model")
    assert isinstance(loaded, kind) and isinstance(loaded, base.Estimator) and loaded.metadata == 7
    np.testing.assert_array_equal(progressive(loaded, X, y), progressive(model, X, y))


@both
def test_mutate_takes_effect_at_the_next_row_and_a_fixed_parameter_raises(kind):
    X, y = rows(kind)
    model, twin = kind(seed=0), TWINS[kind](random_state=0).partial_fit(X, y)
    model.learn_many(X, y)
    model.mutate({"budget": 5})
    expected = twin.set_params(budget=5).predict_then_fit(X, y)
    np.testing.assert_allclose(progressive(model, X, y), expected[1:], atol=1e-4)
    model.gamma = 0.1
    with pytest.raises(ValueError, match="gamma cannot change"):
        model.learn_one({"a": 1.0}, y[0])


def test_a_prediction_neither_warns_nor_changes_the_model():
    model = MLKClassifier()
    model.learn_one({"text": "old"}, True)
    before = pickle.dumps(model)
    with warnings.catch_warnings(action="error"):
        model.predict_one({"text": "new", "other": 1})
    assert pickle.dumps(model) == before


def test_without_river_the_import_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "river", None)
    with pytest.raises(ImportError) as caught:
        runpy.run_path(kerceptron.river.__file__)
    assert str(caught.value) == "kerceptron.river needs River: pip install 'kerceptron[river]'"
