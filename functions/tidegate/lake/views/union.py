"""Gives all of a view's objects one schema, so that no answer depends on how they were cut.

DuckDB reads the Parquet objects that it can widen exactly. JSON, and every other object, goes
through a spool, by the rules that a sink writes with.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.events.type_hints import Tree
from tidegate.lake import layouts, parquet_files
from tidegate.lake.columns import quote_name
from tidegate.lake.jsonl import BATCH_BYTES, batched
from tidegate.lake.layouts import Layout
from tidegate.lake.paths import SINK_OBJECT
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.declarations import declare
from tidegate.lake.schema.fields import (
    ANY,
    ARRAY,
    NUMBER,
    OBJECT,
    Change,
    Field,
    Schema,
    columns_of,
    mapped,
    sql_type,
)
from tidegate.lake.schema.inference import Record, join_all, join_schemas
from tidegate.lake.spool import Spool
from tidegate.lake.views.scans import scan
from tidegate.lake.views.sources import OBJECT_NUMBER, Fetched, Sources, naming
from tidegate.lake.views.typed_objects import TypedObjects

# Each run is a query of its own, with every column.
_RUNS_MAX = 4

_Sized = Iterator[tuple[Record, int]]  # records, each with about its size in bytes


class _Group(NamedTuple):
    """Parquet objects with one layout. A sink's are unpacked at each use, to bound memory."""

    objects: list[Fetched]
    layout: Callable[[], Layout]


_Member = tuple[Fetched, _Group | None]  # an object of JSON has no group


def union_of(sources: Sources, schema: Schema, seeds: Sequence[Tree]) -> str | None:
    """A query of every row, or None if no object has a column."""
    return _Union(sources, schema, seeds).query()


def schema_of(sources: Sources, schema: Schema, seeds: Sequence[Tree]) -> Schema:
    return _Union(sources, schema, seeds).schema()


