"""From raw columns to the network's inputs, as `Schema`, `Keys` and `Scaler` go, and the levels."""

import math
from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from kerceptron._columns import zones
from kerceptron._columns.formats import Format
from kerceptron._columns.kinds import Column
from kerceptron._columns.schema import Schema
from kerceptron._columns.values import GAPS, meaning, spelling
from kerceptron._columns.vocabulary import CHARACTER_LOTS, LOTS, UNSEEN, Vocabulary, lot_in, lot_of
from kerceptron._columns.words import DIGESTS, PAIR_FACTOR, Words
from kerceptron._core.codes import NUMBERS
from kerceptron._core.slots import HASHES, PAIR, WORD
from kerceptron._description import Array
from kerceptron._model import Model
from kerceptron._model.fingerprints import TAGS, VALUE_TAGS
from kerceptron._model.keys import FOLDS, LARGEST_ID, NO_VALUE, PLACES, SHRINK
from kerceptron._model.levels import COMMON, COPY, ERRORS, FADE, LEAST_SHARE, RECENT, TARGETS
from kerceptron._model.one_hot import CATEGORY_VALUE
from kerceptron._model.scaler import CODES, DAY, DAYS_A_YEAR, EPOCH_WEEKDAY, FLOOR, SQUASH, Scaler
from kerceptron._onnx.graph import Graph, Tensor, side_by_side

_UNKNOWN, _PADDING = -1, -2  # in place of a hash
ROWS = "rows"
OUTPUTS = ("prediction", "probabilities")


def _whole(numbers: int | list[int]) -> Array:
    return np.array(numbers, np.int64)


def looked_up(keys: Tensor, table: dict[int, int], default: int) -> Tensor:
    """The keys are never below `_PADDING`."""
    table = {_PADDING - 1: default, **table}  # it may not be empty
    lists = {"keys_int64s": list(table), "values_int64s": list(table.values())}
    return keys.apply("LabelEncoder", domain="ai.onnx.ml", default_int64=default, **lists)


def _neighbours(each: Tensor) -> tuple[Tensor, Tensor]:
    """All of a row's but the last, and all but the first."""
    axis, end = _whole([1]), _whole([2**62])
    return each.apply("Slice", _whole([0]), _whole([-1]), axis), each.apply(
        "Slice", axis, end, axis
    )


def _where(is_true: Tensor, value: Tensor, otherwise: int) -> Tensor:
    return is_true.where(value, _whole(otherwise))


class Text(NamedTuple):
    cell: Tensor  # as a category
    codes: Tensor  # of its words and pairs, each only once, and −1 in the other places
    value: Tensor  # of each of those


def text(words: Tensor, vocabulary: Words) -> Text:
    """`words` are texts of shape (n, any), filled up with "" at the end of each row."""
    known = {"": _PADDING} | {word: code - WORD for code, word in vocabulary.words.items()}
    hashes = words.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(known),
        values_int64s=list(known.values()),
        default_int64=_UNKNOWN,
    )
    # Two more places, so that no row is empty, and each has a pair.
    hashes = hashes.apply("Pad", _whole([0, 0, 0, 2]), _whole(_PADDING))
    is_known, is_word = (hashes.apply("Greater", _whole(x)) for x in (_UNKNOWN, _PADDING))
    ones = is_word.cast(np.float64)
    count = ones.sum(1, keepdims=True)

    factors = (2 * ones.apply("CumSum", _whole(1)) - 1).cast(np.int64)
    terms = (_where(is_known, hashes, 0) * factors).apply("Mod", _whole(DIGESTS))
    digest = terms.cast(np.float64).sum(1, keepdims=True).cast(np.int64)
    codes = {each: int(cell) for each, cell in vocabulary.cells.items()}
    code = looked_up(digest.apply("Mod", _whole(DIGESTS)), codes, UNSEEN).cast(np.float64)
    # A text that counts has come three times, and then so have all its words.
    has_unknown = is_known.cast(np.float64).sum(1, keepdims=True) < count
    cell = (count < 1).where(math.nan, has_unknown.where(UNSEEN, code))

    left, right = _neighbours(hashes)
    pairs = (left * _whole(PAIR_FACTOR) + right).apply("Mod", _whole(HASHES)) + _whole(PAIR)
    has_left, has_right = _neighbours(is_known)
    are_known = has_left.apply("And", has_right)
    found = [_where(is_known, hashes + _whole(WORD), -1), _where(are_known, pairs, -1)]
    return Text(cell, _distinct(side_by_side(found)), 1 / count.apply("Max", 1.0).apply("Sqrt"))


def _distinct(codes: Tensor) -> Tensor:
    """The last in falling order is a −1, which can go."""
    width = codes.apply("Shape", start=1)
    these, following = _neighbours(codes.graph.node("TopK", codes, width, outputs=2))
    return _where(these.apply("Greater", following), these, -1)


