"""From format 2 to format 3."""

from collections import Counter
from typing import Any

import numpy as np

from kerceptron._description import Array

State = dict[str, Any]
# Rows of the old statistics, and entries of the old totals.
_MEAN, _VARIANCE, _COUNT, _GAP, _ENVELOPE = 0, 1, 2, 5, 6
_WEIGHT_SUM, _WEIGHTED_ROWS, _USUAL_WEIGHT = range(3)
_LARGEST = 1e150
_MOVED = ("missing", "not_missing", "keep_case", "date_formats", "formats_met", "plain_numbers")


def network(state: State) -> None:
    """The fast memory is dropped."""
    for layer in state.get("states", ()):
        for name in ("last_lines", "usual_changes", "offsets", "memory_fit"):
            layer.pop(name, None)


def _scaler(pipeline: State, numbers: int, classes: int) -> State:
    """The runs and the former levels are dropped."""
    inputs, targets = np.split(pipeline["scaler"]["statistics"], [numbers], axis=1)
    totals = pipeline["scaler"]["totals"]
    if (inputs[_VARIANCE] < 0).any() or (targets[_VARIANCE] < 0).any():
        raise ValueError("the scaler holds a negative variance")
    spreads = np.sqrt(np.maximum(inputs[_VARIANCE], inputs[_GAP] ** 2 / 4))
    inverses = 1 / np.where(spreads > 0, spreads, np.inf)
    centre, spread = targets[_MEAN], np.sqrt(targets[_VARIANCE])
    reach = np.maximum(10, 3 * targets[_ENVELOPE]) * spread
    usual = totals[_USUAL_WEIGHT] or totals[_WEIGHT_SUM] / max(totals[_WEIGHTED_ROWS], 1) or 1.0
    return {
        "centres": inputs[_MEAN],
        "inverse_spreads": np.where(inputs[_COUNT] > 0, inverses, np.nan),
        "reaches": np.full(numbers, pipeline["scaler_options"]["reach"]),
        "is_complete": np.zeros(numbers),
        "counts": inputs[_COUNT],
        "target_scales": np.array(
            [centre, spread, centre - reach, centre + reach, 0 * reach - _LARGEST]
        ),
        "heaviest": _LARGEST,
        "weight_factors": np.full(classes, 1 / usual),
    }


def _with_calendars(columns: State) -> list[int]:
    return [
        j for j, kind in enumerate(columns["kinds"]) if kind == "time" and columns["is_additive"]
    ]


def _values(cells: Array, columns: State) -> Array:
    """Times gain their calendar."""
    calendar = []
    for j in _with_calendars(columns):
        days, time_of_day = np.divmod(cells[:, j], 86_400)
        calendar += [time_of_day, (days + 3) % 7, days % 365.2425]
    return np.column_stack([cells, *calendar])


def _replay(estimator: State, columns: State, targets: int) -> State:
    """The ring also takes the first rows of an RBF stream."""
    pipeline = estimator["pipeline"]
    old = pipeline["replay"] or {"rate": 0.0, "owed": 0.0, "draws": 0}
    Y, weights, cells = np.split(
        old.get("rows", np.zeros((0, targets + 1 + columns["count"]))),
        [targets, targets + 1],
        axis=1,
    )
    # These had been scaled, and multiplied by their class's weight.
    classes = Y[:, 0].astype(int) * (pipeline["target_kind"] == "labels")
    means = np.bincount(classes, weights[:, 0])[classes] / np.bincount(classes)[classes]
    weights = weights / (means[:, None] * pipeline["scaler"]["weight_factors"][0])
    if (first_rows := estimator["notes"].pop("first_rows", None)) is not None:
        cells, Y, weights = np.split(first_rows, [columns["count"], -1], axis=1)
        pipeline["restart_at"] = 1 << len(cells).bit_length()
    nothing = {"sizes": np.zeros(len(Y), int), "keys": np.zeros(0, int), "values": np.zeros(0)}
    rows = np.hstack([_values(cells, columns), weights, Y])
    return nothing | old | {"rows": rows, "live": len(rows)}


