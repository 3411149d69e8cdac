"""Runs a `sql` node's statements."""

import errno
import os
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from tidegate.errors import TidegateError
from tidegate.project.values import MB
from tidegate.sinks.columns import quote_name, quote_text
from tidegate.sinks.parquet import connect
from tidegate.workflows.nodes.child.channel import Channel
from tidegate.workflows.nodes.child.views import Views
from tidegate.workflows.nodes.sql_rows import json_rows

_MEMORY_A_THREAD_BYTES = 256 * MB
# Each part is uploaded from memory.
_PART_BYTES = 64 * MB
_ROW_GROUP_ROWS = 32 * 1024


def query(_: Channel, task: dict[str, Any]) -> bytes:
    memory_bytes = task["memory_bytes"]
    threads = max(1, min(os.cpu_count() or 1, memory_bytes // _MEMORY_A_THREAD_BYTES))
    try:
        with closing(connect(Path(task["scratch"]), memory_bytes, threads=1)) as database:
            views = Views(database)
            for view in task["views"]:
                views.create(**view)
            database.execute(f"SET threads = {threads}")
            return _run(database, views, task)
    except (duckdb.Error, OSError, MemoryError) as error:
        no_disk = os.strerror(errno.ENOSPC) in str(error)
        if no_disk or isinstance(error, duckdb.OutOfMemoryException | MemoryError):
            print(error)
            what = "disk" if no_disk else "memory"
            raise TidegateError(
                f"the data outgrew this function's {what}; {task['outgrown']}"
            ) from None
        raise TidegateError(str(error)) from None


def _run(database: DuckDBPyConnection, views: Views, task: dict[str, Any]) -> bytes:
    """The result is that of the last statement."""
    statements = database.extract_statements(task["sql"])
    if not statements:
        raise TidegateError("the SQL holds no statement")
    *earlier, last = statements
    for statement in earlier:
        views.bind(database.execute, statement)
    if task["result"] is None:
        return _rows(views.bind(database.execute, last), task["output_max_bytes"])
    if last.type != duckdb.StatementType.SELECT:
        raise TidegateError("`write` stores the rows of the last statement; end with a query")
    return b"%d" % _write(database, views.bind(database.sql, last), task["result"])


def _rows(result: DuckDBPyConnection, max_bytes: int) -> bytes:
    rows = bytearray()
    for row in json_rows(result):
        rows += row + b","
        if len(rows) > max_bytes:
            raise TidegateError(f"the rows are over {max_bytes // MB}MB; store them with `write`")
    return b"[%b]" % bytes(rows[:-1])


def _write(database: DuckDBPyConnection, rows: duckdb.DuckDBPyRelation, folder: str) -> int:
    rows.create_view("tidegate_result")
    result = database.view("tidegate_result")
    # A sum of integers is a HUGEINT, which DuckDB would write as a double.
    columns = ", ".join(
        quote_name(name)
        + (f"::DECIMAL(38,0) AS {quote_name(name)}" if "hugeint" in sql_type.id else "")
        for name, sql_type in zip(result.columns, result.types, strict=True)
    )
    [(count,)] = database.execute(f"""
        COPY (SELECT {columns} FROM tidegate_result) TO {quote_text(folder)} (
            FORMAT parquet, COMPRESSION zstd, FILENAME_PATTERN 'part-{{i}}',
            FILE_SIZE_BYTES {_PART_BYTES}, ROW_GROUP_SIZE {_ROW_GROUP_ROWS}
        )
    """).fetchall()
    return int(count)
