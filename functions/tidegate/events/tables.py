"""Reads the CSV or JSON file of an enrich step into a table of keys and values."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from tidegate.events import exact_json
from tidegate.events.errors import BadRecordError, kind_of, shown
from tidegate.events.paths.selectors import MISSING

FILE_MAX_BYTES = 32 * 1024 * 1024
_SEPARATORS = ",;\t|"
_WHOLE = re.compile(r"-?(0|[1-9][0-9]*)(\.0+)?")
# A spreadsheet may write 7.0 as `7,0`, and 7000 as `7,000` or `7 000`.
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}([,'\s][0-9]{3})+")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+)?([eE][-+]?[0-9]{1,3})?")

# Where a row is, for a message, and the row.
_Rows = Iterable[tuple[str, dict[str, Any]]]


class TableError(ValueError):
    """The file cannot serve as a table. The text is "what is wrong; how to fix it"."""


def key_text(key: Any) -> str | None:
    """A key as text, in which the numbers 7 and 7.0 are both "7". None if it cannot be a key."""
    if isinstance(key, str):
        return key.strip()
    if isinstance(key, bool):
        return exact_json.as_text(key)
    if not exact_json.is_number(key):
        return None
    whole, _, fraction = repr(key).partition(".")
    return repr(key) if fraction.strip("0") else whole


class Lookup:
    """Finds a key's row as it is spelt, or else by its value as a number."""

    def __init__(self, rows: dict[str, Any]) -> None:
        self._rows = rows
        self._by_value: dict[Decimal, list[str]] = {}
        # `1,234` is a whole number, unless another key shows that the comma is a decimal point.
        grouped = set(filter(_GROUPED.fullmatch, rows))
        if any("," in key and _NUMBER.fullmatch(key) for key in rows.keys() - grouped):
            grouped = {key for key in grouped if "," not in key}
        for key in rows:
            digits = re.sub("[^-0-9]", "", key) if key in grouped else key
            if _NUMBER.fullmatch(digits):
                self._by_value.setdefault(Decimal(digits.replace(",", ".")), []).append(key)

    def get(self, key: Any) -> Any:
        """Raises `BadRecordError` if it could be either of two rows."""
        text = key_text(key) or ""
        if text in self._rows:
            return self._rows[text]
        # As text, `1.10` and `1.1` may be two versions, and `1e5` a code.
        if not (_WHOLE if isinstance(key, str) else _NUMBER).fullmatch(text):
            return MISSING
        spellings = self._by_value.get(Decimal(text), [])
        if any(self._rows[each] != self._rows[spellings[0]] for each in spellings):
            raise BadRecordError(
                f"its key is both {' and '.join(spellings)} in the table; keep one of those rows"
            )
        return self._rows[spellings[0]] if spellings else MISSING


def read_table(name: str, data: bytes, key_name: str) -> dict[str, Any]:
    """Rows are keyed by the column called `key_name`, in any letter case, or else by the first."""
    if not name.lower().endswith((".csv", ".tsv", ".json")):
        raise TableError("it is not a .csv, .tsv or .json file; save it as one")
    if len(data) > FILE_MAX_BYTES:
        raise TableError(f"it is over {FILE_MAX_BYTES >> 20}MB; keep so large a table in DynamoDB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise TableError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    if name.lower().endswith(".json"):
        return _json_table(text, key_name)
    return _index(_csv_rows(text), key_name)


def _json_table(text: str, key_name: str) -> dict[str, Any]:
    try:
        value = exact_json.loads_payload(text)
    except ValueError as error:
        raise TableError(f"it is not JSON ({error}); mend it") from None
    if isinstance(value, dict):
        return {key.strip(): item for key, item in value.items()}
    if not (isinstance(value, list) and all(isinstance(row, dict) and row for row in value)):
        raise TableError(
            f'it holds {kind_of(value)} that is no table; write {{"key": value}}, '
            "or an array of objects"
        )
    return _index(((f"item {count}", row) for count, row in enumerate(value, 1)), key_name)


def _index(rows: _Rows, key_name: str) -> dict[str, Any]:
    table: dict[str, Any] = {}
    column = None
    for where, row in rows:
        if column is None:
            named = [name for name in row if name.casefold() == key_name.casefold()]
            column = key_name if key_name in row else (named or list(row))[0]
        if not (key := key_text(row.get(column))):
            raise TableError(f"{where} has no key in {shown(column)}; fill it in, or remove it")
        if table.setdefault(key, row) != row:
            raise TableError(
                f"{where} repeats the key {shown(key)} of the column {shown(column)}; "
                "keep one row for each key"
            )
    return table


def _csv_rows(text: str) -> _Rows:
    lines = _filled_lines(text)
    _, header = next(lines, ("", []))
    names = [name for name in header if name]
    if len(names) < 2:
        raise TableError(
            "its first line does not name two or more columns; start with a header such as "
            "sku,name, and remove any title above it"
        )
    if len(set(names)) < len(names):
        raise TableError("its header names a column twice; give each its own name")
    for where, cells in lines:
        pairs = list(zip_longest(header, cells, fillvalue=""))
        if any(cell and not name for name, cell in pairs):
            raise TableError(
                f"{where} has a value under no column name; name the column in the first line, "
                "or quote a value that holds the separator"
            )
        yield where, {name: cell for name, cell in pairs if name}


def _filled_lines(text: str) -> Iterator[tuple[str, list[str]]]:
    # Excel may put `sep=;` above the header.
    text = re.sub(r"\Asep=.", "", text)
    file = io.StringIO(text, newline="")
    reader = csv.reader(file, delimiter=_separator(text), skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(trimmed := [cell.strip() for cell in cells]):
                yield f"line {reader.line_num}", trimmed
    except csv.Error as error:
        raise TableError(f"line {reader.line_num} is not CSV ({error}); check its quotes") from None


def _separator(text: str) -> str:
    """The one that cuts the header into the most columns."""
    header = re.split(r"[\r\n]", text.lstrip(), maxsplit=1)[0]
    unquoted = "".join(header.split('"')[::2])
    return max(_SEPARATORS, key=unquoted.count)
