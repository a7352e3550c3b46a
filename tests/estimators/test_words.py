"""Columns of words, from raw text to files and graphs."""

import itertools
import pickle
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerceptron
from kerceptron import MLKClassifier, MLKRegressor, RBFRegressor
from kerceptron._columns.kinds import Kind
from kerceptron._columns.schema import state_of
from kerceptron._columns.words import LONGEST, split

# The rule as docs/columns.md gives it.
ALONE = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\u2600-\u27bf\U0001f300-\U0001faff"
WORD = rf"[{ALONE}]|(?:(?![{ALONE}])[\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+"
FILLER = np.array([a + b + c for a in "bdgkl" for b in "aeiou" for c in "mnprstvz"])
both_ways = pytest.mark.parametrize("way", ["fit", "partial_fit"])


def words_of(text):
    return re.findall(WORD, unicodedata.normalize("NFKC", text).casefold())


def reviews(rows, seed=0, marks=("awful", "superb")):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, rows)
    said = [" ".join(rng.permutation([*rng.choice(FILLER, 5), marks[label]])) for label in y]
    return pd.DataFrame({"said": said, "size": rng.normal(size=rows)}), y


def jobs(rows, seed=0):
    """Pay follows each of a title's words, the title itself, and a curve in the years."""
    rng = np.random.default_rng(seed)
    level, role = rng.integers(0, 8, rows), rng.integers(0, 12, rows)
    own = np.random.default_rng(99).normal(size=(8, 12))
    years = rng.uniform(0, 4e4, rows)
    titles = [f"{FILLER[a]} {FILLER[100 + b]}" for a, b in zip(level, role, strict=True)]
    y = level + own[level, role] + 2 * np.sin(years / 4e3)
    return pd.DataFrame({"title": titles, "years": years}), y


def learned(kind, way, X, y, **options):
    model = kind(random_state=0, **({"max_iter": 8} if way == "fit" else {}), **options)
    return getattr(model, way)(X, y)


def kinds(model):
    return model._model.schema.kinds


def in_onnx(model, X, path):
    runtime = pytest.importorskip("onnxruntime")
    model.to_onnx(path)
    given = {}
    for name, kind in zip(X, kinds(model), strict=True):
        given[name] = X[[name]].to_numpy()
        if kind is Kind.WORDS:
            rows = [words_of(text) for text in X[name].fillna("")]
            width = max(map(len, rows))
            given[name] = np.array([row + [""] * (width - len(row)) for row in rows], object)
    return runtime.InferenceSession(str(path)).run(None, given)[-1]


def test_the_core_splits_as_the_documented_rule_does():
    rng = np.random.default_rng(0)
    alphabet = [*"ab AB_1 ,.-\n\0éÉßǅЖж中文かなกาकि।😀ﬁＡ\u0301\ud800", "\U0010ffff", "\U00020000"]
    texts = [
        "".join(alphabet[k] for k in rng.integers(0, len(alphabet), n)) for n in [*range(40)] * 9
    ]
    found, digests = split(texts, 3, {}), {}
    assert {word for _, (_, word), _ in found.words} == {
        x for text in texts for x in words_of(text)
    }
    for r, words in enumerate(map(words_of, texts)):
        values = found.entries.part(r, r + 1).values
        assert len(values) == len(set(words)) + len(set(itertools.pairwise(words)))
        assert_allclose(values**2 * len(words), 1)
        assert digests.setdefault(found.digests[r], words) == words
    assert digests[None] == []


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"{a} shop" for a in FILLER[:31]], Kind.WORDS),
        ([f"{a} shop" for a in FILLER[:30]], Kind.CATEGORY),
        ([f"shop {k}" for k in range(99)], Kind.CATEGORY),
        ([f"{a}@{a}.org" for a in FILLER], Kind.CATEGORY),
        ([f"{a} town" if k % 4 == 0 else a for k, a in enumerate(FILLER)], Kind.CATEGORY),
        ([f"这个东西很{chr(0x4E00 + k)}" for k in range(40)], Kind.WORDS),
        ([f"Jan {k % 28 + 1}, 20{k + 10} 3:45 PM" for k in range(40)], Kind.TIME),
        (pd.Categorical([f"{a} shop" for a in FILLER]), Kind.CATEGORY),
    ],
)
@both_ways
def test_the_rule(values, kind, way):
    model = learned(MLKRegressor, way, pd.DataFrame({"x": values}), np.arange(len(values)))
    assert kinds(model) == (kind,)


