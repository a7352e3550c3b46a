"""`Schema`: the columns of a model, and how any container's rows become a checked `Table`."""

import dataclasses
import functools
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np

from kerceptron._columns import sparse_part
from kerceptron._columns.cells import cell_number
from kerceptron._columns.changes import Changes, FirstValues
from kerceptron._columns.dense_part import DensePart, Layout
from kerceptron._columns.encoders import News
from kerceptron._columns.formats import PLAIN, Format
from kerceptron._columns.kinds import Column, Kind
from kerceptron._columns.sources import Records, Source, as_source, one_source
from kerceptron._columns.sparse_part import MOST_SCALED, MOST_SPARSE_COLUMNS
from kerceptron._columns.table import Table
from kerceptron._columns.vocabulary import UNSEEN, Vocabulary
from kerceptron._columns.words import Words
from kerceptron._core.slots import FIRST_WORD_KEY
from kerceptron._description import Array, choice, integer
from kerceptron._network.sparse_rows import SparseRows, entries_of

WIDTH_WITH_WORDS = 2 * FIRST_WORD_KEY
MOST_COLUMNS = 10_000  # dense ones

# How a DataFrame or dict is matched. "position": in order, with its names checked. The others go
# by key, and say what becomes of a new one: it is ignored, or joins in the dict's order or sorted.
MATCHING = ("position", "fixed keys", "open keys", "sorted keys")


