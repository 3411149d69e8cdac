"""Finds a value in every file of a folder, however it is packed, with none of our code."""

import base64
import io
import re
import sqlite3
import struct
import subprocess
import zlib
from contextlib import closing, suppress
from pathlib import Path

import cramjam
import fastavro
import msgspec
import pyarrow.parquet
import zstandard

_DEPTH_MAX = 8
_SNAPPY_LENGTHS = re.compile(rb"(?s)\x00(?=(?!\x00{3})[\x00\x01]..\x00(?!\x00{3})[\x00\x01]..)")
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{16,}={0,2}")


def places_of(value, folder):
    """The files whose names or contents hold it, and SQLite's items as `item PARTITION SORT`."""
    needle, found = value.encode() if isinstance(value, str) else value, []
    for path in sorted(Path(folder).rglob("*")):
        name = path.relative_to(folder).as_posix()
        if needle in name.encode() or (path.is_file() and _file_holds(path, needle)):
            found.append(name)
        if path.suffix == ".sqlite":
            found += items_with(needle, path)
    return found


def items_with(needle, path):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        rows = database.execute("select * from items").fetchall()
    return [f"item {row[0]} {row[1]}" for row in rows if holds(row, needle)]


def _file_holds(path, needle):
    if ".sqlite" not in path.name:
        return holds(path.read_bytes(), needle)
    # Closing a file of SQLite's would drop this process's locks on it.
    data = subprocess.run(["cat", path], capture_output=True, check=True).stdout
    return needle in data or holds(_frames(data), needle)


def holds(value, needle, depth=_DEPTH_MAX):
    """Whether the bytes are in a value, or in anything that it unpacks to."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return any(holds(each, needle, depth) for each in value)
    data = value if isinstance(value, bytes) else str(value).encode()
    if needle in data:
        return True
    if not depth or len(data) < 12:
        return False
    for unpack in (_frames, _snappy, _parquet, _avro, _msgpack, _base64):
        with suppress(Exception):
            if holds(unpack(data), needle, depth - 1):
                return True
    return False


def _frames(data):
    """Of gzip and zstd, wherever they start."""
    found = []
    for start in re.finditer(rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd", data):
        is_gzip = start[0].startswith(b"\x1f")
        reader = zlib.decompressobj(31) if is_gzip else zstandard.ZstdDecompressor().decompressobj()
        with suppress(zlib.error, zstandard.ZstdError):
            found.append(reader.decompress(memoryview(data)[start.start() :]))
    return found


def _snappy(data):
    """Hadoop's framing, wherever a block of it starts."""
    found = []
    for start in _SNAPPY_LENGTHS.finditer(data):
        at = start.start() + 8
        size, packed = struct.unpack(">II", data[at - 8 : at])
        block = data[at : at + packed]
        with suppress(cramjam.DecompressionError):
            if size and packed and cramjam.snappy.decompress_raw_len(block) == size:
                found.append(bytes(cramjam.snappy.decompress_raw(block)))
    return found


def _parquet(data):
    if not data.startswith(b"PAR1"):
        return []
    file = pyarrow.parquet.ParquetFile(io.BytesIO(data))
    return [file.read().to_pylist(), file.metadata.metadata]


def _avro(data):
    return list(fastavro.reader(io.BytesIO(data))) if data.startswith(b"Obj\x01") else []


def _msgpack(data):
    """After a byte of format version."""
    return msgspec.msgpack.decode(data[1:]) if data[0] == 1 else []


def _base64(data):
    return [base64.b64decode(each) for each in _BASE64.findall(data) if not len(each) % 4]
