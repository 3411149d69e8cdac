"""In the child: writes a result that is meant for a table, in types that a table holds exactly."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from tidegate.errors import TidegateError
from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.database import read_parquet
from tidegate.lake.iceberg.columns import (
    LIST,
    MAP,
    STRUCT,
    Column,
    Columns,
    given_type,
    leaf_column,
)
from tidegate.lake.schema.inference import VALUE_COLUMN
from tidegate.project.values import MB
from tidegate.workflows.nodes.sql.tables.types import UNTYPED, assembled, changes, part_of

RESULT_VIEW = "tidegate_result"
ROW_GROUP_ROWS = 32 * 1024

RUN_TIME, RUN_KEY = "_run_time", "_run_key"

_PART_BYTES = 128 * MB

# By the id of one of DuckDB's types. Most values of the last three fit; any other fails the node.
_TAKEN_AS = {
    **dict.fromkeys(("tinyint", "smallint", "utinyint", "usmallint"), "INTEGER"),
    **dict.fromkeys(("timestamp_s", "timestamp_ms"), "TIMESTAMP"),
    "uinteger": "BIGINT",
    "ubigint": "DECIMAL(20,0)",
    "enum": "VARCHAR",
    "timestamp with time zone": "TIMESTAMPTZ",
    "hugeint": "DECIMAL(38,0)",
    "uhugeint": "DECIMAL(38,0)",
    "timestamp_ns": "TIMESTAMP",
}
_LIMITS = {
    **dict.fromkeys(("hugeint", "uhugeint"), "over 38 digits; cast it with ::varchar or ::double"),
    "timestamp_ns": "nanoseconds; cut them with ::timestamp, or keep them with epoch_ns(...)",
}
_FIXES = {
    "interval": "store its seconds with epoch(...), or cast it with ::varchar",
    "tuple": "name its fields, as in {a: 1, b: 2}",
    "union": "give each member a column, or cast it with ::varchar",
    "variant": "cast it with ::json",
}


class Result(msgspec.Struct, frozen=True):
    """Its parts are Parquet files, with the given types of these columns, and with `RUN_TIME`."""

    rows: int
    columns: Columns


def write_parts(
    database: DuckDBPyConnection, statement: str, folder: str, key: list[str], time_ms: int
) -> Result:
    """Of `RESULT_VIEW`, which the statement made."""
    view = database.view(RESULT_VIEW)
    found = dict(zip(view.columns, view.types, strict=True))
    for name in [each for each in found if each.lower() in (RUN_TIME, RUN_KEY)]:
        _require_from_star(database, statement, name)
        print(f"Column {name} of the result is left out, since the write sets its own")
        del found[name]
    if not found:
        raise TidegateError("the result has no column to write; select one")
    pairs = [_column(name, of, name, quote_name(name)) for name, of in found.items()]
    columns = tuple(column for column, _ in pairs)
    picked = [f"{value} AS {quote_name(column.name)}" for column, value in pairs]
    [(rows,)] = database.execute(f"""
        COPY (
            SELECT {", ".join(picked)}, make_timestamptz({time_ms}000::BIGINT) AS {RUN_TIME}
            FROM {RESULT_VIEW}
        ) TO {quote_text(folder)} (
            FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {ROW_GROUP_ROWS},
            FILE_SIZE_BYTES {_PART_BYTES}
        )""").fetchall()
    if key and rows:
        _require_unique(database, read_parquet(parts_in(Path(folder))), _key_names(columns, key))
    # A view that knows of no column has a stand-in, which `select *` brings along.
    stand_in = replace(UNTYPED, name=VALUE_COLUMN)
    return Result(rows, tuple(each for each in columns if rows or each != stand_in))


def parts_in(folder: Path) -> list[Path]:
    """In the order of their rows."""
    return sorted(folder.iterdir(), key=lambda each: (len(each.name), each.name))


def _column(name: str, of: Any, path: str, value: str) -> tuple[Column, str]:
    """The column for a value of one of DuckDB's types, and the SQL that converts the value."""
    if of.id in (STRUCT, MAP, LIST, "array") and of.children:
        kind = LIST if of.id == "array" else of.id
        types = [("element", of.children[0][1])] if kind == LIST else of.children
        parts = [
            _column(n, each, f"{path}.{n}", part_of(value, kind, n, path)) for n, each in types
        ]
        column = Column(name, kind, tuple(part for part, _ in parts))
        return column, assembled(value, column, [each for _, each in parts], path)
    try:
        column = UNTYPED if of.id == "null" else leaf_column(name, _TAKEN_AS.get(of.id, str(of)))
    except KeyError:
        fix = _FIXES.get(of.id, "cast it with ::varchar")
        raise TidegateError(f"column {path} is {of}, which a table cannot hold; {fix}") from None
    cast = f"{value}::{given_type(column)}"
    if of.id in _LIMITS:
        message = f"a table cannot hold column {path}, of which a value has {_LIMITS[of.id]}"
        is_lost = changes(value, str(of), given_type(column))
        cast = f"CASE WHEN {is_lost} THEN error({quote_text(message)}) ELSE {cast} END"
    return replace(column, name=name), cast


def _require_from_star(database: DuckDBPyConnection, statement: str, name: str) -> None:
    """`select *` from a table brings the column by the way. A query that names it wants it."""
    [(text,)] = database.execute("SELECT json_serialize_sql(?)", [statement]).fetchall()
    [parsed] = msgspec.json.decode(text).get("statements", [{"node": {}}])
    for each in parsed["node"].get("select_list", ()):
        if (each["alias"] or each.get("column_names", [""])[-1]).lower() == name.lower():
            raise TidegateError(
                f"the query selects {name}, which the write sets itself; "
                f"give it another name, as in `{name} as source{name.lower()}`"
            )


def _key_names(columns: Columns, key: Sequence[str]) -> list[str]:
    by_name = {each.name.lower(): each for each in columns}
    for name in key:
        if name.lower() not in by_name:
            raise TidegateError(
                f"key: the result has no column {name}; select it, or correct `key`"
            )
        if by_name[name.lower()].parts:
            raise TidegateError(f"key: column {name} is nested; use a text or a number")
    return [by_name[name.lower()].name for name in key]


def _require_unique(database: DuckDBPyConnection, rows: str, key: Sequence[str]) -> None:
    for name in key:
        query = f"SELECT count(*) FROM {rows} WHERE {quote_name(name)} IS NULL"
        if nulls := database.execute(query).fetchall()[0][0]:
            raise TidegateError(
                f"key: column {name} is null in {nulls:,} of the result's rows; "
                "filter those out, or give them a value with coalesce"
            )
    keys = f"SELECT 1 FROM {rows} GROUP BY {', '.join(map(quote_name, key))} HAVING count(*) > 1"
    if repeated := database.execute(f"SELECT count(*) FROM ({keys})").fetchall()[0][0]:
        raise TidegateError(
            f"key: the result has duplicate rows for {repeated:,} of the values of "
            f"({', '.join(key)}); keep one row for each, with `group by` or `qualify`"
        )
