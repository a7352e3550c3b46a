"""The reader for a model that exists: finding its columns in a file."""

import dataclasses
from collections.abc import Sequence

from kerceptron._cli.columns.fields import Field
from kerceptron._cli.columns.model_columns import ModelColumns, TrainingTable
from kerceptron._cli.columns.rows import Classes, Reader
from kerceptron._cli.messages import counted, listed, warn
from kerceptron._cli.readers.table import Expected, Table, is_value
from kerceptron._columns.kinds import Column, Kind
from kerceptron._columns.values import is_gap
from kerceptron._columns.vocabulary import UNSEEN, Vocabulary
from kerceptron._columns.words import Words

Places = tuple[list[int], list[int]]  # of the inputs, and of the targets


def expected_by(model: ModelColumns, named: Sequence[str] = ()) -> Expected:
    if not model.inputs:
        raise ValueError("the model has not learned any rows yet")
    is_sparse, layout = not model.columns, model.layout
    inputs = model.inputs if layout is None or is_sparse else len(layout.columns) - 1
    first_index = model.training.first_index
    return Expected(named, model.names or (), inputs, is_sparse, first_index, model.format)


def _by_name(table: Table, names: list[str], layout: TrainingTable | None) -> Places:
    absent = [name for name in names if table.named(name) is None]
    if absent and len(absent) < len(names) and table.add_absent(absent):
        if not table.is_stream:
            warn(f"no record of {table.source} has {listed(absent)}, which the model takes")
    elif absent:
        raise ValueError(
            f"{table.source} lacks columns that the model needs: {listed(absent)}. "
            f"It has {listed(table.names)}"
        )
    inputs = [column for column in map(table.named, names) if column is not None]
    if len(set(inputs)) < len(inputs):
        raise ValueError(f"{table.source} has one column for inputs that differ only in spelling")
    wanted = layout.names(layout.targets) if layout else []
    labels = [c for c in map(table.named, wanted) if c is not None and c not in inputs]
    return inputs, labels if len(labels) == len(wanted) else []


def _by_position(table: Table, model: ModelColumns, targets: list[int], aside: list[int]) -> Places:
    """The file may be laid out as the training file was, or lack its target, or all but inputs."""
    count = model.inputs
    layout = model.layout if model.columns else None
    layout = layout or TrainingTable([""] * (count + 1), [*range(count)], [count])
    whole = list(range(len(layout.columns)))
    unlabelled = [column for column in whole if column not in layout.targets]
    every = [column for column in range(len(table.names)) if column not in targets]
    others = [column for column in every if column not in aside]
    readings = []
    for columns in every, others:  # a column set aside may be the training file's, or additional
        for kept in [whole] * (not targets) + [unlabelled, layout.inputs]:
            if len(kept) == len(columns):
                place = dict(zip(kept, columns, strict=True))
                labels = [place[column] for column in layout.targets if column in place]
                readings.append(([place[column] for column in layout.inputs], labels))
    if not readings:
        raise ValueError(
            f"{table.source} has {counted(len(table.names), 'column')}, and the model takes "
            f"{counted(count, 'input')}. Without names on both sides, they are matched by position"
        )
    if len(readings) == 1:
        return readings[0]
    # Labelled rows whose id was an input in training are as wide as an id and unlabelled rows.
    readings = [reading for reading in readings if _suits(table, model, *reading)] or readings
    first, apart = readings[0], min(readings, key=lambda reading: bool({*aside} & {*reading[0]}))
    if first == apart or model.layout is None or not first[1] or {*table.index} & {*first[0]}:
        return apart
    if model.classes is None:
        raise ValueError(
            f"column {aside[0] + 1} of {table.source} may be an input, as it was in training: if "
            f"so, pass --target {first[1][0] + 1}, and if not, remove the column"
        )
    return first


def _classes(model: ModelColumns) -> Vocabulary | None:
    return None if model.classes is None else Vocabulary(model.classes, folds_case=True)


def _suits(table: Table, model: ModelColumns, inputs: list[int], labels: list[int]) -> bool:
    """Whether the first rows hold what the model expects of each column."""
    pairs = [*zip(inputs, (column.vocabulary for column in model.columns), strict=False)]
    pairs += [(column, _classes(model)) for column in labels]
    return all(_holds(table, column, known) for column, known in pairs)


def _holds(table: Table, column: int, known: Vocabulary | None) -> bool:
    """Whether a column is mostly of the known values, or with None, mostly numbers or times."""
    cells = table.spelling.values(table.sample.get(column, ()))
    if isinstance(known, Words):
        return 2 * sum(map(is_value, cells)) <= len(cells)
    if known is None:
        return 2 * sum(map(is_value, cells)) >= len(cells)
    return 2 * sum(known.find(cell) != UNSEEN for cell in cells) >= len(cells)


def _places(table: Table, model: ModelColumns, targets: list[int], aside: list[int]) -> Places:
    if table.sparse_width:
        if table.sparse_width != model.inputs or any(c.vocabulary for c in model.columns):
            raise ValueError(f"{table.source} is sparse, and the model takes other columns")
        return [], [0]
    if model.names is None or not table.has_header:
        return _by_position(table, model, targets, aside)
    inputs, labels = _by_name(table, model.names, model.layout)
    spare = sorted(set(range(len(table.names))) - {*inputs, *aside})
    if model.layout is None and len(spare) == 1 and _holds(table, spare[0], _classes(model)):
        # Any number could be an id, unless it stands where targets do.
        labels = spare if model.classes or spare[0] == len(table.names) - 1 else []
    return inputs, labels


def _with_its_gaps(column: Column) -> Column:
    """A model from Python may have a category such as "NA", which a file then names."""
    if column.vocabulary is None or column.format.is_from_file:
        return column
    words = [value for value in column.vocabulary.values if type(value) is str and is_gap(value)]
    return column._replace(format=dataclasses.replace(column.format, not_missing=tuple(words)))


def match(table: Table, model: ModelColumns, targets: list[int], aside: list[int]) -> Reader:
    """`targets` overrules where the labels are. `aside` are columns with some other use."""
    inputs, labels = _places(table, model, targets, [*aside, *table.index])
    if clash := [column for column in targets if column in inputs]:
        raise ValueError(f"--target {table.listed(clash)} is one of the model's inputs")
    if model.classes is not None and len(targets) > 1:
        raise ValueError("classification takes one --target")
    targets = targets or labels
    columns = model.columns or [Column(j, Kind.NUMBER) for j in inputs]
    spelling = table.spelling
    had_marks = bool(spelling.trained.thousands or spelling.trained.decimal_comma)
    if had_marks and table.has_local_numbers and not spelling.has_marks:
        numeric = [j for j, own in zip(inputs, columns, strict=True) if own.kind is Kind.NUMBER]
        spelling.take_trained_marks([cell for j in numeric + targets for cell in table.sample[j]])
    fields = [Field(table, j, _with_its_gaps(own)) for j, own in zip(inputs, columns, strict=True)]
    formats = [*model.target_formats, *[spelling.format] * len(targets)]
    answers = [
        Field.of_target(table, j, model.classes is not None, format)
        for j, format in zip(targets, formats, strict=False)
    ]
    times = [field.column for field in fields if field.kind is Kind.TIME]
    unseen = [j for j in times if j in table.sample and not spelling.values(table.sample[j])]
    counts = table.sample | table.tallies(unseen)
    for field in fields:
        field.settle(counts.get(field.column, ()))
    classes = None if model.classes is None else Classes(model.classes, spelling.format.folds_case)
    return Reader(table, fields, model.names, answers, classes)
