"""Reads an Iceberg table as its specification says, with plain Avro and Parquet readers.

A table's files never change, so each is read once. That makes it cheap to judge every commit.
"""

import json
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import NamedTuple

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

DATA, POSITION_DELETES = 0, 1
_DELETED = 2  # the status of an entry


class File(NamedTuple):
    path: str
    content: int
    partition: tuple
    sequence: int
    records: int
    size_bytes: int


class Reader:
    def __init__(self):
        self.manifests, self._entries, self.stored = map(cache, (_manifests, _entries, _stored))

    def files(self, snapshot):
        listed = self.manifests(snapshot["manifest-list"]) if snapshot else []
        return [each for manifest in listed for each in self._entries(*manifest)]

    def named(self, location, metadata):
        """Every file that the metadata at that location needs."""
        found = {location, *(each["metadata-file"] for each in metadata.get("metadata-log", ()))}
        lists = [each["manifest-list"] for each in metadata.get("snapshots", ())]
        manifests = {each for path in lists for each in self.manifests(path)}
        files = (each.path for manifest in manifests for each in self._entries(*manifest))
        return found | {*lists, *(path for path, _ in manifests), *files}

    def rows_by_file(self, metadata):
        """The live rows of each current data file, without their nulls."""
        files = self.files(current_snapshot(metadata))
        [schema] = (
            s for s in metadata["schemas"] if s["schema-id"] == metadata["current-schema-id"]
        )
        found = {}
        for data in (each for each in files if each.content == DATA):
            deletes = (
                tuple(row.values())
                for each in files
                if each.content == POSITION_DELETES
                if each.partition == data.partition and each.sequence >= data.sequence
                for row in self.stored(each.path)
            )
            gone = {position for path, position in deletes if path == data.path}
            rows = enumerate(self.stored(data.path))
            found[data] = [timed(_projected(row, schema)) for n, row in rows if n not in gone]
        return found


def metadata_at(location):
    assert Path(location).exists(), f"a live file has been deleted: {location}"
    return json.loads(Path(location).read_bytes())


def current_snapshot(metadata):
    wanted = metadata.get("current-snapshot-id")
    return next((s for s in metadata.get("snapshots", ()) if s["snapshot-id"] == wanted), None)


def exact(value):
    """With each double as the decimal that it is written as."""
    if isinstance(value, dict):
        return {name: exact(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(exact, value))
    return Decimal(repr(value)) if isinstance(value, float) else value


def timed(row):
    """A node's table has another name for its time."""
    return {"_time" if name == "_run_time" else name: each for name, each in row.items()}


def _avro(path):
    assert Path(path).exists(), f"a live file has been deleted: {path}"
    with Path(path).open("rb") as file:
        return list(fastavro.reader(file))


def _manifests(path):
    return [(each["manifest_path"], each["sequence_number"]) for each in _avro(path)]


def _entries(path, sequence):
    return [
        File(
            file["file_path"],
            file["content"],
            tuple(file["partition"].values()),
            entry["sequence_number"] or sequence,
            file["record_count"],
            file["file_size_in_bytes"],
        )
        for entry in _avro(path)
        if entry["status"] != _DELETED
        for file in [entry["data_file"]]
    ]


def _stored(path):
    """Its rows, with each field under its id."""
    table = pq.ParquetFile(path).read(use_threads=False)
    return [_by_id(row, pa.struct(table.schema)) for row in table.to_pylist()]


def _by_id(value, of):
    if isinstance(value, dict):
        return {_id(each): _by_id(value[each.name], each.type) for each in of}
    if isinstance(value, list):
        return [{_id(of.value_field): _by_id(each, of.value_type)} for each in value]
    return exact(value)


def _id(field):
    return int(field.metadata[b"PARQUET:field_id"])


def _projected(value, of):
    if value is None or isinstance(of, str):
        return value
    if of["type"] == "list":
        return [_projected(each.get(of["element-id"]), of["element"]) for each in value]
    members = (
        (each["name"], _projected(value.get(each["id"]), each["type"])) for each in of["fields"]
    )
    return {name: each for name, each in members if each is not None}
