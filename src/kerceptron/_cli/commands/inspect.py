"""`kerceptron inspect`."""

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

import kerceptron
from kerceptron._cli.columns.signature import Signature, own_metadata
from kerceptron._cli.messages import counted, listed, printable
from kerceptron._cli.output import print_report
from kerceptron._inputs.column import Kind
from kerceptron._network import engine_of

_MOST_IMPORTANCES = 20


def _importances(shares: Any, names: list[str] | None) -> str:
    largest = np.argsort(-shares, kind="stable")[:_MOST_IMPORTANCES]
    labels = [names[j] if names else f"column{j + 1}" for j in largest]
    return ", ".join(f"{label!r} {shares[j]:.1%}" for label, j in zip(labels, largest, strict=True))


def _facts(model: Any) -> Iterator[tuple[str, str]]:
    signature = Signature.of_model(model)
    network = model if isinstance(model, kerceptron.Network) else getattr(model, "network_", None)
    yield "model", type(model).__name__
    if origin := signature.origin:
        yield "target", listed(origin.names(origin.targets))
    if signature.classes is not None:
        yield "classes", f"{len(signature.classes):,}: {listed(signature.classes, 50)}"
    names = signature.names or (origin.names(origin.inputs) if origin else None)
    if signature.inputs:
        shown = f": {listed(signature.names, 50)}" if signature.names else ", matched by position"
        yield "inputs", f"{signature.inputs:,}{shown}"
    for position, values in getattr(model, "categories_", {}).items():
        name = names[position] if names else f"column{position + 1}"
        yield "categories", f"{name!r}: {listed(values, 20)}"
    if texts := [j for j, column in enumerate(signature.columns) if column.kind is Kind.WORDS]:
        yield "words in", listed([names[j] if names else f"column{j + 1}" for j in texts])
    if signature.inputs and hasattr(type(model), "feature_importances_"):
        yield "importances", _importances(model.feature_importances_, names)
    seen = getattr(model, "n_samples_seen", getattr(model, "n_samples_seen_", 0))
    yield "rows learned", f"{seen:,}"
    if network is not None:
        yield "loss", f"{engine_of(network).design.loss}, in {engine_of(network).design.dtype}"
        for i, (layer, size) in enumerate(zip(network.layers, network.support_sizes, strict=True)):
            points = f"{counted(size, 'support point')} in " if size else ""
            yield f"layer {i}", points + " ".join(repr(layer).split())[:400]
    if (metadata := own_metadata(model.metadata)) is not None:
        yield "metadata", json.dumps(metadata, ensure_ascii=False)


def run(options: Namespace) -> None:
    model = kerceptron.load(options.model)
    facts = [*_facts(model)]
    facts.append(("file size", counted(os.path.getsize(options.model), "byte")))
    for name, fact in facts:
        print(printable(f"{name:<13} {fact}"))
    print_report(getattr(model, "stream_report_", None))
