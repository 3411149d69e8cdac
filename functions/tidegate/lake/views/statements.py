"""Runs a user's SQL over views, and turns DuckDB's errors into ours."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from tidegate.errors import TidegateError, UsageError
from tidegate.lake.database import exhausted


def split(database: DuckDBPyConnection, text: str) -> list[duckdb.Statement]:
    """At least one statement. An error in any of them has its line and column in `text`."""
    statements, end = [], 0
    for statement in database.extract_statements(text):
        start = text.find(statement.query, end)
        if start > 0:
            # DuckDB counts a position from the start of the text, but marks it in the statement
            # alone. Blanks in place of the earlier statements make the two agree.
            blanks = re.sub(r"[^\n]", " ", text[:start])
            statements += database.extract_statements(blanks + statement.query)
        else:
            statements.append(statement)
        if start >= 0:
            end = start + len(statement.query)
    if not statements:
        raise UsageError("the SQL holds no statement; write one, such as `select 1`")
    return statements


@contextmanager
def explained(views: Iterable[Mapping[str, Any]], machine: str, outgrown: str) -> Iterator[None]:
    """`views` are the arguments of `Views.create`; `outgrown` is the fix for too much data."""
    try:
        yield
    except (duckdb.Error, OSError, MemoryError) as error:
        if what := exhausted(error):
            print(error)
            raise TidegateError(f"the data outgrew {machine}'s {what}; {outgrown}") from None
        raise TidegateError(_with_keys(str(error), views)) from None


def _with_keys(error: str, views: Iterable[Mapping[str, Any]]) -> str:
    """Puts an object's key into an error, where DuckDB names its local copy."""
    keys = {
        f"{view['folder']}/{number}": key for view in views for number, key, *_ in view["files"]
    }
    for folder in {copy.rpartition("/")[0] for copy in keys}:
        error = re.sub(rf"{re.escape(folder)}/[0-9]+", lambda at: keys.get(at[0], at[0]), error)
    return error
