"""Says what a view holds and downloads it, for nodes and for `tidegate query`.

DuckDB sees only local files, so it needs no extension and no credentials of its own.
"""

import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from tidegate.errors import TidegateError
from tidegate.events.type_hints import Tree
from tidegate.lake.iceberg.merges import packed
from tidegate.lake.iceberg.scans import Copies
from tidegate.lake.iceberg.views import TABLE_FILE, TableView
from tidegate.lake.periods import Period
from tidegate.lake.schema.fields import SCHEMA_FILE, Schema, pack
from tidegate.project.values import MB
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import schemas
from tidegate.workflows.nodes import lake
from tidegate.workflows.nodes.keys import PART_NAME
from tidegate.workflows.nodes.lake import Readable

# botocore keeps ten connections.
_DOWNLOADS_AT_ONCE = 10
_DOWNLOADS_BETWEEN_CHECKS = 100


class View(NamedTuple):
    name: str
    objects: list[Readable]
    columns: dict[str, str]
    schema: Schema | None = None  # as a sink has stored it
    seeds: Sequence[Tree] = ()
    table: TableView | None = None

    @property
    def size_bytes(self) -> int:
        return sum(each.size_bytes for each in self.objects)


def sink_view(rt: Runtime, name: str, sink: str, objects: list[Readable]) -> View:
    """The view `name` of some of a sink's objects."""
    seeds = schemas.seeds_of(rt, (each.seeds for each in objects))
    return View(name, objects, rt.project.sink(sink).columns, schemas.load(rt, sink), seeds)


def table_view(rt: Runtime, name: str, table: str, spans: list[Period] | None = None) -> View:
    """The view `name` of a table as it is now, or of its rows whose times are in `spans`."""
    from tidegate.tables.reads import open_table, view_of
    from tidegate.tables.table import place_of

    found, schema = open_table(rt, table), lake.schema_of_table(rt, table)
    if found is None:
        return View(name, [], {}, schema)
    files, view = view_of(found, spans)
    objects = [Readable(*place_of(each.location), each.size_bytes, "parquet") for each in files]
    return View(name, objects, {}, schema, table=view)


def room_in(folder: Path) -> int:
    """The other half of the disk is for converting and for spilling."""
    return shutil.disk_usage(folder).free // 2


def split(view: View, room_bytes: int) -> list[View]:
    """Parts that each fit, in order. CSV has none, since it is typed as it is converted."""
    if view.size_bytes <= room_bytes or any(o.format in ("csv", "tsv") for o in view.objects):
        return [view]
    # The node's own code may use the disk meanwhile.
    part_bytes, objects = room_bytes // 2, view.objects
    if not view.table:
        # A result's further parts stay with its first, which says whether they are old.
        results = [list(alike) for _, alike in groupby(objects, _result_of)]
        groups = packed(results, lambda each: sum(o.size_bytes for o in each), part_bytes)
        return [view._replace(objects=list(chain(*each))) for each in groups]
    locations, deletes = view.table.copies
    parts = []
    for data in packed(locations, lambda number: objects[number].size_bytes, part_bytes):
        own = [objects[number] for number in (*data, *deletes)]
        copies = Copies(dict(enumerate(locations[n] for n in data)), [*range(len(data), len(own))])
        parts.append(view._replace(objects=own, table=replace(view.table, copies=copies)))
    return parts


def _result_of(found: Readable) -> str:
    directory, _, name = found.key.rpartition("/")
    return directory if PART_NAME.fullmatch(name) else found.key


def fetch(
    rt: Runtime,
    view: View,
    folder: Path,
    *,
    machine: str,
    too_large: str,
    check: Callable[[], object] = lambda: None,
) -> dict[str, Any]:
    """Downloads the objects to a new folder, and returns the arguments of `Views.create`.

    `too_large` is the fix for a view that does not fit on the disk. `check` may raise to stop.
    """
    shutil.rmtree(folder, ignore_errors=True)  # of a try that found an object gone
    folder.mkdir()
    room_bytes = room_in(folder)
    if view.size_bytes > room_bytes:
        raise TidegateError(
            f"view {view.name} is {view.size_bytes // MB}MB, and {machine} has room for "
            f"{room_bytes // MB}MB; {too_large}"
        )
    _download(rt, view.objects, folder, check)
    if view.schema:
        (folder / SCHEMA_FILE).write_bytes(pack(view.schema))
    if view.table:
        (folder / TABLE_FILE).write_bytes(msgspec.msgpack.encode(view.table))
    files = [(n, each.key, each.format, each.partitions) for n, each in enumerate(view.objects)]
    return {
        "name": view.name,
        "columns": view.columns,
        "seeds": view.seeds,
        "files": files,
        "folder": str(folder),
    }


def _download(
    rt: Runtime, objects: list[Readable], folder: Path, check: Callable[[], object]
) -> None:
    """A copy is named by its number alone, so that DuckDB finds no glob or partition in it."""
    buckets = {name: rt.objects.bucket(name) for name in {each.bucket for each in objects}}

    def download(number: int) -> None:
        each = objects[number]
        bucket = rt.objects.state if each.private_key else buckets[each.bucket]
        bucket.download(each.private_key or each.key, folder / str(number))

    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        fetch_all = map if rt.is_local else pool.map
        for first in range(0, len(objects), _DOWNLOADS_BETWEEN_CHECKS):
            check()
            list(fetch_all(download, range(len(objects))[first:][:_DOWNLOADS_BETWEEN_CHECKS]))
