"""From format 3 to format 4. The answers that waited for their labels are dropped."""

import math
from typing import Any

import numpy as np

from kerceptron._description import Array

State = dict[str, Any]
_EVERY_MARK, _LEAST_USES = (1 << 63) - 1, 3
_COMMON, _FOLDS, _BLOCK, _PLACES = 6, 8, 16, 64
_NO_ROWS_TAG = 0.5  # no row has it, so none leaves the level out


def _marks(rows: Array) -> Array:
    """As if all of a key's rows had been different."""
    return np.where(
        rows >= _LEAST_USES, _EVERY_MARK, (1 << np.clip(rows, 0, 3).astype(np.int64)) - 1
    )


def network(state: State) -> None:
    for layer in state.get("states", ()):
        if "gaps" in layer:
            layer["marks"] = _marks(layer["uses"])
            layer["census"] = np.zeros((len(layer["gaps"]), 2), np.int64)


def _gains(levels: State | None, keys: int) -> tuple[Array, Array]:
    """The new ones, and the share of each key's last error in its one level of errors."""
    gains, shares = np.zeros(_COMMON + 2 * keys), np.zeros(keys)
    if levels:
        old = levels["gains"]
        last, mean = old[_COMMON : _COMMON + 2 * keys].reshape(keys, 2).T
        gains[:_COMMON], gains[_COMMON::2] = old[:_COMMON], last + mean
        gains[-1] = old[_COMMON + 2 * keys] if keys else gains[-1]
        shares = last / np.where(last + mean > 0, last + mean, 1)
    return gains, shares


def _keys(pipeline: State, shares: Array) -> None:
    """Any seven folds hold all that a key knew. Its ids get no weights of their own."""
    keys, scales = pipeline["keys"], pipeline["scaler"]["target_scales"]
    old, (rows, new_rows) = keys["records"], keys.pop("counts").T
    uses, weights = old[:, 0], old[:, 1:2]
    sums, last, mean, recent = np.moveaxis(old[:, 2:].reshape(len(old), old.shape[1] // 4, 4), 2, 0)
    outputs = sums.shape[1] if len(rows) else 1
    origins, units = scales[:2, :outputs] if scales.size else (np.zeros(outputs), np.ones(outputs))
    records, share = np.zeros((len(old), 1 + outputs, _BLOCK)), shares[keys["keys"] % _PLACES, None]
    if len(old):
        inverses = 1 / np.where(units > 0, units, np.inf)
        records[:, 0, :_FOLDS], records[:, 0, _FOLDS] = weights / (_FOLDS - 1), _NO_ROWS_TAG
        records[:, 1:, :_FOLDS] = ((sums - origins * weights) * inverses / (_FOLDS - 1))[..., None]
        records[:, 1:, _FOLDS] = (share * last + (1 - share) * mean) * inverses
        records[:, 1:, _FOLDS + 3] = (sums / weights + recent - origins) * inverses
    repeats = new_rows + 8 < 0.8 * rows
    keys.update(
        ids=[],
        uses=uses.astype(np.int64),
        marks=_marks(uses),
        records=records.reshape(len(old), (1 + outputs) * _BLOCK).astype(np.float32),
        census=np.column_stack([new_rows, repeats * (new_rows + 9)]).astype(np.int64),
        spreads=np.zeros(len(rows)),
        origins=origins,
        units=units,
    )


def _levels(old: State | None, gains: Array, units: int) -> State:
    """The gains stay until evidence at the model's delay moves them."""
    size, recent = len(gains) + 1, old["recent"] if old else np.zeros((units, _COMMON))
    packs = -(-size // 8)
    return {
        "recent": recent,
        "copy": recent,
        "gains": np.pad(gains, (0, 8 * packs - len(gains))),
        "total_gain": old["total_gain"] if old else 0.0,
        "products": np.zeros((size, 8 * (packs | 1))),
        "agreements": np.zeros(8 * packs),
        **{"energy": 0.0, "evidence": 0.0, "periods": 0, "pending": 0},
    }


def _monitor(monitor: State, gains: Array, units: int) -> State:
    report, intervals, novelty = monitor["report"], monitor["intervals"], monitor["novelty"]
    report["counts"] = np.delete(report["counts"], 2)  # the repeated rows
    levels, nothing = intervals["levels"], np.zeros(0, np.int64)
    intervals["levels"] = np.pad(levels, [(0, 0), (0, 5)])
    intervals.update(atoms=np.zeros(len(levels)), distances=np.zeros_like(intervals["errors"]))
    intervals.update(places=nothing, words=nothing, filtered=0, new_rows=0, conflicts=0, drawn=0)
    novelty.update(marks=np.zeros(len(novelty["masses"]), np.int64), offered=0)
    kept = {"report": report, "intervals": intervals, "novelty": novelty}
    return kept | {"levels": _levels(monitor.get("levels"), gains, units)}


def _drift(old: State, units: int) -> State:
    """It learns anew what its blocks are usually like."""
    signs = np.zeros((2 + units, 10))
    signs[:, 4] = 2.0
    deviation = old["usual_error"] * old["summed_deviations"] / (old["summed_errors"] or 1.0)
    kept = {name: old[name] for name in ("usual_error", "rows", "noticed")}
    return kept | {"signs": signs, "age": 0, "alarm": 0, "lead": 0.0, "usual_deviation": deviation}


def estimator(class_name: str, state: State) -> None:
    pipeline = state["pipeline"]
    network(pipeline["network"])
    pipeline["scaler_options"]["is_additive"] = bool(pipeline["columns"].pop("is_additive"))
    pipeline["columns"]["folded_tags"] = list(pipeline["columns"]["spellings"])
    units, monitor = len(pipeline["keys"]["priors"]), pipeline["monitor"]
    gains, shares = _gains(monitor and monitor.get("levels"), len(pipeline["keys"]["counts"]))
    _keys(pipeline, shares)
    pipeline.update(births=np.zeros(units, np.int64), delay=None, logits=[1.0, 0.0], past={})
    pipeline.update(monitor=monitor and _monitor(monitor, gains, units))
    pipeline["drift"] = _drift(pipeline["drift"], units)
    if class_name == "RBFClassifier":
        usual = 4 + math.log(max(units - 1, 1))
        pipeline["logits"] = [state["notes"].pop("sharpness", None) or usual, 0.5]

    replay, numbers = pipeline["replay"], pipeline["scaler"]["target_scales"].shape[1]
    unknown = np.tile(np.repeat([np.nan, 0], numbers), (len(replay["rows"]), 1))
    replay["rows"] = np.hstack([replay["rows"], unknown])
    if replay["rate"] and state["applied"].get("replay", "auto") == "auto":
        replay["rate"] = None
