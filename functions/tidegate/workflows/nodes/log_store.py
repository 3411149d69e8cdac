"""Stores an attempt's log in chunks, while it runs and with its result, and reads it back.

Each start or poll that prints something writes one part of the log. A chunk's key has the part's
number and the offset at which the chunk ends, so a reader can ask for just what is new. Chunks may
overlap, as after a write that only seemed to fail, and the reader goes by their offsets.
"""

import zlib
from contextlib import suppress
from typing import NamedTuple

from tidegate.backends import stored
from tidegate.backends.ports import Key, Put
from tidegate.errors import UnavailableError
from tidegate.runtime.invocation import Runtime
from tidegate.workflows.nodes.log import HEAD_BYTES, TAIL_BYTES, LogEnds

_CHUNK_BYTES = 256 * 1024
# Past the limit, a flush adds this much on average, so the bill does not grow with the output.
_FLUSH_BYTES = 64 * 1024


class Position(NamedTuple):
    """How far a log has been read."""

    part: int
    offset: int


START = Position(0, 0)


class LogWriter:
    """Writes one part of the log of the attempt that has this record."""

    def __init__(self, rt: Runtime, record: Key, part: int) -> None:
        self._rt = rt
        self._record = record
        self._part = part
        self._flushed_bytes = 0
        self._allowed_bytes = TAIL_BYTES
        self._tail_ends: set[int] = set()  # of the chunks past the head that may be in the table

    def flush(self, log: LogEnds) -> None:
        """Stores what is new. If it fails, the next flush or the result takes that along."""
        self._allowed_bytes = min(self._allowed_bytes + _FLUSH_BYTES, TAIL_BYTES)
        start = max(self._flushed_bytes, log.tail_offset, log.size_bytes - self._allowed_bytes)
        if chunks := self._chunks(log, start):
            self._tail_ends.update(end for end in chunks if end > HEAD_BYTES)
            self._rt.table.write(*chunks.values())
            self._flushed_bytes = log.size_bytes
            self._allowed_bytes -= log.size_bytes - start
            self._delete({end for end in self._tail_ends if end <= log.tail_offset})

    def last_writes(self, log: LogEnds) -> list[Put]:
        """The rest, to be written with the record. Call `clean_up` after that."""
        if log.tail_offset <= HEAD_BYTES:
            self._tail_ends.clear()
            return list(self._chunks(log, max(self._flushed_bytes, log.tail_offset)).values())
        # Flushes may have left holes in the tail, so it is written afresh.
        chunks = self._chunks(log, log.tail_offset)
        self._tail_ends -= chunks.keys()
        return list(chunks.values())

    def clean_up(self) -> None:
        """Deletes the chunks that `last_writes` replaced. Any that stay expire with the rest."""
        with suppress(UnavailableError):
            self._delete(set(self._tail_ends))

    def _chunks(self, log: LogEnds, tail_start: int) -> dict[int, Put]:
        """By their ends: the rest of the head, and the tail from that offset."""
        expires_ms = self._rt.now_ms() + self._rt.project.retention.logs_ms
        spans = (
            (self._flushed_bytes, log.head[self._flushed_bytes :]),
            (tail_start, log.tail[tail_start - log.tail_offset :]),
        )
        chunks = {}
        for offset, data in spans:
            for at in range(0, len(data), _CHUNK_BYTES):
                chunk = data[at : at + _CHUNK_BYTES]
                end, value = offset + at + len(chunk), (expires_ms, zlib.compress(chunk, 1))
                chunks[end] = stored.put(self._key(end), value, expires_ms=expires_ms)
        return chunks

    def _delete(self, ends: set[int]) -> None:
        if ends:
            self._rt.table.delete_many([self._key(end) for end in sorted(ends)])
            self._tail_ends -= ends

    def _key(self, end: int) -> Key:
        return Key(self._record.partition, _sort_key(self._record, Position(self._part, end)))


def read_log(rt: Runtime, record: Key, after: Position = START) -> tuple[str, Position]:
    """The log from a position on, with a line for each gap, and the position that follows it."""
    prefix, chunks = _prefix(record), []
    bounds = {"prefix": prefix, "after": None if after == START else _sort_key(record, after)}
    for item in stored.load_all(rt.table, record.partition, tuple[int, bytes], **bounds):
        expires_ms, packed = item.value
        # The table removes an expired item only some time later.
        if expires_ms > rt.now_ms():
            data = zlib.decompress(packed)
            # Release 0.1 wrote no offset: each of its chunks is a whole part.
            part, _, end = item.key.sort.removeprefix(prefix).partition("#")
            chunks.append((Position(int(part), int(end or len(data)) - len(data)), data))
    text, position = bytearray(), after
    for start, data in sorted(chunks):
        offset = position.offset if start.part == position.part else 0
        if start.offset > offset:
            text += b"\n[%d bytes of the log are left out here]\n" % (start.offset - offset)
        text += data[max(0, offset - start.offset) :]
        position = Position(start.part, max(offset, start.offset + len(data)))
    return text.decode(errors="replace"), position


def _sort_key(record: Key, end: Position) -> str:
    return f"{_prefix(record)}{end.part:09d}#{end.offset:015d}"


def _prefix(record: Key) -> str:
    return f"log#{record.sort.removeprefix('record#')}#"
