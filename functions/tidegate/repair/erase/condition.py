"""Checks that a condition is one SQL expression, whose answer depends on nothing but its row.

No message here quotes it, since it holds the very value that is to go.
"""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import msgspec

from tidegate.errors import TidegateError, UsageError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_BYTES = 64 * 1024

_EXAMPLE = "write one expression, such as email = 'ann@example.com'"
_SELECT = "SELECT "
_REFUSED = {
    "SUBQUERY": "has a subquery; list the values, as in id IN (1, 2)",
    "WINDOW": "has a window function; it must judge each row by itself",
    "PARAMETER": "has a parameter; write the value in its place",
    "POSITIONAL_REFERENCE": "names a column by its number; use its name",
    "STAR": "has * or COLUMNS; name each column",
}
# DuckDB does not call these volatile, but an erase runs many queries.
_OF_THE_MOMENT = re.compile(
    r"now|today|ago|localtime(stamp)?|transaction_timestamp|pg_\w+_time"
    r"|(get_)?current_(date|(local)?time(stamp)?)"
)

_Node = dict[str, Any]


class Condition(msgspec.Struct, frozen=True):
    """Its names are in lower case."""

    sql: str
    names: frozenset[str]  # that may be columns
    bare: frozenset[str]  # those with no dot, of which one may stand for the whole row
    quotable: frozenset[str]  # those that cannot be a value in the wrong quotes, or in none


def why_unavailable() -> str:
    """Empty, unless this is a bundle that had no room for DuckDB."""
    if find_spec("duckdb"):
        return ""
    return (
        "erase needs DuckDB, which did not fit in the stack's bundle; "
        "make room as `tidegate build` says, and deploy"
    )


def parse(where: str) -> Condition:
    if why := why_unavailable():
        raise TidegateError(why)
    import duckdb

    if re.search("[\0\ud800-\udfff]", where):
        raise UsageError("the condition is not text in UTF-8; type it in that encoding")
    if len(where.encode()) > MAX_BYTES:
        raise UsageError(f"the condition is over {MAX_BYTES // 1024}KB; erase in several parts")
    text = re.sub(r"(?i)\Awhere\s", "", where.removeprefix("\ufeff").strip()).rstrip("; \t\r\n")
    if not text:
        raise UsageError(f"the condition is empty; {_EXAMPLE}")
    # The line break ends a comment.
    sql = f"({text}\n)"
    with closing(duckdb.connect(config={"enable_external_access": False, "threads": 1})) as db:
        tree = _expression(db, text)
        # Text that is more than an expression cannot be parsed both with and without brackets.
        _expression(db, sql)
        query = "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
        nodes = list(_nodes(tree))
        calls = any(each["class"] == "FUNCTION" for each, _ in nodes)
        volatile = {name for (name,) in db.execute(query).fetchall()} if calls else set()
    for node, _ in nodes:
        _require_steady(node, volatile)
    paths = [(path, is_first) for node, is_first in nodes if (path := _path_of(node))]
    names = frozenset(name for path, _ in paths for name in path)
    values = {name for path, is_first in paths if not is_first for name in path}
    return Condition(
        sql,
        names,
        frozenset(path[0] for path, _ in paths if len(path) == 1),
        frozenset(filter(re.compile(r"[\w-]+").fullmatch, names - values)),
    )


def _expression(database: "DuckDBPyConnection", text: str) -> _Node:
    query = "SELECT json_serialize_sql(?, skip_null := true, skip_empty := true)"
    [(answer,)] = database.execute(query, [_SELECT + text]).fetchall()
    try:
        found = json.loads(answer)
    except RecursionError:
        raise UsageError("the condition is nested too deeply; use IN for many values") from None
    if found.get("error_type") == "parser":
        at = int(found.get("position", 0)) - len(_SELECT) + 1
        place = f" at character {at}" if 0 < at <= len(text) and not text.endswith("\n)") else ""
        raise UsageError(f"the condition is not valid SQL{place}; {_EXAMPLE}")
    statements = found.get("statements", ())
    selected = statements[0]["node"].get("select_list", []) if len(statements) == 1 else []
    if len(selected) != 1:
        raise UsageError(f"the condition is more than an expression; {_EXAMPLE}")
    return dict(selected[0])


def _nodes(tree: _Node) -> Iterator[tuple[_Node, bool]]:
    """Each expression, and whether it is its parent's first operand."""
    unvisited: list[tuple[Any, bool]] = [(tree, True)]
    while unvisited:
        value, is_first = unvisited.pop()
        if isinstance(value, list):
            unvisited += ((each, is_first and not n) for n, each in enumerate(value))
        elif isinstance(value, dict):
            if "class" in value:
                yield value, is_first
                # Of two names that are compared, either may be meant as a value.
                is_first = value.get("right", {}).get("class") != "COLUMN_REF"
            for key, each in value.items():
                if value.get("class") == "CONJUNCTION" and key == "children":
                    unvisited += ((child, True) for child in each)
                else:
                    unvisited.append((each, is_first and key not in ("right", "lower", "upper")))


def _require_steady(node: _Node, volatile: set[str]) -> None:
    if why := _REFUSED.get(node["class"]):
        raise UsageError(f"the condition {why}")
    name = (node.get("function_name") or ".".join(node.get("column_names", ()))).lower()
    is_call = node["class"] == "FUNCTION"
    is_age = is_call and name == "age" and len(node.get("arguments", ())) == 1
    is_keyword = name.startswith(("current_", "localtime"))
    is_clock = is_age or ((is_call or is_keyword) and _OF_THE_MOMENT.fullmatch(name))
    if is_clock or (is_call and name in volatile):
        raise UsageError(f"the condition uses {name}, whose value changes; write the value out")


def _path_of(node: _Node) -> list[str]:
    """`email.lower()` is parsed as a function in the schema `email`."""
    called = node.get("qualified_name", {}).get("path", ())[:-1]
    return [name.lower() for name in node.get("column_names") or called]
