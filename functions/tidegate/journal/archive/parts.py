"""The archive's files. Each part holds the batches of a run of journal entries.

Intake puts a batch into its entry's blob, so archiving costs it no call. `packer` later moves many
entries' batches into one part.
"""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from tidegate.backends import blobs, stored
from tidegate.backends.blobs import Blob
from tidegate.backends.ports import Check, Key
from tidegate.backends.stored import Stored
from tidegate.journal import log
from tidegate.journal.archive import records
from tidegate.journal.archive.history import Archived, History, Revival
from tidegate.lake.codecs import CODECS
from tidegate.runtime.invocation import Runtime


class Segment(msgspec.Struct, array_like=True):
    """What a journal entry holds for the archive."""

    batches: list[Archived]
    revivals: list[Revival]


class State(msgspec.Struct):
    packed_seq: int = 0  # the entries up to this are in parts, or have expired
    packed_ms: int = 0
    keep_ms: int = 0  # the pipe's last `archive`, which still holds once that is taken out
    expired_ms: int = 0  # the latest intake that has been removed


class Part(msgspec.Struct, frozen=True):
    last_seq: int
    first_ms: int  # of its batches' intake
    last_ms: int
    items: int
    histories: Blob
    records: Blob
    revived_seq: int = 0  # its histories have the revivals of the entries up to this


def prefix(pipe: str) -> str:
    return f"archive/{pipe}/"


def read_state(rt: Runtime, pipe: str) -> Stored[State]:
    return stored.load_or(rt.table, Key(f"archived#{pipe}"), State())


def part_key(pipe: str, last_seq: int) -> Key:
    return Key(f"archive#{pipe}", f"{last_seq:016d}")


def parts(
    rt: Runtime, pipe: str, after_seq: int = 0, *, reverse: bool = False, limit: int | None = None
) -> Iterator[Stored[Part]]:
    """Those with an entry after that one."""
    partition, after = part_key(pipe, after_seq)
    return stored.load_all(rt.table, partition, Part, after=after, reverse=reverse, limit=limit)


def read_histories(rt: Runtime, part: Part) -> list[History]:
    return stored.decode(
        records.decompressed(blobs.fetch(rt.objects.state, part.histories)), list[History]
    )


def read_records(rt: Runtime, part: Part) -> list[bytes]:
    """One for each history."""
    return stored.decode(blobs.fetch(rt.objects.state, part.records), list[bytes])


def read_segment(rt: Runtime, seq: int, entry: log.Entry) -> Segment:
    """Of an entry that is not in a part yet."""
    if not entry.archive:
        return Segment([], [])
    return numbered(stored.decode(log.read_range(rt, entry, entry.archive), Segment), seq)


def numbered(segment: Segment, seq: int) -> Segment:
    batches = [Archived(replace(history, seq=seq), each) for history, each in segment.batches]
    return Segment(batches, [replace(each, seq=seq) for each in segment.revivals])


def stow_histories(rt: Runtime, pipe: str, histories: Sequence[History]) -> Blob:
    return _stow(rt, pipe, CODECS["zstd"].compress(stored.encode(histories)))


def stow_records(rt: Runtime, pipe: str, packed: Sequence[bytes]) -> Blob:
    return _stow(rt, pipe, stored.encode(packed))


def amend(rt: Runtime, state: Stored[State], old: Stored[Part], new: Part) -> None:
    """`state` must have been read before the new blobs were stowed; see `packer.sweep`."""
    # A crash just after this leaves the blobs that it replaced, for the sweep.
    rt.table.write(stored.swap(old, new), Check(state.key, state.version))
    gone = {old.value.histories, old.value.records} - {new.histories, new.records}
    blobs.discard(rt.objects.state, gone)


def _stow(rt: Runtime, pipe: str, data: bytes) -> Blob:
    return blobs.stow(rt.objects.state, prefix(pipe) + rt.unique_name(), data)
