"""A table's columns, as the table map before its rows describes them. No I/O."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple, TypeVar

from tidegate.connectors.cdc.binlog.fields import Cursor

T = TypeVar("T")

TABLES_CACHED = 1000


class Type(IntEnum):
    TINYINT = 1
    SMALLINT = 2
    INT = 3
    FLOAT = 4
    DOUBLE = 5
    OLD_TIMESTAMP = 7
    BIGINT = 8
    MEDIUMINT = 9
    DATE = 10
    OLD_TIME = 11
    OLD_DATETIME = 12
    YEAR = 13
    VARCHAR = 15
    BIT = 16
    TIMESTAMP = 17
    DATETIME = 18
    TIME = 19
    COMPRESSED_BLOB = 140
    COMPRESSED_VARCHAR = 141
    JSON = 245
    DECIMAL = 246
    ENUM = 247
    SET = 248
    BLOB = 252
    VAR_STRING = 253
    CHAR = 254
    GEOMETRY = 255


INTEGER_SIZES = {Type.TINYINT: 1, Type.SMALLINT: 2, Type.MEDIUMINT: 3, Type.INT: 4, Type.BIGINT: 8}
BLOBS = {Type.BLOB, Type.COMPRESSED_BLOB}
VARCHARS = {Type.VARCHAR, Type.COMPRESSED_VARCHAR}

_NUMBERS = {*INTEGER_SIZES, Type.FLOAT, Type.DOUBLE, Type.DECIMAL, Type.YEAR}
_STRINGS = {Type.CHAR, *VARCHARS, *BLOBS}
_METADATA_SIZES = {
    **dict.fromkeys([Type.FLOAT, Type.DOUBLE, Type.TIMESTAMP, Type.DATETIME, Type.TIME], 1),
    **dict.fromkeys([*BLOBS, Type.JSON, Type.GEOMETRY], 1),
    **dict.fromkeys([*VARCHARS, Type.CHAR, Type.BIT, Type.DECIMAL], 2),
}

# The fields of the optional metadata.
_SIGNS, _DEFAULT_COLLATION, _COLLATIONS, _NAMES, _SET_MEMBERS, _ENUM_MEMBERS = range(1, 7)
_KEY, _KEY_WITH_PREFIXES, _MEMBERS_DEFAULT_COLLATION, _MEMBERS_COLLATIONS = range(8, 12)


class TableMap(NamedTuple):
    database: str
    name: str
    id: int  # changes when the table is altered
    description: bytes  # left unread unless the table is wanted
    is_mariadb: bool


@dataclass
class Column:
    type: Type
    metadata: int  # a length, a precision or the size of a length, as the type has it
    name: str = ""
    is_signed: bool = True
    is_key: bool = False
    collation: int = 0
    members: list[bytes] = field(default_factory=list)


def table_map(body: bytes, is_mariadb: bool) -> TableMap:
    cursor = Cursor(body)
    table_id, _ = cursor.number(6), cursor.take(2)
    database, _ = cursor.string(), cursor.take(1)
    name, _ = cursor.string(), cursor.take(1)
    return TableMap(database.decode(), name.decode(), table_id, cursor.rest(), is_mariadb)


@lru_cache(TABLES_CACHED)
def columns_of(table: TableMap) -> list[Column]:
    """Raises `ValueError`, with the cause, if the table's rows cannot be read."""
    cursor = Cursor(table.description)
    types, metadata = cursor.string(), Cursor(cursor.string())
    if unknown := set(types) - set(Type):
        raise ValueError(f"it has a column of type {min(unknown)}, which Tidegate does not know")
    columns = [_column(Type(each), metadata) for each in types]
    cursor.bitmap(len(columns))  # which may be null
    fields = dict(_each(cursor.rest(), lambda field: (field.number(1), field.string())))
    if _NAMES not in fields:
        raise ValueError("its columns have no names, as binlog_row_metadata was not FULL")
    _describe(columns, fields, table.is_mariadb)
    return columns


def _column(kind: Type, cursor: Cursor) -> Column:
    metadata = cursor.number(_METADATA_SIZES.get(kind, 0))
    if kind != Type.CHAR:
        return Column(kind, metadata)
    # The first byte is the real type, with the length's two highest bits flipped into it.
    length, real = divmod(metadata, 256)
    return Column(Type(real | 0x30), length | (~real & 0x30) << 4)


def _describe(columns: list[Column], fields: dict[int, bytes], is_mariadb: bool) -> None:
    """Most fields have an entry only for the columns of certain types."""

    def having(*types: Type) -> list[Column]:
        return [column for column in columns if column.type in types]

    def numbers(field: int) -> list[int]:
        return list(_each(fields.get(field, b""), Cursor.packed))

    for column, name in zip(columns, _each(fields[_NAMES], Cursor.string), strict=True):
        column.name = name.decode()
    for index, column in enumerate(having(*_NUMBERS)):
        column.is_signed = not fields[_SIGNS][index // 8] & 0x80 >> index % 8
    for index in numbers(_KEY) + numbers(_KEY_WITH_PREFIXES)[::2]:
        columns[index].is_key = True
    for kind, members in (Type.SET, _SET_MEMBERS), (Type.ENUM, _ENUM_MEMBERS):
        lists = _each(fields.get(members, b""), _strings)
        for column, each in zip(having(kind), lists, strict=True):
            column.members = each
    strings = having(*_STRINGS, Type.GEOMETRY) if is_mariadb else having(*_STRINGS)
    _collate(strings, numbers(_COLLATIONS), numbers(_DEFAULT_COLLATION))
    choices = having(Type.SET, Type.ENUM)
    _collate(choices, numbers(_MEMBERS_COLLATIONS), numbers(_MEMBERS_DEFAULT_COLLATION))


def _collate(columns: list[Column], collations: list[int], default: list[int]) -> None:
    """There is a collation for each, or else a default, then pairs of an index and its own."""
    if default:
        own = dict(zip(default[1::2], default[2::2], strict=True))
        collations = [own.get(index, default[0]) for index in range(len(columns))]
    for column, collation in zip(columns, collations, strict=True):
        column.collation = collation


def _strings(cursor: Cursor) -> list[bytes]:
    return [cursor.string() for _ in range(cursor.packed())]


def _each(data: bytes, read: Callable[[Cursor], T]) -> Iterator[T]:
    cursor = Cursor(data)
    while cursor.has_more():
        yield read(cursor)
