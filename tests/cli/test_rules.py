"""The rules for cells are the library's, and the model keeps them wherever it goes."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerceptron
from kerceptron._columns.schema import schema_of, state_of
from kerceptron._storage.upgrades import format_2

TRAIN = "train --passes 1 --budget 16 --model m.npz"


def predicted(run, name, flags=""):
    return run(f"predict {name} --model m.npz {flags}").table["prediction"].to_numpy()


@pytest.fixture
def spelt(run):
    """A table in plain values, which spelt.csv has in other spellings."""
    rng, rows = np.random.default_rng(0), 300
    plain = pd.DataFrame(
        {
            "depth": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).round(2)),
            "rent": rng.integers(100, 900, rows).astype(float),
            "zone": rng.choice(["north", "south", "NA", None], rows),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(400, size=rows), "D"),
        }
    )
    y = plain["depth"].fillna(4) + plain["rent"] / 300 + 3 * (plain["zone"] == "north")
    zones = plain["zone"].fillna("lost")
    plain.assign(
        depth=plain["depth"].fillna(-77),
        rent=[f"€{rent:.0f}" for rent in plain["rent"]],
        zone=zones.mask((np.arange(rows) > 99) & (zones == "north"), "North."),
        day=plain["day"].dt.strftime("%d.%m.%Y"),
        y=y.round(3),
    ).to_csv("spelt.csv", index=False)
    return plain


@pytest.mark.parametrize("flags", ["--passes 1", "--passes 3"])
def test_the_rules_hold_in_python_after_another_save_and_in_onnx(run, spelt, flags):
    run(f"{TRAIN} spelt.csv --missing=-77 --missing lost --not-missing NA {flags}")
    wanted = predicted(run, "spelt.csv")
    kerceptron.load("m.npz").save("m.npz", metadata="replaced")
    assert_array_equal(predicted(run, "spelt.csv"), wanted)

    model = kerceptron.load("m.npz")
    written = pd.read_csv("spelt.csv", keep_default_na=False).drop(columns="y")
    assert_array_equal(model.predict(written), wanted)
    assert_array_equal(model.predict(spelt), wanted)

    run("export m.npz --onnx m.onnx")
    seconds = (spelt["day"] - pd.Timestamp(0)).dt.total_seconds()
    cells = written.assign(rent=spelt["rent"], day=seconds)
    feed = {name: cells[[name]].to_numpy() for name in cells}
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, feed)
    assert_allclose(found, wanted, atol=1e-3)


@pytest.mark.parametrize("form", ["{} kg", "${}", "{}%", "CHF {}"])
def test_amounts_with_one_unit_give_the_predictions_of_bare_numbers(run, waves, form):
    run(f"{TRAIN} waves.csv")
    wanted = predicted(run, "waves.csv")
    spell = lambda numbers: numbers.map("{:.4f}".format).map(form.format)  # noqa: E731
    waves.assign(a=spell(waves["a"]), y=spell(waves["y"])).to_csv("units.csv", index=False)
    run(f"{TRAIN} units.csv")
    assert_array_equal(predicted(run, "units.csv"), wanted)
    Path("one.csv").write_text("".join(Path("units.csv").read_text().splitlines(True)[:2]))
    assert "RMSE" in run("predict one.csv --model m.npz").err


def test_another_unit_is_named_as_the_cause(refused, waves):
    sizes = [f"{10 + i % 500 / 10} {'lb' if i == 700 else 'kg'}" for i in range(len(waves))]
    waves.assign(a=sizes).to_csv("units.csv", index=False)
    assert "row 701, column 'a': '30.0 lb' is not in 'kg'" in refused(f"{TRAIN} units.csv")


def test_a_model_of_decimal_commas_reads_files_of_either_mark(run, waves):
    waves.to_csv("commas.csv", index=False, sep=";", decimal=",")
    run(f"{TRAIN} commas.csv --decimal-comma")
    wanted = predicted(run, "commas.csv", "--decimal-comma")
    for name in "commas.csv", "waves.csv":
        assert_array_equal(predicted(run, name), wanted)


def test_a_model_of_grouping_points_reads_its_own_file_alike(run):
    rows = (f"{x // 1000}.{x % 1000:03};{x}" for x in range(1000, 9000, 37))
    Path("grouped.csv").write_text("\n".join(["area;price", *rows]))
    run(f"{TRAIN} grouped.csv --thousands .")
    wanted = predicted(run, "grouped.csv", "--thousands .")
    assert_array_equal(predicted(run, "grouped.csv"), wanted)
    assert np.ptp(wanted) > 5000


def test_a_later_file_may_put_the_month_first(run, spelt):
    run(f"{TRAIN} spelt.csv")
    table = pd.read_csv("spelt.csv", dtype=str, keep_default_na=False)
    table.assign(day=spelt["day"].dt.strftime("%m.%d.%Y")).to_csv("other.csv", index=False)
    assert_array_equal(predicted(run, "other.csv"), predicted(run, "spelt.csv"))


@pytest.mark.parametrize("name", ["long.csv", "long.jsonl", "long.parquet"])
@pytest.mark.parametrize("least", [2**53, 2**63])
def test_long_whole_numbers_stay_apart_as_ids_and_as_labels(run, name, least):
    steps = np.arange(200, dtype=np.uint64) % 2
    frame = pd.DataFrame({"shop": 4 * 2**60 + steps, "label": np.uint64(least) + steps})
    frame.to_csv("long.csv", index=False)
    frame.to_parquet("long.parquet")
    Path("long.jsonl").write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    run(f"{TRAIN} {name}")
    lines = run(f"predict {name} --model m.npz --id shop").out.split()
    assert lines[1:3] == [f"{least},{2**62}", f"{least + 1},{2**62 + 1}"]


@pytest.mark.parametrize(
    ("last", "said"),
    [
        ("Sum,900,2700.5\n", "one 'Sum'"),
        ("k-a,1,-999\nk-b,2,-999\n", "--missing=-999"),
    ],
)
def test_rows_that_are_likely_no_data_get_a_warning(run, last, said):
    rows = "".join(f"k{i},{i % 9},{i % 9 * 3}.5\n" for i in range(99))
    Path("t.csv").write_text(f"key,x,y\n{rows}")
    assert "warning" not in run(f"{TRAIN} t.csv --quiet").err
    Path("t.csv").write_text(f"key,x,y\n{rows}{last}")
    assert said in run(f"{TRAIN} t.csv").err


def test_many_quoted_whole_numbers_are_not_classes_in_silence(run):
    records = [{"x": i, "calls": str(7 * i)} for i in range(60)]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert "--task regression if they are amounts" in run(f"{TRAIN} t.jsonl").err


def test_rules_from_the_metadata_of_format_2_become_the_columns_own(run, spelt):
    model = kerceptron.MLKRegressor().partial_fit(spelt, np.zeros(len(spelt)))
    pipeline = {"columns": state_of(model._model.schema)}
    note = {"targets": [4], "missing": ["-77"], "formats_met": ["%d.%m.%Y"], "keep_case": False}
    format_2._cell_rules(pipeline, note)
    depth, _, zone, day = schema_of(pipeline["columns"]).dense
    assert depth.format.standard(-77) is None
    assert zone.vocabulary.find("North.") == zone.vocabulary.find("north")
    assert day.format.standard("01.02.2023") == pd.Timestamp("2023-02-01")
    assert (set(note), note["target_formats"][0]["missing"]) == (
        {"targets", "target_formats"},
        ["-77"],
    )


def test_a_model_from_python_finds_its_categories_in_any_case_and_even_na(run, spelt):
    X = spelt[["zone"]]
    model = kerceptron.MLKRegressor().partial_fit(X, X["zone"].str.len().fillna(9))
    model.save("m.npz")
    Path("new.csv").write_text("zone\nNORTH\nNA\n?\n")
    wanted = model.predict(pd.DataFrame({"zone": ["north", "NA", None]}))
    assert_array_equal(predicted(run, "new.csv"), wanted)


def test_a_model_of_one_hot_inputs_takes_a_new_mark_on_resuming(run):
    folder = Path(__file__).parents[1] / "fixtures" / "v1" / "tables"
    Path("m.npz").write_bytes((folder / "command_regressor.model").read_bytes())
    run("train --model m.npz --resume --missing=-77", str(folder / "rows.csv"))
    model = kerceptron.load("m.npz")
    assert model.predict_one({"size": -77}) == model.predict_one({})


@pytest.mark.parametrize("different", [5, 30, 60])
def test_quoted_whole_numbers_are_not_codes_in_silence(run, different):
    records = [{"price": str(7 * (i % different)), "x": i % 7, "y": i / 3} for i in range(60)]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert "stored as text" in run(f"{TRAIN} t.jsonl").err
    assert "stored as text" not in run(f"{TRAIN} t.jsonl --categorical price").err


@pytest.mark.parametrize("value", ["checked", 2.5])
def test_a_key_of_one_record_is_named(run, waves, value):
    records = waves[:99].to_dict("records")
    records[40]["remarks"] = value
    Path("t.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert "'remarks' of t.jsonl has a value in only one row" in run(f"{TRAIN} t.jsonl").err
