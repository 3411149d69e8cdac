"""Where batches wait for the drainer: those of unordered sources, and those that await `dedupe`.

Writers do not contend here, as they would on the journal's head.
"""

import heapq
import time
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from tidegate.backends import blobs, stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import Due, Expect, Key, Put, Task
from tidegate.backends.stored import Stored
from tidegate.journal import log
from tidegate.journal.prepared import PreparedBatch, total
from tidegate.lake.codecs import CODECS
from tidegate.runtime.invocation import Runtime
from tidegate.runtime.tasks import TICK_MS

# Each takes 1,000 KB of writes a second. More may be added later, but none removed.
SHARDS = 4

# An item is billed by the KB, to write and again to delete, so one that may fit in fewer, or may
# need no object, is compressed. Its key and its other fields leave about this much of the first.
_WRITE_UNIT_ROOM_BYTES = 768
_COMPRESSED_MAX_BYTES = 64 * 1024
# A release that does not know this reads its first byte as a newer format, and waits.
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# An earlier release knows nothing of a batch's keys or of key files, and would let repeats pass.
# It reads this first byte as a newer format, and waits.
_HAS_KEYS = b"\xff"


class InboxItem(msgspec.Struct, frozen=True, rename={"partition_bytes": "lane_bytes"}):
    counts: dict[str, int]
    size_bytes: int
    partition_bytes: int  # what the names of its partitions add to an entry
    dedupe_window_ms: int  # only an earlier release reads it
    blob: Blob


class Drained(msgspec.Struct, frozen=True):
    """The items in the drainer's last commit, which may not have been deleted yet."""

    keys: list[Key] = []
    blobs: list[str] = []
    # The latest time at which an earlier release may have claimed a key in its own way: 0 if none
    # ever drained this pipe, and None if one wrote this item, since it does not know the field.
    older_ms: int | None = None
    has_keys: bool = False  # whether any commit has had keys for `dedupe`


def enclose(rt: Runtime, pipe: str, batches: Sequence[PreparedBatch]) -> InboxItem:
    data = stored.encode(list(batches))
    is_small = _WRITE_UNIT_ROOM_BYTES < len(data) <= _COMPRESSED_MAX_BYTES
    content = CODECS["zstd"].compress(data) if is_small else data
    # Failures and the archive hold records unmasked, so they must not pass through the lake.
    is_private = any(prepared.failures for prepared in batches)
    archived = sum(len(each.records) for prepared in batches for each in prepared.archived)
    mark = _HAS_KEYS * any(prepared.keys for prepared in batches)
    return InboxItem(
        total(*(prepared.counts for prepared in batches)),
        len(data),
        sum(
            len(partition) + 4
            for p in batches
            for partitions in p.items.values()
            for partition in partitions
        ),
        0,
        log.stow(rt, pipe, mark + content, private=is_private, archived=archived),
    )


def post(
    rt: Runtime, pipe: str, item: InboxItem, ordered_ms: int | None = None, *, is_due: bool = True
) -> Put:
    """The write that posts an item. Ordered items share a shard, and sort by `ordered_ms`."""
    now_ms = rt.now_ms()
    shard = 0 if ordered_ms else rt.random.randrange(SHARDS)
    # The counter keeps the order of one machine's items while a local clock stands still.
    sort = f"{ordered_ms or now_ms:013d}#{time.monotonic_ns():020d}#{rt.unique_name()}"
    due = Due(now_ms + TICK_MS, Task("inbox", pipe)) if is_due else None
    return stored.put(Key(_shard(pipe, shard), sort), item, due=due)


def post_counts(rt: Runtime, pipe: str, counts: Mapping[str, int]) -> Put:
    """The write that adds to the pipe's counts, without a race for its head."""
    return post(rt, pipe, enclose(rt, pipe, [PreparedBatch(rt.now_ms(), dict(counts))]))


def items(rt: Runtime, pipe: str, limit: int | None = None) -> Iterator[Stored[InboxItem]]:
    """Oldest first. Each shard is read from its start, since an item may be posted late."""
    shards = [
        stored.load_all(rt.table, _shard(pipe, shard), InboxItem, limit=limit)
        for shard in range(SHARDS)
    ]
    return heapq.merge(*shards, key=lambda item: item.key.sort)


def open_item(rt: Runtime, item: InboxItem) -> list[PreparedBatch]:
    data = blobs.fetch(log.bucket_of(rt, item.blob.key), item.blob).removeprefix(_HAS_KEYS)
    if data.startswith(_ZSTD_MAGIC):
        import zstandard

        data = zstandard.decompress(data)  # one small frame, which a stream reads far slower
    return stored.decode(data, list[PreparedBatch])


def posted_ms(item: Stored[InboxItem]) -> int:
    return int(item.key.sort.partition("#")[0])


def holds_any_from(rt: Runtime, pipe: str, time_ms: int | None = None) -> bool:
    """Whether an item is here that was posted at or before that time, or at all."""
    oldest = next(items(rt, pipe, limit=1), None)
    return oldest is not None and (time_ms is None or posted_ms(oldest) <= time_ms)


def read_drained(rt: Runtime, pipe: str) -> Stored[Drained]:
    if item := rt.table.get(key := Key(f"drained#{pipe}")):
        return stored.from_item(item._replace(body=item.body.removeprefix(_HAS_KEYS)), Drained)
    return Stored(key, Drained(older_ms=0), Expect.ABSENT)


def naming(
    rt: Runtime, last: Drained, taken: Sequence[Stored[InboxItem]], *, has_keys: bool = False
) -> Drained:
    """What a commit of these items leaves."""
    return Drained(
        [item.key for item in taken],
        [item.value.blob.key for item in taken if item.value.blob.key],
        # With a margin for another machine's clock.
        rt.now_ms() + TICK_MS if last.older_ms is None else last.older_ms,
        last.has_keys or has_keys,
    )


def swap(drained: Stored[Drained], value: Drained) -> Put:
    return Put(drained.key, _HAS_KEYS * value.has_keys + stored.encode(value), drained.version)


def _shard(pipe: str, shard: int) -> str:
    return f"inbox#{pipe}#{shard}"
