"""`kerceptron inspect`."""

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

import kerceptron
from kerceptron._cli.columns.model_columns import ModelColumns
from kerceptron._cli.messages import counted, listed, printable
from kerceptron._cli.output import print_report
from kerceptron._columns.kinds import Kind

_MOST_IMPORTANCES = 20
_MOST_INPUTS = 10**7  # the importances are a dense array, even for sparse rows


def _importances(shares: Any, known: ModelColumns) -> str:
    largest = np.argsort(-shares, kind="stable")[:_MOST_IMPORTANCES]
    return ", ".join(f"{known.label(j)!r} {shares[j]:.1%}" for j in largest)


def _facts(model: Any) -> Iterator[tuple[str, str]]:
    known = ModelColumns.of_model(model)
    network = model if isinstance(model, kerceptron.Network) else getattr(model, "network_", None)
    yield "model", type(model).__name__
    if known.layout:
        yield "target", listed(known.layout.names(known.layout.targets))
    if known.classes is not None:
        yield "classes", f"{len(known.classes):,}: {listed(known.classes, 50)}"
    if known.inputs:
        shown = f": {listed(known.names, 50)}" if known.names else ", matched by position"
        yield "inputs", f"{known.inputs:,}{shown}"
    for position, values in getattr(model, "categories_", {}).items():
        yield "categories", f"{known.label(position)!r}: {listed(values, 20)}"
    if texts := [j for j, column in enumerate(known.columns) if column.kind is Kind.WORDS]:
        yield "words in", listed([known.label(j) for j in texts])
    if 0 < known.inputs <= _MOST_INPUTS and hasattr(type(model), "feature_importances_"):
        yield "importances", _importances(model.feature_importances_, known)
    seen = getattr(model, "n_samples_seen", getattr(model, "n_samples_seen_", 0))
    yield "rows learned", f"{seen:,}"
    if network is not None:
        design = network.__kerceptron_engine__().design
        yield "loss", f"{design.loss}, in {design.dtype}"
        for i, (layer, size) in enumerate(zip(network.layers, network.support_sizes, strict=True)):
            points = f"{counted(size, 'support point')} in " if size else ""
            yield f"layer {i}", points + " ".join(repr(layer).split())[:400]
    if model.metadata is not None:
        yield "metadata", json.dumps(model.metadata, ensure_ascii=False)


def run(options: Namespace) -> None:
    model = kerceptron.load(options.model)
    facts = [*_facts(model)]
    facts.append(("file size", counted(os.path.getsize(options.model), "byte")))
    for name, fact in facts:
        print(printable(f"{name:<13} {fact}"))
    print_report(getattr(model, "stream_report_", None))
