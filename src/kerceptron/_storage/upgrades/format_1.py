"""From format 1 to format 2."""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

State = dict[str, Any]


def name_lost_modules() -> None:
    """A River model's pickle names two classes that are gone. Only their attributes count."""
    for name in ("Keys", "Lane"):
        module = ModuleType(f"kerceptron._estimators.{name.lower()}")
        setattr(module, name, SimpleNamespace)
        sys.modules[module.__name__] = module


def network(state: State) -> None:
    if state["inputs"] is not None:
        state["skipped_error"] = 0.0


def _columns(pipeline: State) -> None:
    """Format 1 had one-hot inputs with fixed categories, and its times were plain numbers."""
    columns = pipeline["columns"]
    categories = columns["categories"]
    # The scaler has a column for each, so a damaged count cannot take all the memory.
    count = min(columns["count"], pipeline["scaler"]["statistics"].shape[1])
    columns.update(
        kinds=["category" if j in categories else "number" for j in range(count)],
        limits={j: len(values) for j, values in categories.items()},
        ordered=[],
        is_additive=False,
        sparse_width=0,
        matching="position",
    )


def _scaler(pipeline: State) -> None:
    """It learns to watch runs of outliers."""
    options, scaler = pipeline["scaler_options"], pipeline["scaler"]
    options["early_weight"] = options.pop("doubt")
    scaler["statistics"] = np.pad(scaler["statistics"], [(0, 10), (0, 0)])
    scaler["statistics"][3] = 0  # no run has begun
    scaler["totals"] = np.insert(scaler["totals"], 2, [0, 0])


def estimator(class_name: str, state: State) -> None:
    """No rows were kept, and none were scored. A new argument takes its default."""
    pipeline = state["pipeline"]
    if class_name.startswith("MLK"):
        state["parameters"]["replay"] = state["applied"]["replay"] = 0
    network(pipeline["network"])
    _columns(pipeline)
    _scaler(pipeline)
    pipeline["replay"] = pipeline["monitor"] = None


def river(attributes: State) -> State:
    """It was the plain pickle of the attributes, and kept the keys beside the estimator."""
    model, keys = attributes["_model"], attributes["_keys"]
    if keys is not None:
        state = model.__kerceptron_state__(checkpoint=True)
        coded = {j: name for j, name in enumerate(keys.names) if name in keys.codes}
        state["pipeline"]["columns"].update(
            names=list(keys.names),
            kinds=["category" if name in keys.codes else "number" for name in keys.names],
            categories={j: tuple(keys.codes[name]) for j, name in coded.items()},
            limits={j: keys.room[name] for j, name in coded.items()},
            matching="fixed keys",
        )
        model = model.__kerceptron_from_state__(state)
    private = ("_model", "_keys", "_has_warned", "_lane", "_is_current")
    parameters = {name: value for name, value in attributes.items() if name not in private}
    return {"parameters": parameters, "model": model}
