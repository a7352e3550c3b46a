"""The commands and their options. No extra is imported, so help works without them."""

import argparse
import codecs
from collections.abc import Callable
from typing import NoReturn

import kerceptron
from kerceptron._cli.messages import printable

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_EITHER = argparse.BooleanOptionalAction
_COLUMNS = "A COLUMN is a name, in any letter case, or a position: 1 is the first and -1 the last."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"kerceptron: error: {printable(message)} (see {self.prog} --help)\n")


def _whole(least: int, most: int = 10**15) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            limits = f"from {least:,} to {most:,}" if most < 10**15 else f"of at least {least}"
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number {limits}")
        return int(text)

    return parse


def _sizes(text: str) -> list[int]:
    return [_whole(1)(part.strip()) for part in text.split(",")]


def _separator(text: str) -> str:
    mark = _SEPARATORS.get(text.lower(), text)
    if len(mark) != 1 or mark in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, 'tab' or 'space'")
    return mark


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding, as cp1252 is") from None
    return codecs.lookup(name).name


def _add_columns(command: argparse.ArgumentParser, flag: str, purpose: str) -> None:
    command.add_argument(
        flag, metavar="COLUMN", action="append", default=[], help=f"{purpose}; may be repeated"
    )


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading the file (rarely needed)").add_argument
    add("--format", choices=["csv", "jsonl", "parquet", "libsvm"], help="default: by the content")
    add("--separator", type=_separator, metavar="MARK", help="a character, 'tab' or 'space'")
    add("--header", action=_EITHER, help="whether row 1 names the columns")
    add("--skip", type=_whole(0), metavar="LINES", help="how many lines stand above the table")
    add("--decimal-comma", action="store_true", help="1,5 is one and a half")
    add("--thousands", metavar="MARK", default="", help="the mark that groups digits, as in 1,000")
    for flag, value, purpose in [
        ("--missing", "TEXT", "another mark for no value"),
        ("--not-missing", "TEXT", "a word such as NA is a category or a class"),
        ("--date-format", "FORMAT", "as for strptime, such as %%d/%%m/%%Y"),
    ]:
        add(flag, metavar=value, action="append", default=[], help=f"{purpose}; saved by train")
    add("--first-index", type=int, choices=[0, 1], help="what LIBSVM's features count from")
    add("--encoding", type=_encoding, metavar="NAME", default="utf-8", help="cp1252, utf-16, ...")


def _add_roles(command: argparse.ArgumentParser) -> None:
    _add_columns(command, "--target", "what to predict (default: the last column)")
    command.add_argument(
        "--task", choices=["classification", "regression"], help="default: told from the target"
    )
    _add_columns(command, "--ignore", "leave this column out")
    _add_columns(command, "--categorical", "this column's numbers, dates or phrases are only codes")
    command.add_argument(
        "--keep-case", action="store_true", help="'a' and 'A' are different categories or classes"
    )
    command.add_argument(
        "--seed", type=_whole(0, 2**32 - 1), default=0, help="for all that is random (default: 0)"
    )


def _add_train(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help="CSV, JSON Lines, Parquet or LIBSVM; - is standard input")
    add("--model", metavar="OUT", required=True, help="where to save the model")
    _add_roles(command)
    _add_columns(command, "--words", "read this column's text as words")
    add("--weight", metavar="COLUMN", help="each row's weight")
    add("--groups", metavar="COLUMN", help="rows of one value are held back together in a fit")
    add(
        "--loss", metavar="NAME", help="squared, poisson, gamma, tweedie:1.5, quantile:0.9, huber:1"
    )
    add("--budget", type=_whole(1), metavar="POINTS", help="support points a layer (default: 256)")
    add("--passes", type=_whole(1), metavar="N", help="default: 1, and more for a small file")
    add("--keep-order", action=_EITHER, help="do not shuffle: for rows in time order")
    add(
        "--delay",
        type=_whole(0),
        metavar="ROWS",
        help="how late labels come: for the model and its score",
    )
    add("--test", metavar="FILE", help="report the finished model's error on this file")
    add("--curve", metavar="PICTURE", help="draw the learning curve: .png, .svg or .pdf")
    add("--checkpoint-every", type=_whole(1), metavar="ROWS", help="save the model this often")
    add("--resume", action="store_true", help="go on with the model in OUT, from FILE's first row")
    add("--width", type=_whole(1), metavar="N", help="LIBSVM's features (default: as in FILE)")
    add("--quiet", action="store_true", help="no progress: only warnings and the result")


def _add_predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help="the rows to predict; - is standard input")
    add("--model", metavar="MODEL", required=True, help="saved by train, or from Python")
    add("--output", metavar="CSV", help="default: standard output")
    add("--probabilities", action="store_true", help="add a column for each class")
    add("--interval", type=float, metavar="COVERAGE", help="add lower and upper bounds, as for 0.9")
    add("--novelty", action="store_true", help="add how strange each row is, from 0 to 1")
    add("--explain", action="store_true", help="add what each input adds, and the base")
    _add_columns(command, "--id", "copy this column to the output")
    _add_columns(command, "--target", "the labels to score against (default: as in training)")
    add("--quiet", action="store_true", help="no progress: only warnings and the error")


def _add_cost(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", nargs="?", help="your own table (default: generated rows)")
    add("--kernel", choices=["gaussian", "polynomial"], help="default: gaussian")
    add("--gamma", type=float, default=1.0, help="for inputs of mean norm 1 (default: 1)")
    add("--degree", type=_sizes, metavar="N,N", help="polynomial degrees to compare (default: 2)")
    add("--hidden", type=_sizes, metavar="N,N", help="widths of hidden layers (default: none)")
    add("--rows", type=_whole(1), metavar="N", default=10_000, help="at most (default: 10000)")
    add("--inputs", type=_sizes, metavar="N,N", help="widths to compare (default: all, or 8)")
    add("--budgets", type=_sizes, metavar="N,N", help="of the dual (default: 32,128,512)")
    add("--features", type=_sizes, metavar="N,N", dest="n_features", help="of the maps (the same)")
    add("--repeats", type=_whole(1), metavar="N", help="timings of each pass (default: 3)")
    add("--max-seconds", type=float, metavar="S", help="for one pass of one model (default: 10)")
    add("--keep-order", action="store_true", help="take the first rows, and not a sample")
    add("--output", metavar="CSV", help="write every measurement here")
    add("--plot", metavar="PICTURE", help="draw time against rows, and error against time")
    _add_roles(command)
    command.set_defaults(weight=None, words=[], width=None)


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="kerceptron", description="Learn from a table with a kernel network.")
    top.add_argument("--version", action="version", version=f"%(prog)s {kerceptron.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_options in [
        ("train", "learn from a file or a stream, and save the model", _add_train),
        ("predict", "write a model's predictions as CSV", _add_predict),
        ("cost", "time a kernel's implicit form against its explicit forms", _add_cost),
    ]:
        command = commands.add_parser(
            name, help=purpose, description=purpose, epilog=_COLUMNS, allow_abbrev=False
        )
        add_options(command)
        _add_reading(command)
    commands.add_parser("inspect", help="describe a model").add_argument("model", metavar="MODEL")
    export = commands.add_parser("export", help="write a model for ONNX Runtime")
    export.add_argument("model", metavar="MODEL")
    export.add_argument("--onnx", metavar="FILE", required=True, help="where to write it")
    commands.add_parser("compile", help="fill the cache, so that no later process compiles")
    return top