def _is_one_matrix(schema: Schema) -> bool:
    has_text = schema.vocabularies or any(each.format.is_ignored for each in schema.dense)
    return schema.names is None and not has_text


def input_names(schema: Schema) -> list[str]:
    if schema.sparse_width:
        raise ValueError(
            "ONNX export does not cover sparse models, and this one was given a sparse matrix, "
            "or dicts with too many keys for a column each"
        )
    if schema.names is None:
        return ["X"] if _is_one_matrix(schema) else [f"x{j}" for j in range(schema.count)]
    names = [str(name) for name in schema.names]
    for name, count in Counter([*names, *OUTPUTS, ""]).items():
        if count > 1:
            raise ValueError(
                f"a column is named {name!r}, but in ONNX each input and output needs a name of "
                "its own: rename the column, and train again"
            )
    return names


def _spellings(vocabulary: Vocabulary, format: Format) -> dict[str, float]:
    """The cell of each text that is usual for a value, or for no value. ONNX parses no text."""
    words = [*sorted(GAPS), "true", "false", *format.missing]
    texts = ["NaN", " ", *map(str, format.missing_numbers)]
    for value in vocabulary.cells:
        meant = meaning(value)
        texts += [spelling(value), str(value), spelling(meant)]
        if isinstance(meant, int):
            texts.append(f"{meant}.0")
        elif vocabulary.folds_case:
            words.append(str(value))
    texts += [case(word) for word in words for case in (str, str.lower, str.upper, str.title)]
    cells = {text: vocabulary.cell(format.word(text)) for text in texts}
    # The runtime takes `str` of any object, and these are pandas' missing values.
    gaps = dict.fromkeys(["None", "<NA>", "NaT"], math.nan)
    return gaps | {text: cell for text, cell in cells.items() if not cell < 0}


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _codes(text: Tensor, codes: dict[str, float], default: float) -> Tensor:
    found = text.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=[*map(_encoded, codes)],
        values_floats=list(codes.values()),
        default_float=default,
    )
    return found.cast(np.float64)


def _unmarked(numbers: Tensor, formats: list[Format]) -> Tensor:
    """NaN for the numbers that mark a missing value."""
    for marks in zip_longest(*(each.missing_numbers for each in formats), fillvalue=math.nan):
        numbers = numbers.apply("Equal", np.array(marks)).where(math.nan, numbers)
    return numbers


