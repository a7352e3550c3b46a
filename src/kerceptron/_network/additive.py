"""An additive layer's arrays and state: its rows of weights, and the keys that own them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerceptron._checks import check_fits
from kerceptron._core.layout import Layer, Slots
from kerceptron._core.slots import (
    CODE_BITS,
    EVERY_MARK,
    FIRST_CATEGORY_KEY,
    FIRST_WORD_KEY,
    LEAST_USES,
    RANKS,
    WORD,
    WORD_BITS,
    evict,
    index_keys,
    is_open,
    is_varied,
)
from kerceptron._description import FLOAT64, Array
from kerceptron._jit.simd import PACK_BYTES
from kerceptron._jit.structs import padded_zeros
from kerceptron._layers import AnyLayer, ExplicitLayer, Weights
from kerceptron.features import Additive

State = dict[str, Array]
SPARSE = -1  # in place of an input's number, for a sparse column's key
SEED_NORM = 0.3  # of a new key's random weights
PER_KEY = ("keys", "uses", "marks", "peaks")
_FEWEST_SLOTS, _GROWTH, _EVICTED_SHARE = 1024, 4, 1 / 8


def map_of(spec: AnyLayer) -> Additive | None:
    is_additive = isinstance(spec, ExplicitLayer) and isinstance(spec.features, Additive)
    return spec.features if is_additive else None  # type: ignore[union-attr, return-value]


def path_units(specs: Sequence[AnyLayer]) -> int:
    return specs[-1].units if getattr(specs[0], "linear_path", None) else 0


def packed_keys(inputs: Any, codes: Array) -> Array:
    """As the core and the file have them."""
    words, categories = (
        FIRST_WORD_KEY + (inputs << WORD_BITS),
        FIRST_CATEGORY_KEY + (inputs << CODE_BITS),
    )
    return codes + np.where(inputs == SPARSE, 0, np.where(codes >= WORD, words, categories))


def unpacked_keys(keys: Array) -> tuple[Array, Array]:
    """Each key's input and code, or `SPARSE` and its column. Words have codes from `WORD` on."""
    is_word = keys >= FIRST_WORD_KEY
    first = np.where(is_word, FIRST_WORD_KEY, FIRST_CATEGORY_KEY)
    inputs, codes = np.divmod(keys - first, np.where(is_word, 1 << WORD_BITS, 1 << CODE_BITS))
    is_sparse = keys < FIRST_CATEGORY_KEY
    return np.where(is_sparse, SPARSE, inputs), np.where(is_sparse, keys, codes)


def are_single_words(keys: Array) -> Array:
    return (keys >= FIRST_WORD_KEY) & (keys & WORD > 0)


def allocate(layer: Layer, spec: AnyLayer, path: int, keys: int, newcomers: int) -> None:
    """Give a layer that has the arrays of all layers those of its own."""
    features = map_of(spec)
    assert features and isinstance(spec, ExplicitLayer)
    layer.additive.lanes = spec.units + path
    _allocate_slots(layer, features, keys, newcomers)
    _allocate_weights(layer, spec)
    _allocate_row(layer, features)


def allocate_slots(
    slots: Slots, keys: int, newcomers: int, most: int, dtype: Any, *, grows: bool
) -> None:
    """An empty table with room for `keys`, and for more to come."""
    if keys > most:
        raise ValueError(f"there are {keys:,} keys, but max_categories is {most:,}")
    wanted = keys + newcomers
    if grows and wanted:
        wanted = max(_GROWTH * wanted, _FEWEST_SLOTS)
    slots.used, slots.capacity, slots.most = keys, min(wanted, most), most
    slots.evicted_at_once = math.ceil(_EVICTED_SHARE * most)
    slots.grows = int(grows)
    buckets = 1 << (2 * slots.capacity - 1).bit_length()  # at most half are ever full
    slots.buckets, slots.mask = np.zeros(2 * buckets, np.int64), buckets - 1
    slots.keys, slots.uses, slots.marks = np.zeros((3, slots.capacity), np.int64)
    slots.peaks = np.zeros(slots.capacity, dtype)


def index(slots: Slots) -> None:
    """Make the keys that were restored findable."""
    if slots.used and not index_keys[FLOAT64](slots.address, 0.0):
        raise ValueError("a key stands twice")


def remove_keys(slots: Slots, rows: Array, count: int) -> None:
    """See `slots.evict`."""
    evict[rows.dtype](slots.address, rows, count, np.zeros(RANKS, np.int64))


def _allocate_slots(layer: Layer, features: Additive, keys: int, newcomers: int) -> None:
    slots = layer.slots
    allocate_slots(
        slots, keys, newcomers, features.max_categories, layer.bias.dtype, grows=features.grows
    )
    row_bytes = layer.additive.lanes * layer.bias.itemsize + PACK_BYTES
    what = f"The weights of {layer.count + slots.capacity:,} features and categories"
    check_fits((layer.count + slots.capacity) * row_bytes, what, "Lower max_categories.")


