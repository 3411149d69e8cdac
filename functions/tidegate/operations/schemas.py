"""A sink's columns: those of its stored schema, or else those that its objects hold."""

import re
from collections.abc import Iterator
from typing import TypedDict

from tidegate.events import exact_json
from tidegate.lake.formats import FORMATS, format_of
from tidegate.lake.jsonl import line_batches
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.declarations import declare
from tidegate.lake.schema.fields import Field, Schema, columns_of, sql_type
from tidegate.lake.schema.inference import as_record
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import catalog, schemas
from tidegate.sinks.state import Published


class Column(TypedDict):
    name: str
    type: str


def columns(rt: Runtime, sink: str, *, most_bytes: int | None = None) -> list[Column]:
    """If objects must be read, `most_bytes` stops that early, and the newest are read first."""
    if sink not in rt.project.sinks and sink.lower() in rt.project.tables:
        return _of_table(rt, sink.lower())
    settings = rt.project.sink(sink)
    if settings.table:
        return _of_table(rt, settings.table)
    schema = schemas.load(rt, sink) if format_of(settings).has_columns else None
    if schema is None:
        objects = catalog.all_objects(rt, sink)
        inference, read_bytes = Inference(declare(Schema(), settings.columns)), 0
        inference.seeds = schemas.seeds_of(rt, (each.seeds for each in objects))
        for size_bytes in _observe(rt, inference, objects[::-1] if most_bytes else objects):
            if most_bytes and (read_bytes := read_bytes + size_bytes) >= most_bytes:
                break
        schema = inference.schema
    found = columns_of(schema) if any(each.kinds for each in schema.root.parts.values()) else {}
    return _listed(found)


def _of_table(rt: Runtime, name: str) -> list[Column]:
    """With the names and types that our views give them."""
    from tidegate.lake.iceberg.fields import field_for, viewed_columns
    from tidegate.tables.reads import open_table

    table = open_table(rt, name)
    found = viewed_columns(table.metadata.columns) if table else ()
    return _listed({each.name: field_for(each) for each in found})


def _listed(fields: dict[str, Field]) -> list[Column]:
    return [{"name": name, "type": _unquoted(sql_type(each))} for name, each in fields.items()]


def _observe(rt: Runtime, inference: Inference, objects: list[Published]) -> Iterator[int]:
    """Yields how many bytes each step read."""
    for each in objects:
        bucket, found = rt.objects.bucket(each.bucket), FORMATS[each.format]
        if found.has_columns:
            from tidegate.lake import parquet

            inference.schema = parquet.with_fields_of_object(inference.schema, bucket, each.key)
            yield each.size_bytes
            continue
        for lines in line_batches(found.io.read(bucket, each.key, each.compression)):
            inference.take([as_record(exact_json.loads(line)) for line in lines])
            yield sum(map(len, lines))


def _unquoted(spelled: str) -> str:
    """Leaves quotes only round the names that need them."""
    return re.sub(r'"(?:([A-Za-z_]\w*)"(?!")|(?:[^"]|"")*")', lambda m: m[1] or m[0], spelled)
