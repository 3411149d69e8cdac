"""Turns JSON lines into a Parquet file and back, in bounded memory.

The records are spooled to disk while their shapes are observed, since a file's schema must be
known before its first row. DuckDB then reads the spool with every type spelled out.
"""

import glob
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import zstandard

from tidegate.errors import TidegateError, UnavailableError
from tidegate.events import exact_json
from tidegate.lake.columns import MISFIT, ColumnType, column_type, quote_name, quote_text
from tidegate.lake.formats import Objects, staging_codec
from tidegate.lake.jsonl import whole_lines
from tidegate.lake.shapes import RecordShapes, column_names, infer
from tidegate.project.sinks import Compression, Sink
from tidegate.project.values import MB

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# The column of a record that is not an object, and that of the keys beyond the limit.
VALUE_COLUMN = "value"
REST_COLUMN = "_rest"

_MEMORY_BYTES = 512 * MB
_MEMORY_MIN_BYTES = 256 * MB
_ROWS_A_CHUNK = 1000
_ROW_GROUP_BYTES = 32 * MB
_ROW_GROUPS_IN_MEMORY = 16
_CHUNK_BYTES = MB

_Records = Iterable[dict[str, Any]]
_Types = dict[str, ColumnType]  # by column


class _Spool(NamedTuple):
    path: Path
    longest_bytes: int


