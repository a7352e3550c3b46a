"""The checkpoints of running services, from every format that had them."""

from pathlib import Path

import numpy as np
import pytest
from fixtures import make_service
from fixtures.make_service import KINDS, LEARNED, ROWS, answers, stream

from kerceptron import load

FOLDERS = sorted(Path(make_service.__file__).parent.glob("v*/service"))


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.parent.name)
def test_it_predicts_the_same_with_its_levels_and_goes_on(folder, name):
    model, (X, y) = load(folder / f"{name}.npz"), stream(name)
    assert model._model.levels.total_gain > 0.2
    assert model._model.ring.count == LEARNED
    with np.load(folder / "expected.npz") as expected:
        np.testing.assert_allclose(answers(model, X[LEARNED:]), expected[name], atol=1e-4)
        assert model.stream_report_["served_rows"] == expected[f"{name}.served_rows"]
    before = model.score(X[LEARNED:], y[LEARNED:])
    assert model.partial_fit(X[LEARNED:], y[LEARNED:]).score(X[LEARNED:], y[LEARNED:]) > before
    assert model.n_samples_seen_ == ROWS
