"""Writes and reads objects of JSON lines."""

from collections.abc import Iterable, Iterator

from tidegate.lake.codecs import CODECS
from tidegate.lake.formats import Objects
from tidegate.project.sinks import Compression, Sink


def write(staged: Iterable[bytes], sink: Sink, memory_bytes: int) -> Iterable[bytes]:
    """The lines were staged with the sink's own codec, so they are the object already."""
    return staged


def read(bucket: Objects, key: str, compression: Compression) -> Iterator[bytes]:
    return whole_lines(CODECS[compression].decompress(bucket.stream(key)))


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, in chunks that are not empty and end where a line does."""
    partial: list[bytes] = []
    for chunk in chunks:
        head, line_feed, tail = chunk.rpartition(b"\n")
        if line_feed:
            yield b"".join([*partial, head, line_feed])
            partial.clear()
        partial.append(tail)
    if last := b"".join(partial):
        yield last + b"\n"
