"""The files that the command writes, which of them it may replace, and its progress bar."""

import contextlib
import errno
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from kerceptron._cli.messages import warn
from kerceptron._system.files import replacing

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠].*\S.*|[\t\r].*", re.DOTALL)
_NUMBER = re.compile(r"\s*[-+][\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)


def as_text(cell: Any) -> Any:
    """An apostrophe stops a spreadsheet from running a cell as a formula."""
    is_formula = isinstance(cell, str) and _FORMULA.fullmatch(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def print_report(report: Any) -> None:
    """A model's `stream_report_`, if it has scored any rows."""
    if report and report["lifetime_rows"]:
        print(report)
        if report.beats_baseline is False:
            warn("on its latest rows, the model is no better than the baseline")


def new_figure(width: float, height: float) -> Any:
    """It belongs to no window, so it needs no display."""
    from matplotlib.figure import Figure

    return Figure((width, height), 120, layout="constrained")


def save_figure(figure: Any, name: str) -> None:
    with replacing(name) as file:
        figure.savefig(file, format=Path(name).suffix[1:].lower())


def progress_bar(title: str, total: int | None, quiet: bool) -> Any:
    """A log gets a few lines of it, where a terminal gets a moving bar."""
    style: dict[str, Any] = {"leave": False, "mininterval": 0.2}
    if not sys.stderr.isatty():
        style = {"delay": 1, "mininterval": 10, "bar_format": "{l_bar}{bar}{r_bar}\n"}
    counting = {"unit": " rows", "unit_scale": True, "miniters": 1}
    return tqdm(desc=title, total=total, disable=quiet, **counting, **style)


def advance(bar: Any, rows: int, note: str) -> None:
    if bar.total is not None:  # it may be an estimate
        bar.total = max(bar.total, bar.n + rows)
    bar.set_postfix_str(note, refresh=False)
    bar.update(rows)


def _is_model(path: Path) -> bool:
    """Whichever release saved it, and whether or not it can be opened here."""
    with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        return b'"kerceptron"' in archive.read("header.npy")
    return False


def _start(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(64)


_KINDS = {
    "a model": _is_model,
    "an ONNX model": lambda path: _start(path).startswith(b"\x08"),  # its first field's tag
    "a table of predictions": lambda path: _start(path).startswith(b"prediction"),
    "a table of costs": lambda path: _start(path).startswith(b"setting,kernel,"),
    "a picture": lambda path: _start(path).startswith((b"\x89PNG", b"%PDF", b"<?xml", b"<svg")),
}


def check_writable(flag: str, name: str, kind: str, others: Iterable[str | None]) -> None:
    """Fail before the work and not after it. `others` are files that must stay as they are."""
    path = Path(name).resolve()
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if name == "-" or (os.path.exists(name) and not path.is_file()):
        raise ValueError(f"{flag} {name}: it must be an ordinary file")
    if any(other and Path(other).resolve() == path for other in others):
        raise ValueError(f"{flag} {name} would overwrite a file that this command uses")
    if path.exists() and path.stat().st_size and not _KINDS[kind](path):
        raise ValueError(
            f"{flag} would overwrite {name}, which is not {kind}: remove it, or give another name"
        )
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OSError(error.errno, f"cannot write there ({error.strerror})", name) from None


def check_picture(flag: str, name: str, others: Iterable[str | None]) -> None:
    import kerceptron.plot  # noqa: F401

    if Path(name).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"{flag} {name}: the name must end in .png, .svg or .pdf")
    check_writable(flag, name, "a picture", others)
