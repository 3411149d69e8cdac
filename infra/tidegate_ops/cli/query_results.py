"""Prints a query's rows for a person: as a table, or one below another if that is too wide."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from tidegate.events import exact_json
from tidegate_ops.cli.output import console, say

_ROWS_MAX = 1000
# No column is cut to less. The longest decimal fits: 38 digits, a sign, a zero and a point.
_CUT_WIDTH_MIN = 41
_CHARACTERS_MAX = 1000
_GAP = "  "
_NULL = "NULL"
# JSON spells a decimal(18,10) of zero as 0E-10. A double has a small `e`.
_SMALL_DECIMAL = re.compile(r"[-0-9.]+E-[0-9]{1,2}")
# What would break a line, move the cursor or reverse the text after it.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class _Cell(NamedTuple):
    text: str
    is_number: bool = False


def print_rows(columns: Sequence[str], rows: Iterator[bytes]) -> None:
    first = list(islice(rows, 2))
    if len(first) == 1:
        # A single row is never cut, so that there is a way to see any value, or a plan.
        _print_one(columns, _cells(first[0], None))
        say("\n1 row")
        return
    shown = [_cells(row, _CHARACTERS_MAX) for row in first]
    shown += (_cells(row, _CHARACTERS_MAX) for row in islice(rows, _ROWS_MAX - len(first)))
    has_more = next(rows, None) is not None
    widths = _widths(columns, shown)
    if fitted := _fitted(widths):
        _print_table(columns, shown, fitted)
    else:
        _print_records(columns, shown)
    is_cut = any(len(cell.text) > _CHARACTERS_MAX for row in shown for cell in row)
    summary = f"{len(shown):,} rows"
    if has_more:
        summary = f"The first {summary}; --json gives them all"
    elif is_cut or fitted not in (None, widths):
        summary += "; --json gives the long values whole"
    say(f"\n{summary}" if shown or fitted else summary)


def _print_one(columns: Sequence[str], row: list[_Cell]) -> None:
    widths = _widths(columns, [row])
    if _fitted(widths) == widths and not any("\n" in cell.text for cell in row):
        _print_table(columns, [row], widths)
    else:
        _print_records(columns, [row])


def _cells(row: bytes, characters_max: int | None) -> list[_Cell]:
    cells = []
    for value in exact_json.loads(row).values():
        text = exact_json.as_text(value)
        if value is None:
            text = _NULL
        elif isinstance(value, float) and _SMALL_DECIMAL.fullmatch(text):
            text = f"{Decimal(text):f}"
        elif text == _NULL:
            text = f'"{_NULL}"'
        elif characters_max and len(text) > characters_max:
            text = text[:characters_max] + "…"
        cells.append(_Cell(text, exact_json.is_number(value)))
    return cells


def _escaped(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _widths(columns: Sequence[str], rows: list[list[_Cell]]) -> list[int]:
    lines = [list(map(_Cell, columns)), *rows]
    return [max(cell_len(_escaped(c.text)) for c in cells) for cells in zip(*lines, strict=True)]


def _fitted(widths: list[int]) -> list[int] | None:
    """The widths, with the widest cut until a line fits. None if no such cut is enough."""
    screen = console().width
    room = screen - len(_GAP) * (len(widths) - 1)
    for limit in range(max(screen, _CUT_WIDTH_MIN), _CUT_WIDTH_MIN - 1, -1):
        cut = [min(width, limit) for width in widths]
        if sum(cut) <= room:
            return cut
    return None


def _print_table(columns: Sequence[str], rows: list[list[_Cell]], widths: list[int]) -> None:
    to_right = [any(row[index].is_number for row in rows) for index in range(len(columns))]
    texts = ([cell.text for cell in row] for row in rows)
    for line in (columns, ["─" * width for width in widths], *texts):
        say(_GAP.join(map(_aligned, line, widths, to_right)).rstrip(" "))


def _aligned(text: str, width: int, to_right: bool) -> str:
    text = _escaped(text)
    if cell_len(text) > width:
        return set_cell_size(text, width - 1) + "…"
    padding = " " * (width - cell_len(text))
    return padding + text if to_right else text + padding


def _print_records(columns: Sequence[str], rows: list[list[_Cell]]) -> None:
    width = max(cell_len(_escaped(name)) for name in columns)
    for number, row in enumerate(rows, 1):
        lines = [f"── Row {number:,} ──"]
        for name, cell in zip(columns, row, strict=True):
            label = _aligned(name, width, False)
            for line in cell.text.split("\n"):
                lines.append(f"{label}{_GAP}{_escaped(line)}".rstrip(" "))
                label = " " * width
        say("\n".join(lines))
