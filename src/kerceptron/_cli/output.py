"""Files that the command writes, and its progress bar."""

import re
import sys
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
