"""Where parcels wait for the drainer: those of unordered sources, and those that await `dedupe`.

Writers do not contend here, as they would on the journal's head.
"""

import heapq
import time
from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec

from tidegate.backends import blobs, stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import Bucket, Due, Key, Put, Wake
from tidegate.backends.stored import Stored
from tidegate.pipes import journal
from tidegate.pipes.parcels import Parcel, total
from tidegate.runtime import Runtime
from tidegate.work import TICK_MS

# Each takes 1,000 KB of writes a second. More may be added later, but none removed.
SHARDS = 4

_PRIVATE = "inbox/"


class Letter(msgspec.Struct, frozen=True):
    counts: dict[str, int]
    size_bytes: int
    lane_bytes: int  # what the names of its lanes add to an entry
    dedupe_window_ms: int
    blob: Blob


class Drained(msgspec.Struct, frozen=True):
    """The letters in the drainer's last commit, which may not have been deleted yet."""

    keys: list[Key] = []
    blobs: list[str] = []


def enclose(rt: Runtime, pipe: str, parcels: Sequence[Parcel]) -> Letter:
    data = stored.encode(list(parcels))
    # A failure holds its record unmasked, so it must not pass through the lake.
    is_private = any(parcel.failures for parcel in parcels)
    key = (private_prefix(pipe) if is_private else journal.blob_prefix(pipe)) + rt.unique_name()
    return Letter(
        total(*(parcel.counts for parcel in parcels)),
        len(data),
        sum(len(lane) + 4 for p in parcels for lanes in p.items.values() for lane in lanes),
        min((parcel.dedupe_window_ms for parcel in parcels if parcel.dedupe_key), default=0),
        blobs.stow(_bucket_of(rt, key), key, data),
    )


def private_prefix(pipe: str) -> str:
    """Where the state bucket has the blobs of letters that hold failures."""
    return f"{_PRIVATE}{pipe}/"


def delete_blobs(rt: Runtime, keys: Sequence[str]) -> None:
    for _, alike in groupby(sorted(keys), lambda key: key.startswith(_PRIVATE)):
        group = list(alike)
        _bucket_of(rt, group[0]).delete(group)


def _bucket_of(rt: Runtime, key: str) -> Bucket:
    return rt.objects.state if key.startswith(_PRIVATE) else rt.objects.bucket()


def post(rt: Runtime, pipe: str, letter: Letter, ordered_ms: int | None = None) -> Put:
    """The write that posts a letter. Ordered letters share a shard, and sort by `ordered_ms`."""
    now_ms = rt.now_ms()
    shard = 0 if ordered_ms else rt.random.randrange(SHARDS)
    # The counter keeps the order of one machine's letters while a local clock stands still.
    sort = f"{ordered_ms or now_ms:013d}#{time.monotonic_ns():020d}#{rt.unique_name()}"
    due = Due(now_ms + TICK_MS, Wake("inbox", pipe))
    return stored.put(Key(_shard(pipe, shard), sort), letter, due=due)


def letters(rt: Runtime, pipe: str, limit: int | None = None) -> Iterator[Stored[Letter]]:
    """Oldest first. Each shard is read from its start, since a letter may be posted late."""
    shards = [
        stored.load_all(rt.table, _shard(pipe, shard), Letter, limit=limit)
        for shard in range(SHARDS)
    ]
    return heapq.merge(*shards, key=lambda letter: letter.key.sort)


def open_letter(rt: Runtime, letter: Letter) -> list[Parcel]:
    return stored.decode(blobs.fetch(_bucket_of(rt, letter.blob.key), letter.blob), list[Parcel])


def posted_ms(letter: Stored[Letter]) -> int:
    return int(letter.key.sort.partition("#")[0])


def holds_any_from(rt: Runtime, pipe: str, time_ms: int | None = None) -> bool:
    """Whether a letter is here that was posted at or before that time, or at all."""
    oldest = next(letters(rt, pipe, limit=1), None)
    return oldest is not None and (time_ms is None or posted_ms(oldest) <= time_ms)


def read_drained(rt: Runtime, pipe: str) -> Stored[Drained]:
    return stored.load_or(rt.table, Key(f"drained#{pipe}"), Drained())


def _shard(pipe: str, shard: int) -> str:
    return f"inbox#{pipe}#{shard}"