def _allocate_weights(layer: Layer, spec: ExplicitLayer) -> None:
    additive, update, path = layer.additive, layer.update, spec.linear_path
    zeros = functools.partial(padded_zeros, layer.bias.dtype)
    lanes = additive.lanes
    layer.bias, layer.rounded_scale, update.steps = zeros(lanes), zeros(lanes), zeros(lanes)
    additive.path_errors, additive.table_steps = zeros(lanes), zeros(lanes)
    additive.word_steps = zeros(lanes)
    layer.scale = padded_zeros(np.float64, lanes)
    layer.scale[:] = layer.rounded_scale[:] = 1
    rows, stride = layer.count + layer.slots.capacity + 1, len(layer.bias)
    layer.coefficients = zeros(rows * stride).reshape(rows, stride)
    # The last layer reads the path's sums a whole pack at a time, from the middle of this row.
    layer.passes.sums = zeros(stride + PACK_BYTES // layer.bias.itemsize, len(layer.passes.x))
    additive.seed_size = SEED_NORM * math.sqrt(3 / spec.units)
    if path:
        additive.word_rate, additive.word_decay = path.word_rate, path.word_decay
        additive.number_rate, additive.table_rate = path.number_rate, path.table_rate
        update.learns |= path.number_rate + path.table_rate > 0


def _allocate_row(layer: Layer, features: Additive) -> None:
    additive, inputs = layer.additive, layer.inputs
    zeros = functools.partial(padded_zeros, layer.bias.dtype)
    additive.categories = np.array(features.categorical, np.int64)
    for name in ("is_number", "step_factors", "lines", "tails", "places"):
        setattr(additive, name, zeros(inputs))
    additive.is_number[:inputs] = features._is_number(inputs)
    additive.gaps, additive.census = np.zeros(inputs), np.zeros((inputs, 2), np.int64)

    splines = features._splines(inputs)
    additive.splines = np.column_stack([splines.inputs, splines.starts])
    additive.spline_cells = splines.cells.astype(layer.bias.dtype)
    additive.spline_step_factors, additive.spline_shares = (
        zeros(len(splines.inputs)) for _ in range(2)
    )
    knots, inverse_widths = features._segments(inputs)
    segments = knots.shape[1] if len(splines.inputs) else 0
    additive.segment_share = 1 / knots.shape[1]
    additive.knots, additive.inverse_widths = zeros(inputs, segments), zeros(inputs, segments)
    additive.knots[:, :inputs] = knots.T[:segments]
    additive.inverse_widths[:, :inputs] = inverse_widths.T[:segments]

    entries = inputs + 2 * len(splines.inputs) + PACK_BYTES // 4  # the core writes a little ahead
    additive.rows = np.zeros(entries, np.int64)
    additive.values, additive.step_values = zeros(entries), zeros(entries)


def set_emphasis(layer: Layer, features: Additive) -> None:
    emphasis, additive = features._emphasis(layer.inputs), layer.additive
    additive.step_factors[: layer.inputs] = emphasis[:, 0]
    additive.spline_step_factors[: len(additive.splines)] = features._splines(
        layer.inputs
    ).step_factors


def views(layer: Layer) -> State:
    slots, lanes = layer.slots, layer.additive.lanes
    return {
        "coefficients": layer.coefficients[: layer.count + slots.used, :lanes],
        "scale": layer.scale[:lanes],
        "bias": layer.bias[:lanes],
        "gaps": layer.additive.gaps,
        "census": layer.additive.census,
        **{name: getattr(slots, name)[: slots.used] for name in PER_KEY},
    }


def keyless(state: State) -> State:
    """For a layer that is to `share_keys`."""
    fixed = len(state["coefficients"]) - len(state["keys"])
    none = {name: state[name][:0] for name in PER_KEY}
    return state | none | {"coefficients": state["coefficients"][:fixed]}


def share_keys(layer: Layer, old: Layer) -> None:
    """Take the other's keys and weights themselves. Their rows must be equally long."""
    layer.coefficients = old.coefficients
    for name in Slots.fields:
        setattr(layer.slots, name, getattr(old.slots, name))


def parameters(state: State, spec: AnyLayer) -> Weights:
    matrix, path = np.split(state["coefficients"] * state["scale"], [spec.units], axis=1)
    bias = state["bias"][: spec.units] if spec.bias else None
    keys = np.column_stack(unpacked_keys(state["keys"]))
    return Weights(matrix, bias, keys=keys, path=path if path.shape[1] else None)


def from_parameters(init: Weights, path_units: int) -> State:
    rows = len(init.matrix)
    path = np.zeros((rows, path_units)) if init.path is None else init.path
    if path.shape[1] != path_units:
        raise ValueError(f"init has a path to {path.shape[1]} outputs, but needs {path_units}")
    keys = packed_keys(*(np.zeros((2, 0), np.int64) if init.keys is None else init.keys.T))
    bias = np.zeros(init.matrix.shape[1]) if init.bias is None else init.bias
    return {
        "coefficients": np.hstack([init.matrix, path]),
        "bias": np.pad(bias, (0, path_units)),
        "keys": keys,
        "uses": np.full(len(keys), LEAST_USES),
        "marks": np.full(len(keys), EVERY_MARK),
    }


def only_keys(state: State, is_kept: Array) -> State:
    fixed = np.ones(len(state["coefficients"]) - len(is_kept), bool)
    kept = {name: state[name][is_kept] for name in PER_KEY}
    return state | kept | {"coefficients": state["coefficients"][np.append(fixed, is_kept)]}


def have_effect(state: State) -> Array:
    """For each key, as `additive.has_effect` decides it. A sparse column always has."""
    inputs = unpacked_keys(state["keys"])[0]
    are_open = np.append(is_open(*state["census"].T), True)[inputs]
    counts = (state["uses"] >= LEAST_USES) & (are_open | is_varied(state["marks"]))
    return counts | (inputs == SPARSE)


def without_rare_categories(state: State) -> State:
    """The same function, without the categories and words that have no effect yet."""
    return only_keys(state, have_effect(state))
