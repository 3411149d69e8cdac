"""Gets a sink's stored schema ready for records: starts it, and has it follow `columns`."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from tidegate.events import exact_json
from tidegate.lake.formats import format_of
from tidegate.lake.parquet_files import with_fields_of
from tidegate.lake.schema.declarations import declare
from tidegate.lake.schema.fields import UNUSED, Schema, changes
from tidegate.project.sinks import Sink
from tidegate.project.values import MB
from tidegate.sinks import schemas, state, widening
from tidegate.sinks.schemas import SchemaItem
from tidegate.sinks.state import Steps, Writer
from tidegate.sinks.unreadable import UnreadableError, reading

# Nothing widens by itself where more than this would be rewritten.
REWRITE_MAX_BYTES = 5 * 1024 * MB

_ADOPTED_A_STEP = 100
_ADOPTED_BYTES_A_STEP = 32 * MB


class Obstacles:
    """What keeps a sink's objects from being rewritten unasked."""

    def __init__(self, writer: Writer, item: SchemaItem) -> None:
        self._writer = writer
        self._unreadable = item.unreadable if item.is_unreadable_now else ""

    def since(self, number: int) -> str:
        """Of the files from that number on. Empty if there is none."""
        if self._unreadable and number <= state.file_number(self._unreadable):
            return "one of the sink's earlier objects cannot be read"
        return "over 5GB would have to be rewritten" if number < self.first_within_limit else ""

    @cached_property
    def first_within_limit(self) -> int:
        """The files from this number on are few enough to rewrite."""
        sizes = [
            (state.file_number(each.key.sort), each.value.size_bytes)
            for each in widening.objects_since(self._writer, 0)
        ]
        if self._writer.state.table:
            from tidegate.sinks.tables.widening import file_sizes

            sizes += file_sizes(self._writer)
        total_bytes = 0
        for number, size_bytes in sorted(sizes, reverse=True):
            if (total_bytes := total_bytes + size_bytes) > REWRITE_MAX_BYTES:
                return number + 1
        return 0


def follow_project(writer: Writer) -> Steps:
    """For a sink that has nothing pending. One that has follows `columns` with its new records."""
    current, sink = writer.state, writer.rt.project.sinks.get(writer.sink)
    if not sink or not format_of(sink).has_columns:
        return
    settings = [sink.columns, sink.table, sink.key] if sink.table else sink.columns
    digest = hashlib.sha256(exact_json.dumps(settings)).hexdigest()[:20]
    is_busy = current.open_files or any(each.entries for each in current.backlogs.values())
    if digest == current.columns or is_busy:
        return
    if sink.table:
        claim_table(writer, sink)
    yield from follow_columns(writer, sink.columns)
    if sink.table:
        from tidegate.sinks.tables.publisher import publish

        publish(writer, sink, {})
    current.columns = digest


def follow_columns(writer: Writer, columns: Mapping[str, str]) -> Steps:
    while True:
        yield
        if writer.state.rewrite:
            yield from widening.finish(writer, writer.state.rewrite)
        if ready_schema(writer, schemas.item_of(writer.rt, writer.sink), columns):
            return


def claim_table(writer: Writer, sink: Sink) -> None:
    """Before the schema is read: a table that the sink takes over brings its own."""
    from tidegate.sinks.tables.destination import table_for

    table_for(writer, sink)


def retry_left_behind(writer: Writer) -> Steps:
    """Rewrites the objects that could not be read before. The next sweep comes back to the rest."""
    item = schemas.item_of(writer.rt, writer.sink)
    if item and item.behind:
        since = min(map(state.file_number, item.behind))
        widening.begin(writer, "retry", schemas.fetch(writer.rt, item.blob), since)
    if writer.state.rewrite:
        yield from widening.finish(writer, writer.state.rewrite)


def ready_schema(
    writer: Writer, item: SchemaItem | None, staged: Mapping[str, str]
) -> tuple[SchemaItem, Schema] | None:
    """For records that were taken in under the columns `staged`.

    If it is not ready, this does one step towards that, which may be to begin a rewrite.
    """
    schema = schemas.fetch(writer.rt, item.blob) if item else Schema()
    item = item or SchemaItem(schemas.stow(writer, schema), adopted_until="")
    today = _columns_today(writer, staged)
    # After an edit, a type that was refused may be tried again.
    refused = {key: each for key, each in item.refused.items() if today.get(key) == each}
    if refused.keys() < item.refused.keys() and staged == today:
        item = replace(item, refused=refused)
        writer.commit(schemas.put(writer.sink, item))
    wanted = declare(schema, columns_for(writer, item, schema, staged))
    if item.adopted_until is not None:
        _adopt_some(writer, item, wanted)
    elif wanted is schema:
        return item, schema
    elif changed := list(changes(schema, wanted)):
        widening.begin(writer, "columns", wanted, min(each.old.since for each in changed))
    else:
        writer.commit(schemas.put(writer.sink, replace(item, blob=schemas.stow(writer, wanted))))
    return None


def columns_for(
    writer: Writer, item: SchemaItem, schema: Schema, staged: Mapping[str, str]
) -> dict[str, str]:
    """Records of older settings do not change a column that exists: it would only change back."""
    today, found = _columns_today(writer, staged), {}
    for key in {**schema.declared, **staged}:
        sql_type = staged.get(key)
        is_current = sql_type == today.get(key) or not schema.root.parts.get(key, UNUSED).kinds
        is_refused = sql_type is not None and item.refused.get(key) == sql_type
        if chosen := sql_type if is_current and not is_refused else schema.declared.get(key):
            found[key] = chosen
    return found


def _columns_today(writer: Writer, staged: Mapping[str, str]) -> Mapping[str, str]:
    sink = writer.rt.project.sinks.get(writer.sink)
    return sink.columns if sink else staged


def _adopt_some(writer: Writer, item: SchemaItem, schema: Schema) -> None:
    """Starts the schema from the newest 5GB of what is published. A new sink has nothing."""
    if not item.adopted_until:
        # It takes a read of the whole catalog, which does not change meanwhile.
        item = replace(item, adopted_since=Obstacles(writer, item).first_within_limit)
    objects = widening.objects_since(writer, item.adopted_since, item.adopted_until or "")
    until, size_bytes = None, 0
    for each in islice(objects, _ADOPTED_A_STEP):
        with (
            suppress(UnreadableError),
            widening.opened(writer, each.value) as (database, path, layout, _),
            reading(),
        ):
            schema = with_fields_of(schema, database, path, layout)
        until, size_bytes = each.key.sort, size_bytes + each.value.size_bytes
        if size_bytes >= _ADOPTED_BYTES_A_STEP:
            break
    write = schemas.put(
        writer.sink, replace(item, blob=schemas.stow(writer, schema), adopted_until=until)
    )
    if until is None and item.adopted_until and not item.adopted_since:
        widening.begin(writer, "adoption", schema, 0, write)
    else:
        writer.commit(write)
