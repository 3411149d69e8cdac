"""Parses the conditions of `expect`, and in the child, checks a query's rows against them."""

import json
import re

import duckdb
from duckdb import DuckDBPyConnection

from tidegate.events import exact_json
from tidegate.lake.columns import quote_name
from tidegate.lake.database import exhausted
from tidegate.lake.rows import json_rows
from tidegate.lake.views.views import Views
from tidegate.workflows.nodes.sql.breaches import ROWS_SHOWN, Breach, shortened
from tidegate.workflows.nodes.sql.literals import without_ending
from tidegate.workflows.nodes.sql.tables.results import RESULT_VIEW

_QUERY_VIEW, _ROWS_TABLE = "tidegate_query", "tidegate_rows"
_EXAMPLE = "write one, such as amount > 0"
_MIXED = (
    "mixes a row's column with an aggregate of all rows; "
    "put `over ()` after the aggregate, or make two conditions"
)
_COLUMNS_SHOWN = 64
_SAMPLED_MAX = 1000
# Far more than is shown, since a secret must be whole to be found.
_VALUE_MAX_CHARS = 8192


def why_unparsed(database: DuckDBPyConnection, condition: str) -> str:
    """Empty if it is one expression. Otherwise, `what is wrong; how to fix it`."""
    if not (text := without_ending(condition).strip()):
        return f"the condition is empty; {_EXAMPLE}"
    if re.match(r"(?i)(select|from|with|where|having)\b", text):
        return f"the condition is not an expression; {_EXAMPLE}, with any subquery in ( )"
    # Text that is more than an expression cannot be parsed both with and without brackets.
    query = "SELECT e ->> 'error_type', e ->> 'error_message', json_array_length(e, ?) FROM "
    query += "(SELECT json_serialize_sql(?) AS e)"
    (kind, message, selected), (bracketed, *_) = (
        database.execute(query, ["$.statements[0].node.select_list", sql]).fetchall()[0]
        for sql in (f"SELECT {text}", f"SELECT ({text})")
    )
    if kind == "parser":
        fix = "correct it"
        if text.count("(") != text.count(")"):
            fix = "match its brackets, and within [ ], quote a condition that has a comma"
        return f"the condition is not valid SQL ({message}); {fix}"
    if selected != 1 or bracketed:
        return "the condition is more than one expression; make each an item, or join them with and"
    return ""


def check_rows(
    database: DuckDBPyConnection, views: Views, query: duckdb.Statement, conditions: list[str]
) -> list[Breach]:
    """Makes `RESULT_VIEW` of the very rows that it checks: the query is run only once."""
    views.bind(database.sql, query).create_view(_QUERY_VIEW)
    keep = f"CREATE TEMP TABLE {_ROWS_TABLE} AS FROM {_QUERY_VIEW}"
    [(total,)] = database.execute(keep).fetchall()
    database.execute(f"CREATE TEMP VIEW {RESULT_VIEW} AS FROM {_ROWS_TABLE}")
    # An empty view gains the columns that a condition names. They must not reach the result.
    rows = _ROWS_TABLE if total else f"(FROM {_QUERY_VIEW} LIMIT 0)"
    # The name would hide the fields of a nested column that has it.
    kept = database.view(RESULT_VIEW)
    own = dict(zip(map(str.lower, kept.columns), map(str, kept.types), strict=True))
    if not own.get("result", "").startswith(("STRUCT", "MAP", "JSON", "VARIANT")):
        rows += " AS result"
    breaches = []
    for number, condition in enumerate(conditions):
        try:
            problem, shown = _check(database, views, f"({without_ending(condition)})", rows, total)
        except duckdb.Error as error:
            if exhausted(error):
                raise
            # What follows the blank line points into our own query.
            problem, shown = "cannot be checked: " + str(error).partition("\n\n")[0], []
            # DuckDB would advise any_value, which checks one row.
            if "must appear in the GROUP BY" in problem and "select" not in condition.lower():
                problem = _MIXED
        if problem:
            breaches.append(Breach(number, problem, shown))
    return breaches


def _check(
    database: DuckDBPyConnection, views: Views, condition: str, rows: str, total: int
) -> tuple[str, list[dict[str, str]]]:
    """What is wrong, if anything, and some of the rows that it is wrong with."""
    selected = f"SELECT {condition} FROM {rows}"
    [statement] = database.extract_statements(selected)
    # COLUMNS(...) makes several of one condition.
    types = list(map(str, views.bind(database.sql, statement).types))
    if others := [each for each in types if each not in ("BOOLEAN", '"NULL"')]:
        return f"is {others[0]}, not true or false; compare it with something", []
    tests = [f"test_{number}" for number in range(len(types))]
    holds = " AND ".join(f"{each}::BOOLEAN" for each in tests)
    # Only an aggregate makes a row of none.
    if database.execute(f"{selected} WHERE false").fetchall() or _is_constant(database, condition):
        once = f"({selected} GROUP BY ()) AS tested({', '.join(tests)})"
        found = database.execute(
            f"SELECT {holds} FROM {once} WHERE ({holds}) IS NOT TRUE"
        ).fetchall()
        return f"is {json.dumps(found[0][0])} over {_rows(total)}" if found else "", []
    # Every column gets a name of ours, so none can clash. `unnest` repeats a row, and its number.
    names = {name: f"column_{n}" for n, name in enumerate(database.view(RESULT_VIEW).columns)}
    broken = f"""
        FROM (SELECT row_number() OVER (), {condition}, * FROM {rows})
        AS tested({", ".join(["number", *tests, *names.values()])}) WHERE ({holds}) IS NOT TRUE"""
    [(count,)] = database.execute(f"SELECT count(DISTINCT number) {broken}").fetchall()
    if not count:
        return "", []
    # Those that it names come first, since a long row is cut.
    words = set(re.findall(r"\w+", condition.lower()))
    columns = sorted(names, key=lambda name: not words.issuperset(re.findall(r"\w+", name.lower())))
    picked = ", ".join(f"{names[each]} AS {quote_name(each)}" for each in columns[:_COLUMNS_SHOWN])
    first = f"SELECT DISTINCT ON (number) * FROM ({broken} LIMIT {_SAMPLED_MAX}) ORDER BY number"
    some = json_rows(database.execute(f"SELECT {picked} FROM ({first} LIMIT {ROWS_SHOWN})"))
    return f"is not true for {count:,} of {_rows(total)}", list(map(_spelled, some))


def _is_constant(database: DuckDBPyConnection, condition: str) -> bool:
    """Whether it needs no row, as `(select count(*) from raw) > 0`, and so must hold with none."""
    # HAVING refuses a window. `user` would be a function if it were not a column.
    try:
        database.sql(f"SELECT {condition} FROM (SELECT '' AS user) GROUP BY () HAVING {condition}")
    except duckdb.BinderException:
        return False
    return True


def _spelled(row: bytes) -> dict[str, str]:
    texts = {name: exact_json.dumps(each).decode() for name, each in exact_json.loads(row).items()}
    return {name: shortened(text, _VALUE_MAX_CHARS) for name, text in texts.items()}


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"
