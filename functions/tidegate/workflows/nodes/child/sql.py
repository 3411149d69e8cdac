"""Runs a `sql` node's statements, or writes a view as a file for a `shell` node."""

import os
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
import msgspec
from duckdb import DuckDBPyConnection

from tidegate.errors import TidegateError
from tidegate.lake.columns import quote_name, quote_text
from tidegate.lake.database import connect
from tidegate.lake.rows import json_rows
from tidegate.lake.views.statements import explained, split
from tidegate.lake.views.views import Views
from tidegate.project.values import MB
from tidegate.workflows.nodes.child.channel import Channel
from tidegate.workflows.nodes.sql.expectations import check_rows
from tidegate.workflows.nodes.sql.tables.results import RESULT_VIEW, ROW_GROUP_ROWS, write_parts

_MEMORY_A_THREAD_BYTES = 256 * MB
# In a type's text, but not as the name of a field or within quotes.
_HUGEINT = re.compile(r"""(?:"[^"]*")|'[^']*'|(?P<type>\bU?HUGEINT\b(?! ))""")


def query(channel: Channel, task: dict[str, Any]) -> bytes:
    memory_bytes = task["memory_bytes"]
    threads = max(1, min(os.cpu_count() or 1, memory_bytes // _MEMORY_A_THREAD_BYTES))
    with (
        explained(task["views"], "this function", task["outgrown"]),
        closing(connect(Path(task["scratch"]), memory_bytes, threads=1)) as database,
    ):
        views = Views(database)
        for view in task["views"]:
            views.create(**view)
        database.execute(f"SET threads = {threads}")
        return _run(channel, database, views, task)


def _run(
    channel: Channel, database: DuckDBPyConnection, views: Views, task: dict[str, Any]
) -> bytes:
    """The result is that of the last statement."""
    *earlier, last = split(database, task["sql"])
    for statement in earlier:
        views.bind(database.execute, statement).complete()
    if task["result"] is None and not task["expect"]:
        return _rows(views.bind(database.execute, last), task["output_max_bytes"])
    if last.type != duckdb.StatementType.SELECT:
        use = "`write` stores" if task["result"] else "`expect` checks"
        raise TidegateError(f"{use} the rows of the last statement; end with a query")
    if not task["expect"]:
        views.bind(database.sql, last).create_view(RESULT_VIEW)
    elif breaches := check_rows(database, views, last, task["expect"]):
        # Only the worker knows which secrets to hide.
        raise TidegateError(channel.ask("explain", msgspec.json.encode(breaches).decode()).decode())
    if task["result"] is None:
        return _rows(database.execute(f"FROM {RESULT_VIEW}"), task["output_max_bytes"])
    if "folder" in task["result"]:
        return msgspec.json.encode(write_parts(database, last.query, **task["result"]))
    return b"%d" % _write(database, **task["result"])


def _rows(result: DuckDBPyConnection, max_bytes: int) -> bytes:
    rows = bytearray()
    for row in json_rows(result):
        rows += row + b","
        if len(rows) > max_bytes:
            raise TidegateError(f"the rows are over {max_bytes // MB}MB; store them with `write`")
    return b"[%b]" % bytes(rows[:-1])


def _write(database: DuckDBPyConnection, path: str, stamp: str = "") -> int:
    result = database.view(RESULT_VIEW)
    columns = ", ".join(map(_storable, result.columns, map(str, result.types)))
    footer = f", KV_METADATA {{tidegate: {quote_text(stamp)}}}" if stamp else ""
    [(count,)] = database.execute(f"""
        COPY (SELECT {columns} FROM {RESULT_VIEW}) TO {quote_text(path)} (
            FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {ROW_GROUP_ROWS} {footer}
        )
    """).fetchall()
    return int(count)


def _storable(column: str, sql_type: str) -> str:
    """A sum of integers is a HUGEINT, which DuckDB would write as a double."""
    exact = _HUGEINT.sub(lambda found: "DECIMAL(38,0)" if found["type"] else found[0], sql_type)
    # Other readers cannot join Parquet's null type with any other.
    exact = "VARCHAR" if exact == '"NULL"' else exact
    name = quote_name(column)
    return name if exact == sql_type else f"{name}::{exact} AS {name}"
