"""A pipe of orders with an archive, and readers of its sink that are not ours."""

from collections import Counter
from datetime import UTC, datetime
from itertools import count

import pyarrow.parquet as pq

from tests.support import flows
from tests.support.bench import at
from tests.support.faults import intercepted
from tests.support.flows import KAFKA, send_kafka
from tests.tables.judge import table_rows
from tidegate.backends.ports import Key, Task
from tidegate.handlers.dispatch import dispatch
from tidegate.operations import rewrites
from tidegate.operations.failures import Choice, failures, redrive
from tidegate.runtime.tasks import as_message
from tidegate.times import DAY_MS, MINUTE_MS, parse_end_time

DAYS = 'path: "out/{yyyy}-{MM}-{dd}/"'
LINES, PARQUET, TABLE = f"{DAYS}, compression: gzip", f"{DAYS}, format: parquet", "table: t"
KEYED = "table: t, key: n"
BY_EVENT = "content: $.data.value, time: $.data.value.at"

STEPS = """
def right(event):
    return event

def tenfold(event):
    event["data"]["value"]["cents"] *= 10
    return event

def halved(event):
    event["data"]["value"]["cents"] /= 2
    return event

def worded(event):
    event["data"]["value"]["cents"] = "N/A"
    return event

def even(event):
    return None if event["data"]["value"]["n"] % 2 else event

def fussy(event):
    if event["data"]["value"]["n"] % 2:
        raise ValueError("odd")
    return event

def timeless(event):
    if event["data"]["value"]["n"] % 2:
        del event["data"]["value"]["at"]
    return event

def a_day_late(event):
    order = event["data"]["value"]
    order["at"] = f"2026-01-{int(order['at'][8:10]) + 1:02d}{order['at'][10:]}"
    return event
"""


def text(sink=LINES, step="right", pipe="", *, archive="archive: 30d", time=BY_EVENT, more=None):
    sinks = {"s": sink, **(more or {})}
    return f"""
name: shop
pipes:
  p:
    source: {KAFKA}
    transform: [{{python: "steps:{step}"}}]
    to: [{", ".join(f"{{sink: {name}}}" for name in sinks)}]
    {archive}
    {pipe}
sinks: {{{", ".join(f"{name}: {{{each}, {time}}}" for name, each in sinks.items())}}}
"""


def order(n, day=1, **more):
    return {"n": n, "at": f"2026-01-{day:02d}T10:00:00Z", "cents": 100 + n, **more}


class Shop:
    def __init__(self, project, sink=LINES, step="right", *, now="2026-01-05T12:00Z", **settings):
        self._settings = {"sink": sink, "step": step, **settings}
        self.bench = project(text(**self._settings), now=now, files={"steps.py": STEPS})
        self._offsets = count(0, 1000)

    @property
    def rt(self):
        return self.bench.rt

    def edit(self, **changes):
        self._settings |= changes
        self.bench.redeploy(text(**self._settings))

    def rename(self, **changes):
        """Until the next edit, its sink is `z`."""
        self._settings |= changes
        named = text(**self._settings).replace("sink: s}", "sink: z}").replace("{s: ", "{z: ")
        self.bench.redeploy(named)
        self.bench.advance("10m")

    def send(self, *orders):
        send_kafka(self.bench, orders, offset=next(self._offsets))

    def land(self, *orders):
        self.send(*orders)
        self.bench.advance("10m")

    def start(self, first=1, last=None, sink="s", **options):
        to_ms = parse_end_time(f"2026-01-{last or first:02d}", UTC)
        return rewrites.start_replay(self.rt, sink, at(f"2026-01-{first:02d}"), to_ms, **options)

    def work(self, rt):
        """One invocation of the repair function alone."""
        for error in dispatch(rt, {"1": as_message(Task("repair", "all"), 0).body}).values():
            raise error

    def step(self, most=2):
        """An invocation whose time runs short after that many writes."""
        writes = count(1)

        def around(name, proceed, arguments):
            self.bench.clock.time_ms += name == "table.write" and next(writes) == most
            return proceed()

        self.work(intercepted(self.rt.lasting(5 * MINUTE_MS), around))

    def status(self, job):
        return rewrites.status(self.rt, job["id"])["status"]

    def finish(self, job):
        until_ms = self.bench.clock.now_ms() + DAY_MS
        self.bench.host.advance_to(until_ms, lambda: self.status(job) != "running")
        return rewrites.status(self.rt, job["id"])

    def replay(self, first=1, last=None, **options):
        job = self.finish(self.start(first, last, **options))
        assert (job["status"], job["error"]) == ("succeeded", None)
        return job["result"]

    def refusal(self, first=1, last=None, **options):
        """It also checks that nothing has changed."""
        before = self.everything()
        job = self.finish(self.start(first, last, **options))
        assert job["status"] == "refused"
        assert self.everything() == before
        return job["error"]

    def everything(self):
        lake = self.rt.objects.bucket()
        files = {each.key: each.etag for each in lake.list("") if not each.key.startswith(".tmp/")}
        schema = self.rt.table.get(Key("sink#s", "schema"))
        return files, self.counts(), self.failures(), schema and schema.body

    def rows(self, prefix="out/"):
        if prefix == "out/" and "table" in self._settings["sink"]:
            return table_rows(self.bench, by="n") if self.rt.catalog.get("t") else []
        keys, lake = flows.keys(self.bench, prefix), self.rt.objects.bucket()
        if keys and keys[0].endswith(".parquet"):
            files = (pq.read_table(lake.locate(key), partitioning=None) for key in keys)
            found = [row for each in files for row in each.to_pylist()]
            found = [{k: v for k, v in row.items() if v is not None} for row in found]
        else:
            found = flows.rows(self.bench, prefix)
        return sorted(found, key=lambda row: row["n"])

    def days(self):
        """How many rows each day of the month has, by where they are filed."""
        if "table" in self._settings["sink"]:
            return Counter(row["_time"].day for row in table_rows(self.bench, times=True))
        directories = {key.rpartition("/")[0] for key in flows.keys(self.bench)}
        return {datetime.fromisoformat(d[4:]).day: len(self.rows(f"{d}/")) for d in directories}

    def revision(self, day):
        return flows.manifest(self.bench, f"202601{day:02d}T000000Z")["revision"]

    def counts(self):
        found = flows.stats(self.bench)
        outcomes = ("duplicate", "filtered", "quarantined", "accepted")
        own = {name: found[name] for name in outcomes if found[name]}
        return own | flows.target_counts(self.bench)

    def failures(self):
        return [(each["kind"], each["target"]) for _, each in failures(self.rt, "p", Choice())]

    def redrive(self):
        found = redrive(self.rt, "p", Choice())
        self.bench.advance("1h")
        return found
