"""Changes a table atomically, by swapping its catalog's pointer.

An attempt that loses to another writer starts again from the table as it then is, and keeps none
of its files. So whatever it decided from the old one cannot be stale.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from uuid import UUID

import msgspec

from tidegate.backends.ports import (
    CatalogColumn,
    CatalogEntry,
    ConflictError,
    Listing,
    MissingObjectError,
    RefusedError,
)
from tidegate.errors import UnavailableError
from tidegate.lake.iceberg.columns import Columns, hive_type
from tidegate.lake.iceberg.files import File
from tidegate.lake.iceberg.manifests import Entry
from tidegate.lake.iceberg.metadata import Metadata, new_metadata
from tidegate.lake.paths import TABLE_PREFIX
from tidegate.lake.periods import Unit
from tidegate.observability import logger
from tidegate.runtime.invocation import Runtime
from tidegate.tables import snapshots
from tidegate.tables.table import OWNER, Table, load_own, object_at, owner_of
from tidegate.tables.workspace import Workspace, workspace

# Each lost race means that another writer has committed.
_ATTEMPTS_MAX = 64
_VERSION = re.compile(r"/([0-9]+)-[^/]*\Z")


@dataclass
class Change:
    added: list[File] = field(default_factory=list)
    # A delete file leaves by itself, with the last data file that it applies to.
    removed: list[Entry] = field(default_factory=list)
    columns: Columns | None = None
    properties: dict[str, str] = field(default_factory=dict)
    keeps_rows: bool = False  # so that readers of the changes between snapshots pass it over
    forgets: bool = False  # every earlier snapshot and metadata file, and what they removed


def create(
    rt: Runtime,
    name: str,
    bucket: str | None,
    time_column: str,
    unit: Unit,
    properties: Mapping[str, str],
) -> Table:
    """An empty table with only its time column, or the one that another writer has just made.

    Its prefix is new, so its sweep never takes the files of a table that once had its name.
    """
    location = rt.objects.bucket(bucket).locate(f"{TABLE_PREFIX}{name}-{rt.unique_name()}")
    uuid = str(UUID(int=rt.random.getrandbits(128), version=4))
    metadata = new_metadata(uuid, location, time_column, unit, rt.now_ms())
    _swap(rt, name, metadata.with_properties({OWNER: owner_of(rt), **properties}), None)
    if not (table := load_own(rt, name)):
        raise UnavailableError(f"table {name} could not be made yet")
    return table


def commit(table: Table, memory_bytes: int, plan: Callable[[Workspace], Change | None]) -> Table:
    """`plan` writes the files of a change, or gives None to leave the table as it is.

    It is called again after a conflict, which may have been its own success.
    """
    rt, name = table.rt, table.name
    for _ in range(_ATTEMPTS_MAX):
        try:
            with workspace(table, memory_bytes) as work:
                if (change := plan(work)) is None:
                    return table
                work.upload()
            metadata = _next_metadata(table, change)
        except MissingObjectError:
            # This version may be so old that its files have been swept.
            if (table := reloaded(stale := table)) is stale:
                raise
            continue
        if location := _swap(rt, name, metadata, table.entry):
            logger.info("Committed to a table", table=name, files=len(change.added))
            return _after(table, metadata, location)
        table = reloaded(table)
    raise UnavailableError(f"table {name} has too many writers at once; have fewer run together")


def reloaded(table: Table) -> Table:
    found = load_own(table.rt, table.name, table)
    if not found or found.metadata.location != table.metadata.location:
        raise UnavailableError(f"table {table.name} was dropped while it was being written")
    return found


def _after(table: Table, metadata: Metadata, location: str) -> Table:
    """The table as it is now, without reading back what was just written."""
    entry = table.rt.catalog.get(table.name)
    if entry and entry.metadata_location == location:
        return Table(table.rt, table.name, entry, metadata, table)
    return reloaded(table)


def _next_metadata(table: Table, change: Change) -> Metadata:
    rt = table.rt
    metadata = table.metadata.following(table.entry.metadata_location, rt.now_ms())
    if change.columns not in (None, table.metadata.columns):
        # Engines could no longer open it, and its old snapshots need the spec as it is.
        for name in metadata.partitioned_without(change.columns or ()):
            raise RefusedError(
                f"another tool has partitioned table {table.name} by {name}, so that column can "
                "neither go nor get a wider type; in Spark, drop the partition field, rewrite all "
                "data and delete files twice, and expire every earlier snapshot with "
                "clean_expired_metadata"
            )
        metadata = metadata.with_columns(change.columns or ())
    if change.added or change.removed or (change.forgets and metadata.current):
        metadata = snapshots.with_next(
            table,
            metadata,
            change.added,
            change.removed,
            keeps_rows=change.keeps_rows,
            forgets=change.forgets,
        )
    metadata = metadata.with_properties(change.properties)
    if change.forgets:
        return metadata.without_history()
    return metadata.without_expired(rt.project.retention.snapshots_ms, rt.now_ms())


def _swap(rt: Runtime, name: str, metadata: Metadata, over: CatalogEntry | None) -> str | None:
    """Returns the new metadata's location, or None after a conflict."""
    found = _VERSION.search(over.metadata_location) if over else None
    version, uuid = int(found[1]) + 1 if found else 0, UUID(int=rt.random.getrandbits(128))
    bucket, prefix = object_at(rt, metadata.location)
    key = f"{prefix}/metadata/{version:05d}-{uuid}.metadata.json"
    bucket.put(key, msgspec.json.encode(metadata.json))
    columns = [CatalogColumn(each.name, hive_type(each), each.id) for each in metadata.columns]
    # An edit of the entry alone, such as its description, is no reason to start again.
    entry = over and rt.catalog.get(name)
    if over and not (entry and entry.metadata_location == over.metadata_location):
        return None
    try:
        # A crash just after this leaves the caller to find its own commit in the table.
        rt.catalog.put(name, Listing(metadata.location, bucket.locate(key), columns), entry)
    except ConflictError:
        return None
    return bucket.locate(key)
