"""The JSON manifest of each sealed period.

A manifest is written before the writer records that step. So a write may be repeated after a
crash, and a writer that was frozen may make an old one after newer ones.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from tidegate.backends.ports import Bucket, ConflictError
from tidegate.lake.paths import MANIFEST_PREFIX
from tidegate.lake.periods import Period
from tidegate.runtime.invocation import Runtime
from tidegate.sinks import catalog
from tidegate.sinks.state import OBJECTS, Published, period_sort


class Contents(NamedTuple):
    """What a period holds."""

    records: int
    files: int
    where: dict[str, Any]  # its objects, or its table's snapshot
    bucket: str | None  # where the manifest goes, once the sink has been removed


def of_objects(files: Sequence[Published]) -> Contents:
    objects = [{"key": f.key, "records": f.records, "bytes": f.size_bytes} for f in files]
    records = sum(file.records for file in files)
    return Contents(records, len(files), {"objects": objects}, files[-1].bucket if files else None)


def commit(rt: Runtime, sink: str, period: Period, revision: int, contents: Contents) -> None:
    """A manifest only moves forward."""
    data = _encoded(revision, contents)
    bucket, key = _place(rt, sink, period_sort(period), contents)
    # A crash after either write leaves the manifest ahead of the table; the retry finds it.
    if bucket.create(key, [data]):
        return
    current = bucket.head(key)
    if current and msgspec.json.decode(bucket.get(key))["revision"] >= revision:
        return
    if not (current and bucket.replace(key, data, current.etag)):
        raise ConflictError(f"{key} was changed by another writer")


def amend(rt: Runtime, sink: str, period_id: str) -> None:
    """A rewrite has changed the period's objects, but not its rows. It may not be sealed yet."""
    listed = OBJECTS.values(rt, sink, prefix=f"{period_id}#", reverse=True, limit=1)
    bucket, key = _place(rt, sink, period_id, of_objects(listed))
    if not (current := bucket.head(key)):
        return
    revision = msgspec.json.decode(bucket.get(key))["revision"]
    # Read after the etag, so that a frozen writer cannot put back what it read long ago.
    files = catalog.shown(rt, sink, catalog.writer_state(rt, sink), f"{period_id}#")
    data = _encoded(revision, of_objects([each for each in files if each.revision <= revision]))
    if not bucket.replace(key, data, current.etag):
        raise ConflictError(f"{key} was changed by another writer")


def _place(rt: Runtime, sink: str, period_id: str, contents: Contents) -> tuple[Bucket, str]:
    bucket = rt.objects.bucket((rt.project.sinks.get(sink) or contents).bucket)
    return bucket, f"{MANIFEST_PREFIX}{sink}/{period_id}.json"


def _encoded(revision: int, contents: Contents) -> bytes:
    manifest = {"revision": revision, "records": contents.records, **contents.where}
    return msgspec.json.encode(manifest) + b"\n"
