"""Gives all of a view's objects one schema, so that no answer depends on how they were cut.

DuckDB reads the Parquet objects that it can widen exactly. JSON, and every other object, goes
through a spool, by the rules that a sink writes with.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tidegate.lake import parquet_files
from tidegate.lake.columns import quote_name
from tidegate.lake.jsonl import BATCH_BYTES, batched
from tidegate.lake.parquet_files import Layout, observe_values
from tidegate.lake.paths import SINK_OBJECT
from tidegate.lake.schema.admission import Inference
from tidegate.lake.schema.declarations import declare, list_field
from tidegate.lake.schema.fields import (
    ANY,
    ARRAY,
    FIELDS_MAX,
    NUMBER,
    OBJECT,
    UNUSED,
    Change,
    Field,
    Schema,
    changes,
    columns_of,
    mapped,
    sql_type,
    with_members,
)
from tidegate.lake.schema.inference import Record, join_all, join_schemas
from tidegate.lake.spool import Spool
from tidegate.lake.views.scans import scan
from tidegate.lake.views.sources import OBJECT_NUMBER, Fetched, Sources, naming

# Each run is a query of its own, with every column.
_RUNS_MAX = 4

_Sized = Iterator[tuple[Record, int]]  # records, each with about its size in bytes
_Spellings = dict[str, tuple[str, "_Spellings"]]  # by lower-case name: a key, and those within it
_Alike = tuple[list[Fetched], Layout]


class _Group(NamedTuple):
    """Parquet objects with one layout. A sink's are unpacked at each use, to bound memory."""

    objects: list[Fetched]
    layout: Callable[[], Layout]


_Member = tuple[Fetched, _Group | None]  # an object of JSON has no group


def union_of(sources: Sources, schema: Schema) -> str | None:
    """A query of every row, or None if no object has a column."""
    return _Union(sources, schema).query()


class _Union:
    def __init__(self, sources: Sources, schema: Schema) -> None:
        self._sources, self._database = sources, sources.database
        if sources.partitions:
            schema = declare(schema, schema.declared | {OBJECT_NUMBER: "integer"})
        self._inference = Inference(schema)
        found = sources.by_format()
        self._json, self._parquet = found["json"], found["parquet"]
        self._csv = sources.csv_as_parquet(found["csv"])
        if self._csv:
            self._parquet.append(Fetched(-1, self._csv, found["csv"][0].key, "parquet", {}))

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
            queries += [spool.query(columns, blanks=True)] if spool.rows else []
        return " UNION ALL ".join(queries) or (no_rows(columns) if self._parquet else None)

    def _infer(self) -> list[_Group]:
        by_path = {each.path: each for each in self._parquet}
        stored = parquet_files.stored_schemas(self._database, list(by_path))
        alike: dict[bytes, list[Fetched]] = {}
        for path in filter(stored.__contains__, by_path):
            alike.setdefault(stored[path], []).append(by_path[path])
        groups = [_Group(v, partial(parquet_files.stored_layout, k)) for k, v in alike.items()]
        self._join(group.layout().schema for group in groups)
        # Keys get their names in the order in which a sink published them.
        in_order = sorted(self._json, key=_file_number)
        for batch in _batches(chain.from_iterable(map(self._sources.json_records, in_order))):
            self._inference.take(batch)
        return groups + self._infer_typed([o for o in self._parquet if o.path not in stored])

    def _infer_typed(self, objects: list[Fetched]) -> list[_Group]:
        """Their types are joined, but for the columns in which they disagree: those are read."""
        found = list(self._layouts(objects))
        old = [each for each in found if each[1].origin != "other"]
        others = [each for each in found if each[1].origin == "other"]
        typed = [Schema(layout.schema.root) for _, layout in found]
        before = self._inference.schema

        def changed_keys(after: Schema) -> set[str]:
            keys = {change.path[0] for each in [before, *typed] for change in changes(each, after)}
            return keys - before.declared.keys()

        trial = join_schemas(before, join_all(typed))
        doubtful = changed_keys(trial) | {key for _, layout in found for key in _vague_keys(layout)}
        if before.rest or trial.root.size > FIELDS_MAX:
            # Only their records show which of a sink's keys have room.
            doubtful |= {
                key for _, layout in old for key in layout.schema.root.parts
            } - before.root.parts.keys()
        doubtful -= before.declared.keys()
        self._take_old(old, doubtful)
        has_rest = any(layout.schema.rest for _, layout in old)
        # What one object has in its rest may disagree with another's column.
        if has_rest and (more := changed_keys(self._inference.schema) - doubtful):
            self._inference.schema = before
            self._take_old(old, doubtful := doubtful | more)
        self._take_others(others, doubtful)
        return [_Group(alike, partial(Layout, *layout)) for alike, layout in found]

    def _take_old(self, found: list[_Alike], doubtful: set[str]) -> None:
        """One after another, as the writer adopts them, so that keys get the same names."""
        inference, begun = self._inference, set[int]()
        in_order = sorted(
            (o.number, o.path, n) for n, (alike, _) in enumerate(found) for o in alike
        )
        for index, run in groupby(in_order, itemgetter(2)):
            layout = found[index][1]
            if index not in begun:
                begun.add(index)
                root = layout.schema.root
                named = parquet_files.with_names_of(inference.schema, root)
                sure = _only(root, root.parts.keys() - doubtful)
                inference.schema = join_schemas(named, Schema(sure))
            self._observe([path for _, path, _ in run], layout, doubtful)

    def _take_others(self, found: list[_Alike], doubtful: set[str]) -> None:
        roots = [layout.schema.root for _, layout in found]
        self._join(Schema(_emptied(each, doubtful)) for each in roots)
        for alike, layout in found:
            self._observe([each.path for each in alike], layout, doubtful)
        # Where there was no value to read, the types are all that there is.
        observed = self._inference.schema.root
        self._join(Schema(_unfilled(_only(each, doubtful), observed)) for each in roots)

    def _observe(self, paths: list[Path], layout: Layout, keys: set[str]) -> None:
        read = replace(layout.schema, root=_only(layout.schema.root, keys))
        if read.root.members or read.rest:
            observe_values(self._inference, self._database, paths, Layout(read, layout.origin))

    def _layouts(self, objects: list[Fetched]) -> Iterator[_Alike]:
        spellings: _Spellings = {}
        _respelled(self._inference.schema.root, spellings)
        for of_sink in (True, False):
            by_path = {o.path: o for o in objects if bool(SINK_OBJECT.search(o.key)) == of_sink}
            for paths in parquet_files.by_types(self._database, list(by_path)):
                layout = parquet_files.typed_layout(self._database, paths[0], of_sink=of_sink)
                root = _respelled(layout.schema.root, spellings)
                # A sink's names stand for keys, which differ by case. Other names are SQL's.
                layout = layout if of_sink else layout._replace(schema=Schema(root))
                yield [by_path[path] for path in paths], layout

    def _join(self, others: Iterable[Schema]) -> None:
        self._inference.schema = join_schemas(self._inference.schema, join_all(others))

    def _runs(self, schema: Schema, groups: list[_Group]) -> list[tuple[bool, list[_Member]]]:
        """The objects in runs that DuckDB reads itself, and runs to spool; in order, if few."""
        members: list[_Member] = [(each, None) for each in self._json]
        native = set()
        for group in groups:
            layout = group.layout()
            own, differences = layout.schema.root, parquet_files.differences(layout, schema)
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
        if self._sources.partitions:
            records = (({OBJECT_NUMBER: fetched.number} | each, size) for each, size in records)
        yield from records
        fetched.path.unlink()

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


