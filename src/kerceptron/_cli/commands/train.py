"""`kerceptron train`."""

import dataclasses
from argparse import Namespace
from typing import Any

from kerceptron import losses
from kerceptron._cli.checkpoints import Checkpoints, check_names, load_to_resume
from kerceptron._cli.columns.matching import expected_by, match
from kerceptron._cli.columns.model_columns import ModelColumns, TrainingTable
from kerceptron._cli.columns.rows import Reader
from kerceptron._cli.columns.survey import survey
from kerceptron._cli.messages import counted, listed, printable, say, warn, warnings_last
from kerceptron._cli.output import check_picture, new_figure, print_report, save_figure
from kerceptron._cli.passes import Training
from kerceptron._cli.readers.opening import open_table
from kerceptron._cli.readers.sources import is_stream
from kerceptron._cli.readers.table import Expected, Table
from kerceptron._cli.scores import Score
from kerceptron._columns.kinds import Kind
from kerceptron._estimators.mlk import MLKClassifier, MLKRegressor

_LOSSES = {"tweedie": losses.Tweedie, "quantile": losses.Quantile, "huber": losses.Huber}


def _check_options(options: Namespace) -> None:
    check_names(options.model, [options.file, options.test])
    if options.curve:
        check_picture("--curve", options.curve, [options.file, options.test, options.model])
    if is_stream(options.file) and (options.passes or 1) > 1:
        raise ValueError("a stream can be read only once: save it to a file to use --passes")
    if options.test and is_stream(options.test):
        raise ValueError("--test must be a file: `kerceptron predict -` scores a stream")


def _loss(text: str) -> Any:
    name, _, parameter = text.lower().partition(":")
    if name in ("squared", "poisson", "gamma") and not parameter:
        return name
    try:
        return _LOSSES[name](float(parameter)) if parameter else _LOSSES[name]()
    except KeyError:
        names = "squared, poisson, gamma, tweedie:POWER, quantile:LEVEL or huber:DELTA"
        raise ValueError(f"--loss {text}: choose {names}") from None
    except ValueError as error:
        raise ValueError(f"--loss {text}: {error}") from None


def _resumed(options: Namespace) -> Any:
    model = load_to_resume(options.model)
    if not hasattr(model, "predict_then_fit"):
        raise ValueError(f"--resume cannot go on with a {type(model).__name__}")
    task = "classification" if hasattr(model, "predict_proba") else "regression"
    if options.task not in (None, task):
        raise ValueError(f"--task {options.task}: {options.model} is a model for {task}")
    return model


def _settle_order(options: Namespace, earlier: TrainingTable) -> None:
    """What the command line leaves open is as it was when the model was last trained."""
    if options.delay is not None:
        options.keep_order = True
    elif options.keep_order is not False:
        options.delay = earlier.delay
    if options.keep_order is None:
        options.keep_order = earlier.keep_order


def _earlier_weight(table: Table, earlier: TrainingTable) -> int | None:
    if earlier.weight is None:
        return None
    is_laid_out_alike = len(earlier.columns) == len(table.names)
    column = table.named(earlier.weight) if table.has_header or is_laid_out_alike else None
    if column is None:
        warn(f"{table.source} lacks the model's weights, {earlier.weight!r}, so each row counts 1")
    return column


def _resumed_reader(table: Table, known: ModelColumns, options: Namespace) -> Reader:
    weight = [] if options.weight is None else [table.find("--weight", options.weight)]
    ignored = table.find_all("--ignore", options.ignore)
    reader = match(table, known, table.find_all("--target", options.target), ignored + weight)
    if not reader.targets:
        raise ValueError(f"{table.source} lacks the model's target: name it with --target")
    if used := [field for field in reader.inputs if field.column in ignored]:
        raise ValueError(
            f"--ignore {reader.named(used)}: a resumed model keeps the inputs that it has"
        )
    reader.weight = weight[0] if weight else _earlier_weight(table, known.training)
    return reader


