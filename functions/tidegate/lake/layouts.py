"""How a local Parquet file holds its records, and where that differs from a schema.

A sink's object has its schema and its patches in its footer. Any other file has only types.
"""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from tidegate.lake.columns import quote_name
from tidegate.lake.database import quote_paths, read_parquet
from tidegate.lake.schema.declarations import leaf, list_field, struct_field
from tidegate.lake.schema.fields import (
    ANY,
    JSON,
    UNUSED,
    Change,
    Field,
    Schema,
    changes,
    unpack,
    walk,
    with_members,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from duckdb.sqltypes import DuckDBPyType

SCHEMA_KEY, PATCHES_KEY = "tidegate.schema", "tidegate.patches"

_FILES_AT_ONCE = 64
_NUMBERED = re.compile(r"(.+)_([1-9][0-9]{0,3})", re.DOTALL)
# Release 0.1 typed this many fields in an object, and put further keys in a last column.
_OLD_FIELDS_MAX = 1000
_OLD_REST = "_rest_*(_1)?"


class Layout(NamedTuple):
    """How some files hold their records."""

    schema: Schema
    origin: Literal["sink", "release 0.1", "other"]  # only the first has a schema in its footer
    has_unnamed: bool = False  # DuckDB makes up a name for such a column


def stored_schemas(database: "DuckDBPyConnection", paths: Sequence[Path]) -> dict[Path, bytes]:
    """The packed schema of each file that has one, as `stored_layout` takes it."""
    found, interned = dict[Path, bytes](), dict[bytes, bytes]()
    for start in range(0, len(paths), _FILES_AT_ONCE):
        files = quote_paths(paths[start : start + _FILES_AT_ONCE])
        # Other tools copy a footer's notes into files whose columns they have changed.
        rows = database.execute(f"""
            SELECT file_name, value FROM parquet_kv_metadata({files}) WHERE key = '{SCHEMA_KEY}'
            AND file_name IN (
                SELECT file_name FROM parquet_file_metadata({files}) WHERE created_by LIKE 'DuckDB%'
            )""").fetchall()
        found |= {Path(name): interned.setdefault(text, text) for name, text in rows}
    return found


def stored_layout(text: bytes) -> Layout:
    return Layout(unpack(base64.b64decode(text)), "sink")


def by_types(database: "DuckDBPyConnection", paths: Sequence[Path]) -> list[list[Path]]:
    """Groups the files whose columns are the same. Only its values say what a `_rest` is."""
    groups: dict[str, list[Path]] = {}
    for start in range(0, len(paths), _FILES_AT_ONCE):
        some = paths[start : start + _FILES_AT_ONCE]
        digests = database.execute(f"""
            SELECT file_name,
                md5(list((name, num_children, duckdb_type) ORDER BY column_id)::VARCHAR)
                || if(bool_or(regexp_full_match(name, '{_OLD_REST}')), file_name, '')
            FROM parquet_schema({quote_paths(some)}) GROUP BY file_name""").fetchall()
        by_name = dict(digests)
        for path in some:
            groups.setdefault(by_name[str(path)], []).append(path)
    return list(groups.values())


def typed_layout(database: "DuckDBPyConnection", path: Path, *, of_sink: bool) -> Layout:
    """From a file's types. `of_sink` says that release 0.1 of a sink wrote it."""
    rows = database.sql(f"FROM {read_parquet([path])}")
    members = {n: _column(n, str(t), t) for n, t in zip(rows.columns, rows.types, strict=True)}
    if not of_sink:
        may_have_unnamed = any(name == f"C{index}" for index, name in enumerate(members))
        has_unnamed = may_have_unnamed and _has_unnamed(database, path)
        return Layout(Schema(with_members(UNUSED, members)), "other", has_unnamed)
    rest = rows.columns[-1] if _ends_in_rest(database, path, members) else ""
    members.pop(rest, None)
    return Layout(Schema(with_members(UNUSED, _by_key(members)), rest=rest), "release 0.1")


def _has_unnamed(database: "DuckDBPyConnection", path: Path) -> bool:
    query = f"SELECT 1 FROM parquet_schema({quote_paths([path])}) WHERE name = ''"
    return bool(database.execute(query).fetchall())


def _ends_in_rest(database: "DuckDBPyConnection", path: Path, columns: dict[str, Field]) -> bool:
    """Tells release 0.1's column for further keys from a record's own key of that name."""
    *others, last = columns.values()
    if last.storage != JSON or not re.fullmatch(_OLD_REST, last.name):
        return False
    [(values, objects)] = database.execute(f"""
        SELECT count(text), count(*) FILTER (starts_with(text, '{{"')) FROM (
            SELECT {quote_name(last.name)}::VARCHAR AS text
            FROM {read_parquet([path])}
        )""").fetchall()
    if not others:
        return not values  # records with no keys still needed a column
    # The fields within JSON counted too.
    may_be_full = sum(1 + e.size for e in others) >= _OLD_FIELDS_MAX or any(map(has_json, others))
    return bool(may_be_full and values and values == objects)


def _by_key(columns: dict[str, Field]) -> dict[str, Field]:
    """Release 0.1 gave the first free number to a key that differed by case from an earlier one."""
    names, earlier, by_key = set(map(str.lower, columns)), set[str](), dict[str, Field]()
    numbered = Counter(found[1] for found in map(_NUMBERED.fullmatch, columns) if found)
    for name, each in columns.items():
        key, number = found.groups() if (found := _NUMBERED.fullmatch(name)) else (name, "0")
        is_twin = (
            key.lower() in earlier
            and key not in columns
            # Two numbers after one spelling are a record's own series.
            and numbered[key] == 1
            and all(f"{key}_{lower}".lower() in names for lower in range(1, int(number)))
        )
        by_key[key if is_twin else name] = each
        earlier.add((key if is_twin else name).lower())
    return by_key


# Files that differ still share most of their columns. DuckDB's own equality ignores case.
@lru_cache(maxsize=16_384)
def _column(name: str, spelled: str, of: "DuckDBPyType") -> Field:
    return replace(_field_of(of), name=name)


def _field_of(of: "DuckDBPyType") -> Field:
    if of.id == "list":
        return list_field(_field_of(of.children[0][1]))  # type: ignore[arg-type]
    if of.id == "struct" and not all(name for name, _ in of.children):
        # SQL cannot spell its type. In lower case, it is fetched as a map is, and not as text.
        return Field(ANY, pinned=JSON.lower())
    if of.id == "struct":
        return struct_field({name: _field_of(part) for name, part in of.children})  # type: ignore[arg-type]
    return leaf(str(of))


def layout_of_object(database: "DuckDBPyConnection", path: Path) -> Layout:
    stored = stored_schemas(database, [path]).get(path)
    return stored_layout(stored) if stored else typed_layout(database, path, of_sink=True)


def differences(layout: Layout, schema: Schema) -> Iterator[Change]:
    """Where the files hold a value in another way than the schema says."""
    own = layout.schema
    if layout.origin != "sink" and own.rest:
        yield Change((own.rest,), Field(ANY), UNUSED)  # its keys were the rest of that object alone
    if layout.has_unnamed:
        yield Change(("",), Field(ANY), UNUSED)  # asked for by its made-up name, it reads as null
    yield from changes(own, schema)


def is_written_as(layout: Layout, schema: Schema) -> bool:
    """Whether any reader that joins columns by name gets the schema's values from the files."""
    if layout.origin != "sink":
        # Release 0.1 kept JSON as it came. Unless it is declared, it now has one spelling.
        inferred = (
            each for k, each in layout.schema.root.parts.items() if k not in schema.declared
        )
        if any(map(has_json, inferred)) or has_null_type(layout.schema.root):
            return False
    return not any(differences(layout, schema))


def has_json(field: Field) -> bool:
    return any(each.storage == JSON for _, each in walk(field))


def has_null_type(field: Field) -> bool:
    return any(each.is_unused for _, each in walk(field))
