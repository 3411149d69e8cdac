"""Stores the schema of a sink whose format has columns. Only the sink's writer changes it."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec

from tidegate.backends import blobs, snapshots, stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import Key, MissingObjectError, Put
from tidegate.events.type_hints import Tree
from tidegate.lake.schema.fields import Schema, pack, unpack
from tidegate.lake.seeds import Seed, joined
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.state import Writer


class SchemaItem(msgspec.Struct, frozen=True, omit_defaults=True):
    blob: Blob
    # While release 0.1's objects are being read: the catalog's id of the last one done.
    adopted_until: str | None = None
    refused: dict[str, str] = {}  # the declared types that stored values do not fit
    unreadable: str = ""  # the catalog's id of the object that last stopped a widening
    is_unreadable_now: bool = False  # until the records that asked for it have been refused
    behind: list[str] = []  # the ids of objects that a rewrite left, as it could not read them
    adopted_since: int = 0  # the number of the first of release 0.1's files that is to be read
    source: tuple[str, str] = ("", "")  # a keyed table, and the database's table that it follows


def item_of(rt: Runtime, sink: str) -> SchemaItem | None:
    found = stored.load(rt.table, _key(sink), SchemaItem)
    return found.value if found else None


def fetch(rt: Runtime, blob: Blob) -> Schema:
    return unpack(stored.decode(blobs.fetch(rt.objects.state, blob), bytes))


def load(rt: Runtime, sink: str) -> Schema | None:
    """None until the sink has a whole one."""

    def read() -> Schema | None:
        item = item_of(rt, sink)
        return fetch(rt, item.blob) if item and item.adopted_until is None else None

    # The sweep may have taken a blob that was replaced a moment ago.
    with suppress(MissingObjectError):
        return read()
    return read()


def seeds_of(rt: Runtime, hashes_by_file: Iterable[Iterable[str]]) -> list[Tree]:
    return [snapshots.recall(rt.objects, each, Seed).tree for each in joined(hashes_by_file)]


def stow(writer: Writer, schema: Schema) -> Blob:
    """The blobs that it replaces, and those that a crash leaves, are for the sweep."""
    rt = writer.rt
    key = _prefix(writer.sink) + rt.unique_name()
    blob = blobs.stow(rt.objects.state, key, stored.encode(pack(schema)))
    if blob.key:
        writer.sweep_later()
    return blob


def put(sink: str, item: SchemaItem) -> Put:
    return stored.put(_key(sink), item)


def unused_blobs(rt: Runtime, sink: str) -> tuple[list[str], bool]:
    """Those that are old enough to remove, and whether younger ones are left."""
    if not (item := item_of(rt, sink)):
        return [], False
    listed = [each for each in rt.objects.state.list(_prefix(sink)) if each.key != item.blob.key]
    unused = blobs.strays(listed, (), rt.now_ms())
    return unused, len(unused) < len(listed)


def _key(sink: str) -> Key:
    return Key(f"sink#{sink}", "schema")


def _prefix(sink: str) -> str:
    return f"schemas/{sink}/"
