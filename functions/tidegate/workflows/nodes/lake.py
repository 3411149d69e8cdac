"""Finds and reads the objects that a node's `after` and `read` name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tidegate.lake.formats import FORMATS
from tidegate.lake.periods import Period, period_at
from tidegate.lake.schema.fields import Schema
from tidegate.project.sinks import Compression
from tidegate.project.workflows import each_node
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import catalog, schemas
from tidegate.sinks.state import Published
from tidegate.workflows.nodes import keys, steady
from tidegate.workflows.nodes.contract import Attempt, NodeError
from tidegate.workflows.nodes.locations import Location, Selection, can_write

OBJECTS_MAX = 200_000
OUTGROWN = "raise `runtime.memory`, read less, or run the query with `job: athena`"


class Readable(NamedTuple):
    bucket: str | None
    key: str
    size_bytes: int
    format: str
    # Its `name=value` directories below the path that was asked for.
    partitions: Mapping[str, str | None] = {}
    compression: Compression = "none"  # known only of what a sink's catalog lists
    private_key: str = ""  # of the run's own result in the state bucket, which is read instead
    seeds: tuple[str, ...] = ()


def period_objects(rt: Runtime, attempt: Attempt, sink: str) -> list[Readable]:
    filled = {start_ms: each for start_ms, each in attempt.periods[sink].items() if each}
    return readable(catalog.period_objects(rt, sink, filled))


def period_spans(rt: Runtime, attempt: Attempt, sink: str) -> list[Period] | None:
    """The times of a table sink's rows that the attempt sees. None is all, for a keyed one."""
    settings, starts_ms, spans = rt.project.sink(sink), attempt.periods[sink], list[Period]()
    for start_ms in sorted(starts_ms):
        period = period_at(settings.period, rt.project.zone(settings), start_ms)
        is_next = bool(spans) and spans[-1].end_ms == period.start_ms
        spans.append(Period(spans.pop().start_ms, period.end_ms) if is_next else period)
    return None if settings.key else spans


def schema_of_table(rt: Runtime, table: str) -> Schema:
    """Its sink's, which also knows the fields that have no column yet."""
    sink = rt.project.tables.get(table)
    return (schemas.load(rt, sink) if sink else None) or Schema()


def all_objects(rt: Runtime, sink: str) -> list[Readable]:
    return readable(catalog.all_objects(rt, sink))


def selected_objects(rt: Runtime, selection: Selection) -> tuple[list[Readable], list[str]]:
    """Returns the objects, and the keys of the markers and work files that were skipped."""
    (bucket_name, asked), pattern, spelled = selection
    bucket = rt.objects.bucket(bucket_name)
    if not pattern and not asked.endswith("/") and (single := bucket.head(asked)):
        kind = keys.format_of(asked, of_sink=keys.is_sink_object(rt.project, bucket_name, asked))
        return [Readable(bucket_name, asked, single.size_bytes, kind)], []
    prefix = asked if pattern else asked.removesuffix("/") + "/"
    objects, skipped = [], []
    listed = steady.listing(rt, bucket_name, prefix, OBJECTS_MAX + 1)
    for count, (key, size_bytes, *_) in enumerate(listed):
        if count == OBJECTS_MAX:
            raise NodeError(f"{selection.location} has over {OBJECTS_MAX} objects; {OUTGROWN}")
        if key.endswith("/") or (pattern and not pattern.fullmatch(key)):
            continue
        relative = key[prefix.rfind("/") + 1 :]
        # A sink's directory is data whatever its name.
        of_sink = keys.is_sink_object(rt.project, bucket_name, key)
        is_work = not of_sink and keys.is_work_file(relative, spelled)
        if keys.is_reserved(key, prefix) or (is_work and not _is_result(rt, bucket_name, key)):
            skipped.append(key)
        else:
            kind, partitions = keys.format_of(key, of_sink=of_sink), keys.partitions_of(relative)
            objects.append(Readable(bucket_name, key, size_bytes, kind, partitions))
    if not objects:
        only = f", only work files such as {skipped[0]}" if skipped else ""
        raise NodeError(
            f"there is nothing to read at {bucket.locate(asked)}{only}; "
            "correct the path, or put a `wait_for` node before this one"
        )
    return objects, skipped


def _is_result(rt: Runtime, bucket: str | None, key: str) -> bool:
    """Whether a `write` may have stored it, in a directory that a value named."""
    directory = Location(bucket, key.removesuffix(keys.RESULT_NAME))
    nodes = (node for each in rt.project.workflows.values() for _, node in each_node(each.nodes))
    return key != directory.key and any(
        n.directory and can_write(n.directory, directory) for n in nodes
    )


def period_records(rt: Runtime, attempt: Attempt, sink: str) -> Iterator[bytes]:
    """The records of the attempt's periods of a directory, as chunks of whole lines of JSON."""
    objects = period_objects(rt, attempt, sink)
    return (chunk for each in objects for chunk in lines_of(rt, each))


def table_records(rt: Runtime, name: str) -> Iterator[bytes]:
    from tidegate.tables.reads import json_lines, open_table

    table = open_table(rt, name)
    return json_lines(table, schema_of_table(rt, name)) if table else iter(())


def lines_of(rt: Runtime, published: Readable) -> Iterator[bytes]:
    reader = FORMATS[published.format].io
    return reader.read(rt.objects.bucket(published.bucket), published.key, published.compression)


def readable(objects: Iterable[Published]) -> list[Readable]:
    return [
        Readable(o.bucket, o.key, o.size_bytes, o.format, {}, o.compression, seeds=o.seeds)
        for o in objects
    ]
