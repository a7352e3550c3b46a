"""Files that are wide, long, ragged or larger than memory, and quotes wherever a block ends."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

import kerceptron
from kerceptron._cli.readers import sources, table

TRAIN = "train --passes 1 --budget 16 --model m.npz"


def saved():
    return Path("m.npz").read_bytes()


def test_wide_records_give_the_model_of_the_table(run):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 80)).round(4)).add_prefix("x")
    frame.to_csv("wide.csv", index=False)
    frame.to_json("wide.jsonl", orient="records", lines=True)
    run(f"{TRAIN} wide.csv")
    wanted = saved()
    run(f"{TRAIN} wide.jsonl")
    assert saved() == wanted


def test_a_key_may_be_absent_from_whole_blocks(run, waves, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_BYTES", 4000)
    waves.insert(2, "late", waves["a"].where(waves.index > 999))
    waves.to_csv("table.csv", index=False)
    records = [row.dropna().to_dict() for _, row in waves.iterrows()]
    Path("records.jsonl").write_text("\n".join(map(json.dumps, records)))
    run(f"{TRAIN} table.csv")
    wanted = saved()
    run(f"{TRAIN} records.jsonl")
    assert saved() == wanted


@pytest.mark.parametrize("name", ["long.csv", "long.jsonl"])
def test_long_text_is_read(run, waves, name):
    frame = waves[:300].assign(note=[f"{i} " + "many words, " * 1500 for i in range(300)])
    frame.to_csv("long.csv", index=False)
    frame.to_json("long.jsonl", orient="records", lines=True)
    run(f"{TRAIN} {name} --target y --ignore note")
    assert kerceptron.load("m.npz").n_samples_seen_ == 300


@pytest.mark.parametrize("source", ["notes.csv", "-"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_quoted_lines_stay_in_their_cell_wherever_a_block_ends(
    run, waves, monkeypatch, source, ending
):
    run(f"{TRAIN} waves.csv")
    pieces = ["a\n# b", "\n#c,1,2\n", 'say ""\r\n"so"', "x, y", "\n\n", 'd, "e"', "f\n1,2,3\ng"]
    notes = np.random.default_rng(0).choice(pieces, 400).tolist()
    waves[:400].assign(note=notes).to_csv("notes.csv", index=False, lineterminator=ending)
    monkeypatch.setattr(sources, "PIECE_BYTES", 331)
    run(f"predict {source} --model m.npz --id note --output out.csv", stdin="notes.csv")
    with open("out.csv", newline="") as file:
        assert [row["note"].removeprefix("'") for row in csv.DictReader(file)] == notes


@pytest.mark.parametrize("filled", [0, 3, 1400])
def test_rows_may_leave_off_their_empty_last_cells(run, waves, filled):
    waves["extra"] = np.where(np.arange(len(waves)) % 1400 < filled, 0.5, np.nan)
    whole = waves.to_csv(index=False, lineterminator="\n")
    Path("whole.csv").write_text(whole)
    Path("short.csv").write_text(whole.replace(",\n", "\n"))
    run(f"{TRAIN} whole.csv --target y")
    wanted = saved()
    said = run(f"{TRAIN} short.csv --target y").err
    assert saved() == wanted
    assert said.count("count as empty") == (filled < 1400)


def test_a_cut_off_row_is_named_even_among_short_ones(run, waves):
    text = waves.assign(extra="").to_csv(index=False, lineterminator="\n").replace(",\n", "\n")
    Path("cut.csv").write_text(text[:-3])
    assert "may be cut off" in run(f"{TRAIN} cut.csv --target y").err


def test_a_shuffle_on_the_disk_gives_the_order_of_one_in_memory(monkeypatch):
    def order():
        tables = (pa.table({"row": rows}) for rows in np.split(np.arange(20_000), 200))
        return pa.concat_tables(table.shuffled(tables, 5))["row"].to_numpy()

    wanted = order()
    assert_array_equal(np.sort(wanted), np.arange(20_000))
    assert abs(np.corrcoef(wanted, np.arange(20_000))[0, 1]) < 0.03
    monkeypatch.setattr(table, "HELD_BYTES", 20_000)
    monkeypatch.setattr(table, "_BUCKET_BITS", 2)
    assert_array_equal(order(), wanted)


def test_a_parquet_file_keeps_its_names_and_either_nan_is_missing(run, waves):
    labels = np.where(waves["a"] > 1, -np.nan, waves["b"] > 0)
    pyarrow.parquet.write_table(pa.table({"n": waves["a"], "N": waves["b"], "y": labels}), "t")
    run(f"{TRAIN} t")
    model = kerceptron.load("m.npz")
    assert (list(model.feature_names_in_), list(model.classes_)) == (["n", "N"], [0, 1])


def test_a_bad_record_in_a_pipe_keeps_those_before_it(run, waves):
    records = [*map(json.dumps, waves[:80].to_dict("records")), '{"a": 1, "b']
    Path("cut.jsonl").write_text("\n".join(records))
    assert "line 81: it is not one whole" in run(f"{TRAIN} -", stdin="cut.jsonl", status=1).err
    assert kerceptron.load("m.npz.checkpoint").n_samples_seen_ == 80
