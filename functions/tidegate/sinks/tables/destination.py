"""Finds or makes a sink's table, and makes sure that it is the sink's to write."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from tidegate.backends.ports import RefusedError
from tidegate.errors import UnavailableError
from tidegate.journal import log
from tidegate.lake.iceberg.columns import Columns, given_type
from tidegate.lake.iceberg.evolution import Evolved, evolved
from tidegate.lake.iceberg.fields import wanted_by
from tidegate.lake.schema.fields import Schema, mapped
from tidegate.project.sinks import Sink
from tidegate.runtime.alerts import alert_hourly
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import catalog, schemas
from tidegate.sinks.state import Writer
from tidegate.tables import commits
from tidegate.tables.commits import Change
from tidegate.tables.table import SINK, Table, load_own
from tidegate.tables.workspace import Workspace

TIME_COLUMN = "_time"

# The number of the newest pending file whose records the table holds. A snapshot's summary would
# expire, but a property stays.
PLAN = "tidegate.plan"
_KEY = "tidegate.key"


def table_for(writer: Writer, sink: Sink) -> Table:
    """The table that these settings name."""
    with alerting(writer):
        table = writer.table = _claimed(writer, sink, str(sink.table))
    if writer.state.table != table.name:
        writer.state.table = table.name
        writer.commit()
    return table


def last_table(writer: Writer) -> Table | None:
    """The one that the sink last wrote, unless it is gone or another sink has taken it over."""
    table = load_own(writer.rt, writer.state.table, writer.table) if writer.state.table else None
    writer.table = table
    return table if table and table.metadata.properties.get(SINK) == writer.sink else None


def key_of(table: Table) -> list[str]:
    return msgspec.json.decode(table.metadata.properties[_KEY], type=list[str])


def key_ids(table: Table, columns: Columns) -> list[int]:
    key = key_of(table)
    return [each.id for each in columns if each.own_name in key]


def conformed(writer: Writer, table: Table, schema: Schema) -> Evolved:
    """The table's columns, with those that the schema has gained."""
    found = evolved(table.metadata.columns, wanted_by(schema), table.metadata.last_column_id)
    for path, old, new in found.retyped:
        _refuse(
            writer,
            f"column {path} of table {table.name} is {given_type(old)}, and its sink has "
            f"{given_type(new)} there; rename or drop that column with the tool that changed it",
        )
    # Added again, it would be null in every stored row, and no change would find its key.
    held = {each.own_name.lower() for each in table.metadata.columns}
    for field in filter(None, map(schema.root.parts.get, key_of(table))):
        if field.name.lower() not in held and table.manifests:
            _refuse(
                writer,
                f"table {table.name} has lost its key column {field.name}; rename it back with "
                "the tool that changed it, or name another table",
            )
    return found


def _refuse(writer: Writer, reason: str) -> None:
    with alerting(writer):
        raise RefusedError(reason)


@contextmanager
def alerting(writer: Writer) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        subject = f"Sink {writer.sink} cannot write its table"
        alert_hourly(writer.rt, "sink_failing", subject, f"Its records wait: {error}.")
        raise


def create(rt: Runtime, name: str, sink: Sink) -> Table:
    marks = _marks(name, sink)
    return commits.create(rt, str(sink.table), sink.bucket, TIME_COLUMN, sink.period, marks)


def _marks(name: str, sink: Sink) -> dict[str, str]:
    return {SINK: name, _KEY: msgspec.json.encode(sorted(sink.key)).decode()}


def _claimed(writer: Writer, sink: Sink, name: str) -> Table:
    rt, key = writer.rt, sorted(sink.key)
    own = _marks(writer.sink, sink)
    if not (table := load_own(rt, name, writer.table)):
        if writer.state.first_table == name:
            raise RefusedError(
                f"table {name} has been dropped, and a new one would lack its rows; "
                "register it again, or give the sink and its table new names"
            )
        table = create(rt, writer.sink, sink)

    def is_claimed(found: Table) -> bool:
        return own.items() <= found.metadata.properties.items()

    def claim(work: Workspace) -> Change | None:
        if is_claimed(work.table):
            return None
        if not (holder := work.table.metadata.properties.get(SINK)):
            raise RefusedError(f"table {name} was made by a sql node; name another table")
        if work.table.metadata.current and key_of(work.table) != key:
            raise RefusedError(
                f"table {name} holds rows by the key {key_of(work.table)}; "
                "put that back, or name another table"
            )
        if holder != writer.sink:
            _take_over(writer, holder, name)
        writer.commit()
        return Change(properties=own | ({} if holder == writer.sink else {PLAN: "0"}))

    return table if is_claimed(table) else commits.commit(table, writer.memory_bytes, claim)


def _take_over(writer: Writer, holder: str, name: str) -> None:
    """A sink that has been renamed keeps its table, and so its schema."""
    rt, old = writer.rt, catalog.writer_state(writer.rt, holder)
    if rt.project.tables.get(name) != writer.sink:
        raise RefusedError(f"table {name} now belongs to sink {holder}; put this sink back")
    appended = {pipe: each.appended_seq for pipe, each in old.backlogs.items()}
    has_backlog = any(
        log.read_head(rt, pipe).value.newest.get(f"sink:{holder}", 0) > appended.get(pipe, 0)
        for pipe in {*appended, *writer.pipes}
    )
    if has_backlog or old.open_files or old.pending_files or old.rewrite:
        raise UnavailableError(f"sink {holder} is still writing its last records to table {name}")
    writer.state.earlier_names = sorted({*old.earlier_names, holder} - {writer.sink})
    if item := schemas.item_of(rt, holder):
        schema = schemas.fetch(rt, item.blob)
        # The numbers of the two sinks' files cannot be compared.
        root = mapped(schema.root, lambda each: replace(each, since=0))
        blob = schemas.stow(writer, replace(schema, root=root))
        writer.commit(schemas.put(writer.sink, replace(item, blob=blob)))
