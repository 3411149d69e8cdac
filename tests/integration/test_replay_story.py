"""A transform is wrong for five days of thirty, and the lake and its reports are mended."""

import json

import duckdb

from tests.repair.replay.shop import STEPS, Shop
from tests.support.bench import at
from tests.support.flows import KAFKA, send_kafka, stats
from tests.tables.judge import table_rows
from tidegate.operations import runs
from tidegate.times import DAY_MS, HOUR_MS, iso

FIRST_MS = at("2026-01-01")
WRONG_DAYS = range(10, 15)


def text(step):
    return f"""
name: shop
pipes:
  p:
    source: {KAFKA}
    archive: 45d
    transform: [{{python: "steps:{step}"}}]
    to: [{{sink: s}}, {{sink: t}}]
sinks:
  s:
    path: "out/{{yyyy}}/{{MM}}/{{dd}}/{{HH}}/"
    format: parquet
    content: $.data.value
    time: $.data.value.at
  t: {{table: t, content: $.data.value, time: $.data.value.at}}
workflows:
  hourly:
    schedule: "0 * * * *"
    start: 2026-01-01 01:00
    after: [{{sink: s}}]
    on_late: rerun
    nodes:
      total:
        sql: select count(*) as orders, sum(cents)::bigint as cents from s
        write: hourly/${{hour}}/
    params: {{hour: "$[yyyymmddhh24-1/24]"}}
  daily:
    schedule: "30 0 * * *"
    start: 2026-01-02
    after: [{{sink: t, match: previous_day}}]
    on_late: rerun
    nodes:
      total:
        sql: select count(*) as orders, sum(cents)::bigint as cents from t
        write: {{table: daily}}
"""


class Month(Shop):
    def __init__(self, project):
        self.bench = project(text("right"), now="2026-01-01", files={"steps.py": STEPS})
        self.sent = 0

    def take_order(self, time_ms):
        order = {"n": self.sent, "at": iso(time_ms), "cents": 100 + self.sent}
        send_kafka(self.bench, [order], offset=self.sent)
        self.sent += 1

    def live_through(self, wrong_days):
        for day in range(30):
            self.bench.redeploy(text("tenfold" if day in wrong_days else "right"))
            for hour in range(0, 24, 3):
                self.bench.host.advance_to(time_ms := FIRST_MS + day * DAY_MS + hour * HOUR_MS)
                self.take_order(time_ms)
        self.bench.advance_to("2026-01-31T01:00Z")

    def outcome(self):
        lake = self.rt.objects.bucket().locate("")
        query = "SELECT * REPLACE (regexp_extract(filename, '/[0-9/]{10,}/') AS filename) FROM"
        return [
            *(
                duckdb.sql(
                    f"{query} read_parquet('{lake}/{each}', filename = true) ORDER BY ALL"
                ).fetchall()
                for each in ("out/**/*.parquet", "hourly/*/*.parquet")
            ),
            table_rows(self.bench, "t", times=True),
            table_rows(self.bench, "daily", times=True),
            json.dumps({k: v for k, v in stats(self.bench).items() if k != "health"}),
        ]

    def late_runs(self, workflow):
        found = runs.list_runs(self.rt, workflow)
        assert {run["status"] for run in found} == {"succeeded"}
        return [run["scheduled_time"] for run in found if run["kind"] == "late"]


def test_after_a_replay_all_is_as_if_the_transform_had_been_right_from_the_start(project):
    mended, right = Month(project), Month(project)
    mended.live_through(WRONG_DAYS)
    right.live_through(())
    assert all(a != b for a, b in zip(mended.outcome()[:4], right.outcome(), strict=False))

    for sink in "st":
        job = mended.start(11, 15, sink=sink)
        for turn in range(12):
            mended.step(2 + turn % 3)
            for each in (mended, right):
                each.take_order(at("2026-01-31T01:00Z"))
        assert mended.finish(job)["result"]["after"] == 40
    for each in (mended, right):
        each.bench.advance_to("2026-02-01T01:10Z")

    assert mended.outcome() == right.outcome()
    assert sum(row["orders"] for row in table_rows(mended.bench, "daily")) == mended.sent == 264
    hours = (day * 24 + hour + 1 for day in WRONG_DAYS for hour in range(0, 24, 3))
    assert mended.late_runs("hourly") == [iso(FIRST_MS + hour * HOUR_MS) for hour in hours]
    assert mended.late_runs("daily") == [f"2026-01-{day + 2}T00:30:00Z" for day in WRONG_DAYS]
    assert right.late_runs("hourly") == right.late_runs("daily") == []
