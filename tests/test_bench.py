"""The benchmarks' loader, protocols and kept results, on small files of our own."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import brier_score_loss, root_mean_squared_error

from bench import MissingDataError, datasets, fresh_sets, ranking, report, tables
from bench.__main__ import STUDIES
from bench.peers import history, results

ROOT = Path(__file__).parents[1]


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "PAGE", tmp_path / "RESULTS.md")
    monkeypatch.setattr(report, "stand_ins", set())
    report.PAGE.write_text("Method.\n<!-- bench:speed -->\n" + "stale\n" * 200 + "<!-- /bench -->")
    return report.PAGE


def test_a_study_without_its_data_is_named_and_changes_no_result():
    before = report.PAGE.read_bytes()
    command = [sys.executable, "-m", "bench", "one_pass"]
    done = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True)
    assert "one_pass: needs letter.csv.gz" in done.stdout.split("Skipped")[1]
    assert report.PAGE.read_bytes() == before


def test_a_table_replaces_its_block_and_says_where_and_on_what_it_was_measured(page):
    X, labels = tables.read_or_generate(None, "letter")
    report.publish("speed", "fresh")
    assert (X.shape[1], len(set(labels))) == (16, 26)
    stamp = f"Measured on {report.processor()}. Generated rows stood in for letter."
    assert page.read_text() == f"Method.\n<!-- bench:speed -->\nfresh\n\n{stamp}\n<!-- /bench -->"
    with pytest.raises(LookupError, match="bench:size"):
        report.publish("size", "fresh")


def test_a_ratio_is_to_the_best_peer_of_each_set(page):
    errors = {"won": [0.08, 0.18, 0.38], "lost": [0.78, 0.98, 0.08]}
    ranking.publish_errors("speed", "Table", ["A", "B"], errors)
    text = page.read_text()
    assert "| won | **0.080** | 0.180 | 0.380 | 0.50 |" in text
    assert "each table | 2.00 |" in text
    assert "| The worst table, lost | 8.00 |" in text
    assert "| Tables won | 1 of 2 |" in text


def test_every_study_is_run_and_described_and_every_block_has_a_study():
    sources = {path.stem: path.read_text("utf-8") for path in (ROOT / "bench").glob("*.py")}
    studies = {name for name, text in sources.items() if "\ndef run(" in text}
    text = report.PAGE.read_text("utf-8")
    assert {name for names in STUDIES.values() for name in names} == studies
    assert set(re.findall(r"Study:\s`(\w+)`", text)) == studies
    written = re.findall(r'(?:publish\w*|compare)\("(\w+)"', "".join(sources.values()))
    assert sorted(re.findall(r"<!-- bench:(\w+) -->", text)) == sorted(written)


def test_the_results_say_where_every_set_comes_from():
    credits = "".join(re.findall(r"^\|.*[A-Z].*", report.PAGE.read_text("utf-8"), re.MULTILINE))
    names = [*datasets.TABLES, *datasets.STREAMS, *datasets.SPARSE]
    folder = credits.partition("Files in `DIR`")[2]
    assert [name for name in names if name not in folder] == []
    assert [
        x for x in fresh_sets.SOURCES.values() if f"{x.package}, `{x.item}`" not in credits
    ] == []


def test_a_peers_history_holds_only_the_labels_of_earlier_blocks():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"shop": rng.choice(["a", "b", "c"], 800)}), rng.normal(size=800)
    known = history.key_statistics(datasets.Dataset("sales", X, y, classifies=False))
    assert known[:10].isna().all(axis=None)
    row, block_start = 507, 500
    earlier = y[:block_start][X["shop"][:block_start] == X["shop"][row]]
    recent = pd.Series(earlier).ewm(halflife=history.RECENT_ROWS).mean().iloc[-1]
    assert known.iloc[row, 3] == y[block_start - 1]
    assert known.iloc[row, 4:].tolist() == pytest.approx(
        [len(earlier), earlier.mean(), recent, earlier[-1]]
    )


def test_a_table_keeps_its_text_and_gaps_and_its_rows_stay_with_their_targets(tmp_path):
    (tmp_path / "tables").mkdir()
    frame = pd.DataFrame({"id": range(50), "town": ["a", None] * 25, "target": range(50)})
    frame.to_csv(tmp_path / "tables" / "insurance.csv.gz", index=False)
    splits = list(datasets.splits(datasets.load(tmp_path, "insurance")))
    assert len(splits) == 3
    for split in splits:
        assert list(split.X_train) == ["id", "town"]
        assert split.X_train["id"].tolist() == split.y_train.tolist()
        assert (split.X_test["town"].isna() == split.y_test % 2).all()
        assert len(split.y_train) == 40
        assert sorted([*split.y_train, *split.y_test]) == list(range(50))
    with pytest.raises(MissingDataError, match="tables/pol"):
        datasets.load(tmp_path, "pol")


def test_the_errors_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    chances = rng.random(200)
    y = rng.integers(2, size=200)
    brier = datasets.error(np.column_stack([1 - chances, chances]), y, y, classifies=True)
    assert brier**2 == pytest.approx(2 * brier_score_loss(y, chances))  # it counts both classes
    rmse = datasets.error(chances[:, None], y, y, classifies=False)
    assert rmse == pytest.approx(root_mean_squared_error(y, chances) / y.std())


def test_a_peer_is_run_once_and_then_needs_no_data(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "FILE", tmp_path / "results.csv")
    (tmp_path / "sparse").mkdir()
    y = np.arange(100) % 2
    with gzip.open(tmp_path / "sparse" / "w8a.libsvm.gz", "wb") as file:
        dump_svmlight_file(np.eye(2)[y], y, file, zero_based=False)
    measured = results.get(tmp_path, "linear_svc", "w8a")
    assert measured.error == 0
    assert results.get(None, "linear_svc", "w8a") == measured
    with pytest.raises(MissingDataError):
        results.measure(None, "linear_svc", "w8a")
