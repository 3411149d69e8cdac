"""Reads any number of Parquet objects in one scan, where DuckDB can widen each of them exactly."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from tidegate.lake.columns import quote_text
from tidegate.lake.database import read_parquet
from tidegate.lake.layouts import Layout
from tidegate.lake.schema.fields import UNUSED, Field, Schema, columns_of, only_used, sql_type
from tidegate.lake.schema.inference import join
from tidegate.lake.views.sources import OBJECT_NUMBER, Sources

# DuckDB spends time on each of a scan's fields for each file, whichever the query reads. So in a
# wide view, small objects that have few of them are first merged into fewer files.
_WIDE_FIELDS = 256
_MERGED_MAX_FIELDS = 48
_MERGED_MAX_OBJECTS = 256
_SMALL_BYTES = 16 * 1024

_FILE = "__tidegate_file"

_Object = tuple[Path, Callable[[], Layout]]


def scan(sources: Sources, schema: Schema, objects: Sequence[_Object]) -> str:
    paths = [path for path, _ in objects]
    if schema.root.size > _WIDE_FIELDS:
        paths = [_merged(sources, schema, *batch) for batch in _batches(objects)]
    return _query(sources, paths, columns_of(schema, blanks=True))


def _batches(objects: Sequence[_Object]) -> Iterator[tuple[list[Path], Field]]:
    """In order, each with the fields that its objects have."""
    paths, used = list[Path](), UNUSED
    for path, layout in objects:
        own = layout().schema.root if path.stat().st_size < _SMALL_BYTES else None
        is_alone = own is None or own.size > _MERGED_MAX_FIELDS
        if paths and (
            is_alone or used.size > _MERGED_MAX_FIELDS or len(paths) >= _MERGED_MAX_OBJECTS
        ):
            yield paths, used
            paths, used = [], UNUSED
        if own is None or is_alone:
            yield [path], UNUSED
        else:
            paths.append(path)
            used = join(used, own)
    if paths:
        yield paths, used


def _merged(sources: Sources, schema: Schema, paths: list[Path], used: Field) -> Path:
    if len(paths) == 1:
        return paths[0]
    root = only_used(schema.root, Field(members={OBJECT_NUMBER: UNUSED} | used.parts))
    merged = paths[0].with_suffix(".merged")
    rows = _query(sources, paths, columns_of(replace(schema, root=root)))
    sources.database.execute(f"COPY ({rows}) TO {quote_text(str(merged))} (FORMAT parquet)")
    return merged


def read_as(paths: list[Path], columns: dict[str, Field], *options: str) -> str:
    """The SQL that reads these columns. One that a file lacks is null."""
    types = ", ".join(
        f"{quote_text(name)}: {{name: {quote_text(name)}, "
        f"type: {quote_text(sql_type(each, blanks=True))}, default_value: NULL}}"
        for name, each in columns.items()
    )
    return read_parquet(paths, f"schema = MAP {{{types}}}", *options)


def _query(sources: Sources, paths: list[Path], columns: dict[str, Field]) -> str:
    if not sources.partitions:
        return f"SELECT * FROM {read_as(paths, columns)}"
    # A file that was made of several objects has their numbers in it.
    number = f"coalesce({OBJECT_NUMBER}, try_cast(parse_filename({_FILE}) AS INTEGER))"
    return f"""
        SELECT * EXCLUDE ({_FILE}) REPLACE ({number} AS {OBJECT_NUMBER})
        FROM {read_as(paths, columns, f"filename = '{_FILE}'")}"""
