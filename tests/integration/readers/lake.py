"""A project's tables, as pyiceberg, Trino, Spark and `tidegate query` each read them."""

import json
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from pyiceberg.catalog.glue import GlueCatalog
from trino.types import NamedRowTuple

from tests.intake.debezium.messages import MYSQL, message
from tests.integration.readers.glue import DATABASE
from tests.support.flows import send_kafka, target_counts
from tests.support.moto_bench import REGION
from tidegate.operations import query, tables

ENGINES = ("pyiceberg", "trino", "spark")
TABLE = f"iceberg.{DATABASE}.t"
_MAPS = {"maps_as_pydicts": "strict"}
# Engines commit by the wall clock, and refuse a table whose last commit is later than that.
_START = datetime.now(UTC).date() - timedelta(days=20)
LONG_AGO = f"{_START}T12:00Z"


def day_after(days):
    """A time that many days after `LONG_AGO`."""
    return f"{_START + timedelta(days=days)}T10:00:00Z"


def project_text(*settings, source=""):
    """The pipe `p` into the sink `t`, whose table is `TABLE`."""
    return f"""
        name: shop
        pipes:
          p:
            source: {{type: kafka, brokers: "127.0.0.1:9092", topic: t, {source}}}
            to: [{{sink: t}}]
        sinks:
          t: {{table: {DATABASE}.t, roll: {{window: 1m}}, {", ".join(settings)}}}
    """


def appended(*settings):
    return project_text("content: $.data.value", "time: $.data.value.at", *settings)


def keyed(*settings):
    return project_text("key: [id]", "time: $.data.after.at", *settings, source="unwrap: debezium")


def timed(records):
    """As a table has them."""
    return [each | {"_time": each["at"]} for each in records]


def plain(value, absent):
    """One form for every reader's values. Names are lower case, and absent members go."""
    if isinstance(value, NamedRowTuple):
        value = dict(zip(value._names, value, strict=True))
    if isinstance(value, dict):
        return {name.lower(): plain(v, absent) for name, v in value.items() if v not in absent}
    if isinstance(value, list):
        return [plain(each, absent) for each in value]
    if isinstance(value, datetime):
        assert not value.utcoffset()
        return f"{value.replace(tzinfo=None).isoformat()}Z"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float):
        return Decimal(repr(value)) if math.isfinite(value) else str(value)
    return value


def _cells(reader, rows):
    # pyiceberg gives a null list of structs as an empty one, whoever wrote it.
    absent = (None, []) if reader == "pyiceberg" else (None,)
    return {(row["id"], name): value for row in rows for name, value in plain(row, absent).items()}


def _assert_same(by_reader, expected):
    wrong = []
    for reader, rows in by_reader.items():
        found, wanted = _cells(reader, rows), _cells(reader, expected)
        wrong += [f"{reader}: {len(rows)} rows, not {len(expected)}"] * (len(rows) != len(expected))
        wrong += (
            f"{reader}: {place} is {found.get(place)!r}, not {wanted.get(place)!r}"
            for place in sorted(found.keys() | wanted.keys())
            if found.get(place) != wanted.get(place)
        )
    assert not wrong, "\n".join(wrong)


