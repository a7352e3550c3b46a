"""Why a cell is not the number or the time that its column needs, and what would mend it."""

import re

from kerceptron._cli.readers.cells import is_value
from kerceptron._inputs.column import Column, Kind
from kerceptron._inputs.formats import readings
from kerceptron._inputs.values import LARGEST, folded, meaning

_ADVICE = {
    r".*\d\.\d{3}(,\d|\.\d{3}).*": "pass --decimal-comma --thousands .",
    r"[-+]?[1-9]\d{0,2}((,\d{2,3})+,\d{3}|(,\d{3})+\.\d*)": "pass --thousands ,",
    r"[-+]?[1-9]\d{0,2},\d{3}": "pass --decimal-comma or --thousands , to say what the comma means",
    r"[-+]?\d*,\d+([eE][-+]?\d+)?": "pass --decimal-comma",
    r".*\d(['’\s])\d{3}\b.*": r'if digits are grouped, pass --thousands "\1"',
    r"[-+]?\d*\.\d+": "leave out --decimal-comma, or pass --thousands . if it groups digits",
    r"(?!.*\d,\d{3}\b).*\d[,;|\t].*": "if that is several cells, pass --separator",
}
_OTHERWISE = "leave the column out with --ignore, or make it categories with --categorical"


def is_total(cell: str) -> bool:
    return folded(cell) in ("total", "total:", "totals", "grand total", "sum")


def _remedy(cell: str) -> str:
    for pattern, remedy in _ADVICE.items():
        if found := re.fullmatch(pattern, cell):
            return found.expand(remedy)
    if is_value(cell):
        return f"write plain numbers, {_OTHERWISE}"
    return f"pass --missing={cell!r} if it means no value, {_OTHERWISE}"


def problem(cell: str, row: int, column: Column) -> str:
    name, kind, _, format = column
    shown, unit = repr(cell[:60]), "".join(format.unit or ())
    if cell == name:
        return f"{shown} is not a number: the header is repeated there, so remove that row"
    if is_total(cell):
        return f"{shown} is not a {kind}: if that row sums up the others, remove it"
    if kind is Kind.TIME:
        return (
            f"{shown} is not a date of the form {(*format.dates, '%Y-%m-%d')[0]}: pass "
            "--date-format, --missing if it means no value, or --categorical"
        )
    if isinstance(meaning(format.standard(cell)), int | float):
        rule = f"must be finite and within ±{LARGEST:g}"
        return f"it holds {cell[:60]}, but {rule}: mend it, or pass --ignore"
    if unit and not all(isinstance(each, str) for each in readings(cell)):
        remedy = f"convert it, {_OTHERWISE}"
        return f"{shown} is not in {unit!r}, as the column's other amounts are: {remedy}"
    remedy = _remedy(cell[:60])
    if row <= 3 and cell[:1].isalpha():
        remedy += "; if this is the header, pass --header, with --skip for the lines above it"
    return f"{shown} is not a number: {remedy}"
