"""`predict` and `inspect`, on models from the command and from Python, and `cost`."""

import csv
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import kerceptron
from kerceptron import DualLayer, MLKClassifier, MLKRegressor, Network, kernels


@pytest.fixture
def model(run, homes):
    run("train homes.csv --model m.npz --passes 1")
    return kerceptron.load("m.npz")


def test_columns_are_matched_by_name_and_ids_are_copied(run, homes, model):
    ids = [f"{i:04}" for i in range(len(homes))]
    homes.iloc[:, ::-1].assign(key=ids).rename(columns=str.upper).to_csv("new.csv", index=False)
    result = run("predict new.csv --model m.npz --probabilities --id key")
    X, table = homes.iloc[:, :4], result.table
    assert list(table) == ["prediction", "probability_fast", "probability_slow", "KEY"]
    assert_array_equal(table["prediction"], model.predict(X))
    assert_array_equal(table.iloc[:, 1:3], model.predict_proba(X))
    assert [line.rpartition(",")[2] for line in result.out.splitlines()[1:]] == ids
    wrong = 100 * np.mean(model.predict(X) != homes["sold"])
    assert f"{wrong:.2f}% wrong over 200 rows" in result.err


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("width", [4, 5])
@pytest.mark.parametrize("rows", [1, 50])
def test_headers_and_labels_are_optional(run, homes, model, header, width, rows):
    homes.iloc[:rows, :width].to_csv("new.csv", index=False, header=header)
    result = run("predict - --model m.npz --probabilities", stdin="new.csv")
    assert_array_equal(result.table.iloc[:, 1:], model.predict_proba(homes.iloc[:rows, :4]))
    assert ("wrong" in result.err) == (width == 5)


def test_without_names_the_training_layout_is_followed(run, refused, homes, waves):
    homes.to_csv("bare.csv", index=False, header=False)
    run("train bare.csv --model m.npz --passes 1 --target 2 --ignore 3")
    X = homes.iloc[:, [0, 3, 4]].set_axis(range(3), axis=1)
    expected = kerceptron.load("m.npz").predict(X)
    for columns, flags in ([0, 1, 2, 3, 4], "--id 1"), ([0, 2, 3, 4], ""), ([0, 3, 4], ""):
        homes.iloc[:, columns].to_csv("new.csv", index=False, header=False)
        table = run(f"predict new.csv --model m.npz {flags}").table
        assert_array_equal(table["prediction"], expected)

    waves.to_csv("bare.csv", index=False, header=False)
    run("train bare.csv --model m.npz --passes 1")
    assert "--target 3" in refused("predict bare.csv --model m.npz --id 1")
    assert "RMSE" in run("predict bare.csv --model m.npz --id 1 --target 3").err


def test_unseen_categories_are_named_and_unseen_labels_are_wrong(run, homes, model):
    homes[:4].assign(town="Rome", sold="never").to_csv("new.csv", index=False)
    result = run("predict new.csv --model m.npz --probabilities")
    expected = model.predict_proba(homes.iloc[:4, :4].assign(town="unheard of"))
    assert_array_equal(result.table.iloc[:, 1:], expected)
    assert "'Rome'" in result.err
    assert "100.00% wrong" in result.err


