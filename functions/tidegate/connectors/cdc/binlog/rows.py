"""The rows of a binlog's event as JSON values."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from socket import AF_INET, AF_INET6, inet_ntop
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from tidegate.connectors.cdc.binlog import binary_json, tables, values
from tidegate.connectors.cdc.binlog.events import Rows
from tidegate.connectors.cdc.binlog.fields import Cursor, inflate
from tidegate.connectors.cdc.binlog.tables import Column, TableMap, Type, columns_of
from tidegate.connectors.cdc.source import Row
from tidegate.events.payloads import as_base64

Decode = Callable[[bytes], Any]

_FIXED: dict[Type, tuple[int, Decode]] = {
    Type.FLOAT: (4, values.single),
    Type.DOUBLE: (8, values.double),
    Type.YEAR: (1, values.year),
    Type.DATE: (3, values.date),
}
_OLD_TIMES: dict[Type, tuple[int, Decode]] = {
    Type.OLD_TIME: (3, values.old_time),
    Type.OLD_DATETIME: (8, values.old_date_and_time),
    Type.OLD_TIMESTAMP: (4, values.old_timestamp),
}
# A fraction adds to these sizes.
_TIMES: dict[Type, tuple[int, Decode]] = {
    Type.TIME: (3, values.time),
    Type.DATETIME: (5, values.date_and_time),
    Type.TIMESTAMP: (4, values.timestamp),
}
# MariaDB logs these as BINARY of this length.
_LOGGED_AS_BINARY: dict[tuple[str, int], Decode] = {
    ("uuid", 16): lambda cell: str(UUID(bytes=cell)),
    ("inet4", 4): partial(inet_ntop, AF_INET),
    ("inet6", 16): lambda cell: _inet6(cell),
}
# MariaDB adds one for each long unique key, and no `select` can see it.
_HASH_COLUMN = re.compile(r"DB_ROW_HASH_\d+")


class Catalog(Protocol):
    """What only the server knows."""

    def decoder(self, collation: int) -> Callable[[bytes], str] | None:
        """None for binary strings."""

    def declared_types(self, table: TableMap) -> Mapping[str, str]:
        """By column, as the table is now."""


class _Format(NamedTuple):
    size: int
    decode: Decode
    is_prefixed: bool = False  # then `size` is that of the length before the value


class _Image(NamedTuple):
    cells: list[bytes | None]
    diffs: set[int]  # the JSON columns whose cells hold only what has changed


class StoredRow(NamedTuple):
    data: bytes
    before: _Image | None
    after: _Image | None


class RowDecoder:
    """Rows are split before they are decoded, so that a bad value spoils only its own."""

    def __init__(self, catalog: Catalog, table: TableMap) -> None:
        self._columns = columns_of(table)
        declared = catalog.declared_types(table) if table.is_mariadb else {}
        self._formats = [
            _format(each, catalog, declared.get(each.name, "")) for each in self._columns
        ]
        self._shown = [
            (index, each.name)
            for index, each in enumerate(self._columns)
            if not (table.is_mariadb and _HASH_COLUMN.fullmatch(each.name))
        ]
        self.key = [each.name for each in self._columns if each.is_key]

    def split(self, rows: Rows) -> Iterator[StoredRow]:
        cursor = Cursor(rows.data)
        while cursor.has_more():
            start = cursor.at
            before = None if rows.operation == "insert" else self._image(cursor, False)
            after = None if rows.operation == "delete" else self._image(cursor, rows.has_diffs)
            yield StoredRow(rows.data[start : cursor.at], before, after)

    def _image(self, cursor: Cursor, has_diffs: bool) -> _Image:
        diffs = set()
        if has_diffs and cursor.packed():
            documents = [n for n, each in enumerate(self._columns) if each.type == Type.JSON]
            flags = cursor.bitmap(len(documents))
            diffs = {index for bit, index in enumerate(documents) if flags >> bit & 1}
        nulls = cursor.bitmap(len(self._formats))
        cells = [
            None if nulls >> index & 1 else cursor.take(cursor.number(size) if prefixed else size)
            for index, (size, _, prefixed) in enumerate(self._formats)
        ]
        return _Image(cells, diffs)

    def decode(self, row: StoredRow) -> tuple[Row | None, Row | None]:
        """The row before and after."""

        def value(image: _Image, index: int) -> Any:
            if (cell := image.cells[index]) is None:
                return None
            if row.before and index in image.diffs:
                return binary_json.updated(row.before.cells[index] or b"", cell)
            return self._formats[index].decode(cell)

        before, after = (
            {name: value(image, index) for index, name in self._shown} if image else None
            for image in (row.before, row.after)
        )
        return before, after


def _format(column: Column, catalog: Catalog, declared: str) -> _Format:
    kind, metadata = column.type, column.metadata
    high, low = divmod(metadata, 256)
    if kind in tables.INTEGER_SIZES:
        return _Format(tables.INTEGER_SIZES[kind], partial(values.integer, column.is_signed))
    if kind in _FIXED:
        return _Format(*_FIXED[kind])
    if kind in _OLD_TIMES:
        if "(" in declared:
            raise ValueError(
                f"column {column.name} has a fraction in MariaDB 5.3's format, whose size is not "
                "logged; ALTER TABLE ... FORCE converts it"
            )
        return _Format(*_OLD_TIMES[kind])
    if kind in _TIMES:
        size, decode = _TIMES[kind]
        return _Format(size + (metadata + 1) // 2, decode)
    if kind == Type.DECIMAL:
        return _Format(values.decimal_size(low, high), partial(values.decimal, low, high))
    if kind == Type.BIT:
        return _Format(high + bool(low), partial(values.bits, 8 * high + low))
    if kind in (Type.JSON, Type.GEOMETRY):
        return _Format(metadata, binary_json.document if kind == Type.JSON else as_base64, True)
    return _string_format(column, catalog.decoder(column.collation), declared)


def _string_format(column: Column, text: Decode | None, declared: str) -> _Format:
    kind, length, decode = column.type, column.metadata, text or as_base64
    if kind == Type.ENUM:
        choices = [b"", *column.members]  # The first stands for a value that was not valid.
        return _Format(length, lambda cell: decode(choices[values.integer(False, cell)]))
    if kind == Type.SET:
        return _Format(length, partial(_set, column.members, decode))
    prefix = length if kind in tables.BLOBS else 1 if length < 256 else 2
    if kind in (Type.COMPRESSED_BLOB, Type.COMPRESSED_VARCHAR):
        return _Format(prefix, lambda cell: decode(_uncompressed(cell)), True)
    if text or kind in tables.BLOBS | tables.VARCHARS:
        return _Format(prefix, decode, True)
    # BINARY is logged without the zero bytes at its end.
    whole = _LOGGED_AS_BINARY.get((declared, length), as_base64)
    return _Format(prefix, lambda cell: whole(cell.ljust(length, b"\0")), True)


def _set(members: list[bytes], decode: Decode, cell: bytes) -> list[str]:
    flags = values.integer(False, cell)
    return sorted(decode(each) for bit, each in enumerate(members) if flags >> bit & 1)


def _uncompressed(cell: bytes) -> bytes:
    return inflate(cell) if cell and cell[0] else cell[1:]


def _inet6(cell: bytes) -> str:
    """MariaDB also shortens a lone group of zeros."""
    text = inet_ntop(AF_INET6, cell)
    return text if "::" in text else re.sub(r"(^|:)0(:|$)", "::", text, count=1)
