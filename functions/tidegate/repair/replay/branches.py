"""A table's commits that nobody else sees, since they move a pointer of our own."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from tidegate.backends.ports import (
    Bucket,
    CatalogEntry,
    Listing,
    MissingObjectError,
    ObjectStore,
)
from tidegate.runtime.invocation import Runtime


class Branch:
    """Stands in for the catalog. The caller stores `location` between its steps."""

    def __init__(self, location: str) -> None:
        self.location = location

    def get(self, name: str) -> CatalogEntry | None:
        return CatalogEntry(self.location, self.location) if self.location else None

    def put(self, name: str, listing: Listing, over: CatalogEntry | None) -> None:
        self.location = listing.metadata_location


def with_scratch_objects(rt: Runtime, prefix: str) -> Runtime:
    """What a branch writes then goes under this prefix of the state bucket, and not to the lake."""
    return replace(rt, objects=_ScratchStore(rt.objects, prefix))


class _ScratchStore:
    def __init__(self, objects: ObjectStore, prefix: str) -> None:
        self._objects, self._prefix = objects, prefix

    def bucket(self, name: str | None = None) -> Bucket:
        return self._over(self._objects.bucket(name))

    @property
    def state(self) -> Bucket:
        return self._over(self._objects.state)

    def _over(self, real: Bucket) -> Bucket:
        return cast(Bucket, _ScratchBucket(real, self._objects.state, self._prefix))


class _ScratchBucket:
    """Only what a table's commit uses. Each key that it writes is new, in any bucket."""

    def __init__(self, real: Bucket, scratch: Bucket, prefix: str) -> None:
        self._real, self._scratch, self._prefix = real, scratch, prefix
        self.locate = real.locate

    def put(self, key: str, data: bytes) -> None:
        self._scratch.put(self._prefix + key, data)

    def create(self, key: str, chunks: Iterable[bytes]) -> bool:
        return self._scratch.create(self._prefix + key, chunks)

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        return cast(bytes, self._read("get", key, start, length))

    def download(self, key: str, path: Path) -> None:
        self._read("download", key, path)

    def _read(self, method: str, key: str, *arguments: object) -> Any:
        try:
            return getattr(self._real, method)(key, *arguments)
        except MissingObjectError:
            return getattr(self._scratch, method)(self._prefix + key, *arguments)
