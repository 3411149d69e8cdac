"""What a local Parquet file holds: its fields, and its rows as records.

A sink's object has its schema and its patches in its footer. Any other file has only types.
"""

import base64
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from tidegate.events import exact_json
from tidegate.lake.codecs import CODECS
from tidegate.lake.columns import quote_name
from tidegate.lake.database import quote_paths
from tidegate.lake.jsonl import batched, line_batches
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.declarations import leaf, list_field, struct_field
from tidegate.lake.schema.fields import (
    ANY,
    JSON,
    UNUSED,
    Change,
    Field,
    Schema,
    changes,
    columns_of,
    mapped,
    sql_type,
    unpack,
    walk,
    with_members,
)
from tidegate.lake.schema.inference import Record, join_schemas
from tidegate.lake.schema.values import Patch, fetched_type, record_maker, require_unrounded

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from duckdb.sqltypes import DuckDBPyType

SCHEMA_KEY, PATCHES_KEY = "tidegate.schema", "tidegate.patches"

_FILES_AT_ONCE = 64
_ROWS_AT_ONCE = 64
_NUMBERED = re.compile(r"(.+)_[1-9][0-9]*", re.DOTALL)


class Layout(NamedTuple):
    """How some files hold their records."""

    schema: Schema
    origin: Literal["sink", "release 0.1", "other"]  # only the first has a schema in its footer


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
    """Groups the files whose columns are the same."""
    groups: dict[str, list[Path]] = {}
    for start in range(0, len(paths), _FILES_AT_ONCE):
        some = paths[start : start + _FILES_AT_ONCE]
        digests = database.execute(f"""
            SELECT file_name,
                md5(list((name, num_children, duckdb_type) ORDER BY column_id)::VARCHAR)
            FROM parquet_schema({quote_paths(some)}) GROUP BY file_name""").fetchall()
        by_name = dict(digests)
        for path in some:
            groups.setdefault(by_name[str(path)], []).append(path)
    return list(groups.values())


def typed_layout(database: "DuckDBPyConnection", path: Path, *, of_sink: bool) -> Layout:
    """From a file's types alone. `of_sink` says that release 0.1 of a sink wrote it."""
    rows = database.sql(f"FROM read_parquet({quote_paths([path])}, hive_partitioning = false)")
    members = {n: _column(n, str(t), t) for n, t in zip(rows.columns, rows.types, strict=True)}
    if not of_sink:
        return Layout(Schema(with_members(UNUSED, members)), "other")
    # That release put the keys past its limit last, and numbered those that differed by case.
    last = rows.columns[-1]
    rest = last if re.fullmatch("_rest_*", last) and members[last].storage == JSON else ""
    folded, by_key = set(map(str.lower, members)), {}
    for name, each in members.items():
        key = found[1] if (found := _NUMBERED.fullmatch(name)) else name
        is_twin = key.lower() in folded and key not in members and key not in by_key
        if name != rest:
            by_key[key if is_twin else name] = each
    return Layout(Schema(with_members(UNUSED, by_key), rest=rest), "release 0.1")


# Files that differ still share most of their columns. DuckDB's own equality ignores case.
@lru_cache(maxsize=16_384)
def _column(name: str, spelled: str, of: "DuckDBPyType") -> Field:
    return replace(_field_of(of), name=name)


def _field_of(of: "DuckDBPyType") -> Field:
    if of.id == "list":
        return list_field(_field_of(of.children[0][1]))  # type: ignore[arg-type]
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
    yield from changes(own, schema)


def is_written_as(layout: Layout, schema: Schema) -> bool:
    """Whether any reader that joins columns by name gets the schema's values from the files."""
    has_nulls = layout.origin != "sink" and has_null_type(layout.schema.root)
    return not has_nulls and not any(differences(layout, schema))


def has_null_type(field: Field) -> bool:
    return any(each.is_unused for _, each in walk(field))


def observe_values(
    inference: Inference, database: "DuckDBPyConnection", paths: Sequence[Path], layout: Layout
) -> None:
    """For files whose types say too little: a `bigint` may or may not fit a `double`."""
    types = layout.schema.root
    if layout.origin != "other":
        # It made JSON of whatever it could not type in that one object.
        types = mapped(types, _without_json)
    for batch in records(database, paths, layout):
        inference.take(batch, types)


def with_fields_of(
    schema: Schema, database: "DuckDBPyConnection", path: Path, layout: Layout
) -> Schema:
    """The schema that also holds all of a sink's object."""
    if layout.origin == "sink":
        return join_schemas(schema, layout.schema)
    inference = Inference(schema)
    observe_values(inference, database, [path], layout)
    return inference.schema


def _without_json(field: Field) -> Field:
    return UNUSED if field.storage == JSON else field


def records(
    database: "DuckDBPyConnection", paths: Sequence[Path], layout: Layout
) -> Iterator[list[Record]]:
    """In batches, in order. Nothing else may use the database meanwhile."""
    make_record = record_maker(layout.schema)
    patches = _patches(database, paths) if layout.origin == "sink" else repeat(())
    picked = ", ".join(
        f"{quote_name(name)} := rows.{quote_name(name)}::{sql_type(each, leaves=fetched_type)}"
        for name, each in columns_of(layout.schema).items()
        if name == layout.schema.rest or each.name
    )
    row = f"to_json(struct_pack({picked}))" if picked else "'{}'"
    if not any(fetched_type(each) == JSON for _, each in walk(layout.schema.root)):
        row = f"json_strip_nulls({row})"  # it would round the numbers in a map
    result = database.execute(
        f"SELECT {row} FROM read_parquet({quote_paths(paths)}, hive_partitioning = false) AS rows"
    )
    texts = (text for some in iter(lambda: result.fetchmany(_ROWS_AT_ONCE), []) for (text,) in some)
    for batch in batched(texts, len):
        rows = map(exact_json.loads, batch)
        yield list(map(make_record, rows, islice(patches, len(batch))))


def records_for(
    schema: Schema, database: "DuckDBPyConnection", path: Path, layout: Layout
) -> Iterator[list[Record]]:
    """As `records`. Raises `ColumnMisfitError` if a type that `schema` declares would round one."""
    own = layout.schema.root.parts
    retyped = {
        key: declared
        for key, declared in schema.declared.items()
        if sql_type(own.get(key, UNUSED)) != sql_type(schema.root.parts[key])
    }
    for batch in records(database, [path], layout):
        for key, declared in retyped.items():
            require_unrounded(batch, key, declared)
        yield batch


def _patches(database: "DuckDBPyConnection", paths: Sequence[Path]) -> Iterator[Sequence[Patch]]:
    [path] = paths
    found = database.execute(
        f"SELECT value FROM parquet_kv_metadata({quote_paths([path])}) WHERE key = '{PATCHES_KEY}'"
    ).fetchone()
    if found is None:
        return repeat(())
    batches = line_batches(CODECS["zstd"].decompress([base64.b64decode(found[0])]))
    return (msgspec.json.decode(line) if line else () for lines in batches for line in lines)