def write(staged: Iterable[bytes], sink: Sink, memory_bytes: int) -> Iterator[bytes]:
    # Python, the chunks in hand and what DuckDB does not count take the other three quarters.
    duckdb_bytes = max(memory_bytes // 4, _MEMORY_MIN_BYTES)
    return to_parquet(staging_codec(sink).decompress(staged), sink, duckdb_bytes)


def read(bucket: Objects, key: str, compression: Compression) -> Iterator[bytes]:
    from tidegate.lake.rows import json_rows

    with tempfile.TemporaryDirectory(prefix="tidegate-") as scratch:
        path = Path(scratch, "object.parquet")
        bucket.download(key, path)
        with closing(connect(Path(scratch), _MEMORY_MIN_BYTES, threads=1)) as database:
            query = f"FROM read_parquet({quote_path(path)}, hive_partitioning = false)"
            rows = json_rows(database.execute(query))
            while batch := list(islice(rows, _ROWS_A_CHUNK)):
                yield b"\n".join([*batch, b""])


def to_parquet(
    lines: Iterable[bytes], sink: Sink, memory_bytes: int = _MEMORY_BYTES
) -> Iterator[bytes]:
    """`lines` are chunks of jsonl, cut anywhere, whose records passed the sink's fit check."""
    try:
        import duckdb
    except ImportError:
        raise UnavailableError(
            "records were taken in for Parquet, and this deployment has no DuckDB"
        ) from None

    group_bytes = min(_ROW_GROUP_BYTES, memory_bytes // _ROW_GROUPS_IN_MEMORY)
    try:
        with tempfile.TemporaryDirectory(prefix="tidegate-") as scratch:
            path = Path(scratch, "object.parquet")
            with closing(connect(Path(scratch), memory_bytes, threads=1)) as database:
                write_parquet(
                    database, _records(lines), sink.columns, path, sink.compression, group_bytes
                )
            with path.open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES):
                    yield chunk
    except duckdb.OutOfMemoryException:
        raise UnavailableError(
            "there was too little memory to make a Parquet object; raise runtime.sink_memory"
        ) from None
    except (OSError, duckdb.IOException) as error:
        raise UnavailableError(f"there was no room to make a Parquet object: {error}") from error


def connect(scratch: Path, memory_bytes: int, *, threads: int) -> "DuckDBPyConnection":
    """A database in memory that spills to `scratch`, and never downloads an extension."""
    import duckdb

    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "memory_limit": f"{memory_bytes}B",
            "threads": threads,
            "temp_directory": str(scratch / "spill"),
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return database


def quote_path(path: Path) -> str:
    """A file's path for one of DuckDB's readers, which would take `*`, `?` and `[` for a glob."""
    return quote_text(glob.escape(str(path)))


def write_parquet(
    database: "DuckDBPyConnection",
    records: _Records,
    columns: Mapping[str, str],
    path: Path,
    compression: str,
    group_bytes: int = _ROW_GROUP_BYTES,
) -> None:
    """Rows keep their order if the database has one thread. It works in files beside `path`."""
    import duckdb

    declared = {name: column_type(sql_type) for name, sql_type in columns.items()}
    shapes = RecordShapes(declared)
    spool = _spool(_observed(records, declared, shapes), path.with_suffix(".observed"))

    # DuckDB cuts row groups by size only once it is told that order does not matter.
    def copy(query: str) -> None:
        database.execute(f"""
            SET preserve_insertion_order = false;
            COPY ({query}) TO {quote_text(str(path))} (
                FORMAT parquet, ROW_GROUP_SIZE_BYTES {group_bytes},
                COMPRESSION {"uncompressed" if compression == "none" else compression}
            );
            RESET preserve_insertion_order
        """)

    try:
        copy(_typed_query(spool, declared, shapes, nested=True))
    except duckdb.OutOfMemoryException:
        # A long list of sparse structs can take thousands of times the room of its JSON.
        copy(_typed_query(spool, declared, shapes, nested=False))
    spool.path.unlink()
    spool.path.with_suffix(".reshaped").unlink(missing_ok=True)


def _typed_query(spool: _Spool, declared: _Types, shapes: RecordShapes, *, nested: bool) -> str:
    """Reads the spool with each column's type. It is first reshaped, if DuckDB needs that."""
    inferred = {key: infer(shape, nested=nested) for key, shape in shapes.columns.items()}
    types = declared | {key: each.type for key, each in inferred.items()}
    rest = REST_COLUMN
    while rest in types:
        rest += "_"
    if shapes.overflowed or not types:
        types[rest] = column_type("json")
    names = dict(zip(types, column_names(types), strict=True))
    converted = {key: each.type for key, each in inferred.items() if each.needs_converting}
    if converted or shapes.overflowed or any(key != name for key, name in names.items()):
        reshaped = _reshaped(spool, names, converted, rest)
        spool = _spool(reshaped, spool.path.with_suffix(".reshaped"))
    types = {names[key]: each for key, each in types.items()}
    staged = ", ".join(f"{quote_text(name)}: {quote_text(t.staged)}" for name, t in types.items())
    cast = ", ".join(f"{quote_name(n)}::{t.sql} AS {quote_name(n)}" for n, t in types.items())
    return f"""
        SELECT {cast} FROM read_json(
            {quote_path(spool.path)}, columns = {{{staged}}}, records = true,
            format = 'newline_delimited', compression = 'zstd', hive_partitioning = false,
            maximum_object_size = {spool.longest_bytes + 4 * MB}
        )
    """


def _records(chunks: Iterable[bytes]) -> _Records:
    for chunk in whole_lines(chunks):
        for line in chunk.split(b"\n"):
            if line and not line.isspace():
                try:
                    record = exact_json.loads(line)
                except ValueError as error:
                    raise TidegateError(f"a line is not JSON ({error})") from None
                yield record if type(record) is dict else {VALUE_COLUMN: record}


def _observed(records: _Records, declared: _Types, shapes: RecordShapes) -> _Records:
    for record in records:
        shapes.observe(record)
        _convert(record, declared)
        yield record


def _reshaped(spool: _Spool, names: dict[str, str], converted: _Types, rest: str) -> _Records:
    with zstandard.open(spool.path, "rb") as file:
        for record in _records(iter(lambda: file.read(_CHUNK_BYTES), b"")):
            _convert(record, converted)
            row = {names[key]: value for key, value in record.items() if key in names}
            if others := {key: record[key] for key in record if key not in names or key == rest}:
                row[names[rest]] = exact_json.dumps(others).decode()
            yield row


def _convert(record: dict[str, Any], types: _Types) -> None:
    for name, each in types.items():
        if (value := record.get(name)) is not None:
            try:
                record[name] = each.convert(value)
            except MISFIT:
                raise TidegateError(
                    f"a stored value of column {name} does not fit {each.sql}; "
                    "give it a type in `columns` that also fits the earlier records"
                ) from None


def _spool(records: _Records, path: Path) -> _Spool:
    longest_bytes = 0
    with zstandard.open(path, "wb", zstandard.ZstdCompressor(level=1)) as file:
        for record in records:
            line = exact_json.dumps(record)
            longest_bytes = max(longest_bytes, len(line))
            file.write(line + b"\n")
    return _Spool(path, longest_bytes)