def _training_table(reader: Reader, known: ModelColumns, options: Namespace) -> TrainingTable:
    """A resumed model keeps the layout of its first table."""
    table = reader.table
    inputs = [field.column for field in reader.inputs]
    targets = [field.column for field in reader.targets]
    return dataclasses.replace(
        known.layout or TrainingTable(table.names, inputs, targets),
        target_formats=[field.format.state() for field in reader.targets],
        first_index=table.first_index,
        weight=known.training.weight if reader.weight is None else table.names[reader.weight],
        keep_order=options.keep_order,
        delay=options.delay,
    )


def _describe(reader: Reader, options: Namespace) -> None:
    table, target = reader.table, reader.named(reader.targets)
    classes = None if reader.classes is None else reader.classes.known.values
    task, other = "regression", "classification"
    if classes is not None:
        task, other = other, task
        target += f", with {counted(len(classes), 'class', 'classes')}"
        target += f" ({listed(classes, 5)})"
    has_words = classes is not None and any(isinstance(value, str) for value in classes)
    is_guess = not (options.task or options.resume or has_words)
    say(f"{task} of {target}" + f"; --task {other} overrules" * is_guess)
    if not options.quiet:
        kinds = ", kept sparse" if table.sparse_width else ""
        for kind, name in (
            (Kind.CATEGORY, "categories"),
            (Kind.WORDS, "words"),
            (Kind.TIME, "times"),
        ):
            if fields := [field for field in reader.inputs if field.kind is kind]:
                kinds += f"; {name} in {reader.named(fields)}"
        header = "" if table.has_header else "; no header, so columns go by position"
        say(f"{counted(len(reader.inputs) + table.sparse_width, 'input')}{kinds}{header}")


def _draw(score: Score, is_regression: bool, name: str) -> None:
    from kerceptron import plot

    seen, overall, recent = score.curve()
    figure = new_figure(6.4, 4)
    ax = plot.learning_curve(recent, rows=seen, label="latest rows", ax=figure.subplots())
    plot.learning_curve(overall, rows=seen, label="all rows so far", ax=ax)
    ax.set(title="Each row predicted, then learned", ylim=(0, None))
    ax.set_ylabel("RMSE" if is_regression else "per cent wrong")
    save_figure(figure, name)


def _test_error(options: Namespace, known: ModelColumns, model: Any) -> Score:
    """Without a model the file is only read, so that a mistake in it costs no training."""
    with open_table(options.test, options, expected_by(known)) as table:
        reader = match(table, known, [], [])
        score = Score(reader)
        for rows in reader.rows():
            score.add(rows, rows.y if model is None else model.predict(rows.X))
    if not score.rows:
        raise ValueError(f"--test {options.test}: it has no rows with the target")
    return score


def run(options: Namespace) -> None:
    _check_options(options)
    loss = options.loss and _loss(options.loss)
    if loss and options.task == "classification":
        raise ValueError("--loss is for regression")
    options.task = "regression" if loss else options.task
    model = _resumed(options) if options.resume else None
    known = ModelColumns.of_model(model)
    _settle_order(options, known.training)
    named = [*options.target, *options.ignore, *options.categorical, *options.words]
    expected = Expected(named) if model is None else expected_by(known, named)
    with open_table(options.file, options, expected) as table:
        with warnings_last():
            if model is None:
                reader = survey(table, options)
                kind = MLKRegressor if reader.classes is None else MLKClassifier
                model = kind(random_state=options.seed)
            else:
                reader = _resumed_reader(table, known, options)
            if loss:
                model.set_params(loss=loss)
            if options.delay is not None:
                model.set_params(delay=options.delay)
            if options.budget is not None:
                model.set_params(budget=options.budget)
            training_table = _training_table(reader, known, options)
            if options.test:
                _test_error(options, reader.model_columns(training_table), None)
            reader.check_first_rows()  # a bad cell near the top is then all that is said
        _describe(reader, options)
        with Checkpoints(model, training_table, options, table.is_stream) as saver:
            training = Training(reader, saver, options)
            score = training.run()
            saver.finish()
    if score.rows:
        print(f"predict-then-learn error: {score} over {counted(score.rows, 'row')}")
    if not options.quiet:
        print_report(training.report)
    if options.test:
        tested = _test_error(options, ModelColumns.of_model(saver.model), saver.model)
        print(f"test error: {tested} over {counted(tested.rows, 'row')}")
    if options.curve:
        _draw(score, reader.classes is None, options.curve)
    print(printable(f"saved {options.model}"))
