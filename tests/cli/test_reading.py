"""The same table, written in the ways that people write it, gives the same model."""

import csv
import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import dump_svmlight_file

import kerceptron
from kerceptron._cli.readers import sources

TRAIN = "train --passes 1 --model m.npz"


def learned():
    """The last layer's coefficients, which depend on every cell and on the order of the rows."""
    return kerceptron.load("m.npz").network_.parameters(-1).coefficients


def text(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def write_parquet(frame, name):
    frame.to_parquet(name, index=False)


def with_lines(frame, *extra):
    lines = text(frame).splitlines()
    return "\n".join([*lines[:9], *extra, *lines[9:], *extra])


def aligned(frame):
    quoted = text(frame, na_rep="?", quoting=csv.QUOTE_NONNUMERIC)
    return quoted.replace(",", "   ").replace("\n", "\n  ")


def grouped(frame, mark):
    return frame.assign(price=[f"{price:,}".replace(",", mark) for price in frame["price"]])


SPELLINGS = {
    "tabs": (lambda f: text(f, sep="\t"), ""),
    "semicolons": (lambda f: text(f, sep=";"), ""),
    "bars": (lambda f: text(f, sep="|"), ""),
    "colons": (lambda f: text(f, sep=":"), "--separator :"),
    "aligned": (aligned, ""),
    "quoted": (lambda f: text(f, quoting=csv.QUOTE_ALL), ""),
    "spaces before quotes": (lambda f: text(f, quoting=csv.QUOTE_ALL).replace(",", ", "), ""),
    "a separator beyond ASCII": (lambda f: text(f).replace(",", "¦"), "--separator ¦"),
    "comments": (lambda f: with_lines(f, "# checked, twice", "#end"), ""),
    "old Mac endings": (lambda f: text(f).replace("\n", "\r"), ""),
    "some last separators": (lambda f: text(f).replace("fast\n", "fast,,\n", 9), ""),
    "byte-order mark": (lambda f: "\ufeff" + text(f), ""),
    "CRLF": (lambda f: text(f).replace("\n", "\r\n"), ""),
    "mixed endings": (lambda f: text(f).replace("\n", "\r\n", 50), ""),
    "full stops and spaces": (
        lambda f: text(f).replace("Oslo", "Oslo.", 5).replace("Le Mans", "Le  Mans", 5),
        "",
    ),
    "blank rows": (lambda f: "\n\n" + with_lines(f, "", "   ", ",,,,"), ""),
    "padding": (lambda f: text(f, na_rep="NA").replace(",", " , "), ""),
    "last separator": (lambda f: text(f).replace("\n", ",\n"), ""),
    "title": (lambda f: "Homes sold, 2024\n\n" + text(f), ""),
    "padded title": (lambda f: "Homes,,,,\n,,,,\n" + text(f), ""),
    "wide title": (lambda f: "a,b,c,d,e\n" + text(f), "--skip 1"),
    "capitals": (lambda f: text(f, na_rep="n/a").upper(), "--target sold"),
    "some capitals": (lambda f: text(f).replace("Oslo", "OSLO", 5).replace("slow", "Slow", 5), ""),
    "no header": (lambda f: text(f, header=False), ""),
    "numbered header": (lambda f: text(f.set_axis(range(5), axis=1)), ""),
    "question mark": (lambda f: text(f, na_rep="?"), ""),
    "own word for missing": (lambda f: text(f, na_rep="Unknown"), "--missing unknown"),
    "own number for missing": (lambda f: text(f, na_rep="-999.0"), "--missing=-999"),
    "decimal commas": (lambda f: text(f, sep=";", decimal=","), "--decimal-comma"),
    "bare decimal commas": (
        lambda f: text(f, sep=";", decimal=",", header=False),
        "--decimal-comma",
    ),
    "thousands": (lambda f: text(grouped(f, ",")), "--thousands ,"),
    "German": (
        lambda f: text(grouped(f, "."), sep=";", decimal=","),
        "--decimal-comma --thousands .",
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_other_spellings_give_the_same_model(run, homes, name):
    run(TRAIN, "homes.csv")
    clean = learned()
    write, flags = SPELLINGS[name]
    Path("other.txt").write_bytes(write(homes).encode())
    run(f"{TRAIN} other.txt {flags}")
    assert_array_equal(learned(), clean)


@pytest.mark.parametrize(
    ("name", "write", "flags"),
    [
        ("h.csv.gz", lambda f, name: f.to_csv(name, index=False), ""),
        ("it's [1]*.csv", lambda f, name: f.to_csv(name, index=False), ""),
        ("h.parquet", write_parquet, ""),
        ("indexed", lambda f, name: write_parquet(f.assign(__index_level_0__=f.index), name), ""),
        ("h.csv", lambda f, n: f.to_csv(n, index=False, encoding="latin-1"), "--encoding latin-1"),
        ("h.csv.gz", lambda f, n: f.to_csv(n, index=False, encoding="cp850"), "--encoding cp850"),
        ("h.csv", lambda f, n: f.to_csv(n, index=False, encoding="utf-16"), "--encoding utf-16"),
    ],
)
def test_other_files_give_the_same_model(run, homes, name, write, flags):
    run(TRAIN, "homes.csv")
    clean = learned()
    write(homes, name)
    run(f"{TRAIN} {flags}", name)
    assert_array_equal(learned(), clean)


@pytest.mark.parametrize("gaps", [0, 30])
def test_the_model_is_the_one_that_python_learns_from_the_frame(run, homes, gaps):
    homes.iloc[:gaps, 0] = None
    homes.to_csv("homes.csv", index=False)
    run(f"{TRAIN} homes.csv --keep-order --seed 3")
    model = kerceptron.MLKClassifier(random_state=3)
    model.partial_fit(homes.drop(columns="sold"), homes["sold"])
    assert_array_equal(learned(), model.network_.parameters(-1).coefficients)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_wide_table_is_read_exactly(run, kind):
    X = np.random.default_rng(0).normal(size=(80, 71)).round(3)
    X[3, 60] = np.nan
    frame = pd.DataFrame(X).add_prefix("x")
    frame.to_csv("wide.csv", index=False, na_rep="?")
    write_parquet(frame, "wide.parquet")
    run(f"{TRAIN} wide.{kind} --keep-order")
    model = kerceptron.MLKRegressor(random_state=0).partial_fit(X[:, :-1], X[:, -1])
    assert_array_equal(learned(), model.network_.parameters(-1).coefficients)


def test_standard_input_in_many_blocks_gives_the_model_of_the_file(run, homes, monkeypatch):
    homes["town"] = homes["town"].replace("Le Mans", 'Le "Vieux"\nMans')
    homes.to_csv("homes.csv", index=False)
    run(f"{TRAIN} homes.csv --keep-order")
    whole = learned()
    monkeypatch.setattr(sources, "PIECE_BYTES", 700)
    run(f"{TRAIN} -", stdin="homes.csv")
    assert_array_equal(learned(), whole)


@pytest.mark.parametrize("source", ["windows.csv", "-"])
def test_a_windows_code_page_with_mixed_endings(run, homes, monkeypatch, source):
    monkeypatch.setattr(sources, "PIECE_BYTES", 700)
    written = text(homes).replace("Oslo", "L’Haÿ").replace("\n", "\r\n", 100)
    Path("windows.csv").write_bytes(written.encode("cp1252"))
    run(f"{TRAIN} {source} --encoding windows-1252", stdin="windows.csv")
    model = kerceptron.load("m.npz")
    assert (model.n_samples_seen_, {*model.categories_[0]}) == (200, {"L’Haÿ", "Le Mans", "Zürich"})


def test_a_stream_learns_late_classes_and_counts_rows_across_blocks(run, homes, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_BYTES", 700)
    homes.loc[150, ["town", "sold"]] = "Rome", "never"
    homes.to_csv("late.csv", index=False)
    run(f"{TRAIN} -", stdin="late.csv")
    assert "Rome" not in kerceptron.load("m.npz").categories_[0]  # one row is too few to save
    assert list(kerceptron.load("m.npz").classes_) == ["fast", "never", "slow"]
    Path("late.csv").write_text(text(homes) + "Oslo,big,1,1,fast\n", "utf-8")
    assert "row 201, column 'area'" in run(f"{TRAIN} -", stdin="late.csv", status=1).err


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_gives_the_model_of_the_dense_rows(run, zero_based):
    rng = np.random.default_rng(0)
    X = rng.integers(-8, 8, (120, 5)) / 4 * (rng.random((120, 5)) < 0.6)
    y = np.where(X[:, 1] > 0, 1, -1)
    dump_svmlight_file(X, y, "sparse", zero_based=zero_based)
    Path("sparse.gz").write_bytes(gzip.compress(Path("sparse").read_bytes()))
    model = kerceptron.MLKClassifier(random_state=0)
    model.predict_then_fit(X, y)
    Path("windows").write_text(Path("sparse").read_text(), "utf-8-sig", newline="\r\n")
    for name in "sparse", "sparse.gz", "windows", "-":
        run(f"{TRAIN} {name} --keep-order", stdin="sparse")
        assert_array_equal(learned(), model.network_.parameters(-1).coefficients)

    X[:, [0, -1]] = 0  # so this file shows neither its first index nor its width
    dump_svmlight_file(X, y, "narrow", zero_based=zero_based)
    predicted = run("predict narrow --model m.npz --probabilities").table
    assert_array_equal(predicted.iloc[:, 1:], model.predict_proba(X))


def with_cell(frame, column, cell, row=4):
    frame = frame.astype({column: object})
    frame.loc[row, column] = cell
    return text(frame)


MISTAKES = {
    "decimal commas": (lambda f: text(f, sep=";", decimal=","), "'area'.*--decimal-comma"),
    "thousands": (lambda f: text(grouped(f, ",")), "'price'.*--thousands ,"),
    "a doubtful comma": (lambda f: with_cell(f, "price", "1,234"), "--decimal-comma or --thou"),
    "a word": (lambda f: with_cell(f, "area", "big"), "row 5, column 'area': 'big'.*--missing"),
    "mostly words": (lambda f: text(f.assign(area=["none"] * 197 + [1, 2, 3])), "'none'"),
    "a row of totals": (lambda f: with_cell(f, "area", "Total"), "sums up the others"),
    "infinity": (lambda f: with_cell(f, "area", "inf"), "row 5, column 'area'.*finite"),
    "too large": (lambda f: with_cell(f, "area", "1e200"), r"row 5, column 'area'.*1e\+150"),
    "grouping points": (lambda f: with_cell(f, "price", "1.234.567"), "--thousands \\."),
    "wide digits": (lambda f: text(f.assign(area="７．４")), "'area'.*plain"),
    "a second header": (lambda f: text(f) + text(f), "row 201.*header is repeated"),
    "a late last column": (lambda f: "1.5,2.5,\n" * 300 + "1.5,2.5,7\n", "line 301: .*2 cells"),
    "an open quote": (lambda f: with_lines(f, 'Oslo,1,1,1,"fast'), "quote|row 9"),
    "a quote that a later one closes": (
        lambda f: with_lines(f, '"Oslo,1,1,1,fast', "Oslo,1,1,1,fast", '"Oslo",1,1,1,fast'),
        "line 10: a quote",
    ),
    "LIBSVM with words": (lambda f: "cat 1:1 2:3\ndog 1:2 2:1\n", "one number for a label"),
    "LIBSVM with label lists": (lambda f: "1,2 1:2\n0,1 2:3\n", "one number for a label"),
    "doubtful dates": (lambda f: text(f.assign(area="01/03/2024")), "'area'.*--date-format"),
    "a day that no month has": (
        lambda f: with_cell(f.assign(area="13/02/2024 10:30"), "area", "31/02/2024 10:30"),
        "row 5, column 'area'.*not a date",
    ),
    "an hour that no day has": (
        lambda f: with_cell(f.assign(area="13/02/2024 10:30"), "area", "13/02/2024 10:75"),
        "row 5, column 'area'.*not a date",
    ),
    "two records on a line": (lambda f: '{"a": 1, "b": 2}\n{"a": 1}, {"a": 2}\n', "line 2: "),
    "a record on two lines": (lambda f: '{"a": 1, "b": 2}\n{"a": 1\n"b": 2}\n', "line 2: "),
    "a short last row": (lambda f: text(f) + "Oslo,1\n", "line 202: .*5 cells.*cut off"),
    "a long row": (lambda f: with_lines(f, "Oslo,1,1,1,fast,1"), "line 10: .*5 cells"),
    "a long header": (lambda f: "a,b," + text(f), "header has 7 names"),
    "one column": (lambda f: text(f.drop(columns="town"), sep="^"), "--separator"),
    "nothing": (lambda f: "\n", "is empty"),
    "only a header": (lambda f: text(f[:0]), "no rows"),
    "no targets": (lambda f: text(f.assign(sold="?")), "'sold' has no values"),
    "bad LIBSVM": (lambda f: "1 1:2\n1 1:x\n", "as LIBSVM"),
    "huge LIBSVM": (lambda f: "1 1:2\n0 9999999999:1\n", "limit for an index"),
    "too many columns": (lambda f: ("1.5," * 10_001 + "1\n") * 3, "limit is 10,000"),
    "only an id": (
        lambda f: "x,y\n" + "".join(f"n{i},1\n" for i in range(1001)),
        "no column.*--categorical",
    ),
    "too many classes": (
        lambda f: "x,y\n" + "".join(f"1,n{i}\n" for i in range(1001)),
        "1,000.*--target",
    ),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_bad_file_gets_one_line_that_names_the_cause(refused, homes, earlier, name):
    write, message = MISTAKES[name]
    Path("bad.csv").write_bytes(write(homes).encode())
    assert re.search(message, refused(TRAIN, "bad.csv"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("latin.csv", "a,b\né,1\n".encode("latin-1"), "--encoding"),
        ("cut.csv.gz", gzip.compress(b"1,2\n" * 9999)[:-20], "cannot unpack"),
        ("cut.parquet", b"PAR1 and no more", "cannot read cut.parquet"),
    ],
    ids=["latin", "gzip", "parquet"],
)
def test_a_damaged_file_is_refused(refused, name, content, message):
    Path(name).write_bytes(content)
    assert message in refused(TRAIN, name)


def test_a_point_among_decimal_commas_is_refused(refused):
    Path("mixed.csv").write_text("x;y\n" + "1,5;2,5\n" * 6000 + "1.234;2,5\n")
    assert "row 6001, column 'x'" in refused(f"{TRAIN} mixed.csv --decimal-comma")


def test_numbers_that_start_below_the_sample_do_not_become_categories(refused):
    Path("late.csv").write_text("x,y\n" + "unknown,0.5\n" * 6000 + "1,0.5\n2,0.5\n")
    assert "'unknown' is not a number" in refused(TRAIN, "late.csv")


@pytest.mark.parametrize(
    "values",
    [
        ["1.5 years", "12 months"],
        ["<5", "<10"],
        ["USD3.50", "EUR4.10"],
        ["1/7", "2/7"],
        ["0", "1", "unknown", "refused", "none"],
    ],
)
def test_amounts_among_words_are_never_categories_in_silence(run, homes, values):
    homes.assign(area=np.resize(values, 200)).to_csv("wordy.csv", index=False)
    said = run(f"{TRAIN} wordy.csv --quiet").err
    assert "'area' of wordy.csv is read as categories" in said
    assert "'town'" not in said
    assert "warning" not in run(f"{TRAIN} wordy.csv --categorical area --quiet").err


def test_a_class_of_one_row_gets_a_warning(run, homes):
    Path("slip.csv").write_text(with_cell(homes, "sold", "fsat"), "utf-8")
    assert "only one row has the class 'fsat'" in run(TRAIN, "slip.csv").err


def test_categories_and_classes_come_from_the_whole_of_a_sorted_file(run):
    Path("sorted.csv").write_text("x,y\n" + "early,0\n" * 6000 + "late,1\n" * 10)
    run(TRAIN, "sorted.csv")
    model = kerceptron.load("m.npz")
    assert model.categories_ == {0: ("early", "late")}
    assert model.classes_.tolist() == [0, 1]


def test_flags_keep_codes_and_cases_apart(run):
    Path("codes.csv").write_text("zip,letter\n" + "0150,a\n8001,A\n" * 10)
    assert "--keep-case" in run(TRAIN, "codes.csv").err
    run(f"{TRAIN} codes.csv --keep-case --categorical zip")
    model = kerceptron.load("m.npz")
    assert model.categories_ == {0: ("0150", "8001")}
    assert model.classes_.tolist() == ["A", "a"]


def test_names_and_marks_stay_text(run, homes):
    name, mark = 'a\'); DROP TABLE "t"; --', "it's {gone}"
    homes.rename(columns={"area": name}).to_csv("odd.csv", index=False, na_rep=mark)
    run(TRAIN, "odd.csv", "--missing", mark)
    assert kerceptron.load("m.npz").feature_names_in_[1] == name
