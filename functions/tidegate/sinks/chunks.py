"""Keeps a draft's chunks few and well compressed, however small its pieces are."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from tidegate.sinks.codecs import Codec
from tidegate.sinks.state import Chunk

# A member with less than this compresses badly on its own.
TINY_RAW_BYTES = 32 * 1024
# A chunk of this size is never copied again, so the largest object has about 1,000.
SETTLED_BYTES = 1024 * 1024


class Part(NamedTuple):
    data: bytes
    raw_bytes: int


def parts_to_absorb(chunks: Sequence[Chunk], new_bytes: int) -> int:
    """How many of the last chunks to rewrite with the new bytes.

    As in a binary counter, sizes at least double towards the front, so a byte is copied only
    a logarithmic number of times.
    """
    for count, chunk in enumerate(reversed(chunks)):
        is_near = chunk.size_bytes <= 2 * new_bytes and chunk.size_bytes < SETTLED_BYTES
        if not is_near and chunk.raw_bytes >= TINY_RAW_BYTES:
            return count
        new_bytes += chunk.size_bytes
    return len(chunks)


def rejoin(parts: Sequence[Part], codec: Codec) -> bytes:
    """The parts end to end, with each stretch of tiny ones compressed afresh as one member."""
    members: list[bytes] = []
    for is_tiny, stretch in groupby(parts, key=lambda part: part.raw_bytes < TINY_RAW_BYTES):
        datas = [part.data for part in stretch]
        if is_tiny and len(datas) > 1:
            datas = [codec.compress(b"".join(codec.decompress([b"".join(datas)])))]
        members += datas
    return b"".join(members)
