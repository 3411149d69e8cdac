"""Compression whose members can be joined end to end, so that publishing is concatenation."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import IO, NamedTuple

from tidegate.project.sinks import Compression

_SNAPPY_BLOCK_BYTES = 64 * 1024
_READ_BYTES = 1024 * 1024
# A byte can stand for 32KB.
_ZSTD_READ_BYTES = 2048
_LENGTHS = struct.Struct(">II")

# Each library is imported on first use: a function loads only the one that its sinks name.


def _gzip(data: bytes) -> bytes:
    from isal import isal_zlib

    return isal_zlib.compress(data, 2, wbits=31)


def _gunzip(file: IO[bytes]) -> Iterator[bytes]:
    from isal import igzip

    return _chunks(igzip.open(file))  # type: ignore[no-untyped-call]


def _zstd(data: bytes) -> bytes:
    import zstandard

    return zstandard.compress(data, 1)


def _unzstd(file: IO[bytes]) -> Iterator[bytes]:
    import zstandard

    # Its `stream_reader` takes a file that is cut short for a whole one.
    decompressor, frame = zstandard.ZstdDecompressor(), None
    while packed := file.read(_ZSTD_READ_BYTES):
        while packed:
            frame = frame or decompressor.decompressobj()
            if data := frame.decompress(packed):
                yield data
            packed, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError("the last frame has no end")


def _snappy(data: bytes) -> bytes:
    """Hadoop's framing: each block's length, its compressed length, then raw Snappy."""
    import cramjam

    framed = bytearray()
    for start in range(0, len(data), _SNAPPY_BLOCK_BYTES):
        block = data[start : start + _SNAPPY_BLOCK_BYTES]
        packed = bytes(cramjam.snappy.compress_raw(block))
        framed += _LENGTHS.pack(len(block), len(packed)) + packed
    return bytes(framed)


def _unsnappy(file: IO[bytes]) -> Iterator[bytes]:
    import cramjam

    while lengths := file.read(_LENGTHS.size):
        yield bytes(cramjam.snappy.decompress_raw(file.read(_LENGTHS.unpack(lengths)[1])))


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_READ_BYTES), b"")


class Codec(NamedTuple):
    suffix: str
    compress: Callable[[bytes], bytes]
    read: Callable[[IO[bytes]], Iterator[bytes]]

    def decompress(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Any number of members, cut anywhere, in bounded memory."""
        return self.read(io.BufferedReader(_ChunkFile(iter(chunks))))


CODECS: dict[Compression, Codec] = {
    "none": Codec("", bytes, _chunks),
    "gzip": Codec(".gz", _gzip, _gunzip),
    "snappy": Codec(".snappy", _snappy, _unsnappy),
    "zstd": Codec(".zst", _zstd, _unzstd),
}


class _ChunkFile(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._unread = self._unread or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size] = self._unread[:size]
        self._unread = self._unread[size:]
        return size