def _monitor(old: State) -> State:
    """Nothing is known to have been served."""
    sums = old["report"]["sums"]
    late, missing, unseen, limited = (sums[0] + sums[2])[[1, 6, 7, 8]]
    scores = np.insert(np.delete(sums, [1, 6, 7, 8], axis=1), [5, 5], 0, axis=1)
    counts = np.array([late, 0, 0, missing, unseen, limited])
    return {
        "report": {
            "sums": np.vstack([scores, 0 * scores]),
            "counts": counts,
            "constants": np.zeros(0),
            "serving": 0,
        },
        "intervals": old["intervals"] | {"served": 0, "by_category": np.zeros(1024)},
        "novelty": old["novelty"] | {"sample": np.pad(old["novelty"]["sample"], [(0, 0), (0, 1)])},
    }


def _drift(old: State | None, targets: int) -> State:
    """Its errors had another unit, so it learns the usual ones anew."""
    state = dict.fromkeys(
        [
            "usual_error",
            "usual_deviation",
            "evidence",
            "postponed",
            "summed_errors",
            "summed_deviations",
        ],
        0.0,
    )
    noticed = old["drift"] if old else {"rows": np.zeros(32, int), "noticed": 0}
    trusted = np.outer([_LARGEST, -_LARGEST], np.ones(targets))
    return state | {
        "age": 0,
        "rising": 0,
        "rows": noticed["rows"],
        "noticed": noticed["noticed"],
        "trusted": trusted,
    }


def _stream(estimator: State) -> None:
    """It has no keys yet, and no level has a gain. It is surveyed before its next row."""
    pipeline = estimator["pipeline"]
    columns, monitor = pipeline["columns"], pipeline["monitor"]
    has_labels = pipeline["target_kind"] == "labels"
    units = len(pipeline["targets"]["columns"]) if has_labels else pipeline["targets"]["units"]
    weighted = int(pipeline["scaler"]["totals"][_WEIGHTED_ROWS]) or pipeline["rows_seen"]
    numbers = len(columns["kinds"]) + 3 * len(_with_calendars(columns))
    scaler = pipeline["scaler"] = _scaler(pipeline, numbers, max(units, 1) if has_labels else 1)
    options = pipeline["scaler_options"]
    pipeline["scaler_options"] = {name: options[name] for name in ("dtype", "reach", "freezes")}
    pipeline["scaler_options"]["memory"] = 1e5 if options["freezes"] else options["memory"] / 5

    priors = scaler["target_scales"][0]
    if not len(priors):
        even: dict[str, Any] = {"frequencies": np.ones(units), "known_rows": units}
        report = monitor["report"] if monitor else even
        priors = report["frequencies"][:units] / max(report["known_rows"], 1)
    most = estimator["applied"].get("max_categories", 1 << 20)
    records = np.zeros((0, 2 + 4 * min(max(units - has_labels, 1), 8)))
    pipeline["keys"] = {"columns": [], "most": most, "keys": np.zeros(0, int), "records": records}
    pipeline["keys"].update(priors=priors, prior_weight=float(weighted), counts=np.zeros((0, 2)))

    pipeline.update(learned=pipeline.pop("rows_seen"), restart_at=0)
    pipeline.update(dict.fromkeys(["weighted", "next_survey", "surveyed", "unsettled"], weighted))
    pipeline["replay"] = _replay(estimator, columns, 1 if has_labels else units)
    pipeline["drift"] = _drift(monitor, scaler["target_scales"].shape[1])
    pipeline["monitor"] = monitor and _monitor(monitor)


def _cell_rules(pipeline: State, note: State) -> None:
    """The command kept them in its note. They become the formats of the columns."""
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


def estimator(state: State, training_table: State | None) -> None:
    """In format 2 a kind was final at once, and a sparse column never became dense."""
    pipeline = state["pipeline"]
    network(pipeline["network"])
    pipeline["columns"].update(spellings={}, formats={}, first_values={}, words={})
    pipeline["columns"].update(labels=None, scaled=0, sparse_indices=[])
    _stream(state)
    if training_table is not None:
        _cell_rules(pipeline, training_table)
        state["notes"]["training_table"] = training_table