@dataclasses.dataclass(frozen=True, eq=False)
class Schema:
    """A table brings a new one for each change of its columns. They share all that is mutable."""

    dense: tuple[Column, ...]
    is_named: bool = False
    sparse_width: int = 0
    matching: str = "position"
    labels: tuple[str, ...] | None = None  # names that are not all text, to check their order
    scaled: int = 0  # the last dense columns, which have left the sparse part
    # By name, of the columns whose kind may still change.
    first_values: dict[Hashable, FirstValues] = dataclasses.field(default_factory=dict)
    _last_layout: ClassVar[Layout | None] = None  # each instance remembers its own

    def __post_init__(self) -> None:
        choice("matching", self.matching, MATCHING)
        if self.sparse_width > MOST_SPARSE_COLUMNS:
            raise ValueError(
                f"X has {self.sparse_width:,} columns, and the limit for sparse input is "
                f"{MOST_SPARSE_COLUMNS:,}"
            )
        if self.count > MOST_COLUMNS:
            raise ValueError(
                f"X has {self.count:,} dense columns, and the limit is {MOST_COLUMNS:,}: "
                "pass a SciPy sparse matrix"
            )
        if not (self.count or self.sparse_width or self.is_open):
            raise ValueError("X has 0 columns, and needs at least one")

    # Reading.

    def read(self, X: Any, owner: str, position: int | None = None, is_one: bool = False) -> Table:
        """Check all of X, or the row X, and change nothing. `owner` names the estimator in errors.

        To learn, pass the `position` of the first row in its stream, and `commit` the rows learned.
        """
        cells = self.dense_part.ready([X] if is_one else X, position is not None)
        if cells is not None:
            return Table(cells)
        source = one_source(X) if is_one else as_source(X)
        source = source.as_dicts() if self.is_keyed else source
        layout = self._layout(source, owner)
        if not source.formats or (schema := self._with_formats(source, layout)) is self:
            return self._table(source, layout, position)
        table = schema._table(source, layout, position)
        table.changes = {} if position is None else {0: schema, **table.changes}
        return table

    @functools.cached_property
    def dense_part(self) -> DensePart:
        return DensePart(self.dense, self.first_values, self.is_keyed, bool(self.sparse_width))

    def _layout(self, source: Source, owner: str) -> Layout:
        layout = self._last_layout
        if layout is None or not layout.fits(source):
            by_key = source.keys is not None and (self.is_keyed or isinstance(source, Records))
            layout = Layout(source, self.positions, by_key)
            if not by_key:
                layout.check_order(source, self.names, self.labels, self.n_features, owner)
            elif layout.others and not (self.is_named or self.sparse_width):
                raise ValueError(
                    f"this model's columns have no names, so {next(iter(layout.others))!r} is none "
                    "of them: pass a sequence, or a dict by the columns' numbers"
                )
            vars(self)["_last_layout"] = layout
        return layout

    def _with_formats(self, source: Source, layout: Layout) -> "Schema":
        """The source's overrule its own, but for what the model has found by itself."""
        dense = []
        for column, place in zip(self.dense, layout.places, strict=True):
            own = column.format
            if (format := source.formats.get(place, own)) != own:  # type: ignore[arg-type]
                found = {"guess": own.guess, "is_ignored": own.is_ignored}
                format = dataclasses.replace(format, **found, zone=own.zone or format.zone)  # type: ignore[arg-type]
            dense.append(column if format == own else column._replace(format=format))
        return self if tuple(dense) == self.dense else dataclasses.replace(self, dense=tuple(dense))

    def _table(self, source: Source, layout: Layout, position: int | None) -> Table:
        if self.sparse_width and not self.is_keyed:
            return self._of_matrix(sparse_part.all_sparse(source, self.sparse_width), position)
        news, others, rows = News(position is not None), layout.others, source.shape[0]
        flat, changes = self.dense_part.flat(source, layout), None
        if position is not None and (others or self.first_values or self.undecided_columns):
            changes = self._changes(source, layout, flat, position)
            news.joinings += [changes.commit] * changes.is_watching(rows)
            added = {column.name for column in changes.added}
            others = (
                {x: place for x, place in others.items() if x not in added} if added else others
            )
        if others and (not self.is_open if news.learns else self._is_misspelt(source, others)):
            news.ignored += [f"the key {key!r}" for key in others]
        if self.sparse_width or (changes and changes.first_sparse_row is not None):
            news.entries.append(self._hashed(source, others, changes))
        table = self.dense_part.table(source, layout, flat, changes, news)
        if news.entries or self.word_columns:  # a call may lack a column of words
            parts = news.entries or [sparse_part.joined([{}] * rows)]
            table.entries = functools.reduce(SparseRows.beside, parts)
        return self._with_changes(table, changes) if changes or table.entries else table

    def _changes(self, source: Source, layout: Layout, flat: Any, position: int) -> Changes:
        changes = Changes(self.dense, self.first_values, position)
        if layout.others and self.is_open and not self.sparse_width:
            changes.admit(source, self.positions, self.matching == "sorted keys")
        watched = {*map(self.positions.__getitem__, self.first_values), *self.undecided_columns}
        changes.follow(source, layout.given, sorted(watched), flat)
        return changes

    def _with_changes(self, table: Table, changes: Changes | None) -> Table:
        schema = self
        for row, dense, begins_sparse_part, scaled in changes.by_row() if changes else ():
            width = MOST_SPARSE_COLUMNS if begins_sparse_part else schema.sparse_width
            schema = table.changes[row] = dataclasses.replace(
                schema, dense=dense, sparse_width=width, scaled=schema.scaled + scaled
            )
        table.sparse_width = schema.entry_width
        return table

    def _is_misspelt(self, source: Source, others: Mapping[Hashable, int]) -> bool:
        """Whether keys that are no columns may be meant for some. Words may all be new."""
        known = source.shape[1] - len(others)
        if self.is_keyed:
            return not (known or isinstance(source, Records) or self.sparse_width)
        return known < self.count

    def _large(self, entries: SparseRows) -> dict[int, int]:
        """The sparse columns that learning these rows makes dense, with their rows."""
        room = min(MOST_SCALED - self.scaled, MOST_COLUMNS - self.count)
        return sparse_part.first_large(entries, self.positions, room) if room > 0 else {}

    def _of_matrix(self, matrix: Any, position: int | None) -> Table:
        given, rows = SparseRows(matrix.indptr, matrix.indices, matrix.data), matrix.shape[0]
        large = {} if position is None else self._large(given)
        if not (large or self.dense):
            return Table(np.zeros((rows, 0)), matrix)
        changes = Changes(self.dense, {}, 0)
        for index, row in large.items():
            changes.scale(index, row)
        starts = dict.fromkeys(self.sparse_indices, 0) | large
        entries, taken = sparse_part.split(entries_of(matrix, 0, rows), starts)
        table = Table(sparse_part.as_cells(taken, (rows, len(starts))))
        table.entries = entries
        return self._with_changes(table, changes)

    def _hashed(
        self, source: Source, others: Mapping[Hashable, int], changes: Changes | None
    ) -> SparseRows:
        entries = sparse_part.hashed_keys(source, others)
        if not (changes and (large := self._large(entries))):
            return entries
        keys = {sparse_part.hashed(key): key for key in others}
        for index, row in large.items():
            changes.scale(keys[index], row)
        return sparse_part.split(entries, large)[0]

    # What its columns are.

    @functools.cached_property
    def count(self) -> int:
        """The dense columns."""
        return len(self.dense)

    @property
    def n_features(self) -> int:
        """The columns that a row has. The sparse keys of dicts are not counted."""
        return self.count if self.is_keyed else self.sparse_width or self.count

    @functools.cached_property
    def sparse_indices(self) -> list[Any]:
        """For a sparse matrix, the column of it that each dense one is."""
        is_matrix = self.sparse_width and not self.is_keyed
        return [column.name for column in self.dense] if is_matrix else []

    @functools.cached_property
    def is_keyed(self) -> bool:
        return self.matching != "position"

    @functools.cached_property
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
    def vocabularies(self) -> dict[int, Vocabulary]:
        found = {j: column.vocabulary for j, column in enumerate(self.dense)}
        return {j: vocabulary for j, vocabulary in found.items() if vocabulary is not None}

    @property
    def categories(self) -> dict[int, tuple[Any, ...]]:
        return {j: self.vocabularies[j].listed() for j in self._of_kind(Kind.CATEGORY)}

    def keep_only(self, held: Mapping[int, Array]) -> None:
        """Forget the categories whose codes are not held, by column, unless the user fixed them."""
        for j, vocabulary in self.vocabularies.items():
            if vocabulary.limit is None:
                vocabulary.keep_only(np.asarray(held.get(j, ()), np.int64))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def add_tags(self, cells: Array) -> None:
        """For kept rows of format 2, whose categories are bare codes."""
        for j, vocabulary in self.vocabularies.items():
            codes = cells[:, j]
            is_bare = (codes >= 0) & (codes < len(vocabulary.values)) & (codes % 1 == 0)
            values = map(vocabulary.values.__getitem__, codes[is_bare].astype(int).tolist())
            codes[is_bare] = [vocabulary.cells.get(value, UNSEEN) for value in values]

    def recoded(self, old: "Schema", cells: Array) -> Array:
        """Rows that were read by `old` columns, as these read them."""
        recoded = np.full((len(cells), self.count), 0.0 if self.sparse_indices else np.nan)
        recoded[:, : old.count] = cells
        for j, (was, now) in enumerate(zip(old.dense, self.dense, strict=False)):
            if was.vocabulary is not now.vocabulary:
                recoded[:, j] = _recoded(cells[:, j], was, now)
        return recoded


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
