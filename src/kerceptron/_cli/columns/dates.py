"""Dates that are not in ISO's order. DuckDB parses them, once their format is known."""

from collections.abc import Iterable

import duckdb
import numpy as np
import pandas as pd

from kerceptron._cli.readers.cells import DATE
from kerceptron._cli.readers.table import Table
from kerceptron._description import Array

# What may follow the date.
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z")


def parsed(table: Table, cells: list[str], date_format: str) -> Array:
    """Seconds, and NaN where a cell is not in this format."""
    dates = dict.fromkeys([date_format, date_format.replace("%b", "%B")])
    clocks = ("",) if "%M" in date_format else _CLOCKS
    formats = [date + clock for date in dates for clock in clocks]
    listed = "[" + ", ".join("'" + each.replace("'", "''") + "'" for each in formats) + "]"
    seconds = f"coalesce(epoch_us(try_strptime(cell::VARCHAR, {listed})) / 1e6, 'nan'::DOUBLE)"
    try:
        with duckdb.connect() as cursor:
            cursor.execute("SET TimeZone = 'UTC'")
            rows = cursor.from_df(pd.DataFrame({"cell": cells}, dtype=object))
            return np.array(rows.project(f"{seconds} AS seconds").fetchnumpy()["seconds"])
    except duckdb.Error as error:
        raise ValueError(f"--date-format {date_format!r}: {str(error).splitlines()[0]}") from None


def _guesses(cell: str) -> list[str]:
    date = DATE.match(cell)
    if date is None:
        return []
    first, mark, second, last_mark, third = date.groups()
    month = "%m" if (first + second).isdigit() else "%b"
    year = "%Y" if len(third) == 4 else "%y"
    orders = [("%d", month, year), (month, "%d", year)]
    if len(first) == 4 and first.isdigit():
        orders = [] if mark + month == "-%m" and len(date[0]) == 10 else [("%Y", month, "%d")]
    elif len(third) not in (2, 4):
        orders = []
    elif mark + month + year == "-%m%y":
        orders.append((year, month, "%d"))
    return [f"{a}{mark}{b}{last_mark}{c}" for a, b, c in orders]


def find_format(
    table: Table, column: int, cells: list[str], more: Iterable[list[str]] = ()
) -> str | None:
    """The format of most of these cells, if any. `more` is read until only one order fits."""

    def best(formats: Iterable[str], cells: list[str], least: float) -> list[str]:
        fitting = {each: np.isfinite(parsed(table, cells, each)).sum() for each in formats}
        most = max([least, *fitting.values()])
        return [each for each, count in fitting.items() if count == most]

    if given := best(table.spelling.date_formats, cells, 0.9 * len(cells)):
        return given[0]
    guesses = dict.fromkeys(guess for cell in cells[:20] for guess in _guesses(cell))
    formats = best(guesses, cells, (len(cells) + 1) // 2)
    for later in more if len(formats) > 1 else ():
        formats = best(formats, later, 0)
        if len(formats) == 1:
            break
    met = table.spelling.formats_met  # in the training file, or in this one's other columns
    formats = [each for each in formats if each in met] or formats
    if len(formats) > 1:
        raise ValueError(
            f"{table.label(column)} holds dates, such as {cells[0][:60]!r}, that do not show "
            f"whether the day or the month is first: pass --date-format {' or '.join(formats)}"
        )
    met += [each for each in formats if each not in met]
    return formats[0] if formats else None
