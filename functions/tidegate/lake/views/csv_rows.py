"""Reads a CSV or TSV file. The first row names the columns, and no row is ever passed over."""

import csv
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tidegate.errors import TidegateError
from tidegate.lake.columns import column_names
from tidegate.lake.views.cells import NULL, TEXT, kind_of
from tidegate.project.values import MB

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_CELL_MAX_CHARS = 32 * MB
_SAMPLE_ROWS = 20
_HEADER_SAMPLE_BYTES = 64 * 1024
_TITLE_MAX_ROWS = 5
# Excel's way to name the separator, on a line of its own.
_DECLARATION = re.compile(r"sep=([^\r\n\"])[\r\n]")
_YEAR = re.compile(r"(?:19|20)[0-9]{2}")
_REMOVE_TITLE = "if it is a title, remove it, so that the names of the columns come first"

Row = tuple[int, list[str]]  # the line that it starts on, and its cells


class Table(NamedTuple):
    names: list[str]
    separator: str
    rows: Iterator[list[str]]


def read_csv(path: Path, *, tabs: bool) -> Table:
    """Raises `TidegateError` with the line's number, and so does iterating over the rows."""
    separator = _separator(path, "\t" if tabs else ",")
    rows = _rows(path, separator)
    if (header := next(rows, None)) is None:
        return Table([], separator, iter(()))
    _check_header(header, _sample(path, separator)[1:])
    names = [cell.strip() or f"column{n}" for n, cell in enumerate(header[1])]
    return Table(column_names(names), separator, _of_equal_width(header, rows))


def _rows(path: Path, separator: str) -> Generator[Row, None, None]:
    """Yields the rows from the header on, without blank lines."""
    with path.open("rb") as start:
        first = start.readline(_HEADER_SAMPLE_BYTES)
    # Where a space follows each of the header's separators, it is part of the separator.
    is_spaced = 0 < first.count(separator.encode()) == first.count(f"{separator} ".encode())
    with path.open(encoding="utf-8", newline="") as file:
        # The limit is the whole process's, and the default refuses a cell of 128KB.
        csv.field_size_limit(_CELL_MAX_CHARS)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=is_spaced, strict=True)
        line, started = 1, False
        try:
            for cells in reader:
                if not started:
                    is_declaration = line == 1 and separator.join(cells) == f"sep={separator}"
                    started = any(map(str.strip, cells)) and not is_declaration
                if started and cells:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise TidegateError(
                f"the row on line {line} is malformed ({error}); "
                'put a cell that holds a quote in quotes, and write its own as ""'
            ) from None
        except UnicodeDecodeError as error:
            line = reader.line_num + 1 + error.object.count(b"\n", 0, error.start)
            raise TidegateError(f"line {line} is not UTF-8; save the file as UTF-8") from None


def _of_equal_width(header: Row, rows: Iterator[Row]) -> Iterator[list[str]]:
    header_line, width = header[0], len(header[1])
    for number, (line, cells) in enumerate(rows):
        if len(cells) == width:
            yield cells
        elif len(cells) > 1 or cells[0].strip():
            fix = "give it one for each column, and quote a cell that holds the separator"
            if number < _TITLE_MAX_ROWS and len(cells) > width:
                fix += f"; or see line {header_line}, and {_REMOVE_TITLE}"
            raise TidegateError(
                f"line {line} has {len(cells)} cell{'s' * (len(cells) > 1)}, "
                f"and the header on line {header_line} has {width}; {fix}"
            )


def _sample(path: Path, separator: str) -> list[Row]:
    """The first rows, up to a malformed one."""
    sample: list[Row] = []
    with suppress(TidegateError), closing(_rows(path, separator)) as rows:
        sample.extend(islice(rows, _SAMPLE_ROWS))
    return sample


def _separator(path: Path, usual: str) -> str:
    """Finds the separator in the header. Of several, it picks the one that fits the rows."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        if declared := _DECLARATION.match(file.read(8)):
            return declared[1]
    samples = {each: _sample(path, each) for each in dict.fromkeys([usual, *_SEPARATORS])}
    splitting = [each for each, rows in samples.items() if rows and len(rows[0][1]) > 1]
    if not splitting:
        for each, rows in samples.items():
            _check_for_title(rows, each)
        return usual
    fitting = [each for each in splitting if len({len(row) for _, row in samples[each]}) == 1]
    if len(fitting) > 1 and fitting[0] != "\t" and len(samples[fitting[0]]) > 1:
        raise TidegateError(
            f"the cells could be separated by {_SEPARATORS[fitting[0]]} or by "
            f"{_SEPARATORS[fitting[1]]}; put the names on line {samples[fitting[0]][0][0]} "
            "in quotes"
        )
    return (fitting or splitting)[0]


def _check_for_title(rows: list[Row], separator: str) -> None:
    """Under a title, a table with another separator would pass for one column of text."""
    first = next((n for n, (_, cells) in enumerate(rows) if len(cells) > 1), len(rows))
    table = [cells for _, cells in rows[first:]]
    is_table = len(table) > 1 and len(table[0]) == len(table[1])
    if is_table and first <= _TITLE_MAX_ROWS and all(name[:1].isalpha() for name in table[0]):
        raise TidegateError(
            f"line {rows[0][0]} has 1 cell, and a table with {_SEPARATORS[separator]} starts on "
            f"line {rows[first][0]}; {_REMOVE_TITLE}, or else quote the cells below it"
        )


def _check_header(header: Row, below: list[Row]) -> None:
    """Refuses a first row that is not one of names, since taking it for that would lose it."""
    line, names = header
    rows = [cells for _, cells in below if len(cells) == len(names)]
    if names[0].lstrip().startswith(('{"', '[{"')):
        raise TidegateError(f"line {line} is JSON; end the object's name in .jsonl or .json")
    if not any(map(str.strip, names[1:])) and any(any(cells[1:]) for cells in rows):
        raise TidegateError(f"line {line} names only the first column; {_REMOVE_TITLE}")
    for n, name in enumerate(names):
        kind = kind_of(name)
        is_like_below = not rows or kind_of(rows[0][n]) == kind
        if kind not in (TEXT, NULL) and is_like_below and not (n and _YEAR.fullmatch(name)):
            raise TidegateError(
                f"line {line} has the value {name.strip()[:40]} where a column's name should be; "
                "add a header, or start that name with a letter"
            )
