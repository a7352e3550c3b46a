"""What a model takes and gives, and the note that `train` leaves about the table it came from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from kerceptron._inputs.column import Column, Kind
from kerceptron._inputs.formats import Format
from kerceptron._network import Network, engine_of

if TYPE_CHECKING:  # `inspect` works without Arrow
    from kerceptron._cli.columns.schema import Schema

_KEY = "training_table"


class Origin(NamedTuple):
    """The training table's columns, and the positions among them of the inputs and targets."""

    columns: list[str]
    inputs: list[int]
    targets: list[int]

    def names(self, positions: Sequence[int]) -> list[str]:
        return [self.columns[position] for position in positions]


def _origin(note: dict[str, Any], inputs: int) -> Origin | None:
    try:
        origin = Origin(*(note[name] for name in Origin._fields))
        origin.names(origin.inputs + origin.targets)
    except (TypeError, LookupError):  # saved from Python
        return None
    return origin if len(origin.inputs) == inputs else None


def own_metadata(metadata: Any) -> Any:
    """What the user put there."""
    if not isinstance(metadata, dict):
        return metadata
    return {key: value for key, value in metadata.items() if key != _KEY} or None


class Signature(NamedTuple):
    inputs: int  # 0 if the model has learned nothing
    columns: Sequence[Column]  # none if the inputs are sparse
    names: list[str] | None
    classes: Sequence[Any] | None
    note: dict[str, Any]

    @property
    def origin(self) -> Origin | None:
        return _origin(self.note, len(self.columns))

    @property
    def target_formats(self) -> list[Format]:
        """The model holds those of its inputs."""
        formats = self.note.get("target_formats", ())
        return [Format(**each | {"unit": tuple(each.get("unit", ())) or None}) for each in formats]

    @property
    def format(self) -> Format | None:
        """One with the marks that all of the training file's columns had, if there was a file."""
        formats = [*self.target_formats, *(column.format for column in self.columns)]
        return next((each for each in formats if each.is_from_file), None)

    @classmethod
    def of_model(cls, model: Any) -> "Signature":
        if isinstance(model, Network):
            inputs = engine_of(model).inputs or 0
            return cls(inputs, [Column(j, Kind.NUMBER) for j in range(inputs)], None, None, {})
        from kerceptron._inputs.targets import Labels

        if not hasattr(model, "n_features_in_"):
            return cls(0, (), None, None, {})
        columns, targets = model._pipeline.columns, model._pipeline.targets
        names = columns.names and list(map(str, columns.names))
        # Several yes-or-no labels are read and scored as numbers.
        classes = model.classes_.tolist() if isinstance(targets, Labels) else None
        note = model.metadata.get(_KEY) if isinstance(model.metadata, dict) else None
        note = note if isinstance(note, dict) else {}
        dense = () if columns.sparse_width and not columns.is_keyed else columns.dense
        return cls(model.n_features_in_, dense, names, classes, note)

    @classmethod
    def of_schema(cls, schema: "Schema", earlier: Origin | None = None) -> "Signature":
        """That of the model which the schema's rows will make."""
        table = schema.table
        inputs = [field.column for field in schema.inputs]
        origin = earlier or Origin(table.names, inputs, [field.column for field in schema.targets])
        formats = [field.format.state() for field in schema.targets]
        return cls(
            len(inputs) + table.sparse_width,
            [Column(field.column, field.kind, None, field.format) for field in schema.inputs],
            schema.names,
            None if schema.classes is None else schema.classes.known.listed(),
            {**origin._asdict(), "target_formats": formats, "first_index": table.first_index},
        )

    def added_to(self, metadata: Any) -> Any:
        is_open = isinstance(metadata, dict | None)
        return {**(metadata or {}), _KEY: self.note} if is_open else metadata
