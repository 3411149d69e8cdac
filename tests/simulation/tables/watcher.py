"""The promises that hold at each swap of the catalog's pointer, each delete and each manifest."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from tests.simulation.lake.records import as_double
from tests.simulation.lake.watcher import Watching
from tests.simulation.lake.world import SINK
from tests.simulation.tables import reader
from tests.simulation.tables.reader import DATA, POSITION_DELETES
from tidegate.backends import stored
from tidegate.lake.iceberg.files import File


class Watcher(Watching):
    def __init__(self, rt, variant, model, states):
        """`rt` has no faults."""
        self._rt, self._variant, self._model, self._states = rt, variant, model, states
        self._reached, self._reader = states.reached, reader.Reader()
        self.metadata, self.files, self.rows = {}, {}, {}  # the rows are by `n`
        self.named = set()
        self.manifests = {}  # the newest of each period
        self._snapshots = {None: {}}  # the rows of each that there has been
        self._seen = set()  # the `n` of each row that there has been
        self._mixed = set()  # the rows that another tool has put in a file of two periods
        self._foreign = set()  # the periods in which it has written a file
        self.last_swap_ms, self.is_last_commit_foreign = 0, False

    @property
    def folders(self):
        """The table's own, and that of its version files."""
        location = self.metadata["location"]
        return location, self._rt.objects.state.locate(f"tables/{Path(location).name}")

    def on_call(self, name, arguments, result):
        if name == "catalog.put":
            self._on_swap(arguments[1].metadata_location)
        elif name == "objects.delete" and any("tables/" in key for key in arguments[0]):
            self._reached["the sweep deletes files"] += 1
            _require(self.named | self._replacements())
        elif result is True and arguments[0].startswith("_manifests/"):
            self._on_manifest(arguments[0])

    def on_foreign_commit(self, location):
        self.is_last_commit_foreign = True
        before = self.files
        self._read(location)
        for rows in (rows for file, rows in self.files.items() if file not in before):
            self._foreign.update(self._variant.period_of(row["_time"]) for row in rows)
            self._mixed.update(row["n"] for row in rows if self._spans_periods(rows))

    def rows_in(self, period, snapshot):
        rows = self._snapshots[snapshot].values()
        return {row["n"] for row in rows if self._variant.period_of(row["_time"]) == period}

    def _on_swap(self, location):
        self.last_swap_ms, self.is_last_commit_foreign = self._rt.now_ms(), False
        metadata, files, before = self.metadata, self.files, self.rows
        self._read(location)
        old, new = (each.get("properties", {}) for each in (metadata, self.metadata))
        assert old.keys() <= new.keys(), "a property is lost"
        assert _tags(metadata) == _tags(self.metadata), "a tag has changed"
        if self._states.job_of() == "commit":
            self._model.check_commit(before, self.rows)
        else:
            assert _times(self.rows) == _times(before), "upkeep has changed the rows"
            changed = [(before[n], row) for n, row in self.rows.items() if row != before[n]]
            is_widening = self._states.job_of() == "widening"
            assert is_widening or not changed, f"upkeep has changed a value: {changed[0]}"
        for file in (each for each in self.files if each not in files):
            self._check_file(file, self.files[file])
        for row in self.rows.values():
            if row != before.get(row["n"]):
                self._check_row(row)
        self._states.on_swap(metadata, self.metadata)
        if (
            files
            and files.keys() < self.files.keys()
            and self._listed(self.metadata) < self._listed(metadata)
        ):
            self._reached["manifests are merged"] += 1

    def _listed(self, metadata):
        return len(self._reader.manifests(reader.current_snapshot(metadata)["manifest-list"]))

    def _read(self, location):
        self.metadata = metadata = reader.metadata_at(location)
        self.named = self._reader.named(location, metadata) | self._version_files()
        _require(self.named)
        snapshot = reader.current_snapshot(metadata)
        files = self._reader.files(snapshot)
        assert {each.content for each in files} <= {DATA, POSITION_DELETES}, "equality deletes"
        assert len({each.path for each in files}) == len(files), "a file is repeated"
        self.files = self._reader.rows_by_file(metadata)
        rows = [row for each in self.files.values() for row in each]
        repeated = [n for n, amount in Counter(row["n"] for row in rows).items() if amount > 1]
        assert not repeated, f"rows are repeated: {repeated}"
        self.rows = {row["n"]: row for row in rows}
        if snapshot:
            records = sum(each.records for each in self.files)
            assert int(snapshot["summary"]["total-records"]) == records, "the summary miscounts"
        self._snapshots.setdefault(snapshot and snapshot["snapshot-id"], self.rows)

    def _check_file(self, file, rows):
        true = len(self._reader.stored(file.path)), Path(file.path).stat().st_size
        assert (file.records, file.size_bytes) == true, f"{file.path} is miscounted"
        is_hourly = self._variant.period == "hour"
        times = [row["_time"] for row in rows]
        partitions = {int(t.timestamp()) // 3600 if is_hourly else t.date() for t in times}
        assert partitions <= set(file.partition), f"{file.path} leaves its partition"
        is_mixed = self._mixed.issuperset(row["n"] for row in rows)
        assert is_mixed or not self._spans_periods(rows), f"{file.path} spans two periods"

    def _check_row(self, row):
        sent = self._model.sent.get(row["n"], {})
        if row["n"] not in self._seen and "amount" in sent and self._is_rounding():
            # A declared double rounds a new record. From then on, that is its value.
            sent["amount"] = as_double(sent["amount"])
        self._seen.add(row["n"])
        self._model.check_row(row, "the table")
        if sent:
            made, now = datetime.fromisoformat(sent["at"]), self._rt.now_ms()
            latest = (
                made if self._variant.by_event_time else datetime.fromtimestamp(now / 1000, UTC)
            )
            assert made <= row["_time"] <= latest, f"row {row['n']} has a wrong time"

    def _is_rounding(self):
        columns = self.metadata["schemas"][-1]["fields"]
        return self.may_round and ("amount", "double") in [(c["name"], c["type"]) for c in columns]

    def _spans_periods(self, rows):
        return len({self._variant.period_of(row["_time"]) for row in rows}) > 1

    def _version_files(self):
        listed = json.loads(self.metadata["properties"].get("tidegate.versions", "[]"))
        return {f"{self.folders[1]}/{name}" for name, *_ in listed}

    def _replacements(self):
        """The files that a widening has written, and has yet to commit."""
        noted = stored.load_all(self._rt.table, f"replacement#{SINK}", list[File])
        return {file.location for each in noted for file in each.value}

    def _on_manifest(self, key):
        now = json.loads(self._rt.objects.bucket().get(key))
        period = self._variant.period_of(datetime.fromisoformat(Path(key).stem))
        rows = self.rows_in(period, now["snapshot"])
        assert now["records"] == len(rows), f"{key} miscounts"
        if before := self.manifests.get(period):
            self._reached["a period is revised"] += 1
            assert now["revision"] == before["revision"] + 1, f"{key} has a wrong revision"
            # A late change may leave a keyed table as it was, and a refused record cannot be told
            # from one that another tool has since rewritten.
            if self._variant.kind == "appended" and period not in self._foreign:
                assert self._has_changed(period, before), f"{key} has a revision, and the same rows"
        self.manifests[period] = now

    def _has_changed(self, period, manifest):
        ids, rows = list(self._snapshots), self.rows_in(period, manifest["snapshot"])
        return any(self.rows_in(period, s) != rows for s in ids[ids.index(manifest["snapshot"]) :])


def _require(paths):
    missing = sorted(each for each in paths if not Path(each).exists())
    assert not missing, f"a live file has been deleted: {missing}"


def _times(rows):
    return {n: row["_time"] for n, row in rows.items()}


def _tags(metadata):
    """Each with whether its snapshot is kept."""
    kept = {each["snapshot-id"] for each in metadata.get("snapshots", ())}
    refs = ((name, each) for name, each in metadata.get("refs", {}).items() if name != "main")
    return {name: (each, each["snapshot-id"] in kept) for name, each in refs}
