"""A batch's source records, to and from the compressed bytes that the archive keeps."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tidegate.backends import stored
from tidegate.events import exact_json
from tidegate.events.batches import RecordBatch
from tidegate.events.columns import as_values
from tidegate.events.record import Record
from tidegate.journal import failures
from tidegate.lake.codecs import CODECS


class Lists(msgspec.Struct, array_like=True):
    """As in a record batch. Where a record is frozen, all but its id are null."""

    ids: list[str]
    frozen: dict[int, bytes]
    payload_field: str | None
    data: bytes  # JSON, which keeps each number's digits
    subjects: list[Any]
    times_ms: list[int | None]
    payloads: list[bytes | None]
    partitions: list[str | None]
    positions: list[int | None]


def pack(batch: RecordBatch, in_place: Mapping[int, Record]) -> bytes:
    """`in_place` has, by row, what is to be kept instead of a record."""
    whole = batch.records | dict(in_place)
    data, lists = batch.data, list[list[Any]]()
    lists += (batch.subjects, batch.times_ms, batch.payloads, batch.partitions, batch.positions)
    if whole:
        data, *lists = (
            [None if row in whole else value for row, value in enumerate(each)]
            for each in (as_values(data), *lists)
        )
    frozen = {row: failures.freeze(record) for row, record in whole.items()}
    encoded = Lists(batch.ids, frozen, batch.payload_field, exact_json.encode(data), *lists)
    return CODECS["zstd"].compress(stored.encode(encoded))


def decompressed(packed: bytes) -> bytes:
    import zstandard

    return zstandard.decompress(packed)


def peek(packed: bytes) -> Lists:
    """It parses no JSON."""
    return stored.decode(decompressed(packed), Lists)


def unpack(packed: bytes) -> RecordBatch:
    found = peek(packed)
    batch = RecordBatch(
        found.ids,
        found.subjects,
        found.times_ms,
        exact_json.loads(found.data),
        found.payload_field,
        found.payloads,
        found.partitions,
        found.positions,
    )
    if thawed := {row: failures.thaw(each) for row, each in found.frozen.items()}:
        for row, record in thawed.items():
            record.id = found.ids[row]  # which may have gained an epoch
        batch.put(thawed)
    return batch
