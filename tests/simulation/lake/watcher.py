"""The promises that hold at each write. pyarrow reads every version of every object."""

import json
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tests.lake.readers import rows_of
from tests.simulation.lake.records import as_double, holds


class Version(NamedTuple):
    data: bytes
    schema: pa.Schema
    rows: list[dict]

    @property
    def numbers(self):
        return [row["n"] for row in self.rows]


class Watching:
    """A scenario's watcher extends this with `on_call(name, arguments, result)`."""

    may_round = False  # once a deployment has declared `amount` a double
    _broken = None  # kept, since a worker that meets it may crash before it tells

    def around(self, name, proceed, arguments):
        result = proceed()
        try:
            self.on_call(name, arguments, result)
        except AssertionError as error:
            self._broken = self._broken or error
            raise
        return result

    def check(self):
        """Raises the first promise that broke, which a later check would only see the result of."""
        if self._broken:
            raise self._broken


class Watcher(Watching):
    def __init__(self, bucket, sent, states):
        self._bucket, self._sent, self._states = bucket, sent, states
        self._replaced = set()  # the bytes that objects once had
        self.objects, self.manifests = {}, {}  # the newest of each, by key

    def on_call(self, name, arguments, result):
        if name == "objects.delete":
            assert not self.objects.keys() & set(arguments[0]), "an object was deleted"
        elif name in ("objects.put", "objects.create", "objects.replace"):
            self._on_write(arguments[0], has_happened=result is not False)

    def check_row(self, row, where):
        # The queue marks each of its deliveries.
        row, sent = {k: v for k, v in row.items() if k != "delivery"}, self._sent[row["n"]]
        assert holds(row, sent), f"a value has changed in {where}: {_short(row)} {_short(sent)}"

    def _on_write(self, key, has_happened):
        if has_happened and key.startswith("out/"):
            self._on_object(key)
        elif has_happened and key.startswith("_manifests/"):
            self._on_manifest(key)

    def _on_object(self, key):
        data = self._bucket.get(key)
        table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        now = Version(data, table.schema, rows_of(table))
        if before := self.objects.get(key):
            self._check_rewrite(key, before, now)
        elif self.may_round and pa.field("amount", pa.float64()) in list(now.schema):
            # A declared double rounds a new record. From then on, that is its value.
            for sent in (self._sent[n] for n in now.numbers if "amount" in self._sent[n]):
                sent["amount"] = as_double(sent["amount"])
        for row in now.rows:
            self.check_row(row, key)
        self.objects[key] = now

    def _check_rewrite(self, key, before, now):
        if now.data == before.data:
            return
        assert now.data not in self._replaced, f"{key} went back to an older version"
        self._replaced.add(before.data)
        assert now.numbers == before.numbers, f"the rows of {key} have changed"
        assert set(now.schema.names) >= set(before.schema.names), f"{key} has lost a column"
        rewrite = self._states.stored.rewrite
        assert rewrite and rewrite.phase == "switching", f"{key} changed before its plan was final"

    def _on_manifest(self, key):
        now = json.loads(self._bucket.get(key))
        before = self.manifests.get(key, {"revision": 0, "objects": []})
        old, new = ([(o["key"], o["records"]) for o in each["objects"]] for each in (before, now))
        assert now["revision"] >= before["revision"], f"{key} went back"
        assert new[: len(old)] == old, f"{key} has lost or changed an object"
        if before["revision"]:
            is_revised = now["revision"] > before["revision"]
            assert is_revised == (new != old), f"{key} needs a revision just when it gains objects"
        assert new == [(each, len(self.objects[each].rows)) for each, _ in new], f"{key} miscounts"
        assert now["records"] == sum(records for _, records in new), f"{key} miscounts"
        self.manifests[key] = now


def _short(row):
    return {key[:20]: each for key, each in row.items()}
