"""One table gives one model, through every container and every file format."""

import functools
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import kerceptron
from kerceptron import MLKRegressor

TRAIN = "train --keep-order --budget 16 --model m.npz"


def random_table(seed):
    """Numbers, words, flags and times, each with gaps."""
    rng, rows = np.random.default_rng(seed), 150
    moments = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(10**8, size=rows), "s")
    columns = {
        "amount": rng.normal(0, 10.0 ** rng.integers(4), rows).round(3),
        "count": rng.integers(100, size=rows).astype(float),
        "word": rng.choice(["1Story", "5more", "grün", "a, b", 'say "so"'], rows).astype(object),
        "when": moments,
        "day": moments.floor("D")[::-1],
    }
    frame = pd.DataFrame({name: columns[name] for name in rng.permutation(list(columns)).tolist()})
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    return frame.assign(flag=rng.random(rows) < 0.5, y=rng.normal(size=rows).round(3))


def retimed(frame, change):
    return frame.assign(when=change(frame["when"]))


CONTAINERS = {
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "nullable": pd.DataFrame.convert_dtypes,
    "Arrow types": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "seconds": lambda frame: retimed(frame, lambda when: when.dt.as_unit("s")),
    "UTC": lambda frame: retimed(frame, lambda when: when.dt.tz_localize("UTC")),
    "ISO text": lambda frame: retimed(frame, lambda when: when.dt.strftime("%Y-%m-%dT%H:%M:%S")),
    "date objects": lambda frame: frame.assign(day=frame["day"].dt.date),
    "objects": lambda frame: frame.astype(object),
}


def titled(frame, path):
    title = "Sales by day\nExported on Monday\n\n# all shops\n"
    Path(path).write_text(title + frame.to_csv(index=False), "utf-8")


def sparse_records(frame, path):
    records = json.loads(frame.to_json(orient="records", date_format="iso"))
    lines = [{key: x for key, x in each.items() if x is not None} for each in records[1:]]
    Path(path).write_text("\n".join(map(json.dumps, [records[0], *lines])))


FILES = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed.csv": lambda frame, path: frame.to_csv(path),
    "packed.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", index=False, na_rep="NA"),
    "titled.csv": titled,
    "day_first.csv": lambda frame, path: frame.to_csv(
        path, index=False, date_format="%d/%m/%Y %H:%M:%S"
    ),
    "records.jsonl": sparse_records,
    "pandas.parquet": lambda frame, path: frame.rename_axis("row").to_parquet(path, index=True),
    "polars.parquet": lambda frame, path: pl.from_pandas(frame).write_parquet(path),
}


def learned(X, y):
    model = MLKRegressor(budget=16, random_state=0)
    model.predict_then_fit(X, y)
    return model


@functools.cache
def predictions_from_pandas(seed):
    X = random_table(seed)
    y = X.pop("y")
    return learned(X, y).predict(X)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_model(container, seed):
    X = random_table(seed)
    y = X.pop("y")
    wanted, model = predictions_from_pandas(seed), learned(container(X), y)
    assert_array_equal(model.predict(X), wanted)
    assert_array_equal(model.predict(container(X)), wanted)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_model(run, name, seed):
    X = random_table(seed)
    FILES[name](X, name)
    del X["y"]
    wanted = predictions_from_pandas(seed)
    run(f"{TRAIN} {name}")
    assert_array_equal(kerceptron.load("m.npz").predict(X), wanted)
    assert_array_equal(run(f"predict {name} --model m.npz").table["prediction"], wanted)


def test_nested_objects_become_columns(run):
    records = [{"flat": {"rooms": i % 5, "town": "ab"[i % 2]}, "rent": i / 7} for i in range(40)]
    Path("flats.jsonl").write_text("\n".join(map(json.dumps, records)))
    run(f"{TRAIN} flats.jsonl")
    assert list(kerceptron.load("m.npz").feature_names_in_) == ["flat.rooms", "flat.town"]


def test_row_names_and_a_text_id_are_left_out_unless_asked_for(run):
    rows = [f'"{i}" "id-{i}" {i % 7}.5 {i % 11}.25' for i in range(1, 61)]
    Path("r.txt").write_text('"customer" "x" "y"\n' + "\n".join(rows))
    assert "left out 'customer'" in run(f"{TRAIN} r.txt").err
    assert list(kerceptron.load("m.npz").feature_names_in_) == ["x"]
    run(f"{TRAIN} r.txt --categorical customer")
    assert list(kerceptron.load("m.npz").feature_names_in_) == ["customer", "x"]


def test_marks_and_date_formats_are_saved_with_the_model(run):
    rows = [f"0{1 + i % 9}/0{1 + i % 4}/2024,{i if i % 5 else 'none'},{i / 3}" for i in range(60)]
    Path("t.csv").write_text("day,x,y\n" + "\n".join(rows))
    run(f"{TRAIN} t.csv --missing none --date-format %d/%m/%Y")
    X = pd.read_csv("t.csv", na_values="none", parse_dates=["day"], dayfirst=True)[["day", "x"]]
    found = run("predict t.csv --model m.npz").table["prediction"]
    assert_array_equal(found, kerceptron.load("m.npz").predict(X))


def test_a_row_of_missing_values_gets_a_prediction_and_an_id_stays_one_cell(run, waves):
    run(f"{TRAIN} waves.csv")
    Path("new.csv").write_bytes(b'id,a,b\n"x\ry",1,1\n,,\nz,2,2\n')
    assert run("predict new.csv --model m.npz --id id").table["id"].fillna("").tolist() == [
        "x\ry",
        "",
        "z",
    ]


def test_a_wide_libsvm_file_stays_sparse_and_needs_no_labels_to_be_predicted(run):
    rows = [f"{1 + i % 2}:1 {3_000_000 + i % 9}:0.5" for i in range(200)]
    Path("wide").write_text("".join(f"{i % 2} {row}\n" for i, row in enumerate(rows)))
    Path("unlabelled").write_text("\n".join(rows))
    assert "kept sparse" in run(f"{TRAIN} wide").err
    assert run("predict unlabelled --model m.npz").table["prediction"].tolist() == [0, 1] * 100


def with_wrong_checksum(text):
    packed = gzip.compress(text)
    return packed[:-8] + bytes(4) + packed[-4:]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.arff", b"@relation a\n@attribute x numeric\n@data\n1\n", "ARFF"),
        ("a.txt", b"1 | price:0.2 size:3\n0 | price:0.5 size:1\n", "Vowpal Wabbit"),
        ("a.json", b'[{"x": 1, "y": 2}]', "JSON Lines"),
        ("a.csv.gz", with_wrong_checksum(b"x,y\n" + b"1,2.5\n" * 50), "damaged"),
        ("a.csv", b'x,y\n1,2.5\n"2,3.5\n' + b"1,2.5\n" * 50, "line 3: a quote"),
        ("long.csv", b"x,y\n1,2.5\n" + b"1" * 2_100_000 + b",2\n", "limit for a row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_and_damage_are_named(refused, name, content, message):
    Path(name).write_bytes(content)
    assert message in refused(TRAIN, name)
