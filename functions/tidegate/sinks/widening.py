"""The rewrite that gives a sink's earlier objects the types of its next schema.

Keys and rows stay as they are, so it makes no revision.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec
from msgspec.structs import replace

from tidegate.backends import stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import MissingObjectError, RefusedError, Write
from tidegate.backends.stored import Stored
from tidegate.errors import TidegateError
from tidegate.lake import layouts, parquet, parquet_files
from tidegate.lake.database import exhausted
from tidegate.lake.formats import FORMATS
from tidegate.lake.layouts import Layout
from tidegate.lake.schema.fields import Schema, mapped
from tidegate.lake.schema.inference import Record
from tidegate.lake.schema.values import ColumnMisfitError
from tidegate.runtime.alerts import alert_hourly
from tidegate.sinks import rewrites, schemas, state
from tidegate.sinks.rewrites import Abandon, Swap, Written
from tidegate.sinks.schemas import SchemaItem
from tidegate.sinks.state import Published, Rewrite, Steps, Writer

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Records need it; `columns` has changed; or release 0.1's objects disagree.
Cause = Literal["records", "columns", "adoption"]

# Sorts before every id in the catalog.
_AFTER_THE_FIRST = "!"


class UnreadableError(TidegateError):
    """An object is gone, damaged or withheld, which a retry will not mend."""


class Plan(msgspec.Struct, frozen=True):
    cause: Cause
    schema: Blob
    since: int  # the number of the first file that may need it


def begin(writer: Writer, cause: Cause, schema: Schema, since: int, *writes: Write) -> None:
    # A rewritten object gets every column, also those that are younger than it.
    root = mapped(schema.root, lambda each: replace(each, since=min(each.since, since)))
    plan = Plan(cause, schemas.stow(writer, replace(schema, root=root)), since)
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

    def swaps(self, after: str) -> Iterator[tuple[str, Swap | Abandon | None]]:
        writer, suspect = self._writer, self._item.unreadable
        schema = schemas.fetch(writer.rt, self._plan.schema)
        # The object that stopped the last try goes first, so that failing again costs little.
        first = (
            state.OBJECTS.get(writer.rt, writer.sink, suspect) if suspect and not after else None
        )
        others = (
            e for e in objects_since(writer, self._plan.since, after) if e.key.sort != suspect
        )
        is_wanted = first and state.file_number(suspect) >= self._plan.since
        for each in chain([first] if first and is_wanted else [], others):
            done = _AFTER_THE_FIRST if each is first else each.key.sort
            try:
                yield done, self._rewritten(each, schema)
            except ColumnMisfitError as error:
                yield done, self._refuse(error.key, schema, each.value)
            except UnreadableError as error:
                yield done, self._pass_over(each, error)

    def on_switch(self) -> Sequence[Write]:
        return [schemas.put(self._writer.sink, replace(self._item, blob=self._plan.schema))]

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

    def _refuse(self, key: str, schema: Schema, holder: Published) -> Abandon | None:
        sink, sql_type = self._writer.sink, schema.declared[key]
        alert_hourly(
            self._writer.rt,
            f"Sink {sink} cannot give column {key} its declared type",
            f"{holder.key} holds a value that does not fit {sql_type}, and a stored value is never "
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
        sink = self._writer.sink
        alert_hourly(
            self._writer.rt,
            f"Sink {sink} cannot read one of its objects",
            f"{entry.value.key} may need a wider type, but {error}. Until it can be read, no "
            "column of it widens by itself; one that `columns` widens is left as it is there.",
        )
        if self._plan.cause != "records":
            return None
        item = replace(self._item, unreadable=entry.key.sort, is_unreadable_now=True)
        return Abandon([schemas.put(sink, item)])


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


@contextmanager
def reading() -> Iterator[None]:
    """Tells an object that cannot be read from an outage, which is retried."""
    import duckdb

    try:
        yield
    except (MissingObjectError, RefusedError) as error:
        raise UnreadableError(f"it cannot be fetched ({error})") from None
    except duckdb.Error as error:
        if exhausted(error):
            raise
        raise UnreadableError("it is damaged, or is not Parquet") from None
