"""Bytes that an item refers to: within the item when few, else in an object of their own."""

from collections.abc import Collection, Iterable

import msgspec

from tidegate.backends.ports import Bucket, ObjectInfo
from tidegate.times import DAY_MS

# About where a table write stops being cheaper than an object write.
INLINE_MAX_BYTES = 4 * 1024

WORK_PREFIX = ".tmp/"

# No writer lives this long, so a work file of this age that nothing names will never be named.
STRAY_AFTER_MS = DAY_MS


class Blob(msgspec.Struct, frozen=True, array_like=True):
    key: str = ""
    inline: bytes = b""


def stow(bucket: Bucket, key: str, data: bytes) -> Blob:
    """`key` must be new. A crash just after leaves a stray object, which a sweep removes."""
    if len(data) <= INLINE_MAX_BYTES:
        return Blob(inline=data)
    bucket.put(key, data)
    return Blob(key)


def fetch(bucket: Bucket, blob: Blob, start: int = 0, length: int | None = None) -> bytes:
    return bucket.get(blob.key, start, length) if blob.key else blob.inline[start:][:length]


def discard(bucket: Bucket, blobs: Iterable[Blob]) -> None:
    if keys := [blob.key for blob in blobs if blob.key]:
        bucket.delete(keys)


def strays(listed: Iterable[ObjectInfo], named: Collection[str], now_ms: int) -> list[str]:
    return [
        info.key
        for info in listed
        if info.key not in named and info.modified_ms <= now_ms - STRAY_AFTER_MS
    ]
