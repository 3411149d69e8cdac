"""Finds and reads the objects that a node's `after` and `read` name."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tidegate.project.sinks import Compression
from tidegate.project.values import MB
from tidegate.runtime import Runtime
from tidegate.sinks import catalog
from tidegate.sinks.codecs import CODECS
from tidegate.sinks.parquet import connect, whole_lines
from tidegate.workflows.nodes.contract import Attempt, NodeError
from tidegate.workflows.nodes.locations import Selection

OBJECTS_MAX = 200_000
OUTGROWN = "raise `runtime.memory`, read less, or run the query with `job: athena`"

_ROWS_AT_ONCE = 1000
_READER_MEMORY_BYTES = 256 * MB
_SUFFIXES = re.compile(r"(?:\.(parquet|csv|tsv|json))?(?:\.(gz|zst|zstd|snappy))?\Z")
_COMPRESSIONS: dict[str, Compression] = {
    "gz": "gzip",
    "zst": "zstd",
    "zstd": "zstd",
    "snappy": "snappy",
}


class Readable(NamedTuple):
    bucket: str | None
    key: str
    size_bytes: int
    format: str  # jsonl, json, csv or parquet
    compression: Compression
    partitions: str = ""  # its `name=value` directories below the path that was asked for


def period_objects(rt: Runtime, attempt: Attempt, sink: str) -> list[Readable]:
    if sink not in attempt.periods:
        raise NodeError(f"this node does not wait for sink {sink}; add {{sink: {sink}}} to `after`")
    return _readable(
        published
        for start_ms, revision in sorted(attempt.periods[sink].items())
        if revision
        for published in catalog.period_objects(rt, sink, start_ms, revision)
    )


def all_objects(rt: Runtime, sink: str) -> list[Readable]:
    return _readable(catalog.all_objects(rt, sink))


def selected_objects(rt: Runtime, selection: Selection) -> list[Readable]:
    """As in Hive, a name that starts with `_` or `.` is not data, unless it is asked for."""
    (bucket_name, key), pattern = selection
    bucket = rt.objects.bucket(bucket_name)
    if not pattern and not key.endswith("/") and (single := bucket.head(key)):
        return [Readable(bucket_name, key, single.size_bytes, *_kind(key))]
    prefix = key if pattern else key.removesuffix("/") + "/"
    found = []
    for count, info in enumerate(islice(bucket.list(prefix), OBJECTS_MAX + 1)):
        if count == OBJECTS_MAX:
            raise NodeError(f"{selection.location} has over {OBJECTS_MAX} objects; {OUTGROWN}")
        parts = info.key[prefix.rfind("/") + 1 :].split("/")
        hidden = any(not part or part[0] in "_." for part in parts)
        if not hidden and (not pattern or pattern.fullmatch(info.key)):
            partitions = "/".join(part for part in parts[:-1] if "=" in part)
            kind = _kind(info.key)
            found.append(Readable(bucket_name, info.key, info.size_bytes, *kind, partitions))
    if not found:
        raise NodeError(
            f"there is nothing to read at {bucket.locate(key)}; "
            "correct the path, or put a `wait_for` node before this one"
        )
    return found


def period_records(rt: Runtime, attempt: Attempt, sink: str) -> Iterator[bytes]:
    """The records of the attempt's periods, as chunks of whole lines of JSON."""
    objects = period_objects(rt, attempt, sink)
    return (chunk for each in objects for chunk in lines_of(rt, each))


def lines_of(rt: Runtime, readable: Readable) -> Iterator[bytes]:
    bucket = rt.objects.bucket(readable.bucket)
    if readable.format == "jsonl":
        yield from whole_lines(CODECS[readable.compression].decompress(bucket.stream(readable.key)))
        return
    from tidegate.workflows.nodes.sql_rows import json_rows

    with tempfile.TemporaryDirectory(prefix="tidegate-") as scratch:
        path = Path(scratch, "object.parquet")
        bucket.download(readable.key, path)
        with closing(connect(Path(scratch), _READER_MEMORY_BYTES, threads=1)) as database:
            rows = json_rows(database.execute("FROM read_parquet(?)", [str(path)]))
            while batch := list(islice(rows, _ROWS_AT_ONCE)):
                yield b"\n".join(batch)


def _readable(objects: Iterable[catalog.Published]) -> list[Readable]:
    return [Readable(o.bucket, o.key, o.size_bytes, o.format, o.compression) for o in objects]


def _kind(key: str) -> tuple[str, Compression]:
    """An object's format and compression, by its name. Any other is taken for jsonl."""
    found = _SUFFIXES.search(key.lower())
    assert found
    format_name, compression = found.groups("")
    return format_name.replace("tsv", "csv") or "jsonl", _COMPRESSIONS.get(compression, "none")
