"""Joins queries by column name, whatever their types, and rounds no number in doing so."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

from tidegate.lake.columns import DECIMAL_MAX_DIGITS, quote_name, quote_text
from tidegate.lake.views.cells import NUMBER, TEXT, Cells

_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "integer": 10, "bigint": 20, "hugeint": 39}
_FLOATS = ("float", "double")
_NUMBERS = re.compile(rf"u?(?:{'|'.join(_INTEGER_DIGITS)})|float|double|decimal")
_NESTED = ("struct", "list", "array", "map")
_DOUBLE_EXACT_CHARS = 15
_FETCHED_ROWS = 8192

_Path = tuple[str, ...]


class _Values(NamedTuple):
    """What one query has in a column, or at one path within it."""

    type: DuckDBPyType
    source: str
    query: str  # selects them from the source, as the column `v`


def joined(
    database: DuckDBPyConnection, queries: Sequence[str], declared: Mapping[str, str]
) -> str:
    relations = [database.sql(query) for query in queries]
    seen: dict[str, list[_Values]] = {}
    for query, relation in zip(queries, relations, strict=True):
        for column, sql_type in zip(relation.columns, relation.types, strict=True):
            values = _Values(sql_type, query, f"SELECT {quote_name(column)} AS v FROM ({query})")
            seen.setdefault(column.lower(), []).append(values)
    empty = {name: _empty_as_text(database, column) for name, column in seen.items()}
    seen = {name: [each for each in seen[name] if each.source not in empty[name]] for name in seen}
    forms = {column.lower(): f"{{}}::{_braced(t)}" for column, t in declared.items()}
    forms |= {name: _common_form(database, seen[name]) for name in seen.keys() - forms.keys()}
    selects = [no_rows(declared)] if declared else []
    for query, relation in zip(queries, relations, strict=True):
        picked = []
        for column in relation.columns:
            form = "NULL" if query in empty[column.lower()] else forms[column.lower()]
            picked.append(f"{form.format(quote_name(column))} AS {quote_name(column)}")
        selects.append(f"SELECT {', '.join(picked)} FROM ({query})")
    return _union(selects)


def _empty_as_text(database: DuckDBPyConnection, column: list[_Values]) -> set[str]:
    """Finds the queries with only nulls in the column, which a `write` stores as text."""
    texts = [each for each in column if str(each.type) == TEXT]
    if len(texts) == len(column):
        return set()
    found = "FROM ({}) WHERE v IS NOT NULL LIMIT 1"
    return {t.source for t in texts if not database.execute(found.format(t.query)).fetchall()}


def no_rows(columns: Mapping[str, str]) -> str:
    nulls = (f"NULL::{sql_type} AS {quote_name(name)}" for name, sql_type in columns.items())
    return f"SELECT {', '.join(nulls)} WHERE false"


def is_number(sql_type: DuckDBPyType) -> bool:
    return bool(_NUMBERS.fullmatch(sql_type.id))


def _common_form(database: DuckDBPyConnection, column: list[_Values]) -> str:
    """How to select a column, as a format string, so that its types join."""
    types = list({str(each.type): each.type for each in column}.values())
    if len(types) == 1:
        return "{}"
    has_parts = any(each.id in _NESTED or str(each) == "JSON" for each in types)
    if not all(_joinable(one, other) for one, other in combinations(types, 2)):
        return "to_json({})" if has_parts else "{}::VARCHAR"
    paths: dict[_Path, list[_Values]] = {}
    for each in column:
        for path, values in _numbers_in(each):
            paths.setdefault(path, []).append(values)
    for numbers in paths.values():
        if _would_round(database, numbers):
            return "to_json({})" if has_parts else f"{{}}::VARCHAR::{_exact(database, numbers)}"
    return "{}"


def _joinable(one: DuckDBPyType, other: DuckDBPyType) -> bool:
    if str(one) == str(other) or "null" in (one.id, other.id):
        return True
    if one.id == other.id and one.id in ("struct", "list"):
        parts = {name.lower(): part for name, part in other.children}
        shared = [(part, parts[n.lower()]) for n, part in one.children if n.lower() in parts]
        return all(_joinable(*pair) for pair in shared)  # type: ignore[arg-type]
    return is_number(one) and is_number(other)


def _numbers_in(values: _Values, path: _Path = ()) -> Iterator[tuple[_Path, _Values]]:
    if is_number(values.type):
        yield path, values
    elif values.type.id in ("struct", "list"):
        for name, part in values.type.children:
            assert isinstance(part, DuckDBPyType)
            picked = "unnest(v)" if values.type.id == "list" else f"v[{quote_text(name)}]"
            inner = _Values(part, values.source, f"SELECT {picked} AS v FROM ({values.query})")
            yield from _numbers_in(inner, (*path, name.lower()))


def _would_round(database: DuckDBPyConnection, numbers: list[_Values]) -> bool:
    """Whether the type that DuckDB would widen them to may change one of them."""
    kinds = {each.type.id for each in numbers}
    if kinds.isdisjoint(_FLOATS):
        whole_digits, scales = zip(*(_digits(each.type) for each in numbers), strict=True)
        return bool(max(whole_digits) + max(scales) > DECIMAL_MAX_DIGITS) and "decimal" in kinds
    if len(kinds) == 1 or "float" in kinds:
        return len(kinds) > 1
    long = [
        f"FROM ({each.query}) WHERE length(v::VARCHAR) > {_DOUBLE_EXACT_CHARS}"
        for each in numbers
        if each.type.id != "double"
    ]
    return bool(database.execute(f"SELECT 1 FROM ({_union(long)}) LIMIT 1").fetchall())


def _digits(sql_type: DuckDBPyType) -> tuple[int, int]:
    """The number of digits before the point, and after it."""
    if sql_type.id != "decimal":
        return _INTEGER_DIGITS[sql_type.id.removeprefix("u")], 0
    digits, scale = map(int, re.findall("[0-9]+", str(sql_type)))
    return digits - scale, scale


def _exact(database: DuckDBPyConnection, numbers: list[_Values]) -> str:
    """The type that holds every one of the values as it is written."""
    texts = [f"SELECT v::VARCHAR AS v FROM ({each.query}) WHERE v IS NOT NULL" for each in numbers]
    result, cells, all_finite = database.execute(_union(texts)), Cells(), True
    while rows := result.fetchmany(_FETCHED_ROWS):
        finite = [text for (text,) in rows if text[-1].isdigit()]
        all_finite &= len(finite) == len(rows)
        cells.observe(finite)
    if NUMBER not in cells.examples:
        return "DOUBLE"
    sql_type = cells.number_type(double=any(each.type.id in _FLOATS for each in numbers))
    # Only a double holds nan or inf.
    return sql_type if all_finite or sql_type == "DOUBLE" else TEXT


def _union(selects: Sequence[str]) -> str:
    """Joins them as a balanced tree, since a chain would pass DuckDB's limit on depth."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_union(selects[:half])}) UNION ALL BY NAME ({_union(selects[half:])})"


def _braced(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