class _Union:
    def __init__(self, sources: Sources, schema: Schema, seeds: Sequence[Tree]) -> None:
        self._sources, self._database = sources, sources.database
        if sources.partitions:
            schema = declare(schema, schema.declared | {OBJECT_NUMBER: "integer"})
        self._inference = Inference(schema)
        self._inference.seeds = seeds
        found = sources.by_format()
        self._json, self._parquet = found["json"], found["parquet"]
        self._csv = sources.csv_as_parquet(found["csv"])
        if self._csv:
            self._parquet.append(Fetched(-1, self._csv, found["csv"][0].key, "parquet", {}))

    def schema(self) -> Schema:
        self._infer()
        return self._inference.schema

    def query(self) -> str | None:
        groups = self._infer()
        schema = self._inference.schema
        if not any(SINK_OBJECT.search(each.key) for each in self._sources.objects):
            # These need not agree with a Parquet sink, which has no column for blanks.
            schema = replace(schema, root=mapped(schema.root, _with_blank_column))
        columns, queries = columns_of(schema, blanks=True), list[str]()
        for is_native, run in self._runs(schema, groups):
            if is_native:
                queries.append(
                    scan(self._sources, schema, [(o.path, g.layout) for o, g in run if g])
                )
                continue
            spool = Spool(schema, self._sources.folder)
            for batch in _batches(chain.from_iterable(self._records(schema, *p) for p in run)):
                spool.add(batch)
            queries += [spool.query(columns, blanks=True)] if spool.usage.rows else []
        return " UNION ALL ".join(queries) or (no_rows(columns) if self._parquet else None)

    def _infer(self) -> list[_Group]:
        by_path = {each.path: each for each in self._parquet}
        stored = layouts.stored_schemas(self._database, list(by_path))
        alike: dict[bytes, list[Fetched]] = {}
        for path in filter(stored.__contains__, by_path):
            alike.setdefault(stored[path], []).append(by_path[path])
        groups = [_Group(v, partial(layouts.stored_layout, k)) for k, v in alike.items()]
        written = join_all(group.layout().schema for group in groups)
        self._inference.schema = join_schemas(self._inference.schema, written)
        # Keys get their names in the order in which a sink published them.
        in_order = sorted(self._json, key=_file_number)
        for batch in _batches(chain.from_iterable(map(self._sources.json_records, in_order))):
            self._inference.take(batch)
        others = [each for each in self._parquet if each.path not in stored]
        typed = TypedObjects(self._database, self._inference).take(others)
        return groups + [_Group(objects, partial(Layout, *layout)) for objects, layout in typed]

    def _runs(self, schema: Schema, groups: list[_Group]) -> list[tuple[bool, list[_Member]]]:
        """The objects in runs that DuckDB reads itself, and runs to spool; in order, if few."""
        members: list[_Member] = [(each, None) for each in self._json]
        native = set()
        for group in groups:
            layout = group.layout()
            own, differences = layout.schema.root, layouts.differences(layout, schema)
            can_widen = all(_is_exact_cast(change, schema) for change in differences)
            for each in group.objects:
                members.append((each, group))
                if each.path != self._csv:
                    self._sources.note_columns(each.number, own.parts)
                if can_widen:
                    native.add(each.number)

        def is_native(member: _Member) -> bool:
            return member[0].number in native

        members.sort(key=lambda member: member[0].number)
        if sum(1 for _ in groupby(members, is_native)) > _RUNS_MAX:
            members.sort(key=is_native)
        return [(key, list(run)) for key, run in groupby(members, is_native)]

    def _records(self, schema: Schema, fetched: Fetched, group: _Group | None) -> _Sized:
        if group is None:
            records = self._sources.json_records(fetched)
        else:
            records = self._restored(schema, fetched, group.layout())
        yield from self._numbered(fetched, records) if self._sources.partitions else records
        fetched.path.unlink()

    def _numbered(self, fetched: Fetched, records: _Sized) -> _Sized:
        for record, size in records:
            # A Parquet object's columns are known from its layout.
            if fetched.format != "parquet":
                self._sources.note_columns(fetched.number, record)
            yield {OBJECT_NUMBER: fetched.number} | record, size

    def _restored(self, schema: Schema, fetched: Fetched, layout: Layout) -> _Sized:
        most_bytes = min(fetched.path.stat().st_size, BATCH_BYTES)
        with naming(fetched):
            for batch in parquet_files.records_for(schema, self._database, fetched.path, layout):
                yield from zip(batch, repeat(most_bytes // len(batch)))


def no_rows(columns: dict[str, Field]) -> str:
    nulls = (
        f"NULL::{sql_type(each, blanks=True)} AS {quote_name(n)}" for n, each in columns.items()
    )
    return f"SELECT {', '.join(nulls)} WHERE false"


def _batches(records: _Sized) -> Iterator[list[Record]]:
    return ([record for record, _ in batch] for batch in batched(records, itemgetter(1)))


def _file_number(fetched: Fetched) -> str:
    return found[0].lstrip("/") if (found := SINK_OBJECT.search(fetched.key)) else ""


def _is_exact_cast(change: Change, schema: Schema) -> bool:
    """DuckDB rounds on the way from a double, and from a decimal to one."""
    before, after = change.old.storage, change.new.storage
    return (
        change.old.kinds == change.new.kinds == NUMBER
        and change.path[0] not in schema.declared
        and change.old.name.lower() == change.new.name.lower()
        and not {before, after} & {"VARCHAR", "FLOAT"}
        and before != "DOUBLE"
        and not (before.startswith("DECIMAL") and after == "DOUBLE")
    )


def _with_blank_column(field: Field) -> Field:
    if field.kinds or field.is_unused:
        return field
    if field.members is None:
        return replace(field, kinds=ARRAY)
    is_struct = field.members and field.element is None
    return replace(field, kinds=OBJECT) if is_struct else Field(ANY, field.name)
