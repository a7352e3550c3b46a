"""Eleven real streams: labels late and at once, a stopped model, and other settings."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

from bench import datasets
from bench.peers import results
from bench.report import publish, table
from kerceptron import MLKClassifier, MLKRegressor

PEERS = {
    "late": {
        "Vowpal Wabbit": "vowpal_wabbit_late",
        "forest": "forest_late",
        "LightGBM": "lightgbm_late",
    },
    "now": {"Vowpal Wabbit": "vowpal_wabbit_now", "forest": "forest_now"},
}
VARIANTS = ({"replay": 0}, {"replay": 0.5}, {"forgetting": 0.999})


def _default(stream: datasets.Dataset, **options: Any) -> Any:
    return (MLKClassifier if stream.classifies else MLKRegressor)(random_state=0, **options)


def _method(stream: datasets.Dataset) -> str:
    return "predict_proba" if stream.classifies else "predict"


def _started(stream: datasets.Dataset, rows: slice, **options: Any) -> Any:
    classes = {"classes": np.unique(stream.y)} if stream.classifies else {}
    return _default(stream, **options).partial_fit(stream.X[rows], stream.y[rows], **classes)


def late_error(stream: datasets.Dataset, **options: Any) -> float:
    """Each block is predicted whole, and then learned."""
    first, *blocks = datasets.blocks(len(stream.y))
    model, answers = _started(stream, first, **options), []
    for block in blocks:
        answers.append(getattr(model, _method(stream))(stream.X[block]))
        model.partial_fit(stream.X[block], stream.y[block])
    return datasets.stream_error(np.concatenate(answers), stream)


def instant_error(stream: datasets.Dataset, **options: Any) -> float:
    first, *blocks = datasets.blocks(len(stream.y))
    model, method = _started(stream, first, delay=0, **options), _method(stream)
    answers = [model.predict_then_fit(stream.X[x], stream.y[x], method=method) for x in blocks]
    return datasets.stream_error(np.concatenate(answers), stream)


def errors(stream: datasets.Dataset, **options: Any) -> dict[str, float]:
    return {"late": late_error(stream, **options), "now": instant_error(stream, **options)}


def stopped_errors(stream: datasets.Dataset) -> tuple[float, float]:
    """On the last fifth, of a stream that stopped before it and of a fit to the same rows."""
    known = slice(len(stream.y) * 4 // 5)
    X, y = stream.X[known.stop :], stream.y[known.stop :]
    found = []
    for model in (_started(stream, known), _default(stream).fit(stream.X[known], stream.y[known])):
        answers = getattr(model, _method(stream))(X)
        if stream.classifies:  # a fit has no column for a class that only comes later
            padded = np.zeros((len(y), len(np.unique(stream.y))))
            padded[:, np.isin(np.unique(stream.y), model.classes_)] = answers
            answers = padded
        found.append(datasets.error(answers, y, stream.y, stream.classifies))
    return found[0], found[1]


def _summary(ratios: dict[str, list[float]]) -> list[list[str]]:
    """A row for the table, with a figure in every third column."""
    means = gmean(list(ratios.values()))
    return [["**Geometric mean**", *(cell for mean in means for cell in ("", "", f"{mean:.2f}"))]]


def run(data: Path | None) -> None:
    streams = [datasets.load(data, name) for name in sorted(datasets.STREAMS)]
    rows, ratios, defaults = [], {}, {}
    for stream in streams:
        name = stream.name
        defaults[name] = ours = errors(stream)
        row, ratios[name] = [name], []
        for when, peers in PEERS.items():
            theirs = {title: results.get(data, peer, name).error for title, peer in peers.items()}
            best = min(theirs, key=theirs.__getitem__)
            ratios[name].append(datasets.ratio(name, ours[when], theirs[best]))
            row += [f"{ours[when]:.3f}", f"{theirs[best]:.3f} ({best})", f"{ratios[name][-1]:.2f}"]
        stopped, fitted = stopped_errors(stream)
        ratios[name].append(datasets.ratio(name, stopped, fitted))
        rows.append([*row, f"{stopped:.3f}", f"{fitted:.3f}", f"{ratios[name][-1]:.2f}"])
    header = ["Stream", "Labels late", "Best peer", "Ratio", "At once", "Best peer", "Ratio"]
    publish("streams", table([*header, "Stopped", "`fit`", "Ratio"], rows + _summary(ratios)))

    rows = []
    for options in VARIANTS:
        title = ", ".join(f"`{key}={value}`" for key, value in options.items())
        changes = []
        for stream in streams:
            found, usual = errors(stream, **options), defaults[stream.name]
            changes.append(
                [datasets.ratio(stream.name, found[when], usual[when]) for when in PEERS]
            )
        rows.append([title, *(f"{mean:.3f}" for mean in gmean(changes))])
    publish("stream_variants", table(["Change", "Labels late", "At once"], rows))
