"""Another tool's commits, made with pyiceberg and pyarrow. Only its swap uses our port."""

import os
from concurrent.futures import Executor, Future
from pathlib import Path
from unittest.mock import patch
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import ArrowScan, parquet_file_to_data_file, schema_to_pyarrow
from pyiceberg.table import ALWAYS_TRUE, CommitTableResponse, StaticTable, Table
from pyiceberg.table.update import AddSnapshotUpdate, update_table_metadata
from pyiceberg.types import StringType
from pyiceberg.utils.concurrent import ExecutorFactory

from tests.simulation.tables.world import TABLE
from tidegate.backends.ports import Listing


class _OneThread(Executor):
    def submit(self, call, *arguments):
        (future := Future()).set_result(call(*arguments))
        return future


class _Catalog(NoopCatalog):
    """pyiceberg reads the wall clock, so its times are replaced with the simulated one."""

    def __init__(self, rt, random):
        super().__init__("simulated")
        self._rt, self._random = rt, random

    def commit_table(self, table, requirements, updates):
        now_ms, entry = self._rt.now_ms(), self._rt.catalog.get(TABLE)
        updates = [
            AddSnapshotUpdate(snapshot=each.snapshot.model_copy(update={"timestamp_ms": now_ms}))
            if isinstance(each, AddSnapshotUpdate)
            else each
            for each in updates
        ]
        metadata = update_table_metadata(table.metadata, updates, False, table.metadata_location)
        metadata = metadata.model_copy(update={"last_updated_ms": now_ms})
        path = f"{metadata.location}/metadata/00000-{self._random.getrandbits(64):x}.metadata.json"
        Path(path).write_text(metadata.model_dump_json())
        self._rt.catalog.put(TABLE, Listing(metadata.location, path, []), entry)
        return CommitTableResponse(metadata=metadata, metadata_location=path)


class OtherTool:
    def __init__(self, rt, random, model, watcher):
        """`rt` has no faults."""
        self._rt, self._random, self._model, self._watcher = rt, random, model, watcher
        self.moves = [self.append, self.delete, self.rewrite, self.tag, self.add_column, self.note]

    def commit(self):
        """Returns the name of what it did, if the table has rows."""
        if not self._watcher.rows:
            return None
        table = opened_by_other_tool(self._rt, self._random)
        move, known = self._random.choice(self.moves), set(Path(table.location()).glob("*/*"))
        before = set(self._watcher.rows)
        # Its names and ids must be the same when a seed is replayed.
        with (
            patch("uuid.uuid4", lambda: UUID(int=self._random.getrandbits(128), version=4)),
            patch.object(ExecutorFactory, "get_or_create", _OneThread),
        ):
            move(table)
        for path in set(Path(table.location()).glob("*/*")) - known:
            os.utime(path, ns=(self._rt.now_ms() * 1_000_000,) * 2)
        self._watcher.on_foreign_commit(table.metadata_location)
        self._model.deleted |= before - self._watcher.rows.keys()
        for n in self._watcher.rows.keys() - before:
            self._model.on_added(self._watcher.rows[n])
        return move.__name__

    def append(self, table):
        """A row of its own, with a key of its own, at the time of one of ours."""
        n, schema = -1 - len(self._model.added), schema_to_pyarrow(table.schema())
        row = {name: "theirs" for name in schema.names if name.startswith("extra")}
        row |= {"n": n, table.schema().find_column_name(1): self._some_row()["_time"]}
        if "k" in schema.names:
            row["k"] = pa.scalar(n).cast(pa.string()).cast(schema.field("k").type).as_py()
        replace_files(table, [], pa.Table.from_pylist([row], schema))

    def delete(self, table):
        """By copy on write."""
        n = self._some_row()["n"]
        [path] = (f.path for f, rows in self._watcher.files.items() if n in (r["n"] for r in rows))
        tasks = [each for each in table.scan().plan_files() if each.file.file_path == path]
        replace_files(table, tasks, rows_of(table, tasks).filter(pc.field("n") != n))

    def rewrite(self, table):
        """One partition's files, which may be of two periods, become one."""
        tasks = sorted(table.scan().plan_files(), key=lambda each: each.file.file_path)
        partition = self._random.choice(tasks).file.partition
        tasks = [each for each in tasks if each.file.partition == partition]
        replace_files(table, tasks, rows_of(table, tasks))

    def tag(self, table):
        snapshot = self._random.choice(table.snapshots())
        table.manage_snapshots().create_tag(snapshot.snapshot_id, self._name("tag")).commit()

    def add_column(self, table):
        table.update_schema().add_column(self._name("extra"), StringType()).commit()

    def note(self, table):
        table.transaction().set_properties({self._name("note"): "theirs"}).commit_transaction()

    def _name(self, start):
        return f"{start}{self._random.getrandbits(32)}"

    def _some_row(self):
        return self._watcher.rows[self._random.choice(sorted(self._watcher.rows))]


def opened_by_other_tool(rt, random):
    location = rt.catalog.get(TABLE).metadata_location
    found = StaticTable.from_metadata(location)
    return Table(("other", TABLE), found.metadata, location, found.io, _Catalog(rt, random))


def rows_of(table, tasks):
    return ArrowScan(table.metadata, table.io, table.schema(), ALWAYS_TRUE).to_table(tasks)


def replace_files(table, tasks, rows):
    """With one file of these rows, which are of one partition."""
    with table.transaction() as transaction:
        update = transaction.update_snapshot()
        with update.overwrite() if tasks else update.fast_append() as snapshot:
            for each in tasks:
                snapshot.delete_data_file(each.file)
            if len(rows):
                path = f"{table.location()}/data/{snapshot.commit_uuid}.parquet"
                rows = rows.cast(schema_to_pyarrow(table.schema()))
                pq.write_table(rows, path, store_decimal_as_integer=True)
                snapshot.append_data_file(parquet_file_to_data_file(table.io, table.metadata, path))