def test_text_never_becomes_a_formula(run):
    Path("t.csv").write_text("x,=id,y\n" + "0.5,@SUM(A1),=1+1\n1.5,-7,-\n" * 20)
    run("train t.csv --model m.npz --ignore 2")
    run("predict t.csv --model m.npz --id 2 --output out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert lines[:3] == ["prediction,'=id", "'=1+1,'@SUM(A1)", "-,-7"]


def test_every_way_to_start_a_formula_is_defused(run, model, homes):
    ids = ["=A1", "+A1", "-A1", "@A1", " =A1", "\t=A1", "\n=A1", "＝A1", "-1+A1", '=A("x","y")']
    homes[: len(ids)].assign(key=ids).to_csv("new.csv", index=False)
    run("predict new.csv --model m.npz --id key --output out.csv")
    with open("out.csv", encoding="utf-8", newline="") as file:
        assert [row["key"] for row in csv.DictReader(file)] == [f"'{cell}" for cell in ids]


def test_underscores_in_names_match_spaces(run, homes):
    homes.rename(columns={"area": "floor_area"}).to_csv("old.csv", index=False)
    homes.rename(columns={"area": "Floor Area"}).to_csv("new.csv", index=False)
    run("train old.csv --model m.npz --passes 1")
    assert run("predict new.csv --model m.npz").out == run("predict old.csv --model m.npz").out


def test_a_frame_from_python_with_other_kinds_of_column(run, homes):
    X = homes.iloc[:, :4].assign(flat=homes["slope"] > 0, zone=pd.Categorical(homes["price"] % 3))
    y = homes["sold"] == "fast"
    model = MLKClassifier(random_state=0).partial_fit(X, y)
    model.save("m.npz", metadata=[1, 2])
    X.assign(quick=y).to_csv("new.csv", index=False)
    result = run("predict new.csv --model m.npz --probabilities")
    assert_array_equal(result.table.iloc[:, 1:], model.predict_proba(X))
    assert f"'quick': {100 * np.mean(model.predict(X) != y):.2f}% wrong" in result.err


@pytest.mark.parametrize("kind", ["MLKRegressor", "RBFRegressor"])
def test_an_estimator_from_arrays(run, waves, kind):
    X, y = waves[["a", "b"]].to_numpy()[:200], waves["y"].to_numpy()[:200]
    model = getattr(kerceptron, kind)(random_state=0).fit(X, y)
    model.save("m.npz")
    waves[["a", "b"]][:200].to_csv("new.csv")
    assert_array_equal(
        run("predict new.csv --model m.npz --id 1").table["prediction"], model.predict(X)
    )
    assert "RMSE" in run("predict waves.csv --model m.npz").err
    assert kind in run("inspect m.npz").out


def test_several_targets(run, waves):
    waves.assign(z=-waves["a"]).to_csv("two.csv", index=False)
    run("train two.csv --model m.npz --target y,z --passes 1")
    table = run("predict two.csv --model m.npz").table
    assert list(table) == ["prediction_1", "prediction_2"]
    assert_array_equal(table, kerceptron.load("m.npz").predict(waves[["a", "b"]]))


def test_a_bare_network(run, refused, waves):
    network, X = Network([DualLayer(1, kernels.Gaussian(1.0), budget=16)]), waves[["a", "b"]]
    network.save("m.npz")
    assert "not learned" in refused("predict waves.csv --model m.npz")
    network.learn(X, waves["y"])
    network.save("m.npz")
    assert_array_equal(run("predict waves.csv --model m.npz").table, network.predict(X))
    assert "16 support points" in run("inspect m.npz").out
    Path("gap.csv").write_text("1.5,2\n3,?\n")
    assert "row 2, column 'column2'" in refused("predict gap.csv --model m.npz")
    assert "Network" in refused("train waves.csv --model m.npz --resume")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("homes.csv", "lacks columns.*'a', 'b'"),
        ("bare.csv", "5 columns.*2 inputs"),
        ("waves.csv --probabilities", "needs a classifier"),
        ("waves.csv --id key", "no such column"),
        ("waves.csv --target a", "one of the model's inputs"),
        ("waves.csv --output m.npz", "would overwrite"),
        ("bad.csv --output old.csv", "row 2, column 'b'"),
        ("waves.csv --model homes.csv", "not a whole kerceptron model"),
    ],
)
def test_mistakes_get_one_line(refused, homes, waves, flags, message):
    MLKRegressor().partial_fit(waves[["a", "b"]][:9], waves["y"][:9]).save("m.npz")
    homes.to_csv("bare.csv", index=False, header=False)
    Path("old.csv").write_text("prediction\n1\n")
    Path("bad.csv").write_text("a,b\n1,2\n1,x\n")
    assert re.search(message, refused(f"predict --model m.npz {flags}"))


def test_inspect_describes_the_model(run, model):
    facts = run("inspect m.npz").out
    for pattern in [
        r"model +MLKClassifier",
        r"target +'sold'",
        r"classes +2: 'fast', 'slow'",
        r"inputs +4: 'town', 'area', 'price', 'slope'",
        r"categories +'town': 'Le Mans', 'Oslo', 'Zürich'",
        r"rows learned +200",
        rf"{model.network_.support_sizes[-1]} support points",
    ]:
        assert re.search(pattern, facts)


SMALL_STUDY = "cost --rows 150 --budgets 8 --features 8 --repeats 1 --output cost.csv"


def test_cost_on_generated_rows(run):
    out = run(f"{SMALL_STUDY} --degree 2,3 --inputs 3 --plot cost.png").out
    assert "Monomials" in out
    assert Path("cost.png").read_bytes().startswith(b"\x89PNG")
    measured = pd.read_csv("cost.csv")
    assert (measured["kernel"].nunique(), set(measured["inputs"])) == (2, {3})


def test_cost_on_a_file_has_a_column_for_each_category(run, refused, homes):
    assert "wrong labels" in run(f"{SMALL_STUDY} homes.csv").out
    measured = pd.read_csv("cost.csv")
    assert (set(measured["inputs"]), measured["rows_seen"].max()) == ({6}, 150)
    assert "--degree" in refused("cost --kernel gaussian --degree 2")


def test_labels_keep_their_leading_zeros(run):
    Path("codes.csv").write_text("x,code\n" + "0,007\n1,012\n" * 20)
    run("train codes.csv --model codes.npz")
    assert run("predict codes.csv --model codes.npz").out.split()[1:3] == ["007", "012"]
