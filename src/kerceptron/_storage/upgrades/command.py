"""Upgrades of the rules for cells, which the command once kept in a model's metadata."""

from collections import Counter
from typing import Any

_MOVED = ("missing", "not_missing", "keep_case", "date_formats", "formats_met", "plain_numbers")


def to_3(pipeline: dict[str, Any], metadata: Any) -> None:
    """They become the formats of the columns. It follows `columns.to_3`, and edits both."""
    note = metadata.get("training_table") if isinstance(metadata, dict) else None
    if not isinstance(note, dict):
        return
    old = {name: note.pop(name) for name in _MOVED if name in note}
    shared = {
        "missing": list(old.get("missing", ())),
        "not_missing": list(old.get("not_missing", ())),
        "is_from_file": True,
        "folds_case": not old.get("keep_case"),
    }
    # Which column had which format was not kept, so two orders of the same fields say nothing.
    dates = list(dict.fromkeys([*old.get("date_formats", ()), *old.get("formats_met", ())]))
    orders = Counter(tuple(sorted(each)) for each in dates)
    dated = {**shared, "dates": [each for each in dates if orders[tuple(sorted(each))] == 1]}

    columns = pipeline["columns"]
    kinds = enumerate(columns["kinds"])
    columns["formats"] = {j: dated if kind == "time" else shared for j, kind in kinds}
    columns["spellings"] = {j: [] for j in columns["categories"] if shared["folds_case"]}
    # Nor was it kept which marks the numbers had. Any mark brings the warning about 1.000.
    marks = {} if old.get("plain_numbers", True) else {"thousands": "_"}
    note["target_formats"] = [{**dated, **marks}] * len(note.get("targets", ()))
