"""What a comparison found, as rows, as a table and as CSV."""

import csv
import dataclasses
import decimal
import io
import itertools
import os
from collections.abc import Sequence
from typing import Any

from kerceptron._system.files import replacing

Row = dict[str, Any]
COLUMNS = (
    "setting",
    "kernel",
    "inputs",
    "learning_rate",
    "form",
    "model",
    "size",
    "first_row",
    "rows_seen",
    "microseconds",
    "fastest",
    "slowest",
    "bytes",
    "error",
    "crossover",
    "note",
    "baseline",
)
ERROR_NAMES = {"classification": "share of wrong labels", "regression": "RMSE / SD of target"}


def middle(row: Row) -> float:
    """A stage's mean time is the time of its middle row, where the cost grows linearly."""
    return (row["first_row"] + row["rows_seen"]) / 2


def crossover(dual: Sequence[Row], other: Sequence[Row]) -> int | None:
    """The row from which the dual stays dearer than the other model, if it comes to that."""
    gaps = [
        (middle(ours), ours["microseconds"] - theirs["microseconds"])
        for ours, theirs in zip(dual, other, strict=False)
        if ours["rows_seen"] and theirs["rows_seen"]
    ]
    if not gaps or gaps[-1][1] <= 0:
        return None
    for (late, excess), (early, gap) in itertools.pairwise(reversed(gaps)):
        if gap <= 0:
            return round(early + (late - early) * gap / (gap - excess))
    return round(gaps[0][0])


def by_setting(rows: Sequence[Row]) -> list[list[Row]]:
    return [list(group) for _, group in itertools.groupby(rows, lambda row: row["setting"])]


def last_stages(setting: Sequence[Row]) -> list[Row]:
    """Each model's last row."""
    return list({row["model"]: row for row in setting}.values())


def main_rival(setting: Sequence[Row]) -> Row | None:
    """The last row of the first explicit form, at the largest size that was measured."""
    explicit = [row for row in last_stages(setting) if not row["form"].startswith("dual")]
    measured = [row for row in explicit if row["rows_seen"] and row["form"] == explicit[0]["form"]]
    return max(measured, key=lambda row: row["size"], default=None)


def count_text(count: int | None) -> str:
    if count is None:
        return "-"
    return f"{count:,}" if count < 10**12 else f"{decimal.Decimal(count):.1e}"


def _cells(row: Row) -> list[str]:
    cells = [row["model"], count_text(row["size"]), count_text(row["rows_seen"])]
    if not row["rows_seen"]:
        return cells + ["-"] * 6
    spread = f"{row['fastest']:.2f} to {row['slowest']:.2f}"
    cells += [f"{row['microseconds']:.2f}", spread, f"{row['bytes'] / 1000:,.1f}"]
    return [*cells, f"{row['error']:.3f}", f"{row['baseline']:.3f}", count_text(row["crossover"])]


def _table(setting: Sequence[Row]) -> str:
    first, finals = setting[0], last_stages(setting)
    header = ["model", "size", "rows", "us/row", "spread", "kB", "error", "baseline", "crossover"]
    cells = [header, *map(_cells, finals)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [f"{first['kernel']}, {first['inputs']} inputs, rate {first['learning_rate']:.3g}"]
    for name, *figures in cells:
        lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))
    lines += [f"{row['model']}: {row['note']}" for row in finals if row["note"]]
    if rival := main_rival(setting):
        lines.append(
            f"The growing dual is dearer than {rival['model']} from row {rival['crossover']:,}."
            if rival["crossover"]
            else f"The growing dual did not become dearer than {rival['model']} in these rows."
        )
    return "\n".join(lines)


@dataclasses.dataclass(frozen=True, repr=False)
class CostComparison:
    """What `compare_cost` measured. Printing it gives a table of each model's last stage.

    Attributes
    ----------
    task : str
        `"regression"` or `"classification"`.
    rows : list of dict
        One for each model and stage, ready for `pandas.DataFrame`. The keys are:

        - `setting`, `kernel`, `inputs`, `learning_rate`. Settings are numbered from 0.
        - `form`, `model`, `size`: such as `RandomFourier`, `RandomFourier(128)`, and the number
          of features or support points.
        - `first_row`, `rows_seen`: where the stage starts and ends. A model that was not built
          has one row, with 0 for both, and None for each measurement.
        - `microseconds`, `fastest`, `slowest`: the stage's time a row, as the median of the
          repeats and their range.
        - `bytes`: the arrays of the model's state, as saved. A live model adds working rows, and
          a growing one room to double.
        - `error`: over all rows so far, the share of wrong labels, or the RMSE over the target's
          standard deviation.
        - `crossover`: the row from which a row costs the growing dual more than this model,
          interpolated between stages. 16, the middle of the first stage, means from the start.
        - `note`: why the model was not built, or ended early.
        - `baseline`: the `error` of always answering with those rows' mean or commonest label.
    """

    rows: list[Row]
    task: str
    """`"regression"` or `"classification"`, which says what `error` measures."""

    @property
    def crossover(self) -> int | None:
        """The row from which the growing dual is dearer than the explicit form, or None.

        It is for the first setting, against the exact map, or else the largest `RandomFourier`,
        or else the largest `Nystroem`. Every other model's is in `rows`. The dual's total time
        catches up at about twice this row, since its earlier rows were cheaper.
        """
        rival = main_rival(by_setting(self.rows)[0])
        return rival["crossover"] if rival else None

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `rows` as CSV, atomically. None becomes an empty cell.

        Parameters
        ----------
        path : str or path-like
        """
        writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
        writer.writeheader()
        writer.writerows(self.rows)
        with replacing(path) as file:
            file.write(text.getvalue().encode())

    def __repr__(self) -> str:
        key = (
            "size: support points or features. us/row: microseconds a row in the last stage, the\n"
            "median of the repeats. crossover: the row from which the growing dual is dearer.\n"
            f"error: {ERROR_NAMES[self.task]}, with each row predicted before it is learned.\n"
            "baseline: the error of the best constant. A model that is no better has not learned."
        )
        return "\n\n".join([*map(_table, by_setting(self.rows)), key])
