"""Reads a local Parquet file's rows as records, for a spool or for a schema to observe."""

import base64
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    schema = layout.schema
    names = [name for name, each in columns_of(schema).items() if name == schema.rest or each.name]
    # A struct may have only members of the null type, which a sink no longer writes.
    row = row_as_json(schema, dict(zip(names, names, strict=True)), blanks=layout.origin != "sink")
    result = database.execute(f"SELECT {row} FROM {read_parquet(paths)} AS rows")
    texts = (text for some in iter(lambda: result.fetchmany(_ROWS_AT_ONCE), []) for (text,) in some)
    for batch in batched(texts, len):
        yield list(map(make_record, map(parse_row, batch), islice(patches, len(batch))))


def row_as_json(schema: Schema, columns: Mapping[str, str], *, blanks: bool = False) -> str:
    """The SQL for `parse_row`, over `rows`. `columns` has each field's column, by its name."""
    fields = columns_of(schema)
    picked = ", ".join(
        f"{quote_name(name)} := rows.{quote_name(column)}"
        f"::{sql_type(fields[name], blanks=blanks, leaves=fetched_type)}"
        for name, column in columns.items()
    )
    row = f"to_json(struct_pack({picked}))" if picked else "'{}'"
    has_map = any(each.is_map for _, each in walk(schema.root))
    return row if has_map else f"json_strip_nulls({row})"  # it would round the numbers in a map


def parse_row(text: str) -> Any:
    try:
        return exact_json.loads(text)
    except ValueError:  # a map may hold a bare NaN
        return json.loads(text, parse_float=exact_json.number, parse_constant=exact_json.number)


def records_for(
    schema: Schema, database: "DuckDBPyConnection", path: Path, layout: Layout
) -> Iterator[list[Record]]:
    """As `records`. Raises `ColumnMisfitError` if a type that `schema` declares would round one."""
    require_fit = rounding_check(layout.schema, schema)
    for batch in records(database, [path], layout):
        require_fit(batch)
        yield batch


def rounding_check(old: Schema, new: Schema) -> Callable[[Sequence[Record]], None]:
    """For records that are stored in the old schema."""
    retyped = {
        key: declared
        for key, declared in new.declared.items()
        if sql_type(old.root.parts.get(key, UNUSED)) != sql_type(new.root.parts[key])
    }

    def require_fit(batch: Sequence[Record]) -> None:
        for key, declared in retyped.items():
            require_unrounded(batch, key, declared)

    return require_fit


def _patches(database: "DuckDBPyConnection", paths: Sequence[Path]) -> Iterator[Sequence[Patch]]:
    [path] = paths
    found = database.execute(
        f"SELECT value FROM parquet_kv_metadata({quote_paths([path])}) WHERE key = '{PATCHES_KEY}'"
    ).fetchone()
    if found is None:
        return repeat(())
    batches = line_batches(CODECS["zstd"].decompress([base64.b64decode(found[0])]))
    return (msgspec.json.decode(line) if line else () for lines in batches for line in lines)
