"""One reading for any number of rows, in any container, however they are cut into calls."""

import copy
import random
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import quick
from scipy import sparse

from kerceptron import MLKRegressor
from kerceptron._columns.kinds import Kind
from kerceptron._columns.schema import schema_of, state_of
from kerceptron._columns.sources import as_source
from kerceptron._columns.survey import first_schema

NUMBER, CATEGORY, TIME = Kind.NUMBER, Kind.CATEGORY, Kind.TIME


def fresh(X):
    return first_schema(as_source(X), False)


def streamed(parts, columns=None, position=0):
    """Each row's cells by its own columns, the kinds where they change, and the last columns."""
    columns, rows, kinds = columns or fresh(parts[0]), [], {}
    for part in parts:
        table = columns.read(part, "M", position + len(rows))
        table.commit(table.shape[0])
        for row in range(table.shape[0]):
            if row in table.changes:
                columns = table.changes[row]
                kinds[position + len(rows)] = columns.kinds
            entries = table.take_sparse(slice(row, row + 1))
            entries = [each.tolist() for each in entries[1:]] if entries else [[], []]
            rows.append((table.take(slice(row, row + 1), columns.count).tobytes(), entries))
    return rows, kinds, columns


def cut(X, size):
    return [X[start : start + size] for start in range(0, len(X), size)]


def dicts(values):
    return [{"c": value} for value in values]


def shop(rows):
    rng = np.random.default_rng(0)
    moments = pd.Timestamp("1969-12-01") + pd.to_timedelta(rng.integers(0, 10**13, rows), "us")
    frame = pd.DataFrame(
        {
            "at": moments.strftime("%Y-%m-%dT%H:%M:%S.%f"),
            "stamp": moments.tz_localize("Asia/Tokyo"),
            "user": [f"u{i}" for i in rng.integers(0, 500, rows)],
            "price": [f"{x:.2f}" for x in rng.uniform(1, 9, rows)],
            "count": rng.integers(0, 9, rows),
            "x": rng.normal(size=rows).astype(np.float32),
            "late": [None] * 70 + ["NA", "red", "NA"] + ["blue"] * (rows - 73),
        }
    )
    frame.loc[::7, ["at", "user", "x"]] = None
    return frame


@pytest.mark.parametrize("size", [1, 16, 200])
@pytest.mark.parametrize("container", ["pandas", "polars", "dicts"])
def test_neither_the_cut_nor_the_container_changes_a_cell(container, size):
    frame = shop(1100)
    X = {"pandas": frame, "polars": pl.from_pandas(frame), "dicts": frame.to_dict("records")}
    *whole, columns = streamed([frame])
    *parts, last = streamed(cut(X[container], size))
    assert parts == whole
    assert state_of(last) == state_of(columns)
    assert columns.kinds == (TIME, TIME, CATEGORY, NUMBER, NUMBER, NUMBER, CATEGORY)


@pytest.mark.parametrize("size", [1, 3, 2000])
@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ([f"{i}.5" for i in range(20)], {0: CATEGORY, 10: NUMBER}),
        (["1.5", "2", "", "3"], {0: CATEGORY, 2: NUMBER}),
        ([None, 1, 2, 1, "A7", 3], {1: NUMBER, 4: CATEGORY}),
        (["1.5", "", "2", "x", "3"], {0: CATEGORY, 1: NUMBER, 3: CATEGORY}),
        (["2024-01-01", "2024-01-02", "soon"], {0: TIME, 2: CATEGORY}),
        ([1] * 1023 + ["x"], {0: NUMBER, 1023: CATEGORY}),
        (["1.5"] * 1024 + ["", "2.5"], {0: CATEGORY}),
        ([None] * 1100 + ["1", "2.5"], {1100: CATEGORY, 1101: NUMBER}),
    ],
)
def test_a_kind_changes_at_the_row_that_decides_it(values, kinds, size):
    _, found, _ = streamed(cut(dicts(values), size))
    assert found == {row: (kind,) for row, kind in kinds.items()}


