"""ONNX Runtime predicts what the estimator does, from raw columns."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from fixtures import make_tables
from networks import cauchy, cauchy_slope
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from kerceptron import (
    DualLayer,
    ExplicitLayer,
    MLKClassifier,
    MLKRegressor,
    RBFClassifier,
    RBFRegressor,
    features,
    kernels,
    load,
)

RNG = np.random.default_rng(0)
X, FRESH = RNG.normal(size=(400, 6)), RNG.normal(size=(200, 6))
AMOUNTS, LABELS = make_tables.amounts(X), make_tables.targets("classifier", X)
SMALL = {"budget": 24, "max_iter": 3, "random_state": 0}
PARTS = [
    {"kernel": kernels.Gaussian(0.1)},
    {"kernel": kernels.Matern(3.0, 1.5)},
    {"kernel": kernels.Matern(3.0, 2.5)},
    {"kernel": kernels.Polynomial(3, 0.1, 0.5)},
    {"kernel": kernels.Linear()},
    {"features": features.Identity()},
    {"features": features.Monomials(3, 0.1, 0.5)},
    {"features": features.Monomials(2, 0.1, 0.0)},
    {"features": features.RandomFourier(31, 0.1)},
    {"features": features.Nystroem(kernels.Matern(3.0), X[:12])},
    *(
        {"features": features.RadialBasis(X[:9], np.linspace(2, 4, 9), function)}
        for function in features._RADIAL_FUNCTIONS
    ),
    *(
        {"hidden_layers": [ExplicitLayer(5, features.Identity(), activation=name, bias=True)]}
        for name in ("tanh", "sigmoid", "relu", "softmax")
    ),
    {"hidden_layers": [DualLayer(4, kernels.Gaussian(0.1), activation="tanh")]},
    {"update": "rls"},
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def feed(column, is_text):
    """As the manual says: text with "" for a gap, and otherwise numbers or seconds."""
    if is_text:
        return np.array(["" if pd.isna(each) else str(each) for each in column], object)[:, None]
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return column.to_numpy(float, na_value=np.nan)[:, None]


def run(model, path, rows):
    model.to_onnx(path)
    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path).graph.node} <= {"", "ai.onnx.ml"}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = session.get_inputs()
    if inputs[0].name == "X":
        return session.run(None, {"X": rows})
    table = pd.DataFrame(rows)
    if "day" in table and inputs[table.columns.get_loc("day")].type != "tensor(string)":
        table["day"] = pd.to_datetime(table["day"])
    return session.run(
        None,
        {
            each.name: feed(table.iloc[:, j], each.type == "tensor(string)")
            for j, each in enumerate(inputs)
        },
    )


def assert_same(model, path, rows):
    found, wanted = run(model, path, rows), model.predict(rows)
    assert found[0].shape == wanted.shape
    if not hasattr(model, "predict_proba"):
        assert len(found) == 1
        assert wanted.std() > 0
        assert_allclose(found[0], wanted, rtol=0, atol=1e-4 * min(wanted.std(), AMOUNTS.std()))
        return
    assert_allclose(found[1], model.predict_proba(rows), rtol=0, atol=1e-4)
    assert_array_equal(found[0], wanted)


def awkward_table():
    """With gaps, unseen categories, far numbers, and times before 1970."""
    table = make_tables.as_table(FRESH)
    table.loc[::7, "colour"] = "never seen"
    table.loc[1::7, "colour"] = None
    table.loc[2::7, "shop"] = np.nan
    table.loc[3::7, "size"] *= 6
    table.loc[4::19, "when"] = pd.Timestamp("1969-07-20 20:17:40")
    return table


@pytest.mark.parametrize("part", PARTS, ids=lambda part: repr(*part.values())[:60])
def test_every_built_in_part(part, path):
    assert_same(MLKRegressor(**SMALL, **part).fit(X, AMOUNTS), path, FRESH)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "model",
    [
        MLKRegressor(**SMALL),
        MLKClassifier(**SMALL),
        MLKRegressor(update="rls", **SMALL),
        MLKClassifier(features=features.RandomFourier(20, 0.05), random_state=0),
        RBFRegressor(n_centers=16, random_state=0),
        RBFClassifier(n_centers=16, random_state=0),
    ],
    ids=repr,
)
def test_a_table_with_text_gaps_and_times(model, method, path):
    model = type(model)(**model.get_params(deep=False))
    y = LABELS if hasattr(model, "predict_proba") else AMOUNTS
    getattr(model, method)(make_tables.as_table(X), y)
    assert_same(model, path, awkward_table())


@pytest.mark.parametrize("name", ["fitted_regressor", "streamed_classifier", "rbf_classifier"])
def test_a_model_of_the_first_format(name, path):
    saved = Path(make_tables.__file__).with_name("v1") / "tables" / f"{name}.npz"
    assert_same(load(saved), path, awkward_table())


@pytest.mark.parametrize("kind", [MLKClassifier, RBFClassifier])
@pytest.mark.parametrize(
    "y",
    [AMOUNTS > 0, (AMOUNTS > 0) * 7, (AMOUNTS > 0) * 2.0, (X[:, :3] > 0).astype(int)],
    ids=["flags", "integers", "floats", "several"],
)
def test_labels_keep_their_type(kind, y, path):
    model = kind(random_state=0).partial_fit(X[:99], y[:99])
    assert_same(model, path, FRESH)
    assert run(model, path, FRESH)[0].dtype == y.dtype


def test_probabilities_follow_the_classes_with_those_that_never_came(path):
    model = MLKClassifier(**SMALL).partial_fit(X, LABELS, classes=["absent", "zero"])
    assert_same(model, path, FRESH)
    (listed,) = onnx.load(path).metadata_props
    assert json.loads(listed.value) == ["absent", "high", "low", "middle", "zero"]


@pytest.mark.parametrize("targets", [1, 2])
def test_columns_of_targets(targets, path):
    assert_same(MLKRegressor(**SMALL).fit(X, 1e6 + X[:, :targets]), path, FRESH)


def test_centres_that_almost_touch(path):
    x = np.r_[np.linspace(-1, 1, 20), 1 + 1e-7, 1 + 2e-7][:, None]
    model = RBFRegressor(centers="all", alpha=0).fit(x, X[:22, 0])
    assert_same(model, path, x + 3e-8)


def test_text_without_names_has_an_input_for_each_column(path):
    rows = make_tables.as_table(X)[["size", "colour"]].to_numpy()
    assert_same(MLKRegressor(**SMALL).fit(rows, AMOUNTS), path, rows)
    assert [each.name for each in onnx.load(path).graph.input] == ["x0", "x1"]


def test_a_category_is_found_by_each_usual_spelling(path):
    codes = np.digitize(X[:, 0], [-0.5, 0.5])
    table = pd.DataFrame({"t0": pd.Categorical(7 * codes), "t1": pd.Categorical(X[:, 1] > 0)})
    model = MLKRegressor(**SMALL).fit(table, AMOUNTS)
    spelt = pd.DataFrame(
        {"t0": ["7", "7.0", "14", "NA", "8"], "t1": ["true", "True", "0", "", "?"]}
    )
    assert_same(model, path, spelt)
    assert model.predict(spelt)[0] == model.predict(pd.DataFrame({"t0": [7], "t1": [True]}))[0]


def test_an_empty_column_and_an_empty_support_set(path):
    rows = np.column_stack([X[:, :2], np.full(len(X), np.nan)])
    assert_same(MLKRegressor(**SMALL).fit(rows, AMOUNTS), path, FRESH[:, :3])
    model = MLKRegressor(**SMALL).partial_fit(X[:1], [5.0])
    assert_allclose(run(model, path, FRESH)[0], model.predict(FRESH))


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"kernel": kernels.Radial(cauchy, cauchy_slope)}, X, r"kernels\.Radial\(f=cauchy"),
        ({}, sparse.csr_array(np.tile(X, 20)), "sparse models"),
        ({}, pd.DataFrame({"prediction": X[:, 0]}), "named 'prediction'"),
        ({}, pd.DataFrame({"": X[:, 0]}), "named ''"),
    ],
    ids=["own_kernel", "sparse", "output_name", "no_name"],
)
def test_what_cannot_be_exported_is_refused_by_name(options, rows, message, path):
    model = MLKRegressor(**SMALL, **options).partial_fit(rows[:20], AMOUNTS[:20])
    with pytest.raises(ValueError, match=message):
        model.to_onnx(path)
    assert list(path.parent.iterdir()) == []


def test_an_unfitted_model_and_a_missing_extra_are_named(path, monkeypatch):
    with pytest.raises(NotFittedError):
        MLKRegressor().to_onnx(path)
    for name in [name for name in sys.modules if name.startswith("kerceptron._onnx")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"kerceptron\[onnx\]"):
        MLKRegressor().partial_fit(X[:2], [0, 1]).to_onnx(path)
