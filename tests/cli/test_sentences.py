"""Columns of words at the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kerceptron


@pytest.fixture
def reviews(run):
    rng, rows = np.random.default_rng(0), 600
    liked = rng.choice(["no", "yes"], rows)
    filler = rng.choice([a + b for a in "bdgkl" for b in "aeiou"], (rows, 3))
    marks = np.where(liked == "yes", "Superb,", "awful")
    said = [" ".join([mark, *rest]) for mark, rest in zip(marks, filler, strict=True)]
    frame = pd.DataFrame({"said": said, "size": rng.normal(size=rows), "liked": liked})
    frame.to_csv("reviews.csv", index=False)
    return frame


@pytest.mark.parametrize("source", ["reviews.csv", "-"])
def test_sentences_are_learned_resumed_and_predicted_as_in_python(run, reviews, source):
    trained = run(f"train {source} --model m.npz", stdin="reviews.csv")
    assert "words in 'said'" in trained.out + trained.err
    run("train reviews.csv --model m.npz --resume")
    assert "words in" in run("inspect m.npz").out
    new = reviews.assign(said=reviews["said"].str.upper() + " unheard")
    new.to_csv("new.csv", index=False)
    result = run("predict new.csv --model m.npz")
    predicted = result.table.iloc[:, 0]
    assert "no category" not in result.err
    assert (predicted == reviews["liked"]).mean() > 0.97
    assert (predicted == kerceptron.load("m.npz").predict(new[["said", "size"]])).all()


def test_options_overrule_the_rule(run, refused, reviews):
    run("train reviews.csv --model m.npz --categorical said --passes 2")
    assert 0 in kerceptron.load("m.npz").categories_
    reviews.assign(said=reviews["said"].str.replace(" ", "/")).to_csv("tags.csv", index=False)
    run("train tags.csv --model tags.npz --words said --passes 2")
    assert kerceptron.load("tags.npz").predict_one({"said": "x/superb", "size": 0}) == "yes"
    assert "both" in refused("train tags.csv --model x.npz --words said --categorical said")
    assert "only an input" in refused("train tags.csv --model x.npz --words liked")


def test_a_text_that_is_too_long_is_named(refused, reviews):
    Path("long.csv").write_text(Path("reviews.csv").read_text() + "a b " * 30_000 + ",1,no\n")
    assert "100,000 characters" in refused("train long.csv --model m.npz")
