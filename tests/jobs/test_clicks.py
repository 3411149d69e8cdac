"""Three hours of clicks, with bots, malformed records, redeliveries, lateness and a crash."""

import hashlib

import duckdb
import pytest

from tests.support.bench import at
from tests.support.faults import Crash, once, raising
from tests.support.flows import KAFKA, keys, manifest, send_kafka, stats
from tidegate.backends.ports import Task
from tidegate.operations.runs import list_runs, show_run
from tidegate.sinks import writer
from tidegate.times import HOUR_MS

PROJECT = f"""
name: site
pipes:
  p:
    source: {KAFKA.replace("}", ", decode: json}")}
    filter: {{data: {{value: {{bot: [false]}}}}}}
    transform: [{{mask: {{path: $.data.value.email, with: sha256}}}}]
    to: [{{sink: s}}]
sinks:
  s:
    path: "clicks/{{yyyy}}-{{MM}}-{{dd}}/{{HH}}/"
    time: $.data.value.ts
    time_unit: ms
    content: $.data.value
    format: parquet
    columns: {{n: bigint, email: varchar}}
    roll: {{window: 60m}}
workflows:
  hourly:
    schedule: "0 * * * *"
    start: 2026-01-01 11:00
    end: 2026-01-01 13:00
    after: [{{sink: s}}]
    on_late: rerun
    nodes:
      count: {{sql: select count(*) as clicks from s}}
"""
TEN_MS = at("2026-01-01T10:00Z")


def click(n):
    if n % 3000 == 1:
        return b'{"n": '
    return {"n": n, "bot": n % 10 == 0, "email": f"u{n}@example.com", "ts": TEN_MS + n * 120}


def test_the_counts_are_exact(project):
    bench = project(PROJECT, now="2026-01-01T10:00Z")
    offsets = [0] * 5  # The sixth partition is silent.
    late = range(5, 205, 10)

    def send(numbers):
        for partition in range(5):
            values = [click(n) for n in numbers[partition::5]]
            send_kafka(bench, values, partition=partition, offset=offsets[partition])
            offsets[partition] += len(values)

    def run_hour(hour):
        bench.advance("0s")
        bench.host.advance_to(TEN_MS + (hour + 1) * HOUR_MS)
        send([n for n in range(30_000 * hour, 30_000 * (hour + 1)) if n not in late])

    run_hour(0)
    run_hour(1)
    assert manifest(bench, "20260101T100000Z")["revision"] == 1
    send(late)
    send_kafka(bench, [click(n) for n in range(500)], partition=2)
    run_hour(2)
    bench.clock.move_to(at("2026-01-01T13:02Z"))
    with pytest.raises(Crash):
        writer.write(once(bench.rt, "objects.create", after=raising(Crash)), Task("sink", "s"))
    bench.advance("1h")

    files = [bench.rt.objects.bucket().locate(key) for key in keys(bench, "clicks/")]
    landed = duckdb.execute("select n, email from read_parquet(?)", [files]).fetchall()
    assert len(landed) == len(dict(landed)) == 80_970
    assert all(mail == hashlib.sha256(b"u%d@example.com" % n).hexdigest() for n, mail in landed)
    counts = [stats(bench)[name] for name in ("received", "duplicate", "filtered", "quarantined")]
    assert counts == [90_500, 500, 9000, 30]
    runs = [show_run(bench.rt, run["id"]) for run in list_runs(bench.rt, "hourly")]
    assert [(run["kind"], run["nodes"]["count"]["output"][0]["clicks"]) for run in runs] == [
        ("scheduled", 26_970),
        ("late", 26_990),
        ("scheduled", 26_990),
        ("scheduled", 26_990),
    ]
