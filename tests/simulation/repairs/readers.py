"""Reads what our views would, with gzip, pyarrow and fastavro. Each file is read once."""

import gzip
import json
from pathlib import Path

import pyarrow.parquet as pq

from tests.lake.drift import parse
from tests.lake.readers import rows_of
from tests.simulation.tables import reader
from tests.support.bench import at
from tidegate.sinks import catalog
from tidegate.times import HOUR_MS


def hour_of(name):
    """Of a directory or a manifest."""
    return at(f"{name[:4]}-{name[4:6]}-{name[6:11]}:00:00Z") // HOUR_MS


class Directory:
    def __init__(self, rt, model):
        self._rt, self._model, self._name = rt, model, model.sink.name
        self._bucket, self._etags = rt.objects.bucket(), {}
        self.objects = {}  # the last rows of each that there has been

    def rows(self):
        return [row for key in self.keys() for row in self._rows_in(key)]

    def keys(self):
        return [each.key for each in catalog.all_objects(self._rt, self._name)]

    def has_switched(self, job):
        switch = catalog.writer_state(self._rt, self._name).switch
        return bool(switch and switch.is_made)

    def listed_by(self, manifest, hour):
        return [row for each in manifest["objects"] for row in self._rows_in(each["key"])]

    def _rows_in(self, key):
        info = self._bucket.head(key)
        assert info, f"{key} is named, and is not there"
        if self._etags.get(key) != info.etag:
            path, hour = Path(self._bucket.locate(key)), hour_of(key.split("/")[2])
            if key.endswith(".parquet"):
                stored = rows_of(pq.ParquetFile(path).read(use_threads=False))
            else:
                stored = map(parse, gzip.decompress(path.read_bytes()).decode().splitlines())
            self.objects[key] = [self._model.row_of(each, hour) for each in stored]
            self._etags[key] = info.etag
        return self.objects[key]


class Table:
    def __init__(self, rt, model):
        self._rt, self._model, self._reader = rt, model, reader.Reader()
        self._location, self._metadata, self._rows = None, {}, []
        self._snapshots = {None: []}  # the rows of each that there has been

    def rows(self):
        entry = self._rt.catalog.get(self._model.sink.name)
        if entry and entry.metadata_location != self._location:
            self._location = entry.metadata_location
            self._metadata = reader.metadata_at(self._location)
            files = self._reader.rows_by_file(self._metadata)
            self._rows = [self._row_of(row) for each in files.values() for row in each]
            snapshot = reader.current_snapshot(self._metadata)
            self._snapshots.setdefault(snapshot and snapshot["snapshot-id"], self._rows)
        return self._rows

    def named(self):
        return self._reader.named(self._location, self._metadata) if self._location else set()

    def has_switched(self, job):
        return job in json.dumps(self._metadata.get("properties"))

    def listed_by(self, manifest, hour):
        return [row for row in self._snapshots[manifest["snapshot"]] if row.hour == hour]

    def _row_of(self, stored):
        hour = int(stored.pop("_time").timestamp()) // 3600
        return self._model.row_of(stored, hour)
