"""The columns of a model, and how they are laid out for its network."""

import dataclasses
import functools
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np

from kerceptron._columns.cells import cell_number
from kerceptron._columns.first_values import FirstValues
from kerceptron._columns.formats import PLAIN, Format
from kerceptron._columns.kinds import Column, Kind
from kerceptron._columns.vocabulary import Vocabulary
from kerceptron._columns.words import Words
from kerceptron._core.slots import FIRST_WORD_KEY
from kerceptron._description import Array, choice, integer

MOST_SPARSE_COLUMNS = 1 << 40
WIDTH_WITH_WORDS = 2 * FIRST_WORD_KEY
MOST_SCALED = 128  # sparse columns that become dense, to be scaled
MOST_COLUMNS = 10_000  # dense ones; in the one-hot layout each category counts as one
MOST_CATEGORIES = 1000  # of a column, in the one-hot layout
CALENDAR_INPUTS = 3  # a time also gives its time of day, weekday and time of year
# How a DataFrame or dict is matched. "position": in order, with its names checked. The others go
# by key, and say what becomes of a new one: it is ignored, or joins in the dict's order or sorted.
MATCHING = ("position", "fixed keys", "open keys", "sorted keys")


@dataclasses.dataclass(frozen=True, eq=False)
class Schema:
    """A table brings new `Columns` for a change of kind. They share all that is mutable."""

    dense: tuple[Column, ...]
    is_additive: bool = False
    is_named: bool = False
    sparse_width: int = 0
    matching: str = "position"
    labels: tuple[str, ...] | None = None  # names that are not all text, to check their order
    scaled: int = 0  # the last dense columns, which have left the sparse part
    # By name, of the columns whose kind may still change.
    first_values: dict[Hashable, FirstValues] = dataclasses.field(default_factory=dict)
    filler: ClassVar[Any] = None  # `rows` keeps its own here, for each instance

    def __post_init__(self) -> None:
        choice("matching", self.matching, MATCHING)
        if self.sparse_width > MOST_SPARSE_COLUMNS:
            raise ValueError(
                f"X has {self.sparse_width:,} columns, and the limit for sparse input is "
                f"{MOST_SPARSE_COLUMNS:,}"
            )
        if self.is_additive:
            self._check_additive()
        else:
            self._check_one_hot()

    def _check_additive(self) -> None:
        if self.count > MOST_COLUMNS:
            raise ValueError(
                f"X has {self.count:,} dense columns, and the limit is {MOST_COLUMNS:,}: "
                "pass a SciPy sparse matrix"
            )
        if not (self.count or self.sparse_width or self.is_open):
            raise ValueError("X has 0 columns, and needs at least one")

    def _check_one_hot(self) -> None:
        if self.word_columns:
            raise ValueError("one-hot inputs cannot take a column of words")
        for j in self.category_columns:
            if not 0 < self.one_hot_sizes[j] <= MOST_CATEGORIES:
                raise ValueError(
                    f"{self.dense[j].label} has {self.one_hot_sizes[j]:,} categories, and this "
                    f"model's limit is {MOST_CATEGORIES:,}. If it holds ids, drop it or use a "
                    "default MLK estimator; if it holds numbers, convert it."
                )
        check_one_hot_width(self.width + self.sparse_width)

    @functools.cached_property
    def count(self) -> int:
        """The dense columns."""
        return len(self.dense)

    @property
    def n_features(self) -> int:
        """The columns that a row has. The sparse keys of dicts are not counted."""
        return self.count if self.is_keyed else self.sparse_width or self.count

    @property
    def room_to_scale(self) -> int:
        """How many more sparse columns can become dense."""
        return max(0, min(MOST_SCALED - self.scaled, MOST_COLUMNS - self.count))

    @functools.cached_property
    def sparse_indices(self) -> list[Any]:
        """For a sparse matrix, the column of it that each dense one is."""
        is_matrix = self.sparse_width and not self.is_keyed
        return [column.name for column in self.dense] if is_matrix else []

    @property
    def is_keyed(self) -> bool:
        return self.matching != "position"

    @property
    def is_open(self) -> bool:
        """Whether new keys join."""
        return self.matching in ("open keys", "sorted keys")

    @functools.cached_property
    def names(self) -> list[Any] | None:
        return [column.name for column in self.dense] if self.is_named else None

    @functools.cached_property
    def positions(self) -> dict[Hashable, int]:
        return {column.name: j for j, column in enumerate(self.dense)}

    @functools.cached_property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(column.kind for column in self.dense)

    def _of_kind(self, kind: Kind) -> tuple[int, ...]:
        return tuple(j for j, each in enumerate(self.kinds) if each is kind)

    @functools.cached_property
    def category_columns(self) -> tuple[int, ...]:
        """Those of words are among them."""
        return tuple(j for j, kind in enumerate(self.kinds) if kind.has_codes)

    @functools.cached_property
    def word_columns(self) -> tuple[int, ...]:
        return self._of_kind(Kind.WORDS)

    @property
    def entry_width(self) -> int:
        """What the indices of a table's sparse entries stay below; 0 if it has none."""
        return WIDTH_WITH_WORDS if self.word_columns else self.sparse_width

    @functools.cached_property
    def time_columns(self) -> tuple[int, ...]:
        return self._of_kind(Kind.TIME)

    @functools.cached_property
    def undecided_columns(self) -> tuple[int, ...]:
        return self._of_kind(Kind.UNDECIDED)

    @functools.cached_property
    def plain_columns(self) -> tuple[int, ...]:
        return tuple(j for j, column in enumerate(self.dense) if column.takes_numbers)

    @functools.cached_property
    def encoded_columns(self) -> list[int]:
        """Those that are not simply numbers."""
        return [
            j
            for j, x in enumerate(self.dense)
            if x.kind is not Kind.NUMBER or not x.format.is_plain
        ]

    @functools.cached_property
    def vocabularies(self) -> dict[int, Vocabulary]:
        found = {j: column.vocabulary for j, column in enumerate(self.dense)}
        return {j: vocabulary for j, vocabulary in found.items() if vocabulary is not None}

    @property
    def categories(self) -> dict[int, tuple[Any, ...]]:
        return {j: self.vocabularies[j].listed() for j in self._of_kind(Kind.CATEGORY)}

    @functools.cached_property
    def one_hot_sizes(self) -> tuple[int, ...]:
        """The inputs that each column of categories has in the one-hot layout; 0 for the others."""
        sizes = {j: vocabulary.limit or 0 for j, vocabulary in self.vocabularies.items()}
        return tuple(sizes.get(j, 0) for j in range(self.count))

    @functools.cached_property
    def width(self) -> int:
        """The network's dense inputs."""
        if self.is_additive:
            return self.count + CALENDAR_INPUTS * len(self.time_columns)
        return sum(max(size, 1) for size in self.one_hot_sizes)

    def keep_only(self, held: Mapping[int, Array]) -> None:
        """Forget the categories whose codes are not held, by column, unless the user fixed them."""
        for j, vocabulary in self.vocabularies.items():
            if vocabulary.limit is None:
                vocabulary.keep_only(np.asarray(held.get(j, ()), np.int64))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def recoded(self, old: "Schema", cells: Array) -> Array:
        """Rows that were read by `old` columns, as these read them."""
        recoded = np.full((len(cells), self.count), 0.0 if self.sparse_indices else np.nan)
        recoded[:, : old.count] = cells
        for j, (was, now) in enumerate(zip(old.dense, self.dense, strict=False)):
            if was.vocabulary is not now.vocabulary:
                recoded[:, j] = _recoded(cells[:, j], was, now)
        return recoded

    def state(self, kept: Mapping[int, Array] | None = None) -> dict[str, Any]:
        """With `kept`, the only values in it are those of these codes, and those with a limit."""
        vocabularies = self.vocabularies.items()
        categories = {j: each.values for j, each in vocabularies}
        first_values, words = {}, {}
        for j, (name, _, vocabulary, _) in enumerate(self.dense):
            first = self.first_values.get(name)
            codes = np.asarray((kept or {}).get(j, ()), np.int64).tolist()
            if kept is None and first and first.values:
                first_values[j] = first.state()
            if kept is not None and vocabulary is not None and vocabulary.limit is None:
                categories[j] = vocabulary.only(codes)
            if isinstance(vocabulary, Words):
                known = vocabulary.words if kept is None else vocabulary.only_words(codes)
                words[j] = sorted(known.values())
        return {
            "count": self.count,
            "names": self.names,
            "kinds": [kind.value for kind in self.kinds],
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
            "formats": {
                j: x.format.state() for j, x in enumerate(self.dense) if not x.format.is_plain
            },
            "first_values": first_values,
            "labels": self.labels,
            "scaled": self.scaled,
            "sparse_indices": self.sparse_indices,
            "limits": {j: each.limit for j, each in vocabularies if each.limit},
            "ordered": [j for j, each in vocabularies if each.is_ordered],
            "is_additive": self.is_additive,
            "sparse_width": self.sparse_width,
            "matching": self.matching,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Schema":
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
                *(j in state[x] for x in ("ordered", "spellings")),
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
        return cls(
            dense,
            is_additive=bool(state["is_additive"]),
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


def _recoded(cells: Array, was: Column, now: Column) -> list[float]:
    if now.kind is Kind.WORDS:  # the rows were kept without their words
        return [np.nan] * len(cells)
    values = cells.tolist()
    if was.vocabulary is not None:
        known = dict(enumerate(was.vocabulary.values))
        values = [known.get(x // 1) for x in values]
    if now.vocabulary is None:
        return [cell_number(now.format.standard(value), strict=False) for value in values]
    firsts: dict[float, Any] = {}  # a number becomes the first value that it stood for
    for value in now.vocabulary.cells:
        firsts.setdefault(cell_number(was.format.standard(value), strict=False), value)
    return [now.vocabulary.cell(firsts.get(value, value)) for value in values]


def check_one_hot_width(width: int) -> None:
    if not 0 < width <= MOST_COLUMNS:
        raise ValueError(
            f"X has {width:,} columns, with each category as one; "
            f"it needs from 1 to {MOST_COLUMNS:,}"
        )
