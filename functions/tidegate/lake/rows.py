"""A query's rows as JSON objects, with exact numbers and ISO times."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

from tidegate.events import exact_json
from tidegate.lake.columns import column_names
from tidegate.lake.jsonl import BATCH_RECORDS
from tidegate.lake.schema.values import parse_json_cell

_FETCHED_ROWS = 256


class _Type:
    """A DuckDB type, read once: asking DuckDB for each value is slow."""

    def __init__(self, sql_type: DuckDBPyType) -> None:
        self.is_json = str(sql_type) in ("JSON", "BIGNUM")
        nested = sql_type.children if sql_type.id in ("struct", "list", "array", "map") else []
        self.parts = {name: _Type(part) for name, part in nested if isinstance(part, DuckDBPyType)}
        self.is_map = sql_type.id == "map"


def json_rows(result: DuckDBPyConnection) -> Iterator[bytes]:
    """Of two columns with one name, the second gets a suffix."""
    described = result.description or []
    labels = column_names([name for name, *_ in described])
    types = [_Type(sql_type) for _, sql_type, *_ in described]
    while rows := result.fetchmany(_FETCHED_ROWS):
        for row in rows:
            yield exact_json.dumps(dict(zip(labels, map(_plain, row, types), strict=True)))


def json_chunks(result: DuckDBPyConnection) -> Iterator[bytes]:
    """The same rows, as chunks of whole lines."""
    rows = json_rows(result)
    while batch := list(islice(rows, BATCH_RECORDS)):
        yield b"\n".join([*batch, b""])


def _plain(value: Any, sql_type: _Type | None) -> Any:
    parts = sql_type.parts if sql_type else {}
    if isinstance(value, str):
        return parse_json_cell(value) if sql_type and sql_type.is_json else value
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, list | tuple):
        return [_plain(each, parts.get("child")) for each in value]
    if isinstance(value, dict):
        is_map = sql_type and sql_type.is_map
        return {str(k): _plain(v, parts.get("value" if is_map else k)) for k, v in value.items()}
    return value
