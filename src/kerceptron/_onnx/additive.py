"""An additive first layer, as `_core/additive.py` computes it: a sum of some rows of its matrix."""

import numpy as np

from kerceptron._core.additive import HATS, KNEE, LAST_PLACE
from kerceptron._core.slots import CODE_BITS, WORD
from kerceptron._description import Array
from kerceptron._network.additive import unpacked_keys, without_rare_categories
from kerceptron._network.layer_state import State
from kerceptron._onnx.graph import Tensor, side_by_side
from kerceptron._onnx.words import Text, looked_up
from kerceptron.features import Additive

# Features that are on: their rows of the matrix, and their values. Both are (n, features).
Entries = tuple[Tensor, Tensor]


def _hats(phi: Additive, z: Tensor, is_present: Tensor, inputs: int, dtype: np.dtype) -> Entries:
    splines = phi._splines(inputs)
    knots, inverse_widths = (each.astype(dtype).astype(float) for each in phi._segments(inputs))
    shares = ((z.unsqueeze(2) - knots) * inverse_widths).apply("Clip", 0.0, 1.0)
    places = (shares.sum(2) / knots.shape[1]).apply("Min", LAST_PLACE)
    places = places.columns(splines.inputs) * splines.cells.astype(float)
    cells = places.apply("Floor")
    is_on = is_present.columns(splines.inputs)
    right = (places - cells) * is_on
    left_rows = cells.cast(np.int64) + splines.starts
    rows = side_by_side([left_rows, left_rows + np.array(1, np.int64)])
    return rows, side_by_side([is_on - right, right])


def _keys(state: State) -> tuple[Array, Array, Array]:
    """The input, the code and the row of each."""
    rows = np.arange(len(state["coefficients"]) - len(state["keys"]), len(state["coefficients"]))
    return *unpacked_keys(state["keys"]), rows


def _words(j: int, text: Text, state: State) -> Entries:
    owners, codes, rows = _keys(state)
    own = (owners == j) & (codes >= WORD)
    found = looked_up(
        text.codes, dict(zip(codes[own].tolist(), rows[own].tolist(), strict=True)), 0
    )
    return found, found.cast(bool).cast(np.float64) * text.value


def _categories(phi: Additive, x: Tensor, state: State) -> Entries:
    owners, codes, rows = _keys(state)
    is_category, inputs = (owners >= 0) & (codes < WORD), np.array(phi.categorical)
    table = zip(
        ((owners << CODE_BITS) + codes)[is_category].tolist(),
        rows[is_category].tolist(),
        strict=True,
    )
    given = x.columns(phi.categorical)
    is_code = given.apply("GreaterOrEqual", 0.0)  # NaN is not
    keys = is_code.where(given + (inputs << CODE_BITS).astype(float), -1.0).cast(np.int64)
    found = looked_up(keys, dict(table), 0)
    return found, found.cast(bool).cast(np.float64)


def sums(phi: Additive, x: Tensor, inputs: int, state: State, texts: dict[int, Text]) -> Tensor:
    """Those of the units, and after them those of the linear path."""
    state = without_rare_categories(state)
    matrix = state["coefficients"]
    # Knots can lie so close together that the rounding of an input decides its cell.
    x = x.cast(matrix.dtype).cast(np.float64)
    is_missing = x.apply("IsNaN")
    z = is_missing.where(0.0, x) * phi._is_number(inputs).astype(float)
    bend = KNEE / z.apply("Abs").apply("Max", KNEE)
    lines = z * bend * (2 - bend)
    gaps = is_missing.cast(np.float64)
    total = side_by_side([lines, z - lines, gaps]) @ matrix[: HATS * inputs].astype(float)

    entries = [_categories(phi, x, state)] if phi.categorical else []
    entries += [_words(j, text, state) for j, text in texts.items()]
    if len(phi._splines(inputs).inputs):
        entries.append(_hats(phi, z, 1 - gaps, inputs, matrix.dtype))
    if entries:
        rows, values = map(side_by_side, zip(*entries, strict=True))
        weights = x.graph.node("Gather", np.array(matrix), rows).cast(np.float64)
        total = total + (values.unsqueeze(1) @ weights).reshape(-1, matrix.shape[1])
    return total * state["scale"] + state["bias"].astype(float)