def _vague_keys(layout: Layout) -> Iterator[str]:
    """The columns whose types say less than their values do."""
    for key, column in layout.schema.root.parts.items():
        has_json = layout.origin != "other" and parquet_files.has_json(column)
        if has_json or parquet_files.has_null_type(column):
            yield key


def _only(root: Field, keys: set[str]) -> Field:
    return with_members(UNUSED, {key: each for key, each in root.parts.items() if key in keys})


def _emptied(root: Field, keys: set[str]) -> Field:
    """Those members keep only their names, and so their places in the order."""
    members = {k: parquet_files.untyped(m) if k in keys else m for k, m in root.parts.items()}
    return with_members(UNUSED, members)


def _unfilled(typed: Field, observed: Field) -> Field:
    """The parts of `typed` for which `observed` has no type."""
    if typed.kinds and not observed.kinds:
        return typed
    if typed.kinds == observed.kinds == ARRAY:
        return list_field(_unfilled(typed.element or UNUSED, observed.element or UNUSED))
    if typed.members is None or observed.members is None:
        return UNUSED
    known = observed.members
    return with_members(
        UNUSED, {k: _unfilled(m, known[k]) for k, m in typed.members.items() if k in known}
    )


def _respelled(field: Field, spellings: _Spellings) -> Field:
    """Gives each column the key of the first one that had its name, in any letter case."""
    if field.element is not None:
        field = replace(field, element=_respelled(field.element, spellings))
    if field.members is None:
        return field
    members: dict[str, Field] = {}
    for key, each in field.members.items():
        first, within = spellings.setdefault(each.name.lower(), (key, {}))
        members[key if first in members else first] = _respelled(each, within)
    return replace(field, members=members)


def _with_blank_column(field: Field) -> Field:
    if field.kinds or field.is_unused:
        return field
    if field.members is None:
        return replace(field, kinds=ARRAY)
    is_struct = field.members and field.element is None
    return replace(field, kinds=OBJECT) if is_struct else Field(ANY, field.name)
