"""Reads the fields that a binlog's events are made of."""

import struct
import zlib

import zstandard

# What bytes raise that are not what they claim to be.
MALFORMED = (ValueError, LookupError, TypeError, struct.error, zlib.error, zstandard.ZstdError)

_PACKED_SIZES = {252: 2, 253: 3, 254: 8}


class Cursor:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data = data
        self.at = at

    def has_more(self) -> bool:
        return self.at < len(self.data)

    def take(self, size: int) -> bytes:
        start, self.at = self.at, self.at + size
        if self.at > len(self.data):
            raise ValueError("the event ends within a field")
        return self.data[start : self.at]

    def rest(self) -> bytes:
        return self.take(len(self.data) - self.at)

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def bitmap(self, bits: int) -> int:
        return self.number((bits + 7) // 8) & ((1 << bits) - 1)

    def packed(self) -> int:
        """The protocol's length-encoded integer."""
        first = self.number(1)
        return self.number(_PACKED_SIZES[first]) if first in _PACKED_SIZES else first

    def string(self) -> bytes:
        return self.take(self.packed())


def inflate(data: bytes) -> bytes:
    """MariaDB's compression. The first byte has the size of a length, and a bit for raw deflate."""
    window = -zlib.MAX_WBITS if data[0] & 8 else zlib.MAX_WBITS
    return zlib.decompress(data[1 + (data[0] & 7) :], window)