MIXTURES = [
    [1, 2, 0, True, 2.0, 0.5, 2**60, 2**60 + 1],
    ["1", "01", " 3", "1.5", "-0", "08:30", "", "NA", None],
    ["2024-01-01", np.datetime64("2024-01-01"), "01/02/2024", "13/02/2024"],
    ["a", "1.5%", *(f"{i}%" for i in range(12))],
]


@pytest.mark.parametrize("seed", range(4))
def test_any_mixture_of_values_is_read_alike_by_rows_and_by_columns(seed):
    def outcome(parts):
        try:
            *found, columns = streamed(parts)
        except ValueError:
            return None
        return found, state_of(columns)

    rng = random.Random(seed)
    for _ in range(100):
        pool = [value for mixture in rng.sample(MIXTURES, 2) for value in mixture]
        X = dicts(rng.choices(rng.sample(pool, 6), k=20))
        assert outcome(cut(X, 1)) == outcome([as_source(X)]), X


@pytest.mark.parametrize("values", [[1] * 1024 + ["x"], [1, 2.5, "x"]])
def test_a_word_is_refused_by_its_cell_once_numbers_are_final(values):
    with pytest.raises(ValueError, match=f"'c'.*'x' at row {len(values) - 1}"):
        streamed([dicts(values)])


@pytest.mark.parametrize(
    "values",
    [["1.5", "2", "2", "1.5", None], [3, None, 2, 3, "x"], ["2024-01-01", "2024-01-02", "soon"]],
)
def test_kept_rows_are_recoded_as_the_new_kind_reads_them(values):
    X = dicts(values)
    table = fresh(X).read(X, "M", 0)
    table.commit(len(X))
    old, new = table.changes[0], table.changes[len(X) - 1]
    found = new.recoded(old, table.take(slice(len(X) - 1)))
    np.testing.assert_array_equal(found, new.read(X[:-1], "M").values)


@pytest.mark.parametrize("rows", [2, 2000])
def test_a_failed_call_leaves_the_columns_as_they_were(rows):
    *_, columns = streamed([[{"c": "1.5", "n": 1, "x": 0.5}]])
    before = copy.deepcopy(state_of(columns))
    X = [{"c": f"{i}.25", "n": i, "x": 1.0} for i in range(rows)]
    with pytest.raises(ValueError, match=f"row {rows}, column 'x'"):
        columns.read([*X, {"x": np.inf}], "M", 1)
    assert state_of(columns) == before
    table = columns.read(X, "M", 1)
    assert state_of(columns) == before
    table.commit(1)
    assert state_of(columns) == state_of(streamed([[{"c": "1.5", "n": 1, "x": 0.5}, X[0]]])[2])


def test_a_state_goes_on_as_its_columns_do():
    X = dicts(f"{i}.5" for i in range(20))
    *_, columns = streamed([X[:5]])
    restored = schema_of(state_of(columns))
    assert streamed([X[5:]], restored, 5)[:2] == streamed([X[5:]], columns, 5)[:2]


def test_a_state_for_others_holds_only_the_kept_values():
    X = pd.DataFrame({"mail": pd.Categorical(["ann", "bob", "eve"]), "pin": [4711, 4712, 4713]})
    state = state_of(streamed([X])[2], {0: np.array([1])})
    assert not any(word in repr(state) for word in ("ann", "eve", "471"))
    assert schema_of(state).vocabularies[0].find("bob") == 1


def test_a_cell_has_the_same_fraction_before_and_after_it_has_a_code():
    *_, columns = streamed([dicts(["a"])])
    fraction = (zlib.crc32(b"7") % 2**28 + 7 / 8) / 2**28  # its tag, and its lot
    for position, code in [(None, -1), (1, 1), (None, 1)]:
        for form in (7, 7.0, "7"):
            table = columns.read({"c": form}, "M", position, is_one=True)
            table.commit(1)
            assert table.values[0, 0] == code + fraction


def words(rows):
    rng = np.random.default_rng(0)
    return [{f"w{j}": 1.0 for j in rng.choice(400, 6)} | {"town": f"t{i % 3}"} for i in range(rows)]


