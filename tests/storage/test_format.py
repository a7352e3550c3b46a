"""Models saved in every format version so far still open, predict the same, and go on learning."""

import json
import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from fixtures import make, reader

from kerceptron import Network, kernels, load
from kerceptron._storage import header as _header
from kerceptron._storage.file import VERSION

FIXTURES = Path(make.__file__).parent
RECORDS = ("expected", "without_fast_memory")
FILES = sorted(path for path in FIXTURES.glob("v*/*.npz") if path.stem not in RECORDS)
CURRENT = [path for path in FILES if path.parent.name == f"v{VERSION}"]
# These follow rules that the maths fixes. The others' may improve, so they only have to learn.
EXACT = {
    "growing",
    "policies",
    "feature_maps",
    "momentum",
    "dual_rls",
    "explicit_rls",
    "own_kernel",
}


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


def expected(path):
    """What make.py recorded for this model, and the rows X.

    Where format 2 had a fast memory, its release also recorded the outputs without that.
    """
    record = {}
    for file in filter(Path.exists, map(path.with_suffix(".npz").with_stem, RECORDS)):
        with np.load(file) as arrays:
            keys = [key for key in arrays if key == "X" or key.startswith(f"{path.stem}.")]
            record |= {key.rpartition(".")[2]: arrays[key] for key in keys}
    return record


def assert_same_to_rounding(model, found, wanted):
    is_single = getattr(model, "network_", model)._engine.dtype == np.float32
    tolerance = (1e-4 if is_single else 1e-8) * np.abs(wanted).max()
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance)


def assert_predicts_and_learns(model, path):
    record = expected(path)
    X, y = record["X"], record["y"]
    assert_same_to_rounding(model, make.outputs(model, X[:20]), record["saved"])
    before = make.error(model, X, y)
    make.learn(model, X, y)
    assert before - make.error(model, X, y) > record["gain"] / 2 > 0
    if path.stem in EXACT:
        assert_same_to_rounding(model, make.outputs(model, X[:20]), record["continued"])


def test_every_released_version_has_its_files():
    for version in range(1, VERSION):
        assert {path.stem for path in FILES if path.parent.name == f"v{version}"} > EXACT


@pytest.mark.parametrize("path", FILES, ids=name_of)
def test_a_file_opens_predicts_the_same_and_goes_on_learning(path):
    model = load(path, custom=make.OWN_FUNCTIONS)
    seen = model.n_samples_seen if isinstance(model, Network) else model.n_samples_seen_
    assert seen == (0 if path.stem == "unstarted" else make.LEARNED)
    assert model.metadata == make.METADATA
    assert_predicts_and_learns(model, path)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/*.pickle")), ids=name_of)
def test_a_pickle_opens_predicts_the_same_and_goes_on_learning(path):
    models = pickle.loads(path.read_bytes())
    assert models.pop("description") == kernels.Gaussian(0.3)
    assert len(models) == len(make.PICKLED)
    for name, model in models.items():
        assert_predicts_and_learns(model, path.with_stem(name))


@pytest.mark.parametrize("path", CURRENT, ids=name_of)
def test_what_is_written_changes_only_with_the_version(path, tmp_path):
    """Otherwise an earlier release would call a new file damaged, and not ask for an upgrade."""
    load(path, custom=make.OWN_FUNCTIONS).save(tmp_path / "again.npz", metadata=make.METADATA)
    np.testing.assert_equal(reader.read(tmp_path / "again.npz"), reader.read(path))


@pytest.mark.parametrize(
    "path",
    [path for path in CURRENT if path.stem not in ("unstarted", "mlk_classifier")],  # it has keys
    ids=name_of,
)
def test_a_reader_that_follows_the_manual_predicts_the_same(path):
    model, record = load(path, custom=make.OWN_FUNCTIONS), expected(path)
    state = reader.read(path, make.OWN_FUNCTIONS)["model"]
    found = reader.outputs(state, make.inputs_for(model, record["X"][:20]))
    assert_same_to_rounding(model, found, record["saved"])


def keys_of(node):
    """Apart from the arguments of constructors, which their docstrings have, and users' own."""
    if isinstance(node, list):
        for item in node:
            yield from keys_of(item)
    elif isinstance(node, dict):
        yield from node
        skipped = {
            "parameters",
            "applied",
            "layers",
            "automatic",
            "loss",
            "metadata",
            "class_weight",
        }
        yield from keys_of([node[key] for key in node.keys() - skipped])


def test_the_manual_names_every_class_and_every_key_of_the_files():
    page = (FIXTURES.parents[1] / "docs" / "file-format.md").read_text("utf-8")
    page += (FIXTURES.parents[1] / "docs" / "api.md").read_text("utf-8")
    names = {name for names in _header._CLASSES.values() for name in names.split()}
    for path in CURRENT + sorted(FIXTURES.glob(f"v{VERSION}/*/*or.npz")):
        with np.load(path) as file:
            names.update(keys_of(json.loads(file["header"].tobytes())))
    assert sorted(names - set(re.findall(r"[$\w]+", "".join(re.findall("`.*?`", page))))) == []


def test_the_script_refuses_to_replace_a_version(tmp_path, monkeypatch, capsys):
    (script := tmp_path / "make.py").write_bytes(Path(make.__file__).read_bytes())
    (kept := tmp_path / f"v{VERSION}" / "growing.npz").parent.mkdir()
    kept.write_text("released")
    monkeypatch.setattr("sys.argv", [str(script)])
    with pytest.raises(SystemExit) as exit:
        runpy.run_path(str(script), run_name="__main__")
    assert (exit.value.code, kept.read_text()) == (2, "released")
    assert "--overwrite" in capsys.readouterr().err


def test_the_kept_rows_of_format_2_get_the_cells_that_reading_gives():
    model = load(FIXTURES / "v2" / "tables" / "streamed_regressor.npz")._model
    rows = model.ring.values(model.ring.latest(model.ring.count))
    assert model.schema.vocabularies
    for j, vocabulary in model.schema.vocabularies.items():
        known = rows[rows[:, j] >= 0, j]
        assert len(known)
        assert {*known} <= {*vocabulary.cells.values()}
