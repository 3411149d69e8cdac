"""A binlog's rows as JSON values, and their places as integers. No I/O."""

import struct
from base64 import b64encode
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Self

from pymysqlreplication.constants import FIELD_TYPE, NONE_SOURCE

from tidegate.events import exact_json

_OFFSETS = 10**12
_EVENTS = 10**9
_ROWS = 10**6


class Place(NamedTuple):
    """A row's place. Reading can begin at `offset`, which is where its transaction begins."""

    file: int
    offset: int
    event: int = 0  # counts the events of rows since `offset`, from 1, in every table
    row: int = 0

    @classmethod
    def at(cls, file_name: str, offset: int) -> Self:
        return cls(file_number(file_name), offset)

    @classmethod
    def of(cls, position: int) -> Self:
        rest, row = divmod(position, _ROWS)
        rest, event = divmod(rest, _EVENTS)
        return cls(*divmod(rest, _OFFSETS), event, row)

    @property
    def position(self) -> int:
        return ((self.file * _OFFSETS + self.offset) * _EVENTS + self.event) * _ROWS + self.row


def file_number(file_name: str) -> int:
    return int(file_name.rpartition(".")[2])


def plain_row(
    values: dict[str, Any] | None, columns: list[Any], none_sources: Mapping[str, str]
) -> dict[str, Any] | None:
    """`none_sources` says why a value is None: the client gives that for an empty SET too."""
    if values is None:
        return None
    return {
        name: []
        if none_sources.get(name) == NONE_SOURCE.EMPTY_SET
        else _column_value(value, column.type)
        for (name, value), column in zip(values.items(), columns, strict=True)
    }


def _column_value(value: Any, kind: int) -> Any:
    if value is None:
        return None
    if kind in (FIELD_TYPE.TIMESTAMP, FIELD_TYPE.TIMESTAMP2):
        return f"{value.isoformat()}Z"
    if kind == FIELD_TYPE.FLOAT:
        return _shortest_float(value)
    if isinstance(value, bytes) and kind != FIELD_TYPE.JSON:
        return b64encode(value).decode()
    return _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        text = format(value, "f")
        return exact_json.number(text) if "." in text else int(text)
    if isinstance(value, bytes):  # a string within a JSON column
        return value.decode()
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return _duration(value)
    if isinstance(value, dict):
        return {_plain(name): _plain(inner) for name, inner in value.items()}
    if isinstance(value, set):
        return sorted(value)
    return [_plain(inner) for inner in value] if isinstance(value, list) else value


def _shortest_float(value: float) -> float:
    """A FLOAT that was written as 0.1 is read as 0.10000000149011612."""
    stored = struct.pack("<f", value)
    shorter = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return next((each for each in shorter if _packs_as(each, stored)), value)


def _packs_as(value: float, stored: bytes) -> bool:
    try:
        return struct.pack("<f", value) == stored
    except OverflowError:
        return False


def _duration(value: timedelta) -> str:
    """As MySQL prints a TIME, which may be negative or longer than a day."""
    hours, rest = divmod(abs(value), timedelta(hours=1))
    fraction = f".{rest.microseconds:06d}" if rest.microseconds else ""
    sign = "-" if value < timedelta() else ""
    return f"{sign}{hours:02d}:{rest.seconds // 60:02d}:{rest.seconds % 60:02d}{fraction}"
