"""A schema as plain values, which docs/file-format.md describes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kerceptron._columns.first_values import FirstValues
from kerceptron._columns.formats import PLAIN, Format
from kerceptron._columns.kinds import Column, Kind
from kerceptron._columns.schema import Schema
from kerceptron._columns.vocabulary import Vocabulary
from kerceptron._columns.words import Words
from kerceptron._description import Array, integer


def state_of(schema: Schema, kept: Mapping[int, Array] | None = None) -> dict[str, Any]:
    """With `kept`, the only values in it are those of these codes, and those with a limit."""
    vocabularies = schema.vocabularies.items()
    categories = {j: each.values for j, each in vocabularies}
    first_values, words = {}, {}
    for j, (name, _, vocabulary, _) in enumerate(schema.dense):
        first = schema.first_values.get(name)
        codes = np.asarray((kept or {}).get(j, ()), np.int64).tolist()
        if kept is None and first and first.values:
            first_values[j] = first.state()
        if kept is not None and vocabulary is not None and vocabulary.limit is None:
            categories[j] = vocabulary.only(codes)
        if isinstance(vocabulary, Words):
            known = vocabulary.words if kept is None else vocabulary.only_words(codes)
            words[j] = sorted(known.values())
    return {
        "count": schema.count,
        "names": schema.names,
        "kinds": [kind.value for kind in schema.kinds],
        "categories": {j: tuple(values) for j, values in categories.items()},
        "words": words,
        "spellings": {
            j: [
                text
                for code, texts in sorted(each.spellings.items())
                if code < len(categories[j]) and categories[j][code] is not None
                for text in texts
            ]
            for j, each in vocabularies
            if each.folds_case
        },
        "formats": {j: x.format.state() for j, x in enumerate(schema.dense) if x.format != PLAIN},
        "first_values": first_values,
        "labels": schema.labels,
        "scaled": schema.scaled,
        "sparse_indices": schema.sparse_indices,
        "limits": {j: each.limit for j, each in vocabularies if each.limit},
        "ordered": [j for j, each in vocabularies if each.is_ordered],
        "folded_tags": [j for j, each in vocabularies if each.folds_tags],
        "sparse_width": schema.sparse_width,
        "matching": schema.matching,
    }


def schema_of(state: Mapping[str, Any]) -> Schema:
    kinds = [Kind(kind) for kind in state["kinds"]]
    width = integer("sparse_width", state["sparse_width"], 0)
    names = state["names"]
    if names is None:
        indices = [integer("a sparse column", index, 0) for index in state["sparse_indices"]]
        names = indices if width else range(len(kinds))
        if width and (len(set(indices)) < len(indices) or max(indices, default=0) >= width):
            raise ValueError("the dense columns do not fit the sparse ones")
    if not len(names) == len(kinds) == state["count"]:
        raise ValueError("the names and kinds do not fit the columns")
    vocabularies = {
        j: Words(values, state["words"][j])
        if kinds[j] is Kind.WORDS
        else Vocabulary(
            values,
            state["limits"].get(j),
            *(j in state[x] for x in ("ordered", "spellings", "folded_tags")),
        )
        for j, values in state["categories"].items()
    }
    if vocabularies.keys() != {j for j, kind in enumerate(kinds) if kind.has_codes}:
        raise ValueError("the categories do not fit the columns")
    for j, texts in state["spellings"].items():
        for text in texts:
            vocabularies[j].add_spelling(text)
    formats = {j: Format(**fields) for j, fields in state["formats"].items()}
    dense = tuple(
        Column(names[j], kind, vocabularies.get(j), formats.get(j, PLAIN))
        for j, kind in enumerate(kinds)
    )
    return Schema(
        dense,
        is_named=state["names"] is not None,
        sparse_width=width,
        matching=state["matching"],
        labels=state["labels"],
        scaled=integer("scaled", state["scaled"], 0),
        first_values={
            names[j]: FirstValues.from_state(j, dense[j].format, values)
            for j, values in state["first_values"].items()
        },
    )
