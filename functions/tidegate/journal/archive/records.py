"""A batch's source records, to and from the compressed bytes that the archive keeps."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tidegate.backends import stored
from tidegate.events import exact_json
from tidegate.events.batches import RecordBatch
from tidegate.events.columns import as_values
from tidegate.events.payloads import UTF_8
from tidegate.events.record import Record
from tidegate.journal import failures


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
    positions: list[int | str | None]  # in digits, if too large


def pack(batch: RecordBatch, in_place: Mapping[int, Record]) -> bytes:
    """`in_place` has, by row, what is to be kept instead of a record."""
    odd = {row: each for row, each in batch.records.items() if not _is_plain(each, batch, row)}
    try:
        encoded = _encoded(batch, odd | dict(in_place))
    except (TypeError, ValueError):  # the data of some record is not JSON
        encoded = _encoded(batch, batch.records | dict(in_place))
    return _compressed(encoded)


def _is_plain(record: Record, batch: RecordBatch, row: int) -> bool:
    """Whether the lists hold all of it."""
    return (
        record.payload is batch.payloads[row]
        and record.payload_field == batch.payload_field
        and record.charset == UTF_8
        and not (record.attributes or record.problem or record.unwanted or record.payload_is_data)
        and not (record.opened or record.suffix or record.type_hints)
    )


def _encoded(batch: RecordBatch, whole: Mapping[int, Record]) -> bytes:
    data, lists = batch.data, list[list[Any]]()
    lists += (batch.subjects, batch.times_ms, batch.payloads, batch.partitions, batch.positions)
    if batch.records:
        lists[-1] = [str(n) if n and abs(n) >= 2**63 else n for n in batch.positions]
    if whole:
        data, *lists = (
            [None if row in whole else value for row, value in enumerate(each)]
            for each in (as_values(data), *lists)
        )
    frozen = {row: failures.freeze(record) for row, record in whole.items()}
    text = exact_json.dumps(data)
    return stored.encode(Lists(batch.ids, frozen, batch.payload_field, text, *lists))


def _compressed(data: bytes) -> bytes:
    """This is half of what archiving costs. A table that stays in the cache saves a tenth."""
    import zstandard

    settings = zstandard.ZstdCompressionParameters.from_level(
        1, source_size=len(data), hash_log=12, min_match=7
    )
    return zstandard.ZstdCompressor(compression_params=settings).compress(data)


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
        [int(each) if isinstance(each, str) else each for each in found.positions],
    )
    if thawed := {row: failures.thaw(each) for row, each in found.frozen.items()}:
        for row, record in thawed.items():
            record.id = found.ids[row]  # which may have gained an epoch
        batch.put(thawed)
    return batch
