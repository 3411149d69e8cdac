"""The committer that writes a JSON manifest for each sealed period."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from tidegate.backends.ports import Bucket, ConflictError
from tidegate.lake.paths import MANIFEST_PREFIX
from tidegate.lake.periods import Period
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.state import OBJECTS, Published, period_sort


class Manifests(NamedTuple):
    rt: Runtime
    sink: str

    def commit_files(self, files: Mapping[int, Published]) -> None:
        """Readers find a file by listing its directory, so there is nothing to record."""

    def commit_period(self, period: Period, revision: int, files: Sequence[Published]) -> None:
        """A frozen writer may resume with an old revision, so a manifest only moves forward."""
        data = _encoded(revision, files)
        bucket, key = self._place(period_sort(period), files)
        # A crash after either write leaves the manifest ahead of the table; the retry finds it.
        if bucket.create(key, [data]):
            return
        current = bucket.head(key)
        if current and msgspec.json.decode(bucket.get(key))["revision"] >= revision:
            return
        if not (current and bucket.replace(key, data, current.etag)):
            raise ConflictError(f"{key} was changed by another writer")

    def amend_period(self, period_id: str) -> None:
        listed = OBJECTS.values(self.rt, self.sink, prefix=f"{period_id}#", reverse=True, limit=1)
        bucket, key = self._place(period_id, listed)
        if not (current := bucket.head(key)):
            return
        revision = msgspec.json.decode(bucket.get(key))["revision"]
        # Read after the etag, so that a frozen writer cannot put back what it read long ago.
        files = OBJECTS.values(self.rt, self.sink, prefix=f"{period_id}#")
        data = _encoded(revision, [each for each in files if each.revision <= revision])
        if not bucket.replace(key, data, current.etag):
            raise ConflictError(f"{key} was changed by another writer")

    def _place(self, period_id: str, files: Sequence[Published]) -> tuple[Bucket, str]:
        # A sink that has been removed keeps its manifests with its newest file.
        owner = self.rt.project.sinks.get(self.sink) or (files[-1] if files else None)
        bucket = self.rt.objects.bucket(owner.bucket if owner else None)
        return bucket, f"{MANIFEST_PREFIX}{self.sink}/{period_id}.json"


def _encoded(revision: int, files: Sequence[Published]) -> bytes:
    objects = [{"key": f.key, "records": f.records, "bytes": f.size_bytes} for f in files]
    records = sum(file.records for file in files)
    return (
        msgspec.json.encode({"revision": revision, "records": records, "objects": objects}) + b"\n"
    )
