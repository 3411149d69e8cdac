"""The rewrite that gives a sink's earlier objects the types of its next schema.

Keys and rows stay as they are, so it makes no revision.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import Write
from tidegate.backends.stored import Stored
from tidegate.lake import layouts, parquet, parquet_files
from tidegate.lake.formats import FORMATS
from tidegate.lake.layouts import Layout
from tidegate.lake.schema.fields import Schema, changes, mapped
from tidegate.lake.schema.inference import Record
from tidegate.lake.schema.values import ColumnMisfitError
from tidegate.runtime.alerts import alert_hourly
from tidegate.sinks import rewrites, schemas, state
from tidegate.sinks.rewrites import Abandon, Swap, Written
from tidegate.sinks.schemas import SchemaItem
from tidegate.sinks.state import Published, Rewrite, Steps, Writer
from tidegate.sinks.unreadable import UnreadableError, reading

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Records need it; `columns` has changed; release 0.1's objects disagree; or some were left behind.
Cause = Literal["records", "columns", "adoption", "retry"]

# Sorts before every id in the catalog.
_AFTER_THE_FIRST = "!"
_AFTER_ALL = "~"
_BEHIND_MAX = 1000


class Plan(msgspec.Struct, frozen=True):
    cause: Cause
    schema: Blob
    since: int  # the number of the first file that may need it
    id: str = ""


def begin(writer: Writer, cause: Cause, schema: Schema, since: int, *writes: Write) -> None:
    # A rewritten object gets every column, also those that are younger than it.
    root = mapped(schema.root, lambda each: replace(each, since=min(each.since, since)))
    plan = Plan(
        cause, schemas.stow(writer, replace(schema, root=root)), since, writer.rt.unique_name()
    )
    rewrites.begin(writer, "widening", stored.encode(plan), *writes)


def finish(writer: Writer, rewrite: Rewrite) -> Steps:
    return rewrites.carry_out(writer, rewrite, Widening(writer, stored.decode(rewrite.plan, Plan)))


def objects_since(writer: Writer, number: int, after: str = "") -> Iterator[Stored[Published]]:
    """The sink's objects that have columns, in the catalog's order."""
    for each in state.OBJECTS.query(writer.rt, writer.sink, after=after or None):
        if FORMATS[each.value.format].has_columns and state.file_number(each.key.sort) >= number:
            yield each


class Widening:
    def __init__(self, writer: Writer, plan: Plan) -> None:
        self._writer, self._plan = writer, plan
        item = schemas.item_of(writer.rt, writer.sink)
        assert item is not None
        self._item = item
        self._were_read: set[str] = set()

    def swaps(self, after: str) -> Iterator[tuple[str, Swap | Abandon | None]]:
        schema = schemas.fetch(self._writer.rt, self._plan.schema)
        for done, each in self._objects(after):
            try:
                result: Swap | Abandon | None = self._rewritten(each, schema)
            except ColumnMisfitError as error:
                result = self._refuse(error.key, schema, each.value.key)
            except UnreadableError as error:
                yield done, self._pass_over(each, error)
                continue
            self._were_read.add(each.key.sort)
            yield done, result
        # Last, since a table switches by itself, and that cannot be abandoned.
        if self._writer.state.table:
            yield from ((_AFTER_ALL, each) for each in self._widen_table(schema))

    def on_switch(self) -> Sequence[Write]:
        behind = [each for each in self._item.behind if each not in self._were_read]
        item = replace(self._item, blob=self._plan.schema, behind=behind)
        return [schemas.put(self._writer.sink, item)]

    def _widen_table(self, schema: Schema) -> Iterator[Abandon | None]:
        from tidegate.sinks.tables.widening import TableWidening

        old = schemas.fetch(self._writer.rt, self._item.blob)
        if not any(changes(old, schema)):
            return
        job = TableWidening(self._writer, self._plan.id, old, schema, self._plan.since)
        try:
            yield from job.steps()
        except (ColumnMisfitError, UnreadableError) as error:
            # An overtaken writer stops here, with no alert: its file may have been swept since.
            self._writer.commit()
            job.forget()
            assert job.in_hand
            location, number = job.in_hand.location, job.in_hand.number
            refusal = isinstance(error, ColumnMisfitError) and self._refuse(
                error.key, schema, location
            )
            yield refusal or self._keep_types(old, schema, f"{location}, but {error}", number)

    def _keep_types(self, old: Schema, new: Schema, why: str, number: int) -> Abandon:
        """A table cannot leave one file behind, whose values would then read as null."""
        sink = self._writer.sink
        alert_hourly(
            self._writer.rt,
            "widening_failed",
            f"Sink {sink} cannot read one of its table's files",
            f"A wider type needs a rewrite of {why}. Every column keeps its type. Once the file "
            "can be read, take any new line out of `columns`, deploy, and put it back.",
        )
        if self._plan.cause == "records":
            item = replace(self._item, unreadable=f"-#{number:019d}", is_unreadable_now=True)
        else:
            edited = dict(new.declared.items() - old.declared.items())
            item = replace(self._item, refused=self._item.refused | edited)
        return Abandon([schemas.put(sink, item)])

    def _objects(self, after: str) -> Iterator[tuple[str, Stored[Published]]]:
        """Each with the `after` that goes on past it."""
        writer, suspect = self._writer, self._item.unreadable
        # The object that stopped the last try goes first, so that failing again costs little.
        is_first = self._plan.cause == "records" and suspect
        is_due = is_first and not after and state.file_number(suspect) >= self._plan.since
        if is_due and (first := state.OBJECTS.get(writer.rt, writer.sink, suspect)):
            yield _AFTER_THE_FIRST, first
        for each in objects_since(writer, self._plan.since, after):
            is_wanted = self._plan.cause != "retry" or each.key.sort in self._item.behind
            if is_wanted and not (is_first and each.key.sort == suspect):
                yield each.key.sort, each

    def _rewritten(self, entry: Stored[Published], wanted: Schema) -> Swap | None:
        """None if the object is right as it is."""
        writer, published = self._writer, entry.value
        with opened(writer, published) as (database, path, layout, etag):
            with reading():
                schema = parquet_files.with_fields_of(wanted, database, path, layout)
            if layouts.is_written_as(layout, schema):
                return None

            def records() -> Iterator[list[Record]]:
                with reading():
                    yield from parquet_files.records_for(schema, database, path, layout)

            new, stamp = path.with_name("new"), writer.rt.unique_name()
            compression, memory_bytes = published.compression, writer.memory_bytes
            parquet.write_file(database, records(), schema, new, compression, memory_bytes, stamp)
            work_file = rewrites.write_work_file(writer, parquet.content_of(new))
            resized = replace(published, size_bytes=new.stat().st_size)
        return Swap([Written(entry.key.sort, resized, work_file, etag)])

    def _refuse(self, key: str, schema: Schema, holder: str) -> Abandon | None:
        sink, sql_type = self._writer.sink, schema.declared[key]
        alert_hourly(
            self._writer.rt,
            "widening_failed",
            f"Sink {sink} cannot give column {key} its declared type",
            f"{holder} holds a value that does not fit {sql_type}, and a stored value is never "
            "rounded. The column keeps its type, and queries of that value fail. Give it a type "
            "in `columns` that also fits the earlier records, or take it out.",
        )
        today = schemas.fetch(self._writer.rt, self._item.blob)
        if self._plan.cause != "adoption" and today.declared.get(key) == sql_type:
            # It was taken while this object could not be read. Abandoning would not undo that, and
            # the same plan would begin again.
            return None
        item = replace(self._item, refused=self._item.refused | {key: sql_type})
        if self._plan.cause == "adoption":
            # The column was taken on trust, so its values have yet to be observed.
            item = SchemaItem(schemas.stow(self._writer, Schema()), "", item.refused)
        return Abandon([schemas.put(sink, item)])

    def _pass_over(self, entry: Stored[Published], error: UnreadableError) -> Abandon | None:
        sink, object_id = self._writer.sink, entry.key.sort
        if self._plan.cause != "retry":
            alert_hourly(
                self._writer.rt,
                "widening_failed",
                f"Sink {sink} cannot read one of its objects",
                f"{entry.value.key} may need a wider type, but {error}. Until it can be read, no "
                "column of it widens by itself. If `columns` widens one, it is tried each day.",
            )
        if self._plan.cause == "records":
            item = replace(self._item, unreadable=object_id, is_unreadable_now=True)
            return Abandon([schemas.put(sink, item)])
        if object_id not in self._item.behind:
            self._item = replace(self._item, behind=[*self._item.behind, object_id][-_BEHIND_MAX:])
            self._writer.commit(schemas.put(sink, self._item))
        return None


@contextmanager
def opened(
    writer: Writer, published: Published
) -> Iterator[tuple["DuckDBPyConnection", Path, Layout, str]]:
    """A copy of the object, with its layout and its etag."""
    bucket = writer.rt.objects.bucket(published.bucket)
    with parquet.workspace(writer.memory_bytes) as (database, folder):
        path = folder / "old"
        with reading():
            if not (info := bucket.head(published.key)):
                raise UnreadableError("it is gone")
            bucket.download(published.key, path)
            layout = layouts.layout_of_object(database, path)
        yield database, path, layout, info.etag