@both_ways
@pytest.mark.parametrize(
    "marks", [("Awful!", "superb"), ("ужасно", "Чудно"), ("कम", "कमी"), ("差", "好")]
)
def test_words_count_in_any_script_and_case(way, marks):
    X, y = reviews(1500, marks=marks)
    model = learned(MLKClassifier, way, X[:1200], y[:1200])
    assert model.score(X[1200:].assign(said=X["said"].str.upper()), y[1200:]) > 0.97
    assert [model.predict_one({"said": f"({mark})", "size": 0}) for mark in marks] == [0, 1]


def test_pairs_tell_what_words_alone_cannot():
    X, y = reviews(1500, marks=("not good but bad", "not bad but good"))
    assert learned(MLKClassifier, "fit", X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.97


@both_ways
def test_titles_gain_from_identity_and_words_and_numbers_keep_their_splines(way):
    X, y = jobs(6000)
    is_new = X["title"].isin([f"{FILLER[a]} {FILLER[100 + a]}" for a in (0, 1, 6, 7)]).to_numpy()
    model = learned(MLKRegressor, way, X[~is_new][:5000], y[~is_new][:5000])
    errors = model.predict(X) - y
    assert errors[~is_new][5000:].std() < 0.45  # the titles' own terms have a spread of 1
    assert np.sqrt(np.mean(errors[is_new] ** 2)) < 2.2  # the mean would miss by 3


@pytest.mark.parametrize("most", [1 << 20, 300])
def test_cuts_change_no_bit(most):
    X, y = reviews(500)
    X["title"] = jobs(500)[0]["title"].mask(np.arange(500) % 9 == 0)
    whole, cut, single = (MLKClassifier(random_state=0, max_categories=most) for _ in range(3))
    whole.partial_fit(X, y)
    for part in np.split(np.arange(500), [1, 20, 45, 150, 153, 300]):
        cut = cut.partial_fit(X.iloc[part], y[part])
    single.partial_fit(X[:1], y[:1])
    for row, label in zip(X[1:].to_dict("records"), y[1:], strict=True):
        single.learn_one(row, label)
    assert kinds(whole) == (Kind.WORDS, Kind.NUMBER, Kind.WORDS)
    assert_array_equal(cut.predict_proba(X), whole.predict_proba(X))
    assert_array_equal(single.predict_proba(X), whole.predict_proba(X))
    assert_array_equal(whole.predict_proba(X[:5]), whole.predict_proba(X)[:5])


@both_ways
def test_memory_is_fixed_and_the_graph_still_agrees(way, tmp_path):
    X, y = jobs(3000)
    X["title"] += [f" rare{k // 3}" if k % 2 else "" for k in range(3000)]
    model = learned(MLKRegressor, way, X, y, max_categories=200)
    more = X.assign(title=X["title"] + [f" late{k // 3}" for k in range(3000)])
    for rows in X, more[:700]:
        vocabulary = model._model.schema.vocabularies[0]
        assert len(vocabulary) + len(vocabulary.words) <= 200
        assert_allclose(in_onnx(model, rows, tmp_path / "m.onnx"), model.predict(rows), atol=1e-3)
        model.partial_fit(more[:700], y[:700])


@both_ways
def test_nothing_saved_holds_a_sentence_or_a_rare_word(way, tmp_path):
    X, y = reviews(600)
    X.loc[[5, 400], "said"] = "superb zzyzx zzyzx zzyzx"
    X.loc[::10, "said"] = "an awful stock answer"
    model = learned(MLKClassifier, way, X, y)
    model.save(tmp_path / "model")
    new = pd.concat([X, reviews(50, seed=1)[0], X[:3].assign(said=[None, "?!", "so so unheard"])])
    expected = model.predict_proba(new)
    assert_allclose(in_onnx(model, new, tmp_path / "onnx"), expected, atol=1e-4)
    assert_allclose(in_onnx(model, new[-2:-1], tmp_path / "onnx"), expected[-2:-1], atol=1e-4)
    for copy in kerceptron.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_proba(new), expected)
        assert_allclose(in_onnx(copy, new, tmp_path / "again"), expected, atol=1e-4)
    header = np.load(tmp_path / "model")["header"].tobytes().replace(b"\0", b"")
    for content in header, pickle.dumps(model), (tmp_path / "onnx").read_bytes():
        assert b"stock" in content
        assert b"zzyzx" not in content
        assert b"stock answer" not in content