class Lake:
    """Every table has a column `id`, which is different in each row."""

    def __init__(self, bench, moto_url, trino, spark):
        self.bench, self.trino, self.spark = bench, trino, spark
        self._s3 = bench.clients.store("s3")
        settings = {"s3.endpoint": moto_url, "s3.region": REGION}
        settings |= {"s3.access-key-id": "test", "s3.secret-access-key": "test"}
        self._catalog = GlueCatalog("glue", bench.clients.general("glue"), **settings)
        self._sent = 0
        self.source_rows = {}  # by id, what `change` has made of the database's table

    def send(self, *records):
        """In one commit."""
        send_kafka(self.bench, records, offset=self._sent)
        self._sent += len(records)
        self.wait("2m")
        return list(records)

    def assert_well(self):
        assert not self.bench.services.alerts, self.bench.services.alerts
        counts = target_counts(self.bench)
        assert counts == {"routed": self._sent, "delivered": self._sent}, counts

    def wait(self, duration):
        self.bench.advance(duration)
        self.assert_well()

    def change(self, *changes):
        """Each is the id that goes and the row that comes. With neither, it truncates."""
        messages = []
        for position, (old, after) in enumerate(changes, self._sent + 1):
            before = None if old is None else self.source_rows.pop(old)
            operation = ("u" if before else "c") if after else "d" if before else "t"
            if after:
                self.source_rows[after["id"]] = after
            elif not before:
                self.source_rows.clear()
            place = {"file": "binlog.000001", "pos": position, "row": 0}
            messages.append(message(operation, before, after, MYSQL, **place))
        self.send(*messages)

    def table(self, name="t"):
        return self._catalog.load_table((DATABASE, name))

    def assert_rows(self, expected, name="t", in_views=None):
        self._assert_engines(expected, name)
        _assert_same({"query": self.query(f"FROM {name}")}, in_views or expected)

    def assert_rows_at(self, snapshot, expected):
        self._assert_engines(expected, "t", f"FOR VERSION AS OF {snapshot}", snapshot_id=snapshot)

    def _assert_engines(self, expected, name, clause="", **scan):
        sql = f"SELECT * FROM iceberg.{DATABASE}.{name} {clause}"
        found = _at_once(
            pyiceberg=lambda: self.table(name).scan(**scan).to_arrow().to_pylist(**_MAPS),
            trino=lambda: self.trino.query(sql),
            spark=lambda: self.spark.query(sql),
        )
        _assert_same(found, expected)

    def query(self, sql):
        with query.run(self.bench.rt, sql, note=print) as result:
            return [json.loads(row, parse_float=Decimal) for row in result.rows]

    def counted(self):
        [summary] = tables.summaries(self.bench.rt)
        return summary["rows"]

    def ids(self, engine, conditions, name="t"):
        """For each condition, the ids of the rows that meet it."""
        if engine == "pyiceberg":
            table = self.table(name)
            scans = (table.scan(each, selected_fields=("id",)) for each in conditions)
            return [sorted(each.to_arrow()["id"].to_pylist()) for each in scans]
        rows = getattr(self, engine).query(
            " UNION ALL ".join(
                f"SELECT {n} AS n, id FROM iceberg.{DATABASE}.{name} WHERE {each}"
                for n, each in enumerate(conditions)
            )
        )
        return [sorted(r["id"] for r in rows if r["n"] == n) for n in range(len(conditions))]

    def types(self, name="t"):
        """As Spark has them. Values alone would not tell 5 from 5.0."""
        rows = self.spark.query(f"DESCRIBE iceberg.{DATABASE}.{name}")
        names = [each["col_name"] for each in rows]
        return {each["col_name"]: each["data_type"] for each in rows[: names.index("")]}

    def operations(self, name="t"):
        return Counter(each.summary.operation.value for each in self.table(name).snapshots())

    def data_files(self, name="t"):
        return [task.file for task in self.table(name).scan().plan_files()]

    def assert_swept(self, name="t"):
        """One snapshot is left, and only the files that it or the metadata names."""
        table = self.table(name)
        [snapshot] = table.snapshots()
        named = {table.metadata_location, snapshot.manifest_list}
        named |= {each.metadata_file for each in table.metadata.metadata_log}
        named |= {each.statistics_path for each in table.metadata.statistics}
        for manifest in snapshot.manifests(table.io):
            named.add(manifest.manifest_path)
            named |= {each.data_file.file_path for each in manifest.fetch_manifest_entry(table.io)}
        stored = self.stored_files(name)
        assert stored == named, stored ^ named

    def stored_files(self, name="t"):
        bucket, prefix = _place(self.table(name).location())
        listed = self._s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]
        return {f"s3://{bucket}/{each['Key']}" for each in listed}

    def add_orphan(self):
        """As a writer that crashed would leave."""
        bucket, key = _place(location := f"{self.table().location()}/data/orphan.parquet")
        self._s3.put_object(Bucket=bucket, Key=key, Body=b"PAR1")
        return location

    @contextmanager
    def without(self, files):
        """While they are gone, only a reader that skips them can answer."""
        places = [dict(zip(("Bucket", "Key"), _place(f.file_path), strict=True)) for f in files]
        contents = [self._s3.get_object(**each)["Body"].read() for each in places]
        for each in places:
            self._s3.delete_object(**each)
        yield
        for each, content in zip(places, contents, strict=True):
            self._s3.put_object(**each, Body=content)


def _place(location):
    return location.removeprefix("s3://").split("/", 1)


def _at_once(**calls):
    with ThreadPoolExecutor() as pool:
        started = {name: pool.submit(call) for name, call in calls.items()}
    return {name: each.result() for name, each in started.items()}
