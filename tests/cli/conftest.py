import contextlib
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import kerceptron
from kerceptron import _cli


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        """The output, with every digit of its numbers."""
        cells = pd.read_csv(io.StringIO(self.out), dtype=object)
        for name in cells:
            with contextlib.suppress(ValueError):
                cells[name] = cells[name].astype(float)
        return cells


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs a command line in this process, in an empty folder. It must end with `status`."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, stdin=None, status=0):
        with contextlib.ExitStack() as stack:
            if stdin is not None:
                monkeypatch.setattr("sys.stdin", stack.enter_context(open(stdin)))
            try:
                ended = _cli.main([*line.split(), *more])
            except SystemExit as exit:
                ended = exit.code
        result = Result(ended, *capsys.readouterr())
        assert ended == status, result.err
        return result

    return run


@pytest.fixture
def refused(run):
    """Runs a command that must fail in one line and change no file, and returns that line."""

    def files():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    def refused(line, *more, status=1, **options):
        before = files()
        result = run(line, *more, status=status, **options)
        assert files() == before
        assert result.out == ""
        (message,) = result.err.splitlines()
        assert message.startswith("kerceptron: error: ")
        return message

    return refused


@pytest.fixture
def earlier(run):
    """The bytes of a model that is already in m.npz."""
    kerceptron.MLKRegressor().partial_fit([[1.0], [2.0]], [1.0, 2.0]).save("m.npz")
    return Path("m.npz").read_bytes()


@pytest.fixture
def homes(run):
    """Numbers, a gap, a text column and text labels, also written as homes.csv."""
    rng, rows = np.random.default_rng(0), 200
    frame = pd.DataFrame(
        {
            "town": rng.choice(["Le Mans", "Oslo", "Zürich"], rows),
            "area": rng.uniform(20, 200, rows).round(2),
            "price": rng.integers(900, 2_500_000, rows),
            "slope": rng.normal(size=rows).round(3),
        }
    )
    is_large = (frame["area"] > 110) | (frame["town"] == "Oslo")
    frame["sold"] = np.where(is_large, "fast", "slow")
    frame.loc[7, "area"] = np.nan
    frame.to_csv("homes.csv", index=False)
    return frame


@pytest.fixture
def waves(run):
    """A smooth numeric target, also written as waves.csv."""
    X = np.random.default_rng(1).uniform(-2, 2, (1500, 2)).round(4)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": (np.sin(X[:, 0]) * X[:, 1]).round(4)})
    frame.to_csv("waves.csv", index=False)
    return frame
