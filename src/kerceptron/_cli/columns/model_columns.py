"""What a model takes and gives, and what it remembers of the table that `train` gave it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from kerceptron._columns.formats import Format
from kerceptron._columns.kinds import Column, Kind
from kerceptron._network import Network

_NOTE = "training_table"


@dataclasses.dataclass(frozen=True)
class TrainingTable:
    """It is one of the estimator's notes, so every save keeps it, and a new `fit` drops it."""

    columns: Sequence[str] = ()
    inputs: Sequence[int] = ()  # positions among the columns
    targets: Sequence[int] = ()
    target_formats: Sequence[dict[str, Any]] = ()  # the model holds those of its inputs
    first_index: int | None = None  # of LIBSVM's features
    weight: str | None = None
    keep_order: bool = False
    delay: int | None = None
    checkpoint_of: str | None = None  # the checksum of the file that a checkpoint continues

    @classmethod
    def of_model(cls, model: Any) -> "TrainingTable":
        is_estimator = hasattr(model, "__kerceptron_learner__")
        return cls(**model.__kerceptron_learner__().notes.get(_NOTE, {})) if is_estimator else cls()

    def add_to(self, model: Any) -> None:
        model.__kerceptron_learner__().notes[_NOTE] = dataclasses.asdict(self)

    def names(self, positions: Sequence[int]) -> list[str]:
        return [self.columns[position] for position in positions]


class ModelColumns(NamedTuple):
    inputs: int = 0  # 0 if the model has learned nothing
    columns: Sequence[Column] = ()  # none if the inputs are sparse
    names: list[str] | None = None
    classes: Sequence[Any] | None = None
    training: TrainingTable = TrainingTable()

    @classmethod
    def of_model(cls, model: Any) -> "ModelColumns":
        if isinstance(model, Network):
            inputs = model.__kerceptron_engine__().inputs or 0
            return cls(inputs, [Column(j, Kind.NUMBER) for j in range(inputs)])
        if not hasattr(model, "n_features_in_"):
            return cls()
        from kerceptron._columns.targets import Labels

        learned = model.__kerceptron_learner__().model
        schema, targets = learned.schema, learned.targets
        names = schema.names and list(map(str, schema.names))
        # Several yes-or-no labels are read and scored as numbers.
        classes = model.classes_.tolist() if isinstance(targets, Labels) else None
        dense = () if schema.sparse_width and not schema.is_keyed else schema.dense
        return cls(model.n_features_in_, dense, names, classes, TrainingTable.of_model(model))

    @property
    def layout(self) -> TrainingTable | None:
        """The training table, unless there was none, or the model has gained inputs since."""
        table = self.training
        return table if table.targets and len(table.inputs) == len(self.columns) else None

    def label(self, position: int) -> str:
        """What an input is called in the command's output."""
        if self.names:
            return self.names[position]
        if self.layout and self.layout.inputs:
            return self.layout.columns[self.layout.inputs[position]]
        return f"column{position + 1}"

    @property
    def target_formats(self) -> list[Format]:
        formats: Sequence[Any] = self.training.target_formats
        return [Format(**each | {"unit": tuple(each.get("unit", ())) or None}) for each in formats]

    @property
    def format(self) -> Format | None:
        """One with the marks that all of the training file's columns had, if there was a file."""
        formats = [*self.target_formats, *(column.format for column in self.columns)]
        return next((each for each in formats if each.is_from_file), None)
