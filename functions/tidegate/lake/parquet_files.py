"""Reads a local Parquet file's rows as records, for a spool or for a schema to observe."""

import base64
import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from tidegate.events import exact_json
from tidegate.lake.codecs import CODECS
from tidegate.lake.columns import quote_name
from tidegate.lake.database import quote_paths, read_parquet
from tidegate.lake.jsonl import batched, line_batches
from tidegate.lake.layouts import PATCHES_KEY, Layout
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.fields import (
    JSON,
    UNUSED,
    Field,
    Schema,
    columns_of,
    mapped,
    overflows,
    sql_type,
    walk,
    with_members,
)
from tidegate.lake.schema.inference import Record, join_schemas
from tidegate.lake.schema.values import Patch, fetched_type, record_maker, require_unrounded

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_ROWS_AT_ONCE = 64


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
    inference = Inference(with_names_of(schema, layout.schema.root))
    observe_values(inference, database, [path], layout)
    return inference.schema


def with_names_of(schema: Schema, root: Field) -> Schema:
    """Adds an object's fields with no types, if they all have room.

    Its rows would not show the fields that are always null, nor the names that keys were given.
    """
    known = schema.root.parts
    members = {key: each for key, each in root.parts.items() if key in known or not schema.rest}
    joined = join_schemas(schema, Schema(untyped(with_members(UNUSED, members))))
    return schema if overflows(schema.root, joined.root) else joined


def untyped(field: Field) -> Field:
    """As if it had held only blanks."""
    return mapped(field, lambda each: replace(each, kinds=0, numbers=None, pinned=""))


def _without_json(field: Field) -> Field:
    return UNUSED if field.storage == JSON else field


def records(
    database: "DuckDBPyConnection", paths: Sequence[Path], layout: Layout
) -> Iterator[list[Record]]:
    """In batches, in order. Nothing else may use the database meanwhile."""
    make_record = record_maker(layout.schema)
    patches = _patches(database, paths) if layout.origin == "sink" else repeat(())
    # A struct may have only members of the null type, which a sink no longer writes.
    type_of = partial(sql_type, blanks=layout.origin != "sink", leaves=fetched_type)
    picked = ", ".join(
        f"{quote_name(name)} := rows.{quote_name(name)}::{type_of(each)}"
        for name, each in columns_of(layout.schema).items()
        if name == layout.schema.rest or each.name
    )
    row = f"to_json(struct_pack({picked}))" if picked else "'{}'"
    if not any(each.is_map for _, each in walk(layout.schema.root)):
        row = f"json_strip_nulls({row})"  # it would round the numbers in a map
    result = database.execute(f"SELECT {row} FROM {read_parquet(paths)} AS rows")
    texts = (text for some in iter(lambda: result.fetchmany(_ROWS_AT_ONCE), []) for (text,) in some)
    for batch in batched(texts, len):
        yield list(map(make_record, map(_row, batch), islice(patches, len(batch))))


def _row(text: str) -> Any:
    try:
        return exact_json.loads(text)
    except ValueError:  # a map may hold a bare NaN
        return json.loads(text, parse_float=exact_json.number, parse_constant=exact_json.number)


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