def _input(graph: Graph, name: str, column: Column) -> Tensor:
    _, _, vocabulary, format = column
    if vocabulary is None and not format.is_ignored:
        return _unmarked(graph.input(name, np.float64, [ROWS, 1]), [format])
    text = graph.input(name, object, [ROWS, 1])
    if vocabulary is None:
        return _codes(text, {"": math.nan}, math.nan)
    codes = {each: cell // 1 for each, cell in _spellings(vocabulary, format).items()}
    return _codes(text, codes, float(UNSEEN))


def lots(graph: Graph, schema: Schema) -> dict[int, Tensor]:
    """Of each column of categories. The graph lists only the texts whose lot is not their own."""
    found, names = {}, input_names(schema)
    for j in schema.categories:
        text, cells = Tensor(graph, names[j]), _spellings(*schema.dense[j][2:])  # type: ignore[arg-type]
        lots = {each: 1.0 * lot_in(cell) for each, cell in cells.items()}
        if schema.vocabularies[j].limit:
            found[j] = _codes(text, lots, 0.0)
            continue
        listed = _codes(
            text, {x: lot for x, lot in lots.items() if lot != lot_of(_encoded(x))}, -1.0
        )
        own = sum(_is_odd(text, bit).cast(np.float64) * bit for bit in (1, 2, 4))
        found[j] = (listed < 0).where(own, listed)
    return found


def _is_odd(text: Tensor, bit: int) -> Tensor:
    """Whether an odd number of its characters have this bit in their lots."""
    ranges = "".join("-".join(ends) for ends, lot in CHARACTER_LOTS.items() if lot & bit)
    one = f"[{ranges}][^{ranges}]*"
    return text.apply("RegexFullMatch", pattern=f"[^{ranges}]*{one}(?:{one}{one})*")


def cells(graph: Graph, schema: Schema) -> tuple[Tensor, dict[int, Text]]:
    """Declare the inputs. Returns the rows of a `Table`, and its columns of words."""
    names = input_names(schema)
    if _is_one_matrix(schema):
        matrix = graph.input(names[0], np.float64, [ROWS, schema.count])
        return _unmarked(matrix, [column.format for column in schema.dense]), {}
    found, texts = [], {}
    for j, (name, column) in enumerate(zip(names, schema.dense, strict=True)):
        if isinstance(column.vocabulary, Words):
            given = graph.input(name, object, [ROWS, f"words{j}"])
            texts[j] = text(given, column.vocabulary)
        found.append(texts[j].cell if j in texts else _input(graph, name, column))
    return side_by_side(found), texts


def _calendar(seconds: Tensor, zone: str) -> list[Tensor]:
    starts, offsets = zones.offsets(zone)
    if zone:
        is_past = seconds.apply("GreaterOrEqual", starts).cast(np.float64)
        seconds = seconds + (is_past * np.diff(offsets, prepend=0)).sum(1, keepdims=True)
    time_of_day = seconds % DAY
    days = (seconds - time_of_day) / DAY
    return [time_of_day, (days + EPOCH_WEEKDAY) % 7, days % DAYS_A_YEAR]


def _standardised(values: Tensor, scaler: Scaler) -> Tensor:
    """NaN stays NaN, which `Max` and `Min` do not promise."""
    z = (values - scaler.centres[: scaler.numbers]) * scaler.inverse_spreads[: scaler.numbers]
    reaches = scaler.reaches[: scaler.numbers]
    return z.apply("IsNaN").where(math.nan, z.apply("Max", -reaches).apply("Min", reaches))


def squashed(z: Tensor) -> Tensor:
    """A missing number counts as 0."""
    z = z.apply("IsNaN").where(0.0, z)
    return z / (1 + z * z / SQUASH).apply("Sqrt").apply("Sqrt")


def _one_hot(raw: Tensor, schema: Schema, scaler: Scaler) -> Tensor:
    numbers = squashed(_standardised(raw, scaler))
    if not schema.vocabularies:
        return numbers
    sizes = np.maximum(scaler.one_hot_sizes, 1)
    sources = np.repeat(np.arange(schema.count), sizes)
    codes = np.concatenate([np.arange(size, dtype=np.float64) for size in sizes])
    hot = raw.columns(sources).apply("Equal", codes).cast(np.float64) * CATEGORY_VALUE
    is_category = raw.graph.constant(np.isin(sources, schema.category_columns))
    return is_category.where(hot, numbers.columns(sources))


def scaled(raw: Tensor, statistics: list[Tensor], schema: Schema, scaler: Scaler) -> Tensor:
    """What the estimator's `scale` gives."""
    if not scaler.additive:
        return _one_hot(raw, schema, scaler)
    times = [(raw.columns([j]), schema.dense[j].format.zone) for j in schema.time_columns]
    calendars = [part for time in times for part in _calendar(*time)]
    ids = [raw.columns([j]).apply("Floor") % CODES for j in scaler.id_columns]
    values = side_by_side([raw, *calendars, *ids, *statistics])
    is_category = raw.graph.constant(np.isin(np.arange(scaler.width), scaler.categorical))
    return is_category.where(values, _standardised(values, scaler))


def _gather(table: Array, places: Tensor) -> Tensor:
    return places.graph.node("Gather", np.ascontiguousarray(table), places)


def _integer(number: int) -> Array:
    return np.array(number, np.int64)


def _place(value: Tensor, values: Array) -> Tensor:
    """From 1 on among the `values`, and otherwise 0."""
    return value.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_int64s=[2 * NO_VALUE, *values.tolist()],  # the list may not be empty
        values_int64s=list(range(len(values) + 1)),
        default_int64=0,
    )


def _value_tags(vocabulary: Vocabulary, codes: Array) -> Array:
    """Of their cells, after a 0 for place 0."""
    cells = [vocabulary.cells[vocabulary.values[code]] if code >= 0 else 0 for code in codes]
    return (np.modf([0.0, *cells])[0] * VALUE_TAGS).astype(np.int64)