@pytest.mark.parametrize("size", [2, 100])
def test_dicts_with_keys_of_their_own_are_read_as_one_by_one(size):
    X = words(300)
    start = lambda: first_schema(as_source(X), False)  # noqa: E731
    assert streamed(cut(X, size), start())[:2] == streamed(cut(X, 1), start())[:2]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_list_of_dicts_gives_the_model_of_its_frame(method):
    frame = shop(100).drop(columns="price")
    y, rows = frame["count"].to_numpy(), frame.to_dict("records")
    found, wanted = (getattr(quick(MLKRegressor), method)(X, y) for X in (rows, frame))
    np.testing.assert_array_equal(found.predict(rows), wanted.predict(frame))


def test_fit_learns_dicts_with_keys_of_their_own():
    X = words(600)
    y = [row["town"] == "t1" for row in X]
    assert MLKRegressor(random_state=0, budget=16).fit(X, y).score(X, y) > 0.9


def test_a_few_sparse_rows_are_read_as_many_are():
    X = sparse.random_array((100, 500), density=0.02, format="csr", rng=0)
    X.data[::5] = 0
    columns = fresh(X)
    few, many = columns.read(X[3:9], "M"), columns.read(X, "M")
    np.testing.assert_equal(few.take_sparse(slice(1, 4)), many.take_sparse(slice(4, 7)))


def test_long_ids_become_categories_when_two_are_one_float():
    _, kinds, columns = streamed(cut(dicts([2**60, 2**60, 2**60 + 1, 2**60 + 2]), 1))
    assert kinds == {0: (NUMBER,), 2: (CATEGORY,)}
    assert columns.categories == {0: (2**60, 2**60 + 1, 2**60 + 2)}


def counts():
    """Small values, and from row 20 on large ones in more columns than can be scaled."""
    rng = np.random.default_rng(0)
    X = rng.integers(1, 10, (200, 400)) * (rng.random((200, 400)) < 0.05)
    X[20:] *= np.where(rng.random((180, 400)) < 0.1, 1000, 1)
    return X


@pytest.mark.parametrize("size", [1, 7])
def test_a_sparse_column_is_dense_from_its_first_large_value_on(size):
    X = counts()
    matrix = sparse.csr_array(X)
    rows, kinds, columns = streamed([matrix[start : start + size] for start in range(0, 200, size)])
    assert (rows, kinds) == streamed([matrix])[:2]
    first_large = list(dict.fromkeys(np.nonzero(X > 100)[1].tolist()))
    assert columns.sparse_indices == first_large[:128]
    assert schema_of(state_of(columns)).sparse_indices == first_large[:128]
    assert columns.n_features == 400
    for wanted, (cells, (indices, values)) in zip(X, rows, strict=True):
        found, dense = np.zeros(400), np.frombuffer(cells)
        found[first_large[: len(dense)]] = dense
        found[indices] += values
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("size", [1, 100])
def test_a_sparse_key_is_dense_from_its_first_large_value_on(size):
    X = words(300)
    for row, price in [(150, 3), (160, "unknown"), (200, 900), (201, 0), (250, 4)]:
        X[row]["price"] = price
    rows, kinds, columns = streamed(cut(X, size), fresh(X))
    assert (rows, kinds) == streamed([X])[:2]
    assert (max(kinds), columns.names[-1]) == (200, "price")
    prices = [np.frombuffer(rows[row][0])[-1] for row in (200, 201, 202, 250)]
    np.testing.assert_array_equal(prices, [900, 0, np.nan, 4])


@pytest.mark.parametrize("as_dicts", [False, True])
def test_fit_scales_the_large_numbers_among_sparse_columns(as_dicts):
    X = sparse.random_array((1000, 300), density=0.02, rng=0).toarray()
    y = np.random.default_rng(0).normal(size=1000)
    X[100:, 7] = 5000 + 100 * y[100:]
    rows = [{j: row[j] for j in np.flatnonzero(row).tolist()} for row in X]
    X = rows if as_dicts else sparse.csr_array(X)
    model = MLKRegressor(random_state=0, budget=16).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.8
