"""Manifests and manifest lists, to and from bytes, by pyiceberg's Avro readers and writers."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from io import BytesIO
from typing import Any, cast

import msgspec
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    read_manifest_list,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record

from tidegate.errors import TidegateError
from tidegate.lake.iceberg import bounds
from tidegate.lake.iceberg.files import File, Partition, partition_number
from tidegate.lake.iceberg.metadata import FORMAT_VERSION, OWN_SPEC, Metadata
from tidegate.lake.periods import Period, Unit

Manifest = ManifestFile


class Entry:
    """A file in a snapshot."""

    def __init__(self, raw: ManifestEntry, manifest: Manifest) -> None:
        self.raw, self.manifest = raw, manifest
        self.location = raw.data_file.file_path
        self.sequence = raw.sequence_number or 0
        self.is_added = raw.status == ManifestEntryStatus.ADDED

    @cached_property
    def file(self) -> File:
        data = self.raw.data_file
        if data.content == DataFileContent.EQUALITY_DELETES or data.file_format != "PARQUET":
            raise TidegateError(
                f"another tool has added {self.location}, which holds equality deletes or is not "
                "Parquet; compact the table with that tool"
            )
        values = tuple(data.partition[n] for n in range(len(data.partition)))
        return File(
            self.location,
            data.record_count,
            data.file_size_in_bytes,
            Partition(self.manifest.partition_spec_id, values),
            value_counts=data.value_counts or {},
            null_counts=data.null_value_counts or {},
            nan_counts=data.nan_value_counts or {},
            lower_bounds=data.lower_bounds or {},
            upper_bounds=data.upper_bounds or {},
            holds_deletes=data.content != DataFileContent.DATA,
        )


class _InMemory(BytesIO):
    """What pyiceberg needs of a `FileIO`, and of its files."""

    location = ""

    def new_input(self, *_: object, **__: object) -> Any:
        return self

    open = create = new_input

    def close(self) -> None:
        """Its bytes are taken afterwards."""

    def __len__(self) -> int:
        return len(self.getvalue())


class _DeleteManifestWriter(ManifestWriterV2):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}


def read_list(data: bytes) -> list[Manifest]:
    return list(read_manifest_list(cast(Any, _InMemory(data))))


def read_entries(manifest: Manifest, data: bytes) -> list[Entry]:
    """The live ones."""
    found = manifest.fetch_manifest_entry(cast(Any, _InMemory(data)))
    return [Entry(each, manifest) for each in found]


def live_files(manifest: Manifest) -> int:
    counts = (manifest.added_files_count, manifest.existing_files_count)
    return sum(1 if each is None else each for each in counts)


def holds_deletes(manifest: Manifest) -> bool:
    return manifest.content == ManifestContent.DELETES


def may_overlap(manifest: Manifest, unit: Unit, span: Period) -> bool:
    if manifest.partition_spec_id != OWN_SPEC or not manifest.partitions:
        return True
    [summary] = manifest.partitions
    lower, upper = (bounds.decoded("int", b) for b in (summary.lower_bound, summary.upper_bound))
    first, last = partition_number(unit, span.start_ms), partition_number(unit, span.end_ms - 1)
    return lower is None or upper is None or (lower <= last and first <= upper)


def write_manifest(
    metadata: Metadata,
    snapshot_id: int,
    location: str,
    added: Sequence[File] = (),
    kept: Sequence[Entry] = (),
    removed: Sequence[Entry] = (),
) -> tuple[Manifest, bytes]:
    """The files have one partition spec, and are all data or all deletes."""
    first = added[0] if added else (kept or removed)[0].file
    schema = _schema(msgspec.json.encode(metadata.schema))
    spec = PartitionSpec.model_validate(metadata.specs[first.partition.spec])
    output = _InMemory()
    output.location = location
    kind = _DeleteManifestWriter if first.holds_deletes else ManifestWriterV2
    with kind(spec, schema, cast(Any, output), snapshot_id, "deflate") as writer:
        for file in added:
            writer.add(ManifestEntry.from_args(data_file=_data_file(file)))
        for entry in kept:
            writer.existing(entry.raw)
        for entry in removed:
            writer.delete(entry.raw)
    return writer.to_manifest_file(), output.getvalue()


def write_list(metadata: Metadata, snapshot_id: int, manifests: Iterable[Manifest]) -> bytes:
    """For the snapshot that follows the metadata's current one."""
    output, parent = _InMemory(), (metadata.current or {}).get("snapshot-id")
    sequence = metadata.json["last-sequence-number"] + 1
    with write_manifest_list(
        cast(Any, FORMAT_VERSION), cast(Any, output), snapshot_id, parent, sequence, "deflate"
    ) as writer:
        if listed := list(manifests):
            writer.add_manifests(listed)
    return output.getvalue()


@lru_cache(maxsize=8)
def _schema(text: bytes) -> Schema:
    return Schema.model_validate_json(text)


def _data_file(file: File) -> DataFile:
    return DataFile.from_args(
        content=DataFileContent.POSITION_DELETES if file.holds_deletes else DataFileContent.DATA,
        file_path=file.location,
        file_format=FileFormat.PARQUET,
        partition=Record(*file.partition.values),
        record_count=file.rows,
        file_size_in_bytes=file.size_bytes,
        value_counts=file.value_counts,
        null_value_counts=file.null_counts,
        nan_value_counts=file.nan_counts,
        lower_bounds=file.lower_bounds,
        upper_bounds=file.upper_bounds,
    )
