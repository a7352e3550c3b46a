"""Models of a table with text and times, from every format so far: files, pickles and River's."""

import copy
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fixtures import make_tables
from fixtures.make_tables import CHECKED, error, learn, outputs, targets

from kerceptron import load
from kerceptron._cli import main

FOLDERS = sorted(Path(make_tables.__file__).parent.glob("v*/tables"))
MODELS = [
    path
    for folder in FOLDERS
    for path in sorted([*folder.glob("*.npz"), *folder.glob("*.pickle")])
    if path.stem not in ("expected", "without_fast_memory")
]
BY_COMMAND = [path for folder in FOLDERS for path in sorted(folder.glob("*.model"))]


def name_of(path):
    return f"{path.parents[1].name}-{path.name}"


def opened(path):
    return load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())


@pytest.mark.parametrize("path", MODELS, ids=name_of)
def test_it_predicts_as_it_did_and_goes_on_learning(path):
    name, model = path.stem, opened(path)
    with np.load(path.with_name("expected.npz")) as file:
        X, saved, gain = file["X"], file[f"{name}.saved"], file[f"{name}.gain"]
    if (other := path.with_name("without_fast_memory.npz")).exists():
        with np.load(other) as file:
            saved = file.get(f"{name}.saved", saved)
    rounding = 1e-4 * np.abs(saved).max()
    np.testing.assert_allclose(outputs(name, model, X[:CHECKED]), saved, rtol=0, atol=rounding)

    opposite = targets(name, -X)
    before = error(name, model, X, opposite)
    saved_again = copy.deepcopy(model)
    learn(name, model, X, opposite)
    assert before - error(name, model, X, opposite) > gain / 3 > 0

    learn(name, saved_again, X, opposite)
    found, wanted = (outputs(name, each, X[:CHECKED]) for each in (saved_again, model))
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("path", BY_COMMAND, ids=name_of)
def test_the_command_predicts_as_it_did_and_resumes(path, tmp_path):
    model, output = shutil.copy(path, tmp_path), str(tmp_path / "predictions.csv")
    files = [str(path.with_name("rows.csv")), "--model", model, "--quiet"]
    probabilities = ["--probabilities"] if "classifier" in path.stem else []
    assert main(["predict", *files, "--output", output, *probabilities]) == 0
    found, wanted = pd.read_csv(output), pd.read_csv(path.with_suffix(".csv"))
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-4, atol=1e-3)

    assert load(model).metadata is None
    load(model).save(model)
    assert main(["train", *files, "--resume", "--passes", "1"]) == 0
    assert load(model).n_samples_seen_ == load(path).n_samples_seen_ + make_tables.LEARNED
