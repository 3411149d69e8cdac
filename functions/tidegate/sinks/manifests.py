"""The committer that writes a JSON manifest for each sealed period."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from tidegate.backends.ports import ConflictError
from tidegate.lake.paths import MANIFEST_PREFIX
from tidegate.lake.periods import Period
from tidegate.runtime.invocation import Runtime
from tidegate.sinks.state import Published, period_sort


class Manifests(NamedTuple):
    rt: Runtime
    sink: str

    def commit_files(self, files: Mapping[int, Published]) -> None:
        """Readers find a file by listing its directory, so there is nothing to record."""

    def commit_period(self, period: Period, revision: int, files: Sequence[Published]) -> None:
        """A frozen writer may resume with an old revision, so a manifest only moves forward."""
        objects = [{"key": f.key, "records": f.records, "bytes": f.size_bytes} for f in files]
        records = sum(file.records for file in files)
        data = msgspec.json.encode({"revision": revision, "records": records, "objects": objects})
        data += b"\n"
        # A sink that has been removed keeps its manifests with its newest file.
        owner = self.rt.project.sinks.get(self.sink) or (files[-1] if files else None)
        bucket = self.rt.objects.bucket(owner.bucket if owner else None)
        key = f"{MANIFEST_PREFIX}{self.sink}/{period_sort(period)}.json"
        # A crash after either write leaves the manifest ahead of the table; the retry finds it.
        if bucket.create(key, [data]):
            return
        current = bucket.head(key)
        if current and msgspec.json.decode(bucket.get(key))["revision"] >= revision:
            return
        if not (current and bucket.replace(key, data, current.etag)):
            raise ConflictError(f"{key} was changed by another writer")