def test_passes_over_the_same_rows_make_no_rare_word_count():
    X, y = reviews(300)
    X.loc[7, "said"] += " zzyzx"
    model = MLKClassifier(random_state=0)
    for _ in range(4):
        model.partial_fit(X, y)
    assert b"superb" in pickle.dumps(model)
    assert b"zzyzx" not in pickle.dumps(model)


def test_a_checkpoint_goes_on_bit_for_bit(tmp_path):
    X, y = reviews(300)
    whole, model = MLKClassifier(random_state=0).partial_fit(X, y), MLKClassifier(random_state=0)
    for part in slice(20), slice(20, 100), slice(100, 300):
        model.partial_fit(X[part], y[part]).save(tmp_path / "model", checkpoint=True)
        model = kerceptron.load(tmp_path / "model")
    assert_array_equal(model.predict_proba(X), whole.predict_proba(X))


@both_ways
@pytest.mark.parametrize("row", [2, 90])
def test_a_text_that_is_too_long_is_refused(way, row):
    X, y = reviews(100)
    model = learned(MLKClassifier, way, X, y)
    X.loc[row, "said"] = "a b " * (LONGEST // 4)
    model.partial_fit(X, y)
    X.loc[row, "said"] += "c"
    for call in model.predict, lambda X: learned(MLKClassifier, way, X, y):
        with pytest.raises(ValueError, match=f"'said' holds a text of 100,001 .* row {row}"):
            call(X)
    with pytest.raises(ValueError, match="the limit is 100,000"):
        model.learn_one(X.iloc[row].to_dict(), 0)


@pytest.mark.parametrize("rows", [5, 100])
def test_a_refused_call_leaves_no_word(rows):
    X, y = reviews(100)
    model = learned(MLKClassifier, "partial_fit", X, y)
    before = state_of(model._model.schema)
    with pytest.raises(ValueError, match="inf"):
        model.partial_fit(X[:rows].assign(said=X["said"] + " unheard", size=np.inf), y[:rows])
    assert state_of(model._model.schema) == before


def test_words_beside_sparse_keys_in_river():
    river = pytest.importorskip("kerceptron.river")
    X, y = reviews(900)
    rows = [{**row, f"key{k % 300}": 1.0} for k, row in enumerate(X.to_dict("records"))]
    model = river.MLKClassifier(seed=0)
    for row, label in zip(rows[:800], y.tolist(), strict=False):
        model.learn_one(row, label)
    assert np.mean([model.predict_one(row) for row in rows[800:]] == y[800:]) > 0.95
    assert model.predict_one({"size": 1.0}) in (0, 1)
    batch = MLKClassifier(random_state=0).partial_fit(rows[:800], y[:800])
    assert batch.score(rows[800:], y[800:]) > 0.95
    assert batch.scale(rows[:3]).shape[0] == len(batch.predict([{"size": 1.0}] * 70)) - 67


def test_dask_reads_words_as_one_table_does():
    frames = pytest.importorskip("dask.dataframe")
    from kerceptron.dask import fit

    X, y = reviews(1500)
    parts = (frames.from_pandas(each[:1200], npartitions=3) for each in (X, pd.Series(y)))
    model = fit(MLKClassifier(random_state=0, max_iter=6), *parts)
    alone = learned(MLKClassifier, "fit", X[:1200], y[:1200])
    assert state_of(model._model.schema) == state_of(alone._model.schema)
    assert model.score(X[1200:], y[1200:]) > 0.97


def test_an_explanation_credits_the_words_to_their_column():
    X, y = reviews(600)
    model = learned(MLKRegressor, "fit", X, y * 1.0)
    shares = model.explain(X[:50])
    assert_allclose(shares.sum(axis=1), model.predict(X[:50]), atol=1e-3)
    assert_allclose(shares[:, 0], y[:50] - y.mean(), atol=0.3)
    assert model.feature_importances_[0] > 0.9


def test_one_hot_inputs_keep_titles_as_categories():
    X, y = jobs(400)
    assert set(RBFRegressor(random_state=0).fit(X, y).categories_[0]) == set(X["title"])