class Lookup:
    """For each of a row's keys: the records of those that count, and the row's place among them.

    Place 0 is that of all others, and its record is 0.
    """

    def __init__(self, model: Model, cells: Tensor, lots: dict[int, Tensor]) -> None:
        self._model, keys = model, model.keys
        self._records: list[Array] = []
        self._places: list[Tensor] = []
        if not keys.count:
            return
        is_missing = cells.apply("IsNaN")
        numbers = is_missing.where(0.0, cells)
        wholes = numbers.apply("Clip", -LARGEST_ID, LARGEST_ID).apply("Floor").cast(np.int64)
        wholes = is_missing.where(_integer(NO_VALUE), wholes)
        terms = []
        for k, j in enumerate(keys.columns.tolist()):
            whole = wholes.columns([j]).reshape(-1)
            values, tags = self._find(k, whole), whole.apply("Mod", _integer(VALUE_TAGS))
            if vocabulary := model.schema.vocabularies.get(j):
                tags = _gather(_value_tags(vocabulary, values), self._places[k])
            term = (tags + _integer(1)) * _integer(keys.factors[k])
            terms.append(is_missing.columns([j]).reshape(-1).where(_integer(0), term))
        if keys.count > len(terms):
            all_found = self._places[0].apply("Min", *self._places[1:]).cast(bool)
            self._find(len(terms), all_found.where(sum(terms[1:], terms[0]), _integer(-1)))
        self._tags = self._row_tags(numbers, lots)

    def _find(self, k: int, value: Tensor) -> Array:
        """Returns the values of key `k` that count."""
        keys = self._model.keys
        is_kept = (keys.entries()["keys"] % PLACES == k) & keys.counting()
        values = keys.entries()["keys"][is_kept] // PLACES
        self._records.append(np.pad(keys.blocks()[is_kept], [(1, 0), (0, 0), (0, 0)]))
        self._places.append(_place(value, values))
        return values

    def _row_tags(self, numbers: Tensor, lots: dict[int, Tensor]) -> Tensor:
        """Of shape (rows, 1)."""
        prints = self._model.prints
        parts = [numbers * (1 - prints.are_codes), *(x / LOTS for x in lots.values())]
        lasting, factors = (
            side_by_side(parts),
            np.append(prints.factors, prints.factors[[*lots]]),
        )
        is_small = lasting.apply("Abs") < TAGS
        products = is_small.where(lasting.cast(np.float32).cast(np.float64), lasting) * factors
        terms = ((products - products.apply("Floor")) * TAGS).apply("Floor")
        return terms.sum(1, keepdims=True) % TAGS

    def _taken(self, k: int, start: int, stop: int) -> tuple[Tensor, Tensor]:
        """These entries of the row's record: of its first block, and of each output's."""
        records, places = self._records[k][:, :, start:stop], self._places[k]
        first, others = (
            _gather(x, places).cast(np.float64) for x in (records[:, 0], records[:, 1:])
        )
        return first, others

    def statistics(self) -> list[Tensor]:
        keys, found = self._model.keys, []
        priors = np.pad(keys.priors, (0, 1))[keys.has_labels :][: keys.outputs]
        for k in range(keys.count):
            fold = (self._tags / (TAGS // FOLDS)).apply("Floor")
            others = 1 - fold.apply("Equal", np.arange(float(FOLDS))).cast(np.float64)
            weights, sums = self._taken(k, 0, FOLDS)
            weight, summed = (
                (weights * others).sum(1, keepdims=True),
                (sums * others.unsqueeze(1)).sum(2),
            )
            means = (summed * keys.units + weight * keys.origins + SHRINK * priors) / (
                weight + SHRINK
            )
            found += [means, 1 / (1 + weight).apply("Sqrt")]
        return found

    def _levels(self, outputs: Tensor) -> Tensor:
        """What they add to each unit's output."""
        keys, levels = self._model.keys, self._model.levels
        units, common = len(keys.priors), levels.gains[:COMMON]
        added = (keys.priors - outputs) * float(
            common[COMMON // 2 :].sum()
        ) + levels.recent @ common
        tracked = np.eye(keys.outputs, units, keys.has_labels)
        for k, (of_error, of_target) in enumerate(
            levels.gains[COMMON : levels.count].reshape(-1, 2)
        ):
            tags, errors = self._taken(k, ERRORS, TARGETS)
            own = tags.apply("Equal", self._tags + 1).cast(np.float64).sum(1, keepdims=True)
            are_others = tags.cast(bool).apply("And", own.cast(bool).apply("Not"))
            weights = are_others.cast(np.float64) * FADE ** np.arange(RECENT)
            total = weights.sum(1, keepdims=True)
            both = errors * of_error + self._taken(k, TARGETS, COPY)[1] * of_target
            means = (both * weights.unsqueeze(1)).sum(2) / total.apply("Max", 1e-30) * keys.units
            is_usable = total.cast(bool).cast(np.float64)
            pulled = (means + keys.origins * of_target) @ tracked
            added = added + (pulled - outputs * (tracked.sum(axis=0) * of_target)) * is_usable
        if keys.has_labels:  # unit 0 takes what the others gave up
            others = added.columns(range(1, units))
            added = side_by_side([0 - others.sum(1, keepdims=True), others])
        return added

    def answers(self, outputs: Tensor) -> Tensor:
        """From the network's numbers or probabilities to what is served."""
        model = self._model
        has_gains = model.levels.total_gain > 0
        served = outputs + self._levels(outputs) if has_gains else outputs
        if model.scaler.own_loss._has_log_link:
            return served.apply("Max", outputs * LEAST_SHARE)
        if model.targets.kind == NUMBERS:
            return served.apply("Max", model.scaler.target_scales[FLOOR])
        if not has_gains:
            return served
        served = served.apply("Max", outputs * LEAST_SHARE)
        served = served.apply("Min", 1 - (1 - outputs) * LEAST_SHARE)
        return served / served.sum(1, keepdims=True) if model.keys.has_labels else served
