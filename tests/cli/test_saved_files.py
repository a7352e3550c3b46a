"""Files as programs really write them."""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kerceptron

TRAIN, PREDICT = (
    "train --model m.npz --passes 1 --budget 16",
    "predict --model m.npz --output p.csv",
)
THREE = np.arange(90) % 3


def fitted(X):
    model = kerceptron.MLKRegressor(budget=16, max_iter=3, random_state=0).fit(X, 10.0 * THREE)
    model.save("m.npz")
    return model


@pytest.mark.parametrize(
    "values",
    [
        pd.period_range("2021-03", periods=3, freq="M"),
        pd.period_range("2021", periods=3, freq="Q"),
        pd.arrays.IntervalArray.from_breaks([0, 2.5, 6, 10]),
        pd.Categorical(np.float32([0.7, 1.1, 2.3])),
        pd.Categorical(pd.to_timedelta([1, 30, 3000], "min")),
        pd.date_range("2021-01-01", periods=3, freq="2917h", tz="America/New_York"),
    ],
    ids=["months", "quarters", "bins", "float32", "durations", "a zone"],
)
def test_a_parquet_file_is_predicted_as_its_frame_is(run, values):
    X = pd.DataFrame({"c": values[THREE]})
    X.to_parquet("rows.parquet")
    expected = fitted(X).predict(X)
    run(PREDICT, "rows.parquet")
    assert np.ptp(expected) > 1
    np.testing.assert_allclose(pd.read_csv("p.csv")["prediction"], expected)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_the_command_follows_the_clocks_of_a_file(run, name):
    times = pd.date_range("2022-02-01", periods=2400, freq="h", tz="Europe/Lisbon")
    frame = pd.DataFrame({"time": times, "y": times.hour + 0.5})
    frame.to_csv(name, index=False) if name.endswith("csv") else frame.to_parquet(name)
    run(TRAIN, name)
    model = kerceptron.load("m.npz")
    centres, spreads = model._model.scaler.scales
    hours = (centres + spreads * model.scale(frame[["time"]]))[:, 1] / 3600
    np.testing.assert_allclose(hours, times.hour, atol=1e-4)


def test_int96_times_keep_their_year(run):
    days = [datetime.datetime(year, 6, 1) for year in (1400, 2020, 9999)]
    table = pa.table({"day": [days[k] for k in THREE]})
    pq.write_table(table, "rows.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    fitted(table)
    run(f"{PREDICT} --id day", "rows.parquet")
    assert [day[:4] for day in pd.read_csv("p.csv")["day"][:3]] == ["1400", "2020", "9999"]


def test_a_damaged_parquet_page_is_refused(run):
    x = np.random.default_rng(0).random(90)
    plain = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"x": x}), "rows.parquet", write_page_checksum=True, **plain)
    content = Path("rows.parquet").read_bytes()
    Path("rows.parquet").write_bytes(content.replace(x[5].tobytes(), x[6].tobytes()))
    fitted(pd.DataFrame({"x": x}))
    assert "checksum" in run(PREDICT, "rows.parquet", status=1).err


@pytest.mark.parametrize("strays", [[0], [20], [20, 21], [20, 70], [89]])
@pytest.mark.parametrize("text_first", [False, True])
def test_stray_quotes_in_tab_separated_text_swallow_no_row(run, strays, text_first):
    texts = [f"note {k} of many" for k in range(90)]
    texts[strays[-1]] = 'a screen of 15"'
    texts[strays[0]] = '"she began'
    rows = [("label", "text"), *zip(np.array(["a", "b", "c"])[THREE], texts, strict=True)]
    Path("rows.tsv").write_text(
        "".join("\t".join(row[:: 1 - 2 * text_first]) + "\n" for row in rows)
    )
    run(f"{TRAIN} --target label", "rows.tsv")
    assert kerceptron.load("m.npz").n_samples_seen_ == 90


def test_a_quoted_text_of_several_lines_stays_one_cell_between_tabs(run):
    texts = [f'line {k}\n"and" more' if k % 2 else "short" for k in range(90)]
    pd.DataFrame({"y": THREE + 0.5, "text": texts}).to_csv("rows.tsv", sep="\t", index=False)
    run(f"{TRAIN} --target y", "rows.tsv")
    assert kerceptron.load("m.npz").n_samples_seen_ == 90


@pytest.mark.parametrize("form", ["10.0.{0}.{0}", "192.168.100.10{0}", "1.{0}.12", "62.01.{0}"])
def test_dotted_codes_are_categories(run, form):
    pd.DataFrame({"c": map(form.format, THREE), "y": THREE + 0.5}).to_csv("rows.csv", index=False)
    run(TRAIN, "rows.csv")
    assert kerceptron.load("m.npz").categories_ == {0: tuple(map(form.format, range(3)))}


@pytest.mark.parametrize("header", [["text"], []])
def test_one_column_of_sentences_is_predicted(run, header):
    texts = [f"the {k} item is {['small', 'very large', 'of no size'][k % 3]}" for k in range(90)]
    expected = fitted(pd.DataFrame({"text": texts})).predict(pd.DataFrame({"text": texts}))
    Path("rows.csv").write_text("\n".join(header + texts))
    run(PREDICT + " --no-header" * (not header), "rows.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv")["prediction"], expected)


def test_half_an_emoji_is_a_mark_for_a_lost_character(run):
    values = ["cut \ud83d", "whole \U0001f600", "a path\\ud83d"]
    lines = [json.dumps({"c": values[k], "y": k + 0.5}) for k in THREE]
    Path("rows.jsonl").write_text("\n".join(lines))
    run(TRAIN, "rows.jsonl")
    assert set(kerceptron.load("m.npz").categories_[0]) == {"cut \ufffd", *values[1:]}
