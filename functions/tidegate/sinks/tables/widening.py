"""Gives a table the types of its sink's next schema, in one commit.

Iceberg cannot change a `long` to a `double`, so the column is dropped and added again, and each
file that has it is replaced. The new files are written a step at a time, and noted in the state.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import msgspec

from tidegate.backends import stored
from tidegate.backends.ports import TRANSACTION_MAX_WRITES, Delete
from tidegate.lake import parquet_files
from tidegate.lake.columns import MISFIT, quote_name, quote_text
from tidegate.lake.iceberg.columns import LIST, Column, Columns, each_column, only
from tidegate.lake.iceberg.evolution import evolved
from tidegate.lake.iceberg.fields import wanted_by
from tidegate.lake.iceberg.files import File, Partition
from tidegate.lake.iceberg.scans import PATCHES, POSITION
from tidegate.lake.periods import FOREVER
from tidegate.lake.schema.fields import Schema
from tidegate.lake.spool import Spool
from tidegate.sinks import state
from tidegate.sinks.state import Steps, Writer
from tidegate.sinks.tables import destination, rows
from tidegate.sinks.unreadable import UnreadableError, reading
from tidegate.tables import commits
from tidegate.tables.commits import Change
from tidegate.tables.table import DataFile, Table
from tidegate.tables.workspace import Workspace, workspace

# The id of the last plan that was committed.
_WIDENED = "tidegate.widened"

# Each is the file that replaces one old one, or none if all of its rows are deleted.
_REPLACEMENTS = state.Collection("replacement", list[File])


class TableWidening:
    def __init__(self, writer: Writer, plan_id: str, old: Schema, new: Schema, since: int) -> None:
        self._writer, self._id, self._old, self._new, self._since = writer, plan_id, old, new, since
        self.in_hand: File | None = None  # the file that an error is about

    def steps(self) -> Steps:
        """Raises `UnreadableError` or `ColumnMisfitError`, and then the table is unchanged."""
        writer, rt = self._writer, self._writer.rt
        done = {each.key.sort: each.value for each in _REPLACEMENTS.query(rt, writer.sink)}
        # Another tool may add or replace files meanwhile, and then those are written too.
        while (table := destination.last_table(writer)) and not self._is_done(table):
            columns, files = self._survey(table)
            for name, data in files.items():
                if name not in done:
                    yield
                    done[name] = self._rewrite(table, columns, data)
                    writer.commit(stored.put(_REPLACEMENTS.key(writer.sink, name), done[name]))
            yield
            with destination.alerting(writer):
                switch = partial(self._switch, done)
                writer.table = commits.commit(table, writer.memory_bytes, switch)
        writer.state.upkeep.touch(FOREVER, rt.now_ms(), rt.project.retention.snapshots_ms)
        self.forget()

    def forget(self) -> None:
        """Files that the table did not take are left for the sweep."""
        writer, limit = self._writer, TRANSACTION_MAX_WRITES // 2
        while noted := list(_REPLACEMENTS.query(writer.rt, writer.sink, limit=limit)):
            writer.commit(*(Delete(each.key) for each in noted))

    def _is_done(self, table: Table) -> bool:
        return table.metadata.properties.get(_WIDENED) == self._id

    def _survey(self, table: Table) -> tuple[Columns, dict[str, DataFile]]:
        """The next columns, and the files to replace, each by a name for what it would become."""
        columns, last_id = table.metadata.columns, table.metadata.last_column_id
        new = evolved(columns, wanted_by(self._new), last_id, exactly=True).columns
        # A column that another tool has widened gets a new id too, and any file may have it.
        is_altered = evolved(columns, wanted_by(self._old), last_id, exactly=True).retyped
        digest = hashlib.sha256(msgspec.json.encode([self._id, new])).digest()

        def name_of(data: DataFile) -> str:
            locations = msgspec.json.encode(sorted(each.location for each in data.entries))
            return hashlib.sha256(digest + locations).hexdigest()[:32]

        wanted = (f for f in table.files() if is_altered or f.file.number >= self._since)
        return new, {name_of(each): each for each in wanted}

    def _rewrite(self, table: Table, columns: Columns, data: DataFile) -> list[File]:
        self.in_hand = data.file
        own = destination.conformed(self._writer, table, self._old).own
        # The time, and what other tools have added, are copied as they are.
        taken = {each.id for each in each_column(own) if not each.parts}
        others = only(table.metadata.columns, {each.id for each in each_column(columns)} - taken)
        with workspace(table, self._writer.memory_bytes) as work:
            spool = Spool(self._new, work.folder)
            require_fit = parquet_files.rounding_check(self._old, self._new)
            with reading(), work.scan([data]) as scan:
                for batch in rows.stored_records(work, scan, self._old, own):
                    records = [record for _, record in batch]
                    require_fit(records)
                    try:
                        spool.add(records, [position for position, _ in batch])
                    except MISFIT:
                        # The type was chosen for the values that the sink has seen.
                        why = "another tool has stored a value there that this type would round"
                        raise UnreadableError(why) from None
                if not spool.usage.rows:
                    return []
                query, converted = rows.spooled(spool, columns)
                sides = {"converted": converted, "copied": others}
                ids = {each.id for each in each_column((*converted, *others))}
                written = only((*columns, PATCHES), ids)
                picked = (f"{sql} AS {quote_name(name)}" for name, sql in _united(written, sides))
                query = f"""SELECT {", ".join(picked)} FROM ({query}) AS converted
                    JOIN ({scan.rows(others, placed=True)}) AS copied USING ({POSITION})"""
                key = destination.key_ids(table, columns)
                files = work.write(query, written, Partition(0, ()), data.file.number, key)
            work.upload()
        return files

    def _switch(self, done: dict[str, list[File]], work: Workspace) -> Change | None:
        if self._is_done(work.table):
            return None
        columns, files = self._survey(work.table)
        if not files.keys() <= done.keys():
            return None
        # Once this has passed, any writer would commit the same files to this version.
        self._writer.commit()
        added = [
            msgspec.structs.replace(each, partition=old.file.partition)
            for name, old in files.items()
            for each in done[name]
        ]
        removed = [each.entry for each in files.values()]
        return Change(added, removed, columns, {_WIDENED: self._id}, keeps_rows=True)


def _united(columns: Columns, sides: dict[str, Columns]) -> Iterator[tuple[str, str]]:
    """The name and the SQL of each column. `sides` are rows or structs, by their own SQL."""
    holders: dict[int, dict[str, Column]] = defaultdict(dict)
    for side, members in sides.items():
        for each in members:
            holders[each.id][f"{side}.{quote_name(each.name)}"] = each
    return ((each.name, _value_of(each, holders[each.id])) for each in columns)


def _value_of(column: Column, holders: dict[str, Column]) -> str:
    """Where another tool has added a member to a struct, each of two values holds a part."""
    first, *rest = holders
    if not rest:
        return first
    if column.kind == LIST:
        index = f"index{column.id}"
        items = {f"{value}[{index}]": each.parts[0] for value, each in holders.items()}
        item = _value_of(column.parts[0], items)
        return f"list_transform({first}, lambda item{column.id}, {index}: {item})"
    members = _united(column.parts, {f"({value})": each.parts for value, each in holders.items()})
    listed = ", ".join(f"{quote_text(name)}: {sql}" for name, sql in members)
    return f"CASE WHEN {first} IS NOT NULL THEN {{{listed}}} END"


def file_sizes(writer: Writer) -> Iterator[tuple[int, int]]:
    """The number and the size of each file of the sink's table."""
    if table := destination.last_table(writer):
        yield from ((each.file.number, each.size_bytes) for each in table.files())
