"""From raw columns to the network's inputs, as `Columns` and `Scaler` go."""

import math
from collections import Counter

import numpy as np

from kerceptron._core import scaling
from kerceptron._inputs.columns import Columns
from kerceptron._inputs.scaler import Scaler
from kerceptron._inputs.values import GAPS, meaning, spelling
from kerceptron._inputs.vocabulary import UNSEEN, Vocabulary
from kerceptron._onnx.graph import Graph, Tensor, side_by_side

ROWS = "rows"
OUTPUTS = ("prediction", "probabilities")


def _is_one_matrix(columns: Columns) -> bool:
    return columns.names is None and not columns.vocabularies


def input_names(columns: Columns) -> list[str]:
    if columns.sparse_width:
        raise ValueError(
            "ONNX export does not cover sparse models, and this one was given a sparse matrix, "
            "or dicts with too many keys for a column each"
        )
    if columns.names is None:
        return ["X"] if _is_one_matrix(columns) else [f"x{j}" for j in range(columns.count)]
    names = [str(name) for name in columns.names]
    for name, count in Counter([*names, *OUTPUTS, ""]).items():
        if count > 1:
            raise ValueError(
                f"a column is named {name!r}, but in ONNX each input and output needs a name of "
                "its own: rename the column, and train again"
            )
    return names


def _spellings(vocabulary: Vocabulary) -> dict[str, float]:
    """The code of each text that is usual for a value, or for no value. ONNX parses no text."""
    words = [*sorted(GAPS), "true", "false"]
    texts = [*words, *map(str.upper, words), *map(str.title, words), "NaN", " "]
    for value in vocabulary.values:
        if value is not None:
            meant = meaning(value)
            texts += [spelling(value), str(value), spelling(meant)]
            if isinstance(meant, int):
                texts.append(f"{meant}.0")
    cells = {text: float(np.floor(vocabulary.cell(text))) for text in texts}
    return {text: cell for text, cell in cells.items() if cell != UNSEEN}


def _codes(text: Tensor, vocabulary: Vocabulary) -> Tensor:
    cells = _spellings(vocabulary)
    codes = text.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=[key.encode(errors="backslashreplace") for key in cells],
        values_floats=[float(cell) for cell in cells.values()],
        default_float=float(UNSEEN),
    )
    return codes.cast(np.float64)


def cells(graph: Graph, columns: Columns) -> Tensor:
    """Declare the inputs. Returns the rows of a `Table`."""
    names = input_names(columns)
    if _is_one_matrix(columns):
        return graph.input(names[0], np.float64, [ROWS, columns.count])
    return side_by_side(
        [
            _codes(graph.input(name, object, [ROWS, 1]), columns.vocabularies[j])
            if j in columns.vocabularies
            else graph.input(name, np.float64, [ROWS, 1])
            for j, name in enumerate(names)
        ]
    )


def _calendar(seconds: Tensor) -> list[Tensor]:
    time_of_day = seconds % scaling.DAY
    days = (seconds - time_of_day) / scaling.DAY
    return [time_of_day, (days + scaling.EPOCH_WEEKDAY) % 7, days % scaling.DAYS_A_YEAR]


def _standardised(values: Tensor, scaler: Scaler) -> Tensor:
    """NaN stays NaN, which `Clip` does not promise."""
    mean, inverse_spreads = scaler.input_units()
    z = (values - mean) * inverse_spreads
    reach = scaler.options.reach
    return z.apply("IsNaN").where(math.nan, z.apply("Clip", -reach, reach))


def squashed(z: Tensor) -> Tensor:
    """A missing number counts as 0."""
    z = z.apply("IsNaN").where(0.0, z)
    return z / (1 + z * z / scaling.SQUASH).apply("Sqrt").apply("Sqrt")


def _one_hot(raw: Tensor, columns: Columns, scaler: Scaler) -> Tensor:
    numbers = squashed(_standardised(raw, scaler))
    if not columns.vocabularies:
        return numbers
    sizes = np.maximum(columns.one_hot_sizes, 1)
    sources = np.repeat(np.arange(columns.count), sizes)
    codes = np.concatenate([np.arange(size, dtype=np.float64) for size in sizes])
    hot = raw.columns(sources).apply("Equal", codes).cast(np.float64) * scaling.CATEGORY_VALUE
    is_category = raw.graph.constant(np.isin(sources, columns.category_columns))
    return is_category.where(hot, numbers.columns(sources))


def scaled(raw: Tensor, columns: Columns, scaler: Scaler) -> Tensor:
    """What the estimator's `scale` gives."""
    if not columns.is_additive:
        return _one_hot(raw, columns, scaler)
    calendars = [part for j in columns.time_columns for part in _calendar(raw.columns([j]))]
    values = side_by_side([raw, *calendars])
    is_category = raw.graph.constant(np.isin(np.arange(columns.width), columns.category_columns))
    return is_category.where(values, _standardised(values, scaler))
